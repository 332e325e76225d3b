"""Messages that failed every attempt: their record in the ledger, and their way back."""

import hashlib
from collections.abc import Collection
from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace

from lakefall.azure.queues import Message, Queues
from lakefall.core.clock import now
from lakefall.core.errors import Gone, NotFound, UsageError
from lakefall.ledger.messages import PoisonMessage
from lakefall.steps.session import Session
from lakefall.storage.port import Storage

# Both pass through the lake: the database may be the cause, and operators have no queue role.
_CAUSES = "azure/causes/"
_RETRIES = "azure/retries/"
_NO_CAUSE = "its last attempt left no error: it may have run out of memory or time"


def poison_id(queue: str, text: str) -> str:
    """The same for every message that asks for the same work."""
    return hashlib.sha256(f"{queue} {text}".encode()).hexdigest()[:16]


class GivenUp(NamedTuple):
    """A poison message. Its text may be anything, so the log gets only its id."""

    queue: str
    text: str

    def for_log(self) -> dict[str, object]:
        return {"queue": self.queue, "id": poison_id(self.queue, self.text)}


def first_text(kind: type[Message], body: bytes) -> str:
    """The message as it was first sent, or the body as it is if it is no such message."""
    try:
        return replace(kind.decode(body), waits=0).text
    except UsageError:
        return body.decode(errors="replace")


def keep_cause(lake: Storage, message_id: str, cause: str) -> None:
    with lake.write(_CAUSES + message_id) as stream:
        stream.write(cause.encode(errors="replace"))


def record(session: Session, queue: str, text: str) -> None:
    lake, message_id, cause = session.lake.storage, poison_id(queue, text), _NO_CAUSE
    with suppress(Gone), lake.read(_CAUSES + message_id) as stream:
        cause = stream.read().decode()
    if cause == _NO_CAUSE and message_id in poisoned(session):
        return
    with session.ledger.transaction():
        session.ledger.poison.add(PoisonMessage(message_id, queue, text, cause, now()))
    lake.delete(_CAUSES + message_id)


def poisoned(session: Session) -> set[str]:
    return {message.id for message in session.ledger.poison.all()}


def retry(session: Session, ids: Collection[str] = ()) -> list[PoisonMessage]:
    """Has the timer send these poison messages again, or all of them if none is named."""
    if unknown := sorted(set(ids) - poisoned(session)):
        raise NotFound(f"there is no poison message {unknown[0]!r}; `lakefall status` lists them")
    messages = [each for each in session.ledger.poison.all() if not ids or each.id in ids]
    for message in messages:
        with session.lake.storage.write(f"{_RETRIES}{message.queue}/{message.id}") as stream:
            stream.write(message.message.encode())
        session.ledger.poison.remove(message.id)
    return messages


def send_retries(lake: Storage, queues: Queues) -> None:
    for blob in list(lake.list(_RETRIES)):
        with lake.read(blob.path) as stream:
            queues.send_text(blob.path.split("/")[-2], stream.read().decode())
        lake.delete(blob.path)
