"""What the API works on, wherever it is served."""

from collections.abc import Callable
from dataclasses import dataclass

from lakefall.api import Lakefall


@dataclass(frozen=True)
class Activity:
    """What this server itself is doing. `turns` counts those that it has finished."""

    busy: bool = False
    label: str = ""
    done: int = 0
    total: int = 0
    turns: int = 0
    error: str | None = None


@dataclass(frozen=True)
class Visitor:
    name: str | None = None
    may_act: bool = False
    sees_values: bool = False


# Someone who has a function key, or the local console's token.
KEY_HOLDER = Visitor(may_act=True, sees_values=True)


@dataclass(frozen=True)
class Backend:
    """`start_run` gives a pipeline a turn in the background. `root` is the URL path before `/api`.

    `reads_landing` says that no events announce files here, so a manual run looks for them.
    """

    lakefall: Lakefall
    start_run: Callable[[str], None]
    root: str = ""
    visitor: Visitor = Visitor()
    activity: Activity = Activity()
    reads_landing: bool = False
