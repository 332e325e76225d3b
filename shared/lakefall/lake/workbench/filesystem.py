"""Lets the workbench read Parquet and CSV from any storage, as an fsspec file system."""

import io
import re
import threading
from contextlib import ExitStack
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, BinaryIO

from fsspec import AbstractFileSystem

from lakefall.core.errors import Gone, LakefallError, StorageError, TransientError
from lakefall.storage.port import Storage

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_SMALL_FILE = 4 * 1024 * 1024
_KEPT_BYTES = 64 * 1024 * 1024
_FAULTS = {kind.__name__: kind for kind in (Gone, StorageError, TransientError)}
_TRACEBACK = re.compile(rf"Traceback .*\n(?:  .*\n)+({'|'.join(_FAULTS)}): (.*)")
_mounting = threading.Lock()


def mount(connection: "DuckDBPyConnection", storage: Storage) -> str:
    """The prefix that turns a path of `storage` into a name that `connection` can read.

    Names are never patterns, and a file must not change while the connection is open.
    """
    protocol = f"lakefall{id(storage):x}"
    with _mounting:
        if not connection.filesystem_is_registered(protocol):
            connection.register_filesystem(_Mounted(storage, protocol))
    return f"{protocol}://"


def storage_fault(error: Exception) -> LakefallError | None:
    """The fault of a mounted storage that caused a DuckDB error, which keeps only its text."""
    found = _TRACEBACK.match(str(error))
    return _FAULTS[found[1]](found[2]) if found else None


class _Mounted(AbstractFileSystem):  # type: ignore[misc]
    """DuckDB opens a file, and asks for its size, many times. A small one is fetched once."""

    cachable = False

    def __init__(self, storage: Storage, protocol: str) -> None:
        super().__init__()
        self.protocol = protocol
        self._storage = storage
        self._sizes: dict[str, int] = {}
        self._kept: dict[str, bytes] = {}
        self._lock = threading.Lock()

    def glob(self, path: str, **_: Any) -> list[str]:
        return [path]

    def unstrip_protocol(self, name: str) -> str:
        return name

    def isdir(self, path: str) -> bool:
        return False

    def isfile(self, path: str) -> bool:
        return True

    def modified(self, path: str) -> datetime:
        return datetime.fromtimestamp(0, UTC)

    def size(self, path: str) -> int:
        if path not in self._sizes:
            self.open(path).close()
        return self._sizes[path]

    def open(self, path: str, mode: str = "rb", **_: Any) -> "_Handle":
        if mode != "rb":
            raise PermissionError(f"{path} is mounted for reading only")
        if (content := self._kept.get(path)) is None:
            with ExitStack() as stack:
                stream = stack.enter_context(self._storage.read(path.partition("://")[2]))
                self._sizes[path] = stream.seek(0, io.SEEK_END)
                stream.seek(0)
                if self._sizes[path] > _SMALL_FILE:
                    return _Handle(stream, stack.pop_all())
                content = stream.read()
            self._keep(path, content)
        return _Handle(io.BytesIO(content), ExitStack())

    def _keep(self, path: str, content: bytes) -> None:
        with self._lock:
            self._kept[path] = content
            while sum(map(len, self._kept.values())) > _KEPT_BYTES:
                del self._kept[next(iter(self._kept))]


class _Handle:
    """An open file. DuckDB's threads share it, and each one seeks and then reads in two calls."""

    def __init__(self, stream: BinaryIO, resources: ExitStack) -> None:
        self._stream = stream
        self._sought: dict[int, int] = {}
        self._lock = threading.Lock()
        self.close = resources.close
        self.tell = stream.tell

    def seek(self, position: int) -> None:
        with self._lock:
            self._sought[threading.get_ident()] = self._stream.seek(position)

    def read(self, size: int) -> bytes:
        with self._lock:
            if (position := self._sought.pop(threading.get_ident(), None)) is None:
                self._sought.clear()
            else:
                self._stream.seek(position)
            return self._stream.read(size)
