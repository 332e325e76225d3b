"""Says what went wrong in a model in the user's terms, the same whichever engine found it."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date

from lakefall.core.errors import LakefallError, WarehouseError
from lakefall.core.tables import Table

_TOO_LONG = re.compile(r"(a value of column .+?|a \w+ cast to text) has more than \d+ characters")
# Each fault, with SQL Server's numbers for it and the words of the other engines.
_FAULTS: dict[str, tuple[set[int], str]] = {
    # On DuckDB, floats give one error for both.
    "division by zero, or a function such as SQRT with no result": (
        {3623, 8134},
        r"divi(de|sion) by zero|cannot take (logarithm|square root)|is undefined outside",
    ),
    "arithmetic overflow: a value is too large for its type": (
        {220, 232, 244, 248, 517, 535, 8115},
        r"overflow|out of range|could not cast value|casting value .* failed"
        r"|could not convert string .* to (int|decimal)",
    ),
    "conversion failed: a value does not fit the type that it is converted to": (
        {241, 242, 245, 289, 295, 8114, 8169, 9807},
        r"cannot convert|could not convert|conversion failed|error converting|invalid input syntax"
        r"|(date|time|timestamp) field value|date/time field|date out of range|cannot construct",
    ),
    "a length is negative": ({536, 537}, r"length is negative|invalid length|negative substring"),
    "a subquery that stands for one value gave more than one row": (
        {512},
        r"more than one row returned|subquery returned more than",
    ),
    "recursion exceeds 100 levels": ({530}, r"recursion exceeds|maximum recursion"),
}


class Fault(LakefallError):
    """An error in the user's SQL. With a `day` it is in that date's result, which a model's past
    needs. Without, it is in the latest rows, and a later date may mend it."""

    def __init__(self, error: WarehouseError, table: Table | None, day: date | None = None):
        self.error, self.table, self.day = error, table, day
        super().__init__(self.explain(None))

    def explain(self, latest: date | None) -> str:
        """`latest` is the last date that was loaded when it arose."""
        if self.table is None:
            return str(self.error)
        when = f" on {self.day}" if self.day else f" after {latest}" if latest else ""
        way_on = "; mend the model, or correct or withdraw the file" if self.day else ""
        return f"{self.table.name}{when}: {_plain(self.error)}{way_on}"

    def as_error(self, message: str) -> WarehouseError:
        error = type(self.error)(message)
        error.code = self.error.code
        return error


@contextmanager
def blaming(table: Table | None, day: date | None = None) -> Iterator[None]:
    """The database's own message does not say which model or date it is about."""
    try:
        yield
    except WarehouseError as error:
        raise Fault(error, table, day) from error


def _plain(error: WarehouseError) -> str:
    text = str(error)
    if too_long := _TOO_LONG.search(text):
        return too_long[0]
    for fault, (numbers, _) in _FAULTS.items():
        if error.code in numbers:
            return fault
    # A message may go on to quote a row's value, so the words that come first decide.
    found = [
        (match.start(), fault)
        for fault, (_, words) in _FAULTS.items()
        if (match := re.search(words, text, re.IGNORECASE))
    ]
    return min(found)[1] if found else text.partition("\n")[0]
