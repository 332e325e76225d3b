"""Lets the workbench write a file to a stream."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

from fsspec import AbstractFileSystem

from lakefall.lake.workbench import Workbench


@contextmanager
def sink(bench: Workbench, stream: BinaryIO) -> Iterator[str]:
    """The file name that stands for `stream`."""
    files = _Sink(stream)
    bench.connection.register_filesystem(files)
    try:
        yield f"{files.protocol}://file"
    finally:
        bench.connection.unregister_filesystem(files.protocol)


class _Sink(AbstractFileSystem):  # type: ignore[misc]
    """Both the file system and its one file. The stream's owner closes it."""

    cachable = False

    def __init__(self, stream: BinaryIO) -> None:
        super().__init__()
        self.protocol = f"sink{id(self):x}"
        self.write = stream.write

    def info(self, path: str, **_: Any) -> dict[str, Any]:
        raise FileNotFoundError(path)

    def open(self, path: str, mode: str = "wb", **_: Any) -> "_Sink":
        return self

    def flush(self) -> None:
        pass

    def close(self) -> None:
        pass

    def rm(self, path: str, **_: Any) -> None:
        pass
