"""The errors that Lakefall explains to its users. Each is either final or worth a retry."""

from typing import NamedTuple


class LakefallError(Exception):
    """A failure with a message fit for a user. The command line exits with `exit_code`.

    The message may quote rows, so the log gets only the kind of error and its `code`: the HTTP
    status or the SQL error number behind it.
    """

    exit_code = 1
    code: int | None = None


class UsageError(LakefallError):
    """The request was wrong, and nothing changed."""

    exit_code = 2


class NotFound(UsageError):
    """The request named a pipeline, table, path or run that does not exist."""


class Mistake(NamedTuple):
    """Something wrong in a project's files, with as much of its place as is known.

    `setting` is a path in `lakefall.yml`, such as `("entities", "sale", "checks", 0)`.
    """

    message: str
    file: str | None = None
    line: int | None = None
    setting: tuple[str | int, ...] = ()

    def __str__(self) -> str:
        place = f"{self.file}:{self.line}" if self.line else self.file
        return ": ".join(filter(None, (place, ".".join(map(str, self.setting)), self.message)))


class SettingsError(UsageError):
    """The project's settings or models are wrong."""

    def __init__(self, *problems: Mistake) -> None:
        super().__init__("\n".join(map(str, problems)))
        self.problems = problems


class Refusal(LakefallError):
    """A file cannot be read as its entity."""


class CheckFailed(LakefallError):
    """Rows broke a check that is set to fail."""


class WarehouseError(LakefallError):
    """The database rejected a statement or a connection."""


class Conflict(WarehouseError):
    """A unique index rejected a row."""


class WorkbenchError(LakefallError):
    """A file in the lake could not be worked on."""


class StorageError(LakefallError):
    """Landing or the lake rejected a request."""


class Gone(StorageError):
    """The blob, or the version of it that was asked for, no longer exists."""


class Damaged(StorageError):
    """Something in the lake is missing, or is not as it was written."""


class TransientError(LakefallError):
    """A fault that passes. Every step may be run again after one."""


class Busy(TransientError):
    """Another worker holds a lock that is needed."""


class Superseded(Busy):
    """The warehouse is prepared for other settings. The work is left to whoever has those."""

    exit_code = 2
