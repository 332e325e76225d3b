"""Makes a user's query see the warehouse as it stood at some time."""

from collections.abc import Collection, Iterator
from datetime import datetime

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError

from lakefall.compiler.lowering import Lowering
from lakefall.core.errors import UsageError
from lakefall.core.tables import Table

# The first and last position of some text, and what replaces it.
_Edit = tuple[int, int, str]


def as_of(tables: Collection[Table], sql: str, lowering: Lowering, time: datetime) -> str:
    """Read each history table, or its `_current` view, through its `_as_of` function.

    `tables` are those that the warehouse has, which the settings at hand may not know.
    """
    try:
        statements = [each for each in sqlglot.parse(sql, lowering.sqlglot_dialect) if each]
    except SqlglotError as error:
        raise UsageError("the query cannot be read, so it cannot be run as of a time") from error
    edits = [edit for each in statements for edit in _edits(tables, each, lowering, time)]
    for start, end, text in sorted(edits, reverse=True):
        sql = sql[:start] + text + sql[end + 1 :]
    return sql


def _edits(
    tables: Collection[Table], statement: exp.Expr, lowering: Lowering, time: datetime
) -> Iterator[_Edit]:
    reads = {f"{each.name}{end}".lower(): each for each in tables for end in ("", "_current")}
    for node in statement.find_all(exp.Table):
        if not (table := reads.get(f"{node.db}.{node.name}".lower())):
            continue
        if not table.keeps_versions:
            raise UsageError(
                f"{node.db}.{node.name} keeps no past; only scd2 and versioned entities and "
                "dimensions can be read as of a time"
            )
        function = lowering.quote(table.beside("as_of").name)
        alias = "" if node.alias else f" AS {lowering.quote(node.name)}"
        call = f"{function}('{time.isoformat()}'){alias}"
        yield node.this.meta["start"], node.this.meta["end"], call
    for column in statement.find_all(exp.Column):
        # The function goes by an alias, which takes no schema.
        if f"{column.db}.{column.table}".lower() in reads:
            yield column.parts[0].meta["start"], column.args["table"].meta["start"] - 1, ""
