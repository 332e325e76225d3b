"""Aggregate and window functions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import inf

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
from lakefall.compiler.tree import (
    FLOAT,
    NULL,
    Aggregation,
    BadSql,
    Call,
    Frame,
    SortKey,
    Value,
    Windowed,
)
from lakefall.compiler.tree.operations import AggregateFn, Fn, WindowFn
from lakefall.core.columns import INT, TEXT, ColumnType

_STATISTICS = (AggregateFn.STDEV, AggregateFn.STDEVP, AggregateFn.VAR, AggregateFn.VARP)
_RANKS = (WindowFn.ROW_NUMBER, WindowFn.RANK, WindowFn.DENSE_RANK)
_EDGES = (WindowFn.FIRST_VALUE, WindowFn.LAST_VALUE)
# What these give depends on the order of rows that tie.
_BY_POSITION = (WindowFn.ROW_NUMBER, WindowFn.NTILE, WindowFn.LAG, WindowFn.LEAD)


@dataclass(frozen=True)
class Over:
    """An OVER clause. `ties` order the rows that `order` leaves equal, so engines agree."""

    partition: Sequence[Value]
    order: Sequence[SortKey] = ()
    frame: Frame | None = None
    ties: Sequence[Value] = ()

    def apply(self, op: AggregateFn | WindowFn, to: ColumnType, *args: Value) -> Value:
        by_position = op in _BY_POSITION or (self.frame and self.frame.unit == "ROWS")
        keys = (*self.order, *map(SortKey, self.ties if by_position else ()))
        partition = tuple(filter(varies, self.partition))
        return Windowed(op, to, args, partition, sorting(keys) if self.order else (), self.frame)


@dataclass(frozen=True)
class Clauses:
    """What a call has besides its arguments: OVER, DISTINCT and the order of WITHIN GROUP."""

    over: Over | None = None
    distinct: bool = False
    order: Sequence[SortKey] = ()

    def apply(self, op: AggregateFn, to: ColumnType, *args: Value) -> Value:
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
        return clauses.apply(AggregateFn.COUNT_ROWS, INT)
    return clauses.apply(AggregateFn.COUNT, INT, value)


def _sum(clauses: Clauses, number: Value) -> Value:
    number = typed(as_number(number))
    to = full_precision(number.type)
    return Call(Fn.CAST, to, (clauses.apply(AggregateFn.SUM, to, number),))


def _average(clauses: Clauses, number: Value) -> Value:
    return arithmetic("/", _sum(clauses, number), _count(clauses, number))


def _extreme(op: AggregateFn, clauses: Clauses, value: Value) -> Value:
    key = orderable(value)
    return convert(Clauses(clauses.over).apply(op, key.type, key), value.type)


def _statistic(op: AggregateFn, clauses: Clauses, number: Value) -> Value:
    return clauses.apply(op, FLOAT, convert(as_number(number), FLOAT))


def _string_agg(clauses: Clauses, value: Value, separator: Value) -> Value:
    if clauses.over or clauses.distinct:
        raise BadSql("STRING_AGG takes neither OVER nor DISTINCT")
    args, order = (as_text(value), separator), sorting((*clauses.order, SortKey(value)))
    constant(separator, str, "the separator")
    return Aggregation(AggregateFn.STRING_AGG, TEXT, args, order=order)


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


AGGREGATE_FUNCTIONS: dict[str, Callable[..., Value]] = {
    "COUNT": _count,
    "COUNT_BIG": _count,
    "SUM": _sum,
    "AVG": _average,
    **{op.name: partial(_extreme, op) for op in (AggregateFn.MIN, AggregateFn.MAX)},
    "STRING_AGG": _string_agg,
    **{op.name: partial(_statistic, op) for op in _STATISTICS},
    **{op.name: partial(_rank, op) for op in (*_RANKS, WindowFn.PERCENT_RANK, WindowFn.CUME_DIST)},
    "NTILE": _ntile,
    **{op.name: partial(_shift, op) for op in (WindowFn.LAG, WindowFn.LEAD)},
    **{op.name: partial(_edge, op) for op in _EDGES},
}
