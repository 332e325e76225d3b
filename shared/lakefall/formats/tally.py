"""How many rows purges took out of an original. `bad_rows` is a share of the rows as delivered."""

import msgspec

from lakefall.core.errors import Gone
from lakefall.formats.original import Original


class _Tally(msgspec.Struct):
    """Totals, so that an erasure which is done again after a crash counts once."""

    delivered: int = 0
    left: int = 0


def tally_path(original: str) -> str:
    return f"{original}-tally.json"


def erased_rows(original: Original) -> int:
    tally = _read(original)
    return tally.delivered - tally.left


def note_erasure(original: Original, rows: int, erased: int) -> None:
    """Call it before `erased` of the original's `rows` go, while they can still be counted."""
    before = _read(original)
    # Fewer rows than were left: the settings have since called some of them a footer.
    delivered = before.delivered - max(before.left - rows, 0)
    tally = _Tally(max(delivered, rows), rows - erased)
    with original.storage.write(tally_path(original.path)) as stream:
        stream.write(msgspec.json.encode(tally))


def _read(original: Original) -> _Tally:
    try:
        with original.storage.read(tally_path(original.path)) as stream:
            return msgspec.json.decode(stream.read(), type=_Tally)
    except (Gone, msgspec.DecodeError):
        return _Tally()
