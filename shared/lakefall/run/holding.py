"""`max_deletes`: holds a snapshot that would end too many keys, as a cut-off export would."""

import logging

from lakefall.logs import log
from lakefall.readiness.assets import Delivery, in_order
from lakefall.readiness.plan import Plan
from lakefall.run.observations import Observations
from lakefall.session import Session
from lakefall.settings.project import Pipeline, share

ALWAYS_ALLOWED = 10


def hold_first(session: Session, pipeline: Pipeline, plan: Plan, passed: set[int]) -> bool:
    """Holds the first of the plan's snapshots that must be held, and says whether there was one.

    `passed` collects those found harmless, so that planning again does not judge them again.
    """
    added = sorted(plan.added, key=in_order)
    for index, delivery in enumerate(added):
        is_snapshot = session.project.entities[delivery.entity].load == "full"
        if not is_snapshot or delivery.head.released or delivery.head.id in passed:
            continue
        before = _in_force_before(session, pipeline, plan, delivery, added[:index])
        if before and (reason := _objection(session, before, delivery)):
            _hold(session, pipeline, delivery, reason)
            return True
        passed.add(delivery.head.id)
    return False


def _in_force_before(
    session: Session, pipeline: Pipeline, plan: Plan, snapshot: Delivery, added: list[Delivery]
) -> Delivery | None:
    """The snapshot that holds the current keys: the one that it corrects, else the one before."""
    for removed in plan.repair.removed:
        if removed.place == snapshot.place:
            return removed
    loads, table = session.ledger.loads, (pipeline.name, snapshot.entity)
    gone = [each for each in plan.repair.removed if each.entity == snapshot.entity]
    start = min(each.time for each in (snapshot, *gone))
    loaded = loads.reaching(*table, loads.reach_before(*table, start) or start)
    earlier = [
        each
        for each in (*loaded, *added)
        if each.entity == snapshot.entity and each.order < snapshot.order and each not in gone
    ]
    return max(earlier, key=in_order, default=None)


def _objection(session: Session, before: Delivery, snapshot: Delivery) -> str | None:
    entity = session.project.entities[snapshot.entity]
    if before.row_count <= ALWAYS_ALLOWED or share(entity.max_deletes) == 1:
        return None
    if any(part.state != "stored" for part in before.parts):
        return None  # The settings have changed, and it can no longer be read.
    seen = Observations(session, entity, [before, snapshot])
    [(current, ending)] = session.warehouse.workbench.rows(
        f"SELECT count(*), count(*) - count(a._op) FROM ({seen.snapshot(before)}) "
        f"LEFT JOIN ({seen.snapshot(snapshot)}) AS a USING ({seen.keys})"
    )
    if ending <= ALWAYS_ALLOWED or ending / current <= share(entity.max_deletes):
        return None
    return (
        f"{snapshot.head.path}: would end {ending:,} of {current:,} current keys, more than "
        f"max_deletes ({entity.max_deletes}); if that is right, `lakefall release` it"
    )


def _hold(session: Session, pipeline: Pipeline, delivery: Delivery, reason: str) -> None:
    head = delivery.head
    about = {
        "asset_id": head.id,
        "entity": head.entity,
        "path": head.path,
        "pipeline": pipeline.name,
    }
    with session.warehouse.transaction():
        session.ledger.loads.record(pipeline.name, [delivery], None, held=reason)
        session.ledger.outbox.add("FileHeld", head.path, **about)
    session.report.held.append(reason)
    log("file_held", logging.ERROR, head, pipeline)
