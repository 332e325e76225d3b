"""The record of each run."""

from dataclasses import asdict

from lakefall.core.report import Run
from lakefall.db.port import page
from lakefall.ledger.store import Store


class Runs(Store):
    table = "runs"

    def add(self, run: Run) -> None:
        self._insert([asdict(run)])

    def save(self, run: Run) -> None:
        values = {name: value for name, value in asdict(run).items() if name != "id"}
        self._update(values, "id = ?", run.id)

    def get(self, run_id: str) -> Run | None:
        return next(iter(self._records(Run, "WHERE id = ?", run_id)), None)

    def unfinished(self, pipeline: str) -> list[Run]:
        where = "WHERE state IN ('queued', 'running') AND pipeline = ? ORDER BY id"
        return self._records(Run, where, pipeline)

    def failed(self, pipeline: str) -> list[Run]:
        return self._records(Run, "WHERE state = 'failed' AND pipeline = ?", pipeline)

    def newest(self, limit: int, offset: int = 0, pipeline: str | None = None) -> list[Run]:
        where, parameters = ("WHERE pipeline = ?", [pipeline]) if pipeline else ("", [])
        return self._records(Run, f"{where} ORDER BY id DESC {page(limit, offset)}", *parameters)

    def last_of_each(self) -> dict[str, Run]:
        latest = "SELECT MAX(id) FROM lakefall.runs WHERE state <> 'queued' GROUP BY pipeline"
        return {run.pipeline: run for run in self._records(Run, f"WHERE id IN ({latest})")}
