"""Aggregate and window functions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import inf

from lakefall.compiler import tree
from lakefall.compiler.semantics.conversion import (
    as_number,
    as_text,
    constant,
    convert,
    full_precision,
    literal,
    typed,
    unify,
)
from lakefall.compiler.semantics.operators import arithmetic, orderable, sorting, varies
from lakefall.compiler.tree import FLOAT, NULL, Aggregation, BadSql, Call, Frame, SortKey, Value
from lakefall.compiler.tree.operations import AggFn, Fn, WindowFn
from lakefall.core.columns import INT, TEXT, ColumnType

# Functions by their names in T-SQL. A call must fit the Python signature.
Functions = dict[str, Callable[..., Value]]
_RANKS = (WindowFn.ROW_NUMBER, WindowFn.RANK, WindowFn.DENSE_RANK)
_EDGES = (WindowFn.FIRST_VALUE, WindowFn.LAST_VALUE)
# The result of these depends on the order of rows that tie.
_BY_POSITION = (WindowFn.ROW_NUMBER, WindowFn.NTILE, WindowFn.LAG, WindowFn.LEAD)


def each_of(function: Callable[..., Value], *operations: Fn | AggFn | WindowFn) -> Functions:
    """A T-SQL function named as each operation, which is `function` given that operation."""
    return {op.name: partial(function, op) for op in operations}


@dataclass(frozen=True)
class Over:
    """An OVER clause. `ties` order the rows that `order` leaves equal, so engines agree."""

    partition: Sequence[Value]
    order: Sequence[SortKey] = ()
    frame: Frame | None = None
    ties: Sequence[Value] = ()

    def apply(self, op: AggFn | WindowFn, to: ColumnType, *args: Value) -> Value:
        by_position = op in _BY_POSITION or (self.frame and self.frame.unit == "ROWS")
        keys = (*self.order, *map(SortKey, self.ties if by_position else ()))
        order = sorting(keys) if self.order else ()
        return tree.Windowed(op, to, args, tuple(filter(varies, self.partition)), order, self.frame)


@dataclass(frozen=True)
class Clauses:
    """What a call has besides its arguments: OVER, DISTINCT and the order of WITHIN GROUP."""

    over: Over | None = None
    distinct: bool = False
    order: Sequence[SortKey] = ()

    def apply(self, op: AggFn, to: ColumnType, *args: Value) -> Value:
        if self.over:
            return self.over.apply(op, to, *args)
        return Aggregation(op, to, args, self.distinct)

    def window(self, op: WindowFn) -> Over:
        if self.over is None or not self.over.order or self.distinct:
            raise BadSql(f"{op.name} needs OVER (ORDER BY ...), and takes no DISTINCT")
        if self.over.frame and op not in _EDGES:
            raise BadSql(f"{op.name} takes no ROWS or RANGE")
        return self.over


def _count(clauses: Clauses, value: Value | None = None) -> Value:
    if value is None:
        return clauses.apply(AggFn.COUNT_ROWS, INT)
    return clauses.apply(AggFn.COUNT, INT, value)


def _sum(clauses: Clauses, number: Value) -> Value:
    number = typed(as_number(number))
    to = full_precision(number.type)
    return Call(Fn.CAST, to, (clauses.apply(AggFn.SUM, to, number),))


def _average(clauses: Clauses, number: Value) -> Value:
    return arithmetic("/", _sum(clauses, number), _count(clauses, number))


def _extreme(op: AggFn, clauses: Clauses, value: Value) -> Value:
    key = orderable(value)
    return convert(Clauses(clauses.over).apply(op, key.type, key), value.type)


def _statistic(op: AggFn, clauses: Clauses, number: Value) -> Value:
    return clauses.apply(op, FLOAT, convert(as_number(number), FLOAT))


def _string_agg(clauses: Clauses, value: Value, separator: Value) -> Value:
    if clauses.over or clauses.distinct:
        raise BadSql("STRING_AGG takes neither OVER nor DISTINCT")
    args, order = (as_text(value), separator), sorting((*clauses.order, SortKey(value)))
    constant(separator, str, "the separator")
    return Aggregation(AggFn.STRING_AGG, TEXT, args, order=order)


def _rank(op: WindowFn, clauses: Clauses) -> Value:
    return clauses.window(op).apply(op, INT if op in _RANKS else FLOAT)


def _ntile(clauses: Clauses, groups: Value) -> Value:
    constant(groups, int, "the number of groups")
    return clauses.window(WindowFn.NTILE).apply(WindowFn.NTILE, INT, groups)


def _shift(
    op: WindowFn, clauses: Clauses, value: Value, steps: Value | None = None, default: Value = NULL
) -> Value:
    steps = literal(constant(steps, int, "the offset") if steps else 1)
    default = default if value == NULL else convert(default, value.type)
    to, (value, default) = unify((value, default))
    return clauses.window(op).apply(op, to, typed(value), steps, typed(default))


def _edge(op: WindowFn, clauses: Clauses, value: Value) -> Value:
    over = clauses.window(op)
    frame = over.frame or Frame("RANGE", -inf, 0)
    if frame.unit == "RANGE" and (frame.end if op is WindowFn.LAST_VALUE else frame.start) == 0:
        # In a RANGE, the current row stands for all the rows that tie with it.
        over = replace(over, partition=[*over.partition, *(key.value for key in over.order)])
        frame = Frame("ROWS", -inf, inf)
    return replace(over, frame=replace(frame, unit="ROWS")).apply(op, value.type, typed(value))


AGGREGATE_FUNCTIONS: Functions = {
    "COUNT": _count,
    "COUNT_BIG": _count,
    "SUM": _sum,
    "AVG": _average,
    **each_of(_extreme, AggFn.MIN, AggFn.MAX),
    "STRING_AGG": _string_agg,
    **each_of(_statistic, AggFn.STDEV, AggFn.STDEVP, AggFn.VAR, AggFn.VARP),
    **each_of(_rank, *_RANKS, WindowFn.PERCENT_RANK, WindowFn.CUME_DIST),
    "NTILE": _ntile,
    **each_of(_shift, WindowFn.LAG, WindowFn.LEAD),
    **each_of(_edge, *_EDGES),
}
