"""Aggregate and window functions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from lakefall.compiler.semantics.conversion import (
    as_number,
    as_text,
    constant,
    convert,
    literal,
    typed,
    unify,
)
from lakefall.compiler.semantics.operators import (
    arithmetic,
    collated,
    exact,
    ordered,
    sort_key,
    unordered,
    varies,
)
from lakefall.compiler.tree import FLOAT, NULL, UNTYPED, Problem, Value
from lakefall.core.columns import INT, MAX_PRECISION, TEXT, ColumnType

_STATISTICS = ("STDEV", "STDEVP", "VAR", "VARP")


@dataclass(frozen=True)
class Over:
    """An OVER clause. `ties` order the rows that `order` leaves equal, so engines agree."""

    partition: Sequence[Value]
    order: Sequence[Value]
    frame: str
    ties: Sequence[Value]


@dataclass(frozen=True)
class Call:
    """What stands around a function's arguments. `order` is that of WITHIN GROUP."""

    over: Over | None = None
    distinct: bool = False
    order: Sequence[Value] = ()

    def apply(self, op: str, to: ColumnType, *args: Value, name: str = "") -> Value:
        if self.distinct:
            args = (Value("distinct", args[0].type, args[:1]), *args[1:])
        value = Value(op, to, args, name)
        if self.over is None:
            return value
        return _windowed(value, self.over, by_position=self.over.frame.startswith("ROWS"))


def _windowed(value: Value, over: Over, *, by_position: bool) -> Value:
    order = [*over.order, *(map(sort_key, over.ties) if by_position else ())]
    keys = {key.args[0]: key for key in reversed(order)}
    order = [key for key in dict.fromkeys(order) if keys[key.args[0]] == key and varies(key)]
    partition = tuple(exact(each) for each in over.partition if varies(each))
    if over.order and not order:
        order = [Value("any_order", UNTYPED)]
    lists = (Value("list", UNTYPED, partition), Value("list", UNTYPED, tuple(order)))
    return Value("over", value.type, (value, *lists), over.frame)


def _count(call: Call, value: Value | None = None) -> Value:
    if value is None:
        return call.apply("count_rows", INT)
    return call.apply("count", INT, exact(value) if call.distinct else value)


def _sum(call: Call, number: Value) -> Value:
    number = typed(as_number(number))
    to = number.type
    if to.kind == "decimal":
        to = ColumnType("decimal", MAX_PRECISION, to.scale)
    return Value("cast", to, (call.apply("sum", to, number),))


def _average(call: Call, number: Value) -> Value:
    return arithmetic("/", _sum(call, number), _count(call, number))


def _extreme(op: str, call: Call, value: Value) -> Value:
    key = ordered(value)
    return unordered(Call(call.over).apply(op, key.type, key), value.type)


def _statistic(name: str, call: Call, number: Value) -> Value:
    return call.apply("statistic", FLOAT, convert(as_number(number), FLOAT), name=name)


def _string_agg(call: Call, value: Value, separator: Value) -> Value:
    if call.over or call.distinct:
        raise Problem("STRING_AGG takes neither OVER nor DISTINCT")
    text = collated(as_text(value))
    order = [key for key in call.order if varies(key)]
    if varies(value) and exact(value) not in [key.args[0] for key in order]:
        order.append(sort_key(value))
    keys = Value("list", UNTYPED, tuple(order) or (Value("any_order", UNTYPED),))
    separator = constant(separator, "text", "the separator")
    return call.apply("string_agg", TEXT, Value("cast", TEXT, (text,)), separator, keys)


def _ordered(call: Call, name: str) -> Over:
    if call.over is None or not call.over.order or call.distinct:
        raise Problem(f"{name} needs OVER (ORDER BY ...), and takes no DISTINCT")
    if call.over.frame and not name.endswith("_VALUE"):
        raise Problem(f"{name} takes no ROWS or RANGE")
    return call.over


def _rank(name: str, to: ColumnType, call: Call) -> Value:
    value = Value("call", to, detail=name)
    return _windowed(value, _ordered(call, name), by_position=name == "ROW_NUMBER")


def _ntile(call: Call, groups: Value) -> Value:
    value = Value("call", INT, (constant(groups, "int", "the number of groups"),), "NTILE")
    return _windowed(value, _ordered(call, "NTILE"), by_position=True)


def _shift(
    name: str, call: Call, value: Value, steps: Value | None = None, default: Value = NULL
) -> Value:
    steps = constant(steps or literal(1), "int", "the offset")
    to, (value, default) = unify(
        (value, default if value == NULL else convert(default, value.type))
    )
    shifted = Value("call", to, (typed(value), steps, typed(default)), name)
    return _windowed(shifted, _ordered(call, name), by_position=True)


def _edge(name: str, call: Call, value: Value) -> Value:
    edge = Value("call", value.type, (typed(value),), name)
    over = _ordered(call, name)
    frame = over.frame or "RANGE BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW"
    bound = frame.split(" AND ")[name == "LAST_VALUE"]
    if frame.startswith("RANGE") and bound.endswith("CURRENT ROW"):
        # In a RANGE, the current row stands for all the rows that tie with it.
        peers = [key.args[0] for key in over.order]
        over = replace(over, partition=[*over.partition, *peers])
        frame = "ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING"
    return _windowed(edge, replace(over, frame=frame.replace("RANGE", "ROWS")), by_position=True)


AGGREGATE_FUNCTIONS: dict[str, Callable[..., Value]] = {
    "COUNT": _count,
    "COUNT_BIG": _count,
    "SUM": _sum,
    "AVG": _average,
    "MIN": partial(_extreme, "min"),
    "MAX": partial(_extreme, "max"),
    "STRING_AGG": _string_agg,
    **{name: partial(_statistic, name) for name in _STATISTICS},
    **{name: partial(_rank, name, INT) for name in ("ROW_NUMBER", "RANK", "DENSE_RANK")},
    **{name: partial(_rank, name, FLOAT) for name in ("PERCENT_RANK", "CUME_DIST")},
    "NTILE": _ntile,
    **{name: partial(_shift, name) for name in ("LAG", "LEAD")},
    **{name: partial(_edge, name) for name in ("FIRST_VALUE", "LAST_VALUE")},
}
