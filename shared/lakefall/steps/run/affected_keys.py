"""Finds the keys that a repair affects, each with the first time at which it may differ.

They are kept on the workbench, in the table `touched`, with that time as `_since`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from lakefall.core.assets import Delivery
from lakefall.core.rows import Op
from lakefall.core.tables import Table
from lakefall.readiness.plan import Step
from lakefall.settings.project import Entity
from lakefall.steps.run.observations import Observations, speaking, starts
from lakefall.steps.session import Session

# Earlier files are searched newest first, in batches that grow by this factor.
_GROWTH = 4


@dataclass(frozen=True)
class Touched:
    """`before` and `after` are what is loaded around the step, which `seen` observes."""

    session: Session
    table: Table
    seen: Observations
    before: Sequence[Delivery]
    after: Sequence[Delivery]

    @property
    def _entity(self) -> Entity:
        return self.session.project.entities[self.table.id.name]

    def find(self, step: Step, time: str) -> None:
        """`time` is the SQL for the time from which an observation counts."""
        seen, changed = self.seen, [*step.added, *step.removed]
        if self._entity.load == "full":
            old, new = speaking(self._entity, self.before), speaking(self._entity, self.after)
            said = [*self._news(old, new), *self._news(new, old)]
            said = said or [f"{seen.rows(changed)} WHERE false"]
        else:
            said = [f"{seen.rows(changed)} WHERE _op <> {Op.NOTHING}"]
            said += [self._every_key(each, step) for each in changed if seen.is_snapshot(each)]
        seen.keep("said", *(f"SELECT {seen.keys}, {time} AS _time FROM ({each})" for each in said))
        seen.keep("touched", f"SELECT {seen.keys}, min(_time) AS _since FROM said GROUP BY ALL")

    def reach_back(self) -> datetime | None:
        """Moves a key's `_since` back to its last observation before, where the table has written
        over that observation's values. If any key needed it, returns the earliest `_since`."""
        seen, keys = self.seen, self.seen.keys
        if self.table.history == "scd1":
            needy = f"touched ANTI JOIN ({self._said_since(self.after)}) USING ({keys})"
        elif self.table.untracked:
            needy = f"touched SEMI JOIN ({self._said_since(self.before)}) USING ({keys})"
        else:
            return None
        seen.keep("needy", f"SELECT *, NULL::TIMESTAMP AS _before FROM {needy}")
        if (latest := self._time("SELECT max(_since) FROM needy")) is None:
            return None
        loaded = speaking(self._entity, self._all_loaded())
        self._find_before([each for each in loaded if starts(each) < latest])
        seen.keep(
            "touched",
            f"SELECT {keys}, coalesce(_before, touched._since) AS _since "
            f"FROM touched LEFT JOIN needy USING ({keys})",
        )
        return self._time("SELECT min(_since) FROM touched")

    def _news(self, snapshots: Sequence[Delivery], others: Sequence[Delivery]) -> list[str]:
        """How each snapshot that `others` lacks differs from the one before it."""
        shared = {each.head.id for each in others}
        return [
            self.seen.difference(snapshots[index - 1] if index else None, snapshot)
            for index, snapshot in enumerate(snapshots)
            if snapshot.head.id not in shared
        ]

    def _every_key(self, snapshot: Delivery, step: Step) -> str:
        """A snapshot among incremental files has a say about every key that ever was."""
        everything = [*self._all_loaded(), *step.removed]
        rows = Observations(self.session, self._entity, everything).rows(everything)
        when = f"TIMESTAMP '{snapshot.time}' AS _time, DATE '{snapshot.day}' AS _day"
        return f"SELECT DISTINCT {self.seen.keys}, {when} FROM ({rows})"

    def _said_since(self, deliveries: Sequence[Delivery]) -> str:
        """The touched keys that the deliveries say something of, from their `_since` on."""
        keys = self.seen.keys
        if not deliveries:
            return f"SELECT {keys} FROM touched WHERE false"
        said = self.seen.about("touched", speaking(self._entity, deliveries))
        return f"SELECT {keys} FROM ({said}) JOIN touched USING ({keys}) WHERE _time >= _since"

    def _find_before(self, earlier: list[Delivery]) -> None:
        """Fills in `needy._before`, reading no more of the files than it must."""
        seen = Observations(self.session, self._entity, earlier)
        earlier.sort(key=lambda delivery: delivery.reaches, reverse=True)
        size = 1
        while earlier and self.session.workbench.rows(
            f"FROM needy WHERE coalesce(_before < TIMESTAMP '{earlier[0].reaches}', true) LIMIT 1"
        ):
            batch, earlier, size = earlier[:size], earlier[size:], size * _GROWTH
            seen.keep(
                "needy",
                f"SELECT {seen.keys}, _since, "
                "greatest(_before, max(_time) FILTER (_time < _since)) AS _before "
                f"FROM needy LEFT JOIN ({seen.about('needy', batch)}) USING ({seen.keys}) "
                f"GROUP BY {seen.keys}, _since, needy._before",
            )

    def _all_loaded(self) -> list[Delivery]:
        return self.session.ledger.loads.reaching(*self.table.id, datetime.min)

    def _time(self, select: str) -> datetime | None:
        time: datetime | None = self.session.workbench.rows(select)[0][0]
        return time
