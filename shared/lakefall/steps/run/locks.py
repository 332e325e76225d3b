"""The locks under which pipelines run."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from lakefall.core.errors import Busy
from lakefall.steps.session import Session

LOCK_WAIT_SECONDS = 3600


def lock_name(pipeline: str) -> str:
    return f"pipeline {pipeline}"


@contextmanager
def parallel_place(session: Session, wait: float) -> Iterator[None]:
    """Takes any free one of the `max_parallel` places, or else waits for the first."""
    places = session.project.settings.max_parallel or 0
    with ExitStack() as held:
        for place in range(1, places + 1):
            with suppress(Busy):
                held.enter_context(session.warehouse.lock(f"place {place}", 0))
                break
        else:
            if places:
                held.enter_context(session.warehouse.lock("place 1", wait))
        yield
