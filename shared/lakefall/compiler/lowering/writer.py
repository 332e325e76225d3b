"""Writes a bound query or value as one engine's SQL."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import count

from lakefall.compiler.bound import Read, Select, Source
from lakefall.compiler.lowering.common import Lowering
from lakefall.compiler.tree import Block, Combined, Join, Named, Query, Value, sources


def write_value(value: Value, lowering: Lowering) -> str:
    return _Writer(lowering).value(value)


def write_query(query: Query, lowering: Lowering, source: Source) -> Select:
    writer = _Writer(lowering)
    ctes = []
    for each in sources(query):
        if isinstance(each, Read):
            # A placeholder keeps the caller's SQL from being indented with ours.
            writer.names[each] = f"\0{len(writer.names)}\0"
        else:
            writer.name(each)
            ctes.append(each)
    recursive = any(cte.recursive for cte in ctes)
    clause = ",\n".join(f"{writer.names[cte]} AS {writer.nested(cte.query)}" for cte in ctes)
    texts = [clause and f"{writer.lowering.with_recursive if recursive else 'WITH'} {clause}"]
    texts.append(writer.query(query))
    for each, placeholder in writer.names.items():
        if isinstance(each, Read):
            table = source(each)
            texts = [text.replace(placeholder, table) for text in texts]
    return Select(*texts)


def _indented(text: str) -> str:
    return "    " + text.replace("\n", "\n    ")


@dataclass
class _Writer:
    lowering: Lowering
    names: dict[Read | Named, str] = field(default_factory=dict)

    def name(self, cte: Named) -> None:
        taken = {name.lower() for name in self.names.values()}
        options = (self.lowering.quote(cte.name + f"_{n}" * (n > 1)) for n in count(1))
        self.names[cte] = next(name for name in options if name.lower() not in taken)

    def value(self, value: Value) -> str:
        quote = self.lowering.quote
        if value.op == "column":
            table, name = value.detail
            return f"{quote(table.alias)}.{quote(name)}" if table.alias else quote(name)
        args = [self.value(arg) for arg in value.args]
        form = self.lowering.forms[value.op]
        if not isinstance(form, str):
            return form(value, args)
        detail = self.nested(value.detail) if isinstance(value.detail, Query) else value.detail
        to = self.lowering.type_name(value.type)
        return form.format(*args, all=", ".join(args), type=to, detail=detail)

    def nested(self, query: Query) -> str:
        return f"(\n{_indented(self.query(query))}\n)"

    def query(self, query: Query) -> str:
        if isinstance(query, Combined):
            return f"\n{query.operator}\n".join(map(self.query, query.parts))
        return "\n".join(filter(None, self._clauses(query)))

    def _clauses(self, block: Block) -> Iterable[str | None]:
        top, paging = self.lowering.paging(block.limit, block.offset)
        yield f"SELECT{' DISTINCT' * block.distinct}{top}"
        outputs = (f"{self.value(v)} AS {self.lowering.quote(name)}" for name, v in block.outputs)
        yield _indented(",\n".join(outputs))
        yield from map(self._join, block.joins)
        yield self._clause("WHERE", [block.where])
        yield self._clause("GROUP BY", block.group)
        yield self._clause("HAVING", [block.having])
        yield self._clause("ORDER BY", block.order)
        yield paging

    def _clause(self, word: str, values: Iterable[Value | None]) -> str:
        listed = ", ".join(dict.fromkeys(self.value(value) for value in values if value))
        return listed and f"{word} {listed}"

    def _join(self, join: Join) -> str:
        source = join.table.source
        assert source is not None
        table = self.nested(source) if isinstance(source, Query) else self.names[source]
        aliased = f"{table} AS {self.lowering.quote(join.table.alias)}"
        if join.nested:
            aliased = f"({' '.join([aliased, *map(self._join, join.nested)])})"
        on = f" ON {self.value(join.on)}" if join.on else ""
        return self.lowering.joins[join.how].format(aliased) + on
