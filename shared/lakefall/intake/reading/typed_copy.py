"""Reads a file in one quick pass, and again with care if that meets anything irregular."""

from contextlib import suppress
from dataclasses import replace

from lakefall.errors import WorkbenchError
from lakefall.intake.reading.draft import Draft
from lakefall.intake.reading.formats import open_source
from lakefall.intake.reading.headers import listed
from lakefall.intake.reading.original import Original
from lakefall.intake.reading.scratch import Scratch, lies_in_file, open_scratch, parquet
from lakefall.intake.reading.shaping import Shaper
from lakefall.intake.reading.source import Irregular, Source
from lakefall.intake.rows import Op, Reading
from lakefall.lake.purged import Purges
from lakefall.lake.workbench import quote
from lakefall.settings.project import Entity
from lakefall.storage.port import Storage

_TOTALS = ("Total", "TOTAL", "Total:", "Totals", "Grand Total", "Grand total", "Subtotal", "Sum")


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
    return copy_typed(entity, Original(name, lake, original), lake, target, purged)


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
    warnings = [*source.warnings, *_about_extras(entity, source, original)]
    shaped = _shape(Shaper(entity, source, careful), scratch, purged)
    path, findings = Draft(entity, original, scratch, shaped, careful).finish()
    time = f"{quote(entity.effective_at)}::TIMESTAMP" if entity.effective_at else "NULL"
    rows, first, last, total = scratch.bench.rows(
        f"""SELECT count(*), min({time}), max({time}), bool_or({_is_total(entity)})
        FROM {parquet(scratch.location(path))} WHERE _op <> {Op.NOTHING:d}"""
    )[0]
    if total:
        warnings.append("a row looks like a total, and was read as data; see `transform.where`")
    return path, Reading(rows, first, last, tuple(warnings), tuple(findings), source.snapshot)


def _is_total(entity: Entity) -> str:
    label = entity.outputs[0]
    return f"{quote(label.name)} IN {_TOTALS}" if label.type.kind == "text" else "false"


def _shape(shaper: Shaper, scratch: Scratch, purged: Purges) -> str:
    if not shaper.careful:
        with suppress(WorkbenchError):
            return scratch.export(replace(shaper, plain=True).rows(purged))
    return scratch.export(shaper.rows(purged))


def _about_extras(entity: Entity, source: Source, original: Original) -> list[str]:
    if not source.extras:
        return []
    if entity.extra_columns == "refuse":
        raise original.refusal(
            f"column {listed(source.extras)} is not declared; "
            "add it to `columns`, or set `extra_columns` to ignore"
        )
    return [f"ignored the undeclared column {listed(source.extras)}; the lake keeps it"]
