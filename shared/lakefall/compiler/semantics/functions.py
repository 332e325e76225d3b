"""The scalar functions that mean the same on every engine."""

import re
from collections.abc import Callable
from functools import partial
from math import ceil, pi

from lakefall.compiler.semantics import dates
from lakefall.compiler.semantics.conversion import (
    TIMES,
    as_condition,
    as_number,
    as_text,
    constant,
    convert,
    decimal_type,
    digits,
    literal,
    text_type,
    typed,
    unify,
)
from lakefall.compiler.semantics.operators import (
    arithmetic,
    choose,
    collated,
    compare,
    concatenate,
    finite,
    logic,
    ordered,
    small,
    unordered,
    widened,
)
from lakefall.compiler.tree import FLOAT, NULL, UNTYPED, UUID, Problem, Value
from lakefall.core.columns import INT, MAX_PRECISION, TEXT, TIMESTAMP, ColumnType


def coalesce(first: Value, second: Value, *more: Value) -> Value:
    to, values = unify((first, second, *more))
    return NULL if to == UNTYPED else Value("coalesce", to, values)


def _isnull(value: Value, fallback: Value) -> Value:
    return coalesce(value, fallback if value == NULL else convert(fallback, value.type))


def _nullif(value: Value, other: Value) -> Value:
    return choose([(compare("=", value, other), NULL)], value)


def _iif(condition: Value, yes: Value, no: Value) -> Value:
    return choose([(as_condition(condition), yes)], no)


def _choose(index: Value, first: Value, *more: Value) -> Value:
    options = enumerate((first, *more), 1)
    return choose([(compare("=", convert(index, INT), literal(n)), v) for n, v in options], NULL)


def _extreme(name: str, first: Value, *more: Value) -> Value:
    to, values = unify((first, *more))
    keys = tuple(map(ordered, values))
    return unordered(Value("call", keys[0].type, keys, name), to)


def _of_text(op: str, text: Value) -> Value:
    text = as_text(text)
    return Value(op, text.type, (text,))


def _call_on_text(name: str, text: Value) -> Value:
    text = as_text(text)
    return Value("call", text.type, (text,), name)


def _case_of(name: str, text: Value) -> Value:
    text = as_text(text)
    return Value("collate", text.type, (Value("case_of", text.type, (text,), name),))


def trim(text: Value, characters: Value | None = None) -> Value:
    if characters is None:
        return _of_text("trim", text)
    text = as_text(text)
    return Value("trim_of", text.type, (collated(text), as_text(characters)))


def _length(count: Value) -> Value:
    if count.op == "literal" and count.kind == "int" and count.detail is not None:
        if count.detail < 0:
            raise Problem("a length cannot be negative")
        return count
    return Value("not_negative", INT, (small(count),))


def _cut(text: Value, count: Value) -> ColumnType:
    if count.op != "literal":
        return text.type
    return text_type(min(count.detail, text.type.size or count.detail))


def take(name: str, text: Value, count: Value) -> Value:
    """LEFT or RIGHT."""
    text, count = as_text(text), _length(count)
    return Value("call", _cut(text, count), (text, count), name)


def _substring(text: Value, start: Value, count: Value) -> Value:
    text, count = as_text(text), _length(count)
    return Value("substring", _cut(text, count), (text, small(start), count))


def _replace(text: Value, old: Value, new: Value) -> Value:
    text, old, new = as_text(text), as_text(old), as_text(new)
    to = TEXT
    if text.type.size and new.type.size:
        shortest = len(old.detail or " ") if old.op == "literal" else 1
        to = text_type(text.type.size * ceil(new.type.size / shortest))
    return Value("call", to, (collated(widened(text, to)), old, new), "REPLACE")


def _replicate(text: Value, count: Value) -> Value:
    text, count = as_text(text), small(count)
    to = text_type(text.type.size * count.detail if text.type.size and count.detail else None)
    return Value("repeat", to, (widened(text, to), count))


def _charindex(needle: Value, text: Value, start: Value | None = None) -> Value:
    return Value(
        "find", INT, (as_text(needle), collated(as_text(text)), small(start or literal(1)))
    )


def _patindex(pattern: Value, text: Value) -> Value:
    pattern = constant(pattern, "text", "the pattern")
    return Value("find_pattern", INT, (pattern, collated(as_text(text))))


def _stuff(text: Value, start: Value, count: Value, new: Value) -> Value:
    text, start, count = as_text(text), convert(start, INT), convert(count, INT)
    size = Value("size", INT, (text,))
    inside = logic("and", compare(">=", start, literal(1)), compare("<=", start, size))
    before = _substring(text, literal(0), start)
    after = _substring(text, arithmetic("+", start, count), size)
    joined = concatenate("concat", (before, new, after))
    return choose([(logic("and", inside, compare(">=", count, literal(0))), joined)], NULL)


def _concat_ws(separator: Value, first: Value, second: Value, *more: Value) -> Value:
    separator = as_text(separator)
    extra = separator.type.size and separator.type.size * len(more)
    return concatenate("concat_ws", (separator, first, second, *more), extra)


def _char(code: Value) -> Value:
    known = code.detail if (code.op, code.kind) == ("literal", "int") else None
    if known not in (*range(1, 128), *range(160, 256)):
        raise Problem("CHAR takes a literal from 1 to 127 or from 160 to 255; use NCHAR")
    return _nchar(code)


def _nchar(code: Value) -> Value:
    return Value("character", text_type(1), (small(code),))


def _format(value: Value, pattern: Value, culture: Value | None = None) -> Value:
    if culture and constant(culture, "text", "the culture").detail.lower() != "en-us":
        raise Problem("the only culture that FORMAT takes is 'en-US'")
    text = constant(pattern, "text", "the format").detail
    if value.kind in (*TIMES, "null"):
        return dates.format_(value, text)
    if value.kind != "int" or not re.fullmatch(r"0+|[Dd]\d\d?", text):
        raise Problem("FORMAT writes dates, and pads an int as in '000' or 'D3'; use CAST")
    width = literal(len(text) if text.startswith("0") else int(text[1:]))
    shown = as_text(_same_type("ABS", value))
    size = _extreme("GREATEST", Value("size", INT, (shown,)), width)
    padded = take("RIGHT", arithmetic("+", literal("0" * width.detail), shown), size)
    sign = choose([(compare("<", value, literal(0)), literal("-"))], literal(""))
    return arithmetic("+", sign, padded)


def _round(number: Value, places: Value, truncate: Value | None = None) -> Value:
    number = typed(as_number(number))
    cut = truncate is not None and constant(truncate, "int", "ROUND's third argument").detail
    if number.kind == "decimal":
        whole, scale = digits(number)
        number = convert(
            number, ColumnType("decimal", min(whole + scale + 1, MAX_PRECISION), scale)
        )
    count = constant(places, "int", "the number of places")
    return Value("truncate" if cut else "round", number.type, (number, count))


def _to_whole(name: str, number: Value) -> Value:
    number = as_number(number)
    if number.type == INT:
        return number
    to = FLOAT if number.type == FLOAT else decimal_type(digits(number)[0] + 1, 0)
    return Value("cast", to, (Value("call", to, (number,), name),))


def _same_type(name: str, number: Value) -> Value:
    number = typed(as_number(number))
    return Value("cast", number.type, (Value("call", number.type, (number,), name),))


def _of_float(name: str, *numbers: Value) -> Value:
    return finite(Value("call", FLOAT, tuple(convert(each, FLOAT) for each in numbers), name))


def _power(base: Value, exponent: Value) -> Value:
    to = as_number(base).type
    to = ColumnType("decimal", MAX_PRECISION, to.scale) if to.kind == "decimal" else to
    return convert(_of_float("POWER", base, exponent), to)


def _log(number: Value, base: Value | None = None) -> Value:
    natural = finite(Value("ln", FLOAT, (convert(number, FLOAT),)))
    return arithmetic("/", natural, _log(base)) if base else natural


def _unary(name: str) -> Callable[[Value], Value]:
    return lambda number: _of_float(name, number)


def _volatile(what: str, to: ColumnType) -> Callable[[], Value]:
    return lambda: Value("volatile", to, detail=what)


CLOCKS = ("GETDATE", "GETUTCDATE", "SYSDATETIME", "SYSUTCDATETIME", "CURRENT_TIMESTAMP")
# These take the name of a date part first.
PART_FUNCTIONS: dict[str, Callable[..., Value]] = {
    "DATEADD": dates.dateadd,
    "DATEDIFF": dates.datediff,
    "DATEDIFF_BIG": dates.datediff,
    "DATENAME": dates.datename,
    "DATEPART": dates.datepart,
    "DATETRUNC": dates.datetrunc,
}
FUNCTIONS: dict[str, Callable[..., Value]] = {
    "COALESCE": coalesce,
    "ISNULL": _isnull,
    "NULLIF": _nullif,
    "IIF": _iif,
    "CHOOSE": _choose,
    **{name: partial(_extreme, name) for name in ("GREATEST", "LEAST")},
    "LEN": lambda text: Value("size", INT, (_of_text("rtrim", text),)),
    "TRIM": trim,
    "LTRIM": partial(_of_text, "ltrim"),
    "RTRIM": partial(_of_text, "rtrim"),
    "REVERSE": partial(_call_on_text, "REVERSE"),
    **{name: partial(_case_of, name) for name in ("UPPER", "LOWER")},
    **{name: partial(take, name) for name in ("LEFT", "RIGHT")},
    "SUBSTRING": _substring,
    "REPLACE": _replace,
    "REPLICATE": _replicate,
    "SPACE": partial(_replicate, literal(" ")),
    "CHARINDEX": _charindex,
    "PATINDEX": _patindex,
    "STUFF": _stuff,
    "CONCAT": lambda first, second, *more: concatenate("concat", (first, second, *more)),
    "CONCAT_WS": _concat_ws,
    "CHAR": _char,
    "NCHAR": _nchar,
    "UNICODE": lambda text: Value("code", INT, (as_text(text),)),
    "ROUND": _round,
    **{name: partial(_to_whole, name) for name in ("FLOOR", "CEILING")},
    **{name: partial(_same_type, name) for name in ("ABS", "SIGN")},
    **{name: _unary(name) for name in ("SQRT", "EXP", "LOG10", "SIN", "COS", "TAN")},
    **{name: _unary(name) for name in ("ASIN", "ACOS", "ATAN")},
    "POWER": _power,
    "SQUARE": lambda number: _of_float("POWER", number, literal(2)),
    "LOG": _log,
    "PI": lambda: literal(pi),
    **{part.upper(): partial(dates.part_of, part) for part in ("year", "month", "day")},
    **PART_FUNCTIONS,
    "EOMONTH": dates.eomonth,
    "DATEFROMPARTS": dates.datefromparts,
    "FORMAT": _format,
    **{name: _volatile("now", TIMESTAMP) for name in CLOCKS},
    "RAND": _volatile("random", FLOAT),
    "NEWID": _volatile("uuid", UUID),
}
