"""The settings of one pipeline, as far as they bear on its tables."""

from dataclasses import dataclass
from datetime import date


@dataclass(frozen=True)
class Shape:
    """An entity's settings. `layout` is how its paths tell the time."""

    history: str = "scd2"
    load: str = "incremental"
    layout: str = "daily"
    effective_at: bool = False
    deleted_when: bool = False
    untracked: bool = False
    bad_rows: bool = False
    max_deletes: int = 100
    # In the files after this date, the text `z` is a null.
    nulls_after: date = date.max

    @property
    def dated(self):
        return not self.layout.startswith("undated")


@dataclass(frozen=True)
class World:
    """A pipeline of the entity `item`, perhaps with `sale` beside it and a star on the two."""

    item: Shape
    sale: Shape | None = None
    # Each mandatory entity, with the date from which it is.
    mandatory: tuple[tuple[str, date], ...] = ()
    sync: str = "pending_up_to_valid_date"
    valid_from: date = date.min
    valid_until: date = date.max
    # The dimension's history, if there is a star.
    dimension: str | None = None
    fact_reads_delta: bool = True
    checks: tuple[str, ...] = ()
    # How often `item` and the dimension have changed to their other names.
    renames: int = 0

    @property
    def shapes(self):
        return {"item": self.item} | ({"sale": self.sale} if self.sale else {})

    @property
    def takes_one_date(self):
        return self.sync in ("first_new_date", "last_new_date")

    def takes(self, day):
        return self.valid_from <= day <= self.valid_until
