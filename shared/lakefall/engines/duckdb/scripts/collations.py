"""Whether letter case counts in a text. It does if the text comes from a column that says so."""

from collections.abc import Mapping

from lakefall.compiler.bound import Read
from lakefall.compiler.tree import Block, Named, Query, Value, blocks
from lakefall.engines.duckdb.scripts.catalog import Found

Tables = Mapping[Read, Found]


def gives_binary(query: Query, position: int, tables: Tables) -> bool:
    parts = [query] if isinstance(query, Block) else query.parts
    return any(is_binary(block.outputs[position][1], tables) for block in parts)


def is_binary(value: Value, tables: Tables) -> bool:
    if value.kind != "text":
        return False
    if value.op == "subquery":
        return gives_binary(value.detail, 0, tables)
    if value.op != "column":
        return any(is_binary(arg, tables) for arg in value.args)
    table, name = value.detail
    source = table.source
    if isinstance(source, Read):
        return not tables[source].column(name).rules.ignores_case
    if isinstance(source, Named):
        # The first part of a recursive CTE settles its types.
        source = next(blocks(source.query)) if source.recursive else source.query
    return gives_binary(source, [each.name for each in source.columns].index(name), tables)
