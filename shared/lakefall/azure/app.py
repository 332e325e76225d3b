"""A project in a Function App: what every trigger works with."""

import logging
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from lakefall.api import Lakefall
from lakefall.azure.outcomes import publish
from lakefall.azure.queues import Queues, Run
from lakefall.core.errors import LakefallError, Superseded, UsageError
from lakefall.core.logs import log
from lakefall.core.report import Report
from lakefall.ledger.migrations import MIGRATIONS, ledger_version, migrate
from lakefall.steps.prepare.stamp import PREPARED, SUPERSEDED, has_other_settings
from lakefall.steps.prepare.step import Asker, prepare
from lakefall.steps.session import Session, open_session
from lakefall.storage.blob import open_containers

# When this lake file was last written tells the timer whether the ledger may hold work.
ACTIVITY = "azure/activity"
_ACTIVITY_SECONDS = 60
# Long enough for a paused database to resume, within the 230 s that an HTTP call has.
_HTTP_WAITS = (10, 20, 40)


class App:
    def __init__(self, folder: Path, env: Mapping[str, str]) -> None:
        if not env.get("LAKEFALL_STORAGE"):
            raise UsageError("the app setting LAKEFALL_STORAGE is missing")
        self.env = env
        self.lakefall = Lakefall(folder, env, retry_waits=_HTTP_WAITS)
        self.project = self.lakefall.project
        self.landing, self.lake = open_containers(env)
        self.queues = Queues(env)
        self._noted_at = -float("inf")

    @contextmanager
    def session(self, prepared: bool = True) -> Iterator[Session]:
        """Wakes the database, if it is paused.

        Raises `Superseded` unless the warehouse is `prepared` for these settings, and reconciles
        its ledger. Without `prepared`, it only makes sure of a ledger of this release, which no
        other settings have been applied to.
        """
        storage = self.landing, self.lake
        with open_session(self.project, self.env, storage, Report(), writes=True) as session:
            if prepared:
                prepare(session, Asker.WORKER)
            elif not (version := ledger_version(session.ledger.database)):
                migrate(session.ledger.database)
            elif version < len(MIGRATIONS) or has_other_settings(
                session.ledger.state.get(PREPARED) or "", self.project
            ):
                raise Superseded(SUPERSEDED)
            yield session

    def note_activity(self) -> None:
        """Call it before writing to the ledger, so that the timer looks even after a crash."""
        if time.monotonic() - self._noted_at > _ACTIVITY_SECONDS:
            with self.lake.write(ACTIVITY):
                pass
            self._noted_at = time.monotonic()

    def start_run(self, pipeline: str) -> None:
        self.queues.send(Run(pipeline))

    def publish(self, session: Session) -> None:
        """The work is done even if its events cannot go out now. The timer sends them later."""
        try:
            publish(session, self.env)
        except LakefallError as error:
            log("publishing_postponed", logging.WARNING, error)
