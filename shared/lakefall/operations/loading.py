"""The use cases that take files to the tables.

`load` goes the whole way. The Function App takes one step per event or message (`receive`,
`take_file`, `take_turn`), and its timer calls `sweep` for work whose message was lost.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from datetime import date, datetime
from functools import partial

from lakefall.core.assets import Asset
from lakefall.core.clock import new_id, now
from lakefall.core.errors import UsageError
from lakefall.core.tables import TableId
from lakefall.ledger.migrations import version_reads
from lakefall.ledger.tables import JOURNAL_READ, UNWRITTEN
from lakefall.operations import preparing
from lakefall.operations.deadlines import check_deadlines
from lakefall.operations.decisions import decide, decide_reloads
from lakefall.operations.dispatch import INLINE, Dispatcher
from lakefall.operations.reloads import request_reloads
from lakefall.readiness.plan import takes
from lakefall.settings.project import Pipeline, Project
from lakefall.settings.shape.pipelines import Trigger
from lakefall.steps.backlog import needs_turn
from lakefall.steps.intake.step import take_in
from lakefall.steps.prepare.stamp import read_stamp
from lakefall.steps.register import adopt_strays, assets_for, register, register_listing
from lakefall.steps.run.pipeline import Cause, obstacle_to, run_pipeline
from lakefall.steps.session import Session
from lakefall.storage.port import Blob


def load(
    session: Session,
    list_files: Callable[[], Collection[Blob]],
    pipeline: str | None = None,
    forcing: Iterable[tuple[str, str, str]] = (),
) -> None:
    """Takes in the listed files, and runs the named pipeline, or else all that have work.

    Each of `forcing` is a decision's id, a pipeline, and the date to force in it."""
    with _expecting_an_opening(session, session.ledger.decisions.former_names):
        preparing.LOAD.begin(session)
        for decision_id, name, day in forcing:
            decide(session, decision_id, "force", name, [day])
        register_listing(session, list_files())
    sweep(session, INLINE, now, pipeline)


def forcible(project: Project, name: str | None, day: date | None) -> list[str]:
    """The pipelines in which to force a date: the named one, or all that have mandatory files."""
    every = project.pipelines.values()
    chosen = [project.pipeline(name)] if name else [each for each in every if each.mandatory]
    names = [each.name for each in chosen if day and takes(each, day)]
    if day and not names:
        raise UsageError(f"{name or 'each pipeline'} has no date {day} to wait for")
    return names


def sweep(
    session: Session, dispatcher: Dispatcher, clock: Callable[[], datetime], only: str | None = None
) -> set[str]:
    """Dispatches the work that the ledger holds, and returns the pipelines that had some.

    With `only`, that pipeline runs whatever its trigger, and the others just catch up.
    """
    changes = session.ledger.changes
    dispatcher.read(session, _with_strays(session, session.ledger.assets.unread))
    names = {only} if only else changes.pipelines() & session.project.pipelines.keys()
    dispatcher.run(session, names, Cause.MANUAL if only else Cause.TRIGGER)
    if only:
        dispatcher.run(session, changes.urgent() - names, Cause.CATCH_UP)
    check_deadlines(session, clock())
    return names


def receive(session: Session, dispatcher: Dispatcher, blobs: Iterable[Blob]) -> None:
    """Registers files that have landed, and has the new ones read."""
    ledger, landed = session.ledger, list(blobs)
    keys = [asset.lake_key for blob in landed for asset in assets_for(session.project, blob)]
    known = partial(ledger.assets.known, keys)
    with _expecting_an_opening(session, ledger.decisions.former_names, known):
        preparing.begin_briefly(session)
        assets = register(session, landed)
    dispatcher.read(session, [asset for asset in assets if asset.state == "registered"])


def take_file(
    session: Session, dispatcher: Dispatcher, lake_key: str, message_id: str = ""
) -> None:
    """Takes one file in, and dispatches a marker's parts and the pipelines that run on arrival.

    If the message that asked for it was once recorded as poison, that record goes.
    """
    ledger = session.ledger
    find, is_poison = partial(ledger.assets.get, [lake_key]), partial(ledger.poison.has, message_id)
    with _expecting_an_opening(session, find, ledger.decisions.paused, is_poison):
        preparing.WORKER.begin(session)
        assets, paused = _with_strays(session, find), ledger.decisions.paused()
        was_poison = is_poison()
    for asset in assets:
        beside = partial(ledger.assets.beside, asset)
        with ledger.database.expecting(find, beside, lambda: ledger.state.get(JOURNAL_READ)):
            dispatcher.read(session, take_in(session, lake_key))
        fed = session.project.fed_by(asset.entity)
        names = [each.name for each in fed if _runs_on_arrival(session, each, asset.day, paused)]
        dispatcher.run(session, names, Cause.TRIGGER)
    if was_poison:
        ledger.poison.remove(message_id)


def take_turn(
    session: Session, dispatcher: Dispatcher, name: str, cause: Cause, message_id: str = ""
) -> None:
    """Gives a pipeline a turn, if the settings still have it, and dispatches those after it.

    As with `take_file`, its message is then no poison.
    """
    is_poison = partial(session.ledger.poison.has, message_id)
    with _expecting_an_opening(session, is_poison):
        preparing.WORKER_TURN.begin(session, wait=dispatcher.lock_wait)
        was_poison = is_poison()
    if pipeline := session.project.pipelines.get(name):
        downstream = run_pipeline(session, pipeline, cause, dispatcher.lock_wait, tells_waits=False)
        dispatcher.run(session, downstream, Cause.TRIGGER)
    if was_poison:
        session.ledger.poison.remove(message_id)


def reload(session: Session, tables: Sequence[TableId], truncate: bool, reread: bool) -> None:
    """Builds tables again from the lake. With `reread`, their entities' files are read again."""
    entities = {table.name for table in tables if reread} & session.project.entities.keys()
    restored = preparing.RELOAD.begin(session, tables, entities)
    decide_reloads(session, new_id(), tables, truncate)
    INLINE.read(session, _with_strays(session, session.ledger.assets.unread))
    if truncate or not restored:  # Otherwise catching up has just built them.
        request_reloads(session, tables, truncate)
    INLINE.run(session, {table.pipeline for table in tables}, Cause.DECISION)
    preparing.catch_up(session)


def worth_a_turn(
    session: Session, names: Iterable[str], poisoned: Collection[str], try_again: Collection[str]
) -> Iterator[str]:
    """The pipelines that would make progress in a turn, so that the timer repeats no failure.

    One whose message is `poisoned`, or whose last run failed on the changes that it still has,
    is left out unless it is in `try_again`.
    """
    ledger = session.ledger
    paused, last_runs = ledger.decisions.paused(), ledger.runs.last_of_each()
    for name in sorted(names):
        changes, last = ledger.changes.of(name), last_runs.get(name)
        blocked = obstacle_to(session.project.pipelines[name], changes, paused)
        stuck = name in poisoned
        if last and last.state == "failed":
            stuck |= all(c.created_at <= (last.started_at or last.requested_at) for c in changes)
        ready = (not blocked or any(c.urgent for c in changes)) and (name in try_again or not stuck)
        if ready or (name not in poisoned and ledger.runs.unfinished(name)):
            yield name


def _expecting_an_opening(
    session: Session, *next_reads: Callable[[], object]
) -> AbstractContextManager[None]:
    """For a block that begins a use case, and then makes the `next_reads`."""
    ledger = session.ledger
    return ledger.database.expecting(
        *version_reads(ledger.database),
        lambda: read_stamp(ledger),
        lambda: ledger.state.some(JOURNAL_READ, UNWRITTEN),
        ledger.state.pending_purges,
        *next_reads,
    )


def _runs_on_arrival(session: Session, pipeline: Pipeline, day: date, paused: set[str]) -> bool:
    """`paused` may be from before the file was read, and a resume since must not miss the file."""
    if pipeline.trigger != Trigger():
        return False
    is_paused = pipeline.name in paused and pipeline.name in session.ledger.decisions.paused()
    return not (is_paused or pipeline.sync == "ignored") or needs_turn(session, pipeline, day)


def _with_strays(session: Session, find: Callable[[], list[Asset]]) -> list[Asset]:
    """What `find` gives, after adopting any file that was registered under a former entity name."""
    assets, entities = find(), session.project.entities
    if any(asset.entity not in entities for asset in assets):
        adopt_strays(session)
        assets = find()
    return [asset for asset in assets if asset.entity in entities]
