"""Reads the samples of one entity: first to propose its settings, and then under them."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from lakefall.core.errors import Refusal
from lakefall.formats.headers import listed
from lakefall.formats.original import Original
from lakefall.formats.typed_copy import copy_typed
from lakefall.lake.workbench import open_workbench
from lakefall.operations.starter.groups import Group
from lakefall.operations.starter.proposal import Proposal, propose
from lakefall.operations.starter.samples import (
    Header,
    is_plainly_utf8,
    numbered_names,
    read_header,
    read_sample,
)
from lakefall.settings.entities import header_form
from lakefall.settings.project import Entity
from lakefall.storage.folder import Folder


def study(files: Group, folder: Path, encoding: str, notes: list[str]) -> Proposal | None:
    """None if no sample can be read. Adds to `notes` what is left out."""
    originals = {path: Original(path, Folder(folder), path) for path in files.files}
    delimited = [each for each in originals.values() if each.format == "delimited"]
    advice = "set --encoding"
    if encoding != "utf-8" and (not delimited or any(map(is_plainly_utf8, delimited))):
        encoding, advice = "utf-8", "others like it are UTF-8, so use `earlier` to set its encoding"
    headers, samples = {}, []
    for path, original in originals.items():
        with _skipping(notes, advice):
            headers[path] = read_header(original, encoding)
    with TemporaryDirectory(prefix="lakefall-") as scratch, open_workbench() as bench:
        for number, (path, header) in enumerate(_agreed(headers, originals, notes).items()):
            with _skipping(notes, advice):
                rows = Path(scratch, f"{number}.parquet")
                samples.append(read_sample(originals[path], header, encoding, rows))
            if others := listed(header.other_sheets):
                notes.append(f"{path}: left out the sheet {others}, which has other columns")
        read = replace(files, files=[sample.original.path for sample in samples])
        return propose(read, samples, bench) if samples else None


def refusals(entity: Entity, files: Group, folder: Path) -> Iterator[str]:
    """What intake will say of each sample that it cannot read as the entity."""
    with TemporaryDirectory(prefix="lakefall-") as scratch:
        for path in files.files:
            try:
                copy_typed(entity, Original(path, Folder(folder), path), Folder(Path(scratch)), "t")
            except Refusal as refusal:
                yield f"`lakefall run` will refuse {refusal}"


@contextmanager
def _skipping(notes: list[str], about_encoding: str) -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        notes.append(f"Skipped {refusal}".replace("set `csv.encoding`", about_encoding))


def _agreed(
    headers: dict[str, Header], originals: dict[str, Original], notes: list[str]
) -> dict[str, Header]:
    """The files of an entity all have a header, or none has."""
    named = [set(map(header_form, each.names)) for each in headers.values() if each.present]
    widths = {len(each.names) for each in headers.values()}
    has_rows = all(each.format in ("delimited", "workbook") for each in originals.values())
    # First rows that have nothing in common are data.
    if has_rows and len(named) > 1 and len(widths) == 1 and _are_apart(named):
        names = numbered_names(*widths)
        return {path: replace(each, names=names, present=False) for path, each in headers.items()}
    if not named:
        return headers
    for path in (path for path, each in headers.items() if not each.present):
        notes.append(f"Skipped {path}: it seems to have no header, while others like it have one")
    return {path: each for path, each in headers.items() if each.present}


def _are_apart(sets: list[set[str]]) -> bool:
    return sum(map(len, sets)) == len(set().union(*sets))
