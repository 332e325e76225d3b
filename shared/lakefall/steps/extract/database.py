"""A source database over ODBC: its quoting, its columns, and errors that keep its secrets."""

import re
import struct
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from typing import TYPE_CHECKING, Any

from lakefall.core.errors import LakefallError, TransientError, WarehouseError

if TYPE_CHECKING:
    import pyodbc

Row = Sequence[Any]
Rows = Generator[Row, None, None]

ROW_VERSIONS = """
SELECT snapshot_isolation_state, is_read_committed_snapshot_on
FROM sys.databases WHERE name = DB_NAME()
"""
_DATETIMEOFFSET = -155
_ATTRIBUTE = re.compile(r"(?:([^=;]*)=)?\s*(?:\{((?:[^}]|\}\})*)\}|([^;]*))")
_NOT_SECRET = re.compile(
    r"driver|dsn|server|port|database|encrypt|trustservercertificate|trusted_connection"
    r"|.*timeout|bigint|stepapi"
)


class SourceError(LakefallError):
    """The source table cannot be read as the entity's settings describe it."""


@dataclass(frozen=True, slots=True)
class SourceColumn:
    """`type` is the class of the values that the driver gives."""

    name: str
    type: type = str
    precision: int = 0
    scale: int = 0


class Database:
    """`scans_exactly` is false where a scan takes locks, and so can miss a row that moves."""

    def __init__(self, connection: "pyodbc.Connection", connection_string: str) -> None:
        import pyodbc

        self._connection, self.connection_string = connection, connection_string
        self.server_name: str = connection.getinfo(pyodbc.SQL_SERVER_NAME)
        self.name: str = connection.getinfo(pyodbc.SQL_DATABASE_NAME)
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

    def quote(self, name: str) -> str:
        start, end = self._quotes[0], self._quotes[-1]
        return f"{start}{name.replace(end, end * 2)}{end}"

    def columns(self, table: str) -> list[SourceColumn]:
        found = self._connection.execute(f"SELECT * FROM {table} WHERE 1 = 0").description
        columns = [SourceColumn(each[0], each[1], each[4], each[5]) for each in found]
        if self.product == "SQLite" and any((c.type, c.precision) == (int, 10) for c in columns):
            raise SourceError("add BigInt=1 to the connection string, or the driver cuts integers")
        return columns

    def rows(self, sql: str, *parameters: object) -> Rows:
        cursor = self._connection.execute(sql, *parameters)
        try:
            yield from iter(cursor.fetchone, None)
        except ValueError:
            raise SourceError("the driver gave text or a date that is not valid") from None

    def value(self, sql: str, *parameters: object) -> Any:
        """The first value of the first row, if there is one."""
        return next(self.rows(sql, *parameters), [None])[0]


@contextmanager
def open_database(connection_string: str, subject: str) -> Iterator[Database]:
    """The source's errors begin with `subject`, and drop their cause, which may quote a secret."""
    import pyodbc

    from lakefall.db.odbc import connect, explain

    try:
        try:
            with closing(connect(connection_string)) as connection:
                yield Database(connection, connection_string)
        except pyodbc.Error as error:
            raise explain(error) from None
    except (SourceError, WarehouseError, TransientError) as error:
        kind = TransientError if isinstance(error, TransientError) else SourceError
        masked = kind(f"{subject}: {without_secrets(str(error), connection_string)}")
        masked.code = error.code
        raise masked from None


def attributes(connection_string: str) -> list[tuple[str, str]]:
    """Each keyword, in lower case, and its value."""
    found = _ATTRIBUTE.findall(connection_string)
    return [(key.strip().lower(), (braced or plain).strip()) for key, braced, plain in found]


def without_secrets(message: str, connection_string: str) -> str:
    """Masks each value of the connection string that is not known to be harmless."""
    values = [
        value for key, value in attributes(connection_string) if not _NOT_SECRET.fullmatch(key)
    ]
    spellings = {each for value in values if value for each in (value, value.replace("}}", "}"))}
    for secret in sorted(spellings, key=len, reverse=True):
        message = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", "***", message)
    return message


def _read_datetimeoffset(raw: bytes | None) -> str | None:
    if raw is None:
        return None
    year, month, day, hour, minute, second, nanoseconds, *offset = struct.unpack("<6hI2h", raw)
    zone = timezone(timedelta(hours=offset[0], minutes=offset[1]))
    return datetime(year, month, day, hour, minute, second, nanoseconds // 1000, zone).isoformat()
