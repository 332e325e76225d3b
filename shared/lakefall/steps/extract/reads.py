"""Matches an entity's columns to its source table, and says what a read of that table is."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Literal

from lakefall.settings.document import suggest
from lakefall.settings.entities import header_form
from lakefall.settings.project import Entity
from lakefall.settings.shape import Source
from lakefall.settings.sources import table_parts
from lakefall.steps.extract.database import Database, Rows, SourceColumn, SourceError
from lakefall.steps.extract.identity import identify
from lakefall.steps.extract.state import Position

# From the saved position if that is safe, from there in any case, or from the first row.
Start = Literal["saved", "resume", "full"]
OTHER_DATABASE = "`connection` leads to another database, or to one that was restored or made anew"


@dataclass(frozen=True)
class Table:
    """`name` is quoted, and `declared` holds the source column of each field that has one.

    `database` is a digest that tells the table's database from others.
    """

    entity: Entity
    source: Source
    name: str
    columns: list[SourceColumn]
    declared: dict[str, SourceColumn]
    database: str

    @property
    def selected(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.declared.values())

    @property
    def delivered(self) -> list[SourceColumn]:
        return [replace(column, name=field) for field, column in self.declared.items()]

    @property
    def source_names(self) -> dict[str, str]:
        return {field: column.name for field, column in self.declared.items()}

    @property
    def takes_snapshots(self) -> bool:
        """Whether the entity can end the keys that a file lacks."""
        return self.entity.history != "append" and not self.entity.effective_at

    def is_elsewhere(self, last: Position) -> bool:
        return last.database not in (None, self.database)

    def fills_alike(self, last: Position, columns: tuple[str, ...]) -> bool:
        """Whether the last read took `columns` too, and filled the same fields from them."""
        if last.declared is None:
            return last.columns == columns
        filled = {self._field_called(field): name for field, name in last.declared.items()}
        return last.columns == columns and filled == self.source_names

    def successor(self, name: str) -> SourceColumn | None:
        """The source's column that had this name, by the aliases of its field if it is renamed."""
        same = next((column for column in self.columns if column.name == name), None)
        return same or self.declared.get(self._field_called(name))

    def _field_called(self, name: str) -> str:
        for field in self.entity.fields:
            if header_form(name) in map(header_form, (field.name, *field.aliases)):
                return field.name
        return name


@dataclass(frozen=True)
class Read:
    """Rows that are still to be fetched, and where the next read starts once they are safe."""

    columns: list[SourceColumn]
    rows: Rows
    position: Callable[[], Position | None] = lambda: None
    snapshot: bool = False
    notes: tuple[str, ...] = ()


def describe(database: Database, entity: Entity, source: Source) -> Table:
    name = ".".join(map(database.quote, table_parts(source.table)))
    columns = database.columns(name)
    marked = entity.deleted_when if source.mode == "change_tracking" else {}
    declared = {}
    for field in entity.fields:
        if column := find_column(columns, (field.name, *field.aliases)):
            declared[field.name] = column
        elif not field.optional and field.name not in marked:
            raise SourceError(
                f"has no column {field.name!r}; {suggest(field.name, (c.name for c in columns))} "
                "(give the source's name in `aliases`, or set `optional`)"
            )
    if not declared:
        raise SourceError("has none of the declared columns")
    return Table(entity, source, name, columns, declared, identify(database, name))


def find_column(columns: list[SourceColumn], names: Iterable[str]) -> SourceColumn | None:
    """Names match as a file's headers do."""
    forms = set(map(header_form, names))
    found = [column for column in columns if header_form(column.name) in forms]
    if len(found) > 1:
        message = f"{found[0].name!r} and {found[1].name!r} both match one declared name"
        raise SourceError(f"{message}; extract from a view that has only one of them")
    return found[0] if found else None
