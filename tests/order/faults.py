"""Makes each boundary fail once before it is crossed, and once after, as when a reply is lost."""

import re
import sys
import traceback
from contextlib import contextmanager
from pathlib import Path

import lakefall
from lakefall.azure.queues import Queues
from lakefall.db.azure_sql import AzureSql
from lakefall.db.duckdb import DuckDb
from lakefall.engines.azure_sql.engine import AzureSqlEngine
from lakefall.engines.duckdb.engine import DuckDbEngine
from lakefall.engines.spark.engine import SparkEngine
from lakefall.storage.folder import Folder

LIBRARY = str(Path(lakefall.__file__).parent)
LEDGER_WRITE = re.compile(r"(INSERT INTO|UPDATE|DELETE FROM) lakefall\.")


class Faults:
    """A boundary is a kind of write, and the calls in the library that lead to it."""

    def __init__(self, monkeypatch, error):
        self._monkeypatch, self._error = monkeypatch, error
        self._failed = set()

    @property
    def kinds(self):
        return {kind for kind, _ in self._failed}

    def in_the_warehouse_and_lake(self):
        for engine in (DuckDb, AzureSql):
            self._wrap(engine, "execute", _statement_kind)
        for engine in (DuckDbEngine, AzureSqlEngine, SparkEngine):
            self._wrap(engine, "fill", lambda *_: ("staging", False))
            self._wrap(engine, "call", lambda *_: ("merge", False))
        write = Folder.write

        @contextmanager
        def failing_write(folder, path):
            with write(folder, path) as stream:
                yield stream
                self._fail_once("lake write")
            self._fail_once("lake write reply")

        self._monkeypatch.setattr(Folder, "write", failing_write)

    def in_the_queues(self):
        self._wrap(Queues, "send", lambda *_: ("queue send", True))

    def _wrap(self, owner, name, describe):
        real = getattr(owner, name)

        def failing(*arguments, **named):
            kind, lasts = describe(*arguments)
            if kind:
                self._fail_once(kind)
            result = real(*arguments, **named)
            if kind and lasts:
                self._fail_once(f"{kind} reply")
            return result

        self._monkeypatch.setattr(owner, name, failing)

    def _fail_once(self, kind):
        frames = [
            (frame.f_code.co_filename, line)
            for frame, line in traceback.walk_stack(sys._getframe())
        ]
        # The last attempt of a retry is made from a line of its own.
        calls = tuple(f for f in frames if f[0].startswith(LIBRARY) and "api.py" not in f[0])
        if (kind, calls) not in self._failed:
            self._failed.add((kind, calls))
            raise self._error(f"{kind} failed")


def _statement_kind(warehouse, sql, *_):
    """The kind of boundary, if any, and whether its effect outlasts a fault that follows it."""
    if sql == "COMMIT":
        return "commit", True
    return LEDGER_WRITE.match(sql) and "ledger write", not warehouse._in_transaction
