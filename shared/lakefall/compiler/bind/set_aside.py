"""A model's query without the rows that its checks set aside, for a model that takes it in."""

from dataclasses import replace
from decimal import Decimal

from lakefall.compiler.parsing.parse import parse
from lakefall.compiler.parsing.scope import Context, Scope
from lakefall.compiler.parsing.values import read_condition
from lakefall.compiler.semantics import rows
from lakefall.compiler.semantics.aggregates import Over
from lakefall.compiler.semantics.conversion import convert, literal
from lakefall.compiler.semantics.operators import choose, compare, is_in, logic
from lakefall.compiler.tree import BadSql, Query, Value
from lakefall.compiler.tree.operations import AggregateFn, Comparison, Fn
from lakefall.core.columns import INT
from lakefall.settings.project import Model
from lakefall.settings.shape import Check


def kept_rows(query: Query, model: Model) -> Query:
    """Each check sees the rows that those before it kept."""
    for check in (each for each in model.checks if each.action == "set_aside"):
        if check.relationship:
            raise BadSql(
                f"{model.name!r} sets rows aside by a `relationship`, which cannot be applied "
                "here; move that check to this model, or filter with EXISTS"
            )
        block = rows.wrapped(query)
        # Mistakes in a check are reported with its own model.
        scope = Scope(Context(), tables={"": block.joins[0].table})
        with scope.context.reporting():
            if faults := _faults(check, scope):
                broken = choose([(logic(Fn.OR, *faults), literal(1))], literal(0))
                judged = rows.wrapped(replace(block, outputs=(*block.outputs, ("_op", broken))))
                *outputs, (_, flag) = judged.outputs
                sound = compare("=", flag, literal(0))
                query = replace(judged, outputs=tuple(outputs), where=sound)
    return query


def _faults(check: Check, scope: Scope) -> list[Value]:
    """A row breaks the check if any of these is true."""
    if check.unique:
        values = [scope.column(name) for name in check.unique]
        size = Over(values).apply(AggregateFn.COUNT_ROWS, INT)
        known = (logic(Fn.NOT, logic(Fn.IS_NULL, value)) for value in values)
        return [logic(Fn.AND, *known, compare(">", size, literal(1)))]
    if check.range:
        value = scope.column(check.range.column)
        limits: dict[Comparison, str | None] = {"<": check.range.min, ">": check.range.max}
        return [compare(op, value, _written(text, value)) for op, text in limits.items() if text]
    if check.condition:
        return [logic(Fn.NOT, read_condition(parse(check.condition), scope))]
    accepted = ((scope.column(name), texts) for name, texts in check.accepted_values.items())
    return [logic(Fn.IS_NULL, scope.column(name)) for name in check.not_null] + [
        logic(Fn.NOT, is_in(value, [_written(text, value) for text in texts]))
        for value, texts in accepted
        if texts
    ]


def _written(text: str, like: Value) -> Value:
    if like.type.compares_as_written(text):
        return literal(Decimal(text))
    return convert(literal(text), like.type)
