"""Purges a key from the tables that have left the settings, which nothing can build again."""

from collections.abc import Sequence

from lakefall.errors import UsageError
from lakefall.operations.history import has_key
from lakefall.run.load import tables_of
from lakefall.session import Session
from lakefall.settings.project import Entity
from lakefall.sql.render import Fragments
from lakefall.sql.tables import Table


def retired_tables(session: Session, entity: Entity) -> list[Table]:
    """Those that may hold the entity's keys. Raises if a key could not be found in one of them."""
    ledger, pipelines = session.ledger, session.project.pipelines.values()
    names = {entity.name, *ledger.decisions.former_names().get(entity.name, ())}
    live = {table.id for pipeline in pipelines for table in tables_of(session, pipeline)}
    retired = [
        table
        for table in ledger.tables.all().values()
        if table.id not in live and any(root.name in names for root in table.roots)
    ]
    opaque = [
        str(table.name)
        for table in retired
        if (table.kind, table.key) != ("entity", entity.key)
        and session.warehouse.has_table(table.name)
    ]
    if opaque:
        raise UsageError(
            f"nothing is purged yet: {', '.join(opaque)} may hold the key, and cannot be built "
            "again, having left the settings. Drop each, or put it back in the settings"
        )
    return retired


def purge_retired(session: Session, tables: Sequence[Table], key: Sequence[str]) -> None:
    """A table that returns to the settings is built again, with its working tables."""
    warehouse, dialect = session.warehouse, session.warehouse.dialect
    with warehouse.transaction():
        for table in tables:
            session.ledger.tables.forget_findings(table.id)
            warehouse.execute(f"DROP TABLE IF EXISTS {dialect.table(table.past.name)}")
            if warehouse.has_table(table.name):
                f = Fragments(dialect, table)
                warehouse.execute(f"DELETE FROM {f.name} WHERE {has_key(f, '')}", *key)
