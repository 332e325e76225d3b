"""Makes each row of a fact say which change of a feed it comes from, so that the newest can win.

A feed is an entity with `effective_at`. For each one whose `delta.` or `deleted.` rows become the
fact's, every SELECT on the way gains two outputs: a digest of the entity's key, and the change's
time. One more, `CHANGE_ORDER`, is NULL for a row that does not come from changes alone.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce

from lakefall.compiler import tree
from lakefall.compiler.bound import Read
from lakefall.compiler.semantics import rows
from lakefall.compiler.semantics.conversion import literal
from lakefall.compiler.semantics.functions import coalesce
from lakefall.compiler.semantics.operators import choose, compare, logic, varies
from lakefall.compiler.tree import NULL, Block, Combined, Cte, Query, RowSource, Value
from lakefall.compiler.tree.operations import AggFn, Fn
from lakefall.compiler.tree.rewriting import Redirect
from lakefall.core.columns import INT
from lakefall.core.tables import CHANGE_KEY, CHANGE_ORDER, CHANGE_TIME, change_columns

_ROWS = tree.Aggregation(AggFn.COUNT_ROWS, INT)


@dataclass(frozen=True)
class _Mark:
    key: Value = NULL
    time: Value = NULL


@dataclass(frozen=True)
class _Marks:
    """What a row comes from: a change of each feed, and its place among rows that tie in those."""

    changes: Sequence[_Mark]
    order: Value = NULL


def with_changes(query: Query, is_feed: Callable[[Read], bool]) -> tuple[Query, list[Read]]:
    """The query with the added outputs, and the feeds that those are about."""
    reads = {read for read in _row_sources(query, set()) if is_feed(read)}
    feeds = sorted({replace(read, view="plain") for read in reads})
    return _Marking(reads, feeds).query(query, leads=True) if reads else query, feeds


def _row_sources(source: RowSource, seen: set[Cte]) -> Iterator[Read]:
    """The `delta.` and `deleted.` names whose rows become the source's, not merely choose them."""
    if isinstance(source, Read):
        if source.view in ("delta", "deleted"):
            yield source
    elif isinstance(source, Cte):
        if source not in seen:
            seen.add(source)
            yield from _row_sources(source.query, seen)
    elif source:
        filtered = isinstance(source, Combined) and source.operator == "EXCEPT"
        for block in source.parts[:1] if filtered else source.parts:
            for join in () if block.is_total else block.all_joins:
                yield from _row_sources(join.table.source, seen)


@dataclass
class _Marking:
    """Adds the outputs. A source `leads` unless it is joined to other changes, or is optional."""

    reads: set[Read]
    feeds: list[Read]
    _ctes: dict[tuple[Cte, bool], Cte] = field(default_factory=dict)

    def query(self, query: Query, leads: bool) -> Query:
        if isinstance(query, Block):
            return self._block(query, leads)
        if query.operator == "UNION ALL":
            return replace(query, parts=tuple(self._block(part, leads) for part in query.parts))
        return self._compared(query, leads)

    def _carries(self, source: RowSource) -> bool:
        return not self.reads.isdisjoint(_row_sources(source, set()))

    def _block(self, block: Block, leads: bool) -> Block:
        if not self._carries(block):
            return self._marked(block, _Marks([_Mark()] * len(self.feeds)))
        if block.distinct:
            return self._merged(self._block(replace(block, distinct=False), leads), block)
        joins = [join for join in block.all_joins if self._carries(join.table.source)]
        optional = any(join.how in ("right", "full") for join in block.joins)
        leads &= len(joins) == 1 and joins[0].how in ("from", "inner", "cross") and not optional
        leads &= joins[0] in block.joins
        sources = {join.table: self._source(join.table.source, leads) for join in joins}
        marks = reduce(_joined, (self._marks(join.table) for join in joins))
        marked = self._marked(block, _grouped(marks) if block.group else marks)
        return Redirect(sources).block(marked)

    def _source(self, source: RowSource, leads: bool) -> RowSource:
        if isinstance(source, Read):
            # A delete that a newer change has undone still beats older ones. It is safe to read
            # only where the newer change is there to beat it in turn.
            has_delta = replace(source, view="delta") in self.reads
            undone_too = leads and has_delta and source.view == "deleted"
            return replace(source, view="deletes") if undone_too else source
        if not isinstance(source, Cte):
            return source and self.query(source, leads)
        leads &= not source.recursive
        if (source, leads) not in self._ctes:
            cte = self._ctes[source, leads] = replace(source)
            cte.query = self.query(source.query, leads)
        return self._ctes[source, leads]

    def _marks(self, table: tree.FromItem) -> _Marks:
        if isinstance(table.source, Read):
            own = _Mark(table.value(CHANGE_KEY), table.value(CHANGE_TIME))
            read = replace(table.source, view="plain")
            return _Marks([own if feed == read else _Mark() for feed in self.feeds], own.time)
        pairs = change_columns(len(self.feeds))
        changes = [_Mark(table.value(key), table.value(time)) for key, time in pairs]
        return _Marks(changes, table.value(CHANGE_ORDER))

    def _marked(self, block: Block, marks: _Marks) -> Block:
        columns = [*(c for pair in change_columns(len(self.feeds)) for c in pair), CHANGE_ORDER]
        values = [*(v for each in marks.changes for v in (each.key, each.time)), marks.order]
        outputs = tuple(zip((column.name for column in columns), values, strict=True))
        added = rows.cast_to(outputs, [column.type for column in columns])
        return replace(block, outputs=(*block.outputs, *rows.as_columns(added)))

    def _merged(self, marked: Query, original: Query) -> Block:
        """One row for those of `marked` that agree in the columns of `original`."""
        block = rows.wrapped(marked)
        outputs = block.outputs[: len(original.columns)]
        group = tuple(value for _, value in outputs if varies(value))
        merged = Block(outputs, block.joins, group=group, having=compare(">", _ROWS, literal(0)))
        return self._marked(merged, _grouped(self._marks(block.joins[0].table)))

    def _compared(self, query: Combined, leads: bool) -> Block:
        """EXCEPT or INTERSECT, as groups, so that the added outputs are not compared."""
        left, right = query.parts
        if query.operator == "INTERSECT" and not self._carries(left):
            left, right = right, left
        # The right side only chooses rows. It gets the least order: NULL would void the left's.
        neutral = _Marks([_Mark()] * len(self.feeds), literal("0001-01-01"))
        sides = (self._block(left, leads), self._marked(right, neutral))
        numbered = tuple(
            replace(side, outputs=(*side.outputs, *rows.as_columns([("_side", literal(number))])))
            for number, side in enumerate(sides)
        )
        merged = self._merged(Combined("UNION ALL", numbered), query)
        side = merged.joins[0].table.outputs[-1][1]
        on_left = compare("=", _total(AggFn.MIN, side), literal(0))
        on_right = compare("=", _total(AggFn.MAX, side), literal(1))
        wanted = on_right if query.operator == "INTERSECT" else logic(Fn.NOT, on_right)
        return replace(merged, having=logic(Fn.AND, on_left, wanted))


def _joined(left: _Marks, right: _Marks) -> _Marks:
    """The marks of a joined row. Of two changes of one feed: the left's key, at its newest time."""

    def newer(a: _Mark, b: _Mark) -> _Mark:
        if _Mark() in (a, b):
            return b if a == _Mark() else a
        later = logic(Fn.AND, compare("=", a.key, b.key), compare(">", b.time, a.time))
        return _Mark(coalesce(a.key, b.key), choose([(later, b.time)], coalesce(a.time, b.time)))

    changes = [newer(a, b) for a, b in zip(left.changes, right.changes, strict=True)]
    return _Marks(changes, coalesce(left.order, right.order))


def _grouped(marks: _Marks) -> _Marks:
    """A group has the time of its newest change, and a key if all its changes have the same."""

    def merged(change: _Mark) -> _Mark:
        if change == _Mark():
            return change
        key, time = change.key, change.time
        all_known = compare("=", _total(AggFn.COUNT, key), _total(AggFn.COUNT, time))
        least = _total(AggFn.MIN, key)
        one = logic(Fn.AND, all_known, compare("=", least, _total(AggFn.MAX, key)))
        return _Mark(choose([(one, least)], NULL), _total(AggFn.MAX, time))

    all_changes = compare("=", _total(AggFn.COUNT, marks.order), _ROWS)
    order = choose([(all_changes, _total(AggFn.MAX, marks.order))], NULL)
    return _Marks([merged(change) for change in marks.changes], order)


def _total(op: AggFn, value: Value) -> Value:
    return tree.Aggregation(op, INT if op is AggFn.COUNT else value.type, (value,))
