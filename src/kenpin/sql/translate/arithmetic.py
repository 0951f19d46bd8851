"""Steps of arithmetic that several engines' functions share."""

import math
import re
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction

from kenpin.language import translatable
from kenpin.sql.exact_values import plain
from kenpin.sql.translate.library import sure, valid

Number = int | Decimal | float

# One type stands for every decimal, as DuckDB drops digits where two wide ones meet.
WIDE_DECIMAL, WIDE_PLACES = "DECIMAL(38,20)", 20
# As far as an inexact result is the same on every engine.
SURE_DIGITS = 15
DECIMAL_TEXT = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)


def rounded(value: Number | Fraction, places: int = 0) -> Decimal:
    """Round half away from zero.

    >>> rounded(Fraction(-5, 2)), rounded(Decimal("1.005"), 2), rounded(1.005, 2)
    (Decimal('-3'), Decimal('1.01'), Decimal('1.00'))
    """
    sure(abs(places) < 400)
    units = math.floor(abs(Fraction(value)) * Fraction(10) ** places + Fraction(1, 2))
    return Decimal(f"{units if value >= 0 else -units}e{-places}")


def truncated(value: Number | Fraction, places: int = 0) -> Decimal:
    sure(abs(places) < 400)
    return Decimal(f"{math.trunc(Fraction(value) * Fraction(10) ** places)}e{-places}")


def quotient(left: Number, right: Number) -> Fraction:
    valid(right != 0, translatable("division by zero"))
    return Fraction(left) / Fraction(right)


def remainder(left: Number, right: Number) -> Number:
    """The sign is the dividend's."""
    exact = Fraction(left) - Fraction(right) * whole_quotient(left, right)
    if has_float(left, right):
        return float(exact)
    return int(exact) if exact.denominator == 1 else rounded(exact, 38)


def whole_quotient(left: Number, right: Number) -> int:
    return math.trunc(quotient(left, right))


def absolute(value: Number) -> Number:
    """Python's own would round a long decimal."""
    return value.copy_abs() if isinstance(value, Decimal) else abs(value)


def sign(value: Number) -> int:
    return (value > 0) - (value < 0)


def has_float(*values: object) -> bool:
    return any(isinstance(value, float) for value in values)


def floating(operation: Callable[..., float], *values: Number) -> float:
    # Decimals have their own versions of these functions, with other digits.
    sure(all(type(value) in (int, float) for value in values))
    return operation(*map(float, values))


def finite(result: float, *operands: Number) -> float:
    valid(math.isfinite(result) or not all(map(math.isfinite, operands)), translatable("overflow"))
    return result


def read_decimal(text: str) -> Decimal:
    valid(DECIMAL_TEXT.fullmatch(text), translatable("it is not a number"))
    sure(len(text.lower().partition("e")[2]) <= 4)
    return Decimal(text)


def places_of(number: Number) -> int:
    return len(plain(Decimal(number)).partition(".")[2])


def is_long(number: Decimal) -> bool:
    return len(plain(number).replace(".", "").strip("-0")) > SURE_DIGITS
