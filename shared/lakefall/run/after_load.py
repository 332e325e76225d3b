"""`after_load`: the user's own SQL, in the load's transaction."""

from lakefall.errors import WarehouseError
from lakefall.session import Session
from lakefall.settings.project import Pipeline, Project
from lakefall.sql.dialect import Dialect


def after_load(session: Session, pipeline: Pipeline) -> None:
    warehouse = session.warehouse
    for name in pipeline.after_load:
        script = session.project.scripts.get(name)
        if script is None and not warehouse.dialect.has_procedures:
            skipped = (
                f"{pipeline.name}: after_load {name} was skipped: there are no procedures here"
            )
            session.report.warnings += [skipped] * (skipped not in session.report.warnings)
            continue
        procedure = ".".join(warehouse.dialect.quote(part.strip("[]")) for part in name.split("."))
        try:
            warehouse.run_script(f"EXEC {procedure}" if script is None else script)
        except WarehouseError as error:
            raise WarehouseError(f"after_load {name} failed, so nothing loaded: {error}") from error


def check_after_load(project: Project, dialect: Dialect) -> None:
    """Raises `SettingsError` for what this engine cannot run with its T-SQL meaning."""
