"""The rows of a table from a floor upward, and what a read asks the database about the floor.

The database alone says on which side a row is, so its rounding and collation cannot matter.
"""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from lakefall.settings.document import suggest
from lakefall.settings.sources import read_lookback
from lakefall.steps.extract.database import Database, SourceColumn, SourceError
from lakefall.steps.extract.lookback import floor_below
from lakefall.steps.extract.reads import Table, find_column

# Every transaction that is still open writes this rowversion or a higher one.
ROWVERSION_FLOOR = "SELECT MIN_ACTIVE_ROWVERSION()"


@dataclass(frozen=True)
class Window:
    """The rows from `floor` on, and those with no watermark. With no floor, every row."""

    column: str
    floor: Any

    @property
    def condition(self) -> str:
        return "1 = 1" if self.floor is None else f"{self.column} >= ? OR {self.column} IS NULL"

    @property
    def parameters(self) -> list[Any]:
        return [] if self.floor is None else [self.floor]


class Watermark:
    """The column that grows with each change."""

    def __init__(self, database: Database, table: Table) -> None:
        self._database, self._table = database, table
        self.column = column = _find(table)
        self._quoted = database.quote(column.name)
        is_binary = (column.type, column.precision) == (bytearray, 8)
        self._is_rowversion = database.is_sql_server and is_binary

    def window(self, floor: Any) -> Window:
        return Window(self._quoted, floor)

    def next_floor(self, now: datetime) -> Any:
        """The floor that the highest value allows, if any. Take it before the rows are read."""
        if self._is_rowversion:
            return self._database.value(ROWVERSION_FLOOR)
        name, table = self._quoted, self._table
        # MAX alone loses the column's type in some drivers.
        highest = self._database.value(
            f"SELECT {name} FROM {table.name} WHERE {name} = (SELECT MAX({name}) FROM {table.name})"
        )
        if highest is None:
            return None
        lookback = read_lookback(table.source.lookback or "")
        return floor_below(highest, lookback, table.entity.timezone, now)

    def rows_below(self, floor: Any) -> int:
        return 0 if floor is None else self._count("<", floor)

    def went_back(self, floor: Any, next_floor: Any) -> bool:
        """Whether the column's values no longer reach `floor`."""
        if floor is None or next_floor is None:
            return False
        return bool(next_floor < floor) if self._is_rowversion else not self._count(">=", floor)

    def _count(self, comparison: str, floor: Any) -> int:
        count = "COUNT_BIG" if self._database.is_sql_server else "COUNT"
        sql = f"SELECT {count}(*) FROM {self._table.name} WHERE {self._quoted} {comparison} ?"
        return int(self._database.value(sql, floor))


def _find(table: Table) -> SourceColumn:
    name = table.source.watermark or ""
    column = table.declared.get(name) or find_column(table.columns, [name]) or table.successor(name)
    if column:
        return column
    hint = suggest(name, (each.name for each in table.columns))
    raise SourceError(f"has no column {name!r} for `watermark`; {hint}")
