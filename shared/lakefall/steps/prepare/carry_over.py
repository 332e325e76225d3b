"""What a DBA added to tables and views, and that making them again would lose."""

from collections.abc import Sequence

from lakefall.core.errors import UsageError
from lakefall.db.port import Database
from lakefall.engines.azure_sql.additions import tsql
from lakefall.engines.azure_sql.additions.babelfish import BabelfishCatalog
from lakefall.engines.azure_sql.additions.sql_server import SqlServerCatalog
from lakefall.engines.duckdb import additions
from lakefall.steps.prepare.catalog import IS_STAND_IN, recorded_grants
from lakefall.steps.prepare.remade import Remade, remade_by
from lakefall.steps.prepare.script import Difference
from lakefall.tables.additions import Carried

_WAY_ON = (
    "Undo the change of settings; or remove what is named, apply the change, and add it again. "
    "Keep readers out meanwhile if it protects rows."
)


def carry_over(warehouse: Database, difference: Difference) -> list[str]:
    """The statements to run straight after `object_script`. Call it before that has run.

    It only reads, and refuses if anything would be lost.
    """
    objects = remade_by(warehouse.dialect, difference)
    if not objects:
        return []
    put_back = _in_tsql if warehouse.dialect.name == "tsql" else additions.put_back
    outcomes = put_back(warehouse, objects)
    problems = [
        f"{remade.old} must be made again, which would lose {'; '.join(sorted(carried.lost))}."
        for remade, carried in outcomes
        if carried.lost
    ]
    if problems:
        raise UsageError("\n".join([*problems, _WAY_ON]))
    return [statement for _, carried in outcomes for statement in carried.statements]


def _in_tsql(warehouse: Database, objects: Sequence[Remade]) -> list[tuple[Remade, Carried]]:
    is_stand_in = warehouse.execute(f"SELECT 1 WHERE {IS_STAND_IN}")
    catalog = (BabelfishCatalog if is_stand_in else SqlServerCatalog)(warehouse)
    existing = catalog.read([each.old for each in objects])
    has_permissions = any(found.permissions for found in existing.values())
    granted = recorded_grants(warehouse) if has_permissions else []
    outcomes = []
    for remade in objects:
        if found := existing.get(remade.old):
            carried = tsql.put_back(remade, found, granted)
            carried.lost += [
                f"the column {name}" for name in found.columns if remade.is_added(name)
            ]
            if found.permissions:
                catalog.require_control(remade.new)
            outcomes.append((remade, carried))
    return outcomes
