"""What the reader of each format hands on: a relation in which every value is still text."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec

from lakefall.formats import limits
from lakefall.formats.original import Original
from lakefall.formats.scratch import Scratch


class Irregular(Exception):
    """The quick pass met something that only the careful pass can place or explain."""


@dataclass(frozen=True)
class Source:
    """`relation`, `line`, `fault`, `remains` and the values of `cells` are SQL.

    `cells` has the declared columns that the file has, and `extras` names the others. A row
    with a `fault` could not be split into columns; `remains` is what was found of it.
    """

    relation: str
    cells: dict[str, str]
    extras: Sequence[str] = ()
    line: str = "NULL"
    fault: str = "NULL"
    remains: str = "NULL"
    # SQL for a row's first filled cell, in the formats that may have totals.
    label: str | None = None
    # The declared columns that the file's rows start with, in order.
    leading: Sequence[str] = ()
    # Whether a row with a fault has its cells in their columns all the same.
    aligned: bool = False
    # Gives the number of rows by the file's own trailer, or refuses a file that lacks one.
    stated_rows: Callable[[], int | None] = lambda: None
    # The sheets that are read, if there are several.
    sheets: tuple[str, ...] = ()
    # Where the engine splits the file: how many lines that are not empty its rows must account
    # for, SQL for how many a row takes, and for whether it is blank and so is left out.
    lines: int | None = None
    span: str = "1"
    blank: str = "false"
    # Whether numbers follow `csv.decimal`, and the engine's type of cells that come typed.
    delimited: bool = False
    native: dict[str, str] = field(default_factory=dict)
    snapshot: bool = False

    def places(self, fields: Collection[str | None]) -> bool:
        """Whether these columns can be told even in a row with a fault.

        A stray delimiter shifts the columns after it, so only the leading ones stay in place.
        """
        if self.aligned:
            return None not in fields
        return set(self.leading[: len(fields)]) == set(fields)


class Record(msgspec.Struct, gc=False):
    """A row as a parser found it: a list of texts, or a JSON object."""

    line: int
    cells: Any
    fault: str | None = None


def stage(
    batches: Iterable[Sequence[Record]], cell_type: str, original: Original, scratch: Scratch
) -> str:
    """A relation of the records, with the columns `line`, `cells` and `fault`."""
    encoder, path = msgspec.json.Encoder(), scratch.new_path()
    with scratch.write(path) as stream:
        for batch in batches:
            encoded = encoder.encode_lines(batch)
            if len(encoded) > limits.ROW_BYTES:
                _refuse_long_rows(batch, original)
            stream.write(encoded)
    return f"""read_json({scratch.location(path)}, format = 'newline_delimited', records = true,
        columns = {{line: 'BIGINT', cells: '{cell_type}', fault: 'VARCHAR'}},
        compression = 'uncompressed', hive_partitioning = false,
        maximum_object_size = {limits.ROW_BYTES + limits.MB})"""


def _refuse_long_rows(batch: Sequence[Record], original: Original) -> None:
    for record in batch:
        if len(msgspec.json.encode(record)) > limits.ROW_BYTES:
            raise original.refusal(limits.LONG_ROW, record.line)
