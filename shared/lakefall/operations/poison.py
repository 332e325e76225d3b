"""Queue messages that failed every attempt: their record in the ledger, and their way back."""

from collections.abc import Callable, Collection

from lakefall.core.clock import now
from lakefall.core.errors import NotFound
from lakefall.ledger.messages import PoisonMessage
from lakefall.operations.preparing import begin_briefly
from lakefall.steps.session import Session
from lakefall.storage.port import Storage, read_bytes, write_bytes

# Causes and retries go by the lake: the database may be down, and operators have no queue role.
_CAUSES = "azure/causes/"
_RETRIES = "azure/retries/"
_NO_CAUSE = "its last attempt left no error: it may have run out of memory or time"


def keep_cause(lake: Storage, message_id: str, cause: str) -> None:
    write_bytes(lake, _CAUSES + message_id, cause.encode(errors="replace"))


def record_poison(session: Session, message_id: str, queue: str, text: str) -> None:
    """Puts a message in the ledger, with the cause that its last attempt kept."""
    begin_briefly(session)
    kept = read_bytes(session.lake.storage, _CAUSES + message_id)
    if kept is None and message_id in poison_ids(session):
        return  # It was delivered twice, and the first time had the cause.
    cause = _NO_CAUSE if kept is None else kept.decode()
    with session.ledger.transaction():
        session.ledger.poison.add(PoisonMessage(message_id, queue, text, cause, now()))
    session.lake.storage.delete(_CAUSES + message_id)


def poison_ids(session: Session) -> set[str]:
    return {message.id for message in session.ledger.poison.all()}


def request_retries(session: Session, ids: Collection[str] = ()) -> list[PoisonMessage]:
    """Has the timer send these poison messages again, or all of them if none is named."""
    lake = session.lake.storage
    if unknown := sorted(set(ids) - poison_ids(session)):
        raise NotFound(f"there is no poison message {unknown[0]!r}; `lakefall status` lists them")
    messages = [each for each in session.ledger.poison.all() if not ids or each.id in ids]
    for each in messages:
        write_bytes(lake, f"{_RETRIES}{each.queue}/{each.id}", each.message.encode())
        session.ledger.poison.remove(each.id)
    return messages


def send_retries(lake: Storage, send: Callable[[str, str], None]) -> None:
    """Calls `send` with the queue and the text of each message whose retry was requested."""
    for blob in list(lake.list(_RETRIES)):
        with lake.read(blob.path) as stream:
            send(blob.path.split("/")[-2], stream.read().decode())
        lake.delete(blob.path)
