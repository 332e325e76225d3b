"""The names in the lake, from which a ledger can be rebuilt.

format.json                       says that the journal has all that came before it
journal/<number>.json             files kept, operators' decisions and pipelines' choices
files/<entity>/<lake key>/
    original                      the bytes as delivered
    manifest.json                 where and when they were found, and their digest
    read-<reading>.json           what intake made of them, under each set of reading settings
    rows-<reading>-<reader>.parquet   the typed copy that goes with it
    scrubbed-<keys>               the original's digest once it lacked those purged keys
    original-tally.json           how many rows it had before purges, and has
"""

import hashlib
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress

from msgspec.structs import replace

from lakefall.core.assets import Asset
from lakefall.core.errors import Damaged, Gone
from lakefall.lake.journal import Journal
from lakefall.lake.purged import Purges, purges_digest
from lakefall.lake.records import FORMAT, Manifest, Outcome, read_record, write_record
from lakefall.storage.port import Storage

CHUNK_BYTES = 4 << 20
# What the timer of a Function App remembers. A lake that has it is that of a deployment.
TIMER_MEMORY = "azure/timer.msgpack"


class Lake:
    def __init__(self, storage: Storage) -> None:
        self.storage = storage
        self.journal = Journal(storage)

    def folder(self, asset: Asset) -> str:
        return f"files/{asset.kept_under or asset.entity}/{asset.lake_key}/"

    def original(self, asset: Asset) -> str:
        return f"{self.folder(asset)}original"

    def typed_copy(self, asset: Asset) -> str:
        return f"{self.folder(asset)}rows-{asset.copy_name}.parquet"

    def scrub_receipt(self, asset: Asset, purged: Purges) -> str:
        return f"{self.folder(asset)}scrubbed-{purges_digest(purged)}"

    def scrub_receipts(self, asset: Asset) -> list[str]:
        return [blob.path for blob in self.storage.list(f"{self.folder(asset)}scrubbed-")]

    def scrubbed_digests(self, asset: Asset) -> Iterator[str]:
        """What purges left the original with. It is known even if the manifest was lost."""
        for path in self.scrub_receipts(asset):
            with suppress(Gone), self.storage.read(path) as stream:
                yield stream.read().decode(errors="replace")

    def manifest_path(self, asset: Asset) -> str:
        return f"{self.folder(asset)}manifest.json"

    def outcome_path(self, asset: Asset, reading: str | None) -> str:
        return f"{self.folder(asset)}read-{reading}.json"

    def write_manifest(self, manifest: Manifest) -> None:
        asset = manifest.asset
        if asset.state != "missed":  # A refusal may quote a row, and purges leave manifests alone.
            manifest = replace(manifest, asset=replace(asset, reason=None))
        write_record(self.storage, self.manifest_path(asset), manifest)

    def manifest(self, asset: Asset) -> Manifest | None:
        """None if it is missing or damaged. The journal and the ledger know the asset too."""
        return next(map(self.upgraded, self.manifests([self.manifest_path(asset)])), None)

    def manifest_paths(self) -> dict[str, str]:
        """By lake key. It lists the whole lake."""
        paths = (blob.path for blob in self.storage.list("files/"))
        return {path.split("/")[-2]: path for path in paths if path.endswith("/manifest.json")}

    def manifests(self, paths: Iterable[str]) -> Iterator[Manifest]:
        """Those that can be read, as they were written."""
        for path in paths:
            with suppress(Damaged):
                yield from filter(None, [read_record(self.storage, path, Manifest)])

    def upgraded(self, manifest: Manifest) -> Manifest:
        """Format 1 did not say what a purge did to an original, so it is taken as it is found."""
        if manifest.format == FORMAT:
            return manifest
        asset, original = manifest.asset, self.original(manifest.asset)
        if self.storage.stat(f"{original}-tally.json") and (
            kept := digest_of(self.storage, original)
        ):
            return Manifest(asset=asset, purge="rewritten", rewritten_digest=kept)
        return Manifest(asset=asset)

    def write_outcome(self, outcome: Outcome) -> None:
        write_record(self.storage, self.outcome_path(outcome.asset, outcome.asset.reading), outcome)

    def outcome(self, asset: Asset, readings: Iterable[str | None]) -> Outcome | None:
        """The one under the first of the readings that has any. A damaged one is made again."""
        for reading in readings:
            with suppress(Damaged):
                if found := read_record(self.storage, self.outcome_path(asset, reading), Outcome):
                    return found
        return None


def digest_of(storage: Storage, path: str, limit: int = sys.maxsize) -> str | None:
    """Of the first `limit` bytes. None if there is no such file."""
    try:
        with storage.read(path) as stream:
            digest = hashlib.sha256()
            while chunk := stream.read(min(CHUNK_BYTES, limit)):
                digest.update(chunk)
                limit -= len(chunk)
    except Gone:
        return None
    return digest.hexdigest()
