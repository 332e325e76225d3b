"""Makes sure that a warehouse has the settings and follows the lake, before any writing."""

from collections.abc import Collection
from contextlib import ExitStack
from enum import Enum, auto
from typing import NamedTuple

from lakefall.core.clock import now
from lakefall.core.errors import Superseded, UsageError
from lakefall.core.tables import TableId
from lakefall.lake.kept_settings import KeptSettings, is_last_kept, keep_settings
from lakefall.lake.lake import TIMER_MEMORY
from lakefall.ledger import LOCK_WAIT_SECONDS
from lakefall.ledger.migrations import MIGRATIONS, ledger_version, migrate
from lakefall.ledger.tables import ENGINE
from lakefall.settings.load import texts_of
from lakefall.steps.prepare.lost_tables import rebuild_lost_tables
from lakefall.steps.prepare.stamp import (
    PREPARED,
    SUPERSEDED,
    has_other_settings,
    read_stamp,
    stamp_of,
)
from lakefall.steps.reconcile.step import reconcile
from lakefall.steps.session import Session


class Asker(Enum):
    """Who asks decides whether settings that differ are applied. A new warehouse takes any."""

    OWNER = auto()  # `prepare`, `reload` and the deployment always apply them.
    RUN = auto()  # `run` and `watch` do, unless a Function App works on the warehouse.
    OPERATOR = auto()  # Commands that steer or verify take on a new release, but no new settings.
    WORKER = auto()  # The Function App never does.


class Prepared(NamedTuple):
    # Whether the ledger was behind the lake, and whether a warehouse in use took on a change.
    behind: bool
    changed: bool = False


def prepare(
    session: Session,
    asker: Asker = Asker.RUN,
    reloading: Collection[TableId] = (),
    rereading: Collection[str] = (),
) -> Prepared:
    """Applies the settings if it must, and reconciles. A run must then catch the tables up.

    Tables in `reloading` may lose what they must, and the files of the entities in `rereading` are
    read again by this release.
    """
    prepared = _apply_if_needed(session, asker, reloading, rereading)
    # The lake is outside the transaction, so what follows is tried again until it is done.
    if asker in (Asker.OWNER, Asker.RUN):
        _keep_if_missing(session)
    for entity in session.project.entities.values():
        if entity.source and entity.renamed_from:
            from lakefall.steps.extract import follow_rename

            follow_rename(session.project, entity, session.lake.storage)
    return prepared


def _apply_if_needed(
    session: Session, asker: Asker, reloading: Collection[TableId], rereading: Collection[str]
) -> Prepared:
    if not reloading and not must_apply(session, asker):
        has_lost = rebuild_lost_tables(session, thorough=asker is not Asker.WORKER)
        return Prepared(reconcile(session) or has_lost)

    from lakefall.steps.prepare.apply import apply
    from lakefall.steps.prepare.preview import rehearse_upgrade

    database = session.ledger.database
    has_lost = bool(_stamp(session)) and rebuild_lost_tables(session, thorough=True)
    with database.lock("prepare", LOCK_WAIT_SECONDS), ExitStack() as pipelines:
        if not reloading and not must_apply(session, asker):
            return Prepared(reconcile(session))
        for name in sorted(session.project.pipelines):
            pipelines.enter_context(session.ledger.lock_pipeline(name))
        if not reloading and 0 < ledger_version(database) < len(MIGRATIONS):
            rehearse_upgrade(session)
        migrate(database)
        in_use = session.ledger.state.get(PREPARED) is not None
        if not in_use:
            session.ledger.state.set(ENGINE, session.engine.mark or None)
        behind = reconcile(session, thorough=bool(reloading)) or has_lost
        apply(session, reloading, rereading)
        _keep(session)
        reconcile(session)
    return Prepared(behind, in_use)


def _keep_if_missing(session: Session) -> None:
    """Keeps settings that a DBA's script applied, or whose keeping a crash prevented."""
    if not is_last_kept(session.lake.storage, session.project.fingerprint):
        with session.ledger.lock("prepare", LOCK_WAIT_SECONDS):
            if session.ledger.state.get(PREPARED) == stamp_of(session.project):
                _keep(session)


def _keep(session: Session) -> None:
    project, storage = session.project, session.lake.storage
    if not is_last_kept(storage, project.fingerprint):
        kept = KeptSettings(
            version=project.fingerprint,
            prepared_at=now(),
            prepared_by=session.signature.made_by,
            reason=session.signature.reason,
            target=project.document.target,
            texts=texts_of(project),
        )
        keep_settings(storage, kept)


def _stamp(session: Session) -> str | None:
    """What the warehouse was last prepared with. Raises if its tables are on another engine."""
    ledger = session.ledger
    stamp, mark = read_stamp(ledger) if ledger_version(ledger.database) else (None, "")
    if stamp is not None and mark != session.engine.mark:
        had, way = (f"on {mark}", "set") if mark else ("in its own database", "unset")
        raise UsageError(
            f"this ledger's tables are {had}, so {way} LAKEFALL_SPARK. To move them, first run "
            "`lakefall prepare` as things were. Then give the project a new ledger: an empty "
            "database in LAKEFALL_SQL, or else delete .lakefall/_warehouse.duckdb. `lakefall run` "
            "builds the tables from the lake"
        )
    return stamp


def must_apply(session: Session, asker: Asker) -> bool:
    """Raises if the settings differ, and the asker may not apply them."""
    stamp = _stamp(session)
    if stamp == stamp_of(session.project):
        return False
    if stamp is None or asker is Asker.OWNER:
        return True
    if asker is Asker.WORKER:
        raise Superseded(SUPERSEDED)
    if session.lake.storage.stat(TIMER_MEMORY):
        raise UsageError(
            "these settings, or this release, differ from those that the deployed warehouse is "
            "prepared for. Use the checkout that is deployed; or, to apply these, deploy them or "
            "run `lakefall prepare`"
        )
    if asker is Asker.OPERATOR and has_other_settings(stamp, session.project):
        raise UsageError(
            "these settings differ from those that the warehouse is prepared for. Use the checkout "
            "that it was prepared from; or, to apply these, run `lakefall prepare` first"
        )
    return True
