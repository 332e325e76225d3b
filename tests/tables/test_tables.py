from datetime import date

from tests.scriptdom import parse_errors
from tests.tables.stars import (
    CUSTOMER,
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

FINDINGS = "SELECT action, row_text FROM lakefall.findings WHERE pipeline = 'p'"


def test_staging_holds_the_dates_of_the_last_run(box):
    sql = "SELECT k, 'sent' AS what FROM delta.customer "
    sql += "UNION ALL SELECT k, 'gone' FROM deleted.customer"
    count = {"kind": "table", "sql": "SELECT COUNT(*) AS n, MAX(_load_date) AS d FROM news"}
    configure(box, {"load": "full"}, news={"kind": "staging", "sql": sql}, summary=count)
    news = "SELECT DAY(_load_date), k, what FROM p.news ORDER BY 1, 2"
    load(box, customers(1, "a,A", "b,B") | customers(2, "a,A"))
    first_run = [(1, "a", "sent"), (1, "b", "sent"), (2, "a", "sent"), (2, "b", "gone")]
    assert box.rows(news) == first_run
    load(box, {})
    assert box.rows(news) == first_run
    assert box.rows("SELECT n, d FROM p.summary") == [(4, date(2031, 1, 2))]
    load(box, sales(3))
    assert (box.rows(news), box.rows("SELECT n FROM p.summary")) == ([], [(0,)])


def test_views_tables_and_flows_read_history_and_the_clock(box):
    sql = "WITH h AS (SELECT k, _is_current FROM history.customer) SELECT *, GETDATE() AS t FROM h"
    flow = {
        "all": {"source": "versions"},
        "n": {"aggregate": {"by": ["k"], "columns": {"n": "COUNT(*)", "t": "MAX(t)"}}},
    }
    configure(box, versions={"kind": "view", "sql": sql}, counts={"kind": "table", "flow": flow})
    load(box, customers(1, "a,A", "b,B") | customers(2, "a,Z"))
    assert box.rows("SELECT k, n FROM p.counts ORDER BY k") == [("a", 2), ("b", 1)]
    assert_as_rebuilt(box)


def test_an_append_entity_is_seen_as_it_stood(box):
    sql = "SELECT 1 AS BK_k, CAST(COUNT(*) AS varchar(9)) AS v FROM sale"
    configure(box, sale={"history": "append", "key": []}, dim=DIMENSION | {"sql": sql})
    load(box, sales(3, (1, "a", 1)))
    load(box, sales(1, (1, "a", 1), (1, "a", 1)))
    assert members(box) == [(1, "2", 1, 3), (1, "3", 3, None)]


def test_checks_warn_or_set_rows_aside_and_compare_text_exactly(box):
    checks = [
        {"unique": ["v"], "action": "warn"},
        {"accepted_values": {"v": ["A", "{rows}", "zz"]}, "action": "set_aside"},
        {"range": {"column": "v", "max": "z"}, "action": "warn"},
        {"condition": "LEN(v) / 3 = 0", "action": "warn"},
    ]
    configure(box, dim=DIMENSION | {"checks": checks})
    load(box, customers(1, "a,A", "b,zz"))
    report = load(box, customers(2, "b,A ", "c,{rows}"))
    assert members(box) == [("a", "A", 1, None), ("b", "zz", 1, None), ("c", "{rows}", 2, None)]
    assert sorted(box.rows(FINDINGS)) == [
        ("set_aside", "BK_k=b, v=A "),
        ("warn", "BK_k=b, v=zz"),
        ("warn", "BK_k=c, v={rows}"),
        ("warn", "BK_k=c, v={rows}"),
    ]
    assert "p.dim: v is not an accepted value: 1 row(s) set aside, on 2031-01-02" in report.warnings
    assert not any("unique" in warning for warning in report.warnings)


def test_the_values_in_a_check_are_not_rounded_to_its_column(box):
    checks = [
        {"range": {"column": "id", "min": "1.4", "max": "2.6"}, "action": "set_aside"},
        {"accepted_values": {"at": ["20310101"]}, "action": "set_aside"},
    ]
    configure(box, fact=FACT | {"checks": checks}, dim=DIMENSION)
    load(box, sales(2, (1, "a", 1), (2, "a", 1), (3, "a", 1)))
    assert box.rows("SELECT id FROM p.fact") == [(2,)]


def test_a_row_set_aside_returns_when_its_parent_arrives_late(box):
    check = {"relationship": {"to": "dim", "match": {"k": "BK_k"}}, "action": "set_aside"}
    configure(box, fact=FACT | {"checks": [check]}, dim=DIMENSION)
    load(box, sales(2, (1, " a", 1), (2, "", 1)))
    assert box.rows("SELECT id FROM p.fact") == [(2,)]
    load(box, customers(1, "a,A"))
    assert box.rows("SELECT id FROM p.fact ORDER BY id") == [(1,), (2,)]
    assert box.rows(FINDINGS) == []


def test_a_failed_check_on_a_view_names_the_rows_and_rolls_back(box):
    view = {"kind": "view", "checks": [{"not_null": ["v"]}], "sql": "SELECT * FROM customer"}
    configure(box, names=view)
    assert "v is null: k=b, v=NULL" in failure(box, customers(1, "a,A", "b,"))
    assert box.rows("SELECT COUNT(*) FROM p.customer") == [(0,)]


def test_an_entity_is_checked_against_a_model_that_the_same_run_builds(box):
    check = {"relationship": {"to": "dim", "match": {"k": "BK_k"}}}
    configure(box, sale={"checks": [check]}, dim=DIMENSION)
    load(box, customers(1, "a,A") | sales(1, (1, "a", 1)))
    assert "k is not in dim: id=2, k=b" in failure(box, sales(2, (2, "b", 1)))


def test_an_error_in_a_select_fails_the_run_and_loads_nothing(box):
    configure(box, ratio={"kind": "table", "sql": "SELECT 1 / id AS r FROM sale"})
    error = failure(box, sales(1, (0, "a", 1)))
    assert "p.ratio" in error
    assert "by zero" in error
    assert box.rows("SELECT COUNT(*) FROM p.sale") == [(0,)]


def test_transform_and_rules_reshape_rows_before_the_table(box):
    transform = {
        "where": "k NOT LIKE 'test%'",
        "add": {"half": {"type": "int", "sql": "LEN(v) / 2"}},
        "rename": {"v": "name"},
        "order": ["half"],
    }
    rules = {"loud": {"columns": ["v"], "sql": "UPPER({column})"}}
    box.configure(entities={"customer": CUSTOMER | {"transform": transform}}, rules=rules)
    load(box, customers(1, "a,abc", "test,x"))
    result = box.lakefall.rows("SELECT * FROM dw.customer")
    assert (result.columns[:3], [row[:3] for row in result.rows]) == (
        ["half", "k", "name"],
        [(1, "a", "ABC")],
    )


def test_the_catalog_tells_of_relationships_and_descriptions(box):
    described = DIMENSION | {"description": "Who buys", "columns": {"v": {"description": "Town"}}}
    configure(box, dim=described, fact=FACT)
    box.lakefall.prepare()
    assert box.rows("SELECT * FROM lakefall.catalog_relationships") == [
        ("p.fact(k_sk)", "p", "fact", "k_sk", "p", "dim", "_sk")
    ]
    texts = "SELECT description FROM lakefall.descriptions WHERE description IS NOT NULL ORDER BY 1"
    assert box.rows(texts) == [("Town",), ("Who buys",)]


def test_the_procedures_of_every_kind_pass_microsofts_parser(local):
    checks = [{"unique": ["k"], "action": "set_aside"}, {"accepted_values": {"k": ["a"]}}]
    checks += [{"relationship": {"to": "dim", "match": {"k": "BK_k"}}}, {"condition": "k > ''"}]
    sql = "WITH c AS (SELECT k, k_sk FROM fact) SELECT * FROM c"
    kinds = {
        kind: {"kind": kind, "checks": checks[1:], "sql": sql}
        for kind in ("view", "table", "staging")
    }
    checks += [{"relationship": {"to": "customer", "match": {"k": "k"}}, "action": "set_aside"}]
    checks += [{"not_null": ["k"], "action": "warn"}]
    copy = {"kind": "fact", "key": ["k"], "checks": checks, "sql": sql}
    configure(local, dim=DIMENSION | {"history": "scd1"}, fact=FACT, copy=copy, **kinds)
    script = local.lakefall.prepare_sql()
    assert "CREATE PROCEDURE [lakefall_p].[copy__evaluate]" in script
    assert parse_errors(script) == ""
