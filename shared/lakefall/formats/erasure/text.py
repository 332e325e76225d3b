"""Erases from delimited text and JSON. The rows that stay keep their lines."""

import codecs
from collections import deque
from collections.abc import Collection, Iterator, Mapping
from functools import partial
from itertools import islice
from typing import BinaryIO

from lakefall.formats.delimited import line_batches, open_text, read_delimited, split, survey
from lakefall.formats.erasure.eraser import Eraser
from lakefall.formats.footer import has_footer
from lakefall.formats.headers import spellings
from lakefall.formats.json_text import (
    Elements,
    batches,
    is_line_by_line,
    open_json,
    read_json,
    with_keys,
)
from lakefall.formats.source import Record, Source
from lakefall.settings.entities import header_form


class DelimitedEraser(Eraser):
    def source(self) -> Source:
        return read_delimited(self.entity, self.file, self.scratch, careful=True)

    def search_around(self) -> bool:
        self._dialect, layout, self._header_end = survey(self.entity, self.file)
        self._changed = self._in_titles(layout.line) | self._in_footer()
        return bool(self._changed)

    def _in_titles(self, header: int) -> dict[int, str]:
        """A title goes with all its lines, as one of its quotes alone would swallow the header."""
        with open_text(self.file, self.entity.csv.encoding) as text:
            lines = list(islice(text, max(header - 1, 0)))
        found = self._holding(dict(enumerate(lines, 1)))
        titles = (range(row.line, end + 1) for row, end in split(lines, self._dialect, 0))
        return {n: _blank(lines[n - 1]) for title in titles if found & set(title) for n in title}

    def _in_footer(self) -> dict[int, str]:
        if not has_footer(self.entity):
            return {}
        footer = self._dialect.footer(self.entity)
        with open_text(self.file, self.entity.csv.encoding) as text:
            deque(islice(text, self._header_end), maxlen=0)
            deque(footer.cut(line_batches(text)), maxlen=0)
        lines = dict(enumerate(footer.lines, self._header_end + footer.lines_before + 1))
        changed = {}
        for number in self._holding(lines):
            line = lines[number]
            if (count := footer.count(line)) is None:
                changed[number] = _blank(line)
            elif line != (masked := self.traces.masked(line, partial(footer.counts, count))):
                changed[number] = masked
        return changed

    def _holding(self, lines: Mapping[int, str]) -> set[int]:
        """Each line is searched in its cells, and also whole, as a key may have the delimiter."""
        return self.traces.in_rows(
            Record(number, cells)
            for number, line in lines.items()
            for cells in (self._dialect.cells(line), [line])
        )

    def write(self, rows: Mapping[int, int], stream: BinaryIO) -> None:
        stream.writelines(
            codecs.iterencode(self._lines({*rows.values()}), self.entity.csv.encoding)
        )

    def _lines(self, without: Collection[int]) -> Iterator[str]:
        with open_text(self.file, self.entity.csv.encoding) as text:
            rows = split(text, self._dialect, 0)
            gone = {n for row, end in rows if row.line in without for n in range(row.line, end + 1)}
        with open_text(self.file, self.entity.csv.encoding) as text:
            for line in text:
                yield _blank(line) if text.line in gone else self._changed.get(text.line, line)


class JsonEraser(Eraser):
    def source(self) -> Source:
        return read_json(self.entity, self.file, self.scratch)

    def write(self, rows: Mapping[int, int], stream: BinaryIO) -> None:
        stream.writelines(codecs.iterencode(self._texts(rows), "utf-8"))

    def _texts(self, without: Mapping[int, int]) -> Iterator[str]:
        file, known, lines = self.file, spellings(self.entity), set(without.values())
        by_line = is_line_by_line(file)
        columns = {key for _, keys in batches(file) for key in keys if header_form(key) in known}

        def kept(row: str) -> str:
            """The first object names every column, as the only ones that had some may be going."""
            if columns and (whole := with_keys(row, sorted(columns))):
                columns.clear()
                return whole
            return row

        with open_json(file) as text:
            if by_line:
                yield from (_blank(line) if text.line in lines else kept(line) for line in text)
                return
            yield "["
            comma, at = "", 1
            for number, (line, element) in enumerate(Elements(file, text), 1):
                if number not in without:
                    yield comma + "\n" * (line - at) + kept(element)
                    comma, at = ",", line + element.count("\n")
            yield "]\n"


def _blank(line: str) -> str:
    return line[len(line.rstrip("\r\n")) :]
