"""What the Functions host is told of a failure."""

from collections.abc import Iterator
from contextlib import contextmanager

from lakefall.core.logs import summary


class FunctionFailed(Exception):
    """Tells the Functions host to try again. The host logs it, so it has no part of the message."""


@contextmanager
def discreetly() -> Iterator[None]:
    """Keeps an error's message, which may quote rows, from the host's log."""
    try:
        yield
    except Exception as error:
        raise FunctionFailed(summary(error)) from None
