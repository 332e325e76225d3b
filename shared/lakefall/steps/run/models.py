"""Builds the models whose inputs a step changed, each from the first date that changed, and runs
the checks. What fails is left in the ledger's findings, for the caller to act on."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from datetime import date, datetime

from lakefall.compiler.bound import Read
from lakefall.compiler.catalog import settings_of
from lakefall.core.tables import Table, TableId
from lakefall.db.port import Row
from lakefall.settings.shape import Check
from lakefall.steps.run.delivered import delivered
from lakefall.steps.run.faults import blaming
from lakefall.steps.run.load import Load
from lakefall.steps.run.purged_parents import PurgedParents
from lakefall.tables.checks.declared import table_checks
from lakefall.tables.checks.procedures import judges_table


class Models:
    """Raises `Fault` for an error in a model's SQL."""

    def __init__(self, load: Load, parents: PurgedParents | None = None) -> None:
        self._load = load
        self._warehouse = load.session.engine
        self._findings = load.session.ledger.findings
        self._parents = parents or PurgedParents(load.session)
        self._tables = {table.id: table for table in load.tables}
        # The first date that each entity's `delta.` rows have been staged from.
        self._deltas: dict[TableId, date] = {}

    def empty_staging(self) -> None:
        for table in self._load.tables:
            if table.kind == "staging":
                self._warehouse.call(table.work("empty"))
                self._load.since[table.id] = date.max

    def build(self) -> None:
        load = self._load
        # An entity's checks may point at models, so they come last.
        for table in sorted(load.tables, key=lambda table: table.kind == "entity"):
            since = load.changed_since(table.inputs, table.id.pipeline)
            if table.id.name in load.reloads or (table.kind == "entity" and table.id in load.since):
                since = date.min
            stale = table.id.name in load.stale
            with blaming(table):
                if since and table.kind != "entity":
                    self._build(table, since)
                elif stale and table.kind == "staging":
                    self._stage(table, date.max)
                if table.foreign_keys:
                    self._look_up(table, since)
                if stale:
                    self._findings.forget_standing(table.id)
                if since or stale:
                    self._check(table)
        for entity in map(self._tables.__getitem__, self._deltas):
            self._warehouse.empty(entity.work("delta"), entity.delta_columns)

    def _build(self, table: Table, since: date) -> None:
        if table.kind in ("dimension", "fact"):
            self._warehouse.call(table.work("rewind"), day=since)
            self._evaluate(table, since, self._days(table, since))
            rekeyed = self._warehouse.call(table.work("publish"), day=since)
            self._load.merge(table, whole=since == date.min)
            self._changed(table, since, rekeyed)
        elif table.kind == "staging":
            self._stage(table, since)
        elif table.kind == "table":
            if table.roots and not self._has_files(table):  # As before its first file.
                self._warehouse.execute(f"DELETE FROM {self._warehouse.dialect.table(table.name)}")
                self._findings.forget(table.id)
            else:
                with self._calls(table) as call:
                    call("build")
            if table.checked:
                self._judged(table, date.min)
        elif table.id.name in self._load.reloads:
            self._findings.forget(table.id)  # The view may have been another kind of model.
        self._changed(table, since)

    def _check(self, table: Table) -> None:
        """Judges the rows that stand."""
        if not any(judges_table(table, check) for check in self._checks(table)):
            return
        if table.kind in ("view", "table") and not self._has_files(table):
            self._findings.forget_standing(table.id)
        else:
            with self._calls(table) as call:
                call("check")
        self._judged(table, date.max)

    def _has_files(self, table: Table) -> bool:
        """Until a file behind it loads, a model is not judged. Nor is it once they are all gone."""
        loads = self._load.session.ledger.loads
        return any(loads.reach_before(*root, datetime.max) for root in table.roots)

    def _checks(self, table: Table) -> list[Check]:
        project = self._load.session.project
        return table_checks(settings_of(project, Read(*table.id))) if table.checked else []

    def _calls(self, table: Table) -> AbstractContextManager[Callable[..., None]]:
        links = [check.relationship for check in self._checks(table) if check.relationship]
        return self._parents.calls(table, links)

    def _judged(self, table: Table, since: date) -> None:
        self._load.judged[table.id] = min(since, self._load.judged.get(table.id, since))

    def _changed(self, table: Table, since: date, rekeyed: Sequence[Row] = ()) -> None:
        """`rekeyed` is a procedure's result, which may name an earlier date whose keys changed."""
        days = (day for row in rekeyed for day in row if isinstance(day, date))
        self._load.since[table.id] = min(since, self._load.since.get(table.id, since), *days)

    def _days(self, table: Table, since: date) -> list[date]:
        """The dates on which an entity behind the model was delivered."""
        loads = self._load.session.ledger.loads
        return sorted({day for root in table.roots for day in loads.days(*root, since)})

    def _stage(self, table: Table, since: date) -> None:
        """Staging shows the dates of this run alone, and a reload those that it showed. Any other
        date that changed is evaluated too, so that the same files always fail or pass alike."""
        load, name = self._load, self._warehouse.dialect.table(table.name)
        if table.id.name in load.stale:
            since = date.min
        days = self._days(table, since)
        if not days and table.checked and since != date.max:
            days = self._days(table, date.min)[-1:]  # A withdrawal may have made it the last.
        shown = {day for day in days if day in load.step.days or day >= (load.upstream or date.max)}
        if len(shown) < len(days):
            rows = self._warehouse.execute(f"SELECT DISTINCT _load_date FROM {name}")
            shown.update(day for (day,) in rows)
        if since != date.max:
            self._warehouse.execute(f"DELETE FROM {name} WHERE _load_date >= ?", since)

        def hide(day: date) -> None:
            if day not in shown:
                self._warehouse.execute(f"DELETE FROM {name} WHERE _load_date = ?", day)
                self._findings.forget_day(table.id, day)

        self._evaluate(table, since, days, hide)
        if shown:
            self._changed(table, date.max)

    def _evaluate(
        self,
        table: Table,
        since: date,
        days: list[date],
        after_each: Callable[[date], None] | None = None,
    ) -> None:
        if table.checked:
            self._findings.rewind(table.id, since)
            self._judged(table, since)
        if not days:
            return
        for entity in filter(None, map(self._tables.get, table.inputs)):
            if entity.has_delta and days[0] < self._deltas.get(entity.id, date.max):
                select = delivered(self._load.session, entity, days[0])
                self._warehouse.fill(entity.work("delta"), entity.delta_columns, select)
                self._deltas[entity.id] = days[0]
        with self._calls(table) as call:
            for day in days:
                with blaming(table, day):
                    call("evaluate", day=day)
                if after_each:
                    after_each(day)

    def _look_up(self, fact: Table, since: date | None) -> None:
        """Only the facts that changed, and those of the members that changed, are looked up."""
        pipeline = fact.id.pipeline
        changed = {
            number: key.target.pipeline != pipeline or day == date.min
            for number, key in enumerate(fact.foreign_keys, 1)
            if (day := self._load.changed_since([key.target], pipeline))
        }
        if since == date.min or any(changed.values()):
            procedures = ["look_up_all"]
        else:
            procedures = [f"look_up_{number}" for number in changed]
            if since:
                procedures.append("look_up")
        for procedure in procedures:
            self._changed(fact, date.max, self._warehouse.call(fact.work(procedure)))
