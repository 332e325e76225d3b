"""The database objects behind one table, as the statements that make them."""

from lakefall.core.columns import INT
from lakefall.core.tables import Table
from lakefall.db.dialect import Dialect
from lakefall.tables.render import Fragments, render

_MERGES = {"scd1": "merge_latest", "append": "merge_append"}


def create_table(dialect: Dialect, table: Table) -> list[str]:
    statements = [render("table", dialect, table)]
    if table.keyed:
        name = dialect.text(str(table.name))
        statements.append(
            f"INSERT INTO lakefall.counters (name, last_sk) SELECT {name}, 0\n"
            f"WHERE NOT EXISTS (SELECT 1 FROM lakefall.counters WHERE name = {name});"
        )
    return statements


def merge_code(dialect: Dialect, table: Table) -> list[str]:
    """The stage that observations are put in, and the procedures that merge them."""
    lookup = (*table.key, "_time") if table.keyed else ("_asset_id",)
    body = render(_MERGES.get(table.history or "", "merge_versions"), dialect, table)
    code = [
        *dialect.create_work(table.work("stage"), table.stage_columns, lookup),
        *dialect.create_procedure(table.work("merge"), {"whole": INT}, body),
    ]
    if table.has_shortcut:
        shortcut = render("merge_next", dialect, table)
        code += dialect.create_procedure(table.work("merge_next"), {}, shortcut)
    return code


def create_views(dialect: Dialect, table: Table) -> list[str]:
    if not table.keeps_versions:
        return []
    f = Fragments(dialect, table)
    select = f"SELECT {f.listed(table.all_columns, 't')}\nFROM {f.name} AS t\nWHERE "
    current = dialect.table(table.beside("current"))
    as_of = select + f.in_force("t", dialect.argument("time"))
    return [
        f"CREATE VIEW {current} AS\n{select}t.{f.is_current} = 1;",
        *dialect.create_function(table.beside("as_of"), "time", as_of),
    ]


def drop_views(dialect: Dialect, table: Table) -> list[str]:
    if table.kind == "view":
        return [f"DROP VIEW IF EXISTS {dialect.table(table.name)};"]
    if not table.keeps_versions:
        return []
    return [
        f"DROP VIEW IF EXISTS {dialect.table(table.beside('current'))};",
        dialect.drop_function(table.beside("as_of")),
    ]
