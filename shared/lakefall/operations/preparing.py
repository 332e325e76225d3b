"""How every use case that writes begins: it prepares the warehouse, and catches up with the lake.

The table of `Opening`s says what each kind of use case leaves out, and why.
"""

from collections.abc import Collection
from typing import Literal, NamedTuple

from lakefall.core.errors import Superseded
from lakefall.core.tables import TableId
from lakefall.ledger import LOCK_WAIT_SECONDS
from lakefall.ledger.migrations import MIGRATIONS, ledger_version, migrate
from lakefall.operations.dispatch import INLINE
from lakefall.steps.intake.step import take_in
from lakefall.steps.prepare.stamp import SUPERSEDED, has_other_settings, read_stamp
from lakefall.steps.prepare.step import Asker, prepare
from lakefall.steps.run.pipeline import Cause
from lakefall.steps.session import Session


class Opening(NamedTuple):
    """How a use case begins. `asker` decides whether changed settings are applied."""

    asker: Asker
    catches_up: Literal["always", "if behind", "if upgraded", "never"]
    finishes_purges: bool

    def begin(
        self,
        session: Session,
        reloading: Collection[TableId] = (),
        rereading: Collection[str] = (),
        wait: float = LOCK_WAIT_SECONDS,
    ) -> bool:
        """Prepares and catches up. Returns whether the warehouse was lost: behind, and empty."""
        behind, upgraded = prepare(session, self.asker, reloading, rereading)
        was_lost = behind and not session.ledger.loads.pipelines()
        conditions = {"always": True, "if behind": behind, "if upgraded": upgraded, "never": False}
        if conditions[self.catches_up]:
            catch_up(session)
        elif self.finishes_purges:
            finish_purges(session, wait)
        return was_lost


PREPARE = Opening(Asker.OWNER, "always", True)
LOAD = Opening(Asker.RUN, "if behind", True)
STEER = Opening(Asker.OPERATOR, "if behind", True)
# It catches up again at its end, when the tables that a purge must rebuild can be built.
RELOAD = Opening(Asker.OWNER, "if behind", False)
# It must report what is undone, and not do it. Only a new release's own work comes first.
VERIFY = Opening(Asker.OPERATOR, "if upgraded", False)
# A request is answered at once, and the turn that follows does the rest.
REQUEST = Opening(Asker.OPERATOR, "never", False)
LOCAL_RUN_REQUEST = Opening(Asker.RUN, "never", False)
# A worker never applies settings, and does one message's work. The timer queues the catching up.
WORKER = Opening(Asker.WORKER, "never", False)
WORKER_TURN = Opening(Asker.WORKER, "never", True)


def begin_briefly(session: Session) -> None:
    """Only makes sure that the ledger can take a row, so that registering stays light."""
    ledger = session.ledger
    if not (version := ledger_version(ledger.database)):
        migrate(ledger.database)
    elif version < len(MIGRATIONS) or has_other_settings(
        read_stamp(ledger)[0] or "", session.project
    ):
        raise Superseded(SUPERSEDED)


def finish_purges(session: Session, wait: float = LOCK_WAIT_SECONDS) -> None:
    if session.ledger.state.pending_purges():
        from lakefall.operations.purge import carry_out_purges

        carry_out_purges(session, wait)


def catch_up(session: Session) -> None:
    """Brings the tables up to what the lake and the settings say, without loading a new date."""
    in_lake = [asset for asset in session.ledger.assets.unread() if asset.digest]
    for asset in session.progress(in_lake, "Reading the lake"):
        take_in(session, asset.lake_key)
    finish_purges(session)
    INLINE.run(session, session.ledger.changes.urgent(), Cause.CATCH_UP)
