"""What the SQL offers, in models that are loaded, repaired and looked up."""

from datetime import time
from hashlib import md5

from tests.tables.stars import assert_as_rebuilt, configure, customers, failure, load, sales

HASH = "HASHBYTES('MD5', k)"
OPENS = "TIMEFROMPARTS(id, 30, 0, 0, 0)"


def test_bytes_and_times_are_keys_that_facts_look_up(box):
    configure(
        box,
        dim={"kind": "dimension", "sql": f"SELECT {HASH} AS BK_hash, v FROM customer"},
        fact={
            "kind": "fact",
            "key": ["hash", "opens"],
            "at": "at",
            "dimensions": {"sk": {"dimension": "dim", "match": {"hash": "BK_hash"}}},
            "checks": [{"range": {"column": "opens", "min": "01:00"}}, {"unique": ["opens"]}],
            "sql": f"SELECT {HASH} AS hash, {OPENS} AS opens, [at] FROM delta.sale",
        },
    )
    load(box, customers(1, "a,A", "b,B") | sales(3, (1, "a", 1), (2, "a", 3), (3, "b", 3)))
    load(box, customers(2, "a,Z"))
    found = box.rows("SELECT f.opens, d.v FROM p.fact f JOIN p.dim d ON d._sk = f.sk ORDER BY 1")
    # Spark has a time as text.
    found = [(time.fromisoformat(str(opens)), v) for opens, v in found]
    assert found == [(time(1, 30), "A"), (time(2, 30), "Z"), (time(3, 30), "B")]
    assert_as_rebuilt(box)


def test_a_failed_check_and_a_query_show_bytes_as_digits(local):
    checks = [{"accepted_values": {"hash": ["0x" + md5(b"a\0").hexdigest()]}}]
    sql = f"SELECT {HASH} AS hash FROM customer"
    configure(local, hashes={"kind": "table", "sql": sql, "checks": checks})
    load(local, customers(1, "a,A"))
    a, b = ("0x" + md5(text.encode("utf-16-le")).hexdigest().upper() for text in "ab")
    assert a in local.command("query", "SELECT * FROM p.hashes")
    assert f"hash={b}" in failure(local, customers(2, "b,B"))


def test_what_is_written_in_layers_is_repaired_key_by_key(box):
    selects = {
        "pieces": "SELECT k, STRING_AGG(value, '+') a, STRING_AGG(UPPER(value), '+') b "
        "FROM customer CROSS APPLY STRING_SPLIT(v, ' ') GROUP BY k",
        "middles": "SELECT DISTINCT k, PERCENTILE_CONT(0.5) WITHIN GROUP (ORDER BY id) "
        "OVER (PARTITION BY k) a, MAX(id) OVER (PARTITION BY UPPER(k) ORDER BY k) b FROM sale",
        "totals": "SELECT ISNULL(k, 'all') k, SUM(id) a, GROUPING(k) b "
        "FROM sale GROUP BY ROLLUP (k)",
    }
    configure(box, **{n: {"kind": "fact", "key": ["k"], "sql": sql} for n, sql in selects.items()})
    load(box, customers(1, "a,y x", "b,z") | sales(3, (1, "a", 1), (2, "b", 3)))
    load(box, customers(2, "b,q p") | sales(2, (4, "a", 2)))
    assert {name: box.rows(f"SELECT k, a, b FROM p.{name} ORDER BY k") for name in selects} == {
        "pieces": [("a", "x+y", "X+Y"), ("b", "p+q", "P+Q")],
        "middles": [("a", 2.5, 4), ("b", 2, 2)],
        "totals": [("a", 5, 0), ("all", 7, 1), ("b", 2, 0)],
    }


def test_a_table_recurses_as_deep_as_its_option_says(box):
    counting = "WITH c AS (SELECT id FROM sale UNION ALL SELECT id + 1 FROM c WHERE id < 300)"
    sql = f"{counting} SELECT COUNT(*) AS n FROM c OPTION (MAXRECURSION 299)"
    configure(box, numbers={"kind": "table", "sql": sql})
    load(box, sales(1, (1, "a", 1)))
    assert box.rows("SELECT n FROM p.numbers") == [(300,)]
    assert "those of OPTION (MAXRECURSION)" in failure(box, sales(2, (0, "a", 1)))


def test_a_view_is_refused_a_recursion_that_needs_an_option(local):
    configure(local, numbers={"kind": "view", "sql": "SELECT 1 AS n OPTION (MAXRECURSION 0)"})
    assert "make this model a `table`" in local.command("validate", exit_code=2)
