"""Tables in Azure SQL."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import date

from lakefall.core.columns import Column
from lakefall.core.errors import LakefallError, Mistake, WarehouseError
from lakefall.core.report import Report
from lakefall.core.tables import Name, Table
from lakefall.db.port import Row
from lakefall.engines.azure_sql.batching import inserts
from lakefall.engines.azure_sql.dialect import TSQL
from lakefall.engines.azure_sql.scaling import Scaler
from lakefall.lake.workbench import quote
from lakefall.ledger import Ledger
from lakefall.settings.project import Pipeline, Project
from lakefall.tables.engine import Engine

SCRIPT_DEPTH = 32
_TRANSACTION_COUNT_CHANGED = 266
_UNBALANCED = "it must not roll back, and must commit just the transactions that it begins"


class AzureSqlEngine(Engine):
    dialect = TSQL

    def call(self, procedure: Name, **arguments: int | date) -> list[Row]:
        named = ", ".join(f"@{name} = ?" for name in arguments)
        values = (value if isinstance(value, date) else int(value) for value in arguments.values())
        return self.execute(f"EXEC {TSQL.table(procedure)} {named}", *values)

    def empty(self, table: Name, columns: Sequence[Column]) -> None:
        self.execute(TSQL.empty_work(table, columns))

    def fill(
        self, table: Name, columns: Sequence[Column], select: str, cheap: bool = False
    ) -> None:
        self.empty(table, columns)
        names = [f"c{index}" for index in range(len(columns))]
        texts = ", ".join(f"CAST({quote(name)} AS VARCHAR)" for name in names)
        rows = self.workbench.stream(
            f"SELECT to_json([{texts}]) FROM ({select}) q({', '.join(names)})"
        )
        for sql, parameters in inserts(table, columns, (row for (row,) in rows)):
            self.execute(sql, *parameters)

    def scale_up(self, ledger: Ledger, report: Report, pipeline: Pipeline, rows: int) -> bool:
        return Scaler(self.database, ledger, report).raise_for(pipeline, rows)

    def scale_down(self, ledger: Ledger, report: Report) -> bool:
        return Scaler(self.database, ledger, report).restore()

    @classmethod
    def after_load_mistakes(cls, project: Project, pipeline: Pipeline, name: str) -> list[Mistake]:
        if name not in project.scripts:
            return []
        from lakefall.engines.azure_sql.scripts import script_problems

        return [Mistake(text, name, line) for line, text in script_problems(project.scripts[name])]

    def run_script(self, script: str, described: Iterable[Table]) -> None:
        """Only the outermost COMMIT commits, so the script runs many transactions deep.

        After a ROLLBACK, an implicit transaction catches what it goes on to write. Inside
        `sp_executesql`, its options and #tables end with it.
        """
        self.execute("BEGIN TRANSACTION; " * SCRIPT_DEPTH + "SET IMPLICIT_TRANSACTIONS ON")
        try:
            self.execute("EXEC sp_executesql ?", script)
        except WarehouseError as error:
            if error.code == _TRANSACTION_COUNT_CHANGED:
                raise WarehouseError(f"{_UNBALANCED}: {error}") from error
            raise
        finally:
            with suppress(LakefallError):  # A lost connection has no options.
                self.execute("SET IMPLICIT_TRANSACTIONS OFF")
        if self.execute("SELECT @@TRANCOUNT") != [(SCRIPT_DEPTH + 1,)]:
            raise WarehouseError(_UNBALANCED)
        self.execute("COMMIT; " * SCRIPT_DEPTH)

    def drop_remains(self) -> None:
        """The service clears deleted rows from its pages by itself. Azure SQL Database gives no
        access to its files, and does not offer `sp_clean_db_free_space`."""
