"""Makes a script's query compare text as T-SQL does, where a model's would be exact.

Azure SQL runs a script as it stands: trailing spaces never count, and letter case counts only
where a column's collation says so. DuckDB itself heeds a collation when it groups and sorts.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import get_args

from lakefall.compiler import tree
from lakefall.compiler.bound import Read
from lakefall.compiler.semantics import rows
from lakefall.compiler.semantics.conversion import literal
from lakefall.compiler.tree import Block, Call, Query, Value
from lakefall.compiler.tree.operations import AggregateFn, Comparison, Fn, SubqueryFn
from lakefall.compiler.tree.rewriting import Rewriter
from lakefall.engines.duckdb.scripts.catalog import StoredTable

ReadTables = dict[Read, StoredTable]
_UNPADDED = (*get_args(Comparison), Fn.IN)
_BY_COLLATION = (*_UNPADDED, Fn.LIKE, Fn.FIND, Fn.FIND_PATTERN)


def heeds_case(values: Iterable[Value], tables: ReadTables) -> bool:
    """Whether any is a text that comes from a column with a binary collation."""
    return any(_heeds_case(value, tables) for value in values if value.kind == "text")


def _heeds_case(value: Value, tables: ReadTables) -> bool:
    if isinstance(value, tree.Subquery):
        return heeds_case(tree.values_at(value.query, 0), tables)
    if not isinstance(value, tree.ColumnRef):
        return heeds_case(value.args, tables)
    source = value.table.source
    if isinstance(source, Read):
        return not tables[source].column(value.name).rules.ignores_case
    if isinstance(source, tree.Cte):
        # The first part of a recursive CTE settles its types.
        source = source.query.parts[0] if source.recursive else source.query
    assert source
    return heeds_case(tree.values_at(source, tree.position_of(source, value.name)), tables)


def _trimmed(value: Value) -> Value:
    return Call(Fn.RTRIM, value.type, (value,)) if value.kind == "text" else value


def _trimmed_outputs(block: Block) -> Block:
    return replace(block, outputs=tuple((name, _trimmed(value)) for name, value in block.outputs))


def _lowered(value: Value) -> Value:
    if text := tree.known(value, str):  # A pattern with brackets must stay a literal.
        return literal(text.lower())
    return Call(Fn.LOWER, value.type, (value,)) if value.kind == "text" else value


@dataclass
class AsTSql(Rewriter):
    tables: ReadTables

    def query(self, query: Query) -> Query:
        query = super().query(query)
        if isinstance(query, Block) or query.operator == "UNION ALL":
            return query
        return replace(query, parts=tuple(map(_trimmed_outputs, query.parts)))

    def block(self, block: Block) -> Block:
        block = super().block(rows.distinct_as_groups(block))
        grouped = _AnyOfGroup({key.args[0] for key in block.group if key.kind == "text"})
        return replace(
            block,
            outputs=tuple((name, grouped.value(value)) for name, value in block.outputs),
            having=block.having and grouped.value(block.having),
            order=grouped.order(block.order),
        )

    def key(self, value: Value) -> Value:
        return _trimmed(self.value(value))

    def value(self, value: Value) -> Value:
        match copy := super().value(value):
            case tree.Aggregation(distinct=True):
                return replace(copy, args=tuple(map(_trimmed, copy.args)))
            case tree.Subquery(SubqueryFn.IN, query=Block() as options):
                return replace(copy, query=_trimmed_outputs(options), args=(_trimmed(*copy.args),))
            case Call(Fn.REPLACE) if not heeds_case(value.args, self.tables):
                return replace(copy, op=Fn.REPLACE_ANY_CASE)
            case Call(op, args=args) if op in _BY_COLLATION:
                args = tuple(map(_trimmed, args)) if op in _UNPADDED else args
                exact = heeds_case(value.args, self.tables)
                return replace(copy, args=args if exact else tuple(map(_lowered, args)))
        return copy


@dataclass
class _AnyOfGroup(Rewriter):
    """Rows are grouped by trimmed `keys`, so a key that is selected is one of its group's."""

    keys: set[Value]

    def value(self, value: Value) -> Value:
        if value in self.keys:
            return tree.Aggregation(AggregateFn.MIN, value.type, (value,))
        return value if isinstance(value, tree.Aggregation) else super().value(value)
