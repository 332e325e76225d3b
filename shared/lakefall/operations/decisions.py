"""Operators' decisions. Each is written to the lake first, so that a lost ledger loses none."""

import logging
from collections.abc import Sequence
from datetime import date

from lakefall.clock import now
from lakefall.errors import NotFound, UsageError
from lakefall.lake.lake import Action, Decision
from lakefall.logs import log
from lakefall.readiness.assets import Asset
from lakefall.readiness.deliveries import versions_by_path, without_repeats
from lakefall.session import Session
from lakefall.settings.paths import folder_of

LOCK_WAIT_SECONDS = 300


def decide(
    session: Session, decision_id: str, action: Action, target: str, detail: Sequence[str] = ()
) -> None:
    decision = Decision(
        id=decision_id, action=action, target=target, detail=tuple(detail), made_at=now()
    )
    session.lake.write_decision(decision)
    adopt_decisions(session)
    log("decided", logging.INFO, decision)


def adopt_decisions(session: Session) -> None:
    """Applies, in order, the decisions in the lake that the ledger lacks."""
    in_lake = session.lake.decision_ids()
    if not in_lake or session.ledger.decisions.ids().issuperset(in_lake):
        return
    with session.warehouse.lock("decisions", LOCK_WAIT_SECONDS), session.warehouse.transaction():
        known = session.ledger.decisions.ids()
        for decision_id in in_lake:
            if decision_id not in known:
                _apply(session, session.lake.decision(decision_id))


def _apply(session: Session, decision: Decision) -> None:
    ledger = session.ledger
    ledger.decisions.add(decision)
    if decision.action in ("withdraw", "release"):
        ledger.assets.decide(decision.detail, withdrawn=decision.action == "withdraw")
        for entity, day in {
            (asset.entity, asset.day) for asset in ledger.assets.get(decision.detail)
        }:
            ledger.changes.add(
                (pipeline.name for pipeline in session.project.fed_by(entity)), day, urgent=True
            )
    elif decision.action == "force":
        ledger.changes.add([decision.target], date.fromisoformat(decision.detail[0]))


def heads_at(session: Session, path: str) -> list[list[Asset]]:
    """The path's versions for each of its entities, oldest first. A part stands for its set."""
    entities = session.project.entities
    path = path.replace("\\", "/")
    assets = session.ledger.assets.at_path(path) or session.ledger.assets.at_path(
        path.removeprefix("landing/")
    )
    found = []
    for (name, known), versions in versions_by_path(assets).items():
        if name in entities and (marker := entities[name].complete_on):
            versions = versions_by_path(
                session.ledger.assets.at_path(folder_of(known) + marker)
            ).get((name, folder_of(known) + marker), [])
        if name in entities and versions:
            found.append(versions)
    if not found:
        raise NotFound(f"nothing was delivered at {path!r}; `lakefall status` lists the paths")
    return found


def to_withdraw(session: Session, path: str) -> list[Asset]:
    """Every version of a dated path, or the newest delivery of an undated one."""
    chosen = []
    for versions in heads_at(session, path):
        if versions[0].dated:
            chosen += [asset for asset in versions if not asset.withdrawn]
        else:
            standing = without_repeats(versions)
            chosen += [a for a in standing if a.state == "stored" and not a.withdrawn][-1:]
    return chosen


def to_release(session: Session, path: str) -> list[Asset]:
    """What is withdrawn or held at a dated path, or the newest such delivery of an undated one."""
    chosen = []
    for versions in heads_at(session, path):
        pipelines = session.project.fed_by(versions[0].entity)
        since = min(asset.day for asset in versions)
        held = {head for each in pipelines for head in session.ledger.loads.held(each.name, since)}
        out = [a for a in versions if a.withdrawn or (a.id in held and not a.released)]
        chosen += out if versions[0].dated else out[-1:]
    if not chosen:
        raise UsageError(f"{path} is neither held nor withdrawn; `lakefall status` says what it is")
    return chosen
