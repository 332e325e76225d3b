"""Records in the lake which deliveries a pipeline took, and which it holds.

Both depend on the moment: on a pause, a trigger, a `sync` mode, or what was loaded by then. With
this record, a warehouse that is restored takes and holds the same ones.
"""

import logging
from collections.abc import Sequence

from lakefall.core.assets import Delivery
from lakefall.core.logs import log
from lakefall.lake.records import Choice, Entry
from lakefall.settings.project import Pipeline
from lakefall.steps.session import Session


def note_taken(session: Session, pipeline: Pipeline, deliveries: Sequence[Delivery]) -> None:
    """Call it last in the transaction that loads them, when only the commit is left to do."""
    if deliveries:
        choices = tuple(Choice(pipeline.name, each.head.lake_key) for each in deliveries)
        session.write_journal(Entry(choices=choices))


def note_held(
    session: Session, pipeline: Pipeline, delivery: Delivery, reason: str, terms: str | None = None
) -> None:
    head = delivery.head
    choice = Choice(pipeline.name, head.lake_key, reason, terms)
    with session.ledger.transaction():
        session.ledger.choices.set([choice], {head.lake_key: head.id})
        session.ledger.outbox.add("FileHeld", head.path, **head.for_log(), pipeline=pipeline.name)
        session.write_journal(Entry(choices=(choice,)))
    session.report.held.append(reason)
    log("file_held", logging.ERROR, head, pipeline)
