"""Remembers delivered rows by their digests, so that reads may overlap without repeating rows."""

import sqlite3
from collections.abc import Iterable
from hashlib import blake2b

from lakefall.core.errors import Gone, StorageError
from lakefall.storage.port import Storage

DIGEST_SIZE = 16
CACHE_KIB = 32 * 1024


def row_digest(values: Iterable[object]) -> bytes:
    return blake2b(repr(list(values)).encode(), digest_size=DIGEST_SIZE).digest()


def watermark_digest(value: object) -> bytes:
    """Differs from the digest of any row, even one that holds only this value."""
    return blake2b(repr(value).encode(), digest_size=DIGEST_SIZE, person=b"watermark").digest()


class DigestCounts:
    """A multiset of digests, since rows may be identical."""

    def __init__(self) -> None:
        # A whole table can tie on one watermark. A nameless SQLite database spills to disk.
        self._store = store = sqlite3.connect("")
        store.execute(f"PRAGMA cache_size = -{CACHE_KIB}")
        store.execute("CREATE TABLE seen (digest BLOB PRIMARY KEY, times INT) WITHOUT ROWID")

    def add(self, digests: Iterable[bytes]) -> None:
        self._store.executemany(
            "INSERT INTO seen VALUES (?, 1) ON CONFLICT (digest) DO UPDATE SET times = times + 1",
            ((each,) for each in digests),
        )

    def add_stored(self, lake: Storage, path: str) -> None:
        try:
            with lake.read(path) as stream:
                self.add(iter(lambda: stream.read(DIGEST_SIZE), b""))
        except Gone as error:
            raise StorageError(
                f"{path} is missing from the lake; put it back, or deliver every row again with "
                "`lakefall extract --full`"
            ) from error

    def cross_off(self, wanted: bytes) -> bool:
        """Lowers its count by one, and says whether any was left."""
        update = "UPDATE seen SET times = times - 1 WHERE digest = ? AND times > 0"
        return self._store.execute(update, (wanted,)).rowcount > 0

    def __contains__(self, wanted: bytes) -> bool:
        """Whether it was ever added, crossed off or not."""
        found = self._store.execute("SELECT 1 FROM seen WHERE digest = ?", (wanted,))
        return found.fetchone() is not None

    def close(self) -> None:
        self._store.close()
