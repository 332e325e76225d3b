"""Each table's description and counter, and single named values."""

from collections.abc import Collection, Mapping, Sequence

import msgspec

from lakefall.core.tables import AnyTable, Table, TableId
from lakefall.db.dialect import Dialect
from lakefall.ledger.store import Store

# The number of the last entry of the lake's journal that the ledger has applied.
JOURNAL_READ = "journal read"
# An entry that a transaction has committed to, and that the journal does not have yet.
UNWRITTEN = "unwritten entry"
# The digests of the keys whose purge is not finished.
_PURGING = "purging"
_DECODER = msgspec.json.Decoder(AnyTable)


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

    def _tables(self, rest: str, *parameters: object) -> list[Table]:
        return [
            _DECODER.decode(text) for (text,) in self._select(["description"], rest, *parameters)
        ]


class Counters(Store):
    """The last surrogate key that each table has given out, by the table's name."""

    table = "counters"

    def of(self, names: Sequence[str]) -> dict[str, int]:
        return dict(self._select(["name", "last_sk"], "WHERE name IN (...)", [*names]))

    def set(self, last_sks: Mapping[str, int]) -> None:
        dialect = self._database.dialect
        self._execute(";\n".join(raise_counter(dialect, *each) for each in last_sks.items()))


def raise_counter(dialect: Dialect, name: str, last_sk: int | str) -> str:
    """The statements that raise a table's counter to a number, or to what some SQL gives."""
    own = f"name = {dialect.text(name)}"
    return (
        f"INSERT INTO lakefall.counters (name, last_sk) SELECT {dialect.text(name)}, 0\n"
        f"WHERE NOT EXISTS (SELECT 1 FROM lakefall.counters WHERE {own});\n"
        f"UPDATE lakefall.counters SET last_sk = {last_sk} WHERE {own} AND last_sk < {last_sk}"
    )


class State(Store):
    table = "state"

    def some(self, *names: str) -> dict[str, str]:
        return dict(self._select(["name", "value"], "WHERE name IN (...)", [*names]))

    def get(self, name: str) -> str | None:
        return next((value for (value,) in self._select(["value"], "WHERE name = ?", name)), None)

    def set(self, name: str, value: str | None) -> None:
        """None removes the value. Use it in a transaction, under a lock."""
        rows = [] if value is None else [(name, value)]
        self._replace("state", f"name = {self._database.dialect.text(name)}", rows)

    def pending_purges(self) -> frozenset[str]:
        """The digests of the keys whose purge is not finished."""
        return frozenset((self.get(_PURGING) or "").split())

    def set_pending_purges(self, digests: Collection[str]) -> None:
        self.set(_PURGING, " ".join(sorted(digests)) or None)
