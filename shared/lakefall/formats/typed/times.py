"""SQL that reads dates and timestamps, in the spellings that have one meaning only."""

import re

from lakefall.core.columns import ColumnType
from lakefall.formats.typed.expressions import let, matches
from lakefall.lake.workbench import literal

_DAY = r"\d{4}-\d\d-\d\d"
_CLOCK = r"([01]?\d|2[0-3]):\d\d:\d\d(\.\d{1,6}0*)?"
_OFFSET = r"(Z|[+-](0\d|1[0-5])(:?[0-5]\d)?)"
_ISO = f"{_DAY}([T ]{_CLOCK}{_OFFSET}?)?"
CANONICAL_DATE = r"[1-9]\d{3}-\d\d-\d\d"
CANONICAL_TIMESTAMP = rf"{CANONICAL_DATE}[T ]{_CLOCK}(Z|\+00(:00)?)?"
_HAS_OFFSET = r":\d\d(\.\d+)?[Z+-]"
# Each turns another spelling of year, month, day into the one above.
_RESPELLINGS = (
    (r"^(\d{4})(\d\d)(\d\d)T?(\d\d)(\d\d)(\d\d)", r"\1-\2-\3 \4:\5:\6"),
    (r"^(\d{4})(\d\d)(\d\d)($|[T ])", r"\1-\2-\3\4"),
    (r"^(\d{4})[-/.](\d\d?)[-/.](\d\d?)", r"\1-0\2-0\3"),
    (r"^(\d{4})-0?(\d\d)-0?(\d\d)", r"\1-\2-\3"),
    (r" ?(UTC|GMT|z)$", "Z"),
    (r"^(.{10}[T ]\d\d?:\d\d)($|[ Z+-])", r"\1:00\2"),
    (r"(:\d\d),(\d)", r"\1.\2"),
    (r"(:[\d.]+) ([Z+-])", r"\1\2"),
)
_WORDED_DAYS = ("%d %b %Y", "%d-%b-%Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y", "%b %d %Y")
_WORDED = [day + clock for day in _WORDED_DAYS for clock in ("", " %H:%M", " %H:%M:%S")]
_IN_RANGE = "BETWEEN TIMESTAMP '0001-01-01' AND TIMESTAMP '9999-12-31 23:59:59.999999'"


def to_date(text: str, pattern: str | None) -> str:
    """A time of day is allowed if it is midnight. The day is the one that is written."""
    midnight = matches("t", rf"{_DAY}([T ]0?0:00:00(\.0+)?{_OFFSET}?)?")
    day = f"CASE WHEN {midnight} AND t >= '0001' THEN TRY_CAST(t[:10] AS DATE) END"
    return let("t", _as_iso(text, pattern), day)


def to_timestamp(text: str, pattern: str | None, zone: str) -> str:
    instant = f"""CASE WHEN NOT {matches("t", _ISO)} THEN NULL
        WHEN regexp_matches(t, {literal(_HAS_OFFSET)})
        THEN make_timestamp(epoch_us(TRY_CAST(t AS TIMESTAMPTZ)))
        ELSE {_to_utc("TRY_CAST(t AS TIMESTAMP)", zone)} END"""
    in_range = f"CASE WHEN u {_IN_RANGE} THEN u END"
    return let("u", let("t", _as_iso(text, pattern), instant), in_range)


def _as_iso(text: str, pattern: str | None) -> str:
    """The text in ISO 8601. `pattern` is tried first, then ISO unless it is year-day-month."""
    respelled = text
    for found, replacement in _RESPELLINGS:
        respelled = f"regexp_replace({respelled}, {literal(found)}, {literal(replacement)})"
    iso = f"CASE WHEN {matches(text, _ISO)} THEN {text} ELSE {respelled} END"
    if not pattern:
        names_month = f"regexp_matches({text}, '\\pL.* ?\\d{{4}}')"
        worded = f"CASE WHEN {names_month} THEN {_parsed(text, _WORDED)} END"
        return f"CASE WHEN regexp_matches({text}, '^\\d{{4}}') THEN {iso} ELSE {worded} END"
    if re.match(r"%Y.?%d", pattern):
        return _parsed(text, [pattern])
    dashed = f"CASE WHEN regexp_matches({text}, '^{_DAY}') THEN {iso} END"
    return f"coalesce({_parsed(text, [pattern])}, {dashed})"


def _parsed(text: str, patterns: list[str]) -> str:
    """DuckDB takes `epoch` under any pattern, and `30` as a year of four digits."""
    parsed = f"try_strptime({text}, [{', '.join(map(literal, patterns))}])"
    sound = f"""regexp_matches({text}, '\\d')
        AND (year(s) >= 1000 OR contains({text}, lpad(year(s)::VARCHAR, 4, '0')))"""
    return let("s", parsed, f"CASE WHEN {sound} THEN s::VARCHAR END")


def _to_utc(local: str, zone: str) -> str:
    """NULL for a time that the zone's clocks skipped, or showed twice."""
    if zone == "UTC":
        return local

    def on_clock(instant: str) -> str:
        return f"timezone({literal(zone)}, make_timestamptz(epoch_us({instant})))"

    def under_offset_of(day: str) -> str:
        return f"make_timestamp(epoch_us(w) - epoch_us({on_clock(day)}) + epoch_us({day}))"

    before, after = (under_offset_of(f"w {sign} INTERVAL 1 DAY") for sign in "-+")
    choice = f"""CASE WHEN b = a THEN a
        WHEN {on_clock("b")} = w AND {on_clock("a")} <> w THEN b
        WHEN {on_clock("a")} = w AND {on_clock("b")} <> w THEN a END"""
    return let("w", local, let("b", before, let("a", after, choice)))


def advice(text: str, to: ColumnType, pattern: str | None, zone: str) -> dict[str, str]:
    """What to say about a text that did not convert, by the condition under which it applies."""
    too_fine = f"regexp_matches({text}, ':\\d\\d[.,]\\d{{6}}0*[1-9]')"
    cases = {too_fine: "it is finer than a microsecond"}
    in_utc = f"{to_timestamp(text, pattern, 'UTC')} IS NOT NULL"
    if to.kind == "date":
        cases[in_utc] = "it has a time of day, so make the column a timestamp"
    elif zone != "UTC":
        cases[in_utc] = (
            f"the clocks of `timezone` {zone} skipped that time or showed it twice, "
            "so write it with its offset"
        )
    cases[f"regexp_matches({text}, '\\d')"] = (
        f"it does not fit the column's `format`, {pattern}"
        if pattern
        else "write it as 2031-01-31, or give the column a `format` such as %d/%m/%Y or %m/%d/%Y"
    )
    return cases
