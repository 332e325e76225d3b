"""How a table gets from its last description to its next, and what could be lost on the way."""

from collections.abc import Mapping

from msgspec.structs import replace

from lakefall.core.columns import Column
from lakefall.core.tables import Table
from lakefall.db.dialect import Dialect
from lakefall.tables.objects import create_table
from lakefall.tables.render import Fragments, render

_UNTIL_RELOAD = {"_status": "1"}


def losses(old: Table, new: Table, renamed: Mapping[str, str]) -> list[str]:
    """The changes that could lose rows, values or surrogate keys."""
    if old.history is None:
        return []
    old = _under_new_names(old, renamed)
    types = {column.name: column.type for column in new.columns}
    found = []
    for column in old.columns:
        if column.name not in types:
            found.append(f"column {column.name} is gone")
        elif not types[column.name].holds(column.type):
            found.append(f"column {column.name} changed from {column.type} to {types[column.name]}")
        elif column.name in new.untracked and column.name not in old.untracked:
            found.append(f"column {column.name} became untracked")
    if set(old.key) != set(new.key):
        found.append("its key changed")
    if _form(old) != _form(new):
        found.append(f"it changed from {old.history} to {new.history or new.kind}")
    return found + [
        f"`{name}` changed" for name in old.meaning if old.meaning[name] != new.meaning.get(name)
    ]


def needs_refill(old: Table, new: Table) -> bool:
    before, after = ((t.id, t.content, t.edition, t.has_past) for t in (old, new))
    return before != after or reshaped(old, new)


def reshaped(old: Table, new: Table) -> bool:
    return (_frame(old), old.columns) != (_frame(new), new.columns)


def create(dialect: Dialect, table: Table) -> list[str]:
    if table.kind == "view":
        return []
    statements = create_table(dialect, table)
    if table.kind == "dimension":
        statements.append(render("models/unknown_member", dialect, table))
    return statements


def create_past(dialect: Dialect, table: Table) -> list[str]:
    """A past holds nothing that a reload cannot bring back."""
    drop = f"DROP TABLE IF EXISTS {dialect.table(table.past.name)};"
    if not table.has_past:
        return [drop]
    if table.kind == "entity":
        return [drop, *create_table(dialect, table.past)]
    return [drop, render("models/past", dialect, table.past)]


def drop_working_tables(dialect: Dialect, table: Table) -> list[str]:
    """For a table that gets another name. Its past would keep rows that no purge reaches."""
    roles = (table.past.name, table.past.work("stage"), table.work("stage"), table.work("delta"))
    return [f"DROP TABLE IF EXISTS {dialect.table(name)};" for name in roles]


def alter(dialect: Dialect, old: Table, new: Table, renamed: Mapping[str, str]) -> list[str]:
    """New columns are added in place. Any other change makes the table again, with its rows."""
    if not reshaped(old, new):
        return []
    name = dialect.table(old.name)
    if _frame(old) == _frame(new) and set(old.columns) < set(new.columns) and old.history:
        added = (column for column in new.columns if column not in old.columns)
        return [f"ALTER TABLE {name} ADD {dialect.definitions([column])};" for column in added]
    drop = [] if old.kind == "view" else [f"DROP TABLE IF EXISTS {name};"]
    if not keeps_rows(old, new, renamed):
        return drop + create(dialect, new)
    kept = _kept_columns(dialect, old, new, renamed)
    rows, f = dialect.temp("kept"), Fragments(dialect, new)
    return [
        dialect.select_into("kept", f"SELECT * FROM {name}") + ";",
        *drop,
        *create_table(dialect, new),
        f"INSERT INTO {f.name} ({f.listed(kept)}) SELECT {', '.join(kept.values())} FROM {rows};",
        f"DROP TABLE {rows};",
        f"UPDATE lakefall.counters SET last_sk = (SELECT MAX(last_sk) FROM lakefall.counters "
        f"WHERE name IN ({dialect.text(str(old.name))}, {dialect.text(str(new.name))})) "
        f"WHERE name = {dialect.text(str(new.name))};",
    ]


def keeps_rows(old: Table, new: Table, renamed: Mapping[str, str]) -> bool:
    """Whether its rows keep their identity, so that they can be carried into the new table."""
    old = _under_new_names(old, renamed)
    same_key = set(old.key) == set(new.key) and set(new.key_columns) <= set(_fitting(old, new))
    return bool(old.history and _form(old) == _form(new) and same_key)


def _under_new_names(old: Table, renamed: Mapping[str, str]) -> Table:
    """Conditions in `meaning` name columns too. Comparing the files' rows guards those."""
    if not renamed:
        return old
    names = {was: name for name, was in renamed.items()}
    meaning = {"load": old.meaning["load"]} if old.meaning else {}
    if dating := old.meaning.get("effective_at"):
        meaning["effective_at"] = names.get(dating, dating)
    return replace(
        old,
        columns=tuple(Column(names.get(c.name, c.name), c.type) for c in old.columns),
        key=tuple(names.get(name, name) for name in old.key),
        untracked=tuple(names.get(name, name) for name in old.untracked),
        meaning=meaning,
    )


def _fitting(old: Table, new: Table) -> list[Column]:
    types = {column.name: column.type for column in old.columns}
    return [c for c in new.columns if c.name in types and c.type.holds(types[c.name])]


def _kept_columns(
    dialect: Dialect, old: Table, new: Table, renamed: Mapping[str, str]
) -> dict[Column, str]:
    """The value of each column that carries over."""
    kept = {
        column: dialect.quote(renamed.get(column.name, column.name))
        for column in _fitting(_under_new_names(old, renamed), new)
    }
    before = Fragments(dialect, old)
    for standard, column in new.added_columns.items():
        had = old.added_columns.get(standard)
        kept[column] = dialect.quote(had.name) if had else _UNTIL_RELOAD.get(standard, "-1")
    if new.keeps_versions:
        open_end = Fragments(dialect, new).open_end
        end = f"CASE WHEN {before.is_current} = 1 THEN {open_end} ELSE {before.valid_to} END"
        kept[new.added_columns["_valid_to"]] = end
    return kept


def _form(table: Table) -> tuple[str, str | None]:
    return table.kind, "scd2" if table.keeps_versions else table.history


def _frame(table: Table) -> tuple[object, ...]:
    """All of a table's structure besides its declared columns."""
    indexed = [tuple(key.match) for key in table.foreign_keys]
    return (
        table.name,
        table.kind,
        table.key,
        table.history,
        table.added_columns,
        table.open_end,
        indexed,
    )
