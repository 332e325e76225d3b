"""Publishes the ledger's outbox to an Event Grid topic, as CloudEvents, at least once each."""

from collections.abc import Mapping
from datetime import UTC
from functools import cache
from typing import TYPE_CHECKING, Any

from azure.core.messaging import CloudEvent

from lakefall.ledger.messages import Event
from lakefall.steps.session import Session
from lakefall.storage import azure_identity
from lakefall.storage.azure_clients import azure_faults

if TYPE_CHECKING:
    from azure.eventgrid import EventGridPublisherClient

# A request may hold 1 MB, and an event names a path of up to 1,024 characters twice.
BATCH = 50
LOCK_WAIT_SECONDS = 10


def publish(session: Session, env: Mapping[str, str]) -> None:
    endpoint, outbox = env.get("LAKEFALL_EVENTS"), session.ledger.outbox
    if not endpoint or not outbox.unpublished(1):
        return
    with session.ledger.lock("outbox", LOCK_WAIT_SECONDS):
        while events := outbox.unpublished(BATCH):
            with azure_faults("the topic of LAKEFALL_EVENTS"):
                _client(endpoint).send([_cloud_event(event) for event in events])
            outbox.mark_published(events)


@cache
def _client(endpoint: str) -> "EventGridPublisherClient":
    from azure.eventgrid import EventGridPublisherClient

    return EventGridPublisherClient(endpoint, azure_identity.credential(), retry_total=2)


def _cloud_event(event: Event) -> CloudEvent[dict[str, Any]]:
    return CloudEvent(
        "lakefall",
        f"Lakefall.{event.kind}",
        id=event.id,
        subject=event.subject,
        time=event.created_at.replace(tzinfo=UTC),
        data=event.data,
    )
