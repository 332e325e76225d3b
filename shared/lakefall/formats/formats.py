"""The reader for each kind of file."""

from lakefall.formats import limits
from lakefall.formats.delimited import read_delimited
from lakefall.formats.original import Original
from lakefall.formats.parquet import read_parquet
from lakefall.formats.scratch import Scratch
from lakefall.formats.source import Source
from lakefall.settings.project import Entity


def refuse_if_large(original: Original) -> None:
    if original.size > limits.FILE_BYTES:
        raise original.refusal(limits.past("holds", limits.FILE_BYTES))


def open_source(entity: Entity, original: Original, scratch: Scratch, careful: bool) -> Source:
    """Only a `careful` source is sure to know its lines, and never raises `Irregular`."""
    refuse_if_large(original)
    match original.format:
        case "parquet":
            return read_parquet(entity, original, scratch, careful)
        case "json":
            from lakefall.formats.json_text import read_json

            return read_json(entity, original, scratch)
        case "workbook":
            from lakefall.formats.sheets import read_workbook

            return read_workbook(entity, original, scratch)
    return read_delimited(entity, original, scratch, careful)
