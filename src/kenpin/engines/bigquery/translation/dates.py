"""BigQuery's functions of dates and times, and its casts to those."""

import re
from datetime import date, datetime, time, timedelta, tzinfo
from functools import partial
from typing import Any

from kenpin.engines.bigquery.translation.library import BIGQUERY
from kenpin.language import translatable
from kenpin.sql.exact_values import read_zone
from kenpin.sql.translate import arithmetic, moments
from kenpin.sql.translate.library import Unsure, sure, valid
from kenpin.sql.translate.moments import (
    EPOCH,
    LENGTH_OF,
    MONTHS_IN,
    as_datetime,
    as_instant,
    zone_named,
)

add, function = BIGQUERY.add, BIGQUERY.function

_MOMENTS = {kind: kind for kind in ("DATE", "TIMESTAMP", "TIMESTAMPTZ")}
_DATE = r"(\d{4})-(\d\d?)-(\d\d?)"
_TIME = r"(\d\d?):(\d\d?):(\d\d?)(?:\.(\d{1,6}))?"
_MOMENT = re.compile(
    rf"{_DATE}(?:[ Tt]{_TIME})?(?:([+-]\d\d?(?::\d\d)?|Z)| ([A-Z][\w/]+))?", re.ASCII
)
_WEEKDAYS = {f"week({name.lower()})": number for number, name in enumerate(moments.DAY_NAMES)}
_WEEKDAYS |= {"week": 6, "isoweek": 0}
_ELEMENT = re.compile(r"%E[*\d]?.|%.|.", re.DOTALL)
_SHORTHANDS = {
    "%F": "%Y-%m-%d",
    "%T": "%H:%M:%S",
    "%X": "%H:%M:%S",
    "%R": "%H:%M",
    "%D": "%m/%d/%y",
}
_SHORTHANDS |= {"%x": "%m/%d/%y", "%E4Y": "%Y"}

BIGQUERY.read_literals_as(*_MOMENTS, "TIME")


def _clock(parts: tuple[str | None, ...]) -> time:
    hour, minute, second = (int(part or 0) for part in parts[:3])
    sure(second != 60)
    return time(hour, minute, second, int((parts[3] or "").ljust(6, "0")))


def _read(text: str) -> tuple[datetime, str | None]:
    """Return a time and its zone. What is nearly in BigQuery's one form may yet be accepted."""
    parts = _MOMENT.fullmatch(text)
    sure(parts or not re.match(r"\d{4,5}-\d\d?-\d", text))
    valid(parts, translatable("it is not in the form YYYY-MM-DD"))
    assert parts
    day = date(int(parts[1]), int(parts[2]), int(parts[3]))
    sure(parts[4] or not (parts[8] or parts[9]))
    return datetime.combine(day, _clock(parts.groups()[3:7])), parts[8] or parts[9]


@function("cast as date", "DATE")
def _to_date(value: Any) -> date:
    if isinstance(value, str):
        valid(
            re.fullmatch(_DATE, value, re.ASCII), translatable("it is not in the form YYYY-MM-DD")
        )
        value = _read(value)[0]
    return as_datetime(value).date()


@function("cast as datetime", "TIMESTAMP")
def _to_datetime(value: Any) -> datetime:
    if isinstance(value, str):
        value, zone = _read(value)
        valid(not zone, translatable("a DATETIME has no time zone"))
    return as_datetime(value)


@function("timestamp", "TIMESTAMPTZ")
def _to_timestamp(value: Any, zone: str | None = None) -> datetime:
    if isinstance(value, str):
        value, own = _read(value)
        valid(not (own and zone), translatable("two time zones are given"))
        zone = "UTC" if own == "Z" else own or zone
    return as_instant(value, zone_named(zone or "UTC"))


@function("cast as time", "TIME")
def _to_time(value: Any) -> time:
    if isinstance(value, str):
        parts = re.fullmatch(_TIME, value, re.ASCII)
        sure(parts or not re.match(r"\d\d?:\d", value))
        valid(parts, translatable("it is not in the form HH:MM:SS"))
        return _clock(parts.groups() if parts else ())
    return value if isinstance(value, time) else as_datetime(value).time()


add("cast as timestamp", "TIMESTAMPTZ", lambda value: _to_timestamp(value))


def _local(value: Any, zone: str = "UTC") -> datetime:
    """A string here is a literal, which BigQuery takes for the type that the function needs."""
    return as_datetime(_to_timestamp(value) if isinstance(value, str) else value, zone_named(zone))


@function("date", "DATE")
def _date(first: Any, *rest: Any) -> date:
    return date(first, *rest) if isinstance(first, int) else _local(first, *rest).date()


@function("datetime", "TIMESTAMP")
def _datetime(first: Any, *rest: Any) -> datetime:
    if rest and isinstance(rest[0], time):
        return datetime.combine(_to_date(first), *rest)
    return datetime(first, *rest) if isinstance(first, int) else _local(first, *rest)


@function("time", "TIME")
def _time(first: Any, *rest: Any) -> time:
    return time(first, *rest) if isinstance(first, int) else _local(first, *rest).time()


def _added(sign: int, value: Any, amount: int, unit: str) -> Any:
    is_instant = isinstance(value, datetime) and value.tzinfo
    if unit in MONTHS_IN:
        sure(not is_instant)
        return moments.add_months(value, sign * amount * MONTHS_IN[unit])
    moment = value if isinstance(value, datetime) or unit in ("day", "week") else as_datetime(value)
    return moment + sign * amount * LENGTH_OF[unit]


def _start(moment: datetime, unit: str) -> datetime:
    if unit == "isoyear":
        return datetime.fromisocalendar(moment.isocalendar().year, 1, 1)
    return moments.start_of(moment, "week" if unit in _WEEKDAYS else unit, _WEEKDAYS.get(unit, 0))


def _truncated(value: Any, unit: str, zone: str = "UTC") -> date:
    start = _start(_local(value, zone), unit)
    if not isinstance(value, datetime):
        return start.date()
    return as_instant(start, zone_named(zone)) if value.tzinfo else start


def _difference(end: date, start: date, unit: str) -> int:
    if any(isinstance(side, datetime) and side.tzinfo for side in (end, start)):
        # Whole units between instants; for the other types, boundaries crossed.
        sure(unit != "week")
        elapsed = (as_instant(end) - as_instant(start)) // LENGTH_OF["microsecond"]
        return arithmetic.whole_quotient(elapsed, LENGTH_OF[unit] // LENGTH_OF["microsecond"])
    last, first = (_start(_local(side), unit) for side in (end, start))
    if unit == "isoyear":
        return last.isocalendar().year - first.isocalendar().year
    if unit in MONTHS_IN:
        return ((last.year - first.year) * 12 + last.month - first.month) // MONTHS_IN[unit]
    return (last - first) // LENGTH_OF["week" if unit in _WEEKDAYS else unit]


def _on_a_day(clock: time) -> datetime:
    return datetime.combine(EPOCH, clock)


add("time_add", "TIME", lambda clock, *span: _added(1, _on_a_day(clock), *span).time())
add("time_sub", "TIME", lambda clock, *span: _added(-1, _on_a_day(clock), *span).time())
add("time_trunc", "TIME", lambda clock, unit: _start(_on_a_day(clock), unit).time())
add("time_diff", "BIGINT", lambda a, b, unit: _difference(_on_a_day(a), _on_a_day(b), unit))
for _kind in ("date", "datetime", "timestamp"):
    # The DATETIME functions take a DATE as a DATETIME.
    _types = _MOMENTS if _kind == "date" else {**_MOMENTS, "DATE": "TIMESTAMP"}
    add(f"{_kind}_add", _types, partial(_added, 1))
    add(f"{_kind}_sub", _types, partial(_added, -1))
    add(f"{_kind}_trunc", _types, _truncated)
    add(f"{_kind}_diff", "BIGINT", _difference)


@function("last_day", "DATE")
def _last_day(value: Any, unit: str = "month") -> date:
    start = _start(_local(value), unit).date()
    if unit in _WEEKDAYS:
        return start + timedelta(days=6)
    return moments.add_months(start, MONTHS_IN[unit]) - timedelta(days=1)


@function("extract", "BIGINT")
def _extract(value: Any, part: str, zone: str = "UTC") -> int:
    moment = _on_a_day(value) if isinstance(value, time) else _local(value, zone)
    if part.startswith("week"):
        days_into_week = (moment.weekday() - _WEEKDAYS[part]) % 7
        return (moments.field_of(moment, "dayofyear") + 6 - days_into_week) // 7
    own = {
        "dayofweek": moment.isoweekday() % 7 + 1,
        "millisecond": moment.microsecond // 1000,
        "microsecond": moment.microsecond,
    }
    return own[part] if part in own else moments.field_of(moment, part)


@function("generate_date_array", "DATE[]")
def _generate_date_array(start: Any, end: Any, amount: int = 1, unit: str = "day") -> list[date]:
    valid(amount, translatable("the step is zero"))
    day, last, days = _to_date(start), _to_date(end), []
    while day <= last if amount > 0 else day >= last:
        days.append(day)
        day = _added(1, day, amount, unit)
    return days


for _name, _unit in (("seconds", "second"), ("millis", "millisecond"), ("micros", "microsecond")):
    _length = LENGTH_OF[_unit]
    add(f"unix_{_name}", "BIGINT", partial(lambda n, x: (_to_timestamp(x) - EPOCH) // n, _length))
    add(f"timestamp_{_name}", "TIMESTAMPTZ", partial(lambda n, x: EPOCH + x * n, _length))
add("unix_date", "BIGINT", lambda value: (_to_date(value) - EPOCH.date()).days)
add("date_from_unix_date", "DATE", lambda days: EPOCH.date() + timedelta(days=days))


def _elements(pattern: str) -> list[str]:
    return _ELEMENT.findall(
        "".join(_SHORTHANDS.get(part, part) for part in _ELEMENT.findall(pattern))
    )


@function("format_date, format_datetime, format_timestamp", "VARCHAR")
def _format(pattern: str, value: Any, zone: str = "UTC") -> str:
    moment = _local(value, zone)
    # Earlier years are not padded in the same way.
    sure(moment.year >= 1000)
    is_instant = isinstance(value, datetime) and value.tzinfo
    local = value.astimezone(zone_named(zone)) if is_instant else moment
    return "".join(
        _formatted(element, local, isinstance(value, datetime)) for element in _elements(pattern)
    )


@function("format_time", "VARCHAR")
def _format_time(pattern: str, clock: time) -> str:
    sure(all(len(element) == 1 or element[-1] in "HIMSp" for element in _elements(pattern)))
    return _format(pattern, _on_a_day(clock))


def _formatted(element: str, moment: datetime, has_time: bool) -> str:
    if len(element) == 1:
        sure(element != "%")
        return element
    month, day = moments.MONTH_NAMES[moment.month - 1], moments.DAY_NAMES[moment.weekday()]
    known = {"%B": month, "%b": month[:3], "%h": month[:3], "%A": day, "%a": day[:3], "%%": "%"}
    known |= {"%e": f"{moment.day:2}", "%Q": str(moments.field_of(moment, "quarter"))}
    known |= {f"%{letter}": moment.strftime(f"%{letter}") for letter in "YymdjuwUWGV"}
    if has_time:
        known |= {f"%{letter}": moment.strftime(f"%{letter}") for letter in "HIMS"}
        known |= {"%p": "AM" if moment.hour < 12 else "PM", "%E*S": moments.clock_text(moment)[6:]}
        known |= {f"%E{n}S": f"{moment:%S.%f}"[: 3 + n] for n in range(1, 7)}
    if moment.tzinfo:
        known |= {"%z": f"{moment:%z}", "%Ez": f"{moment:%z}"[:3] + ":" + f"{moment:%z}"[3:]}
    return known[element]


_PARSED = {
    "%Y": r"(?P<year>\d{1,4}+)",
    "%y": r"(?P<short_year>\d{1,2}+)",
    "%m": r"(?P<month>\d{1,2}+)",
    "%d": r"(?P<day>\d{1,2}+)",
    "%H": r"(?P<hour>\d{1,2}+)",
    "%M": r"(?P<minute>\d{1,2}+)",
    "%S": r"(?P<second>\d{1,2}+)",
    "%E*S": r"(?P<second>\d{1,2}+)(\.(?P<fraction>\d{1,6}))?",
    "%z": r"(?P<zone>[+-]\d{4})",
    "%Ez": r"(?P<zone>[+-]\d\d:\d\d)",
    "%b": rf"(?P<name>(?i:{'|'.join(f'{m}|{m[:3]}' for m in moments.MONTH_NAMES)}))",
    " ": r"\s*",
}
_PARSED["%B"] = _PARSED["%b"]


def _parse(pattern: str, text: str, allowed: str) -> tuple[datetime, tzinfo | None]:
    elements = _elements(pattern)
    sure(all(len(element) == 1 or element[-1] in allowed for element in elements))
    try:
        form = "".join(_PARSED[e] if e in _PARSED or "%" in e else re.escape(e) for e in elements)
        match = re.fullmatch(rf"\s*{form}\s*", text, re.ASCII)
    except re.error:
        raise Unsure from None
    # BigQuery also takes spaces and signs before a number, and further forms of zone.
    lenient = re.search(r"[\s+]|(^|\D)-|\d{5}\D|\.\d{7}", text.strip()) or "(?P<zone>" in form
    sure(match or not lenient or not re.search(r"\d", text))
    valid(match, translatable("it does not match the format"))
    found = {name: part for name, part in (match.groupdict() if match else {}).items() if part}
    if name := found.get("name"):
        found["month"] = str(
            [month[:3] for month in moments.MONTH_NAMES].index(name[:3].title()) + 1
        )
    if short := found.get("short_year"):
        found["year"] = str(int(short) + (2000 if int(short) < 69 else 1900))
    day = date(int(found.get("year", 1970)), int(found.get("month", 1)), int(found.get("day", 1)))
    clock = _clock(tuple(found.get(name) for name in ("hour", "minute", "second", "fraction")))
    zone = read_zone(found["zone"]) if "zone" in found else None
    return datetime.combine(day, clock), zone


@function("parse_timestamp", "TIMESTAMPTZ")
def _parse_timestamp(pattern: str, text: str, zone: str = "UTC") -> datetime:
    moment, own = _parse(pattern, text, "YymdbBHMSz")
    return as_instant(moment, own or zone_named(zone))


add("parse_date", "DATE", lambda pattern, text: _parse(pattern, text, "YymdbB")[0].date())
add("parse_datetime", "TIMESTAMP", lambda pattern, text: _parse(pattern, text, "YymdbBHMS")[0])
add("parse_time", "TIME", lambda pattern, text: _parse(pattern, text, "HMS")[0].time())
