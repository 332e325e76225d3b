"""Works out what a file in the lake holds under today's settings. The ledger is left as it is.

A file keeps the outcome that the lake has for its reading settings, whichever release read it. So
a restore, an upgrade and an edit that is undone all give the rows that were loaded before.
"""

from msgspec.structs import replace

from lakefall.errors import Damaged, Refusal
from lakefall.intake import copies
from lakefall.intake.originals import require_original
from lakefall.intake.rows import Reading
from lakefall.lake.purged import Purges, purges_digest
from lakefall.lake.records import Outcome
from lakefall.readiness.assets import Asset, dated_by
from lakefall.session import Session
from lakefall.settings.format_1 import format_1_reading
from lakefall.settings.project import Entity

# Raise it when a release reads some file to other rows than the release before it did.
READER = 2
_UNREAD = {"row_count": 0, "first_time": None, "last_time": None, "is_snapshot": False}
_UNREAD |= {"reading": None, "copy_name": None, "copy_size": None, "reason": None}
# The fields of an asset that reading it decides.
_FOUND = ("state", "reader", *_UNREAD)


def needs_reading(entity: Entity, asset: Asset) -> bool:
    """Whether the asset is unread, or was dated or read under other settings."""
    if asset.state == "registered" or dated_by(entity, asset) != asset:
        return True
    if asset.state != "missed" and _matches(entity, asset) == (asset.state == "unmatched"):
        return True
    return asset.reading is not None and asset.reading not in entity.on(asset.day).readings


def read(session: Session, entity: Entity, asset: Asset, is_new: bool = False) -> Outcome:
    """`is_new` says that the original was copied just now, so that it needs no check.

    Raises `Damaged` if the file must be parsed, and its original is not as it was kept.
    """
    asset = dated_by(entity, asset)
    if asset.state == "missed":
        return Outcome(asset=asset)
    if not _matches(entity, asset):
        reason = f"{asset.path}: no longer matches the `path` of {entity.name}"
        return Outcome(asset=replace(asset, **_UNREAD | {"state": "unmatched", "reason": reason}))
    if asset.is_marker:
        return Outcome(asset=replace(asset, state="stored", reason=None))
    entity, purged = entity.on(asset.day), session.ledger.decisions.purged(entity)
    earlier = None if is_new else stored_outcome(session, entity, asset)
    if earlier and earlier.purged == purges_digest(purged):
        return earlier
    if not is_new:
        require_original(session, asset)
    outcome = parse(session, entity, asset, purged)
    if earlier is None and asset.is_of_format_1:
        earlier = _format_1_outcome(session, entity, asset, outcome)
    if earlier and _must_stay(session, earlier):
        outcome = without_keys(session, entity, replace(earlier, findings=outcome.findings), purged)
    session.lake.write_outcome(outcome)
    return outcome


def stored_outcome(session: Session, entity: Entity, asset: Asset) -> Outcome | None:
    """`entity` has the settings of the asset's date."""
    outcome = session.lake.outcome(asset, entity.readings)
    if outcome is None:
        return None
    found = {name: getattr(outcome.asset, name) for name in _FOUND}
    return replace(outcome, asset=replace(asset, **found))


def parse(session: Session, entity: Entity, asset: Asset, purged: Purges) -> Outcome:
    """Reads a sound original with this release's reader, and writes the typed copy."""
    asset = replace(asset, reading=entity.reading, reader=READER)
    stored = replace(asset, state="stored", reason=None, copy_name=f"{entity.reading}-{READER}")
    try:
        reading = read_original(session, entity, asset, purged, session.lake.typed_copy(stored))
    except Refusal as refusal:
        return refused(asset, entity, refusal, purges_digest(purged))
    stored = replace(
        stored,
        row_count=reading.rows,
        first_time=reading.first_time,
        last_time=reading.last_time,
        is_snapshot=reading.snapshot,
    )
    outcome = Outcome(
        asset=stored,
        findings=reading.findings,
        warnings=reading.warnings,
        purged=purges_digest(purged),
    )
    return copies.measured(session.lake, outcome)


def read_original(
    session: Session, entity: Entity, asset: Asset, purged: Purges, target: str
) -> Reading:
    """Writes the rows to `target` in the lake, or raises `Refusal`."""
    from lakefall.intake.purged import read_without
    from lakefall.intake.reading import read_file

    lake = session.lake

    def read_it() -> Reading:
        return read_file(entity, asset.path, lake.storage, lake.original(asset), target, purged)

    return read_without(session, entity, asset, purged, read_it) if purged else read_it()


def refused(asset: Asset, entity: Entity, why: Refusal | Damaged, purged: str = "") -> Outcome:
    asset = dated_by(entity, asset)
    found = {"state": "refused", "reason": str(why), "reading": entity.on(asset.day).reading}
    return Outcome(asset=replace(asset, **_UNREAD | found), purged=purged)


def without_keys(session: Session, entity: Entity, outcome: Outcome, purged: Purges) -> Outcome:
    """Takes the purged keys out of the typed copy itself, which leaves its other rows alone."""
    if purged:
        copies.remove_keys(session.lake, outcome.asset, purged)
    return copies.described(session.lake, entity, replace(outcome, purged=purges_digest(purged)))


def _matches(entity: Entity, asset: Asset) -> bool:
    return bool(entity.match(asset.path)) and asset.is_marker == entity.is_marker(asset.path)


def _must_stay(session: Session, earlier: Outcome) -> bool:
    """Whether it has a typed copy of an earlier release, whose rows may differ from today's."""
    asset = earlier.asset
    if asset.state != "stored" or asset.reader == READER:
        return False
    return session.lake.storage.stat(session.lake.typed_copy(asset)) is not None


def _format_1_outcome(
    session: Session, entity: Entity, asset: Asset, today: Outcome
) -> Outcome | None:
    """A lake of format 1 that has lost its ledger has typed copies, and no record of them."""
    reading = format_1_reading(entity)
    found = {"state": "stored", "reading": reading, "copy_name": reading, "reason": None}
    asset = replace(asset, **found, reader=1, is_snapshot=today.asset.is_snapshot)
    digest = copies.rows_digest(session.lake.storage, session.lake.typed_copy(asset))
    return Outcome(asset=asset) if digest and digest != today.rows_digest else None
