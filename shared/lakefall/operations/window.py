"""How pipelines stand in a range of dates. The cost does not grow with the dates outside it."""

from collections.abc import Iterable, Sequence
from datetime import date
from typing import NamedTuple

from lakefall.core.report import Run
from lakefall.readiness.plan import Plan, Situation, plan
from lakefall.readiness.states import AssetStatus, asset_statuses, verdicts
from lakefall.settings.project import Pipeline, Project
from lakefall.steps.run.pipeline import obstacle_to
from lakefall.steps.run.situation import Days, read_situations
from lakefall.steps.session import Session

EVER: Days = (date.min, date.max)


class PipelineWindow(NamedTuple):
    """A pipeline between two of its settled dates. `blocked` says why it does not run."""

    pipeline: Pipeline
    situation: Situation
    plan: Plan
    paused: bool
    blocked: str | None
    last_run: Run | None


def read_window(
    session: Session, pipelines: Iterable[Pipeline], days: Days
) -> list[PipelineWindow]:
    """Each pipeline's window: `days`, widened to its nearest settled date on either side."""
    ledger, project = session.ledger, session.project
    settled = ledger.overview.settled_around(*days)
    bounds = {
        each.name: EVER if project.has_undated_parts(each) else settled.get(each.name, EVER)
        for each in pipelines
    }
    paused, last_runs = ledger.decisions.paused(), ledger.runs.last_of_each()
    changed, situations = ledger.changes.pipelines(), read_situations(session, bounds)
    windows = []
    for name in bounds:
        pipeline, situation = project.pipelines[name], situations[name]
        planned, last = plan(pipeline, situation), last_runs.get(name)
        blocked = obstacle_to(pipeline, ledger.changes.of(name) if name in changed else [], paused)
        if not blocked and last and last.error and planned.added:
            blocked = f"its last run failed: {last.error}"
        windows.append(PipelineWindow(pipeline, situation, planned, name in paused, blocked, last))
    return windows


def read_pending(session: Session, pipeline: Pipeline) -> PipelineWindow:
    """The window that holds all that the pipeline awaits or would load."""
    days = [change.day for change in session.ledger.changes.of(pipeline.name) if not change.source]
    first = min([session.ledger.overview.first_unsettled(pipeline.name, pipeline.entities), *days])
    return read_window(session, [pipeline], (first, date.max))[0]


def statuses_in(project: Project, windows: Sequence[PipelineWindow]) -> list[AssetStatus]:
    """The state of each asset in the windows."""
    assets = {asset.id: asset for each in windows for asset in each.situation.assets}
    by_pipeline = {
        each.pipeline.name: verdicts(each.pipeline, each.situation, each.plan, each.blocked)
        for each in windows
    }
    return asset_statuses(project.entities, [assets[each] for each in sorted(assets)], by_pipeline)
