"""Keeps purged keys out of the lake's originals, and so out of all that is made from them."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from lakefall.core.assets import Asset
from lakefall.core.clock import new_id
from lakefall.core.errors import Refusal
from lakefall.lake.lake import Lake, digest_of
from lakefall.lake.purged import Purges, purges_digest
from lakefall.lake.records import Manifest
from lakefall.settings.project import Entity
from lakefall.steps.intake.originals import copy_again
from lakefall.steps.session import Session

DELETED = "the lake does not keep it, as it may hold a purged key; deliver it again, mended"


class Erasure(NamedTuple):
    """The purged keys of an entity that a file feeds."""

    owner: Entity
    purged: Purges


def erasures(session: Session, entity: Entity, asset: Asset, purged: Purges) -> list[Erasure]:
    """The entity's own `purged` keys, and those of the others that the same path feeds."""
    found = [Erasure(entity, purged)]
    for other in session.project.entities.values():
        if other.name != entity.name and other.match(asset.path):
            found.append(Erasure(other.on(asset.day), session.ledger.decisions.purged(other)))
    return [each for each in found if each.purged]


def digest_of_erasures(found: Iterable[Erasure]) -> str:
    return purges_digest(tuple(each for _, purged in found for each in purged))


def clean_original(session: Session, entity: Entity, asset: Asset, purged: Purges) -> None:
    """Takes purged keys out of a sound original. If it cannot, it deletes it and refuses it."""
    lake = session.lake
    storage, original = lake.storage, lake.original(asset)
    due = erasures(session, entity, asset, purged)
    # Other settings may be able to read an original that was deleted.
    if due and not storage.stat(original) and not copy_again(session, asset):
        raise Refusal(f"{asset.path}: {DELETED}")
    for erasure in due:
        # Without this receipt, a mistake in the settings would get clean originals deleted. One of
        # format 1 is empty, and says nothing of title lines and other sheets.
        receipt = storage.stat(lake.scrub_receipt(asset, erasure.purged))
        if receipt and receipt.size:
            continue
        try:
            _erase(session, entity, asset, erasure, was_clean=receipt is not None)
        except Refusal as refusal:
            delete_original(lake, asset)
            raise Refusal(f"{refusal} ({DELETED})") from None
        digest = _manifest(lake, asset).rewritten_digest or asset.digest
        with storage.write(lake.scrub_receipt(asset, erasure.purged)) as stream:
            stream.write(str(digest).encode())


def delete_original(lake: Lake, asset: Asset) -> None:
    lake.write_manifest(replace(_manifest(lake, asset), purge="deleted", rewritten_digest=None))
    lake.storage.delete(lake.original(asset))


@contextmanager
def draft_in(lake: Lake) -> Iterator[str]:
    """A path for a file that lasts for the block."""
    from lakefall.formats.scratch import SCRATCH

    draft = SCRATCH + new_id()
    try:
        yield draft
    finally:
        lake.storage.delete(draft)


def _erase(
    session: Session, entity: Entity, asset: Asset, erasure: Erasure, was_clean: bool
) -> None:
    """Raises `Refusal` if a key may be left."""
    from lakefall.formats import read_file
    from lakefall.formats.erasure import scrub, scrub_unread

    lake, (owner, purged) = session.lake, erasure
    file = asset.path, lake.storage, lake.original(asset)
    if owner is not entity and _rewrite(
        lake, asset, partial(scrub_unread, owner, entity, *file, purged)
    ):
        return
    if _rewrite(lake, asset, partial(scrub, owner, *file, purged)) or was_clean:
        return
    # If it loads all the same, its ragged rows are only set aside, and can go.
    with draft_in(lake) as draft:
        read_file(owner, *file, draft, purged)
    if not _rewrite(lake, asset, partial(scrub, owner, *file, purged, ragged=True)):
        raise Refusal(f"{asset.path}: its keys cannot be read")
    session.report.warnings.append(
        f"{asset.path}: its ragged rows were dropped, as they may hold a purged key"
    )


def _rewrite(lake: Lake, asset: Asset, scrub: Callable[[], bool]) -> bool:
    """The manifest is told first, so that a crash leaves no original that seems damaged."""
    manifest, original = _manifest(lake, asset), lake.original(asset)
    before = lake.storage.stat(original)
    lake.write_manifest(replace(manifest, purge="rewriting"))
    clean = scrub()
    if manifest.purge == "rewriting" or lake.storage.stat(original) != before:
        digest = digest_of(lake.storage, original)
        manifest = replace(manifest, purge="rewritten", rewritten_digest=digest)
    lake.write_manifest(manifest)
    return clean


def _manifest(lake: Lake, asset: Asset) -> Manifest:
    return lake.manifest(asset) or Manifest(asset=asset)
