"""Room for the files that reading needs on its way: on disk, or in the lake if they are large."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO

from lakefall.core.errors import WorkbenchError
from lakefall.formats.limits import MB
from lakefall.formats.original import Original
from lakefall.lake.workbench import Workbench, literal, open_workbench
from lakefall.storage.folder import Folder
from lakefall.storage.port import Storage

# What a crash leaves in the lake lies under this prefix.
SCRATCH = "scratch/"

# A worker in Azure has little disk and memory. Packed formats grow as they are read.
_ON_DISK_BYTES = 16 * MB
_GROWTH = 20
# Building dictionaries for columns with many values takes a third of the time.
_PARQUET = (
    "FORMAT parquet, USE_TMP_FILE false, DICTIONARY_SIZE_LIMIT 1024, ROW_GROUP_SIZE_BYTES '32MB'"
)


class Scratch:
    def __init__(self, bench: Workbench, storage: Storage, cleanup: ExitStack) -> None:
        self.bench = bench
        self._storage = storage
        self._cleanup = cleanup

    def new_path(self) -> str:
        path = SCRATCH + os.urandom(8).hex()
        self._cleanup.callback(self._storage.delete, path)
        return path

    def location(self, path: str) -> str:
        """The name by which SQL reads the file."""
        return literal(self.bench.location(self._storage, path))

    def location_of(self, original: Original) -> str | None:
        """The original's name in SQL, if it can be read as fast as a copy."""
        near = original.storage.local_path(original.path) or original.storage is self._storage
        if original.packed or not near:
            return None
        return literal(self.bench.location(original.storage, original.path))

    @contextmanager
    def write(self, path: str) -> Iterator[BinaryIO]:
        local = self._storage.local_path(path)
        with local.open("wb") if local else self._storage.write(path) as stream:
            yield stream

    def export(self, query: str) -> str:
        """Write the query's result as Parquet, and return its path."""
        path = self.new_path()
        if local := self._storage.local_path(path):
            self.bench.execute(f"COPY ({query}) TO {literal(local)} ({_PARQUET})")
            return path
        from lakefall.formats.sink import sink

        with self._storage.write(path) as stream, sink(self.bench, stream) as name:
            self.bench.execute(f"COPY ({query}) TO {literal(name)} ({_PARQUET})")
        return path

    def publish(self, path: str, lake: Storage, target: str) -> None:
        with self._storage.read(path) as source, lake.write(target) as copy:
            shutil.copyfileobj(source, copy, 4 * MB)


def parquet(location: str) -> str:
    return f"read_parquet({location}, hive_partitioning = false)"


@contextmanager
def open_scratch(original: Original, lake: Storage | None) -> Iterator[Scratch]:
    """Without a `lake`, everything goes to disk. What the engine cannot read is refused."""
    remote = lake is not None and lake.local_path(original.path) is None
    grows = original.packed or original.unit == "row"
    large = original.size * (_GROWTH if grows else 1) > _ON_DISK_BYTES
    with TemporaryDirectory(prefix="lakefall-") as folder, ExitStack() as cleanup:
        Path(folder, SCRATCH).mkdir()
        storage = lake if lake and remote and large else Folder(Path(folder))
        with open_workbench(frugal=remote) as bench:
            try:
                yield Scratch(bench, storage, cleanup)
            except WorkbenchError as error:
                if not lies_in_file(error):
                    raise
                reason = str(error).partition("\n")[0].rpartition("Error: ")[2]
                reason = re.sub(r"""(['"])[^'"]*/[^'"]*/[^'"]*\1""", "here", reason)
                raise original.refusal(f"cannot be read: {reason[:300]}") from None


def lies_in_file(error: WorkbenchError) -> bool:
    """As opposed to the machine, which may be short of memory or disk."""
    import duckdb

    if isinstance(error.__cause__, duckdb.IOException):
        return "read enough bytes" in str(error)  # A damaged offset points past the end.
    return not isinstance(error.__cause__, duckdb.OutOfMemoryException)
