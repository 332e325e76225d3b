"""The Event Grid trigger."""

import azure.functions as func

from functions import current_app
from lakefall.azure.events import StorageEvent
from lakefall.azure.failures import discreetly
from lakefall.azure.handlers import on_event

blueprint = func.Blueprint()  # type: ignore[no-untyped-call]


@blueprint.event_grid_trigger(arg_name="event")
def register(event: func.EventGridEvent) -> None:
    with discreetly():
        on_event(current_app(), _either_schema(event))


def _either_schema(event: func.EventGridEvent | func.CloudEvent) -> StorageEvent:
    """The worker passes a CloudEvent for one, whatever the function's annotation says."""
    if isinstance(event, func.CloudEvent):
        return StorageEvent(event.id, event.type, event.subject, event.time, event.get_json())
    return StorageEvent(
        event.id, event.event_type, event.subject, event.event_time, event.get_json()
    )
