"""What `lakefall.yml` may hold. The JSON Schema and the settings reference come from here."""

from datetime import date
from typing import Annotated, Literal

from msgspec import UNSET, Meta, Struct, UnsetType

from lakefall.core.tables import History

Sync = Literal[
    "pending_up_to_valid_date", "all_new_dates", "first_new_date", "last_new_date", "ignored"
]
SystemColumn = Literal["_sk", "_asset_id", "_valid_from", "_valid_to", "_is_current", "_status"]
Share = Annotated[str, Meta(pattern=r"^(100|\d{1,2}(\.\d+)?) ?%$", examples=["5%"])]
Deadline = Annotated[
    str, Meta(pattern=r"^([01]?\d|2[0-3]):[0-5]\d( ?\+\d{1,3}d)?$", examples=["06:30"])
]
Positive = Annotated[int, Meta(gt=0)]


class Section(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A mapping in the file."""


class ColumnSettings(Section, frozen=True, kw_only=True):
    """A column of an entity's files."""

    type: str
    aliases: tuple[str, ...] = ()
    optional: bool = False
    format: str | None = None
    renamed_from: str | None = None
    description: str | None = None


class Csv(Section, frozen=True, kw_only=True):
    """How delimited text is written."""

    delimiter: str | None = None
    encoding: str = "utf-8"
    decimal: Literal[".", ","] = "."
    header: bool = True


class EarlierCsv(Section, frozen=True, kw_only=True):
    """How delimited text was written, where that differs."""

    delimiter: str | UnsetType | None = UNSET
    encoding: str | UnsetType = UNSET
    decimal: Literal[".", ","] | UnsetType = UNSET
    header: bool | UnsetType = UNSET


class EarlierColumn(Section, frozen=True, kw_only=True):
    """How a column was written, where that differs."""

    aliases: tuple[str, ...] | UnsetType = UNSET
    optional: bool | UnsetType = UNSET
    format: str | UnsetType | None = UNSET


class Earlier(Section, frozen=True, kw_only=True):
    """The settings that differ for the files up to and including the date `until`."""

    until: date
    csv: EarlierCsv = EarlierCsv()
    columns: dict[str, EarlierColumn] = {}
    null_values: tuple[str, ...] | UnsetType = UNSET
    extra_columns: Literal["ignore", "refuse"] | UnsetType = UNSET
    timezone: str | UnsetType = UNSET
    bad_rows: Share | UnsetType = UNSET
    footer: str | UnsetType | None = UNSET
    sheet: tuple[str, ...] | UnsetType = UNSET


class AddedColumn(Section, frozen=True, kw_only=True):
    """A column computed from the declared ones by a T-SQL expression."""

    type: str
    sql: str


class Transform(Section, frozen=True, kw_only=True):
    """Reshapes rows between file and table. Expressions use the declared column names."""

    where: str | None = None
    add: dict[str, AddedColumn] = {}
    retype: dict[str, str] = {}
    drop: tuple[str, ...] = ()
    rename: dict[str, str] = {}
    order: tuple[str, ...] = ()


class Range(Section, frozen=True, kw_only=True):
    """Inclusive bounds of a column."""

    column: str
    min: str | None = None
    max: str | None = None


class Relationship(Section, frozen=True, kw_only=True):
    """`match` maps this table's columns to those of the entity or model `to`."""

    to: str
    match: dict[str, str]


class Check(Section, frozen=True, kw_only=True):
    """One test of a table's rows, and what a failure does."""

    not_null: tuple[str, ...] = ()
    unique: tuple[str, ...] = ()
    accepted_values: dict[str, tuple[str, ...]] = {}
    range: Range | None = None
    relationship: Relationship | None = None
    condition: str | None = None
    action: Literal["warn", "set_aside", "fail"] = "fail"


class Rule(Section, frozen=True, kw_only=True):
    """Applies to each entity whose name matches `entities`, or to their matching columns.

    With `columns` or `of_type`, `{column}` in `rename` and `sql` stands for each match.
    """

    entities: tuple[str, ...] = ("*",)
    transform: Transform | None = None
    checks: tuple[Check, ...] = ()
    columns: tuple[str, ...] = ()
    of_type: str | None = None
    drop: bool = False
    rename: str | None = None
    retype: str | None = None
    sql: str | None = None


class Source(Section, frozen=True, kw_only=True):
    """The table that an entity's files are extracted from."""

    connection: str
    table: str
    mode: Literal["full", "watermark", "change_tracking"] = "full"
    watermark: str | None = None
    lookback: str | None = None
    schedule: str | None = None
    empty_files: bool = True


class TableSettings(Section, frozen=True, kw_only=True):
    """What entities and models have in common."""

    key: tuple[str, ...] = ()
    history: History = "scd2"
    untracked: tuple[str, ...] = ()
    system_columns: dict[SystemColumn, str] = {}
    open_end: date | UnsetType | None = UNSET
    checks: tuple[Check, ...] = ()
    relationships: tuple[Relationship, ...] = ()
    renamed_from: str | None = None
    description: str | None = None


class EntitySettings(TableSettings, frozen=True, kw_only=True):
    """A kind of file, and the table that keeps its history."""

    path: tuple[str, ...]
    columns: dict[str, str | ColumnSettings]
    load: Literal["incremental", "full"] = "incremental"
    effective_at: str | None = None
    deleted_when: dict[str, str] = {}
    null_values: tuple[str, ...] = ()
    extra_columns: Literal["ignore", "refuse"] = "ignore"
    max_deletes: Share = "50%"
    complete_on: str | None = None
    timezone: str = "UTC"
    bad_rows: Share = "0%"
    csv: Csv = Csv()
    footer: str | None = None
    sheet: tuple[str, ...] = ()
    earlier: tuple[Earlier, ...] = ()
    transform: Transform = Transform()
    source: Source | None = None


class Lookup(Section, frozen=True, kw_only=True):
    """A fact's foreign key. `match` maps the fact's columns to the dimension's key."""

    dimension: str
    match: dict[str, str]
    at: str | None = None


class Join(Section, frozen=True, kw_only=True):
    """Joins the step before to `to`. `match` maps the left columns to the right ones."""

    to: str
    match: dict[str, str]
    how: Literal["inner", "left", "right", "full"] = "inner"
    columns: tuple[str, ...] = ()


class Aggregate(Section, frozen=True, kw_only=True):
    """Groups the step before."""

    by: tuple[str, ...] = ()
    columns: dict[str, str] = {}


class Deduplicate(Section, frozen=True, kw_only=True):
    """Keeps the first row of each group in the order `order_by`."""

    by: tuple[str, ...]
    order_by: tuple[str, ...]


class FlowStep(Section, frozen=True, kw_only=True):
    """One operation on `input`, which is the step before unless given."""

    input: str | None = None
    source: str | None = None
    filter: str | None = None
    derive: dict[str, str] = {}
    join: Join | None = None
    aggregate: Aggregate | None = None
    union: tuple[str, ...] = ()
    deduplicate: Deduplicate | None = None
    select: tuple[str, ...] = ()


class ModelColumn(Section, frozen=True, kw_only=True):
    """What is declared about a column of a model's result."""

    type: str | None = None
    renamed_from: str | None = None
    description: str | None = None


class ModelSettings(TableSettings, frozen=True, kw_only=True):
    """A SELECT in `models/<name>.sql`, or a `flow`, and the table built from it."""

    kind: Literal["staging", "view", "table", "dimension", "fact"]
    at: str | None = None
    dimensions: dict[str, Lookup] = {}
    columns: dict[str, str | ModelColumn] = {}
    schema: str | None = None
    flow: dict[str, FlowStep] = {}


class Trigger(Section, frozen=True, kw_only=True):
    """When a pipeline runs. With none of these, it runs as files arrive."""

    schedule: str | None = None
    after_any: tuple[str, ...] = ()
    after_all: tuple[str, ...] = ()


class ScaleUp(Section, frozen=True, kw_only=True):
    """The Azure SQL service objective for runs of at least `above_rows` rows."""

    to: Annotated[str, Meta(pattern=r"^\w+$", examples=["GP_Gen5_8"])]
    above_rows: Positive = 1_000_000


class PipelineSettings(Section, frozen=True, kw_only=True):
    """Entities that load together, and the models built on them."""

    mandatory: tuple[str, ...] = ()
    mandatory_from: dict[str, date] = {}
    optional: tuple[str, ...] = ()
    sync: Sync = "pending_up_to_valid_date"
    models: dict[str, ModelSettings] = {}
    trigger: Trigger = Trigger()
    timezone: str = "UTC"
    valid_from: date | None = None
    valid_until: date | None = None
    expect_by: Deadline | None = None
    expect_on: str | None = None
    schema: str | None = None
    table_prefix: str = ""
    after_load: tuple[str, ...] = ()
    skip_on_duckdb: tuple[str, ...] = ()
    scale_up: ScaleUp | None = None
    grants: dict[str, tuple[str, ...]] = {}
    description: str | None = None


class ProjectSettings(Section, frozen=True, kw_only=True):
    """A Lakefall project."""

    entities: dict[str, EntitySettings]
    pipelines: dict[str, PipelineSettings] = {}
    rules: dict[str, Rule] = {}
    schema: str = "dw"
    system_columns: dict[SystemColumn, str] = {}
    open_end: date | None = date(9999, 12, 31)
    max_parallel: Positive | None = None
