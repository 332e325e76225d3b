"""Applies the settings to a warehouse, or refuses where that could lose data."""

import logging
from collections.abc import Collection, Sequence
from datetime import date, datetime

import msgspec

from lakefall.clock import new_id, now
from lakefall.errors import UsageError
from lakefall.intake.step import Outcome, read, record
from lakefall.logs import log
from lakefall.prepare.blueprint import draw
from lakefall.prepare.carry_over import carry_over
from lakefall.prepare.catalog import Grant, catalog_script, grant_script, grants, revoke_script
from lakefall.prepare.script import Difference, compare, insert, ledger_script, object_script
from lakefall.prepare.stamp import PREPARED, stamp_of
from lakefall.session import Session
from lakefall.settings.project import Project
from lakefall.sql.dialect import Dialect
from lakefall.sql.objects import drop_views
from lakefall.sql.tables import Table, TableId

_GRANTS = "grants"


def apply(session: Session, reloading: Collection[TableId]) -> None:
    warehouse = session.warehouse
    stored = session.ledger.tables.all()
    lost = [stored.pop(each) for each in reloading if _is_lost(session, stored.get(each))]
    tables, difference = look_ahead(session.project, warehouse.dialect, stored)
    refuse_losses(session, difference, reloading)
    outcomes = _read_again(session)
    _refuse_unreadable(session, outcomes, reloading)
    with warehouse.transaction():
        for table in lost:
            session.ledger.tables.forget(table.id)
            for statement in drop_views(warehouse.dialect, table):
                warehouse.execute(statement)
        carried = carry_over(warehouse, difference)
        for statement in script(
            session.project, warehouse.dialect, tables, difference, old_grants(session), carried
        ):
            warehouse.execute(statement)
        for outcome in outcomes:
            record(session, outcome)
    log("prepared", logging.INFO, tables=len(difference.changes))


def _is_lost(session: Session, table: Table | None) -> bool:
    return (
        table is not None and table.kind != "view" and not session.warehouse.has_table(table.name)
    )


def look_ahead(
    project: Project, dialect: Dialect, stored: dict[TableId, Table]
) -> tuple[list[Table], Difference]:
    blueprints = draw(project, dialect)
    return [blueprint.table for blueprint in blueprints], compare(stored, blueprints)


def old_grants(session: Session) -> list[Grant]:
    return msgspec.json.decode(session.ledger.state.get(_GRANTS) or "[]", type=list[Grant])


def script(
    project: Project,
    dialect: Dialect,
    tables: Sequence[Table],
    difference: Difference,
    granted: Sequence[Grant] = (),
    carried: Sequence[str] = (),
) -> list[str]:
    """All that preparing does to the database, for Lakefall or a DBA to run."""
    wanted = grants(dialect, project, tables)
    refills = [(new_id(), *c.new.id, False, True, now()) for c in difference.changes if c.refill]
    # Any setting may change what is ready, so every pipeline looks at all its dates again.
    changes = [(name, date.min, False, now()) for name in project.pipelines]
    state = [(PREPARED, stamp_of(project)), (_GRANTS, msgspec.json.encode(wanted).decode())]
    return [
        *revoke_script(dialect, granted, wanted),
        *object_script(dialect, difference),
        *carried,
        *grant_script(dialect, wanted),
        *catalog_script(dialect, project, tables),
        *ledger_script(dialect, difference),
        *insert(dialect, "reloads", refills),
        *insert(dialect, "changes (pipeline, day, urgent, created_at)", changes),
        f"DELETE FROM lakefall.state WHERE name IN ('{PREPARED}', '{_GRANTS}');",
        *insert(dialect, "state", state),
    ]


def refuse_losses(
    session: Session, difference: Difference, reloading: Collection[TableId] = ()
) -> None:
    problems = [
        f"{change.new.name}: {'; '.join(change.losses)}. That could lose data; to build it again "
        f"from the lake, run `lakefall reload {change.new.id.name}`"
        for change in difference.changes
        if change.old and change.losses and change.new.id not in reloading
        if _has_rows(session, change.old)
    ]
    if problems:
        raise UsageError("\n".join(problems + _ALL_AT_ONCE * (len(problems) > 1)))


_ALL_AT_ONCE = ["Name them all in one `lakefall reload`, or none to reload every table."]


def _has_rows(session: Session, table: Table) -> bool:
    [(rows,)] = session.warehouse.execute(
        f"SELECT COUNT(*) FROM {session.warehouse.dialect.table(table.name)}"
    )
    return bool(rows > (table.kind == "dimension"))


def _read_again(session: Session) -> list[Outcome]:
    """Reads, from the lake, the files of each entity whose settings changed."""
    entities = session.project.entities
    readings = session.ledger.assets.readings()
    changed = sorted(
        {name for name, old in readings if name in entities and old != entities[name].reading}
    )
    assets = session.ledger.assets.of(changed)
    stale = [a for a in assets if a.reading not in (None, entities[a.entity].reading)]
    progress = session.progress(stale, "Reading files again")
    return [read(session, entities[asset.entity], asset) for asset in progress]


def _refuse_unreadable(
    session: Session, outcomes: Sequence[Outcome], reloading: Collection[TableId]
) -> None:
    refused = {each.asset.id: each.asset for each in outcomes if each.asset.state == "refused"}
    for entity in sorted({asset.entity for asset in refused.values()}):
        for pipeline in session.project.fed_by(entity):
            if TableId(pipeline.name, entity) in reloading:
                continue
            loaded = session.ledger.loads.reaching(pipeline.name, entity, datetime.min)
            for part in (part for each in loaded for part in each.parts if part.id in refused):
                raise UsageError(
                    f"{entity}: these settings refuse a file that is loaded: "
                    f"{refused[part.id].reason}\nChange them, or run `lakefall reload {entity}` "
                    "to build the table without the files that they refuse"
                )
