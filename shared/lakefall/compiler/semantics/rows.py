"""Operations on whole results. Those that compare rows tell text apart exactly."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from lakefall.compiler.semantics.conversion import common_type, convert, fit, literal, typed
from lakefall.compiler.semantics.operators import collated, comparable, exact, sort_key, varies
from lakefall.compiler.tree import (
    CONDITION,
    NULL,
    UNTYPED,
    Block,
    Combined,
    Join,
    Named,
    Outputs,
    Problem,
    Query,
    Table,
    Value,
)
from lakefall.core.columns import INT, TEXT, Column, ColumnType


def finished(outputs: Iterable[tuple[str, Value]]) -> Outputs:
    """Outputs that act as a table's columns do, whatever they were made of."""
    return tuple((name, collated(typed(value))) for name, value in outputs)


def named(query: Query) -> Query:
    """The query with a name of its own for each output, as a derived table needs."""
    names = [column.name.lower() for column in query.columns]
    if all(names) and len(set(names)) == len(names):
        return query
    return renamed(query, [f"column_{n}" for n in range(1, len(names) + 1)])


def renamed(query: Query, names: Sequence[str]) -> Query:
    if len(names) != len(query.columns):
        raise Problem(f"{len(names)} names are given for {len(query.columns)} columns")
    if isinstance(query, Combined):
        return replace(query, parts=tuple(_with_names(part, names) for part in query.parts))
    return _with_names(query, names)


def _with_names(block: Block, names: Sequence[str]) -> Block:
    return replace(block, outputs=tuple(zip(names, (v for _, v in block.outputs), strict=True)))


def as_table(query: Query, names: Sequence[str] = ()) -> Query:
    """Check that each column has a name of its own, after giving them any `names`."""
    query = renamed(query, names) if names else query
    seen: set[str] = set()
    for position, column in enumerate(query.columns, 1):
        if not column.name:
            raise Problem(f"column {position} has no name; give it one with AS")
        if column.name.lower() in seen:
            raise Problem(f"two columns are named {column.name!r}; rename one with AS")
        seen.add(column.name.lower())
    return query


def wrapped(query: Query) -> Block:
    """SELECT * FROM (query)."""
    inner = named(query)
    table = Table("result", inner.columns, inner)
    outputs = zip(query.columns, table.outputs, strict=True)
    return Block(tuple((c.name, value) for c, (_, value) in outputs), (Join("from", table),))


def reshaped(query: Query, change: Callable[[Outputs], Iterable[tuple[str, Value]]]) -> Block:
    """The same rows with other outputs."""
    block = query if isinstance(query, Block) and not query.distinct else wrapped(query)
    return replace(block, outputs=finished(change(block.outputs)))


def grouping(keys: Iterable[Value]) -> tuple[Value, ...]:
    """Each key as it is selected, and as it is compared."""
    found: list[Value] = []
    for key in filter(varies, keys):
        found += [*key.args, key] if key.op == "collate" else [key]
        found += [exact(key)] if key.kind == "text" else []
    return tuple(found)


def distinct(query: Query) -> Block:
    if any(column.type.kind == "text" for column in query.columns):
        block = wrapped(query)
        return replace(block, group=grouping(value for _, value in block.outputs))
    return replace(_simple(query), distinct=True)


def _simple(query: Query) -> Block:
    return query if isinstance(query, Block) and not query.is_paged else wrapped(query)


def paged(block: Block, order: Sequence[Value], limit: int | None, offset: int | None) -> Block:
    """Rows that tie in `order` are taken in the order of their outputs, so engines agree."""
    keys: dict[Value, Value] = {}
    for key in (*order, *(sort_key(value) for _, value in block.outputs)):
        if varies(key):
            keys.setdefault(key.args[0], key)
    fallback = (Value("any_order", UNTYPED),)
    return replace(block, order=tuple(keys.values()) or fallback, limit=limit, offset=offset)


def combine(operator: str, queries: Sequence[Query]) -> Query:
    """`operator` is UNION ALL, UNION, EXCEPT or INTERSECT."""
    if operator == "UNION":
        return distinct(combine("UNION ALL", queries))
    if len({len(query.columns) for query in queries}) > 1:
        counts = " and ".join(str(len(query.columns)) for query in queries)
        raise Problem(f"the parts of {operator} have {counts} columns")
    parts = [part for query in queries for part in _parts(query, operator)]
    rows = [[value for _, value in part.outputs] for part in parts]
    types = [common_type(values) for values in zip(*rows, strict=True)]

    def converted(outputs: Outputs) -> Iterable[tuple[str, Value]]:
        pairs = zip(outputs, types, strict=True)
        return ((name, fit(value, to, name)) for (name, value), to in pairs)

    def with_exact(outputs: Outputs) -> Iterable[tuple[str, Value]]:
        texts = [exact(value) for _, value in outputs if value.kind == "text"]
        return (*outputs, *((f"_exact_{n}", text) for n, text in enumerate(texts, 1)))

    names = [column.name for column in parts[0].columns]
    parts = [_with_names(reshaped(part, converted), names) for part in parts]
    if operator == "UNION ALL" or not any(to.kind == "text" for to in types):
        return Combined(operator, tuple(parts))
    widened = Combined(operator, tuple(reshaped(part, with_exact) for part in parts))
    return reshaped(widened, lambda outputs: outputs[: len(types)])


def _parts(query: Query, operator: str) -> tuple[Block, ...]:
    if isinstance(query, Combined) and query.operator == operator == "UNION ALL":
        return query.parts
    return (_simple(query),)


def anchor(query: Query) -> Block:
    """The start of a recursive CTE, in types that leave room for what is added to it."""
    types = [{"text": TEXT, "null": INT}.get(c.type.kind, c.type) for c in query.columns]
    return reshaped(_simple(query), lambda outputs: cast_to(outputs, types))


def recurse(cte: Named, step: Query) -> None:
    """Add the recursive part to a CTE that holds its anchor."""
    joins = step.all_joins if isinstance(step, Block) else ()
    own = [join.table for join in joins if join.table.source is cte]
    if not isinstance(step, Block) or len(own) != 1 or step.group or step.distinct or step.order:
        raise Problem(f"{cte.name!r} must join itself once, with no DISTINCT, GROUP BY or TOP")
    if len(step.columns) != len(cte.columns):
        raise Problem(f"the parts of {cte.name!r} differ in their number of columns")
    types = [column.type for column in cte.columns]
    deeper = Value("deeper", INT, (own[0].value(Column("_depth", INT)),))
    names = [*(column.name for column in cte.columns), "_depth"]
    parts = (
        reshaped(cte.query, lambda outputs: (*outputs, ("_depth", literal(0)))),
        reshaped(step, lambda outputs: (*cast_to(outputs, types), ("_depth", deeper))),
    )
    cte.query, cte.recursive = renamed(Combined("UNION ALL", parts), names), True


def cast_to(outputs: Outputs, types: Sequence[ColumnType]) -> Iterable[tuple[str, Value]]:
    for (name, value), to in zip(outputs, types, strict=True):
        yield name, Value("cast", to, (convert(value, to),))


def _only_column(query: Query) -> Block:
    if not query.columns:
        return Block((("unknown", NULL),))
    if len(query.columns) != 1:
        raise Problem(f"this subquery must give one column, not {len(query.columns)}")
    return query if isinstance(query, Block) else wrapped(query)


def scalar_query(query: Query) -> Value:
    block = _only_column(named(query))
    to = block.columns[0].type
    return NULL if to == UNTYPED else Value("subquery", to, detail=block)


def in_query(value: Value, query: Query) -> Value:
    block = _only_column(named(query))
    value, option = comparable((value, block.outputs[0][1]))
    block = reshaped(block, lambda old: [(old[0][0], exact(convert(old[0][1], option.type)))])
    return Value("in_query", CONDITION, (exact(value),), block)
