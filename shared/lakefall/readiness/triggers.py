"""Whether a pipeline's trigger has fired."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime

from lakefall.readiness.timing import fires
from lakefall.settings.project import Pipeline

# The ledger stores one date for a change. It covers all dates from that one on, so these two are
# how it stores a change of every date, and one that only asks for a turn.
EVERY_DATE, NO_DATE = date.min, date.max


@dataclass(frozen=True, slots=True)
class Change:
    """A date that a pipeline has yet to look at. `source` is the pipeline that changed it."""

    id: int
    day: date
    source: str | None
    created_at: datetime
    # An operator's decision does not wait for the trigger.
    urgent: bool = False


def awaited_trigger(pipeline: Pipeline, changes: Sequence[Change], now: datetime) -> str | None:
    """What keeps the pipeline from running on these changes, or None if nothing does."""
    trigger = pipeline.trigger
    done = {change.source for change in changes}
    if pipeline.sync == "ignored":
        return "its sync mode is `ignored`"
    if trigger.schedule:
        oldest = min((change.created_at for change in changes), default=now)
        if not fires(trigger.schedule, pipeline.timezone, oldest, now):
            return f"waiting for its schedule ({trigger.schedule} {pipeline.timezone})"
    if trigger.after_any and done.isdisjoint(trigger.after_any):
        return f"waiting for a run of {' or '.join(trigger.after_any)}"
    if pending := [name for name in trigger.after_all if name not in done]:
        return f"waiting for a run of {' and '.join(pending)}"
    return None
