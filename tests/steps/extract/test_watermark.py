import random
import re
from collections import Counter
from datetime import date, datetime, timedelta
from decimal import Decimal

import pytest

from lakefall.core.errors import LakefallError
from lakefall.steps.extract.database import SourceDatabase
from lakefall.steps.extract.watermark_column import ROWVERSION_CUTOFF, cutoff_below

at = datetime.fromisoformat
BY_TIME = {"mode": "watermark", "watermark": "changed"}
BY_SERIAL = {"mode": "watermark", "watermark": "serial"}
APPEND = {"history": "append", "key": []}


def add(site, id, name, changed=None, serial=None):
    changed = f"'{changed}'" if changed else "NULL"
    site.sql(f"INSERT INTO $item VALUES ({id}, '{name}', {changed}, {serial or 'NULL'})")


def test_each_read_delivers_only_what_changed(site):
    site.configure(BY_TIME)
    add(site, 1, "bolt", "2031-01-01 08:00:00")
    add(site, 2, "nut", "2031-01-02 09:00:00")
    assert site.changes() == [(1, "bolt"), (2, "nut")]
    site.sql("UPDATE $item SET name = 'screw', changed = '2031-01-02 13:30:00' WHERE id = 1")
    assert site.changes() == [(1, "screw")]
    quiet = site.extract()
    assert (quiet.rows, site.file(quiet.path).column_names) == (0, ["id", "name"])
    assert not any(site.is_snapshot(blob.path) for blob in site.landing.list())


@pytest.mark.parametrize("stamp", ["2031-01-02 09:00:00", "2031-01-02 09:00:00.007"])
def test_a_row_that_ties_with_the_watermark_is_delivered_once(site, stamp):
    site.configure(BY_TIME | {"lookback": "0s"})
    add(site, 1, "bolt", stamp)
    site.extract()
    add(site, 2, "nut", stamp)
    assert [site.changes(), site.changes()] == [[(2, "nut")], []]


def test_a_value_that_changes_and_returns_under_one_watermark_is_delivered_each_time(site):
    site.configure(BY_TIME)
    add(site, 1, "", "2031-01-02 00:00:00")
    for name in ("bolt", "screw", "bolt"):
        site.sql("UPDATE $item SET name = ?", name)
        assert site.changes() == [(1, name)]


@pytest.mark.parametrize(
    "source", [BY_TIME | {"lookback": "2h"}, BY_SERIAL | {"lookback": "5"}], ids=["time", "number"]
)
def test_a_late_commit_is_found_within_the_lookback_and_beyond(site, source):
    site.configure(source)
    add(site, 1, "first", "2031-01-02 09:00:00", 2**40 + 10)
    site.extract()
    add(site, 2, "late", "2031-01-02 07:00:00", 2**40 + 5)
    assert [site.changes(), site.changes()] == [[(2, "late")], []]
    add(site, 3, "too late", "2031-01-02 06:59:00", 2**40 + 4)
    whole = site.extract()
    assert (whole.rows, whole.snapshot, site.changes()) == (3, False, [])
    assert "1 row came later than `lookback` allows" in str(whole)


def test_an_append_entity_stops_at_a_row_that_came_too_late(site):
    site.configure(BY_SERIAL, **APPEND)
    add(site, 1, "first", serial=5000)
    site.extract()
    add(site, 2, "too late", serial=1)
    add(site, 3, "next", serial=5001)
    with pytest.raises(LakefallError, match=r"1 row came later.*--resume.*--full"):
        site.extract()
    assert [site.changes(resume=True), site.changes()] == [[(3, "next")], []]


def test_rows_that_leave_or_change_stop_no_append_entity(site):
    site.configure(BY_SERIAL | {"lookback": "1"}, **APPEND)
    for id in (1, 2, 30):
        add(site, id, "a", serial=id)
    site.extract()
    site.sql("DELETE FROM $item WHERE id = 1")
    site.sql("UPDATE $item SET name = 'b', serial = 40 WHERE id = 30")
    assert [site.changes(), site.changes()] == [[(30, "b")], []]


def test_a_table_whose_numbers_were_given_out_again_is_noticed(site):
    site.configure(BY_SERIAL | {"lookback": "1"}, **APPEND)
    for id in range(1, 6):
        add(site, id, "old", serial=id)
    site.extract()
    site.sql("UPDATE $item SET name = 'new'")
    with pytest.raises(LakefallError, match="other rows have taken the watermarks"):
        site.extract()
    assert site.extract(full=True).rows == 5


def test_a_table_that_is_empty_during_a_reload_repeats_no_row(site):
    site.configure(BY_SERIAL, **APPEND)
    for _ in range(2):
        add(site, 1, "old", serial=1)
        add(site, 2, "recent", serial=5000)
        site.extract()
        site.sql("DELETE FROM $item")
        site.extract()
    assert site.delivered() == [(1, "old"), (2, "recent")]


def test_rows_with_no_watermark_or_a_future_one_hide_nothing(site):
    site.configure(BY_TIME)
    add(site, 1, "typo", "2099-01-01 00:00:00")
    site.extract()
    add(site, 2, "today", "2031-01-02 13:30:00")
    add(site, 3, "undated")
    assert [site.changes(), site.changes()] == [[(2, "today"), (3, "undated")], []]


def test_a_table_that_starts_empty_is_followed(site):
    site.configure(BY_SERIAL)
    assert site.changes() == []
    add(site, 1, "bolt", serial=1)
    assert [site.changes(), site.changes()] == [[(1, "bolt")], []]


@pytest.mark.parametrize("site", ["sqlite"], indirect=True)
def test_an_append_entity_gets_each_row_once_identical_ones_too(site):
    site.configure(BY_SERIAL | {"lookback": "3"}, **APPEND)
    chance, inserted, top = random.Random(5), Counter(), 10
    for _ in range(25):
        for _ in range(chance.randrange(5)):
            top += chance.randrange(3)
            row = (chance.randrange(2), "same")
            add(site, *row, serial=top - chance.randrange(4))
            inserted[row] += 1
        site.extract()
    assert Counter(site.delivered()) == inserted


@pytest.mark.parametrize("site", ["sqlite"], indirect=True)
def test_an_append_entity_stops_exactly_when_it_would_miss_a_row(site):
    chance, serials, missed, stops = random.Random(8), [], 0, 0
    for _ in range(40):
        site.configure(BY_SERIAL | {"lookback": str(chance.choice([0, 3, 8]))}, **APPEND)
        for _ in range(chance.randrange(3)):
            serials.append(max(serials, default=100) + chance.randrange(-5, 6))
            add(site, len(serials), "same", serial=serials[-1])
        try:
            site.extract()
        except LakefallError as error:
            missed += int(re.search(r"(\d+) rows? came later", str(error))[1])
            stops += 1
            site.extract(resume=True)
        delivered = site.delivered()
        assert len(delivered) == len(set(delivered)) == len(serials) - missed
    assert stops > 2


def test_a_longer_lookback_or_a_new_column_repeats_no_appended_row(site):
    site.configure(BY_SERIAL | {"lookback": "1"}, columns={"id": "int"}, **APPEND)
    add(site, 1, "old", serial=1)
    add(site, 2, "recent", serial=10)
    site.extract()
    site.configure(BY_SERIAL | {"lookback": "100"}, **APPEND)
    add(site, 3, "new", serial=11)
    assert [site.changes(), site.changes()] == [[(3, "new")], []]


@pytest.fixture
def narrowed(sqlite):
    """An append entity whose source lost a column after the first extract."""
    sqlite.sql("CREATE TABLE item (id int, name text, serial int)")
    sqlite.sql("INSERT INTO item VALUES (1, 'old', 1), (2, 'recent', 5000)")
    sqlite.configure(BY_SERIAL, **APPEND)
    sqlite.extract()
    sqlite.sql("ALTER TABLE item DROP COLUMN name")
    sqlite.configure(BY_SERIAL, columns={"id": "int"}, **APPEND)
    return sqlite


def test_a_dropped_column_repeats_no_appended_row(narrowed):
    narrowed.sql("INSERT INTO item VALUES (3, 4999)")
    assert [narrowed.changes(), narrowed.changes()] == [[(3,)], []]


def test_a_dropped_column_stops_an_append_entity_whose_new_row_ties(narrowed):
    narrowed.sql("INSERT INTO item VALUES (3, 5000)")
    with pytest.raises(LakefallError, match=r"cannot be told from new ones.*--resume"):
        narrowed.extract()
    assert [narrowed.changes(resume=True), narrowed.changes()] == [[(2,), (3,)], []]


def test_declaring_the_watermarks_column_fills_it_for_every_row(site):
    site.configure(BY_SERIAL, columns={"id": "int"})
    add(site, 1, "old", serial=1)
    site.extract()
    site.configure(BY_SERIAL, columns={"id": "int", "serial": "int"})
    assert site.changes() == [(1, 1)]


def test_a_new_column_of_a_keyed_entity_is_filled_for_every_row(site):
    site.configure(BY_SERIAL, columns={"id": "int"})
    add(site, 1, "old", serial=1)
    add(site, 2, "recent", serial=5000)
    site.extract()
    site.configure(BY_SERIAL)
    assert site.changes() == [(1, "old"), (2, "recent")]


def test_an_append_entity_starts_again_only_when_told_to(site):
    site.configure(BY_SERIAL, **APPEND)
    add(site, 1, "bolt", "2031-01-02 09:00:00", 1)
    site.extract()
    site.configure(BY_TIME, **APPEND)
    with pytest.raises(LakefallError, match="--full"):
        site.extract()
    again = site.extract(full=True)
    assert (again.rows, site.is_snapshot(again.path), site.changes()) == (1, False, [])


@pytest.mark.parametrize("settings", [{}, APPEND], ids=["keyed", "append"])
def test_a_watermark_that_went_back_loses_no_row(site, settings):
    site.configure(BY_SERIAL, **settings)
    add(site, 1, "bolt", serial=5000)
    site.extract()
    site.sql("UPDATE $item SET name = 'reseeded', serial = 1")
    if settings:
        with pytest.raises(LakefallError, match=r"went back.*--full"):
            site.extract()
    assert site.changes(full=bool(settings)) == [(1, "reseeded")]


def test_after_a_resume_the_rows_above_a_lower_watermark_arrive(site):
    site.configure(BY_SERIAL, **APPEND)
    add(site, 1, "bolt", serial=1)
    add(site, 2, "typo", serial=999_999)
    site.extract()
    site.sql("DELETE FROM $item WHERE id = 2")
    assert site.changes(resume=True) == []
    add(site, 3, "nut", serial=2)
    assert site.changes() == [(3, "nut")]


def test_a_full_read_of_a_keyed_entity_is_a_snapshot(site):
    site.configure(BY_SERIAL)
    add(site, 1, "bolt", serial=1)
    site.extract()
    again = site.extract(full=True)
    assert (again.rows, site.is_snapshot(again.path)) == (1, True)


def test_without_empty_files_a_quiet_read_writes_nothing(site):
    site.configure(BY_SERIAL | {"empty_files": False})
    add(site, 1, "bolt", serial=1)
    site.extract()
    assert [str(site.extract()) for _ in range(2)] == ["item: no changes"] * 2
    assert len(list(site.landing.list())) == 1


def test_the_lake_keeps_no_row_values_and_does_not_grow(site):
    site.configure(BY_TIME)
    add(site, 1, "confidential", "2031-01-02 09:00:00")
    for _ in range(3):
        site.extract()
    kept = [site.lake.local_path(blob.path).read_bytes() for blob in site.lake.list("sources/")]
    assert len(kept) == len(list(site.lake.list())) == 2
    assert b"confidential" not in b"".join(kept)


@pytest.mark.parametrize(
    ("kind", "first", "late"),
    [
        ("text", "2031-01-02T09:00:00Z", "2031-01-02T08:50:00Z"),
        ("text", "2031-01-02 09:00:00.123456+02:00", "2031-01-02 08:51:00+02:00"),
        ("text", "2031-01-02", "2031-01-01"),
        ("date", "2031-01-02", "2031-01-01"),
        ("real", "5000.5", "4000.75"),
    ],
)
def test_other_kinds_of_watermark_in_sqlite(sqlite, kind, first, late):
    follow_late_row(sqlite, kind, first, late)


@pytest.mark.parametrize(
    ("kind", "first", "late"),
    [
        ("datetime2", "2031-01-02 09:00:00.9999999", "2031-01-02 08:51:00"),
        ("datetimeoffset", "2031-01-02 09:00:00 -03:30", "2031-01-02 12:25:00 +00:00"),
        ("date", "2031-01-02", "2031-01-01"),
        ("decimal(20, 2)", "5000.50", "4000.50"),
    ],
)
def test_other_kinds_of_watermark_in_tsql(tsql, kind, first, late):
    follow_late_row(tsql, kind, first, late)


def follow_late_row(site, kind, first, late):
    site.sql(f"CREATE TABLE $item (id int, name varchar(9), changed {kind})")
    site.configure(BY_TIME)
    site.sql(f"INSERT INTO $item VALUES (1, 'first', '{first}')")
    site.extract()
    site.sql(f"INSERT INTO $item VALUES (2, 'late', '{late}')")
    assert [site.changes(), site.changes()] == [[(2, "late")], []]


def test_a_rowversion_is_read_from_the_oldest_open_transaction(tsql, monkeypatch):
    """The column is plain binary and the cutoff is given, so that the test chooses the order."""
    cutoffs, value = iter([5, 5, 8, 8]), SourceDatabase.value
    monkeypatch.setattr(
        SourceDatabase,
        "value",
        lambda self, sql, *given: (
            next(cutoffs).to_bytes(8) if sql == ROWVERSION_CUTOFF else value(self, sql, *given)
        ),
    )
    tsql.sql("CREATE TABLE $item (id int, name varchar(9), changed binary(8))")
    tsql.configure(BY_TIME)
    insert = "INSERT INTO $item VALUES (?, 'x', ?)"
    tsql.sql(insert, 7, (7).to_bytes(8))
    assert [tsql.changes(), tsql.changes()] == [[(7, "x")], []]
    tsql.sql(insert, 5, (5).to_bytes(8))
    assert [tsql.changes(), tsql.changes()] == [[(5, "x")], []]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (BY_TIME | {"lookback": "500"}, "`lookback` needs a unit"),
        (BY_SERIAL | {"lookback": "5m"}, "`lookback` must be a count"),
        (BY_TIME | {"watermark": "name"}, "must name a column of numbers"),
        (BY_TIME | {"watermark": "change"}, "did you mean 'changed'"),
    ],
)
def test_a_watermark_that_does_not_suit_its_column_is_explained(site, source, message):
    site.configure(source)
    add(site, 1, "bolt", "2031-01-02 09:00:00", 1)
    with pytest.raises(LakefallError, match=message):
        site.extract()


@pytest.mark.parametrize(
    ("highest", "cutoff"),
    [
        (at("2031-07-01 09:00:00.5"), at("2031-07-01 08:49:59")),
        (at("2031-03-30 03:01"), at("2031-03-30 01:50:59")),
        (at("2031-10-26 02:59"), at("2031-10-26 01:48:59")),
        (at("2099-01-01"), at("2032-01-01 00:49:59")),
        (date.max, date(2032, 1, 1)),
        (datetime.min, None),
        (Decimal("1500.5"), Decimal("500.5")),
    ],
    ids=["plain", "clocks forward", "clocks back", "future", "last date", "first date", "number"],
)
def test_the_cutoff_allows_for_the_local_clock(highest, cutoff):
    assert cutoff_below(highest, None, "Europe/Berlin", at("2032-01-01")) == cutoff


def test_a_lookback_of_zero_needs_no_unit():
    moment = at("2031-01-02 09:00")
    assert cutoff_below(moment, 0, "UTC", moment) == moment - timedelta(seconds=1)
