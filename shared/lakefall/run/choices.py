"""Records in the lake which deliveries a pipeline took."""

from collections.abc import Sequence

from lakefall.readiness.assets import Delivery
from lakefall.session import Session
from lakefall.settings.project import Pipeline


def note_taken(session: Session, pipeline: Pipeline, deliveries: Sequence[Delivery]) -> None:
    """Call it last in the transaction that loads them, when only the commit is left to do."""
