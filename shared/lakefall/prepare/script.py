"""The statements that take a warehouse from what was last prepared to what the settings say."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date

import msgspec
from msgspec.structs import replace

from lakefall.ledger.store import batches
from lakefall.prepare import alter
from lakefall.prepare.blueprint import Blueprint
from lakefall.sql.dialect import Dialect
from lakefall.sql.objects import drop_views
from lakefall.sql.tables import Table, TableId


@dataclass(frozen=True)
class TableChange:
    """`old` is None for a table to create. With `refill`, the next run builds its rows again."""

    old: Table | None
    new: Table
    code: list[str]
    refill: bool
    # Each renamed column, with the name that it has in `old`.
    renamed: Mapping[str, str] = field(default_factory=dict)

    @property
    def losses(self) -> list[str]:
        return alter.losses(self.old, self.new) if self.old else []


@dataclass(frozen=True)
class Difference:
    """`retired` tables have left the settings. They keep their rows, and are no longer loaded."""

    changes: list[TableChange] = field(default_factory=list)
    retired: list[Table] = field(default_factory=list)


def compare(stored: Mapping[TableId, Table], blueprints: Sequence[Blueprint]) -> Difference:
    wanted = {blueprint.table.id for blueprint in blueprints}
    left = {str(t.name).lower(): t for t in stored.values() if t.id not in wanted}
    changes = []
    for blueprint in blueprints:
        new = blueprint.table
        old = stored.get(new.id) or left.pop(str(new.name).lower(), None)
        refill = alter.needs_refill(old, new) if old else any(root in stored for root in new.roots)
        # A view may stand on a table that is made again, so it is always made again too.
        if old != new or new.kind == "view":
            changes.append(TableChange(old, new, blueprint.code, refill and new.kind != "staging"))
    return Difference(changes, [table for table in left.values() if table.content])


def insert(
    dialect: Dialect, into: str, rows: Iterable[Sequence[str | int | date | None]]
) -> list[str]:
    values = [f"({', '.join(map(dialect.literal, row))})" for row in rows]
    return [f"INSERT INTO lakefall.{into} VALUES\n" + ",\n".join(b) + ";" for b in batches(values)]


def object_script(dialect: Dialect, difference: Difference) -> list[str]:
    """The DDL and the procedures."""
    changes = [
        c
        for c in difference.changes
        if c.refill
        or not c.old
        or c.old.code != c.new.code
        or c.new.kind == "view"
        or alter.reshaped(c.old, c.new)
    ]
    names = (name for change in changes for name in (change.new.name, change.new.work("")))
    statements = [
        dialect.create_schema(schema) for schema in dict.fromkeys(n.schema for n in names)
    ]
    outgoing = [change.old for change in changes if change.old]
    outgoing += [table for table in difference.retired if table.kind == "view"]
    for table in sorted(outgoing, key=lambda table: -table.position):
        statements += drop_views(dialect, table)
    for change in changes:
        old, new = change.old, change.new
        statements += alter.alter(dialect, old, new) if old else alter.create(dialect, new)
        if (not old or change.refill) and (new.has_past or (old and old.has_past)):
            statements += alter.create_past(dialect, new)
    return statements + [statement for change in changes for statement in change.code]


def ledger_script(dialect: Dialect, difference: Difference) -> list[str]:
    """What tells the ledger that `object_script` has run."""
    text = dialect.text
    statements = []

    def delete(ledger_table: str, column: str, table: Table, also: str = "") -> None:
        where = f"pipeline = {text(table.id.pipeline)} AND {column} = {text(table.id.name)}"
        statements.append(f"DELETE FROM lakefall.{ledger_table} WHERE {where}{also};")

    for table in difference.retired:
        delete("tables", "name", table)
    for change in difference.changes:
        if old := change.old:
            delete("tables", "name", old)
            if old.id != change.new.id:
                delete("loads", "entity", old)
            elif old.max_deletes != change.new.max_deletes or change.refill:
                delete("loads", "entity", old, " AND state = 'held'")
    # A retired table misses loads, so it is refilled if it returns.
    tables = [replace(table, content="") for table in difference.retired]
    tables += [change.new for change in difference.changes]
    rows = ((*table.id, msgspec.json.encode(table).decode()) for table in tables)
    return statements + insert(dialect, "tables (pipeline, name, description)", rows)
