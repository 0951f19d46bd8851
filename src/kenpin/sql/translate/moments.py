"""Steps on dates and times that several engines' functions share."""

import calendar
import math
import re
from collections.abc import Callable
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from typing import TypeVar

from kenpin.language import translatable
from kenpin.sql.exact_values import read_zone
from kenpin.sql.translate.library import Library, Unsure, sure, valid

_Conversion = Callable[[date], datetime]
_Moment = TypeVar("_Moment", bound=date)

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MONTHS_IN = {"month": 1, "quarter": 3, "year": 12}
LENGTH_OF = {
    "microsecond": timedelta(microseconds=1),
    "millisecond": timedelta(milliseconds=1),
    "second": timedelta(seconds=1),
    "minute": timedelta(minutes=1),
    "hour": timedelta(hours=1),
    "day": timedelta(days=1),
    "week": timedelta(weeks=1),
}
# Not the calendar module's, which follow the locale.
MONTH_NAMES = (
    *("January", "February", "March", "April", "May", "June", "July", "August"),
    *("September", "October", "November", "December"),
)
DAY_NAMES = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")


def zone_named(name: str) -> tzinfo:
    """Engines disagree on abbreviations such as JST."""
    sure(re.fullmatch(r"[+-]\d\d?(:\d\d)?|UTC|Japan|[A-Z]\w+(/[\w+-]+)+", name))
    try:
        return read_zone(name)
    except (KeyError, ValueError, OSError):
        raise Unsure from None


def as_datetime(value: date, zone: tzinfo = UTC) -> datetime:
    """Return the wall-clock time of a date, of a time, or of an instant in this zone."""
    if not isinstance(value, datetime):
        return datetime.combine(value, time())
    return value.astimezone(zone).replace(tzinfo=None) if value.tzinfo else value


def as_instant(value: date, zone: tzinfo = UTC) -> datetime:
    moment = value if isinstance(value, datetime) else as_datetime(value)
    if moment.tzinfo:
        return moment.astimezone(UTC)
    early, late = (moment.replace(tzinfo=zone, fold=fold).astimezone(UTC) for fold in (0, 1))
    # Engines settle the hour that a change of clocks skips or repeats in different ways.
    sure(early == late)
    return early


def in_session_zone(library: Library) -> tuple[_Conversion, _Conversion]:
    """Return `as_datetime` and `as_instant` for whatever zone the library has when they run."""
    return (
        lambda value: as_datetime(value, library.zone),
        lambda value: as_instant(value, library.zone),
    )


def add_months(value: _Moment, months: int) -> _Moment:
    year, month = divmod(value.year * 12 + value.month - 1 + months, 12)
    valid(1 <= year <= 9999, translatable("the date is out of range"))
    day = min(value.day, calendar.monthrange(year, month + 1)[1])
    return value.replace(year=year, month=month + 1, day=day)


def start_of(moment: datetime, unit: str, first_weekday: int = 0) -> datetime:
    """Truncate a wall-clock time. Weekdays count from Monday, 0."""
    if months := MONTHS_IN.get(unit):
        return datetime(moment.year, moment.month - (moment.month - 1) % months, 1)
    # The year 1 begins on a Monday.
    origin = datetime.min + timedelta(days=first_weekday if unit == "week" else 0)
    return moment - (moment - origin) % LENGTH_OF[unit]


def field_of(moment: datetime, name: str) -> int:
    """Return a part that every engine counts alike."""
    if name in ("year", "month", "day", "hour", "minute", "second"):
        return int(getattr(moment, name))
    week = moment.isocalendar()
    return {
        "quarter": (moment.month + 2) // 3,
        "dayofyear": moment.timetuple().tm_yday,
        "isoweek": week.week,
        "isoyear": week.year,
    }[name]


def clock_text(value: datetime | time, digit_step: int = 1) -> str:
    """Return hours, minutes and seconds, with as few digits after them as this step allows."""
    digits = f"{value.microsecond:06}"
    length = math.ceil(len(digits.rstrip("0")) / digit_step) * digit_step
    return f"{value:%H:%M:%S}" + (f".{digits[:length]}" if length else "")


def moment_text(moment: datetime, digit_step: int = 1) -> str:
    return f"{moment.date()} {clock_text(moment, digit_step)}"
