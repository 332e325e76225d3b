"""All that applying the settings would do to a warehouse, found before anything is changed."""

from collections.abc import Collection, Mapping, Sequence

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from lakefall.core.tables import Table, TableId
from lakefall.settings.format_1 import format_1_content
from lakefall.settings.project import Project
from lakefall.steps.prepare import guard
from lakefall.steps.prepare.blueprint import draw
from lakefall.steps.prepare.loaded_files import LoadedFiles
from lakefall.steps.prepare.objections import Objection, row_count
from lakefall.steps.prepare.remade import carry_over
from lakefall.steps.prepare.renames import Renames, find_renames, require_purges_kept
from lakefall.steps.prepare.revisions import Revision, renamed, revise
from lakefall.steps.prepare.script import Difference, compare
from lakefall.steps.session import Session
from lakefall.tables.additions import Grant
from lakefall.tables.describing import entity_content
from lakefall.tables.engine import Engine

# The name under which the ledger keeps the grants that it was last prepared with.
GRANTS = "grants"


class Review(Struct, frozen=True):
    tables: list[Table]
    difference: Difference
    renames: Renames
    revisions: dict[int, Revision]
    # Tables that are being reloaded, and that someone has dropped.
    dropped: list[Table]
    # Tables whose loaded files change, so that they must be built again.
    restated: set[TableId]
    # What stands in the way. Those that a reload under way answers are left out.
    objections: list[Objection]
    # What the last `prepare` granted.
    granted: list[Grant]
    # The statements that give tables back what a DBA had added.
    carried: list[str]


def look_ahead(
    project: Project,
    engine: type[Engine],
    stored: Mapping[TableId, Table],
    former_names: Mapping[str, Sequence[str]] | None = None,
) -> tuple[list[Table], Difference]:
    blueprints = draw(project, engine, former_names)
    return [blueprint.table for blueprint in blueprints], compare(stored, blueprints)


def review(
    session: Session, reloading: Collection[TableId] = (), rereading: Collection[str] = ()
) -> Review:
    project, ledger = session.project, session.ledger
    stored = {t.id: _with_todays_content(project, t) for t in ledger.tables.all().values()}
    dropped = [stored.pop(each) for each in reloading if _is_dropped(session, stored.get(each))]
    for each in (stored[each] for each in reloading if each in stored):
        if not each.has_own_rows:  # All that there is to reload of a view is its definition.
            stored[each.id] = replace(each, code="")
    former = ledger.decisions.former_names()
    tables, difference = look_ahead(project, type(session.engine), stored, former)
    require_purges_kept(session)
    renames = find_renames(session, difference)
    names = [*project.entities, *renames.entities]
    assets = {asset.id: renamed(asset, renames.entities) for asset in ledger.assets.of(names)}
    objections = [
        *guard.about_structure(session, difference),
        *guard.about_vanished_entities(session, stored, renames),
        *guard.about_vanished_models(session, difference),
        *guard.about_reused_names(session, list(assets.values())),
    ]
    revisions = revise(session, assets.values(), rereading)
    by_id, restated = {table.id: table for table in tables}, set()
    reshaped = {each.table for each in objections}
    for pipeline in project.pipelines.values():
        loaded = LoadedFiles(session, pipeline, assets, revisions, renames)
        restated |= loaded.with_other_copies()
        for objection in loaded.objections(by_id):
            restated.add(objection.table)
            old = stored.get(renames.tables.get(objection.table, objection.table))
            is_told = objection.table in reshaped and not objection.final
            if old and not is_told and row_count(session, old):
                objections.append(objection)
    objections = [each for each in objections if each.final or each.table not in reloading]
    granted = msgspec.json.decode(ledger.state.get(GRANTS) or "[]", type=list[Grant])
    carried = carry_over(session.engine, difference, granted)
    return Review(
        tables, difference, renames, revisions, dropped, restated, objections, granted, carried
    )


def _is_dropped(session: Session, table: Table | None) -> bool:
    return table is not None and table.has_own_rows and not session.engine.has_table(table.name)


def _with_todays_content(project: Project, table: Table) -> Table:
    """Format 1 has another fingerprint for the same settings, which is no reason to rebuild."""
    entity = project.entities.get(table.id.name)
    if entity and not entity.eras and table.content == format_1_content(entity):
        return replace(table, content=entity_content(entity))
    return table
