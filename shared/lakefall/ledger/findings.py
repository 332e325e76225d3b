"""Rows that were set aside, or that broke a check."""

from collections.abc import Sequence
from datetime import date

from lakefall.intake.rows import Finding
from lakefall.ledger.store import Store, page
from lakefall.readiness.assets import Asset
from lakefall.sql.tables import TableId
from lakefall.warehouse.port import Row


class Findings(Store):
    table = "findings"

    def replace_for(self, asset: Asset, findings: Sequence[Finding]) -> None:
        self._delete("asset_id = ?", asset.id)
        place = {"source": asset.entity, "asset_id": asset.id, "day": asset.day}
        self._insert(
            [
                place | {"line": f.line, "action": f.action, "reason": f.reason, "row_text": f.row}
                for f in findings
            ]
        )

    def of(self, asset: Asset) -> list[Finding]:
        """What reading a file found, in the order of its lines."""
        columns = ["line", "action", "reason", "row_text"]
        rows = self._select(columns, "WHERE asset_id = ? ORDER BY line, action, reason", asset.id)
        return [Finding(*row) for row in rows]

    def failures(self, table: TableId, limit: int) -> list[Row]:
        """The reason and row of a table's first failures, in the transaction that found them."""
        where = "WHERE pipeline = ? AND source = ? AND action = 'fail' ORDER BY reason, row_text"
        return self._select(["reason", "row_text"], f"{where} {page(limit, 0)}", *table)

    def counts(self, table: TableId, since: date) -> list[Row]:
        """The action, reason and number of a table's findings from a date on."""
        where = "WHERE pipeline = ? AND source = ? AND (day IS NULL OR day >= ?)"
        columns = ["action", "reason", "COUNT(*)"]
        return self._select(columns, f"{where} GROUP BY action, reason", *table, since)
