"""Commits a pipeline's work, and keeps the record of the run.

Steps are applied in order, and a transaction commits as soon as the tables pass their checks. So
a date that fails loads together with the later date that mends it, and if none does, all up to the
last state that passed is kept.
"""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import date

from lakefall.core.clock import now
from lakefall.core.errors import CheckFailed, LakefallError, TransientError, WarehouseError
from lakefall.core.logs import log
from lakefall.core.report import Run
from lakefall.readiness.plan import Step
from lakefall.readiness.triggers import Change
from lakefall.settings.project import Pipeline
from lakefall.steps.run.after_load import after_load
from lakefall.steps.run.attempt import Attempt, Loader, joined, loaded_of
from lakefall.steps.run.choices import note_taken
from lakefall.steps.run.faults import Fault, blaming
from lakefall.steps.run.load import COUNTS
from lakefall.steps.run.tally import Tally
from lakefall.steps.run.work import Work, find_work
from lakefall.steps.session import Session

# An error ends its transaction, so the next try loads those dates again. After this many errors
# running, each try goes twice as much further as the one before.
PATIENCE = 4
_TOLD = ("first_day", "last_day", "files", *COUNTS, "set_aside", "warned")


@dataclass
class Running:
    """`run` is always the record as last committed. A run that was cut short goes on under it.

    A turn that finds nothing to do is no run, and is not `recorded` unless it was asked for.
    """

    session: Session
    pipeline: Pipeline
    run: Run
    recorded: bool
    _tally: Tally = field(default_factory=Tally)

    def go(self, changes: Sequence[Change], advance: bool) -> Run:
        try:
            self._do(find_work(self.session, self.pipeline, changes, advance))
        except TransientError:
            raise
        except LakefallError as error:
            self._fail(error)
        finally:
            self._tell_findings()
        if self.recorded:
            self.session.report.runs.append(self.run)
        return self.run

    def _do(self, work: Work) -> None:
        session, steps = self.session, work.steps
        if not steps:
            self._idle(work)
            return
        if self.pipeline.scale_up:
            deliveries = (*work.plan.added, *loaded_of(session, self.pipeline, work.reloaded))
            rows = sum(each.row_count for each in deliveries)
            session.engine.scale_up(session.ledger, session.report, self.pipeline, rows)
        loader = Loader(session, self.pipeline, work, self.run)
        try:
            self._load(loader, steps)
        except (CheckFailed, WarehouseError):
            if not (work.reloads and work.plan.backlog):
                raise
            # A reload takes the new dates with it, but must not wait for one that fails.
            self._load(loader, [work.plan.repair, *work.plan.backlog])
        log("run_completed", logging.INFO, self.run, files=self.run.files)

    def _idle(self, work: Work) -> None:
        """Even with nothing to load, new settings may bring checks that the tables fail."""
        with self.session.ledger.transaction():
            run, tally = self.run, self._tally
            if work.changes:
                attempt = Attempt(Loader(self.session, self.pipeline, work, run), [Step()], 1)
                try:
                    attempt.apply(1)
                except Fault as fault:
                    raise fault.as_error(str(fault)) from fault
                run, tally = self._counted(run, attempt)
            run = self._finish(work, run)
        self.run, self._tally = run, tally

    def _load(self, loader: Loader, steps: list[Step]) -> None:
        started = self.run.started_at or now()
        total = self.run.steps_done + len(steps)
        self.run = self._save(replace(self.run, state="running", started_at=started, steps=total))
        progress = iter(self.session.progress(steps, f"Loading {self.pipeline.name}"))
        next(progress, None)
        at_once, errors, due = 1, 0, len(steps)
        while due > 0:
            attempt = Attempt(loader, steps, due)
            try:
                self._commit(attempt, at_once)
            except CheckFailed:
                if not (later := loader.later_dates(steps)):
                    raise
                steps, at_once = steps + later, attempt.taken + 1
            except Fault as fault:
                if attempt.is_last:
                    if fault.day or not (later := loader.later_dates(steps)):
                        raise attempt.explain(fault) from fault
                    steps = steps + later
                errors += 1
                further = len(steps) if fault.day else 2 ** max(0, errors - PATIENCE)
                at_once = attempt.taken + further
            else:
                _advance(progress, attempt.taken)
                steps, due = steps[attempt.taken :], due - attempt.taken
                at_once, errors = 1, 0

    def _commit(self, attempt: Attempt, at_once: int) -> None:
        with self.session.ledger.transaction():
            attempt.apply(at_once)
            attempt.conclude()
            run, tally = self._counted(_after(self.run, attempt), attempt)
            run = self._finish(attempt.loader.work, run) if attempt.ends_run else self._save(run)
            # A stored procedure may commit. By now, that could only commit the whole load.
            with blaming(None):
                after_load(self.session, self.pipeline)
            note_taken(self.session, self.pipeline, joined(attempt.applied).added)
        self.run, self._tally = run, tally
        attempt.committed()

    def _counted(self, run: Run, attempt: Attempt) -> tuple[Run, Tally]:
        before, findings = self._tally, self.session.ledger.findings
        tally = before.after(findings, attempt.recorded, attempt.loader.tables, attempt.judged)
        set_aside = run.set_aside + tally.rows("set_aside") - before.rows("set_aside")
        warned = run.warned + tally.rows("warn") - before.rows("warn")
        return replace(run, set_aside=set_aside, warned=warned), tally

    def _finish(self, work: Work, run: Run) -> Run:
        ledger, name = self.session.ledger, self.pipeline.name
        if work.advance:
            ledger.changes.remove(work.changes)
            ledger.loads.settle(name, work.since, work.plan.settled)
            if work.plan.more:
                ledger.changes.add([name], date.max)
        else:
            ledger.changes.defer([change for change in work.changes if change.urgent])
        if not self.recorded:
            return run
        run = self._save(replace(run, state="completed", finished_at=now()))
        facts = {each: getattr(run, each) for each in _TOLD}
        ledger.outbox.add("RunCompleted", name, run_id=run.id, pipeline=name, **facts)
        return run

    def _fail(self, error: LakefallError) -> None:
        """The message may quote rows, so the event and the log get only the error's kind."""
        name = self.pipeline.name
        about = {"run_id": self.run.id, "pipeline": name, "error": type(error).__name__}
        failed = replace(self.run, state="failed", finished_at=now(), error=str(error))
        with self.session.ledger.transaction():
            self.run = self._save(failed)
            self.session.ledger.outbox.add("RunFailed", name, **about)
        log("run_failed", logging.ERROR, self.run, error)

    def _tell_findings(self) -> None:
        """Of what was committed, however the run ends. Pipelines may share a file."""
        warnings = self.session.report.warnings
        told = set(warnings)
        warnings += [each for each in self._tally.warnings() if each not in told]
        if rows := self._tally.rows("set_aside"):
            log("rows_set_aside", logging.ERROR, self.run, rows=rows)
        if rows := self._tally.rows("warn"):
            log("rows_warned", logging.ERROR, self.run, rows=rows)

    def _save(self, run: Run) -> Run:
        runs = self.session.ledger.runs
        (runs.save if self.recorded else runs.add)(run)
        self.recorded = True
        return run


def _advance(progress: Iterator[object], steps: int) -> None:
    for _ in range(steps):
        next(progress, None)


def _after(run: Run, attempt: Attempt) -> Run:
    """The record of the run with the attempt's steps done."""
    step = joined(attempt.applied)
    days = [day for day in (run.first_day, run.last_day, *step.days) if day]
    return replace(
        run,
        steps=max(run.steps, run.steps_done + attempt.taken),
        steps_done=run.steps_done + attempt.taken,
        files=run.files + sum(len(delivery.parts) for delivery in step.added),
        first_day=min(days, default=None),
        last_day=max(days, default=None),
        **{name: getattr(run, name) + attempt.counts[name] for name in COUNTS},
    )
