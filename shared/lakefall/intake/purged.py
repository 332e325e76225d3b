"""Keeps purged keys out of the lake's originals, and so out of all that is made from them."""

from collections.abc import Callable

from msgspec.structs import replace

from lakefall.errors import Refusal
from lakefall.intake.originals import copy_again
from lakefall.intake.reading.erasure import scrub
from lakefall.intake.rows import Reading
from lakefall.lake.lake import Lake, digest_of
from lakefall.lake.purged import Purges
from lakefall.lake.records import FORMAT, Manifest
from lakefall.readiness.assets import Asset
from lakefall.session import Session
from lakefall.settings.project import Entity

DELETED = "the lake does not keep it, as it may hold a purged key; deliver it again, mended"


def read_without(
    session: Session, entity: Entity, asset: Asset, purged: Purges, read: Callable[[], Reading]
) -> Reading:
    """Calls `read` once the original is clean. If it cannot be, it is deleted and refused."""
    lake = session.lake
    storage, original = lake.storage, lake.original(asset)
    # Other settings may be able to read an original that was deleted.
    if not storage.stat(original) and not copy_again(session, asset):
        raise Refusal(f"{asset.path}: {DELETED}")
    # Without this receipt, a mistake in the settings would get clean originals deleted. One of
    # format 1 is empty, and says nothing of title lines and other sheets.
    receipt = storage.stat(lake.scrub_receipt(asset, purged))
    if receipt and receipt.size:
        return read()
    if not _scrub(lake, entity, asset, purged) and not receipt:
        try:
            read()  # If it loads all the same, its ragged rows are only set aside, and can go.
            if not _scrub(lake, entity, asset, purged, ragged=True):
                raise Refusal(f"{asset.path}: its keys cannot be read")
        except Refusal as refusal:
            delete_original(lake, asset)
            raise Refusal(f"{refusal} ({DELETED})") from None
        session.report.warnings.append(
            f"{asset.path}: its ragged rows were dropped, as they may hold a purged key"
        )
    with storage.write(lake.scrub_receipt(asset, purged)) as stream:
        stream.write(str(FORMAT).encode())
    return read()


def delete_original(lake: Lake, asset: Asset) -> None:
    lake.write_manifest(replace(_manifest(lake, asset), purge="deleted", rewritten_digest=None))
    lake.storage.delete(lake.original(asset))


def _scrub(lake: Lake, entity: Entity, asset: Asset, purged: Purges, ragged: bool = False) -> bool:
    """The manifest is told first, so that a crash leaves no original that seems damaged."""
    manifest, original = _manifest(lake, asset), lake.original(asset)
    lake.write_manifest(replace(manifest, purge="rewriting"))
    clean = scrub(entity, asset.path, lake.storage, original, purged, ragged)
    digest = digest_of(lake.storage, original)
    if digest == asset.digest:
        lake.write_manifest(replace(manifest, purge=None, rewritten_digest=None))
    else:
        lake.write_manifest(replace(manifest, purge="rewritten", rewritten_digest=digest))
    return clean


def _manifest(lake: Lake, asset: Asset) -> Manifest:
    return lake.manifest(asset) or Manifest(asset=asset)
