"""Makes a user's query see the warehouse as it stood at some time."""

from collections.abc import Collection
from datetime import datetime

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError

from lakefall.compiler.lowering import Lowering
from lakefall.core.errors import UsageError
from lakefall.core.tables import Table


def as_of(tables: Collection[Table], sql: str, lowering: Lowering, time: datetime) -> str:
    """Read each history table, or its `_current` view, through its `_as_of` function.

    `tables` are those that the warehouse has, which the settings at hand may not know.
    """
    try:
        statements = [each for each in sqlglot.parse(sql, lowering.sqlglot_dialect) if each]
    except SqlglotError as error:
        raise UsageError("the query cannot be read, so it cannot be run as of a time") from error
    by_name = {f"{each.name}{end}".lower(): each for each in tables for end in ("", "_current")}
    edits = []  # The first and last position of some text, and what replaces it.
    for node in (node for each in statements for node in each.walk()):
        if isinstance(node, exp.Column) and f"{node.db}.{node.table}".lower() in by_name:
            # The function goes by an alias, which takes no schema.
            edits.append((node.parts[0].meta["start"], node.args["table"].meta["start"] - 1, ""))
        if isinstance(node, exp.Table) and (table := by_name.get(f"{node.db}.{node.name}".lower())):
            if not table.keeps_versions:
                raise UsageError(
                    f"{node.db}.{node.name} keeps no past; only scd2 and versioned entities and "
                    "dimensions can be read as of a time"
                )
            function = lowering.quote(table.beside("as_of").name)
            alias = "" if node.alias else f" AS {lowering.quote(node.name)}"
            call = f"{function}('{time.isoformat()}'){alias}"
            edits.append((node.this.meta["start"], node.this.meta["end"], call))
    for start, end, text in sorted(edits, reverse=True):
        sql = sql[:start] + text + sql[end + 1 :]
    return sql
