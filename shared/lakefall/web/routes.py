"""The API's routes. A function's types give its parameters and answer, and their documentation."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, get_type_hints

from lakefall.web import actions, arrivals, health, listings, previews, project
from lakefall.web.backend import Backend
from lakefall.web.shapes import Ask


@dataclass(frozen=True)
class Route:
    """`path` follows `/api/`. A POST takes its parameters as JSON, unless the path has them.

    A route that is `settings_only` reads no file and no table, so every visitor gets all of it.
    """

    method: str
    path: str
    function: Callable[[Backend, Any], Any]
    status: int = 200
    settings_only: bool = False

    @cached_property
    def takes(self) -> type[Ask]:
        takes: type[Ask] = get_type_hints(self.function)["ask"]
        return takes

    @property
    def gives(self) -> Any:
        return get_type_hints(self.function)["return"]

    @property
    def has_body(self) -> bool:
        return self.method == "POST" and "<" not in self.path


def openapi(backend: Backend, ask: Ask) -> dict[str, Any]:
    """This API's OpenAPI document."""
    return openapi_document(backend.root)


def openapi_document(root: str) -> dict[str, Any]:
    from lakefall.web.openapi import describe

    return describe(ROUTES, root)


ROUTES = (
    Route("GET", "health", health.health),
    Route("GET", "openapi.json", openapi, settings_only=True),
    Route("GET", "project", project.outline),
    Route("GET", "lineage", project.lineage, settings_only=True),
    Route("GET", "history", project.history),
    Route("GET", "activity", project.activity),
    Route("GET", "arrivals", arrivals.arrivals),
    Route("GET", "arrivals/cell", arrivals.arrival),
    Route("GET", "pipelines", listings.list_pipelines),
    Route("GET", "assets", listings.list_assets),
    Route("GET", "set-aside", listings.list_set_aside),
    Route("GET", "runs", listings.list_runs),
    Route("POST", "runs", actions.start_run, 202),
    Route("GET", "runs/<id>", listings.get_run),
    Route("POST", "withdraw", actions.withdraw, 202),
    Route("POST", "release", actions.release, 202),
    Route("POST", "reject", actions.reject, 202),
    Route("POST", "unforce", actions.unforce, 202),
    Route("POST", "pause", actions.pause),
    Route("POST", "resume", actions.resume),
    Route("GET", "reloads", listings.list_reloads),
    Route("POST", "reloads", actions.reload, 202),
    Route("DELETE", "reloads/<id>", actions.cancel_reload, 204),
    Route("GET", "poison", listings.list_poison),
    Route("POST", "poison/<id>/retry", actions.retry_poison, 202),
    Route("GET", "previews/runs", previews.preview_run),
    Route("GET", "previews/withdraw", previews.preview_withdraw),
    Route("GET", "previews/release", previews.preview_release),
    Route("GET", "previews/reject", previews.preview_reject),
    Route("GET", "previews/unforce", previews.preview_unforce),
    Route("GET", "previews/pause", previews.preview_pause),
    Route("GET", "previews/resume", previews.preview_resume),
    Route("GET", "previews/reloads", previews.preview_reload),
)
