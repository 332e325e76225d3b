"""What is wrong with a script, as far as can be told without the warehouse."""

import re
from collections.abc import Iterable, Iterator

from sqlglot import exp

from lakefall.compiler.semantics.functions import PART_FUNCTIONS
from lakefall.compiler.tree import BadSql
from lakefall.engines.duckdb.scripts import grammar
from lakefall.engines.duckdb.scripts.selects import SelectCompiler

_GUESSES = ("int", "nvarchar(max)", "datetime2")
_QUOTE = re.compile("`[^`]*`?")


def script_problems(script: str) -> list[tuple[int, str]]:
    """The line and message of each mistake."""
    try:
        statements = grammar.read_script(script)
    except BadSql as problem:
        return [(problem.line, str(problem))]
    except RecursionError:
        return [(1, "is nested too deeply")]
    found = ((start, p) for start, select in _selects(statements) for p in _certain(select))
    return sorted({(max(line, start), message) for start, (line, message) in found})


def _certain(select: exp.Expr) -> list[tuple[int, str]]:
    """The columns' types are unknown, so a problem counts only if no guess at them removes it."""
    compiler = SelectCompiler(None)
    _, problems = compiler.check(select)
    for guess in _GUESSES if problems else ():
        _, typed = compiler.check(_typed(select, guess))
        remaining = {_QUOTE.sub("", message) for _, message in typed}
        problems = [each for each in problems if _QUOTE.sub("", each[1]) in remaining]
    return problems


def _typed(select: exp.Expr, guess: str) -> exp.Expr:
    """The SELECT with a value of this type in place of each column that is an operand."""
    select = select.copy()
    for column in list(select.find_all(exp.Column)):
        parent = column.parent
        is_part = column.index == 0 and parent and parent.name.upper() in PART_FUNCTIONS
        if not is_part and not isinstance(parent, exp.Select | exp.Ordered | exp.Group):
            column.replace(exp.cast(exp.Null(), guess, dialect="tsql"))
    return select


def _selects(statements: Iterable[grammar.Statement]) -> Iterator[tuple[int, exp.Expr]]:
    for line, action in statements:
        if isinstance(action, grammar.Computing):
            yield line, action.select
        if isinstance(action, grammar.Evaluate):
            yield from _selects([*action.then, *action.otherwise])
        if isinstance(action, grammar.Create):
            yield from ((line, each) for each in action.definition.defaults.values())
