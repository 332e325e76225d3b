"""The warehouse in a DuckDB file."""

import threading
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from datetime import date
from pathlib import Path

import duckdb

from lakefall.core.columns import Column
from lakefall.core.errors import LakefallError, UsageError, WarehouseError
from lakefall.core.tables import Name, Table
from lakefall.db.dialect import Dialect
from lakefall.db.duckdb_damage import Damaged, damage_behind
from lakefall.db.duckdb_file import DuckDbFile
from lakefall.db.port import Result, Row, Warehouse
from lakefall.engines.duckdb.dialect import DUCKDB
from lakefall.lake.workbench import Workbench, quote
from lakefall.lake.workbench.pool import OPTIONS

# DuckDB's file lock keeps out other processes, but not this one's other threads.
_thread_locks: dict[Path, threading.RLock] = {}
# How many connections the thread with the lock has open, one inside the other.
_depths: Counter[Path] = Counter()


@contextmanager
def open_duckdb(path: Path, read_only: bool) -> Iterator[Warehouse]:
    if "?" in str(path):  # DuckDB would take it for the start of a URL's query.
        raise UsageError(
            f"DuckDB cannot work in a folder whose path has a ?; move {path.parents[1]}"
        )
    path.parent.mkdir(parents=True, exist_ok=True)
    file = DuckDbFile(path)
    with _turn(file) as outermost, _explained(file), _connect(file, read_only) as connection:
        warehouse = DuckDb(connection, file)
        may_rewrite = outermost and not read_only
        try:
            yield warehouse
        except Exception:
            if may_rewrite:
                with suppress(LakefallError):  # The first fault is the one to tell.
                    warehouse.finish()
            raise
        if may_rewrite:
            warehouse.finish()


@contextmanager
def _turn(file: DuckDbFile) -> Iterator[bool]:
    """Keeps other threads out, and tells whether this is the outermost connection."""
    with _thread_locks.setdefault(file.path, threading.RLock()):
        _depths[file.path] += 1
        try:
            yield _depths[file.path] == 1
        finally:
            _depths[file.path] -= 1


@contextmanager
def _explained(file: DuckDbFile) -> Iterator[None]:
    try:
        yield
    except Damaged:
        raise
    except (duckdb.Error, LakefallError) as error:
        if damage := damage_behind(error, file.path):
            raise damage from None
        if isinstance(error, duckdb.Error):
            raise WarehouseError(str(error)) from error
        raise


@contextmanager
def _connect(file: DuckDbFile, read_only: bool) -> Iterator[duckdb.DuckDBPyConnection]:
    file.create()
    options = OPTIONS | {"temp_directory": str(file.temp_folder)}
    # The name lets nested connections share a database.
    with duckdb.connect(f":memory:{file.path}", config=options) as connection:
        if _depths[file.path] == 1:
            file.attach(connection, read_only)
        connection.execute(
            f"USE {quote(file.catalog)}; DETACH DATABASE IF EXISTS memory; "
            "SET enable_progress_bar = false"
        )
        yield connection


class DuckDb:
    dialect: Dialect = DUCKDB
    description = f"DuckDB {duckdb.__version__}"

    def __init__(self, connection: duckdb.DuckDBPyConnection, file: DuckDbFile) -> None:
        self._connection = connection
        self._file = file
        self._damage: Damaged | None = None
        self._in_transaction = False
        self._views: set[Name] = set()  # The working tables that are views for now.
        self.workbench = Workbench(connection)

    def execute(self, sql: str, *parameters: object) -> list[Row]:
        """Once damage is met, nothing more runs: it must not be recorded as a failed run."""
        if self._damage:
            raise self._damage
        try:
            return self._connection.execute(sql, parameters).fetchall()
        except duckdb.Error as error:
            self._damage = damage_behind(error, self._file.path)
            raise self._damage or WarehouseError(str(error).partition("\n\nLINE")[0]) from error

    def finish(self) -> None:
        """Does the rewrite that this or an earlier connection asked for, if any."""
        if self._damage:
            raise self._damage
        if not self._file.needs_rewrite:
            return
        try:
            self._file.rewrite(self._connection)
        except (duckdb.Error, OSError) as error:
            raise damage_behind(error, self._file.path) or WarehouseError(
                f"purged values may still be among the bytes of {self._file.path}, which could "
                f"not be written anew: {error}\nThat needs room for a copy, and no other program "
                "may have the file open. Every command but `query` tries again."
            ) from error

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
        except BaseException as error:
            self._damage = self._damage or damage_behind(error, self._file.path)
            with suppress(duckdb.Error):
                self._connection.execute("ROLLBACK")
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

    def run_script(self, script: str, described: Iterable[Table]) -> None:
        from lakefall.engines.duckdb.scripts.running import run_script

        run_script(script, self.execute, described)

    def drop_remains(self) -> None:
        self._file.ask_for_rewrite()

    def query(self, sql: str) -> Result:
        try:
            statements = self._connection.extract_statements(sql)
            if [each.type for each in statements] != [duckdb.StatementType.SELECT]:
                raise UsageError("query is read-only: it takes one SELECT")
            cursor = self._connection.execute(sql)
            return Result([column[0] for column in cursor.description], cursor.fetchall())
        except duckdb.Error as error:
            raise UsageError(str(error)) from error
