"""Literals, and how a value of one type becomes another."""

import re
from collections.abc import Sequence
from datetime import date, datetime, timedelta
from decimal import Decimal
from uuid import UUID as Uuid

from lakefall.compiler import tree
from lakefall.compiler.tree import CONDITION, FLOAT, NULL, UUID, BadSql, Call, Constant, T, Value
from lakefall.compiler.tree.operations import DatePart, Fn, PartFn, PatternFn
from lakefall.core import columns
from lakefall.core.columns import BOOL, DATE, INT, MAX_PRECISION, TEXT, TIMESTAMP, ColumnType

NUMBERS = ("bool", "int", "decimal", "float")
TIMES = ("date", "timestamp")
# Of two kinds, T-SQL converts the earlier to the later.
PRECEDENCE = ("null", "text", "uuid", *NUMBERS, *TIMES)
MAX_TEXT = 4000
DAY_ZERO = datetime(1900, 1, 1)
ISO_DATE = "yyyy-MM-dd"
ISO_TIMESTAMP = "yyyy-MM-dd HH:mm:ss.ffffff"
# The types of CAST and CONVERT, as sqlglot names them.
_TYPES = {
    **dict.fromkeys(("BIGINT", "INT", "SMALLINT", "TINYINT", "UTINYINT"), INT),
    **dict.fromkeys(("FLOAT", "DOUBLE"), FLOAT),
    **dict.fromkeys(("BIT", "BOOLEAN"), BOOL),
    **dict.fromkeys(("DATETIME", "DATETIME2"), TIMESTAMP),
    "DATE": DATE,
    "UUID": UUID,
    "TEXT": TEXT,
    "MONEY": ColumnType("decimal", 19, 4),
    "SMALLMONEY": ColumnType("decimal", 10, 4),
}


def text_type(size: int | None) -> ColumnType:
    return TEXT if size is None or size > MAX_TEXT else ColumnType("text", max(size, 1))


def decimal_type(whole: int, scale: int) -> ColumnType:
    """The type with these digits before and after the point. Past 38, it has fewer after it."""
    whole = min(whole, MAX_PRECISION)
    scale = min(scale, MAX_PRECISION - whole)
    return ColumnType("decimal", max(whole + scale, 1), scale)


def type_named(name: str, sizes: list[str]) -> ColumnType | None:
    """The type that CAST means by, say, `DECIMAL` with the sizes 9 and 2."""
    if name in ("VARCHAR", "NVARCHAR", "CHAR", "NCHAR"):
        size = sizes[0] if sizes else "30"
        return ColumnType("text", int(size)) if size.isdigit() and int(size) else text_type(None)
    if name == "DECIMAL":
        try:
            return columns.parse_type(f"decimal({','.join(sizes) or 18})")
        except ValueError as error:
            raise BadSql(str(error)) from error
    return _TYPES.get(name)


def full_precision(to: ColumnType) -> ColumnType:
    return ColumnType("decimal", MAX_PRECISION, to.scale) if to.kind == "decimal" else to


def literal(value: str | int | float | Decimal) -> Value:
    if isinstance(value, str):
        return Constant(text_type(len(value)), value)
    if isinstance(value, float):
        return Constant(FLOAT, value)
    if isinstance(value, int) and abs(value) < 2**63:
        return Constant(INT, value)
    whole, _, fraction = f"{Decimal(value):f}".lstrip("-0").partition(".")
    if len(whole + fraction) > MAX_PRECISION:
        raise BadSql(f"{value} has more than {MAX_PRECISION} digits")
    return Constant(decimal_type(len(whole), len(fraction)), Decimal(value))


def constant(value: Value, kind: type[T], what: str) -> T:
    """The `str` or `int` of an argument that must be a literal."""
    if (found := tree.known(value, kind)) is None:
        raise BadSql(f"{what} must be a literal {'text' if kind is str else 'int'}")
    return found


def typed(value: Value) -> Value:
    """A bare number cast to its type, as engines would give it the smallest that holds it."""
    bare = tree.known(value, int) is not None or tree.known(value, Decimal) is not None
    return Call(Fn.CAST, value.type, (value,)) if bare else value


def digits(value: Value) -> tuple[int, int]:
    """How many digits an exact number has before and after the point."""
    if value.kind == "decimal":
        return (value.type.size or 0) - value.type.scale, value.type.scale
    if isinstance(value, Constant):
        return len(str(abs(tree.known(value, int) or 0))), 0
    return columns.INT_DIGITS, 0


def as_value(value: Value) -> Value:
    return Call(Fn.AS_BOOL, BOOL, (value,)) if value.type == CONDITION else value


def as_condition(value: Value) -> Value:
    if value.op is Fn.AS_BOOL:
        return value.args[0]
    if value == NULL:
        return Call("=", CONDITION, (convert(NULL, INT), literal(1)))
    if value.type != CONDITION:
        raise BadSql(f"expected a condition, found a {value.kind} value; compare it, as in `= 1`")
    return value


def as_text(value: Value) -> Value:
    """The value as text, never cut."""
    match value.kind:
        case "text":
            return value
        case "null":
            return Constant(text_type(1))
        case "float":
            raise BadSql("engines write a float as text differently; CAST it to a decimal first")
        case "bool":
            return Call(Fn.TO_TEXT, text_type(1), (convert(value, INT),))
        case "date" | "timestamp":
            pattern = ISO_DATE if value.kind == "date" else ISO_TIMESTAMP
            return tree.PatternCall(PatternFn.FORMAT, text_type(len(pattern)), (value,), pattern)
    size = 36 if value.kind == "uuid" else sum(digits(value)) + 3
    return Call(Fn.TO_TEXT, text_type(size), (typed(value),))


def convert(value: Value, to: ColumnType, *, safe: bool = False) -> Value:
    """CAST, except that text is never cut. With `safe`, what does not convert is NULL."""
    if value.kind == "null" or value == Constant(value.type):
        return Constant(to)
    if to.kind == "text":
        return as_text(value)
    if value.type == to or to.kind == "null":
        return value
    if value.kind == "text":
        text = None if safe else tree.known(value, str)
        read = text is not None and _read_literal(text, to)
        return read or Call(Fn.TRY_PARSE if safe else Fn.PARSE, to, (value,))
    if to.kind in TIMES and (days := tree.known(value, int)) is not None:
        if not (datetime.min - DAY_ZERO).days <= days <= (datetime.max - DAY_ZERO).days:
            raise BadSql(f"{days} is no {to.kind}; write it in quotes")
        return _read_literal(str(DAY_ZERO + timedelta(days=days)), to) or NULL
    if to.kind in TIMES and value.op is Fn.DAYS_BETWEEN:
        return add_time("day", value, convert(literal(0), to))
    if not any(value.kind in family and to.kind in family for family in (NUMBERS, TIMES)):
        raise BadSql(f"cannot convert {value.type} to {to}")
    return Call(Fn.TRY_CAST if safe else Fn.CAST, to, (value,))


def as_int32(value: Value) -> Value:
    """An argument that T-SQL takes as a 32-bit int."""
    value = convert(value, INT)
    return value if tree.known(value, int) else Call(Fn.INT32, INT, (value,))


def add_time(part: DatePart, number: Value, moment: Value) -> Value:
    return tree.PartCall(PartFn.ADD, moment.type, (as_int32(number), moment), part)


def _read_literal(text: str, to: ColumnType) -> Value | None:
    parsed: date | Uuid
    try:
        if to.kind in TIMES:
            moment = datetime.fromisoformat(_padded(text.strip())).replace(tzinfo=None)
            parsed = moment.date() if to == DATE else moment
        elif to == UUID:
            parsed = Uuid(text)
        else:
            if text.strip() and text.strip().lower() not in ("true", "false"):
                float(text)
            return None
    except ValueError:
        hint = "; write it as '2031-01-31' or '2031-01-31 06:30:00'" if to.kind in TIMES else ""
        raise BadSql(f"{text!r} is no {to.kind}{hint}") from None
    return Constant(to, parsed)


def _padded(moment: str) -> str:
    """`2031/1/5 6:30` as `2031-01-05 06:30`."""
    moment = re.sub(r"^(\d{4})[-/.](\d\d?)[-/.]", r"\1-\2-", moment)
    return re.sub(r"(?<=[- ])\d(?!\d)", r"0\g<0>", moment)


def as_number(value: Value) -> Value:
    if value.kind in ("int", "decimal", "float"):
        return value
    if value.kind not in ("null", "bool"):
        raise BadSql(f"expected a number, found {value.type}; use CAST")
    return convert(value, INT)


def as_time(value: Value) -> Value:
    return value if value.kind in TIMES else convert(value, TIMESTAMP)


def common_type(values: Sequence[Value]) -> ColumnType:
    """The type that CASE, COALESCE and UNION give to these values."""
    widest = max(values, key=lambda value: PRECEDENCE.index(value.kind)).type
    if widest.kind == "text":
        sizes = [value.type.size or MAX_TEXT + 1 for value in values if value.kind == "text"]
        return text_type(max(sizes))
    if widest.kind == "decimal":
        shapes = [digits(value) for value in values if value.kind in NUMBERS]
        return decimal_type(max(whole for whole, _ in shapes), max(scale for _, scale in shapes))
    return widest


def unify(values: Sequence[Value]) -> tuple[ColumnType, tuple[Value, ...]]:
    to = common_type(values)
    converted = [convert(value, to) for value in values]
    if all(isinstance(value, Constant) for value in converted):
        converted = [typed(value) for value in converted]
    return to, tuple(converted)


def fit(value: Value, to: ColumnType, what: str) -> Value:
    """Convert to a declared type. Text that is too long fails, rather than being cut."""
    value = convert(value, to)
    if to.holds(value.type):
        return Call(Fn.WIDEN, to, (value,)) if value.type != to else value
    return Call(Fn.FIT, to, (value, literal(f"{what} has more than {to.size} characters")))
