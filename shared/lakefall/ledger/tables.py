"""What was last prepared: each table's description, and single named values."""

from collections.abc import Collection

import msgspec

from lakefall.core.tables import Table, TableId
from lakefall.db.port import marks
from lakefall.ledger.store import Store

# The number of the last entry of the lake's journal that the ledger has applied.
JOURNAL_READ = "journal read"
# An entry that a transaction has committed to, and that the journal does not have yet.
UNWRITTEN = "unwritten entry"
# The digests of the keys whose purge is not finished.
PURGING = "purging"


class Tables(Store):
    table = "tables"

    def of(self, pipeline: str) -> list[Table]:
        """In the order that they are built."""
        tables = self._tables("WHERE pipeline = ?", pipeline)
        return sorted(tables, key=lambda table: table.position)

    def all(self) -> dict[TableId, Table]:
        return {table.id: table for table in self._tables("")}

    def forget(self, table: TableId) -> None:
        self._delete("pipeline = ? AND name = ?", *table)

    def forget_findings(self, table: TableId) -> None:
        self._execute("DELETE FROM lakefall.findings WHERE pipeline = ? AND source = ?", *table)

    def _tables(self, rest: str, *parameters: object) -> list[Table]:
        rows = self._select(["description"], rest, *parameters)
        return [msgspec.json.decode(text, type=Table) for (text,) in rows]


class State(Store):
    table = "state"

    def some(self, *names: str) -> dict[str, str]:
        return dict(self._select(["name", "value"], f"WHERE name IN ({marks(names)})", *names))

    def get(self, name: str) -> str | None:
        return next((value for (value,) in self._select(["value"], "WHERE name = ?", name)), None)

    def set(self, name: str, value: str | None) -> None:
        """None removes the value. Use it in a transaction, under a lock."""
        self._delete("name = ?", name)
        if value is not None:
            self._insert([{"name": name, "value": value}])

    def pending_purges(self) -> frozenset[str]:
        """The digests of the keys whose purge is not finished."""
        return frozenset((self.get(PURGING) or "").split())

    def set_pending_purges(self, digests: Collection[str]) -> None:
        self.set(PURGING, " ".join(sorted(digests)) or None)
