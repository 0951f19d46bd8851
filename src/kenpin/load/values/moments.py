"""Dates and times from the named groups of a pattern. Nothing is cut, or rolls over unasked."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from datetime import date, tzinfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from kenpin.load.values.zones import DAY, find_region, fixed_offset, offsets_in

Integers = NDArray[np.int64]
Flags = NDArray[np.bool_]

MONTHS = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
# Each era's year before its first, and its first day. Before 1873 Japan's calendar was lunar.
_ERAS = {
    "明治 明 M": (1867, date(1873, 1, 1)),
    "大正 大 T": (1911, date(1912, 7, 30)),
    "昭和 昭 S": (1925, date(1926, 12, 25)),
    "平成 平 H": (1988, date(1989, 1, 8)),
    "令和 令 R": (2018, date(2019, 5, 1)),
}
ERAS = {name: era for names, era in _ERAS.items() for name in names.split()}
EPOCH = date(1970, 1, 1)
_FIRST_SECOND, _LAST_SECOND = ((day - EPOCH).days * DAY for day in (date.min, date.max))
_BILLION = 10**9
_NO_OFFSET = DAY
_LAST_BUSINESS_HOUR = 47


@dataclass
class Moments:
    """One entry for each value. Where `valid` is false, the rest means nothing."""

    valid: Flags
    # Since 1970-01-01 00:00 on the value's own clock.
    seconds: Integers
    nanoseconds: Integers
    has_time: Flags
    has_zone: Flags
    offset: Integers
    # Which of the patterns read it, from 1; 0 if none has its shape.
    pattern: Integers

    @classmethod
    def none(cls, size: int) -> "Moments":
        kinds = {Flags: np.bool_, Integers: np.int64}
        return cls(*(np.zeros(size, kinds[field.type]) for field in fields(cls)))  # type: ignore[index]

    def to_arrow(self, arrow_type: pa.DataType, zone: tzinfo | None) -> pa.Array:
        """Return the values, with NULL for each that the type does not hold exactly."""
        seconds, fits = self.seconds, self.valid.copy()
        if pa.types.is_timestamp(arrow_type) and arrow_type.tz:
            offset, zoneless = self.offset.copy(), self.valid & ~self.has_zone
            offset[zoneless], fits[zoneless] = (
                offsets_in(zone, seconds[zoneless]) if zone else (0, False)
            )
            seconds = seconds - offset
        else:
            fits &= ~self.has_zone
        if pa.types.is_date(arrow_type):
            fits &= (seconds % DAY == 0) & (self.nanoseconds == 0)
            return pa.array((seconds // DAY).astype(np.int32), arrow_type, mask=~fits)
        if pa.types.is_time(arrow_type):
            fits &= (seconds >= 0) & (seconds < DAY)
        if arrow_type.unit == "ns":
            fits &= np.abs(seconds) < 2**63 // _BILLION
            return pa.array(seconds * _BILLION + self.nanoseconds, arrow_type, mask=~fits)
        fits &= self.nanoseconds % 1000 == 0
        return pa.array(seconds * 10**6 + self.nanoseconds // 1000, arrow_type, mask=~fits)


def read_moments(
    text: pa.Array, patterns: Sequence[str], default: date = EPOCH, past_midnight: bool = False
) -> Moments:
    """Read each value with the first pattern that has its shape.

    With `past_midnight`, 25:30 is 01:30 on the next day.
    """
    moments = Moments.none(len(text))
    places = np.flatnonzero(_flags(text.is_valid()))
    for number, pattern in enumerate(patterns, 1):
        if not len(places):
            break
        unread = text.take(places)
        is_shaped = _flags(pc.match_substring_regex(unread, rf"\A(?:{pattern})\z"))
        if is_shaped.any():
            groups = pc.extract_regex(unread.filter(is_shaped), rf"\A(?:{pattern})\z")
            found = _Parts(groups, default, past_midnight).assemble(number)
            for field in fields(Moments):
                getattr(moments, field.name)[places[is_shaped]] = getattr(found, field.name)
            places = places[~is_shaped]
    return moments


def _flags(mask: pa.Array) -> Flags:
    return np.asarray(mask.to_numpy(zero_copy_only=False), np.bool_)


class _Parts:
    def __init__(self, groups: pa.StructArray, default: date, past_midnight: bool) -> None:
        self.past_midnight = past_midnight
        self.groups = dict(zip(groups.type.names, groups.flatten(), strict=True))
        self.size, self.default = len(groups), default
        self.valid = np.ones(self.size, np.bool_)

    def has(self, name: str) -> Flags:
        if name not in self.groups:
            return np.zeros(self.size, np.bool_)
        return _flags(pc.not_equal(self.groups[name], ""))

    def number(self, name: str, low: int, high: int, default: int = 0) -> Integers:
        if name not in self.groups:
            return np.full(self.size, default, np.int64)
        digits = pc.if_else(self.has(name), self.groups[name], str(default))
        numbers = np.asarray(digits.cast(pa.int64()), np.int64)
        self.valid &= (numbers >= low) & (numbers <= high)
        return np.clip(numbers, low, high)

    def looked_up(self, name: str, meaning: Callable[[str], int]) -> Integers:
        encoded = self.groups[name].dictionary_encode()
        meanings = np.array([meaning(word) for word in encoded.dictionary.to_pylist()], np.int64)
        return meanings[np.asarray(encoded.indices, np.int64)]

    def assemble(self, pattern: int) -> Moments:
        nanoseconds = self._nanoseconds()
        if "epoch" in self.groups or "epoch_ms" in self.groups:
            seconds, nanoseconds = self._since_epoch(nanoseconds)
            has_time = has_zone = np.ones(self.size, np.bool_)
            offset = np.zeros(self.size, np.int64)
        else:
            seconds = self._days() * DAY + self._seconds_of_day(nanoseconds)
            has_time, has_zone = self.has("hour") | self.has("hour12"), self.has("zone")
            self.valid &= seconds < _LAST_SECOND + DAY
            offset = self._offsets(seconds)
        patterns = np.full(self.size, pattern, np.int64)
        return Moments(self.valid, seconds, nanoseconds, has_time, has_zone, offset, patterns)

    def _nanoseconds(self) -> Integers:
        if self.has("fraction").any():
            digits = pc.ascii_rtrim(self.groups["fraction"], "0")
            self.valid &= _flags(pc.less_equal(pc.binary_length(digits), 9))
            self.groups["nanoseconds"] = pc.ascii_rpad(
                pc.utf8_slice_codeunits(digits, 0, 9), 9, "0"
            )
        return self.number("nanoseconds", 0, _BILLION - 1)

    def _since_epoch(self, nanoseconds: Integers) -> tuple[Integers, Integers]:
        if "epoch_ms" in self.groups:
            whole, milliseconds = np.divmod(
                self.number("epoch_ms", _FIRST_SECOND * 1000, _LAST_SECOND * 1000), 1000
            )
            return whole, milliseconds * 10**6
        sign = np.where(_flags(pc.starts_with(self.groups["epoch"], "-")), -1, 1)
        carried, nanoseconds = np.divmod(sign * nanoseconds, _BILLION)
        return self.number("epoch", _FIRST_SECOND + 1, _LAST_SECOND) + carried, nanoseconds

    def _years(self) -> Integers:
        if "era" in self.groups:
            self.groups["era_year"] = pc.replace_substring(self.groups["era_year"], "元", "1")
            return self.looked_up("era", lambda era: ERAS[era][0]) + self.number("era_year", 1, 99)
        short = self.number("short_year", 0, 99)
        if "century" in self.groups:
            return self.number("century", 1, 99) * 100 + short
        if "short_year" in self.groups:
            return short + np.where(short >= 69, 1900, 2000)
        return self.number("year", 1, 9999, self.default.year)

    def _days(self) -> Integers:
        # As in Ruby, a format with a year or a month starts that year or month.
        has_year = bool({"year", "short_year", "century"} & set(self.groups))
        has_month = bool({"month", "month_name"} & set(self.groups))
        if "month_name" in self.groups:
            starts = [month[:3] for month in MONTHS]
            month = self.looked_up("month_name", lambda name: starts.index(name[:3].lower()) + 1)
        else:
            month = self.number("month", 1, 12, 1 if has_year else self.default.month)
        months = (self._years() - 1970) * 12 + month - 1
        if "day_of_year" in self.groups:
            months, span, day = months // 12 * 12, 12, self.number("day_of_year", 1, 366)
        else:
            span, day = (
                1,
                self.number("day", 1, 31, 1 if has_year or has_month else self.default.day),
            )
        start, end = (
            each.astype("datetime64[M]").astype("datetime64[D]").astype(np.int64)
            for each in (months, months + span)
        )
        days = start + day - 1
        self.valid &= days < end
        if "era" in self.groups:
            self.valid &= days >= self.looked_up("era", lambda era: (ERAS[era][1] - EPOCH).days)
        return days

    def _seconds_of_day(self, nanoseconds: Integers) -> Integers:
        hour = (
            self.number("hour12", 1, 12, 12)
            if "hour12" in self.groups
            else self.number("hour", 0, _LAST_BUSINESS_HOUR)
        )
        for name in {"meridiem", "japanese_meridiem"} & set(self.groups):
            is_late = self.looked_up(name, lambda word: word[:1] in ("p", "P") or word == "午後")
            self.valid &= ~self.has(name) | (hour <= 12) | ((is_late == 1) & (hour < 24))
            if name == "japanese_meridiem":
                # 午前12時 is noon by law and midnight by habit.
                self.valid &= ~self.has(name) | (hour != 12) | (is_late == 1)
            hour = np.where(self.has(name), hour % 12 + 12 * is_late, hour)
        seconds = hour * 3600 + self.number("minute", 0, 59) * 60 + self.number("second", 0, 59)
        if not self.past_midnight:
            # 24:00:00 is the end of the day; 24:30 is no time.
            self.valid &= (seconds < DAY) | ((seconds == DAY) & (nanoseconds == 0))
        return seconds

    def _offsets(self, seconds: Integers) -> Integers:
        if not self.has("zone").any():
            return np.zeros(self.size, np.int64)

        def fixed(name: str) -> int:
            offset = fixed_offset(name) if name else 0
            return _NO_OFFSET if offset is None else offset

        offsets = self.looked_up("zone", fixed)
        for name in self.groups["zone"].filter(offsets == _NO_OFFSET).unique().to_pylist():
            if region := find_region(name):
                here = _flags(pc.equal(self.groups["zone"], name)) & self.valid
                offsets[here], self.valid[here] = offsets_in(region, seconds[here])
        self.valid &= offsets != _NO_OFFSET
        return offsets
