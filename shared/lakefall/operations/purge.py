"""Erases keys from the lake and the warehouse. Every part may be done again after a crash.

The decision comes first. Until its work is done, the ledger has the key's digest among its pending
purges, and whoever writes next finishes it. So does a ledger that learns of a purge from the lake.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace

from lakefall.core.clock import new_id
from lakefall.core.errors import Gone, LakefallError, TransientError
from lakefall.core.tables import EntityTable, TableId
from lakefall.lake.purged import digests
from lakefall.lake.records import FORMAT
from lakefall.ledger import LOCK_WAIT_SECONDS
from lakefall.operations.decisions import decide
from lakefall.operations.dispatch import run_in_order
from lakefall.operations.reloads import request_reloads
from lakefall.operations.retired import purge_retired, require_reachable
from lakefall.settings.project import Entity
from lakefall.steps.reconcile.step import LOCK_WAIT_SECONDS as JOURNAL_WAIT_SECONDS
from lakefall.steps.run.building import rebuild, tables_of
from lakefall.steps.run.pipeline import Cause
from lakefall.steps.session import Session
from lakefall.storage.port import Storage

ERASED = "its message may have quoted a purged key, and was erased"


def purge(session: Session, entity: Entity, key: Sequence[str]) -> None:
    from lakefall.formats.erasure import as_purged, key_texts

    purged = as_purged(entity, key)
    require_reachable(session, entity)
    known = set(digests(session.ledger.decisions.purged(entity)))
    if purged.digests <= known:  # Asked again, it looks everywhere again.
        _set_pending(session, added=purged.digests)
    else:
        decide(session, new_id(), "purge", entity.name, list(purged.digests), purged.key)
    spellings = {text.strip() for text in (*key, *key_texts(entity, key))}
    quoted = rf"(?<!\w)(?:{'|'.join(map(re.escape, spellings))})(?!\w)"
    finish_purges(session, quoted=re.compile(quoted, re.IGNORECASE))
    # The key may have been all that kept a date from loading.
    fed = session.project.fed_by(entity.name)
    run_in_order(session, [pipeline.name for pipeline in fed], Cause.DECISION)


def finish_purges(
    session: Session, wait: float = LOCK_WAIT_SECONDS, quoted: re.Pattern[str] | None = None
) -> None:
    """`quoted` finds the key in a message. Without it, any message may have the key."""
    ledger = session.ledger
    if not ledger.state.pending_purges():
        return
    from lakefall.operations.lake_purge import purge_lake

    quoted = quoted or re.compile(".")
    with session.ledger.lock("purge", wait):
        pending = ledger.state.pending_purges()
        entities = [
            entity
            for entity in session.project.entities.values()
            if pending.intersection(digests(ledger.decisions.purged(entity)))
        ]
        tables = _reached(session, {entity.name for entity in entities})
        pipelines = sorted({table.pipeline for table in tables})
        with ExitStack() as locks:
            for name in pipelines:
                locks.enter_context(session.ledger.lock_pipeline(name, wait))
            # First, so that no run ever repairs a table from typed copies that no longer match it.
            if ledger.loads.pipelines():
                request_reloads(session, tables, truncate=False, required=True)
            for entity in entities:
                purge_lake(session, entity, quoted)
            _purge_errors(session, pipelines, quoted)
        run_in_order(session, pipelines, Cause.CATCH_UP)
        obstacles = [*_rebuild_all_the_same(session, tables, wait)]
        obstacles += _purge_retired(session, entities, pending)
        session.engine.drop_remains()
        ledger.database.drop_remains()
        session.report.differences += [f"a purged key may remain: {each}" for each in obstacles]
        if not obstacles:
            _set_pending(session, done=pending)


def still_landed(landing: Storage, entity: Entity, key: Sequence[str]) -> list[str]:
    """The landing files that hold the key. Lakefall never writes to them."""
    from lakefall.formats.erasure import as_purged, holds_key

    purged, found = as_purged(entity, key), []
    for blob in (blob for folder in entity.folders for blob in landing.list(folder)):
        if blob.size and (match := entity.match(blob.path)) and not entity.is_marker(blob.path):
            day = match.time.date() if match.time else entity.day_of(blob.modified)
            with suppress(Gone):
                if holds_key(entity.on(day), blob.path, landing, blob.path, purged):
                    found.append(blob.path)
    return sorted(found)


def _set_pending(session: Session, added: Collection[str] = (), done: Collection[str] = ()) -> None:
    state = session.ledger.state
    with session.ledger.lock("journal", JOURNAL_WAIT_SECONDS), session.ledger.transaction():
        state.set_pending_purges(state.pending_purges().union(added).difference(done))


def _reached(session: Session, entities: Collection[str]) -> list[TableId]:
    """The entities' tables, and all that read or point at them, in any pipeline."""
    reached: list[TableId] = []
    for pipeline in session.project.pipelines.values():
        for table in tables_of(session, pipeline):
            own = isinstance(table, EntityTable) and table.id.name in entities
            if own or not table.needs.isdisjoint(reached):
                reached.append(table.id)
    return reached


def _rebuild_all_the_same(
    session: Session, reached: Sequence[TableId], wait: float
) -> Iterator[str]:
    """Where a run failed, the key must go whatever the checks say. Yields the error of a model
    that cannot be built without it; its pipeline's entities still are."""
    for pipeline in session.project.pipelines.values():
        names = {r.name for r in session.ledger.reloads.pending(pipeline.name) if r.required}
        if not any(table.pipeline == pipeline.name and table.name in names for table in reached):
            continue
        tables = tables_of(session, pipeline)
        for chosen in (tables, [table for table in tables if isinstance(table, EntityTable)]):
            own = names.intersection(table.id.name for table in chosen)
            try:
                with session.ledger.lock_pipeline(pipeline.name, wait):
                    rebuild(session, chosen, own, judged=False)
                break
            except TransientError:
                raise
            except LakefallError as error:
                yield str(error)


def _purge_retired(
    session: Session, entities: Sequence[Entity], pending: frozenset[str]
) -> Iterator[str]:
    """Yields what stands in the way. A table may have been retired since a purge of format 1,
    which is only done again."""
    decisions = session.ledger.decisions
    recent = {d for each in decisions.of("purge") if each.format == FORMAT for d in each.detail}
    for entity in entities:
        purges = [each for each in decisions.purged(entity) if each.digests & pending]
        obstacle = purge_retired(session, entity, purges)
        if obstacle and any(each.digests & pending & recent for each in purges):
            yield obstacle


def _purge_errors(session: Session, pipelines: Sequence[str], quoted: re.Pattern[str]) -> None:
    ledger = session.ledger
    with session.ledger.transaction():
        for run in (run for name in pipelines for run in ledger.runs.failed(name)):
            if quoted.search(run.error or ""):
                ledger.runs.save(replace(run, error=ERASED))
        for message in ledger.poison.all():
            if quoted.search(message.cause):
                ledger.poison.add(replace(message, cause=ERASED))
