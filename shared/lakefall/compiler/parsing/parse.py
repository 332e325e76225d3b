"""Parses T-SQL, leaving every function call as the user wrote it."""

import re
from typing import Any, ClassVar

from sqlglot import exp
from sqlglot.dialects.tsql import TSQL
from sqlglot.errors import ErrorLevel, ParseError, TokenError
from sqlglot.parsers.tsql import TSQLParser
from sqlglot.tokenizer_core import Token, TokenType

from lakefall.compiler.tree import BadSql

_DIALECT = TSQL()
# sqlglot takes these for keywords, but T-SQL lets a column or table have them as its name.
_NAMES = re.compile(
    "ANTI|ASOF|CUBE|DESCRIBE|GLOB|INTERVAL|LATERAL|LIMIT|LOCK|OFFSET|OUTPUT|OVERLAPS|QUALIFY|"
    "REGEXP|RETURNING|ROLLUP|SEMI|USING|WINDOW|XOR",
    re.IGNORECASE,
)


class UnsupportedClause(BadSql):
    """A clause that is refused. The `Context` that reports it adds where: "in a model"."""


class _Parser(TSQLParser):
    """sqlglot would rewrite calls into its own terms, which loses some of T-SQL's meaning."""

    FUNCTIONS: ClassVar[dict[str, Any]] = {}
    FUNCTION_PARSERS: ClassVar[dict[str, Any]] = {
        name: TSQLParser.FUNCTION_PARSERS[name]
        for name in ("CAST", "TRY_CAST", "CONVERT", "TRY_CONVERT")
    } | {"TRIM": lambda self: self._parse_trim_call()}
    # In T-SQL, `&`, `|` and `^` bind as tightly as `+`.
    TERM: ClassVar[dict[TokenType, Any]] = {**TSQLParser.TERM, **TSQLParser.BITWISE}

    def _parse_trim_call(self) -> exp.Expr:
        """`TRIM(characters FROM text)` becomes `TRIM(text, characters)`."""
        args = [self._parse_bitwise()]
        if self._match(TokenType.FROM):
            args.insert(0, self._parse_bitwise())
        if None in args:
            self.raise_error("Expected a value")
        return exp.Anonymous(this="TRIM", expressions=args)

    def _warn_unsupported(self) -> None:
        self.raise_error("Expected a SELECT")


def tokenize(sql: str, tokenizer: type[TSQL.Tokenizer] = TSQL.Tokenizer) -> list[Token]:
    try:
        return tokenizer(dialect=_DIALECT).tokenize(sql)
    except TokenError as error:
        line = sql.count("\n", 0, error.end or len(sql.rstrip())) + 1
        raise BadSql("a quote, bracket or comment is not closed", line) from error


def _tokens(sql: str) -> list[Token]:
    if "\0" in sql:
        raise BadSql("holds a NUL character; save it as UTF-8", 1)
    tokens = tokenize(sql)
    kinds = [None, *(token.token_type for token in tokens), None]
    for before, token, after in zip(kinds, tokens, kinds[2:], strict=False):
        # As in `WITH ROLLUP`, `CUBE (a)` and `OFFSET 5`.
        is_clause = before == TokenType.WITH or after in (TokenType.L_PAREN, TokenType.NUMBER)
        if _NAMES.fullmatch(sql, token.start, token.end + 1) and not is_clause:
            token.token_type = TokenType.VAR
    return tokens


def parse(sql: str) -> exp.Expr:
    """The one statement or expression in `sql`."""
    # Editors for SQL Server end a script with GO.
    sql = re.sub(r"(?im)^\s*GO\s*\Z", "", sql)
    tokens = _tokens(sql)
    if tokens and tokens[0].token_type in _DIALECT.tokenizer_class.COMMANDS - {TokenType.END}:
        raise BadSql("expected one SELECT", tokens[0].line)
    try:
        statements = _Parser(dialect=_DIALECT).parse(tokens, sql)
    except ParseError as error:
        found = error.errors[0] if error.errors else {}
        message = f"not valid T-SQL near {found.get('highlight') or sql[-20:]!r}"
        raise BadSql(message, found.get("line") or 1) from error
    kept = [each for each in statements if each and not isinstance(each, exp.Semicolon)]
    if not kept:
        raise BadSql("is empty", 1)
    if len(kept) > 1:
        raise BadSql("holds more than one statement", line_of(kept[1]))
    return kept[0]


def line_of(node: exp.Expr) -> int:
    """The line of the first name or literal in or around the node, as only those have one."""
    lines = [each.meta["line"] for each in node.walk() if "line" in each.meta]
    return min(lines) if lines else line_of(node.parent) if node.parent else 1


def excerpt(node: exp.Expr) -> str:
    """The start of a piece of SQL, for a message."""
    text = node.sql(dialect=_DIALECT, comments=False, unsupported_level=ErrorLevel.IGNORE).strip()
    return f"`{text[:60]}...`" if len(text) > 60 else f"`{text}`"


def refuse_others(node: exp.Expr, *handled: str) -> None:
    """Refuse any clause of the node but those handled, so that none is silently ignored."""
    for name, arg in node.args.items():
        if arg and name not in handled:
            first = arg[0] if isinstance(arg, list) else arg
            what = excerpt(first) if isinstance(first, exp.Expr) else name.strip("_").upper()
            where = first if isinstance(first, exp.Expr) else node
            raise UnsupportedClause(f"{what} is not supported", line_of(where))
