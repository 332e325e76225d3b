"""Tells which texts in the samples stand for no value."""

from collections.abc import Sequence

from lakefall.lake.workbench import Workbench, literal
from lakefall.operations.starter.columns import Profile

# Not NA or None, which are also a country and an answer.
_SIGNS = ("\\N", "#N/A")
# These are also a surname and a number in German, so they need more than to occur.
WORDS = ("NULL", "null")
_OFTEN = 10


def find_null_marks(cells: Sequence[str], bench: Workbench) -> list[str]:
    """`cells` are columns of the table `sample`."""
    words = [w for w in WORDS if any(_is_no_value(w, c, bench) for c in holding(w, cells, bench))]
    return words + [sign for sign in _SIGNS if holding(sign, cells, bench)]


def holding(mark: str, cells: Sequence[str], bench: Workbench) -> list[str]:
    tests = ", ".join(f"bool_or({cell} = {literal(mark)})" for cell in cells)
    [found] = bench.rows(f"SELECT {tests} FROM sample")
    return [cell for cell, holds in zip(cells, found, strict=True) if holds]


def without(text: str, marks: Sequence[str]) -> str:
    for mark in marks:
        text = f"nullif({text}, {literal(mark)})"
    return text


def _is_no_value(word: str, cell: str, bench: Workbench) -> bool:
    """It stands among numbers or dates, or is more common in its column than any name is."""
    often = f"count(*) FILTER ({cell} = {literal(word)}) >= greatest({_OFTEN}, count(*) / 100)"
    if bench.rows(f"SELECT 1 FROM sample HAVING {often}"):
        return True
    others = Profile(bench, "", f"SELECT {without(cell, (*WORDS, *_SIGNS))} AS v FROM sample")
    return others.guess(".,").type.kind != "text"
