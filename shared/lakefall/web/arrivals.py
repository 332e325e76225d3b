"""What became of each entity's files on each date, and why."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Annotated, Literal

from msgspec import Meta

from lakefall.core.clock import now
from lakefall.core.errors import NotFound
from lakefall.operations.window import Days, Standing, read_window, statuses_in
from lakefall.readiness.plan import takes
from lakefall.readiness.states import AssetStatus
from lakefall.readiness.timing import deadline
from lakefall.settings.project import Project
from lakefall.steps.session import Session
from lakefall.web.backend import Backend
from lakefall.web.shapes import Paged, PipelineAsk, Text, check_date, cut_page

State = Literal[
    "refused",
    "held",
    "missed",
    "waiting",
    "loaded",
    "withdrawn",
    "late",
    "missing",
    "forced",
    "none",
]
# By asset state. A cell with several files shows the first of these that any of them has.
_SHOWN: dict[str, State] = {
    "refused": "refused",
    "held": "held",
    "missed": "missed",
    "registered": "waiting",
    "stored": "waiting",
    "loaded": "loaded",
    "withdrawn": "withdrawn",
}
_PROBLEMS = {"refused", "held", "missed", "late", "missing"}
# How far past the newest file the grid opens, so that it shows both that file and overdue dates.
_OVERDUE_SHOWN = timedelta(days=7)


class GridAsk(Paged, frozen=True, kw_only=True):
    until: date | None = None
    days: Annotated[int, Meta(ge=1, le=62)] = 21
    match: Annotated[str, Meta(description="Part of a pipeline's or entity's name.")] = ""
    problems: Annotated[bool, Meta(description="Only the rows that have one.")] = False

    def __post_init__(self) -> None:
        check_date(self.until)


class CellAsk(PipelineAsk, frozen=True, kw_only=True):
    entity: Text
    date: date

    def __post_init__(self) -> None:
        check_date(self.date)


@dataclass(frozen=True)
class GridRow:
    pipeline: str
    entity: str
    mandatory: bool
    paused: bool
    cells: list[State]


@dataclass(frozen=True)
class Grid:
    dates: list[date]
    items: list[GridRow]
    next: int | None
    total: int


@dataclass(frozen=True)
class Cell:
    """`files` are newest first. `incomplete` says that the date could be forced.

    `awaits` has the entities that the date's files wait for.
    """

    state: State
    reason: str | None
    files: list[AssetStatus]
    incomplete: bool
    awaits: list[str]
    forced: bool
    # Whether the entity's paths have dates, so that a path's versions correct each other.
    dated: bool


def arrivals(backend: Backend, ask: GridAsk) -> Grid:
    """A page of pipelines' entities, with the state of each on a range of dates."""
    project, text = backend.lakefall.project, ask.match.casefold()
    pairs = [
        (name, entity)
        for name, pipeline in project.pipelines.items()
        for entity in pipeline.entities
        if text in name.casefold() or text in entity.casefold()
    ]

    def work(session: Session) -> Grid:
        spans = session.ledger.overview.spans()
        until = ask.until or _newest_date(project, spans)
        dates = [until - timedelta(days=back) for back in reversed(range(ask.days))]
        if ask.problems:
            rows = _rows(session, pairs, dates, spans)
            rows = [row for row in rows if not _PROBLEMS.isdisjoint(row.cells)]
            found = cut_page(ask, rows)
            return Grid(dates, found.items, found.next, len(rows))
        page = cut_page(ask, pairs)
        return Grid(dates, _rows(session, page.items, dates, spans), page.next, len(pairs))

    return backend.lakefall.attempt(work)


def arrival(backend: Backend, ask: CellAsk) -> Cell:
    """An entity's files for one date in one pipeline, or why there are none."""
    pipeline = backend.lakefall.project.pipeline(ask.pipeline)
    if ask.entity not in pipeline.entities:
        raise NotFound(f"the pipeline {pipeline.name} has no entity {ask.entity!r}")

    def work(session: Session) -> Cell:
        days = (ask.date, ask.date)
        [standing] = read_window(session, [pipeline], days)
        cells = _Cells(session.project, standing, days, session.ledger.overview.spans())
        return cells.explain(ask.entity, ask.date)

    return backend.lakefall.attempt(work)


def _newest_date(project: Project, spans: Mapping[str, Days]) -> date:
    today = now().date()
    newest = max((last for _, last in spans.values()), default=today)
    if newest < today and any(each.expect_by for each in project.pipelines.values()):
        return min(today, newest + _OVERDUE_SHOWN)
    return newest


def _rows(
    session: Session, pairs: list[tuple[str, str]], dates: list[date], spans: Mapping[str, Days]
) -> list[GridRow]:
    project, days = session.project, (dates[0], dates[-1])
    pipelines = [project.pipelines[name] for name in dict(pairs)]
    cells = {
        standing.pipeline.name: _Cells(project, standing, days, spans)
        for standing in read_window(session, pipelines, days)
    }
    return [cells[name].row(entity, dates) for name, entity in pairs]


class _Cells:
    """One pipeline's part of the grid."""

    def __init__(
        self, project: Project, standing: Standing, days: Days, spans: Mapping[str, Days]
    ) -> None:
        self._project, self._standing, self._pipeline = project, standing, standing.pipeline
        self._files: dict[tuple[str, date], list[AssetStatus]] = defaultdict(list)
        for status in statuses_in(project, [standing], days):
            self._files[status.entity, status.date].append(status)
        self._started = {day for _, day in self._files}
        firsts = (spans[name][0] for name in self._pipeline.entities if name in spans)
        self._first = self._pipeline.valid_from or min(firsts, default=now().date())

    def row(self, entity: str, dates: Sequence[date]) -> GridRow:
        states = [self._state(entity, day) for day in dates]
        mandatory = entity in self._pipeline.mandatory
        return GridRow(self._pipeline.name, entity, mandatory, self._standing.paused, states)

    def explain(self, entity: str, day: date) -> Cell:
        state, files = self._state(entity, day), self._files[entity, day]
        forced = day in self._standing.situation.forced
        wanted = self._pipeline.mandatory_on(day) and takes(self._pipeline, day)
        incomplete = bool(wanted) and not forced and day not in self._standing.plan.complete
        reason = None if files else self._why_empty(entity, day, state)
        waits = (wait for wait in self._standing.plan.waiting if wait.day == day)
        awaits = [name for wait in waits for name in wait.missing]
        dated = self._project.entities[entity].dated
        return Cell(state, reason, files[::-1], incomplete, awaits, forced, dated)

    def _state(self, entity: str, day: date) -> State:
        if files := self._files.get((entity, day)):
            states = {file.path: file.state for file in files}.values()
            dated = self._project.entities[entity].dated
            if not dated and any(file.state == "missed" for file in files):
                return "missed"  # A later version of an undated path does not make up for it.
            return next((shown for state, shown in _SHOWN.items() if state in states), "none")
        pipeline = self._pipeline
        mandatory = pipeline.mandatory_on(day)
        needed = entity in mandatory if mandatory else day not in self._started
        if not (needed and takes(pipeline, day)):
            return "none"
        if day in self._standing.situation.forced:
            return "forced"
        if day >= self._first and (due := deadline(pipeline, day)) and due <= now():
            return "late"
        return "missing" if day in self._started else "none"

    def _why_empty(self, entity: str, day: date, state: State) -> str:
        pipeline, due = self._pipeline, deadline(self._pipeline, day)
        waits = any(wait.day == day for wait in self._standing.plan.waiting)
        path = " or ".join(self._project.entities[entity].path)
        is_mandatory = entity in pipeline.mandatory_on(day)
        sentences = {
            f"No file of this date has been seen at {path}.": True,
            f"{pipeline.name} does not take this date.": not takes(pipeline, day),
            "It is optional, so nothing waits for it.": not is_mandatory,
            "An operator forced this date to count as complete.": state == "forced",
            "The date's other files wait for it.": waits and is_mandatory,
        }
        told = [sentence for sentence, holds in sentences.items() if holds]
        if due and state in ("late", "missing"):
            told.append(f"It {'was' if state == 'late' else 'is'} due by {due:%Y-%m-%d %H:%M} UTC.")
        return " ".join(told)
