"""Upgrades a lake from format 1 to 2, by writing to it what only its ledger knew.

Format 1 has no journal, so no record of holds or of what each pipeline took. Nor does it say what
intake made of a file, or what digest a purge left an original with. Every part may be done again.
"""

from collections.abc import Iterator, Sequence
from datetime import date
from pathlib import PurePosixPath
from typing import get_args

from msgspec.structs import replace

from lakefall.core.assets import Asset
from lakefall.core.clock import new_id, now
from lakefall.core.columns import Column
from lakefall.core.report import Run
from lakefall.core.tables import EntityTable, TableId
from lakefall.db.port import batches
from lakefall.lake import records
from lakefall.lake.records import FORMAT, Action, Choice, Decision, Entry, Manifest, Outcome
from lakefall.ledger.tables import JOURNAL_READ
from lakefall.steps.intake.copies import rows_digest
from lakefall.steps.session import Session

_UPGRADED = "format.json"
_ADVICE = "Put it back from a backup of the lake; or delete it, and make that decision again"


def upgrade_lake(session: Session) -> None:
    lake, ledger = session.lake, session.ledger
    # Reading the mark raises if it is of a newer format. A damaged one still counts.
    mark = records.read_record(lake.storage, _UPGRADED, records.LakeRecord)
    if mark or lake.storage.stat(_UPGRADED):
        return
    manifests = list(lake.manifests(lake.manifest_paths().values()))
    old = [manifest for manifest in manifests if manifest.format < FORMAT]
    decided = list(_decisions(session))
    purged = {decision.target for decision in decided if decision.action == "purge"}
    for manifest in session.progress(old, "Upgrading the lake"):
        lake.write_manifest(_with_deletion(session, lake.upgraded(manifest), purged))
    read = [a for a in ledger.assets.of(sorted(ledger.assets.entities())) if a.reading]
    for asset in session.progress(read, "Recording what was read"):
        digest = rows_digest(lake.storage, lake.typed_copy(asset)) if asset.copy_name else None
        findings = tuple(ledger.findings.of(asset))
        lake.write_outcome(Outcome(asset=asset, findings=findings, rows_digest=digest))
    files = sorted((manifest.asset for manifest in manifests), key=lambda a: a.registered_at)
    for some_files in batches(files):
        session.write_journal(Entry(files=tuple(some_files)))
    if decisions := (*decided, *_forces(session, decided, files)):
        session.write_journal(Entry(decisions=decisions))
    for some_choices in batches(list(_choices(session))):
        session.write_journal(Entry(choices=tuple(some_choices)))
    if old and not ledger.tables.all():
        # Nothing says what the lost warehouse held, so it does not wait for triggers.
        for name in session.project.pipelines:
            ledger.runs.add(Run(pipeline=name))
    records.write_record(lake.storage, _UPGRADED, records.LakeRecord())


def forced_once_upgraded(session: Session, pipeline: str) -> set[date]:
    """The pipeline's forced dates, for a preview of a ledger that may still be of format 1."""
    ledger = session.ledger
    forced = ledger.decisions.forced().get(pipeline, set())
    if not forced or ledger.state.get(JOURNAL_READ) is not None:
        return forced
    loaded = [each.day for each in ledger.loads.since_day(pipeline, date.min)]
    return forced | _to_force(forced, loaded)


def _with_deletion(session: Session, manifest: Manifest, purged: set[str]) -> Manifest:
    """Notes that a purge deleted the original, if the file has neither that nor a typed copy."""
    asset, lake = manifest.asset, session.lake
    if asset.entity not in purged or asset.is_marker or not asset.digest:
        return manifest
    names = [blob.path.rpartition("/")[2] for blob in lake.storage.list(lake.folder(asset))]
    is_kept = any(name == "original" or name.startswith("rows-") for name in names)
    return manifest if is_kept else replace(manifest, purge="deleted")


def _decisions(session: Session) -> Iterator[Decision]:
    """The decisions in the ledger or under `decisions/`, oldest first, as ids sort by time."""
    storage = session.lake.storage
    found = {each.id: each for each in session.ledger.decisions.of(*get_args(Action))}
    for path in (blob.path for blob in storage.list("decisions/") if blob.path.endswith(".json")):
        is_new = PurePosixPath(path).stem not in found
        if is_new and (decision := records.read_record(storage, path, Decision, _ADVICE)):
            found[decision.id] = decision
    for _, decision in sorted(found.items()):
        key = _key_of(session, decision.target) if decision.action == "purge" else ()
        yield replace(decision, format=1, key=decision.key or key)


def _key_of(session: Session, name: str) -> tuple[Column, ...]:
    """The entity's key as it was last prepared. The settings may already have another."""
    for table in session.ledger.tables.all().values():
        if isinstance(table, EntityTable) and table.id.name == name:
            return table.key_columns
    entity = session.project.entities.get(name)
    return entity.key_columns if entity else ()


def _forces(
    session: Session, decided: Sequence[Decision], files: Sequence[Asset]
) -> Iterator[Decision]:
    """New decisions to force the dates that format 1 let load, and that format 2 would not."""
    has_ledger = bool(session.ledger.tables.all())
    for name, pipeline in session.project.pipelines.items():
        own = (each for each in decided if (each.action, each.target) == ("force", name))
        forced = {date.fromisoformat(each.detail[0]) for each in own}
        if has_ledger:
            days = [each.day for each in session.ledger.loads.since_day(name, date.min)]
        else:
            days = [asset.day for asset in files if asset.entity in pipeline.entities]
        for day in _to_force(forced, days):
            yield Decision(
                id=new_id(), action="force", target=name, detail=(str(day),), made_at=now()
            )


def _to_force(forced: set[date], loaded: Sequence[date]) -> set[date]:
    """The last loaded date, if a later one is forced: in format 1, that let it load."""
    last = max(loaded, default=date.max)
    return {last} - forced if last < max(forced, default=date.min) else set()


def _choices(session: Session) -> Iterator[Choice]:
    """What pipelines took or hold, which the ledger's migration worked out from its loads."""
    ledger = session.ledger
    tables = ledger.tables.all().values()
    limits = {table.id: table.max_deletes for table in tables if isinstance(table, EntityTable)}
    for choice, _, entity in ledger.choices.about(sorted(ledger.assets.entities())):
        terms = limits.get(TableId(choice.pipeline, entity))
        yield replace(choice, terms=terms) if choice.held else choice
