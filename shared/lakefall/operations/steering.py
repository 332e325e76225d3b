"""Which deliveries an operator means by a path, when withdrawing, releasing or rejecting it."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from lakefall.core.assets import Asset
from lakefall.core.errors import NotFound, UsageError
from lakefall.lake.records import Action
from lakefall.readiness.deliveries import Paths, deliveries
from lakefall.settings.paths import folder_of
from lakefall.settings.project import Entity
from lakefall.steps.run.situation import as_facts
from lakefall.steps.session import Session


@dataclass(frozen=True)
class Steer:
    """The decision to make about the deliveries that `heads` stand for."""

    action: Action
    heads: list[Asset]


@dataclass(frozen=True)
class Versions:
    """One entity's versions of a path, oldest first. `news` leaves out the repeats, and `held` has
    the reason for each that is held, by its id."""

    every: list[Asset]
    news: list[Asset]
    # Those that make a delivery: not refused or withdrawn, nor a set with a refused part.
    standing: list[Asset]
    held: dict[int, str]

    @property
    def waiting(self) -> list[Asset]:
        """Those that are held, and that no later version has made needless."""
        found = []
        for asset in reversed(self.standing):
            if asset.id in self.held and not asset.released:
                found.append(asset)
            elif asset.dated:
                break
        return found[::-1]


def to_withdraw(
    session: Session, path: str, delivery: int | None = None, correction: bool = False
) -> Steer:
    """Every version of a dated path, or the newest delivery of an undated one. `delivery` is the id
    of the only one to take, and `correction` takes only the version that is in force."""
    found = versions_at(session, path)
    if delivery is not None:
        if correction:
            raise UsageError("name either a delivery or the correction, not both")
        heads = [each for each in _named(session, found, path, delivery) if not each.withdrawn]
    elif correction:
        heads = [_correction(versions, path) for versions in found]
    else:
        heads = [head for versions in found for head in _whole(versions)]
    return Steer("withdraw", heads)


def to_reject(session: Session, path: str, delivery: int | None = None) -> Steer:
    """The newest held version, which is withdrawn alone."""
    found = versions_at(session, path)
    heads = [head for versions in found for head in versions.waiting[-1:]]
    if delivery is not None:
        waiting = [head for versions in found for head in versions.waiting]
        heads = [each for each in _named(session, found, path, delivery) if each in waiting]
    if not heads:
        raise UsageError(
            f"{_called(path, delivery)} is not held, so there is nothing to reject. To take back "
            f"a correction that loaded, use `lakefall withdraw {path} --correction`"
        )
    return Steer("withdraw", heads)


def to_release(session: Session, path: str, delivery: int | None = None) -> Steer:
    """Undoes the path's last withdrawal, or lets a version in that has been held since."""
    found = versions_at(session, path)
    withdrawn = [head for versions in found for head in versions.every if head.withdrawn]
    if delivery is None:
        held = [head for versions in found for head in versions.waiting[-1:]]
    else:
        named = _named(session, found, path, delivery)
        withdrawn = [head for head in withdrawn if head in named]
        held = [head for versions in found for head in versions.waiting if head in named]
    when, withdrawn = _last_withdrawn(session, withdrawn)
    if held and any((head.read_at or when) >= when for head in held):
        return Steer("release", held)
    if not withdrawn:
        raise UsageError(
            f"{_called(path, delivery)} is neither held nor withdrawn; "
            "`lakefall status` says what it is"
        )
    return Steer("reinstate", withdrawn)


def versions_at(session: Session, path: str) -> list[Versions]:
    """For each entity that the path feeds. A part stands for its set."""
    ledger, entities = session.ledger, session.project.entities
    path = path.replace("\\", "/")
    assets = ledger.assets.at_path(path) or ledger.assets.at_path(path.removeprefix("landing/"))
    names = dict.fromkeys(asset.entity for asset in assets if asset.entity in entities)
    found = [_versions(session, entities[name], assets) for name in names]
    if not (found := [versions for versions in found if versions.every]):
        raise NotFound(f"nothing was delivered at {path!r}; `lakefall status` lists the paths")
    return found


def pipelines_of(session: Session, found: Sequence[Versions]) -> set[str]:
    entities = {versions.every[0].entity for versions in found}
    return {each.name for entity in entities for each in session.project.fed_by(entity)}


def _versions(session: Session, entity: Entity, assets: Sequence[Asset]) -> Versions:
    path = assets[0].path
    if entity.complete_on:
        path, assets = folder_of(path) + entity.complete_on, session.ledger.assets.of([entity.name])
    own = [asset for asset in assets if asset.entity == entity.name]
    paths = Paths(own)
    every = paths.versions.get((entity.name, path), [])
    held: dict[int, str] = {}
    if days := [asset.day for asset in every]:
        chosen = session.ledger.choices.about([entity.name], min(days), max(days))
        for pipeline in session.project.fed_by(entity.name):
            held |= as_facts(session.project, pipeline, (), (), chosen, ()).held
    heads = {each.head.id for each in deliveries({entity.name: entity}, own)}
    return Versions(every, paths.news(every), [each for each in every if each.id in heads], held)


def _whole(versions: Versions) -> list[Asset]:
    if versions.every[0].dated:
        return [asset for asset in versions.every if not asset.withdrawn]
    # With the versions of it that were taken before it was whole.
    newest = {head.completes or head.lake_key for head in versions.standing[-1:]}
    return [head for head in versions.standing if (head.completes or head.lake_key) in newest]


def _correction(versions: Versions, path: str) -> Asset:
    loadable = [each for each in versions.standing if each.id not in versions.held or each.released]
    if len(loadable) < 2 or not loadable[-1].dated:
        raise UsageError(
            f"{path} has no correction in force with an earlier version to return to; "
            f"`lakefall withdraw {path}` takes it out"
        )
    return loadable[-1]


def _named(session: Session, found: Sequence[Versions], path: str, delivery: int) -> list[Asset]:
    """The version with that asset id, for each of its entities. A part names its newest set."""
    heads = [head for versions in found for head in versions.every]
    named = [head for head in heads if head.id == delivery]
    if not named:
        part = session.ledger.assets.with_id(delivery)
        sets = (head for versions in found for head in versions.news if head.is_marker)
        named = [each for each in sets if part and part.lake_key in (each.members or "")][-1:]
    if not named:
        raise NotFound(f"{path} has no delivery {delivery}; `lakefall status --json` gives the ids")
    return [head for head in heads if head.version == named[0].version]


def _last_withdrawn(session: Session, withdrawn: list[Asset]) -> tuple[datetime, list[Asset]]:
    """When the last of them were withdrawn, and which those are."""
    for decision in reversed(session.ledger.decisions.of("withdraw")) if withdrawn else ():
        if heads := [head for head in withdrawn if head.lake_key in decision.detail]:
            return decision.made_at, heads
    return datetime.min, withdrawn


def _called(path: str, delivery: int | None) -> str:
    return path if delivery is None else f"delivery {delivery} of {path}"
