"""Finds where new settings would cost a table its rows or keys, by its shape or its name."""

from collections.abc import Iterator, Mapping, Sequence

from lakefall.core.assets import Asset
from lakefall.core.tables import EntityTable, StarTable, Table, TableId
from lakefall.steps.prepare.objections import Objection, row_count
from lakefall.steps.prepare.renames import Renames
from lakefall.steps.prepare.script import Difference
from lakefall.steps.session import Session


def about_structure(session: Session, difference: Difference) -> Iterator[Objection]:
    for change in difference.changes:
        if change.old and change.losses and (rows := row_count(session, change.old)) > 0:
            what = f"{change.new.name} has {rows:,} row(s), and {'; '.join(change.losses)}"
            gone = any(loss.endswith(" is gone") for loss in change.losses)
            hint = "If a column has a new name, give it `renamed_from`" if gone else ""
            yield Objection(change.new.id, what, hint)


def about_vanished_entities(
    session: Session, stored: Mapping[TableId, Table], renames: Renames
) -> Iterator[Objection]:
    """An entity that has gone, beside a new one with its files or its columns, was renamed."""
    project, ledger = session.project, session.ledger
    delivered = ledger.assets.entities()
    prepared = {table.id.name for table in stored.values()} | set(renames.entities.values())
    new = [e for e in project.entities.values() if e.name not in delivered | prepared]
    for old in sorted(delivered - project.entities.keys() - renames.entities.keys()) if new else ():
        assets = [asset for asset in ledger.assets.of([old]) if asset.digest]
        tables = [t for t in stored.values() if isinstance(t, EntityTable) and t.id.name == old]
        shapes = {(table.columns, table.key) for table in tables if not table.is_retired}
        purges = len(ledger.decisions.purges().get(old, ()))
        for entity in new:
            has_its_files = any(entity.match(asset.path) for asset in assets)
            if not has_its_files and (entity.table_columns, entity.key) not in shapes:
                continue
            rows = sum(row_count(session, table) for table in tables)
            what = (
                f"{entity.name} is new, and has the {'files' if has_its_files else 'columns'} of "
                f"{old}, which has left the settings. It would start without the {len(assets):,} "
                f"file(s), {rows:,} row(s) and {purges:,} purged key(s) of {old}"
            )
            way_on = f"If it is the same entity, give it `renamed_from: {old}`"
            for pipeline in project.fed_by(entity.name) if rows or purges or not tables else ():
                table = TableId(pipeline.name, entity.name)
                yield Objection(table, what, way_on, final=has_its_files and purges > 0)


def about_vanished_models(session: Session, difference: Difference) -> Iterator[Objection]:
    """A dimension or fact that has gone, beside a new one of its shape, was renamed."""

    def shape(table: Table) -> tuple[object, ...]:
        return table.id.pipeline, table.kind, table.columns, table.key

    gone = {shape(old): old for old in difference.retired if isinstance(old, StarTable)}
    for new in (change.new for change in difference.changes if change.old is None):
        if (old := gone.get(shape(new))) and (rows := row_count(session, old)) > 0:
            what = (
                f"{new.name} is new, and has the columns of {old.name}, which has left the "
                f"settings. It would not keep the surrogate keys of those {rows:,} row(s)"
            )
            way_on = f"If it is the same model, give it `renamed_from: {old.id.name}`"
            yield Objection(new.id, what, way_on)


def about_reused_names(session: Session, assets: Sequence[Asset]) -> Iterator[Objection]:
    """The lake knows a file by its entity's name at the time, so two cannot share that name."""
    entities = session.project.entities
    for asset in assets:
        other = entities.get(asset.kept_under or "")
        if other and other.name != asset.entity and other.match(asset.path):
            table = TableId(session.project.fed_by(other.name)[0].name, other.name)
            what = f"{other.name} is what {asset.entity} was called when {asset.path} came"
            yield Objection(table, what, "Give this entity another name", final=True)
            return
