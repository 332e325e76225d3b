"""What a DBA adds to Lakefall's objects: how the catalog shows it, and how it is put back."""

from collections.abc import Collection, Sequence

from lakefall.db.port import Database
from lakefall.engines.azure_sql.additions.babelfish import BabelfishCatalog
from lakefall.engines.azure_sql.additions.sql_server import SqlServerCatalog
from lakefall.engines.azure_sql.additions.tsql import put_back
from lakefall.engines.azure_sql.dialect import IS_STAND_IN
from lakefall.tables.additions import Carried, Grant, Remade


def carry_over(
    database: Database, objects: Sequence[Remade], granted: Collection[Grant]
) -> list[tuple[Remade, Carried]]:
    is_stand_in = database.execute(f"SELECT 1 WHERE {IS_STAND_IN}")
    catalog = (BabelfishCatalog if is_stand_in else SqlServerCatalog)(database)
    existing = catalog.read([each.old for each in objects])
    outcomes = []
    for remade in objects:
        if found := existing.get(remade.old):
            carried = put_back(remade, found, granted)
            carried.lost += [f"the column {n}" for n in found.columns if remade.is_added(n)]
            if found.permissions:
                catalog.require_control(remade.new)
            outcomes.append((remade, carried))
    return outcomes
