"""Spells a workbook's numbers as their formats mean them: as dates, times, codes or numbers."""

import re
from decimal import Decimal
from enum import Enum, auto
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kenpin.load.excel.workbook import Integers
from kenpin.load.values.family import every, matching, rewrite_where


class Meaning(Enum):
    NUMBER = auto()
    CODE = auto()
    DATE = auto()
    DATE_AND_TIME = auto()
    TIME = auto()
    ELAPSED_TIME = auto()


# ECMA-376 part 1, 18.8.30. The file holds no code for these; 27 to 58 are East Asian, 71 on Thai.
_BUILT_IN = {
    **dict.fromkeys([*range(14, 18), *range(27, 37), *range(50, 59), *range(71, 82)], Meaning.DATE),
    **dict.fromkeys([18, 19, 20, 21, 32, 33, 45, 47, 75, 76, 78, 80], Meaning.TIME),
    **dict.fromkeys([22, 77], Meaning.DATE_AND_TIME),
    **dict.fromkeys([46, 79], Meaning.ELAPSED_TIME),
}
_LITERAL = re.compile(r'"[^"]*"|[\\_*].|\[(?![hms]+\])[^]]*\]|general|g/標準|(?<=s)[.,]0+')
# A section such as 000-0000, with the limit that Excel's postal code format puts before it.
_MASK = re.compile(r"(?:\[<=(\d+)\])?(0+(?:-0+)*)")
_DAY = 86_400_000
_EPOCH_1900, _EPOCH_1904, _FIRST_DAY, _END = (
    int(np.datetime64(day, "ms").astype(np.int64))
    for day in ("1899-12-30", "1904-01-01", "0001-01-01", "10000-01-01")
)
# Excel counts a 29 February 1900, which never was.
_LEAP_DAY = 60


@lru_cache(maxsize=1024)
def meaning_of(code: str | int) -> Meaning:
    """
    >>> [meaning_of(code).name for code in (57, '[$-411]ggge"年"', "h:mm", "0.0E+00", '0"days"')]
    ['DATE', 'DATE', 'TIME', 'NUMBER', 'NUMBER']
    """
    if isinstance(code, int):
        return _BUILT_IN.get(code, Meaning.NUMBER)
    if code != "0" and _masks(code):
        return Meaning.CODE
    section = _LITERAL.sub("", code.lower()).partition(";")[0]
    letters = set(re.findall("[a-z]", re.sub("am/pm|a/p", "", section)))
    # g, e and r are an era and its year, and a is a weekday.
    if re.search("[0#?]", section) or not (
        letters & set("ymdhs") or set() < letters <= set("gera")
    ):
        return Meaning.NUMBER
    if "[" in section:
        return Meaning.ELAPSED_TIME
    if not letters & set("hs"):
        return Meaning.DATE
    return Meaning.TIME if letters <= set("hms") else Meaning.DATE_AND_TIME


@lru_cache(maxsize=1024)
def _masks(code: str) -> list[re.Match[str]]:
    sections = [_MASK.fullmatch(each) for each in re.sub(r'\\-|"-"', "-", code).split(";")]
    masks = [section for section in sections if section]
    is_mask = len(masks) == len(sections) and all(mask[1] for mask in masks[:-1])
    return masks if is_mask else []


def spell(stored: pa.Array, code: str | int, counts_from_1904: bool, decimal_mark: str) -> pa.Array:
    """Return the text of numbers that share a format. NULL is a date outside the calendar.

    >>> spell(pa.array(["45000", "45000.5", "20230315"]), 31, False, ".").to_pylist()
    ['2023-03-15', '2023-03-15 12:00:00', None]
    """
    meaning = meaning_of(code)
    if meaning not in (Meaning.NUMBER, Meaning.CODE):
        return _spell_moments(stored, meaning, counts_from_1904)
    text = _shortest(stored)
    if meaning is Meaning.CODE:
        text = rewrite_where(
            matching(text, r"\d+"), text, lambda digits: _padded(digits, str(code))
        )
    return text if decimal_mark == "." else pc.replace_substring(text, ".", decimal_mark)


def _shortest(stored: pa.Array) -> pa.Array:
    """Spell 1.1000000000000001 as the 1.1 that was typed."""
    is_whole = matching(stored, r"0|-?[1-9]\d{0,20}")
    if every(is_whole):
        return stored
    doubles = pc.add(stored.cast(pa.float64()), 0.0)
    text = pc.if_else(is_whole, stored, doubles.cast(pa.string()))
    return rewrite_where(pc.match_substring(text, "e"), text, _without_exponent)


def _without_exponent(text: str) -> str:
    # Spelled out, a formula's rounding residue could outgrow every decimal type.
    return f"{Decimal(text):f}" if 1e-9 <= abs(float(text)) < 1e21 else repr(float(text))


def _padded(digits: str, code: str) -> str:
    """
    >>> _padded("600042", r"[<=999]000;[<=9999]000\\-00;000\\-0000"), _padded("12345", "000")
    ('060-0042', '12345')
    """
    fitting = (mask[2] for mask in _masks(code) if not mask[1] or int(digits) <= int(mask[1]))
    mask = next(fitting, "0")
    padded = digits.zfill(mask.count("0"))
    spare = len(padded) - mask.count("0")
    return padded[:spare] + mask.replace("0", "{}").format(*padded[spare:])


def _spell_moments(stored: pa.Array, meaning: Meaning, counts_from_1904: bool) -> pa.Array:
    days = np.nan_to_num(stored.cast(pa.float64()).to_numpy(), nan=1e9).clip(-1e9, 1e9)
    elapsed = np.round(days * _DAY).astype(np.int64)
    if meaning is Meaning.ELAPSED_TIME:
        return _spell_elapsed(elapsed)
    is_early = (elapsed > 0) & (elapsed < _LEAP_DAY * _DAY)
    instants = elapsed + (_EPOCH_1904 if counts_from_1904 else _EPOCH_1900 + is_early * _DAY)
    is_outside = (instants < _FIRST_DAY) | (instants >= _END)
    text = _spell_instants(np.where(is_outside, 0, instants), meaning is Meaning.DATE)
    if not counts_from_1904:
        is_leap_day = pa.array(elapsed // _DAY == _LEAP_DAY)
        text = rewrite_where(is_leap_day, text, lambda day: day.replace("02-28", "02-29"))
    # Under a time's format, a small number is hours past midnight and not a day of 1900.
    is_time = (elapsed >= 0) & (elapsed < (_LEAP_DAY * _DAY if meaning is Meaning.TIME else _DAY))
    if is_time.any():
        text = pc.replace_with_mask(text, pa.array(is_time), _spell_elapsed(elapsed[is_time], 2))
    return pc.if_else(is_outside, None, text)


def _spell_instants(milliseconds: Integers, may_be_dates: bool) -> pa.Array:
    is_date = (milliseconds % _DAY == 0) & may_be_dates
    dates = pa.array((milliseconds // _DAY).astype(np.int32), pa.date32()).cast(pa.string())
    if is_date.all():
        return dates
    seconds = pa.array(milliseconds // 1000, pa.timestamp("s")).cast(pa.string())
    return pc.if_else(is_date, dates, _with_fraction(seconds, milliseconds % 1000))


def _spell_elapsed(milliseconds: Integers, hour_digits: int = 1) -> pa.Array:
    seconds, fraction = np.divmod(np.abs(milliseconds), 1000)
    hours = _digits(seconds // 3600, hour_digits)
    clock = pc.binary_join_element_wise(
        hours, _digits(seconds // 60 % 60, 2), _digits(seconds % 60, 2), ":"
    )
    sign = pc.if_else(milliseconds < 0, "-", "")
    return pc.binary_join_element_wise(sign, _with_fraction(clock, fraction), "")


def _with_fraction(clock: pa.Array, milliseconds: Integers) -> pa.Array:
    if not milliseconds.any():
        return clock
    longer = pc.binary_join_element_wise(clock, _digits(milliseconds * 1000, 6), ".")
    return pc.if_else(milliseconds > 0, longer, clock)


def _digits(numbers: Integers, width: int) -> pa.Array:
    return pc.ascii_lpad(pa.array(numbers).cast(pa.string()), width, "0")
