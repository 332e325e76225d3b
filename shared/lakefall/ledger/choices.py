"""The deliveries that each pipeline has taken or holds. The lake's journal has a copy of each."""

from collections.abc import Mapping, Sequence
from datetime import date
from typing import NamedTuple

from lakefall.db.port import batches, marks
from lakefall.lake.records import Choice
from lakefall.ledger.store import Store


class Chosen(NamedTuple):
    """A choice, with what the ledger knows of the delivery's head."""

    choice: Choice
    asset_id: int
    entity: str


class Choices(Store):
    table = "choices"

    def set(self, choices: Sequence[Choice], ids: Mapping[str, int]) -> None:
        """`ids` has the asset id of each lake key. Of two about one delivery, the last holds."""
        latest = {(each.pipeline, ids[each.lake_key]): each for each in choices}
        for pipeline in {pipeline for pipeline, _ in latest}:
            for batch in batches([asset_id for name, asset_id in latest if name == pipeline]):
                self._delete(f"pipeline = ? AND asset_id IN ({marks(batch)})", pipeline, *batch)
        self._insert(
            [
                {"pipeline": pipeline, "asset_id": asset_id, "held": each.held, "terms": each.terms}
                for (pipeline, asset_id), each in latest.items()
            ]
        )

    def about(
        self, entities: Sequence[str], first: date = date.min, last: date = date.max
    ) -> list[Chosen]:
        """In any pipeline, for the entities' files of these dates."""
        return [
            Chosen(Choice(*choice), asset_id, entity)
            for batch in batches(entities)
            for asset_id, entity, *choice in self._execute(
                "SELECT a.id, a.entity, c.pipeline, a.lake_key, c.held, c.terms "
                "FROM lakefall.assets AS a JOIN lakefall.choices AS c ON c.asset_id = a.id "
                f"WHERE a.entity IN ({marks(batch)}) AND a.day BETWEEN ? AND ?",
                *batch,
                first,
                last,
            )
        ]
