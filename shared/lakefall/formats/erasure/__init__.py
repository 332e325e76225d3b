"""Finds a purged key in delivered files, and takes it out of them."""

import gzip
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from typing import BinaryIO, cast

import msgspec

from lakefall.core.errors import Refusal, UsageError
from lakefall.formats import values
from lakefall.formats.erasure.eraser import Eraser
from lakefall.formats.erasure.rows import Rows, fields_of, find_rows, for_keys, key_outputs, needing
from lakefall.formats.erasure.text import DelimitedEraser, JsonEraser
from lakefall.formats.formats import refuse_if_large
from lakefall.formats.original import Original
from lakefall.formats.scratch import Scratch, open_scratch
from lakefall.formats.tally import note_erasure
from lakefall.lake.purged import Purged, Purges
from lakefall.lake.workbench import Workbench, literal, open_workbench
from lakefall.settings.project import Entity, Output
from lakefall.storage.port import Storage


def as_purged(entity: Entity, key: Sequence[str]) -> Purged:
    """One key, from a text for each of its columns. Times are in UTC."""
    purged = Purged(entity.name, entity.key_columns)
    with open_workbench() as bench:
        [(digest,)] = bench.rows(f"SELECT {purged.digest_of(_typed_key(bench, entity, key))}")
    return msgspec.structs.replace(purged, digests=frozenset([digest]))


def key_texts(entity: Entity, key: Sequence[str]) -> list[str]:
    """The key, spelled so that any engine casts it to the types of its columns."""
    with open_workbench() as bench:
        texts = ", ".join(f"({value})::VARCHAR" for value in _typed_key(bench, entity, key))
        return list(bench.rows(f"SELECT {texts}")[0])


def _typed_key(bench: Workbench, entity: Entity, key: Sequence[str]) -> list[str]:
    if not entity.key:
        raise UsageError(f"entity {entity.name!r} has no key")
    if len(key) != len(entity.key):
        raise UsageError(f"the key of {entity.name!r} needs a value for {', '.join(entity.key)}")
    outputs = {output.name: output for output in entity.outputs}
    typed = [_typed(text, outputs[name]) for name, text in zip(entity.key, key, strict=True)]
    for name, text, value in zip(entity.key, key, typed, strict=True):
        if bench.rows(f"SELECT ({value}) IS NULL")[0][0]:
            raise UsageError(f"{text!r} is no {outputs[name].type}, the type of {name!r}")
    return typed


def _typed(text: str, output: Output) -> str:
    clean = values.trimmed if output.type.kind == "text" else values.unpadded
    return values.convert(clean(literal(text)), output.type, values.Spelling())


def holds_key(entity: Entity, name: str, storage: Storage, path: str, key: Purged) -> bool:
    """Whether the file has the key, in a row or elsewhere. False if its keys cannot be read."""
    file = Original(name, storage, path)
    try:
        with open_scratch(file, None) as scratch:
            eraser, rows = _find(entity, (key,), file, scratch)
            return bool(rows.purged) or _search_around(eraser)
    except Refusal:
        return False


def scrub(
    entity: Entity,
    name: str,
    lake: Storage,
    original: str,
    purged: Purges,
    ragged: bool = False,
) -> bool:
    """Rewrite the lake's file without the purged keys, if it has any.

    Returns False if it may still hold one that cannot be found.
    With `ragged`, the rows whose keys cannot be told go too.
    """
    file = Original(name, lake, original)
    try:
        with open_scratch(file, lake) as scratch:
            eraser, rows = _find(entity, purged, file, scratch)
            going = rows.purged | rows.doubtful if ragged else rows.purged
            around = _search_around(eraser)
            if going:
                note_erasure(file, rows.among, len(going))
            if going or around or eraser.has_opaque_parts():
                _rewrite(eraser, going)
    except Refusal:
        return False
    return ragged or not rows.doubtful


def scrub_unread(
    owner: Entity, reader: Entity, name: str, lake: Storage, original: str, purged: Purges
) -> bool:
    """Take `owner`'s purged keys out of `reader`'s copy of a workbook that feeds them both.

    The rows that `reader` loads stay. Returns False if the workbook cannot be read.
    """
    file = Original(name, lake, original)
    if file.format != "workbook":
        return True
    from lakefall.formats.erasure.workbook import WorkbookEraser

    try:
        with open_scratch(file, lake) as scratch:
            eraser = WorkbookEraser(for_keys(owner, purged), purged, file, scratch)
            eraser.open_as(reader)
            if _search_around(eraser) or eraser.has_opaque_parts():
                _rewrite(eraser, {})
    except Refusal:
        return False
    return True


def _find(entity: Entity, purged: Purges, file: Original, scratch: Scratch) -> tuple[Eraser, Rows]:
    """The file's table is the one that is loaded. In a refused file, any with the keys will do."""
    refuse_if_large(file)

    def find(reader: Entity) -> tuple[Eraser, Rows]:
        eraser = _eraser_of(file)(reader, purged, file, scratch)
        return eraser, find_rows(reader, eraser.source(), purged, eraser.traces, scratch)

    entity = for_keys(entity, purged)
    with suppress(Refusal):
        return find(entity)
    lenient = needing(entity, fields_of(entity, key_outputs(purged)))
    return find(msgspec.structs.replace(lenient, sheet=()))


def _eraser_of(file: Original) -> type[Eraser]:
    match file.format:
        case "parquet":
            from lakefall.formats.erasure.parquet import ParquetEraser

            return ParquetEraser
        case "workbook":
            from lakefall.formats.erasure.workbook import WorkbookEraser

            return WorkbookEraser
        case "json":
            return JsonEraser
    return DelimitedEraser


def _search_around(eraser: Eraser) -> bool:
    return eraser.search_around() or bool(eraser.traces.in_texts(eraser.file.packing_notes()))


def _rewrite(eraser: Eraser, rows: Mapping[int, int]) -> None:
    file = eraser.file
    with ExitStack() as stack:
        stream = stack.enter_context(file.storage.write(file.path))
        if file.packed:
            stream = cast(BinaryIO, stack.enter_context(gzip.GzipFile("", "wb", 6, stream, 0)))
        eraser.write(rows, stream)
