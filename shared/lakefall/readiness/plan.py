"""Readiness: from a pipeline's settings and its situation, what loads and what is awaited."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import date
from itertools import groupby

from msgspec import Struct
from msgspec.structs import replace

from lakefall.core.assets import Asset, Delivery, in_order
from lakefall.settings.project import Pipeline


class Situation(Struct, frozen=True):
    """What the ledger knows of a pipeline, from a settled date on. `delivered` is in order."""

    delivered: Sequence[Delivery]
    loaded: Sequence[Delivery] = ()
    # The ids of the heads of the deliveries that the pipeline has ever loaded.
    taken: Collection[int] = ()
    # Why each held delivery is held, by the id of its head.
    held: Mapping[int, str] = {}
    forced: Collection[date] = ()
    # All the assets of these dates, in a delivery or not.
    assets: Sequence[Asset] = ()


class Step(Struct, frozen=True):
    """What one transaction changes."""

    added: tuple[Delivery, ...] = ()
    removed: tuple[Delivery, ...] = ()

    @property
    def days(self) -> list[date]:
        return sorted({delivery.day for delivery in self.added + self.removed})


class Wait(Struct, frozen=True):
    """A date that has some files, and lacks the mandatory entities `missing`."""

    pipeline: str
    day: date
    missing: tuple[str, ...]
    arrived: tuple[Delivery, ...]

    def for_log(self) -> dict[str, object]:
        return {"pipeline": self.pipeline, "day": self.day, "missing": self.missing}

    def __str__(self) -> str:
        times = {each.entity: each.head.modified_at for each in self.arrived}
        arrivals = ", ".join(f"{entity} arrived {time:%H:%M}" for entity, time in times.items())
        line = f"{self.pipeline} {self.day}: waiting for {', '.join(self.missing)}"
        return f"{line} ({arrivals})" if arrivals else line


class Plan(Struct, frozen=True):
    """What a run should do: `repair` the loaded dates, then add the `backlog` date by date."""

    repair: Step
    backlog: tuple[Step, ...]
    complete: frozenset[date]
    # The deliveries in force whose dates may load, whether or not their turn has come.
    ready: tuple[Delivery, ...]
    # The dates that are complete and loaded once the steps are done.
    settled: frozenset[date]
    waiting: tuple[Wait, ...]
    # Whether another run would load more, with no new file.
    more: bool

    @property
    def added(self) -> list[Delivery]:
        return [each for step in (self.repair, *self.backlog) for each in step.added]


def plan(pipeline: Pipeline, situation: Situation, advance: bool = True) -> Plan:
    """Plans a run. Without `advance`, it only acts on decisions and loads what it took before."""
    current = in_force(pipeline, situation)
    by_day: dict[date, list[Delivery]] = {}
    for delivery in current:
        by_day.setdefault(delivery.day, []).append(delivery)
    missing = {day: missing_from(pipeline, day, arrived) for day, arrived in by_day.items()}
    # A forced date beyond all files would let every date before it load, as soon as it had any.
    forced = {day for day in situation.forced if by_day and day <= max(by_day)}
    complete = frozenset(day for day in by_day if not missing[day]) | forced

    ready = _ready(pipeline, current, complete)
    if advance:
        wanted = _after_next_run(pipeline, situation, ready)
    else:
        wanted = _ready(pipeline, _without_trigger(pipeline, situation, ready), complete)
    wanted_days = {delivery.day for delivery in wanted}
    last_wanted = max(wanted_days, default=date.min)
    repair, backlog = _steps(situation.loaded, wanted)
    return Plan(
        repair,
        backlog,
        complete,
        tuple(ready),
        settled=complete & wanted_days,
        waiting=tuple(
            Wait(pipeline.name, day, missing[day], tuple(by_day[day]))
            for day in sorted(by_day.keys() - complete - wanted_days)
        ),
        more=pipeline.sync == "first_new_date"
        and any(day > last_wanted for day in complete & by_day.keys()),
    )


def missing_from(pipeline: Pipeline, day: date, arrived: Iterable[Delivery]) -> tuple[str, ...]:
    present = {delivery.entity for delivery in arrived}
    return tuple(entity for entity in pipeline.mandatory_on(day) if entity not in present)


def takes(pipeline: Pipeline, day: date) -> bool:
    """Whether the date is within the pipeline's `valid_from` and `valid_until`."""
    return (pipeline.valid_from or date.min) <= day <= (pipeline.valid_until or date.max)


def in_force(pipeline: Pipeline, situation: Situation) -> list[Delivery]:
    """Of each group of deliveries that correct each other, the newest that is not held."""
    newest = {
        delivery.place: delivery
        for delivery in situation.delivered
        if takes(pipeline, delivery.day)
        and (delivery.head.released or delivery.head.id not in situation.held)
    }
    return sorted(newest.values(), key=in_order)


def _ready(
    pipeline: Pipeline, current: Iterable[Delivery], complete: frozenset[date]
) -> list[Delivery]:
    if pipeline.sync in ("pending_up_to_valid_date", "ignored"):
        horizon = max(complete, default=date.min)
        return [delivery for delivery in current if delivery.day <= horizon]
    return [delivery for delivery in current if delivery.day in complete]


def _after_next_run(
    pipeline: Pipeline, situation: Situation, ready: list[Delivery]
) -> list[Delivery]:
    """The deliveries that one more run leaves loaded. A correction of a loaded one always loads."""
    if pipeline.sync in ("pending_up_to_valid_date", "all_new_dates"):
        return ready
    known = (*situation.loaded, *situation.delivered)
    places = {delivery.place for delivery in known if delivery.head.id in situation.taken}
    days = _released_days(pipeline, situation, ready)
    stay = [delivery for delivery in ready if delivery.place in places]
    last = max((delivery.day for delivery in (*situation.loaded, *stay)), default=date.min)
    new = [delivery.day for delivery in ready if delivery.day > last]
    if new and pipeline.sync != "ignored":
        days.add(min(new) if pipeline.sync == "first_new_date" else max(new))
    return [delivery for delivery in ready if delivery.place in places or delivery.day in days]


def _without_trigger(
    pipeline: Pipeline, situation: Situation, ready: list[Delivery]
) -> list[Delivery]:
    """What is in force among the deliveries that need no trigger: those that the pipeline took
    before, those that a loaded one corrected, and those on the date of a just released one."""
    loaded = {delivery.place: delivery for delivery in situation.loaded}
    days = _released_days(pipeline, situation, ready)
    admitted = [
        delivery
        for delivery in situation.delivered
        if delivery.head.id in situation.taken
        or delivery.day in days
        or (delivery.place in loaded and delivery.order < loaded[delivery.place].order)
    ]
    return in_force(pipeline, replace(situation, delivered=admitted))


def _released_days(pipeline: Pipeline, situation: Situation, ready: list[Delivery]) -> set[date]:
    """The dates of the deliveries that an operator released, and that have yet to load."""
    days = {d.day for d in ready if d.head.released and d.head.id not in situation.taken}
    return set() if pipeline.sync == "ignored" else days


def _steps(loaded: Sequence[Delivery], wanted: list[Delivery]) -> tuple[Step, tuple[Step, ...]]:
    has, wants = {each.identity for each in loaded}, {each.identity for each in wanted}
    added = sorted((each for each in wanted if each.identity not in has), key=lambda d: d.day)
    last = max((delivery.day for delivery in loaded), default=date.min)
    repair = Step(
        tuple(delivery for delivery in added if delivery.day <= last),
        tuple(delivery for delivery in loaded if delivery.identity not in wants),
    )
    later = groupby((each for each in added if each.day > last), key=lambda each: each.day)
    return repair, tuple(Step(tuple(group)) for _, group in later)
