"""Builders of small expressions in the workbench's SQL."""

from collections.abc import Iterable

from lakefall.lake.workbench import literal, quote


def matches(text: str, pattern: str) -> str:
    return f"regexp_full_match({text}, {literal(pattern)})"


def let(name: str, value: str, body: str) -> str:
    """`body`, with `value` worked out once under `name`."""
    return f"list_transform([{value}], lambda {name}: {body})[1]"


def first_of(cases: Iterable[tuple[str, str]], otherwise: str = "NULL") -> str:
    """The value that goes with the first condition that holds."""
    whens = " ".join(f"WHEN {condition} THEN {value}" for condition, value in cases)
    return f"CASE {whens} ELSE {otherwise} END" if whens else otherwise


def column_list(names: Iterable[str]) -> str:
    return ", ".join(map(quote, names))
