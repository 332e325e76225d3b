"""Erases one key from the lake and the warehouse. Every part may be done again after a crash."""

import re
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace

import msgspec

from lakefall.clock import new_id
from lakefall.errors import Gone
from lakefall.intake.purged import DELETED
from lakefall.intake.reading.erasure import as_purged, holds_key, key_texts
from lakefall.intake.reading.scratch import SCRATCH
from lakefall.intake.reading.tally import tally_path
from lakefall.intake.step import Outcome, asset_lock, read, record, take_in_all
from lakefall.lake.purged import digests
from lakefall.operations.decisions import decide
from lakefall.operations.reloads import request_reloads
from lakefall.readiness.assets import Asset
from lakefall.run.due import run_in_order
from lakefall.run.load import tables_of
from lakefall.run.locks import LOCK_WAIT_SECONDS, lock_name
from lakefall.run.pipeline import Cause
from lakefall.session import Session
from lakefall.settings.project import Entity
from lakefall.sql.tables import TableId
from lakefall.storage.port import Storage

ERASED = "its message may have quoted a purged key, and was erased"


def purge(session: Session, entity: Entity, key: Sequence[str]) -> None:
    [digest] = as_purged(entity, key).digests
    spellings = {text.strip() for text in (*key, *key_texts(entity, key))}
    quoted = re.compile(rf"(?<!\w)(?:{'|'.join(map(re.escape, spellings))})(?!\w)", re.IGNORECASE)
    if digest not in digests(session.ledger.decisions.purged(entity)):
        decide(session, new_id(), "purge", entity.name, [digest])
    take_in_all(session)
    tables = _reached(session, entity)
    pipelines = sorted({table.pipeline for table in tables})
    with ExitStack() as locks:
        for name in pipelines:
            locks.enter_context(session.warehouse.lock(lock_name(name), LOCK_WAIT_SECONDS))
        # First, so that no run ever repairs a table from typed copies that no longer match it.
        request_reloads(session, tables, truncate=False)
        _purge_lake(session, entity, quoted)
        _purge_errors(session, pipelines, quoted)
    run_in_order(session, pipelines, Cause.DECISION)
    session.report.warnings += [
        f"{table.name} has left the settings and was not purged; drop it, or delete the key by hand"
        for table in session.ledger.tables.all().values()
        if table.id not in tables and any(root.name == entity.name for root in table.roots)
    ]


def still_landed(landing: Storage, entity: Entity, key: Sequence[str]) -> list[str]:
    """The landing files that hold the key. Lakefall never writes to them."""
    purged = as_purged(entity, key)
    found = []
    for blob in (blob for folder in entity.folders for blob in landing.list(folder)):
        if blob.size and entity.match(blob.path) and not entity.is_marker(blob.path):
            try:
                found += [blob.path] * holds_key(entity, blob.path, landing, blob.path, purged)
            except Gone:
                continue
    return sorted(found)


def _reached(session: Session, entity: Entity) -> list[TableId]:
    """The entity's tables, and all that read or point at them, in any pipeline."""
    reached: list[TableId] = []
    for pipeline in session.project.pipelines.values():
        for table in tables_of(session, pipeline):
            own = table.kind == "entity" and table.id.name == entity.name
            if own or not table.needs.isdisjoint(reached):
                reached.append(table.id)
    return reached


def _purge_lake(session: Session, entity: Entity, quoted: re.Pattern[str]) -> None:
    storage = session.lake.storage
    assets = [asset for asset in session.ledger.assets.of([entity.name]) if not asset.is_marker]
    for listed in session.progress(assets, "Purging files"):
        with asset_lock(session, listed.lake_key):
            [asset] = session.ledger.assets.get([listed.lake_key])
            # One that is still unread will be read with the decision in force.
            if asset.state != "registered":
                _delete_others(session, entity, _read_again(session, entity, asset, quoted))
    for blob in list(storage.list(SCRATCH)):
        storage.delete(blob.path)


def _read_again(session: Session, entity: Entity, asset: Asset, quoted: re.Pattern[str]) -> Asset:
    outcome = read(session, entity, asset)
    reason = outcome.asset.reason or ""
    if DELETED in reason:
        session.report.warnings.append(plain := f"{asset.path}: {DELETED}")
        if quoted.search(reason.removeprefix(asset.path)):
            outcome = Outcome(msgspec.structs.replace(outcome.asset, reason=plain))
    with session.warehouse.transaction():
        if outcome.asset.state == asset.state:
            session.ledger.assets.save(outcome.asset)
            session.ledger.findings.replace_for(asset, outcome.findings)
        else:
            record(session, outcome)
    return outcome.asset


def _delete_others(session: Session, entity: Entity, asset: Asset) -> None:
    """Typed copies of earlier settings, and whatever a crash left half written."""
    lake = session.lake
    kept = {lake.manifest_path(asset)}
    if asset.state != "missed":
        purged = session.ledger.decisions.purged(entity)
        original = lake.original(asset)
        kept |= {original, tally_path(original), lake.scrub_receipt(asset, purged)}
    if asset.state == "stored":
        kept.add(lake.typed_copy(asset, entity.reading))
    for blob in list(lake.storage.list(lake.folder(asset))):
        if blob.path not in kept:
            lake.storage.delete(blob.path)


def _purge_errors(session: Session, pipelines: Sequence[str], quoted: re.Pattern[str]) -> None:
    ledger = session.ledger
    with session.warehouse.transaction():
        for run in (run for name in pipelines for run in ledger.runs.failed(name)):
            if quoted.search(run.error or ""):
                ledger.runs.save(replace(run, error=ERASED))
        for message in ledger.poison.all():
            if quoted.search(message.cause):
                ledger.poison.add(replace(message, cause=ERASED))
