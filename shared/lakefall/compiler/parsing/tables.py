"""Reads a FROM clause."""

from sqlglot import exp

from lakefall.compiler.parsing.parse import refuse_others, shown
from lakefall.compiler.parsing.scope import Opened, Scope
from lakefall.compiler.parsing.values import read_condition, read_subquery, read_value
from lakefall.compiler.semantics import rows
from lakefall.compiler.tree import BadSql, Block, FromItem, Joined, Query
from lakefall.compiler.tree.operations import JoinKind

_SIDES: dict[str, JoinKind] = {"LEFT": "left", "RIGHT": "right", "FULL": "full"}


def read_from(node: exp.Select, scope: Scope) -> tuple[Joined, ...]:
    first = node.args.get("from_")
    if first is None:
        if node.args.get("joins"):
            raise BadSql("a JOIN needs a FROM")
        return ()
    table, nested = _operand(first.this, scope)
    return (Joined("from", table), *nested, *_joins(node, scope))


def _joins(node: exp.Expr, scope: Scope) -> tuple[Joined, ...]:
    joins, after_comma = [], False
    for join in node.args.get("joins") or ():
        table, nested = _operand(join.this, scope)
        on = read_condition(join.args["on"], scope) if join.args.get("on") else None
        with scope.context.reporting(join):
            how = _how(join)
            if after_comma and how in ("right", "full"):
                raise BadSql(f"write CROSS JOIN for the comma before a {how.upper()} JOIN")
            after_comma |= how == "cross" and not join.kind
            joins.append(Joined(how, table, on, nested))
    return tuple(joins)


def _operand(node: exp.Expr, scope: Scope) -> tuple[FromItem, tuple[Joined, ...]]:
    """A table, with the joins that are nested in it. Those see no table before it."""
    inner = node.this if isinstance(node, exp.Subquery) and not node.alias else None
    in_parentheses = isinstance(inner, exp.Table | exp.Subquery)
    if not in_parentheses and not node.args.get("joins"):
        return _table(node, scope), ()
    if in_parentheses:
        refuse_others(node, "this", "joins")
    with scope.apart():
        table, nested = _operand(node.this, scope) if in_parentheses else (_table(node, scope), ())
        return table, (*nested, *_joins(node, scope))


def open_table(name: str, scope: Scope) -> Opened:
    """A CTE hides a table of its name."""
    if name.lower() not in scope.ctes:
        return scope.context.open(name)
    cte = scope.ctes[name.lower()]
    return (cte.columns, cte) if cte else ((), None)


def _how(join: exp.Join) -> JoinKind:
    refuse_others(join, "this", "on", "side", "kind", "hint")
    if isinstance(join.this, exp.Lateral):
        return "cross_apply" if join.this.args.get("cross_apply") else "outer_apply"
    if join.kind not in ("", "INNER", "OUTER", "CROSS"):
        raise BadSql(f"T-SQL has no {join.kind} JOIN")
    has_on = bool(join.args.get("on"))
    how = _SIDES.get(join.side, "inner" if has_on or join.kind == "INNER" else "cross")
    if has_on == (how == "cross" or join.kind == "CROSS"):
        raise BadSql("a JOIN needs ON, and a CROSS JOIN takes none")
    return how


def _table(node: exp.Expr, scope: Scope) -> FromItem:
    alias = node.alias or node.name
    with scope.context.reporting(node):
        if isinstance(node, exp.Table) and isinstance(node.this, exp.Identifier):
            refuse_others(node, "this", "db", "alias", "hints", "joins")
            if node.alias_column_names:
                raise BadSql("only a subquery takes a list of column names")
            return scope.add(alias, *open_table(".".join(p.name for p in node.parts), scope))
        query = _derived(node, scope)
        if not node.alias:
            raise BadSql("a subquery in FROM needs an alias")
        if query.columns:
            query = rows.as_table(query, node.alias_column_names)
            return scope.add(alias, query.columns, query)
    return scope.tables.setdefault(alias.lower(), FromItem(alias, (), None))


def _derived(node: exp.Expr, scope: Scope) -> Query:
    """A subquery or VALUES in FROM. Only APPLY sees the tables before it."""
    seen = scope if isinstance(node, exp.Lateral) else Scope(scope.context, scope.outer, scope.ctes)
    inner = node.this if isinstance(node, exp.Lateral) else node
    if isinstance(inner.unnest(), exp.Values):
        lists = [
            [read_value(v, seen) for v in row.expressions] for row in inner.unnest().expressions
        ]
        return rows.combine("UNION ALL", [Block(tuple(("", v) for v in row)) for row in lists])
    if isinstance(inner, exp.Subquery) and not isinstance(inner.this, exp.Table):
        refuse_others(inner, "this", "alias", "joins")
        return read_subquery(inner.this, seen)
    raise BadSql(f"{shown(node)} is not supported in FROM")
