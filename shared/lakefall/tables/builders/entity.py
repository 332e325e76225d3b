"""An entity's table: the history of what its files say."""

from lakefall.core.tables import EntityTable, Table
from lakefall.db.dialect import Dialect
from lakefall.readiness.plan import Step
from lakefall.tables.builders.base import Schema
from lakefall.tables.builders.merged import MergedBuilder
from lakefall.tables.changed import WHOLE, Changed
from lakefall.tables.checks.conditions import Test
from lakefall.tables.job import Job
from lakefall.tables.observations.observers import AppendObserver, DailyObserver, Observer


class EntityBuilder(MergedBuilder[EntityTable]):
    def create_past(self, dialect: Dialect) -> list[str]:
        return EntityBuilder(self.table.past).create(dialect) if self.table.has_past else []

    def dated(self, schema: Schema, reader: Table, view: str) -> str:
        table, dialect = self.table, schema.dialect
        if view == "delta":
            return self._as_of_day(dialect, "feed_rows" if table.is_feed else "delivered")
        if view in ("deleted", "deletes"):
            return self._as_of_day(dialect, "feed_deletes" if table.is_feed else "ended", view=view)
        if not table.keyed:
            return self._as_of_day(dialect, "appended", files=reader.files.name)
        return self._as_of_day(dialect, "standing", columns=table.columns)

    def build(self, job: Job) -> Changed | None:
        table, unit, name = self.table, job.unit, self.table.id.name
        step = Step(
            tuple(each for each in job.step.added if each.entity == name),
            tuple(each for each in job.step.removed if each.entity == name),
        )
        is_whole = name in job.reloads
        if not (is_whole or step.days):
            return None
        self._empty_if_asked(job)
        with unit.workbench.scratch() as keep:
            observer = (Observer if table.keyed else AppendObserver)(unit, table, keep)
            found = observer.of_everything() if is_whole else observer.of_step(step)
            with unit.engine.staged(table, found):
                self._merge(job, found.extent)
                changed = WHOLE if is_whole else Changed(step.days[0], keys=job.staged_keys(table))
        if table.has_past:
            with unit.workbench.scratch() as keep:
                observer = DailyObserver(unit, table.past, keep)
                found = observer.of_everything() if is_whole else observer.of_step(step)
                with unit.engine.staged(table.past, found):
                    unit.merge(table.past, found.extent)
        return changed

    def _may_be_judged_otherwise(self, job: Job) -> bool:
        return self.table.id in job.changed or super()._may_be_judged_otherwise(job)

    def _own_code(self, schema: Schema, tests: list[Test]) -> list[str]:
        code = self._merge_code(schema)
        if self.table.has_past:
            code += schema.engine.merge_code(self.table.past)
        if self.table.has_delta:
            code += schema.dialect.create_work(self.table.delta)
        return code
