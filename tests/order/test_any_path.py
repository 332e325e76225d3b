"""Short paths on which the tables once hung, though files, decisions and settings were the same."""

from datetime import date

import pytest

from tests.harness import ITEM, day, not_on_spark
from tests.losses import lose_warehouse

NOTE = ITEM | {"path": "note/{date}.csv"}


def lose_the_warehouse(box):
    lose_warehouse(box)
    assert box.lakefall.reload().ok


def test_a_table_is_empty_before_its_first_file_and_after_its_last(box):
    box.configure(
        {"models/total.sql": "SELECT COUNT(*) AS items FROM item"},
        entities={"item": ITEM},
        pipelines={"shop": {"optional": ["item"], "models": {"total": {"kind": "table"}}}},
    )
    box.lakefall.run()
    assert box.rows("SELECT items FROM shop.total") == []
    box.deliver({"item/2031-01-01.csv": "k,v\n"})
    assert box.rows("SELECT items FROM shop.total") == [(0,)]
    box.lakefall.withdraw("item/2031-01-01.csv")
    assert box.rows("SELECT items FROM shop.total") == []
    assert box.lakefall.verify().ok


@pytest.mark.one_database
@not_on_spark  # It refuses a script that reads the ledger.
def test_after_load_finds_its_load_recorded_whole(box):
    box.configure(
        {"seen.sql": "INSERT INTO shop.seen SELECT files FROM lakefall.runs WHERE files > 0"},
        entities={"item": ITEM},
        pipelines={"shop": {"optional": ["item"], "after_load": ["seen.sql"]}},
    )
    box.lakefall.prepare()
    box.execute("CREATE TABLE shop.seen (files bigint)")
    assert box.deliver({"item/2031-01-01.csv": "k,v\nA,1\n"}).ok
    assert box.rows("SELECT files FROM shop.seen") == [(1,)]


def test_a_paused_pipeline_gets_back_what_it_took_once_that_is_ready_again(local):
    local.configure(
        entities={"item": ITEM, "note": NOTE},
        pipelines={"shop": {"mandatory": ["note"], "optional": ["item"]}},
    )
    local.deliver({"item/2031-01-01.csv": "k,v\nA,1\n", "note/2031-01-01.csv": "k,v\n"})
    local.lakefall.pause("shop")
    local.lakefall.withdraw("note/2031-01-01.csv")
    assert local.versions("shop.item") == []
    local.deliver({"note/2031-01-01.csv": "k,v\nN,1\n"})
    assert (local.versions("shop.item"), local.versions("shop.note")) == ([("A", "1", 1, None)], [])
    assert local.lakefall.verify().ok
    lose_the_warehouse(local)
    assert (local.versions("shop.item"), local.versions("shop.note")) == ([("A", "1", 1, None)], [])


def test_a_repeat_with_an_older_time_takes_no_loaded_rows_away(local):
    local.configure(
        entities={"item": ITEM | {"path": "item/delta.csv"}},
        pipelines={"shop": {"optional": ["item"], "sync": "first_new_date"}},
    )
    for hour in (20, 8):
        local.put("item/delta.csv", "k,v\nA,1\n", at=day(1).replace(hour=hour))
        local.lakefall.run()
        assert local.rows("SELECT k, _valid_from FROM shop.item") == [
            ("A", day(1).replace(hour=20))
        ]


def test_a_repeat_with_an_older_time_brings_no_withdrawn_rows_back(local):
    local.item(path="item/delta.csv")
    local.put("item/delta.csv", "k,v\nA,1\n", at=day(1).replace(hour=20))
    local.lakefall.run()
    local.lakefall.withdraw("item/delta.csv")
    local.put("item/delta.csv", "k,v\nA,1\n", at=day(1).replace(hour=8))
    local.lakefall.run()
    assert local.versions() == []


def test_a_leap_is_measured_from_a_file_that_still_waits(local):
    local.configure(
        entities={"item": ITEM, "note": NOTE},
        pipelines={"shop": {"mandatory": ["note"], "optional": ["item"], "sync": "all_new_dates"}},
    )
    local.deliver({"item/2031-01-01.csv": "k,v\nA,1\n", "note/2031-01-02.csv": "k,v\n"})
    local.put("item/2200-01-01.csv", "k,v\nA,2\n")
    local.lakefall.run("shop", force=date(2200, 1, 1))
    assert local.states()["item/2200-01-01.csv"] == "held"


def test_taking_back_a_correction_passes_over_a_set_that_cannot_load(local):
    local.item(path="item/{date}/*.csv", complete_on="_SUCCESS", columns={"k": "text", "v": "int"})
    for number, value in enumerate("12x", 1):
        local.put("item/2031-01-01/a.csv", f"k,v\nA,{value}\n", at=day(number))
        local.put("item/2031-01-01/_SUCCESS", "", at=day(number))
        local.lakefall.run()
    local.lakefall.withdraw("item/2031-01-01/_SUCCESS", correction=True)
    assert local.versions() == [("A", 1, 1, None)]
