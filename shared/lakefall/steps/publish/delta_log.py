"""A table's Delta log. delta-rs reads and writes it, in a temporary folder that mirrors its end.

So every request to the storage is Lakefall's own, with its sign-in, retries and errors, and a
commit is the creation of one file, which only one worker can win.
"""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
import pyarrow
from deltalake import DeltaTable, PostCommitHookProperties, Schema
from deltalake.exceptions import DeltaError
from deltalake.transaction import (
    AddAction,
    RemoveAction,
    create_table_with_add_actions,
)
from msgspec import Struct

from lakefall.core.errors import Busy, StorageError
from lakefall.steps.publish.folders import (
    LAST_CHECKPOINT,
    LOG,
    TableFolder,
    checkpoint_name,
    commit_name,
)
from lakefall.steps.publish.manifests import Part
from lakefall.storage.port import read_bytes, write_bytes

CHECKPOINT_EVERY = 10
# The reader and writer versions that every engine can read.
PROTOCOL = (1, 2)
_NO_UPKEEP = PostCommitHookProperties(create_checkpoint=False, cleanup_expired_logs=False)


class _Pointer(Struct):
    version: int


class Version(Struct, frozen=True):
    """What a reader of the table finds."""

    number: int
    schema: pyarrow.Schema
    # The size of each data file, by its name.
    sizes: dict[str, int]


class DeltaLog:
    def __init__(self, folder: TableFolder, mirror: Path) -> None:
        self._folder, self._mirror = folder, mirror
        # None if there is no log, or none that Lakefall can go on with.
        self.last = self._read()

    def start_afresh(self) -> None:
        """Deletes a log that has no `last` version."""
        if any(name.startswith(LOG) for name in self._folder.files):
            self._folder.storage.delete_folder(f"{self._folder.path}/{LOG}")
            self._folder.files = {n: b for n, b in self._folder.files.items() if LOG not in n}
        for file in (self._mirror / LOG).iterdir():
            file.unlink()

    def commit(self, schema: pyarrow.Schema, parts: Sequence[Part], checkpoints: bool) -> int:
        """Makes these the table's files, in the version after `last`. Returns its number.

        The log gets no statistics but the number of rows, so it never holds a value.
        """
        folder, number = self._folder, self.last.number + 1 if self.last else 0
        try:
            self._commit_locally(schema, parts)
            content = (self._mirror / commit_name(number)).read_bytes()
            # delta-rs notes where it made a table, which would be the mirror.
            content = content.replace(self._mirror.resolve().as_uri().encode(), b".")
            if not folder.storage.create(f"{folder.path}/{commit_name(number)}", content):
                raise Busy(f"another worker has written version {number} of {folder.path}")
            if number and (checkpoints or number % CHECKPOINT_EVERY == 0):
                DeltaTable(self._mirror).create_checkpoint()
                for name in (checkpoint_name(number), LAST_CHECKPOINT):
                    content = (self._mirror / name).read_bytes()
                    write_bytes(folder.storage, f"{folder.path}/{name}", content)
        except DeltaError as error:
            raise StorageError(f"{folder.path}: {error}") from error
        return number

    def _commit_locally(self, schema: pyarrow.Schema, parts: Sequence[Part]) -> None:
        last, at, declared = self.last, int(time.time() * 1000), Schema.from_arrow(schema)
        had = last.sizes if last else {}
        added = [
            AddAction(part.name, part.size, {}, at, True, f'{{"numRecords":{part.rows}}}')
            for part in parts
            if part.name not in had
        ]
        if last is None:
            create_table_with_add_actions(
                str(self._mirror), declared, added, post_commithook_properties=_NO_UPKEEP
            )
            return
        is_reshaped = not last.schema.equals(schema)  # Then no file is kept.
        gone = set() if is_reshaped else had.keys() - {part.name for part in parts}
        DeltaTable(self._mirror).create_write_transaction(
            [*added, *(RemoveAction(name, True, at, had[name], {}) for name in sorted(gone))],
            "overwrite" if is_reshaped else "append",
            declared,
            post_commithook_properties=_NO_UPKEEP,
        )

    def _read(self) -> Version | None:
        """As any reader does, it starts at the checkpoint that the log points to."""
        log, first = self._folder.log, 0
        (self._mirror / LOG).mkdir()
        try:
            if LAST_CHECKPOINT in self._folder.files:
                first = msgspec.json.decode(self._fetch(LAST_CHECKPOINT), type=_Pointer).version
            for name in (name for name, version in log.items() if version >= first):
                self._fetch(name)
            table = DeltaTable(self._mirror)
            files = table.get_add_actions()
        except (DeltaError, OSError, ValueError, msgspec.DecodeError):
            return None
        is_plain = table.protocol()[:2] == PROTOCOL and not table.metadata().partition_columns
        if not is_plain or table.version() != max(log.values()):
            return None
        sizes = dict(zip(files["path"].to_pylist(), files["size_bytes"].to_pylist(), strict=True))
        return Version(table.version(), pyarrow.schema(table.schema().to_arrow()), sizes)

    def _fetch(self, name: str) -> bytes:
        content = read_bytes(self._folder.storage, f"{self._folder.path}/{name}") or b""
        (self._mirror / name).write_bytes(content)
        return content


@contextmanager
def open_log(folder: TableFolder) -> Iterator[DeltaLog]:
    with TemporaryDirectory(prefix="lakefall-") as mirror:
        yield DeltaLog(folder, Path(mirror))
