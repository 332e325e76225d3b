"""Runs a user's query, in Spark SQL, on the tables, their views and the ledger."""

from collections.abc import Iterator, Sequence

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError

from lakefall.compiler.references import Edit, Reference, edited, find_references
from lakefall.core.errors import UsageError, WarehouseError
from lakefall.db.port import Database, Result
from lakefall.engines.spark.connection import Connection, Field, explained, no_rows
from lakefall.engines.spark.contents import Contents
from lakefall.engines.spark.dialect import TEMPORARY
from lakefall.engines.spark.running import Query, Runner
from lakefall.engines.spark.spelling import quote
from lakefall.engines.spark.words import unquoted, with_arguments, words_of
from lakefall.settings.document import suggest

_LEDGER = "lakefall"


def run_query(runner: Runner, ledger: Database, sql: str) -> Result:
    sql = "".join(quote(unquoted(w)) if w[0] == '"' and w[1:] else w for w in words_of(sql))
    _require_select(sql := sql.strip().removesuffix(";"))
    found = find_references(sql, "spark")
    tables = [each for each in found.tables if each.name.schema or not each.call_end]
    try:
        edits = [edit for each in tables for edit in _edits(runner, ledger, sql, each)]
        sql = edited(sql, [*edits, *(edit for _, edit in found.qualifiers)])
        return runner.connection.query(Query(runner, _with_bits(runner, sql, tables), {}).text())
    except WarehouseError as error:
        raise UsageError(str(error)) from error


def _require_select(sql: str) -> None:
    try:
        statements = [each for each in sqlglot.parse(sql, "spark") if each]
    except SqlglotError as error:
        raise UsageError(f"cannot read the query: {str(error).splitlines()[0]}") from error
    if len(statements) != 1 or not isinstance(statements[0], exp.Query):
        raise UsageError("query is read-only: it takes one SELECT")


def _edits(runner: Runner, ledger: Database, sql: str, found: Reference) -> Iterator[Edit]:
    """Makes a reference one that `Query` knows, under the alias that the user may have used."""
    name, end = str(found.name).lower().removeprefix("."), found.call_end or found.end
    if "." not in name and not name.startswith(TEMPORARY):
        name = f"dbo.{name}"  # Where a script's table is, if it was given no schema.
    alias = "" if found.has_alias else f" AS {quote(found.name.name)}"
    if found.name.schema.lower() == _LEDGER:
        table = _copied(runner.connection, ledger, found.name.name)
    elif (source := runner.source(name)) is None:
        known = (n for n in (*runner.tables.records, *runner.tables.views) if runner.source(n))
        raise UsageError(f"there is no table or view {name}; {suggest(name, known)}")
    elif found.call_end and isinstance(source, str):
        time = f"CAST({sql[found.end : end]} AS TIMESTAMP)"
        table = f"({with_arguments(source, {'time': time})})"
    else:
        table = quote(name)
    yield Edit(found.start, end, table + ("" if name.startswith(TEMPORARY) else alias))


def _copied(connection: Connection, ledger: Database, name: str) -> str:
    """Sends one of the ledger's tables or views to Spark, and returns the SQL that reads it."""
    import pyarrow

    found = ledger.query(f"SELECT * FROM {_LEDGER}.{ledger.dialect.quote(name)}")
    if not found.rows:  # The columns take their types from their values.
        return f"({no_rows([Field(column, 'void') for column in found.columns])})"
    columns = [pyarrow.array([row[n] for row in found.rows]) for n in range(len(found.columns))]
    view = quote(f"{_LEDGER}_{name}")
    with explained():
        rows = connection.session.createDataFrame(pyarrow.table(columns, names=found.columns))
        rows.createOrReplaceTempView(view)
    return view


def _with_bits(runner: Runner, sql: str, tables: Sequence[Reference]) -> str:
    """Lets a boolean column be compared with 1 or 0, as on the other engines."""
    names = (str(each.name).lower().removesuffix("_current") for each in tables)
    sources = (runner.source(name.removesuffix("_as_of")) for name in names)
    fields = (field for each in sources if isinstance(each, Contents) for field in each.fields)
    booleans = {"_is_current", *(f.name.lower() for f in fields if f.type == "boolean")}
    words = list(words_of(sql))
    places = [place for place, word in enumerate(words) if not word.isspace()]
    for column, sign, value in zip(places, places[1:], places[2:], strict=False):
        is_boolean = unquoted(words[column]).lower() in booleans
        if is_boolean and words[sign] == "=" and words[value] in ("0", "1"):
            words[value] = str(words[value] == "1")
    return "".join(words)
