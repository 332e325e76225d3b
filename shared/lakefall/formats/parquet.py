"""Parquet. Its values become text like any other, unless they have the declared type already."""

import shutil

from lakefall.formats import limits
from lakefall.formats.headers import match
from lakefall.formats.original import Original
from lakefall.formats.scratch import Scratch, parquet
from lakefall.formats.source import Source
from lakefall.lake.workbench import literal, quote
from lakefall.settings.project import Entity

_SNAPSHOT = "key = 'lakefall.snapshot' AND value = 'true'"


def read_parquet(entity: Entity, original: Original, scratch: Scratch, careful: bool) -> Source:
    location = locate(original, scratch)
    columns = describe(location, original, scratch)
    names = list(columns)
    positions = match(entity, names, original)
    found = {field: names[index] for field, index in positions.items()}
    marks = f"FROM parquet_kv_metadata({location}) WHERE {_SNAPSHOT}"
    return Source(
        parquet(location),
        {field: as_text(name, columns[name]) for field, name in found.items()},
        [name for name in names if name not in found.values()],
        line="row_number() OVER ()" if careful else "NULL",
        native={field: columns[name] for field, name in found.items()},
        snapshot=bool(scratch.bench.rows(marks)),
    )


def locate(original: Original, scratch: Scratch) -> str:
    if not original.packed:
        return literal(scratch.bench.location(original.storage, original.path))
    path = scratch.new_path()
    with original.unpacked() as stream, scratch.write(path) as copy:
        shutil.copyfileobj(stream, copy, limits.MB)
    return scratch.location(path)


def describe(location: str, original: Original, scratch: Scratch) -> dict[str, str]:
    """The engine's type of each column."""
    columns = {row[0]: row[1] for row in scratch.bench.rows(f"DESCRIBE FROM {parquet(location)}")}
    sizes = f"SELECT coalesce(sum(total_uncompressed_size), 0) FROM parquet_metadata({location})"
    if scratch.bench.rows(sizes)[0][0] > (limit := limits.unpacked_bytes(original.size)):
        raise original.refusal(limits.past("unpacks to", limit))
    return columns


def as_text(name: str, engine_type: str) -> str:
    column = quote(name)
    if engine_type == "BLOB":
        return f"decode({column})"
    if engine_type.endswith(("]", ")")) and not engine_type.startswith(("DECIMAL", "ENUM")):
        return f"to_json({column})::VARCHAR"
    return f"{column}::VARCHAR"
