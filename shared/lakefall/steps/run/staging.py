"""Works out, from the lake, the observations that the merge needs after deliveries come and go.

The stage gets each affected key's observations from the first time that may differ. A file that
follows all the others is the easy case: it is its own stage.
"""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from lakefall.core.assets import Delivery, in_order
from lakefall.core.rows import Op
from lakefall.core.tables import Table
from lakefall.readiness.plan import Step
from lakefall.steps.run.affected_keys import Touched
from lakefall.steps.run.appending import appended_changes, appended_rows
from lakefall.steps.run.observations import Observations, speaking, starts
from lakefall.steps.session import Session

# A date can lie up to a day from the times of its files, in either direction.
_ZONE_MARGIN = timedelta(days=2)
_LARGE_ROWS = 20_000


class Stage(NamedTuple):
    """`follows` says that all its rows have one time, which is later than any in the table.
    `cheap` says that the SELECT only reads one large file, and that few statements will read it."""

    select: str
    follows: bool = False
    cheap: bool = False


class Staging:
    """The ledger's loads must already include the step. With `by_day`, `table` is the entity's
    past, where an observation counts from the start of the date that delivered it."""

    def __init__(self, session: Session, table: Table, step: Step, by_day: bool = False) -> None:
        self._session, self._table, self._by_day = session, table, by_day
        self._entity = session.project.entities[table.id.name]
        self._step, self._added, self._removed = step, step.added, step.removed
        self._time = "CAST(_day AS TIMESTAMP)" if by_day else "_time"

    def changes(self) -> Stage:
        """Stages the step."""
        if self._table.history == "append":
            return Stage(appended_changes(self._session, self._table, self._step))
        start = min(map(starts, (*self._added, *self._removed)))
        loaded = self._loaded_around(start)
        seen = self._observe([*loaded, *self._removed])
        added = {delivery.head.id for delivery in self._added}
        older = [delivery for delivery in loaded if delivery.head.id not in added]
        if not self._removed and not any(self._overlaps(each, start) for each in older):
            if self._entity.load == "full":
                select = self._snapshots(seen, older[-1] if older else None, self._added)
                return Stage(select, self._has_one_time)
            if not any(map(seen.is_snapshot, self._added)):
                select = self._finish(seen, seen.rows(self._added), self._added)
                return Stage(select, self._has_one_time, self._is_one_large_file)
        touched = Touched(self._session, self._table, seen, [*older, *self._removed], loaded)
        touched.find(self._step, self._time)
        if earlier := touched.reach_back():
            loaded = self._loaded_around(earlier)
            seen = self._observe(loaded)
        return Stage(self._touched(seen, loaded))

    def everything(self) -> str:
        """The SELECT that stages all that the pipeline has loaded."""
        loaded = self._loaded(datetime.min)
        seen = self._observe(loaded)
        if not loaded:
            return f"SELECT {', '.join(['NULL'] * len(self._table.stage_columns))} WHERE false"
        if self._table.history == "append":
            return appended_rows(self._session, self._table, loaded)
        if self._entity.load == "full":
            return self._snapshots(seen, None, loaded)
        rows = seen.rows(loaded)
        if any(map(seen.is_snapshot, loaded)):
            seen.keep("touched", f"SELECT DISTINCT {seen.keys} FROM ({rows})")
            rows = seen.about("touched", loaded)
        return self._finish(seen, rows, loaded)

    @property
    def _has_one_time(self) -> bool:
        if self._by_day:
            return len({each.day for each in self._added}) == 1
        return not self._entity.effective_at and len({each.time for each in self._added}) == 1

    @property
    def _is_one_large_file(self) -> bool:
        parts = [part for each in self._added for part in each.parts]
        simple = self._table.has_shortcut and not self._entity.effective_at
        return simple and len(parts) == 1 and parts[0].row_count > _LARGE_ROWS

    def _loaded(self, since: datetime) -> list[Delivery]:
        return self._session.ledger.loads.reaching(*self._table.id, since)

    def _loaded_around(self, start: datetime) -> list[Delivery]:
        """The deliveries that reach `start` or later, and the snapshot in force before them."""
        loads = self._session.ledger.loads
        if self._by_day and self._entity.effective_at:
            # A date's state is the latest-dated row so far, wherever that was delivered.
            if self._removed:
                return self._loaded(datetime.min)
            recent = loads.since_day(self._table.id.pipeline, min(d.day for d in self._added))
            found = [*self._loaded(start), *(d for d in recent if d.entity == self._entity.name)]
            return sorted({each.head.id: each for each in found}.values(), key=in_order)
        if self._by_day:
            start = max(start, datetime.min + _ZONE_MARGIN) - _ZONE_MARGIN
        if self._entity.load == "full":
            start = loads.reach_before(*self._table.id, start) or start
        return self._loaded(start)

    def _overlaps(self, older: Delivery, start: datetime) -> bool:
        """Whether a delivery that was loaded before has a say at or after `start`."""
        same_days = self._by_day and older.day >= min(each.day for each in self._added)
        return same_days or older.reaches >= start

    def _observe(self, deliveries: Sequence[Delivery]) -> Observations:
        return Observations(self._session, self._entity, deliveries)

    def _snapshots(
        self, seen: Observations, before: Delivery | None, snapshots: Sequence[Delivery]
    ) -> str:
        """Snapshots that follow each other need only say how they differ."""
        selects = seen.differences(before, speaking(self._entity, snapshots))
        if len(selects) == 1:
            return self._finish(seen, selects[0], ())
        seen.keep("differences", *selects)
        return self._finish(seen, "FROM differences", snapshots)

    def _touched(self, seen: Observations, loaded: Sequence[Delivery]) -> str:
        """The touched keys' observations, after a row that marks where their timelines are cut."""
        loaded = speaking(self._entity, loaded)
        blanks = ", ".join(
            name if column.name in self._table.key else "NULL"
            for column, name in zip(self._table.columns, seen.names, strict=True)
        )
        cuts = f"SELECT {blanks}, _since, {Op.NOTHING}, NULL FROM touched"
        if not loaded:
            return cuts
        rows = self._finish(seen, seen.about("touched", loaded), loaded)
        return (
            f"SELECT r.* FROM ({rows}) AS r JOIN touched USING ({seen.keys}) "
            f"WHERE _time >= _since UNION ALL {cuts}"
        )

    def _finish(self, seen: Observations, rows: str, deliveries: Sequence[Delivery]) -> str:
        """Leaves one observation per key and time, in the columns of the stage."""
        rows = f"SELECT * FROM ({rows}) WHERE _op <> {Op.NOTHING}"
        row_dated = self._entity.effective_at is not None
        moments = [d.day if self._by_day else d.time for d in deliveries for _ in d.parts]
        if self._by_day and row_dated:
            rows = (
                f"FROM ({rows} QUALIFY {seen.last_word('_day', order='_time DESC, _rank DESC')}) "
                f"QUALIFY (_time, _rank) = max((_time, _rank)) "
                f"OVER (PARTITION BY {seen.keys} ORDER BY _day)"
            )
        elif len(moments) > (1 if row_dated else len(set(moments))):
            rows += f" QUALIFY {seen.last_word('_day' if self._by_day else '_time')}"
        return f"SELECT {seen.columns}, {self._time} AS _time, _op, _asset_id FROM ({rows})"
