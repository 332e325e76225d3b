"""Sweeps for files that no event announced, and for work that no message carries."""

from collections.abc import Collection
from datetime import datetime, timedelta

from msgspec.structs import replace

from lakefall.azure.app import App
from lakefall.azure.handlers import queue_intake, register_and_queue
from lakefall.azure.poison import poison_id, poisoned
from lakefall.azure.queues import Intake, Run
from lakefall.core.report import Run as RunRecord
from lakefall.formats.scratch import SCRATCH
from lakefall.lake.lake import Lake
from lakefall.readiness.triggers import Change
from lakefall.steps.register import assets_for
from lakefall.steps.run.pipeline import obstacle_to
from lakefall.steps.session import Session
from lakefall.storage.port import Blob

SCRATCH_LASTS = timedelta(days=1)


def sweep_landing(app: App, blobs: Collection[Blob]) -> None:
    """What has a manifest was announced and read, and is no reason to wake the database."""
    assets = (asset for blob in blobs for asset in assets_for(app.project, blob))
    if any(Lake(app.lake).manifest(asset) is None for asset in assets):
        register_and_queue(app, [replace(blob, presumed_whole=True) for blob in blobs])


def sweep_scratch(app: App, now: datetime) -> None:
    """Removes what a crash left behind while it read a large file."""
    for blob in list(app.lake.list(SCRATCH)):
        if now - blob.modified > SCRATCH_LASTS:
            app.lake.delete(blob.path)


def sweep_unread(app: App, session: Session) -> None:
    """Call it only when the intake queue is empty, or a backlog would be queued twice."""
    given_up = poisoned(session)
    unread = [
        asset
        for asset in session.ledger.assets.unread()
        if asset.entity in app.project.entities
        and poison_id(Intake.queue, Intake(asset.lake_key).text) not in given_up
    ]
    queue_intake(app, unread)


def sweep_runs(app: App, session: Session, another_try: Collection[str]) -> list[str]:
    """Starts the pipelines that can run, and returns all that have work, now or later.

    One that failed waits for news, unless it is in `another_try`.
    """
    ledger = session.ledger
    names = sorted(ledger.changes.pipelines() & app.project.pipelines.keys())
    paused, given_up, last = (
        ledger.decisions.paused(),
        poisoned(session),
        ledger.runs.last_of_each(),
    )
    for name in names:
        changes = ledger.changes.of(name)
        blocked = obstacle_to(app.project.pipelines[name], changes, paused)
        ready = not blocked or any(change.urgent for change in changes)
        stuck = poison_id(Run.queue, Run(name).text) in given_up
        if name not in another_try and (stuck or _failed_on(last.get(name), changes)):
            ready = False
        if ready or (ledger.runs.unfinished(name) and not stuck):
            app.start_run(name)
    return names


def _failed_on(run: RunRecord | None, changes: Collection[Change]) -> bool:
    if run is None or run.state != "failed":
        return False
    return all(change.created_at <= (run.started_at or run.requested_at) for change in changes)
