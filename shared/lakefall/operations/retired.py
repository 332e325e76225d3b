"""Purges a key from the tables that have left the settings, which nothing can build again."""

from collections.abc import Iterator, Sequence

from lakefall.core.errors import UsageError
from lakefall.core.tables import EntityTable, Table
from lakefall.db.port import batches
from lakefall.lake.purged import Purged
from lakefall.lake.workbench import literal, open_workbench, sql_type
from lakefall.settings.project import Entity
from lakefall.steps.run.building import tables_of
from lakefall.steps.session import Session


def require_reachable(session: Session, entity: Entity) -> None:
    """Raises if a key of the entity could not be found in a table that may hold it."""
    if obstacle := _obstacle(session, _retired(session, entity), [entity.key]):
        raise UsageError(f"nothing is purged yet: {obstacle}")


def purge_retired(session: Session, entity: Entity, purges: Sequence[Purged]) -> str | None:
    """Says what stands in the way, if anything. A table that returns to the settings is built
    again, with its working tables."""
    engine, dialect = session.engine, session.engine.dialect
    tables = _retired(session, entity)
    for table in tables:
        with session.transaction():
            session.ledger.findings.forget(table.id)
            engine.execute(f"DROP TABLE IF EXISTS {dialect.table(table.work('past'))}")
            for purged in purges if engine.has_table(table.name) else ():
                if _has_columns(table, _names(purged)):
                    _delete(session, table, purged)
    return _obstacle(session, tables, [_names(purged) for purged in purges])


def _retired(session: Session, entity: Entity) -> list[Table]:
    """Those that were built from the entity, or from a retired one with its key and its files."""
    ledger, project = session.ledger, session.project
    pipelines = project.pipelines.values()
    live = {table.id for pipeline in pipelines for table in tables_of(session, pipeline)}
    retired = [table for table in ledger.tables.all().values() if table.id not in live]
    names = {entity.name, *ledger.decisions.former_names().get(entity.name, ())}
    for table in retired:
        is_twin = table.id.name not in project.entities and _has_columns(table, entity.key)
        if is_twin and table.key == entity.key:
            assets = ledger.assets.of([table.id.name])
            names.update(asset.entity for asset in assets if entity.match(asset.path))
    return [table for table in retired if any(root.name in names for root in table.roots)]


def _obstacle(
    session: Session, tables: Sequence[Table], keys: Sequence[Sequence[str]]
) -> str | None:
    opaque = [
        str(table.name)
        for table in tables
        if not all(_has_columns(table, key) for key in keys)
        and session.engine.has_table(table.name)
    ]
    if not opaque:
        return None
    return (
        f"{', '.join(opaque)} may hold the key, and cannot be built again, having left the "
        "settings. Drop each, or put it back in the settings"
    )


def _names(purged: Purged) -> list[str]:
    return [column.name for column in purged.key]


def _has_columns(table: Table, names: Sequence[str]) -> bool:
    return isinstance(table, EntityTable) and {column.name for column in table.columns}.issuperset(
        names
    )


def _delete(session: Session, table: Table, purged: Purged) -> None:
    """A purged key is known only by its digest, so each of the table's keys is tried."""
    engine, dialect = session.engine, session.engine.dialect
    name, columns = dialect.table(table.name), [dialect.quote(each) for each in _names(purged)]
    keys = engine.execute(f"SELECT DISTINCT {', '.join(columns)} FROM {name}")
    for key in list(_purged_among(keys, purged)):
        matches = " AND ".join(f"{column} = ?" for column in columns)
        engine.execute(f"DELETE FROM {name} WHERE {matches}", *key)


def _purged_among(keys: Sequence[Sequence[object]], purged: Purged) -> Iterator[Sequence[object]]:
    typed = [f"TRY_CAST(col{n} AS {sql_type(c.type)})" for n, c in enumerate(purged.key, 1)]
    with open_workbench() as bench:
        for batch in batches(keys):
            rows = (f"({n}, {', '.join(map(literal, key))})" for n, key in enumerate(batch))
            sql = f"SELECT col0 FROM (VALUES {', '.join(rows)}) WHERE {purged.includes(typed)}"
            yield from (batch[n] for (n,) in bench.rows(sql))
