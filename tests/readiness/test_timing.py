from datetime import date, datetime, timedelta

import pytest

from lakefall.readiness.timing import anything_due, deadline, deadlines_between, fires, next_tick
from lakefall.settings.load import load_project
from lakefall.settings.project import Pipeline

at = datetime.fromisoformat
# Berlin skips 02:00-03:00 on 2031-03-30, and repeats it on 2031-10-26.
BERLIN = "Europe/Berlin"


def pipeline(**settings):
    return Pipeline(models={}, name="sales", schema="sales", **settings)


def test_a_tick_belongs_to_the_span_that_ends_on_it():
    assert fires("30 6 * * *", "UTC", at("2031-01-02 06:29:59.900"), at("2031-01-02 06:30"))
    assert not fires("30 6 * * *", "UTC", at("2031-01-02 06:30"), at("2031-01-03 06:29:59"))


@pytest.mark.parametrize(
    ("after", "tick"),
    [
        ("2031-01-01 12:00", "2031-01-02 01:30"),
        ("2031-07-01 12:00", "2031-07-02 00:30"),
        ("2031-03-29 12:00", "2031-03-30 01:00"),
        ("2031-10-25 12:00", "2031-10-26 00:30"),
        ("2031-10-26 01:10", "2031-10-27 01:30"),
    ],
    ids=["winter", "summer", "skipped", "repeated", "within the second pass"],
)
def test_a_schedule_follows_the_local_clock(after, tick):
    assert next_tick("30 2 * * *", BERLIN, at(after)) == at(tick)


@pytest.mark.parametrize("start", ["2031-03-29 12:01", "2031-10-25 12:01"])
@pytest.mark.parametrize(("cron", "ticks"), [("30 2 * * *", 1), ("30 * * * *", 24)])
def test_a_timer_sees_each_tick_once_when_the_clocks_change(start, cron, ticks):
    step = timedelta(minutes=5)
    moments = [at(start) + step * index for index in range(288)]
    assert sum(fires(cron, BERLIN, moment, moment + step) for moment in moments) == ticks


def test_a_schedule_that_can_never_tick_does_not_fire():
    assert not fires("0 0 */31 2 mon#3", "UTC", at("2031-01-01"), at("2041-01-01"))


@pytest.mark.parametrize(
    ("expect_by", "day", "due"),
    [
        ("06:30", "2031-01-02", "2031-01-02 05:30"),
        ("6:30+2d", "2031-01-02", "2031-01-04 05:30"),
        ("06:30 +1d", "2031-03-29", "2031-03-30 04:30"),
        ("02:30", "2031-03-30", "2031-03-30 01:30"),
        ("02:30", "2031-10-26", "2031-10-26 00:30"),
    ],
)
def test_a_deadline_is_in_the_pipelines_zone(expect_by, day, due):
    assert deadline(pipeline(expect_by=expect_by, timezone=BERLIN), at(day).date()) == at(due)


def test_without_expect_by_there_are_no_deadlines():
    assert deadline(pipeline(), date(2031, 1, 2)) is None
    assert deadlines_between(pipeline(), at("2031-01-01"), at("2031-02-01")) == []


def test_expect_on_and_the_valid_dates_choose_the_dates_and_not_the_deadlines():
    sales = pipeline(
        expect_by="06:30 +1d",
        expect_on="* * mon-fri",
        valid_from=date(2031, 1, 2),
        valid_until=date(2031, 1, 7),
    )
    days = deadlines_between(sales, at("2030-12-01"), at("2031-02-01"))
    assert [day.day for day in days] == [2, 3, 6, 7]
    assert deadlines_between(sales, at("2031-01-04"), at("2031-01-05")) == [date(2031, 1, 3)]


@pytest.mark.parametrize("zone", ["Pacific/Kiritimati", "Pacific/Pago_Pago", BERLIN])
@pytest.mark.parametrize("expect_by", ["00:00", "02:30", "23:59 +3d"])
def test_a_timer_sees_each_deadline_once_in_any_zone(zone, expect_by):
    first, last = date(2031, 10, 24), date(2031, 10, 28)
    sales = pipeline(expect_by=expect_by, timezone=zone, valid_from=first, valid_until=last)
    hour = timedelta(hours=1)
    moments = [at("2031-10-20") + hour * index for index in range(24 * 15)]
    days = [day for moment in moments for day in deadlines_between(sales, moment, moment + hour)]
    assert [day.day for day in days] == [24, 25, 26, 27, 28]


def test_only_a_schedule_or_a_deadline_makes_anything_due(tmp_path):
    (tmp_path / "lakefall.yml").write_text("""
entities:
  sale: {path: sale.csv, key: id, columns: {id: int}}
pipelines:
  nightly: {mandatory: sale, trigger: {schedule: 0 2 * * *}, timezone: Europe/Berlin}
  watched: {mandatory: sale, expect_by: "06:00"}
""")
    project, hour = load_project(tmp_path), timedelta(hours=1)
    ends = [at("2031-01-02") + hour * index for index in range(24)]
    assert [end.hour for end in ends if anything_due(project, end - hour, end)] == [1, 6]
