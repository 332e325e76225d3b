"""Loads files as they land in a folder, where no event says that a write is complete."""

from collections.abc import Collection
from typing import Protocol

from msgspec.structs import replace

from lakefall.core.clock import now
from lakefall.core.report import Report
from lakefall.readiness.timing import anything_due
from lakefall.settings.paths import folder_of
from lakefall.settings.project import Project
from lakefall.steps.register import list_landing
from lakefall.storage.port import Blob, Storage


class Watched(Protocol):
    project: Project

    @property
    def storage(self) -> tuple[Storage, Storage]: ...

    def load(self, blobs: Collection[Blob]) -> Report: ...


class Watcher:
    def __init__(self) -> None:
        self._seen: set[Blob] = set()
        self._taken: set[Blob] = set()
        self._settings = ""
        self._looked_at = now()

    def look(self, watched: Watched) -> Report | None:
        """Runs if files have stopped changing since the last look, or anything else is due."""
        project, time = watched.project, now()
        present = set(list_landing(project, watched.storage[0]))
        changing = {folder_of(blob.path) for blob in present - self._seen}
        markers = {entity.complete_on for entity in project.entities.values()}
        steady = {
            blob
            for blob in present & self._seen
            if folder_of(blob.path) not in changing or blob.path.rpartition("/")[2] not in markers
        }
        self._seen = present
        due = project.fingerprint != self._settings or anything_due(project, self._looked_at, time)
        report = None
        if due or steady - self._taken:
            report = watched.load([replace(blob, presumed_whole=True) for blob in steady])
        self._taken, self._settings, self._looked_at = steady, project.fingerprint, time
        return report
