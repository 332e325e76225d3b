"""Arithmetic, comparison and choice."""

import re
from collections.abc import Sequence

from lakefall.compiler.semantics.conversion import (
    TIMES,
    as_number,
    as_text,
    common_type,
    constant,
    convert,
    decimal_type,
    digits,
    literal,
    text_type,
    typed,
    unify,
)
from lakefall.compiler.tree import (
    AGGREGATES,
    CONDITION,
    FLOAT,
    NULL,
    SUBQUERIES,
    UNTYPED,
    Problem,
    Value,
    blocks,
)
from lakefall.core.columns import INT, MAX_PRECISION, TEXT, TIMESTAMP, ColumnType

MIN_SCALE = 6


def arithmetic(sign: str, left: Value, right: Value) -> Value:
    to = common_type((left, right))
    if NULL in (left, right):
        return NULL if to == UNTYPED else convert(NULL, to)
    if to.kind == "text" and sign == "+":
        return concatenate("join_text", (left, right))
    if to.kind in TIMES:
        if sign in "+-" and (left.type, right.type) == (TIMESTAMP, INT):
            days = right if sign == "+" else negate(right)
            return Value("date_add", TIMESTAMP, (small(days), left), "day")
        raise Problem(f"`{sign}` does not apply to dates; use DATEADD or DATEDIFF")
    if to.kind == "text":
        raise Problem(f"`{sign}` does not apply to text; use CAST")
    left, right = (as_number(convert(v, to) if v.kind == "text" else v) for v in (left, right))
    if to == FLOAT:
        if sign == "%":
            raise Problem("`%` does not apply to a float; CAST it to a decimal")
        value = Value(sign, FLOAT, (convert(left, FLOAT), convert(right, FLOAT)))
        return finite(value) if sign == "/" else value
    if to.kind != "decimal":
        operands = (typed(left) if right.op == "literal" else left, right)
        return Value("int/" if sign == "/" else sign, INT, operands)
    result = _decimal_result(sign, left, right)
    return Value("decimal/" if sign == "/" else "decimal", result, (left, right), sign)


def _decimal_result(sign: str, left: Value, right: Value) -> ColumnType:
    """SQL Server's rules for the precision and scale of a result."""
    (whole1, scale1), (whole2, scale2) = digits(left), digits(right)
    if sign == "%":
        return decimal_type(min(whole1, whole2), max(scale1, scale2))
    if sign in "+-":
        scale = decimal_type(max(whole1, whole2), max(scale1, scale2)).scale
        return ColumnType("decimal", min(max(whole1, whole2) + scale + 1, MAX_PRECISION), scale)
    if sign == "*":
        whole, scale = whole1 + whole2 + 1, scale1 + scale2
        if scale >= MAX_PRECISION and whole < 3:
            raise Problem("the product has too many decimals; CAST a factor to fewer")
    else:
        whole, scale = whole1 + scale2, max(MIN_SCALE, scale1 + whole2 + scale2 + 1)
    return decimal_type(min(whole, MAX_PRECISION - min(scale, MIN_SCALE)), scale)


def negate(value: Value) -> Value:
    value = as_number(value)
    if value.op == "literal" and value.detail is not None:
        # Unary minus would round a Decimal to 28 digits.
        return literal(value.detail.copy_negate() if value.kind == "decimal" else -value.detail)
    return Value("negate", value.type, (value,))


def bitwise(sign: str, left: Value, right: Value) -> Value:
    to, operands = unify((left, right))
    if to.kind not in ("int", "bool", "null"):
        raise Problem(f"`{sign}` applies to int and bool values only")
    return convert(Value(sign, INT, tuple(typed(as_number(each)) for each in operands)), to)


def finite(value: Value) -> Value:
    """T-SQL fails where other engines give infinity or NaN."""
    return Value("finite", FLOAT, (value,))


def small(value: Value) -> Value:
    """An argument that T-SQL takes as a 32-bit int."""
    value = convert(value, INT)
    return value if value.op == "literal" and value.detail else Value("small", INT, (value,))


def concatenate(op: str, parts: Sequence[Value], extra: int | None = 0) -> Value:
    texts = [as_text(part) for part in parts]
    sizes = [size for size in (extra, *(text.type.size for text in texts)) if size is not None]
    to = text_type(sum(sizes)) if len(sizes) > len(texts) else TEXT
    return Value(op, to, (widened(texts[0], to), *texts[1:]))


def widened(text: Value, result: ColumnType) -> Value:
    """T-SQL cuts a result at 4,000 characters unless an operand is unbounded."""
    return Value("cast", TEXT, (text,)) if result == TEXT != text.type else text


def collated(value: Value) -> Value:
    """Text that compares by code point, as columns do and literals do not."""
    if value.kind != "text" or _has_collation(value):
        return value
    return Value("collate", value.type, (value,))


def _has_collation(value: Value) -> bool:
    texts = (arg for arg in value.args if arg.kind == "text")
    return value.op in ("column", "collate") or any(map(_has_collation, texts))


def exact(value: Value) -> Value:
    """A stand-in that is equal and ordered on every engine just as the value should be."""
    if value.kind == "uuid":
        return collated(as_text(value))
    return Value("exact", value.type, (collated(value),)) if value.kind == "text" else value


def ordered(value: Value) -> Value:
    """The value in a form of which every engine finds the same least and greatest."""
    return as_number(value) if value.kind in ("bool", "null") else exact(typed(value))


def unordered(value: Value, to: ColumnType) -> Value:
    return Value("inexact", to, (value,)) if to.kind == "text" else convert(value, to)


def comparable(values: Sequence[Value]) -> tuple[Value, ...]:
    to = common_type(values)
    if to.kind in ("int", "decimal"):
        # Exact numbers compare as they are: a common type could round them.
        return tuple(v if v.kind in ("int", "decimal") else convert(v, to) for v in values)
    return tuple(convert(value, to) for value in values)


def compare(sign: str, left: Value, right: Value) -> Value:
    left, right = comparable((left, right))
    if sign == "=" and left.kind == "text":
        return Value("same_text", CONDITION, (collated(left), right))
    if left.kind == "uuid" and sign in ("=", "<>"):
        return Value(sign, CONDITION, (left, right))
    return Value(sign, CONDITION, (exact(left), exact(right)))


def logic(op: str, *args: Value) -> Value:
    return Value(op, CONDITION, args)


def is_in(value: Value, options: Sequence[Value]) -> Value:
    first, *rest = comparable((value, *options))
    if first.kind == "text":
        return logic("in", exact(first), *(Value("exact", each.type, (each,)) for each in rest))
    return logic("in", first, *rest)


def not_distinct(left: Value, right: Value) -> Value:
    both_null = logic("and", logic("is_null", left), logic("is_null", right))
    same = logic("or", compare("=", left, right), both_null)
    return compare("=", choose([(same, literal(1))], literal(0)), literal(1))


def like(value: Value, pattern: Value, escape: Value | None) -> Value:
    """Brackets list characters in a literal pattern only, where they also do the escaping."""
    pattern = _folded(pattern)
    pieces = (each.detail for each in pattern.walk() if (each.op, each.kind) == ("literal", "text"))
    if pattern.op != "literal" and any("[" in (piece or "") for piece in pieces):
        raise Problem("a LIKE pattern with `[` must be made of literals alone")
    if escape:
        mark = constant(escape, "text", "ESCAPE").detail
        if len(mark) != 1:
            raise Problem("ESCAPE must be one character")
        text = constant(pattern, "text", "a pattern with ESCAPE").detail
        pattern = literal(re.sub(f"{re.escape(mark)}(.)", _bracketed, text))
    return logic("like", collated(as_text(value)), as_text(pattern))


def _folded(text: Value) -> Value:
    """`+` and REPLICATE of literals, as one literal."""
    if text.op not in ("join_text", "repeat"):
        return text
    left, right = (_folded(arg) for arg in text.args)
    if any(each.op != "literal" or each.detail is None for each in (left, right)):
        return text
    if text.op == "repeat":
        return literal(left.detail * right.detail) if right.detail >= 0 else text
    return literal(left.detail + right.detail)


def _bracketed(escaped: re.Match[str]) -> str:
    return f"[{escaped[1]}]" if escaped[1] in "%_[" else escaped[1]


def choose(branches: Sequence[tuple[Value, Value]], otherwise: Value) -> Value:
    """A searched CASE."""
    to, results = unify([*(result for _, result in branches), otherwise])
    pairs = zip((condition for condition, _ in branches), results, strict=False)
    args = (*(each for pair in pairs for each in pair), results[-1])
    return NULL if to == UNTYPED else Value("case", to, args)


def sort_key(value: Value, *, descending: bool = False) -> Value:
    return Value("descending" if descending else "ascending", value.type, (exact(value),))


def varies(value: Value) -> bool:
    """T-SQL neither sorts nor groups by a constant."""
    return any(
        each.op in ("column", "over", "volatile", *AGGREGATES)
        or (each.op in SUBQUERIES and any(block.joins for block in blocks(each.detail)))
        for each in value.walk_all()
    )
