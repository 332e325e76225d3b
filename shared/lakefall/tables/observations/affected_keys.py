"""Finds the keys that a repair affects.

They are a table on the workbench. Its `_since` is the first time at which a key may differ.
"""

from collections.abc import Sequence
from datetime import datetime
from functools import cached_property

from msgspec import Struct

from lakefall.core.assets import Delivery
from lakefall.core.rows import Op
from lakefall.core.tables import EntityTable
from lakefall.lake.workbench import Keep
from lakefall.readiness.plan import Step
from lakefall.tables.observations.copies import TypedCopies, earliest_time
from lakefall.tables.unit import Unit

# Earlier files are searched newest first, in batches that grow by this factor.
_GROWTH = 4


class AffectedKeys(Struct, frozen=True, dict=True):
    unit: Unit
    table: EntityTable
    keep: Keep
    # The deliveries around the step's times, without the step and with it.
    before: Sequence[Delivery]
    after: Sequence[Delivery]

    def find(self, step: Step, time: str) -> str:
        """Returns the table's name. `time` is the SQL for when an observation starts to count."""
        copies, changed = self._nearby, [*step.added, *step.removed]
        if copies.entity.load == "full":
            old, new = copies.that_count(self.before), copies.that_count(self.after)
            selects = [*self._news(old, new), *self._news(new, old)]
            selects = selects or [f"{copies.rows(changed)} WHERE false"]
        else:
            selects = [f"{copies.rows(changed)} WHERE _op <> {Op.NOTHING}"]
            selects += [self._every_key(each, step) for each in changed if copies.is_snapshot(each)]
        said = self.keep(*(f"SELECT {copies.keys}, {time} AS _time FROM ({s})" for s in selects))
        return self.keep(f"SELECT {copies.keys}, min(_time) AS _since FROM {said} GROUP BY ALL")

    def look_back(self, affected: str) -> tuple[str, datetime] | None:
        """Moves a key's `_since` back to its observation before, where the table has written over
        that one's values: an scd1 row whose last file is withdrawn, say.

        Returns the new table and its earliest `_since`, or None if no key needs that.
        """
        keys = self._nearby.keys
        if self.table.history == "scd1":
            join = f"ANTI JOIN ({self._observed_since(affected, self.after)})"
        elif self.table.untracked:
            join = f"SEMI JOIN ({self._observed_since(affected, self.before)})"
        else:
            return None
        sought = self.keep(
            f"SELECT *, NULL::TIMESTAMP AS _before FROM {affected} {join} USING ({keys})"
        )
        [(latest,)] = self.unit.workbench.rows(f"SELECT max(_since) FROM {sought}")
        if latest is None:
            return None
        loaded = self._nearby.that_count(self.unit.loaded.reaching(self.table.id))
        found = self._find_before(sought, [each for each in loaded if earliest_time(each) < latest])
        widened = self.keep(
            f"SELECT {keys}, coalesce(_before, {affected}._since) AS _since "
            f"FROM {affected} LEFT JOIN {found} USING ({keys})"
        )
        return widened, self.unit.workbench.rows(f"SELECT min(_since) FROM {widened}")[0][0]

    @cached_property
    def _nearby(self) -> TypedCopies:
        return self._copies(list({d.head.id: d for d in (*self.after, *self.before)}.values()))

    def _copies(self, deliveries: Sequence[Delivery]) -> TypedCopies:
        entity = self.unit.project.entities[self.table.id.name]
        return TypedCopies(entity, deliveries, self.unit.locate)

    def _news(self, snapshots: Sequence[Delivery], others: Sequence[Delivery]) -> list[str]:
        """How each snapshot that `others` lacks differs from the one before it."""
        shared = {each.head.id for each in others}
        return [
            self._nearby.difference(snapshots[index - 1] if index else None, snapshot)
            for index, snapshot in enumerate(snapshots)
            if snapshot.head.id not in shared
        ]

    def _every_key(self, snapshot: Delivery, step: Step) -> str:
        """A snapshot among incremental files ends the keys that it lacks, so it affects all."""
        everything = [*self.unit.loaded.reaching(self.table.id), *step.removed]
        when = f"TIMESTAMP '{snapshot.time}' AS _time, DATE '{snapshot.day}' AS _day"
        return f"SELECT *, {when} FROM ({self._copies(everything).keys_in(everything)})"

    def _observed_since(self, affected: str, deliveries: Sequence[Delivery]) -> str:
        """The affected keys that the deliveries have an observation of, from their `_since` on."""
        keys = self._nearby.keys
        if not deliveries:
            return f"SELECT {keys} FROM {affected} WHERE false"
        said = self._nearby.about(affected, self._nearby.that_count(deliveries))
        return f"SELECT {keys} FROM ({said}) JOIN {affected} USING ({keys}) WHERE _time >= _since"

    def _find_before(self, sought: str, earlier: list[Delivery]) -> str:
        """Returns `sought` with its `_before` filled in, having read no more files than it must."""
        copies = self._copies(earlier)
        earlier.sort(key=lambda delivery: delivery.reaches, reverse=True)
        size = 1
        while earlier and self.unit.workbench.rows(
            f"FROM {sought} WHERE _before IS NULL OR _before < '{earlier[0].reaches}' LIMIT 1"
        ):
            batch, earlier, size = earlier[:size], earlier[size:], size * _GROWTH
            sought = self.keep(
                f"SELECT {copies.keys}, _since, "
                "greatest(_before, max(_time) FILTER (_time < _since)) AS _before "
                f"FROM {sought} LEFT JOIN ({copies.about(sought, batch)}) USING ({copies.keys}) "
                f"GROUP BY {copies.keys}, _since, {sought}._before"
            )
        return sought
