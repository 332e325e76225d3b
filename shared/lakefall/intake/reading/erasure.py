"""Finds a purged key in delivered files, and takes it out of them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import msgspec

from lakefall.errors import Refusal, UsageError
from lakefall.intake.reading import values
from lakefall.intake.reading.formats import open_source
from lakefall.intake.reading.original import Original
from lakefall.intake.reading.rewriting import rewrite
from lakefall.intake.reading.scratch import open_scratch
from lakefall.intake.reading.shaping import Shaper
from lakefall.intake.reading.tally import note_erasure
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
    """Whether a row of the file has the key. False for a file whose keys cannot be read."""
    try:
        return bool(_find(entity, Original(name, storage, path), (key,), None).lines)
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
    """Rewrite the lake's file without the rows of the purged keys.

    Returns False if it may still hold one that cannot be found.
    With `ragged`, the rows whose keys cannot be told go too.
    """
    file = Original(name, lake, original)
    try:
        found = _find(entity, file, purged, lake, ragged)
        if found.lines:
            note_erasure(file, found.among, len(found.ordinals))
            rewrite(_for_keys(entity), file, found.lines, found.ordinals)
    except Refusal:
        return False
    return found.certain


@dataclass(frozen=True)
class _Found:
    lines: set[int]
    ordinals: set[int]
    among: int
    certain: bool


def _find(
    entity: Entity,
    file: Original,
    purged: Purges,
    lake: Storage | None,
    ragged: bool = False,
) -> _Found:
    entity = _for_keys(entity)
    with open_scratch(file, lake) as scratch:
        source = open_source(entity, file, scratch, careful=True)
        keys = Shaper(entity, source, careful=True).keys(purged)
        rows = scratch.bench.rows(
            f"FROM (SELECT *, row_number() OVER () FROM ({keys})) WHERE found OR faulty"
        )
        among = scratch.bench.rows(f"SELECT count(*) FROM {source.relation}")[0][0] if rows else 0
    # A stray delimiter shifts the columns after it, so only a leading key stays in its place.
    leading = set(source.leading[: len(entity.key)]) == {each.field for each in entity.outputs}
    return _Found(
        {line for line, found, _, _ in rows if found or ragged},
        {ordinal for _, found, _, ordinal in rows if found or ragged},
        among,
        certain=ragged or leading or all(found for _, found, _, _ in rows),
    )


def _for_keys(entity: Entity) -> Entity:
    """An entity that reads every key in a file, whatever else is wrong with the file."""
    outputs = tuple(output for output in entity.outputs if output.name in entity.key)
    needed = {output.field for output in outputs}
    computed = any(output.sql for output in outputs)
    fields = [replace(f, optional=f.optional or f.name not in needed) for f in entity.fields]
    return msgspec.structs.replace(
        entity,
        fields=entity.fields if computed else tuple(fields),
        outputs=outputs,
        filters=(),
        effective_at=None,
        deleted_when={},
        bad_rows="100%",
    )
