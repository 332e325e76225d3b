"""The database that holds the tables and the ledger: DuckDB on a laptop, else Azure SQL."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from pathlib import Path

from lakefall.db.dialect import Dialect
from lakefall.db.port import Warehouse
from lakefall.engines.azure_sql.dialect import TSQL
from lakefall.engines.duckdb.dialect import DUCKDB


def open_warehouse(
    folder: Path, env: Mapping[str, str], read_only: bool = False
) -> AbstractContextManager[Warehouse]:
    """One short connection. Only the adapter that is needed gets imported."""
    if connection_string := env.get("LAKEFALL_SQL"):
        from lakefall.engines.azure_sql.engine import open_azure_sql

        return open_azure_sql(connection_string)
    from lakefall.engines.duckdb.engine import open_duckdb

    # DuckDB names the catalog after the file. With the underscore, no schema can share that name.
    return open_duckdb(folder / ".lakefall" / "_warehouse.duckdb", read_only)


def dialect_for(env: Mapping[str, str]) -> Dialect:
    """That of the warehouse that the environment names, without connecting to it."""
    return TSQL if env.get("LAKEFALL_SQL") else DUCKDB
