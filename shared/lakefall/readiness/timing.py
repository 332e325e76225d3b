"""When schedules tick and deadlines pass. Every datetime, in and out, is naive UTC."""

from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo

from cronsim import CronSim

from lakefall.core.clock import utc
from lakefall.readiness.plan import takes
from lakefall.settings.project import Pipeline, Project


def next_tick(cron: str, zone: str, after: datetime) -> datetime:
    """The first tick later than `after`, or `datetime.max` if there is none.

    A set time of day ticks once when the clocks go back, and just after the gap when they skip it.
    """
    ticks = map(utc, CronSim(cron, after.replace(tzinfo=UTC).astimezone(ZoneInfo(zone))))
    # From within the second pass of a repeated hour, cronsim offers a tick of the first pass.
    return next((tick for tick in ticks if tick > after), datetime.max)


def fires(cron: str, zone: str, after: datetime, until: datetime) -> bool:
    """Whether the schedule ticks later than `after` and no later than `until`."""
    return next_tick(cron, zone, after) <= until


def ticks_between(pipeline: Pipeline, after: datetime, until: datetime) -> bool:
    cron = pipeline.trigger.schedule
    return fires(cron, pipeline.timezone, after, until) if cron else False


def deadline(pipeline: Pipeline, day: date) -> datetime | None:
    """When `day` must be complete, or None if the pipeline does not expect it."""
    if pipeline.expect_by is None or not takes(pipeline, day):
        return None
    midnight, days = datetime.combine(day, time()), pipeline.expect_on
    if days and not fires(f"0 0 {days}", "UTC", midnight - timedelta(seconds=1), midnight):
        return None
    clock, delay = _read_expect_by(pipeline.expect_by)
    return utc(datetime.combine(day + delay, clock, ZoneInfo(pipeline.timezone)))


def deadlines_between(pipeline: Pipeline, after: datetime, until: datetime) -> list[date]:
    """The dates whose deadline is later than `after` and no later than `until`, in order."""
    if pipeline.expect_by is None:
        return []
    _, delay = _read_expect_by(pipeline.expect_by)
    # A zone is less than a day from UTC, so one day of margin on each side finds every date.
    first, last = ((each.date() - delay).toordinal() for each in (after, until))
    days = map(date.fromordinal, range(first - 1, last + 2))
    return [day for day in days if (due := deadline(pipeline, day)) and after < due <= until]


def anything_due(project: Project, after: datetime, until: datetime) -> bool:
    """Whether any pipeline's schedule ticks, or any deadline passes, in between."""
    return any(
        deadlines_between(each, after, until) or ticks_between(each, after, until)
        for each in project.pipelines.values()
    )


def _read_expect_by(text: str) -> tuple[time, timedelta]:
    clock, _, days = text.partition("+")
    hour, minute = map(int, clock.split(":"))
    return time(hour, minute), timedelta(days=int(days.removesuffix("d") or 0))
