"""Whole numbers and decimals as people spell them, read without rounding."""

from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc

from kenpin.language import tr
from kenpin.load.types import MAX_DECIMAL_DIGITS, ColumnType, Kind
from kenpin.load.values.exact_numbers import (
    WORD_DIGITS,
    Extent,
    holds_extent,
    survives_double,
    to_decimal,
    to_long,
)
from kenpin.load.values.family import (
    Convert,
    Doubt,
    Family,
    NumberHints,
    Reading,
    all_match,
    longest_whole_number,
    matching,
    matching_with,
    null_unless,
    null_where,
    rewrite_where,
    some,
    tidy,
)
from kenpin.load.values.notation import (
    EURO,
    NO_UNIT,
    PERCENT,
    UNITS_WITH_A_POINT,
    Notation,
    Stripped,
    strip_notation,
)
from kenpin.samples import quotation

_GROUP_SEPARATORS = {".": ",", ",": ".\u00a0\u202f"}
_NOT_FINITE = r"(?i)[-+]?(?:nan|inf|infinity)"
# How Excel saves a whole number of 12 digits or more. The other digits are gone.
CUT_BY_EXCEL = r"-?[1-9](?:[.,]\d{1,10})?E\+(?:1[1-9]|[2-9]\d)"


def amounts(text: pa.Array, decimal_mark: str = ".") -> pa.Array:
    """Spell each value plainly, read by itself as a declared `decimal`. NULL is no number.

    >>> amounts(pa.array(["△1,200円", "(0.50)", "12.5%", "007", "1-2", None])).to_pylist()
    ['-1200', '-0.50', '0.125', '007', None, None]
    """
    numbers, units = strip_notation(tidy(text, keep_padding=False))
    valid = null_unless(matching(numbers, _spelling(decimal_mark, is_strict=False)), numbers)
    return _plain(valid, decimal_mark, units.get(PERCENT))


def _spelling(mark: str, is_strict: bool) -> str:
    """Return the pattern of a number. Strictly, 007 and 12E3 are codes."""
    grouped = "|".join(rf"[1-9]\d{{0,2}}(?:[{each}]\d{{3}})+" for each in _GROUP_SEPARATORS[mark])
    whole = r"0|[1-9]\d*" if is_strict else r"\d+"
    fraction = rf"[{mark}]\d+"
    plain = f"(?:{whole}|{grouped})(?:{fraction})?|{fraction}"
    if is_strict:
        scientific = rf"\d{fraction}[eE][-+]?\d{{1,3}}|\d[eE][-+]\d{{2,3}}|\de-\d"
    else:
        scientific = rf"(?:\d+(?:[{mark}]\d*)?|{fraction})(?:[eE][-+]?\d{{1,3}})?"
    return f"[-+]?(?:{plain}|{scientific})"


def _plain(text: pa.Array, mark: str, is_percent: pa.Array | None) -> pa.Array:
    """Spell valid numbers with only digits, a minus and a point."""
    for separator in _GROUP_SEPARATORS[mark]:
        text = pc.replace_substring(text, separator, "")
    text = pc.ascii_ltrim(pc.replace_substring(text, mark, ".") if mark == "," else text, "+")
    if is_percent is not None:
        text = pc.if_else(is_percent, pc.binary_join_element_wise(text, "e-2", ""), text)
    is_scientific = pc.match_substring(pc.ascii_lower(text), "e")
    return rewrite_where(is_scientific, text, without_exponent)


def without_exponent(number: str) -> str:
    return f"{Decimal(number):f}"


class Numbers(Family):
    def __init__(
        self,
        declared: ColumnType | None,
        decimal_mark: str | None,
        may_be_codes: bool = True,
        is_plain: bool = False,
    ) -> None:
        self._declared, self._is_plain = declared, is_plain
        self._notation = Notation()
        self._cut_example: str | None = None
        self._is_strict = may_be_codes and declared is None
        self._is_mark_given = decimal_mark is not None
        # The marks under which the most values are numbers.
        self._extents = {mark: Extent() for mark in decimal_mark or ".,"}
        self._separated_example: str | None = None
        self._has_plus = self._has_minus = self._has_exponent = False
        self._is_comma_convincing = False
        self._dropped_zeros = self._rounded = False

    @property
    def evident_mark(self) -> str | None:
        """The decimal mark that this column's values show beyond doubt."""
        is_settled = self.holds and len(self._extents) == 1 and self._separated_example
        mark = next(iter(self._extents))
        return mark if is_settled and (mark == "." or self._is_comma_convincing) else None

    def matches(self, text: pa.Array) -> pa.Array:
        numbers = text if self._is_plain else strip_notation(text).numbers
        return matching(numbers, "|".join(_spelling(m, self._is_strict) for m in self._extents))

    def observe_plain(self, text: pa.Array) -> Convert | None:
        extent = self._extents.get(".")
        if extent is None or self._has_plus or extent.whole_digits + extent.scale > WORD_DIGITS:
            return None
        if self._notation.examples.keys() - {NO_UNIT}:
            return None
        has_fraction = extent.scale and len(self._extents) == 1
        fraction = rf"(?:\.\d{{1,{extent.scale}}})?" if has_fraction else ""
        digits = None if has_fraction else longest_whole_number(text)
        if digits and digits + extent.scale <= WORD_DIGITS:
            for each in self._extents.values():
                each.whole_digits = max(each.whole_digits, digits)
        elif not all_match(text, rf"-?(?:0|[1-9]\d{{0,{extent.whole_digits - 1}}}){fraction}"):
            return None
        self._notation.observe_bare(text)

        def convert(reading: Reading) -> pa.Array:
            if pa.types.is_floating(reading.type) or not holds_extent(reading.type, extent):
                return self._convert(text, text, reading)
            return text.cast(reading.type)

        return convert

    def observe(self, text: pa.Array) -> Convert:
        if self._is_strict or self._is_declared_whole:
            text = self._observe_cut_codes(text)
        text, units = Stripped(text, {}) if self._is_plain else self._observe_notation(text)
        fits = {mark: matching(text, _spelling(mark, self._is_strict)) for mark in self._extents}
        fewest = min(mask.false_count for mask in fits.values())
        self.holds &= fewest == 0
        self._extents = {m: e for m, e in self._extents.items() if fits[m].false_count == fewest}
        plain = {
            mark: _plain(null_unless(fits[mark], text), mark, units.get(PERCENT))
            for mark in self._extents
        }
        for mark, extent in self._extents.items():
            extent.widen(plain[mark])
        self._has_exponent |= some(pc.match_substring_regex(text, r"\d[eE]"))
        self._has_plus |= some(pc.starts_with(text, "+"))
        self._has_minus |= some(pc.starts_with(text, "-"))
        if self._separated_example is None:
            separated = text.filter(matching(text, r".*[.,\x{a0}\x{202f}]\d.*"))
            self._separated_example = separated[0].as_py() if len(separated) else None
        if "," in self._extents and not self._is_comma_convincing:
            self._is_comma_convincing = some(matching(text, r"(?:0|-.*),\d+|.*,\d\d+|.*\..*,\d+"))
        if self._declared and not self._dropped_zeros:
            self._dropped_zeros = some(matching(text, r"[-+]?0\d+"))
        return lambda reading: self._convert(
            text, plain.get(reading.variant, next(iter(plain.values()))), reading
        )

    def _observe_cut_codes(self, text: pa.Array) -> pa.Array:
        is_cut = matching_with(text, b"E+", CUT_BY_EXCEL)
        if is_cut is None:
            return text
        self._cut_example = self._cut_example or text.filter(is_cut)[0].as_py()
        return null_where(is_cut, text) if self._declared else text

    def _observe_notation(self, text: pa.Array) -> Stripped:
        """Strip the notation. Make NULL what a declared column must not take."""
        numbers, units = self._notation.observe(text)
        if self._notation.unit in UNITS_WITH_A_POINT and "." in self._extents:
            self._extents = {".": self._extents["."]}
        for unit, has_unit in units.items():
            if self._declared and not self._notation.accepts(unit):
                numbers = null_where(has_unit, numbers)
        return Stripped(numbers, units)

    @property
    def _is_declared_whole(self) -> bool:
        declared = self._declared
        return declared is not None and (declared.kind is Kind.LONG or declared.scale == 0)

    def _convert(self, text: pa.Array, plain: pa.Array, reading: Reading) -> pa.Array:
        if pa.types.is_integer(reading.type):
            return to_long(plain)
        if pa.types.is_decimal(reading.type):
            return to_decimal(plain, reading.type)
        doubles = pc.if_else(matching(text, _NOT_FINITE), text, plain).cast(pa.float64())
        if (pc.max(pc.binary_length(plain)).as_py() or 0) <= 15:
            return doubles
        # Whoever declares a double accepts its rounding of a fraction, but not of a whole number.
        is_changed = pc.invert(survives_double(plain)).fill_null(False)
        size = pc.abs(doubles)
        is_lost = pc.and_(is_changed, pc.or_(pc.greater_equal(size, 2.0**53), pc.equal(size, 0.0)))
        self._rounded |= some(is_changed)
        return null_where(is_lost.fill_null(False), doubles)

    def reading(self, hints: NumberHints) -> Reading | Doubt:
        mark = self._choose_mark(hints)
        if isinstance(mark, Doubt):
            return mark
        extent, declared = self._extents[mark], self._declared
        variant = mark if self._separated_example and mark == "," else "."
        if declared:
            is_open = declared.kind is Kind.DECIMAL and declared.precision is None
            return Reading(extent.decimal() if is_open else declared.arrow, variant)
        if doubt := self._doubt_about_meaning(extent):
            return doubt
        if not extent.exceeds_decimal:
            is_long = not extent.scale and not extent.exceeds_long
            return Reading(pa.int64() if is_long else extent.decimal(), variant)
        if extent.breaks_double or not self._has_exponent:
            return Doubt(
                tr(
                    "no number type holds over {max_decimal_digits} digits exactly.",
                    max_decimal_digits=MAX_DECIMAL_DIGITS,
                )
            )
        return Reading(pa.float64(), variant)

    def _doubt_about_meaning(self, extent: Extent) -> Doubt | None:
        notation = self._notation
        declare = "decimal" if extent.scale else "long"
        if len(notation.examples) > 1:
            first, second, *_ = map(quotation, notation.examples.values())
            is_one_unit = all(map(notation.accepts, notation.examples))
            return Doubt(
                tr("{first} and {second} do not show the same unit.", first=first, second=second),
                tr(
                    "If all are in {unit}, declare it `{declare}`.",
                    unit=notation.unit,
                    declare=declare,
                )
                if is_one_unit
                else "",
            )
        if notation.unit == PERCENT:
            return Doubt(
                tr("it holds percentages."), tr("Declare it `decimal` to load 5% as 0.05.")
            )
        if notation.accounting_minus:
            reason = tr(
                "{accounting_minus} may or may not be a negative number.",
                accounting_minus=quotation(notation.accounting_minus),
            )
            return Doubt(reason, tr("If it is, declare the column `{declare}`.", declare=declare))
        if self._cut_example and not extent.scale:
            return _cut_by_excel(self._cut_example)
        is_signed = self._has_minus or extent.scale or notation.unit
        if self._has_plus and not is_signed:
            return Doubt(tr("a leading + may be part of a phone number."), tr("Declare it `long`."))
        return None

    def _choose_mark(self, hints: NumberHints) -> str | Doubt:
        marks = list(self._extents)
        example = self._separated_example
        fix = tr('Set `decimal_mark` to "." or ",".')
        if example is None or self._is_mark_given:
            return marks[0]
        may_be_list = hints.commas_may_separate and self._notation.unit != EURO
        if marks == [","] and may_be_list and hints.decimal_mark != ",":
            return Doubt(
                tr(
                    "{example} may be a list or a number with a decimal comma.",
                    example=quotation(example),
                ),
                fix,
            )
        if len(marks) == 1:
            return marks[0]
        # Euros are written with either mark, whatever the delimiter.
        if hints.decimal_mark is None or (self._notation.unit == EURO and not hints.is_mark_shown):
            return Doubt(
                tr(
                    "{example} reads two ways, with a decimal point or comma.",
                    example=quotation(example),
                ),
                fix,
            )
        return hints.decimal_mark

    def explain(self, value: str) -> Doubt | None:
        text = tidy(pa.array([value]), keep_padding=False)
        if not some(self.matches(text)):
            return None
        units = {} if self._is_plain else strip_notation(text).units
        if not all(map(self._notation.accepts, units)):
            examples = self._notation.examples
            return Doubt(
                tr(
                    "{value} is not in the unit of {examples}, earlier in the column.",
                    value=quotation(value),
                    examples=quotation(examples[self._notation.unit]),
                ),
                tr("Declare the column `string`, and split the unit from the amount in SQL."),
            )
        if self._cut_example and some(matching(text, CUT_BY_EXCEL)):
            return _cut_by_excel(value)
        reason = tr(
            "{value} does not fit a {declared} without being rounded or cut.",
            value=quotation(value),
            declared=self._declared,
        )
        return Doubt(
            reason, tr("Declare it `decimal`: 5% loads as 0.05.") if PERCENT in units else ""
        )

    def remarks(self) -> list[str]:
        said = {
            tr("leading zeros were dropped. For a code, declare `string`."): self._dropped_zeros,
            tr("some values were rounded to a double. `decimal` keeps every digit."): self._rounded,
        }
        return [*self._notation.remarks(), *(remark for remark, applies in said.items() if applies)]


def _cut_by_excel(value: str) -> Doubt:
    return Doubt(
        tr(
            "{value} is how Excel saves a long code, with its last digits lost.",
            value=quotation(value),
        ),
        tr(
            "Export the file again without opening it in Excel. If it is a rounded quantity, "
            "declare the column `decimal`."
        ),
    )
