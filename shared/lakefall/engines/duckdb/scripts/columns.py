"""A table's columns as T-SQL declares them, and what each does to a value that it is given."""

from dataclasses import dataclass, field, replace

from msgspec import Struct, structs
from sqlglot import exp

from lakefall.compiler.parsing.words import Words
from lakefall.compiler.tree import FLOAT, UUID
from lakefall.core.columns import BOOL, DATE, INT, TIMESTAMP, Column, ColumnType, parse_type
from lakefall.lake.workbench import literal, quote, sql_type
from lakefall.lake.workbench.lowering import round_time

# What expressions see, and DuckDB's type where that is narrower.
_PLAIN = {
    "BIGINT": (INT, ""),
    "INT": (INT, "INTEGER"),
    "INTEGER": (INT, "INTEGER"),
    "SMALLINT": (INT, "SMALLINT"),
    "TINYINT": (INT, "UTINYINT"),
    "BIT": (BOOL, ""),
    "FLOAT": (FLOAT, ""),
    "REAL": (FLOAT, "FLOAT"),
    "MONEY": (ColumnType("decimal", 19, 4), ""),
    "DATE": (DATE, ""),
    "DATETIME": (TIMESTAMP, ""),
    "UNIQUEIDENTIFIER": (UUID, ""),
}
_TEXTS = ("VARCHAR", "NVARCHAR", "CHAR", "NCHAR")
_TICK = "(10000 / 3)"  # A datetime counts in steps of this many microseconds.


class Identity(Struct, frozen=True):
    seed: int
    step: int
    next: int


class ColumnRules(Struct, frozen=True, omit_defaults=True):
    """What DuckDB's types cannot say. The table keeps it in the column's comment."""

    length: int | None = None
    padded: bool = False
    # As under Azure SQL's default collation. Lakefall's own columns have a binary one.
    ignores_case: bool = False
    second_digits: int | None = None
    is_datetime: bool = False
    identity: Identity | None = None


@dataclass(frozen=True)
class Declared:
    """`type` is what expressions see, and `stored_as` is DuckDB's type."""

    name: str
    type: ColumnType
    stored_as: str
    rules: ColumnRules = field(default_factory=ColumnRules)
    not_null: bool = False

    @property
    def column(self) -> Column:
        return Column(self.name, self.type)

    @property
    def reading(self) -> str:
        """As an output, in the type that the compiler's SQL counts on."""
        name = quote(self.name)
        if self.type.kind == "text":
            return f"{name} COLLATE NOCASE AS {name}" if self.rules.ignores_case else name
        return f"CAST({name} AS {sql_type(self.type)}) AS {name}"

    @property
    def compared(self) -> str:
        """SQL that is the same for two values if a key takes them for one."""
        name = quote(self.name)
        if self.type.kind != "text":
            return name
        return f"rtrim({f'lower({name})' if self.rules.ignores_case else name}, ' ')"

    def with_rules(self, **changes: object) -> "Declared":
        return replace(self, rules=structs.replace(self.rules, **changes))

    def stored(self, value: str) -> str:
        """SQL for what the column keeps of a value of its `type`."""
        rules = self.rules
        if rules.length:  # Only spaces are cut without an error.
            too_long = literal(f"text would be cut to the {rules.length} characters of {self.name}")
            kept = f"left({value}, {rules.length})"
            kept = f"rpad({kept}, {rules.length}, ' ')" if rules.padded else kept
            return (
                f"CASE WHEN length(rtrim({value}, ' ')) > {rules.length} THEN error({too_long}) "
                f"ELSE {kept} END"
            )
        if rules.is_datetime:
            too_early = literal(f"{self.name} is a datetime, which holds no year before 1753")
            milliseconds = f"round(round(microsecond({value}) / {_TICK}) * {_TICK} / 1000)"
            return (
                f"CASE WHEN year({value}) < 1753 THEN error({too_early}) "
                f"ELSE date_trunc('minute', {value}) + to_milliseconds({milliseconds}) END"
            )
        if rules.second_digits is not None:
            return round_time(value, rules.second_digits)
        return value


@dataclass(frozen=True)
class Definition:
    """What CREATE TABLE says. `defaults` holds a SELECT of one value for each column with one."""

    columns: list[Declared]
    defaults: dict[str, exp.Expr]
    keys: list[tuple[str, list[str]]]


def of_type(name: str, column_type: ColumnType) -> Declared:
    length = column_type.size if column_type.kind == "text" else None
    return Declared(name, column_type, sql_type(column_type), ColumnRules(length))


def read_column(words: Words) -> Declared:
    """A name and a type."""
    name, spelled = words.name(), words.name().upper()
    sizes = []
    if spelled in ("VARCHAR", "NVARCHAR") and words.take("(", "MAX", ")"):
        return of_type(name, ColumnType("text"))
    if words.take("("):
        sizes.append(words.number())
        while words.take(","):
            sizes.append(words.number())
        words.expect(")")
    match sizes:
        case [] if spelled in _PLAIN:
            seen, narrower = _PLAIN[spelled]
            rules = ColumnRules(is_datetime=spelled == "DATETIME")
            return Declared(name, seen, narrower or sql_type(seen), rules)
        case [] | [_] if spelled in _TEXTS and min(sizes, default=1) > 0:
            length = sizes[0] if sizes else 1
            rules = ColumnRules(length, padded="VAR" not in spelled)
            return Declared(name, ColumnType("text", length), "VARCHAR", rules)
        case [] | [_] if spelled == "DATETIME2" and 0 <= min(sizes, default=7) <= 7:
            digits = sizes[0] if sizes and sizes[0] < 6 else None
            return Declared(name, TIMESTAMP, "TIMESTAMP", ColumnRules(second_digits=digits))
        case _ if spelled in ("DECIMAL", "NUMERIC"):
            try:
                return of_type(name, parse_type(f"decimal({','.join(map(str, sizes)) or 18})"))
            except ValueError as error:
                words.refuse(str(error))
    words.refuse(f"the type {spelled.lower()} of column {name!r} is not supported")
