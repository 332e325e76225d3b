"""Remembers delivered rows by their digests, so that reads may overlap without repeating rows."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from hashlib import blake2b

from lakefall.core.errors import Gone, StorageError
from lakefall.steps.extract.database import Row
from lakefall.storage.port import Storage

DIGEST_SIZE = 16
CACHE_KIB = 32 * 1024


def digest(values: Row) -> bytes:
    return blake2b(repr(values).encode(), digest_size=DIGEST_SIZE).digest()


def watermark_digest(value: object) -> bytes:
    """Differs from the digest of any row, even one that holds only this value."""
    return blake2b(repr(value).encode(), digest_size=DIGEST_SIZE, person=b"watermark").digest()


class Seen:
    """Digests, each as many times as it was added, for rows may be identical."""

    def __init__(self, store: sqlite3.Connection) -> None:
        self._store = store
        store.execute(f"PRAGMA cache_size = -{CACHE_KIB}")
        store.execute("CREATE TABLE seen (digest BLOB PRIMARY KEY, times INT) WITHOUT ROWID")

    def add(self, digests: Iterable[bytes]) -> None:
        self._store.executemany(
            "INSERT INTO seen VALUES (?, 1) ON CONFLICT (digest) DO UPDATE SET times = times + 1",
            ((each,) for each in digests),
        )

    def cross_off(self, wanted: bytes) -> bool:
        """Whether one was left."""
        update = "UPDATE seen SET times = times - 1 WHERE digest = ? AND times > 0"
        return self._store.execute(update, (wanted,)).rowcount > 0

    def __contains__(self, wanted: bytes) -> bool:
        """Whether it was ever added, crossed off or not."""
        found = self._store.execute("SELECT 1 FROM seen WHERE digest = ?", (wanted,))
        return found.fetchone() is not None


@contextmanager
def open_seen() -> Iterator[Seen]:
    # A whole table can tie on one watermark. A nameless SQLite database spills to disk.
    with closing(sqlite3.connect("")) as store:
        yield Seen(store)


def stored_digests(lake: Storage, path: str) -> Iterator[bytes]:
    try:
        with lake.read(path) as stream:
            while each := stream.read(DIGEST_SIZE):
                yield each
    except Gone as error:
        raise StorageError(
            f"{path} is missing from the lake; put it back, or deliver every row again with "
            "`lakefall extract --full`"
        ) from error
