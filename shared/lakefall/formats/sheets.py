"""Chooses a workbook's sheets, and reads them as one delivery."""

from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import partial
from itertools import chain

from lakefall.core.errors import Refusal
from lakefall.formats.footer import Footer
from lakefall.formats.headers import Layout, best_header, find_layout, listed, stage_rows
from lakefall.formats.original import Original
from lakefall.formats.scratch import Scratch
from lakefall.formats.source import Record, Source
from lakefall.formats.tally import erased_rows
from lakefall.formats.workbook import Book
from lakefall.settings.project import Entity


def read_workbook(entity: Entity, original: Original, scratch: Scratch) -> Source:
    book = Book(original)
    sheets = choose_sheets(entity, book, original)
    if sheets[1:] and not entity.sheet:
        raise original.refusal(
            f"the sheets {listed(sheets)} all fit the columns; "
            "set `sheet` to the one to read, or to a pattern such as '*' to read them as one"
        )
    return read_sheets(entity, book, sheets, original, scratch)


def choose_sheets(entity: Entity, book: Book, original: Original) -> list[str]:
    """Those that `sheet` names. Without it, all that could be the one that is meant."""
    if entity.sheet:
        named = [name for name, state in book.states.items() if is_named(entity, name, state)]
        if not named:
            raise original.refusal(f"has no sheet that `sheet` names; it has {listed(book.states)}")
        return [name for name in named if book.head(name)] or named[:1]
    sheets = book.sheets
    if len(sheets) == 1 and entity.csv.header:
        return sheets
    if fitting := {
        name: layout for name in sheets if (layout := _fit(entity, book, name, original))
    }:
        filled = [name for name in fitting if book.head(name)[-1].line > fitting[name].line]
        return filled or [*fitting][:1]
    if entity.csv.header:
        return [max(sheets, key=lambda name: best_header(entity, book.head(name))[0])]
    # With no header, a purge may have left nothing of the sheet that is meant.
    empty = [
        name for name, state in book.states.items() if state == "visible" and not book.head(name)
    ]
    return (empty if empty and erased_rows(original) else sheets)[:1]


def is_named(entity: Entity, sheet: str, state: str) -> bool:
    """A hidden sheet is read only by its own name."""
    name, patterns = sheet.casefold(), [each.casefold() for each in entity.sheet]
    return name in patterns or (state == "visible" and any(fnmatchcase(name, p) for p in patterns))


def _fit(entity: Entity, book: Book, sheet: str, original: Original) -> Layout | None:
    """The sheet's layout, if it has every column that is needed."""
    head = book.head(sheet)
    try:
        layout = find_layout(entity, head, original)
    except Refusal:
        return None
    needed = [layout.positions[field.name] for field in entity.fields if not field.optional]
    wide = any(len(row.cells) > max(needed, default=0) for row in head)
    return layout if wide else None


def sheet_footer(entity: Entity) -> Footer[Record]:
    return Footer(entity, lambda row: (",".join(row.cells), row.cells))


def sheet_layout(entity: Entity, book: Book, sheet: str, original: Original) -> Layout:
    head = list(chain.from_iterable(sheet_footer(entity).cut([book.head(sheet)])))
    return find_layout(entity, head, original)


def read_sheets(
    entity: Entity, book: Book, sheets: Sequence[str], original: Original, scratch: Scratch
) -> Source:
    """Each sheet has a header and a footer of its own."""
    tables, trailers = [], []
    for sheet in sheets:
        within = replace(original, sheets=(sheet,)) if sheets[1:] else original
        layout, footer = sheet_layout(entity, book, sheet, within), sheet_footer(entity)
        floats = {layout.positions.get(f.name) for f in entity.fields if f.type.kind == "float"}
        rows = footer.cut([row] for row in book.rows(sheet, floats, len(layout.names)))
        tables.append((layout, chain.from_iterable(rows)))
        trailers.append(partial(footer.stated_rows, within))

    def stated_rows() -> int | None:
        counts = [count for trailer in trailers if (count := trailer()) is not None]
        return sum(counts) if counts else None

    several = tuple(sheets) if sheets[1:] else ()
    source = stage_rows(tables, replace(original, sheets=several), scratch)
    return replace(source, aligned=True, stated_rows=stated_rows, sheets=several)
