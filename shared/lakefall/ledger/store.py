"""The plain, parameterised SQL that the ledger's tables share."""

from collections.abc import Iterable, Mapping, Sequence
from typing import ClassVar

from lakefall.db.port import Database, Row, insert_rows, marks


class Store:
    """One table of the `lakefall` schema."""

    table: ClassVar[str]

    def __init__(self, database: Database) -> None:
        self._database, self._execute = database, database.execute

    def _execute_all(self, statements: Iterable[str]) -> None:
        """Runs statements that have no parameters, in one round trip."""
        if script := ";\n".join(statements):
            self._execute(script)

    def _select(self, columns: Iterable[str], rest: str = "", *parameters: object) -> list[Row]:
        sql = f"SELECT {', '.join(columns)} FROM lakefall.{self.table} {rest}"
        return self._execute(sql, *parameters)

    def _insert(self, rows: Sequence[Mapping[str, object]], table: str | None = None) -> None:
        if rows:
            into = f"lakefall.{table or self.table} ({', '.join(rows[0])})"
            insert_rows(self._database, into, [row.values() for row in rows])

    def _update(self, values: Mapping[str, object], where: str, *parameters: object) -> None:
        assignments = ", ".join(f"{name} = {marks([value])}" for name, value in values.items())
        given = (value for value in values.values() if value is not None)
        sql = f"UPDATE lakefall.{self.table} SET {assignments} WHERE {where}"
        self._execute(sql, *given, *parameters)

    def _delete(self, where: str, *parameters: object) -> None:
        self._execute(f"DELETE FROM lakefall.{self.table} WHERE {where}", *parameters)
