"""Casts, and numbers to and from text, in Spark's SQL."""

from lakefall.compiler.lowering import Forms
from lakefall.compiler.semantics.conversion import TEMPORAL
from lakefall.compiler.semantics.text_patterns import READABLE
from lakefall.compiler.tree import Value, known
from lakefall.compiler.tree.operations import Fn
from lakefall.engines.spark.lowering.numbers import with_places
from lakefall.engines.spark.lowering.pieces import (
    error,
    let,
    matches,
    or_fail,
    replaced,
    type_name,
    within,
)
from lakefall.engines.spark.lowering.times import from_timestamp, read_time

# The decimals of a float's mantissa, in each of CONVERT's styles that always has an exponent.
_STYLE_PLACES = {1: 7, 2: 15, 3: 16}
_SMALLEST_POWER = -1074


def _cast(value: Value, args: list[str]) -> str:
    source, sql = value.args[0].kind, args[0]
    if source == "time" != value.kind:
        sql = f"'1900-01-01 ' || {sql}"
    if value.kind == "time" != source:
        return from_timestamp(sql, value.type)
    cast = f"CAST({sql} AS {type_name(value.type)})"
    return f"TRY_{cast}" if value.op is Fn.TRY_CAST else cast


def _widen(value: Value, args: list[str]) -> str:
    """Spark's arithmetic goes by its operands' types, so each must be the tree's."""
    is_same = type_name(value.type) == type_name(value.args[0].type)
    return args[0] if is_same else _cast(value, args)


def _tidied(text: str, kind: str) -> str:
    """T-SQL reads a lone sign as 0, a space after one, 1d3 as 1e3, and more after a uuid."""
    text = f"trim({text})"
    if kind == "uuid":
        return f"lower(left({replaced(text, r'^[{](.{36})[}]', '$1')}, 36))"
    if kind == "float":
        return replaced(f"translate({text}, 'dDE', 'eee')", r"^\z", "0")
    text = replaced(text, "^([+-]) +", "$1")
    return text if kind == "decimal" else replaced(text, r"^[+-]?\z", "0")


def _parse(value: Value, args: list[str]) -> str:
    if value.kind in TEMPORAL:
        return read_time(value, args)

    def read(text: str) -> str:
        tidied = _tidied(text, value.kind)
        readable = matches(tidied, READABLE[value.kind])
        result = f"TRY_CAST({tidied} AS {type_name(value.type)})"
        if value.kind == "bool":
            result = f"regexp_like({tidied}, '[1-9tT]')"
        elif value.kind == "float":
            readable += f" AND abs({result}) < double('inf')"
        is_strict = value.op is Fn.PARSE
        if is_strict and value.kind in ("int", "decimal"):
            result = f"coalesce({result}, {error('Arithmetic overflow')})"
        sql = f"CASE WHEN {readable} THEN {result} END"
        return or_fail(sql, text, f"Cannot convert text to {value.type}") if is_strict else sql

    return let(read, text=args[0])


def _to_text(value: Value, args: list[str]) -> str:
    return f"upper({args[0]})" if value.args[0].kind == "uuid" else f"CAST({args[0]} AS STRING)"


def _float_text(value: Value, args: list[str]) -> str:
    places = _STYLE_PLACES.get(known(value.args[1], int) or 0)
    if places is None:
        return let(_six_digits, written=f"format_number({args[0]}, '0.#####E0')")
    pattern = f"'0.{'0' * places}E0'"
    if places < 15:
        return let(_with_exponent, written=f"format_number({args[0]}, {pattern})")
    return let(lambda x: _exactly(x, pattern), real=args[0])


def _exponent(written: str) -> str:
    return f"CAST(substring_index({written}, 'E', -1) AS INT)"


def _with_exponent(written: str, more: str = "0") -> str:
    """1.5E3 as 1.5e+003."""
    exponent = f"format_string('e%+04d', {_exponent(written)} + {more})"
    return f"(substring_index({written}, 'E', 1) || {exponent})"


def _six_digits(written: str) -> str:
    plain = replaced(f"CAST(CAST({written} AS DECIMAL(16,10)) AS STRING)", r"\.?0*\z", "")
    return f"if({within(_exponent(written), -4, 5)}, {plain}, {_with_exponent(written)})"


def _exactly(x: str, pattern: str) -> str:
    """Java writes only the digits that tell a float from its neighbours, and zeros after those.

    A float is a whole number times a power of 2, and dividing by 2 is multiplying by 5 and moving
    the point. This multiplies that out, ten factors at a time, and keeps the first 30 digits.
    """
    power = f"greatest(CAST(floor(log2(abs({x}))) AS INT) - 53, {_SMALLEST_POWER})"

    def written(power: str) -> str:
        whole = f"CAST(CAST(abs({x}) / pow(2, {power}) AS BIGINT) AS STRING)"
        factor = f"CAST(pow(if({power} < 0, 5, 2), least(_left_, 10)) AS DECIMAL(7,0))"
        product = f"CAST(CAST(left(_all_, 30) AS DECIMAL(30,0)) * {factor} AS STRING)"
        step = f"(_all_, _left_) -> {product} || repeat('0', length(_all_) - 30)"
        share = f"CAST(if({x} < 0, '-.', '.') || left(_all_, 30) AS DECIMAL(30,30))"
        shift = f"if({x} = 0, 0, length(_all_) + least({power}, 0))"
        finish = f"_all_ -> {_with_exponent(f'format_number({share}, {pattern})', shift)}"
        return f"aggregate(sequence(abs({power}), 0, -10), {whole}, {step}, {finish})"

    return let(written, power=power)


def _fixed_text(value: Value, args: list[str]) -> str:
    """The number with the most places that fit."""
    size, places = (known(each, int) or 0 for each in value.args[1:])

    def fixed(x: str) -> str:
        options = f"transform(sequence({places}, 0), _n_ -> {with_places(x, '_n_')})"
        fitting = f"get(filter({options}, _each_ -> length(_each_) <= {size}), 0)"
        shown = f"coalesce(lpad({fitting}, {size}, ' '), repeat('*', {size}))"
        return f"CASE WHEN {x} IS NOT NULL THEN {shown} END"

    return let(fixed, real=args[0])


CONVERSION_FORMS: Forms = {
    **dict.fromkeys((Fn.CAST, Fn.TRY_CAST), _cast),
    **dict.fromkeys((Fn.PARSE, Fn.TRY_PARSE), _parse),
    Fn.WIDEN: _widen,
    Fn.TO_TEXT: _to_text,
    Fn.FLOAT_TEXT: _float_text,
    Fn.FIXED_TEXT: _fixed_text,
    Fn.GROUPED: lambda _, args: replaced(args[0], r"(\d)(?=(\d{3})+\z)", "$1,"),
}
