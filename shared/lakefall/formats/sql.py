"""Small pieces of the workbench's SQL."""

from collections.abc import Iterable

from lakefall.lake.workbench import literal, quote

# Working columns start with a space, as no column of a table may.
LINE, PROBLEM, ROW = quote(" line"), quote(" problem"), quote(" row")
TOTAL, KEYLESS = quote(" total"), quote(" keyless")


def matches(text: str, pattern: str) -> str:
    return f"regexp_full_match({text}, {literal(pattern)})"


def let(name: str, value: str, body: str) -> str:
    """`body`, with `value` worked out once under `name`."""
    return f"list_transform([{value}], lambda {name}: {body})[1]"


def first_of(cases: Iterable[tuple[str, str]]) -> str:
    """The text that goes with the first condition that holds, or NULL."""
    whens = " ".join(f"WHEN {condition} THEN {text}" for condition, text in cases)
    return f"CASE {whens} END" if whens else "NULL::VARCHAR"


def names(columns: Iterable[str]) -> str:
    return ", ".join(map(quote, columns))
