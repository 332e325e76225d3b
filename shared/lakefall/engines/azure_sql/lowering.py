"""T-SQL, as Azure SQL takes it."""

import re

from lakefall.compiler.lowering.common import FORMS, JOINS, Form, Lowering, number
from lakefall.compiler.semantics.dates import STYLES
from lakefall.compiler.tree import UNTYPED, Value
from lakefall.core.columns import INT, ColumnType
from lakefall.engines.azure_sql.dialect import COLLATION, TSQL

_STYLE_OF = {pattern: style for style, pattern in STYLES.items() if "H" not in pattern}
_PARTS = {"y": "year", "M": "month", "d": "day", "H": "hour", "m": "minute", "s": "second"}
_FRACTIONS = {"fff": "millisecond", "ffffff": "microsecond"}
_NAMES = {
    "month": "January February March April May June July August September October "
    "November December",
    "day": "Sunday Monday Tuesday Wednesday Thursday Friday Saturday",
}
_VOLATILE = {"now": "CAST(SYSUTCDATETIME() AS datetime2(6))", "random": "RAND()", "uuid": "NEWID()"}
_YEAR_FIRST = ("[0-9]" * 4 + "[-/.][0-9]%[-/.][0-9]%", "[0-9]" * 8, "[0-9]" * 8 + " %")


def _type_name(to: ColumnType) -> str:
    return TSQL.type(INT if to == UNTYPED else to)


def _text(text: str) -> str:
    # Lines are indented later, and a backslash before a line break would continue the line.
    quoted = TSQL.text(text)
    for code in (10, 13):
        quoted = quoted.replace(chr(code), f"' + NCHAR({code}) + N'")
    return f"({quoted})" if "\n" in text or "\r" in text else quoted


def _literal(value: Value, _: list[str]) -> str:
    if value.detail is None:
        return f"CAST(NULL AS {_type_name(value.type)})"
    if value.kind == "text":
        return _text(value.detail)
    if value.kind == "decimal" or (value.kind == "int" and abs(value.detail) < 2**31):
        return number(value)
    shown = number(value) if value.kind == "int" else f"'{value.detail}'"
    return f"CAST({shown} AS {_type_name(value.type)})"


def _cast(value: Value, args: list[str]) -> str:
    source = value.args[0]
    # Babelfish skips a cast from one declared decimal type to another, but not that of a sum.
    narrows = source.kind == value.kind == "decimal" and not value.type.holds(source.type)
    return f"CAST({args[0]}{' + 0' * narrows} AS {_type_name(value.type)})"


def _parse(value: Value, args: list[str]) -> str:
    text = f"TRIM({args[0]})"
    if value.kind in ("date", "timestamp"):
        # Any other form would be read by the session's language.
        known = " OR ".join(f"{text} LIKE N'{form}'" for form in _YEAR_FIRST)
        text = f"CASE WHEN {known} THEN {text} ELSE N'not YYYY-MM-DD: ' + {text} END"
    elif value.kind in ("int", "float", "bool"):
        text = f"CASE WHEN {text} = N'' THEN N'0' ELSE {text} END"
    cast = "TRY_CAST" if value.op == "try_parse" else "CAST"
    return f"{cast}({text} AS {_type_name(value.type)})"


def _to_text(value: Value, args: list[str]) -> str:
    text = f"CAST({args[0]} AS {_type_name(value.type)})"
    return f"UPPER({text})" if value.args[0].kind == "uuid" else text


def _fit(value: Value, args: list[str]) -> str:
    # T-SQL has no function that raises an error, but a failed conversion quotes its text.
    failure = f"CAST(CAST({_text(value.detail)} + LEFT({args[0]}, 0) AS int) AS nvarchar(1))"
    too_long = f"LEN({args[0]} + N'.') - 1 > {value.type.size}"
    return f"CASE WHEN {too_long} THEN {failure} ELSE {args[0]} END"


def _format(value: Value, args: list[str]) -> str:
    """FORMAT is slow and DATENAME follows the session's language, so this joins the parts."""
    if style := _STYLE_OF.get(value.detail):
        return f"CONVERT(nvarchar({len(value.detail)}), CAST({args[0]} AS date), {style})"
    tokens = [token[0] for token in re.finditer(r"(.)\1*", value.detail)]
    return f"({' + '.join(_piece(token, args[0]) for token in tokens)})"


def _piece(token: str, moment: str) -> str:
    part = _FRACTIONS.get(token) or _PARTS.get(token[0])
    if part is None:
        return _text(token)
    if part in _NAMES and len(token) > 2:
        names = (name if len(token) > 3 else name[:3] for name in _NAMES[part].split())
        options = " ".join(f"WHEN {n} THEN {_text(name)}" for n, name in enumerate(names, 1))
        return f"CASE DATEPART({'weekday' if part == 'day' else part}, {moment}) {options} END"
    digits = f"CAST(DATEPART({part}, {moment}) AS nvarchar(6))"
    return digits if len(token) == 1 else f"RIGHT(N'00000' + {digits}, {len(token)})"


def _like(value: Value, args: list[str]) -> str:
    text, pattern = args
    known = value.args[1].detail if value.args[1].op == "literal" else None
    if known and known.endswith("%"):
        return f"{text} LIKE {pattern}"
    # The full stops make trailing spaces count.
    ended = _text(f"{known}.") if known else f"(REPLACE({pattern}, N'[', N'[[]') + N'.')"
    return f"({text} + N'.') LIKE {ended}"


def _paging(limit: int | None, offset: int | None) -> tuple[str, str]:
    if offset is None:
        return "" if limit is None else f" TOP ({limit})", ""
    return "", f"OFFSET {offset} ROWS" + ("" if limit is None else f" FETCH NEXT {limit} ROWS ONLY")


_FORMS: dict[str, Form] = {
    "literal": _literal,
    "truth": "CAST(CASE WHEN {0} THEN 1 WHEN NOT ({0}) THEN 0 END AS bit)",
    "cast": _cast,
    "parse": _parse,
    "try_parse": _parse,
    "parse_styled": "CONVERT({type}, {0}, {detail})",
    "try_parse_styled": "TRY_CONVERT({type}, {0}, {detail})",
    "to_text": _to_text,
    "fit": _fit,
    "whole": "{0}",
    "small": "CAST({0} AS int)",
    "not_negative": "{0}",
    "deeper": "CASE WHEN {0} < 100 THEN {0} + 1 ELSE CAST(CONCAT(N'Too deep: ', {0}) AS int) END",
    "finite": "{0}",
    "int/": "({0} / {1})",
    "^": "({0} ^ {1})",
    "decimal": "CAST({0} {detail} {1} AS {type})",
    "decimal/": lambda value, args: (
        f"CAST(ROUND({args[0]} / {args[1]}, {value.type.scale}, 1) AS {value.type})"
    ),
    "truncate": "CAST(ROUND({0}, {1}, 1) AS {type})",
    "ln": "LOG({0})",
    "collate": f"({{0}} COLLATE {COLLATION})",
    # Comparison pads text with spaces, so text is ended by a character that sorts before any.
    "exact": "({0} + NCHAR(1))",
    "inexact": "LEFT({0}, LEN({0}) - 1)",
    "same_text": "{0} = {1} AND {0} + NCHAR(1) = {1} + NCHAR(1)",
    "like": _like,
    "join_text": "({0} + {1})",
    "concat_ws": "CONCAT_WS({all})",
    "size": "CAST(LEN({0} + N'.') - 1 AS bigint)",
    "trim": "TRIM({0})",
    "trim_of": "TRIM({1} FROM {0})",
    "ltrim": "LTRIM({0})",
    "rtrim": "RTRIM({0})",
    "case_of": "{detail}({0} COLLATE SQL_Latin1_General_CP1_CI_AS)",
    "substring": "SUBSTRING({all})",
    "repeat": "REPLICATE({all})",
    "find": "CAST(CHARINDEX({all}) AS bigint)",
    "find_pattern": "CAST(PATINDEX({all}) AS bigint)",
    "character": "CAST(NCHAR({0}) AS nvarchar(1))",
    "code": "CAST(UNICODE({0}) AS bigint)",
    "format": _format,
    "date_part": "CAST(DATEPART({detail}, {0}) AS bigint)",
    "date_add": "DATEADD({detail}, {0}, {1})",
    "date_trunc": "DATETRUNC({detail}, {0})",
    "round_time": "CAST(CAST({0} AS datetime2({detail})) AS {type})",
    "days_between": "CAST(DATEDIFF(day, {0}, {1}) AS bigint)",
    "month_end": "EOMONTH({0})",
    "make_date": "DATEFROMPARTS({all})",
    "volatile": lambda value, _: _VOLATILE[value.detail],
    "count": "COUNT_BIG({0})",
    "count_rows": "COUNT_BIG(*)",
    "statistic": "{detail}({0})",
    "string_agg": "STRING_AGG({0}, {1}) WITHIN GROUP (ORDER BY {2})",
    "ascending": "{0}",
    "descending": "{0} DESC",
}

LOWERING = Lowering(
    sqlglot_dialect="tsql",
    quote=TSQL.quote,
    type_name=_type_name,
    forms=FORMS | _FORMS,
    joins=JOINS | {"cross_apply": "CROSS APPLY {0}", "outer_apply": "OUTER APPLY {0}"},
    paging=_paging,
    with_recursive="WITH",
)
