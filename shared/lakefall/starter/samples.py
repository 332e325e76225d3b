"""Reads a sample file with nothing declared: every column that it has, as text."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from lakefall.intake.reading import limits
from lakefall.intake.reading.delimited import read_head
from lakefall.intake.reading.headers import filled_width
from lakefall.intake.reading.json_text import batches
from lakefall.intake.reading.original import Original
from lakefall.intake.reading.parquet import describe, locate
from lakefall.intake.reading.scratch import open_scratch
from lakefall.intake.reading.source import Record
from lakefall.intake.reading.typed_copy import copy_typed
from lakefall.settings.entities import MAX_COLUMNS, header_form
from lakefall.settings.project import Entity, Field, Output
from lakefall.settings.shape import Csv
from lakefall.settings.types import TEXT
from lakefall.storage.folder import Folder

_VALUE = re.compile(r"[-+]?\d[\d.,:/ T-]*")


@dataclass(frozen=True)
class Header:
    """`native` has the engine's type of each column, for a format that has types."""

    names: Sequence[str]
    present: bool = True
    native: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Sample:
    """`rows` is a Parquet file, whose column `c0` is the header's first, and so on."""

    original: Original
    header: Header
    rows: Path
    first_bad_line: int | None


def read_sample(folder: Path, path: str, encoding: str, rows: Path) -> Sample:
    """Raises `Refusal` if no settings could read the file."""
    original = Original(path, Folder(folder), path)
    header = _header(original, encoding)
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
    )
    reading = copy_typed(entity, original, Folder(rows.parent), rows.name)
    return Sample(original, header, rows, next((each.line for each in reading.findings), None))


def _header(original: Original, encoding: str) -> Header:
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
            from lakefall.intake.reading.workbook import Book

            book = Book(original)
            return _among(book.head(book.sheets[0]))
    head = read_head(original, encoding, None)
    return _among(max(map(head.rows, head.delimiters), key=_regularity))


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
    cells = next(row.cells for row in rows if filled_width(row.cells) >= usual)
    numbers = [cell for cell in cells if _VALUE.fullmatch(cell.strip())]
    if numbers and (numbers[0] == cells[0] or not all(len(each) == 4 for each in numbers)):
        return Header([f"column_{n + 1}" for n in range(max(usual, len(cells)))], present=False)
    return Header(_distinct(cells))


def _distinct(names: Sequence[str]) -> list[str]:
    return list({header_form(name): name.strip() for name in names if name.strip()}.values())
