"""`view` and `table` models, which show their SELECT's result on the latest rows."""

from datetime import datetime

from lakefall.core.tables import PlainTable, ViewTable
from lakefall.db.dialect import Dialect
from lakefall.tables.builders.base import Schema, T
from lakefall.tables.builders.model import ModelBuilder
from lakefall.tables.changed import Changed
from lakefall.tables.checks.conditions import Test
from lakefall.tables.job import Job


class LatestBuilder(ModelBuilder[T]):
    def _can_be_judged(self, job: Job) -> bool:
        """Not until a file behind it has loaded, nor once they have all gone."""
        return any(job.unit.loaded.reach_before(root, datetime.max) for root in self.table.roots)


class ViewBuilder(LatestBuilder[ViewTable]):
    def create(self, dialect: Dialect) -> list[str]:
        return []

    def drop_views(self, dialect: Dialect) -> list[str]:
        return [f"DROP VIEW IF EXISTS {dialect.table(self.table.name)};"]

    def _own_code(self, schema: Schema, tests: list[Test]) -> list[str]:
        name = schema.dialect.table(self.table.name)
        select = schema.models[self.table.id].select(schema.dialect.lowering, schema.latest)
        return [f"CREATE VIEW {name} AS\n{select.ctes}\n{select.body};"]

    def _build(self, job: Job, inputs: Changed | None) -> Changed | None:
        if self.table.id.name in job.reloads:  # It may have been another kind of model.
            job.unit.findings.forget(self.table)
        return inputs


class PlainBuilder(LatestBuilder[PlainTable]):
    def _own_code(self, schema: Schema, tests: list[Test]) -> list[str]:
        values = self._evaluation(schema, tests)
        return self._procedure(schema.dialect, "build", "models/evaluate_plain", False, **values)

    def _build(self, job: Job, inputs: Changed | None) -> Changed | None:
        if not inputs:
            return None
        engine = job.unit.engine
        job.unit.findings.forget(self.table)
        if self.table.roots and not self._can_be_judged(job):  # As before its first file.
            engine.execute(f"DELETE FROM {engine.dialect.table(self.table.name)}")
        else:
            with self._checked_calls(job) as call:
                call("build")
        return inputs
