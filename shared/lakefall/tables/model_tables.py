"""The descriptions of models' tables, and what those need of the entities that they read."""

from typing import Any

from msgspec.structs import replace

from lakefall.compiler.bound import DELIVERED, BoundModel, Read
from lakefall.compiler.catalog import is_feed, settings_of, table_name
from lakefall.compiler.names import find, upstream
from lakefall.core.tables import ForeignKey, Name, Table, TableId
from lakefall.settings.fingerprints import chosen, fingerprint
from lakefall.settings.project import Model, Project
from lakefall.tables.checks.declared import check_targets, table_checks

# Raised by a release in which the same model, over the same files, may give other rows.
MODEL_EDITION = 2
# The settings of a model that have no part in its rows.
_DESCRIPTIVE = ("name", "schema", "description", "relationships", "renamed_from")


def common(project: Project, read: Read) -> dict[str, Any]:
    settings = settings_of(project, read)
    return {
        "id": TableId(read.pipeline, read.name),
        "name": Name(*table_name(project, read)),
        "untracked": settings.untracked,
        "system_columns": settings.system_columns,
        "open_end": settings.open_end,
    }


def model_table(
    project: Project, model: Model, bound: BoundModel, tables: dict[TableId, Table]
) -> Table:
    own = Read(bound.pipeline, bound.name)
    history = {"dimension": model.history, "fact": "scd1"}.get(model.kind)
    # A model that reads nothing, such as a calendar, is evaluated whenever its pipeline loads.
    feeding = (bound.pipeline, *upstream(project, bound.pipeline))
    inputs = ids_of(reads_of(project, bound)) or tuple(
        each for each in tables if each.pipeline in feeding and tables[each].kind == "entity"
    )
    foreign_keys = tuple(
        ForeignKey(
            column,
            ids_of([find(project, bound.pipeline, key.dimension)])[0],
            key.match,
            key.at or model.at,
        )
        for column, key in model.dimensions.items()
    )
    roots = {root for each in inputs if each in tables for root in tables[each].roots}
    feeds = ids_of(list(bound.feeds))
    written = [_as_written(project, read) for read in (own, *sorted(bound.takes_in))]
    return Table(
        **common(project, own),
        kind=model.kind,
        columns=bound.columns,
        key=bound.key,
        history=history,
        foreign_keys=foreign_keys,
        inputs=inputs,
        roots=tuple(sorted(roots)),
        checked=bool(model.checks or history),
        volatile=bound.volatile or any(tables[each].volatile for each in inputs if each in tables),
        has_past=history is not None,
        is_whole=model.kind == "fact" and not any(read.view in DELIVERED for read in bound.reads),
        feeds=feeds,
        joins_versions=ids_of([read for read in bound.reads if read.view == "versions"]),
        # The same text may come to mean other tables, and `feeds` decide the columns of its past.
        content=fingerprint(written, inputs, [key.target for key in foreign_keys], feeds),
        edition=MODEL_EDITION,
    )


def _as_written(project: Project, read: Read) -> object:
    """A model's text or flow, and those of its settings that decide its rows."""
    model = project.pipelines[read.pipeline].models[read.name]
    declared = {
        n: each if isinstance(each, str) else each.type for n, each in model.columns.items()
    }
    types = {name: spelling for name, spelling in sorted(declared.items()) if spelling}
    settings = (name for name in model.__struct_fields__ if name not in _DESCRIPTIVE)
    return chosen(replace(model, columns=types), *settings)


def reads_of(project: Project, model: BoundModel) -> list[Read]:
    checks = table_checks(settings_of(project, Read(model.pipeline, model.name)))
    return [*model.reads, *check_targets(project, model.pipeline, checks)]


def ids_of(reads: list[Read]) -> tuple[TableId, ...]:
    return tuple(sorted({TableId(read.pipeline, read.name) for read in reads}))


def provide(project: Project, tables: dict[TableId, Table], read: Read) -> None:
    """Gives an entity or fact what a dated model's read of it needs in its working tables."""
    table = tables[TableId(read.pipeline, read.name)]
    if table.foreign_keys and not table.past_keys:
        keys = tuple(table.added_columns[key.column] for key in table.foreign_keys)
        # Another `content` has its past made again, with these columns.
        content = fingerprint(table.content, keys)
        tables[table.id] = replace(table, past_keys=keys, content=content)
    if table.kind != "entity" or read.view == "history":
        return
    entity = project.entities[read.name]
    days_are_utc = entity.dated or entity.timezone == "UTC"
    is_own_past = table.keeps_versions and not table.untracked and days_are_utc
    if read.view == "delta" or (read.view in DELIVERED and is_feed(entity)):
        table = replace(table, has_delta=True, is_feed=is_feed(entity))
    if read.view not in ("delta", "deletes") and table.keyed and not is_own_past:
        table = replace(table, has_past=True)
    tables[table.id] = table
