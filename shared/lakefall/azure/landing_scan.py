"""Finds the files in landing that are new, a bounded stretch at a time, without the ledger."""

import hashlib
import os
from collections.abc import Iterator
from datetime import datetime, timedelta

import msgspec

from lakefall.settings.fingerprints import fingerprint
from lakefall.settings.project import Project
from lakefall.storage.blob import Container
from lakefall.storage.port import Blob

STRETCH = 5000
MOST_PREFIXES = 20  # Each costs a request, so more are listed as the start that they share.
# A younger file may still be being written, and its event is probably on its way.
SETTLED = timedelta(minutes=5)


class LandingScan(msgspec.Struct):
    """One pass over landing. Files are known by a digest, because a rename keeps the old time.

    `seen` has this pass's files, and `earlier` the last one's. New entity paths start afresh.
    """

    paths: str = ""
    prefixes: list[str] = []
    marker: str | None = None
    earlier: set[int] = set()
    seen: set[int] = set()

    def advance(self, project: Project, landing: Container, now: datetime) -> list[Blob]:
        """The files of the next stretch that no earlier call has returned."""
        paths = fingerprint([(e.name, e.path, e.complete_on) for e in project.entities.values()])
        if self.paths != paths:
            self.paths, self.prefixes, self.seen = paths, [], set()
        if not self.prefixes:
            self.prefixes, self.marker = list(project.folders), None
            if len(self.prefixes) > MOST_PREFIXES:
                self.prefixes = [os.path.commonprefix(self.prefixes)]  # noqa: RUF071 (not a folder)
            self.earlier, self.seen = self.seen, set()
        settled = {_digest(b): b for b in self._stretch(landing) if b.modified <= now - SETTLED}
        new = [blob for digest, blob in settled.items() if digest not in self.earlier]
        self.seen.update(settled)
        if not self.prefixes:
            self.earlier = set()
        return new

    def _stretch(self, landing: Container) -> Iterator[Blob]:
        room = STRETCH
        while self.prefixes and room > 0:
            blobs, self.marker = landing.page(self.prefixes[0], self.marker, room)
            yield from blobs
            if self.marker:
                return
            room -= len(blobs)
            del self.prefixes[0]


def _digest(blob: Blob) -> int:
    digest = hashlib.blake2b(f"{blob.version} {blob.path}".encode(), digest_size=8)
    return int.from_bytes(digest.digest())
