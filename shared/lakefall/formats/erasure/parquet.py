"""Erases from Parquet. Statistics and dictionaries are made anew, from the rows that stay."""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from tempfile import TemporaryFile
from typing import Any, BinaryIO

import pyarrow
import pyarrow.parquet
from pyarrow import types

from lakefall.formats.erasure.eraser import Eraser
from lakefall.formats.parquet import read_parquet
from lakefall.formats.source import Source

# It repeats the other metadata in base64, and is written anew.
_SCHEMA = b"ARROW:schema"
_OWN = b"lakefall."


class ParquetEraser(Eraser):
    def source(self) -> Source:
        return read_parquet(self.entity, self.file, self.scratch, careful=True)

    def search_around(self) -> bool:
        with self._opened() as file:
            schema = file.schema_arrow
            metadata = (schema.metadata or {}) | (file.metadata.metadata or {})
            metadata.pop(_SCHEMA, None)
            texts = {
                _text(pair): pair[0] for pair in metadata.items() if not pair[0].startswith(_OWN)
            }
            of_columns = [_text(pair) for each in schema for pair in (each.metadata or {}).items()]
            found = self.traces.in_texts([*texts, *of_columns, *_unused_categories(file)])
        going = {texts[text] for text in found if text in texts}
        self._metadata = {name: value for name, value in metadata.items() if name not in going}
        return bool(found)

    def write(self, rows: Mapping[int, int], stream: BinaryIO) -> None:
        with self._opened() as file:
            schema = pyarrow.schema(map(_plain, file.schema_arrow), self._metadata)
            with pyarrow.parquet.ParquetWriter(stream, schema) as writer:
                first = 1
                for batch in file.iter_batches(use_threads=False):
                    numbers = range(first, first + len(batch))
                    kept = batch.filter([number not in rows for number in numbers])
                    writer.write_batch(kept.cast(schema))
                    first = numbers.stop

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        with self.file.unpacked() as content, TemporaryFile() as copy:
            if self.file.packed:
                shutil.copyfileobj(content, copy)
            try:
                yield pyarrow.parquet.ParquetFile(
                    copy if self.file.packed else content, coerce_int96_timestamp_unit="us"
                )
            except (pyarrow.ArrowInvalid, pyarrow.ArrowNotImplementedError):
                raise self.file.refusal("cannot be read in all its parts") from None


def _text(pair: tuple[bytes, bytes]) -> str:
    return b" ".join(pair).decode(errors="replace")


def _unused_categories(file: Any) -> set[str]:
    """A column of categories keeps those that none of its rows has."""
    names = [each.name for each in file.schema_arrow if types.is_dictionary(each.type)]
    listed, used = set(), set()
    for batch in file.iter_batches(columns=names, use_threads=False) if names else ():
        for column in batch.columns:
            listed.update(column.dictionary.to_pylist())
            used.update(column.dictionary.take(column.indices.unique()).to_pylist())
    return set(map(str, listed - used))


def _plain(field: Any) -> Any:
    """Without metadata, and without dictionaries, which would keep the values of erased rows."""
    kind = field.type
    if types.is_dictionary(kind):
        kind = kind.value_type
    elif types.is_struct(kind):
        kind = pyarrow.struct(map(_plain, kind))
    elif types.is_map(kind):
        kind = pyarrow.map_(_plain(kind.key_field), _plain(kind.item_field))
    elif types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind):
        kind = pyarrow.large_list(_plain(kind.value_field))
    return pyarrow.field(field.name, kind, field.nullable)
