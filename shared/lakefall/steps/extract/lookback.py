"""How far below the highest watermark the next read starts. A lower floor is always safe."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import Any
from zoneinfo import ZoneInfo

from lakefall.steps.extract.database import SourceError

DEFAULT_SPAN = timedelta(minutes=10)
DEFAULT_COUNT = 1000
_DAY = timedelta(days=1)


def floor_below(highest: Any, lookback: timedelta | int | None, zone: str, now: datetime) -> Any:
    """A value of the same type as `highest`, or None if the next read must take every row."""
    if isinstance(highest, int | float | Decimal) and not isinstance(highest, bool):
        if isinstance(lookback, timedelta):
            raise SourceError(
                "the watermark is a number, so `lookback` must be a count, such as 500"
            )
        return highest - (DEFAULT_COUNT if lookback is None else lookback)
    moment = _as_moment(highest)
    if isinstance(lookback, int) and lookback:
        raise SourceError("the watermark is a time, so `lookback` needs a unit, as in 15m")
    span = DEFAULT_SPAN if lookback is None else lookback or timedelta()
    try:
        floor = _earlier(moment, span, ZoneInfo(zone), now)
    except OverflowError:
        return None
    if isinstance(highest, str):
        return floor.isoformat(highest[10]) if highest[10:] else floor.date().isoformat()
    return floor if isinstance(highest, datetime) else floor.date()


def _as_moment(value: object) -> datetime:
    if isinstance(value, date):
        return value if isinstance(value, datetime) else datetime.combine(value, time())
    if isinstance(value, str) and re.match(r"\d{4}-\d\d-\d\d", value):
        with suppress(ValueError):
            return datetime.fromisoformat(value)
    raise SourceError("`watermark` must name a column of numbers, dates, times or rowversions")


def _earlier(moment: datetime, span: timedelta, zone: ZoneInfo, now: datetime) -> datetime:
    # One row dated in the future must not hide every change until then.
    clock = now.replace(tzinfo=UTC).astimezone(moment.tzinfo or zone)
    moment = min(moment, clock.replace(tzinfo=moment.tzinfo))
    if moment.tzinfo is None:
        # Near a clock change, a later row can carry an earlier local time.
        before, after = zone.utcoffset(moment - span - _DAY), zone.utcoffset(moment + _DAY)
        span += abs((after or timedelta()) - (before or timedelta()))
    # Drivers round fractions of a second either way, so a tie needs a margin.
    return (moment - span - timedelta(seconds=1)).replace(microsecond=0)
