"""What BI tools and database roles are told: descriptions, relationships and grants."""

from collections.abc import Iterator, Sequence

import msgspec

from lakefall.compiler.bound import Read
from lakefall.compiler.catalog import settings_of
from lakefall.compiler.relationships import relationships
from lakefall.core.tables import Table
from lakefall.db.dialect import Dialect
from lakefall.db.port import Database
from lakefall.ledger.tables import State
from lakefall.settings.project import Entity, Project
from lakefall.steps.prepare.script import insert

Row = tuple[str | None, ...]
Grant = tuple[str, str]
# The name under which the ledger keeps the grants that it was last prepared with.
GRANTS = "grants"
# True on Babelfish, which stands in for SQL Server in tests.
IS_STAND_IN = "SERVERPROPERTY('BabelfishVersion') IS NOT NULL"
_SCHEMA = "SCHEMA::"


def catalog_script(dialect: Dialect, project: Project, tables: Sequence[Table]) -> list[str]:
    descriptions = (row for table in tables for row in _descriptions(project, table))
    return [
        "DELETE FROM lakefall.descriptions;\nDELETE FROM lakefall.relationships;",
        *insert(dialect, "descriptions", descriptions),
        *insert(dialect, "relationships", _relationships(project)),
    ]


def _descriptions(project: Project, table: Table) -> Iterator[Row]:
    settings = settings_of(project, Read(*table.id))
    if isinstance(settings, Entity):
        described = {output.name: output.description for output in settings.outputs}
    else:
        described = {
            n: c.description for n, c in settings.columns.items() if not isinstance(c, str)
        }
    yield *table.name, None, table.kind, settings.description
    for column in table.all_columns:
        yield *table.name, column.name, str(column.type), described.get(column.name)


def _relationships(project: Project) -> Iterator[Row]:
    for link in relationships(project):
        name = f"{link.schema}.{link.table}({', '.join(link.columns)})"
        for own, theirs in zip(link.columns, link.to_columns, strict=True):
            yield name, link.schema, link.table, own, link.to_schema, link.to_table, theirs


def grants(dialect: Dialect, project: Project, tables: Sequence[Table]) -> list[Grant]:
    """Each role, with each object that it may read. Never a schema, which others may share."""
    found = set()
    for table in tables if dialect.has_roles else ():
        views = [table.beside("current")] if table.keeps_versions else []
        functions = [table.beside("as_of")] if table.keeps_versions else []
        for role, readable in project.pipelines[table.id.pipeline].grants.items():
            if "*" in readable:
                found |= {(role, dialect.table(name)) for name in (table.name, *views, *functions)}
            elif table.id.name in readable:
                found |= {(role, dialect.table(name)) for name in (table.name, *views)}
    return sorted(found)


def recorded_grants(warehouse: Database) -> list[Grant]:
    """Those that the last `prepare` gave. One may name a schema, as `SCHEMA::[name]`."""
    return msgspec.json.decode(State(warehouse).get(GRANTS) or "[]", type=list[Grant])


def revoke_script(dialect: Dialect, old: Sequence[Grant], new: Sequence[Grant]) -> list[str]:
    wanted = set(new)
    return [_statement(dialect, "REVOKE", *grant) for grant in old if grant not in wanted]


def grant_script(dialect: Dialect, wanted: Sequence[Grant]) -> list[str]:
    """All are granted every time, because an object that is made again loses them."""
    roles = [
        f"IF DATABASE_PRINCIPAL_ID({dialect.text(role)}) IS NULL CREATE ROLE {dialect.quote(role)};"
        for role in dict(wanted)
    ]
    return roles + [_statement(dialect, "GRANT", *grant) for grant in wanted]


def _statement(dialect: Dialect, verb: str, role: str, what: str) -> str:
    """One batch. A plain GRANT or REVOKE would also clear a DBA's DENY, on columns too."""
    text, quoted = dialect.text, dialect.quote(role)
    principal = f"DATABASE_PRINCIPAL_ID({text(role)})"
    action = f"{verb} SELECT ON {what} {'TO' if verb == 'GRANT' else 'FROM'} {quoted};"
    is_schema = what.startswith(_SCHEMA)
    if is_schema:
        kind, securable = 3, f"SCHEMA_ID(PARSENAME({text(what.removeprefix(_SCHEMA))}, 1))"
    else:
        kind, securable = 1, f"OBJECT_ID({text(what)})"
    said = (
        f"FROM sys.database_permissions WHERE class = {kind} AND major_id = {securable}\n"
        f"    AND grantee_principal_id = {principal} AND type = 'SL'"
    )
    if verb == "GRANT":
        condition = f"NOT EXISTS (SELECT 1 {said} AND minor_id = 0)"
    else:
        condition = (
            f"{principal} IS NOT NULL AND {securable} IS NOT NULL\n"
            f"AND NOT EXISTS (SELECT 1 {said} AND minor_id = 0 AND state <> 'G')"
        )
    if is_schema:
        return f"IF {condition}\n{action}"
    if what[:-1].endswith("_as_of"):
        # Babelfish wants EXECUTE for a table function, which it takes for a scalar one.
        is_function = f"{IS_STAND_IN} AND OBJECT_ID({text(what)}, 'FN') IS NOT NULL"
        action = f"IF {is_function}\n    {action.replace('SELECT', 'EXECUTE', 1)}\nELSE {action}"
    column = "CAST(QUOTENAME(COL_NAME(major_id, minor_id)) AS nvarchar(max))"
    return (
        f"IF {condition}\nBEGIN\n"
        f"DECLARE @denied nvarchar(max) = (SELECT STRING_AGG({column}, N', ')\n"
        f"    {said} AND state = 'D');\n"
        f"{action}\n"
        f"IF @denied IS NOT NULL\n"
        f"    EXEC({text(f'DENY SELECT ON {what} (')} + @denied + {text(f') TO {quoted}')});\n"
        "END;"
    )
