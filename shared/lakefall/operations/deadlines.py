"""Tells of dates that were still incomplete at their pipeline's `expect_by`."""

import logging
from datetime import datetime, timedelta

from lakefall.core.logs import log
from lakefall.ledger import LOCK_WAIT_SECONDS
from lakefall.readiness.plan import Wait, in_force, missing_from
from lakefall.readiness.timing import deadlines_between
from lakefall.steps.run.situation import read_situation, window_start
from lakefall.steps.session import Session

_CHECKED = "deadlines checked"


def check_deadlines(session: Session, now: datetime) -> None:
    """Adds one event for each incomplete date whose deadline has passed since the last check."""
    ledger = session.ledger
    pipelines = [each for each in session.project.pipelines.values() if each.expect_by]
    if not pipelines:
        return
    missed = []
    with ledger.lock("deadlines", LOCK_WAIT_SECONDS), ledger.transaction():
        checked = ledger.state.get(_CHECKED)
        after = datetime.fromisoformat(checked) if checked else now - timedelta(days=1)
        for pipeline in pipelines:
            for day in deadlines_between(pipeline, after, now):
                situation = read_situation(session, pipeline, window_start(session, pipeline, day))
                arrived = [each for each in in_force(pipeline, situation) if each.day == day]
                # With no mandatory entity, any one file would have completed the date.
                any_entity = () if arrived else pipeline.entities
                missing = missing_from(pipeline, day, arrived) or any_entity
                if missing and day not in situation.forced:
                    wait = Wait(pipeline.name, day, missing, ())
                    ledger.outbox.add("DeadlineMissed", pipeline.name, **wait.for_log())
                    missed.append(wait)
        ledger.state.set(_CHECKED, max(after, now).isoformat())
    for wait in missed:
        late = ", ".join(wait.missing)
        session.report.warnings.append(f"{wait.pipeline} {wait.day}: {late} missed the deadline")
        log("deadline_missed", logging.ERROR, wait)
