"""Brings the ledger's own tables up to date, through numbered, forward-only migrations."""

from collections.abc import Iterator
from contextlib import contextmanager

from lakefall.core.errors import UsageError
from lakefall.core.tables import Name
from lakefall.db.dialect import Dialect
from lakefall.db.port import Warehouse
from lakefall.db.trial import rolled_back
from lakefall.tables.render import TEMPLATES, render

MIGRATIONS = sorted(file.name.partition(".")[0] for file in TEMPLATES.glob("migrations/*.j2"))
LOCK_WAIT_SECONDS = 300


def ledger_version(warehouse: Warehouse) -> int:
    if not warehouse.has_table(Name("lakefall", "migrations")):
        return 0
    version: int = warehouse.execute("SELECT MAX(version) FROM lakefall.migrations")[0][0]
    if version > len(MIGRATIONS):
        raise UsageError(f"the ledger is at version {version}, from a newer Lakefall; upgrade")
    return version


def migration_script(dialect: Dialect, after: int) -> list[str]:
    statements = [] if after else [dialect.create_schema("lakefall")]
    for version, name in enumerate(MIGRATIONS[after:], after + 1):
        statements += render(f"migrations/{name}", dialect).split("\nGO\n")
        statements.append(f"INSERT INTO lakefall.migrations (version) VALUES ({version});")
    return statements


def migrate(warehouse: Warehouse) -> None:
    if ledger_version(warehouse) == len(MIGRATIONS):
        return
    with warehouse.lock("ledger", LOCK_WAIT_SECONDS), warehouse.transaction():
        for statement in migration_script(warehouse.dialect, ledger_version(warehouse)):
            warehouse.execute(statement)


@contextmanager
def as_if_migrated(warehouse: Warehouse) -> Iterator[None]:
    """For reading. An older ledger is left as it was, as its own release may be using it."""
    if 0 < (version := ledger_version(warehouse)) < len(MIGRATIONS):
        with rolled_back(warehouse):
            migrate(warehouse)
            yield
        return
    if not version:
        migrate(warehouse)
    yield
