"""What the Functions host and the ledger are told of a failure."""

from collections.abc import Iterator
from contextlib import contextmanager

from lakefall.core.errors import LakefallError
from lakefall.core.logs import summary


class FunctionFailed(Exception):
    """Tells the Functions host to try again. The host logs it, so it has no part of the message."""

    def __init__(self, error: Exception) -> None:
        super().__init__(summary(error))


def cause(error: Exception) -> str:
    """The whole text, for the ledger."""
    return str(error) if isinstance(error, LakefallError) else f"{summary(error)}: {error}"


@contextmanager
def discreetly() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise FunctionFailed(error) from None
