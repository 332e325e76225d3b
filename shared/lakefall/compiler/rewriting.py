"""Copies of a query in which some tables read something else."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from lakefall.compiler.bound import Read
from lakefall.compiler.tree import SUBQUERIES, Block, Combined, Join, Named, Query, Table, Value

Sources = Mapping[Table, Read | Named | Query]


def with_sources(query: Query, sources: Sources) -> Query:
    """`sources` may name tables at any depth, short of those in CTEs."""
    return _Copy(sources).query(query)


def block_with_sources(block: Block, sources: Sources) -> Block:
    return _Copy(sources).block(block)


@dataclass
class _Copy:
    sources: Sources
    # The copy of each table met so far, for the columns that refer to it.
    tables: dict[Table, Table] = field(default_factory=dict)

    def query(self, query: Query) -> Query:
        if isinstance(query, Combined):
            return replace(query, parts=tuple(map(self.block, query.parts)))
        return self.block(query)

    def block(self, block: Block) -> Block:
        for table in (join.table for join in block.all_joins):
            source = self.sources.get(table, table.source)
            copied = self.query(source) if isinstance(source, Query) else source
            self.tables[table] = replace(table, source=copied)
        return replace(
            block,
            outputs=tuple((name, self.value(value)) for name, value in block.outputs),
            joins=tuple(map(self.join, block.joins)),
            where=block.where and self.value(block.where),
            group=tuple(map(self.value, block.group)),
            having=block.having and self.value(block.having),
            order=tuple(map(self.value, block.order)),
        )

    def join(self, join: Join) -> Join:
        on, nested = join.on and self.value(join.on), tuple(map(self.join, join.nested))
        return Join(join.how, self.tables[join.table], on, nested)

    def value(self, value: Value) -> Value:
        if value.op == "column":
            table, name = value.detail
            return replace(value, detail=(self.tables.get(table, table), name))
        detail = self.query(value.detail) if value.op in SUBQUERIES else value.detail
        return replace(value, args=tuple(map(self.value, value.args)), detail=detail)
