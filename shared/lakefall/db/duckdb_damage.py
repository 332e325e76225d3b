"""Tells a damaged DuckDB file from other faults, and says the way out."""

import re
from contextlib import suppress
from pathlib import Path

import duckdb

from lakefall.core.errors import LakefallError

# A log starts with its version. Version 2 goes on with 16 numbers that identify its file.
_LOG_START = b"\x64\x00\x62\x65\x00"
_LOG_HEADER = re.compile(
    rb"(?s).{5}(?!\x02\x66)|.{5}\x02\x66\x00\x10([\x80-\xff]?[\x00-\x7f]){16}\x67\x00"
)
_LOG_HEADER_BYTES = 64
_HEADER_BYTES = 3 * 4096


class DamagedWarehouse(LakefallError):
    """The file is damaged. It is no `WarehouseError`, for which the statement gets the blame."""


def damage_behind(error: BaseException | None, file: Path) -> DamagedWarehouse | None:
    """The damage, if any, among the error's causes. The workbench wraps DuckDB's errors."""
    while error and not isinstance(error, DamagedWarehouse):
        if isinstance(error, duckdb.Error) and _signs(file).match(str(error)):
            return _damaged(file, str(error).splitlines()[0])
        error = error.__cause__
    return error if isinstance(error, DamagedWarehouse) else None


def _signs(file: Path) -> re.Pattern[str]:
    """Matches DuckDB's reports of damage, but not the same words quoted from a user's text."""
    named = rf'"[^\n]*{re.escape(file.name)}"'
    return re.compile(
        r"""[^'"\n]*(Corrupt database file|Failure while replaying WAL"""
        rf"|Could not read (enough bytes )?from file {named}"
        rf"|The file {named} exists, but it is not a valid)"
    )


def check_log(file: Path) -> None:
    """Raises for a garbled write-ahead log, which DuckDB would drop without a word."""
    with suppress(OSError), Path(f"{file}.wal").open("rb") as log:
        start = log.read(_LOG_HEADER_BYTES)
        readable = _LOG_START.startswith(start[: len(_LOG_START)]) and (
            len(start) < _LOG_HEADER_BYTES or _LOG_HEADER.match(start)
        )
        if file.exists() and not readable:
            raise _damaged(file, "its log cannot be read")


def check_size(file: Path, used_bytes: int) -> None:
    """Raises for a truncated file. DuckDB would write on until a query needs a lost block."""
    # Blocks that came from a log may be in memory only.
    if not Path(f"{file}.wal").exists() and file.stat().st_size < _HEADER_BYTES + used_bytes:
        raise _damaged(file, "it is cut short")


def _damaged(file: Path, cause: str) -> DamagedWarehouse:
    return DamagedWarehouse(
        f"the warehouse {file} is damaged: {cause}\n"
        f"Move it out of the project, with {file.name}.wal if there is one. "
        "Then `lakefall reload` restores Lakefall's tables from the lake."
    )
