"""Says what went wrong in a model in the user's terms, the same whichever engine found it."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import date
from enum import Enum

from lakefall.core.errors import LakefallError, WarehouseError
from lakefall.core.tables import Table


class Trouble(Enum):
    # One, because some engines give one error for both.
    NO_RESULT = "division by zero, or a function such as SQRT with no result"
    OVERFLOW = "arithmetic overflow: a value is too large for its type"
    CONVERSION = "conversion failed: a value does not fit the type that it is converted to"
    LENGTH = "a length is negative"
    SUBQUERY = "a subquery that stands for one value gave more than one row"
    RECURSION = "recursion exceeds 100 levels, or those of OPTION (MAXRECURSION)"
    JSON = "a text is not valid JSON, or lacks what a strict path asks for"
    ZONE = "a text is not the name that Windows gives a time zone"
    TRANSLATE = "the second and third arguments of TRANSLATE differ in length"


_TOO_LONG = re.compile(
    r"(a value of column .+?|a \w+ cast to text) has more than \d+ (characters|bytes)"
)
_WORDS = {
    Trouble.NO_RESULT: r"(divide|division|remainder) by zero|cannot take (logarithm|square root)"
    r"|is undefined outside",
    Trouble.OVERFLOW: r"overflow|out[ _]of[ _]range|could not cast value|casting value .* failed"
    r"|could not convert string .* to (int|decimal)",
    Trouble.CONVERSION: r"cannot convert|could not convert|conversion failed|error converting"
    r"|invalid input syntax|(date|time|timestamp) field value|date/time field|date out of range"
    r"|cannot construct|datetime_field_out_of_bounds|cast_invalid_input|cannot_parse_timestamp",
    Trouble.LENGTH: r"length is negative|invalid length|negative substring",
    Trouble.SUBQUERY: r"more than one row returned|subquery returned more than",
    Trouble.RECURSION: r"recursion exceeds|maximum recursion",
    Trouble.JSON: r"JSON text is not properly|(cannot|not) be found .* JSON path|type json",
    Trouble.ZONE: r"time zone parameter",
    Trouble.TRANSLATE: r"arguments of (the )?TRANSLATE",
}


class ModelError(LakefallError):
    """An error in the user's SQL. With a `day` it is in that date's result, which a model's past
    needs. Without, it is in the latest rows, and a later date may mend it."""

    def __init__(self, error: WarehouseError, table: Table | None, day: date | None) -> None:
        super().__init__(str(error))
        self.error, self.table, self.day = error, table, day

    def explained(
        self, troubles: Mapping[int, Trouble], opening: str = "", latest: date | None = None
    ) -> WarehouseError:
        """The error for a user. `latest` is the last date that was loaded when it arose."""
        message = str(self.error)
        if self.table:
            when = f" on {self.day}" if self.day else f" after {latest}" if latest else ""
            way_on = "; mend the model, or correct or withdraw the file" if self.day else ""
            cause = _plain(message, troubles.get(self.error.code or 0))
            message = f"{self.table.name}{when}: {cause}{way_on}"
        error = type(self.error)(opening + message)
        error.code = self.error.code
        return error


@contextmanager
def blaming(table: Table | None, day: date | None = None) -> Iterator[None]:
    """The database's own message does not say which model or date it is about."""
    try:
        yield
    except WarehouseError as error:
        raise ModelError(error, table, day) from error


def _plain(text: str, numbered: Trouble | None) -> str:
    if too_long := _TOO_LONG.search(text):
        return too_long[0]
    if "Recursion exceeds" in text:  # On Azure SQL, this is raised as a failed conversion.
        return Trouble.RECURSION.value
    if numbered:
        return numbered.value
    # A message may go on to quote a row's value, so the words that come first decide.
    found = [
        (match.start(), trouble.value)
        for trouble, words in _WORDS.items()
        if (match := re.search(words, text, re.IGNORECASE))
    ]
    return min(found)[1] if found else text.partition("\n")[0]
