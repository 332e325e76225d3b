"""What the settings say, and the history of one key."""

from dataclasses import dataclass, replace
from decimal import Decimal
from typing import TYPE_CHECKING, Annotated, Any

import msgspec

from lakefall.settings.project import Project
from lakefall.web.backend import Activity, Backend, Visitor
from lakefall.web.shapes import Ask, Text

if TYPE_CHECKING:
    from lakefall.compiler.lineage import Lineage

_last_lineage: list[tuple[Project, "Lineage"]] = []


class HistoryAsk(Ask, frozen=True, kw_only=True):
    entity: Text
    key: Annotated[list[Text], msgspec.Meta(description="One value for each key column.")]
    pipeline: Text | None = None


@dataclass(frozen=True)
class PipelineOutline:
    entities: tuple[str, ...]
    mandatory: tuple[str, ...]
    models: list[str]


@dataclass(frozen=True)
class Outline:
    """`keys` has the key columns of each entity that has a history to look up."""

    name: str
    visitor: Visitor
    local: bool
    pipelines: dict[str, PipelineOutline]
    keys: dict[str, tuple[str, ...]]


def outline(backend: Backend, ask: Ask) -> Outline:
    """The project's pipelines and entities, and what the caller may do."""
    project = backend.lakefall.project
    pipelines = {
        name: PipelineOutline(each.entities, each.mandatory, list(each.models))
        for name, each in project.pipelines.items()
    }
    keys = {name: each.key for name, each in project.entities.items() if each.history != "append"}
    name = backend.lakefall.env.get("WEBSITE_SITE_NAME", project.folder.name)
    return Outline(name, backend.visitor, backend.reads_landing, pipelines, keys)


def activity(backend: Backend, ask: Ask) -> Activity:
    """The progress of the work that `lakefall console` itself is doing."""
    return backend.activity


def lineage(backend: Backend, ask: Ask) -> dict[str, Any]:
    """The tables as `nodes`, what each is built from as `edges`, and their `relationships`."""
    graph: dict[str, Any] = msgspec.to_builtins(lineage_of(backend.lakefall.project))
    return graph


def history(backend: Backend, ask: HistoryAsk) -> dict[str, Any]:
    """A key's `versions`, oldest first. Their values are text, so that no digit is lost."""
    found = backend.lakefall.history(ask.entity, ask.key, ask.pipeline)
    versions = [
        replace(each, values={name: _text(value) for name, value in each.values.items()})
        for each in found.versions
    ]
    answer: dict[str, Any] = msgspec.to_builtins(replace(found, versions=versions))
    return answer


def lineage_of(project: Project) -> "Lineage":
    """Reading the models takes long enough to be worth keeping."""
    from lakefall.compiler.lineage import lineage

    known = next((graph for seen, graph in _last_lineage if seen is project), None)
    graph = known or lineage(project)
    _last_lineage[:] = [(project, graph)]
    return graph


def _text(value: object) -> str | None:
    if value is None or isinstance(value, str):
        return value
    return (
        f"{value:f}"
        if isinstance(value, Decimal)
        else msgspec.json.encode(value).decode().strip('"')
    )
