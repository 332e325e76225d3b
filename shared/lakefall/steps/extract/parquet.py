"""Streams a source's rows into Parquet, in the source's own types. Intake checks them."""

from collections.abc import Iterator
from datetime import date, datetime
from decimal import Decimal
from itertools import islice
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from lakefall.core.columns import MAX_PRECISION
from lakefall.steps.extract.database import SourceColumn, SourceError, Values

FIRST_BATCH_ROWS = 100
BATCH_BYTES = 4 * 2**20
_TYPES = {
    int: pa.int64(),
    float: pa.float64(),
    bool: pa.bool_(),
    date: pa.date32(),
    datetime: pa.timestamp("us"),
}


def write_parquet(
    stream: BinaryIO, columns: list[SourceColumn], rows: Iterator[Values], snapshot: bool
) -> int:
    """Writes in batches of about `BATCH_BYTES`, and returns the number of rows."""
    metadata = {"lakefall.snapshot": "true"} if snapshot else None
    schema = pa.schema([(column.name, _arrow_type(column)) for column in columns], metadata)
    count, size = 0, FIRST_BATCH_ROWS
    with pq.ParquetWriter(stream, schema, compression="zstd") as writer:
        while batch := list(islice(rows, size)):
            arrays = list(map(_array, schema, zip(*batch, strict=True)))
            table = pa.table(arrays, schema=schema)
            writer.write_table(table)
            count += len(batch)
            # A row may hold a few bytes or whole documents, and a NULL costs memory in Python too.
            row_bytes = table.nbytes // len(batch) + 16 * len(columns)
            size = max(1, min(size * 8, BATCH_BYTES // row_bytes))
    return count


def _arrow_type(column: SourceColumn) -> Any:
    if column.type is Decimal and 0 <= column.scale <= column.precision <= MAX_PRECISION:
        return pa.decimal128(MAX_PRECISION, column.scale)
    return _TYPES.get(column.type, pa.string())


def _array(field: Any, values: Values) -> Any:
    if field.type == pa.string():
        values = [each if each is None or type(each) is str else _text(each) for each in values]
    try:
        return pa.array(values, field.type)
    except (pa.ArrowException, OverflowError, UnicodeError):
        message = f"column {field.name!r} holds a value that does not fit its type, {field.type}"
        raise SourceError(f"{message}; extract from a view that casts it") from None


def _text(value: object) -> str:
    if isinstance(value, bytes | bytearray):
        return value.hex()
    if isinstance(value, Decimal):
        return format(value, "f")
    return str(int(value) if isinstance(value, bool) else value)
