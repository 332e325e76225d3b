"""A delivered file, as bytes or as text."""

import codecs
import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import BinaryIO, TextIO, cast

from lakefall.core.errors import Gone, Refusal
from lakefall.formats import limits
from lakefall.storage.port import Storage

_GZIP_HEADER_BYTES = 128 * 1024
FORMATS = {
    "parquet": "parquet",
    "pq": "parquet",
    "json": "json",
    "jsonl": "json",
    "ndjson": "json",
    "xlsx": "workbook",
    "xlsm": "workbook",
}


@dataclass(frozen=True)
class Original:
    """`name` is the landing path, and `path` is where `storage` keeps the bytes.

    Where several `sheets` are read, the lines of each follow all that the one before could have.
    """

    name: str
    storage: Storage
    path: str
    sheets: tuple[str, ...] = ()

    @property
    def packed(self) -> bool:
        return self.name.lower().endswith(".gz")

    @property
    def extension(self) -> str:
        return self.name.lower().removesuffix(".gz").rpartition(".")[2]

    @property
    def format(self) -> str:
        return FORMATS.get(self.extension, "delimited")

    @cached_property
    def size(self) -> int:
        blob = self.storage.stat(self.path)
        if blob is None:
            raise Gone(f"{self.path} does not exist")
        return blob.size

    def refusal(self, reason: str, line: int | None = None) -> Refusal:
        place = f"{self.name}, {self.place(line)}" if line else self.name
        if not line and len(self.sheets) == 1:
            place += f", sheet {self.sheets[0]!r}"
        return Refusal(f"{place}: {reason}")

    def place(self, line: int) -> str:
        sheet, number = self.locate(line)
        return f"sheet {sheet!r}, row {number}" if sheet else f"{self.unit} {number}"

    def locate(self, line: int) -> tuple[str | None, int]:
        """The line's sheet, if there are several, and its number there."""
        if not self.sheets:
            return None, line
        sheet, before = divmod(line - 1, limits.SHEET_ROWS)
        return self.sheets[sheet], before + 1

    @property
    def unit(self) -> str:
        return "row" if self.format in ("parquet", "workbook") else "line"

    @contextmanager
    def unpacked(self) -> Iterator[BinaryIO]:
        with self.storage.read(self.path) as stream:
            if not self.packed:
                yield stream
                return
            try:
                yield cast(BinaryIO, io.BufferedReader(_Unpacking(self, stream), limits.MB))
            except (gzip.BadGzipFile, EOFError, zlib.error) as error:
                raise self.refusal(f"is cut short or is not gzip ({error})") from None

    def packing_notes(self) -> list[str]:
        """The file name, comment and extra field that a gzip header may have (RFC 1952)."""
        if not self.packed:
            return []
        with self.storage.read(self.path) as stream:
            start = stream.read(_GZIP_HEADER_BYTES)
        flags, rest, notes = start[3], start[10:], []
        if flags & gzip.FEXTRA:
            end = 2 + int.from_bytes(rest[:2], "little")
            notes, rest = [rest[2:end]], rest[end:]
        notes += rest.split(b"\0", 2)[: (flags & (gzip.FNAME | gzip.FCOMMENT)).bit_count()]
        return [note.decode(each, "replace") for note in notes for each in ("latin-1", "utf-8")]

    @contextmanager
    def text(self, encoding: str, advice: str) -> Iterator["Text"]:
        """`advice` says what to do about bytes that `encoding` does not allow."""
        try:
            with self._decoded(encoding, "strict") as text:
                yield text
        except UnicodeError:
            line = self._first_garbled_line(encoding)
            raise self.refusal(f"is not {encoding} text; {advice}", line) from None

    @contextmanager
    def _decoded(self, encoding: str, errors: str) -> Iterator["Text"]:
        with self.unpacked() as stream:
            # Lines are read past the nearest buffer, which on Blob storage is a request for 8 kB.
            buffered = io.BufferedReader(cast(io.RawIOBase, stream))
            decoded = io.TextIOWrapper(buffered, encoding, errors, newline="")
            try:
                yield Text(self, decoded)
            finally:
                decoded.detach().detach()

    def _first_garbled_line(self, encoding: str) -> int:
        try:
            with self._decoded(encoding, "replace") as text:
                return next((text.line for line in text if "\ufffd" in line), 1)
        except UnicodeError:
            return 1


class Text:
    """Physical lines with their ends. `line` counts those that were taken as lines."""

    def __init__(self, original: Original, stream: TextIO) -> None:
        self.line = 0
        self._original = original
        self._stream = stream
        self._started = False

    @property
    def is_utf8(self) -> bool:
        return codecs.lookup(self._stream.encoding).name == "utf-8"

    def __iter__(self) -> Iterator[str]:
        while line := self._rest_of_line():
            self.line += 1
            yield line

    def read(self, size: int) -> str:
        return self._without_mark(self._stream.read(size))

    def blocks(self) -> Iterator[str]:
        """What is left, many whole lines at a time."""
        while block := self.read(limits.MB):
            yield block + self._rest_of_line(known_line=False)

    def _rest_of_line(self, known_line: bool = True) -> str:
        line = self._stream.readline(limits.ROW_BYTES)
        if len(line) == limits.ROW_BYTES:
            raise self._original.refusal(limits.LONG_ROW, self.line + 1 if known_line else None)
        return self._without_mark(line)

    def _without_mark(self, text: str) -> str:
        started, self._started = self._started, True
        return text if started else text.removeprefix("\ufeff")


class _Unpacking(io.RawIOBase):
    def __init__(self, original: Original, stream: BinaryIO) -> None:
        self._original = original
        self._gzip = gzip.GzipFile(fileobj=stream, mode="rb")
        self._packed = stream

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        count = self._gzip.readinto(buffer)
        if self._gzip.tell() > (limit := limits.unpacked_bytes(self._packed.tell())):
            raise self._original.refusal(limits.past("unpacks to", limit))
        return count
