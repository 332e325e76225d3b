"""Readiness: from a pipeline's settings and the ledger's facts, what loads and what is awaited."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from itertools import groupby

from lakefall.readiness.assets import Delivery, in_order
from lakefall.settings.project import Pipeline


@dataclass(frozen=True)
class Facts:
    """What the ledger knows, from some settled date on. `delivered` is in order."""

    delivered: Sequence[Delivery]
    loaded: Sequence[Delivery] = ()
    # Why each held delivery is held, by the id of its head.
    held: Mapping[int, str] = field(default_factory=dict)
    forced: Collection[date] = ()


@dataclass(frozen=True)
class Step:
    """What one transaction changes."""

    added: tuple[Delivery, ...] = ()
    removed: tuple[Delivery, ...] = ()

    @property
    def days(self) -> list[date]:
        return sorted({delivery.day for delivery in self.added + self.removed})


@dataclass(frozen=True)
class Wait:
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


@dataclass(frozen=True)
class Plan:
    """`repair` changes dates that are already loaded. Each of `backlog` adds one later date."""

    repair: Step
    backlog: tuple[Step, ...]
    complete: frozenset[date]
    # The dates that are complete and loaded once the steps are done.
    settled: frozenset[date]
    waiting: tuple[Wait, ...]
    # Whether another run would load more, with no new file.
    more: bool

    @property
    def added(self) -> list[Delivery]:
        return [each for step in (self.repair, *self.backlog) for each in step.added]


def plan(pipeline: Pipeline, facts: Facts, advance: bool = True) -> Plan:
    """Without `advance`, only corrections and operators' decisions change what is loaded."""
    standing = in_force(pipeline, facts)
    by_day: dict[date, list[Delivery]] = {}
    for delivery in standing:
        by_day.setdefault(delivery.day, []).append(delivery)
    missing = {day: missing_from(pipeline, arrived) for day, arrived in by_day.items()}
    complete = frozenset(day for day in by_day if not missing[day]) | frozenset(facts.forced)

    wanted = _wanted(pipeline, facts, standing, complete, advance)
    wanted_days = {delivery.day for delivery in wanted}
    last_wanted = max(wanted_days, default=date.min)
    repair, backlog = _steps(facts.loaded, wanted)
    return Plan(
        repair,
        backlog,
        complete,
        settled=complete & wanted_days,
        waiting=tuple(
            Wait(pipeline.name, day, missing[day], tuple(by_day[day]))
            for day in sorted(by_day.keys() - complete - wanted_days)
        ),
        more=pipeline.sync == "first_new_date"
        and any(day > last_wanted for day in complete & by_day.keys()),
    )


def missing_from(pipeline: Pipeline, arrived: Iterable[Delivery]) -> tuple[str, ...]:
    present = {delivery.entity for delivery in arrived}
    return tuple(entity for entity in pipeline.mandatory if entity not in present)


def takes(pipeline: Pipeline, day: date) -> bool:
    return (pipeline.valid_from or date.min) <= day <= (pipeline.valid_until or date.max)


def in_force(pipeline: Pipeline, facts: Facts) -> list[Delivery]:
    """For each place, its newest delivery that is not held."""
    newest = {
        delivery.place: delivery
        for delivery in facts.delivered
        if takes(pipeline, delivery.day)
        and (delivery.head.released or delivery.head.id not in facts.held)
    }
    return sorted(newest.values(), key=in_order)


def _wanted(
    pipeline: Pipeline,
    facts: Facts,
    standing: list[Delivery],
    complete: frozenset[date],
    advance: bool,
) -> list[Delivery]:
    if pipeline.sync in ("pending_up_to_valid_date", "ignored"):
        horizon = max(complete, default=date.min)
        ready = [delivery for delivery in standing if delivery.day <= horizon]
    else:
        ready = [delivery for delivery in standing if delivery.day in complete]
    if advance and pipeline.sync in ("pending_up_to_valid_date", "all_new_dates"):
        return ready

    places = {delivery.place for delivery in facts.loaded}
    days: set[date] = set()
    if pipeline.sync != "ignored":
        days = {delivery.day for delivery in ready if delivery.head.released}
        last = max((delivery.day for delivery in facts.loaded), default=date.min)
        new = [delivery.day for delivery in ready if delivery.day > last]
        if advance and new:
            days.add(min(new) if pipeline.sync == "first_new_date" else max(new))
    return [delivery for delivery in ready if delivery.place in places or delivery.day in days]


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
