"""Delimited text.

Python's `csv` module defines how it reads, and knows the line of each row. DuckDB is much
faster, and gets the files on which the two agree.
"""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice

from lakefall.formats import limits
from lakefall.formats.footer import Footer, has_footer
from lakefall.formats.headers import Layout, best_header, filled_width, find_layout, stage_rows
from lakefall.formats.original import Original, Text
from lakefall.formats.quick_scan import quick_source
from lakefall.formats.scratch import Scratch
from lakefall.formats.source import Record, Source
from lakefall.settings.project import Entity

DELIMITERS = ",;\t|"
_ADVICE = "set `csv.encoding` to the file's encoding, such as cp1252 or utf-16"
_DECLARED_DELIMITER = re.compile(r'"?sep=(.)"?\r?\n?', re.IGNORECASE)
_QUOTED = re.compile(r'"[^"]*"')
_UTF8_MARK_MISREAD = "\xef\xbb\xbf"
_OTHER_FORMATS = {
    b"PK\x03\x04": "a zip archive or a workbook",
    b"PAR1\x15": "Parquet",
    b"\x1f\x8b\x08": "gzip",
    b"\xd0\xcf\x11\xe0": "an .xls workbook, which must be saved as .xlsx",
}

csv.field_size_limit(max(csv.field_size_limit(), limits.ROW_BYTES))


@dataclass(frozen=True)
class Dialect:
    """In a `spaced` file, the spaces after a delimiter are part of it."""

    delimiter: str
    spaced: bool = False

    def cells(self, line: str) -> list[str]:
        """Of one line, whatever is wrong with its quotes."""
        with suppress(csv.Error):
            return next(csv.reader([line], delimiter=self.delimiter, skipinitialspace=self.spaced))
        return line.rstrip("\r\n").split(self.delimiter)

    def footer(self, entity: Entity) -> Footer[str]:
        return Footer(entity, lambda line: (line, self.cells(line)))


@dataclass(frozen=True)
class Head:
    """The start of a file. Rows are sought after its first `skip` lines."""

    lines: list[str]
    skip: int
    delimiters: str

    def rows(self, delimiter: str, spaced: bool = False) -> list[Record]:
        """Leniently, because titles keep no rules and the last row may be cut off."""
        rows = (row for row, _ in split(self.lines, Dialect(delimiter, spaced), self.skip))
        return [row for row in rows if row.fault or filled_width(row.cells)]


def read_delimited(entity: Entity, original: Original, scratch: Scratch, careful: bool) -> Source:
    dialect, layout, header_end = survey(entity, original)
    footer = dialect.footer(entity)
    with open_text(original, entity.csv.encoding) as text:
        skipped = list(islice(text, header_end))
        body = footer.cut(line_batches(text))
        if careful:
            lines = chain(skipped, chain.from_iterable(body) if has_footer(entity) else text)
            rows = _whole_rows(split(lines, dialect, header_end), original)
            source = stage_rows([(layout, rows)], original, scratch)
        else:
            whole = text.is_utf8 and not has_footer(entity) and not dialect.spaced
            in_place = whole and len(skipped) == 1 and '"' not in skipped[0]
            blocks = map("".join, body) if has_footer(entity) else text.blocks()
            location = scratch.location_of(original) if in_place else None
            source = quick_source(
                blocks, location, dialect.delimiter, dialect.spaced, layout, scratch
            )
    return replace(source, delimited=True, stated_rows=partial(footer.stated_rows, original))


def line_batches(text: Text) -> Iterator[list[str]]:
    return (list(io.StringIO(block, newline="")) for block in text.blocks())


def open_text(original: Original, encoding: str) -> AbstractContextManager[Text]:
    return original.text(encoding, _ADVICE)


def read_head(original: Original, encoding: str, delimiter: str | None) -> Head:
    with original.unpacked() as stream:
        start = stream.read(8)
    for mark, kind in _OTHER_FORMATS.items():
        if start.startswith(mark):
            raise original.refusal(f"is named as delimited text, but is {kind}")
    lines: list[str] = []
    size = 0
    with open_text(original, encoding) as text:
        for line in text:
            lines.append(line)
            size += len(line)
            if size > limits.MB or (len(lines) > 2 * limits.TITLE_LINES and line.strip()):
                break
    first = lines[0] if lines else ""
    if "\0" in first or first.startswith(_UTF8_MARK_MISREAD):
        raise original.refusal(f"is not {encoding} text; {_ADVICE}", 1)
    if declared := _DECLARED_DELIMITER.fullmatch(first):
        return Head(lines, 1, delimiter or declared[1])
    return Head(lines, 0, delimiter or DELIMITERS)


def survey(entity: Entity, original: Original) -> tuple[Dialect, Layout, int]:
    """The dialect, the layout, and the last line before the rows."""
    head = read_head(original, entity.csv.encoding, entity.csv.delimiter)
    sample = "".join(head.lines)
    delimiters = [head.delimiters[0], *(each for each in head.delimiters[1:] if each in sample)]
    rows = dict(_try_delimiter(entity, head, each) for each in delimiters)
    fits = {each: _fit(entity, rows[each]) for each in rows}
    dialect = max(fits, key=fits.__getitem__)
    tied = [*fits.values()].count(fits[dialect]) > 1
    if tied and not entity.csv.header and fits[dialect][0] and len(entity.fields) > 1:
        raise original.refusal("more than one delimiter fits the rows; set `csv.delimiter`", 1)
    layout = find_layout(entity, rows[dialect], original)
    ends = (end for row, end in split(head.lines, dialect, head.skip) if row.line == layout.line)
    return dialect, layout, next(ends) if layout.line else head.skip


def _try_delimiter(entity: Entity, head: Head, delimiter: str) -> tuple[Dialect, list[Record]]:
    """The header tells whether the file is spaced. Without one, all of the first rows do."""
    footer = Dialect(delimiter).footer(entity)
    head = replace(head, lines=list(chain.from_iterable(footer.cut([head.lines]))))
    if delimiter != " " and any(f"{delimiter} " in line for line in head.lines):
        rows = head.rows(delimiter, spaced=True)
        telling = [best_header(entity, rows)[1]] if entity.csv.header and rows else rows
        lines = (head.lines[row.line - 1].rstrip("\r\n") for row in telling)
        text = "\n".join(_QUOTED.sub("x", line) for line in lines)
        if f"{delimiter} " in text and not re.search(rf"{re.escape(delimiter)}[^ \n]", text):
            return Dialect(delimiter, spaced=True), rows
    return Dialect(delimiter), head.rows(delimiter)


def _fit(entity: Entity, rows: list[Record]) -> tuple[int, int]:
    """Sorts higher for the better delimiter."""
    if not rows:
        return (0, 0)
    if entity.csv.header:
        matches, header = best_header(entity, rows)
        return (matches, len(header.cells))
    widths = [len(row.cells) for row in rows]
    return (widths.count(len(entity.fields)), min(widths))


def split(lines: Iterable[str], dialect: Dialect, skip: int) -> Iterator[tuple[Record, int]]:
    """Each row after `skip` lines, with its last line. One with wrong quotes has a fault."""
    last = ""

    def remembered() -> Iterator[str]:
        nonlocal last
        for text in islice(lines, skip, None):
            last = text
            yield text

    reader = csv.reader(
        remembered(), delimiter=dialect.delimiter, skipinitialspace=dialect.spaced, strict=True
    )
    while True:
        line = skip + reader.line_num + 1
        try:
            row = Record(line, next(reader))
        except StopIteration:
            return
        except csv.Error as error:
            row = Record(line, dialect.cells(last), _explain(error))
        yield row, skip + reader.line_num


def _explain(error: csv.Error) -> str:
    if "field limit" in str(error):
        return f"a quote is never closed, or {limits.LONG_ROW}"
    if "end of data" in str(error):
        return "a quote is never closed; the file may be cut short"
    return "text follows a closing quote; a quote inside a quoted field must be doubled"


def _whole_rows(rows: Iterable[tuple[Record, int]], original: Original) -> Iterator[Record]:
    for row, end in rows:
        # Wrong quotes that span lines leave no way to tell where the next row starts.
        if row.fault and (end > row.line or "never closed" in row.fault):
            raise original.refusal(row.fault, row.line)
        if filled_width(row.cells):
            yield row
