"""Rows that were set aside, or that broke a check.

What reading a file found has no `pipeline`. What a table's checks found has the `day` of the
model's result, or none if it is about the rows that stand.
"""

from collections.abc import Sequence
from datetime import date
from typing import NamedTuple

from lakefall.core.assets import Asset
from lakefall.core.rows import Finding
from lakefall.core.tables import END_OF_TIME, TableId
from lakefall.db.port import batches, marks, page
from lakefall.ledger.store import Store

# The `fails_until` of a row that no later date has mended.
_OPEN = END_OF_TIME.date()
_OF_TABLE = "pipeline = ? AND source = ?"
_OF_FILE = "pipeline IS NULL AND asset_id = ?"


class Count(NamedTuple):
    """How many rows of a table one check set aside or warned of, on one date or from one file."""

    action: str
    reason: str
    day: date | None
    path: str | None
    rows: int


class Failure(NamedTuple):
    """A check that rows fail. `day` is the first date whose result had such a row, if any."""

    source: str
    reason: str
    day: date | None
    rows: int


class Findings(Store):
    table = "findings"

    def replace_for(self, asset: Asset, findings: Sequence[Finding]) -> None:
        self._delete(_OF_FILE, asset.id)
        place = {"source": asset.entity, "asset_id": asset.id, "day": asset.day}
        self._insert(
            [
                place
                | {"line": f.line, "action": f.action, "reason": f.reason}
                | {"row_text": f.row, "row_count": f.rows}
                for f in findings
            ]
        )

    def of(self, asset: Asset) -> list[Finding]:
        """What reading a file found, in the order of its lines."""
        columns = ["line", "action", "reason", "row_text", "row_count"]
        rows = self._select(columns, f"WHERE {_OF_FILE} ORDER BY line, action, reason", asset.id)
        return [Finding(*row) for row in rows]

    def firsts(self, assets: Sequence[Asset]) -> list[tuple[Asset, Finding]]:
        """Each file's first finding of each action, standing for all the rows of that action."""
        by_id, found = {asset.id: asset for asset in assets}, []
        for batch in batches(list(by_id)):
            rows = self._execute(
                "SELECT asset_id, line, action, reason, row_text, total FROM ("
                "SELECT asset_id, line, action, reason, row_text, "
                "SUM(row_count) OVER (PARTITION BY asset_id, action) AS total, "
                "ROW_NUMBER() OVER (PARTITION BY asset_id, action ORDER BY line, reason) AS n "
                f"FROM lakefall.findings WHERE pipeline IS NULL AND asset_id IN ({marks(batch)})"
                ") AS f WHERE n = 1 ORDER BY asset_id, action",
                *batch,
            )
            for asset_id, line, action, reason, row, total in rows:
                found.append((by_id[asset_id], Finding(line, action, reason, row, int(total))))
        return found

    def counts(self, table: TableId, since: date) -> list[Count]:
        """What was found in the rows that stand, and in the results from a date on."""
        rows = self._execute(
            "SELECT f.action, f.reason, f.day, a.path, SUM(f.row_count) "
            "FROM lakefall.findings AS f LEFT JOIN lakefall.assets AS a ON a.id = f.asset_id "
            "WHERE f.pipeline = ? AND f.source = ? AND (f.day IS NULL OR f.day >= ?) "
            "AND f.action <> 'fail' GROUP BY f.action, f.reason, f.day, a.path",
            *table,
            since,
        )
        return [Count(action, why, day, path, int(n)) for action, why, day, path, n in rows]

    def failures(self, pipeline: str) -> list[Failure]:
        columns = ["source", "reason", "MIN(day)", "SUM(row_count)"]
        where = "WHERE pipeline = ? AND fails_until = ? GROUP BY source, reason ORDER BY reason"
        rows = self._select(columns, where, pipeline, _OPEN)
        return [Failure(source, reason, day, int(n)) for source, reason, day, n in rows]

    def failing_rows(self, table: TableId, reason: str, limit: int) -> list[str]:
        where = f"WHERE {_OF_TABLE} AND fails_until = ? AND reason = ? ORDER BY day, row_text"
        rows = self._select(["row_text"], f"{where} {page(limit, 0)}", *table, _OPEN, reason)
        return [text for (text,) in rows]

    def rewind(self, table: TableId, since: date) -> None:
        """Takes back what a model's results from a date on found, and what they mended."""
        if since == date.min:
            self._delete(_OF_TABLE, *table)
            return
        self._delete(f"{_OF_TABLE} AND day >= ?", *table, since)
        mended = f"{_OF_TABLE} AND fails_until >= ? AND fails_until < ?"
        self._update({"fails_until": _OPEN}, mended, *table, since, _OPEN)

    def forget_day(self, table: TableId, day: date) -> None:
        """Forgets what one result found, but for the rows that fail the run."""
        harmless = "(fails_until IS NULL OR fails_until < ?)"
        self._delete(f"{_OF_TABLE} AND day = ? AND {harmless}", *table, day, _OPEN)

    def forget_standing(self, table: TableId) -> None:
        self._delete(f"{_OF_TABLE} AND day IS NULL AND action <> 'set_aside'", *table)

    def forget(self, table: TableId) -> None:
        self._delete(_OF_TABLE, *table)
