"""How large plainly spelled numbers are, and their exact conversion to a number type."""

from dataclasses import dataclass
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc

from kenpin.load.types import MAX_DECIMAL_DIGITS
from kenpin.load.values.family import every, matching, null_unless

# Engines compute up to 18 digits in one machine word.
WORD_DIGITS = 18
_ROOM_TO_GROW = 3


@dataclass
class Extent:
    """How large a column's numbers are, when read with one decimal mark."""

    whole_digits: int = 1
    scale: int = 0
    exceeds_long: bool = False
    breaks_double: bool = False

    def widen(self, plain: pa.Array) -> None:
        digits = pc.ascii_ltrim(plain, "-0")
        length, point = pc.binary_length(digits), pc.find_substring(digits, ".")
        whole = pc.if_else(pc.less(point, 0), length, point)
        widest = pc.max(whole).as_py() or 0
        self.whole_digits = max(self.whole_digits, widest)
        self.scale = max(self.scale, (pc.max(pc.subtract(length, whole)).as_py() or 0) - 1)
        if widest > WORD_DIGITS:
            self.exceeds_long |= to_long(plain).null_count > plain.null_count
        if self.exceeds_decimal:
            self.breaks_double |= not every(survives_double(plain))

    @property
    def exceeds_decimal(self) -> bool:
        return self.whole_digits + self.scale > MAX_DECIMAL_DIGITS

    def decimal(self) -> pa.DataType:
        is_small = self.whole_digits + self.scale + _ROOM_TO_GROW <= WORD_DIGITS
        precision = WORD_DIGITS if is_small else MAX_DECIMAL_DIGITS
        return pa.decimal128(precision, min(self.scale, MAX_DECIMAL_DIGITS))


def holds_extent(arrow_type: pa.DataType, extent: Extent) -> bool:
    if pa.types.is_integer(arrow_type):
        return not extent.scale
    room = arrow_type.precision - arrow_type.scale
    return bool(extent.scale <= arrow_type.scale and extent.whole_digits <= room)


def to_decimal(plain: pa.Array, decimal: pa.DataType) -> pa.Array:
    whole, scale = decimal.precision - decimal.scale, decimal.scale
    fitting = null_unless(matching(plain, rf"-?0*\d{{0,{whole}}}(?:\.\d{{0,{scale}}}0*)?"), plain)
    if (pc.max(pc.binary_length(fitting)).as_py() or 0) > WORD_DIGITS:
        # Arrow counts idle zeros against the digits that it can parse.
        idle = rf"\A(-?)0*(\d+|)(\.\d{{0,{scale}}}|)0*\z"
        fitting = pc.replace_substring_regex(fitting, idle, r"\10\2\3", max_replacements=1)
    return fitting.cast(decimal)


def to_long(plain: pa.Array) -> pa.Array:
    if every(matching(plain, rf"-?\d{{1,{WORD_DIGITS}}}")):
        return plain.cast(pa.int64())
    wide = pa.decimal128(WORD_DIGITS + 1, 0)
    numbers = to_decimal(plain, wide)
    lowest, highest = (pa.scalar(Decimal(bound), wide) for bound in (-(2**63), 2**63 - 1))
    in_range = pc.and_(pc.greater_equal(numbers, lowest), pc.less_equal(numbers, highest))
    return null_unless(in_range, numbers).cast(pa.int64())


def survives_double(plain: pa.Array) -> pa.Array:
    """Tell which numbers a double gives back with the same digits."""

    def significant(text: pa.Array) -> pa.Array:
        return pc.ascii_trim(pc.replace_substring_regex(text, r"[-.]|e.*", ""), "0")

    return pc.equal(significant(plain), significant(plain.cast(pa.float64()).cast(pa.string())))
