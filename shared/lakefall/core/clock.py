"""The time, and ids that sort by it."""

import os
from datetime import UTC, datetime


def now() -> datetime:
    """UTC without an offset, as every time in Lakefall is."""
    return datetime.now(UTC).replace(tzinfo=None)


def new_id() -> str:
    return f"{now():%Y%m%dT%H%M%S%f}-{os.urandom(4).hex()}"


def utc(time: datetime) -> datetime:
    """A time without an offset is taken to be UTC already."""
    return time.astimezone(UTC).replace(tzinfo=None) if time.tzinfo else time
