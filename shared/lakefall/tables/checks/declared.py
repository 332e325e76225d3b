"""The checks that are made on a table, and not on a file."""

from dataclasses import replace

from lakefall.compiler.bound import Read
from lakefall.compiler.catalog import keeps_past, settings_of, surrogate_key
from lakefall.compiler.names import find
from lakefall.core.tables import Table
from lakefall.settings.project import Entity, Model, Project
from lakefall.settings.shape import Check
from lakefall.tables.checks.conditions import Test
from lakefall.tables.checks.procedures import CheckWriter


def table_checks(settings: Entity | Model) -> list[Check]:
    """An entity's other checks need only its file, so intake runs them."""
    if isinstance(settings, Model):
        return list(settings.checks)
    return [c for c in settings.checks if c.relationship or (c.unique and c.action != "set_aside")]


def _target(project: Project, pipeline: str, check: Check) -> Read | None:
    if check.relationship is None:
        return None
    read = find(project, pipeline, check.relationship.to)
    target = settings_of(project, read)
    # An `_sk` names one version of a member, which need not be the current one.
    if keeps_past(target) and surrogate_key(target).name in check.relationship.match.values():
        return replace(read, view="history")
    return read


def check_targets(project: Project, pipeline: str, checks: list[Check]) -> list[Read]:
    return [read for check in checks if (read := _target(project, pipeline, check))]


def tests_of(project: Project, writer: CheckWriter, table: Table) -> list[Test]:
    checks = table_checks(settings_of(project, Read(*table.id)))
    return writer.tests(table, [(c, _target(project, table.id.pipeline, c)) for c in checks])
