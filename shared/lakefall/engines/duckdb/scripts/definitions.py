"""Reads what CREATE TABLE has in its parentheses."""

from dataclasses import replace

from lakefall.compiler.parsing.words import Words
from lakefall.core.columns import INT
from lakefall.engines.duckdb.scripts.columns import Declared, Definition, Identity, read_column

_KEYS = ("PRIMARY KEY", "UNIQUE")
_UNSUPPORTED = ("CHECK", "FOREIGN KEY", "INDEX", "PERIOD FOR")
_AFTER_DEFAULT = (",", "NOT", "NULL", "CONSTRAINT", "IDENTITY", *_KEYS)


def read_definition(words: Words) -> Definition:
    definition = Definition([], {}, [])
    words.expect("(")
    while True:
        _skip_constraint_name(words)
        if words.peek() in _KEYS:
            definition.keys.append((_key_kind(words), _key_columns(words)))
        elif words.peek() in _UNSUPPORTED:
            words.unexpected()
        else:
            definition.columns.append(_column(words, definition))
        if not words.take(",") or words.peek() == ")":
            break
    words.expect(")")
    required = {column.name.lower() for column in definition.columns if column.not_null}
    for kind, names in definition.keys:
        # T-SQL lets one row have NULL there, and DuckDB any number.
        if kind == "UNIQUE" and not required.issuperset(map(str.lower, names)):
            words.refuse("UNIQUE is supported on NOT NULL columns only")
    return definition


def _column(words: Words, definition: Definition) -> Declared:
    column = read_column(words)
    if column.type.kind == "text":
        column = column.with_rules(ignores_case=_ignores_case(words))
    while words.peek() not in (",", ")"):
        _skip_constraint_name(words)
        if words.take("NOT", "NULL"):
            column = replace(column, not_null=True)
        elif words.peek() in _KEYS:
            definition.keys.append((_key_kind(words), [column.name]))
        elif words.take("DEFAULT"):
            if not words.take("NULL"):
                default = words.until(*_AFTER_DEFAULT)
                definition.defaults[column.name] = words.parse("SELECT (", default, ")")
        elif column.type == INT and words.take("IDENTITY"):
            column = replace(column.with_rules(identity=_identity(words)), not_null=True)
        else:
            words.expect("NULL")
    return column


def _ignores_case(words: Words) -> bool:
    if not words.take("COLLATE") or words.take("DATABASE_DEFAULT"):
        return True
    if not words.name().upper().endswith("_BIN2"):
        words.refuse("COLLATE takes a _BIN2 collation, such as Latin1_General_100_BIN2")
    return False


def _identity(words: Words) -> Identity:
    seed = step = 1
    if words.take("("):
        seed = words.number()
        words.expect(",")
        step = words.number()
        words.expect(")")
    return Identity(seed, step, next=seed)


def _skip_constraint_name(words: Words) -> None:
    """No statement that is supported can refer to it."""
    if words.take("CONSTRAINT"):
        words.name()


def _key_kind(words: Words) -> str:
    kind = words.next().key
    if words.peek() in ("CLUSTERED", "NONCLUSTERED"):
        words.next()
    return kind


def _key_columns(words: Words) -> list[str]:
    words.expect("(")
    names: list[str] = []
    while not names or words.take(","):
        names.append(words.name())
        if words.peek() in ("ASC", "DESC"):
            words.next()
    words.expect(")")
    return names
