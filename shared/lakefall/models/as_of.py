"""Makes a user's query see the warehouse as it stood at some time."""

from collections.abc import Iterator
from datetime import datetime

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError

from lakefall.errors import UsageError
from lakefall.models import catalog
from lakefall.models.bound import Read
from lakefall.models.spelling.writer import SPELLINGS
from lakefall.settings.project import Project

# The first and last position of some text, and what replaces it.
_Edit = tuple[int, int, str]


def as_of(project: Project, sql: str, dialect: str, time: datetime) -> str:
    """Read each history table, or its `_current` view, through its `_as_of` function."""
    try:
        statements = [each for each in sqlglot.parse(sql, dialect) if each]
    except SqlglotError as error:
        raise UsageError("the query cannot be read, so it cannot be run as of a time") from error
    edits = [edit for each in statements for edit in _edits(project, each, dialect, time)]
    for start, end, text in sorted(edits, reverse=True):
        sql = sql[:start] + text + sql[end + 1 :]
    return sql


def _names(project: Project) -> Iterator[tuple[Read, str, str]]:
    """Each table's schema and name, after the name that it keeps until a rename is applied."""
    for read in catalog.tables(project):
        if was := catalog.settings_of(project, read).renamed_from:
            schema, _ = catalog.table_name(project, read)
            yield read, schema, project.pipelines[read.pipeline].table_prefix + was
    for read in catalog.tables(project):
        yield read, *catalog.table_name(project, read)


def _edits(project: Project, statement: exp.Expr, dialect: str, time: datetime) -> Iterator[_Edit]:
    quote = SPELLINGS[dialect].quote
    reads = {
        f"{schema}.{table}{suffix}".lower(): (read, table)
        for read, schema, table in _names(project)
        for suffix in ("", "_current")
    }
    for node in statement.find_all(exp.Table):
        if not (found := reads.get(f"{node.db}.{node.name}".lower())):
            continue
        read, table = found
        if not catalog.keeps_past(catalog.settings_of(project, read)):
            raise UsageError(
                f"{node.db}.{node.name} keeps no past; only scd2 and versioned entities and "
                "dimensions can be read as of a time"
            )
        function = quote(f"{table}_as_of")
        alias = "" if node.alias else f" AS {quote(node.name)}"
        call = f"{function}('{time.isoformat()}'){alias}"
        yield node.this.meta["start"], node.this.meta["end"], call
    for column in statement.find_all(exp.Column):
        # The function goes by an alias, which takes no schema.
        if f"{column.db}.{column.table}".lower() in reads:
            yield column.parts[0].meta["start"], column.args["table"].meta["start"] - 1, ""
