"""Takes one registered asset into the lake, and records the outcome."""

import hashlib
import logging
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial

from msgspec.structs import replace

from lakefall.clock import now
from lakefall.errors import Gone, Refusal
from lakefall.intake.rows import Finding
from lakefall.logs import log
from lakefall.readiness.assets import Asset, lake_key
from lakefall.readiness.deliveries import versions_by_path, without_repeats
from lakefall.register import register
from lakefall.session import Session
from lakefall.settings.paths import folder_of
from lakefall.settings.project import Entity

CHUNK_BYTES = 4 << 20
LOCK_WAIT_SECONDS = 600


@dataclass(frozen=True)
class Outcome:
    asset: Asset
    findings: Sequence[Finding] = ()
    warnings: Sequence[str] = ()


def needs_reading(entity: Entity, asset: Asset) -> bool:
    return asset.state == "registered" or asset.reading not in (None, entity.reading)


def asset_lock(session: Session, key: str) -> AbstractContextManager[None]:
    return session.warehouse.lock(f"asset {key}", LOCK_WAIT_SECONDS)


def take_in(session: Session, key: str) -> list[Asset]:
    """Does nothing for an asset that is already read. Returns a marker's unread parts."""
    with asset_lock(session, key):
        for asset in session.ledger.assets.get([key]):
            entity = session.project.entities.get(asset.entity)
            if entity is None:
                continue
            if needs_reading(entity, asset):
                outcome = read(session, entity, _keep(session, entity, asset))
                with session.warehouse.transaction():
                    record(session, outcome)
                asset = outcome.asset
            return session.ledger.assets.unread((asset.members or "").split())
    return []


def take_in_all(session: Session) -> None:
    entities = session.project.entities
    unread = [asset for asset in session.ledger.assets.unread() if asset.entity in entities]
    for asset in session.progress(sorted(unread, key=lambda each: each.path), "Reading files"):
        try:
            for part in take_in(session, asset.lake_key):
                take_in(session, part.lake_key)
        except PermissionError as error:  # It stays registered, and the other files go on.
            session.report.unread.append(f"{asset.path}: {error}; the next run tries again")


def _keep(session: Session, entity: Entity, asset: Asset) -> Asset:
    """Copies exactly the announced version to the lake, unless an earlier attempt has."""
    if kept := session.lake.manifest(asset):
        return replace(kept, id=asset.id)
    try:
        asset = _copy(session, entity, asset)
    except Gone:
        reason = "it was overwritten or removed before it could be read"
        asset = replace(asset, state="missed", reason=f"{asset.path}: {reason}")
    session.lake.write_manifest(asset)
    return asset


def _copy(session: Session, entity: Entity, asset: Asset) -> Asset:
    read_at = now()
    blob = session.landing.stat(asset.path)
    if blob is None or blob.version != asset.version:
        raise Gone(asset.path)
    asset = replace(asset, size=blob.size, modified_at=blob.modified, read_at=read_at)
    if not asset.dated:
        asset = replace(asset, file_time=blob.modified, day=entity.day_of(blob.modified))
    if entity.is_marker(asset.path):
        return replace(
            asset, digest="marker", members=" ".join(_find_parts(session, entity, asset))
        )
    digest = hashlib.sha256()
    with (
        session.lake.storage.write(session.lake.original(asset)) as copy,
        session.landing.read(asset.path, asset.version) as stream,
    ):
        while chunk := stream.read(CHUNK_BYTES):
            digest.update(chunk)
            copy.write(chunk)
    return replace(asset, digest=digest.hexdigest())


def _find_parts(session: Session, entity: Entity, marker: Asset) -> list[str]:
    folder = folder_of(marker.path)
    blobs = [
        blob
        for blob in session.landing.list(folder)
        if folder_of(blob.path) == folder
        and blob.path != marker.path
        and blob.size
        and entity.match(blob.path)
    ]
    register(session, blobs)
    return sorted(lake_key(entity.name, blob.path, blob.version) for blob in blobs)


def read(session: Session, entity: Entity, asset: Asset) -> Outcome:
    """Writes the typed copy of an asset that is in the lake. The ledger is left as it is."""
    if asset.state == "missed":
        return Outcome(asset)
    if asset.is_marker:
        return Outcome(replace(asset, state="stored"))
    from lakefall.intake.reading import read_file

    lake, purged = session.lake, session.ledger.decisions.purged(entity)
    asset = replace(asset, reading=entity.reading)
    copy = lake.typed_copy(asset, entity.reading)
    parse = partial(read_file, entity, asset.path, lake.storage, lake.original(asset), copy, purged)
    if purged:
        from lakefall.intake.purged import read_without

        parse = partial(read_without, session, entity, asset, purged, parse)
    try:
        reading = parse()
    except Refusal as refusal:
        return Outcome(replace(asset, state="refused", reason=str(refusal), row_count=0))
    stored = replace(
        asset,
        state="stored",
        reason=None,
        row_count=reading.rows,
        first_time=reading.first_time,
        last_time=reading.last_time,
        is_snapshot=reading.snapshot,
    )
    return Outcome(stored, reading.findings, reading.warnings)


def record(session: Session, outcome: Outcome) -> None:
    """Call it in a transaction, so that the state and the work that follows from it are one."""
    ledger, asset = session.ledger, outcome.asset
    ledger.assets.save(asset)
    ledger.findings.replace_for(asset, outcome.findings)
    ledger.changes.add((each.name for each in session.project.fed_by(asset.entity)), asset.day)
    about = {"asset_id": asset.id, "entity": asset.entity, "path": asset.path}
    if asset.state == "missed":
        session.report.missed.append(str(asset.reason))
        ledger.outbox.add("FileMissed", asset.path, **about)
        log("file_missed", logging.ERROR, asset)
    elif asset.state == "refused" and _is_news(session, asset):
        session.report.refused.append(str(asset.reason))
        ledger.outbox.add("FileRefused", asset.path, **about)
        log("file_refused", logging.ERROR, asset)
    elif asset.state == "stored":
        session.report.warnings.extend(outcome.warnings)
        log(
            "file_stored", logging.INFO, asset, rows=asset.row_count, warnings=len(outcome.warnings)
        )


def _is_news(session: Session, asset: Asset) -> bool:
    """False for the same bytes again, and for a version that was corrected or withdrawn since."""
    [versions] = versions_by_path(session.ledger.assets.beside(asset)).values()
    standing = without_repeats(versions)[-1 if asset.dated else 0 :]
    return any(each.id == asset.id and not each.withdrawn for each in standing)
