"""The detours for Babelfish, which stands in for SQL Server in tests.

Its T-SQL views show no permission and no index's filter, so those come from PostgreSQL's.
"""

import re
from collections.abc import Collection

from lakefall.core.tables import Name
from lakefall.db.port import Row
from lakefall.engines.azure_sql.additions.sql_server import COLUMNS, SqlServerCatalog

_PRIVILEGES = """\
SELECT CAST(o.{id} AS int), CASE WHEN a.is_grantable = 'true' THEN 'W' ELSE 'G' END,
    a.privilege_type, CASE WHEN a.grantee = 0 THEN 'public' ELSE USER_NAME(a.grantee) END,
    NULL, {column}
FROM pg_catalog.{catalog} AS o CROSS APPLY pg_catalog.aclexplode(o.{list}) AS a
WHERE o.{id} IN ({{ids}}) AND a.grantee <> a.grantor"""
_LISTS = (
    {"catalog": "pg_class", "id": "oid", "list": "relacl", "column": "NULL"},
    {"catalog": "pg_proc", "id": "oid", "list": "proacl", "column": "NULL"},
    {"catalog": "pg_attribute", "id": "attrelid", "list": "attacl", "column": "o.attname"},
)
_DEFINITIONS = """\
SELECT i.relname, t.relname, pg_catalog.pg_get_expr(x.indpred, x.indrelid)
FROM pg_catalog.pg_index AS x
JOIN pg_catalog.pg_class AS i ON i.oid = x.indexrelid
JOIN pg_catalog.pg_class AS t ON t.oid = x.indrelid
WHERE x.indrelid IN ({ids})"""
# Babelfish puts this at the end of each index's name, and of each name that it cuts to 63 bytes.
_DIGEST = re.compile(r"[0-9a-f]{32}$")


class BabelfishCatalog(SqlServerCatalog):
    _PERMISSION_QUERIES = tuple(_PRIVILEGES.format(**each) for each in _LISTS)

    def require_control(self, name: Name) -> None:
        """Only a database's owner can make tables here."""

    def _require_visibility(self, name: Name) -> None:
        """PostgreSQL's catalog hides nothing."""

    def _rows(self, query: str, ids: Collection[int]) -> list[Row]:
        rows = super()._rows(query, ids)  # A column whose name was cut cannot be recognised.
        return [row for row in rows if not _DIGEST.search(row[1])] if query == COLUMNS else rows

    def _index_rows(self, ids: Collection[int]) -> list[Row]:
        defined = {name: rest for name, *rest in self._rows(_DEFINITIONS, ids)}
        rows = []
        for each, number, name, kind, unique, primary, _, *rest in super()._index_rows(ids):
            if name in defined:
                table, where = defined[name]
                given, where = _given_name(name, table), where and _as_tsql(where)
                rows.append((each, number, given, kind, unique, primary, where, *rest))
        return rows


def _given_name(name: str, table: str) -> str:
    """An index's name without the table's name (or its start) and digest that Babelfish appends."""
    stem = _DIGEST.sub("", name)
    starts = (at for at in range(1, len(stem)) if table.startswith(stem[at:]))
    return stem[: next(starts, len(stem))]


def _as_tsql(condition: str) -> str:
    """An index's filter, in the form that SQL Server would give it."""
    import sqlglot
    from sqlglot import exp

    def write(node: exp.Expr) -> str:
        while isinstance(node, exp.Cast | exp.Paren | exp.Collate):
            node = node.this
        if isinstance(node, exp.And):
            return f"{write(node.left)} AND {write(node.right)}"
        if isinstance(node, exp.EQ) and (listed := node.find(exp.Array)):
            return f"{write(node.left)} IN ({', '.join(map(write, listed.expressions))})"
        for part in list(node.find_all(exp.Cast, exp.Paren, exp.Collate))[::-1]:
            part.replace(part.this)
        return node.sql("tsql", identify=True)

    return write(sqlglot.parse_one(condition, read="postgres"))
