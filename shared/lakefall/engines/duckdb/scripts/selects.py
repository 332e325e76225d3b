"""Gives a script's SELECT to the model compiler, over the warehouse's tables or unknown ones."""

import re
from dataclasses import dataclass, field

from sqlglot import exp

from lakefall.compiler.bound import Read
from lakefall.compiler.lowering.writer import write_query
from lakefall.compiler.parsing.queries import UNREADABLE, read_query
from lakefall.compiler.parsing.scope import Context, Opened, Scope
from lakefall.compiler.tree import BadSql, Query
from lakefall.core.columns import INT, Column
from lakefall.core.tables import Name
from lakefall.engines.duckdb.scripts.catalog import ScriptCatalog
from lakefall.engines.duckdb.scripts.comparing import AsTSql, ReadTables
from lakefall.engines.duckdb.scripts.names import name_of, text_of
from lakefall.engines.duckdb.scripts.statements import ROW, TARGET
from lakefall.lake.workbench import quote
from lakefall.lake.workbench.lowering import LOWERING

_SYSTEM_SCHEMAS = ("sys", "information_schema")
# The kinds that OBJECT_ID takes, and whether each is a view.
_OBJECT_KINDS = {"U": False, "V": True, None: None}
_PART = r"\w+|\[[^\]#]+\]"
_OBJECT_NAME = re.compile(
    rf"(?i)tempdb\.(dbo)?\.(?P<temporary>#\w+)|((?P<schema>{_PART})\.)?(?P<name>{_PART})"
)


@dataclass
class SelectCompiler:
    """For one statement. Without a `catalog`, it finds only the mistakes that need no table."""

    catalog: ScriptCatalog | None
    problems: list[tuple[int, str]] = field(default_factory=list)
    tables: ReadTables = field(default_factory=dict)
    _names: dict[str, Name] = field(default_factory=dict)

    def check(self, select: exp.Expr) -> Query:
        """Adds to `problems`."""
        context = Context(None, self._open, read_query)
        query: Query = UNREADABLE
        # The compiler is lenient about unknown columns once it has reported their table.
        unknown = [] if self.catalog else [(0, "the tables are unknown")]
        context.problems += unknown
        with context.reporting(select):
            query = read_query(self._prepared(select, context), Scope(context))
        for line, message in context.problems[len(unknown) :]:
            self.problems.append((line, message.replace(" in a model", "")))
        return query

    def read(self, select: exp.Expr) -> Query:
        query = self.check(select)
        if self.problems:
            line, message = min(self.problems)
            raise BadSql(message, line)
        return query

    def write(self, query: Query) -> str:
        select = write_query(AsTSql(self.tables).query(query), LOWERING, self._source)
        return f"{select.ctes}\n{select.body}"

    def _prepared(self, select: exp.Expr, context: Context) -> exp.Expr:
        select = select.copy()
        for identifier in select.find_all(exp.Identifier):
            identifier.args = {"this": text_of(identifier)}
        for table in select.find_all(exp.Table):
            if isinstance(table.this, exp.Identifier):
                name = name_of(table)
                if table.meta.get(TARGET):
                    table.set("db", exp.to_identifier(TARGET))
                self._names[".".join(part.name for part in table.parts)] = name
        for test in list(select.find_all(exp.Is)):
            call = test.this.unnest()
            if isinstance(call, exp.Anonymous) and call.name.upper() == "OBJECT_ID":
                exists = False
                with context.reporting(call):
                    exists = self._exists(*_object_of(call))
                call.replace(exp.Literal.number(1) if exists else exp.Null())
        return select

    def _exists(self, name: Name, as_view: bool | None) -> bool:
        located = self.catalog.locate(name) if self.catalog else None
        return located is not None and as_view in (None, located[1])

    def _open(self, dotted: str) -> Opened:
        name = self._names[dotted]
        if name.schema.lower() in _SYSTEM_SCHEMAS:
            raise BadSql(f"{dotted} is not supported; test `OBJECT_ID('schema.name') IS NULL`")
        if name.name.startswith("##"):
            raise BadSql(f"{dotted} is not supported; use a #table")
        if self.catalog is None:
            return (), None
        read = Read(TARGET if dotted.startswith(f"{TARGET}.") else name.schema, name.name)
        found = self.tables[read] = self.catalog.find(name)
        columns = tuple(each.column for each in found.columns)
        return ((*columns, Column(ROW, INT)) if read.pipeline == TARGET else columns), read

    def _source(self, read: Read) -> str:
        found = self.tables[read]
        outputs = [column.reading for column in found.columns]
        if read.pipeline == TARGET:
            outputs.append(f"rowid AS {quote(ROW)}")
        return f"(SELECT {', '.join(outputs)} FROM {found.sql})"


def _object_of(call: exp.Anonymous) -> tuple[Name, bool | None]:
    """The table that OBJECT_ID asks for, and whether as a view, if it says."""
    texts = [e.name for e in call.expressions if e.is_string or isinstance(e, exp.National)]
    if len(texts) == len(call.expressions) and len(texts) in (1, 2):
        found = _OBJECT_NAME.fullmatch(texts[0])
        kind = texts[1].strip().upper() if texts[1:] else None
        if found and kind in _OBJECT_KINDS:
            schema, name = (found["schema"] or ""), found["name"] or found["temporary"]
            return Name(schema.strip("[]"), name.strip("[]")), _OBJECT_KINDS[kind]
    raise BadSql("OBJECT_ID takes 'schema.name' or 'tempdb..#name', and then 'U' or 'V'")
