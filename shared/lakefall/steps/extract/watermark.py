"""Reads a table by a column that grows with each change.

A read takes the window of rows from a floor upward. The floor trails the highest value, so a row
that ties or commits late is in the next window too, and digests leave out what was delivered.

That holds only while no row gets below the floor unseen, so each read first looks for signs of
one. A keyed entity is then read whole. An `append` entity would get its rows twice, so it stops.
"""

from contextlib import closing
from datetime import datetime
from typing import Any

import msgspec
from msgspec.structs import replace

from lakefall.settings.fingerprints import fingerprint
from lakefall.settings.sources import table_parts
from lakefall.steps.extract.database import Database, Row, Rows, SourceError
from lakefall.steps.extract.reads import OTHER_DATABASE, Read, Start, Table
from lakefall.steps.extract.seen import Seen, digest, stored_digests, watermark_digest
from lakefall.steps.extract.state import Journal, Position
from lakefall.steps.extract.window import Watermark, Window

OTHER_TABLE = "`table` changed"
WENT_BACK = "the watermark went back"
REPLACED = "other rows have taken the watermarks of those that were read last"
RESHAPED = "a column left the source, so the rows within the lookback cannot be told from new ones"


class WatermarkReader:
    """One read. `seen` is empty, and takes the digests that the last read left."""

    def __init__(self, database: Database, table: Table, journal: Journal, seen: Seen) -> None:
        self._database, self._table, self._journal, self._seen = database, table, journal, seen
        self._watermark = Watermark(database, table)
        self._column = column = self._watermark.column
        self._columns = tuple(sorted({*table.selected, column.name}))
        self._appends = table.entity.history == "append"
        self._position = Position(
            self._origin(column.name),
            self._columns,
            watermark=None,
            seen=journal.seen_path,
            database=table.database,
            declared=table.source_names,
            ordered_by=(column.name, column.type.__name__),
        )

    def read(self, now: datetime, start: Start) -> Read:
        last = None if start == "full" else self._usable(self._journal.position)
        next_floor = self._watermark.next_floor(now)
        floor, below, doubts = None, 0, []
        if last:
            floor = msgspec.convert(last.watermark, self._column.type | None)
            below = self._watermark.rows_below(floor)
            self._seen.add(stored_digests(self._journal.lake, last.seen) if last.seen else ())
            doubts = self._doubts(last, floor, next_floor, below)
        notes: tuple[str, ...] = ()
        if doubts and not self._appends:
            last, floor, below = None, None, 0
            notes = (f"{' and '.join(doubts)}, so every row was read",)
        elif doubts and start != "resume":
            raise self._stop(" and ".join(doubts), "goes on from the watermark, with no lower row")
        if last and start == "resume" and self._recalled(last) is None:
            last, notes = None, (f"{RESHAPED}, and were delivered again",)
        windows = map(self._watermark.window, (floor, floor if next_floor is None else next_floor))
        rows = self._unseen_rows(last, below, *windows)
        snapshot = self._table.takes_snapshots and (start == "full" or OTHER_DATABASE in doubts)
        return Read(self._table.delivered, rows, lambda: self._position, snapshot, notes)

    def _origin(self, column: str) -> str:
        return fingerprint(
            table_parts(self._table.source.table), column, self._column.type.__name__
        )

    def _is_same_table(self, last: Position) -> bool:
        return any(self._origin(name) == last.origin for name in self._former_names(last))

    def _former_names(self, last: Position) -> list[str]:
        """What the watermark's column may have been called at the last read."""
        return [name for name in last.columns if self._table.successor(name) == self._column]

    def _usable(self, last: Position | None) -> Position | None:
        """The last position, if it is of this column. None starts from the first row."""
        if last is None:
            if self._appends and (landed := self._journal.landed_file()):
                raise self._stop(
                    f"{landed} has landed, but the lake has no watermark to go on from"
                )
            return None
        kind = self._column.type.__name__
        same_column = last.ordered_by in [(name, kind) for name in self._former_names(last)]
        if same_column or self._is_same_table(last):
            return last
        if self._appends:
            raise self._stop("the table or its watermark changed since the last extract")
        return None

    def _doubts(self, last: Position, floor: Any, next_floor: Any, below: int) -> list[str]:
        """The reasons to think that rows below the floor were never delivered as they are."""
        doubts = [] if self._is_same_table(last) else [OTHER_TABLE]
        if self._table.is_elsewhere(last):
            doubts.append(OTHER_DATABASE)
        if not self._appends and not self._table.fills_alike(last, self._columns):
            doubts.append("the columns changed")
        if self._watermark.went_back(floor, next_floor):
            doubts.append(WENT_BACK)
        elif last.rows_below is not None and (late := below - last.rows_below) > 0:
            rows = "1 row" if late == 1 else f"{late:,} rows"
            doubts.append(f"{rows} came later than `lookback` allows")
        elif below and self._is_replaced(last, self._watermark.window(floor)):
            doubts.append(REPLACED)
        return doubts

    def _is_replaced(self, last: Position, window: Window) -> bool:
        """So it is when a table was emptied, and its numbers were given out again."""
        if (recalled := self._recalled(last)) is None:
            return False
        names = ", ".join(map(self._database.quote, recalled))
        sql = f"SELECT {names} FROM {self._table.name} WHERE {window.column} >= ?"
        watermark, taken = recalled.index(self._column.name), False
        with closing(self._database.rows(sql, window.floor)) as rows:
            for row in rows:
                if digest(list(row)) in self._seen:
                    return False
                taken = taken or watermark_digest(row[watermark]) in self._seen
        return taken

    def _recalled(self, last: Position) -> list[str] | None:
        """Today's names of the columns that the last digests cover, unless one has gone."""
        columns = [self._table.successor(name) for name in last.columns]
        return None if None in columns else [column.name for column in columns if column]

    def _unseen_rows(
        self, last: Position | None, below: int, window: Window, next_window: Window
    ) -> Rows:
        """Sets the next position at its end. `below` is the number of rows under `window`."""
        table, recalled = self._table, self._recalled(last) if last else None
        names = list(dict.fromkeys((*table.selected, *self._columns, *(recalled or ()))))
        delivered, remembered, compared = (
            [names.index(name) for name in each or ()]
            for each in (table.selected, self._columns, recalled)
        )
        watermark = names.index(self._column.name)
        conditions = (window.condition, next_window.condition)
        sides = ", ".join(f"CASE WHEN {condition} THEN 1 ELSE 0 END" for condition in conditions)
        sql = (
            f"SELECT {', '.join(map(self._database.quote, names))}, {sides} "
            f"FROM {table.name} WHERE {' OR '.join(conditions)}"
        )
        parameters = [*window.parameters, *next_window.parameters]
        is_empty = not below
        with self._journal.lake.write(self._journal.seen_path) as seen:
            for row in self._database.rows(sql, *parameters, *parameters):
                inside, inside_next, is_empty = int(row[-2]), int(row[-1]), False
                below += inside - inside_next
                if inside_next:
                    seen.write(digest([row[index] for index in remembered]))
                    seen.write(watermark_digest(row[watermark]))
                if inside and not (
                    last and self._was_delivered(last, [row[n] for n in compared], row[watermark])
                ):
                    yield [row[index] for index in delivered]
        floor = msgspec.to_builtins(next_window.floor)
        self._position = replace(self._position, watermark=floor, rows_below=below)
        if last and is_empty and self._is_same_table(last) and not table.is_elsewhere(last):
            # The table may be in the middle of a reload, which brings back the rows that were read.
            self._position = last

    def _was_delivered(self, last: Position, values: Row, watermark: object) -> bool:
        """With no `values`, since a column has gone, the watermark alone has to tell the row."""
        if values:
            return self._seen.cross_off(digest(values))
        mark = watermark_digest(watermark)
        if self._seen.cross_off(mark):
            return True
        # A position with no count of rows has no digests of watermarks either.
        if mark in self._seen or last.rows_below is None:
            raise self._stop(RESHAPED, "appends those rows again")
        return False

    def _stop(self, cause: str, resuming: str | None = None) -> SourceError:
        command = f"lakefall extract {self._table.entity.name}"
        ways = [f"`{command} --resume` {resuming}"] if resuming else []
        ways.append(
            f"`{command} --full` appends every row, so first withdraw any extracts that hold them"
        )
        return SourceError(f"{cause}. Nothing was extracted: {'; '.join(ways)}")
