"""`mode: full` reads every row of a table."""

from contextlib import closing

from lakefall.steps.extract.database import RowStream
from lakefall.steps.extract.digests import DigestCounts, row_digest
from lakefall.steps.extract.table import SourceRead, SourceTable, Start


def read_all(table: SourceTable, start: Start) -> SourceRead:
    database, sql = table.database, table.select(table.selected)
    snapshot = table.entity.load == "full" or (start == "full" and table.takes_snapshots)
    may_miss_keys = snapshot and not database.scans_exactly
    rows = _scan_twice(table, sql) if may_miss_keys else database.rows(sql)
    return SourceRead(table.file_columns, rows, snapshot=snapshot)


def _scan_twice(table: SourceTable, sql: str) -> RowStream:
    """Adds the keys that a first scan missed, which the snapshot would otherwise end.

    To lock the table instead would hold up the source's writers for the whole read.
    """
    key = _key_positions(table)
    with closing(DigestCounts()) as scanned:
        for row in table.database.rows(sql):
            scanned.add([row_digest(row[index] for index in key)])
            yield row
        for row in table.database.rows(sql):
            if row_digest(row[index] for index in key) not in scanned:
                yield row


def _key_positions(table: SourceTable) -> list[int]:
    """Where a row has the fields that the key is, or is computed from."""
    outputs = [output for output in table.entity.outputs if output.name in table.entity.key]
    return [
        index
        for index, field in enumerate(table.by_field)
        if any(each.field == field or field.lower() in (each.sql or "").lower() for each in outputs)
    ]
