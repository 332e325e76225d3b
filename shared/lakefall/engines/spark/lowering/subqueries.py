"""Leaves Spark only the subqueries that it gets right, and makes joins of the others.

Spark 3.5 refuses most correlated subqueries, and takes an IN that is unknown for false. Spark 4
refuses any subquery in the arguments of a function that takes a lambda. What is left to them is:

- a subquery that uses no outer column, as all that a SELECT gives;
- an EXISTS among the conditions of a WHERE, which has outer columns only in its own WHERE;
- an APPLY that reads no table.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from lakefall.compiler import tree
from lakefall.compiler.increments.terms import all_of, conjuncts, equal, is_lateral, is_optional
from lakefall.compiler.semantics import layers
from lakefall.compiler.semantics.conversion import as_condition, literal
from lakefall.compiler.semantics.operators import logic
from lakefall.compiler.tree import (
    CONDITION,
    NULL,
    Aggregation,
    BadSql,
    Block,
    Call,
    ColumnRef,
    Joined,
    Query,
    Subquery,
    Value,
    Windowed,
)
from lakefall.compiler.tree.operations import Fn, Native, SubqueryFn
from lakefall.compiler.tree.rewriting import Rewriter
from lakefall.core.columns import INT
from lakefall.engines.spark.lowering.layering import in_plain_layers
from lakefall.engines.spark.lowering.lookups import Lookup, keeps_right_rows, rows_around
from lakefall.engines.spark.lowering.pieces import error
from lakefall.engines.spark.lowering.scopes import (
    Names,
    changed,
    columns_in,
    outer_columns,
    with_changes,
)

_ONE: tree.Outputs = (("one", literal(1)),)
_RANDOM = (Fn.RANDOM, Fn.NEW_UUID)
_ONLY_VALUE = Native(f"if({{1}} > 1, {error('A subquery returned more than one value')}, {{0}})")


@dataclass
class Subqueries(Rewriter):
    """Works from the outside in, so a subquery's outer columns are all of the block around it."""

    names: Names

    def block(self, block: Block) -> Block:
        if _is_lone_subquery(block):
            return super().block(block)
        block = in_plain_layers(block)
        for join in block.joins[:1]:
            _refuse_random(tree.nodes(Aggregation, *block.selected), "an aggregate", join)
        where = block.where and self._as_filter(block.where)
        block = with_changes(replace(block, where=where), self._as_exists)
        # Rows that fail these are left out, whatever a subquery says of them.
        filters = [each for each in conjuncts(block.where) if _is_repeatable(each)]
        joins = self._joins(block.joins, filters, block)
        added: list[Joined] = []
        joined = partial(self._joined, added, partial(self._lookup, joins, filters))
        where = block.where and _but_simple_exists(block.where, joined)
        block = replace(with_changes(replace(block, where=None), joined), where=where)
        if added and tree.function_columns(block):
            made = self.names.table("made", block)
            block, added = Block(made.outputs), [*added, Joined("cross_apply", made)]
        if added and not joins:
            added[0] = replace(added[0], how="from")
        return super().block(replace(block, joins=(*joins, *added)))

    def _joined(
        self, added: list[Joined], lookup: Callable[[Query], Lookup], value: Value
    ) -> Value:
        """A subquery as a value of a table, whose join is `added`. Any other value stays."""
        if not isinstance(value, Subquery):
            return value
        if outer_columns(value.query):
            join, answer = self._answer(value, lookup(value.query))
        else:
            join = Joined("cross", self.names.table("answer", Block((("value", value),))))
            [(_, answer)] = join.table.outputs
        added.append(join)
        return answer

    def _as_filter(self, condition: Value) -> Value:
        """Where unknown counts as false, an IN is one EXISTS."""
        if isinstance(condition, Subquery) and condition.op is SubqueryFn.IN:
            return self._any_equal(condition)
        if isinstance(condition, Call) and condition.op in (Fn.AND, Fn.OR):
            return replace(condition, args=tuple(map(self._as_filter, condition.args)))
        return condition

    def _as_exists(self, value: Value) -> Value:
        if not isinstance(value, Subquery) or value.op is SubqueryFn.SCALAR:
            return value
        if value.op is SubqueryFn.EXISTS:
            return self._exists(value.query)
        options = self._filterable(value.query)
        is_null = partial(logic, Fn.IS_NULL)
        is_unknown = logic(
            Fn.OR,
            logic(Fn.AND, is_null(*value.args), self._exists(options)),
            self._exists(_filtered(options, is_null(*options.selected))),
        )
        return logic(Fn.OR, self._any_equal(value), logic(Fn.AND, as_condition(NULL), is_unknown))

    def _any_equal(self, test: Subquery) -> Value:
        options = self._filterable(test.query)
        return self._exists(_filtered(options, equal(*options.selected, *test.args)))

    def _exists(self, query: Query) -> Value:
        block = replace(self._filterable(query), outputs=_ONE, distinct=False)
        if outer_columns(block):
            return Subquery(SubqueryFn.EXISTS, CONDITION, block)
        return _is_known(Subquery(SubqueryFn.SCALAR, INT, replace(block, limit=1)))

    def _filterable(self, query: Query) -> Block:
        """The query as a block whose WHERE may test what it selects."""
        return query if isinstance(query, Block) and _is_plain(query) else self.names.wrapped(query)

    def _answer(self, subquery: Subquery, lookup: Lookup) -> tuple[Joined, Value]:
        """A join that gives each outer row at most one row, and the subquery's value from that."""
        [asked], [found] = subquery.query.parts, lookup.table_of(subquery.query).parts
        is_single = asked.is_total or asked.limit in (0, 1)
        if subquery.op is SubqueryFn.EXISTS:
            found = replace(found, distinct=True)
        elif not is_single:
            found = self.names.wrapped(found)
            (name, value), *keys = found.outputs
            any_value = Aggregation(Native("first({0})"), value.type, (value,))
            outputs = ((name, any_value), (self.names.new("count"), layers.ROW_COUNT), *keys)
            found = replace(found, outputs=outputs, group=tuple(found.selected[1:]))
        table = self.names.table("answer", found)
        answer, second = (value for _, value in table.outputs[:2])
        if subquery.op is SubqueryFn.EXISTS:
            answer = _is_known(answer)
        elif not is_single:
            answer = Call(_ONLY_VALUE, subquery.type, (answer, second))
        return Joined("left", table, lookup.match(table)), answer

    def _joins(self, joins: Sequence[Joined], filters: list[Value], block: Block) -> list[Joined]:
        done: list[Joined] = []
        for place, join in enumerate(joins):
            if join.nested:
                inner = self._joins([Joined("from", join.table), *join.nested], [], block)
                join = replace(join, nested=tuple(inner[1:]))
            if join.on:
                _refuse_random([join.on], "ON", join)
                join = replace(join, on=changed(self._as_filter(join.on), self._as_exists))
            if join.on and any(map(_is_correlated, tree.walk(join.on))):
                join = _as_apply(join, block)
            elif join.on:
                joined = partial(self._joined, done, partial(self._lookup, done, []))
                join = replace(join, on=changed(join.on, joined))
            if isinstance(query := join.table.source, Query) and outer_columns(query):
                is_left_out = not any(map(keeps_right_rows, joins[place:]))
                join = self._applied(join, query, done, filters if is_left_out else [])
            done.append(join)
        return done

    def _applied(
        self, join: Joined, query: Query, earlier: list[Joined], filters: list[Value]
    ) -> Joined:
        """The join of a derived table that uses the tables before it."""
        # Spark would drop a row for which the table function of an OUTER APPLY has none.
        loses_rows = is_optional(join) and any(map(tree.function_columns, query.parts))
        if all(map(_reads_nothing, query.parts)) and not loses_rows:
            return replace(join, how="outer_apply" if is_optional(join) else "cross_apply")
        lookup = self._lookup(earlier, filters, query)
        table = replace(join.table, source=lookup.table_of(query))
        on = all_of(filter(None, (lookup.match(table), join.on)))
        return Joined("left" if is_optional(join) else "inner", table, on)

    def _lookup(self, joins: list[Joined], filters: list[Value], query: Query) -> Lookup:
        rows = rows_around(joins, filters, query)
        if tree.uses(rows, *_RANDOM):
            raise BadSql(
                "the rows that a subquery or APPLY is for are read twice, so they cannot come from "
                "RAND or NEWID; select those last",
                joins[0].table.line,
            )
        return Lookup(self.names, rows, outer_columns(query))


def _as_apply(join: Joined, block: Block) -> Joined:
    """An inner or left join as an APPLY, which has the condition in its WHERE."""
    if join.nested or keeps_right_rows(join):
        raise BadSql(
            "the ON of a RIGHT, FULL or nested join cannot have IN (SELECT ...), or a subquery "
            "that uses the joined tables; select that in a CTE",
            join.table.line,
        )
    sources = (each.table.source for each in block.all_joins if is_lateral(each))
    used = [*columns_in(*block.expressions), *(c for s in sources for c in outer_columns(s))]
    outputs: dict[str, ColumnRef] = {c.name: c for c in used if c.table.alias == join.table.alias}
    rows = Block(tuple(outputs.items()) or _ONE, (Joined("from", join.table),), join.on)
    table = replace(join.table, source=rows)
    return Joined("outer_apply" if is_optional(join) else "cross_apply", table)


def _filtered(block: Block, condition: Value) -> Block:
    return replace(block, where=all_of([*conjuncts(block.where), condition]))


def _is_known(value: Value) -> Value:
    return logic(Fn.NOT, logic(Fn.IS_NULL, value))


def _is_correlated(value: Value) -> bool:
    return isinstance(value, Subquery) and bool(outer_columns(value.query))


def _is_lone_subquery(block: Block) -> bool:
    values = block.expressions
    is_scalar = len(values) == 1 and values[0].op is SubqueryFn.SCALAR
    return is_scalar and not (block.joins or _is_correlated(values[0]))


def _but_simple_exists(condition: Value, change: Callable[[Value], Value]) -> Value:
    """The condition with each part changed, but for an EXISTS that Spark makes a join of."""
    if isinstance(condition, Call) and condition.op in (Fn.AND, Fn.OR, Fn.NOT):
        args = (_but_simple_exists(each, change) for each in condition.args)
        return replace(condition, args=tuple(args))
    return condition if _is_simple_exists(condition) else changed(condition, change)


def _is_plain(block: Block) -> bool:
    """Whether each of its rows is made from one row of its FROM."""
    computes = tree.nodes((Aggregation, Windowed), *block.selected) or tree.function_columns(block)
    return not (computes or block.group or block.having or block.order)


def _is_repeatable(condition: Value) -> bool:
    return not any(isinstance(v, Subquery) or v.op in _RANDOM for v in tree.walk(condition))


def _is_simple_exists(value: Value) -> bool:
    """Whether its outer columns are all in conditions that a join could have."""
    if not isinstance(value, Subquery) or value.op is not SubqueryFn.EXISTS:
        return False
    [block] = value.query.parts
    others = (each for each in conjuncts(block.where) if not _is_repeatable(each))
    return not outer_columns(replace(block, where=all_of(others)))


def _reads_nothing(block: Block) -> bool:
    """Whether it is a row of values, or a table function of some."""
    nested = tree.nodes((Subquery, Aggregation, Windowed), *block.expressions)
    return not (block.joins or nested or block.group or block.order or block.distinct)


def _refuse_random(values: Sequence[Value], place: str, join: Joined) -> None:
    if any(each.op in _RANDOM for each in tree.walk(*values)):
        message = f"RAND and NEWID cannot be in {place}; select them in a CTE"
        raise BadSql(message, join.table.line)
