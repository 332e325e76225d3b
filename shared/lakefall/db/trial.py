"""Tries something in a database, and leaves it as it was."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from lakefall.db.port import Warehouse


class _Discard(Exception):
    """Rolls the transaction back."""


@contextmanager
def rolled_back(warehouse: Warehouse) -> Iterator[None]:
    """Not for use inside a transaction that is to commit."""
    with suppress(_Discard), warehouse.transaction():
        yield
        raise _Discard
