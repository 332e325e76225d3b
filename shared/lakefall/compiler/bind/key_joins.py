"""Makes a join on `_sk` see every version.

A table's plain name holds one version of each key, but a foreign key may point at any. So where
a condition equates a table's `_sk` with a column of another, that one use of the table reads all
its versions, whatever CTEs, derived tables and models lie between.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Literal

from lakefall.compiler import catalog, tree
from lakefall.compiler.bound import Read
from lakefall.compiler.semantics.conversion import literal
from lakefall.compiler.tree import BadSql, Block, ColumnRef, Cte, FromItem, Query, Subquery, Value
from lakefall.compiler.tree.operations import EXTREMES, AggFn, Fn, SubqueryFn
from lakefall.compiler.tree.rewriting import Redirect, Sources
from lakefall.settings.project import Project

# What a stored column is to a join. The first three are the `_sk` of a table that is read by that
# view, `staged` is a copy of an `_sk` in a staging table, and `pointer` is any other column.
_Role = Literal["plain", "versions", "history", "staged", "pointer"]
# These aggregates compute a number from keys, and so pass no key on.
_TOTALS = set(AggFn) - {*EXTREMES, AggFn.STRING_AGG}


@dataclass(frozen=True)
class _StoredColumn:
    """A stored column that a value passes on. `path` is the tables that lead to it."""

    read: Read
    role: _Role
    path: tuple[FromItem, ...] = ()


@dataclass(frozen=True)
class _Match:
    """An equality that chooses rows. In `a = b OR c`, `c` is among `unless`."""

    value: Value
    other: Value
    unless: tuple[Value, ...] = ()


@dataclass
class KeyJoins:
    """Resolves the joins of one query, which is `dated` if it is evaluated date by date.

    `query_of` gives a view's or table's query, and `as_cte` the same as a CTE.
    """

    project: Project
    dated: bool
    query_of: Callable[[Read], Query]
    as_cte: Callable[[Read], Cte]
    _copies: dict[tuple[Cte, int], Cte] = field(default_factory=dict)

    def resolve(self, query: Query) -> Query:
        """The query with its joins resolved. Its CTEs are resolved in place."""
        for cte in (each for each in tree.sources(query) if isinstance(each, Cte)):
            cte.query = self._resolved(cte.query)
        return self._resolved(query)

    def _resolved(self, query: Query) -> Query:
        """Resolve one join and start again, as a table that gains versions may join another."""
        for match in _equalities(query):
            for each in (match, _Match(match.other, match.value, match.unless)):
                if self._lacks_versions(each):
                    return self._resolved(Redirect(self._every_version(each.value)).query(query))
        return query

    def _lacks_versions(self, match: _Match) -> bool:
        own = list(self._origins(match.value))
        keys = [origin for origin in own if origin.role in ("plain", "staged")]
        if not keys:
            return False
        # A key that is matched with another column of its own row joins nothing.
        rows = {key.path for key in keys}
        others = {each.role for each in self._origins(match.other) if each.path not in rows}
        if all(key.role == "staged" for key in keys):
            if "pointer" in others:
                raise _unclear(keys[0].read, "holds the `_sk` of some versions only")
            return False
        chained = "versions" in others and len(keys) == len(own)
        if others.isdisjoint(("pointer", "staged")) and not chained:
            return False
        for condition in match.unless:
            if not _columns(condition).intersection(tree.walk(match.value)):
                raise _unclear(keys[0].read, "is joined on `_sk` OR on something else")
        return True

    def _origins(self, value: Value, path: tuple[FromItem, ...] = ()) -> Iterator[_StoredColumn]:
        for each in _passed_on(value):
            if isinstance(each, Subquery):
                yield from self._origins(tree.values_at(each.query, 0)[0], path)
                continue
            table, inner = each.table, self._inside(each.table)
            if inner is None and isinstance(table.source, Read):
                yield _StoredColumn(
                    table.source, self._role(table.source, each.name), (*path, table)
                )
            elif inner is not None and table not in path:
                for output in tree.values_at(inner, tree.position_of(inner, each.name)):
                    yield from self._origins(output, (*path, table))

    def _inside(self, table: FromItem) -> Query | None:
        """The query behind a derived table, a CTE, or a model of the kind `view` or `table`."""
        source = table.source
        if isinstance(source, Read):
            kind = catalog.settings_of(self.project, source).kind
            return self.query_of(source) if kind in ("view", "table") else None
        return source.query if isinstance(source, Cte) else source

    def _role(self, read: Read, column: str) -> _Role:
        settings = catalog.settings_of(self.project, read)
        if settings.kind == "fact" or column != catalog.surrogate_key(settings).name:
            return "pointer"
        if settings.kind == "staging":
            return "staged"
        if not (self.dated or catalog.keeps_past(settings)):
            return "history"  # Its plain name holds the only version that there is.
        return read.view if read.view in ("plain", "versions") else "history"

    def _every_version(self, value: Value) -> Sources:
        """What tables must read for the value to pass on the `_sk` of every version."""
        found: Sources = {}
        for each in _passed_on(value):
            if not (key := self._plain_key(each)):
                continue
            if isinstance(each, Subquery):
                raise _unclear(key, "is joined on one `_sk` that a subquery picks")
            table, inner = each.table, self._inside(each.table)
            if inner is None:
                found[table] = replace(key, view="versions")
            elif isinstance(table.source, Read | Cte):
                found[table] = self._copy(table.source, tree.position_of(inner, each.name), key)
            else:
                found |= self._through(inner, tree.position_of(inner, each.name))
        return found

    def _plain_key(self, value: Value) -> Read | None:
        return next((each.read for each in self._origins(value) if each.role == "plain"), None)

    def _copy(self, source: Read | Cte, position: int, key: Read) -> Cte:
        """A copy of the CTE or model that sees every version. Its other uses stay as they are."""
        cte = self.as_cte(source) if isinstance(source, Read) else source
        if cte.recursive:
            raise _unclear(key, f"passes `_sk` to a join through the recursive {cte.name!r}")
        if isinstance(source, Read) and tree.is_volatile(cte.query):
            raise _unclear(key, f"passes `_sk` through {cte.name!r}, which differs at each build")
        if (cte, position) not in self._copies:
            query = Redirect(self._through(cte.query, position)).query(cte.query)
            self._copies[cte, position] = Cte(cte.name, self._resolved(query), cte.model)
        return self._copies[cte, position]

    def _through(self, query: Query, position: int) -> Sources:
        found: Sources = {}
        for block in query.parts:
            value = block.selected[position]
            if (key := self._plain_key(value)) and _compares_rows(block, value):
                raise _unclear(key, "passes `_sk` to a join through TOP, a window, MIN or MAX")
            found |= self._every_version(value)
        return found


def _unclear(read: Read, how: str) -> BadSql:
    return BadSql(
        f"{read.name!r} {how}, so it is unclear which versions the join should see; join the "
        "dimension or entity itself on `_sk` alone, and match the rest on its business key"
    )


def _equalities(query: Query) -> Iterator[_Match]:
    """The equalities that choose rows, anywhere short of CTEs."""
    queries = [query]
    for block in tree.blocks(query):
        queries += tree.nested_queries(block)
        for condition in block.conditions:
            yield from _required(condition)
        for test in tree.nodes(Subquery, *block.expressions):
            if test.op is SubqueryFn.IN:
                yield _Match(test.args[0], tree.values_at(test.query, 0)[0])
    for each in queries:
        if isinstance(each, tree.Combined) and each.operator != "UNION ALL":
            left, right = (FromItem("", part.columns, part) for part in each.parts)
            for (_, a), (_, b) in zip(left.outputs, right.outputs, strict=True):
                yield _Match(a, b)


def _required(condition: Value, unless: tuple[Value, ...] = ()) -> Iterator[_Match]:
    args = condition.args
    if condition.op in (Fn.AND, Fn.OR):
        for arg in args:
            others = [each for each in args if condition.op is Fn.OR and each is not arg]
            yield from _required(arg, (*unless, *others))
    elif _is_flag_test(condition):
        yield from _required(args[0].args[0], unless)
    elif condition.op in ("=", Fn.IN):
        yield from (_Match(args[0], other, unless) for other in args[1:])


def _is_flag_test(condition: Value) -> bool:
    """Whether it is `CASE WHEN ... THEN 1 ELSE 0 END = 1`, as IS NOT DISTINCT FROM is read."""
    if condition.op != "=" or condition.args[0].op is not Fn.CASE:
        return False
    numbers = [*condition.args[0].args[1:], condition.args[1]]
    bare = [each.args[0] if each.op is Fn.CAST else each for each in numbers]
    return bare == [literal(1), literal(0), literal(1)]


def _passed_on(value: Value) -> Iterable[ColumnRef | Subquery]:
    """The columns and subqueries whose values this one may be."""
    if value.op in _TOTALS or value.type == tree.CONDITION:
        return []
    if isinstance(value, ColumnRef | Subquery):
        return [value]
    return dict.fromkeys(each for arg in value.args for each in _passed_on(arg))


def _columns(value: Value) -> set[ColumnRef]:
    return {each for each in tree.walk(value, subqueries=True) if isinstance(each, ColumnRef)}


def _compares_rows(block: Block, key: Value) -> bool:
    """Whether more versions would change the block's other rows, as with TOP, MIN or RANK."""
    windows = tree.nodes(tree.Windowed, *block.expressions)
    return (
        bool(block.order)
        or any(each.op in (AggFn.MIN, AggFn.MAX) for each in tree.walk(key))
        or any(not _columns(key).issubset(window.partition) for window in windows)
    )
