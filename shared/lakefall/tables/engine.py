"""What Lakefall asks of the engine that holds the tables."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from datetime import date
from typing import ClassVar

from lakefall.core.columns import Column
from lakefall.core.errors import Mistake
from lakefall.core.report import Report
from lakefall.core.tables import Name, Table
from lakefall.db.dialect import Dialect
from lakefall.db.port import Database, Result, Row
from lakefall.lake.workbench import Workbench
from lakefall.ledger import Ledger
from lakefall.settings.project import Pipeline, Project


class Engine(ABC):
    dialect: ClassVar[Dialect]

    def __init__(self, database: Database, workbench: Workbench) -> None:
        self.database, self.workbench = database, workbench

    def execute(self, sql: str, *parameters: object) -> list[Row]:
        return self.database.execute(sql, *parameters)

    def query(self, sql: str) -> Result:
        return self.database.query(sql)

    def has_table(self, name: Name) -> bool:
        return self.database.has_table(name)

    def transaction(self) -> AbstractContextManager[None]:
        return self.database.transaction()

    @abstractmethod
    def call(self, procedure: Name, **arguments: int | date) -> list[Row]: ...

    @abstractmethod
    def fill(
        self, table: Name, columns: Sequence[Column], select: str, cheap: bool = False
    ) -> None:
        """Make the result of a SELECT on the workbench the only rows of a working table."""

    @abstractmethod
    def empty(self, table: Name, columns: Sequence[Column]) -> None:
        """Remove the rows of a working table."""

    def scale_up(self, ledger: Ledger, report: Report, pipeline: Pipeline, rows: int) -> bool:
        """Says whether a run of so many rows got a larger engine, as `scale_up` asks."""
        return False

    def scale_down(self, ledger: Ledger, report: Report) -> bool:
        """Undoes `scale_up` unless a run needs it. True if a later call has something to do."""
        return False

    @classmethod
    def after_load_entries(cls, pipeline: Pipeline) -> Sequence[str]:
        """The scripts and procedures that this engine runs after a load."""
        return pipeline.after_load

    @classmethod
    @abstractmethod
    def after_load_mistakes(cls, project: Project, pipeline: Pipeline, name: str) -> list[Mistake]:
        """What keeps one of those from running with its T-SQL meaning."""

    @abstractmethod
    def run_script(self, script: str, described: Iterable[Table]) -> None:
        """Run a user's T-SQL, inside a transaction that it cannot end.

        `described` are Lakefall's tables, for an engine that does not keep the length of text.
        """

    @abstractmethod
    def drop_remains(self) -> None:
        """See to it that deleted rows leave the database's files, by the end of this connection."""
