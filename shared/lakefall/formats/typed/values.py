"""SQL that turns text into a typed value, or into NULL if the text is not exactly such a value.

DuckDB's own casts round, and take `0x1F`, `1_000` and `inf`, so a pattern guards each one.
"""

from collections.abc import Iterable

from msgspec import Struct

from lakefall.core.columns import MAX_PRECISION, ColumnType
from lakefall.formats import limits
from lakefall.formats.typed import times
from lakefall.formats.typed.expressions import first_of, let, matches
from lakefall.lake.workbench import literal, sql_type

TRUE = ("true", "t", "yes", "y", "1", "1.0")
FALSE = ("false", "f", "no", "n", "0", "0.0")
UUID = r"(?i)[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"
PADDING = " \t\r\n\xa0\u202f"
_NUMBER = r"[+-]?(\d+\.?\d*|\.\d+)"
_EXPONENT = r"[eE][+-]?\d{1,3}"
_SPACES = "[ '\u2019\xa0\u202f]"  # Between thousands.
_SHOWN_CHARACTERS = 100


class Notation(Struct, frozen=True):
    """How values are written. `decimal` is None where no setting governs it."""

    decimal: str | None = None
    format: str | None = None
    timezone: str = "UTC"


def unpadded(text: str) -> str:
    """Most values have no padding, and to look is cheaper than to trim."""
    return f"""CASE WHEN {matches(text, "[!-~](.*[!-~])?")} THEN {text}
        ELSE nullif(trim({text}, {literal(PADDING)}), '') END"""


def strip(text: str, to: ColumnType, is_key: bool = True) -> str:
    """Text stays as it is written, but a key loses its spaces. Other types lose all padding."""
    if to.kind != "text":
        return unpadded(text)
    padded = f"starts_with({text}, ' ') OR ends_with({text}, ' ')"
    trimmed = f"nullif(CASE WHEN {padded} THEN trim({text}, ' ') ELSE {text} END, '')"
    return trimmed if is_key else text


def with_nulls(text: str, null_values: Iterable[str]) -> str:
    nulls = ", ".join(map(literal, null_values))
    return f"CASE WHEN {text} NOT IN ({nulls}) THEN {text} END" if nulls else text


def to_type(text: str, to: ColumnType, notation: Notation) -> str:
    """The value of `text` in any spelling that has one meaning. `strip` it first."""
    value = _any_spelling(text, to, notation)
    if canonical := if_canonical(text, to, notation):
        return f"CASE WHEN {text} IS NOT NULL THEN coalesce({canonical}, {value}) END"
    return value


def if_canonical(text: str, to: ColumnType, notation: Notation) -> str | None:
    """Takes only the spelling that programs write, at a fraction of the cost, if there is one."""
    mark, number = notation.decimal or ".", text
    match to.kind:
        case "int":
            pattern = r"-?\d+"
        case "decimal" | "float":
            places = to.scale if to.kind == "decimal" else MAX_PRECISION
            pattern = rf"-?\d{{1,{MAX_PRECISION}}}([{mark}]\d{{0,{places}}})?"
            number = text if mark == "." else f"replace({text}, ',', '.')"
        case "date" if not notation.format:
            pattern = times.CANONICAL_DATE
        case "timestamp" if not notation.format and notation.timezone == "UTC":
            pattern = times.CANONICAL_TIMESTAMP
        case _:
            return None
    return f"CASE WHEN {matches(text, pattern)} THEN {_cast(number, to)} END"


def is_unfit_text(text: str, to: ColumnType) -> str:
    size = to.size or limits.ROW_BYTES
    return f"(strlen({text}) > {size} AND length({text}) > {size} OR contains({text}, chr(0)))"


def _cast(text: str, to: ColumnType) -> str:
    value = f"TRY_CAST({text} AS {sql_type(to)})"
    return f"({value} + 0)" if to.kind == "float" else value  # The sum turns -0 into 0.


def _any_spelling(text: str, to: ColumnType, notation: Notation) -> str:
    match to.kind:
        case "text":
            return f"CASE WHEN NOT {is_unfit_text(text, to)} THEN {text} END"
        case "bool":
            word = f"lower({text})"
            return f"CASE WHEN {word} IN {TRUE} THEN true WHEN {word} IN {FALSE} THEN false END"
        case "uuid":
            spelled = matches(text, rf"{UUID}|\{{{UUID}\}}|[0-9a-f]{{32}}")
            return f"CASE WHEN {spelled} THEN {_cast(text, to)} END"
        case "date":
            return times.to_date(text, notation.format)
        case "timestamp":
            return times.to_timestamp(text, notation.format, notation.timezone)
    # A spreadsheet saves a long id as 1.23457E+11, which has lost its last digits.
    exponents = to.kind != "int" or notation.decimal is None
    # Accountants write -5 as (5) or as 5-.
    sign_first = rf"regexp_replace({text}, '^\((\d.*)\)$|^(\d.*)-$', '-\1\2')"
    number = let("m", sign_first, _ungrouped("m", notation.decimal or "."))
    return let("n", number, _exact("n", to, exponents))


def _ungrouped(text: str, mark: str) -> str:
    """With a point as the decimal mark, and without thousands separators.

    `1,200` alone could be either of two numbers, and is left as it is for the caller to reject.
    """
    other = "." if mark == "," else ","
    fraction = rf"[{mark}]\d+"
    grouped = (
        rf"[+\-\x{{2212}}]?[1-9]\d{{0,2}}(({_SPACES}\d{{3}})+({fraction})?"
        rf"|([{other}]\d{{2,3}})*[{other}]\d{{3}}{fraction}|([{other}]\d{{3}}){{2,}})"
    )
    joined = f"regexp_replace({text}, {literal(f'{_SPACES}|[{other}]')}, '', 'g')"
    return f"""translate(CASE WHEN {matches(text, grouped)} THEN {joined}
        WHEN NOT contains({text}, '{other}') THEN {text} END, '{mark}\u2212', '.-')"""


def _exact(number: str, to: ColumnType, exponents: bool) -> str:
    spelled = matches(number, f"{_NUMBER}({_EXPONENT})?" if exponents else _NUMBER)
    if to.kind == "float":
        value = _cast(number, to)
        vanishes = f"{value} = 0 AND regexp_matches({number}, '^[^eE]*[1-9]')"
        return f"CASE WHEN {spelled} AND isfinite({value}) AND NOT ({vanishes}) THEN {value} END"
    return f"CASE WHEN {spelled} THEN {_shifted(number, to)} END"


def _shifted(number: str, to: ColumnType) -> str:
    """Moves the point as text, and checks that only zeros lie past the type's last place."""
    whole = rf"regexp_extract({number}, '^[+-]?(\d*)', 1)"
    fraction = rf"regexp_extract({number}, '\.(\d*)', 1)"
    exponent = rf"coalesce(TRY_CAST(regexp_extract({number}, '[eE](.*)', 1) AS INT), 0)"
    zeros = f"repeat('0', abs({exponent}) + {to.scale + 1})"
    digits = f"{zeros} || {whole} || {fraction} || {zeros}"
    point = f"length({zeros}) + length({whole}) + {exponent}"
    sign = f"CASE WHEN starts_with({number}, '-') THEN '-' ELSE '' END"
    kept = f"{sign} || '0' || ltrim(d[:p], '0') || '.' || d[p + 1:p + {to.scale}]"
    exact = f"""CASE WHEN ltrim(d[p + {to.scale + 1}:], '0') = ''
        THEN TRY_CAST(rtrim({kept}, '.') AS {sql_type(to)}) END"""
    return let("d", digits, let("p", point, exact))


def quoted(value: str) -> str:
    """A value of any type as a message quotes it."""
    text = f"({value})::VARCHAR"
    cut = f"CASE WHEN length({text}) > {_SHOWN_CHARACTERS} THEN '...' ELSE '' END"
    start = f"regexp_replace(left({text}, {_SHOWN_CHARACTERS}), '[[:cntrl:]]', '\ufffd', 'g')"
    return f"coalesce('''' || {start} || {cut} || '''', 'NULL')"


def complaint(column: str, text: str, to: ColumnType, notation: Notation) -> str:
    """Why `text` is no value of the column, and what mends that. `column` is SQL too."""
    start = f"'column ' || {column} || ': '"
    return f"{start} || {quoted(text)} || ' is no {to}; ' || {_advice(text, to, notation)}"


def _advice(text: str, to: ColumnType, notation: Notation) -> str:
    otherwise = "if it means no value, list it in `null_values`"
    cases: dict[str, str] = {}
    if to.kind == "text":
        cases[f"contains({text}, chr(0))"] = "it holds a NUL character; check `csv.encoding`"
        otherwise = "it is too long, so widen the column's type"
    elif to.kind == "bool":
        otherwise = f"write true or false, yes or no, or 1 or 0; {otherwise}"
    elif to.kind in ("date", "timestamp"):
        cases = times.advice(text, to, notation.format, notation.timezone)
    elif to.kind != "uuid":
        other = "." if notation.decimal == "," else ","
        cases[matches(text, rf"[+-]?([\d.,]|{_SPACES})*[{other}]\d+")] = (
            f'if "{other}" is the decimal mark, set `csv.decimal` to it; '
            "if it separates thousands, save the file without separators"
            if notation.decimal
            else "its comma may separate thousands or decimals, so save it as a number, not as text"
        )
        cases[matches(text, rf"[+-]?[\d.,]*\d({_EXPONENT})?")] = (
            "nothing is rounded, so write it in full or widen the column's type"
        )
        cases[rf"regexp_matches({text}, '\pN')"] = "write it in plain digits, without a unit"
    return first_of(((test, literal(why)) for test, why in cases.items()), literal(otherwise))
