"""Literals, and how a value of one type becomes another."""

import re
from collections.abc import Sequence
from datetime import date, datetime, timedelta
from decimal import Decimal
from uuid import UUID as Uuid

from lakefall.compiler.tree import CONDITION, FLOAT, NULL, UUID, Problem, Value
from lakefall.core.columns import (
    BOOL,
    DATE,
    INT,
    INT_DIGITS,
    MAX_PRECISION,
    TEXT,
    TIMESTAMP,
    ColumnType,
)

NUMBERS = ("bool", "int", "decimal", "float")
TIMES = ("date", "timestamp")
# Of two kinds, T-SQL converts the earlier to the later.
PRECEDENCE = ("null", "text", "uuid", *NUMBERS, *TIMES)
MAX_TEXT = 4000
DAY_ZERO = datetime(1900, 1, 1)
ISO_DATE = "yyyy-MM-dd"
ISO_TIMESTAMP = "yyyy-MM-dd HH:mm:ss.ffffff"


def text_type(size: int | None) -> ColumnType:
    return TEXT if size is None or size > MAX_TEXT else ColumnType("text", max(size, 1))


def decimal_type(whole: int, scale: int) -> ColumnType:
    """Past 38 digits, the scale gives way."""
    whole = min(whole, MAX_PRECISION)
    scale = min(scale, MAX_PRECISION - whole)
    return ColumnType("decimal", max(whole + scale, 1), scale)


def literal(value: str | int | float | Decimal) -> Value:
    if isinstance(value, str):
        return Value("literal", text_type(len(value)), detail=value)
    if isinstance(value, float):
        return Value("literal", FLOAT, detail=value)
    if isinstance(value, int) and abs(value) < 2**63:
        return Value("literal", INT, detail=value)
    whole, _, fraction = f"{Decimal(value):f}".lstrip("-0").partition(".")
    if len(whole + fraction) > MAX_PRECISION:
        raise Problem(f"{value} has more than {MAX_PRECISION} digits")
    return Value("literal", decimal_type(len(whole), len(fraction)), detail=Decimal(value))


def constant(value: Value, kind: str, what: str) -> Value:
    if value.op != "literal" or value.kind != kind or value.detail is None:
        raise Problem(f"{what} must be a literal {kind}")
    return value


def typed(value: Value) -> Value:
    """Engines give a bare number the smallest type that holds it; this gives it its own."""
    bare = value.op == "literal" and value.kind in ("int", "decimal") and value.detail is not None
    return Value("cast", value.type, (value,)) if bare else value


def digits(value: Value) -> tuple[int, int]:
    """How many digits an exact number has before and after the point."""
    if value.kind == "decimal":
        return (value.type.size or 0) - value.type.scale, value.type.scale
    return len(str(abs(value.detail or 0))) if value.op == "literal" else INT_DIGITS, 0


def as_value(value: Value) -> Value:
    return Value("truth", BOOL, (value,)) if value.type == CONDITION else value


def as_condition(value: Value) -> Value:
    if value.op == "truth":
        return value.args[0]
    if value == NULL:
        return Value("=", CONDITION, (convert(NULL, INT), literal(1)))
    if value.type != CONDITION:
        raise Problem(f"expected a condition, found a {value.kind} value; compare it, as in `= 1`")
    return value


def as_text(value: Value) -> Value:
    """The value as text, never cut."""
    match value.kind:
        case "text":
            return value
        case "null":
            return Value("literal", text_type(1))
        case "float":
            raise Problem("engines write a float as text differently; CAST it to a decimal first")
        case "bool":
            return Value("to_text", text_type(1), (convert(value, INT),))
        case "date" | "timestamp":
            pattern = ISO_DATE if value.kind == "date" else ISO_TIMESTAMP
            return Value("format", text_type(len(pattern)), (value,), pattern)
    size = 36 if value.kind == "uuid" else sum(digits(value)) + 3
    return Value("to_text", text_type(size), (typed(value),))


def convert(value: Value, to: ColumnType, *, safe: bool = False) -> Value:
    """CAST, except that text is never cut. With `safe`, what does not convert is NULL."""
    if value.kind == "null" or (value.op == "literal" and value.detail is None):
        return Value("literal", to)
    if to.kind == "text":
        return as_text(value)
    if value.type == to or to.kind == "null":
        return value
    if value.kind == "text":
        known = value.op == "literal" and not safe and _read_literal(value.detail, to)
        return known or Value("try_parse" if safe else "parse", to, (value,))
    if value.op == "literal" and value.kind == "int" and to.kind in TIMES:
        if not (datetime.min - DAY_ZERO).days <= value.detail <= (datetime.max - DAY_ZERO).days:
            raise Problem(f"{value.detail} is no {to.kind}; write it in quotes")
        return _read_literal(str(DAY_ZERO + timedelta(days=value.detail)), to) or NULL
    if value.op == "days_between" and to.kind in TIMES:
        days = Value("small", INT, (value,))
        return Value("date_add", to, (days, convert(literal(0), to)), "day")
    if not any(value.kind in family and to.kind in family for family in (NUMBERS, TIMES)):
        raise Problem(f"cannot convert {value.type} to {to}")
    if to == INT and value.kind != "bool":
        value = Value("whole", value.type, (value,))
    return Value("try_cast" if safe else "cast", to, (value,))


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
        raise Problem(f"{text!r} is no {to.kind}{hint}") from None
    return Value("literal", to, detail=parsed)


def _padded(moment: str) -> str:
    """`2031/1/5 6:30` as `2031-01-05 06:30`."""
    moment = re.sub(r"^(\d{4})[-/.](\d\d?)[-/.]", r"\1-\2-", moment)
    return re.sub(r"(?<=[- ])\d(?!\d)", r"0\g<0>", moment)


def as_number(value: Value) -> Value:
    if value.kind in ("int", "decimal", "float"):
        return value
    if value.kind not in ("null", "bool"):
        raise Problem(f"expected a number, found {value.type}; use CAST")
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
    if all(value.op == "literal" for value in converted):
        converted = [typed(value) for value in converted]
    return to, tuple(converted)


def fit(value: Value, to: ColumnType, what: str) -> Value:
    """Convert to a declared type. Text that is too long fails, rather than being cut."""
    value = convert(value, to)
    if to.holds(value.type):
        return Value("same", to, (value,)) if value.type != to else value
    return Value("fit", to, (value,), f"{what} has more than {to.size} characters")
