"""A reference to a purged key passes its relationship check."""

import pytest

from tests.tables.stars import (
    DIMENSION,
    FACT,
    assert_as_rebuilt,
    configure,
    customers,
    failure,
    load,
    sales,
)

TO_CUSTOMER = {"relationship": {"to": "customer", "match": {"k": "k"}}}
TO_DIMENSION = {"relationship": {"to": "dim", "match": {"k": "BK_k"}}}


def purge(box, key):
    box.command("purge", "customer", key, "--yes")


def test_an_entitys_rows_may_refer_to_a_purged_key_but_to_no_other(box):
    configure(box, sale={"checks": [TO_CUSTOMER]})
    load(box, customers(1, "a,A", "b,B") | sales(1, *((n, "b", 1) for n in range(150))))
    purge(box, "b")
    load(box, sales(2, (200, " b", 2)))
    assert box.rows("SELECT k FROM p.customer") == [("a",)]
    assert "k is not in customer: 1 row(s)" in failure(box, sales(3, (201, "z", 3)))


@pytest.mark.parametrize("action", ["fail", "warn", "set_aside"])
def test_a_later_pipelines_fact_may_refer_to_a_purged_member(box, action):
    checks = [TO_DIMENSION | {"action": action}]
    fact = FACT | {"sql": "SELECT id, k, [at] FROM p.sale", "checks": checks}
    configure(box, dim=DIMENSION, after={"fact": fact})
    load(box, customers(1, "a,A", "b,B") | sales(1, (1, "a", 1), (2, "b", 1)))
    purge(box, "b")
    assert load(box, sales(2, (3, "b", 2))).warnings == []
    assert box.rows("SELECT id FROM q.fact ORDER BY id") == [(1,), (2,), (3,)]
    assert box.rows("SELECT * FROM lakefall.findings") == []
    assert_as_rebuilt(box)


@pytest.mark.parametrize("kind", ["fact", "staging", "table"])
def test_other_orphans_are_still_set_aside(box, kind):
    rows = {"kind": kind, "sql": "SELECT id, k FROM sale"}
    if kind == "fact":
        rows |= {"key": ["id"], "sql": "SELECT id, k FROM delta.sale"}
    configure(box, m=rows | {"checks": [TO_CUSTOMER | {"action": "set_aside"}]})
    load(box, customers(1, "a,A", "b,B"))
    purge(box, "b")
    orphans = [(10 + n, f"o{n}", 2) for n in range(150)]
    [run] = load(box, sales(2, (1, "a", 2), *orphans, (2, "b", 2))).runs
    assert (box.rows("SELECT id FROM p.m ORDER BY id"), run.set_aside) == ([(1,), (2,)], 150)


@pytest.mark.parametrize(
    ("key", "purged", "other"),
    [
        ("CAST(k AS varchar(5))", "7", "70"),
        ("CAST(CONCAT(k, '') AS varchar(4))", "7", "77"),
        ("CONCAT('C-', k)", "C-7", "S-7"),
        ("UPPER(CONCAT_WS('|', 'c', v, k))", "C|B|7", "C|7|8"),
        ("CAST(COALESCE(k, 0) + 100 AS varchar(5))", "107", "7"),
    ],
)
def test_a_key_is_found_in_the_value_that_a_model_made_of_it(local, key, purged, other):
    made = {"kind": "view", "sql": f"SELECT {key} AS code, v FROM customer"}
    dimension = {"kind": "dimension", "sql": "SELECT code AS BK_k, v FROM made"}
    numbered = {"columns": {"k": "int", "v": "text(1)"}}
    configure(local, numbered, {"checks": [TO_DIMENSION]}, made=made, dim=dimension)
    load(local, customers(1, "1,A", "7,B") | sales(1, (1, purged, 1)))
    purge(local, "7")
    assert "k is not in dim: 1 row(s)" in failure(local, sales(2, (2, other, 2)))
