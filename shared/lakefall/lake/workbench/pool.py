"""The in-memory DuckDB instances behind workbenches. To start one costs more than to read a small
file, so one that did its work without a fault is kept for the next."""

import atexit
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

OPTIONS: dict[str, Any] = {
    "autoinstall_known_extensions": False,  # All that Lakefall needs is built in.
    "enable_external_file_cache": False,  # `purge` rewrites files under their old names.
}
_FRUGAL: dict[str, Any] = {"memory_limit": "600MB", "threads": 2}

# An instance, and what closes it.
_Instance = tuple["DuckDBPyConnection", ExitStack]
# By process, because a fork has none of DuckDB's threads, and by whether it is frugal.
_idle: dict[tuple[int, bool], _Instance] = {}


@contextmanager
def borrow_connection(frugal: bool) -> Iterator["DuckDBPyConnection"]:
    """A new connection to an instance that nothing else uses meanwhile."""
    kind = (os.getpid(), frugal)
    database, resources = taken = _idle.pop(kind, None) or _start(frugal)
    with ExitStack() as stop:
        stop.push(resources)
        built_in = set(database.list_filesystems())
        with database.cursor() as connection:
            connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
            yield connection
        for mounted in set(database.list_filesystems()) - built_in:
            database.unregister_filesystem(mounted)
        if _idle.setdefault(kind, taken) is taken:
            stop.pop_all()


def _start(frugal: bool) -> _Instance:
    import duckdb

    with ExitStack() as resources:
        spill = resources.enter_context(TemporaryDirectory(prefix="lakefall-"))
        options = OPTIONS | {"temp_directory": spill} | (_FRUGAL if frugal else {})
        return resources.enter_context(duckdb.connect(config=options)), resources.pop_all()


@atexit.register
def _stop() -> None:
    for (process, _frugal), (_, resources) in list(_idle.items()):
        if process == os.getpid():
            resources.close()
