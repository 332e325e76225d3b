"""Checks an entity's settings against each other, and resolves them."""

import codecs
import re
from collections.abc import Iterator
from dataclasses import replace
from datetime import date
from typing import Any

from msgspec import UNSET, Struct, structs
from msgspec.structs import asdict

from lakefall.settings import validation
from lakefall.settings.document import Document, Place
from lakefall.settings.paths import PathPattern, folder_of
from lakefall.settings.project import Entity
from lakefall.settings.shape import EntitySettings, ProjectSettings, TableSettings
from lakefall.settings.sources import check_source
from lakefall.settings.transforms import in_full, transform_columns

MAX_COLUMNS = 1000
MAX_KEY_COLUMNS = 16


def header_form(name: str) -> str:
    """Headers match ignoring letter case, padding, and `_` versus space."""
    return re.sub(r"[\s_]+", " ", name.strip()).casefold()


def inherited(table: TableSettings, project: ProjectSettings) -> dict[str, Any]:
    """The settings that a table takes from the top of the file unless it has its own."""
    return {
        "system_columns": project.system_columns | table.system_columns,
        "open_end": project.open_end if table.open_end is UNSET else table.open_end,
    }


def resolve_entity(
    name: str, settings: EntitySettings, project: ProjectSettings, document: Document
) -> Entity:
    place = ("entities", name)
    result = transform_columns(name, settings, project.rules, document)
    names = {declared: output.name for declared, output in result.outputs.items()}
    names |= {output.name: output.name for output in result.outputs.values()}

    def columns(setting: str, given: tuple[str, ...]) -> tuple[str, ...]:
        document.require((*place, setting), "column", given, names)
        return tuple(dict.fromkeys(names[each] for each in given if each in names))

    key = columns("key", settings.key)
    dating = columns("effective_at", (settings.effective_at,) if settings.effective_at else ())
    document.require((*place, "deleted_when"), "column", settings.deleted_when, settings.columns)
    deleting = tuple(names[each] for each in settings.deleted_when if each in names)
    untracked = columns("untracked", settings.untracked) + dating + deleting
    outputs = tuple(
        replace(output, type=output.type.as_key()) if output.name in key else output
        for output in result.outputs.values()
    )
    resolved: dict[str, Any] = {
        "name": name,
        "fields": tuple(result.fields),
        "outputs": outputs,
        "filters": tuple(result.filters),
        "checks": tuple(result.checks),
        "key": key,
        "effective_at": dating[0] if dating else None,
        "untracked": tuple(dict.fromkeys(untracked)),
        "eras": tuple(
            (until, resolve_entity(name, earlier, project, document))
            for until, earlier in reversed(list(_eras(settings, place, document)))
        ),
        "renamed_columns": {
            names[declared]: old
            for declared, column in settings.columns.items()
            if declared in names and (old := in_full(column).renamed_from)
        },
    }
    entity = Entity(**asdict(settings) | inherited(settings, project) | resolved)
    validation.name(name, place, document)
    validation.timezone(entity.timezone, (*place, "timezone"), document)
    validation.table(entity, [output.name for output in outputs], place, document)
    _check_path(entity, place, document)
    _check_columns(entity, place, document)
    _check_history(entity, bool(settings.key), place, document)
    _check_csv(entity, (*place, "csv"), document)
    validation.renamed(name, project.entities, place, document)
    try:
        re.compile(entity.footer or "")
    except re.error as error:
        document.report((*place, "footer"), f"is no regular expression: {error}")
    check_source(entity, place, document)
    return entity


def _eras(
    settings: EntitySettings, place: Place, document: Document
) -> Iterator[tuple[date, EntitySettings]]:
    """The settings for files up to each `until`, latest first. Each builds on the later ones."""
    entries = sorted(enumerate(settings.earlier), key=lambda entry: entry[1].until, reverse=True)
    untils = [earlier.until for _, earlier in entries]
    for index, earlier in entries:
        here = (*place, "earlier", index)
        if untils.count(earlier.until) > 1:
            document.report((*here, "until"), "is given twice; join the two entries")
        document.require((*here, "columns"), "column", earlier.columns, settings.columns)
        columns = {
            name: structs.replace(in_full(column), **_given(earlier.columns.get(name)))
            for name, column in settings.columns.items()
        }
        merged = {"columns": columns, "csv": structs.replace(settings.csv, **_given(earlier.csv))}
        overrides = _given(earlier) | merged | {"earlier": ()}
        del overrides["until"]
        settings = structs.replace(settings, **overrides)
        yield earlier.until, settings


def _given(section: Struct | None) -> dict[str, Any]:
    values = asdict(section) if section else {}
    return {name: value for name, value in values.items() if value is not UNSET}


def _check_path(entity: Entity, place: Place, document: Document) -> None:
    if not entity.path:
        document.report((*place, "path"), "needs a pattern, such as sales/{date}.csv")
    for pattern in entity.patterns:
        if problem := pattern.problem():
            document.report((*place, "path"), problem)
    if entity.complete_on is None:
        return
    if not entity.complete_on or "/" in entity.complete_on:
        document.report((*place, "complete_on"), "must be a file name, such as _SUCCESS")
    if any(PathPattern(folder_of(each.text)).fields != each.fields for each in entity.patterns):
        document.report((*place, "complete_on"), "needs the date and time in the parts' folder")


def _check_columns(entity: Entity, place: Place, document: Document) -> None:
    if not 0 < len(entity.outputs) <= MAX_COLUMNS:
        document.report((*place, "columns"), f"needs between 1 and {MAX_COLUMNS} columns")
    headers: dict[str, str] = {}
    for field in entity.fields:
        here = (*place, "columns", field.name)
        for header in (field.name, *field.aliases):
            if (other := headers.setdefault(header_form(header), field.name)) != field.name:
                document.report(here, f"the header {header!r} also matches column {other!r}")
        if field.format and field.type.kind not in ("date", "timestamp"):
            document.report(here, "`format` applies to date and timestamp columns only")
    for check in entity.checks:
        if check.relationship and check.action == "set_aside":
            document.report(
                (*place, "checks"),
                "an entity's relationship check can warn or fail; to set rows aside, put it on a "
                "model, which is evaluated again when the missing row arrives late",
            )


def _check_history(entity: Entity, has_key: bool, place: Place, document: Document) -> None:
    kinds = {output.name: output.type.kind for output in entity.outputs}
    if entity.history == "append":
        for setting in ("effective_at", "deleted_when", "untracked"):
            if getattr(entity, setting):
                document.report((*place, setting), "has no meaning with `history: append`")
                break
        if entity.load == "full":
            document.report((*place, "load"), "`full` needs a history other than `append`")
    elif not has_key:
        document.report(place, "needs `key`, unless `history` is `append`")
    if len(entity.key) > MAX_KEY_COLUMNS:
        document.report((*place, "key"), f"may have at most {MAX_KEY_COLUMNS} columns")
    if entity.effective_at:
        if entity.load == "full":
            document.report((*place, "effective_at"), "cannot be combined with `load: full`")
        if kinds[entity.effective_at] not in ("date", "timestamp"):
            document.report((*place, "effective_at"), "must name a date or timestamp column")
    for column in set(entity.key) & set(entity.untracked):
        message = f"{column!r} cannot also be in `untracked`, `effective_at` or `deleted_when`"
        document.report((*place, "key"), message)


def _check_csv(entity: Entity, place: Place, document: Document) -> None:
    try:
        codecs.lookup(entity.csv.encoding)
    except LookupError:
        message = f"unknown encoding {entity.csv.encoding!r}; try utf-8, utf-16 or cp1252"
        document.report((*place, "encoding"), message)
    if entity.csv.delimiter is not None and len(entity.csv.delimiter) != 1:
        document.report((*place, "delimiter"), 'must be one character; a tab is "\\t"')
