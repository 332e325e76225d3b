"""`mode: watermark` reads a table by a column that grows with each change.

A read takes the rows from a cutoff up. The cutoff trails the highest value by the lookback, so a
row that ties or commits late is in the next read too, and digests leave out what was delivered.

That holds only while no row gets below the cutoff unseen, so each read first looks for signs of
one. A keyed entity is then read whole. An `append` entity would get its rows twice, so it stops.
"""

from contextlib import closing
from datetime import datetime
from typing import Any

import msgspec
from msgspec.structs import replace

from lakefall.settings.fingerprints import fingerprint
from lakefall.settings.sources import table_parts
from lakefall.steps.extract.database import RowStream, SourceError, Values
from lakefall.steps.extract.digests import DigestCounts, row_digest, watermark_digest
from lakefall.steps.extract.state import Checkpoint, Position
from lakefall.steps.extract.table import OTHER_DATABASE, SourceRead, SourceTable, Start
from lakefall.steps.extract.watermark_column import WatermarkColumn

REPLACED = "other rows have taken the watermarks of those that were read last"
RESHAPED = "a column left the source, so the rows within the lookback cannot be told from new ones"


class WatermarkReader:
    """Makes one read. It fills `delivered` with the digests that the last read left."""

    def __init__(self, table: SourceTable, checkpoint: Checkpoint, delivered: DigestCounts) -> None:
        self._table, self._checkpoint, self._delivered = table, checkpoint, delivered
        self._column = column = WatermarkColumn(table)
        self._digested = tuple(sorted({*table.selected, column.name}))
        self._appends = table.entity.history == "append"
        self._next = replace(
            table.position(self._origin(column.name), self._digested, watermark=None),
            seen=checkpoint.digests_path,
            ordered_by=(column.name, column.type.__name__),
        )

    def read(self, now: datetime, start: Start) -> SourceRead:
        last = None if start == "full" else self._last_position()
        next_cutoff = self._column.next_cutoff(now)
        cutoff, below, doubts = None, 0, []
        if last:
            cutoff = msgspec.convert(last.watermark, self._column.type | None)
            below = self._column.rows_below(cutoff)
            if last.seen:
                self._delivered.add_stored(self._checkpoint.lake, last.seen)
            doubts = self._doubts(last, cutoff, next_cutoff, below)
        notes: tuple[str, ...] = ()
        if doubts and not self._appends:
            last, cutoff, below = None, None, 0
            notes = (f"{' and '.join(doubts)}, so every row was read",)
        elif doubts and start != "resume":
            raise self._stop(" and ".join(doubts), "goes on from the watermark, with no lower row")
        if last and start == "resume" and not self._last_digested(last):
            last, notes = None, (f"{RESHAPED}, and were delivered again",)
        rows = self._new_rows(last, below, cutoff, cutoff if next_cutoff is None else next_cutoff)
        snapshot = self._table.takes_snapshots and (start == "full" or OTHER_DATABASE in doubts)
        return SourceRead(self._table.file_columns, rows, lambda: self._next, snapshot, notes)

    def _origin(self, column: str) -> str:
        table = table_parts(self._table.source.table)
        return fingerprint(table, column, self._column.type.__name__)

    def _is_same_table(self, last: Position) -> bool:
        return any(self._origin(name) == last.origin for name in self._former_names(last))

    def _former_names(self, last: Position) -> list[str]:
        """What the watermark's column may have been called at the last read."""
        return [name for name in last.columns if self._table.name_today(name) == self._column.name]

    def _last_position(self) -> Position | None:
        """The saved position, if it is of this column. None starts from the first row."""
        if last := self._checkpoint.position:
            names, kind = self._former_names(last), self._column.type.__name__
            if last.ordered_by in [(name, kind) for name in names] or self._is_same_table(last):
                return last
            if self._appends:
                raise self._stop("the table or its watermark changed since the last extract")
        elif self._appends and (landed := self._checkpoint.landed_file()):
            raise self._stop(f"{landed} has landed, but the lake has no watermark to go on from")
        return None

    def _doubts(self, last: Position, cutoff: Any, next_cutoff: Any, below: int) -> list[str]:
        """The reasons to think that rows below the cutoff were never delivered as they are."""
        doubts = [] if self._is_same_table(last) else ["`table` changed"]
        if self._table.in_other_database(last):
            doubts.append(OTHER_DATABASE)
        if not self._appends and not self._table.has_same_columns(last, self._digested):
            doubts.append("the columns changed")
        if self._column.went_back(cutoff, next_cutoff):
            doubts.append("the watermark went back")
        elif last.rows_below is not None and (late := below - last.rows_below) > 0:
            rows = "1 row" if late == 1 else f"{late:,} rows"
            doubts.append(f"{rows} came later than `lookback` allows")
        elif below and self._is_replaced(last, cutoff):
            doubts.append(REPLACED)
        return doubts

    def _is_replaced(self, last: Position, cutoff: Any) -> bool:
        """Whether the rows last read are gone and others have their watermarks, as when a table
        was emptied and its numbers were given out again."""
        if not (names := self._last_digested(last)):
            return False
        sql = f"{self._table.select(names)} WHERE {self._column.quoted} >= ?"
        watermark, reused = names.index(self._column.name), False
        with closing(self._table.database.rows(sql, cutoff)) as rows:
            for row in rows:
                if row_digest(row) in self._delivered:
                    return False
                reused = reused or watermark_digest(row[watermark]) in self._delivered
        return reused

    def _last_digested(self, last: Position) -> list[str]:
        """Today's names of the columns in the last read's digests. Empty if one has gone."""
        names = [today for name in last.columns if (today := self._table.name_today(name))]
        return names if len(names) == len(last.columns) else []

    def _new_rows(
        self, last: Position | None, below: int, cutoff: Any, next_cutoff: Any
    ) -> RowStream:
        """Yields the undelivered rows from `cutoff` up, and saves the digests of all from
        `next_cutoff` up. At its end it sets the next position. `below` rows lie under `cutoff`."""
        table, last_digested = self._table, self._last_digested(last) if last else []
        names = list(dict.fromkeys((*table.selected, *self._digested, *last_digested)))
        to_deliver, to_digest, to_compare = (
            [names.index(name) for name in each]
            for each in (table.selected, self._digested, last_digested)
        )
        watermark = names.index(self._column.name)
        conditions = [self._column.reaches(cutoff), self._column.reaches(next_cutoff)]
        sides = (f"CASE WHEN {condition} THEN 1 ELSE 0 END" for condition in conditions)
        sql = f"{table.select(names, *sides)} WHERE {' OR '.join(conditions)}"
        parameters = [each for each in (cutoff, next_cutoff) if each is not None]
        is_empty = not below
        with self._checkpoint.lake.write(self._checkpoint.digests_path) as digests:
            for row in table.database.rows(sql, *parameters, *parameters):
                in_this, in_next, is_empty = int(row[-2]), int(row[-1]), False
                below += in_this - in_next
                if in_next:
                    digests.write(row_digest([row[n] for n in to_digest]))
                    digests.write(watermark_digest(row[watermark]))
                if not in_this:
                    continue
                compared = [row[n] for n in to_compare]
                if not (last and self._was_delivered(last, compared, row[watermark])):
                    yield [row[n] for n in to_deliver]
        saved_cutoff = msgspec.to_builtins(next_cutoff)
        self._next = replace(self._next, watermark=saved_cutoff, rows_below=below)
        if last and is_empty and self._is_same_table(last) and not table.in_other_database(last):
            # The table may be in the middle of a reload, which brings back the rows that were read.
            self._next = last

    def _was_delivered(self, last: Position, values: Values, watermark: object) -> bool:
        """Crosses the row off. With no `values`, as a column has gone, its watermark must do."""
        if values:
            return self._delivered.cross_off(row_digest(values))
        mark = watermark_digest(watermark)
        if self._delivered.cross_off(mark):
            return True
        # A position with no count of rows has no digests of watermarks either.
        if mark in self._delivered or last.rows_below is None:
            raise self._stop(RESHAPED, "appends those rows again")
        return False

    def _stop(self, cause: str, resuming: str | None = None) -> SourceError:
        command = f"lakefall extract {self._table.entity.name}"
        resume = f"`{command} --resume` {resuming}; " if resuming else ""
        full = "appends every row, so first withdraw any extracts that hold them"
        return SourceError(f"{cause}. Nothing was extracted: {resume}`{command} --full` {full}")
