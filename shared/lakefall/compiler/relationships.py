"""How a project's tables refer to each other, from its settings alone."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from lakefall.compiler import catalog
from lakefall.compiler.bound import Read
from lakefall.compiler.catalog import settings_of, table_name, tables
from lakefall.settings.project import Model, Project


@dataclass(frozen=True)
class Link:
    """A reference from `columns` of one table in the warehouse to `to_columns` of another."""

    schema: str
    table: str
    columns: tuple[str, ...]
    to_schema: str
    to_table: str
    to_columns: tuple[str, ...]
    origin: Literal["lookup", "check", "declared"]


def relationships(project: Project) -> list[Link]:
    """The lookups of facts, relationship checks and declared relationships of a bound project."""
    return list(dict.fromkeys(link for read in tables(project) for link in _links(project, read)))


def _links(project: Project, read: Read) -> Iterator[Link]:
    settings, (schema, table) = settings_of(project, read), table_name(project, read)
    for column, lookup in settings.dimensions.items() if isinstance(settings, Model) else ():
        target = catalog.find(project, read.pipeline, lookup.dimension)
        key = catalog.surrogate_key(settings_of(project, target)).name
        yield Link(schema, table, (column,), *table_name(project, target), (key,), "lookup")
    checked = [check.relationship for check in settings.checks if check.relationship]
    for each in (*checked, *settings.relationships):
        to = table_name(project, catalog.find_related(project, read.pipeline, each.to))
        own, theirs = tuple(each.match), tuple(each.match.values())
        yield Link(schema, table, own, *to, theirs, "check" if each in checked else "declared")
