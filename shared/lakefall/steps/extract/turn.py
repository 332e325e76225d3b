"""Lets one extract of an entity run at a time, with only the lake, so the warehouse may sleep.

A contender writes a claim and then lists the claims. Of two contenders, at least the later one
sees the other, and steps back. The holder keeps its claim fresh, so that of a dead one expires.
"""

import random
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta
from threading import Event, Thread
from uuid import uuid4

from lakefall.core.errors import LakefallError, TransientError
from lakefall.storage.port import Storage

RENEW_SECONDS = 10.0
EXPIRY = timedelta(seconds=60)
# Longer than EXPIRY, so that an extract outwaits the claim of one that crashed.
WAIT_SECONDS = 90.0


@dataclass(frozen=True)
class Turn:
    lake: Storage
    folder: str
    claim: str

    def try_claim(self) -> bool:
        self._write()
        listed = self.lake.list(self.folder)
        claims = {blob.path: blob.modified for blob in listed if blob.path.endswith(".claim")}
        # The own claim's time is the storage's clock, which every machine shares.
        now = claims.pop(self.claim, None)
        if now is None or any(now - renewed < EXPIRY for renewed in claims.values()):
            self.lake.delete(self.claim)
            return False
        for expired in claims:
            self.lake.delete(expired)
        return True

    def confirm(self) -> None:
        """Renew the claim, or raise if it expired and another extract has taken over."""
        if not self.lake.stat(self.claim):
            raise TransientError("the extract stalled, and another one took over")
        self._write()

    def _write(self) -> None:
        with self.lake.write(self.claim) as stream:
            stream.write(b"extracting")


@contextmanager
def take_turn(lake: Storage, entity: str) -> Iterator[Turn]:
    folder = f"sources/{entity}/turn/"
    turn = Turn(lake, folder, f"{folder}{uuid4().hex}.claim")
    give_up, pause = time.monotonic() + WAIT_SECONDS, 0.05
    while not turn.try_claim():
        if time.monotonic() > give_up:
            raise TransientError("another extract is still running; try again when it ends")
        time.sleep(random.uniform(0, pause))
        pause = min(pause * 2, 3)
    finished = Event()
    renewer = Thread(target=_keep_fresh, args=(turn, finished), daemon=True)
    renewer.start()
    try:
        yield turn
    finally:
        finished.set()
        renewer.join()
        with suppress(LakefallError):  # A claim that is left behind expires.
            lake.delete(turn.claim)


def _keep_fresh(turn: Turn, finished: Event) -> None:
    while not finished.wait(RENEW_SECONDS):
        with suppress(LakefallError):  # The extract confirms its turn before it delivers.
            turn.confirm()
