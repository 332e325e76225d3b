"""What a renamed entity, column or pipeline takes along: its files, purges, holds and decisions."""

from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import replace

from lakefall.core.clock import new_id, now
from lakefall.core.errors import UsageError
from lakefall.core.tables import TableId
from lakefall.lake.records import Action, Choice, Decision, Entry
from lakefall.steps.prepare.script import Difference
from lakefall.steps.session import Session


class Renames(Struct, frozen=True):
    # The new name of each entity that the ledger still knows by its old one.
    entities: dict[str, str]
    # The id that each entity's table had, where that is another.
    tables: dict[TableId, TableId]
    # What the lake must be told.
    entry: Entry


def find_renames(session: Session, difference: Difference) -> Renames:
    project, ledger = session.project, session.ledger
    known = ledger.assets.entities() | {
        name for name, own in ledger.decisions.purges().items() if own
    }
    entities = {
        each.renamed_from: each.name
        for each in project.entities.values()
        if each.renamed_from and each.renamed_from in known
    }
    tables = {c.new.id: c.old.id for c in difference.changes if c.old and c.keeps_loads}
    for old, new in entities.items():
        # The pipeline of an entity that is in none is named after it, even in a new warehouse.
        alone = (TableId(f"{project.settings.schema}.{name}", name) for name in (new, old))
        if (table := next(alone)).pipeline in project.pipelines:
            tables.setdefault(table, next(alone))
    decisions = [_decision("rename", new, old) for old, new in entities.items()]
    decisions += _of_columns(session)
    decisions += _of_pipelines(session, tables)
    choices = tuple(_choices(session, tables))
    return Renames(entities, tables, Entry(decisions=tuple(decisions), choices=choices))


def require_purges_kept(session: Session) -> None:
    """A purged key is known only by its digest, which takes the values of its columns to match."""
    for entity in session.project.entities.values():
        names = {column.name for column in entity.table_columns}
        for purged in session.ledger.decisions.purged(entity):
            for column in (each for each in purged.key if each.name not in names):
                raise UsageError(
                    f"{entity.name}: {len(purged.digests):,} purged key(s) are known by the column "
                    f"{column.name}, and would load again without it. Keep the column; if it has a "
                    f"new name, give that `renamed_from: {column.name}`"
                )


def _decision(action: Action, target: str, *detail: str) -> Decision:
    return Decision(id=new_id(), action=action, target=target, detail=detail, made_at=now())


def _of_columns(session: Session) -> Iterator[Decision]:
    """Only purges need to remember a column's name."""
    purges = session.ledger.decisions.purges()
    for entity in session.project.entities.values():
        own = [*purges.get(entity.name, []), *purges.get(entity.renamed_from or "", [])]
        remembered = {column.name for purged in own for column in purged.key}
        for new, old in entity.renamed_columns.items():
            if old in remembered:
                yield _decision("rename_column", entity.name, old, new)


def _of_pipelines(session: Session, tables: dict[TableId, TableId]) -> Iterator[Decision]:
    """A pipeline that takes over the tables of one that has gone, takes its decisions too.

    They leave the old name, so that neither its return nor a restored backup brings them back.
    """
    decisions, pipelines = session.ledger.decisions, session.project.pipelines
    forced, paused = decisions.forced(), decisions.paused()
    for new, old in sorted({(new.pipeline, old.pipeline) for new, old in tables.items()}):
        if old in pipelines:
            continue
        for day in sorted(forced.get(old, ())):
            yield _decision("force", new, str(day))
            yield _decision("unforce", old, str(day))
        if old in paused:
            yield _decision("pause", new)
            yield _decision("resume", old)


def _choices(session: Session, tables: dict[TableId, TableId]) -> Iterator[Choice]:
    """A delivery that the new pipeline has taken stays taken."""
    for new, old in tables.items():
        if new.pipeline == old.pipeline:
            continue
        made = [each.choice for each in session.ledger.choices.about(sorted({new.name, old.name}))]
        taken = {each.lake_key for each in made if each.pipeline == new.pipeline and not each.held}
        for choice in made:
            if choice.pipeline == old.pipeline and choice.lake_key not in taken:
                yield replace(choice, pipeline=new.pipeline)
