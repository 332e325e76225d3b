"""The names and records in the lake, from which a ledger can be rebuilt.

files/<entity>/<lake key>/original               the bytes as delivered
files/<entity>/<lake key>/manifest.json          where and when they were found
files/<entity>/<lake key>/rows-<reading>.parquet the typed copy, one per way of reading
files/<entity>/<lake key>/scrubbed-<keys>        says that the original lacks those purged keys
files/<entity>/<lake key>/original-tally.json    how many rows it had before purges, and has
decisions/<id>.json                              what an operator decided
"""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, TypeVar

import msgspec

from lakefall.errors import Gone, StorageError
from lakefall.lake.purged import Purges, digests
from lakefall.readiness.assets import Asset
from lakefall.settings.fingerprints import fingerprint
from lakefall.storage.port import Storage

FORMAT = 1
Action = Literal["withdraw", "release", "force", "pause", "resume", "purge"]


class Decision(msgspec.Struct, frozen=True, kw_only=True):
    """`target` is an entity or a pipeline. `detail` holds lake keys, a date or a key's digest."""

    id: str
    action: Action
    target: str
    detail: tuple[str, ...] = ()
    made_at: datetime
    format: int = FORMAT

    def for_log(self) -> dict[str, object]:
        return {"decision_id": self.id, "action": self.action, "target": self.target}


class Manifest(msgspec.Struct, frozen=True, kw_only=True):
    """The asset as it was when its bytes were kept, or found missing, before any parsing."""

    asset: Asset
    format: int = FORMAT


Record = TypeVar("Record", Decision, Manifest)


@dataclass(frozen=True)
class Lake:
    storage: Storage

    def folder(self, asset: Asset) -> str:
        return f"files/{asset.entity}/{asset.lake_key}/"

    def original(self, asset: Asset) -> str:
        return f"{self.folder(asset)}original"

    def typed_copy(self, asset: Asset, reading: str) -> str:
        return f"{self.folder(asset)}rows-{reading}.parquet"

    def scrub_receipt(self, asset: Asset, purged: Purges) -> str:
        return f"{self.folder(asset)}scrubbed-{fingerprint(digests(purged))}"

    def manifest_path(self, asset: Asset) -> str:
        return f"{self.folder(asset)}manifest.json"

    def write_manifest(self, asset: Asset) -> None:
        self._write(self.manifest_path(asset), Manifest(asset=asset))

    def manifest(self, asset: Asset) -> Asset | None:
        try:
            return self._read(self.manifest_path(asset), Manifest).asset
        except Gone:
            return None

    def manifests(self) -> Iterator[Asset]:
        for blob in self.storage.list("files/"):
            if blob.path.endswith("/manifest.json"):
                yield self._read(blob.path, Manifest).asset

    def write_decision(self, decision: Decision) -> None:
        self._write(f"decisions/{decision.id}.json", decision)

    def decision_ids(self) -> list[str]:
        names = (blob.path.removeprefix("decisions/") for blob in self.storage.list("decisions/"))
        return sorted(name.removesuffix(".json") for name in names if name.endswith(".json"))

    def decision(self, decision_id: str) -> Decision:
        return self._read(f"decisions/{decision_id}.json", Decision)

    def _write(self, path: str, record: Decision | Manifest) -> None:
        with self.storage.write(path) as stream:
            stream.write(msgspec.json.encode(record))

    def _read(self, path: str, kind: type[Record]) -> Record:
        with self.storage.read(path) as stream:
            content = stream.read()
        try:
            record = msgspec.json.decode(content, type=kind)
        except msgspec.DecodeError as error:
            raise StorageError(f"{path} in the lake is damaged: {error}") from error
        if record.format > FORMAT:
            raise StorageError(f"{path} in the lake was written by a newer Lakefall; upgrade")
        return record
