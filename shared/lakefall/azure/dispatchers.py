"""The Function App's dispatchers, which leave each step to a queue message."""

import logging
from collections.abc import Collection
from dataclasses import dataclass

from lakefall.azure.queues import Intake, Queues, Turn
from lakefall.core.assets import Asset
from lakefall.core.errors import TransientError
from lakefall.core.logs import log
from lakefall.operations.dispatch import Dispatcher
from lakefall.operations.loading import worth_a_turn
from lakefall.operations.poison import poison_ids
from lakefall.steps.run.pipeline import Cause
from lakefall.steps.session import Session


@dataclass
class QueueDispatcher(Dispatcher):
    queues: Queues
    local = False
    lock_wait = 10  # A message can come back later, so a worker is not kept waiting.

    def read(self, session: Session, assets: Collection[Asset]) -> None:
        for asset in assets:
            self.queues.send(Intake(asset.lake_key))
            log("file_queued", logging.INFO, asset)

    def run(self, session: Session, names: Collection[str], cause: Cause) -> None:
        for name in names:
            self.queues.send(Turn(name))


class HttpDispatcher(QueueDispatcher):
    """Leaves a message that cannot be sent to the timer. The action is recorded by then, and an
    error would invite the caller to repeat it, which could withdraw a second delivery."""

    def run(self, session: Session, names: Collection[str], cause: Cause) -> None:
        for name in names:
            try:
                super().run(session, [name], cause)
            except TransientError:
                log("turn_postponed", logging.INFO, session.project.pipelines[name])


@dataclass
class TimerDispatcher(QueueDispatcher):
    """Sends no message that is poison, or that the intake queue's `backlog` may hold already."""

    backlog: bool
    try_again: Collection[str]

    def read(self, session: Session, assets: Collection[Asset]) -> None:
        if not self.backlog:
            poison = poison_ids(session)
            super().read(session, [a for a in assets if Intake(a.lake_key).raw.id not in poison])

    def run(self, session: Session, names: Collection[str], cause: Cause) -> None:
        poison = poison_ids(session)
        poisoned = {name for name in names if Turn(name).raw.id in poison}
        super().run(session, [*worth_a_turn(session, names, poisoned, self.try_again)], cause)
