"""PostgreSQL's functions of dates and times, and its casts to those."""

import calendar
import re
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any

from kenpin.engines.postgres.translation.library import POSTGRES
from kenpin.engines.postgres.translation.numbers import NUMBER, NUMBERS
from kenpin.language import translatable
from kenpin.sql.exact_values import fit
from kenpin.sql.sized_types import sql_type
from kenpin.sql.translate import moments, patterns
from kenpin.sql.translate.arithmetic import Number
from kenpin.sql.translate.library import Unsure, sure

add, function = POSTGRES.add, POSTGRES.function
as_datetime, as_instant = moments.in_session_zone(POSTGRES)

_MOMENTS = {"DATE": "TIMESTAMPTZ", "TIMESTAMP": "TIMESTAMP", "TIMESTAMPTZ": "TIMESTAMPTZ"}
_DATE_CODES = {"YYYY": "%Y", "MM": "%m", "DD": "%d", "HH24": "%H", "MI": "%M", "SS": "%S"}
_DATE_CODES |= {code.lower(): meaning for code, meaning in _DATE_CODES.items()}
_PRINTED_CODES = _DATE_CODES | {"YY": "%y", "HH12": "%I", "HH": "%I", "DDD": "%j"}
_PRINTED_CODES |= {"IYYY": "%G", "IW": "%V", "ID": "%u"}
# As DuckDB prints one.
_INTERVAL = re.compile(
    r"(?:(?P<year>-?\d+) years? ?)?(?:(?P<month>-?\d+) months? ?)?(?:(?P<day>-?\d+) days? ?)?"
    r"(?:(?P<hour>-?\d+):(?P<minute>\d+):[\d.]+)?"
)

POSTGRES.read_literals_as(*NUMBER, *_MOMENTS, "TIME", "INTERVAL", "BOOLEAN", "UUID")
POSTGRES.add_signatures(
    "-",
    NUMBERS
    | {"DATE; DATE": "INTEGER", "DATE; INTEGER": "DATE"}
    | {f"{kind}; INTERVAL": kind for kind in ("TIMESTAMP", "TIMESTAMPTZ", "TIME", "INTERVAL")}
    | {"DATE; INTERVAL": "TIMESTAMP"}
    | {
        f"{one}; {other}": "INTERVAL"
        for one in _MOMENTS
        for other in _MOMENTS
        if (one, other) != ("DATE", "DATE")
    },
)
_SERIES = {"INTEGER": "INTEGER", "BIGINT": "BIGINT", **_MOMENTS}
POSTGRES.add_signatures("generate_series", {kind: f"{item}[]" for kind, item in _SERIES.items()})


@function(translatable("a multiple of an interval"), "BIGINT")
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


@function("to_char", "VARCHAR")
def _to_char(value: date, pattern: str) -> str:
    at = as_datetime(value)
    sure(at.year >= 1000)
    month, day = moments.MONTH_NAMES[at.month - 1], moments.DAY_NAMES[at.weekday()]
    numbers = {code: at.strftime(meaning) for code, meaning in _PRINTED_CODES.items()}
    numbers["Q"] = str(moments.field_of(at, "quarter"))
    words = {"Month": month.ljust(9), "Mon": month[:3], "Day": day.ljust(9), "Dy": day[:3]}
    words |= {code.upper(): word.upper() for code, word in words.items()}
    words["AM"] = words["PM"] = "AM" if at.hour < 12 else "PM"
    known = numbers | {code.lower(): text for code, text in (numbers | words).items()} | words
    codes = "|".join(sorted(known, key=len, reverse=True))

    def printed(part: re.Match[str]) -> str:
        if part["code"]:
            text = known[part["code"]].lower() if part["code"].islower() else known[part["code"]]
            return (text.rstrip().lstrip("0") or "0") if part["fill"] else text
        sure(part["quoted"] is not None or not re.match(r'[A-Za-z"\\]', part[0]))
        return part["quoted"] if part["quoted"] is not None else part[0]

    # Each of these is a code of its own, which would be read here as two.
    sure(not re.search("SSSS|Y,Y|AMI", pattern.upper()))
    return re.sub(rf'(?P<fill>FM)?(?P<code>{codes})|"(?P<quoted>[^"\\]*)"|.', printed, pattern)


@function("age", "VARCHAR")
def _age(end: Any, start: Any) -> str:
    last, first = (as_datetime(_moment(side, "timestamp")) for side in (end, start))
    sign, (first, last) = (1 if last >= first else -1), sorted((first, last))
    months = (last.year - first.year) * 12 + last.month - first.month
    rest = (last - moments.start_of(last, "month")) - (first - moments.start_of(first, "month"))
    if rest < timedelta():
        # It borrows the days of the earlier time's month.
        months, rest = months - 1, rest + timedelta(calendar.monthrange(first.year, first.month)[1])
    micros = rest.seconds * 10**6 + rest.microseconds
    return f"{sign * months} months {sign * rest.days} days {sign * micros} microseconds"


@function(translatable("the text of an interval"), "VARCHAR")
def _interval_text(text: str) -> str:
    sure(re.fullmatch(r"( ?-?\d+ ?(year|month|week|day|hour|minute|second)s?)+", text, re.ASCII))
    return text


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
    # not a message
    "at time zone",
    {"DATE": "TIMESTAMP", "TIMESTAMP": "TIMESTAMPTZ", "TIMESTAMPTZ": "TIMESTAMP"},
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
        span = _INTERVAL.fullmatch(as_text)
        if span is None:
            raise Unsure
        if part == "epoch":
            sure(not span["year"] and not span["month"])
            return _seconds(value)
        sure(part in ("year", "month", "day") or "-" not in as_text)
        return int(span.groupdict()[part] or 0)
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
