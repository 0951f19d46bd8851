"""Spark's functions of numbers, and its casts to those."""

import math
import re
from datetime import date
from decimal import Decimal
from fractions import Fraction
from functools import partial
from typing import Any

from kenpin.engines.spark.translation.library import SPARK
from kenpin.sql.exact_values import plain
from kenpin.sql.translate import arithmetic
from kenpin.sql.translate.arithmetic import WIDE_DECIMAL, Number, has_float, rounded
from kenpin.sql.translate.library import in_pairs, sure

add, function = SPARK.add, SPARK.function

_NUMBER = {kind: kind for kind in ("INTEGER", "BIGINT", WIDE_DECIMAL, "DOUBLE")}
NUMBERS = in_pairs(_NUMBER)
_WHOLE = {**dict.fromkeys(_NUMBER, "BIGINT"), WIDE_DECIMAL: WIDE_DECIMAL}
BLANKS = "".join(map(chr, range(33)))
# How many places Spark keeps depends on its operands' precision, but is never under these.
_SURE_PLACES, _SURE_PLACES_OF_AVERAGE = 6, 4

SPARK.add_signatures("sum", {**_NUMBER, "INTEGER": "BIGINT"})


def _decimal(value: Fraction, rounded_to: int, sure_places: int = _SURE_PLACES) -> Decimal:
    """`rounded_to` is how many places the ROUND or CAST around this step keeps."""
    candidates = {rounded(rounded(value, places), rounded_to) for places in range(sure_places, 39)}
    sure(len(candidates) == 1 and abs(value) < 10**18)
    return candidates.pop()


@function("*", NUMBERS)
def _multiply(left: Number, right: Number, rounded_to: int) -> Number:
    if has_float(left, right):
        return float(left) * float(right)
    if isinstance(left, int) and isinstance(right, int):
        return left * right
    return _decimal(Fraction(left) * Fraction(right), rounded_to)


def _divide(sure_places: int, left: Number, right: Number, rounded_to: int) -> Number | None:
    if right == 0:
        return None
    if has_float(left, right) or type(left) is type(right) is int:
        return float(left) / float(right)
    return _decimal(arithmetic.quotient(left, right), rounded_to, sure_places)


_QUOTIENTS = in_pairs({"BIGINT": "DOUBLE", WIDE_DECIMAL: WIDE_DECIMAL, "DOUBLE": "DOUBLE"})
add("/", _QUOTIENTS, partial(_divide, _SURE_PLACES))
add("avg", _QUOTIENTS, partial(_divide, _SURE_PLACES_OF_AVERAGE))
add("div", "BIGINT", lambda a, b: arithmetic.whole_quotient(+a, +b) if b else None)
add("%, mod", NUMBERS, lambda a, b: arithmetic.remainder(a, b) if b else None)
# Spark rounds a double as it would print it.
add("round", _NUMBER, lambda x, places=0: plain(rounded(Decimal(str(x)), places)))
add("floor", _WHOLE, math.floor)
add("ceil, ceiling", _WHOLE, math.ceil)
add("abs", _NUMBER, arithmetic.absolute)
add("sqrt", "DOUBLE", lambda x: math.sqrt(x) if x >= 0 else math.nan)
add("pow, power", "DOUBLE", lambda x, y: math.pow(x, y))


def _to_integer(bits: int, form: str, value: Any) -> int | None:
    is_text = isinstance(value, str)
    if is_text and not re.fullmatch(form, value := value.strip(BLANKS)):
        return None
    sure(not is_text or re.match(r"[+-]?\d", value))
    number = int(Decimal(value))
    # A number that is too large wraps round or is capped; text gives NULL.
    sure((fits := -(2 ** (bits - 1)) <= number < 2 ** (bits - 1)) or is_text)
    return number if fits else None


for _name, _stored, _bits in (("int", "INTEGER", 32), ("bigint", "BIGINT", 64)):
    add(f"cast as {_name}", _stored, partial(_to_integer, _bits, r"[+-]?[0-9]*(\.[0-9]*|[0-9])"))
    # not a message
    add(f"try cast as {_name}", _stored, partial(_to_integer, _bits, r"[+-]?[0-9]+"))


def _read_number(value: Any) -> Decimal | None:
    text = str(int(value) if isinstance(value, bool) else value).strip(BLANKS)
    sure(not isinstance(value, date) and text.isascii())
    sure(not re.search(r"inf|nan|0x|[\d.][dfDF]$", text, re.IGNORECASE))
    return arithmetic.read_decimal(text) if arithmetic.DECIMAL_TEXT.fullmatch(text) else None


@function("cast as double", "DOUBLE")
def _to_double(value: Any) -> float | None:
    return None if (number := _read_number(value)) is None else float(number)


@function("cast as decimal", WIDE_DECIMAL)
def _to_decimal(value: Any, precision: int = 10, places: int = 0) -> Decimal | None:
    if (number := _read_number(value)) is None:
        return None
    number = rounded(number, places)
    if abs(Fraction(number)) >= 10 ** (precision - places):
        return None
    sure(abs(number) < 10**18 and arithmetic.places_of(number) <= arithmetic.WIDE_PLACES)
    return number


@function("cast as boolean", "BOOLEAN")
def _to_boolean(value: Any) -> bool | None:
    if not isinstance(value, str):
        return bool(+value)
    words = {
        **dict.fromkeys(("t", "true", "y", "yes", "1"), True),
        **dict.fromkeys(("f", "false", "n", "no", "0"), False),
    }
    return words.get(value.strip(BLANKS).lower())
