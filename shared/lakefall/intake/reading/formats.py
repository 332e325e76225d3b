"""The reader for each kind of file."""

from lakefall.intake.reading import limits
from lakefall.intake.reading.delimited import read_delimited
from lakefall.intake.reading.original import Original
from lakefall.intake.reading.parquet import read_parquet
from lakefall.intake.reading.scratch import Scratch
from lakefall.intake.reading.source import Source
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
            from lakefall.intake.reading.json_text import read_json

            return read_json(entity, original, scratch)
        case "workbook":
            from lakefall.intake.reading.sheets import read_workbook

            return read_workbook(entity, original, scratch)
    return read_delimited(entity, original, scratch, careful)
