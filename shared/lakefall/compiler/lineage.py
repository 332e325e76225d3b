"""Where each table and column comes from, as plain data."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import msgspec

from lakefall.compiler import catalog
from lakefall.compiler.bind import bind_drafts
from lakefall.compiler.bound import Read
from lakefall.compiler.drafts import Drafts
from lakefall.compiler.expressions import read_expression
from lakefall.compiler.names import find
from lakefall.compiler.relationships import Link, relationships
from lakefall.compiler.tree import Named, Query, Value, parts_of
from lakefall.core.columns import Column
from lakefall.settings.document import Document
from lakefall.settings.project import Entity, Project
from lakefall.settings.shape import FlowStep, ModelColumn


@dataclass(frozen=True, order=True)
class Origin:
    """A column of the node whose id is `table`."""

    table: str
    column: str


@dataclass(frozen=True)
class NodeColumn:
    """A model's column is made from `origins`, and an entity's from the files' `fields`."""

    name: str
    type: str
    is_key: bool = False
    description: str | None = None
    origins: tuple[Origin, ...] = ()
    fields: tuple[str, ...] = ()
    sql: str | None = None


@dataclass(frozen=True)
class Node:
    """A table. `id` is `<schema>.<table>`, and `kind` is `entity` or a model's kind."""

    id: str
    pipeline: str
    name: str
    kind: str
    description: str | None
    columns: tuple[NodeColumn, ...]
    path: str | None = None
    sql: str | None = None
    flow: dict[str, dict[str, Any]] | None = None


@dataclass(frozen=True)
class Edge:
    """`target` needs `source`. `how` is plain, delta, deleted, history or lookup."""

    source: str
    target: str
    how: str


@dataclass(frozen=True)
class Lineage:
    """Each node follows those that it needs."""

    nodes: tuple[Node, ...]
    edges: tuple[Edge, ...]
    relationships: tuple[Link, ...]


def lineage(project: Project) -> Lineage:
    drafts = Drafts(project, Document(project.document.lines))
    models = bind_drafts(drafts).models
    nodes, edges = [], list[Edge]()
    for name, pipeline in project.pipelines.items():
        nodes += [_entity(project, Read(name, entity)) for entity in pipeline.entities]
        for read in (Read(name, model.name) for model in models[name]):
            nodes.append(_model(read, drafts))
            edges += _edges(read, drafts)
    return Lineage(tuple(nodes), tuple(dict.fromkeys(edges)), tuple(relationships(project)))


def downstream(graph: Lineage, ids: Iterable[str]) -> list[Node]:
    """The tables that are built, at any distance, from any of these."""
    return _reached(graph, ids, [(edge.source, edge.target) for edge in graph.edges])


def upstream(graph: Lineage, ids: Iterable[str]) -> list[Node]:
    """The tables that any of these is built from, at any distance."""
    return _reached(graph, ids, [(edge.target, edge.source) for edge in graph.edges])


def _reached(graph: Lineage, ids: Iterable[str], steps: list[tuple[str, str]]) -> list[Node]:
    reached: set[str] = set()
    front = set(ids)
    while front := {end for start, end in steps if start in front} - reached:
        reached |= front
    return [node for node in graph.nodes if node.id in reached]


def _id(project: Project, read: Read) -> str:
    return ".".join(catalog.table_name(project, read))


def _entity(project: Project, read: Read) -> Node:
    entity = project.entities[read.name]
    columns = tuple(
        NodeColumn(
            output.name,
            str(output.type),
            output.name in entity.key,
            output.description,
            fields=(output.field,) if output.field else _fields(entity, output.sql or ""),
            sql=output.sql,
        )
        for output in entity.outputs
    )
    about = (read.pipeline, read.name, "entity", entity.description)
    return Node(_id(project, read), *about, columns, path=", ".join(entity.path))


def _fields(entity: Entity, sql: str) -> tuple[str, ...]:
    value, _ = read_expression(sql, [Column(field.name, field.type) for field in entity.fields])
    return tuple(dict.fromkeys(each.detail[1] for each in value.walk() if each.op == "column"))


def _model(read: Read, drafts: Drafts) -> Node:
    project, model, draft = drafts.project, drafts.model(read), drafts.of(read)
    columns = {}
    for position, column in enumerate(draft.columns):
        found = _origins(draft.query, position, set())
        origins = sorted({Origin(_id(project, source), name) for source, name in found})
        declared = model.columns.get(column.name)
        description = declared.description if isinstance(declared, ModelColumn) else None
        columns[column.name] = NodeColumn(
            column.name, str(column.type), column.name in draft.key, description, tuple(origins)
        )
    for name, lookup in model.dimensions.items():
        target = _id(project, find(project, read.pipeline, lookup.dimension))
        own = [each for each in (*lookup.match, lookup.at or model.at) if each]
        inputs = {origin for each in own for origin in columns[each].origins}
        origins = sorted(inputs | {Origin(target, key) for key in lookup.match.values()})
        columns[name] = NodeColumn(name, "int", origins=tuple(origins))
    about = (read.pipeline, read.name, model.kind, model.description, tuple(columns.values()))
    flow = {name: _as_written(step) for name, step in model.flow.items()}
    return Node(_id(project, read), *about, sql=model.text, flow=flow or None)


def _as_written(step: FlowStep) -> dict[str, Any]:
    return {name: value for name, value in msgspec.to_builtins(step).items() if value}


def _origins(
    query: Query, position: int, seen: set[tuple[Query, int]]
) -> Iterator[tuple[Read, str]]:
    """The columns of entities and models that an output is computed from."""
    if (query, position) in seen:
        return
    seen.add((query, position))
    for block in parts_of(query):
        for value in _inputs(block.outputs[position][1]):
            if isinstance(value.detail, Query):
                yield from _origins(value.detail, 0, seen)
            elif value.op == "column":
                yield from _column_origins(value, seen)


def _inputs(value: Value) -> Iterator[Value]:
    """All inside a value but the order of a window, which holds every column to break ties."""
    yield value
    for arg in (*value.args[:2], *value.args[2].args[:1]) if value.op == "over" else value.args:
        yield from _inputs(arg)


def _column_origins(value: Value, seen: set[tuple[Query, int]]) -> Iterator[tuple[Read, str]]:
    table, name = value.detail
    source = table.source
    if isinstance(source, Named):
        source = source.model or source.query
    if isinstance(source, Read):
        yield source, name
    else:
        yield from _origins(source, [column.name for column in source.columns].index(name), seen)


def _edges(read: Read, drafts: Drafts) -> Iterator[Edge]:
    project, target = drafts.project, _id(drafts.project, read)
    for source in drafts.of(read).uses:
        yield Edge(_id(project, source), target, source.view)
    for lookup in drafts.model(read).dimensions.values():
        yield Edge(_id(project, find(project, read.pipeline, lookup.dimension)), target, "lookup")
