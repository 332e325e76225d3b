"""Which entity or model a name means, seen from a pipeline."""

from lakefall.compiler.bound import Read
from lakefall.core.errors import NotFound
from lakefall.settings.document import suggest
from lakefall.settings.project import Project


def find(project: Project, pipeline: str, name: str) -> Read:
    """The table `name` or `<pipeline>.<name>`, in this pipeline or one that it runs after."""
    owner, _, table = name.lower().rpartition(".")
    visible = [
        Read(each, member)
        for each in (pipeline, *upstream(project, pipeline))
        for member in (*project.pipelines[each].entities, *project.pipelines[each].models)
    ]
    found = [
        read
        for read in visible
        if read.name.lower() == table and owner in ("", read.pipeline.lower())
    ]
    if len(found) == 1 or (found and found[0].pipeline == pipeline):
        return found[0]
    if found:
        options = " or ".join(f"{read.pipeline}.{read.name}" for read in found)
        raise NotFound(f"{name!r} is ambiguous; write {options}")
    for other in project.pipelines.values():
        members = [member.lower() for member in (*other.entities, *other.models)]
        if table in members and owner in ("", other.name.lower()):
            raise NotFound(
                f"{name!r} is not in pipeline {pipeline!r} or one that it runs after; "
                "list it in the pipeline, or set `trigger`"
            )
    names = [f"{read.pipeline}.{read.name}" if owner else read.name for read in visible]
    raise NotFound(f"unknown table {name!r}; {suggest(name, names)}")


def find_related(project: Project, pipeline: str, name: str) -> Read:
    """As `find`, or else the first such table of any pipeline: a declaration needs no data."""
    try:
        return find(project, pipeline, name)
    except NotFound:
        for other in project.pipelines.values():
            for member in (*other.entities, *other.models):
                if name.lower() in (member.lower(), f"{other.name}.{member}".lower()):
                    return Read(other.name, member)
        raise


def upstream(project: Project, pipeline: str) -> list[str]:
    """The pipelines that this one runs after, at any distance, nearest first."""
    found = [pipeline]
    for name in found:
        found.extend(each for each in project.pipelines[name].upstream if each not in found)
    return found[1:]
