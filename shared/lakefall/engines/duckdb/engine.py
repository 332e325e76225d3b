"""Tables in a DuckDB file."""

from collections.abc import Iterable, Sequence
from datetime import date
from typing import TYPE_CHECKING

from lakefall.core.columns import Column
from lakefall.core.errors import Mistake
from lakefall.core.tables import Name, Table
from lakefall.db.port import Row
from lakefall.engines.duckdb.dialect import DUCKDB
from lakefall.settings.document import FILE_NAME
from lakefall.settings.project import Pipeline, Project
from lakefall.tables.engine import Engine

if TYPE_CHECKING:
    from lakefall.db.duckdb import DuckDb


class DuckDbEngine(Engine):
    dialect = DUCKDB
    database: "DuckDb"

    def call(self, procedure: Name, **arguments: int | date) -> list[Row]:
        [(body,)] = self.execute(
            "SELECT body FROM lakefall.procedures WHERE name = ?", str(procedure)
        )
        for name, value in arguments.items():
            spelled = f"DATE '{value}'" if isinstance(value, date) else int(value)
            self.execute(f"SET VARIABLE {name} = {spelled}")
        return self.execute(body)

    def empty(self, table: Name, columns: Sequence[Column]) -> None:
        if self.execute("FROM duckdb_views() WHERE temporary AND view_name = ?", f"#{table}"):
            self.execute(f"DROP VIEW {DUCKDB.work(table)}")
        self.execute(DUCKDB.empty_work(table, columns))

    def fill(
        self, table: Name, columns: Sequence[Column], select: str, cheap: bool = False
    ) -> None:
        self.empty(table, columns)
        name = DUCKDB.work(table)
        if cheap:
            self.workbench.execute(f"DROP TABLE {name}; CREATE TEMP VIEW {name} AS {select}")
        else:
            self.workbench.execute(f"INSERT INTO {name} {select}")

    @classmethod
    def after_load_entries(cls, pipeline: Pipeline) -> Sequence[str]:
        return [name for name in pipeline.after_load if name not in pipeline.skip_on_duckdb]

    @classmethod
    def after_load_mistakes(cls, project: Project, pipeline: Pipeline, name: str) -> list[Mistake]:
        way_on = f"To run it on Azure SQL only, give {pipeline.name} `skip_on_duckdb: [{name}]`"
        if name not in project.scripts:
            place = ("pipelines", pipeline.name, "after_load", pipeline.after_load.index(name))
            message = (
                f"{name} is a stored procedure, and DuckDB has none; put its statements in a .sql "
                f"file. {way_on}"
            )
            return [Mistake(message, FILE_NAME, project.document.line_of(place))]
        from lakefall.engines.duckdb.scripts.checking import script_problems

        found = script_problems(project.scripts[name])
        return [Mistake(f"on DuckDB, {message}. {way_on}", name, line) for line, message in found]

    def run_script(self, script: str, described: Iterable[Table]) -> None:
        from lakefall.engines.duckdb.scripts.running import run_script

        run_script(script, self.execute, described)

    def drop_remains(self) -> None:
        self.database.drop_remains()
