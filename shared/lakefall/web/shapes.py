"""Parts that requests and answers share."""

from collections.abc import Callable, Sequence
from datetime import date
from typing import Annotated, Generic, TypeVar

from msgspec import Meta, Struct

T = TypeVar("T")
Text = Annotated[str, Meta(min_length=1, max_length=1024, pattern=r"^[^\x00]*$")]
Limit = Annotated[int, Meta(ge=1, le=500)]
Offset = Annotated[int, Meta(ge=0, le=10**9, description="The `next` of the page before.")]


class Ask(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A request that takes no parameters."""


class ById(Ask, frozen=True, kw_only=True):
    id: Text


class Paged(Ask, frozen=True, kw_only=True):
    limit: Limit = 50
    offset: Offset = 0


class PipelineAsk(Ask, frozen=True, kw_only=True):
    pipeline: Text


class RunAsk(PipelineAsk, frozen=True, kw_only=True):
    force: Annotated[date | None, Meta(description="A date to count as complete.")] = None


class PathAsk(Ask, frozen=True, kw_only=True):
    path: Annotated[Text, Meta(description="A file's path under landing.")]
    delivery: Annotated[
        Annotated[int, Meta(ge=1, le=2**62)] | None,
        Meta(description="Only this version of the path, by its asset id."),
    ] = None


class WithdrawAsk(PathAsk, frozen=True, kw_only=True):
    correction: Annotated[
        bool, Meta(description="Only the version in force, so that the one before returns.")
    ] = False


class DateAsk(PipelineAsk, frozen=True, kw_only=True):
    date: date


class ReloadAsk(Ask, frozen=True, kw_only=True):
    tables: Annotated[list[Text], Meta(min_length=1)]
    truncate: Annotated[bool, Meta(description="Empty them first, so rows get new keys.")] = False


class Page(Struct, Generic[T]):
    """`next` is the `offset` of the next page, and null on the last."""

    items: list[T]
    next: int | None


def fetch_page(ask: Paged, fetch: Callable[[int, int], Sequence[T]]) -> Page[T]:
    """`fetch` takes a limit and an offset."""
    found = fetch(ask.limit + 1, ask.offset)
    return Page(
        list(found[: ask.limit]), ask.offset + ask.limit if len(found) > ask.limit else None
    )


def cut_page(ask: Paged, items: Sequence[T]) -> Page[T]:
    return fetch_page(ask, lambda limit, offset: items[offset : offset + limit])


def check_date(day: date | None) -> None:
    """Leaves room to count days back and forward from it."""
    if day and not 1000 <= day.year <= 9000:
        raise ValueError("the year must be from 1000 to 9000")
