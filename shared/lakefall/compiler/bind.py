"""Binds a project's models and expressions to its declared columns, with no data or database."""

from functools import partial
from graphlib import CycleError, TopologicalSorter

from lakefall.compiler.bound import Binding, BoundModel, Read
from lakefall.compiler.catalog import is_feed, settings_of
from lakefall.compiler.column_settings import check_entity, check_model
from lakefall.compiler.drafts import Drafts, place_of
from lakefall.compiler.feeds import with_changes
from lakefall.compiler.lowering.writer import write_query
from lakefall.compiler.tree import Named, is_volatile, sources
from lakefall.settings.document import Document
from lakefall.settings.project import Project


def bind(project: Project) -> Binding:
    """Bind every pipeline, or raise SettingsError with all that is wrong."""
    return bind_drafts(Drafts(project, Document(project.document.lines)))


def bind_drafts(drafts: Drafts) -> Binding:
    project = drafts.project
    for entity in project.entities.values():
        check_entity(entity, drafts)
    orders = {
        pipeline.name: _ordered([Read(pipeline.name, name) for name in pipeline.models], drafts)
        for pipeline in project.pipelines.values()
    }
    drafts.document.raise_mistakes()
    return Binding(
        {name: [_bound(read, drafts) for read in order] for name, order in orders.items()}
    )


def _ordered(models: list[Read], drafts: Drafts) -> list[Read]:
    graph = {}
    for model in models:
        needed = [*check_model(model, drafts), *drafts.of(model).uses]
        graph[model] = [Read(read.pipeline, read.name) for read in needed]
    try:
        return [read for read in TopologicalSorter(graph).static_order() if read in graph]
    except CycleError as error:
        cycle = error.args[1]
        # Reading has already reported a cycle of SELECTs alone, at its line.
        if not drafts.has_cycle:
            drafts.has_cycle = True
            names = " -> ".join(read.name for read in reversed(cycle))
            drafts.document.report(
                place_of(cycle[0]), f"models need each other in a cycle: {names}"
            )
        return []


def _bound(read: Read, drafts: Drafts) -> BoundModel:
    draft = drafts.of(read)
    query, feeds = draft.query, list[Read]()
    if drafts.model(read).kind == "fact":
        query, feeds = with_changes(query, lambda each: is_feed(settings_of(drafts.project, each)))
    used = sources(query)
    return BoundModel(
        pipeline=read.pipeline,
        name=read.name,
        columns=draft.columns,
        key=draft.key,
        deletes=len(draft.query.columns) > len(draft.columns),
        reads=frozenset(each for each in used if isinstance(each, Read)),
        takes_in=frozenset(each.model for each in used if isinstance(each, Named) and each.model),
        feeds=tuple(feeds),
        volatile=is_volatile(draft.query),
        write=partial(write_query, query),
    )
