"""From a project, the tables that it needs and the SQL that makes them. No database is touched."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from lakefall.compiler.bound import BoundModel, Read
from lakefall.compiler.catalog import DATED, settings_of
from lakefall.core.tables import Table, TableId
from lakefall.settings.fingerprints import fingerprint
from lakefall.settings.project import Entity, Pipeline, Project
from lakefall.steps.run.after_load import check_after_load
from lakefall.tables.checks.declared import check_targets, table_checks, tests_of
from lakefall.tables.checks.procedures import CheckWriter
from lakefall.tables.engine import Engine
from lakefall.tables.model_tables import common, ids_of, model_table, provide, reads_of
from lakefall.tables.models import Writer
from lakefall.tables.objects import create_views, merge_code


@dataclass(frozen=True)
class Blueprint:
    """`code` holds no data, so it can be run again whenever it changes."""

    table: Table
    code: list[str]
    # The names that its entity or model had, and each renamed column with the name that it had.
    formerly: tuple[str, ...] = ()
    renamed: Mapping[str, str] = field(default_factory=dict)


def bind_models(project: Project) -> dict[TableId, BoundModel]:
    """Checks all the SQL in a project. One that has none need not wait for sqlglot to load."""
    entities = project.entities.values()
    if not any(pipeline.models for pipeline in project.pipelines.values()) and not any(
        any((each.filters, each.checks, each.relationships, each.deleted_when))
        or any(output.sql for output in each.outputs)
        for each in entities
    ):
        return {}
    from lakefall.compiler.bind import bind

    models = (model for models in bind(project).models.values() for model in models)
    return {TableId(model.pipeline, model.name): model for model in models}


def draw(
    project: Project, engine: type[Engine], former_names: Mapping[str, Sequence[str]] | None = None
) -> list[Blueprint]:
    """In the order of building. `former_names` are those that the lake has for each entity."""
    bound = bind_models(project)
    check_after_load(project, engine)
    tables: dict[TableId, Table] = {}
    for pipeline in project.pipelines.values():
        for name in pipeline.entities:
            table = _entity_table(project, pipeline, project.entities[name])
            tables[table.id] = table
        for model in (each for each in bound.values() if each.pipeline == pipeline.name):
            table = model_table(project, pipeline.models[model.name], model, tables)
            tables[table.id] = table
    for table_id, model in bound.items():
        if tables[table_id].kind in DATED:
            for read in reads_of(project, model):
                provide(project, tables, read)

    writer = Writer(engine.dialect, tables)
    blueprints = []
    for position, table in enumerate(tables.values()):
        code = _code(project, writer, table, bound.get(table.id))
        content = table.content or fingerprint(code)
        table = replace(table, position=position, content=content, code=fingerprint(code))
        settings = settings_of(project, Read(*table.id))
        names = [settings.renamed_from, *(former_names or {}).get(table.id.name, ())]
        formerly = tuple(name for name in names if name and name not in project.entities)
        blueprints.append(Blueprint(table, code, formerly, settings.renamed_columns))
    return blueprints


def entity_content(entity: Entity) -> str:
    readings = [entity.reading, *((until, each.reading) for until, each in entity.eras)]
    return fingerprint(readings, entity.load, entity.untracked, entity.complete_on)


def _entity_table(project: Project, pipeline: Pipeline, entity: Entity) -> Table:
    checks = table_checks(entity)
    meaning = {"load": entity.load, "effective_at": str(entity.effective_at)}
    meaning |= {
        "deleted_when": fingerprint(entity.deleted_when),
        "where": fingerprint(entity.filters),
    }
    return Table(
        **common(project, Read(pipeline.name, entity.name)),
        kind="entity",
        columns=entity.table_columns,
        key=entity.key,
        history=entity.history,
        content=entity_content(entity),
        meaning=meaning,
        max_deletes=entity.max_deletes,
        inputs=ids_of(check_targets(project, pipeline.name, checks)),
        roots=(TableId(pipeline.name, entity.name),),
        checked=bool(checks),
    )


def _code(project: Project, writer: Writer, table: Table, model: BoundModel | None) -> list[str]:
    dialect = writer.dialect
    checking = CheckWriter(writer)
    tests = tests_of(project, checking, table)
    code = create_views(dialect, table)
    if model:
        return code + writer.model_code(table, model, tests) + checking.code(table, tests)
    code += merge_code(dialect, table) + checking.code(table, tests)
    if table.has_past:
        code += merge_code(dialect, table.past)
    if table.has_delta:
        code += dialect.create_work(table.work("delta"), table.delta_columns, ["_day"])
    return code
