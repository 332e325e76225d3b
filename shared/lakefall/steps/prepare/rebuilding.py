"""Builds, in the transaction that changes their definitions, the tables that cannot wait for a run.

One that the change empties must never be seen empty. And a model whose meaning a release has
changed must not get other rows unasked, which only building it can tell.
"""

from collections.abc import Collection, Sequence

from msgspec import Struct

from lakefall.core.errors import CheckFailed, WarehouseError
from lakefall.core.tables import Table, TableId
from lakefall.steps.prepare.objections import Objection, row_count
from lakefall.steps.prepare.review import Review
from lakefall.steps.run.building import rebuild
from lakefall.steps.session import Session
from lakefall.tables.comparing import ROWS_NAMED, EarlierRows

_NOT_APPLIED = (
    "Nothing has changed, because the tables cannot be built under these settings. Mend the model "
    "or its check; or first load or withdraw files under the settings that are prepared."
)


class Rebuilding(Struct, frozen=True):
    # Tables that the change leaves with no rows.
    emptied: list[Table]
    # Models with the same columns as before, that were built under an earlier edition.
    of_older_edition: list[Table]

    @classmethod
    def of(cls, review: Review, reloading: Collection[TableId] = ()) -> "Rebuilding":
        changes = review.difference.changes
        return cls(
            [change.new for change in changes if change.empties],
            [c.new for c in changes if c.is_of_older_edition and c.new.id not in reloading],
        )

    def build(
        self, session: Session, tables: Sequence[Table], earlier: Sequence[EarlierRows]
    ) -> list[Objection]:
        """`tables` are all those of the settings, and `earlier` has those of an older edition."""
        ledger = session.ledger
        had = {table.id: row_count(session, table) for table in self.of_older_edition}
        wanted = {table.id for table in (*self.emptied, *self.of_older_edition)}
        needed = set(wanted)
        for table in reversed([*tables, *tables]):  # An entity's check may point at a later table.
            if table.id in needed:
                needed |= table.needs
        stale = {TableId(r.pipeline, r.name) for r in ledger.reloads.pending() if r.required}
        for pipeline in session.project.pipelines:
            own = [each for each in tables if each.id in needed and each.id.pipeline == pipeline]
            if names := [each.id.name for each in own if each.id in wanted | stale]:
                try:
                    rebuild(session, own, names, judged=not self.of_older_edition)
                except (CheckFailed, WarehouseError) as error:
                    raise type(error)(f"{error}\n{_NOT_APPLIED}") from error
        found = (_compare(rows, had[rows.table.id]) for rows in earlier)
        return [objection for objection in found if objection]


def _compare(earlier: EarlierRows, had: int) -> Objection | None:
    table, lines = earlier.table, earlier.differences()
    if not lines:
        return None
    what = f"{table.name} has {had:,} row(s), and this release gives the model other rows"
    return Objection(table.id, what, files=lines[:ROWS_NAMED])
