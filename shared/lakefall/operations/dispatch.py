"""Finds the work that is due, across pipelines."""

import logging
from collections.abc import Collection
from datetime import datetime, timedelta

from lakefall.core.logs import log
from lakefall.ledger import LOCK_WAIT_SECONDS
from lakefall.readiness.plan import Wait, in_force, missing_from
from lakefall.readiness.timing import deadlines_between
from lakefall.steps.run.pipeline import Cause, run_pipeline
from lakefall.steps.run.situation import read_situation, window_start
from lakefall.steps.session import Session

_CHECKED = "deadlines checked"


def run_in_order(session: Session, names: Collection[str], cause: Cause = Cause.TRIGGER) -> None:
    """Runs the named pipelines, then those that their runs trigger."""
    causes = dict.fromkeys(names, cause)
    for pipeline in session.project.pipelines.values():
        if pipeline.name in causes:
            for name in run_pipeline(session, pipeline, causes[pipeline.name]):
                causes.setdefault(name, cause if cause is Cause.CATCH_UP else Cause.TRIGGER)


def check_deadlines(session: Session, now: datetime) -> None:
    """Raises one event for each date that was incomplete when its `expect_by` was seen to pass."""
    ledger = session.ledger
    pipelines = [each for each in session.project.pipelines.values() if each.expect_by]
    if not pipelines:
        return
    missed = []
    with session.ledger.lock("deadlines", LOCK_WAIT_SECONDS), session.ledger.transaction():
        checked = ledger.state.get(_CHECKED)
        after = datetime.fromisoformat(checked) if checked else now - timedelta(days=1)
        for pipeline in pipelines:
            for day in deadlines_between(pipeline, after, now):
                since = window_start(session, pipeline, day)
                assets = ledger.assets.of(pipeline.entities, since)
                situation = read_situation(session, pipeline, since, assets)
                arrived = [each for each in in_force(pipeline, situation) if each.day == day]
                anything = () if arrived else pipeline.entities
                missing = missing_from(pipeline, day, arrived) or anything
                if missing and day not in situation.forced:
                    wait = Wait(pipeline.name, day, missing, ())
                    ledger.outbox.add("DeadlineMissed", pipeline.name, **wait.for_log())
                    missed.append(wait)
        ledger.state.set(_CHECKED, max(after, now).isoformat())
    for wait in missed:
        late = ", ".join(wait.missing)
        session.report.warnings.append(f"{wait.pipeline} {wait.day}: {late} missed the deadline")
        log("deadline_missed", logging.ERROR, wait)
