"""Repairs that need several rare things at once, which a short random run would seldom meet."""

from tests.harness import ITEM

COLUMNS = {"k": "text(20)", "v": "int"}


def test_a_late_row_that_is_set_aside_leaves_its_keys_history_alone(box):
    box.item(columns=COLUMNS | {"on": "date"}, effective_at="on", bad_rows="50%")
    box.deliver(
        {
            "item/2031-01-01.csv": "k,v,on\nA,1,2031-01-01\nA,2,2031-01-02\n",
            "item/2031-01-02.csv": "k,v,on\nB,4,2031-01-04\n",
        }
    )
    box.deliver({"item/2031-01-03.csv": "k,v,on\nA,x,2031-01-01\nC,3,2031-01-03\n"})
    assert box.versions() == [
        ("A", 1, 1, 2),
        ("A", 2, 2, None),
        ("B", 4, 4, None),
        ("C", 3, 3, None),
    ]


def test_a_snapshot_that_another_of_its_time_overrules_has_no_say(box):
    box.item(path="item/{date}/*.csv", columns=COLUMNS, history="scd1", load="full", bad_rows="50%")
    box.deliver(
        {
            "item/2031-01-01/a.csv": "k,v\nA,1\nB,1\n",
            "item/2031-01-02/a.csv": "k,v\nA,2\nB,1\n",
        }
    )
    box.deliver({"item/2031-01-02/b.csv": "k,v\nA,x\nB,1\n"})
    assert box.rows("SELECT k, v FROM dw.item ORDER BY k") == [("A", 1), ("B", 1)]


def test_a_row_set_aside_in_a_dates_last_snapshot_keeps_what_that_date_delivered(box):
    item = {"path": "item/{date}T{time}.csv", "columns": COLUMNS, "load": "full", "bad_rows": "70%"}
    box.configure(
        {"models/seen.sql": "SELECT k, v FROM delta.item"},
        entities={"item": ITEM | item},
        pipelines={"shop": {"optional": ["item"], "models": {"seen": {"kind": "staging"}}}},
    )
    box.deliver(
        {
            "item/2031-01-01T0800.csv": "k,v\nA,1\nB,1\nC,1\nD,1\n",
            "item/2031-01-01T1200.csv": "k,v\nA,2\nC,2\nD,2\n",
            "item/2031-01-01T1600.csv": "k,v\nA,x\nB,x\nC,3\n",
        }
    )
    assert box.rows("SELECT k, v FROM shop.seen ORDER BY k") == [("A", 2), ("C", 3)]
