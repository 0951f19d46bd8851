"""BigQuery's functions of numbers, and its casts to those."""

import math
import operator
import re
from collections.abc import Callable
from datetime import date
from decimal import Decimal
from fractions import Fraction
from functools import partial
from typing import Any

from kenpin.engines.bigquery.translation.library import BIGQUERY
from kenpin.language import translatable
from kenpin.sql.translate import arithmetic, statistics
from kenpin.sql.translate.arithmetic import Number, has_float, rounded
from kenpin.sql.translate.library import in_pairs, sure, valid

add, function = BIGQUERY.add, BIGQUERY.function

NUMERIC = "DECIMAL(38,9)"
_NUMBER = {"BIGINT": "BIGINT", NUMERIC: NUMERIC, "DOUBLE": "DOUBLE"}
_FRACTION = {**_NUMBER, "BIGINT": "DOUBLE"}
_NUMBERS = in_pairs(_NUMBER)
_FRACTIONS = in_pairs(_FRACTION)
_ASCII_SPACES = " \t\n\r\v\f"

# A literal such as 1.1 is a NUMERIC beside one, and otherwise a FLOAT64.
BIGQUERY.add_signatures(translatable("a number literal"), _FRACTION)
_ALIKE = (
    ("DOUBLE",),
    ("VARCHAR",),
    ("BOOLEAN",),
    ("BLOB",),
    ("TIME",),
    ("TIMESTAMPTZ",),
    ("DATE", "TIMESTAMP"),
)
BIGQUERY.add_signatures(
    "=", {f"{a}; {b}": "BOOLEAN" for kinds in _ALIKE for a in kinds for b in kinds}
)
BIGQUERY.add_signatures("sum", _NUMBER)


def _numeric(value: Number | Fraction) -> Decimal:
    number = rounded(value, 9)
    valid(-(10**29) < number < 10**29, translatable("overflow"))
    return number


def _int64(value: int) -> int:
    valid(-(2**63) <= value < 2**63, translatable("overflow"))
    return value


def _calculate(operation: Callable[[Any, Any], Any], left: Any, right: Any) -> Any:
    if isinstance(left, date) or isinstance(right, date):
        days = (date.toordinal(side) if isinstance(side, date) else side for side in (left, right))
        return date.fromordinal(operation(*days))
    if has_float(left, right):
        return arithmetic.finite(operation(float(left), float(right)), left, right)
    result = operation(Fraction(left), Fraction(right))
    return _int64(int(result)) if type(left) is type(right) is int else _numeric(result)


_DAYS = {"DATE; BIGINT": "DATE"}
add(
    "+, safe_add",
    _NUMBERS | _DAYS | {"BIGINT; DATE": "DATE"},
    partial(_calculate, operator.add),
)
add("-, safe_subtract", _NUMBERS | _DAYS, partial(_calculate, operator.sub))
add("*, safe_multiply", _NUMBERS, partial(_calculate, operator.mul))


@function("/, safe_divide", _FRACTIONS)
def _divide(left: Number, right: Number) -> Number:
    valid(right != 0, translatable("division by zero"))
    if has_float(left, right) or type(left) is type(right) is int:
        return arithmetic.finite(float(left) / float(right), left, right)
    return _numeric(arithmetic.quotient(left, right))


@function("ieee_divide", "DOUBLE")
def _ieee_divide(left: Number, right: Number) -> float:
    sure(left or right)
    return float(left) / float(right) if right else math.inf * float(left) * math.copysign(1, right)


def _whole_only(
    operation: Callable[[Number, Number], Number], left: Number, right: Number
) -> Number:
    sure(not has_float(left, right))
    return operation(left, right)


def _to_places(cut: Callable[[Number, int], Decimal], value: Number, places: int = 0) -> Number:
    if isinstance(value, Decimal):
        return _numeric(cut(value, places))
    return float(cut(float(value), places)) if math.isfinite(value) else value


add("div", _NUMBERS, partial(_whole_only, arithmetic.whole_quotient))
add("mod", _NUMBERS, partial(_whole_only, arithmetic.remainder))
add("round", _FRACTION, partial(_to_places, rounded))
add("trunc", _FRACTION, partial(_to_places, arithmetic.truncated))
add("floor", _FRACTION, lambda x: math.floor(x) if math.isfinite(x) else x)
add("ceil, ceiling", _FRACTION, lambda x: math.ceil(x) if math.isfinite(x) else x)
add("abs", _NUMBER, arithmetic.absolute)
add("sign", _NUMBER, arithmetic.sign)
add("is_inf", "BOOLEAN", math.isinf)
add("is_nan", "BOOLEAN", math.isnan)
add("pow, power", "DOUBLE", lambda x, y: arithmetic.floating(math.pow, x, y))
add("ln, log", "DOUBLE", lambda x: arithmetic.floating(math.log, x))
add("atan2", "DOUBLE", lambda x, y: arithmetic.floating(math.atan2, x, y))
for _name in ("sqrt", "exp", "log10", "sin", "cos", "tan", "asin", "acos", "atan"):
    add(_name, "DOUBLE", partial(arithmetic.floating, getattr(math, _name)))
statistics.add_spreads(BIGQUERY, {"DOUBLE": "DOUBLE"})
add("range_bucket", "BIGINT", lambda x, bounds: sum(bound <= x for bound in bounds))


@function("percentile_cont", _FRACTIONS)
def _percentile_cont(least: Number, share: Number, values: list[Number]) -> Number:
    valid(0 <= share <= 1, translatable("the percentile is not between 0 and 1"))
    ordered = sorted(values)
    place = Fraction(share) * (len(values) - 1)
    low, high = (Fraction(ordered[step(place)]) for step in (math.floor, math.ceil))
    exact = low + (high - low) * (place % 1)
    if not has_float(least, share) and Decimal in (type(least), type(share)):
        return _numeric(exact)
    if exact != float(exact):
        BIGQUERY.lost_digits.add(float)
    return float(exact)


@function("cast as int64", "BIGINT")
def _to_int64(value: Any) -> int:
    if not isinstance(value, str):
        return _int64(int(rounded(value)))
    text = value.strip(_ASCII_SPACES)
    valid(
        re.fullmatch(r"[+-]?([0-9]+|0[xX][0-9a-fA-F]+)", text), translatable("it is not an integer")
    )
    return _int64(int(text, 16 if "x" in text.lower() else 10))


@function("cast as float64", "DOUBLE")
def _to_float64(value: Any) -> float:
    if not isinstance(value, str):
        return float(value)
    text = value.strip(_ASCII_SPACES)
    sure(not re.match(r"[+-]?(0x|nan)", text, re.IGNORECASE))
    is_infinite = re.fullmatch(r"[+-]?inf(inity)?", text, re.IGNORECASE)
    return float(text if is_infinite else arithmetic.read_decimal(text))


@function("cast as numeric", NUMERIC)
def _to_numeric(value: Any) -> Decimal:
    return _numeric(
        arithmetic.read_decimal(value.strip(_ASCII_SPACES)) if isinstance(value, str) else value
    )


@function("cast as bool", "BOOLEAN")
def _to_bool(value: Any) -> bool:
    if isinstance(value, int):
        return bool(value)
    valid(value.lower() in ("true", "false"), translatable("it is neither true nor false"))
    return bool(value.lower() == "true")


@function("generate_array", "BIGINT[]")
def _generate_array(start: int, end: int, step: int = 1) -> list[int]:
    valid(step, translatable("the step is zero"))
    sure(len(numbers := range(start, end + (1 if step > 0 else -1), step)) <= 1_000_000)
    return list(numbers)


@function(translatable("array position"), "BIGINT")
def _array_position(length: int, position: int, first: int) -> int:
    valid(0 <= position - first < length, translatable("the subscript is out of bounds"))
    return position - first + 1
