"""A test's value as a value of a column's type: exactly, or not at all.

Engines' casts would make 1.6 the integer 2, and so pass a test that should fail.
"""

import json
import math
import re
import struct
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from decimal import Decimal
from typing import Any
from zoneinfo import ZoneInfo

import yaml
from sqlglot import exp, parse_one
from sqlglot.errors import SqlglotError

from kenpin.language import tr
from kenpin.sql.sized_types import SqlType

_NUMBER = re.compile(r"[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d{1,3})?|inf(inity)?|nan)", re.I | re.ASCII)
_CLOCK = r"(?P<hour>\d\d?):(?P<minute>\d\d?)(:(?P<second>\d\d?)(\.(?P<fraction>\d{1,6})0*)?)?"
_MOMENT = re.compile(
    rf"(?P<year>\d{{4}})[-/](?P<month>\d\d?)[-/](?P<day>\d\d?)([T ]{_CLOCK})?"
    r" ?(?P<zone>[+-]\d\d?(:?\d\d)?|[A-Za-z][\w/+-]*)?",
    re.ASCII,
)
_CONSTRUCTOR = re.compile(r"\s*(\[\s*)?(struct|named_struct|array)\s*[(\[<]", re.IGNORECASE)
_BOOLEANS = {"true": True, "t": True, "1": True, "false": False, "f": False, "0": False}


def fit(value: object, to: SqlType, zone: tzinfo = UTC) -> Any:
    """Return the value in this type, or raise ValueError. `zone` is for times that name none.

    >>> from kenpin.sql.sized_types import sql_type
    >>> fit("2.0", sql_type("int", "duckdb")), fit(20200102, sql_type("text", "duckdb"))
    (2, '20200102')
    >>> fit(1.6, sql_type("int", "duckdb"))
    Traceback (most recent call last):
    ValueError: 1.6 does not fit int
    """
    if value is None or to.kind not in _FITTERS:
        return value
    try:
        return _FITTERS[to.kind](value, to, zone)
    except (ValueError, TypeError, KeyError, ArithmeticError, OSError):
        raise ValueError(
            tr(
                "{value} does not fit {type}",
                value=shown(value),
                type=to.declared or to.sql,
            )
        ) from None


def as_text(value: object) -> str:
    """Return the text that SQL would cast to this scalar."""
    match value:
        case bool():
            return str(value).lower()
        case Decimal():
            return format(value, "f")
        case float() if not math.isfinite(value):
            return json.dumps(value)
    return str(value)


def plain(number: Decimal) -> str:
    """Return a decimal with no zeros at its end."""
    text = format(number, "f")
    return (text.rstrip("0").rstrip(".") if "." in text else text) if number else "0"


def shown(value: object) -> str:
    """Return a value for a message, with text in quotes.

    >>> print(shown({"a": [1.5, None, "x "]}))
    {a: [1.5, NULL, "x "]}
    """
    match value:
        case None:
            return "NULL"
        case str():
            return json.dumps(value, ensure_ascii=False)
        case Decimal():
            return plain(value)
        case Mapping():
            return "{" + ", ".join(f"{key}: {shown(item)}" for key, item in value.items()) + "}"
        case list() | tuple():
            return "[" + ", ".join(map(shown, value)) + "]"
    return as_text(value)


def read_zone(name: str) -> tzinfo:
    """
    >>> read_zone("+9"), read_zone("Z")
    (datetime.timezone(datetime.timedelta(seconds=32400)), datetime.timezone.utc)
    """
    if offset := re.fullmatch(r"([+-])(\d\d?)(?::?(\d\d))?", name):
        size = timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0))
        return timezone(-size if offset[1] == "-" else size)
    return UTC if name.upper() in ("Z", "UTC") else ZoneInfo(name)


def _require(condition: object) -> None:
    if not condition:
        raise ValueError


def _number(value: object) -> Decimal:
    if isinstance(value, int | Decimal):
        return Decimal(value)
    _require(isinstance(value, str | float) and _NUMBER.fullmatch(str(value).strip()))
    return Decimal(str(value))


def _integer(value: object, to: SqlType, zone: tzinfo) -> int:
    number = _number(value)
    _require(number == int(number))
    return int(number)


def _decimal(value: object, to: SqlType, zone: tzinfo) -> Decimal:
    number = _number(value)
    _require(to.limit is None or 10**to.limit % number.as_integer_ratio()[1] == 0)
    return number


def _float(value: object, to: SqlType, zone: tzinfo) -> float:
    number = float(_number(value))
    _require(not isinstance(value, int) or number == value or abs(value) >= 2**64)
    return struct.unpack("f", struct.pack("f", number))[0] if to.kind == "float" else number


def _boolean(value: object, to: SqlType, zone: tzinfo) -> bool:
    return _BOOLEANS[as_text(value).strip().lower()]


def _text(value: object, to: SqlType, zone: tzinfo) -> str:
    _require(not isinstance(value, Mapping | list | tuple | bytes))
    _require(to.limit is None or len(as_text(value)) <= to.limit)
    return as_text(value)


def _clock(parts: re.Match[str] | None, to: SqlType) -> time:
    if parts is None:
        raise ValueError
    fraction = parts["fraction"] or ""
    _require(to.limit is None or len(fraction.rstrip("0")) <= to.limit)
    hour, minute, second = (int(parts[name] or 0) for name in ("hour", "minute", "second"))
    return time(hour, minute, second, int(fraction.ljust(6, "0")))


def _time(value: object, to: SqlType, zone: tzinfo) -> time:
    return _clock(re.fullmatch(_CLOCK, str(value).strip()), to)


def _moment(value: object, to: SqlType) -> datetime:
    if isinstance(value, datetime) and to.limit is None:
        return value
    parts = _MOMENT.fullmatch(str(value).strip())
    clock = _clock(parts, to)
    assert parts
    day = date(int(parts["year"]), int(parts["month"]), int(parts["day"]))
    return datetime.combine(day, clock, read_zone(parts["zone"]) if parts["zone"] else None)


def _instant(value: object, to: SqlType, zone: tzinfo) -> datetime:
    moment = _moment(value, to)
    return (moment if moment.tzinfo else moment.replace(tzinfo=zone)).astimezone(UTC)


def _datetime(value: object, to: SqlType, zone: tzinfo) -> datetime:
    moment = _moment(value, to)
    # The offset could be dropped or applied; it is accepted where both give one answer.
    _require(
        not moment.tzinfo
        or moment.utcoffset() in (timedelta(), moment.astimezone(zone).utcoffset())
    )
    return moment.replace(tzinfo=None)


def _date(value: object, to: SqlType, zone: tzinfo) -> date:
    moment = _datetime(value, to, zone)
    _require(moment.time() == time())
    return moment.date()


def _json(value: object, to: SqlType, zone: tzinfo) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
    json.loads(text)
    return text


def _array(value: object, to: SqlType, zone: tzinfo) -> list[Any]:
    items = _nested(value, braces_are_arrays=True)
    _require(isinstance(items, list | tuple))
    return [fit(item, to.parts[0][1], zone) for item in items]


def _struct(value: object, to: SqlType, zone: tzinfo) -> dict[str, Any]:
    names = [name or str(index) for index, (name, _) in enumerate(to.parts)]
    fields = _nested(value)
    if isinstance(fields, list | tuple):
        fields = dict(zip(names, fields, strict=True))
    _require(isinstance(fields, Mapping))
    given = {str(name).lower(): item for name, item in fields.items()}
    _require(given.keys() <= {name.lower() for name in names})
    return {
        name: fit(given.get(name.lower()), part, zone)
        for name, (_, part) in zip(names, to.parts, strict=True)
    }


def _map(value: object, to: SqlType, zone: tzinfo) -> dict[Any, Any]:
    (_, keys), (_, items) = to.parts
    return {
        fit(key, keys, zone): fit(item, items, zone) for key, item in dict(_nested(value)).items()
    }


def _nested(value: object, braces_are_arrays: bool = False) -> Any:
    """dbt's adapters take an array or a struct as text, each in its engine's own notation."""
    if not isinstance(value, str):
        return value
    text = value.strip()
    if braces_are_arrays and text.startswith("{") and text.endswith("}"):
        text = f"[{text[1:-1]}]"
    try:
        return _constant(parse_one(text, dialect="bigquery"))
    except (SqlglotError, ValueError):
        pass
    # Not SQL: DuckDB and PostgreSQL write text inside these with no quotes.
    _require(text.startswith(("[", "{")) and "(" not in text)
    try:
        return _with_nulls(yaml.load(text, yaml.BaseLoader))
    except yaml.YAMLError:
        raise ValueError from None


def spelled_out(value: Any) -> Any:
    """Return a value with each struct or array that is written as SQL read as its parts.

    >>> spelled_out(['struct(1 as id, "a" as name)', "struct(ure)"])
    [{'id': 1, 'name': 'a'}, 'struct(ure)']
    """
    if isinstance(value, list):
        return list(map(spelled_out, value))
    if isinstance(value, dict):
        return {name: spelled_out(item) for name, item in value.items()}
    if isinstance(value, str) and _CONSTRUCTOR.match(value):
        with suppress(ValueError):
            return _nested(value)
    return value


def _with_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_nulls(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_with_nulls, value))
    return None if value.lower() == "null" else value


def _constant(node: exp.Expr) -> Any:
    match node:
        case exp.Literal() | exp.Null() | exp.Boolean() | exp.Neg(this=exp.Literal()):
            return node.to_py()
        case exp.Cast(this=exp.Literal(is_string=True) | exp.Null()):
            return node.this.to_py()
        case exp.Struct() if all(isinstance(part, exp.PropertyEQ) for part in node.expressions):
            return {part.name: _constant(part.expression) for part in node.expressions}
        case exp.Array() | exp.Struct():
            return list(map(_constant, node.expressions))
        case exp.Anonymous() if node.name.lower() == "named_struct":
            parts = list(map(_constant, node.expressions))
            return dict(zip(parts[::2], parts[1::2], strict=True))
    raise ValueError


_FITTERS: dict[str, Callable[[object, SqlType, tzinfo], object]] = {
    "boolean": _boolean,
    "integer": _integer,
    "decimal": _decimal,
    "float": _float,
    "double": _float,
    "text": _text,
    "padded": _text,
    "date": _date,
    "time": _time,
    "datetime": _datetime,
    "instant": _instant,
    "json": _json,
    "array": _array,
    "struct": _struct,
    "map": _map,
}
