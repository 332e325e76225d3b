"""The timer. It remembers in the lake what it has done, and opens the database only for cause."""

import logging
from datetime import datetime, timedelta
from typing import TypeVar

import msgspec

from lakefall.azure.app import ACTIVITY, App
from lakefall.azure.landing_scan import Survey
from lakefall.azure.outcomes import publish
from lakefall.azure.poison import send_retries
from lakefall.azure.queues import Extract, Intake, Run
from lakefall.azure.sweep import sweep_landing, sweep_runs, sweep_scratch, sweep_unread
from lakefall.core.errors import Gone, TransientError
from lakefall.core.logs import log
from lakefall.lake.lake import TIMER_MEMORY, Lake
from lakefall.ledger.tables import JOURNAL_READ
from lakefall.operations.dispatch import check_deadlines
from lakefall.readiness.timing import deadlines_between, fires
from lakefall.steps import extract
from lakefall.steps.prepare.stamp import stamp_of

# A little under five minutes, because no tick comes exactly on time.
SWEEP_EVERY = timedelta(minutes=4, seconds=30)
# Activity is noted before the work, and once a minute at most, so the work may come this late.
ACTIVITY_LASTS = timedelta(minutes=3)
# How long faults that should pass may hold the timer up, before they raise an alert.
PATIENCE = timedelta(minutes=30)
# Nothing tells of a database that was restored from a backup, so a quiet one is looked at too.
LONGEST_QUIET = timedelta(hours=25)
_SURVEY = "azure/survey.msgpack"


class Memory(msgspec.Struct):
    """When each job last succeeded, and what the last look at the ledger left to do.

    `waiting` has the pipelines with work. `unfinished` asks for another look at the next sweep.
    """

    extracts_at: datetime
    storage_at: datetime
    schedules_at: datetime
    ledger_at: datetime = datetime.min
    settings: str = ""
    journal: int = 0
    waiting: list[str] = []
    unfinished: bool = False


State = TypeVar("State", Memory, Survey)


def on_timer(app: App, now: datetime) -> None:
    """A job that fails holds up no other, and the next tick takes it up again."""
    memory = _load(app, TIMER_MEMORY, Memory(now, now - SWEEP_EVERY, now))
    overdue = now - min(memory.extracts_at, memory.storage_at, memory.schedules_at) > PATIENCE
    for job in (_send_messages, _sweep_storage, _attend_ledger):
        try:
            job(app, memory, now)
        except Exception as error:
            if isinstance(error, TransientError) and not overdue:
                log("timer_put_off", logging.WARNING, error)
            else:
                log("timer_failed", logging.ERROR, error)
    _save(app, TIMER_MEMORY, memory)


def _send_messages(app: App, memory: Memory, now: datetime) -> None:
    for entity in extract.due(app.project, memory.extracts_at, now):
        app.queues.send(Extract(entity.name, now))
    memory.extracts_at = now
    send_retries(app.lake, app.queues)


def _attend_ledger(app: App, memory: Memory, now: datetime) -> None:
    pipelines, after = app.project.pipelines.values(), memory.schedules_at
    ticked = {
        each.name
        for each in pipelines
        if each.trigger.schedule and fires(each.trigger.schedule, each.timezone, after, now)
    }
    activity = app.lake.stat(ACTIVITY)
    active = memory.unfinished or (
        activity is not None and memory.ledger_at < activity.modified + ACTIVITY_LASTS
    )
    if memory.settings != stamp_of(app.project):
        _sweep_ledger(app, memory, now, another_try=set(app.project.pipelines))
    elif (
        (active and (ticked or now - memory.ledger_at >= SWEEP_EVERY))
        or now - memory.ledger_at >= LONGEST_QUIET
        or ticked.intersection(memory.waiting)
        or any(deadlines_between(each, after, now) for each in pipelines)
    ):
        _sweep_ledger(app, memory, now, another_try=ticked)
    memory.schedules_at = now


def _sweep_ledger(app: App, memory: Memory, now: datetime, another_try: set[str]) -> None:
    reading, running = not app.queues.is_empty(Intake), not app.queues.is_empty(Run)
    with app.session() as session:
        memory.journal = int(session.ledger.state.get(JOURNAL_READ) or 0)
        if not reading:
            sweep_unread(app, session)
        memory.waiting = sweep_runs(app, session, another_try)
        check_deadlines(session, now)
        scaled = session.engine.scale_down(session.ledger, session.report)
        memory.ledger_at, memory.schedules_at = now, now
        memory.settings, memory.unfinished = stamp_of(app.project), True
        publish(session, app.env)
        memory.unfinished = reading or running or scaled


def _sweep_storage(app: App, memory: Memory, now: datetime) -> None:
    if now - memory.storage_at < SWEEP_EVERY:
        return
    survey = _load(app, _SURVEY, Survey())
    sweep_landing(app, survey.advance(app.project, app.landing, now))
    _save(app, _SURVEY, survey)
    sweep_scratch(app, now)
    # A decision on the command line, such as `resume`, sends no message.
    memory.unfinished |= Lake(app.lake).journal.has(memory.journal + 1)
    memory.storage_at = now


def _load(app: App, path: str, fresh: State) -> State:
    """Starting afresh costs only time, so a file that is missing or damaged is no error."""
    try:
        with app.lake.read(path) as stream:
            return msgspec.msgpack.decode(stream.read(), type=type(fresh))
    except (Gone, msgspec.DecodeError):
        return fresh


def _save(app: App, path: str, state: Memory | Survey) -> None:
    with app.lake.write(path) as stream:
        stream.write(msgspec.msgpack.encode(state))
