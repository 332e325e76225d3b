"""Tells one source database from another, since a saved position holds for only one of them."""

import re

from lakefall.settings.fingerprints import fingerprint
from lakefall.steps.extract.database import Database, attributes

# A database that is made again, or restored under a new name, has another date of creation.
CREATED = """
SELECT name, OBJECT_SCHEMA_NAME(OBJECT_ID(?)), create_date,
    CAST(SERVERPROPERTY('EngineEdition') AS int)
FROM sys.databases WHERE name = DB_NAME()
"""
# A restore starts a new fork, and replicas share theirs. Azure SQL Database does not list forks.
FORK = "SELECT recovery_fork_guid FROM sys.database_recovery_status WHERE database_id = DB_ID()"
_EDITIONS_WITH_FORKS = (2, 3, 4, 8)  # Standard, Enterprise, Express and Managed Instance.
_SERVER = re.compile(r"server(name|node)?|host(name)?|addr(ess)?|system|account")
_WITHIN_SERVER = re.compile(r"port(number)?|dbq|sid|service_?name|httppath|catalog|schema")


def identify(database: Database, table: str) -> str:
    """A digest of where the table is. No login, password, driver or timeout goes into it."""
    if database.product == "SQLite":
        files = {name: file for _, name, file in database.rows("PRAGMA database_list")}
        return fingerprint(files["main"])
    place = address(database.connection_string, database.server_name)
    if not database.is_sql_server:
        return fingerprint(place, database.name)
    [(name, schema, created, edition)] = database.rows(CREATED, table)
    fork = database.value(FORK) if edition in _EDITIONS_WITH_FORKS else None
    return fingerprint(place, name, schema, fork or created)


def address(connection_string: str, reported_server: str) -> list[str]:
    """The server as it is dialled, which stays the same when a replica takes over.

    A DSN hides that, so there the name that the server reports stands in for it.
    """
    given = attributes(connection_string)
    servers = [value for keyword, value in given if _SERVER.fullmatch(keyword)]
    plain = [
        re.sub(r"^tcp:|,1433$", "", server.lower().replace(" ", ""))
        for server in servers or [reported_server]
    ]
    return plain + sorted(value for keyword, value in given if _WITHIN_SERVER.fullmatch(keyword))
