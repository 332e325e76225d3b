"""Reads an expression."""

from collections.abc import Callable
from decimal import Decimal
from inspect import signature
from math import isfinite

from sqlglot import exp

from lakefall.compiler.parsing.casts import cast
from lakefall.compiler.parsing.parse import refuse_others, shown
from lakefall.compiler.parsing.scope import Scope
from lakefall.compiler.semantics import operators
from lakefall.compiler.semantics.aggregates import AGGREGATE_FUNCTIONS, Call, Over
from lakefall.compiler.semantics.conversion import as_condition, as_value, literal
from lakefall.compiler.semantics.functions import FUNCTIONS, PART_FUNCTIONS
from lakefall.compiler.semantics.operators import compare, logic
from lakefall.compiler.semantics.rows import in_query, named, scalar_query
from lakefall.compiler.tree import AGGREGATES, CONDITION, NULL, SUBQUERIES, Problem, Query, Value
from lakefall.settings.document import suggest

_Signs = dict[type[exp.Expr], str]
_ARITHMETIC: _Signs = {exp.Add: "+", exp.Sub: "-", exp.Mul: "*", exp.Div: "/", exp.Mod: "%"}
_BITWISE: _Signs = {exp.BitwiseAnd: "&", exp.BitwiseOr: "|", exp.BitwiseXor: "^"}
_COMPARISON: _Signs = {
    exp.EQ: "=",
    exp.NEQ: "<>",
    exp.LT: "<",
    exp.LTE: "<=",
    exp.GT: ">",
    exp.GTE: ">=",
}
_BINARY = {
    kind: (build, sign)
    for build, signs in (
        (operators.arithmetic, _ARITHMETIC),
        (operators.bitwise, _BITWISE),
        (compare, _COMPARISON),
    )
    for kind, sign in signs.items()
}
_SUBSTITUTES = {
    "ASCII": "UNICODE",
    "DATALENGTH": "LEN",
    "ISDATE": "TRY_CAST(... AS date) IS NOT NULL",
    "ISNUMERIC": "TRY_CAST(... AS float) IS NOT NULL",
    "PARSENAME": "SUBSTRING and CHARINDEX",
    "QUOTENAME": "CONCAT",
    "STR": "CAST",
    "TRANSLATE": "REPLACE",
}


def read_any(node: exp.Expr, scope: Scope) -> Value:
    """A value or a condition. After a mistake it is NULL, which raises no further ones."""
    with scope.context.reporting(node):
        return _read(node, scope)
    return NULL


def read_value(node: exp.Expr, scope: Scope) -> Value:
    return as_value(read_any(node, scope))


def read_condition(node: exp.Expr, scope: Scope) -> Value:
    with scope.context.reporting(node):
        return as_condition(_read(node, scope))
    return as_condition(NULL)


def read_order(node: exp.Expr | None, scope: Scope) -> list[Value]:
    keys = node.expressions if node else []
    return [
        operators.sort_key(read_value(key.this, scope), descending=bool(key.args.get("desc")))
        for key in keys
    ]


def _read(node: exp.Expr, scope: Scope) -> Value:
    def value(name: str) -> Value:
        return read_value(node.args[name], scope)

    if type(node) in _BINARY:
        build, sign = _BINARY[type(node)]
        return build(sign, value("this"), value("expression"))
    match node:
        case exp.Column(this=exp.Identifier()):
            return scope.column(node.name, node.table)
        case exp.Literal() | exp.National():
            return _literal(node)
        case exp.Null():
            return NULL
        case exp.Paren():
            return read_any(node.this, scope)
        case exp.Neg():
            return operators.negate(value("this"))
        case exp.DPipe():
            return operators.concatenate("join_text", (value("this"), value("expression")))
        case exp.Case():
            return _case(node, scope)
        case exp.Cast():
            refuse_others(node, "this", "to", "safe")
            return cast(value("this"), node.to, None, safe=isinstance(node, exp.TryCast))
        case exp.Convert():
            style = value("style") if node.args.get("style") else None
            return cast(value("expression"), node.this, style, safe=bool(node.args.get("safe")))
        case exp.Anonymous():
            return _function(node.name.upper(), node.expressions, scope)
        case exp.CurrentTimestamp():
            return _function("CURRENT_TIMESTAMP", [], scope)
        case exp.WithinGroup(this=exp.Anonymous() as call) if call.name.upper() == "STRING_AGG":
            order = read_order(node.expression, scope)
            return _aggregate("STRING_AGG", call.expressions, scope, order=order)
        case exp.Window(this=exp.Anonymous() as call) if call.name.upper() not in FUNCTIONS:
            return _aggregate(call.name.upper(), call.expressions, scope, _over(node, scope))
        case exp.Subquery():
            return scalar_query(read_subquery(node, scope))
    return _predicate(node, scope)


def _predicate(node: exp.Expr, scope: Scope) -> Value:
    def value(name: str) -> Value:
        return read_value(node.args[name], scope)

    match node:
        case exp.And() | exp.Or():
            return logic(node.key, *(read_condition(n, scope) for n in node.flatten()))
        case exp.Not():
            return logic("not", read_condition(node.this, scope))
        case exp.Is(expression=exp.Null()):
            return _negated(node, logic("is_null", value("this")))
        case exp.Between():
            low, high = (compare(">=", value("this"), value("low")), value("high"))
            return logic("and", low, compare("<=", value("this"), high))
        case exp.In() if node.args.get("query"):
            return in_query(value("this"), read_subquery(node.args["query"], scope))
        case exp.In() if node.expressions:
            return operators.is_in(value("this"), [read_value(n, scope) for n in node.expressions])
        case exp.Exists():
            return Value("exists", CONDITION, detail=named(read_subquery(node.this, scope)))
        case exp.Like():
            return _like(node, None, scope)
        case exp.Escape(this=exp.Like()):
            return _like(node.this, value("expression"), scope)
        case exp.NullSafeEQ():
            return operators.not_distinct(value("this"), value("expression"))
        case exp.NullSafeNEQ():
            return logic("not", operators.not_distinct(value("this"), value("expression")))
        case exp.Collate():
            raise Problem("COLLATE is not supported; to ignore letter case, compare with UPPER")
    raise Problem(f"{shown(node)} is not supported")


def _negated(node: exp.Expr, condition: Value) -> Value:
    return logic("not", condition) if node.args.get("negate") else condition


def _like(node: exp.Expr, escape: Value | None, scope: Scope) -> Value:
    text, pattern = read_value(node.this, scope), read_value(node.expression, scope)
    return _negated(node, operators.like(text, pattern, escape))


def _literal(node: exp.Expr) -> Value:
    text = node.name
    if isinstance(node, exp.National) or node.is_string:
        return literal(text)
    try:
        if "e" not in text.lower():
            return literal(Decimal(text) if "." in text else int(text))
        if isfinite(float(text)):
            return literal(float(text))
    except (ValueError, ArithmeticError):
        pass
    raise Problem(f"{text} is no number")


def _case(node: exp.Case, scope: Scope) -> Value:
    def test(when: exp.Expr) -> Value:
        if node.this is None:
            return read_condition(when, scope)
        return compare("=", read_value(node.this, scope), read_value(when, scope))

    branches = [(test(n.this), read_value(n.args["true"], scope)) for n in node.args["ifs"]]
    default = node.args.get("default")
    return operators.choose(branches, read_value(default, scope) if default else NULL)


def read_subquery(node: exp.Expr, scope: Scope) -> Query:
    if scope.context.subquery is None:
        raise Problem("a subquery is not allowed here")
    return scope.context.subquery(node, scope)


def _function(name: str, nodes: list[exp.Expr], scope: Scope) -> Value:
    if name not in FUNCTIONS:
        return _aggregate(name, nodes, scope)
    parts = [literal(node.name.lower()) for node in nodes[: name in PART_FUNCTIONS]]
    args = [*parts, *(read_value(node, scope) for node in nodes[len(parts) :])]
    value = _invoke(name, FUNCTIONS[name], *args)
    if value.op == "volatile" and scope.context.clockless:
        raise Problem(
            f"{name} is not allowed in {scope.context.clockless}, whose result must depend on "
            "the files alone"
        )
    return value


def _aggregate(
    name: str,
    nodes: list[exp.Expr],
    scope: Scope,
    over: Over | None = None,
    order: list[Value] | None = None,
) -> Value:
    if name not in AGGREGATE_FUNCTIONS:
        raise Problem(
            f"the function {name} is unknown, or would not give the same result on every engine; "
            + _instead_of(name)
        )
    distinct = bool(nodes) and isinstance(nodes[0], exp.Distinct)
    if distinct and over:
        raise Problem("DISTINCT is not allowed with OVER")
    nodes = nodes[0].expressions if distinct else nodes
    if name.startswith("COUNT") and [type(node) for node in nodes] == [exp.Star]:
        nodes = []
    before = scope.aggregates
    args = [read_value(node, scope) for node in nodes]
    inside = {each.op for arg in args for each in arg.walk()}
    nests = scope.aggregates > before or not inside.isdisjoint((*AGGREGATES, *SUBQUERIES))
    if "over" in inside or (nests and not over):
        raise Problem(f"{name} cannot hold an aggregate, window or subquery; use a CTE")
    if not over:
        scope.note_aggregate(args)
    return _invoke(name, AGGREGATE_FUNCTIONS[name], Call(over, distinct, order or ()), *args)


def _instead_of(name: str) -> str:
    if name in _SUBSTITUTES:
        return f"use {_SUBSTITUTES[name]}"
    hint = suggest(name, [*FUNCTIONS, *AGGREGATE_FUNCTIONS])
    return hint if hint.startswith("did") else "the page on models lists those that do"


def _invoke(name: str, function: Callable[..., Value], *args: object) -> Value:
    try:
        signature(function).bind(*args)
    except TypeError:
        raise Problem(f"{name} has the wrong number of arguments") from None
    return function(*args)


def _over(node: exp.Window, scope: Scope) -> Over:
    refuse_others(node, "this", "partition_by", "order", "spec", "over")
    partition = [read_value(each, scope) for each in node.args.get("partition_by") or ()]
    order = read_order(node.args.get("order"), scope)
    spec = node.args.get("spec")
    if spec and not order:
        raise Problem("ROWS and RANGE need an ORDER BY")
    return Over(partition, order, _frame(spec) if spec else "", scope.ties)


def _frame(spec: exp.Expr) -> str:
    kind = spec.text("kind").upper()
    bounds = []
    for end in ("start", "end"):
        bound = spec.text(end).upper() if spec.args.get(end) else "CURRENT ROW"
        if bound not in ("CURRENT ROW", "UNBOUNDED") and not (bound.isdigit() and kind == "ROWS"):
            raise Problem("a window's frame is ROWS with whole numbers, or RANGE with none")
        bounds.append(f"{bound} {spec.text(f'{end}_side').upper()}".strip())
    return f"{kind} BETWEEN {bounds[0]} AND {bounds[1]}"
