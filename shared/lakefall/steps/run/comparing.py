"""Compares a table with the rows that it had earlier in the same transaction."""

from lakefall.core.tables import Table
from lakefall.db.port import page
from lakefall.tables.engine import Engine
from lakefall.tables.render import render

ROWS_NAMED = 10


def keep_rows(engine: Engine, table: Table) -> None:
    dialect = engine.dialect
    engine.execute(dialect.select_into(_copy(table), f"SELECT * FROM {dialect.table(table.name)}"))


def differing_rows(engine: Engine, table: Table) -> list[str]:
    """A line for each of the first rows that it had too many or too few of. There is one more
    than `ROWS_NAMED` if that is not all."""
    # An scd1 row may name any loaded file that delivered its values.
    loose = table.system("_asset_id") if table.history == "scd1" else None
    columns = [column for column in table.all_columns if column.name != loose]
    dialect = engine.dialect
    select = render("compare", dialect, table, columns=columns, before=_copy(table))
    order = ", ".join(map(dialect.quote, table.key or [columns[0].name]))
    rows = engine.execute(f"{select} ORDER BY {order}, 1 DESC {page(ROWS_NAMED + 1, 0)}")
    engine.execute(f"DROP TABLE {dialect.temp(_copy(table))}")
    return [
        f"{table.name} {'should not have' if surplus > 0 else 'lacks'} the row: "
        + ", ".join(f"{column.name}={value}" for column, value in zip(columns, values, strict=True))
        for surplus, *values in rows
    ]


def _copy(table: Table) -> str:
    return f"before_{table.position}"
