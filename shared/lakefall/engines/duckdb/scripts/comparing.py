"""How T-SQL compares text. A model's SQL is written to tell all texts apart, but Azure SQL runs a
script as it stands: trailing spaces never count, and letter case counts only where a column's
collation says so. DuckDB itself heeds a column's collation when it groups and sorts."""

from dataclasses import replace

from lakefall.compiler.semantics.conversion import literal
from lakefall.compiler.tree import AGGREGATES, Block, Combined, Join, Named, Query, Value
from lakefall.engines.duckdb.scripts.collations import Tables, is_binary

# These give back the text that they compared, which keeps its spaces.
_CHOOSERS = ("min", "max", "call")
_COMPARISONS = ("same_text", "<>", "<", "<=", ">", ">=", "in", "like", "find", "find_pattern")


def compared_as_tsql(query: Query, tables: Tables) -> Query:
    return _Rewriter(tables).query(query, frozenset())


def _trimmed(value: Value) -> Value:
    return Value("rtrim", value.type, (value,)) if value.kind == "text" else value


def _lowered(value: Value) -> Value:
    if value.op == "literal":  # A pattern with brackets must stay a literal.
        return replace(value, detail=value.detail and value.detail.lower())
    return Value("case_of", value.type, (value,), "LOWER")


def _replaced_in_any_case(value: Value) -> Value:
    def call(name: str, *args: Value | str) -> Value:
        given = tuple(literal(arg) if isinstance(arg, str) else arg for arg in args)
        return Value("call", value.type, given, name)

    text, old, new = value.args
    # An empty text is found nowhere.
    pattern = call("regexp_replace", call("regexp_escape", old), "^$", r"\\b\\B")
    return call("regexp_replace", text, pattern, call("replace", new, "\\", "\\\\"), "gi")


class _Rewriter:
    """`keys` are the texts that the rows are grouped by. Any of a group's spellings will do."""

    def __init__(self, tables: Tables) -> None:
        self._tables = tables
        self._ctes: dict[Named, Named] = {}

    def query(self, query: Query, keys: frozenset[Value]) -> Query:
        if isinstance(query, Block):
            return self._block(query, keys)
        parts = [self._block(part, keys) for part in query.parts]
        if query.operator != "UNION ALL":
            parts = [
                replace(p, outputs=tuple((n, _trimmed(v)) for n, v in p.outputs)) for p in parts
            ]
        return Combined(query.operator, tuple(parts))

    def _block(self, block: Block, outer: frozenset[Value]) -> Block:
        keys = outer | {key for key in block.group if key.kind == "text"}
        return replace(
            block,
            outputs=tuple((name, self._value(value, keys)) for name, value in block.outputs),
            joins=tuple(self._join(join, outer) for join in block.joins),
            where=block.where and self._value(block.where, outer),
            group=tuple(_trimmed(self._value(key, outer)) for key in block.group),
            having=block.having and self._value(block.having, keys),
            order=tuple(self._value(key, keys) for key in block.order),
        )

    def _join(self, join: Join, keys: frozenset[Value]) -> Join:
        source = join.table.source
        if isinstance(source, Query):
            source = self.query(source, keys)
        elif isinstance(source, Named):
            source = self._cte(source)
        return replace(
            join,
            table=replace(join.table, source=source),
            on=join.on and self._value(join.on, keys),
            nested=tuple(self._join(each, keys) for each in join.nested),
        )

    def _cte(self, cte: Named) -> Named:
        if cte not in self._ctes:
            self._ctes[cte] = replace(cte)  # First, because it may read itself.
            self._ctes[cte].query = self.query(cte.query, frozenset())
        return self._ctes[cte]

    def _value(self, value: Value, keys: frozenset[Value], windowed: bool = False) -> Value:
        """A `windowed` aggregate works on the groups, and any other on the rows inside one."""
        if value in keys:
            return Value("min", value.type, (self._value(value, frozenset()),))
        if value.op in AGGREGATES and not windowed:
            keys = frozenset()
        args = [
            self._value(arg.args[0], keys)
            if value.op in _CHOOSERS and arg.op == "exact"
            else self._value(arg, keys, windowed=value.op == "over" and not position)
            for position, arg in enumerate(value.args)
        ]
        if value.op == "exact":
            return _trimmed(args[0])
        if value.op == "same_text":
            args = [_trimmed(arg) for arg in args]
        if value.op in _COMPARISONS and self._ignores_case(*value.args):
            args = [_lowered(arg) if arg.kind == "text" else arg for arg in args]
        if value.op == "call" and value.detail == "REPLACE" and self._ignores_case(*value.args):
            return _replaced_in_any_case(replace(value, args=tuple(args)))
        detail = self.query(value.detail, keys) if isinstance(value.detail, Query) else value.detail
        return replace(value, args=tuple(args), detail=detail)

    def _ignores_case(self, *operands: Value) -> bool:
        return not any(is_binary(each, self._tables) for each in operands)
