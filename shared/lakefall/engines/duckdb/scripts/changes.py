"""Reads SELECT, INSERT, UPDATE and DELETE, each as the SELECT of the rows that it is about."""

from sqlglot import exp

from lakefall.compiler.parsing.words import Span, Words
from lakefall.compiler.tree import BadSql
from lakefall.core.tables import Name
from lakefall.engines.duckdb.scripts.names import name_of, same_table
from lakefall.engines.duckdb.scripts.statements import (
    ROW,
    TARGET,
    Action,
    Delete,
    Evaluate,
    Insert,
    SelectInto,
    Update,
)

CHANGES = ("WITH", "SELECT", "INSERT", "UPDATE", "DELETE")
_COMPOUND = {"+": exp.Add, "-": exp.Sub, "*": exp.Mul, "/": exp.Div, "%": exp.Mod}
_LOCK_HINTS = ("HOLDLOCK", "PAGLOCK", "ROWLOCK", "SERIALIZABLE", "TABLOCK", "TABLOCKX", "UPDLOCK")


def read_change(words: Words) -> Action:
    ctes = words.until() if words.peek() == "WITH" else []
    if words.take("INSERT"):
        return _insert(words, ctes)
    if words.take("UPDATE"):
        return _update(words, ctes)
    if words.take("DELETE"):
        words.take("FROM")
        line, target = words.line, _target(words)
        select = words.parse(ctes, "SELECT 0", _from_and_where(words))
        return Delete(_aim(select, target, line), select)
    if words.peek() != "SELECT":
        words.unexpected()
    select = first = words.parse(ctes, words.until(select=True))
    while isinstance(first, exp.SetOperation):
        first = first.this
    if into := first.args.get("into"):
        named = isinstance(into.this.this, exp.Identifier) and not into.this.catalog
        if not named or into.this.alias or name_of(into.this).name.startswith("##"):
            words.refuse("INTO takes the name of a table in this database")
        return SelectInto(name_of(into.pop().this), select)
    return Evaluate(select)


def _target(words: Words) -> Name:
    """One connection has all of DuckDB to itself, so a hint about locks changes nothing."""
    table = words.table()
    if words.take("WITH", "("):
        while words.peek() in (*_LOCK_HINTS, ","):
            words.next()
        words.expect(")")
    return table


def _insert(words: Words, ctes: Span) -> Insert:
    words.take("INTO")
    table, columns = _target(words), None
    if words.peek(1) != "SELECT" and words.take("("):
        columns = [words.name()]
        while words.take(","):
            columns.append(words.name())
        words.expect(")")
        _check_once_each(words, columns)
    if columns is None and words.take("DEFAULT", "VALUES"):
        return Insert(table, [], words.parse("SELECT 0"))
    if words.take("VALUES"):
        return _values(words, ctes, table, columns)
    if words.peek() not in ("SELECT", "("):
        words.unexpected()
    return Insert(table, columns, words.parse(ctes, words.until(select=True)))


def _values(words: Words, ctes: Span, table: Name, columns: list[str] | None) -> Insert:
    """T-SQL gives the rows a common type, as UNION ALL does."""
    pieces: list[str | Span] = []
    patterns = set()
    while not pieces or words.take(","):
        words.expect("(")
        row = [words.until(",")]
        while words.take(","):
            row.append(words.until(","))
        words.expect(")")
        defaulted = frozenset(n for n, value in enumerate(row) if _is_default(value))
        patterns.add(defaulted)
        if len(patterns) > 1:
            words.refuse("DEFAULT must be in the same places in every row; use several INSERTs")
        given = [
            piece for value in row if not _is_default(value) for piece in (",", "(", value, ")")
        ]
        pieces += ["UNION ALL", "SELECT", *(given[1:] or ["0"])]
    return Insert(table, columns, words.parse(ctes, *pieces[1:]), defaulted)


def _is_default(value: Span) -> bool:
    return [word.key for word in value] == ["DEFAULT"]


def _update(words: Words, ctes: Span) -> Update:
    line, target = words.line, _target(words)
    words.expect("SET")
    columns: list[str] = []
    signs, values = [], list[str | Span]()
    while not columns or words.take(","):
        while words.peek(1) == ".":
            if words.peek(3) != "." and words.peek().strip('[]"') != target.name.upper():
                words.unexpected()
            words.name()
            words.expect(".")
        columns.append(words.name())
        signs.append(words.next().key if words.peek() in _COMPOUND else "")
        words.expect("=")
        if words.peek() == "DEFAULT":
            words.unexpected()
        values += [", (", words.until(",", "FROM", "WHERE"), ")"]
    _check_once_each(words, columns)
    select = words.parse(ctes, "SELECT 0", *values, _from_and_where(words))
    table = _aim(select, target, line)
    row, *outputs = select.expressions
    for column, sign, output in zip(columns, signs, outputs, strict=True):
        if sign:
            old = exp.column(column, row.table)
            output.replace(_COMPOUND[sign](this=old, expression=output.copy()))
    return Update(table, columns, select)


def _check_once_each(words: Words, columns: list[str]) -> None:
    if len({column.lower() for column in columns}) < len(columns):
        words.refuse("a column is given two values")


def _from_and_where(words: Words) -> Span:
    return words.until() if words.peek() in ("FROM", "WHERE") else []


def _aim(select: exp.Expr, target: Name, line: int) -> Name:
    """Makes the first output the `ROW` of the table that is to change, and gives that table."""
    clauses = [name for name, arg in select.args.items() if arg]
    if not {"with_", "expressions", "from_", "joins", "where"}.issuperset(clauses):
        raise BadSql("UPDATE and DELETE take no clause but FROM and WHERE", line)
    node = _find(select, target, line)
    if node is None:
        node = exp.table_(target.name, target.schema or None)
        node.this.meta["line"] = line
        if select.args.get("from_"):
            select.append("joins", exp.Join(this=node, kind="CROSS"))
        else:
            select.set("from_", exp.From(this=node))
    ctes = [cte.alias.lower() for cte in select.find_all(exp.CTE)]
    if not isinstance(node.this, exp.Identifier) or (
        not node.text("db") and node.name.lower() in ctes
    ):
        raise BadSql("UPDATE and DELETE change a table, not a CTE or a subquery", line)
    table = name_of(node)
    node.meta[TARGET] = True
    select.expressions[0].replace(exp.column(ROW, node.alias or table.name))
    return table


def _find(select: exp.Expr, target: Name, line: int) -> exp.Expr | None:
    """The entry of FROM that the target means: by its alias, or else by its table."""
    entries = select.find_all(exp.Table, exp.Subquery, exp.Lateral)
    own = [each for each in entries if each.parent_select is select]
    for each in own:
        if not target.schema and each.alias.lower() == target.name.lower():
            return each
    same = [t for t in own if isinstance(t, exp.Table) and same_table(name_of(t), target)]
    found = [each for each in same if not each.alias] or same
    if len(found) > 1:
        raise BadSql(f"{target.name!r} is in FROM twice; name the alias to change", line)
    return found[0] if found else None
