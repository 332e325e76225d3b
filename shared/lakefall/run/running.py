"""Commits a pipeline's work step by step, and keeps the record of the run."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime

from lakefall.clock import now
from lakefall.errors import LakefallError, TransientError
from lakefall.ledger.runs import Run
from lakefall.logs import log
from lakefall.readiness.assets import Delivery
from lakefall.readiness.triggers import Change
from lakefall.run import scaling
from lakefall.run.after_load import after_load
from lakefall.run.choices import note_taken
from lakefall.run.load import COUNTS, Load, tables_of
from lakefall.run.models import Models
from lakefall.run.work import Work, find_work
from lakefall.session import Session
from lakefall.settings.project import Pipeline


@dataclass
class Running:
    """`run` is always the record as last committed. A run that was cut short goes on under it.

    A turn that finds nothing to do is no run, and is not `recorded` unless it was asked for.
    """

    session: Session
    pipeline: Pipeline
    run: Run
    recorded: bool

    def go(self, changes: Sequence[Change], advance: bool) -> Run:
        try:
            self._do(find_work(self.session, self.pipeline, changes, advance))
        except TransientError:
            raise
        except LakefallError as error:
            self._fail(error)
        if self.recorded:
            self.session.report.runs.append(self.run)
        return self.run

    def _do(self, work: Work) -> None:
        session, steps = self.session, work.steps
        if not steps:
            with session.warehouse.transaction():
                run = self._finish(work, self.run)
            self.run = run
            return
        if self.pipeline.scale_up:
            deliveries = (*work.plan.added, *self._loaded(list(work.reloaded)))
            scaling.raise_for(session, self.pipeline, sum(each.row_count for each in deliveries))
        started = self.run.started_at or now()
        total = self.run.steps_done + len(steps)
        self.run = self._save(replace(self.run, state="running", started_at=started, steps=total))
        tables = tables_of(session, self.pipeline)
        for index, step in enumerate(session.progress(steps, f"Loading {self.pipeline.name}")):
            load = Load(session, tables, step, work.reloaded, None if index else work.upstream)
            with session.warehouse.transaction():
                self._apply(load, work.urgent)
                run = _after(self.run, load)
                run = self._finish(work, run) if index == len(steps) - 1 else self._save(run)
                note_taken(session, self.pipeline, step.added)
            self.run = run
            session.report.warnings.extend(load.warnings)
        log("run_completed", logging.INFO, self.run, files=self.run.files)

    def _apply(self, load: Load, urgent: bool) -> None:
        ledger, name, step = self.session.ledger, self.pipeline.name, load.step
        ledger.loads.forget(name, step.removed)
        # Under new settings, a reloaded file's rows may reach other times than were recorded.
        ledger.loads.record(name, [*self._loaded(list(load.reloads)), *step.added], self.run.id)
        load.entities()
        models = Models(load)
        if not self.run.steps_done and (step.days or load.upstream):
            models.empty_staging()
        models.build()
        load.finish()
        after_load(self.session, self.pipeline)
        since = min(filter(None, (*load.since.values(), load.upstream)), default=date.max)
        downstream = self.session.project.downstream(name)
        ledger.changes.add((each.name for each in downstream), since, name, urgent)

    def _loaded(self, entities: Sequence[str]) -> list[Delivery]:
        loads, name = self.session.ledger.loads, self.pipeline.name
        return [each for entity in entities for each in loads.reaching(name, entity, datetime.min)]

    def _finish(self, work: Work, run: Run) -> Run:
        ledger, name = self.session.ledger, self.pipeline.name
        ledger.reloads.remove(work.reloads)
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
        facts = {each: getattr(run, each) for each in ("first_day", "last_day", "files", *COUNTS)}
        ledger.outbox.add("RunCompleted", name, run_id=run.id, pipeline=name, **facts)
        return run

    def _fail(self, error: LakefallError) -> None:
        """The message may quote rows, so the event and the log get only the error's kind."""
        name = self.pipeline.name
        about = {"run_id": self.run.id, "pipeline": name, "error": type(error).__name__}
        failed = replace(self.run, state="failed", finished_at=now(), error=str(error))
        with self.session.warehouse.transaction():
            self.run = self._save(failed)
            self.session.ledger.outbox.add("RunFailed", name, **about)
        log("run_failed", logging.ERROR, self.run, error)

    def _save(self, run: Run) -> Run:
        runs = self.session.ledger.runs
        (runs.save if self.recorded else runs.add)(run)
        self.recorded = True
        return run


def _after(run: Run, load: Load) -> Run:
    """The record of the run with one more step done."""
    days = [day for day in (run.first_day, run.last_day, *load.step.days) if day]
    return replace(
        run,
        steps_done=run.steps_done + 1,
        files=run.files + sum(len(delivery.parts) for delivery in load.step.added),
        first_day=min(days, default=None),
        last_day=max(days, default=None),
        **{name: getattr(run, name) + load.counts[name] for name in COUNTS},
    )
