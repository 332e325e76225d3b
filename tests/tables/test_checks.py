"""A check judges the rows that stand, however the dates arrived."""

import itertools
import random
from datetime import date

import pytest

from lakefall.core.errors import CheckFailed
from lakefall.steps.run.attempt import Attempt
from lakefall.steps.run.building import rebuild, tables_of
from tests.harness import ITEM, Sandbox
from tests.tables.stars import (
    DIMENSION,
    FACT,
    assert_as_rebuilt,
    configure,
    customers,
    failure,
    load,
    members,
    sales,
)

UNIQUE = {"checks": [{"unique": ["v"]}]}
GROWING = {"kind": "fact", "key": ["k"], "sql": "SELECT k, v FROM delta.customer"}
WHOLE = GROWING | {"sql": "SELECT k, v FROM customer"}
KINDS = {
    "dimension": DIMENSION,
    "growing fact": GROWING,
    "whole fact": WHOLE,
    "staging": {"kind": "staging", "sql": WHOLE["sql"]},
    "table": {"kind": "table", "sql": WHOLE["sql"]},
    "view": {"kind": "view", "sql": WHOLE["sql"]},
}
RATIO = "SELECT k, 10 / LEN(REPLACE(v, 'x', '')) AS r FROM customer"


def loaded_days(box):
    rows = box.rows("SELECT DISTINCT day FROM lakefall.loads WHERE state = 'loaded'")
    return sorted(day.day for (day,) in rows)


def pairs(box, table="p.m"):
    return dict(box.rows(f"SELECT k, v FROM {table}"))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("check", "bad"), [({"unique": ["v"]}, "b,A"), ({"not_null": ["v"]}, "b,")], ids=["all", "row"]
)
def test_a_date_that_fails_loads_with_the_one_that_mends_it(box, kind, check, bad):
    configure(box, m=KINDS[kind] | {"checks": [check]})
    error = failure(box, customers(1, "a,A") | customers(2, bad) | customers(3, "c,C"))
    assert "nothing changed for 2031-01-02 to 2031-01-03" in error
    assert "p.m failed a check: v is n" in error
    assert loaded_days(box) == [1]
    load(box, customers(4, "b,B"))
    assert loaded_days(box) == [1, 2, 3, 4]
    assert not box.lakefall.withdraw("c/2031-01-04.csv").ok
    assert loaded_days(box) == [1, 2, 3, 4]


def test_the_longest_run_of_dates_that_passes_is_committed(box):
    configure(box, UNIQUE)
    rows = ("a,A", "b,A", "b,B", "c,A", "d,D")
    files = {
        path: text for n, row in enumerate(rows, 1) for path, text in customers(n, row).items()
    }
    [run] = box.deliver(files).runs
    assert (run.state, run.files, run.last_day) == ("failed", 3, date(2031, 1, 3))
    assert run.error.splitlines() == [
        "nothing changed for 2031-01-04 to 2031-01-05: "
        "checks fail on the rows that stand after 2031-01-05",
        "p.customer failed a check: v is not unique: 2 row(s)",
        "  v is not unique: k=a, v=A",
        "  v is not unique: k=c, v=A",
    ]
    assert loaded_days(box) == [1, 2, 3]


def test_a_failure_names_every_check_with_its_true_count(box):
    checks = [{"not_null": ["v"]}, {"condition": "k < 'b'"}]
    configure(box, m=KINDS["table"] | {"checks": checks}, n=GROWING | {"checks": checks[:1]})
    error = failure(box, customers(1, "b,B", *(f"a{n}," for n in range(150))))
    assert sorted(line for line in error.splitlines() if line.startswith("p.")) == [
        "p.m failed a check: k < 'b' does not hold: 1 row(s)",
        "p.m failed a check: v is null: 150 row(s)",
        "p.n failed a check: v is null: 150 row(s), the first in its result for 2031-01-01",
    ]


def test_a_repair_that_fails_is_rolled_back_unless_a_later_date_mends_it(box):
    configure(box, UNIQUE)
    load(box, customers(1, "a,A") | customers(3, "c,C"))
    failure(box, customers(2, "b,A") | customers(4, "d,D"))
    assert loaded_days(box) == [1, 3]
    load(box, customers(5, "a,Z"))
    assert loaded_days(box) == [1, 2, 3, 4, 5]
    assert_as_rebuilt(box)


def test_a_reload_does_not_wait_for_a_date_that_fails(box):
    configure(box, UNIQUE)
    load(box, customers(1, "a,A", "b,B"))
    failure(box, customers(2, "c,A"))
    box.execute("DELETE FROM p.customer WHERE k = 'b'")
    assert not box.lakefall.reload("customer").ok
    assert pairs(box, "p.customer") == {"a": "A", "b": "B"}
    assert box.rows("SELECT * FROM lakefall.reloads") == []


def test_one_date_at_a_time_goes_as_far_as_the_date_that_mends_it(box):
    pipeline = {"optional": ["item"], "sync": "first_new_date"}
    box.configure(entities={"item": ITEM | UNIQUE}, pipelines={"p": pipeline})
    rows = ("a,A", "b,A", "c,C", "b,B", "d,D")
    load(box, {f"item/2031-01-0{n}.csv": f"k,v\n{row}\n" for n, row in enumerate(rows, 1)})
    assert loaded_days(box) == [1]
    [run] = load(box, {}).runs
    assert (run.state, loaded_days(box)) == ("completed", [1, 2, 3, 4])
    load(box, {})
    assert loaded_days(box) == [1, 2, 3, 4, 5]


def test_a_new_check_judges_the_rows_that_are_loaded(box):
    configure(box, m=KINDS["view"])
    load(box, customers(1, "a,A", "b,A"))
    configure(box, m=KINDS["view"] | UNIQUE)
    assert "v is not unique: 2 row(s)" in failure(box, {})
    assert "v is not unique: 2 row(s)" in failure(box, sales(2, (1, "a", 1)))
    configure(box, m=KINDS["view"])
    load(box, {})


def test_a_model_with_no_file_behind_it_is_not_judged(local):
    count = {"kind": "view", "sql": "SELECT COUNT(*) AS n FROM sale"}
    configure(local, m=count | {"checks": [{"condition": "n > 0"}]})
    load(local, customers(1, "a,A"))
    load(local, sales(1, (1, "a", 1)))
    assert local.lakefall.withdraw("s/2031-01-01.csv").ok
    assert "n > 0 does not hold" in failure(local, sales(2))


def test_a_facts_parent_may_come_a_date_later(box):
    check = {"relationship": {"to": "dim", "match": {"k": "BK_k"}}}
    configure(box, dim=DIMENSION, fact=FACT | {"checks": [check]})
    failure(box, sales(1, (1, "a", 1)))
    load(box, customers(2, "a,A"))
    assert box.rows("SELECT id FROM p.fact WHERE k_sk > 0") == [(1,)]


def test_a_member_with_a_repeated_key_stays_as_it_was_until_that_is_mended(box):
    configure(box, dim={"kind": "dimension", "sql": "SELECT v AS BK_k, k AS v FROM customer"})
    assert "BK_k is not unique: 2 row(s)" in failure(box, customers(1, "a,X") | customers(2, "b,X"))
    [run] = load(box, customers(3, "b,Y")).runs
    assert members(box) == [("X", "a", 1, None), ("Y", "b", 3, None)]
    assert run.set_aside == len(box.rows("SELECT * FROM lakefall.set_aside")) == 2
    assert_as_rebuilt(box)


def test_a_fact_with_a_repeated_key_fails_until_a_later_date_gives_that_key(box):
    configure(box, m=GROWING | {"sql": "SELECT v AS k, k AS v FROM delta.customer"})
    error = failure(box, customers(1, "a,X", "b,X") | customers(2, "c,Y"))
    assert "k is not unique: 2 row(s), the first in its result for 2031-01-01" in error
    load(box, customers(3, "a,X"))
    assert pairs(box) == {"X": "a", "Y": "c"}


def test_staging_never_shows_a_row_that_fails(box):
    sent = {"kind": "staging", "sql": GROWING["sql"], "checks": [{"not_null": ["v"]}]}
    configure(box, m=sent)
    [run] = load(box, customers(1, "a,A", "b,") | customers(2, "c,C")).runs
    assert (pairs(box), run.set_aside) == ({"a": "A", "c": "C"}, 1)


def test_a_late_file_that_spoils_stagings_last_date_fails(box):
    configure(box, m=KINDS["staging"] | UNIQUE)
    load(box, customers(3, "c,C"))
    assert "v is not unique" in failure(box, customers(1, "a,C"))
    load(box, customers(1, "a,A"))
    assert box.rows("SELECT k, DAY(_load_date) FROM p.m") == [("a", 1)]


def test_a_table_that_errs_on_the_way_is_judged_at_the_end(box):
    configure(box, m={"kind": "table", "sql": RATIO})
    files = customers(1, "a,x") | customers(2, "a,A") | customers(3, "b,x") | customers(4, "c,C")
    assert failure(box, files).startswith(
        "nothing changed for 2031-01-03 to 2031-01-04: p.m after 2031-01-04: division by zero"
    )
    assert loaded_days(box) == [1, 2]
    load(box, customers(5, "b,BB"))
    assert box.rows("SELECT SUM(r) FROM p.m") == [(25,)]


def test_an_error_in_a_dates_result_lasts_until_that_date_is_corrected(box):
    configure(box, m=WHOLE | {"sql": RATIO})
    error = failure(box, customers(1, "a,A") | customers(2, "a,x") | customers(3, "a,AA"))
    assert "p.m on 2031-01-02: division by zero" in error
    assert loaded_days(box) == [1]
    load(box, customers(2, "a,B"))


@pytest.mark.parametrize(
    ("expression", "fault"),
    [
        ("1.5 / (LEN(v) - 3)", "division by zero"),
        ("CAST(1 AS float) / (LEN(v) - 3)", "division by zero"),
        ("7 % (LEN(v) - 3)", "division by zero"),
        ("LEN(v) * 4611686018427387904", "arithmetic overflow"),
        ("CAST(LEN(v) * 1000 AS decimal(3,1))", "arithmetic overflow"),
        ("CAST(CONCAT(LEN(v), '9999999999999999999') AS bigint)", "arithmetic overflow"),
        ("CAST(v AS int)", "conversion failed"),
        ("CAST(v AS date)", "conversion failed"),
        ("CAST(CONCAT('2031-13-0', LEN(v)) AS date)", "conversion failed"),
        ("DATEFROMPARTS(2031, 10 + LEN(v), 1)", "conversion failed"),
        ("LEFT(v, 1 - LEN(v))", "a length is negative"),
        ("SQRT(1 - LEN(v))", "division by zero, or a function such as SQRT"),
        ("LOG(3 - LEN(v))", "division by zero, or a function such as SQRT"),
        ("(SELECT c.v FROM customer c)", "a subquery that stands for one value"),
    ],
)
def test_an_error_is_told_in_the_users_terms(box, expression, fault):
    configure(box, m={"kind": "table", "sql": f"SELECT {expression} AS r FROM customer"})
    error = failure(box, customers(1, "a,abc", "b,abc"))
    assert error.startswith(f"nothing changed for 2031-01-01: p.m after 2031-01-01: {fault}")
    assert "abc" not in error


@pytest.mark.parametrize(
    ("model", "most"),
    [
        (KINDS["table"] | {"checks": [{"condition": "v <> 'x'"}]}, 2),
        ({"kind": "table", "sql": RATIO}, 10),
    ],
    ids=["check", "error"],
)
def test_a_backlog_that_never_passes_is_not_loaded_over_and_over(local, monkeypatch, model, most):
    configure(local, m=model)
    attempts, apply = [], Attempt.apply
    monkeypatch.setattr(Attempt, "apply", lambda *given: attempts.append(1) or apply(*given))
    failure(local, {path: text for n in range(1, 31) for path, text in customers(n, "a,x").items()})
    assert 1 <= len(attempts) <= most


def test_a_rebuild_need_not_be_judged(local):
    configure(local, m=KINDS["table"] | UNIQUE)
    load(local, customers(1, "a,A", "b,B"))
    local.execute("UPDATE p.customer SET v = 'A'")

    def build(session, judged):
        rebuild(session, tables_of(session, session.project.pipelines["p"]), ["m"], judged)

    with pytest.raises(CheckFailed, match="v is not unique: 2 row"):
        local.lakefall.attempt(lambda session: build(session, True))
    local.lakefall.attempt(lambda session: build(session, False))
    assert pairs(local) == {"a": "A", "b": "A"}


@pytest.mark.parametrize("kind", ["growing fact", "whole fact"])
def test_unique_sets_aside_what_another_date_has_taken(box, kind):
    configure(box, m=KINDS[kind] | {"checks": [{"unique": ["v"], "action": "set_aside"}]})
    load(box, customers(1, "a,1", "b,2", "c,3", "d,4", "e,5"))
    load(box, customers(2, "a,2", "b,1"))
    swapped = {"a": "2", "b": "1", "c": "3", "d": "4", "e": "5"}
    assert pairs(box) == swapped
    # Each takes the value of the one before, and the first of them cannot move.
    load(box, customers(3, "b,2", "c,1", "d,3", "e,4", "f,5", "g,7"))
    assert pairs(box) == swapped | {"g": "7"}


def test_a_table_may_check_its_rows_against_each_other(box):
    check = {"relationship": {"to": "m", "match": {"v": "k"}}, "action": "set_aside"}
    configure(box, m=KINDS["table"] | {"checks": [check]})
    load(box, customers(1, "a,a", "b,a", "c,z"))
    assert pairs(box) == {"a": "a", "b": "a"}


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.slow
def test_the_outcome_is_the_same_in_any_order_and_any_runs(tmp_path, seed):
    chance = random.Random(seed)
    parent = {"relationship": {"to": "dim", "match": {"k": "BK_k"}}}
    models = {
        "dim": DIMENSION | {"checks": [{"unique": ["v"], "action": "warn"}]},
        "m": GROWING | {"checks": [{"not_null": ["v"]}]},
        "aside": GROWING | {"checks": [{"unique": ["v"], "action": "set_aside"}]},
        "fact": FACT | {"checks": [parent | {"action": "set_aside"}]},
    }
    days = [
        {key: chance.choice(["A", "B", "C", ""]) for key in chance.sample("abc", 2)}
        for _ in range(4)
    ]
    files = [customers(n, *map(",".join, rows.items())) for n, rows in enumerate(days, 1)]
    files += [sales(n, (n, chance.choice("abc"), n)) for n in (1, 3)]
    passes = all(dict(itertools.chain(*(rows.items() for rows in days))).values())
    selects = ["k, v FROM p.m", "k, v FROM p.aside", "id FROM p.fact", "* FROM lakefall.findings"]

    def outcome(name, runs):
        box = Sandbox(tmp_path / name, {})
        configure(box, **models)
        for run in runs:
            box.deliver(run)
        assert box.lakefall.run().ok == passes
        return [sorted(box.rows(f"SELECT {select}"), key=str) for select in selects]

    at_once = outcome("at once", [{path: text for each in files for path, text in each.items()}])
    shuffled = outcome("shuffled", chance.sample(files, len(files)))
    assert not passes or shuffled == at_once
