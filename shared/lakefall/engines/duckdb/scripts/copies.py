"""The columns of the table that SELECT INTO makes."""

from dataclasses import replace

from lakefall.compiler.bound import Read
from lakefall.compiler.tree import UNTYPED, Block, Query
from lakefall.core.columns import INT
from lakefall.engines.duckdb.scripts.collations import Tables, gives_binary
from lakefall.engines.duckdb.scripts.columns import Declared, of_type


def columns_for(query: Query, tables: Tables) -> list[Declared]:
    """A copied column keeps its type, and out of one table its NOT NULL and IDENTITY."""
    columns = [
        of_type(column.name, INT if column.type == UNTYPED else column.type).with_rules(
            ignores_case=column.type.kind == "text" and not gives_binary(query, position, tables)
        )
        for position, column in enumerate(query.columns)
    ]
    if not isinstance(query, Block):
        return columns
    values = [value for _, value in query.outputs]
    for position, (name, value) in enumerate(query.outputs):
        if value.op == "column" and isinstance(read := value.detail[0].source, Read):
            copied = replace(tables[read].column(value.detail[1]), name=name)
            if len(query.joins) > 1 or query.group or values.count(value) > 1:
                copied = replace(copied.with_rules(identity=None), not_null=False)
            columns[position] = copied
    return columns
