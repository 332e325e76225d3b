"""What one transaction of a run does: it applies steps until the tables pass their checks."""

from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import date, datetime

import msgspec

from lakefall.core.assets import Delivery
from lakefall.core.errors import CheckFailed, WarehouseError
from lakefall.core.report import Run
from lakefall.core.tables import TableId
from lakefall.readiness.plan import Step
from lakefall.settings.project import Pipeline
from lakefall.steps.run.faults import Fault
from lakefall.steps.run.load import Load, tables_of
from lakefall.steps.run.models import Models
from lakefall.steps.run.purged_parents import PurgedParents
from lakefall.steps.run.tally import span
from lakefall.steps.run.verdict import Judged, failed_checks, passes
from lakefall.steps.run.work import Work, find_work
from lakefall.steps.session import Session


class Loader:
    """What a run's attempts share. While it is `fresh`, staging still shows the run before."""

    def __init__(self, session: Session, pipeline: Pipeline, work: Work, run: Run) -> None:
        self.session, self.pipeline, self.work = session, pipeline, work
        self.run_id, self.fresh = run.id, not run.steps_done
        self.tables = tables_of(session, pipeline)
        self.parents = PurgedParents(session)
        self.has_committed = False

    def later_dates(self, steps: Sequence[Step]) -> list[Step]:
        """The ready dates after `steps` that `first_new_date` keeps back, which may mend them."""
        if not (self.work.advance and self.work.plan.more):
            return []
        eager = msgspec.structs.replace(self.pipeline, sync="all_new_dates")
        last = max(joined(steps).days, default=date.max)
        plan = find_work(self.session, eager, self.work.changes, advance=True).plan
        return [step for step in plan.backlog if step.days[0] > last]


class Attempt:
    """The run has the first `due` of `steps` left to do, and may take the others to pass.

    The methods run in the caller's transaction.
    """

    def __init__(self, loader: Loader, steps: Sequence[Step], due: int) -> None:
        self.loader, self._session, self._steps = loader, loader.session, steps
        self._name, self._fresh = loader.pipeline.name, loader.fresh
        self.taken, self._due = 0, due
        self.counts: Counter[str] = Counter()
        self.judged: dict[TableId, date] = {}
        # The deliveries that were loaded, or loaded again.
        self.recorded: list[Delivery] = []

    @property
    def applied(self) -> Sequence[Step]:
        return self._steps[: self.taken]

    @property
    def is_last(self) -> bool:
        return self.taken == len(self._steps)

    @property
    def ends_run(self) -> bool:
        return self.taken >= self._due

    def apply(self, at_once: int) -> None:
        """Applies so many steps as one, and then one more for as long as a check fails."""
        self._apply(self._steps[:at_once])
        while not passes(self._session, self.loader.tables):
            if self.is_last:
                last = self._last_day()
                checks = f"checks fail on the rows that stand{f' after {last}' if last else ''}"
                failed = failed_checks(self._session, self.loader.tables)
                raise CheckFailed(f"{self._not_loaded()}{checks}\n{failed}")
            self._apply(self._steps[self.taken : self.taken + 1])

    def conclude(self) -> None:
        """Records what is left before a state that passes can be committed."""
        ledger, work = self._session.ledger, self.loader.work
        if not self.loader.has_committed:
            ledger.reloads.remove(work.reloads)
        # The run's changes stay pending until its end, so the next run looks as far back as this.
        # Even so, a date that a repair took away must not stay settled if the run stops here.
        if work.advance and not self.ends_run and joined(self.applied).removed:
            waiting = min(joined(self._steps[self.taken :]).days)
            ledger.loads.settle(
                self._name, work.since, {d for d in work.plan.settled if d < waiting}
            )

    def committed(self) -> None:
        self.loader.has_committed, self.loader.fresh = True, self._fresh

    def explain(self, fault: Fault) -> WarehouseError:
        """Call it once the transaction is rolled back."""
        return fault.as_error(self._not_loaded() + fault.explain(self._last_day()))

    def _apply(self, steps: Sequence[Step]) -> None:
        session, loader, step = self._session, self.loader, joined(steps)
        ledger, work = session.ledger, loader.work
        load = Load(session, loader.tables, step)
        if not (loader.has_committed or self.taken):
            judged = Judged(session, self._name, loader.tables)
            load = Load(session, loader.tables, step, work.reloaded, work.upstream, judged.stale)
            judged.note()
        self.taken += len(steps)
        ledger.loads.forget(self._name, step.removed)
        # Under new settings, a reloaded file's rows may reach other times than were recorded.
        deliveries = [*loaded_of(session, loader.pipeline, load.reloads), *step.added]
        ledger.loads.record(self._name, deliveries, loader.run_id)
        self.recorded += deliveries
        load.entities()
        models = Models(load, loader.parents)
        if self._fresh and (step.days or load.upstream):
            models.empty_staging()
            self._fresh = False
        models.build()
        load.finish()
        self.counts.update(load.counts)
        for table, day in load.judged.items():
            self.judged[table] = min(day, self.judged.get(table, day))
        if load.since or load.upstream or load.reloads:
            since = min(filter(None, (*load.since.values(), load.upstream)), default=date.max)
            downstream = session.project.downstream(self._name)
            ledger.changes.add((each.name for each in downstream), since, self._name, work.urgent)

    def _not_loaded(self) -> str:
        days = joined(self._steps).days
        return f"nothing changed for {span(days)}: " if days else ""

    def _last_day(self) -> date | None:
        """The last date behind the tables once all the steps are applied."""
        loads, step = self._session.ledger.loads, joined(self._steps)
        removed = {delivery.head.id for delivery in step.removed}
        stay = [d for d in loads.since_day(self._name, date.min) if d.head.id not in removed]
        roots = {root for table in self.loader.tables for root in table.roots}
        theirs = (loads.days(*root, date.min) for root in roots if root.pipeline != self._name)
        own = [delivery.day for delivery in (*stay, *step.added)]
        return max((day for days in (own, *theirs) for day in days), default=None)


def joined(steps: Sequence[Step]) -> Step:
    return Step(
        tuple(delivery for step in steps for delivery in step.added),
        tuple(delivery for step in steps for delivery in step.removed),
    )


def loaded_of(session: Session, pipeline: Pipeline, entities: Iterable[str]) -> list[Delivery]:
    loads = session.ledger.loads
    return [each for name in entities for each in loads.reaching(pipeline.name, name, datetime.min)]
