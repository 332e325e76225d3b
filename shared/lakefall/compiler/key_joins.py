"""Makes a join on `_sk` see every version.

A table's plain name holds one version of each key, but a foreign key may point at any. So where
a condition equates a table's `_sk` with a column of another, that one use of the table reads all
its versions, whatever CTEs, derived tables and models lie between.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Literal

from lakefall.compiler import catalog
from lakefall.compiler.bound import Read
from lakefall.compiler.rewriting import Sources, with_sources
from lakefall.compiler.semantics.conversion import literal
from lakefall.compiler.tree import (
    CONDITION,
    Block,
    Combined,
    Named,
    Problem,
    Query,
    Table,
    Value,
    blocks,
    is_volatile,
    parts_of,
    sources,
)
from lakefall.settings.project import Project

# What a stored column is to a join: the `_sk` of a table that is read by its plain name, joined
# on `_sk` or read by `history.`, a copy of `_sk` in a staging table, or anything else.
_Role = Literal["plain", "versions", "history", "staged", "pointer"]
# These compute a number from keys, and so pass none on.
_TOTALS = ("count", "sum", "statistic")


@dataclass(frozen=True)
class _Origin:
    """A stored column that a value passes on. `path` is the tables that lead to it."""

    read: Read
    role: _Role
    path: tuple[Table, ...] = ()


@dataclass(frozen=True)
class _Match:
    """`value` must equal `other`, unless one of the conditions in `unless` holds."""

    value: Value
    other: Value
    unless: tuple[Value, ...] = ()


@dataclass
class KeyJoins:
    """`query_of` gives a view's or table's query, and `taken_in` the same as a CTE.

    A `dated` query is evaluated date by date.
    """

    project: Project
    dated: bool
    query_of: Callable[[Read], Query]
    taken_in: Callable[[Read], Named]
    _copies: dict[tuple[Named, int], Named] = field(default_factory=dict)

    def resolve(self, query: Query) -> Query:
        """Also resolves the query's CTEs, in place."""
        for cte in (each for each in sources(query) if isinstance(each, Named)):
            cte.query = self._resolved(cte.query)
        return self._resolved(query)

    def _resolved(self, query: Query) -> Query:
        """One join at a time, because a table that gains versions may be joined to another."""
        while match := next(filter(self._lacks_versions, _matches(query)), None):
            query = with_sources(query, self._every_version(match.value))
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
            if not any(each in match.value.walk() for each in _columns(condition)):
                raise _unclear(keys[0].read, "is joined on `_sk` OR on something else")
        return True

    def _origins(self, value: Value, path: tuple[Table, ...] = ()) -> Iterator[_Origin]:
        for each in _passed_on(value):
            if each.op == "subquery":
                yield from self._output_origins(each.detail, 0, path)
                continue
            table, name = each.detail
            inner = self._inside(table)
            if inner is None and isinstance(table.source, Read):
                yield _Origin(table.source, self._role(table.source, name), (*path, table))
            elif inner is not None and table not in path:
                yield from self._output_origins(inner, _position(inner, name), (*path, table))

    def _output_origins(
        self, query: Query, position: int, path: tuple[Table, ...]
    ) -> Iterator[_Origin]:
        for block in parts_of(query):
            yield from self._origins(block.outputs[position][1], path)

    def _inside(self, table: Table) -> Query | None:
        """The query that a table's rows come from, unless they are rows with a past."""
        source = table.source
        if isinstance(source, Read):
            kind = catalog.kind_of(catalog.settings_of(self.project, source))
            return self.query_of(source) if kind in ("view", "table") else None
        return source.query if isinstance(source, Named) else source

    def _role(self, read: Read, column: str) -> _Role:
        settings = catalog.settings_of(self.project, read)
        kind = catalog.kind_of(settings)
        if kind == "fact" or column != catalog.surrogate_key(settings).name:
            return "pointer"
        if kind == "staging":
            return "staged"
        if not (self.dated or catalog.keeps_past(settings)):
            return "history"  # Its plain name holds the only version that there is.
        return read.view if read.view in ("plain", "versions") else "history"

    def _every_version(self, value: Value) -> Sources:
        """What tables must read for the value to pass on the `_sk` of every version."""
        found: dict[Table, Read | Named | Query] = {}
        for each in _passed_on(value):
            if not (key := self._plain_key(each)):
                continue
            if each.op == "subquery":
                raise _unclear(key, "is joined on one `_sk` that a subquery picks")
            table, name = each.detail
            source, inner = table.source, self._inside(table)
            if inner is None:
                found[table] = replace(key, view="versions")
            elif isinstance(source, Read | Named):
                found[table] = self._copy(source, _position(inner, name), key)
            else:
                found |= self._through(inner, _position(inner, name))
        return found

    def _plain_key(self, value: Value) -> Read | None:
        return next((each.read for each in self._origins(value) if each.role == "plain"), None)

    def _copy(self, source: Read | Named, position: int, key: Read) -> Named:
        """Other uses of the CTE or model keep its meaning."""
        cte = self.taken_in(source) if isinstance(source, Read) else source
        if cte.recursive:
            raise _unclear(key, f"passes `_sk` to a join through the recursive {cte.name!r}")
        if isinstance(source, Read) and is_volatile(cte.query):
            raise _unclear(key, f"passes `_sk` through {cte.name!r}, which differs at each build")
        if (cte, position) not in self._copies:
            query = with_sources(cte.query, self._through(cte.query, position))
            self._copies[cte, position] = Named(cte.name, self._resolved(query), cte.model)
        return self._copies[cte, position]

    def _through(self, query: Query, position: int) -> Sources:
        found: dict[Table, Read | Named | Query] = {}
        for block in parts_of(query):
            value = block.outputs[position][1]
            if (key := self._plain_key(value)) and _compares_rows(block, value):
                raise _unclear(key, "passes `_sk` to a join through TOP, a window, MIN or MAX")
            found |= self._every_version(value)
        return found


def _unclear(read: Read, how: str) -> Problem:
    return Problem(
        f"{read.name!r} {how}, so it is unclear which versions the join should see; join the "
        "dimension or entity itself on `_sk` alone, and match the rest on its business key"
    )


def _matches(query: Query) -> Iterator[_Match]:
    """The equalities that choose rows, anywhere short of CTEs, each both ways round."""
    for match in _equalities(query):
        yield match
        yield replace(match, value=match.other, other=match.value)


def _equalities(query: Query) -> Iterator[_Match]:
    queries: list[object] = [query]
    for block in blocks(query):
        queries += [join.table.source for join in block.all_joins]
        for condition in block.conditions:
            yield from _required(condition)
        for value in block.values():
            queries.append(value.detail)
            if value.op == "in_query":
                yield _Match(value.args[0], value.detail.outputs[0][1])
    for each in queries:
        if isinstance(each, Combined) and each.operator != "UNION ALL":
            left, right = (Table("", part.columns, part) for part in each.parts)
            for (_, a), (_, b) in zip(left.outputs, right.outputs, strict=True):
                yield _Match(a, b)


def _required(condition: Value, unless: tuple[Value, ...] = ()) -> Iterator[_Match]:
    args = condition.args
    if condition.op in ("and", "or"):
        for arg in args:
            others = [each for each in args if condition.op == "or" and each is not arg]
            yield from _required(arg, (*unless, *others))
    elif _is_flag_test(condition):
        yield from _required(args[0].args[0], unless)
    elif condition.op in ("=", "same_text", "in"):
        yield from (_Match(args[0], other, unless) for other in args[1:])


def _is_flag_test(condition: Value) -> bool:
    """Whether it is `CASE WHEN ... THEN 1 ELSE 0 END = 1`, as IS NOT DISTINCT FROM is read."""
    if condition.op != "=" or condition.args[0].op != "case":
        return False
    numbers = [*condition.args[0].args[1:], condition.args[1]]
    bare = [each.args[0] if each.op == "cast" else each for each in numbers]
    return bare == [literal(1), literal(0), literal(1)]


def _passed_on(value: Value) -> Iterable[Value]:
    """The columns and subqueries whose values this one may be."""
    if value.op in ("column", "subquery"):
        return [value]
    if value.op in _TOTALS or value.type == CONDITION:
        return []
    args = value.args[:1] if value.op == "over" else value.args
    return dict.fromkeys(each for arg in args for each in _passed_on(arg))


def _columns(value: Value) -> Iterator[Value]:
    return (each for each in value.walk_all() if each.op == "column")


def _position(query: Query, name: str) -> int:
    return [column.name for column in query.columns].index(name)


def _compares_rows(block: Block, key: Value) -> bool:
    """Whether more versions would change the rows of those that the block has."""
    windows = (each for each in block.values() if each.op == "over")
    return (
        block.is_paged
        or any(each.op in ("min", "max") for each in key.walk())
        or any(not set(_columns(key)) <= set(window.args[1].args) for window in windows)
    )
