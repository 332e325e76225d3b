"""Read-only queries of the warehouse."""

from collections.abc import Mapping
from datetime import datetime
from pathlib import Path

from lakefall.core.clock import utc
from lakefall.db.port import Result
from lakefall.engines import open_warehouse
from lakefall.ledger.migrations import ledger_version
from lakefall.ledger.tables import Tables


def run_query(folder: Path, env: Mapping[str, str], sql: str, time: datetime | None) -> Result:
    """Runs one SELECT. With a `time`, history tables are read as they were then."""
    with open_warehouse(folder, env, read_only=True) as (database, engine, _):
        if time is None:
            return engine.query(sql)
        from lakefall.compiler.as_of import as_of

        tables = Tables(database).all().values() if ledger_version(database) else ()
        return engine.query(as_of(tables, sql, engine.dialect.lowering, utc(time)))
