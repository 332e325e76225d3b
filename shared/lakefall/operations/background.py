"""The local console's dispatcher: a thread that gives pipelines their turns, one at a time."""

import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from queue import Queue
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from lakefall.core.errors import LakefallError
from lakefall.core.report import Report
from lakefall.operations.dispatch import INLINE, Dispatcher
from lakefall.operations.loading import load, take_turn
from lakefall.steps.register import list_landing
from lakefall.steps.run.pipeline import Cause
from lakefall.steps.session import Session


class Activity(Struct, frozen=True):
    """What this server itself is doing. `turns` counts those that it has finished."""

    busy: bool = False
    label: str = ""
    done: int = 0
    total: int = 0
    turns: int = 0
    error: str | None = None


class ThreadDispatcher(Dispatcher):
    def __init__(self, attempt: Callable[[Callable[[Session], None], Report], None]) -> None:
        """Starts the thread. `attempt` calls its first argument with a new session for writing."""
        self._attempt = attempt
        self._turns: Queue[tuple[str, Cause]] = Queue()
        self._activity = Activity()  # Only the thread replaces it.
        threading.Thread(target=self._work, daemon=True).start()

    @property
    def activity(self) -> Activity:
        busy = self._turns.unfinished_tasks > 0  # First, so that "not busy" comes with the outcome.
        return replace(self._activity, busy=busy)

    def run(self, session: Session, names: Collection[str], cause: Cause) -> None:
        for name in names:
            self._turns.put((name, cause))

    def _work(self) -> None:
        while True:
            name, cause = self._turns.get()
            self._activity = Activity(label=f"Starting {name}", turns=self._activity.turns)
            error = self._take_turn(name, cause)
            self._activity = Activity(turns=self._activity.turns + 1, error=error)
            self._turns.task_done()

    def _take_turn(self, name: str, cause: Cause) -> str | None:
        """Returns what went wrong, if anything did."""

        def work(session: Session) -> None:
            session = replace(session, progress=self._progress)
            # A requested run is as `lakefall run NAME`, but lists only that pipeline's files.
            if session.ledger.runs.unfinished(name):
                load(session, lambda: list_landing(session.project, session.landing, name), name)
            else:
                take_turn(session, INLINE, name, cause)

        report = Report()
        try:
            self._attempt(work, report)
        except (LakefallError, OSError) as error:
            return str(error)
        except Exception as error:  # The thread must live to take the next turn.
            return f"an unexpected {type(error).__name__}; try `lakefall run {name}`"
        failed = [f"{run.pipeline} failed: {run.error}" for run in report.runs if run.error]
        return next(iter([*failed, *report.refused, *report.held, *report.unread]), None)

    def _progress(self, items: Sequence[Any], label: str) -> Iterator[Any]:
        for done, item in enumerate(items):
            self._activity = Activity(True, label, done, len(items), self._activity.turns)
            yield item
