"""The statements that a script may hold. Whatever one computes is a SELECT, for the compiler."""

from dataclasses import dataclass

from sqlglot import exp

from lakefall.core.tables import Name
from lakefall.engines.duckdb.scripts.columns import Definition

# UPDATE and DELETE read their table under this schema, where it has a column that names each row.
TARGET = "#target"
ROW = "#row"


@dataclass(frozen=True)
class Evaluate:
    """A SELECT or PRINT. Nobody sees its result, but it may fail."""

    select: exp.Expr


@dataclass(frozen=True)
class Insert:
    """Without `columns` it names all but an identity. Those at `defaulted` have no output."""

    table: Name
    columns: list[str] | None
    select: exp.Expr
    defaulted: frozenset[int] = frozenset()


@dataclass(frozen=True)
class SelectInto:
    table: Name
    select: exp.Expr


@dataclass(frozen=True)
class Update:
    """`select` gives each row's `ROW`, and then a value for each of `columns`."""

    table: Name
    columns: list[str]
    select: exp.Expr


@dataclass(frozen=True)
class Delete:
    """`select` gives each row's `ROW`."""

    table: Name
    select: exp.Expr


@dataclass(frozen=True)
class Truncate:
    table: Name


@dataclass(frozen=True)
class Create:
    table: Name
    definition: Definition


@dataclass(frozen=True)
class Drop:
    table: Name
    if_exists: bool


@dataclass(frozen=True)
class If:
    """`select` has a row if the condition holds."""

    select: exp.Expr
    then: "list[Statement]"
    otherwise: "list[Statement]"


@dataclass(frozen=True)
class Throw:
    message: str


@dataclass(frozen=True)
class Return:
    pass


Action = (
    Evaluate
    | Insert
    | SelectInto
    | Update
    | Delete
    | Truncate
    | Create
    | Drop
    | If
    | Throw
    | Return
)


@dataclass(frozen=True)
class Statement:
    line: int
    action: Action
