"""Keeps purged keys out of the lake's originals, and so out of all that is made from them."""

import shutil
from collections.abc import Callable

from lakefall.errors import Gone, Refusal
from lakefall.intake.reading.erasure import scrub
from lakefall.intake.rows import Reading
from lakefall.lake.purged import Purges
from lakefall.readiness.assets import Asset
from lakefall.session import Session
from lakefall.settings.project import Entity

DELETED = "the lake does not keep it, as it may hold a purged key; deliver it again, mended"


def read_without(
    session: Session,
    entity: Entity,
    asset: Asset,
    purged: Purges,
    read: Callable[[], Reading],
) -> Reading:
    """Calls `read` once the original is clean. If it cannot be, it is deleted and refused."""
    storage, original = session.lake.storage, session.lake.original(asset)
    # Without this receipt, a mistake in the settings would get clean originals deleted.
    receipt = session.lake.scrub_receipt(asset, purged)
    if storage.stat(receipt):
        return read()
    if not storage.stat(original):
        _copy_again(session, asset)
    if not scrub(entity, asset.path, storage, original, purged):
        try:
            read()  # If it loads all the same, its ragged rows are only set aside, and can go.
            if not scrub(entity, asset.path, storage, original, purged, ragged=True):
                raise Refusal(f"{asset.path}: its keys cannot be read")
        except Refusal as refusal:
            storage.delete(original)
            raise Refusal(f"{refusal} ({DELETED})") from None
        session.report.warnings.append(
            f"{asset.path}: its ragged rows were dropped, as they may hold a purged key"
        )
    with storage.write(receipt):
        pass
    return read()


def _copy_again(session: Session, asset: Asset) -> None:
    """Other settings may be able to read an original that was deleted."""
    try:
        with (
            session.lake.storage.write(session.lake.original(asset)) as copy,
            session.landing.read(asset.path, asset.version) as stream,
        ):
            shutil.copyfileobj(stream, copy)
    except Gone:
        raise Refusal(f"{asset.path}: {DELETED}") from None
