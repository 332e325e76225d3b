"""What erasure asks of each format."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import BinaryIO

from lakefall.formats.original import Original
from lakefall.formats.scratch import Scratch
from lakefall.formats.source import Source
from lakefall.formats.traces import Traces
from lakefall.lake.purged import Purges
from lakefall.settings.project import Entity


class Eraser(ABC):
    """For one file. Its methods are called in the order in which they stand."""

    def __init__(self, entity: Entity, purged: Purges, file: Original, scratch: Scratch) -> None:
        self.entity, self.purged, self.file, self.scratch = entity, purged, file, scratch
        self.traces = Traces(entity, purged, file, scratch)

    @abstractmethod
    def source(self) -> Source:
        """The rows that are loaded."""

    def search_around(self) -> bool:
        """Whether a purged key is anywhere but in those rows."""
        return False

    def has_opaque_parts(self) -> bool:
        """Whether the file has parts that cannot be searched, and that `write` leaves out."""
        return False

    @abstractmethod
    def write(self, rows: Mapping[int, int], stream: BinaryIO) -> None:
        """The file without what was found around its rows, nor these: each number with its line."""
