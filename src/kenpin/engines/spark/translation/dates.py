"""Spark's functions of dates and times, and its casts to those."""

import math
import operator
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime, timedelta
from functools import partial, wraps
from typing import Any

from kenpin.engines.spark.translation.library import SPARK
from kenpin.engines.spark.translation.numbers import BLANKS, NUMBERS
from kenpin.sql.exact_values import fit
from kenpin.sql.sized_types import sql_type
from kenpin.sql.translate import moments, patterns
from kenpin.sql.translate.library import Unsure, sure

add, function = SPARK.add, SPARK.function
as_datetime, as_instant = moments.in_session_zone(SPARK)

_DATE_CODES = {"yyyy": "%Y", "MM": "%m", "dd": "%d", "HH": "%H", "mm": "%M", "ss": "%S"}
_UNITS = {"yyyy": "year", "yy": "year", "mon": "month", "mm": "month", "dd": "day"}

SPARK.add_signatures("-", NUMBERS | {"DATE; INTEGER": "DATE"})
SPARK.add_signatures("+ INTERVAL", {kind: kind for kind in ("DATE", "TIMESTAMP", "TIMESTAMPTZ")})


@function("cast as date, date", "DATE")
def to_date(value: Any) -> date | None:
    if not isinstance(value, str):
        return as_datetime(value).date()
    text = value.strip(BLANKS)
    sure(not re.match(r"[+-]|\d{5,7}(\D|$)", text))
    if parts := re.fullmatch(r"(\d{4})(?:-(\d\d?)(?:-(\d\d?)(?:[ T].*)?)?)?", text, re.ASCII):
        sure(int(parts[1]))
        with suppress(ValueError):
            return date(*(int(part or 1) for part in parts.groups()))
    return None


@function("cast as timestamp", "TIMESTAMPTZ")
def to_timestamp(value: Any) -> datetime | None:
    if type(value) is int:
        return moments.EPOCH + timedelta(seconds=value)
    if not isinstance(value, str):
        return as_instant(value)
    if not re.search(r"\d", value) or re.match(r"\d{4}/", value):
        return None
    sure(re.fullmatch(r"[\d-]{8,10}([ T]\d+:\d+:[\d.]+(Z|[+-]\d\d:\d\d)?)?", value))
    try:
        moment: datetime = fit(value, sql_type("timestamp", "spark"), SPARK.zone)
    except ValueError:
        raise Unsure from None
    return moment


def _of_time(read: Callable[[Any], Any], step: Callable[..., Any]) -> Callable[..., Any]:
    """Spark casts the first argument, and text that is no date gives NULL."""

    @wraps(step)
    def run(value: Any, *rest: Any) -> Any:
        return None if (moment := read(value)) is None else step(as_datetime(moment), *rest)

    return run


def _start(moment: datetime, unit: str) -> datetime:
    return moments.start_of(moment, _UNITS.get(unit.lower(), unit.lower()))


def _trunc(moment: datetime, unit: str) -> date:
    sure(_UNITS.get(unit.lower(), unit.lower()) in ("year", "quarter", "month", "week"))
    return _start(moment, unit).date()


_DATE_FUNCTIONS: dict[str, Callable[..., date]] = {
    "date_add": lambda day, count: day.date() + timedelta(days=operator.index(count)),
    "date_sub": lambda day, count: day.date() - timedelta(days=operator.index(count)),
    "add_months": lambda day, count: moments.add_months(day.date(), count),
    "last_day": lambda day: moments.add_months(day.date().replace(day=1), 1) - timedelta(days=1),
    "trunc": _trunc,
}
for _name, _step in _DATE_FUNCTIONS.items():
    add(_name, "DATE", _of_time(to_date, _step))
_FIELDS = {"dayofmonth": "day", "weekofyear": "isoweek"}
for _name in ("year", "quarter", "month", "day", "dayofyear", *_FIELDS):
    add(
        _name,
        "INTEGER",
        _of_time(to_date, partial(moments.field_of, name=_FIELDS.get(_name, _name))),
    )
for _name in ("hour", "minute", "second"):
    add(_name, "INTEGER", _of_time(to_timestamp, partial(moments.field_of, name=_name)))
add("dayofweek", "INTEGER", _of_time(to_date, lambda day: day.isoweekday() % 7 + 1))
add("weekday", "INTEGER", _of_time(to_date, lambda day: day.weekday()))
add(
    "date_format",
    "VARCHAR",
    _of_time(to_timestamp, lambda at, form: patterns.formatted(at, form, _DATE_CODES)),
)
add(
    "date_trunc",
    "TIMESTAMPTZ",
    lambda unit, at: (moment := to_timestamp(at)) and as_instant(_start(as_datetime(moment), unit)),
)


@function("datediff", "INTEGER")
def _datediff(end: Any, start: Any) -> int | None:
    last, first = to_date(end), to_date(start)
    return (last - first).days if last and first else None


@function("months_between", "DOUBLE")
def _months_between(end: date, start: date) -> float:
    last, first = as_datetime(end), as_datetime(start)
    months = (last.year - first.year) * 12 + last.month - first.month
    at_month_end = all((day + timedelta(days=1)).day == 1 for day in (last, first))
    if last.day == first.day or at_month_end:
        return months
    seconds = [
        (day - moments.start_of(day, "month")) // timedelta(seconds=1) for day in (last, first)
    ]
    return math.floor((months + (seconds[0] - seconds[1]) / (31 * 86_400)) * 1e8 + 0.5) / 1e8


@function("to_unix_timestamp, unix_timestamp", "BIGINT")
def _unix_timestamp(value: date) -> int:
    return (as_instant(value) - moments.EPOCH) // timedelta(seconds=1)


def _with_pattern(read: Callable[[Any], Any], value: Any, pattern: str | None = None) -> Any:
    return read(value if pattern is None else patterns.parsed(value, pattern, _DATE_CODES))


add("to_date", "DATE", partial(_with_pattern, to_date))
add("to_timestamp", "TIMESTAMPTZ", partial(_with_pattern, to_timestamp))
