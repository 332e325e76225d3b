"""What an engine's spelling consists of, and the part that is standard SQL."""

from collections.abc import Callable
from dataclasses import dataclass

from lakefall.compiler.tree import Value
from lakefall.core.columns import ColumnType

# A format with {0}, {1}, {all}, {type} and {detail}, or a function of a value and its arguments.
Form = str | Callable[[Value, list[str]], str]


@dataclass(frozen=True)
class Lowering:
    """Every form but a condition's must be safe to use as an operand."""

    sqlglot_dialect: str
    quote: Callable[[str], str]
    type_name: Callable[[ColumnType], str]
    forms: dict[str, Form]
    joins: dict[str, str]
    # What limits the rows: a word after SELECT, and a clause after ORDER BY.
    paging: Callable[[int | None, int | None], tuple[str, str]]
    with_recursive: str


def _case(_: Value, args: list[str]) -> str:
    *branches, otherwise = args
    pairs = zip(branches[::2], branches[1::2], strict=True)
    return f"CASE {' '.join(f'WHEN {a} THEN {b}' for a, b in pairs)} ELSE {otherwise} END"


def _over(value: Value, args: list[str]) -> str:
    call, partition, order = args
    clauses = (partition and f"PARTITION BY {partition}", order and f"ORDER BY {order}")
    return f"{call} OVER ({' '.join(filter(None, (*clauses, value.detail)))})"


def number(value: Value) -> str:
    text = f"{value.detail:f}" if value.kind == "decimal" else repr(value.detail)
    return f"({text})" if text.startswith("-") else text


FORMS: dict[str, Form] = {
    **{sign: f"({{0}} {sign} {{1}})" for sign in "+-*/%&|"},
    **{sign: f"{{0}} {sign} {{1}}" for sign in ("=", "<>", "<", "<=", ">", ">=")},
    "and": lambda _, args: " AND ".join(args),
    "or": lambda _, args: f"({' OR '.join(args)})",
    "not": "NOT ({0})",
    "is_null": "{0} IS NULL",
    "in": lambda _, args: f"{args[0]} IN ({', '.join(args[1:])})",
    "in_query": "{0} IN {detail}",
    "exists": "EXISTS {detail}",
    "subquery": "{detail}",
    "negate": "(-{0})",
    "same": "{0}",
    "cast": "CAST({0} AS {type})",
    "try_cast": "TRY_CAST({0} AS {type})",
    "call": "{detail}({all})",
    "case": _case,
    "coalesce": "COALESCE({all})",
    "concat": "CONCAT({all})",
    "round": "CAST(ROUND({0}, {1}) AS {type})",
    "list": "{all}",
    "distinct": "DISTINCT {0}",
    "sum": "SUM({0})",
    "min": "MIN({0})",
    "max": "MAX({0})",
    "over": _over,
    "any_order": "(SELECT NULL)",
}
JOINS = {
    "from": "FROM {0}",
    "cross": "CROSS JOIN {0}",
    **{how: f"{how.upper()} JOIN {{0}}" for how in ("inner", "left", "right", "full")},
}
