"""The embedded SQL engine that works on the lake's files, whichever warehouse is in use."""

import glob
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any

from lakefall.core.columns import ColumnType
from lakefall.core.errors import WorkbenchError
from lakefall.lake.workbench.pool import engine
from lakefall.storage.port import Storage

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_TYPES = {"int": "BIGINT", "float": "DOUBLE", "bool": "BOOLEAN", "text": "VARCHAR"}


def quote(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(value: object) -> str:
    return "NULL" if value is None else "'" + str(value).replace("'", "''") + "'"


def sql_type(column_type: ColumnType) -> str:
    return _TYPES.get(column_type.kind) or str(column_type).upper()


class Workbench:
    def __init__(self, connect: Callable[[], "DuckDBPyConnection"]) -> None:
        self._connect = connect

    @cached_property
    def connection(self) -> "DuckDBPyConnection":
        return self._connect()

    def execute(self, sql: str) -> None:
        with _explained():
            self.connection.execute(sql)

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        with _explained():
            return self.connection.execute(sql).fetchall()

    def stream(self, sql: str) -> Iterator[tuple[Any, ...]]:
        with _explained():
            result = self.connection.execute(sql)
            while rows := result.fetchmany(2048):
                yield from rows

    def location(self, storage: Storage, path: str) -> str:
        """The name under which this engine reads a stored file."""
        if local := storage.local_path(path):
            return glob.escape(str(local))
        from lakefall.lake.workbench.filesystem import mount

        return mount(self.connection, storage) + path


@contextmanager
def _explained() -> Iterator[None]:
    import duckdb

    try:
        yield
    except duckdb.Error as error:
        from lakefall.lake.workbench.filesystem import storage_fault

        raise storage_fault(error) or WorkbenchError(str(error)) from error


@contextmanager
def open_workbench(frugal: bool = False) -> Iterator[Workbench]:
    """A workbench in memory, which starts at its first use. A `frugal` one fits a worker."""
    with ExitStack() as started:
        yield Workbench(lambda: started.enter_context(engine(frugal)))
