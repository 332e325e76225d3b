"""Reads every row of a table."""

from lakefall.steps.extract.database import Database, Rows
from lakefall.steps.extract.reads import Read, Start, Table
from lakefall.steps.extract.seen import Seen, digest


def read_all(database: Database, table: Table, seen: Seen, start: Start) -> Read:
    sql = f"SELECT {', '.join(map(database.quote, table.selected))} FROM {table.name}"
    snapshot = table.entity.load == "full" or (start == "full" and table.takes_snapshots)
    if snapshot and not database.scans_exactly:
        return Read(table.delivered, _scan_twice(database, table, sql, seen), snapshot=True)
    return Read(table.delivered, database.rows(sql), snapshot=snapshot)


def _scan_twice(database: Database, table: Table, sql: str, seen: Seen) -> Rows:
    """A key that the scan missed would end, so a second scan adds the keys that the first lacks.

    To lock the table instead would hold up the source's writers for the whole read.
    """
    key = _key_positions(table)
    for row in database.rows(sql):
        seen.add([digest([row[index] for index in key])])
        yield row
    for row in database.rows(sql):
        if digest([row[index] for index in key]) not in seen:
            yield row


def _key_positions(table: Table) -> list[int]:
    """Those of the fields that the key is, or is computed from."""
    outputs = [output for output in table.entity.outputs if output.name in table.entity.key]
    return [
        index
        for index, field in enumerate(table.declared)
        if any(each.field == field or field.lower() in (each.sql or "").lower() for each in outputs)
    ]
