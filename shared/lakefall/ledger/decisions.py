"""The operators' decisions."""

from datetime import date

from lakefall.lake.lake import Decision
from lakefall.lake.purged import Purged, Purges
from lakefall.ledger.store import Store
from lakefall.settings.project import Entity


class Decisions(Store):
    table = "decisions"

    def add(self, decision: Decision) -> None:
        row = {name: getattr(decision, name) for name in ("id", "action", "target", "made_at")}
        self._insert([row | {"detail": " ".join(decision.detail)}])

    def ids(self) -> set[str]:
        return {decision_id for (decision_id,) in self._select(["id"])}

    def forced(self, pipeline: str) -> frozenset[date]:
        return frozenset(map(date.fromisoformat, self._details("force", pipeline)))

    def purged(self, entity: Entity) -> Purges:
        digests = frozenset(self._details("purge", entity.name))
        return (Purged(entity.name, entity.key_columns, digests),) if digests else ()

    def paused(self) -> set[str]:
        rows = self._select(["target", "action"], "WHERE action IN ('pause', 'resume') ORDER BY id")
        latest: dict[str, str] = dict(rows)
        return {pipeline for pipeline, action in latest.items() if action == "pause"}

    def _details(self, action: str, target: str) -> list[str]:
        rows = self._select(["detail"], "WHERE target = ? AND action = ?", target, action)
        return [detail for (detail,) in rows]
