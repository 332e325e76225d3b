"""Date functions and formats. Weeks start on Sunday, and names are English."""

import re
from typing import get_args

from lakefall.compiler.semantics.conversion import (
    ISO_DATE,
    ISO_TIMESTAMP,
    TIMES,
    add_time,
    as_int32,
    as_text,
    as_time,
    constant,
    convert,
    literal,
    text_type,
)
from lakefall.compiler.semantics.operators import arithmetic, choose, compare, negate
from lakefall.compiler.tree import NULL, BadSql, Call, PartCall, PatternCall, Value
from lakefall.compiler.tree.operations import DatePart, Fn, PartFn, PatternFn
from lakefall.core.columns import DATE, INT, TIMESTAMP, ColumnType
from lakefall.settings.document import suggest

# T-SQL's abbreviations of each `DatePart`, in its order.
_SHORT = "yy yyyy, qq q, mm m, dy y, dd d, wk ww, dw w, isowk isoww, hh, mi n, ss s, ms, mcs"
_PARTS: dict[str, DatePart] = {
    name: part
    for part, short in zip(get_args(DatePart), _SHORT.split(","), strict=True)
    for name in (part, *short.split())
}
# For a part of the day or year: a larger part, and how many of it that one has.
_Units = dict[DatePart, tuple[DatePart, int]]
_CLOCK: _Units = {
    "hour": ("day", 24),
    "minute": ("hour", 60),
    "second": ("minute", 60),
    "millisecond": ("second", 1000),
    "microsecond": ("second", 1_000_000),
}
_CALENDAR: _Units = {"quarter": ("year", 4), "month": ("year", 12)}
STYLES = {
    23: ISO_DATE,
    101: "MM/dd/yyyy",
    102: "yyyy.MM.dd",
    103: "dd/MM/yyyy",
    104: "dd.MM.yyyy",
    105: "dd-MM-yyyy",
    108: "HH:mm:ss",
    110: "MM-dd-yyyy",
    111: "yyyy/MM/dd",
    112: "yyyyMMdd",
    120: "yyyy-MM-dd HH:mm:ss",
    121: ISO_TIMESTAMP,
    126: "yyyy-MM-ddTHH:mm:ss.ffffff",
}
_FORMAT = re.compile(r"(?:(yyyy|yy|M{1,4}|d{1,4}|HH|mm|ss|ffffff|fff)(?!(?<=(.))\2)|[-/:., _T])+")


def _part(written: Value, moment: Value) -> DatePart:
    name = constant(written, str, "the date part")
    if name not in _PARTS:
        raise BadSql(f"unknown date part {name!r}; {suggest(name, _PARTS.values())}")
    if _PARTS[name] in _CLOCK and moment.type == DATE:
        raise BadSql(f"a date has no {_PARTS[name]}; CAST it to datetime2")
    return _PARTS[name]


def _unit(part: DatePart) -> DatePart:
    if part == "iso_week":
        raise BadSql("iso_week is no unit of time; use week")
    return "day" if part in ("dayofyear", "weekday") else part


def part_of(part: DatePart, moment: Value) -> Value:
    return PartCall(PartFn.EXTRACT, INT, (as_time(moment),), part)


def datepart(name: Value, moment: Value) -> Value:
    return part_of(_part(name, moment), moment)


def datename(name: Value, moment: Value) -> Value:
    pattern = {"month": "MMMM", "weekday": "dddd"}.get(_part(name, moment))
    return formatted(as_time(moment), pattern) if pattern else as_text(datepart(name, moment))


def dateadd(name: Value, number: Value, moment: Value) -> Value:
    return add_time(_unit(_part(name, moment)), number, as_time(moment))


def datediff(name: Value, start: Value, end: Value) -> Value:
    """The number of boundaries crossed, from parts that every engine agrees on."""
    return _boundaries(_unit(_part(name, NULL)), as_time(start), as_time(end))


def _boundaries(part: DatePart, start: Value, end: Value) -> Value:
    if part == "day":
        return Call(Fn.DAYS_BETWEEN, INT, (convert(start, DATE), convert(end, DATE)))
    if part == "week":
        days = _boundaries("day", _truncate("week", start), _truncate("week", end))
        return arithmetic("/", days, literal(7))
    if part in _CLOCK:
        start, end = convert(start, TIMESTAMP), convert(end, TIMESTAMP)
    difference = arithmetic("-", part_of(part, end), part_of(part, start))
    if part == "year":
        return difference
    above, count = (_CLOCK | _CALENDAR)[part]
    return arithmetic(
        "+", arithmetic("*", _boundaries(above, start, end), literal(count)), difference
    )


def datetrunc(name: Value, moment: Value) -> Value:
    part = _part(name, moment)
    return _truncate(part if part == "iso_week" else _unit(part), as_time(moment))


def _truncate(part: DatePart, moment: Value) -> Value:
    if part == "week":
        back = negate(arithmetic("-", part_of("weekday", moment), literal(1)))
        return add_time("day", back, convert(convert(moment, DATE), moment.type))
    return PartCall(PartFn.TRUNCATE, moment.type, (moment,), part)


def eomonth(moment: Value, months: Value | None = None) -> Value:
    day = convert(moment, DATE)
    return Call(Fn.MONTH_END, DATE, (add_time("month", months, day) if months else day,))


def datefromparts(year: Value, month: Value, day: Value) -> Value:
    return Call(Fn.MAKE_DATE, DATE, (as_int32(year), as_int32(month), as_int32(day)))


def formatted(moment: Value, pattern: str) -> Value:
    """The time as text. The name of a month or day takes up to nine characters."""
    size = len(re.sub(r"MMMM|dddd", "x" * 9, re.sub(r"(?<![Md])[Md](?![Md])", "xx", pattern)))
    return PatternCall(PatternFn.FORMAT, text_type(size), (moment,), pattern)


def format_time(moment: Value, text: str) -> Value:
    if len(text) < 2 or not _FORMAT.fullmatch(text):
        raise BadSql(
            f"the format {text!r} is not supported; use yyyy, yy, M to MMMM, d to dddd, HH, mm, "
            "ss, fff, ffffff and punctuation"
        )
    return formatted(convert(moment, TIMESTAMP), text)


def styled(value: Value, to: ColumnType, style: int, *, safe: bool) -> Value:
    """CONVERT with a style, between text and a date or timestamp."""
    pattern = STYLES.get({20: 120, 21: 121, 8: 108, 24: 108}.get(style, style))
    if pattern is None:
        styles = ", ".join(map(str, STYLES))
        raise BadSql(f"CONVERT style {style} is not supported; use {styles} or FORMAT")
    if value.kind in TIMES and to.kind == "text":
        return _in_style(value, pattern)
    if value.kind != "text" or to.kind not in TIMES or pattern.startswith("yyyy"):
        return convert(value, to, safe=safe)
    if pattern == STYLES[108]:
        raise BadSql("there is no type for a time of day")
    return PatternCall(PatternFn.TRY_PARSE if safe else PatternFn.PARSE, to, (value,), pattern)


def _in_style(moment: Value, pattern: str) -> Value:
    if moment.type == DATE and pattern.startswith(ISO_DATE):
        return formatted(moment, ISO_DATE)
    if pattern == STYLES[126]:
        whole = compare("=", part_of("microsecond", moment), literal(0))
        short = formatted(moment, pattern.removesuffix(".ffffff"))
        return choose([(whole, short)], formatted(moment, pattern))
    return formatted(convert(moment, TIMESTAMP) if "HH" in pattern else moment, pattern)
