"""Where each entity's next extract starts, kept in the lake under `sources/<entity>/`."""

import shutil
from datetime import datetime, timedelta
from uuid import uuid4

import msgspec
from msgspec.structs import replace

from lakefall.core.errors import Gone, StorageError
from lakefall.settings.paths import is_temporary
from lakefall.settings.project import Entity
from lakefall.settings.sources import extract_path
from lakefall.storage.port import Storage

_SECOND = timedelta(seconds=1)


class Position(msgspec.Struct, frozen=True):
    """`watermark` holds only for the table, mode and column that `origin` is a digest of, in the
    database that `database` is a digest of. What a stored position lacks is not checked.
    """

    origin: str
    columns: tuple[str, ...]
    watermark: str | int | float | None
    # The path of the digests, over `columns`, of the rows delivered from `watermark` on.
    seen: str | None = None
    database: str | None = None
    # The source's column for each declared one.
    declared: dict[str, str] | None = None
    # The name and type of the watermark's column, and how many rows lay below `watermark`.
    ordered_by: tuple[str, str] | None = None
    rows_below: int | None = None


class _State(msgspec.Struct, frozen=True):
    """`proposed` takes the place of `position` if the file `awaiting` reached landing."""

    time: datetime = datetime.min
    position: Position | None = None
    proposed: Position | None = None
    awaiting: str | None = None


class Journal:
    """Makes the file and the position move together, wherever an extract is cut short.

    Only the holder of the entity's turn may have one. `path` is that of its extract.
    """

    def __init__(self, entity: Entity, landing: Storage, lake: Storage, now: datetime) -> None:
        self.lake, self._landing, self._entity = lake, landing, entity
        state = _load(lake, entity.name)
        arrived = state.awaiting and landing.stat(state.awaiting)
        self.position = state.proposed if arrived else state.position
        # Files apply in the order of their times, so a later read never gets an earlier time.
        self._time = max(now.replace(microsecond=0), state.time + _SECOND)
        while landing.stat(extract_path(entity, self._time)):
            self._time += _SECOND
        self.path = extract_path(entity, self._time)
        self.seen_path = f"{_seen_folder(entity.name)}{self._time:%Y%m%d%H%M%S}-{uuid4().hex}"

    def landed_file(self) -> str | None:
        """The path of one of the entity's files in landing, if it has any."""
        blobs = (blob for folder in self._entity.folders for blob in self._landing.list(folder))
        return next((blob.path for blob in blobs if self._entity.match(blob.path)), None)

    def propose(self, position: Position | None) -> None:
        """Call just before the file appears."""
        _save(self.lake, self._entity.name, _State(self._time, self.position, position, self.path))

    def settle(self, position: Position | None) -> None:
        """Call once the file is safe."""
        _save(self.lake, self._entity.name, _State(self._time, position))
        for path in _seen_files(self.lake, self._entity.name):
            if path < self.seen_path and not (position and position.seen == path):
                self.lake.delete(path)


def has_state(lake: Storage, name: str) -> bool:
    return lake.stat(_state_file(name)) is not None


def move_state(lake: Storage, old: str, new: str) -> None:
    """The later of the two names' states is kept, so a move that was cut short can be repeated.

    The caller holds the turns of both names.
    """

    def moved(path: str) -> str:
        return _seen_folder(new) + path.removeprefix(_seen_folder(old))

    def following(position: Position | None) -> Position | None:
        return position and replace(position, seen=position.seen and moved(position.seen))

    state, seen_files = _load(lake, old), _seen_files(lake, old)
    if state.time > _load(lake, new).time:
        for path in seen_files:
            with lake.read(path) as source, lake.write(moved(path)) as copy:
                shutil.copyfileobj(source, copy)
        position, proposed = following(state.position), following(state.proposed)
        _save(lake, new, replace(state, position=position, proposed=proposed))
    for path in (*seen_files, _state_file(old)):
        lake.delete(path)


def _state_file(name: str) -> str:
    return f"sources/{name}/state.json"


def _seen_folder(name: str) -> str:
    return f"sources/{name}/seen/"


def _seen_files(lake: Storage, name: str) -> list[str]:
    return [blob.path for blob in lake.list(_seen_folder(name)) if not is_temporary(blob.path)]


def _load(lake: Storage, name: str) -> _State:
    try:
        with lake.read(_state_file(name)) as stream:
            return msgspec.json.decode(stream.read(), type=_State)
    except Gone:
        return _State()
    except msgspec.DecodeError as error:
        message = f"{_state_file(name)} in the lake is damaged; delete it to read every row again"
        raise StorageError(message) from error


def _save(lake: Storage, name: str, state: _State) -> None:
    with lake.write(_state_file(name)) as stream:
        stream.write(msgspec.json.encode(state))
