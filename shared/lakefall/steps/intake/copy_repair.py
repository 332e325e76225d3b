"""Makes a lost or damaged typed copy again from its original, unless it would differ."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager

from lakefall.core.assets import Asset
from lakefall.core.clock import new_id
from lakefall.core.errors import Damaged, Refusal
from lakefall.core.rows import Reading
from lakefall.lake.lake import SCRATCH
from lakefall.steps.intake.copies import are_same_rows, rows_digest
from lakefall.steps.intake.originals import require_original
from lakefall.steps.intake.outcomes import READER, read_original
from lakefall.steps.session import Session


def typed_copy_of(session: Session, asset: Asset) -> str:
    """The path of a stored asset's typed copy, which is there once this returns."""
    path = session.lake.typed_copy(asset)
    blob = session.lake.storage.stat(path)
    if blob is None or asset.copy_size not in (None, blob.size):
        repair_copy(session, asset)
    return path


def repair_copy(session: Session, asset: Asset) -> bool:
    """Makes the copy again if it is not sound, and says whether it did; or raises `Damaged`."""
    storage, path = session.lake.storage, session.lake.typed_copy(asset)
    outcome = session.lake.outcome(asset, [asset.reading])
    recorded, present = outcome.rows_digest if outcome else None, rows_digest(storage, path)
    if present and are_same_rows(present, recorded) is not False:
        return False
    lost = f"{asset.path}: its typed copy is lost or damaged, and cannot be made again"
    try:
        require_original(session, asset)
        with read_on_the_side(session, asset) as (draft, reading):
            same = are_same_rows(reading.digest, recorded)
            if same is None:
                span = reading.rows, reading.first_time, reading.last_time
                same = span == (asset.row_count, asset.first_time, asset.last_time)
            if not same:
                cause = "this release" if asset.reader < READER else "this machine"
                raise Damaged(
                    f"{cause} reads it to other rows than were loaded. "
                    f"`lakefall reload {asset.entity}` loads those"
                )
            with storage.read(draft) as rows, storage.write(path) as copy:
                shutil.copyfileobj(rows, copy)
    except (Damaged, Refusal) as error:
        raise Damaged(f"{lost}: {str(error).removeprefix(f'{asset.path}: ')}") from error
    return True


@contextmanager
def read_on_the_side(session: Session, asset: Asset) -> Iterator[tuple[str, Reading]]:
    """Reads a sound original into a file in the lake, which lasts for the block."""
    entity, draft = session.project.entities[asset.entity], SCRATCH + new_id()
    purged = session.ledger.decisions.purged(entity)
    try:
        yield draft, read_original(session, entity.on(asset.day), asset, purged, draft)
    finally:
        session.lake.storage.delete(draft)
