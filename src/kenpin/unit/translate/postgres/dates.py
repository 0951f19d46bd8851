"""PostgreSQL's functions of dates and times, and its casts to those."""

import re
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any

from kenpin.unit.translate import moments, patterns
from kenpin.unit.translate.arithmetic import Number
from kenpin.unit.translate.library import POSTGRES, Unsure, sure
from kenpin.unit.translate.postgres.numbers import NUMBER, NUMBERS
from kenpin.unit.types import sql_type
from kenpin.unit.values import fit

add, function = POSTGRES.add, POSTGRES.function
as_datetime, as_instant = moments.in_session_zone(POSTGRES)

_MOMENTS = {"DATE": "TIMESTAMPTZ", "TIMESTAMP": "TIMESTAMP", "TIMESTAMPTZ": "TIMESTAMPTZ"}
_DATE_CODES = {"YYYY": "%Y", "MM": "%m", "DD": "%d", "HH24": "%H", "MI": "%M", "SS": "%S"}
_DATE_CODES |= {code.lower(): meaning for code, meaning in _DATE_CODES.items()}

POSTGRES.read_literals_as(*NUMBER, *_MOMENTS, "TIME", "INTERVAL", "BOOLEAN", "UUID")
POSTGRES.add_signatures(
    "-",
    NUMBERS
    | {"DATE; DATE": "INTEGER", "DATE; VARCHAR": "INTEGER", "DATE; INTEGER": "DATE"}
    | {f"{kind}; INTERVAL": kind for kind in ("TIMESTAMP", "TIMESTAMPTZ", "TIME", "INTERVAL")}
    | {"DATE; INTERVAL": "TIMESTAMP"}
    | {
        f"{one}; {other}": "INTERVAL"
        for one in _MOMENTS
        for other in _MOMENTS
        if (one, other) != ("DATE", "DATE")
    },
)
POSTGRES.add_signatures("generate_series", {"INTEGER": "INTEGER", "BIGINT": "BIGINT", **_MOMENTS})


@function("a multiple of an interval", "BIGINT")
def _whole(number: Number) -> int:
    sure(number == int(number))
    return int(number)


def _moment(value: Any, kind: str) -> Any:
    if not isinstance(value, str):
        return value
    if re.fullmatch(r"[0-9]{8}", value):
        value = f"{value[:4]}-{value[4:6]}-{value[6:]}"
    try:
        return fit(value, sql_type(kind, "postgres"), POSTGRES.zone)
    except ValueError:
        raise Unsure from None


add("cast as date, date", "DATE", lambda value: as_datetime(_moment(value, "timestamp")).date())
add("cast as timestamp", "TIMESTAMP", lambda value: as_datetime(_moment(value, "timestamp")))
add("cast as timestamptz", "TIMESTAMPTZ", lambda value: as_instant(_moment(value, "timestamptz")))
add(
    "cast as time",
    "TIME",
    lambda x: as_datetime(x).time() if isinstance(x, date) else _moment(x, "time"),
)


add("to_char", "VARCHAR", lambda at, form: patterns.formatted(as_datetime(at), form, _DATE_CODES))
add("to_date", "DATE", lambda text, pattern: patterns.parsed(text, pattern, _DATE_CODES).date())
add("make_date", "DATE", lambda year, month, day: date(year, month, day))


@function("to_timestamp", "TIMESTAMPTZ")
def _to_timestamp(value: Any, pattern: str | None = None) -> datetime:
    if pattern is None:
        return moments.EPOCH + timedelta(seconds=_whole(value))
    return as_instant(patterns.parsed(value, pattern, _DATE_CODES))


@function("date_trunc", {f"; {kind}": result for kind, result in _MOMENTS.items()})
def _date_trunc(unit: str, value: date) -> datetime:
    return moments.start_of(as_datetime(value), unit.lower().removesuffix("s"))


@function(
    "at time zone", {"DATE": "TIMESTAMP", "TIMESTAMP": "TIMESTAMPTZ", "TIMESTAMPTZ": "TIMESTAMP"}
)
def _at_time_zone(value: date, name: str) -> datetime:
    # PostgreSQL reads +09 as nine hours west.
    sure(name[:1].isalpha())
    zone = moments.zone_named("UTC" if name.lower() == "utc" else name)
    if isinstance(value, datetime) and not value.tzinfo:
        return moments.as_instant(value, zone)
    return moments.as_datetime(as_instant(value), zone)


def _extract(part: str, value: Any, as_text: str) -> int | Decimal:
    part = part.lower()
    if isinstance(value, timedelta):
        # A timedelta has no months, and does not keep days apart from hours.
        span = re.fullmatch(r"(?:(-?\d+) days? ?)?(?:(-?\d+):(\d+):[\d.]+)?", as_text)
        sure(span and (part in ("epoch", "day") or "-" not in as_text))
        assert span
        own = {"day": span[1], "hour": span[2], "minute": span[3]}
        return _seconds(value) if part == "epoch" else int(own[part] or 0)
    moment = as_datetime(value)
    known: dict[str, int | Decimal] = {
        "epoch": _seconds(moments.as_instant(value) - moments.EPOCH),
        "second": _seconds(timedelta(seconds=moment.second, microseconds=moment.microsecond)),
        "dow": moment.isoweekday() % 7,
        "isodow": moment.isoweekday(),
    }
    names = {"doy": "dayofyear", "week": "isoweek"}
    return known[part] if part in known else moments.field_of(moment, names.get(part, part))


def _seconds(span: timedelta) -> Decimal:
    return Decimal(span // timedelta(microseconds=1)).scaleb(-6)


add("extract", "VARCHAR", lambda part, value, as_text: str(_extract(part, value, as_text)))
add("date_part", "DOUBLE", lambda part, value, as_text: float(_extract(part, value, as_text)))
