"""What accountants write round a number: its unit, and their own minus signs."""

from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from kenpin.language import tr
from kenpin.load.values.family import all_match, matching, null_unless, null_where, some

NO_UNIT, PERCENT, EURO = "", "%", "€"
# No one writes these with a decimal comma, so ¥1,20 is a slip.
UNITS_WITH_A_POINT = ("¥", "£", "₩")
# Shift JIS has its yen sign where ASCII has the backslash.
_YEN = "¥￥\\"
_UNITS = {"¥": f"{_YEN}円", "$": "$＄", EURO: "€", "£": "£￡", "₩": "₩￦", PERCENT: "%％"}
_SPACES = " \u00a0\u202f"
_AFFIXES = f"{''.join(_UNITS.values())}{_SPACES}-+△▲()"


def any_of(characters: str) -> str:
    return "[" + "".join(f"\\x{{{ord(each):x}}}" for each in characters) + "]"


_GAP = f"{any_of(_SPACES)}*"
_DIGITS = r"(?:[\d.,][\d.,\x{a0}\x{202f}]*)?\d"
_SIGN = f"(?:[-+]|[△▲]{_GAP})"
_PREFIX = f"(?:{any_of(f'{_YEN}$＄€£￡₩￦')}{_GAP})"
_SUFFIX = f"(?:{_GAP}[円$＄€£￡%％])"
_SIGNED = f"{_SIGN}?{_PREFIX}{_DIGITS}|{_PREFIX}{_SIGN}{_DIGITS}|{_SIGN}?{_DIGITS}{_SUFFIX}?"
_BRACKETED = rf"\({_PREFIX}?{_DIGITS}\)|{_PREFIX}\({_DIGITS}\)|\({_DIGITS}{_SUFFIX}\)"
# Not after a yen sign: ¥1,200- is how an invoice closes a positive amount.
_TRAILING_MINUS = f"(?:[$€£]{_GAP})?{_DIGITS}-"
_ACCOUNTING_MINUS = f"{_BRACKETED}|{_TRAILING_MINUS}"


class Stripped(NamedTuple):
    # With a plain minus and no unit. Text that is no amount is unchanged.
    numbers: pa.Array
    # Which values have each unit. A bare zero has none, since it is the same in all.
    units: dict[str, pa.Array]


def strip_notation(text: pa.Array) -> Stripped:
    """Split tidy values into plain numbers and units.

    >>> numbers, units = strip_notation(pa.array(["△ 1,200円", "(5)", "0", "n/a"]))
    >>> numbers.to_pylist(), {unit: mask.true_count for unit, mask in units.items()}
    (['-1,200', '-5', '0', 'n/a'], {'¥': 1, '': 1})
    """
    if all_match(text, r"[-+]?[\d.,]+"):
        is_bare = _is_not_zero(text)
        return Stripped(text, {NO_UNIT: is_bare} if some(is_bare) else {})
    is_amount = matching(text, f"{_SIGNED}|{_ACCOUNTING_MINUS}")
    amounts = null_unless(is_amount, text)
    sign = pc.if_else(_has(amounts, "-△▲("), "-", pc.if_else(_has(amounts, "+"), "+", ""))
    numbers = pc.binary_join_element_wise(sign, pc.utf8_trim(amounts, _AFFIXES), "")
    units = {unit: _has(amounts, marks) for unit, marks in _UNITS.items()}
    units[NO_UNIT] = _is_not_zero(null_where(_has(amounts, "".join(_UNITS.values())), amounts))
    return Stripped(
        pc.if_else(is_amount, numbers, text), {u: mask for u, mask in units.items() if some(mask)}
    )


def _has(text: pa.Array, characters: str) -> pa.Array:
    return pc.match_substring_regex(text, any_of(characters)).fill_null(False)


def _is_not_zero(text: pa.Array) -> pa.Array:
    return _has(text, "123456789")


class Notation:
    """The units and minus signs that one column has shown."""

    def __init__(self) -> None:
        # The first value in each unit, in the order that they came.
        self.examples: dict[str, str] = {}
        self.accounting_minus: str | None = None
        self.has_triangles = False

    def observe(self, text: pa.Array) -> Stripped:
        stripped = strip_notation(text)
        new = (mask for unit, mask in stripped.units.items() if unit not in self.examples)
        for row in sorted(pc.index(mask, True).as_py() for mask in new):
            unit = next(unit for unit, mask in stripped.units.items() if mask[row].as_py())
            self.examples[unit] = text[row].as_py()
        if stripped.numbers is not text:
            self.has_triangles |= some(_has(text, "△▲"))
            found = text.filter(matching(text, _ACCOUNTING_MINUS))[:1].to_pylist()
            self.accounting_minus = self.accounting_minus or next(iter(found), None)
        return stripped

    def observe_bare(self, text: pa.Array) -> None:
        """Take values that are known to be plain numbers."""
        if not self.examples:
            self.observe(text)

    @property
    def unit(self) -> str:
        """The unit of a declared column: the first seen. Only a currency may be left off."""
        if next(iter(self.examples), None) == PERCENT:
            return PERCENT
        return next((unit for unit in self.examples if unit not in (NO_UNIT, PERCENT)), NO_UNIT)

    def accepts(self, unit: str) -> bool:
        return unit == self.unit or (unit == NO_UNIT and self.unit != PERCENT)

    def remarks(self) -> list[str]:
        said = {
            tr("amounts in {unit} were read as numbers.", unit=self.unit): self.unit
            not in (NO_UNIT, PERCENT),
            tr("percentages were read as fractions: 5% is 0.05."): self.unit == PERCENT,
            tr("△ and ▲ were read as minus."): self.has_triangles,
            tr("numbers such as (100) or 100- were read as negative."): self.accounting_minus,
        }
        return [remark for remark, applies in said.items() if applies]
