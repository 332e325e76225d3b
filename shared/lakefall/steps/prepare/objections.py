"""Why settings are not applied, and how a user is told."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from lakefall.core.errors import UsageError
from lakefall.core.tables import Table, TableId
from lakefall.steps.session import Session

FILES_NAMED = 10


@dataclass(frozen=True)
class Objection:
    """`way_on` is the one that keeps the rows. The other is a reload, unless this is `final`."""

    table: TableId
    what: str
    way_on: str = ""
    files: Sequence[str] = ()
    final: bool = False

    def lines(self) -> Iterator[str]:
        yield self.what + (":" if self.files else ".")
        yield from (f"  {line}" for line in self.files[:FILES_NAMED])
        if len(self.files) > FILES_NAMED:
            yield f"  and {len(self.files) - FILES_NAMED:,} more"
        if self.way_on:
            yield f"{self.way_on}."


def row_count(session: Session, table: Table) -> int:
    """Without a dimension's unknown member. A table that was dropped has none."""
    warehouse = session.engine
    if table.kind != "view" and not warehouse.has_table(table.name):
        return 0
    [(rows,)] = warehouse.execute(f"SELECT COUNT(*) FROM {warehouse.dialect.table(table.name)}")
    return int(rows) - (table.kind == "dimension")


def refuse(objections: Iterable[Objection], before: Sequence[str] = ()) -> None:
    """Raises if there are any, naming each way on. The lines `before` come first."""
    found = list(objections)
    if not found:
        return
    lines = [line for told in dict.fromkeys(tuple(o.lines()) for o in found) for line in told]
    last = "Nothing has changed."
    if not any(each.final for each in found):
        names = " ".join(dict.fromkeys(each.table.name for each in found))
        last += f" To go ahead, and build them again from the lake, run `lakefall reload {names}`"
    raise UsageError("\n".join([*before, *lines, last]))
