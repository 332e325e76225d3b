"""A source database over ODBC: its identity, quoting, columns and rows."""

import struct
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import datetime, timedelta, timezone
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from lakefall.core.errors import LakefallError, TransientError, WarehouseError
from lakefall.db.connection_strings import address, without_secrets
from lakefall.settings.fingerprints import fingerprint

if TYPE_CHECKING:
    import pyodbc

Values = Sequence[Any]
RowStream = Generator[Values, None, None]

ROW_VERSIONS = """
SELECT snapshot_isolation_state, is_read_committed_snapshot_on
FROM sys.databases WHERE name = DB_NAME()
"""
# A database that is made again, or restored under a new name, has another date of creation.
CREATED = """
SELECT name, OBJECT_SCHEMA_NAME(OBJECT_ID(?)), create_date,
    CAST(SERVERPROPERTY('EngineEdition') AS int)
FROM sys.databases WHERE name = DB_NAME()
"""
# A restore starts a new fork, and replicas share theirs. Azure SQL Database does not list forks.
FORK = "SELECT recovery_fork_guid FROM sys.database_recovery_status WHERE database_id = DB_ID()"
_EDITIONS_WITH_FORKS = (2, 3, 4, 8)  # Standard, Enterprise, Express and Managed Instance.
_DATETIMEOFFSET = -155


class SourceError(LakefallError):
    """The source table cannot be read as the entity's settings describe it."""


class SourceColumn(Struct, frozen=True):
    """A column as the driver describes it. `type` is the Python class of its values."""

    name: str
    type: type = str
    precision: int = 0
    scale: int = 0


class SourceDatabase:
    def __init__(self, connection: "pyodbc.Connection", connection_string: str) -> None:
        import pyodbc

        self._connection = connection
        self._address = address(connection_string, connection.getinfo(pyodbc.SQL_SERVER_NAME))
        self._name: str = connection.getinfo(pyodbc.SQL_DATABASE_NAME)
        # False where a scan takes locks, and so can miss a row that moves meanwhile.
        self.scans_exactly = True
        self.product = connection.getinfo(pyodbc.SQL_DBMS_NAME)
        self.is_sql_server = self.product == "Microsoft SQL Server"
        if self.is_sql_server:
            self._quotes = "[]"
            connection.add_output_converter(_DATETIMEOFFSET, _read_datetimeoffset)
            [(allows_snapshot, reads_snapshots)] = self.rows(ROW_VERSIONS)
            self.scans_exactly = allows_snapshot == 1 or bool(reads_snapshots)
            if allows_snapshot == 1:
                connection.execute("SET TRANSACTION ISOLATION LEVEL SNAPSHOT")
        else:
            self._quotes = connection.getinfo(pyodbc.SQL_IDENTIFIER_QUOTE_CHAR).strip() or '"'

    def identify(self, table: str) -> str:
        """A digest of where the table is. No login, password, driver or timeout goes into it."""
        if self.product == "SQLite":
            files = {name: file for _, name, file in self.rows("PRAGMA database_list")}
            return fingerprint(files["main"])
        if not self.is_sql_server:
            return fingerprint(self._address, self._name)
        [(name, schema, created, edition)] = self.rows(CREATED, table)
        fork = self.value(FORK) if edition in _EDITIONS_WITH_FORKS else None
        return fingerprint(self._address, name, schema, fork or created)

    def quote(self, name: str) -> str:
        start, end = self._quotes[0], self._quotes[-1]
        return f"{start}{name.replace(end, end * 2)}{end}"

    def columns(self, table: str) -> list[SourceColumn]:
        found = self._connection.execute(f"SELECT * FROM {table} WHERE 1 = 0").description
        columns = [SourceColumn(each[0], each[1], each[4], each[5]) for each in found]
        if self.product == "SQLite" and any((c.type, c.precision) == (int, 10) for c in columns):
            raise SourceError("add BigInt=1 to the connection string, or the driver cuts integers")
        return columns

    def rows(self, sql: str, *parameters: object) -> RowStream:
        cursor = self._connection.execute(sql, *parameters)
        try:
            yield from iter(cursor.fetchone, None)
        except ValueError:
            raise SourceError("the driver gave text or a date that is not valid") from None

    def value(self, sql: str, *parameters: object) -> Any:
        """The first value of the first row, if there is one."""
        return next(self.rows(sql, *parameters), [None])[0]


@contextmanager
def open_source(connection_string: str, subject: str) -> Iterator[SourceDatabase]:
    """Connects. Errors begin with `subject`, and drop their cause, which may quote a secret."""
    import pyodbc

    from lakefall.db.odbc import connect, explain

    try:
        with closing(connect(connection_string)) as connection:
            yield SourceDatabase(connection, connection_string)
    except (pyodbc.Error, SourceError, WarehouseError, TransientError) as raised:
        error = raised if isinstance(raised, LakefallError) else explain(raised)
        kind = TransientError if isinstance(error, TransientError) else SourceError
        masked = kind(f"{subject}: {without_secrets(str(error), connection_string)}")
        masked.code = error.code
        raise masked from None


def _read_datetimeoffset(raw: bytes | None) -> str | None:
    if raw is None:
        return None
    year, month, day, hour, minute, second, nanoseconds, *offset = struct.unpack("<6hI2h", raw)
    zone = timezone(timedelta(hours=offset[0], minutes=offset[1]))
    return datetime(year, month, day, hour, minute, second, nanoseconds // 1000, zone).isoformat()
