"""Reads of the ledger. Each docstring is that operation's summary in the OpenAPI document."""

from datetime import date
from typing import Literal

from lakefall.core.errors import NotFound
from lakefall.core.report import Run
from lakefall.ledger.messages import PoisonMessage
from lakefall.ledger.overview import SetAside
from lakefall.ledger.work import Reload
from lakefall.operations.status import PipelineStatus, pipeline_status
from lakefall.operations.window import read_pending, read_window, statuses_in
from lakefall.readiness.states import AssetStatus
from lakefall.steps.session import Session
from lakefall.web.backend import Backend
from lakefall.web.shapes import ById, Page, Paged, Text, cut_page, fetch_page

AssetState = Literal[
    "registered",
    "stored",
    "loaded",
    "refused",
    "held",
    "replaced",
    "withdrawn",
    "missed",
    "unmatched",
]


class PagedByPipeline(Paged, frozen=True, kw_only=True):
    pipeline: Text | None = None


class AssetsAsk(Paged, frozen=True, kw_only=True):
    entity: Text | None = None
    state: AssetState | None = None
    since: date | None = None
    until: date | None = None


def list_runs(backend: Backend, ask: PagedByPipeline) -> Page[Run]:
    """Runs, newest first."""
    name = ask.pipeline and backend.lakefall.project.pipeline(ask.pipeline).name
    return backend.lakefall.attempt(
        lambda session: fetch_page(
            ask, lambda limit, offset: session.ledger.runs.newest(limit, offset, name)
        )
    )


def get_run(backend: Backend, ask: ById) -> Run:
    """One run. It is over when its state is `completed` or `failed`."""
    if run := backend.lakefall.attempt(lambda session: session.ledger.runs.get(ask.id)):
        return run
    raise NotFound(f"there is no run {ask.id!r}")


def list_assets(backend: Backend, ask: AssetsAsk) -> Page[AssetStatus]:
    """Versions of landing files, newest date first. A page may be short and still have a next."""
    project = backend.lakefall.project
    entity = ask.entity and project.entity(ask.entity).name
    asked = (ask.since or date.min, ask.until or date.max)

    def work(session: Session) -> Page[AssetStatus]:
        newest = session.ledger.overview.newest_assets
        page = fetch_page(ask, lambda *place: newest(asked, entity, ask.state, *place))
        if not page.items:
            return Page([], None)
        ids, entities, dates = zip(*page.items, strict=True)
        feeds = {each.name: each for name in set(entities) for each in project.fed_by(name)}
        days = (dates[-1], dates[0])
        found = statuses_in(project, read_window(session, feeds.values(), days), days)
        wanted = {each.id: each for each in found if ask.state in (None, each.state)}
        return Page([wanted[each] for each in ids if each in wanted], page.next)

    return backend.lakefall.attempt(work)


def list_pipelines(backend: Backend, ask: PagedByPipeline) -> Page[PipelineStatus]:
    """What each pipeline has loaded, would load next and awaits."""
    project = backend.lakefall.project
    chosen = [project.pipeline(ask.pipeline)] if ask.pipeline else list(project.pipelines.values())
    page = cut_page(ask, chosen)
    statuses = backend.lakefall.attempt(
        lambda session: [pipeline_status(read_pending(session, each)) for each in page.items]
    )
    return Page(statuses, page.next)


def list_reloads(backend: Backend, ask: Paged) -> Page[Reload]:
    """Reloads that wait for their pipeline's next run."""
    return cut_page(ask, backend.lakefall.attempt(lambda session: session.ledger.reloads.pending()))


def list_poison(backend: Backend, ask: Paged) -> Page[PoisonMessage]:
    """Queue messages that failed every attempt, with their causes."""
    return cut_page(ask, backend.lakefall.attempt(lambda session: session.ledger.poison.all()))


def list_set_aside(backend: Backend, ask: Paged) -> Page[SetAside]:
    """Rows that were set aside, newest date first."""
    return backend.lakefall.attempt(
        lambda session: fetch_page(ask, session.ledger.overview.set_aside)
    )
