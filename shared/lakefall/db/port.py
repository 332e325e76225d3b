"""What Lakefall asks of a database."""

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import date
from typing import Any, Protocol

from lakefall.core.columns import Column
from lakefall.core.tables import Name, Table
from lakefall.db.dialect import Dialect
from lakefall.lake.workbench import Workbench

MAX_PARAMETERS = 2000  # SQL Server takes 2,100 in one statement,
MAX_ROWS = 1000  # and this many rows in one VALUES.
Row = tuple[Any, ...]


def marks(values: Iterable[object]) -> str:
    """A NULL is spelled out, because the driver would ask the server for its type."""
    return ", ".join("NULL" if value is None else "?" for value in values)


@dataclass(frozen=True)
class Result:
    columns: list[str]
    rows: list[Row]


class Warehouse(Protocol):
    """Statements mark parameters with `?`, and commit at once outside `transaction`.

    Faults are raised as `WarehouseError` or `TransientError`.
    """

    dialect: Dialect
    # What this connection is, for a health check. It holds no secret.
    description: str

    def execute(self, sql: str, *parameters: object) -> list[Row]:
        """Run statements, and return the rows of the last one that has any."""

    def transaction(self) -> AbstractContextManager[None]:
        """Commits if the block ends without an error. An inner block joins the outer one."""

    def lock(self, name: str, wait: float) -> AbstractContextManager[None]:
        """Keeps other connections out of the block. Raises `Busy` after `wait` seconds."""

    def has_table(self, name: Name) -> bool: ...

    def call(self, procedure: Name, **arguments: int | date) -> list[Row]: ...

    @property
    def workbench(self) -> Workbench:
        """Where the SELECTs that are given to `fill` run."""

    def fill(
        self, table: Name, columns: Sequence[Column], select: str, cheap: bool = False
    ) -> None:
        """Make the result of a SELECT on the workbench the only rows of a working table.

        A `cheap` SELECT costs about as much to run again as to copy.
        """

    def empty(self, table: Name, columns: Sequence[Column]) -> None:
        """Remove the rows of a working table."""

    def run_script(self, script: str, described: Iterable[Table]) -> None:
        """Run a user's T-SQL, inside a transaction that it cannot end.

        `described` are Lakefall's tables, for an engine that does not keep the length of text.
        """

    def drop_remains(self) -> None:
        """See to it that deleted rows leave the database's files, by the end of this connection."""

    def query(self, sql: str) -> Result:
        """Run a user's query, which may not write."""
