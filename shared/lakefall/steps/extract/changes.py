"""Reads a table by SQL Server Change Tracking, deletes included."""

from dataclasses import dataclass

from lakefall.core.errors import TransientError
from lakefall.settings.fingerprints import fingerprint
from lakefall.settings.sources import table_parts
from lakefall.steps.extract.database import Database, Row, Rows, SourceColumn, SourceError
from lakefall.steps.extract.reads import OTHER_DATABASE, Read, Table
from lakefall.steps.extract.state import Position

VERSIONS = """
SELECT CHANGE_TRACKING_MIN_VALID_VERSION(OBJECT_ID(?)), CHANGE_TRACKING_CURRENT_VERSION()
"""
PRIMARY_KEY = """
SELECT COL_NAME(part.object_id, part.column_id)
FROM sys.indexes AS i
JOIN sys.index_columns AS part ON part.object_id = i.object_id AND part.index_id = i.index_id
WHERE i.object_id = OBJECT_ID(?) AND i.is_primary_key = 1 AND part.key_ordinal > 0
ORDER BY part.key_ordinal
"""
EXPIRED = "the saved Change Tracking version is no longer valid, so every row was read"


@dataclass(frozen=True)
class Versions:
    oldest: int
    current: int

    def cover(self, version: int) -> bool:
        """A version above the current one comes from before the database was restored."""
        return self.oldest <= version <= self.current


def read_changes(database: Database, table: Table, last: Position | None) -> Read:
    """The version is taken before the rows, so a change in between is repeated, not lost."""
    if not database.is_sql_server:
        raise SourceError("`mode: change_tracking` needs SQL Server; use `mode: watermark`")
    versions = _versions(database, table)
    key = _primary_key(database, table)
    origin = fingerprint(table_parts(table.source.table), "change_tracking")
    selected = tuple(sorted(table.selected))
    position = Position(
        origin, selected, versions.current, database=table.database, declared=table.source_names
    )
    marks = table.entity.deleted_when
    # A mark is written as text, which is how `deleted_when` gives it.
    columns = [column for column in table.delivered if column.name not in marks]
    columns += map(SourceColumn, marks)
    notes: tuple[str, ...] = ()
    if last and table.is_elsewhere(last):
        notes = (f"{OTHER_DATABASE}, so every row was read",)
    elif last and last.origin == origin and table.fills_alike(last, selected):
        if versions.cover(since := int(last.watermark or 0)):
            return Read(columns, _changed_rows(database, table, key, since), lambda: position)
        notes = (EXPIRED,)
    rows = (_marked(table, row) for row in database.rows(_everything(database, table)))
    return Read(columns, rows, lambda: position, snapshot=True, notes=notes)


def _versions(database: Database, table: Table) -> Versions:
    [(oldest, current)] = database.rows(VERSIONS, table.name)
    if oldest is None or current is None:
        raise SourceError(
            "Change Tracking is off for the table, or the login lacks VIEW CHANGE TRACKING on it"
        )
    return Versions(oldest, current)


def _primary_key(database: Database, table: Table) -> list[str]:
    """A delete brings only the primary key, so the entity's key has to come from it."""
    primary = [row[0] for row in database.rows(PRIMARY_KEY, table.name)]
    fields = [each.field for each in table.entity.outputs if each.name in table.entity.key]
    plain = {column.name for field, column in table.declared.items() if field in fields}
    computed = None in fields and plain <= set(primary) <= set(table.selected)
    if plain != set(primary) and not computed:
        raise SourceError(
            f"change_tracking needs `key` to be the primary key: {', '.join(primary)}"
        )
    return primary


def _everything(database: Database, table: Table) -> str:
    return f"SELECT {', '.join(map(database.quote, table.selected))}, 0 FROM {table.name}"


def _changed_rows(database: Database, table: Table, key: list[str], since: int) -> Rows:
    keys = [database.quote(name) for name in key]
    values = [
        f"COALESCE(live.{name}, change.{name})" if name in keys else f"live.{name}"
        for name in map(database.quote, table.selected)
    ]
    # The row's absence marks a delete, since it may have gone after its last tracked change.
    sql = (
        f"SELECT {', '.join(values)}, CASE WHEN live.{keys[0]} IS NULL THEN 1 ELSE 0 END "
        f"FROM CHANGETABLE(CHANGES {table.name}, ?) AS change "
        f"LEFT JOIN {table.name} AS live "
        f"ON {' AND '.join(f'live.{name} = change.{name}' for name in keys)}"
    )
    for row in database.rows(sql, since):
        yield _marked(table, row)
    if not _versions(database, table).cover(since):
        raise TransientError("Change Tracking was cleaned up during the read; extract again")


def _marked(table: Table, row: Row) -> Row:
    """`row` is the selected values, then whether it is a delete."""
    values = dict(zip(table.declared, row, strict=False))
    marks = table.entity.deleted_when
    own = [values.pop(field, None) for field in marks]
    return [*values.values(), *(marks.values() if row[-1] else own)]
