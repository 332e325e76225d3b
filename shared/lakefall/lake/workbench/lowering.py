"""DuckDB's SQL, made to mean what T-SQL means."""

import re

from lakefall.compiler.lowering.common import FORMS, JOINS, Form, Lowering, number
from lakefall.compiler.semantics.dates import STYLES
from lakefall.compiler.tree import UNTYPED, Value
from lakefall.core.columns import INT, ColumnType
from lakefall.lake.workbench import literal, quote, sql_type

_DECIMAL = r"[+-]?(\d+\.?\d*|\.\d+)"
_OFFSET = r" ?(Z|[+-]\d\d:\d\d)"
_MINUTES = r":\d\d(:\d\d(\.\d+)?)?"
_TWELVE_HOURS = rf" ((0?\d|1[0-2]){_MINUTES} ?[Aa]|(0?[1-9]|1\d|2[0-3]){_MINUTES} ?[Pp])[Mm]"
_MOMENT = (
    r"(\d{8}|\d{4}[-/.]\d\d?[-/.]\d\d?)"
    rf"([ T]\d\d?{_MINUTES}|{_TWELVE_HOURS})?({_OFFSET})?"
)
# DuckDB reads more forms than T-SQL does, such as '1.5' and '0x1F' as integers.
_READABLE = {
    "int": r"[+-]?\d+",
    "decimal": _DECIMAL,
    "float": _DECIMAL + r"([eE][+-]?\d+)?",
    "bool": r"(?i)true|false|[+-]?\d+",
    "date": _MOMENT,
    "timestamp": _MOMENT,
    "uuid": r"(?i)\{?[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}\}?",
}
_CODES = {
    **{"yyyy": "%Y", "yy": "%y", "MMMM": "%B", "MMM": "%b", "MM": "%m", "M": "%-m"},
    **{"dddd": "%A", "ddd": "%a", "dd": "%d", "d": "%-d"},
    **{"HH": "%H", "mm": "%M", "ss": "%S", "ffffff": "%f", "fff": "%g"},
}
_PARTS = {
    "weekday": "(dayofweek({0}) + 1)",
    "week": "((dayofyear({0}) + dayofweek(date_trunc('year', {0})) + 6) // 7)",
    "iso_week": "week({0})",
    "millisecond": "(millisecond({0}) % 1000)",
    "microsecond": "(microsecond({0}) % 1000000)",
}
_STATISTICS = {"STDEV": "stddev_samp", "STDEVP": "stddev_pop", "VAR": "var_samp", "VARP": "var_pop"}
_VOLATILE = {"now": "make_timestamp(epoch_us(now()))", "random": "random()", "uuid": "uuid()"}


def _type_name(to: ColumnType) -> str:
    return sql_type(INT if to == UNTYPED else to)


def _text(text: str) -> str:
    # Lines are indented later.
    return (
        f"({literal(text)})".replace("\n", "' || chr(10) || '") if "\n" in text else literal(text)
    )


def _literal(value: Value, _: list[str]) -> str:
    if value.detail is None or value.kind not in ("text", "int", "decimal"):
        return f"CAST({literal(value.detail)} AS {_type_name(value.type)})"
    return _text(value.detail) if value.kind == "text" else number(value)


def _parse(value: Value, args: list[str]) -> str:
    text = f"trim({args[0]}, ' ')"
    if value.kind in ("int", "float", "bool"):
        text = f"regexp_replace({text}, '^$', '0')"
    readable = f"regexp_full_match({text}, '{_READABLE[value.kind]}')"
    shift = _to_24_hours(text) if value.kind == "timestamp" else ""
    if value.kind in ("date", "timestamp"):
        day = r"^(\d{4})[-/.]?(\d\d?)[-/.]?(\d\d?)"
        text = rf"regexp_replace({text}, '{day}', '\1-\2-\3')"
        text = f"regexp_replace({text}, '( ?[AaPp][Mm])?({_OFFSET})?$', '')"
    elif value.kind == "bool":
        text = f"regexp_matches({text}, '[1-9tT]')"
    to = _type_name(value.type)
    if value.op.startswith("try_"):
        return f"CASE WHEN {readable} THEN TRY_CAST({text} AS {to}){shift} END"
    failure = f"error('Cannot convert text to {value.type}')"
    return f"CASE WHEN NOT {readable} THEN {failure} ELSE CAST({text} AS {to}){shift} END"


def _to_24_hours(text: str) -> str:
    """What to add to a time that was read without its AM or PM."""
    afternoon = f"regexp_matches({text}, '(?i) (0?[1-9]|1[01]):.*PM')"
    midnight = f"regexp_matches({text}, '(?i) 12:.*AM')"
    return f" + to_hours(CASE WHEN {afternoon} THEN 12 WHEN {midnight} THEN -12 ELSE 0 END)"


def _parse_styled(value: Value, args: list[str]) -> str:
    """Moves the year to the front. Text of another form gets dashes there, and so is no date."""
    found = r"^(?:(\d\d?)[-/.](\d\d?)[-/.](\d{4})\b)?"
    moved = r"\3-\2-\1" if STYLES[value.detail].startswith("dd") else r"\3-\1-\2"
    return _parse(value, [f"regexp_replace(trim({args[0]}, ' '), '{found}', '{moved}')"])


def _strftime(pattern: str) -> str:
    return literal(re.sub("|".join(_CODES), lambda token: _CODES[token[0]], pattern))


def _wide(sql: str, scale: int) -> str:
    """DuckDB keeps to 18 digits, and overflows, unless an operand has more."""
    return f"CAST({sql} AS DECIMAL(38,{scale}))"


def _to_text(value: Value, args: list[str]) -> str:
    source = value.args[0]
    shown = _wide(args[0], source.type.scale) if source.kind == "decimal" else args[0]
    text = f"CAST({shown} AS VARCHAR)"
    return f"upper({text})" if source.kind == "uuid" else text


def _decimal(value: Value, args: list[str]) -> str:
    if value.detail == "*":
        return f"CAST({_product(value, args)} AS {_type_name(value.type)})"
    left, right = (_wide(arg, max(each.type.scale for each in value.args)) for arg in args)
    return f"CAST({left} {value.detail} {right} AS {_type_name(value.type)})"


def _digits(sql: str) -> str:
    return f"CAST(replace(CAST({sql} AS VARCHAR), '.', '') AS HUGEINT)"


def _scaled(digits: str, scale: int) -> str:
    return f"CAST({digits} AS DECIMAL(38,0)) * CAST('1e-{scale}' AS DECIMAL(38,{scale}))"


def _product(value: Value, args: list[str]) -> str:
    """Exact to a place or two past the result's last.

    All its places might not fit in 38 digits, so each factor is split into a high and a low part.
    """
    places = sum(each.type.scale for each in value.args)
    low = (places - value.type.scale - 1) // 2
    if low < 1:
        return f"{_wide(args[0], value.args[0].type.scale)} * {args[1]}"
    base = 10**low
    (a, b), (c, d) = ((f"({x} // {base})", f"({x} % {base})") for x in map(_digits, args))
    carried = f"({a} * {d} + {b} * {c} + ({b} * {d}) // {base}) // {base}"
    return _scaled(f"{a} * {c} + {carried}", places - 2 * low)


def _divide(value: Value, args: list[str]) -> str:
    """DuckDB divides decimals as floats, so this divides their digits as integers."""
    top, bottom = map(_digits, args)
    scale = value.type.scale
    shift = scale - value.args[0].type.scale + value.args[1].type.scale
    top, bottom = (
        (f"{top} * {10**shift}", bottom) if shift >= 0 else (top, f"({bottom} * {10**-shift})")
    )
    return f"CAST({_scaled(f'{top} // {bottom}', scale)} AS {_type_name(value.type)})"


def _regex(pattern: str) -> str:
    """A LIKE pattern as a regular expression."""

    def translate(token: re.Match[str]) -> str:
        if token[1]:
            return "[" + re.sub(r"[\\\[]", r"\\\g<0>", token[1]) + "]"
        # A bracket that is not closed matches nothing.
        return {"%": ".*", "_": ".", "[": r"\b\B"}.get(token[0]) or re.escape(token[0])

    return "(?s)" + re.sub(r"(?s)\[(\^?+[^\]]+)\]|.", translate, pattern)


def _like(value: Value, args: list[str]) -> str:
    pattern = value.args[1]
    if pattern.op == "literal" and "[" in (pattern.detail or ""):
        return f"regexp_full_match({args[0]}, {_text(_regex(pattern.detail))})"
    return f"{args[0]} LIKE {args[1]}"


def _find_pattern(value: Value, args: list[str]) -> str:
    pattern = value.args[0].detail
    lead = "(?s)^(.*?)" if pattern.startswith("%") else "^()"
    regex = _text(f"{lead}{_regex(pattern.lstrip('%'))}$" if pattern.strip("%") else lead)
    found = f"regexp_matches({args[1]}, {regex})"
    return f"((length(regexp_extract({args[1]}, {regex}, 1)) + 1) * CAST({found} AS BIGINT))"


def _find(_: Value, args: list[str]) -> str:
    needle, text, start = args
    skipped = f"(CASE WHEN {start} < 1 THEN 0 ELSE {start} - 1 END)"
    found = f"instr(substr({text}, {skipped} + 1), {needle})"
    return f"(({found} + {skipped}) * sign({found} * length({needle})))"


def _case_of(value: Value, args: list[str]) -> str:
    upper = f"replace(upper({args[0]}), 'ẞ', 'ß')"
    return upper if value.detail == "UPPER" else f"lower({args[0]})"


def _round_time(value: Value, args: list[str]) -> str:
    unit = 10 ** (6 - value.detail)
    return f"time_bucket(to_microseconds({unit}), {args[0]} + to_microseconds({unit // 2}))"


def _paging(limit: int | None, offset: int | None) -> tuple[str, str]:
    clauses = (("LIMIT", limit), ("OFFSET", offset))
    return "", " ".join(f"{word} {count}" for word, count in clauses if count is not None)


_FORMS: dict[str, Form] = {
    "literal": _literal,
    "truth": "({0})",
    "parse": _parse,
    "try_parse": _parse,
    "parse_styled": _parse_styled,
    "try_parse_styled": _parse_styled,
    "to_text": _to_text,
    "fit": lambda value, args: (
        f"CASE WHEN length({args[0]}) > {value.type.size} THEN error({_text(value.detail)}) "
        f"ELSE {args[0]} END"
    ),
    "whole": "trunc({0})",
    "small": "CAST({0} AS INTEGER)",
    "not_negative": "CASE WHEN {0} < 0 THEN error('A length is negative') ELSE {0} END",
    "deeper": "CASE WHEN {0} < 100 THEN {0} + 1 ELSE error('Recursion exceeds 100 levels') END",
    "finite": "CASE WHEN NOT isfinite({0}) THEN error('Division by zero or overflow') ELSE {0} END",
    "int/": "({0} // {1})",
    "^": "xor({0}, {1})",
    "decimal": _decimal,
    "decimal/": _divide,
    "truncate": "CAST(trunc({0}, {1}) AS {type})",
    "ln": "ln({0})",
    "collate": "{0}",
    "exact": "{0}",
    "inexact": "{0}",
    "same_text": "{0} = {1}",
    "like": _like,
    "join_text": "({0} || {1})",
    "concat_ws": lambda _, args: f"concat_ws(coalesce({args[0]}, ''), {', '.join(args[1:])})",
    "size": "length({0})",
    **{name: f"{name}({{0}}, ' ')" for name in ("trim", "ltrim", "rtrim")},
    "trim_of": "trim({0}, {1})",
    "case_of": _case_of,
    "substring": (
        "substr(left({0}, CASE WHEN {1} < 1 - {2} THEN 0 ELSE CAST({1} AS BIGINT) + {2} - 1 END), "
        "CASE WHEN {1} < 1 THEN 1 ELSE {1} END)"
    ),
    "repeat": "CASE WHEN {1} >= 0 THEN repeat({0}, {1}) END",
    "find": _find,
    "find_pattern": _find_pattern,
    "character": "CASE WHEN {0} BETWEEN 0 AND 65535 THEN chr({0}) END",
    "code": "CAST(unicode(nullif({0}, '')) AS BIGINT)",
    "format": lambda value, args: f"strftime({args[0]}, {_strftime(value.detail)})",
    "date_part": lambda value, args: _PARTS.get(value.detail, value.detail + "({0})").format(*args),
    "date_add": "CAST({1} + {0} * INTERVAL '1 {detail}' AS {type})",
    "date_trunc": lambda value, args: (
        f"CAST(date_trunc('{value.detail.removeprefix('iso_')}', {args[0]}) "
        f"AS {_type_name(value.type)})"
    ),
    "round_time": _round_time,
    "days_between": "date_diff('day', {0}, {1})",
    "month_end": "last_day({0})",
    "make_date": "make_date({all})",
    "volatile": lambda value, _: _VOLATILE[value.detail],
    "count": "COUNT({0})",
    "count_rows": "COUNT(*)",
    "statistic": lambda value, args: f"{_STATISTICS[value.detail]}({args[0]})",
    "string_agg": "string_agg({0}, {1} ORDER BY {2})",
    "ascending": "{0} NULLS FIRST",
    "descending": "{0} DESC NULLS LAST",
}

LOWERING = Lowering(
    sqlglot_dialect="duckdb",
    quote=quote,
    type_name=_type_name,
    forms=FORMS | _FORMS,
    joins=JOINS
    | {"cross_apply": "CROSS JOIN LATERAL {0}", "outer_apply": "LEFT JOIN LATERAL {0} ON true"},
    paging=_paging,
    with_recursive="WITH RECURSIVE",
)
