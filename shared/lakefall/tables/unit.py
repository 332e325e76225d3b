"""A unit of work: changes to one pipeline's tables, which are committed or discarded as one.

While it builds, it only reads the ledger. What the ledger must learn waits here until the commit.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache, cached_property

from msgspec import Struct

from lakefall.core.assets import Asset
from lakefall.core.tables import MergedTable, Table
from lakefall.db.port import Discard
from lakefall.lake.workbench import Workbench
from lakefall.ledger import Ledger
from lakefall.settings.project import Project
from lakefall.tables.checks.findings import PendingFindings
from lakefall.tables.checks.purged_parents import PurgedParents
from lakefall.tables.engine import Engine, Extent, Merged
from lakefall.tables.loaded import Loaded


class Resources(Struct, dict=True):
    """What the units of one run share."""

    project: Project
    ledger: Ledger
    engine: Engine
    workbench: Workbench
    # Gives the name under which the workbench reads a stored file's typed copy.
    locate: Callable[[Asset], str]

    @cached_property
    def parents(self) -> PurgedParents:
        return PurgedParents(self.project, self.ledger, self.engine, self.workbench)

    @contextmanager
    def unit(self, pipeline: str, tables: Sequence[Table]) -> Iterator["Unit"]:
        """Discards what the block does to the tables, unless it calls `Unit.commit`."""
        with suppress(Discard), self.engine.transaction():
            yield (unit := Unit(self, pipeline, tables))
            if not unit.is_committed:
                raise Discard


class Unit:
    """`tables` are those of the pipeline that it may build, in building order."""

    def __init__(self, resources: Resources, pipeline: str, tables: Sequence[Table]) -> None:
        self.project, self.engine = resources.project, resources.engine
        self.workbench, self.parents = resources.workbench, resources.parents
        self.pipeline, self.tables = pipeline, tables
        self.locate = cache(resources.locate)
        self._ledger = resources.ledger
        self.loaded = Loaded(self._ledger.loads, pipeline)
        self.findings = PendingFindings(self._ledger, self.engine, pipeline, tables)
        # How many rows were written to the tables that users see, by the fields of `Merged`.
        self.counts: Counter[str] = Counter()
        self.is_committed = False
        self._new_last_sks: dict[str, int] = {}

    def merge(self, table: MergedTable, extent: Extent) -> Merged:
        """Merges a table's stage. Surrogate keys come from a counter that only rises."""
        if not table.keyed:
            return self.engine.merge(table, extent, last_sk=0)
        name = str(table.name)
        last_sk = self._new_last_sks.get(name) or self._stored_last_sks.get(name, 0)
        merged = self.engine.merge(table, extent, last_sk)
        if merged.added:
            self._new_last_sks[name] = last_sk + merged.added
        return merged

    @contextmanager
    def commit(self, run_id: str | None = None) -> Iterator[None]:
        """Commits the tables with the unit's writes to the ledger, and with those of the block."""
        with self._ledger.transaction():
            self.loaded.save(run_id)
            self._ledger.counters.set(self._new_last_sks)
            self.findings.save()
            yield
        self.is_committed = True

    @cached_property
    def _stored_last_sks(self) -> dict[str, int]:
        merged = [table for table in self.tables if isinstance(table, MergedTable)]
        return self._ledger.counters.of([str(t.name) for own in merged for t in (own, own.past)])
