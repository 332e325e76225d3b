"""A pipeline's `grants`, as database roles and their permissions."""

from collections.abc import Sequence

from lakefall.core.tables import Table
from lakefall.engines.azure_sql.dialect import IS_STAND_IN, TSQL
from lakefall.settings.project import Project
from lakefall.tables.additions import Grant

# Format 1 granted whole schemas, as `SCHEMA::[name]`. Those grants are only ever revoked.
_SCHEMA = "SCHEMA::"


def grants(project: Project, tables: Sequence[Table]) -> list[Grant]:
    """Each role, with each object that it may read. Never a schema, which others may share."""
    found = set()
    for table in tables:
        views = [table.beside("current")] if table.keeps_versions else []
        functions = [table.beside("as_of")] if table.keeps_versions else []
        for role, readable in project.pipelines[table.id.pipeline].grants.items():
            if "*" in readable:
                found |= {(role, TSQL.table(name)) for name in (table.name, *views, *functions)}
            elif table.id.name in readable:
                found |= {(role, TSQL.table(name)) for name in (table.name, *views)}
    return sorted(found)


def revoke_script(old: Sequence[Grant], new: Sequence[Grant]) -> list[str]:
    wanted = set(new)
    return [_statement("REVOKE", *grant) for grant in old if grant not in wanted]


def grant_script(wanted: Sequence[Grant]) -> list[str]:
    """Make the roles, and grant all anew, because an object that is made again loses them."""
    roles = [
        f"IF DATABASE_PRINCIPAL_ID({TSQL.text(role)}) IS NULL CREATE ROLE {TSQL.quote(role)};"
        for role in dict(wanted)
    ]
    return roles + [_statement("GRANT", *grant) for grant in wanted]


def _statement(verb: str, role: str, what: str) -> str:
    """A GRANT or REVOKE that keeps a DBA's DENY, on columns too, which a plain one would clear."""
    text, quoted = TSQL.text, TSQL.quote(role)
    principal = f"DATABASE_PRINCIPAL_ID({text(role)})"
    action = f"{verb} SELECT ON {what} {'TO' if verb == 'GRANT' else 'FROM'} {quoted};"
    is_schema = what.startswith(_SCHEMA)
    if is_schema:
        kind, securable = 3, f"SCHEMA_ID(PARSENAME({text(what.removeprefix(_SCHEMA))}, 1))"
    else:
        kind, securable = 1, f"OBJECT_ID({text(what)})"
    entries = (
        f"FROM sys.database_permissions WHERE class = {kind} AND major_id = {securable}\n"
        f"    AND grantee_principal_id = {principal} AND type = 'SL'"
    )
    if verb == "GRANT":
        condition = f"NOT EXISTS (SELECT 1 {entries} AND minor_id = 0)"
    else:
        condition = (
            f"{principal} IS NOT NULL AND {securable} IS NOT NULL\n"
            f"AND NOT EXISTS (SELECT 1 {entries} AND minor_id = 0 AND state <> 'G')"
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
        f"    {entries} AND state = 'D');\n"
        f"{action}\n"
        f"IF @denied IS NOT NULL\n"
        f"    EXEC({text(f'DENY SELECT ON {what} (')} + @denied + {text(f') TO {quoted}')});\n"
        "END;"
    )
