"""Builds, in the transaction that changes their definitions, the tables that cannot wait for a run.

One that the change empties must never be seen empty. And a model whose meaning a release has
changed must not get other rows unasked, which only building it can tell.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from lakefall.core.errors import CheckFailed, WarehouseError
from lakefall.core.tables import Table, TableId
from lakefall.steps.prepare.objections import Objection, row_count
from lakefall.steps.prepare.review import Review
from lakefall.steps.run.comparing import ROWS_NAMED, differing_rows, keep_rows
from lakefall.steps.run.rebuild import rebuild
from lakefall.steps.session import Session

_NOT_APPLIED = (
    "Nothing has changed, because the tables cannot be built under these settings. Mend the model "
    "or its check; or first load or withdraw files under the settings that are prepared."
)


@dataclass(frozen=True)
class Rebuilding:
    emptied: list[Table]
    # Models with the same columns as before, that were built under an earlier edition.
    aged: list[Table]

    @classmethod
    def of(cls, review: Review, reloading: Collection[TableId] = ()) -> "Rebuilding":
        changes = review.difference.changes
        return cls(
            [change.new for change in changes if change.empties],
            [c.new for c in changes if c.has_aged and c.new.id not in reloading],
        )

    def begin(self, session: Session) -> None:
        """Call it before the definitions change."""
        for table in self.aged:
            keep_rows(session.engine, table)

    def finish(self, session: Session, tables: Sequence[Table]) -> list[Objection]:
        """`tables` are all those of the settings, in building order."""
        ledger = session.ledger
        had = {table.id: row_count(session, table) for table in self.aged}
        wanted = {table.id for table in (*self.emptied, *self.aged)}
        needed = set(wanted)
        for table in reversed([*tables, *tables]):  # An entity's check may point at a later table.
            if table.id in needed:
                needed |= table.needs
        stale = {TableId(r.pipeline, r.name) for r in ledger.reloads.pending() if r.required}
        for pipeline in session.project.pipelines:
            own = [each for each in tables if each.id in needed and each.id.pipeline == pipeline]
            if names := [each.id.name for each in own if each.id in wanted | stale]:
                try:
                    rebuild(session, own, names, judged=not self.aged)
                except (CheckFailed, WarehouseError) as error:
                    raise type(error)(f"{error}\n{_NOT_APPLIED}") from error
        found = (_compare(session, table, had[table.id]) for table in self.aged)
        return [objection for objection in found if objection]


def _compare(session: Session, table: Table, had: int) -> Objection | None:
    lines = differing_rows(session.engine, table)
    if not lines:
        return None
    what = f"{table.name} has {had:,} row(s), and this release gives the model other rows"
    return Objection(table.id, what, files=lines[:ROWS_NAMED])
