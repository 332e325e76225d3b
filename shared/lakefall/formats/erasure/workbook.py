"""Erases from a workbook. What is left of one that held a key is the values of all its sheets."""

import io
import re
import zipfile
import zlib
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import IO, Any, BinaryIO
from urllib.parse import unquote
from xml.etree.ElementTree import iterparse

import msgspec
import openpyxl
from openpyxl.cell import WriteOnlyCell

from lakefall.core.errors import Refusal, WorkbenchError
from lakefall.formats.erasure.eraser import Eraser
from lakefall.formats.erasure.rows import fields_of, find_unread_rows, needing
from lakefall.formats.footer import has_footer
from lakefall.formats.headers import Layout
from lakefall.formats.scratch import lies_in_file
from lakefall.formats.sheets import choose_sheets, is_named, read_sheets, sheet_footer, sheet_layout
from lakefall.formats.source import Record, Source
from lakefall.formats.workbook import Book
from lakefall.settings.project import Entity

# The archive's comment, on a copy that has no other parts to search.
_VALUES_ONLY = b"Lakefall: values only"
_NO_DATA = re.compile(r"/$|^xl/(styles\.xml|theme/|media/|printerSettings/)|^\[Content_Types]")
_DAMAGE = (SyntaxError, ValueError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error)
_CONSTANT = re.compile(r'"[^"]*"|(?<![\w$.])\d[\d.]*')
_XML = (".xml", ".rels", ".vml")
# Elements whose text may be cut into runs, and attributes that hold what someone typed.
_RICH = {"si", "is", "text", "p"}
_TYPED = {"v", "name", "display", "displayName", "tooltip", "prompt", "error", "descr", "val"}


@dataclass
class _Changes:
    """To one sheet: the rows that go, and new texts for cells by row and position."""

    rows: set[int] = field(default_factory=set)
    cells: dict[tuple[int, int], str] = field(default_factory=dict)


class WorkbookEraser(Eraser):
    def open_as(self, reader: Entity) -> None:
        """`reader` loads the workbook. `search_around` spares the rows of the sheets it reads."""
        self._reader, self._book = reader, Book(self.file)
        self._read = choose_sheets(reader, self._book, self.file)

    def source(self) -> Source:
        self.open_as(self.entity)
        return read_sheets(self.entity, self._book, self._read, self.file, self.scratch)

    def search_around(self) -> bool:
        self._opaque = False
        self._changes = {sheet: self._in_sheet(sheet) for sheet in self._book.states}
        self._titles = self._masked_titles()
        return (
            any(each.rows or each.cells for each in self._changes.values())
            or list(self._titles.values()) != list(self._titles)
            or bool(self.traces.in_texts(self._other_texts()))
        )

    def has_opaque_parts(self) -> bool:
        return self._opaque

    def _in_sheet(self, sheet: str) -> _Changes:
        if sheet in self._read:
            layout = sheet_layout(self._reader, self._book, sheet, self.file)
            return self._around_table(self._reader, sheet, layout)
        try:
            if changes := self._in_keyed_sheet(sheet):
                return changes
        except WorkbenchError as error:
            if not lies_in_file(error):
                raise
        except Refusal:
            pass
        return _Changes(self.traces.in_rows(self._readable_rows(sheet)))

    def _in_keyed_sheet(self, sheet: str) -> _Changes | None:
        """In a sheet that is not read but has the key's columns, they tell whose a row is."""
        entity = needing(self.entity, set())
        if not entity.csv.header:
            return None
        try:
            layout = sheet_layout(entity, self._book, sheet, self.file)
        except Refusal:  # Such as over two headers for a column that is no key.
            needed = fields_of(entity, (output.name for output in entity.outputs))
            fields = tuple(each for each in entity.fields if each.name in needed)
            entity = msgspec.structs.replace(entity, fields=fields)
            layout = sheet_layout(entity, self._book, sheet, self.file)
        keys = [entity.key, *(tuple(column.name for column in each.key) for each in self.purged)]
        key = next((k for k in keys if k and fields_of(entity, k) <= {*layout.positions}), None)
        if not key:
            return None
        entity = msgspec.structs.replace(entity, key=key)
        source = read_sheets(entity, self._book, [sheet], self.file, self.scratch)
        changes = self._around_table(entity, sheet, layout)
        changes.rows |= find_unread_rows(entity, source, self.purged, self.traces, self.scratch)
        names = {
            n: name for n, name in enumerate(layout.names) if n not in layout.positions.values()
        }
        found = self.traces.in_texts(names.values())
        changes.cells |= {(layout.line, n): "" for n, name in names.items() if name in found}
        return changes

    def _around_table(self, entity: Entity, sheet: str, layout: Layout) -> _Changes:
        """Titles and footers. A trailer that counts the rows stays, with the key masked."""
        titles = [row for row in self._book.head(sheet) if row.line < layout.line]
        footer = sheet_footer(entity)
        if has_footer(entity):
            rows = self._book.rows(sheet, width=len(layout.names))
            deque(footer.cut([row] for row in rows if row.line > layout.line), maxlen=0)
        changes = _Changes(self.traces.in_rows([*titles, *footer.lines]))
        for row in footer.lines:
            if row.line in changes.rows and (count := footer.count(row)) is not None:
                changes.rows.remove(row.line)
                for index, cell in enumerate(row.cells):
                    stays = partial(_with_cell, partial(footer.counts, count), row, index)
                    if cell != (masked := self.traces.masked(cell, stays)):
                        changes.cells[row.line, index] = masked
        return changes

    def _readable_rows(self, sheet: str) -> Iterator[Record]:
        """Damage to a sheet that is not read does not cost the file."""
        try:
            yield from self._book.rows(sheet)
        except Refusal:
            self._opaque = True

    def _masked_titles(self) -> dict[str, str]:
        """The name of each sheet without the key, as far as `sheet` then chooses the same ones."""
        states = self._book.states
        titles = {sheet: sheet for sheet in states}

        def may_become(sheet: str, title: str) -> bool:
            state = states[sheet]
            taken = title.casefold() in map(str.casefold, titles.values())
            was_named = is_named(self._reader, sheet, state)
            return not taken and is_named(self._reader, title, state) == was_named

        for sheet in sorted(self.traces.in_texts(states)):
            titles[sheet] = self.traces.masked(sheet, partial(may_become, sheet))
        return titles

    def _other_texts(self) -> set[str]:
        """Of comments, formulas, links, properties, pivot caches and all else but cells' values."""
        texts: set[str] = set()
        with zipfile.ZipFile(io.BytesIO(self._book.content)) as archive:
            if archive.comment == _VALUES_ONLY:
                return texts
            for name in archive.namelist():
                if name.endswith(_XML) and not _NO_DATA.search(name):
                    try:
                        with archive.open(name) as part:
                            texts.update(_texts_in(part, name))
                    except _DAMAGE:
                        self._opaque = True
                elif not _NO_DATA.search(name):
                    self._opaque = True
        # Of the shared strings, those are left that no cell uses.
        for sheet in self._book.states:
            texts.difference_update(
                cell for row in self._readable_rows(sheet) for cell in row.cells
            )
        return texts - set(self._book.states)

    def write(self, rows: Mapping[int, int], stream: BinaryIO) -> None:
        read = replace(self.file, sheets=tuple(self._read))
        for sheet, row in map(read.locate, rows.values()):
            self._changes[str(sheet)].rows.add(row)
        copy, content = openpyxl.Workbook(write_only=True), io.BytesIO()
        for sheet, state in self._book.states.items():
            page = copy.create_sheet(self._titles[sheet])
            page.sheet_state = state
            with suppress(*(() if sheet in self._read else (Refusal,))):
                self._copy_values(sheet, page)
        copy.save(content)
        stream.write(_sealed(content))

    def _copy_values(self, sheet: str, page: Any) -> None:
        changes = self._changes[sheet]
        for number, row, uncalculated in self._book.numbered(sheet):
            cells = (
                "=NA()" if n in uncalculated else _copy(cell, page, changes.cells.get((number, n)))
                for n, cell in enumerate(row)
            )
            page.append([] if number in changes.rows else list(cells))


def _with_cell(test: Callable[[Record], bool], row: Record, index: int, text: str) -> bool:
    return test(Record(row.line, [*row.cells[:index], text, *row.cells[index + 1 :]]))


def _texts_in(part: IO[bytes], name: str) -> Iterator[str]:
    is_sheet = name.startswith("xl/worksheets/")
    # A cell's value is judged with its row. A shared string is left whole until it ends.
    within = 0
    for event, element in iterparse(part, ("start", "end")):
        tag = element.tag.rpartition("}")[2]
        if event == "start":
            within += tag in _RICH
            continue
        within -= tag in _RICH
        if within:
            continue
        if is_sheet and tag == "f":
            yield from _CONSTANT.findall(element.text or "")
        elif not (is_sheet and tag in ("v", "is")):
            yield "".join(element.itertext()) if tag in _RICH else element.text or ""
        yield from (value for attribute, value in element.items() if attribute in _TYPED)
        if element.get("TargetMode") == "External":
            yield unquote(element.get("Target", ""))
        element.clear()


def _copy(cell: Any, page: Any, text: str | None) -> Any:
    if cell.value is None or text == "":
        return None
    copy = WriteOnlyCell(page, text or cell.value)
    copy.data_type, copy.number_format = "s" if text else cell.data_type, cell.number_format
    if not text and type(cell.value) in (int, float):  # openpyxl would write only 16 digits.
        copy.value = repr(cell.value)
        copy.data_type = "n"
    return copy


def _sealed(workbook: BinaryIO) -> bytes:
    """Marked as having only values. openpyxl writes a carriage return as XML would not keep it."""
    content = io.BytesIO()
    with (
        zipfile.ZipFile(workbook) as written,
        zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive,
    ):
        archive.comment = _VALUES_ONLY
        for name in written.namelist():
            part = written.read(name)
            is_values = name.startswith(("xl/worksheets/", "xl/sharedStrings"))
            archive.writestr(name, part.replace(b"\r", b"&#13;") if is_values else part)
    return content.getvalue()
