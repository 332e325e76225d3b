"""Rows that are set aside or warned of are counted, and told of with their file."""

import json
import logging
import re

from lakefall.engines.azure_sql.dialect import TSQL
from lakefall.ledger.migrations import migration_script
from tests.scriptdom import parse_errors
from tests.tables.stars import DIMENSION, configure, customers, load, sales

NUMBERED = {"columns": {"k": "text(5)", "v": "int"}, "bad_rows": "50%"}
ASIDE = "SELECT path, line FROM lakefall.set_aside"


def test_a_files_rows_are_counted_in_the_output_record_event_and_log(box, caplog):
    caplog.set_level(logging.ERROR, "lakefall")
    configure(box, NUMBERED | {"checks": [{"range": {"column": "v", "min": 0}, "action": "warn"}]})
    [(path, text)] = customers(1, "a,x", "b,y", *(f"n{n},-1" for n in range(150))).items()
    box.put(path, text)
    output = box.command("run")
    assert f"warning: {path}: 2 row(s) set aside; the first is line 2: " in output
    assert f"warning: {path}: 150 row(s) loaded all the same; the first is line 4: " in output
    assert "150 added, 2 set aside, 150 warned of" in output
    assert box.rows("SELECT set_aside, warned FROM lakefall.runs") == [(2, 150)]
    [(data,)] = box.rows("SELECT data FROM lakefall.outbox")
    assert json.loads(data).items() >= {"set_aside": 2, "warned": 150}.items()
    logged = [json.loads(record.message) for record in caplog.records]
    assert [(line["event"], line["rows"]) for line in logged] == [
        ("rows_set_aside", 2),
        ("rows_warned", 150),
    ]


def test_rows_leave_and_return_with_their_file(box):
    configure(box, NUMBERED)
    load(box, customers(1, "a,1", "b,x"))
    path = "c/2031-01-01.csv"
    box.lakefall.withdraw(path)
    assert box.rows(ASIDE) == []
    box.lakefall.release(path)
    assert box.rows(ASIDE) == [(path, 3)]
    load(box, customers(1, "a,1", "b,2"))
    assert box.rows(ASIDE) == []


def test_a_warning_of_the_rows_that_stand_names_their_files(box):
    check = {"relationship": {"to": "customer", "match": {"k": "k"}}, "action": "warn"}
    configure(box, sale={"checks": [check]})
    files = sales(1, *((n, "a", 1) for n in range(120))) | sales(2, (998, "b", 1), (999, "b", 1))
    report = load(box, files)
    assert report.warnings == [
        "s/2031-01-01.csv: p.sale: k is not in customer: 120 row(s) loaded all the same",
        "s/2031-01-02.csv: p.sale: k is not in customer: 2 row(s) loaded all the same",
    ]
    assert report.runs[0].warned == 122
    configure(box)
    load(box, {})
    assert box.rows("SELECT * FROM lakefall.findings") == []


def test_a_model_counts_as_the_run_leaves_it(box):
    configure(box, dim=DIMENSION | {"checks": [{"not_null": ["v"], "action": "warn"}]})
    report = load(box, customers(1, "a,", "b,") | customers(2, "c,C") | customers(3, "a,A"))
    assert report.warnings == ["p.dim: v is null: 1 row(s) loaded all the same"]
    assert report.runs[0].warned == 1


def test_a_date_that_is_rolled_back_is_not_counted(box):
    configure(box, NUMBERED | {"checks": [{"unique": ["v"]}]})
    report = box.deliver(customers(1, "a,1", "b,x") | customers(2, "c,1", "d,x"))
    assert [(run.state, run.set_aside) for run in report.runs] == [("failed", 1)]
    assert box.rows(ASIDE) == [("c/2031-01-01.csv", 3)]


def test_both_ways_of_changing_the_view_pass_microsofts_parser():
    script = "\nGO\n".join(migration_script(TSQL, 2))
    inner = [text.replace("''", "'") for text in re.findall(r"(?s)EXEC\(N'(.*?)'\);", script)]
    assert len(inner) == 3
    assert parse_errors("\nGO\n".join([script, *inner])) == ""
