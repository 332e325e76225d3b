"""What a DBA added to Lakefall's objects must outlast their being made again. An engine is told
which objects those are, and says what it can carry over."""

from collections.abc import Mapping

from msgspec import Struct

from lakefall.core.columns import Column
from lakefall.core.tables import Name

# A role, and the quoted name of an object that it may read.
Grant = tuple[str, str]


class Remade(Struct, frozen=True):
    """An object that is made again, with the one that it replaces."""

    old: Name
    new: Name
    kind: str  # The new one's: TABLE, VIEW, FUNCTION or PROCEDURE.
    # What becomes of each of Lakefall's columns, by its old name in lower case. None if it goes.
    columns: Mapping[str, Column | None]
    # Whether the old object is an entity's or model's table, to which columns can be added.
    was_table: bool = False
    # A working table has other columns of Lakefall's besides, which keep their names.
    is_working: bool = False
    # The indexes that Lakefall gave the old object, and those that it gives the new one.
    old_indexes: frozenset[str] = frozenset()
    new_indexes: frozenset[str] = frozenset()
    # The column of the old object's primary key, and whether the new one has such a key.
    old_key: str | None = None
    has_key: bool = False

    def is_added(self, column: str) -> bool:
        """Whether someone other than Lakefall gave the old object this column."""
        return self.was_table and column.lower() not in self.columns

    def new_name(self, column: str) -> str | None:
        if column.lower() not in self.columns:
            return column if self.is_working else None
        successor = self.columns[column.lower()]
        return successor.name if successor else None


class Carried(Struct):
    """The statements that put an object's additions back, and what they would leave out."""

    statements: list[str] = []
    lost: list[str] = []
