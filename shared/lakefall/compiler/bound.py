"""Models whose names and types are resolved: all that the runtime needs to know of them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from lakefall.core.columns import Column

if TYPE_CHECKING:
    from lakefall.compiler.lowering.common import Lowering

# No model can write the last two. `versions` is a plain name that is joined on `_sk`, and
# `deletes` is a feed's `deleted.` with the deletes that a newer change has undone.
View = Literal["plain", "delta", "deleted", "history", "versions", "deletes"]
PREFIXED: tuple[View, ...] = ("delta", "deleted", "history")
DELIVERED: tuple[View, ...] = ("delta", "deleted", "deletes")


@dataclass(frozen=True, order=True)
class Read:
    """An entity or model of a pipeline, seen in one way."""

    pipeline: str
    name: str
    view: View = "plain"


@dataclass(frozen=True)
class Select:
    """`ctes` is a whole WITH clause or empty. `body` is valid in a derived table and a view."""

    ctes: str
    body: str


Source = Callable[[Read], str]


@dataclass(frozen=True)
class BoundModel:
    """If `deletes`, the SELECT ends with one more output: `_deleted`, an int that is 0 or 1.

    With `feeds`, further outputs say which change of each a row comes from.
    """

    pipeline: str
    name: str
    columns: tuple[Column, ...]
    key: tuple[str, ...]
    deletes: bool
    reads: frozenset[Read]
    # The models whose SELECT is part of its own.
    takes_in: frozenset[Read]
    feeds: tuple[Read, ...]
    # Whether it uses a clock or random function.
    volatile: bool
    write: Callable[["Lowering", Source], Select] = field(repr=False, compare=False)

    def select(self, lowering: "Lowering", source: Source) -> Select:
        """The model's SQL. `source` gives a table's name, or a derived table in parentheses."""
        return self.write(lowering, source)


@dataclass(frozen=True)
class Binding:
    """Each pipeline's models, ordered so that a model follows all that it needs."""

    models: dict[str, list[BoundModel]]
