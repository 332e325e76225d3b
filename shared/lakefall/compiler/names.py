"""Which entity or model a name means, seen from a pipeline."""

from lakefall.compiler.bound import Read
from lakefall.core.errors import NotFound
from lakefall.settings.document import suggest
from lakefall.settings.project import Project


def tables(project: Project, *pipelines: str) -> list[Read]:
    """The entities and models of these pipelines, or else of all."""
    chosen = (project.pipelines[name] for name in pipelines or project.pipelines)
    return [Read(each.name, name) for each in chosen for name in (*each.entities, *each.models)]


def _called(name: str, reads: list[Read]) -> list[Read]:
    owner, _, table = name.lower().rpartition(".")
    return [r for r in reads if r.name.lower() == table and owner in ("", r.pipeline.lower())]


def find(project: Project, pipeline: str, name: str) -> Read:
    """The table `name` or `<pipeline>.<name>`, in this pipeline or one that it runs after."""
    visible = tables(project, pipeline, *upstream(project, pipeline))
    found = _called(name, visible)
    if len(found) == 1 or (found and found[0].pipeline == pipeline):
        return found[0]
    if found:
        options = " or ".join(f"{read.pipeline}.{read.name}" for read in found)
        raise NotFound(f"{name!r} is ambiguous; write {options}")
    if _called(name, tables(project)):
        raise NotFound(
            f"{name!r} is not in pipeline {pipeline!r} or one that it runs after; "
            "list it in the pipeline, or set `trigger`"
        )
    names = [f"{read.pipeline}.{read.name}" if "." in name[1:] else read.name for read in visible]
    raise NotFound(f"unknown table {name!r}; {suggest(name, names)}")


def find_related(project: Project, pipeline: str, name: str) -> Read:
    """As `find`, or else the first such table of any pipeline: a declaration needs no data."""
    try:
        return find(project, pipeline, name)
    except NotFound:
        if anywhere := _called(name, tables(project)):
            return anywhere[0]
        raise


def upstream(project: Project, pipeline: str) -> list[str]:
    """The pipelines that this one runs after, at any distance, nearest first."""
    found = [pipeline]
    for name in found:
        found.extend(each for each in project.pipelines[name].upstream if each not in found)
    return found[1:]
