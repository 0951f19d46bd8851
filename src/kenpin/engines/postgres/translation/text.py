"""PostgreSQL's functions of text, and its casts to that."""

import re
from collections.abc import Callable
from datetime import date, datetime, time
from functools import partial
from typing import Any
from uuid import UUID

from kenpin.engines.postgres.translation.library import POSTGRES
from kenpin.engines.postgres.translation.patterns import first_match
from kenpin.language import translatable
from kenpin.sql.translate import moments, strings
from kenpin.sql.translate.library import Unsure, sure, valid

add, function = POSTGRES.add, POSTGRES.function


@function("cast as text", "VARCHAR")
def _to_text(value: Any, length: int | None = None) -> str:
    match value:
        case bool():
            text = str(value).lower()
        case str() | int() | UUID():
            text = str(value)
        case float():
            sure(value == 0 or 1e-4 <= abs(value) < 1e15)
            text = repr(value).removesuffix(".0")
        case datetime():
            text = moments.moment_text(moments.as_datetime(value, POSTGRES.zone))
            if value.tzinfo:
                text += f"{value.astimezone(POSTGRES.zone):%z}".removesuffix("00")
                sure(re.search(r"[+-]\d\d$", text))
        case date():
            text = value.isoformat()
        case time():
            text = moments.clock_text(value)
        case _:
            # Such as a numeric, whose zeros at the end are not known here.
            raise Unsure
    return text[:length]


add("cast as uuid", "UUID", lambda value: UUID(str(value)))


def _initcap(text: str) -> str:
    # Outside ASCII, the locale says what a word is.
    sure(text.isascii() or all(c.lower() == c.upper() for c in text))
    return re.sub("[A-Za-z0-9]+", lambda word: word[0].capitalize(), text)


def _cardinality(items: list[Any]) -> int:
    return sum(_cardinality(item) if isinstance(item, list) else 1 for item in list.copy(items))


def _array_length(items: list[Any], dimension: int) -> int | None:
    sure(dimension == 1)
    return list.__len__(items) or None


def _substring(text: str, start: int | str, length: int | None = None) -> str | None:
    if isinstance(start, str):
        sure(length is None)
        return (first_match(text, start) or [None])[0]
    valid(length is None or length >= 0, translatable("the length is negative"))
    return text[max(start - 1, 0) : None if length is None else max(start - 1 + length, 0)]


def _recased(upper: bool, text: str) -> str:
    result = strings.recased(text, upper)
    # Outside ASCII it depends on the database's locale.
    sure(all(old.isascii() or old == new for old, new in zip(text, result, strict=True)))
    return result


def _split_part(text: str, by: str, number: int) -> str:
    valid(number, translatable("the position is zero"))
    parts = text.split(by) if by else [text]
    return parts[number - (number > 0)] if abs(number) <= len(parts) else ""


def _joined(left: Any, right: Any, *types: str) -> str:
    sure("JSON" not in types)
    text = _to_text(left) + _to_text(right)
    valid(isinstance(left, str) or isinstance(right, str), translatable("neither side is text"))
    return text


def _concatenated(by: str | None, *values: Any) -> str | None:
    texts = (
        _to_text(v)[:1] if isinstance(v, bool) else _to_text(v) for v in values if v is not None
    )
    return None if by is None else by.join(texts)


_TEXT_FUNCTIONS: dict[str, Callable[..., str | None]] = {
    "lower": partial(_recased, False),
    "upper": partial(_recased, True),
    **strings.STANDARD_FUNCTIONS,
    "btrim": strings.STANDARD_FUNCTIONS["trim"],
    "substr, substring": _substring,
    "left": lambda text, count: text[:count],
    "right": lambda text, count: text[-count:] if count else "",
    "replace": strings.replaced,
    "initcap": _initcap,
    "repeat": lambda text, count: strings.padded("", len(text) * count, text, left=True),
    "reverse": lambda text: text[::-1],
    "split_part": _split_part,
    "||": _joined,
}
for _name, _code in _TEXT_FUNCTIONS.items():
    add(_name, "VARCHAR", _code)
add("concat", "VARCHAR", partial(_concatenated, ""), nulls=True)
add("concat_ws", "VARCHAR", _concatenated, nulls=True)
add("length, char_length, character_length", "INTEGER", str.__len__)
add("strpos", "INTEGER", strings.position)
add("starts_with", "BOOLEAN", lambda text, part: text.startswith(part))
add(
    "string_to_array",
    "VARCHAR[]",
    lambda text, by: (text.split(by) if by else [text]) if text else [],
)
add("cardinality", "INTEGER", _cardinality)
add("array_length", "INTEGER", _array_length)
add("array_to_string", "VARCHAR", lambda items, by: _concatenated(by, *items))
