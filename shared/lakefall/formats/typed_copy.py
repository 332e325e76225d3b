"""Reads a file in one quick pass, and again with care if that meets anything irregular."""

import re
from contextlib import suppress
from dataclasses import replace

from lakefall.core.errors import Refusal, WorkbenchError
from lakefall.core.rows import Reading
from lakefall.formats.draft import Draft
from lakefall.formats.formats import open_source
from lakefall.formats.headers import listed
from lakefall.formats.original import Original
from lakefall.formats.scratch import Scratch, lies_in_file, open_scratch, parquet
from lakefall.formats.shaping import Shaper
from lakefall.formats.source import Irregular, Record, Source
from lakefall.formats.tally import erased_rows
from lakefall.formats.traces import Traces
from lakefall.lake.purged import Purges
from lakefall.settings.project import Entity
from lakefall.steps.intake.copies import summary
from lakefall.storage.port import Storage

_QUOTED = re.compile(r"""(?<!\w)(?:'(?:[^'\\]|\\.)*'|"[^"]*")""")


def read_file(
    entity: Entity,
    name: str,
    lake: Storage,
    original: str,
    target: str,
    purged: Purges = (),
) -> Reading:
    """Write the typed copy of the lake's file `original` to `target`, or raise `Refusal`.

    `name` is the file's landing path. Rows of `purged` keys are left out.
    """
    file = Original(name, lake, original)
    try:
        return copy_typed(entity, file, lake, target, purged)
    except Refusal as refusal:
        if not purged:
            raise
        raise _without_keys(refusal, entity, file, purged) from None


def _without_keys(refusal: Refusal, entity: Entity, file: Original, purged: Purges) -> Refusal:
    """A refusal is kept, and may quote a row that was taken for a header, or JSON's keys."""
    reason = str(refusal).removeprefix(file.name)
    declared = {repr(f.name) for f in entity.fields} | {repr(o.name) for o in entity.outputs}
    quoted = [text for text in _QUOTED.findall(reason) if text not in declared]
    with open_scratch(file, None) as scratch:
        if not Traces(entity, purged, file, scratch).in_rows([Record(0, quoted)]):
            return refusal
    return Refusal(file.name + _QUOTED.sub(lambda m: m[0] if m[0] in declared else "'...'", reason))


def copy_typed(
    entity: Entity, file: Original, lake: Storage, target: str, purged: Purges = ()
) -> Reading:
    with open_scratch(file, lake) as scratch:
        try:
            path, reading = _read(entity, file, scratch, purged, careful=False)
        except (Irregular, WorkbenchError) as error:
            if isinstance(error, WorkbenchError) and not lies_in_file(error):
                raise
            path, reading = _read(entity, file, scratch, purged, careful=True)
        scratch.publish(path, lake, target)
    return reading


def _read(
    entity: Entity, original: Original, scratch: Scratch, purged: Purges, careful: bool
) -> tuple[str, Reading]:
    source = open_source(entity, original, scratch, careful)
    warnings = _about_extras(entity, source, original)
    shaped = _shape(Shaper(entity, source, careful, purged=purged), scratch)
    _hold_to_trailer(source, original, scratch, careful)
    path, findings = Draft(entity, original, source, scratch, shaped, careful).finish()
    rows = summary(scratch.bench, entity, parquet(scratch.location(path)))
    return path, replace(
        rows, warnings=tuple(warnings), findings=tuple(findings), snapshot=source.snapshot
    )


def _shape(shaper: Shaper, scratch: Scratch) -> str:
    if not shaper.careful:
        with suppress(WorkbenchError):
            return _export_all(replace(shaper, plain=True), scratch)
    return _export_all(shaper, scratch)


def _export_all(shaper: Shaper, scratch: Scratch) -> str:
    """Raises `Irregular` unless the shaped rows are proved to be all that the file has.

    Each row takes a line or more, so as many rows as lines is proof. If there are fewer, a second
    scan must keep as many, and must account for every line with the rows that it sees.
    """
    path, lines = scratch.export(shaper.rows()), shaper.source.lines
    if lines is not None:
        [(rows,)] = scratch.bench.rows(f"SELECT count(*) FROM {parquet(scratch.location(path))}")
        if rows != lines and scratch.bench.rows(shaper.census()) != [(rows, lines)]:
            raise Irregular
    return path


def _hold_to_trailer(source: Source, original: Original, scratch: Scratch, careful: bool) -> None:
    stated = source.stated_rows()
    if stated is None:
        return
    [(rows,)] = scratch.bench.rows(
        f"SELECT count(*) FROM {source.relation} WHERE NOT {source.blank}"
    )
    if (delivered := rows + erased_rows(original)) == stated:
        return
    if not careful:
        raise Irregular
    raise original.refusal(
        f"has {delivered} rows, but its trailer counts {stated}; "
        "deliver it again whole, or mend `footer` if that number is no count of rows"
    )


def _about_extras(entity: Entity, source: Source, original: Original) -> list[str]:
    if not source.extras:
        return []
    if entity.extra_columns == "refuse":
        raise original.refusal(
            f"column {listed(source.extras)} is not declared; "
            "add it to `columns`, or set `extra_columns` to ignore"
        )
    return [f"ignored the undeclared column {listed(source.extras)}; the lake keeps it"]
