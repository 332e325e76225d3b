"""One step of a run: entities, then models, inside the caller's transaction."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date

from lakefall.core.tables import Table, TableId
from lakefall.readiness.plan import Step
from lakefall.settings.project import Pipeline
from lakefall.steps.run.staging import Stage, Staging
from lakefall.steps.session import Session

COUNTS = ("added", "changed", "ended", "removed")


def tables_of(session: Session, pipeline: Pipeline) -> list[Table]:
    names = {*pipeline.entities, *pipeline.models}
    return [table for table in session.ledger.tables.of(pipeline.name) if table.id.name in names]


@dataclass
class Load:
    """`reloads` maps a table's name to whether it starts from empty. `upstream` is the first date
    that a pipeline before this one changed. The tables named in `stale` are judged even if nothing
    changes them."""

    session: Session
    tables: Sequence[Table]
    step: Step = field(default_factory=Step)
    reloads: Mapping[str, bool] = field(default_factory=dict)
    upstream: date | None = None
    stale: Collection[str] = ()
    # The first date on which each table changed. `date.min` stands for all of it.
    since: dict[TableId, date] = field(default_factory=dict)
    counts: Counter[str] = field(default_factory=Counter)
    # The tables whose findings were made again, each with the first date of those.
    judged: dict[TableId, date] = field(default_factory=dict)
    _filled: list[Table] = field(default_factory=list)

    def entities(self) -> None:
        """The ledger's loads must already include the step."""
        for table in self.tables:
            if self.reloads.get(table.id.name) and table.keyed:
                self.session.engine.execute(
                    f"DELETE FROM {self.session.engine.dialect.table(table.name)}"
                )
            if table.kind == "entity":
                self._entity(table)

    def _entity(self, table: Table) -> None:
        name = table.id.name
        step = Step(
            tuple(each for each in self.step.added if each.entity == name),
            tuple(each for each in self.step.removed if each.entity == name),
        )
        whole = name in self.reloads
        if not whole and not step.days:
            return
        self.since[table.id] = date.min if whole else step.days[0]
        for target in (table, table.past) if table.has_past else (table,):
            staging = Staging(self.session, target, step, by_day=target is not table)
            select, follows, cheap = Stage(staging.everything()) if whole else staging.changes()
            self.session.engine.fill(target.work("stage"), target.stage_columns, select, cheap)
            self.merge(target, whole, follows, counted=target is table)

    def merge(self, table: Table, whole: bool, follows: bool = False, counted: bool = True) -> None:
        """The stage stays filled until `finish`, because facts look up the keys that are in it."""
        if follows and table.has_shortcut:
            [counts] = self.session.engine.call(table.work("merge_next"))
        else:
            [counts] = self.session.engine.call(table.work("merge"), whole=whole)
        self._filled.append(table)
        if counted:
            self.counts.update(dict(zip(COUNTS, counts, strict=True)))

    def changed_since(self, inputs: Sequence[TableId], pipeline: str) -> date | None:
        days = (
            self.since.get(each) if each.pipeline == pipeline else self.upstream for each in inputs
        )
        return min(filter(None, days), default=None)

    def finish(self) -> None:
        for table in self._filled:
            self.session.engine.empty(table.work("stage"), table.stage_columns)
