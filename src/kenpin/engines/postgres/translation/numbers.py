"""PostgreSQL's functions of numbers, and its casts to those."""

import math
import re
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from functools import partial
from typing import Any

from kenpin.engines.postgres.translation.library import POSTGRES
from kenpin.language import translatable
from kenpin.sql.translate import arithmetic, statistics
from kenpin.sql.translate.arithmetic import Number, has_float, rounded
from kenpin.sql.translate.library import in_pairs, sure, valid

add, function = POSTGRES.add, POSTGRES.function

# HUGEINT stands for a numeric that is known to be whole.
NUMERIC = arithmetic.WIDE_DECIMAL
NUMBER = {kind: kind for kind in ("INTEGER", "BIGINT", "HUGEINT", NUMERIC, "DOUBLE")}
NUMBERS = in_pairs(NUMBER)
_ROUNDED = {**NUMBER, "INTEGER": "DOUBLE", "BIGINT": "DOUBLE", NUMERIC: "HUGEINT"}
_SPACES = " \t\n\r\v\f"

POSTGRES.add_signatures(
    "sum", {**NUMBER, "INTEGER": "BIGINT", "BIGINT": "HUGEINT", "INTERVAL": "INTERVAL"}
)


def _numeric(value: Number | Fraction) -> Decimal:
    number = rounded(value, arithmetic.WIDE_PLACES)
    sure(-(10**18) < number < 10**18)
    if number != Fraction(value):
        sure(abs(number) >= Decimal("1e-5"))
        POSTGRES.lost_digits.add(Decimal)
    return number


@function("*", NUMBERS)
def _multiply(left: Number, right: Number) -> Number:
    if has_float(left, right):
        return arithmetic.finite(float(left) * float(right), left, right)
    return (
        left * right
        if type(left) is type(right) is int
        else _numeric(Fraction(left) * Fraction(right))
    )


@function("/", {**NUMBERS, "HUGEINT; HUGEINT": NUMERIC})
def _divide(left: Number, right: Number, result_type: str) -> Number:
    ratio = arithmetic.quotient(left, right)
    if result_type == "DOUBLE":
        return arithmetic.finite(float(left) / float(right), left, right)
    if result_type != NUMERIC:
        return math.trunc(ratio)
    # PostgreSQL keeps at least 16 digits, which it counts in groups of four.
    (weight, first), (divisor_weight, divisor_first) = map(_first_group, (left, right))
    groups = weight - divisor_weight - (first <= divisor_first)
    result = rounded(
        ratio, max(16 - 4 * groups, arithmetic.places_of(left), arithmetic.places_of(right))
    )
    # It keeps more if an operand has more, and zeros at an operand's end are not seen here.
    if result != ratio and not type(left) is type(right) is int:
        POSTGRES.lost_digits.add(Decimal)
    return _numeric(result)


def _first_group(number: Number) -> tuple[int, int]:
    weight = Decimal(number).adjusted() // 4 if number else 0
    return weight, int(abs(Fraction(number)) / Fraction(10_000) ** weight)


def _to_places(
    cut: Callable[[Number, int], Decimal], value: Number, places: int | None = None
) -> Number:
    if isinstance(value, float):
        valid(places is None, translatable("it takes places only for a numeric"))
        return round(value) if cut is rounded else math.trunc(value)
    return cut(value, places or 0)


_TO_PLACES = {**_ROUNDED, f"{NUMERIC}; INTEGER": NUMERIC}
add("%, mod", NUMBERS, arithmetic.remainder)
add("round", _TO_PLACES, partial(_to_places, rounded))
add("trunc", _TO_PLACES, partial(_to_places, arithmetic.truncated))
add("floor", _ROUNDED, math.floor)
add("ceil, ceiling", _ROUNDED, math.ceil)
add("sign", _ROUNDED, arithmetic.sign)
add("abs", NUMBER, arithmetic.absolute)
add("div", {"; ": "HUGEINT"}, arithmetic.whole_quotient)
add("power, pow", "DOUBLE", lambda x, y: arithmetic.floating(math.pow, x, y))
add("sqrt", "DOUBLE", lambda x: arithmetic.floating(math.sqrt, x))
add("exp", "DOUBLE", lambda x: arithmetic.floating(math.exp, x))
add("ln", "DOUBLE", lambda x: arithmetic.floating(math.log, x))


statistics.add_spreads(POSTGRES, {NUMERIC: NUMERIC, "DOUBLE": "DOUBLE"})


def _share(share: Number) -> float:
    valid(0 <= share <= 1, translatable("the percentile is not between 0 and 1"))
    return float(share)


@function("percentile_cont", "DOUBLE")
def _percentile_cont(ordered: list[Number], share: Number) -> float:
    place = _share(share) * (len(ordered) - 1)
    low, high = (float(ordered[step(place)]) for step in (math.floor, math.ceil))
    result = low + (high - low) * (place % 1)
    # Some processors multiply and add in one step.
    if result != Fraction(low) + Fraction(high - low) * Fraction(place % 1):
        POSTGRES.lost_digits.add(float)
    return result


add("percentile_disc", "BIGINT", lambda count, share: max(math.ceil(_share(share) * count), 1))


def _to_integer(bits: int, value: Any) -> int:
    if isinstance(value, str):
        # PostgreSQL 16 began to accept these.
        sure(not re.search(r"\d_\d|0[xob]", value, re.IGNORECASE))
        valid(
            re.fullmatch(r"[+-]?[0-9]+", value.strip(_SPACES)), translatable("it is not an integer")
        )
    # A float's half goes to the even number, and a numeric's away from zero.
    number = round(value) if isinstance(value, float) else int(rounded(Decimal(value)))
    valid(-(2 ** (bits - 1)) <= number < 2 ** (bits - 1), translatable("it is out of range"))
    return number


def _read_number(text: str) -> Decimal:
    sure(not re.search(r"inf|nan|_|0[xob]", text, re.IGNORECASE))
    return arithmetic.read_decimal(text.strip(_SPACES))


@function("cast as numeric", NUMERIC)
def _to_numeric(value: Any, precision: int | None = None, places: int = 0) -> Decimal:
    number = (
        _read_number(f"{value:.15g}" if isinstance(value, float) else value)
        if isinstance(value, str | float)
        else value
    )
    if precision is not None:
        number = rounded(number, places)
        valid(
            abs(Fraction(number)) < Fraction(10) ** (precision - places),
            translatable("numeric field overflow"),
        )
    return _numeric(number)


@function("cast as boolean", "BOOLEAN")
def _to_boolean(value: Any) -> bool:
    if isinstance(value, int):
        return bool(value)
    text = value.strip(_SPACES).lower()
    is_true = re.fullmatch("t|tr|tru|true|y|ye|yes|on|1", text)
    valid(
        is_true or re.fullmatch("f|fa|fal|fals|false|n|no|of|off|0", text),
        translatable("it is not a boolean"),
    )
    return bool(is_true)


add("cast as smallint", "INTEGER", partial(_to_integer, 16))
add("cast as integer", "INTEGER", partial(_to_integer, 32))
add("cast as bigint", "BIGINT", partial(_to_integer, 64))
add(
    "cast as double precision",
    "DOUBLE",
    lambda x: arithmetic.finite(float(_read_number(x) if isinstance(x, str) else x)),
)
