"""Checks the pipelines against each other and the entities, and resolves them."""

from collections.abc import Callable
from graphlib import CycleError, TopologicalSorter
from typing import Any

from msgspec.structs import asdict

from lakefall.settings import validation
from lakefall.settings.document import Document, Place
from lakefall.settings.entities import inherited
from lakefall.settings.project import Model, Pipeline
from lakefall.settings.shape import PipelineSettings, ProjectSettings

ReadFile = Callable[[str, Place], str | None]
_SYSTEM_SCHEMAS = ("sys", "information_schema", "pg_catalog", "temp", "system")
# A model would take the last three for the prefixes of `delta.sale` and the like.
_RESERVED_SCHEMAS = (*_SYSTEM_SCHEMAS, "delta", "deleted", "history")


def resolve_pipelines(
    settings: ProjectSettings, read: ReadFile, document: Document
) -> dict[str, Pipeline]:
    pipelines = {
        name: _resolve(name, pipeline, settings, read, document)
        for name, pipeline in settings.pipelines.items()
    }
    listed = {entity for pipeline in pipelines.values() for entity in pipeline.entities}
    _check_schema(settings.schema, ("schema",), document)
    for entity in settings.entities:
        if entity not in listed:
            name = f"{settings.schema}.{entity}"
            pipelines[name] = Pipeline(
                name=name, schema=settings.schema, optional=(entity,), models={}
            )
    _check_table_names(pipelines, document)
    try:
        graph = {name: pipeline.upstream for name, pipeline in pipelines.items()}
        order = list(TopologicalSorter(graph).static_order())
    except CycleError as error:
        cycle = error.args[1]
        message = f"pipelines wait for each other in a cycle: {' -> '.join(cycle)}"
        document.report(("pipelines", cycle[0], "trigger"), message)
        return pipelines
    return {name: pipelines[name] for name in order if name in pipelines}


def _resolve(
    name: str, given: PipelineSettings, project: ProjectSettings, read: ReadFile, document: Document
) -> Pipeline:
    place = ("pipelines", name)
    models = {}
    for model_name, model in given.models.items():
        here = (*place, "models", model_name)
        validation.name(model_name, here, document)
        validation.renamed(model_name, given.models, here, document)
        if model.schema:
            _check_schema(model.schema, (*here, "schema"), document)
        text = None if model.flow else read(f"models/{model_name}.sql", here)
        settings = asdict(model) | inherited(model, project)
        models[model_name] = Model(**settings, name=model_name, text=text)
    resolved: dict[str, Any] = {"schema": given.schema or name, "models": models}
    pipeline = Pipeline(**asdict(given) | resolved, name=name)

    validation.name(name, place, document)
    _check_schema(pipeline.schema, (*place, "schema"), document)
    if pipeline.table_prefix:
        validation.name(pipeline.table_prefix, (*place, "table_prefix"), document)
    document.require((*place, "mandatory"), "entity", pipeline.mandatory, project.entities)
    document.require((*place, "optional"), "entity", pipeline.optional, project.entities)
    starts = (*place, "mandatory_from")
    document.require(starts, "mandatory entity", pipeline.mandatory_from, pipeline.mandatory)
    skipped = (*place, "skip_on_duckdb")
    document.require(skipped, "`after_load` entry", pipeline.skip_on_duckdb, pipeline.after_load)
    if not pipeline.entities and not pipeline.upstream:
        document.report(place, "needs `mandatory` or `optional` entities, or to run after another")
    for role, tables in pipeline.grants.items():
        readable = ["*", *pipeline.entities, *models]
        document.require((*place, "grants", role), "table", tables, readable)
    for index, step in enumerate(pipeline.after_load):
        if step.lower().endswith(".sql"):
            read(step, (*place, "after_load", index))
    _check_timing(pipeline, project, place, document)
    return pipeline


def _check_timing(
    pipeline: Pipeline, project: ProjectSettings, place: Place, document: Document
) -> None:
    trigger, here = pipeline.trigger, (*place, "trigger")
    if sum(map(bool, (trigger.schedule, trigger.after_any, trigger.after_all))) > 1:
        document.report(here, "takes one of `schedule`, `after_any` and `after_all`")
    document.require(here, "pipeline", pipeline.upstream, project.pipelines)
    validation.cron(trigger.schedule, (*here, "schedule"), document)
    validation.timezone(pipeline.timezone, (*place, "timezone"), document)
    if pipeline.expect_on:
        validation.cron(f"0 0 {pipeline.expect_on}", (*place, "expect_on"), document)
    first, last = pipeline.valid_from, pipeline.valid_until
    if first and last and first > last:
        document.report((*place, "valid_until"), "is before `valid_from`")


def _check_schema(schema: str, place: Place, document: Document) -> None:
    validation.name(schema, place, document)
    if schema.lower() in _RESERVED_SCHEMAS or schema.lower().partition("_")[0] == "lakefall":
        document.report(place, f"the schema name {schema!r} is reserved; set another `schema`")


def _check_table_names(pipelines: dict[str, Pipeline], document: Document) -> None:
    owners: dict[str, str] = {}
    for pipeline in pipelines.values():
        schemas = [(name, pipeline.schema) for name in pipeline.entities]
        schemas += [
            (name, each.schema or pipeline.schema) for name, each in pipeline.models.items()
        ]
        for name, schema in schemas:
            table = f"{schema}.{pipeline.table_prefix}{name}"
            for claimed in (table, f"{table}_current", f"{table}_as_of"):
                if claimed.lower() in owners:
                    message = f"{claimed} is already made for {owners[claimed.lower()]}"
                    listed = ("pipelines", pipeline.name)
                    place = listed if listed in document.lines else ("entities", name)
                    document.report(place, message)
                    break
                owners[claimed.lower()] = f"{name!r} in pipeline {pipeline.name!r}"
