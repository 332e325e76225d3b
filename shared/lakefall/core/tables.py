"""Descriptions of the warehouse's tables. The ledger keeps them, so a run renders nothing."""

from datetime import date, datetime
from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from lakefall.core.columns import BOOL, DATE, INT, TIMESTAMP, Column, ColumnType

END_OF_TIME = datetime(9999, 12, 31)
# How many rows the ledger keeps, for a date, of those that a check warns of or fails on.
FINDINGS_KEPT = 100
History = Literal["scd2", "versioned", "scd1", "append"]
Kind = Literal["entity", "dimension", "fact", "staging", "table", "view"]
# A feed's change: a digest of its key, and its `effective_at`.
CHANGE_KEY = Column("_change_key", ColumnType("text", 32))
CHANGE_TIME = Column("_time", TIMESTAMP)
# Orders a fact's rows whose changes have the same times. NULL where a row cannot be outdated.
CHANGE_ORDER = Column("_change_order", TIMESTAMP)


def change_columns(feeds: int) -> list[tuple[Column, Column]]:
    """For each feed behind a fact, the columns that hold the key and time of a row's change."""
    return [
        (Column(f"_change_key_{n}", CHANGE_KEY.type), Column(f"_change_time_{n}", TIMESTAMP))
        for n in range(1, feeds + 1)
    ]


class Name(NamedTuple):
    schema: str
    name: str

    def __str__(self) -> str:
        return f"{self.schema}.{self.name}"


class TableId(NamedTuple):
    """An entity or model in a pipeline."""

    pipeline: str
    name: str


class ForeignKey(Struct, frozen=True):
    """`match` maps the fact's columns to the key of `target`."""

    column: str
    target: TableId
    match: dict[str, str]
    at: str | None


class Table(Struct, frozen=True, kw_only=True):
    id: TableId
    kind: Kind
    name: Name
    columns: tuple[Column, ...]
    key: tuple[str, ...] = ()
    history: History | None = None
    untracked: tuple[str, ...] = ()
    system_columns: dict[str, str] = {}
    open_end: date | None = END_OF_TIME.date()
    foreign_keys: tuple[ForeignKey, ...] = ()
    # Changes whenever the same deliveries would give other rows.
    content: str = ""
    # The settings that cannot change without a reload, because rows could go.
    meaning: dict[str, str] = {}
    max_deletes: str = ""
    # For a model, the `MODEL_EDITION` that its rows were built under.
    edition: int = 1
    # Changes whenever the table's views and procedures do.
    code: str = ""
    # Tables are built in this order within their pipeline.
    position: int = 0
    # The tables that it reads, and the entities behind those.
    inputs: tuple[TableId, ...] = ()
    roots: tuple[TableId, ...] = ()
    checked: bool = False
    # Whether it reads the clock, so that two builds differ.
    volatile: bool = False
    # Whether models need a record of how it stood on each date, and of each date's deliveries.
    has_past: bool = False
    has_delta: bool = False
    # For an entity with `has_delta`, whether its rows are changes dated by `effective_at`.
    is_feed: bool = False
    # For a fact, whether a date's result is all of it, and the feeds whose changes become its rows.
    is_whole: bool = False
    feeds: tuple[TableId, ...] = ()
    # For a fact that is read date by date, the foreign keys that its past holds too.
    past_keys: tuple[Column, ...] = ()
    # The tables that it joins on `_sk`, and so reads every version of.
    joins_versions: tuple[TableId, ...] = ()

    @property
    def keeps_versions(self) -> bool:
        return self.history in ("scd2", "versioned")

    @property
    def has_shortcut(self) -> bool:
        """Whether it has the procedure `merge_next`, for a delivery that follows all the others."""
        return self.kind == "entity" and self.keeps_versions

    @property
    def keyed(self) -> bool:
        return self.history not in (None, "append")

    @property
    def needs(self) -> set[TableId]:
        """The tables that it reads or points at."""
        return {*self.inputs, *(key.target for key in self.foreign_keys)}

    @property
    def key_columns(self) -> tuple[Column, ...]:
        by_name = {column.name: column for column in self.columns}
        return tuple(by_name[name] for name in self.key)

    @property
    def value_columns(self) -> tuple[Column, ...]:
        return tuple(column for column in self.columns if column.name not in self.key)

    @property
    def tracked_columns(self) -> tuple[Column, ...]:
        return tuple(column for column in self.value_columns if column.name not in self.untracked)

    @property
    def untracked_columns(self) -> tuple[Column, ...]:
        return tuple(column for column in self.value_columns if column.name in self.untracked)

    @property
    def added_columns(self) -> dict[str, Column]:
        """The columns that follow the declared ones, by their standard names."""
        wanted = [
            ("_load_date", DATE, self.kind == "staging"),
            *((key.column, INT, True) for key in self.foreign_keys),
            ("_asset_id", INT, self.kind == "entity"),
            ("_sk", INT, self.keyed),
            ("_valid_from", TIMESTAMP, self.keeps_versions),
            ("_valid_to", TIMESTAMP, self.keeps_versions),
            ("_is_current", BOOL, self.keeps_versions),
            ("_status", INT, self.history == "versioned"),
        ]
        return {name: Column(self.system(name), kind) for name, kind, has in wanted if has}

    @property
    def all_columns(self) -> tuple[Column, ...]:
        return (*self.columns, *self.added_columns.values())

    @property
    def stage_columns(self) -> tuple[Column, ...]:
        """An observation: a row, the time that it holds from, what it says and where it is from."""
        return (
            *self.columns,
            Column("_time", TIMESTAMP),
            Column("_op", INT),
            Column("_asset_id", INT),
        )

    @property
    def delta_columns(self) -> tuple[Column, ...]:
        """A feed's deliveries include its deletes."""
        change = (CHANGE_KEY, CHANGE_TIME, Column("_op", INT)) if self.is_feed else ()
        return (*self.columns, Column("_day", DATE), *change)

    @property
    def change_pairs(self) -> list[tuple[Column, Column]]:
        return change_columns(len(self.feeds))

    @property
    def change_columns(self) -> tuple[Column, ...]:
        """What a fact's past also holds: the change that each row came from."""
        return tuple(column for pair in self.change_pairs for column in pair)

    @property
    def past(self) -> "Table":
        """The table of how each key stood at the end of each date."""
        return replace(
            self,
            name=self.work("past"),
            history="scd2",
            untracked=(),
            system_columns={},
            open_end=END_OF_TIME.date(),
            foreign_keys=(),
        )

    def index_for(self, key: ForeignKey) -> list[Column]:
        """The columns of the index by which a member's facts are found."""
        return [each for each in self.columns if each.name in key.match and not each.type.is_long]

    def system(self, name: str) -> str:
        return self.system_columns.get(name, name)

    def beside(self, suffix: str) -> Name:
        return Name(self.name.schema, f"{self.name.name}_{suffix}")

    def work(self, role: str) -> Name:
        """A procedure or working table, in a schema that readers of the table are not granted."""
        schema = self.name.schema.removeprefix("lakefall_")
        return Name(f"lakefall_{schema}", f"{self.name.name}__{role}")
