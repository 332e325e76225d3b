"""Readiness over a range of dates, at a cost that does not grow with the rest of the ledger."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date

from lakefall.core.assets import Asset, Delivery, in_order
from lakefall.core.report import Run
from lakefall.db.port import Row
from lakefall.ledger.choices import Chosen
from lakefall.readiness.plan import Plan, Situation, plan
from lakefall.readiness.states import AssetStatus, asset_statuses, verdicts
from lakefall.settings.project import Pipeline, Project
from lakefall.steps.run.pipeline import obstacle_to
from lakefall.steps.run.situation import as_facts
from lakefall.steps.session import Session

Days = tuple[date, date]
EVER: Days = (date.min, date.max)


@dataclass(frozen=True)
class Standing:
    """Where a pipeline stands between two of its settled dates."""

    pipeline: Pipeline
    assets: list[Asset]
    situation: Situation
    plan: Plan
    paused: bool
    blocked: str | None
    last_run: Run | None


def read_window(session: Session, pipelines: Iterable[Pipeline], days: Days) -> list[Standing]:
    ledger, project = session.ledger, session.project
    around = ledger.overview.settled_around(*days)
    alike: dict[Days, list[Pipeline]] = defaultdict(list)
    for pipeline in pipelines:
        bounded = not project.has_undated_parts(pipeline)
        alike[around.get(pipeline.name, EVER) if bounded else EVER].append(pipeline)
    paused, last_runs = ledger.decisions.paused(), ledger.runs.last_of_each()
    forced, changed = ledger.decisions.forced(), ledger.changes.pipelines()

    def standing(
        pipeline: Pipeline, assets: list[Asset], loads: list[Row], chosen: list[Chosen]
    ) -> Standing:
        name, loaded = pipeline.name, _loaded(assets, loads)
        situation = as_facts(project, pipeline, assets, loaded, chosen, forced.get(name, ()))
        planned, last_run = plan(pipeline, situation), last_runs.get(name)
        blocked = obstacle_to(pipeline, ledger.changes.of(name) if name in changed else [], paused)
        if not blocked and last_run and last_run.error and planned.added:
            blocked = f"its last run failed: {last_run.error}"
        return Standing(pipeline, assets, situation, planned, name in paused, blocked, last_run)

    return [
        standing(*found)
        for bounds, group in alike.items()
        for found in _read(session, group, bounds)
    ]


def read_pending(session: Session, pipeline: Pipeline) -> Standing:
    """A window that holds all that the pipeline awaits or would load."""
    days = [change.day for change in session.ledger.changes.of(pipeline.name) if not change.source]
    first = min([session.ledger.overview.first_unsettled(pipeline.name, pipeline.entities), *days])
    return read_window(session, [pipeline], (first, date.max))[0]


def statuses_in(project: Project, window: Sequence[Standing], days: Days) -> list[AssetStatus]:
    assets = {asset.id: asset for each in window for asset in each.assets}
    by_pipeline = {
        each.pipeline.name: verdicts(each.pipeline, each.situation, each.plan, each.blocked)
        for each in window
    }
    in_id_order = [assets[each] for each in sorted(assets)]
    statuses = asset_statuses(project.entities, in_id_order, by_pipeline)
    return [status for status in statuses if days[0] <= status.date <= days[1]]


def _read(
    session: Session, pipelines: Sequence[Pipeline], bounds: Days
) -> list[tuple[Pipeline, list[Asset], list[Row], list[Chosen]]]:
    assets: Mapping[str, list[Asset]] = defaultdict(list)
    loads: Mapping[str, list[Row]] = defaultdict(list)
    entities = list({entity for pipeline in pipelines for entity in pipeline.entities})
    # Loads first: a run may commit in between, and each load must find its assets.
    for row in session.ledger.overview.loads([each.name for each in pipelines], *bounds):
        loads[row[0]].append(row)
    for asset in session.ledger.overview.assets(entities, *bounds):
        assets[asset.entity].append(asset)
    chosen: Mapping[str, list[Chosen]] = defaultdict(list)
    for found in session.ledger.choices.about(entities, *bounds):
        chosen[found.choice.pipeline].append(found)
    return [
        (each, [a for e in each.entities for a in assets[e]], loads[each.name], chosen[each.name])
        for each in pipelines
    ]


def _loaded(assets: Sequence[Asset], loads: Sequence[Row]) -> list[Delivery]:
    by_id = {asset.id: asset for asset in assets}
    parts: dict[int, list[Asset]] = defaultdict(list)
    for _, head, asset_id in loads:
        if asset_id in by_id and not by_id[asset_id].is_marker:
            parts[head].append(by_id[asset_id])
    found = (
        Delivery(by_id[head], tuple(sorted(own, key=lambda part: part.path)))
        for head, own in parts.items()
    )
    return sorted(found, key=in_order)
