"""Arithmetic and comparison, in Spark's SQL.

Spark gives a decimal product T-SQL's scale. It rounds a quotient, though, and at 38 digits it drops
decimals from a sum or a comparison, so those are worked out here.
"""

from typing import get_args

from lakefall.compiler.lowering import Forms
from lakefall.compiler.semantics.conversion import digits
from lakefall.compiler.semantics.operators import MIN_SCALE
from lakefall.compiler.semantics.types import INT_RANGES, is_money
from lakefall.compiler.tree import Value, known
from lakefall.compiler.tree.operations import Arithmetic, Comparison, Fn
from lakefall.core.columns import MAX_PRECISION
from lakefall.engines.spark.lowering.pieces import failing, let, repeating, within
from lakefall.engines.spark.spelling import sql_type

# From here on, a float has no fraction.
_WHOLE_FLOATS = f"{2**52}D"
_MOST_FLOAT_PLACES = 308


def _decimal(sql: str, whole: int, scale: int) -> str:
    return f"CAST({sql} AS DECIMAL({max(whole + scale, 1)},{scale}))"


def _shifted(sql: str, places: int, scale: int = 0) -> str:
    """The number times 10 to the power `places`. By its text, as a product may be rounded."""
    moved = f"CAST({sql} AS STRING) || 'E{places}'" if places else sql
    return _decimal(moved, MAX_PRECISION - scale, scale)


def _arithmetic(value: Value, args: list[str]) -> str:
    if value.kind != "decimal":
        sign = "div" if (value.op, value.kind) == ("/", "int") else value.op
        return f"({args[0]} {sign} {args[1]})"
    shapes = [digits(each) for each in value.args]
    whole, scale = map(max, *shapes)
    if value.op == "/":
        sql = _quotient(value, args)
    elif value.op in ("+", "-") and whole + scale >= MAX_PRECISION and scale > MIN_SCALE:
        sql = _shifted(f" {value.op} ".join(_shifted(arg, scale) for arg in args), -scale, scale)
    else:
        if value.op == "*" and all(is_money(each.type) for each in value.args):
            shapes[1] = (min(shapes[1][0], 14), 4)  # With one digit more, it is rounded twice.
        operands = (_decimal(arg, *shape) for arg, shape in zip(args, shapes, strict=True))
        sql = f" {value.op} ".join(operands)
    return f"CAST({sql} AS {sql_type(value.type)})"


def _quotient(value: Value, args: list[str]) -> str:
    """Takes the remainder off first, in whole numbers, so that there is nothing to round."""
    scale = value.type.scale
    places = max(scale + value.args[1].type.scale, value.args[0].type.scale)

    def cut(dividend: str, divisor: str) -> str:
        top, bottom = _shifted(dividend, places), _shifted(divisor, places - scale)
        return f"{_shifted(f'{top} - {top} % {bottom}', -scale, scale)} / {bottom}"

    return let(cut, dividend=args[0], divisor=args[1])


def _compared(values: tuple[Value, ...], args: list[str]) -> list[str]:
    """Exact numbers in one type, where Spark's choice of one would drop decimals."""
    if any(each.kind not in ("int", "decimal") for each in values):
        return args
    shapes = [digits(each) for each in values]
    scale = max(scale for _, scale in shapes)
    # Spark counts 20 digits in a BIGINT.
    wholes = (20 if each.kind == "int" else digits(each)[0] for each in values)
    if max(wholes) + scale <= MAX_PRECISION:
        return args
    return [_decimal(arg, MAX_PRECISION - scale, scale) for arg in args]


def _compare(value: Value, args: list[str]) -> str:
    return f" {value.op} ".join(_compared(value.args, args))


def _in(value: Value, args: list[str]) -> str:
    first, *options = _compared(value.args, args)
    return f"{first} IN ({', '.join(options)})"


def _whole_float(function: str, sql: str) -> str:
    """Spark's `floor` and `ceil` make a BIGINT of a float."""
    return let(
        lambda x: f"if(abs({x}) < {_WHOLE_FLOATS}, CAST({function}({x}) AS DOUBLE), {x})", real=sql
    )


def _to_whole(value: Value, args: list[str]) -> str:
    function = "floor" if value.op is Fn.FLOOR else "ceil"
    return _whole_float(function, args[0]) if value.kind == "float" else f"{function}({args[0]})"


def _to_places(value: Value, args: list[str]) -> str:
    """ROUND, or TRUNCATE."""
    places, is_cut = known(value.args[1], int) or 0, value.op is Fn.TRUNCATE
    if value.kind == "float":
        return let(lambda x: _float_to_places(x, places, is_cut), real=args[0])
    places = max(-MAX_PRECISION, min(places, value.type.scale))
    if is_cut:
        sql = let(lambda x: f"if({x} < 0, ceil({x}, {places}), floor({x}, {places}))", cut=args[0])
    else:
        sql = f"round({args[0]}, {places})"
    return f"CAST({sql} AS {sql_type(value.type)})"


def _float_to_places(x: str, places: int, is_cut: bool) -> str:
    """By its value in binary: Spark's own `round` would take 2.675e0 for a half."""
    places = max(-_MOST_FLOAT_PLACES, min(places, _MOST_FLOAT_PLACES))
    unit, (there, back) = f"1E{abs(places)}D", "*/" if places >= 0 else "/*"
    moved = f"({x} {there} {unit})"
    whole = f"({moved} - {moved} % 1D)" if is_cut else f"round({moved})"
    result = f"{whole} {back} {unit}"
    if places > 0 and not is_cut:  # The product itself may have been rounded to a half.
        result = f"if(abs({moved}) % 1D = 0.5D, double({with_places(x, str(places))}), {result})"
    return f"if(abs({moved}) < {_WHOLE_FLOATS}, {result}, {x})"


def with_places(x: str, places: str) -> str:
    """The text of a float. An exact half is nudged outwards, as Java would round it to even."""
    nudged = f"if(abs({x} * pow(2, {places} + 1)) % 2 = 1, {x} + {x} * pow(2, -52), {x})"
    return f"replace(format_number({nudged}, {places}), ',', '')"


def _narrowed(value: Value, args: list[str]) -> str:
    least, most = INT_RANGES[known(value.args[1], int) or 4]
    return let(lambda n: f"CASE WHEN {within(n, least, most)} THEN {n} END", whole=args[0])


# Spark's logarithms give NULL for what has none.
_LOGARITHM = "CASE WHEN {{0}} <= 0 THEN raise_error('Cannot take logarithm') ELSE {0}({{0}}) END"

NUMBER_FORMS: Forms = {
    **dict.fromkeys(get_args(Arithmetic), _arithmetic),
    **dict.fromkeys(get_args(Comparison), _compare),
    **dict.fromkeys((Fn.FLOOR, Fn.CEILING), _to_whole),
    **dict.fromkeys((Fn.ROUND, Fn.TRUNCATE), _to_places),
    "^": "({0} ^ {1})",
    "LOG10": repeating(_LOGARITHM.format("log10")),
    Fn.LN: repeating(_LOGARITHM.format("ln")),
    Fn.IN: _in,
    Fn.ANGLE: "atan2({0}, {1})",
    Fn.SINGLE: "CAST(CAST({0} AS FLOAT) AS DOUBLE)",
    Fn.NARROWED: _narrowed,
    Fn.INT32: "CAST({0} AS INT)",
    Fn.NOT_NEGATIVE: failing("{0} < 0", "A length is negative"),
    # To Spark, NaN is greater than infinity.
    Fn.FINITE: failing("abs({0}) >= double('inf')", "Division by zero or overflow"),
    Fn.DEEPER: "if({0} < {1}, {0} + 1, raise_error('Recursion exceeds its limit'))",
    Fn.RANDOM: "rand()",
}
