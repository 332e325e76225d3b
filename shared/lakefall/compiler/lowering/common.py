"""What an engine supplies to have the tree written as its SQL, and the part that is standard."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import get_args

from lakefall.compiler.tree import Constant, PartCall, PatternCall, Query, Value
from lakefall.compiler.tree import operations as ops
from lakefall.compiler.tree.operations import AggFn, Fn, JoinKind, SubqueryFn, WindowFn
from lakefall.core.columns import ColumnType

# How to write an operation, given the SQL of its arguments: a function, or a format with {0},
# {1}, {all} and {type}. The SQL of a subquery, or of STRING_AGG's order, is a last argument.
Form = str | Callable[[Value, list[str]], str]
Forms = dict[ops.Scalar | AggFn | WindowFn | SubqueryFn, Form]


@dataclass(frozen=True)
class Lowering:
    """One engine's SQL. All that it writes, but a condition, must be safe to use as an operand."""

    sqlglot_dialect: str
    quote: Callable[[str], str]
    type_name: Callable[[ColumnType], str]
    constant: Callable[[Constant], str]
    forms: Forms
    part_call: Callable[[PartCall, list[str]], str]
    pattern_call: Callable[[PatternCall, str], str]
    joins: Mapping[JoinKind, str]
    # What follows an ascending and a descending sort key.
    directions: tuple[str, str]
    # What limits the rows: a word after SELECT, and a clause after ORDER BY.
    paging: Callable[[int | None, int | None], tuple[str, str]]
    with_recursive: str
    # The rest is for an engine that compares values otherwise than the tree means.
    adapt: Callable[[Query], Query] = lambda query: query
    # What stands for a value that is sorted or looked up, and the value of a least or greatest key.
    key: Callable[[Value, str], str] = lambda _, sql: sql
    from_key: Callable[[Value, str], str] = lambda _, sql: sql
    group_keys: Callable[[Value, Callable[[Value], str]], list[str]] = lambda v, write: [write(v)]


def _case(_: Value, args: list[str]) -> str:
    *branches, otherwise = args
    pairs = zip(branches[::2], branches[1::2], strict=True)
    return f"CASE {' '.join(f'WHEN {a} THEN {b}' for a, b in pairs)} ELSE {otherwise} END"


def number(constant: Constant) -> str:
    text = f"{constant.value:f}" if isinstance(constant.value, Decimal) else repr(constant.value)
    return f"({text})" if text.startswith("-") else text


def by_name(*operations: Fn | AggFn | WindowFn) -> Forms:
    return {op: f"{op.name}({{all}})" for op in operations}


FORMS: Forms = {
    **by_name(Fn.COALESCE, Fn.GREATEST, Fn.LEAST, Fn.CONCAT, Fn.LEFT, Fn.RIGHT, Fn.REVERSE),
    **by_name(Fn.REPLACE, Fn.ABS, Fn.SIGN, Fn.FLOOR, Fn.CEILING, Fn.POWER),
    **by_name(AggFn.SUM, AggFn.MIN, AggFn.MAX, *WindowFn),
    **{name: f"{name}({{0}})" for name in get_args(ops.Math)},
    **{sign: f"{{0}} {sign} {{1}}" for sign in get_args(ops.Comparison)},
    "&": "({0} & {1})",
    "|": "({0} | {1})",
    Fn.AND: lambda _, args: " AND ".join(args),
    Fn.OR: lambda _, args: f"({' OR '.join(args)})",
    Fn.NOT: "NOT ({0})",
    Fn.IS_NULL: "{0} IS NULL",
    Fn.IN: lambda _, args: f"{args[0]} IN ({', '.join(args[1:])})",
    Fn.CASE: _case,
    Fn.ANY_ORDER: "(SELECT NULL)",
    Fn.WIDEN: "{0}",
    Fn.NEGATE: "(-{0})",
    Fn.ROUND: "CAST(ROUND({0}, {1}) AS {type})",
    SubqueryFn.SCALAR: "{0}",
    SubqueryFn.EXISTS: "EXISTS {0}",
    SubqueryFn.IN: "{0} IN {1}",
}
JOINS: dict[JoinKind, str] = {
    "from": "FROM {0}",
    "cross": "CROSS JOIN {0}",
    "inner": "INNER JOIN {0}",
    "left": "LEFT JOIN {0}",
    "right": "RIGHT JOIN {0}",
    "full": "FULL JOIN {0}",
}
