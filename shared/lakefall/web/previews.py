"""What an action would affect. Each preview asks the readiness rule, and changes nothing."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from datetime import date
from typing import Literal

from msgspec import structs

from lakefall.core.assets import Delivery
from lakefall.core.errors import UsageError
from lakefall.core.tables import TableId
from lakefall.operations.reloads import find_tables
from lakefall.operations.steering import Steer, to_reject, to_release, to_withdraw
from lakefall.operations.window import read_pending, read_window
from lakefall.readiness.deliveries import deliveries
from lakefall.readiness.plan import Plan, plan, takes
from lakefall.settings.project import Pipeline, Project
from lakefall.steps.reconcile.step import FLAGS
from lakefall.steps.register import assets_for, list_landing
from lakefall.steps.session import Session
from lakefall.web.backend import Backend
from lakefall.web.project import lineage_of
from lakefall.web.shapes import DateAsk, PathAsk, PipelineAsk, ReloadAsk, RunAsk, WithdrawAsk

MAX_FILES = 100
WAITS_SHOWN = 5
Effect = Literal["load", "unload", "read", "stay"]


@dataclass(frozen=True)
class AffectedFile:
    """`read` is a file that is not read yet, and `stay` one that the action keeps waiting."""

    effect: Effect
    pipeline: str
    entity: str
    path: str
    date: date
    rows: int | None


@dataclass(frozen=True)
class Preview:
    """`files` are the first of `file_count`. `tables` are those whose rows may change."""

    files: list[AffectedFile]
    file_count: int
    tables: list[str]
    notes: list[str]


def preview_run(backend: Backend, ask: RunAsk) -> Preview:
    """What a manual run would load."""
    project = backend.lakefall.project
    pipeline = project.pipeline(ask.pipeline)
    if ask.force and not takes(pipeline, ask.force):
        raise UsageError(f"{pipeline.name} has no date {ask.force} to wait for")

    def work(session: Session) -> Preview:
        standing = read_pending(session, pipeline)
        situation = replace(
            standing.situation, forced={*standing.situation.forced, *filter(None, [ask.force])}
        )
        planned = plan(pipeline, situation, advance=not standing.paused)
        files = _changes(pipeline, planned)
        if backend.reads_landing:
            files += _unread(session, pipeline)
        notes = [f"As things stand, {wait}" for wait in planned.waiting[-WAITS_SHOWN:]]
        if standing.paused:
            notes.append(f"{pipeline.name} is paused, so no new date loads until it is resumed.")
        if after := project.downstream(pipeline.name):
            notes.append(f"These run after it: {', '.join(each.name for each in after)}.")
        reloads = session.ledger.reloads.pending(pipeline.name)
        notes += [f"The pending reload of {each.name} is carried out." for each in reloads]
        return _preview(project, files, notes, [TableId(r.pipeline, r.name) for r in reloads])

    return backend.lakefall.attempt(work)


def preview_withdraw(backend: Backend, ask: WithdrawAsk) -> Preview:
    """What withdrawing a path would take out."""
    return backend.lakefall.attempt(
        lambda s: _decision(s, to_withdraw(s, ask.path, ask.delivery, ask.correction), ask)
    )


def preview_release(backend: Backend, ask: PathAsk) -> Preview:
    """What releasing a path would let in."""
    return backend.lakefall.attempt(
        lambda session: _decision(session, to_release(session, ask.path, ask.delivery), ask)
    )


def preview_reject(backend: Backend, ask: PathAsk) -> Preview:
    """What rejecting a path's held version would change."""
    return backend.lakefall.attempt(
        lambda session: _decision(session, to_reject(session, ask.path, ask.delivery), ask)
    )


def preview_unforce(backend: Backend, ask: DateAsk) -> Preview:
    """What would wait again if a forced date were undone."""
    project = backend.lakefall.project
    pipeline = project.pipeline(ask.pipeline)
    [standing] = backend.lakefall.attempt(
        lambda session: read_window(session, [pipeline], (ask.date, ask.date))
    )
    if ask.date not in standing.situation.forced:
        raise UsageError(f"{pipeline.name} {ask.date} is not forced")
    situation = replace(standing.situation, forced=set(standing.situation.forced) - {ask.date})
    planned = plan(pipeline, situation, advance=not standing.blocked)
    notes = [f"Afterwards, {wait}" for wait in planned.waiting[-WAITS_SHOWN:]]
    return _preview(project, _changes(pipeline, planned), notes)


def preview_pause(backend: Backend, ask: PipelineAsk) -> Preview:
    """The files that are ready, and that a pause would keep waiting."""
    project = backend.lakefall.project
    pipeline = project.pipeline(ask.pipeline)
    standing = backend.lakefall.attempt(lambda session: read_pending(session, pipeline))
    notes = [
        f"{each.name} runs after it, and waits too." for each in project.downstream(pipeline.name)
    ]
    files = _files("stay", pipeline, standing.plan.added)
    return Preview(files[:MAX_FILES], len(files), [], notes)


def preview_resume(backend: Backend, ask: PipelineAsk) -> Preview:
    """What a paused pipeline would load at its next run."""
    project = backend.lakefall.project
    pipeline = project.pipeline(ask.pipeline)
    standing = backend.lakefall.attempt(lambda session: read_pending(session, pipeline))
    notes = (
        ["They load when its trigger fires."]
        if pipeline.upstream or pipeline.trigger.schedule
        else []
    )
    return _preview(project, _changes(pipeline, standing.plan), notes)


def preview_reload(backend: Backend, ask: ReloadAsk) -> Preview:
    """The tables that a reload would build again."""
    project = backend.lakefall.project
    notes = ["All their rows get new surrogate keys."] if ask.truncate else []
    return _preview(project, [], notes, find_tables(project, ask.tables))


def _decision(session: Session, steer: Steer, ask: PathAsk) -> Preview:
    project, chosen = session.project, steer.heads
    decided = {asset.id: structs.replace(asset, **FLAGS[steer.action]) for asset in chosen}
    pipelines = {each.name: each for asset in chosen for each in project.fed_by(asset.entity)}
    days = [asset.day for asset in chosen] or [date.max]
    files = []
    notes = [
        f"This path has no date, so only its delivery of {asset.modified_at:%Y-%m-%d %H:%M} UTC "
        f"is {'withdrawn' if steer.action == 'withdraw' else 'released'}."
        for asset in chosen
        if not asset.dated and ask.delivery is None
    ]
    for standing in read_window(session, pipelines.values(), (min(days), max(days))):
        assets = [decided.get(asset.id, asset) for asset in standing.assets]
        situation = replace(standing.situation, delivered=deliveries(project.entities, assets))
        planned = plan(standing.pipeline, situation, advance=not standing.blocked)
        files += _changes(standing.pipeline, planned)
        notes += [f"Afterwards, {wait}" for wait in planned.waiting if wait.day in days]
    return _preview(project, files, notes)


def _changes(pipeline: Pipeline, planned: Plan) -> list[AffectedFile]:
    removed = _files("unload", pipeline, planned.repair.removed)
    return removed + _files("load", pipeline, planned.added)


def _files(effect: Effect, pipeline: Pipeline, found: Iterable[Delivery]) -> list[AffectedFile]:
    return [
        AffectedFile(effect, pipeline.name, part.entity, part.path, each.day, part.row_count)
        for each in found
        for part in each.parts
    ]


def _unread(session: Session, pipeline: Pipeline) -> list[AffectedFile]:
    own = narrowed(session.project, pipeline)
    assets = [a for blob in list_landing(own, session.landing) for a in assets_for(own, blob)]
    known = session.ledger.assets.known([asset.lake_key for asset in assets])
    return [
        AffectedFile("read", pipeline.name, asset.entity, asset.path, asset.day, None)
        for asset in sorted(assets, key=lambda each: (each.day, each.path))
        if asset.lake_key not in known
    ]


def narrowed(project: Project, pipeline: Pipeline) -> Project:
    """For finding only the pipeline's files in landing."""
    return replace(project, entities={name: project.entities[name] for name in pipeline.entities})


def _preview(
    project: Project, files: list[AffectedFile], notes: list[str], tables: Collection[TableId] = ()
) -> Preview:
    from lakefall.compiler.lineage import downstream

    graph = lineage_of(project)
    direct = {*tables, *(TableId(file.pipeline, file.entity) for file in files)}
    ids = [node.id for node in graph.nodes if (node.pipeline, node.name) in direct]
    ids += [node.id for node in downstream(graph, ids)]
    return Preview(files[:MAX_FILES], len(files), list(dict.fromkeys(ids)), notes)
