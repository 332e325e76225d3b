"""Reads a table by a column that grows with each change.

A read takes the window of rows from a floor upward. The floor trails the highest value, so a row
that ties or commits late is in the next window too, and digests leave out what was delivered.
The database alone says which rows are in a window, so its rounding and collation cannot matter.
"""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

import msgspec

from lakefall.extract.database import Database, Rows, SourceColumn, SourceError
from lakefall.extract.floors import floor_below
from lakefall.extract.reads import Read, Table, find_column
from lakefall.extract.seen import digest, recall
from lakefall.extract.state import Journal, Position
from lakefall.settings.document import suggest
from lakefall.settings.fingerprints import fingerprint
from lakefall.settings.sources import read_lookback, table_parts

# Every transaction that is still open writes this rowversion or a higher one.
ROWVERSION_FLOOR = "SELECT MIN_ACTIVE_ROWVERSION()"
WENT_BACK = "the watermark went back; if the table was rebuilt, run `lakefall extract --full`"
READ_ANEW = "the watermark went back, so every row was read"
RESHAPED = "a column left the source, so rows within the lookback are delivered again"


@dataclass(frozen=True)
class _Window:
    """The rows from `floor` on, and those with no watermark. With no floor, every row."""

    column: str
    floor: Any

    @property
    def condition(self) -> str:
        return "1 = 1" if self.floor is None else f"{self.column} >= ? OR {self.column} IS NULL"

    @property
    def parameters(self) -> list[Any]:
        return [] if self.floor is None else [self.floor]


def read_window(
    database: Database, table: Table, journal: Journal, now: datetime, full: bool
) -> Read:
    entity, column = table.entity, _watermark_column(table)
    origin = fingerprint(table_parts(table.source.table), column.name, column.type.__name__)
    columns = tuple(sorted({*table.selected, column.name}))
    last = None if full else _resume(table, journal.position, origin, columns)
    floor = None if last is None else msgspec.convert(last.watermark, column.type | None)
    highest, next_floor = _measure(database, table, column, now)
    notes = []
    if floor is not None and highest is not None and highest < floor:
        notes.append(WENT_BACK if entity.history == "append" else READ_ANEW)
        if entity.history != "append":
            last = floor = None
    if floor is not None:
        # The rows below the floor are forgotten, so lowering it would deliver them again.
        next_floor = floor if next_floor is None else max(floor, next_floor)
    if last and not set(last.columns) <= {each.name for each in table.columns}:
        last = None
        notes.append(RESHAPED)
    position = Position(origin, columns, msgspec.to_builtins(next_floor), journal.seen_path)
    windows = [_Window(database.quote(column.name), each) for each in (floor, next_floor)]
    rows = _unseen_rows(database, table, journal, last, columns, *windows)
    snapshot = full and entity.history != "append" and not entity.effective_at
    return Read(table.delivered, rows, position, snapshot, tuple(notes))


def _watermark_column(table: Table) -> SourceColumn:
    name = table.source.watermark or ""
    if column := table.declared.get(name) or find_column(table.columns, [name]):
        return column
    hint = suggest(name, (each.name for each in table.columns))
    raise SourceError(f"has no column {name!r} for `watermark`; {hint}")


def _resume(
    table: Table, last: Position | None, origin: str, columns: tuple[str, ...]
) -> Position | None:
    """A keyed entity is read anew after a change of settings, which also fills a new column."""
    if table.entity.history != "append":
        return last if last and (last.origin, last.columns) == (origin, columns) else None
    if last and last.origin != origin:
        raise SourceError(
            "the table or its watermark changed since the last extract; "
            "`lakefall extract --full` starts again, and appends every row"
        )
    return last


def _measure(
    database: Database, table: Table, column: SourceColumn, now: datetime
) -> tuple[Any, Any]:
    """The highest watermark, and the floor that it allows. Taken before the rows are read."""
    if database.is_sql_server and (column.type, column.precision) == (bytearray, 8):
        floor = database.value(ROWVERSION_FLOOR)
        return floor, floor
    name = database.quote(column.name)
    # MAX alone loses the column's type in some drivers.
    highest = database.value(
        f"SELECT {name} FROM {table.name} WHERE {name} = (SELECT MAX({name}) FROM {table.name})"
    )
    if highest is None:
        return None, None
    lookback = read_lookback(table.source.lookback or "")
    return highest, floor_below(highest, lookback, table.entity.timezone, now)


def _unseen_rows(
    database: Database,
    table: Table,
    journal: Journal,
    last: Position | None,
    columns: tuple[str, ...],
    window: _Window,
    next_window: _Window,
) -> Rows:
    """The digests of `last` were taken over its columns, which may differ from `columns`."""
    last_columns = last.columns if last else columns
    names = list(dict.fromkeys((*table.selected, *columns, *last_columns)))
    delivered, remembered, recalled = (
        [names.index(name) for name in each] for each in (table.selected, columns, last_columns)
    )
    sql = (
        f"SELECT {', '.join(map(database.quote, names))}, "
        f"CASE WHEN {next_window.condition} THEN 1 ELSE 0 END "
        f"FROM {table.name} WHERE {window.condition}"
    )
    with (
        recall(journal.lake, last.seen if last else None) as was_delivered,
        journal.lake.write(journal.seen_path) as seen,
    ):
        for row in database.rows(sql, *next_window.parameters, *window.parameters):
            if int(row[-1]):
                seen.write(digest([row[index] for index in remembered]))
            if not (last and was_delivered(digest([row[index] for index in recalled]))):
                yield [row[index] for index in delivered]
