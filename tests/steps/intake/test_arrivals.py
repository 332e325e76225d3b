"""Which files count as deliveries, which are held, and which `status` names as passed over."""

import io
from datetime import datetime, timedelta

import pyarrow
import pyarrow.parquet
import pytest

from lakefall.operations.watch import Watcher
from tests.harness import ITEM, day
from tests.losses import lose_warehouse

PAIR = {name: ITEM | {"path": f"{name}/{{date}}.csv"} for name in ("head", "line")}
ROW = "k,v\nA,x\n"


def parquet(keys, snapshot=False):
    table = pyarrow.table({"k": list(map(str, keys)), "v": ["x"] * len(keys)})
    metadata = {"lakefall.snapshot": "true"} if snapshot else {}
    pyarrow.parquet.write_table(table.replace_schema_metadata(metadata), content := io.BytesIO())
    return content.getvalue()


@pytest.mark.parametrize(
    ("before", "dated", "state"),
    [
        ("2131-01-01", "2132-01-02", "loaded"),
        ("2131-01-01", "2132-01-03", "held"),
        ("2001-01-01", "2011-01-01", "loaded"),
        (None, "2131-01-01", "loaded"),
    ],
    ids=["366 days", "367 days", "in the past", "no file before"],
)
def test_a_file_far_in_the_future_is_held(local, before, dated, state):
    local.item()
    if before:
        local.deliver({f"item/{before}.csv": ROW})
    report = local.deliver({f"item/{dated}.csv": "k,v\nA,y\n"})
    assert (local.states()[f"item/{dated}.csv"], report.ok) == (state, state == "loaded")


def test_the_file_before_a_mistyped_year_may_be_long_settled(box):
    box.configure(entities=PAIR, pipelines={"p": {"mandatory": ["head"], "optional": ["line"]}})
    box.deliver({"line/2031-01-01.csv": ROW} | {f"head/2031-01-0{n}.csv": ROW for n in (1, 2, 3)})
    report = box.deliver({"head/2131-01-04.csv": ROW, "line/2131-01-04.csv": ROW})
    assert [reason.partition(":")[0] for reason in report.held] == [
        "head/2131-01-04.csv",
        "line/2131-01-04.csv",
    ]
    assert "after the file before it, of 2031-01-01" in report.held[1]


def test_a_released_future_file_is_corrected_without_another_hold(local):
    local.item()
    assert local.deliver({"item/2031-01-01.csv": ROW, "item/2131-01-01.csv": "k,v\nA,y\n"}).held
    local.lakefall.release("item/2131-01-01.csv")
    assert local.deliver({"item/2131-01-01.csv": "k,v\nA,z\n"}).ok
    assert local.rows("SELECT v FROM dw.item_current") == [("z",)]


@pytest.mark.parametrize(("kept", "current"), [(5, 30), (15, 15)])
def test_a_snapshot_among_incremental_files_is_subject_to_max_deletes(local, kept, current):
    local.item(path="item/{date}.parquet")
    local.deliver(
        {
            "item/2031-01-01.parquet": parquet(range(100, 110)),
            "item/2031-01-02.parquet": parquet(range(15), snapshot=True),
            "item/2031-01-03.parquet": parquet(range(15, 30)),
        }
    )
    report = local.deliver({"item/2031-01-04.parquet": parquet(range(kept), snapshot=True)})
    assert ["25 of 30" in reason for reason in report.held] == [True] * (kept == 5)
    assert local.rows("SELECT COUNT(*) FROM dw.item_current") == [(current,)]


def test_what_lies_at_a_dated_path_is_its_newest_version_even_after_a_restore(local):
    local.item()
    for value, written in (("first", day(9)), ("second", day(5)), ("third", datetime(2001, 1, 1))):
        local.put("item/2031-01-01.csv", f"k,v\nA,{value}\n", at=written)
        local.lakefall.run()
        assert local.versions() == [("A", value, 1, None)]
    lose_warehouse(local)
    local.lakefall.reload()
    assert local.versions() == [("A", "third", 1, None)]


def test_the_same_bytes_twice_running_on_one_day_are_one_delivery(local):
    local.item(path="item.csv", history="append", timezone="Asia/Tokyo")
    counts = []
    for hour, value in ((1, "a"), (2, "a"), (3, "b"), (4, "a"), (14, "a"), (15, "a")):
        local.put("item.csv", f"k,v\nA,{value}\n", at=day(1) + timedelta(hours=hour))
        local.lakefall.run()
        counts += local.rows("SELECT COUNT(*) FROM dw.item")[0]
    assert counts == [1, 1, 2, 3, 3, 4]  # A day in Tokyo ends at 15:00 UTC.


def test_status_names_empty_files_and_those_that_match_no_path(local):
    local.configure(entities=PAIR | {"set": ITEM | {"path": "set/*.csv", "complete_on": "_OK"}})
    ordinary = {"head/2031-01-01.csv": ROW, "set/_OK": "", "head/x.csv.tmp": ROW, "notes/a": ROW}
    local.deliver(ordinary | {"line/2031-01-01.csv": "", "line/2031-1-1.csv": ROW})
    assert [line for line in local.command("status").splitlines() if "passed over" in line] == [
        "passed over: line/2031-01-01.csv: it is empty; a file with no rows needs its header",
        "passed over: line/2031-1-1.csv: it matches no `path`, such as line/{date}.csv",
    ]


def test_a_file_that_watch_took_too_early_is_replaced_when_it_is_whole(local):
    local.item(path="item.csv", history="append")
    watcher, counts = Watcher(), []
    for hour, keys in enumerate(("A", "AB", "ABC", "XABC"), 1):
        rows = "".join(f"{key},x\n" for key in keys)
        local.put("item.csv", f"k,v\n{rows}", at=day(1) + timedelta(hours=hour))
        for _ in range(2):
            watcher.look(local.lakefall)
        counts += local.rows("SELECT COUNT(*) FROM dw.item")[0]
    assert counts == [1, 2, 3, 7]
    for left in (3, 0):
        local.lakefall.withdraw("item.csv")
        assert local.rows("SELECT COUNT(*) FROM dw.item") == [(left,)]
