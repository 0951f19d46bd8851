"""Dates and times in the spellings that real files use, or in a declared format."""

import re
from datetime import date, tzinfo

import pyarrow as pa
import pyarrow.compute as pc

from kenpin.language import tr
from kenpin.load.types import ColumnType, Kind
from kenpin.load.values.family import (
    Convert,
    Doubt,
    Family,
    NumberHints,
    Reading,
    all_match,
    all_shaped_like,
    every,
    matching,
    null_unless,
    some,
)
from kenpin.load.values.moments import EPOCH, ERAS, Moments, read_moments
from kenpin.load.values.strptime import MONTH_NAME, format_pattern
from kenpin.load.values.zones import DAY, offsets_in
from kenpin.samples import quotation

_YEAR, _MONTH, _DAY = r"(?P<year>\d{4})", r"(?P<month>\d\d?)", r"(?P<day>\d\d?)"
_ERA = rf"(?P<era>{'|'.join(ERAS)}) ?(?P<era_year>\d\d?|元)"
_CLOCK = (
    r"(?:(?P<japanese_meridiem>午[前後]) ?)?(?P<hour>\d\d?)[:時](?P<minute>\d\d?)"
    r"(?:[:分](?P<second>\d\d?)(?:[.,](?P<fraction>\d+))?秒?|分)?(?: ?(?P<meridiem>[AaPp][Mm]))?"
)
_ZONE = r"(?: ?(?P<zone>Z|UTC|GMT|JST|[-+]\d\d(?::?\d\d)?))?"
_TIME = rf"(?: ?\([月火水木金土日]\))?(?:(?:T|,? +){_CLOCK}{_ZONE})?"
_DATES = [
    *(rf"{_YEAR}{mark}{_MONTH}{mark}{_DAY}" for mark in ("-", "/")),
    rf"{_YEAR}\. ?{_MONTH}\. ?{_DAY}\.?",
    rf"{_YEAR}年 ?{_MONTH}月 ?{_DAY}日",
    rf"{_ERA}年 ?{_MONTH}月 ?{_DAY}日",
    *(rf"{_ERA}{mark}{_MONTH}{mark}{_DAY}" for mark in ("/", r"\.")),
    # With dots, the day comes first everywhere.
    rf"{_DAY}\.{_MONTH}\.{_YEAR}",
    rf"{_DAY}[- ]{MONTH_NAME}[- ]{_YEAR}",
    rf"{MONTH_NAME} {_DAY},? {_YEAR}",
]
_ORDERS = {
    "day first": rf"{_DAY}[-/]{_MONTH}[-/]{_YEAR}",
    "month first": rf"{_MONTH}[-/]{_DAY}[-/]{_YEAR}",
}
# Only a declared type tells these from a number, or from minutes and seconds.
_COMPACT = (
    r"(?P<year>\d{4})(?P<month>\d\d)(?P<day>\d\d)"
    r"(?:[T ]?(?P<hour>\d\d)(?P<minute>\d\d)(?P<second>\d\d)?)?"
)
_FULL_CLOCK = r"(?P<hour>\d\d?):(?P<minute>\d\d):(?P<second>\d\d)(?:\.(?P<fraction>\d+))?"
# Arrow's own parser is strict and fast on these.
_ISO = re.compile(
    r"\d{4}([-/])\d\d\1\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,6})?)?(?:Z|[-+]\d\d(?::?\d\d)?)?)?",
    re.ASCII,
)
_DIRECTIVES = {
    "year": "%Y",
    "month": "%m",
    "month_name": "%b",
    "day": "%d",
    "hour": "%H",
    "minute": "%M",
    "second": "%S",
    "fraction": "%N",
    "zone": "%z",
}


class Times(Family):
    def __init__(
        self,
        declared: ColumnType | None,
        zone: tzinfo | None,
        time_format: str | None = None,
        default_date: date = EPOCH,
        of_day: bool = False,
        past_midnight: bool = False,
    ) -> None:
        self._declared, self._zone, self._default_date = declared, zone, default_date
        self._of_day, self._past_midnight = of_day, past_midnight
        self._is_format_declared = time_format is not None
        self.format = time_format
        if time_format:
            self._patterns = {"": [format_pattern(time_format)]}
        elif of_day:
            self._patterns = {"": [_CLOCK if declared else _FULL_CLOCK]}
        else:
            shared = [each + _TIME for each in _DATES] + ([_COMPACT + _ZONE] if declared else [])
            self._patterns = {order: [*shared, each + _TIME] for order, each in _ORDERS.items()}
        self._first: str | None = None
        # A value that reads with the day or the month first.
        self._orderless_example: str | None = None
        self._has_time = self._has_zone = self._has_zoneless = self._has_nanoseconds = False

    def matches(self, text: pa.Array) -> pa.Array:
        # Most text is spared the many patterns.
        likely = null_unless(pc.match_substring_regex(text, r"\d[-/.:, 年月時]"), text)
        readings = [self._read(likely, order).valid for order in self._patterns]
        return null_unless(text.is_valid(), pa.array(readings[0] | readings[-1]))

    def _read(self, text: pa.Array, order: str) -> Moments:
        return read_moments(text, self._patterns[order], self._default_date, self._past_midnight)

    def observe_plain(self, text: pa.Array) -> Convert | None:
        first = self._first
        iso = _ISO.fullmatch(first) if first else None
        if not first or not iso or self.format != self._format_of(first, _DATES[:2]):
            return None
        shape = re.sub(
            r"\.\d+|\d|\+",
            lambda part: r"\.\d{1,6}" if part[0][0] == "." else r"\d" if part[0] != "+" else "[-+]",
            first,
        )
        if not (all_shaped_like(text, first) or all_match(text, shape)):
            return None
        if some(pc.starts_with(text, "0000")):
            return None
        has_zone = "%z" in (self.format or "")
        own_type = pa.timestamp("us", "UTC" if has_zone else None) if ":" in first else pa.date32()
        try:
            values = (pc.replace_substring(text, "/", "-") if iso[1] == "/" else text).cast(
                own_type
            )
        except pa.ArrowInvalid:
            return None

        def convert(reading: Reading) -> pa.Array:
            if reading.type == own_type:
                return values
            if self._zone and reading.type == pa.timestamp("us", "UTC"):
                return _place_in(self._zone, values)
            return self.observe(text)(reading)

        return convert

    def observe(self, text: pa.Array) -> Convert:
        encoded = text.dictionary_encode()
        distinct = encoded.dictionary
        order = next(iter(self._patterns))
        readings = {order: self._read(distinct, order)}
        is_orderless = readings[order].pattern == len(self._patterns[order])
        if len(self._patterns) > 1 and is_orderless.any():
            self._orderless_example = (
                self._orderless_example or distinct.filter(is_orderless)[0].as_py()
            )
            readings = {
                each: readings.get(each) or self._read(distinct, each) for each in self._patterns
            }
            most = max(each.valid.sum() for each in readings.values())
            readings = {order: each for order, each in readings.items() if each.valid.sum() == most}
            self._patterns = {order: self._patterns[order] for order in readings}
            if self._first and self.format:
                self.format = self._format_of(self._first)
        moments = next(iter(readings.values()))
        self._gather(distinct, moments)
        return lambda reading: (
            readings.get(reading.variant, moments)
            .to_arrow(reading.type, self._zone)
            .take(encoded.indices)
        )

    def _gather(self, distinct: pa.Array, moments: Moments) -> None:
        valid = moments.valid
        self.holds &= bool(valid.all())
        self._has_time |= bool(moments.has_time[valid].any())
        self._has_zone |= bool(moments.has_zone[valid].any())
        self._has_zoneless |= not moments.has_zone[valid].all()
        self._has_nanoseconds |= bool((moments.nanoseconds[valid] % 1000).any())
        if self._first is None and valid.any():
            self._first = distinct.filter(valid)[0].as_py()
            if not self._is_format_declared:
                self.format = self._format_of(self._first)
        if (
            self.format
            and not self._is_format_declared
            and not every(matching(distinct, format_pattern(self.format)))
        ):
            self.format = None

    def _format_of(self, value: str, dates: list[str] | None = None) -> str | None:
        """Return the strptime format of one value, if there is one."""
        patterns = (
            [each + _TIME for each in dates] if dates else next(iter(self._patterns.values()))
        )
        match = next(filter(None, (re.fullmatch(pattern, value) for pattern in patterns)), None)
        groups = [name for name, text in match.groupdict().items() if text] if match else []
        if not match or not set(groups) <= set(_DIRECTIVES):
            return None
        for name in sorted(groups, key=match.start, reverse=True):
            value = value[: match.start(name)] + _DIRECTIVES[name] + value[match.end(name) :]
        return value

    def reading(self, hints: NumberHints) -> Reading | Doubt:
        if len(self._patterns) > 1 and self._orderless_example:
            day_first = self.format or "%d/%m/%Y"
            month_first = day_first.replace("%d", "\0").replace("%m", "%d").replace("\0", "%m")
            return Doubt(
                tr(
                    "{example} may have the day or the month first.",
                    example=quotation(self._orderless_example),
                ),
                tr(
                    'Give the column a `type` and a `format`: "{day_first}" or "{month_first}".',
                    day_first=day_first,
                    month_first=month_first,
                ),
            )
        order = next(iter(self._patterns)) if self._orderless_example else ""
        if self._declared:
            arrow_type = self._declared.arrow
            if self._has_nanoseconds and pa.types.is_timestamp(arrow_type):
                arrow_type = pa.timestamp("ns", arrow_type.tz)
            return Reading(arrow_type, order)
        return self._inferred(order)

    def _inferred(self, order: str) -> Reading | Doubt:
        if self._has_nanoseconds:
            fix = tr("Declare it `timestamp` or `datetime` to keep nanoseconds.")
            reason = tr("most engines would cut its times to microseconds.")
            return Doubt(reason, "" if self._of_day else fix)
        if self._has_zone and self._has_zoneless and not self._zone:
            return Doubt(
                tr("only some of its times have a zone."), tr("Set `timezone` for the others.")
            )
        if self._of_day:
            kind = Kind.TIME
        elif not self._has_time:
            kind = Kind.DATE
        else:
            kind = Kind.TIMESTAMP if self._has_zone or self._zone else Kind.DATETIME
        return Reading(ColumnType(kind).arrow, order)

    def advice(self, value: str) -> str:
        patterns = next(iter(self._patterns.values()))
        if self._of_day or not read_moments(pa.array([value]), patterns, EPOCH, True).valid[0]:
            return ""
        return tr("Declare it `datetime` to read a time past 24:00 as the next day's.")

    def explain(self, value: str) -> Doubt | None:
        moments = self._read(pa.array([value.strip()]), next(iter(self._patterns)))
        kind = self._declared.kind if self._declared else Kind.TIMESTAMP
        shown = quotation(value)
        if not moments.pattern[0]:
            mismatch = Doubt(
                tr("{shown} does not match the format {format}.", shown=shown, format=self.format)
            )
            return mismatch if self._is_format_declared else None
        if not moments.valid[0]:
            return Doubt(
                tr(
                    "{shown} is a day, time or zone that does not exist, or is finer than a "
                    "nanosecond.",
                    shown=shown,
                )
            )
        if kind is Kind.TIME and moments.seconds[0] >= DAY:
            return Doubt(
                tr("{shown} is on the next day, which a time cannot hold.", shown=shown),
                tr("Declare the column `string`, and add it to the date as an interval in SQL."),
            )
        if kind is not Kind.TIMESTAMP and moments.has_zone[0]:
            return Doubt(tr("{shown} would lose its zone as a {kind}.", shown=shown, kind=kind))
        if kind is not Kind.TIMESTAMP:
            return Doubt(
                tr("{shown} would lose its time of day as a {kind}.", shown=shown, kind=kind)
            )
        if self._zone is None:
            return Doubt(
                tr("{shown} has no zone, which a timestamp needs.", shown=shown),
                tr("Set `timezone`, or declare a `datetime`."),
            )
        return Doubt(
            tr(
                "{shown} does not occur exactly once in {zone}, or is out of range.",
                shown=shown,
                zone=self._zone,
            )
        )


def _place_in(zone: tzinfo, wall_clock: pa.Array) -> pa.Array:
    microseconds = wall_clock.cast(pa.timestamp("us")).cast(pa.int64()).fill_null(0).to_numpy()
    offsets, is_single = offsets_in(zone, microseconds // 10**6)
    is_null = wall_clock.is_null().to_numpy(zero_copy_only=False) | ~is_single
    return pa.array(microseconds - offsets * 10**6, pa.timestamp("us", "UTC"), mask=is_null)
