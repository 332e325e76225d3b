"""`earlier`: the settings by which an entity's files up to a date are read."""

from collections.abc import Iterator
from datetime import date
from typing import Any

from msgspec import UNSET, Struct
from msgspec.structs import asdict, replace

from lakefall.settings.document import Document, Place
from lakefall.settings.shape import ColumnSettings, EntitySettings


def eras(
    settings: EntitySettings, place: Place, document: Document
) -> Iterator[tuple[date, EntitySettings]]:
    """The settings up to each `until`, latest first. An entry applies on top of the later ones."""
    entries = sorted(enumerate(settings.earlier), key=lambda entry: entry[1].until, reverse=True)
    untils = [earlier.until for _, earlier in entries]
    for index, earlier in entries:
        here = (*place, "earlier", index)
        if untils.count(earlier.until) > 1:
            document.report((*here, "until"), "is given twice; join the two entries")
        document.require((*here, "columns"), "column", earlier.columns, settings.columns)
        columns = {
            name: replace(_spelled_out(column), **_given(earlier.columns.get(name)))
            for name, column in settings.columns.items()
        }
        merged = {"columns": columns, "csv": replace(settings.csv, **_given(earlier.csv))}
        overrides = _given(earlier) | merged | {"earlier": ()}
        del overrides["until"]
        settings = replace(settings, **overrides)
        yield earlier.until, settings


def _spelled_out(column: str | ColumnSettings) -> ColumnSettings:
    return ColumnSettings(type=column) if isinstance(column, str) else column


def _given(section: Struct | None) -> dict[str, Any]:
    values = asdict(section) if section else {}
    return {name: value for name, value in values.items() if value is not UNSET}
