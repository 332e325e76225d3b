"""The database objects that a change of settings makes again, each with the one it replaces."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from lakefall.core.columns import Column
from lakefall.core.tables import Name, Table
from lakefall.db.dialect import Dialect
from lakefall.steps.prepare import alter
from lakefall.steps.prepare.script import Difference, TableChange, object_script

_QUOTED = r'(?:\[[^\]]*\]|"(?:[^"]|"")*")'
_NAME = rf"{_QUOTED}\.{_QUOTED}"
_CREATION = re.compile(
    rf"\s*(?:DROP TABLE IF EXISTS {_NAME};\s*)?CREATE (TABLE|VIEW|FUNCTION|PROCEDURE) ({_NAME})"
)
_INDEX = re.compile(rf"CREATE (?:UNIQUE )?INDEX (\w+) ON ({_NAME})")


@dataclass(frozen=True)
class Remade:
    """`kind` is the new object's: TABLE, VIEW, FUNCTION or PROCEDURE."""

    old: Name
    new: Name
    kind: str
    # What becomes of each of Lakefall's columns, by its old name in lower case. None if it goes.
    columns: Mapping[str, Column | None]
    # Whether the old object is an entity's or model's table, to which columns can be added.
    was_table: bool = False
    # A working table has other columns of Lakefall's besides, which keep their names.
    is_working: bool = False
    # The indexes that Lakefall gave the old object, and those that it gives the new one.
    old_indexes: frozenset[str] = frozenset()
    new_indexes: frozenset[str] = frozenset()
    # The column of the old object's primary key, and whether the new one has such a key.
    old_key: str | None = None
    has_key: bool = False

    def is_added(self, column: str) -> bool:
        """Whether someone other than Lakefall gave the old object this column."""
        return self.was_table and column.lower() not in self.columns

    def new_name(self, column: str) -> str | None:
        if column.lower() not in self.columns:
            return column if self.is_working else None
        successor = self.columns[column.lower()]
        return successor.name if successor else None


def remade_by(dialect: Dialect, difference: Difference) -> list[Remade]:
    """Read from the script itself, so that no kind of object can be overlooked.

    A new table's views and procedures replace their namesakes, which outlive a dropped table.
    """
    script = object_script(dialect, difference)
    made = {found[2]: found for statement in script if (found := _CREATION.match(statement))}
    spoken_for = {change.old.name for change in difference.changes if change.old}
    return [
        each
        for change in difference.changes
        if change.old or change.new.name not in spoken_for
        for each in _objects_of(dialect, change, made)
    ]


def _objects_of(
    dialect: Dialect, change: TableChange, made: Mapping[str, re.Match[str]]
) -> Iterator[Remade]:
    old, new = change.old or change.new, change.new
    pairs = [(old.name, new.name)] if change.old else []
    if old.keeps_versions and new.keeps_versions:
        pairs += [(old.beside(suffix), new.beside(suffix)) for suffix in ("current", "as_of")]
    columns = _successors(old, new, change.renamed)
    for before, after in pairs:
        if creation := made.get(dialect.table(after)):
            is_table = before == old.name
            yield Remade(
                before,
                after,
                creation[1],
                columns,
                was_table=is_table and old.kind != "view",
                old_indexes=_indexes(
                    dialect, before, alter.create(dialect, old) if is_table else []
                ),
                new_indexes=_indexes(dialect, after, [creation.string]),
                old_key=old.system("_sk") if is_table and old.keyed else None,
                has_key=is_table and new.keyed,
            )
    declared = {column.name.lower(): columns[column.name.lower()] for column in old.columns}
    for role in _roles(dialect, new, list(made)):
        before, after = old.work(role), new.work(role)
        creation = made[dialect.table(after)]
        indexes = _indexes(dialect, after, [creation.string])
        past = alter.create_past(dialect, old) if before == old.past.name else []
        yield Remade(
            before,
            after,
            creation[1],
            declared,
            is_working=True,
            old_indexes=indexes | _indexes(dialect, before, past),
            new_indexes=indexes,
            old_key="_sk",
            has_key="PRIMARY KEY" in creation.string,
        )


def _roles(dialect: Dialect, table: Table, names: Sequence[str]) -> list[str]:
    """The roles of those of the quoted names that are the table's procedures and working tables."""
    prefix = dialect.table(table.work(""))[:-1]
    rests = (name.removeprefix(prefix)[:-1] for name in names if name.startswith(prefix))
    return [rest for rest in rests if re.fullmatch(r"(past__)?[a-z0-9]+(_[a-z0-9]+)*", rest)]


def _indexes(dialect: Dialect, table: Name, statements: Sequence[str]) -> frozenset[str]:
    found = (each for statement in statements for each in _INDEX.findall(statement))
    return frozenset(index for index, on in found if on == dialect.table(table))


def _successors(old: Table, new: Table, renamed: Mapping[str, str]) -> dict[str, Column | None]:
    stays = {column.name.lower(): column for column in new.all_columns}
    successors: dict[str, Column | None] = {n: c for n, c in stays.items() if c.name not in renamed}
    successors |= {before.lower(): stays.get(name.lower()) for name, before in renamed.items()}
    successors |= {
        column.name.lower(): new.added_columns[standard]
        for standard, column in old.added_columns.items()
        if standard in new.added_columns
    }
    return {column.name.lower(): successors.get(column.name.lower()) for column in old.all_columns}
