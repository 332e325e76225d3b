"""Keeps the lake's originals as they were delivered, but for purged keys, which it takes out."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from lakefall.core.assets import Asset
from lakefall.core.errors import Damaged, Gone, Refusal
from lakefall.lake.lake import CHUNK_BYTES, Lake, digest_of
from lakefall.lake.purged import Purges, purges_digest
from lakefall.lake.records import Manifest
from lakefall.settings.project import Entity
from lakefall.steps.session import Session

DELETED = "the lake does not keep it, as it may hold a purged key; deliver it again, mended"


def fault_of_original(lake: Lake, asset: Asset) -> str | None:
    """What is wrong with the asset's original: that it is missing, or that it is damaged."""
    manifest = _manifest(lake, asset)
    if manifest.purge == "deleted":
        return None
    digest = digest_of(lake.storage, lake.original(asset))
    if digest is None:
        return "missing"
    sound = digest == (manifest.rewritten_digest or asset.digest) or manifest.purge == "rewriting"
    return None if sound or digest in lake.scrubbed_digests(asset) else "damaged"


def require_original(session: Session, asset: Asset) -> None:
    """Copies a missing or damaged original from landing again, or else raises `Damaged`."""
    if fault := fault_of_original(session.lake, asset):
        if not _copy_again(session, asset):
            raise Damaged(describe_fault(session.lake, asset, fault))
        if entity := session.project.entities.get(asset.entity):
            clean_or_delete(session, entity, asset)


def describe_fault(lake: Lake, asset: Asset, fault: str) -> str:
    return (
        f"{asset.path}: its original, {lake.original(asset)} in the lake, is {fault}. Put the same "
        f"file back in landing and run `lakefall reload {asset.entity}`, or restore it from a "
        f"backup of the lake, or give it up with `lakefall withdraw {asset.path} "
        f"--delivery {asset.id}`"
    )


def _copy_again(session: Session, asset: Asset) -> bool:
    """False unless landing has the same bytes. The copy has its purged keys again."""
    lake = session.lake
    if digest_of(session.landing, asset.path) != asset.digest:
        return False
    for path in lake.scrub_receipts(asset):
        lake.storage.delete(path)
    with suppress(Gone):
        if copy_original(session, asset, None) == asset.digest:
            lake.write_manifest(Manifest(asset=asset))
            return True
    return False


def copy_original(session: Session, asset: Asset, version: str | None) -> str:
    """Copies the file from landing to the lake, and returns the digest of its bytes."""
    digest = hashlib.sha256()
    with (
        session.lake.storage.write(session.lake.original(asset)) as copy,
        session.landing.read(asset.path, version) as stream,
    ):
        while chunk := stream.read(CHUNK_BYTES):
            digest.update(chunk)
            copy.write(chunk)
    return digest.hexdigest()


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


def erasures_digest(session: Session, entity: Entity, asset: Asset, purged: Purges) -> str:
    """Changes with each purge that bears on the file."""
    found = erasures(session, entity, asset, purged)
    return purges_digest(tuple(each for erasure in found for each in erasure.purged))


def clean_original(session: Session, entity: Entity, asset: Asset, purged: Purges) -> None:
    """Takes purged keys out of a sound original. If it cannot, it deletes it and refuses it."""
    lake = session.lake
    storage, original = lake.storage, lake.original(asset)
    needed = erasures(session, entity, asset, purged)
    # Other settings may be able to read an original that was deleted.
    if needed and not storage.stat(original) and not _copy_again(session, asset):
        raise Refusal(f"{asset.path}: {DELETED}")
    for erasure in needed:
        # A receipt says that the original is clean, so a later mistake in the settings cannot get
        # it deleted. One of format 1 is empty, and vouches for neither titles nor other sheets.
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


def clean_or_delete(session: Session, entity: Entity, asset: Asset) -> None:
    """As `clean_original`, with the settings of the file's date, and with no refusal."""
    purged = session.ledger.decisions.purged(entity)
    with suppress(Refusal):
        clean_original(session, entity.on(asset.day), asset, purged)


def delete_original(lake: Lake, asset: Asset) -> None:
    lake.write_manifest(replace(_manifest(lake, asset), purge="deleted", rewritten_digest=None))
    lake.storage.delete(lake.original(asset))


def _erase(
    session: Session, entity: Entity, asset: Asset, erasure: Erasure, was_clean: bool
) -> None:
    """Takes one entity's purged keys out of the original. Raises `Refusal` if one may be left."""
    from lakefall.formats import read_file
    from lakefall.formats.erasure import scrub, scrub_other_tables
    from lakefall.formats.registry import identify

    lake, (owner, purged) = session.lake, erasure
    file = partial(identify, asset.path, lake.storage, lake.original(asset))
    rewrite = partial(_rewrite, lake, asset)
    if owner is not entity and rewrite(lambda: scrub_other_tables(owner, entity, file(), purged)):
        return
    if rewrite(lambda: scrub(owner, file(), purged)) or was_clean:
        return
    # If it loads all the same, its ragged rows are only set aside, and can go.
    read_file(owner, asset.path, lake.storage, lake.original(asset), None, purged)
    if not rewrite(lambda: scrub(owner, file(), purged, ragged=True)):
        raise Refusal(f"{asset.path}: its keys cannot be read")
    session.report.warnings.append(
        f"{asset.path}: its ragged rows were dropped, as they may hold a purged key"
    )


def _rewrite(lake: Lake, asset: Asset, scrub: Callable[[], bool]) -> bool:
    """Runs `scrub`. The manifest is marked first, lest a crash leave what looks like damage."""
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
