"""Reads a sample file with nothing declared: every column that it has, as text."""

import codecs
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from lakefall.core.columns import TEXT
from lakefall.core.errors import Refusal
from lakefall.formats import limits, values
from lakefall.formats.delimited import read_head
from lakefall.formats.headers import filled_width
from lakefall.formats.json_text import batches
from lakefall.formats.original import Original
from lakefall.formats.parquet import describe, locate
from lakefall.formats.scratch import open_scratch
from lakefall.formats.source import Record
from lakefall.formats.typed_copy import copy_typed
from lakefall.settings.entities import MAX_COLUMNS, header_form
from lakefall.settings.project import Entity, Field, Output
from lakefall.settings.shape import Csv
from lakefall.storage.folder import Folder

_VALUE = re.compile(r"[-+]?\d[\d.,:/ T-]*")
_YEAR = re.compile(r"(19|20)\d\d")
_NO_NAME = re.compile(rf"{values.UUID}|true|false|\S+@\S+\.\w+")
# A sample that ends in a total is studied without it, and one that has it elsewhere, with it.
_FOOTERS = (r"(?i)\W*((grand|sub)\W?)?(tota\w+|sum|summe|gesamt)\b.*", "none")


@dataclass(frozen=True)
class Header:
    """`native` has the engine's type of each column, for a format that has types.

    Of a workbook, `sheets` are those that have this header, and `other_sheets` have another.
    """

    names: Sequence[str]
    present: bool = True
    native: dict[str, str] = field(default_factory=dict)
    sheets: tuple[str, ...] = ()
    other_sheets: tuple[str, ...] = ()


@dataclass(frozen=True)
class Sample:
    """`rows` is a Parquet file, whose column `c0` is the header's first, and so on."""

    original: Original
    header: Header
    rows: Path
    encoding: str


def is_plainly_utf8(original: Original) -> bool:
    """Text in another encoding is next to never valid UTF-8, once it goes beyond ASCII."""
    decoder, is_ascii = codecs.getincrementaldecoder("utf-8")(), True
    try:
        with original.unpacked() as stream:
            for block in iter(partial(stream.read, limits.MB), b""):
                is_ascii = decoder.decode(block).isascii() and is_ascii
    except (UnicodeError, Refusal):
        return False
    return not is_ascii


def read_sample(original: Original, header: Header, encoding: str, rows: Path) -> Sample:
    """Raises `Refusal` if no settings could read the file."""
    if not 0 < len(header.names) <= MAX_COLUMNS:
        raise original.refusal(f"has {len(header.names)} columns; a table has 1 to {MAX_COLUMNS}")
    entity = Entity(
        name="sample",
        path=("*",),
        columns={},
        fields=tuple(Field(name, TEXT) for name in header.names),
        outputs=tuple(Output(f"c{n}", TEXT, name) for n, name in enumerate(header.names)),
        history="append",
        bad_rows="100%",
        csv=Csv(encoding=encoding, header=header.present),
        sheet=header.sheets,
    )
    footers = iter(_FOOTERS)
    while True:
        try:
            copy_typed(entity, original, Folder(rows.parent), rows.name)
            return Sample(original, header, rows, encoding)
        except Refusal as refusal:
            if "`footer`" not in str(refusal) or (footer := next(footers, None)) is None:
                raise
            entity = replace(entity, footer=footer)


def numbered_names(width: int) -> list[str]:
    return [f"column_{n + 1}" for n in range(width)]


def read_header(original: Original, encoding: str) -> Header:
    match original.format:
        case "parquet":
            with open_scratch(original, None) as scratch:
                native = describe(locate(original, scratch), original, scratch)
            return Header(list(native), native=native)
        case "json":
            keys: dict[str, None] = {}
            for _, found in batches(original):
                keys.update(found)
                if len(keys) > limits.COLUMNS:
                    break
            return Header(_distinct(list(keys)))
        case "workbook":
            from lakefall.formats.workbook import Book

            book = Book(original)
            return _of_fullest({sheet: book.head(sheet) for sheet in book.sheets})
    head = read_head(original, encoding, None)
    return _among(max(map(head.rows, head.delimiters), key=_regularity))


def _of_fullest(heads: dict[str, list[Record]]) -> Header:
    """Sheets with the same header are studied as one, since a key must hold if all are read."""
    headers = {sheet: _among(rows) for sheet, rows in heads.items()}
    header = headers[max(heads, key=lambda sheet: sum(len(row.cells) for row in heads[sheet]))]
    alike = tuple(sheet for sheet in heads if set(headers[sheet].names) == set(header.names))
    others = tuple(sheet for sheet in heads if sheet not in alike)
    return Header(header.names, header.present, sheets=alike, other_sheets=others)


def _regularity(rows: list[Record]) -> tuple[bool, int, int]:
    """The right delimiter splits most rows, and all of those alike."""
    widths = Counter(len(row.cells) for row in rows if not row.fault)
    width, times = widths.most_common(1)[0] if widths else (0, 0)
    return (width > 1, times, width)


def _among(rows: list[Record]) -> Header:
    """The header is the first row that is about as full as the usual one; titles are shorter."""
    if not rows:
        return Header(())
    usual = Counter(filled_width(row.cells) for row in reversed(rows)).most_common(1)[0][0]
    first, *below = [row.cells for row in rows if filled_width(row.cells) >= usual]
    if _is_data(first, [cells for cells in below if cells != first]):
        return Header(numbered_names(max(usual, len(first))), present=False)
    return Header(_distinct(first))


def _is_data(cells: Sequence[str], below: Sequence[Sequence[str]]) -> bool:
    """A row of data that is taken for the header would be lost."""
    for index, cell in enumerate(map(str.strip, cells)):
        under = {row[index].strip() for row in below if index < len(row)} - {""}
        # A year may head a column, unless that is the first or a column of years.
        heads = index and _YEAR.fullmatch(cell) and not (under and all(map(_YEAR.fullmatch, under)))
        if cell in under or _NO_NAME.fullmatch(cell) or (_VALUE.fullmatch(cell) and not heads):
            return True
    return False


def _distinct(names: Sequence[str]) -> list[str]:
    return list({header_form(name): name.strip() for name in names if name.strip()}.values())
