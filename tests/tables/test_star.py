from tests.harness import day
from tests.tables.stars import (
    DIMENSION,
    FACT,
    assert_as_rebuilt,
    buyers,
    configure,
    customers,
    failure,
    load,
    members,
    sales,
)

FULL = {"load": "full"}


def test_a_dimension_is_repaired_after_late_corrected_and_withdrawn_files(box):
    configure(box, {"history": "scd1"}, dim=DIMENSION)
    load(box, customers(1, "a,A") | customers(3, "a,A"))
    assert members(box) == [("a", "A", 1, None)]
    load(box, customers(2, "a,B"))
    assert members(box) == [("a", "A", 1, 2), ("a", "B", 2, 3), ("a", "A", 3, None)]
    load(box, customers(2, "a,A "))
    assert members(box) == [("a", "A", 1, 2), ("a", "A ", 2, 3), ("a", "A", 3, None)]
    box.lakefall.withdraw("c/2031-01-02.csv")
    assert members(box) == [("a", "A", 1, None)]
    assert box.rows("SELECT _sk FROM p.dim ORDER BY _sk") == [(-1,), (1,)]


def test_each_kind_of_dimension_keeps_what_it_promises(box):
    renamed = {"system_columns": {"_sk": "dim_key"}, "open_end": None}
    configure(
        box,
        FULL,
        latest=DIMENSION | {"history": "scd1"},
        counted=DIMENSION | {"history": "versioned"},
        calm=DIMENSION | renamed | {"untracked": ["v"], "schema": "mart"},
    )
    load(box, customers(1, "a,A", "b,B") | customers(2, "a,Z"))
    assert box.rows("SELECT _sk, BK_k, v FROM p.latest ORDER BY _sk") == [
        (-1, None, None),
        (1, "a", "Z"),
    ]
    assert box.rows("SELECT v, _status FROM p.counted WHERE _sk > 0 ORDER BY _sk") == [
        ("A", 0),
        ("B", 0),
        ("Z", 1),
    ]
    assert box.rows("SELECT v, _valid_to FROM mart.calm WHERE dim_key > 0 ORDER BY dim_key") == [
        ("Z", None),
        ("B", day(2)),
    ]
    then = box.lakefall.rows(
        "SELECT v FROM p.counted_current WHERE _sk > 0 ORDER BY v", as_of=day(1)
    )
    assert then.rows == [("A",), ("B",)]
    assert_as_rebuilt(box)


def test_a_fact_points_at_the_version_of_its_time_as_the_dimension_now_stands(box):
    configure(box, FULL, dim=DIMENSION, fact=FACT)
    load(
        box,
        sales(9, (1, "a", 1), (2, "a", 4), (3, "a", 7), (4, "a", None), (5, " a", 4), (6, "A", 4)),
    )
    assert buyers(box) == dict.fromkeys(range(1, 7))
    load(box, customers(2, "a,first") | customers(6))
    assert buyers(box) == {1: "first", 2: "first", 3: None, 4: None, 5: "first", 6: None}
    load(box, customers(4, "a,second"))
    assert buyers(box) == {1: "first", 2: "second", 3: None, 4: None, 5: "second", 6: None}
    box.lakefall.withdraw("c/2031-01-02.csv")
    assert buyers(box) == {1: "second", 2: "second", 3: None, 4: None, 5: "second", 6: None}
    assert_as_rebuilt(box)


def test_lookups_play_roles_and_reach_entities_and_scd1_dimensions(box):
    into_entity = {"dimension": "customer", "match": {"k": "k"}}
    lookups = {"ordered": into_entity, "shipped": into_entity | {"at": "later"}}
    sql = "SELECT id, k, [at], DATEADD(day, 2, [at]) AS later FROM delta.sale"
    fact = FACT | {"sql": sql, "dimensions": FACT["dimensions"] | lookups}
    configure(box, dim=DIMENSION | {"history": "scd1"}, fact=fact)
    load(box, customers(1, "a,old") | sales(1, (1, "a", 1)))
    load(box, customers(3, "a,new"))
    assert buyers(box) == {1: "new"}
    assert buyers(box, "ordered", dimension="p.customer") == {1: "old"}
    assert buyers(box, "shipped", dimension="p.customer") == {1: "new"}


def test_facts_are_upserted_deleted_and_brought_back_by_a_withdrawal(box):
    sql = (
        "SELECT id, k, 0 AS _deleted FROM delta.sale UNION ALL SELECT id, NULL, 1 FROM deleted.sale"
    )
    configure(
        box, sale=FULL | {"history": "scd1"}, fact={"kind": "fact", "key": ["id"], "sql": sql}
    )
    facts = "SELECT id, k FROM p.fact ORDER BY id"
    load(box, sales(1, (1, "a", 1), (2, "a", 1)) | sales(3, (1, "b", 1)))
    assert box.rows(facts) == [(1, "b")]
    load(box, sales(2, (1, "late", 1), (3, "late", 1)))
    assert box.rows(facts) == [(1, "b")]
    box.lakefall.withdraw("s/2031-01-03.csv")
    assert box.rows(facts) == [(1, "late"), (3, "late")]


def test_a_fact_joins_each_date_as_it_stood_also_through_a_view(box):
    view = {"kind": "view", "sql": "SELECT k, UPPER(v) AS v FROM customer"}
    sql = "SELECT s.id, c.v FROM delta.sale s LEFT JOIN loud c ON c.k = s.k"
    configure(box, {"history": "scd1"}, loud=view, fact={"kind": "fact", "key": ["id"], "sql": sql})
    load(box, customers(3, "a,new") | sales(2, (1, "a", 1)) | sales(4, (2, "a", 1)))
    assert box.rows("SELECT v FROM p.fact ORDER BY id") == [(None,), ("NEW",)]
    load(box, customers(1, "a,old"))
    assert box.rows("SELECT v FROM p.fact ORDER BY id") == [("OLD",), ("NEW",)]
    assert box.rows("SELECT v FROM p.loud") == [("NEW",)]


def test_a_fact_built_on_foreign_keys_follows_a_member_that_arrives_late(box):
    sql = "SELECT f.id, f.k_sk FROM fact f JOIN delta.sale s ON s.id = f.id"
    configure(box, dim=DIMENSION, fact=FACT, copy={"kind": "fact", "key": ["id"], "sql": sql})
    load(box, sales(1, (1, "a", 1)))
    load(box, customers(2, "a,A"))
    assert buyers(box, fact="p.copy") == {1: "A"}
    assert_as_rebuilt(box)


def test_a_key_taken_from_an_scd1_dimension_never_dangles(box):
    sql = "SELECT s.id, d._sk AS k_sk FROM delta.sale s JOIN dim d ON d.BK_k = s.k"
    fact = {"kind": "fact", "key": ["id"], "sql": sql}
    configure(box, FULL, dim=DIMENSION | {"history": "scd1"}, fact=fact)
    load(box, customers(1, "a,A") | sales(1, (1, "a", 1)))
    load(box, customers(2))
    assert buyers(box) == {1: None}
    load(box, customers(3, "a,back"))
    assert buyers(box) == {1: "back"}


def test_a_repeated_or_null_business_key_always_fails_and_loads_nothing(box):
    aside = [
        {"not_null": ["BK_v"], "action": "set_aside"},
        {"unique": ["BK_v"], "action": "set_aside"},
    ]
    configure(
        box, dim={"kind": "dimension", "checks": aside, "sql": "SELECT v AS BK_v, k FROM customer"}
    )
    assert "BK_v is not unique: BK_v=X, k=b" in failure(box, customers(1, "a,X", "b,X "))
    assert "BK_v is null: BK_v=NULL, k=b" in failure(box, customers(1, "a,X", "b,"))
    assert box.rows("SELECT COUNT(*) FROM p.customer") == [(0,)]


def test_a_later_pipeline_builds_on_an_earlier_one_and_is_repaired_with_it(box):
    sql = "SELECT s.id, s.k, s.[at], d.v FROM p.sale s LEFT JOIN dim d ON d.BK_k = s.k"
    days = {"kind": "dimension", "sql": "SELECT n AS BK_n FROM (VALUES (1), (2)) v (n)"}
    configure(box, dim=DIMENSION, after={"fact": FACT | {"sql": sql}, "days": days})
    load(box, sales(3, (1, "a", 1)) | customers(2, "a,new"))
    assert buyers(box, fact="q.fact") == {1: "new"}
    load(box, customers(1, "a,old"))
    assert buyers(box, fact="q.fact") == {1: "old"}
    assert box.rows("SELECT v FROM q.fact") == [("new",)]
    assert box.rows("SELECT COUNT(BK_n) FROM q.days") == [(2,)]
    assert_as_rebuilt(box)


def test_a_changed_select_and_a_reload_carry_on_downstream(box):
    report = {"kind": "table", "sql": "SELECT d.v FROM fact f JOIN dim d ON d._sk = f.k_sk"}
    configure(box, dim=DIMENSION, fact=FACT, report=report)
    load(box, customers(1, "a,A") | sales(1, (1, "a", 1)))
    lower = DIMENSION | {"sql": "SELECT k AS BK_k, LOWER(v) AS v FROM customer"}
    configure(box, dim=lower, fact=FACT, report=report)
    assert "  downstream: p.fact, p.report" in box.lakefall.prepare_plan()
    load(box, {})
    assert box.rows("SELECT v FROM p.report") == [("a",)]
    assert box.lakefall.reload("dim", truncate=True).ok
    assert (buyers(box), box.rows("SELECT v FROM p.report")) == ({1: "a"}, [("a",)])
    assert box.rows("SELECT COUNT(*) FROM p.dim") == [(2,)]
