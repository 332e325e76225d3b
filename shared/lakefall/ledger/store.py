"""The plain, parameterised SQL that the ledger's tables share."""

from collections.abc import Iterable, Mapping, Sequence
from typing import ClassVar

from lakefall.db.port import MAX_PARAMETERS, MAX_ROWS, Database, Row, batches, marks


class Store:
    """One table of the `lakefall` schema."""

    table: ClassVar[str]

    def __init__(self, database: Database) -> None:
        self._execute = database.execute

    def _select(self, columns: Iterable[str], rest: str = "", *parameters: object) -> list[Row]:
        sql = f"SELECT {', '.join(columns)} FROM lakefall.{self.table} {rest}"
        return self._execute(sql, *parameters)

    def _insert(self, rows: Sequence[Mapping[str, object]], table: str | None = None) -> None:
        if not rows:
            return
        head = f"INSERT INTO lakefall.{table or self.table} ({', '.join(rows[0])}) VALUES "
        for batch in batches(rows, min(MAX_ROWS, MAX_PARAMETERS // len(rows[0]))):
            given = (value for row in batch for value in row.values() if value is not None)
            self._execute(head + ", ".join(f"({marks(row.values())})" for row in batch), *given)

    def _update(self, values: Mapping[str, object], where: str, *parameters: object) -> None:
        assignments = ", ".join(f"{name} = {marks([value])}" for name, value in values.items())
        given = (value for value in values.values() if value is not None)
        sql = f"UPDATE lakefall.{self.table} SET {assignments} WHERE {where}"
        self._execute(sql, *given, *parameters)

    def _delete(self, where: str, *parameters: object) -> None:
        self._execute(f"DELETE FROM lakefall.{self.table} WHERE {where}", *parameters)
