"""Writes a query or value as one engine's SQL."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import count
from math import isinf

from lakefall.compiler import tree
from lakefall.compiler.bound import Read, Select, TableSql
from lakefall.compiler.lowering.common import Lowering
from lakefall.compiler.tree import Aggregation, Block, Cte, Query, SortKey, Value, Windowed
from lakefall.compiler.tree.operations import EXTREMES, AggFn, SubqueryFn


def write_value(value: Value, lowering: Lowering) -> str:
    return _SqlWriter(lowering).value(value)


def write_query(query: Query, lowering: Lowering, table_sql: TableSql) -> Select:
    writer, query = _SqlWriter(lowering), lowering.adapt(query)
    ctes = []
    for each in tree.sources(query):
        if isinstance(each, Read):
            # A placeholder keeps the caller's SQL from being indented with ours.
            writer.names[each] = f"\0{len(writer.names)}\0"
        else:
            writer.name(each)
            ctes.append(each)
    word = lowering.with_recursive if any(cte.recursive for cte in ctes) else "WITH"
    clause = ",\n".join(f"{writer.names[cte]} AS {writer.nested(cte.query)}" for cte in ctes)
    texts = [clause and f"{word} {clause}", writer.query(query)]
    for each, placeholder in writer.names.items():
        if isinstance(each, Read):
            table = table_sql(each)
            texts = [text.replace(placeholder, table) for text in texts]
    return Select(*texts)


def _indented(text: str) -> str:
    return "    " + text.replace("\n", "\n    ")


def _clause(word: str, entries: Iterable[str]) -> str:
    listed = ", ".join(dict.fromkeys(entries))
    return listed and f"{word} {listed}"


def _bound(offset: float) -> str:
    distance = "UNBOUNDED" if isinf(offset) else abs(offset)
    return f"{distance} {'PRECEDING' if offset < 0 else 'FOLLOWING'}" if offset else "CURRENT ROW"


@dataclass
class _SqlWriter:
    lowering: Lowering
    names: dict[Read | Cte, str] = field(default_factory=dict)

    def name(self, cte: Cte) -> None:
        taken = {name.lower() for name in self.names.values()}
        options = (self.lowering.quote(f"{cte.name}_{n}" if n > 1 else cte.name) for n in count(1))
        self.names[cte] = next(name for name in options if name.lower() not in taken)

    def value(self, value: Value) -> str:
        lowering = self.lowering
        match value:
            case tree.Constant():
                return lowering.constant(value)
            case tree.ColumnRef():
                return ".".join(map(lowering.quote, filter(None, (value.table.alias, value.name))))
            case tree.PartCall():
                return lowering.part_call(value, self._args(value))
            case tree.PatternCall():
                return lowering.pattern_call(value, *self._args(value))
        form, args = lowering.forms[value.op], self._args(value)
        if isinstance(form, str):
            sql = form.format(*args, all=", ".join(args), type=lowering.type_name(value.type))
        else:
            sql = form(value, args)
        if isinstance(value, Windowed):
            sql += f" OVER ({self._window(value)})"
        return lowering.from_key(value, sql) if value.op in EXTREMES else sql

    def _args(self, value: Value) -> list[str]:
        distinct = isinstance(value, Aggregation) and value.distinct
        keys = value.op in (*EXTREMES, SubqueryFn.IN) or (distinct and value.op is AggFn.COUNT)
        args = list(map(self._key if keys else self.value, value.args))
        if distinct:
            args[0] = f"DISTINCT {args[0]}"
        if isinstance(value, Aggregation) and value.order:
            args.append(self._order(value.order))
        if isinstance(value, tree.Subquery):
            args.append(self.nested(value.query, keys))
        return args

    def _key(self, value: Value) -> str:
        return self.lowering.key(value, self.value(value))

    def _order(self, keys: Iterable[SortKey]) -> str:
        directions = self.lowering.directions
        return _clause("ORDER BY", (self._key(k.value) + directions[k.descending] for k in keys))

    def _window(self, window: Windowed) -> str:
        partition = _clause("PARTITION BY", map(self._key, window.partition))
        clauses = [partition, self._order(window.order)]
        if frame := window.frame:
            clauses.append(f"{frame.unit} BETWEEN {_bound(frame.start)} AND {_bound(frame.end)}")
        return " ".join(filter(None, clauses))

    def nested(self, query: Query, as_keys: bool = False) -> str:
        return f"(\n{_indented(self.query(query, as_keys))}\n)"

    def query(self, query: Query, as_keys: bool = False) -> str:
        if isinstance(query, Block):
            return "\n".join(filter(None, self._clauses(query, as_keys)))
        return f"\n{query.operator}\n".join(self.query(part, as_keys) for part in query.parts)

    def _clauses(self, block: Block, as_keys: bool) -> Iterable[str]:
        lowering, output = self.lowering, self._key if as_keys else self.value
        top, paging = lowering.paging(block.limit, block.offset)
        yield ("SELECT DISTINCT" if block.distinct else "SELECT") + top
        yield _indented(",\n".join(f"{output(v)} AS {lowering.quote(n)}" for n, v in block.outputs))
        yield from map(self._join, block.joins)
        yield f"WHERE {self.value(block.where)}" if block.where else ""
        keys = (sql for key in block.group for sql in lowering.group_keys(key, self.value))
        yield _clause("GROUP BY", keys)
        yield f"HAVING {self.value(block.having)}" if block.having else ""
        yield self._order(block.order)
        yield paging

    def _join(self, join: tree.Joined) -> str:
        source = join.table.source
        assert source is not None
        table = self.nested(source) if isinstance(source, Query) else self.names[source]
        aliased = f"{table} AS {self.lowering.quote(join.table.alias)}"
        if join.nested:
            aliased = f"({' '.join([aliased, *map(self._join, join.nested)])})"
        on = f" ON {self.value(join.on)}" if join.on else ""
        return self.lowering.joins[join.how].format(aliased) + on
