"""What became of each entity's files on each date, and why."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import date, timedelta
from typing import Literal

from msgspec import Struct

from lakefall.core.clock import now
from lakefall.core.errors import NotFound
from lakefall.operations.window import PipelineWindow, read_window, statuses_in
from lakefall.readiness.plan import takes
from lakefall.readiness.states import AssetStatus
from lakefall.readiness.timing import deadline
from lakefall.settings.project import Pipeline, Project
from lakefall.steps.run.situation import Days
from lakefall.steps.session import Session

CellState = Literal[
    "refused", "held", "missed", "waiting", "loaded", "withdrawn", "late", "missing", "forced",
    "none",
]  # fmt: skip
# By asset state. A cell with several files shows the first of these that any of them has.
_SHOWN: dict[str, CellState] = {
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


class GridRow(Struct, frozen=True):
    pipeline: str
    entity: str
    mandatory: bool
    paused: bool
    cells: list[CellState]


class Grid(Struct, frozen=True):
    dates: list[date]
    items: list[GridRow]
    next: int | None
    total: int


class Cell(Struct, frozen=True):
    """One entity's date: its files, newest first, and the entities that they await.

    `incomplete` says that the date could be forced.
    """

    state: CellState
    reason: str | None
    files: list[AssetStatus]
    incomplete: bool
    awaits: list[str]
    forced: bool
    # Whether the entity's paths have dates, so that a path's versions correct each other.
    dated: bool


def read_grid(
    session: Session, until: date | None, days: int, match: str, problems: bool, page: slice
) -> Grid:
    """A page of the rows whose pipeline or entity has `match` in its name, and any `problems`."""
    project, text, spans = session.project, match.casefold(), session.ledger.overview.spans()
    pairs = [
        (name, entity)
        for name, pipeline in project.pipelines.items()
        for entity in pipeline.entities
        if text in name.casefold() or text in entity.casefold()
    ]
    last = until or _newest_date(project, spans)
    dates = [last - timedelta(days=back) for back in reversed(range(days))]
    wanted = pairs if problems else pairs[page]
    windows = read_window(session, (project.pipelines[n] for n, _ in wanted), (dates[0], last))
    cells = {each.pipeline.name: _Cells(project, each, spans) for each in windows}
    rows, total = [cells[name].row(entity, dates) for name, entity in wanted], len(pairs)
    if problems:
        rows = [row for row in rows if not _PROBLEMS.isdisjoint(row.cells)]
        rows, total = rows[page], len(rows)
    return Grid(dates, rows, page.stop if total > page.stop else None, total)


def read_cell(session: Session, pipeline: Pipeline, entity: str, day: date) -> Cell:
    if entity not in pipeline.entities:
        raise NotFound(f"the pipeline {pipeline.name} has no entity {entity!r}")
    [window] = read_window(session, [pipeline], (day, day))
    return _Cells(session.project, window, session.ledger.overview.spans()).explain(entity, day)


def _newest_date(project: Project, spans: Mapping[str, Days]) -> date:
    today = now().date()
    newest = max((last for _, last in spans.values()), default=today)
    if newest < today and any(each.expect_by for each in project.pipelines.values()):
        return min(today, newest + _OVERDUE_SHOWN)
    return newest


class _Cells:
    """One pipeline's part of the grid."""

    def __init__(self, project: Project, window: PipelineWindow, spans: Mapping[str, Days]) -> None:
        self._project, self._window, self._pipeline = project, window, window.pipeline
        self._files: dict[tuple[str, date], list[AssetStatus]] = defaultdict(list)
        for status in statuses_in(project, [window]):
            self._files[status.entity, status.date].append(status)
        self._days_with_files = {day for _, day in self._files}
        firsts = (spans[name][0] for name in self._pipeline.entities if name in spans)
        self._first = self._pipeline.valid_from or min(firsts, default=now().date())

    def row(self, entity: str, dates: Sequence[date]) -> GridRow:
        states = [self._state(entity, day) for day in dates]
        mandatory = entity in self._pipeline.mandatory
        return GridRow(self._pipeline.name, entity, mandatory, self._window.paused, states)

    def explain(self, entity: str, day: date) -> Cell:
        state, files = self._state(entity, day), self._files[entity, day]
        forced = day in self._window.situation.forced
        wanted = self._pipeline.mandatory_on(day) and takes(self._pipeline, day)
        incomplete = bool(wanted) and not forced and day not in self._window.plan.complete
        reason = None if files else self._why_empty(entity, day, state)
        waits = (wait for wait in self._window.plan.waiting if wait.day == day)
        awaits = [name for wait in waits for name in wait.missing]
        dated = self._project.entities[entity].dated
        return Cell(state, reason, files[::-1], incomplete, awaits, forced, dated)

    def _state(self, entity: str, day: date) -> CellState:
        if files := self._files.get((entity, day)):
            states = {file.path: file.state for file in files}.values()
            dated = self._project.entities[entity].dated
            if not dated and any(file.state == "missed" for file in files):
                return "missed"  # A later version of an undated path does not make up for it.
            return next((shown for state, shown in _SHOWN.items() if state in states), "none")
        pipeline = self._pipeline
        mandatory = pipeline.mandatory_on(day)
        needed = entity in mandatory if mandatory else day not in self._days_with_files
        if not (needed and takes(pipeline, day)):
            return "none"
        if day in self._window.situation.forced:
            return "forced"
        if day >= self._first and (due := deadline(pipeline, day)) and due <= now():
            return "late"
        return "missing" if day in self._days_with_files else "none"

    def _why_empty(self, entity: str, day: date, state: CellState) -> str:
        pipeline, due = self._pipeline, deadline(self._pipeline, day)
        waits = any(wait.day == day for wait in self._window.plan.waiting)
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
