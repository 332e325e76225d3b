"""Lakefall from Python. The command line, the functions and the console all come through here."""

import logging
import os
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from datetime import date, datetime
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from lakefall.core.clock import new_id, now, utc
from lakefall.core.errors import Busy, TransientError, UsageError
from lakefall.core.logs import log
from lakefall.core.report import Report, Run
from lakefall.db.port import Result
from lakefall.engines import engine_for, open_warehouse
from lakefall.lake.records import Action
from lakefall.ledger.migrations import ledger_version
from lakefall.ledger.tables import Tables
from lakefall.ledger.work import Reload
from lakefall.operations import reloads
from lakefall.operations.catching_up import catch_up
from lakefall.operations.decisions import decide
from lakefall.operations.dispatch import check_deadlines, run_in_order
from lakefall.operations.purge import finish_purges, purge, still_landed
from lakefall.operations.status import Status, read_status
from lakefall.operations.steering import (
    Steer,
    pipelines_of,
    to_reject,
    to_release,
    to_withdraw,
    versions_at,
)
from lakefall.operations.verify import verify
from lakefall.readiness.plan import takes
from lakefall.settings.load import load_project
from lakefall.steps.intake.step import take_in_all
from lakefall.steps.prepare.step import Asker, prepare
from lakefall.steps.register import list_landing, register_listing
from lakefall.steps.run.after_load import check_after_load
from lakefall.steps.run.pipeline import Cause
from lakefall.steps.session import Progress, Session, no_progress, open_session, open_storage
from lakefall.storage.port import Blob, Storage

if TYPE_CHECKING:
    from pandas import DataFrame

    from lakefall.operations.history import KeyHistory

T = TypeVar("T")
# Seconds before each new attempt. A paused serverless database needs about a minute to wake.
RETRY_WAITS = (5.0, 10.0, 20.0, 40.0, 60.0)


class Lakefall:
    """A project folder, with the storage and warehouse that the environment names.

    Each call opens a connection and closes it again. A wrong request raises `UsageError`; a
    refused file or a failed run is told in the `Report` that the call returns.
    """

    def __init__(
        self,
        folder: str | os.PathLike[str] = ".",
        env: Mapping[str, str] | None = None,
        *,
        progress: Progress = no_progress,
        retry_waits: Sequence[float] = RETRY_WAITS,
    ) -> None:
        self.project = load_project(Path(folder).resolve())
        self.env = os.environ if env is None else env
        self._progress = progress
        self._retry_waits = retry_waits

    @cached_property
    def storage(self) -> tuple[Storage, Storage]:
        """Landing and the lake."""
        return open_storage(self.project.folder, self.env)

    def attempt(
        self, work: Callable[[Session], T], report: Report | None = None, writes: bool = False
    ) -> T:
        """Calls `work` with a session, and again with a new one after a fault that passes.

        Work that `writes` must begin with `prepare`.
        """
        report = report or Report()

        def once() -> T:
            with open_session(
                self.project, self.env, self.storage, report, self._progress, writes
            ) as session:
                return work(session)

        return self._retrying(once)

    def run(self, pipeline: str | None = None, *, force: date | None = None) -> Report:
        """Takes in new landing files and runs what is due. A named pipeline runs whatever its
        trigger. `force` first completes that date by hand."""
        return self._run(lambda: list_landing(self.project, self.storage[0]), pipeline, force)

    def load(self, blobs: Collection[Blob]) -> Report:
        """As `run`, taking in only these landing files."""
        return self._run(lambda: blobs, None, None)

    def request_run(self, pipeline: str, *, force: date | None = None) -> Run:
        """Queues a run in the ledger, for the pipeline's next turn, whatever its trigger."""
        name = self.project.pipeline(pipeline).name
        forcing = {new_id(): each for each in self._forcible(name, force)} if force else {}

        def work(session: Session) -> Run:
            prepare(session, Asker.RUN)
            for decision_id in forcing:
                decide(session, decision_id, "force", name, [str(force)])
            queued = [run for run in session.ledger.runs.unfinished(name) if run.state == "queued"]
            if not queued:
                session.ledger.runs.add(run := Run(pipeline=name))
                return run
            return queued[0]

        return self.attempt(work, writes=True)

    def query(self, sql: str, *, as_of: datetime | None = None) -> "DataFrame":
        """A read-only query. Values keep their exact types: no integer becomes a float."""
        from lakefall.operations.frames import to_frame

        return to_frame(self.rows(sql, as_of=as_of))

    def rows(self, sql: str, *, as_of: datetime | None = None) -> Result:
        """As `query`, without pandas."""

        def once() -> Result:
            with open_warehouse(self.project.folder, self.env, read_only=True) as warehouse:
                database, engine, _ = warehouse
                if as_of is None:
                    return engine.query(sql)
                from lakefall.compiler.as_of import as_of as rewrite

                tables = Tables(database).all().values() if ledger_version(database) else ()
                return engine.query(rewrite(tables, sql, engine.dialect.lowering, utc(as_of)))

        return self._retrying(once)

    def history(self, entity: str, key: Sequence[str], pipeline: str | None = None) -> "KeyHistory":
        """A key's versions. `key` has one text for each of its columns."""
        from lakefall.operations.history import read_history

        return self.attempt(lambda session: read_history(session, entity, key, pipeline))

    def status(self) -> Status:
        return self.attempt(read_status)

    def validate(self) -> None:
        """Raises `SettingsError` with every problem in the models. Needs no data or database."""
        from lakefall.steps.prepare.blueprint import bind_models

        bind_models(self.project)
        check_after_load(self.project, engine_for(self.env))

    def prepare(self) -> Report:
        """Makes or changes tables and procedures, where that loses nothing."""
        return self._command(catch_up, Asker.OWNER)

    def prepare_plan(self) -> list[str]:
        """What `prepare` would do. Raises `UsageError` where it would refuse."""
        from lakefall.steps.prepare import preview

        return self.attempt(preview.plan_lines, writes=True)

    def prepare_sql(self) -> str:
        """The T-SQL that `prepare` would run on `LAKEFALL_SQL`, or else on an empty database."""
        from lakefall.steps.prepare import preview

        if not self.env.get("LAKEFALL_SQL"):
            return preview.script_for_dba(self.project, None)
        return self.attempt(
            lambda session: preview.script_for_dba(self.project, session), writes=True
        )

    def withdraw(
        self, path: str, *, delivery: int | None = None, correction: bool = False, wait: bool = True
    ) -> Report:
        """Takes a path's delivery out: only the version whose asset id is `delivery`, or only the
        `correction` in force, if asked. Without `wait`, each pipeline's next turn does that."""
        return self._steer(
            path, partial(to_withdraw, delivery=delivery, correction=correction), wait
        )

    def release(self, path: str, *, delivery: int | None = None, wait: bool = True) -> Report:
        """Lets a held delivery in, or undoes the path's last withdrawal."""
        return self._steer(path, partial(to_release, delivery=delivery), wait)

    def reject(self, path: str, *, delivery: int | None = None, wait: bool = True) -> Report:
        """Drops a held version of the path, and leaves its other versions as they are."""
        return self._steer(path, partial(to_reject, delivery=delivery), wait)

    def unforce(self, pipeline: str, day: date, *, wait: bool = True) -> Report:
        """Undoes a forced date. What loaded only because of it waits again."""
        name, decision_id = self.project.pipeline(pipeline).name, new_id()

        def work(session: Session) -> None:
            decisions = session.ledger.decisions
            if not decisions.has(decision_id) and day not in decisions.forced().get(name, ()):
                raise UsageError(
                    f"{name} {day} is not forced; `lakefall status` lists those that are"
                )
            decide(session, decision_id, "unforce", name, [str(day)])
            if wait:
                run_in_order(session, [name], Cause.DECISION)

        return self._command(work)

    def purge(self, entity: str, key: Sequence[str]) -> Report:
        """Erases a key from every table and from the lake, for good. It does not ask first."""
        found = self.project.entity(entity)
        return self._command(lambda session: purge(session, found, key))

    def files_holding(self, entity: str, key: Sequence[str]) -> list[str]:
        """The landing files that hold a key, of those whose keys can be read."""
        found = self.project.entity(entity)
        return self._retrying(lambda: still_landed(self.storage[0], found, key))

    def pause(self, pipeline: str) -> Report:
        return self._switch(pipeline, "pause")

    def resume(self, pipeline: str) -> Report:
        return self._switch(pipeline, "resume")

    def verify(self) -> Report:
        report = Report()

        def work(session: Session) -> None:
            if prepare(session, Asker.OPERATOR).changed:  # A new release may have work to do first.
                catch_up(session)
            verify(session)

        self.attempt(work, report, writes=True)
        return report

    def reload(self, *tables: str, truncate: bool = False) -> Report:
        """Builds tables, or all of them, again from the lake, and then what is downstream.

        The files of an entity that is named are read again by this release.
        """
        wanted = reloads.find_tables(self.project, tables)
        report = Report()

        def work(session: Session) -> None:
            named = {table.name for table in wanted if tables} & self.project.entities.keys()
            behind = prepare(session, Asker.OWNER, wanted, named).behind
            is_restore = behind and not session.ledger.loads.pipelines()
            if behind:
                catch_up(session)
            take_in_all(session)
            if not is_restore:
                reloads.request_reloads(session, wanted, truncate)
            run_in_order(session, {table.pipeline for table in wanted}, Cause.DECISION)
            catch_up(session)

        self.attempt(work, report, writes=True)
        return report

    def request_reload(self, *tables: str, truncate: bool = False) -> list[Reload]:
        """As `reload`, but pending until each pipeline's next run."""
        wanted = reloads.find_tables(self.project, tables)

        def work(session: Session) -> list[Reload]:
            prepare(session, Asker.OPERATOR)
            return reloads.request_reloads(session, wanted, truncate)

        return self.attempt(work, writes=True)

    def cancel_reload(self, reload_id: str) -> None:
        self._command(lambda session: reloads.cancel_reload(session, reload_id))

    def _command(self, work: Callable[[Session], None], asker: Asker = Asker.OPERATOR) -> Report:
        report = Report()

        def prepared(session: Session) -> None:
            if prepare(session, asker).behind:
                catch_up(session)
            else:
                finish_purges(session)
            work(session)

        self.attempt(prepared, report, writes=True)
        return report

    def _retrying(self, once: Callable[[], T]) -> T:
        for wait in self._retry_waits:
            try:
                return once()
            except Busy:
                raise  # It has waited already.
            except TransientError as error:
                log("retrying", logging.INFO, error, seconds=wait)
                time.sleep(wait)
        return once()

    def _run(
        self, blobs: Callable[[], Collection[Blob]], pipeline: str | None, force: date | None
    ) -> Report:
        named = [self.project.pipeline(pipeline).name] if pipeline else []
        forcing = {new_id(): name for name in self._forcible(pipeline, force)} if force else {}

        def work(session: Session) -> None:
            for decision_id, name in forcing.items():
                decide(session, decision_id, "force", name, [str(force)])
            register_listing(session, blobs())
            take_in_all(session)
            if named:
                run_in_order(session, named, Cause.MANUAL)
                others = session.ledger.changes.urgent().difference(named)
                run_in_order(session, others, Cause.CATCH_UP)
            else:
                run_in_order(session, session.ledger.changes.pipelines())
            check_deadlines(session, now())

        return self._command(work, Asker.RUN)

    def _forcible(self, pipeline: str | None, day: date) -> list[str]:
        """Without a name, all the pipelines that wait for mandatory files."""
        every = self.project.pipelines.values()
        chosen = [each for each in every if (each.name == pipeline if pipeline else each.mandatory)]
        if names := [each.name for each in chosen if takes(each, day)]:
            return names
        raise UsageError(f"{pipeline or 'each pipeline'} has no date {day} to wait for")

    def _switch(self, pipeline: str, action: Action) -> Report:
        name, decision_id = self.project.pipeline(pipeline).name, new_id()
        return self._command(lambda session: decide(session, decision_id, action, name))

    def _steer(self, path: str, choose: Callable[[Session, str], Steer], wait: bool) -> Report:
        decision_id = new_id()

        def work(session: Session) -> None:
            # After a fault the decision may stand, and choosing again would reach further back.
            if not session.ledger.decisions.has(decision_id):
                steer = choose(session, path)
                if keys := [head.lake_key for head in steer.heads]:
                    decide(session, decision_id, steer.action, steer.heads[0].entity, keys)
            found = versions_at(session, path)
            session.report.waiting += [
                f"held: {each.held[head.id]}" for each in found for head in each.waiting[-1:]
            ]
            if wait:
                run_in_order(session, pipelines_of(session, found), Cause.DECISION)

        return self._command(work)
