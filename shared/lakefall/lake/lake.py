"""The layout of the lake, from which a ledger can be rebuilt.

format.json                       says that the journal has all that came before it
journal/<number>.json             files kept, operators' decisions and pipelines' choices
files/<entity>/<lake key>/
    original                      the bytes as delivered
    manifest.json                 where and when they were found, and their digest
    read-<reading>.json           what intake made of them, under each set of reading settings
    rows-<reading>-<reader>.parquet   the typed copy that goes with it
    scrubbed-<keys>               the original's digest once it lacked those purged keys
    original-tally.json           how many rows it had before purges, and has
sources/<entity>/                 where its next extract starts
"""

import hashlib
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress

from msgspec.structs import replace

from lakefall.core.assets import Asset
from lakefall.core.errors import Gone
from lakefall.lake.journal import Journal
from lakefall.lake.purged import Purges, purges_digest
from lakefall.lake.records import FORMAT, Manifest, Outcome, read_record, write_record
from lakefall.storage.port import Storage, read_bytes

CHUNK_BYTES = 4 << 20
# Files that last only while a step works. What a crash leaves there is cleared later.
SCRATCH = "scratch/"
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
        """The digests that the original had after purges. They outlast a lost manifest."""
        receipts = (read_bytes(self.storage, path) for path in self.scrub_receipts(asset))
        return (receipt.decode(errors="replace") for receipt in receipts if receipt)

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
        """The asset's manifest in today's format, or None if it is missing or damaged."""
        return next(map(self.upgraded, self.manifests([self.manifest_path(asset)])), None)

    def manifest_paths(self) -> dict[str, str]:
        """Every manifest's path, by lake key. This lists the whole lake."""
        paths = (blob.path for blob in self.storage.list("files/"))
        return {path.split("/")[-2]: path for path in paths if path.endswith("/manifest.json")}

    def manifests(self, paths: Iterable[str]) -> Iterator[Manifest]:
        """The manifests that can be read, in the format that they were written in."""
        return filter(None, (read_record(self.storage, path, Manifest) for path in paths))

    def upgraded(self, manifest: Manifest) -> Manifest:
        """Adds what format 1 did not record: the digest of an original that a purge rewrote."""
        if manifest.format == FORMAT:
            return manifest
        asset, original = manifest.asset, self.original(manifest.asset)
        was_rewritten = self.storage.stat(f"{original}-tally.json")
        digest = digest_of(self.storage, original) if was_rewritten else None
        return Manifest(asset=asset, purge="rewritten" if digest else None, rewritten_digest=digest)

    def write_outcome(self, outcome: Outcome) -> None:
        write_record(self.storage, self.outcome_path(outcome.asset, outcome.asset.reading), outcome)

    def outcome(self, asset: Asset, readings: Iterable[str | None]) -> Outcome | None:
        """The asset's outcome under the first of the readings that has an intact one."""
        found = (read_record(self.storage, self.outcome_path(asset, r), Outcome) for r in readings)
        return next(filter(None, found), None)


def digest_of(storage: Storage, path: str, limit: int = sys.maxsize) -> str | None:
    """The SHA-256 of the file's first `limit` bytes, or None if there is no such file."""
    with suppress(Gone), storage.read(path) as stream:
        digest = hashlib.sha256()
        while chunk := stream.read(min(CHUNK_BYTES, limit)):
            digest.update(chunk)
            limit -= len(chunk)
        return digest.hexdigest()
    return None
