"""Finds the header among a file's first rows, and matches it to the declared columns."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from lakefall.formats import limits
from lakefall.formats.original import Original
from lakefall.formats.scratch import Scratch
from lakefall.formats.source import Record, Source, stage
from lakefall.formats.tally import erased_rows
from lakefall.settings.entities import header_form
from lakefall.settings.project import Entity

# An old DOS program ends its file with Ctrl-Z.
BLANKS = " \t\r\n\xa0\x1a"
REPEATED_HEADER = "the row repeats the header"
_ABOVE_HEADER = "the row looks like data, but is above the header"
_FORMS = dict.fromkeys(("int", "decimal", "float"), r"[-+]?[9., ]+") | dict.fromkeys(
    ("date", "timestamp"), r".*9.+9.*"
)


@dataclass(frozen=True)
class Layout:
    """Where the columns of a table of rows are. `line` is the header's, or 0 if there is none.

    `strays` are the lines above the header that are no titles, and so are bad rows.
    """

    line: int
    names: Sequence[str]
    positions: dict[str, int]
    strays: Sequence[Record] = ()

    @cached_property
    def named_width(self) -> int:
        return filled_width(self.names)

    @cached_property
    def repeatable(self) -> list[str]:
        """The header's cells, if a row that repeats them is sure to be no data."""
        if not self.line or self.named_width < 2:
            return []
        return [_unmarked(self.names[0]), *self.names[1 : self.named_width]]

    def fault(self, cells: Sequence[str]) -> str | None:
        """Why a row does not fit. It may leave out unnamed columns at the end."""
        named = self.named_width
        if not named <= len(cells) <= len(self.names) or filled_width(cells) > named:
            return f"the row has {len(cells)} fields where {named} are expected"
        if self.repeatable and [_unmarked(cells[0]), *cells[1:named]] == self.repeatable:
            return REPEATED_HEADER
        return None

    def cells(self, cell: str) -> dict[str, str]:
        """`cell` is the SQL of the cell at position `{}`, counted from 1."""
        return {name: cell.format(index + 1) for name, index in self.positions.items()}

    def extras(self, relation: str, cell: str, scratch: Scratch) -> list[str]:
        """The undeclared columns, without those that have neither name nor values."""
        extras = []
        for index, name in enumerate(self.names[: self.named_width]):
            filled = f"SELECT 1 FROM {relation} WHERE trim({cell.format(index + 1)}) <> '' LIMIT 1"
            if index not in self.positions.values() and (
                name.strip() or scratch.bench.rows(filled)
            ):
                extras.append(name.strip() or f"column {index + 1}")
        return extras


def _unmarked(cell: str) -> str:
    """Where files were joined, a byte order mark precedes the header, and hides its quotes."""
    return cell.strip('\ufeff"')


def filled_width(cells: Sequence[str]) -> int:
    width = len(cells)
    while width and not cells[width - 1].strip(BLANKS):
        width -= 1
    return width


def spellings(entity: Entity) -> dict[str, str]:
    """The declared column that each form of header stands for."""
    return {
        header_form(spelling): field.name
        for field in entity.fields
        for spelling in (field.name, *field.aliases)
    }


def best_header(entity: Entity, rows: Sequence[Record]) -> tuple[int, Record]:
    """The first row with all needed columns, or else with the most; and how many it has."""
    known = spellings(entity)
    needed = {field.name for field in entity.fields if not field.optional}
    best = (0, rows[0])
    for row in rows[: limits.TITLE_LINES + 1]:
        forms = map(header_form, row.cells[: limits.COLUMNS])
        found = {known[form] for form in forms if form in known}
        if len(found) > best[0]:
            best = (len(found), row)
        # One name alone may be a title.
        if found >= needed and len(found) > 1:
            return len(found), row
    return best


def find_layout(entity: Entity, rows: Sequence[Record], original: Original) -> Layout:
    """`rows` are the file's first ones, without the blank."""
    if not entity.csv.header:
        return _by_position(entity, rows)
    if not rows:
        raise original.refusal("has no header and no rows")
    header = best_header(entity, rows)[1]
    names = list(header.cells)
    advice = "; if the file has no header, set `csv.header` to false"
    positions = match(entity, names, original, header.line, advice)
    below = [row for row in rows if row.line > header.line]
    widths = {(len(row.cells), filled_width(row.cells)) for row in below}
    # Some programs end every row with a delimiter, but not the header.
    if len({width for width, _ in widths}) == 1 and max(widths)[1] <= len(names):
        names += [""] * (max(widths)[0] - len(names))
    above = [row for row in rows if row.line < header.line]
    strays = [
        Record(row.line, row.cells, _ABOVE_HEADER)
        for row in above
        if _is_like(row, below or _other_rows(entity, row, above, positions, original), positions)
    ]
    return Layout(header.line, names, positions, strays)


def _other_rows(
    entity: Entity, row: Record, above: Sequence[Record], positions: dict[str, int], file: Original
) -> list[Record]:
    """What may be data when nothing is below the header, as when a sort has put the header last."""
    typed = [
        (_form(row, positions[field.name]), _FORMS[field.type.kind])
        for field in entity.fields
        if field.name in positions and field.type.kind in _FORMS
    ]
    if any(form and not re.fullmatch(fit, form) for form, fit in typed) or erased_rows(file):
        return []
    # A number or a date in its column is evidence enough. Text needs another row like it.
    return [other for other in above if other is not row or any(form for form, _ in typed)]


def _is_like(row: Record, others: Sequence[Record], positions: dict[str, int]) -> bool:
    """Whether most of the columns, and at least two, are spelled as in other rows."""
    alike = sum(
        bool(form := _form(row, index)) and any(form == _form(other, index) for other in others)
        for index in positions.values()
    )
    return alike >= 2 and alike > len(positions) / 2


def _form(row: Record, index: int) -> str:
    """A cell with each run of digits, of capitals and of small letters as one sign: Aa-9.9."""
    cell = row.cells[index].strip(BLANKS)[:100] if index < len(row.cells) else ""
    signs = (
        "9" if c.isdigit() else "A" if c.isupper() else "a" if c.isalpha() else c for c in cell
    )
    return re.sub(r"(.)\1+", r"\1", "".join(signs))


def _by_position(entity: Entity, rows: Sequence[Record]) -> Layout:
    needed = max((n for n, field in enumerate(entity.fields, 1) if not field.optional), default=1)
    usual = Counter(len(row.cells) for row in rows).most_common(1)
    width = max(usual[0][0] if usual else 0, needed)
    filled = max((filled_width(row.cells) for row in rows), default=0)
    names = [field.name for field in entity.fields[:width]]
    positions = {name: index for index, name in enumerate(names)}
    names += [f"column {n}" if n <= filled else "" for n in range(len(names) + 1, width + 1)]
    return Layout(0, names, positions)


def match(
    entity: Entity,
    names: Sequence[str],
    original: Original,
    line: int | None = None,
    advice: str = "",
) -> dict[str, int]:
    """The position of each declared column. `advice` is for a file that has none of them."""
    if len(names) > limits.COLUMNS:
        raise original.refusal(limits.MANY_COLUMNS, line)
    known = spellings(entity)
    positions: dict[str, int] = {}
    for index, name in enumerate(names):
        column = known.get(header_form(name))
        if column and (first := positions.setdefault(column, index)) != index:
            reason = f"both {names[first]!r} and {name!r} stand for column {column!r}"
            raise original.refusal(f"{reason}; remove one, or change its `aliases`", line)
    missing = [f.name for f in entity.fields if f.name not in positions and not f.optional]
    if missing or not positions:
        raise original.refusal(
            f"column {listed(missing or known.values())} is missing; the file has {listed(names)}. "
            f"Give the column `aliases`, or make it `optional`{'' if positions else advice}",
            line,
        )
    return positions


def listed(names: Iterable[str], most: int = 30) -> str:
    shown = [repr(name[:128]) for name in names]
    return ", ".join(shown[:most]) + (f" and {len(shown) - most} more" if shown[most:] else "")


def stage_rows(
    tables: Sequence[tuple[Layout, Iterable[Record]]], original: Original, scratch: Scratch
) -> Source:
    """The source for rows that were parsed one by one: of a text, or of each of some sheets."""
    batches = (
        [Record(row.line + number * limits.SHEET_ROWS, row.cells, row.fault) if number else row]
        for number, (layout, rows) in enumerate(tables)
        for row in _judged(rows, layout)
    )
    relation = stage(batches, "VARCHAR[]", original, scratch)
    layouts = [layout for layout, _ in tables]
    table = f"((line - 1) // {limits.SHEET_ROWS} + 1)" if layouts[1:] else "1"

    def cell(name: str) -> str:
        places = [str(each.positions.get(name, -1) + 1) for each in layouts]
        place = f"[{', '.join(places)}][{table}]" if places[1:] else places[0]
        return f"nullif(cells[{place}], '')"  # A list has NULL in place 0.

    extras = (
        name
        for number, layout in enumerate(layouts, 1)
        for name in layout.extras(
            f"(FROM {relation} WHERE {table} = {number})", "cells[{}]", scratch
        )
    )
    return Source(
        relation,
        {name: cell(name) for layout in layouts for name in layout.positions},
        list(dict.fromkeys(extras)),
        line="line",
        fault="fault",
        remains="CASE WHEN fault IS NOT NULL THEN cells END",
        label="list_filter(cells, lambda cell: cell <> '')[1]",
        leading=[name for n, (name, at) in enumerate(layouts[0].positions.items()) if n == at],
    )


def _judged(rows: Iterable[Record], layout: Layout) -> Iterator[Record]:
    yield from layout.strays
    for row in rows:
        if row.line > layout.line:
            row.fault = row.fault or layout.fault(row.cells)
            yield row
