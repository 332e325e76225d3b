"""Keeps a file's bytes in the lake, and sees to it that they are still the same when read."""

import hashlib
from contextlib import suppress
from datetime import datetime

from msgspec.structs import replace

from lakefall.core.assets import Asset
from lakefall.core.clock import now
from lakefall.core.errors import Damaged, Gone, Refusal
from lakefall.lake.lake import CHUNK_BYTES, Lake, digest_of
from lakefall.lake.records import Entry, Manifest
from lakefall.settings.paths import folder_of
from lakefall.settings.project import Entity
from lakefall.steps.register import dated_by, register
from lakefall.steps.session import Session


def keep(session: Session, entity: Entity, asset: Asset) -> tuple[Asset, bool]:
    """Copies exactly the announced version to the lake, and says whether it did so just now."""
    if manifest := session.lake.manifest(asset):
        return _as_in_ledger(manifest.asset, asset), False
    if asset.digest:  # The ledger has it from the journal, and the manifest is lost.
        session.lake.write_manifest(Manifest(asset=asset))
        return asset, False
    try:
        asset = _copy(session, entity, asset)
    except Gone:
        session.lake.storage.delete(session.lake.original(asset))  # A crash may have left one.
        reason = "it was overwritten or removed before it could be read"
        asset = replace(asset, state="missed", reason=f"{asset.path}: {reason}")
    session.write_journal(Entry(files=(asset,)))
    session.lake.write_manifest(Manifest(asset=asset))
    return asset, True


def fault_of_original(lake: Lake, asset: Asset) -> str | None:
    """What is wrong with the asset's original: that it is missing, or that it is damaged."""
    manifest = lake.manifest(asset) or Manifest(asset=asset)
    if manifest.purge == "deleted":
        return None
    digest = digest_of(lake.storage, lake.original(asset))
    if digest is None:
        return "missing"
    sound = digest == (manifest.rewritten_digest or asset.digest) or manifest.purge == "rewriting"
    return None if sound or digest in lake.scrubbed_digests(asset) else "damaged"


def require_original(session: Session, asset: Asset) -> None:
    """One that is missing or damaged is copied again, if landing has the same bytes."""
    from lakefall.steps.intake.purged import clean_original

    fault = fault_of_original(session.lake, asset)
    if fault is None:
        return
    if not copy_again(session, asset):
        raise Damaged(describe_fault(session.lake, asset, fault))
    if entity := session.project.entities.get(asset.entity):
        purged = session.ledger.decisions.purged(entity)
        with suppress(Refusal):
            clean_original(session, entity.on(asset.day), asset, purged)


def describe_fault(lake: Lake, asset: Asset, fault: str) -> str:
    return (
        f"{asset.path}: its original, {lake.original(asset)} in the lake, is {fault}. Put the same "
        f"file back in landing and run `lakefall reload {asset.entity}`, or restore it from a "
        f"backup of the lake, or give it up with `lakefall withdraw {asset.path} "
        f"--delivery {asset.id}`"
    )


def copy_again(session: Session, asset: Asset) -> bool:
    """Says whether it could. The copy is as delivered, so purged keys must leave it again."""
    lake = session.lake
    if digest_of(session.landing, asset.path) != asset.digest:
        return False
    for path in lake.scrub_receipts(asset):
        lake.storage.delete(path)
    with suppress(Gone):
        if _transfer(session, asset, None) == asset.digest:
            lake.write_manifest(Manifest(asset=asset))
            return True
    return False


def _as_in_ledger(kept: Asset, asset: Asset) -> Asset:
    """The entity may have been renamed since the manifest was written."""
    state = "missed" if kept.state == "missed" else "registered"
    return replace(kept, id=asset.id, entity=asset.entity, kept_under=asset.kept_under, state=state)


def _copy(session: Session, entity: Entity, asset: Asset) -> Asset:
    # Before the look at landing, so that what lies there is newer than all of these.
    others = [each for each in session.ledger.assets.beside(asset) if each.id != asset.id]
    read_at = now()
    blob = session.landing.stat(asset.path)
    if blob is None or blob.version != asset.version:
        raise Gone(asset.path)
    asset = dated_by(entity, replace(asset, size=blob.size, modified_at=blob.modified))
    asset = replace(asset, read_at=read_at, written_at=_written_at(asset, others))
    if entity.is_marker(asset.path):
        members = " ".join(_find_parts(session, entity, asset))
        return replace(asset, digest="marker", members=members)
    asset = replace(asset, digest=_transfer(session, asset, asset.version))
    return replace(asset, completes=_completed(session.lake, asset, others))


def _completed(lake: Lake, asset: Asset, others: list[Asset]) -> str | None:
    """At an undated path, the lake key of a version of the same day that was taken too early."""
    before = max((each for each in others if each.digest), key=lambda a: a.age, default=None)
    if asset.dated or not (before and before.presumed_whole and before.size < asset.size):
        return None
    start = digest_of(lake.storage, lake.original(asset), limit=before.size)
    return before.completes or before.lake_key if start == before.digest else None


def _written_at(asset: Asset, earlier: list[Asset]) -> datetime:
    """A file that is copied into a folder may bring an old modified time along. At an undated path
    that is its date. At a dated one it is a correction all the same."""
    return max([asset.modified_at, *(each.age[0] for each in earlier if asset.dated)])


def _transfer(session: Session, asset: Asset, version: str | None) -> str:
    digest = hashlib.sha256()
    with (
        session.lake.storage.write(session.lake.original(asset)) as copy,
        session.landing.read(asset.path, version) as stream,
    ):
        while chunk := stream.read(CHUNK_BYTES):
            digest.update(chunk)
            copy.write(chunk)
    return digest.hexdigest()


def _find_parts(session: Session, entity: Entity, marker: Asset) -> list[str]:
    folder = folder_of(marker.path)
    blobs = [
        blob
        for blob in session.landing.list(folder)
        if folder_of(blob.path) == folder and blob.path != marker.path
    ]
    return sorted(part.lake_key for part in register(session, blobs) if part.entity == entity.name)
