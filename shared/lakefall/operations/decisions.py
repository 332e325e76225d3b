"""Operators' decisions. Each is written to the lake first, so that a lost ledger loses none."""

import logging
from collections.abc import Sequence

from lakefall.core.clock import now
from lakefall.core.columns import Column
from lakefall.core.logs import log
from lakefall.lake.records import Action, Decision, Entry
from lakefall.steps.reconcile.step import reconcile
from lakefall.steps.session import Session


def decide(
    session: Session,
    decision_id: str,
    action: Action,
    target: str,
    detail: Sequence[str] = (),
    key: tuple[Column, ...] = (),
) -> None:
    """Records a decision and applies it to the ledger. One id counts once, however often given."""
    if session.ledger.decisions.has(decision_id):
        return
    decision = Decision(
        id=decision_id, action=action, target=target, detail=tuple(detail), key=key, made_at=now()
    )
    session.write_journal(Entry(decisions=(decision,)))
    reconcile(session)
    log("decided", logging.INFO, decision)
