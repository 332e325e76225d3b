"""The column that grows with each change, and the cutoff in it at which a read starts.

The database alone says on which side of a cutoff a row is, so its rounding and collation cannot
matter. A cutoff of None is below every row.
"""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import Any
from zoneinfo import ZoneInfo

from lakefall.settings.sources import read_lookback
from lakefall.steps.extract.database import SourceError
from lakefall.steps.extract.table import SourceTable

# Every transaction that is still open writes this rowversion or a higher one.
ROWVERSION_CUTOFF = "SELECT MIN_ACTIVE_ROWVERSION()"
DEFAULT_SPAN = timedelta(minutes=10)
DEFAULT_COUNT = 1000
_DAY = timedelta(days=1)


class WatermarkColumn:
    def __init__(self, table: SourceTable) -> None:
        self._table, self._database, name = table, table.database, table.source.watermark or ""
        column = table.by_field.get(name) or table.find(name)
        column = column or table.by_field.get(table.field_called(name))
        if column is None:
            raise SourceError(f"has no column {name!r} for `watermark`; {table.hint(name)}")
        self.name, self.type = column.name, column.type
        self.quoted = table.database.quote(column.name)
        is_binary = (column.type, column.precision) == (bytearray, 8)
        self._is_rowversion = table.database.is_sql_server and is_binary

    def reaches(self, cutoff: Any) -> str:
        """The condition for rows from `cutoff` up, or with no watermark. `?` marks the cutoff."""
        return "1 = 1" if cutoff is None else f"{self.quoted} >= ? OR {self.quoted} IS NULL"

    def next_cutoff(self, now: datetime) -> Any:
        """Where the read after this one starts. It must be taken before the rows are."""
        if self._is_rowversion:
            return self._database.value(ROWVERSION_CUTOFF)
        table, name = self._table, self.quoted
        # MAX alone loses the column's type in some drivers.
        sql = f"{table.select([self.name])} WHERE {name} = (SELECT MAX({name}) FROM {table.quoted})"
        if (highest := self._database.value(sql)) is None:
            return None
        lookback = read_lookback(table.source.lookback or "")
        return cutoff_below(highest, lookback, table.entity.timezone, now)

    def rows_below(self, cutoff: Any) -> int:
        return 0 if cutoff is None else self._count("<", cutoff)

    def went_back(self, cutoff: Any, next_cutoff: Any) -> bool:
        """Whether the column's values all lie below `cutoff`, as after a reseed."""
        if cutoff is None or next_cutoff is None:
            return False
        return bool(next_cutoff < cutoff) if self._is_rowversion else not self._count(">=", cutoff)

    def _count(self, comparison: str, cutoff: Any) -> int:
        count = "COUNT_BIG(*)" if self._database.is_sql_server else "COUNT(*)"
        sql = f"{self._table.select([], count)} WHERE {self.quoted} {comparison} ?"
        return int(self._database.value(sql, cutoff))


def cutoff_below(highest: Any, lookback: timedelta | int | None, zone: str, now: datetime) -> Any:
    """`highest` less the lookback, in its own type. A lower cutoff is always safe, as is None."""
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
        cutoff = _earlier(moment, span, ZoneInfo(zone), now)
    except OverflowError:
        return None
    if isinstance(highest, str):
        return cutoff.isoformat(highest[10]) if highest[10:] else cutoff.date().isoformat()
    return cutoff if isinstance(highest, datetime) else cutoff.date()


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
