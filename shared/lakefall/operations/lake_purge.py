"""Takes an entity's purged keys out of all that the lake keeps of its files."""

import re

from msgspec.structs import replace

from lakefall.errors import Damaged, Refusal
from lakefall.intake.outcomes import read, refused, stored_outcome, without_keys
from lakefall.intake.purged import DELETED, delete_original
from lakefall.intake.reading.scratch import SCRATCH
from lakefall.intake.reading.tally import tally_path
from lakefall.intake.step import asset_lock, record, take_in_all
from lakefall.lake.purged import purges_digest
from lakefall.lake.records import Outcome
from lakefall.readiness.assets import Asset
from lakefall.session import Session
from lakefall.settings.project import Entity


def purge_lake(session: Session, entity: Entity, quoted: re.Pattern[str]) -> None:
    """`quoted` finds the key in the reason that a file is refused."""
    ledger, storage = session.ledger, session.lake.storage
    take_in_all(session)
    assets = [asset for asset in ledger.assets.of([entity.name]) if not asset.is_marker]
    for listed in session.progress(assets, "Purging files"):
        with asset_lock(session, listed.lake_key):
            [asset] = ledger.assets.get([listed.lake_key])
            # One that is still unread will be read with the decision in force.
            if asset.state != "registered":
                outcome = _told(session, _without_keys(session, entity, asset), quoted)
                _record(session, asset, outcome)
                _delete_others(session, entity, outcome.asset)
    for blob in list(storage.list(SCRATCH)):
        storage.delete(blob.path)


def _without_keys(session: Session, entity: Entity, asset: Asset) -> Outcome:
    lake, purged = session.lake, session.ledger.decisions.purged(entity)
    try:
        if asset.state == "unmatched":  # It may match again, so its original is kept clean.
            read(session, replace(entity, path=("**",), complete_on=None), asset)
            return Outcome(asset=asset)
        return read(session, entity, asset)
    except Damaged:
        delete_original(lake, asset)
    session.report.warnings.append(f"{asset.path}: its original was damaged, and is deleted")
    if asset.state == "unmatched":
        return Outcome(asset=asset)
    entity = entity.on(asset.day)
    if asset.state == "stored" and lake.storage.stat(lake.typed_copy(asset)):
        kept = stored_outcome(session, entity, asset) or Outcome(asset=asset)
        outcome = without_keys(session, entity, replace(kept, findings=(), warnings=()), purged)
    else:
        outcome = refused(asset, entity, Refusal(f"{asset.path}: {DELETED}"), purges_digest(purged))
    lake.write_outcome(outcome)
    return outcome


def _told(session: Session, outcome: Outcome, quoted: re.Pattern[str]) -> Outcome:
    """The reason for deleting an original is the refusal of a file that still had the key."""
    asset = outcome.asset
    if DELETED not in (asset.reason or ""):
        return outcome
    session.report.warnings.append(plain := f"{asset.path}: {DELETED}")
    if quoted.search((asset.reason or "").removeprefix(asset.path)):
        outcome = replace(outcome, asset=replace(asset, reason=plain))
        session.lake.write_outcome(outcome)
    return outcome


def _record(session: Session, before: Asset, outcome: Outcome) -> None:
    with session.warehouse.transaction():
        if outcome.asset.state == before.state:
            session.ledger.assets.save(outcome.asset)
            session.ledger.findings.replace_for(before, outcome.findings)
        else:
            record(session, outcome)


def _delete_others(session: Session, entity: Entity, asset: Asset) -> None:
    """What earlier settings made of the file, and whatever a crash left half written."""
    lake = session.lake
    kept = {lake.manifest_path(asset), lake.outcome_path(asset, asset.reading)}
    if asset.state != "missed":
        original, purged = lake.original(asset), session.ledger.decisions.purged(entity)
        kept |= {original, tally_path(original), lake.scrub_receipt(asset, purged)}
    if asset.state == "stored":
        kept.add(lake.typed_copy(asset))
    for blob in list(lake.storage.list(lake.folder(asset))):
        if blob.path not in kept:
            lake.storage.delete(blob.path)
