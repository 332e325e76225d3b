"""A query with its names resolved, its values typed, and nothing left to an engine's defaults."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from lakefall.compiler.bound import Read
from lakefall.core.columns import Column, ColumnType

FLOAT = ColumnType("float")
UUID = ColumnType("uuid")
CONDITION = ColumnType("condition")
# The type of a bare NULL, which also stands in for whatever has been reported as wrong.
UNTYPED = ColumnType("null")
AGGREGATES = ("count", "count_rows", "sum", "min", "max", "string_agg", "statistic")
SUBQUERIES = ("subquery", "exists", "in_query")


class Problem(Exception):
    """A mistake in a user's SQL. Whoever catches it knows the line."""


@dataclass(frozen=True, slots=True)
class Value:
    """The operation `op` on `args`. Each engine has a spelling for every `op`."""

    op: str
    type: ColumnType
    args: tuple["Value", ...] = ()
    detail: Any = None

    @property
    def kind(self) -> str:
        return self.type.kind

    @property
    def operands(self) -> tuple["Value", ...]:
        """The function under OVER is left out, as it is no aggregate of the SELECT's groups."""
        return (*self.args[0].args, *self.args[1:]) if self.op == "over" else self.args

    @property
    def has_aggregate(self) -> bool:
        return self.op in AGGREGATES or any(each.has_aggregate for each in self.operands)

    def walk(self) -> Iterator["Value"]:
        """This value and all inside it, short of subqueries: what its own SELECT evaluates."""
        yield self
        for arg in self.args:
            yield from arg.walk()

    def walk_all(self) -> Iterator["Value"]:
        """This value and all that it depends on, in its subqueries too."""
        for each in self.walk():
            yield each
            for block in blocks(each.detail) if each.op in SUBQUERIES else ():
                yield from block.values()


NULL = Value("literal", UNTYPED)
Outputs = tuple[tuple[str, Value], ...]


@dataclass(frozen=True, eq=False)
class Table:
    """An entry of a FROM clause."""

    alias: str
    columns: tuple[Column, ...]
    source: "Read | Named | Query | None"

    def value(self, column: Column) -> Value:
        if column.type == UNTYPED:
            return NULL
        return Value("column", column.type, detail=(self, column.name))

    @property
    def outputs(self) -> Outputs:
        return tuple((column.name, self.value(column)) for column in self.columns)


@dataclass(frozen=True, eq=False)
class Join:
    """`how` is from, cross, inner, left, right, full, cross_apply or outer_apply.

    `nested` are joined to `table` first, as in `LEFT JOIN (a JOIN b ON ...) ON ...`.
    """

    how: str
    table: Table
    on: Value | None = None
    nested: tuple["Join", ...] = ()

    def walk(self) -> Iterator["Join"]:
        yield self
        for join in self.nested:
            yield from join.walk()


@dataclass(frozen=True, eq=False)
class Block:
    """One SELECT. It has an `order` only if it has a `limit` or an `offset`."""

    outputs: Outputs
    joins: tuple[Join, ...] = ()
    where: Value | None = None
    group: tuple[Value, ...] = ()
    having: Value | None = None
    distinct: bool = False
    order: tuple[Value, ...] = ()
    limit: int | None = None
    offset: int | None = None

    @property
    def columns(self) -> tuple[Column, ...]:
        return tuple(Column(name, value.type) for name, value in self.outputs)

    @property
    def all_joins(self) -> list[Join]:
        return [each for join in self.joins for each in join.walk()]

    @property
    def is_paged(self) -> bool:
        return self.limit is not None or self.offset is not None

    @property
    def is_total(self) -> bool:
        """Whether all its rows make one group."""
        aggregates = any(value.has_aggregate for _, value in self.outputs)
        return not self.group and (aggregates or self.having is not None)

    @property
    def conditions(self) -> list[Value]:
        """Those of WHERE, HAVING and each ON."""
        return list(filter(None, (self.where, self.having, *(j.on for j in self.all_joins))))

    @property
    def expressions(self) -> list[Value]:
        """The entries of every clause."""
        return [*(value for _, value in self.outputs), *self.group, *self.order, *self.conditions]

    def values(self) -> Iterator[Value]:
        """Every value in every clause."""
        for value in self.expressions:
            yield from value.walk()


@dataclass(frozen=True, eq=False)
class Combined:
    """Blocks of the same column types, joined by UNION ALL, EXCEPT or INTERSECT."""

    operator: str
    parts: tuple[Block, ...]

    @property
    def columns(self) -> tuple[Column, ...]:
        return self.parts[0].columns


Query = Block | Combined


@dataclass(eq=False)
class Named:
    """A CTE, a step of a flow, or the inlined model `model`."""

    name: str
    query: Query
    model: Read | None = None
    recursive: bool = False

    @property
    def columns(self) -> tuple[Column, ...]:
        """A recursive CTE has one more, which counts its rounds."""
        return self.query.columns[:-1] if self.recursive else self.query.columns


def parts_of(query: Query) -> tuple[Block, ...]:
    return query.parts if isinstance(query, Combined) else (query,)


def blocks(query: Query) -> Iterator[Block]:
    """Every SELECT in a query, short of those in its CTEs."""
    for block in parts_of(query):
        yield block
        inner = [join.table.source for join in block.all_joins]
        for each in (*inner, *(value.detail for value in block.values())):
            if isinstance(each, Query):
                yield from blocks(each)


def sources(query: Query) -> list[Read | Named]:
    """All that a query reads, at any depth. A CTE follows those that it reads."""
    seen: set[Read | Named] = set()

    def visit(inner: Query) -> Iterator[Read | Named]:
        for source in (join.table.source for block in blocks(inner) for join in block.all_joins):
            if isinstance(source, Read | Named) and source not in seen:
                seen.add(source)
                if isinstance(source, Named):
                    yield from visit(source.query)
                yield source

    return list(visit(query))


def is_volatile(query: Query) -> bool:
    """Whether it uses a clock or random function, at any depth."""
    queries = [query, *(each.query for each in sources(query) if isinstance(each, Named))]
    values = (value for each in queries for block in blocks(each) for value in block.values())
    return any(value.op == "volatile" for value in values)
