"""The entity's checks that one file is enough to judge."""

from collections.abc import Iterator
from dataclasses import dataclass

from lakefall.formats import values
from lakefall.formats.shaping import translate
from lakefall.formats.sql import names
from lakefall.lake.workbench import literal, quote
from lakefall.settings.project import Entity
from lakefall.settings.shape import Check


@dataclass(frozen=True)
class RowCheck:
    """`broken` and `reason` are SQL over the table's columns, and the rows that count."""

    action: str
    broken: str
    reason: str


def row_checks(entity: Entity, rows: str) -> list[RowCheck]:
    """`rows` is the relation in which `unique` seeks repeats."""
    return [
        RowCheck(check.action, f"coalesce({broken}, false)", reason)
        for check in entity.checks
        for broken, reason in _tests(entity, check, rows)
    ]


def _tests(entity: Entity, check: Check, rows: str) -> Iterator[tuple[str, str]]:
    """As in SQL's own constraints, a NULL passes all but `not_null`."""
    for column in check.not_null:
        yield f"{quote(column)} IS NULL", _reason("not_null", column)
    if check.unique:
        yield _is_repeated(entity, check.unique, rows), _reason("unique", *check.unique)
    for column, accepted in check.accepted_values.items():
        typed = ", ".join(_typed(entity, column, value) for value in accepted)
        test = f"{quote(column)} IS NOT NULL AND NOT list_contains([{typed}], {quote(column)})"
        yield test, _reason("accepted_values", column)
    if bounds := check.range:
        for sign, bound in (("<", bounds.min), (">", bounds.max)):
            if bound is not None:
                test = f"{quote(bounds.column)} {sign} {_typed(entity, bounds.column, bound)}"
                yield test, _reason("range", bounds.column) + f" || {literal(f' {sign} {bound}')}"
    if check.condition:
        test = translate(check.condition, entity.table_columns)
        yield f"NOT {test}", literal(f"check `condition` is not met: {check.condition}")


def _is_repeated(entity: Entity, columns: tuple[str, ...], rows: str) -> str:
    """Among keys, because identical rows collapse and a key's versions may share a value."""
    others = "*" if entity.history == "append" else f"DISTINCT row({names(entity.key)})"
    filled = " AND ".join(f"{quote(column)} IS NOT NULL" for column in columns)
    return f"""{filled} AND ({names(columns)}) IN (
        SELECT {names(columns)} FROM {rows} WHERE {filled}
        GROUP BY ALL HAVING count({others}) > 1)"""


def _typed(entity: Entity, column: str, text: str) -> str:
    """A value from the settings, to compare with the column. It may be finer or larger."""
    to = next(output.type for output in entity.outputs if output.name == column)
    if to.kind == "text":
        return literal(text)
    if to.compares_as_written(text):
        return f"({text})"
    value = values.convert(literal(text), to, values.Spelling(timezone=entity.timezone))
    wrong = literal(f"the check on column {column!r} has the value {text!r}, which is no {to}")
    return f"coalesce({value}, error({wrong}))"


def _reason(test: str, *columns: str) -> str:
    found = [
        f"{literal(f'{name!r} is ')} || {values.shown(f'{quote(name)}::VARCHAR')}"
        for name in columns
    ]
    return f"{literal(f'check `{test}` fails: column ')} || " + " || ', ' || ".join(found)
