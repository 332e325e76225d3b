"""The console on this machine: a loopback server, and a thread that gives pipelines turns."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from queue import SimpleQueue
from socket import create_server
from typing import Any
from urllib.parse import urlencode

from werkzeug import Request, Response
from werkzeug.serving import BaseWSGIServer, WSGIRequestHandler, make_server

from lakefall.api import Lakefall
from lakefall.core.errors import LakefallError, UsageError
from lakefall.core.report import Report
from lakefall.operations.dispatch import run_in_order
from lakefall.steps.intake.step import take_in_all
from lakefall.steps.prepare.step import prepare
from lakefall.steps.register import list_landing, register_listing
from lakefall.steps.session import Session
from lakefall.web.access import choose_token, require_loopback_host, require_token
from lakefall.web.backend import KEY_HOLDER, Activity, Backend, Visitor
from lakefall.web.console import serve_console
from lakefall.web.previews import narrowed
from lakefall.web.responses import safely

HOST = "127.0.0.1"


class LocalConsole:
    def __init__(self, folder: Path, env: Mapping[str, str] | None = None) -> None:
        self._folder, self._env = folder, env
        self._opened: tuple[list[tuple[Path, int]], Lakefall] | None = None
        self._turns: SimpleQueue[str] = SimpleQueue()
        self._asked = 0
        self._asking = threading.Lock()
        self._activity = Activity()  # Only the worker replaces it.
        self.token = choose_token(self._lakefall().env)
        threading.Thread(target=self._work, daemon=True).start()

    def listen(self, port: int) -> BaseWSGIServer:
        """Port 0 is any free one."""
        application = Request.application(lambda request: safely(lambda: self._answer(request)))
        try:
            listener = create_server((HOST, port))
        except OSError as error:
            raise UsageError(f"cannot listen on port {port}; choose another with --port") from error
        with listener:
            return make_server(
                HOST, port, application, threaded=True, request_handler=_Quiet, fd=listener.fileno()
            )

    def address(self, port: int) -> str:
        return f"http://{HOST}:{port}/?{urlencode({'token': self.token})}"

    def _answer(self, request: Request) -> Response:
        def admit() -> Visitor:
            require_token(request, self.token)
            return KEY_HOLDER

        require_loopback_host(request)
        return serve_console(request, "", admit, self._backend)

    def _backend(self, visitor: Visitor) -> Backend:
        activity = self._activity
        activity = replace(activity, busy=activity.turns < self._asked)
        return Backend(self._lakefall(), self._start_run, "", visitor, activity, reads_landing=True)

    def _lakefall(self) -> Lakefall:
        """Follows edits, or an action would prepare the warehouse back to older settings."""
        scripts = self._opened[1].project.scripts if self._opened else ()
        files = [self._folder / name for name in ("lakefall.yml", *scripts)]
        files += self._folder.glob("models/*.sql")
        stamp = [(file, file.stat().st_mtime_ns) for file in sorted(set(files)) if file.exists()]
        if not self._opened or self._opened[0] != stamp:
            self._opened = stamp, Lakefall(self._folder, self._env, progress=self._progress)
        return self._opened[1]

    def _start_run(self, pipeline: str) -> None:
        with self._asking:
            self._asked += 1
        self._turns.put(pipeline)

    def _work(self) -> None:
        while True:
            pipeline = self._turns.get()
            self._activity = Activity(label=f"Starting {pipeline}", turns=self._activity.turns)
            error = self._take_turn(pipeline)
            self._activity = Activity(turns=self._activity.turns + 1, error=error)

    def _take_turn(self, pipeline: str) -> str | None:
        """Returns what went wrong, if anything did."""
        report = Report()
        try:
            self._lakefall().attempt(lambda session: _turn(session, pipeline), report)
        except (LakefallError, OSError) as error:
            return str(error)
        except Exception as error:  # The thread must live to take the next turn.
            return f"an unexpected {type(error).__name__}; try `lakefall run {pipeline}`"
        failed = [f"{run.pipeline} failed: {run.error}" for run in report.runs if run.error]
        return next(iter([*failed, *report.refused, *report.held]), None)

    def _progress(self, items: Sequence[Any], label: str) -> Iterator[Any]:
        for done, item in enumerate(items):
            self._activity = replace(self._activity, label=label, done=done, total=len(items))
            yield item


def _turn(session: Session, name: str) -> None:
    prepare(session)
    if session.ledger.runs.unfinished(name):
        own = narrowed(session.project, session.project.pipeline(name))
        register_listing(session, list_landing(own, session.landing))
        take_in_all(session)
    run_in_order(session, [name])


class _Quiet(WSGIRequestHandler):
    def log(self, type: str, message: str, *args: Any) -> None:
        """A URL may hold the token or a key's value, which no log should."""
