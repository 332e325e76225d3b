"""Reads a script into statements. Every word is either understood or refused."""

from functools import lru_cache

from lakefall.compiler.parsing.words import Words
from lakefall.engines.duckdb.scripts.changes import CHANGES, read_change
from lakefall.engines.duckdb.scripts.definitions import read_definition
from lakefall.engines.duckdb.scripts.statements import (
    Action,
    Create,
    Drop,
    Evaluate,
    If,
    Return,
    Statement,
    Throw,
    Truncate,
)

# These change no result, or ask for what holds already.
_HARMLESS_OPTIONS = (
    ("NOCOUNT", "ON"),
    ("NOCOUNT", "OFF"),
    ("XACT_ABORT", "ON"),
    ("ANSI_NULLS", "ON"),
    ("QUOTED_IDENTIFIER", "ON"),
)
_TRANSACTIONS = ("TRAN", "TRANSACTION", "DISTRIBUTED")
_LOWEST_ERROR_SEVERITY = 11
_FIRST_USER_ERROR = 50000


@lru_cache(maxsize=64)
def read_script(script: str) -> list[Statement]:
    """Raises `BadSql` at the first thing that is not supported."""
    return _statements(Words(script), "")


def _statements(words: Words, closer: str) -> list[Statement]:
    statements: list[Statement] = []
    while words.peek() != closer:
        if not words.take(";"):
            statements += _statement(words)
    return statements


def _statement(words: Words) -> list[Statement]:
    line = words.line
    _refuse_known(words)
    if words.take("BEGIN"):
        block = _statements(words, "END")
        words.expect("END")
        return block
    if words.take("IF"):
        condition = words.parse("SELECT 1 WHERE (", words.until("THROW"), ")")
        then = _statement(words)
        has_else = words.take("ELSE") or words.take(";", "ELSE")
        return [Statement(line, If(condition, then, _statement(words) if has_else else []))]
    actions = _simple(words)
    words.expect_end()
    return [Statement(line, action) for action in actions]


def _refuse_known(words: Words) -> None:
    """Those for which there is more to say than that they are not supported."""
    first, second = words.peek(), words.peek(1)
    if first in ("COMMIT", "ROLLBACK", "SAVE") or (first == "BEGIN" and second in _TRANSACTIONS):
        words.refuse("a script runs in the load's transaction, so take out its own; THROW fails it")
    if (first, second) == ("BEGIN", "TRY"):
        words.refuse("TRY and CATCH are not supported; any error fails the load")
    if first == "GO":
        words.refuse("a file is one batch, so take out GO")
    if first == "MERGE":
        words.refuse("MERGE is not supported; write an UPDATE and an INSERT")
    if first == "DECLARE":
        words.refuse("variables are not supported; use a subquery or a #table")


def _simple(words: Words) -> list[Action]:
    if words.peek() in CHANGES:
        return [read_change(words)]
    if any(words.take("SET", *option) for option in _HARMLESS_OPTIONS):
        return []
    if words.take("CREATE", "TABLE"):
        return [Create(words.table(), read_definition(words))]
    if words.take("DROP", "TABLE"):
        if_exists = words.take("IF", "EXISTS")
        tables = [words.table()]
        while words.take(","):
            tables.append(words.table())
        return [Drop(table, if_exists) for table in tables]
    if words.take("TRUNCATE", "TABLE"):
        return [Truncate(words.table())]
    if words.take("PRINT"):
        return [Evaluate(words.parse("SELECT (", words.until(), ")"))]
    if words.take("RETURN"):
        return [Return()]
    if words.take("THROW"):
        return [_throw(words)]
    if words.take("RAISERROR", "("):
        return [_raise_error(words)]
    if words.peek() in ("ALTER", "CREATE", "DROP", "SET"):
        words.refuse(f"{words.peek()} {words.peek(1)} is not supported")
    words.unexpected()


def _throw(words: Words) -> Throw:
    if words.number() < _FIRST_USER_ERROR:
        words.refuse(f"THROW takes a number from {_FIRST_USER_ERROR}")
    words.expect(",")
    message = _message(words)
    words.number()
    return Throw(message)


def _raise_error(words: Words) -> Throw:
    """T-SQL goes on after it, but the load fails all the same."""
    message = _message(words)
    if words.number() < _LOWEST_ERROR_SEVERITY:
        words.refuse("a RAISERROR that is no error is not supported; use PRINT")
    words.expect(",")
    words.number()
    words.expect(")")
    return Throw(message)


def _message(words: Words) -> str:
    message = words.string().replace("%%", "%")
    words.expect(",")
    return message
