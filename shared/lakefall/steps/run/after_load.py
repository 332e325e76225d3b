"""`after_load`: the user's own SQL, in the load's transaction."""

from collections.abc import Iterator

from lakefall.core.errors import SettingsError, WarehouseError
from lakefall.db.dialect import Dialect
from lakefall.settings.project import Pipeline, Project
from lakefall.steps.session import Session


def after_load(session: Session, pipeline: Pipeline) -> None:
    warehouse = session.warehouse
    for name in _entries(pipeline, warehouse.dialect):
        script = session.project.scripts.get(name)
        if script is None:
            parts = (warehouse.dialect.quote(part.strip("[]")) for part in name.split("."))
            script = f"EXEC {'.'.join(parts)}"
        try:
            warehouse.run_script(script, session.ledger.tables.all().values())
        except WarehouseError as error:
            raise WarehouseError(f"after_load {name} failed, so nothing loaded: {error}") from error


def check_after_load(project: Project, dialect: Dialect) -> None:
    """Raises `SettingsError` for what this engine cannot run with its T-SQL meaning."""
    problems = [
        problem
        for pipeline in project.pipelines.values()
        for name in _entries(pipeline, dialect)
        for problem in _problems(project, pipeline, name, dialect)
    ]
    if problems:
        raise SettingsError(*dict.fromkeys(problems))


def _entries(pipeline: Pipeline, dialect: Dialect) -> list[str]:
    skipped = pipeline.skip_on_duckdb if dialect.name == "duckdb" else ()
    return [name for name in pipeline.after_load if name not in skipped]


def _problems(project: Project, pipeline: Pipeline, name: str, dialect: Dialect) -> Iterator[str]:
    script, on_duckdb = project.scripts.get(name), dialect.name == "duckdb"
    way_on = f"To run it on Azure SQL only, give {pipeline.name} `skip_on_duckdb: [{name}]`"
    if script is None:
        if on_duckdb:
            place = ("pipelines", pipeline.name, "after_load", pipeline.after_load.index(name))
            yield (
                f"{project.document.locate(place)}: {name} is a stored procedure, and DuckDB has "
                f"none; put its statements in a .sql file. {way_on}"
            )
        return
    from lakefall.engines.duckdb.scripts import checking

    if on_duckdb:
        for line, message in checking.problems_on_duckdb(script):
            yield f"{name}:{line}: on DuckDB, {message}. {way_on}"
    else:
        for line, message in checking.problems_on_azure_sql(script):
            yield f"{name}:{line}: {message}"
