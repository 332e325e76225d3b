"""CAST and CONVERT, and T-SQL's names for types."""

from sqlglot import exp

from lakefall.compiler.parsing.parse import shown
from lakefall.compiler.semantics.conversion import (
    as_text,
    constant,
    convert,
    fit,
    literal,
    text_type,
)
from lakefall.compiler.semantics.dates import styled
from lakefall.compiler.semantics.functions import take
from lakefall.compiler.semantics.operators import arithmetic, choose, compare
from lakefall.compiler.tree import FLOAT, NULL, UUID, BadSql, Call, Value
from lakefall.compiler.tree.operations import Fn
from lakefall.core.columns import BOOL, DATE, INT, TEXT, TIMESTAMP, ColumnType, parse_type

_TYPES = {
    **dict.fromkeys(("BIGINT", "INT", "SMALLINT", "TINYINT", "UTINYINT"), INT),
    **dict.fromkeys(("FLOAT", "DOUBLE"), FLOAT),
    **dict.fromkeys(("BIT", "BOOLEAN"), BOOL),
    **dict.fromkeys(("DATETIME", "DATETIME2"), TIMESTAMP),
    "DATE": DATE,
    "UUID": UUID,
    "TEXT": TEXT,
    "MONEY": ColumnType("decimal", 19, 4),
    "SMALLMONEY": ColumnType("decimal", 10, 4),
}
_PADDED = ("CHAR", "NCHAR")
_DEFAULT_LENGTH = "30"


def cast(value: Value, node: exp.Expr, style: Value | None, *, safe: bool) -> Value:
    name = node.this.name if isinstance(node.this, exp.DType) else ""
    sizes = [each.name for each in node.expressions]
    to = _type(name, sizes)
    if to is None:
        raise BadSql(f"the type {shown(node)} is not supported; for a timestamp, use datetime2")
    number = constant(style, int, "the style") if style else 0
    result = styled(value, to, number, safe=safe) if number else convert(value, to, safe=safe)
    if name == "DATETIME2" and sizes and sizes[0] in "012345":
        return Call(Fn.ROUND_TIME, TIMESTAMP, (result, literal(int(sizes[0]))))
    if to.kind != "text" or to.size is None or to.holds(result.type):
        sized = fit(result, to, "")
    elif value.kind in ("text", "date", "timestamp"):
        sized = take(Fn.LEFT, result, literal(to.size))
    elif safe:
        fits = compare("<=", Call(Fn.LENGTH, INT, (result,)), literal(to.size))
        sized = choose([(fits, take(Fn.LEFT, result, literal(to.size)))], NULL)
    else:
        sized = fit(result, to, f"a {value.kind} cast to text")
    if name in _PADDED and to.size:
        padded = arithmetic("+", as_text(sized), literal(" " * to.size))
        return take(Fn.LEFT, padded, literal(to.size))
    return sized


def _type(name: str, sizes: list[str]) -> ColumnType | None:
    if name in ("VARCHAR", "NVARCHAR", *_PADDED):
        size = sizes[0] if sizes else _DEFAULT_LENGTH
        return ColumnType("text", int(size)) if size.isdigit() and int(size) else text_type(None)
    if name == "DECIMAL":
        try:
            return parse_type(f"decimal({','.join(sizes) or 18})")
        except ValueError as error:
            raise BadSql(str(error)) from error
    return _TYPES.get(name)
