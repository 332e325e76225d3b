"""Excel workbooks: the one format that is read whole."""

import io
import warnings
import zipfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from datetime import datetime, time
from itertools import islice
from typing import Any

import openpyxl

from lakefall.core.errors import LakefallError
from lakefall.formats import limits
from lakefall.formats.headers import filled_width
from lakefall.formats.original import Original
from lakefall.formats.source import Record

_UNCALCULATED = "a formula has no saved result; open the workbook in a spreadsheet and save it"

# About styles and extensions that it skips, none of which hold values.
warnings.filterwarnings("ignore", module="openpyxl")


class Book:
    def __init__(self, original: Original) -> None:
        self._original = original
        with original.unpacked() as stream:
            self.content = stream.read(limits.WORKBOOK_BYTES + 1)
        if len(self.content) > limits.WORKBOOK_BYTES:
            raise original.refusal(limits.past("holds", limits.WORKBOOK_BYTES))
        with self._parsing(), zipfile.ZipFile(io.BytesIO(self.content)) as archive:
            if sum(part.file_size for part in archive.infolist()) > limits.WORKBOOK_UNPACKED_BYTES:
                raise original.refusal(limits.past("unpacks to", limits.WORKBOOK_UNPACKED_BYTES))
        self._values = self._load(read_only=True, data_only=True)

    def _load(self, **options: bool) -> Any:
        with self._parsing():
            return openpyxl.load_workbook(io.BytesIO(self.content), keep_links=False, **options)

    @property
    def states(self) -> dict[str, str]:
        """Each sheet, and whether it is `visible`, `hidden` or `veryHidden`."""
        return {each.title: each.sheet_state for each in self._values.worksheets}

    @property
    def sheets(self) -> list[str]:
        """Those that are visible and not empty."""
        visible = [name for name, state in self.states.items() if state == "visible"]
        if filled := [name for name in visible if next(self.rows(name), None)] or visible[:1]:
            return filled
        raise self._original.refusal("has no visible sheet")

    def head(self, sheet: str) -> list[Record]:
        return list(islice(self.rows(sheet), 2 * limits.TITLE_LINES))

    def rows(
        self, sheet: str, floats: Collection[int | None] = (), width: int = 0
    ) -> Iterator[Record]:
        """Rows that are not blank, at least `width` wide. Columns in `floats` keep all digits."""
        with self._parsing():
            for number, row, uncalculated in self.numbered(sheet):
                cells = [_text(cell, index in floats) for index, cell in enumerate(row)]
                filled = filled_width(cells)
                if filled or uncalculated:
                    fault = _UNCALCULATED if uncalculated else None
                    yield Record(number, (cells + [""] * width)[: max(filled, width)], fault)

    def numbered(self, sheet: str) -> Iterator[tuple[int, Any, list[int]]]:
        """Each row's number and cells, and where it has formulas with no saved result."""
        formulas = enumerate(self._formulas(sheet), 1)
        with self._parsing():
            for number, row in enumerate(_cells(self._values[sheet]), 1):
                if unsaved := [index for index, cell in enumerate(row) if _may_be_formula(cell)]:
                    written = next(found for at, found in formulas if at == number)
                    unsaved = [index for index in unsaved if written[index].data_type == "f"]
                yield number, row, unsaved

    def _formulas(self, sheet: str) -> Iterator[Any]:
        yield from _cells(self._load(read_only=True)[sheet])

    @contextmanager
    def _parsing(self) -> Iterator[None]:
        """A damaged workbook makes openpyxl fail in every way. No storage is touched meanwhile."""
        try:
            yield
        except (LakefallError, MemoryError):
            raise
        except Exception as error:
            reason = "is damaged, has a password, or is no .xlsx workbook"
            raise self._original.refusal(f"{reason} ({str(error)[:100]})") from None


def _cells(sheet: Any) -> Iterator[Any]:
    sheet.reset_dimensions()  # Some programs state a size that leaves rows out.
    for number, row in enumerate(sheet.iter_rows()):
        if number == limits.SHEET_ROWS:
            raise ValueError("it has more rows than a sheet can")
        yield row


def _may_be_formula(cell: Any) -> bool:
    """Without its saved result, a formula looks like a cell that has only a style."""
    return cell.value is None and cell.data_type == "n" and hasattr(cell, "row")


def _text(cell: Any, all_digits: bool) -> str:
    """What the cell shows at its full precision, which for a spreadsheet is 15 digits."""
    match value := cell.value:
        case None:
            return ""
        case bool():
            return str(value).upper()
        case int() if set(cell.number_format) == {"0"}:
            return str(value).zfill(len(cell.number_format))
        case float() if not all_digits and value.is_integer() and 1e15 <= abs(value) <= 2**53:
            return str(int(value))  # An id of 16 digits, which 15 would turn into another.
        case float() if not all_digits:
            return f"{value:.15g}"
        case datetime() if value.time() == time():
            return value.date().isoformat()
    return str(value)
