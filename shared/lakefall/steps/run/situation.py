"""Reads from the ledger what readiness needs to know of a pipeline."""

from collections.abc import Iterable, Sequence
from datetime import date

from lakefall.core.assets import Asset, Delivery
from lakefall.ledger.choices import Chosen
from lakefall.readiness.deliveries import deliveries
from lakefall.readiness.plan import Situation, takes
from lakefall.settings.project import Pipeline, Project
from lakefall.steps.session import Session


def window_start(session: Session, pipeline: Pipeline, changed: date) -> date:
    """The date from which to look, so that a run's cost does not grow with the ledger."""
    if session.project.has_undated_parts(pipeline):
        return date.min
    return session.ledger.loads.settled_before(pipeline.name, changed)


def read_situation(
    session: Session, pipeline: Pipeline, since: date, assets: Sequence[Asset]
) -> Situation:
    """`assets` are those of the pipeline's entities from `since` on."""
    ledger = session.ledger
    return as_facts(
        session.project,
        pipeline,
        assets,
        ledger.loads.since_day(pipeline.name, since),
        ledger.choices.about(pipeline.entities, since),
        ledger.decisions.forced().get(pipeline.name, ()),
    )


def as_facts(
    project: Project,
    pipeline: Pipeline,
    assets: Iterable[Asset],
    loaded: Iterable[Delivery],
    chosen: Iterable[Chosen],
    forced: Iterable[date],
) -> Situation:
    """Leaves out what is about other pipelines, or about entities that have left this one."""
    own = [
        c for c in chosen if c.choice.pipeline == pipeline.name and c.entity in pipeline.entities
    ]
    loaded = [delivery for delivery in loaded if delivery.entity in pipeline.entities]
    taken = {each.asset_id for each in own if not each.choice.held}
    taken.update(delivery.head.id for delivery in loaded)
    return Situation(
        delivered=deliveries(project.entities, assets),
        loaded=loaded,
        taken=taken,
        held={
            asset_id: choice.held
            for choice, asset_id, entity in own
            if choice.held and asset_id not in taken
            if choice.terms in (None, project.entities[entity].max_deletes)
        },
        forced={day for day in forced if takes(pipeline, day)},
    )
