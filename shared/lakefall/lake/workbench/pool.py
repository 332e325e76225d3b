"""The engines behind workbenches. To start one costs more than to read a small file, so one that
did its work without a fault waits for the next."""

import atexit
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

OPTIONS: dict[str, Any] = {
    "autoinstall_known_extensions": False,  # All that Lakefall needs is built in.
    "enable_external_file_cache": False,  # `purge` rewrites files under their old names.
}
_FRUGAL: dict[str, Any] = {"memory_limit": "600MB", "threads": 2}


class _Engine(NamedTuple):
    database: "DuckDBPyConnection"
    resources: ExitStack


# By process, because a fork has none of the engine's threads, and by whether it is frugal.
_waiting: dict[tuple[int, bool], _Engine] = {}


@contextmanager
def engine(frugal: bool) -> Iterator["DuckDBPyConnection"]:
    """A new connection to an engine that nothing else uses meanwhile."""
    kind = (os.getpid(), frugal)
    taken = _waiting.pop(kind, None) or _start(frugal)
    with ExitStack() as stop:
        stop.push(taken.resources)
        built_in = set(taken.database.list_filesystems())
        with taken.database.cursor() as connection:
            connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
            yield connection
        for mounted in set(taken.database.list_filesystems()) - built_in:
            taken.database.unregister_filesystem(mounted)
        if _waiting.setdefault(kind, taken) is taken:
            stop.pop_all()


def _start(frugal: bool) -> _Engine:
    import duckdb

    with ExitStack() as resources:
        spill = resources.enter_context(TemporaryDirectory(prefix="lakefall-"))
        options = OPTIONS | {"temp_directory": spill} | (_FRUGAL if frugal else {})
        return _Engine(resources.enter_context(duckdb.connect(config=options)), resources.pop_all())


@atexit.register
def _stop() -> None:
    for frugal in (False, True):
        if waiting := _waiting.pop((os.getpid(), frugal), None):
            waiting.resources.close()
