"""The one cast of Arrow values: it keeps every value, or says which it would change."""

from collections.abc import Callable

import pyarrow as pa
import pyarrow.compute as pc

from kenpin.sql.kinds import FLOATS, NUMBERS, kind_of_arrow

_LONGEST_DECIMAL = 38
_UNITS = ["s", "ms", "us", "ns"]


def _digits(number: pa.DataType) -> tuple[int, int] | None:
    """Return an exact number type's digits before and after the point."""
    if pa.types.is_decimal(number):
        return number.precision - number.scale, number.scale
    return (
        (len(str(2**number.bit_width // (1 + pa.types.is_signed_integer(number)))), 0)
        if pa.types.is_integer(number)
        else None
    )


def is_number(arrow_type: pa.DataType) -> bool:
    return kind_of_arrow(arrow_type) in NUMBERS


def _group(arrow_type: pa.DataType) -> str:
    """Name the types among which a cast keeps a value's meaning."""
    kind = kind_of_arrow(arrow_type)
    if kind in NUMBERS:
        return "number"
    if kind in ("date", "datetime"):
        return "wall clock"
    return kind if kind in ("instant", "time", "text") else str(arrow_type)


def common_type(one: pa.DataType, other: pa.DataType) -> pa.DataType | None:
    """Return the type, other than text, that is meant for the values of both.

    >>> print(common_type(pa.int64(), pa.decimal128(18, 2)), common_type(pa.int64(), pa.bool_()))
    decimal128(38, 2) None
    """
    if one == other or pa.types.is_null(other):
        return one
    if pa.types.is_null(one):
        return other
    if _group(one) != _group(other):
        return None
    if (first := _digits(one)) and (second := _digits(other)):
        whole, scale = max(first[0], second[0]), max(first[1], second[1])
        for candidate, digits in ((one, first), (other, second)):
            is_unsigned = pa.types.is_unsigned_integer(candidate)
            if (
                digits == (whole, scale)
                and not is_unsigned
                and (
                    pa.types.is_decimal(candidate)
                    or pa.types.is_integer(one) == pa.types.is_integer(other)
                )
            ):
                return candidate
        return pa.decimal128(_LONGEST_DECIMAL, scale)
    if pa.types.is_floating(one) and pa.types.is_floating(other):
        return pa.float64()
    if _group(one) in ("wall clock", "instant", "time"):
        return max(
            one, other, key=lambda each: _UNITS.index(each.unit) if hasattr(each, "unit") else -1
        )
    return pa.string() if _group(one) == "text" else None


def exact_cast(values: pa.Array, target: pa.DataType, any_kind: bool = False) -> pa.Array | None:
    """Return the values in another type, or None if that would change any of them.

    With `any_kind`, the type may be one that an engine has in place of theirs, such as text for a
    time of day, or a struct whose parts are narrower.

    >>> exact_cast(pa.array([2**53 + 1]), pa.float64()), exact_cast(pa.array([7]), pa.int8())[0]
    (None, <pyarrow.Int8Scalar: 7>)
    """
    if values.type == target:
        return values
    if values.null_count == len(values):
        return pa.nulls(len(values), target)
    try:
        if _group(values.type) != _group(target):
            return _respelled(values, target) if any_kind else None
        if _group(target) == "number":
            return _exact_number(values, target)
        cast = values.cast(target)
        return cast if cast.cast(values.type).equals(values) else None
    except pa.ArrowException:
        return None


def first_misfit(values: pa.Array, fit: Callable[[pa.Array], bool]) -> pa.Array:
    """Halve values that do not all fit until the first that does not is left.

    >>> first_misfit(pa.array([1, 20, 30]), lambda part: max(part.to_pylist()) < 10).to_pylist()
    [20]
    """
    while len(values) > 1:
        half = len(values) // 2
        values = values[half:] if fit(values[:half]) else values[:half]
    return values


def _respelled(values: pa.Array, target: pa.DataType) -> pa.Array:
    if isinstance(values.type, pa.UuidType):
        return pa.array([value and str(value) for value in values.to_pylist()], target)
    return (values.storage if isinstance(values, pa.ExtensionArray) else values).cast(target)


def _exact_number(values: pa.Array, target: pa.DataType) -> pa.Array | None:
    if kind_of_arrow(values.type) in FLOATS and kind_of_arrow(target) in FLOATS:
        cast = values.cast(target)
        is_same = pc.or_(pc.equal(cast.cast(values.type), values), pc.is_nan(values))
        if is_same.false_count and target == pa.float32():
            # A float is also the same number as a double that is spelt the same, as 1.1 is.
            is_same = pc.or_(is_same, pc.equal(cast.cast(pa.string()).cast(values.type), values))
        return None if is_same.false_count else cast
    if _digits(values.type) and _digits(target):
        wide = values.cast(pa.decimal256(76, (_digits(values.type) or (0, 0))[1]))
        return wide.cast(target)
    # Between binary and decimal, a value is the same if its shortest spelling is.
    exact = pa.decimal256(76, _LONGEST_DECIMAL)
    spelled = values.cast(pa.string())
    if pa.types.is_floating(target):
        cast = spelled.cast(target)
    else:
        cast = spelled.cast(exact).cast(target)
    return cast if cast.cast(pa.string()).cast(exact).equals(spelled.cast(exact)) else None
