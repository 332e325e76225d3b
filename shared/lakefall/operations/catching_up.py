"""Brings the tables up to what the lake and the settings say, without loading any new date."""

from lakefall.operations.dispatch import run_in_order
from lakefall.operations.purge import finish_purges
from lakefall.steps.intake.step import take_in
from lakefall.steps.run.pipeline import Cause
from lakefall.steps.session import Session


def catch_up(session: Session) -> None:
    ledger = session.ledger
    kept = [asset for asset in ledger.assets.unread() if asset.digest]
    for asset in session.progress(kept, "Reading the lake"):
        take_in(session, asset.lake_key)
    finish_purges(session)
    run_in_order(session, ledger.changes.urgent(), Cause.CATCH_UP)
