"""A join on `_sk` sees every version."""

import random

import pytest

from lakefall.compiler.bind import bind
from lakefall.core.errors import SettingsError
from tests.scriptdom import parse_errors
from tests.tables.stars import DIMENSION, FACT, assert_as_rebuilt, configure, customers, load, sales

JOINED = "SELECT f.id, d.v FROM fact f JOIN {} d ON d._sk = f.k_sk"
SALES = [(1, "old"), (2, "new"), (3, "gone")]
# Each gives SALES, though `dim` by itself holds only the version "new".
JOINS = {
    "plain": JOINED.format("dim"),
    "comma": "SELECT f.id, d.v FROM fact f, dim d WHERE COALESCE(f.k_sk, -1) = d._SK AND f.id > 0",
    "left_": "SELECT f.id, d.v FROM fact f LEFT JOIN dim d ON f.k_sk IN (d._sk)",
    "right_": "SELECT f.id, d.v FROM dim d LEFT JOIN fact f ON f.k_sk = d._sk WHERE f.id > 0",
    "either": "SELECT f.id, d.v FROM fact f JOIN dim d ON d._sk = f.k_sk OR d._sk = -f.k_sk - 9",
    "alike": "SELECT f.id, d.v FROM fact f JOIN dim d ON d._sk IS NOT DISTINCT FROM f.k_sk",
    "scalar": "SELECT id, (SELECT v FROM dim WHERE _sk = k_sk) AS v FROM fact",
    "applied": "SELECT id, v FROM fact CROSS APPLY (SELECT TOP 1 v FROM dim WHERE _sk = k_sk) d",
    "exists_": "SELECT id, v FROM fact, (VALUES ('old'), ('new'), ('gone')) x (v) "
    "WHERE EXISTS (SELECT 1 FROM dim d WHERE d._sk = k_sk AND d.v = x.v)",
    "in_": "SELECT id, v FROM fact, (VALUES ('old'), ('new'), ('gone')) x (v) "
    "WHERE k_sk IN (SELECT _sk FROM dim d WHERE d.v = x.v)",
    "derived": JOINED.format("(SELECT DISTINCT _sk, v FROM dim)"),
    "cte": "WITH c AS (SELECT * FROM dim) "
    + JOINED.format("c")
    + " WHERE (SELECT COUNT(v) FROM c) <= 2",
    "chained": "SELECT f.id, b.v FROM dim b JOIN dim a ON b._sk = a._sk "
    "JOIN fact f ON k_sk = a._sk",
    "of_view": JOINED.format("passed"),
    "of_table": JOINED.format("stored"),
}
PASSING = {
    "passed": {"kind": "view", "sql": "SELECT _sk, v FROM dim"},
    "stored": {"kind": "table", "sql": "SELECT * FROM passed"},
}
FLOW = {"sales": {"source": "fact"}, "joined": {"join": {"to": "dim", "match": {"k_sk": "_sk"}}}}


def history(box):
    load(
        box,
        customers(1, "a,old", "b,gone")
        | customers(3, "a,new")
        | sales(3, (1, "a", 2), (2, "a", 3), (3, "b", 1)),
    )


def pairs(box, table):
    return box.rows(f"SELECT id, v FROM {table} ORDER BY id")


@pytest.mark.parametrize("kind", ["view", "staging"])
def test_every_way_of_joining_sees_every_version(box, kind):
    every = " UNION ALL ".join(f"SELECT '{name}' AS way, id, v FROM {name}" for name in JOINS)
    models = {name: {"kind": "view", "sql": sql} for name, sql in JOINS.items()}
    models |= {"every": {"kind": kind, "sql": every}, "flowed": {"kind": kind, "flow": FLOW}}
    configure(box, {"load": "full"}, dim=DIMENSION, fact=FACT, **PASSING, **models)
    history(box)
    found = box.rows("SELECT way, id, v FROM p.every")
    assert sorted(found) == sorted((name, *sale) for name in JOINS for sale in SALES)
    assert pairs(box, "p.flowed") == SALES
    assert box.rows("SELECT v FROM p.stored WHERE _sk > 0") == [("new",)]


def test_renamed_keys_entities_and_later_pipelines_do_too(box):
    lookups = FACT["dimensions"] | {"own": {"dimension": "customer", "match": {"k": "k"}}}
    sql = "SELECT f.id, d.v FROM p.fact f JOIN p.dim d ON d.dim_key = f.k_sk"
    after = {
        "total": {"kind": "table", "sql": sql},
        "facts": {"kind": "fact", "key": ["id"], "sql": sql},
        "members": {"kind": "dimension", "sql": sql.replace("f.id", "f.id AS BK_id, f.id")},
        "direct": {"kind": "view", "sql": "SELECT id, c.* FROM fact JOIN customer c ON _sk = own"},
    }
    dim = DIMENSION | {"system_columns": {"_sk": "dim_key"}}
    configure(box, {"load": "full"}, after=after, dim=dim, fact=FACT | {"dimensions": lookups})
    history(box)
    for table in ("total", "facts", "members WHERE _sk > 0", "direct"):
        assert pairs(box, f"q.{table}") == SALES
    assert box.rows("SELECT * FROM q.direct WHERE id = 1") == [(1, "a", "old")]


def test_other_uses_of_sk_see_the_current_version(local):
    selects = {
        "tested": "SELECT v FROM dim WHERE _sk <> -1 AND (_sk = 1 OR _sk > 0)",
        "flagged": "SELECT v, IIF(_sk = k_sk, 1, 0) AS n FROM fact JOIN dim ON BK_k = k AND id = 1",
        "itself": "WITH top1 AS (SELECT TOP 1 _sk FROM dim ORDER BY v DESC) "
        "SELECT v FROM dim d JOIN top1 t ON t._sk = d._sk",
        "dated": "SELECT d.v FROM dim d JOIN history.dim h ON h._sk = d._sk AND d._sk > 0",
    }
    models = {name: {"kind": "view", "sql": sql} for name, sql in selects.items()}
    configure(local, {"load": "full"}, dim=DIMENSION, fact=FACT, **models)
    history(local)
    for name in selects:
        assert local.rows(f"SELECT v FROM p.{name}") == [("new",)], name


@pytest.mark.parametrize(
    ("kind", "sql", "problem"),
    [
        ("view", JOINED.format("(SELECT TOP 1 * FROM dim ORDER BY v)"), "through TOP"),
        ("view", JOINED.format("(SELECT *, RANK() OVER (ORDER BY v) n FROM dim)"), "a window"),
        ("view", JOINED.format("(SELECT MAX(_sk) _sk, v FROM dim GROUP BY v)"), "MIN or MAX"),
        ("view", JOINED.format("dim") + " OR d.BK_k = f.k", "OR on something else"),
        ("view", "SELECT id FROM fact WHERE k_sk = (SELECT _sk FROM dim)", "a subquery picks"),
        ("view", JOINED.format("staged"), "some versions only"),
        ("staging", JOINED.format("customer"), "join 'customer' on its key"),
        (
            "table",
            "WITH r AS (SELECT _sk, v FROM dim UNION ALL SELECT _sk, v FROM r WHERE v = '') "
            + JOINED.format("r"),
            "the recursive 'r'",
        ),
    ],
)
def test_a_join_with_no_one_meaning_is_refused(local, kind, sql, problem):
    staged = PASSING["passed"] | {"kind": "staging"}
    configure(local, dim=DIMENSION, fact=FACT, staged=staged, m={"kind": kind, "sql": sql})
    with pytest.raises(SettingsError, match=problem):
        bind(local.lakefall.project)


@pytest.mark.parametrize("history", ["scd1", "scd2"])
def test_a_fact_follows_a_version_that_begins_after_its_date(box, history):
    sql = JOINED.format("dim") + " JOIN delta.sale s ON s.id = f.id"
    copy = {"kind": "fact", "key": ["id"], "sql": sql}
    configure(box, dim=DIMENSION | {"history": history}, fact=FACT, copy=copy)
    load(box, sales(1, (1, "a", 1)))
    load(box, customers(5, "a,late"))
    assert pairs(box, "p.copy") == [(1, "late")]
    load(box, customers(5, "a,corrected"))
    assert pairs(box, "p.copy") == [(1, "corrected")]
    load(box, customers(3, "a,earlier"))
    assert pairs(box, "p.copy") == [(1, "earlier")]


def test_a_fact_has_on_each_date_the_foreign_keys_of_its_values_then(box):
    whole = FACT | {"sql": "SELECT id, k, [at] FROM sale"}
    configure(box, sale={"load": "full"}, dim=DIMENSION, fact=whole)
    load(box, customers(1, "a,A", "b,B") | sales(1, (1, "a", 1)) | sales(2, (1, "b", 1)) | sales(3))
    sql = JOINED.format("dim").replace("f.id", "f.id AS BK_id")
    buyer = {"kind": "dimension", "sql": sql}
    configure(box, sale={"load": "full"}, dim=DIMENSION, fact=whole, buyer=buyer)
    load(box, {})
    versions = "(SELECT BK_id AS k, b.* FROM p.buyer b WHERE _sk > 0) AS m"
    assert box.versions(versions) == [(1, "A", 1, 2), (1, "B", 2, 3)]
    load(box, customers(1, "b,B"))
    assert box.versions(versions) == [(1, "B", 2, 3)]
    load(box, customers(5, "a,late"))
    assert box.versions(versions) == [(1, "late", 1, 2), (1, "B", 2, 3)]


@pytest.mark.parametrize("history", ["scd1", "scd2"])
def test_a_dated_join_on_sk_passes_microsofts_parser(local, history):
    copy = {"kind": "fact", "key": ["id"], "sql": JOINS["plain"]}
    configure(local, dim=DIMENSION | {"history": history}, fact=FACT, copy=copy)
    assert parse_errors(local.lakefall.prepare_sql()) == ""


@pytest.mark.parametrize(
    ("seed", "settings"), list(enumerate([{}, {"history": "scd1"}, {"untracked": ["v"]}]))
)
@pytest.mark.slow
def test_dated_models_that_join_on_sk_do_not_depend_on_the_order_of_files(local, seed, settings):
    chance = random.Random(seed)
    counted = (
        "SELECT d.BK_k, COUNT(f.id) AS n, MAX(d.v) AS v "
        "FROM dim d LEFT JOIN fact f ON f.k_sk = d._sk GROUP BY d.BK_k"
    )
    sql = JOINED.format("dim") + " JOIN delta.sale s ON s.id = f.id"
    configure(
        local,
        {"load": "full"},
        dim=DIMENSION | settings,
        fact=FACT,
        counts={"kind": "dimension", "sql": counted},
        copy={"kind": "fact", "key": ["id"], "sql": sql},
    )
    for step in range(8):
        day = chance.randint(1, 5)
        members = [f"{k},{chance.choice('xyz')}" for k in chance.sample("abc", 2)]
        sold = [(id, chance.choice("abc"), chance.randint(1, 6)) for id in (day, day + 1)]
        load(local, sales(day, *sold) if step % 3 == 0 else customers(day, *members))
        assert_as_rebuilt(local)
