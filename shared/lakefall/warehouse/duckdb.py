"""The warehouse in a DuckDB file."""

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb

from lakefall.errors import Busy, UsageError, WarehouseError
from lakefall.lake.engines import OPTIONS
from lakefall.lake.workbench import Workbench, literal, quote
from lakefall.settings.types import Column
from lakefall.sql.dialect import Dialect
from lakefall.sql.duckdb import DUCKDB
from lakefall.sql.tables import Name
from lakefall.warehouse.port import Result, Row, Warehouse

LOCK_WAIT_SECONDS = 3600
# A change to one row unpacks and rewrites its whole group, which by default has 122,880 rows.
ROW_GROUP_ROWS = 16384
# DuckDB's file lock keeps out other processes, but not this one's other threads.
_thread_locks: dict[Path, threading.RLock] = {}


@contextmanager
def open_duckdb(file: Path, read_only: bool) -> Iterator[Warehouse]:
    if "?" in str(file):  # DuckDB would take it for the start of a URL's query.
        raise UsageError(
            f"DuckDB cannot work in a folder whose path has a ?; move {file.parents[1]}"
        )
    file.parent.mkdir(parents=True, exist_ok=True)
    with _thread_locks.setdefault(file.resolve(), threading.RLock()):
        try:
            _create(file)
            # Only ATTACH can size row groups. The name lets nested connections share a database.
            options = OPTIONS | {"temp_directory": f"{file}.tmp"}
            with duckdb.connect(f":memory:{file}", config=options) as connection:
                _attach(connection, file, read_only and file.exists())
                connection.execute(
                    f"USE {quote(file.stem)}; DETACH DATABASE IF EXISTS memory; "
                    "SET enable_progress_bar = false"
                )
                yield DuckDb(connection)
        except duckdb.Error as error:
            raise WarehouseError(str(error)) from error


def _create(file: Path) -> None:
    """DuckDB looks for the file before it locks it, so of two processes that both find none, one
    may fail or empty the other's. A link appears whole, and only where there is no file."""
    if file.exists() or Path(f"{file}.wal").exists():  # DuckDB clears away a log that was left.
        return
    with TemporaryDirectory(dir=file.parent) as folder:
        duckdb.connect(draft := Path(folder, file.name), config=OPTIONS).close()
        with suppress(OSError):  # Another was first, or the disk has no links.
            file.hardlink_to(draft)


def _attach(connection: duckdb.DuckDBPyConnection, file: Path, read_only: bool) -> None:
    how = f"READ_ONLY {read_only}, ROW_GROUP_SIZE {ROW_GROUP_ROWS}"
    deadline = time.monotonic() + LOCK_WAIT_SECONDS
    while True:
        try:
            connection.execute(f"ATTACH IF NOT EXISTS {literal(file)} ({how})")
            return
        except duckdb.IOException as error:
            if not any(sign in str(error) for sign in ("set lock", "another process")):
                raise
            if time.monotonic() > deadline:
                raise Busy(f"another program keeps {file} open") from error
            time.sleep(0.05)


class DuckDb:
    dialect: Dialect = DUCKDB
    description = f"DuckDB {duckdb.__version__}"

    def __init__(self, connection: duckdb.DuckDBPyConnection) -> None:
        self._connection = connection
        self._in_transaction = False
        self._views: set[Name] = set()  # The working tables that are views for now.
        self.workbench = Workbench(connection)

    def execute(self, sql: str, *parameters: object) -> list[Row]:
        try:
            return self._connection.execute(sql, parameters).fetchall()
        except duckdb.Error as error:
            raise WarehouseError(str(error).partition("\n\nLINE")[0]) from error

    @contextmanager
    def transaction(self) -> Iterator[None]:
        if self._in_transaction:
            yield
            return
        self.execute("BEGIN")
        self._in_transaction = True
        try:
            yield
            self.execute("COMMIT")
        except BaseException:
            with suppress(WarehouseError):
                self.execute("ROLLBACK")
            raise
        finally:
            self._in_transaction = False
            self._views.clear()

    def lock(self, name: str, wait: float) -> AbstractContextManager[None]:
        return nullcontext()  # The connection already has the whole file to itself.

    def has_table(self, name: Name) -> bool:
        return bool(
            self.execute(
                "SELECT 1 FROM duckdb_tables() "
                "WHERE lower(schema_name) = lower(?) AND lower(table_name) = lower(?)",
                *name,
            )
        )

    def call(self, procedure: Name, **arguments: int | date) -> list[Row]:
        [(body,)] = self.execute(
            "SELECT body FROM lakefall.procedures WHERE name = ?", str(procedure)
        )
        for name, value in arguments.items():
            spelled = f"DATE '{value}'" if isinstance(value, date) else int(value)
            self.execute(f"SET VARIABLE {name} = {spelled}")
        return self.execute(body)

    def empty(self, table: Name, columns: Sequence[Column]) -> None:
        if table in self._views:
            self._views.remove(table)
            self.execute(f"DROP VIEW {DUCKDB.work(table)}")
        self.execute(DUCKDB.empty_work(table, columns))

    def fill(
        self, table: Name, columns: Sequence[Column], select: str, cheap: bool = False
    ) -> None:
        self.empty(table, columns)
        name = DUCKDB.work(table)
        if cheap:
            self.workbench.execute(f"DROP TABLE {name}; CREATE TEMP VIEW {name} AS {select}")
            self._views.add(table)
        else:
            self.workbench.execute(f"INSERT INTO {name} {select}")

    def run_script(self, script: str) -> None:
        import sqlglot

        try:
            statements = sqlglot.transpile(script, read="tsql", write="duckdb")
        except sqlglot.errors.SqlglotError as error:
            raise WarehouseError(f"cannot be translated for DuckDB: {error}") from error
        for statement in filter(None, statements):
            self.execute(statement)

    def drop_remains(self) -> None:
        pass

    def query(self, sql: str) -> Result:
        try:
            statements = self._connection.extract_statements(sql)
            if [each.type for each in statements] != [duckdb.StatementType.SELECT]:
                raise UsageError("query is read-only: it takes one SELECT")
            cursor = self._connection.execute(sql)
            return Result([column[0] for column in cursor.description], cursor.fetchall())
        except duckdb.Error as error:
            raise UsageError(str(error)) from error
