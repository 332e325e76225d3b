"""Takes one registered asset into the lake, and records the outcome."""

import logging
from contextlib import AbstractContextManager

from lakefall.core.assets import Asset
from lakefall.core.errors import Damaged
from lakefall.core.logs import log
from lakefall.lake.records import Outcome
from lakefall.readiness.deliveries import Paths
from lakefall.settings.project import Entity
from lakefall.steps.intake.originals import keep
from lakefall.steps.intake.outcomes import needs_reading, read, refused
from lakefall.steps.session import Session

LOCK_WAIT_SECONDS = 600


def asset_lock(session: Session, key: str) -> AbstractContextManager[None]:
    return session.ledger.lock(f"asset {key}", LOCK_WAIT_SECONDS)


def take_in(session: Session, key: str, again: bool = False) -> list[Asset]:
    """Reads an asset that is unread, and returns a marker's unread parts.

    With `again`, it also reads one that was read under other settings. Only do that under the lock
    of a pipeline, where the session's settings are known to be the ones in force.
    """
    with asset_lock(session, key):
        for asset in session.ledger.assets.get([key]):
            entity = session.project.entities.get(asset.entity)
            if entity is None:
                continue
            if asset.state == "registered" or (again and needs_reading(entity, asset)):
                outcome = _read_or_refuse(session, entity, asset)
                with session.ledger.transaction():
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


def record(session: Session, outcome: Outcome) -> None:
    """Call it in a transaction, so that the state and the work that follows from it are one."""
    ledger, asset = session.ledger, outcome.asset
    ledger.assets.save(asset)
    ledger.findings.replace_for(asset, outcome.findings)
    ledger.changes.add((each.name for each in session.project.fed_by(asset.entity)), asset.day)
    if asset.state == "missed":
        session.report.missed.append(str(asset.reason))
        ledger.outbox.add("FileMissed", asset.path, **asset.for_log())
        log("file_missed", logging.ERROR, asset)
    elif asset.state == "refused" and _is_news(session, asset):
        session.report.refused.append(str(asset.reason))
        ledger.outbox.add("FileRefused", asset.path, **asset.for_log())
        log("file_refused", logging.ERROR, asset)
    elif asset.state == "stored":
        session.report.warnings += [f"{asset.path}: {warning}" for warning in outcome.warnings]
        warnings = len(outcome.warnings)
        log("file_stored", logging.INFO, asset, rows=asset.row_count, warnings=warnings)


def _read_or_refuse(session: Session, entity: Entity, asset: Asset) -> Outcome:
    is_new = False
    if asset.state == "registered":
        asset, is_new = keep(session, entity, asset)
    try:
        return read(session, entity, asset, is_new)
    except Damaged as error:
        if asset.state == "stored":  # It may be loaded, and its rows must not go unasked.
            raise
        return refused(asset, entity, error)


def _is_news(session: Session, asset: Asset) -> bool:
    """False for the same bytes again, and for a version that was corrected or withdrawn since."""
    paths = Paths(session.ledger.assets.beside(asset))
    standing = paths.news(paths.versions[asset.entity, asset.path])[-1 if asset.dated else 0 :]
    return any(each.id == asset.id and not each.withdrawn for each in standing)
