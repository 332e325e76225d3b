"""What happens on an event, and on each kind of queue message."""

import logging
from collections.abc import Iterable
from contextlib import suppress

from msgspec.structs import replace

from lakefall.azure import poison
from lakefall.azure.app import App
from lakefall.azure.events import Event, MalformedEvent, announced
from lakefall.azure.failures import cause
from lakefall.azure.queues import Extract, Intake, Message, Run
from lakefall.core.assets import Asset
from lakefall.core.errors import Busy, StorageError, Superseded, TransientError
from lakefall.core.logs import log
from lakefall.operations.purge import finish_purges
from lakefall.settings.shape import Trigger
from lakefall.steps.intake.step import take_in
from lakefall.steps.prepare.renames import adopt_strays
from lakefall.steps.register import assets_for, register
from lakefall.steps.run.pipeline import run_pipeline
from lakefall.steps.session import Session
from lakefall.storage.port import Blob

# `maxDequeueCount` in host.json.
LAST_ATTEMPT = 5
LOCK_WAIT_SECONDS = 10
BUSY_DELAY_SECONDS = 30
# The pauses after faults that pass: an hour in all, before the host's own attempts begin to count.
DELAY_SECONDS = (5, 10, 20, 40, 60, 120, 300, 600, 600, 900, 945)


def on_event(app: App, event: Event) -> None:
    try:
        blobs = announced(event, app.landing.name, app.landing)
    except MalformedEvent as error:
        # If it meant a real file, the sweep finds that.
        log("event_malformed", logging.ERROR, event, error)
        return
    if any(assets_for(app.project, blob) for blob in blobs):
        register_and_queue(app, blobs)


def register_and_queue(app: App, blobs: Iterable[Blob]) -> None:
    """Under superseded settings it raises, and Event Grid or the sweep brings the files again."""
    app.note_activity()
    with app.session(prepared=False) as session:
        assets = register(session, blobs)
    queue_intake(app, [asset for asset in assets if asset.state == "registered"])


def queue_intake(app: App, assets: Iterable[Asset]) -> None:
    for asset in assets:
        app.queues.send(Intake(asset.lake_key))
        log("file_queued", logging.INFO, asset)


def on_message(app: App, kind: type[Message], body: bytes, attempt: int) -> None:
    try:
        _handle_or_put_off(app, kind.decode(body))
    except Exception as error:
        if attempt >= LAST_ATTEMPT:
            message_id = poison.poison_id(kind.queue, poison.first_text(kind, body))
            with suppress(StorageError, TransientError):
                poison.keep_cause(app.lake, message_id, cause(error))
        raise


def on_poison(app: App, kind: type[Message], body: bytes) -> None:
    text = poison.first_text(kind, body)
    log("message_poisoned", logging.ERROR, poison.GivenUp(kind.queue, text))
    try:
        with app.session(prepared=False) as session:
            poison.record(session, kind.queue, text)
    except Superseded:  # The settings that it failed under may have been the cause.
        app.queues.send_text(kind.queue, text, BUSY_DELAY_SECONDS)


def _handle_or_put_off(app: App, message: Message) -> None:
    try:
        match message:
            case Intake():
                _intake(app, message)
            case Run():
                _run(app, message)
            case Extract():
                _extract(app, message)
    except Busy:
        app.queues.send(message, BUSY_DELAY_SECONDS)
    except TransientError as error:
        if message.waits >= len(DELAY_SECONDS):
            raise
        log("message_put_off", logging.WARNING, message, error)
        app.queues.send(replace(message, waits=message.waits + 1), DELAY_SECONDS[message.waits])


def _intake(app: App, message: Intake) -> None:
    app.note_activity()
    with app.session() as session:
        named = session.ledger.assets.get([message.lake_key])
        if any(asset.entity not in app.project.entities for asset in named):
            adopt_strays(session)
        queue_intake(app, take_in(session, message.lake_key))
        for asset in session.ledger.assets.get([message.lake_key]):
            for pipeline in app.project.fed_by(asset.entity):
                if pipeline.trigger == Trigger():
                    app.start_run(pipeline.name)
        _finish(app, session, message)


def _run(app: App, message: Run) -> None:
    app.note_activity()
    with app.session() as session:
        if (pipeline := app.project.pipelines.get(message.pipeline)) is None:
            return  # It has left the settings since.
        finish_purges(session, LOCK_WAIT_SECONDS)
        for name in run_pipeline(session, pipeline, wait=LOCK_WAIT_SECONDS):
            app.start_run(name)
        _finish(app, session, message)


def _finish(app: App, session: Session, message: Message) -> None:
    session.ledger.poison.remove(poison.poison_id(message.queue, replace(message, waits=0).text))
    app.publish(session)


def _extract(app: App, message: Extract) -> None:
    from lakefall.steps.extract import extract

    if (entity := app.project.entities.get(message.entity)) and entity.source:
        done = extract(app.project, entity, app.landing, app.lake, app.env, message.tick)
        log("extracted", logging.INFO, done, rows=done.rows, snapshot=done.snapshot)
    else:
        with app.session():  # Raises `Superseded` if the message is for newer settings.
            pass
