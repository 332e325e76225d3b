"""The engines that can hold the tables. Only this module chooses among them."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from lakefall.db.port import Database
from lakefall.engines.azure_sql.engine import AzureSqlEngine
from lakefall.engines.duckdb.engine import DuckDbEngine
from lakefall.lake.workbench import Workbench, open_workbench
from lakefall.tables.engine import Engine

# What a deployment runs on, and so what the script for a DBA is written for.
DEPLOYED_ENGINE: type[Engine] = AzureSqlEngine


class Warehouse(NamedTuple):
    """`database` holds the ledger, `engine` the tables, and `workbench` reads the lake's files."""

    database: Database
    engine: Engine
    workbench: Workbench


@contextmanager
def open_warehouse(
    folder: Path, env: Mapping[str, str], read_only: bool = False
) -> Iterator[Warehouse]:
    """One short connection. Only the driver that is needed gets imported."""
    if connection_string := env.get("LAKEFALL_SQL"):
        from lakefall.db.azure_sql import open_azure_sql

        with (
            open_azure_sql(connection_string, AzureSqlEngine.dialect) as server,
            open_workbench(True) as workbench,
        ):
            yield Warehouse(server, AzureSqlEngine(server, workbench), workbench)
        return
    from lakefall.db.duckdb import open_duckdb

    # DuckDB names the catalog after the file. With the underscore, no schema can share that name.
    path = folder / ".lakefall" / "_warehouse.duckdb"
    with open_duckdb(path, DuckDbEngine.dialect, read_only) as file:
        workbench = Workbench(lambda: file.connection)
        yield Warehouse(file, DuckDbEngine(file, workbench), workbench)


def engine_for(env: Mapping[str, str]) -> type[Engine]:
    """The engine that the environment names, without connecting to it."""
    return AzureSqlEngine if env.get("LAKEFALL_SQL") else DuckDbEngine
