"""Requests that change something. Each records its work in the ledger, and does not wait for it."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass

from lakefall.core.errors import TransientError
from lakefall.core.logs import log
from lakefall.core.report import Run
from lakefall.ledger.messages import PoisonMessage
from lakefall.ledger.work import Reload
from lakefall.operations.steering import pipelines_of, versions_at
from lakefall.steps.session import Session
from lakefall.web.backend import Backend
from lakefall.web.shapes import ById, DateAsk, PathAsk, PipelineAsk, ReloadAsk, RunAsk, WithdrawAsk


@dataclass(frozen=True)
class Started:
    run: Run
    status_url: str


@dataclass(frozen=True)
class Decided:
    """The decision is recorded, and these pipelines act on it."""

    pipelines: list[str]


@dataclass(frozen=True)
class Reloads:
    reloads: list[Reload]


def start_run(backend: Backend, ask: RunAsk) -> Started:
    """Run a pipeline, whatever its trigger. Follow the run at `status_url`."""
    run = backend.lakefall.request_run(ask.pipeline, force=ask.force)
    _give_turns(backend, [run.pipeline])
    return Started(run, f"{backend.root}/api/runs/{run.id}")


def withdraw(backend: Backend, ask: WithdrawAsk) -> Decided:
    """Take a path's delivery out of the warehouse."""
    names = backend.lakefall.attempt(lambda session: _fed_from(session, ask.path))
    backend.lakefall.withdraw(
        ask.path, delivery=ask.delivery, correction=ask.correction, wait=False
    )
    return _give_turns(backend, names)


def release(backend: Backend, ask: PathAsk) -> Decided:
    """Let a held delivery in, or undo a path's last withdrawal."""
    names = backend.lakefall.attempt(lambda session: _fed_from(session, ask.path))
    backend.lakefall.release(ask.path, delivery=ask.delivery, wait=False)
    return _give_turns(backend, names)


def reject(backend: Backend, ask: PathAsk) -> Decided:
    """Drop a held version of a path, and leave what is loaded."""
    names = backend.lakefall.attempt(lambda session: _fed_from(session, ask.path))
    backend.lakefall.reject(ask.path, delivery=ask.delivery, wait=False)
    return _give_turns(backend, names)


def unforce(backend: Backend, ask: DateAsk) -> Decided:
    """Undo a forced date."""
    backend.lakefall.unforce(ask.pipeline, ask.date, wait=False)
    return _give_turns(backend, [ask.pipeline])


def pause(backend: Backend, ask: PipelineAsk) -> Decided:
    """Stop a pipeline loading new files. They are still taken in."""
    backend.lakefall.pause(ask.pipeline)
    return Decided([ask.pipeline])


def resume(backend: Backend, ask: PipelineAsk) -> Decided:
    """Let a paused pipeline load again."""
    backend.lakefall.resume(ask.pipeline)
    return _give_turns(backend, [ask.pipeline])


def reload(backend: Backend, ask: ReloadAsk) -> Reloads:
    """Have tables built again from the lake at their pipeline's next run."""
    return Reloads(backend.lakefall.request_reload(*ask.tables, truncate=ask.truncate))


def cancel_reload(backend: Backend, ask: ById) -> None:
    """Cancel a pending reload."""
    backend.lakefall.cancel_reload(ask.id)


def retry_poison(backend: Backend, ask: ById) -> PoisonMessage:
    """Send a poison message back to its queue, within a minute."""
    from lakefall.azure import poison

    return backend.lakefall.attempt(lambda session: poison.retry(session, [ask.id]))[0]


def _fed_from(session: Session, path: str) -> set[str]:
    return pipelines_of(session, versions_at(session, path))


def _give_turns(backend: Backend, pipelines: Iterable[str]) -> Decided:
    names = sorted(pipelines)
    for name in names:
        try:
            backend.start_run(name)
        except TransientError:
            # The sweep finds the work. An error would invite a retry, and withdraw a second file.
            log("turn_postponed", logging.INFO, backend.lakefall.project.pipelines[name])
    return Decided(names)
