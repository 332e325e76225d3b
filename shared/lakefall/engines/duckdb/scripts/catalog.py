"""The tables and views that DuckDB has at this point of a script."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import msgspec

from lakefall.compiler.tree import FLOAT, UUID, BadSql
from lakefall.core.columns import BOOL, DATE, INT, TIMESTAMP, ColumnType, parse_type
from lakefall.core.tables import Name, Table
from lakefall.engines.duckdb.scripts.columns import ColumnRules, Declared
from lakefall.engines.duckdb.scripts.names import DEFAULT_SCHEMA, shown
from lakefall.lake.workbench import literal, quote
from lakefall.settings.document import suggest

Execute = Callable[..., list[tuple[Any, ...]]]

_INTEGERS = ("TINYINT", "SMALLINT", "INTEGER", "BIGINT", "HUGEINT")
_TYPES = {
    **dict.fromkeys((*_INTEGERS, *(f"U{name}" for name in _INTEGERS)), INT),
    **dict.fromkeys(("TIMESTAMP", "TIMESTAMP_S", "TIMESTAMP_MS", "TIMESTAMP_NS"), TIMESTAMP),
    **dict.fromkeys(("FLOAT", "DOUBLE"), FLOAT),
    "BOOLEAN": BOOL,
    "DATE": DATE,
    "UUID": UUID,
}
_RULES = "lakefall: "  # How a comment that holds a column's rules starts.
_TEMPORARY = "after_load "  # Keeps a script's #tables apart from those of the load.


@dataclass(frozen=True)
class StoredTable:
    """`place` is DuckDB's schema and name."""

    place: Name
    is_view: bool
    columns: list[Declared]

    @property
    def sql(self) -> str:
        return quoted_name(self.place)

    def column(self, name: str) -> Declared:
        for column in self.columns:
            if column.name.lower() == name.lower():
                return column
        raise BadSql(f"unknown column {name!r}; {suggest(name, [c.name for c in self.columns])}")


def quoted_name(place: Name) -> str:
    return ".".join(map(quote, place))


class ScriptCatalog:
    def __init__(self, execute: Execute, described: Iterable[Table]) -> None:
        self._execute = execute
        # Azure SQL has two units for each character that Lakefall's own tables may hold.
        self._lengths = {
            (str(name).lower(), column.name): 2 * column.type.size
            for table in described
            for name in (table.name, table.beside("current"))
            for column in table.all_columns
            if column.type.kind == "text" and column.type.size and not column.type.is_long
        }

    def locate(self, name: Name) -> tuple[Name, bool] | None:
        """Where DuckDB has it, and whether it is a view."""
        place = self.place_for(name)
        default = name.schema.lower() in DEFAULT_SCHEMA
        found = self._execute(
            "SELECT table_schema, table_name, table_type = 'VIEW' FROM information_schema.tables "
            "WHERE lower(table_name) = lower(?) AND list_contains(?, lower(table_schema)) "
            "ORDER BY table_schema",
            place.name,
            ["dbo", "main"] if default else [place.schema.lower()],
        )
        return (Name(*found[0][:2]), found[0][2]) if found else None

    @staticmethod
    def place_for(name: Name) -> Name:
        """Where a new table goes, so that a query finds it under the name that the script uses."""
        if name.name.startswith("#"):
            return Name("main", _TEMPORARY + name.name)
        return Name(name.schema or "main", name.name)

    def find(self, name: Name) -> StoredTable:
        located = self.locate(name)
        if located is None:
            raise BadSql(f"there is no table or view {shown(name)!r}")
        place, is_view = located
        rows = self._execute(
            "SELECT column_name, data_type, comment, NOT is_nullable FROM duckdb_columns() "
            "WHERE schema_name = ? AND table_name = ? ORDER BY column_index",
            *place,
        )
        return StoredTable(place, is_view, [self._declared(place, *row) for row in rows])

    def _declared(
        self, place: Name, name: str, stored_as: str, comment: str | None, not_null: bool
    ) -> Declared:
        rules = ColumnRules(self._lengths.get((str(place).lower(), name)))
        if comment and comment.startswith(_RULES):
            rules = msgspec.json.decode(comment.removeprefix(_RULES), type=ColumnRules)
        if stored_as == "VARCHAR":
            seen = ColumnType("text", rules.length)
        elif stored_as.startswith("DECIMAL") and stored_as.endswith(")"):
            seen = parse_type(stored_as)
        elif stored_as in _TYPES:
            seen = _TYPES[stored_as]
        else:
            raise BadSql(f"the type {stored_as} of column {name!r} in {place} is not supported")
        return Declared(name, seen, stored_as, rules, not_null)

    def keep_rules(self, place: Name, column: Declared) -> None:
        if column.rules != ColumnRules():
            comment = literal(_RULES + msgspec.json.encode(column.rules).decode())
            self._execute(
                f"COMMENT ON COLUMN {quoted_name(place)}.{quote(column.name)} IS {comment}"
            )

    def move_identity(self, place: Name, column: Declared, to: int) -> None:
        """Sets the number that the next row gets."""
        assert column.rules.identity
        moved = msgspec.structs.replace(column.rules.identity, next=to)
        self.keep_rules(place, column.with_rules(identity=moved))

    def drop_temporary(self) -> None:
        for (name,) in self._execute(
            "SELECT table_name FROM duckdb_tables() WHERE temporary AND starts_with(table_name, ?)",
            _TEMPORARY,
        ):
            self._execute(f"DROP TABLE {quote(name)}")
