"""What a user added to a table in DuckDB. Lakefall makes no index or constraint there itself."""

from collections.abc import Sequence

from lakefall.db.port import Database
from lakefall.engines.duckdb.dialect import DUCKDB
from lakefall.tables.additions import Carried, Remade

_HERE = "database_name = current_database()"
_ADDITIONS = f"""\
SELECT schema_name, table_name, 'column', column_name, column_default
FROM duckdb_columns() WHERE {_HERE}
UNION ALL
SELECT schema_name, table_name, 'index', index_name, sql FROM duckdb_indexes() WHERE {_HERE}
UNION ALL
SELECT schema_name, table_name, 'constraint', constraint_text, NULL
FROM duckdb_constraints() WHERE {_HERE} AND constraint_type <> 'NOT NULL'"""


def put_back(database: Database, objects: Sequence[Remade]) -> list[tuple[Remade, Carried]]:
    by_name = {str(each.old).lower(): (each, Carried()) for each in objects}
    for schema, table, kind, name, sql in database.execute(_ADDITIONS):
        if not (pair := by_name.get(f"{schema}.{table}".lower())):
            continue
        remade, carried = pair
        if kind == "index":
            _index(remade, name, sql, carried)
        elif kind == "constraint":
            carried.lost.append(f"the constraint {name}")
        elif remade.is_added(name):
            carried.lost.append(f"the column {name}")
        elif sql:
            carried.lost.append(f"the default of {name}")
    return list(by_name.values())


def _index(remade: Remade, name: str, sql: str, carried: Carried) -> None:
    import sqlglot
    from sqlglot import exp

    if remade.kind != "TABLE":
        carried.lost.append(f"the index {name}, which a view cannot have")
        return
    statement = sqlglot.parse_one(sql, read="duckdb")
    for column in list(statement.find_all(exp.Column)):
        if not (successor := remade.new_name(column.name)):
            carried.lost.append(f"the index {name}, whose column {column.name} goes")
            return
        column.replace(exp.column(successor, quoted=True))
    statement.this.set("table", exp.to_table(DUCKDB.table(remade.new), dialect="duckdb"))
    carried.statements.append(statement.sql("duckdb") + ";")
