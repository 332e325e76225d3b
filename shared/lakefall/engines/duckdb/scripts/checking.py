"""What is wrong with a script, as far as can be told without the warehouse."""

import re
from collections.abc import Iterator

from sqlglot import exp

from lakefall.compiler.semantics.functions import PART_FUNCTIONS
from lakefall.compiler.tree import BadSql
from lakefall.engines.duckdb.scripts.grammar import read_script
from lakefall.engines.duckdb.scripts.selects import SelectCompiler
from lakefall.engines.duckdb.scripts.statements import (
    Create,
    Delete,
    Evaluate,
    If,
    Insert,
    SelectInto,
    Statement,
    Update,
)

_GUESSES = ("int", "nvarchar(max)", "datetime2")
_QUOTE = re.compile("`[^`]*`?")


def script_problems(script: str) -> list[tuple[int, str]]:
    """Each with its line."""
    try:
        statements = read_script(script)
    except BadSql as problem:
        return [(problem.line, str(problem))]
    except RecursionError:
        return [(1, "is nested too deeply")]
    return sorted(
        {
            (max(line, start), message)
            for start, select in _selects(statements)
            for line, message in _whatever_the_types(select)
        }
    )


def _whatever_the_types(select: exp.Expr) -> list[tuple[int, str]]:
    """The columns' types are unknown, so a problem counts only if no guess at them removes it."""
    problems = _problems(select)
    for guess in _GUESSES if problems else ():
        remaining = {_QUOTE.sub("", message) for _, message in _problems(_typed(select, guess))}
        problems = [each for each in problems if _QUOTE.sub("", each[1]) in remaining]
    return problems


def _problems(select: exp.Expr) -> list[tuple[int, str]]:
    compiler = SelectCompiler(None)
    compiler.check(select)
    return compiler.problems


def _typed(select: exp.Expr, guess: str) -> exp.Expr:
    """With a value of this type for each column that is an operand."""
    select = select.copy()
    for column in list(select.find_all(exp.Column)):
        parent = column.parent
        is_part = column.index == 0 and parent and parent.name.upper() in PART_FUNCTIONS
        if not is_part and not isinstance(parent, exp.Select | exp.Ordered | exp.Group):
            column.replace(exp.cast(exp.Null(), guess, dialect="tsql"))
    return select


def _selects(statements: list[Statement]) -> Iterator[tuple[int, exp.Expr]]:
    for statement in statements:
        action = statement.action
        if isinstance(action, Evaluate | Insert | SelectInto | Update | Delete | If):
            yield statement.line, action.select
        if isinstance(action, If):
            yield from _selects([*action.then, *action.otherwise])
        if isinstance(action, Create):
            yield from ((statement.line, each) for each in action.definition.defaults.values())
