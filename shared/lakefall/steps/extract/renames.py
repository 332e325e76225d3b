"""Lets a renamed entity go on from where its old name had got to."""

from lakefall.settings.project import Entity, Project
from lakefall.steps.extract.state import has_state, move_state
from lakefall.steps.extract.turn import take_turn
from lakefall.storage.port import Storage


def follow_rename(project: Project, entity: Entity, lake: Storage) -> None:
    """Moves the state for good, so that `renamed_from` may be removed afterwards."""
    old = entity.renamed_from
    if old and old not in project.entities and has_state(lake, old):
        with take_turn(lake, entity.name), take_turn(lake, old):
            move_state(lake, old, entity.name)
