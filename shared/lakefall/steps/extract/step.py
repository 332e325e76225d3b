"""One extract, from the saved position to a file in landing."""

from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from datetime import datetime
from itertools import chain

from lakefall.core.errors import UsageError
from lakefall.readiness.timing import fires
from lakefall.settings.document import FILE_NAME
from lakefall.settings.project import Entity, Project
from lakefall.steps.extract.changes import read_changes
from lakefall.steps.extract.database import Database, open_database
from lakefall.steps.extract.reads import Read, Start, Table, describe
from lakefall.steps.extract.renames import follow_rename
from lakefall.steps.extract.seen import Seen, open_seen
from lakefall.steps.extract.state import Journal
from lakefall.steps.extract.turn import Turn, take_turn
from lakefall.steps.extract.watermark import WatermarkReader
from lakefall.steps.extract.whole import read_all
from lakefall.storage.port import Storage


@dataclass(frozen=True)
class Extracted:
    """`path` is None if nothing changed and `empty_files` is off."""

    entity: str
    path: str | None
    rows: int
    snapshot: bool = False
    notes: tuple[str, ...] = ()

    def for_log(self) -> dict[str, object]:
        return {"entity": self.entity, "path": self.path}

    def __str__(self) -> str:
        if self.path is None:
            return "; ".join((f"{self.entity}: no changes", *self.notes))
        rows = "1 row" if self.rows == 1 else f"{self.rows:,} rows"
        if self.snapshot:
            rows += " as a snapshot"
        return "; ".join((f"{self.entity}: {rows} to {self.path}", *self.notes))


def due(project: Project, after: datetime, until: datetime) -> list[Entity]:
    """The entities whose source's schedule ticks later than `after` and no later than `until`."""
    return [
        entity
        for entity in project.entities.values()
        if entity.source
        and entity.source.schedule
        and fires(entity.source.schedule, entity.timezone, after, until)
    ]


def extract(
    project: Project,
    entity: Entity,
    landing: Storage,
    lake: Storage,
    env: Mapping[str, str],
    now: datetime,
    *,
    full: bool = False,
    resume: bool = False,
) -> Extracted:
    """Deliver what changed since the last extract or, with `full`, every row.

    With `resume`, an `append` entity goes on from its watermark though the source seems another.
    """
    line = project.document.line_of(("entities", entity.name, "source"))
    where = f"{FILE_NAME}:{line}"
    if (source := entity.source) is None:
        raise UsageError(f"{where}: {entity.name} has no `source` to extract from")
    if resume and (full or entity.history != "append"):
        raise UsageError("--resume is for an entity with `history: append`, and not with --full")
    if not (connection := env.get(source.connection)):
        # The name is not shown, because a secret typed in its place can look like a name.
        raise UsageError(
            f"{where}: {entity.name}: the environment variable that `connection` names is not "
            "set; set it to the source's ODBC connection string"
        )
    start: Start = "full" if full else "resume" if resume else "saved"
    follow_rename(project, entity, lake)
    with (
        open_database(connection, f"{entity.name}: {source.table}") as database,
        take_turn(lake, entity.name) as turn,
        open_seen() as seen,
    ):
        journal = Journal(entity, landing, lake, now)
        read = _plan(database, describe(database, entity, source), journal, seen, now, start)
        with closing(read.rows):
            rows = _deliver(read, landing, journal, turn, source.empty_files or read.snapshot)
        turn.confirm()
        journal.settle(read.position())
    path = None if rows is None else journal.path
    return Extracted(entity.name, path, rows or 0, read.snapshot, read.notes)


def _plan(
    database: Database, table: Table, journal: Journal, seen: Seen, now: datetime, start: Start
) -> Read:
    match table.source.mode:
        case "watermark":
            return WatermarkReader(database, table, journal, seen).read(now, start)
        case "change_tracking":
            return read_changes(database, table, None if start == "full" else journal.position)
        case "full":
            return read_all(database, table, seen, start)


def _deliver(
    read: Read, landing: Storage, journal: Journal, turn: Turn, even_if_empty: bool
) -> int | None:
    """The number of rows written, or None if no file was."""
    from lakefall.steps.extract.parquet import write_parquet

    first = next(read.rows, None)
    if first is None and not even_if_empty:
        return None
    rows = read.rows if first is None else chain([first], read.rows)
    with landing.write(journal.path) as stream:
        count = write_parquet(stream, read.columns, rows, read.snapshot)
        turn.confirm()
        journal.propose(read.position())
    return count
