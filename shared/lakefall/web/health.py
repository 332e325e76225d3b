"""Whether each part that Lakefall needs answers. Nothing is retried, and nothing changed."""

from collections.abc import Callable
from dataclasses import dataclass

from lakefall.api import Lakefall
from lakefall.core.errors import LakefallError
from lakefall.engines import open_warehouse
from lakefall.ledger.migrations import MIGRATIONS, ledger_version
from lakefall.web.backend import Backend
from lakefall.web.shapes import Ask


@dataclass(frozen=True)
class Check:
    ok: bool
    detail: str


@dataclass(frozen=True)
class Health:
    ok: bool
    database: Check
    storage: Check
    odbc_driver: Check
    schema_version: Check


def health(backend: Backend, ask: Ask) -> Health:
    """Check the database, storage, the ODBC driver and the ledger's schema version."""
    lakefall = backend.lakefall
    database = _check(_database, lakefall)
    schema = _check(_schema, lakefall) if database.ok else Check(False, "needs the database")
    checks = (database, _check(_storage, lakefall), _driver(lakefall, database), schema)
    return Health(all(check.ok for check in checks), *checks)


def _check(probe: Callable[[Lakefall], Check], lakefall: Lakefall) -> Check:
    try:
        return probe(lakefall)
    except (LakefallError, OSError, ImportError) as error:
        return Check(False, str(error))


def _database(lakefall: Lakefall) -> Check:
    with open_warehouse(lakefall.project.folder, lakefall.env) as warehouse:
        return Check(True, warehouse.database.description)


def _schema(lakefall: Lakefall) -> Check:
    with open_warehouse(lakefall.project.folder, lakefall.env) as warehouse:
        version = ledger_version(warehouse.database)
    if version < len(MIGRATIONS):
        return Check(False, f"{version}, not {len(MIGRATIONS)}; run `lakefall prepare`")
    return Check(True, str(version))


def _storage(lakefall: Lakefall) -> Check:
    for storage in lakefall.storage:
        next(storage.list("health/"), None)
    return Check(True, "landing and the lake answer")


def _driver(lakefall: Lakefall, database: Check) -> Check:
    if not lakefall.env.get("LAKEFALL_SQL"):
        return Check(True, "not needed")
    return database if database.ok else _check(_installed_driver, lakefall)


def _installed_driver(lakefall: Lakefall) -> Check:
    from lakefall.db.odbc import newest_driver

    return Check(True, newest_driver())
