"""Spark's functions of text, and its cast to that."""

import re
from collections.abc import Callable
from datetime import date, datetime
from functools import wraps
from typing import Any

from kenpin.engines.spark.translation.library import SPARK
from kenpin.sql.translate import moments, patterns, strings
from kenpin.sql.translate.library import Unsure, sure

add, function = SPARK.add, SPARK.function


@function("cast as string", "VARCHAR")
def to_string(value: Any) -> str:
    match value:
        case bool():
            return str(value).lower()
        case datetime():
            return moments.moment_text(moments.as_datetime(value, SPARK.zone))
        case str() | int() | date():
            return str(value)
        case float() if value == 0 or 1e-3 <= abs(value) < 1e7:
            return repr(value)
    # Such as a decimal, whose zeros at the end are not known here.
    raise Unsure


def _substring(text: str, position: int, length: int = 2**31) -> str:
    start = position - 1 if position > 0 else len(text) + position if position else 0
    return text[max(start, 0) : max(start + length, 0)]


def _regexp_replace(text: str, pattern: str, new: str) -> str:
    sure("\\" not in new and not re.search(r"\$(\D|\d\d|$)", new))
    compiled = patterns.common_regex(pattern, text)
    sure(all(match[0] for match in compiled.finditer(text)))
    sure(all(int(group) <= compiled.groups for group in re.findall(r"\$(\d)", new)))
    return compiled.sub(re.sub(r"\$(\d)", r"\\g<\1>", new), text)


def _regexp_extract(text: str, pattern: str, group: int = 1) -> str:
    compiled = patterns.common_regex(pattern, text)
    sure(0 <= group <= compiled.groups)
    return (match[group] or "") if (match := compiled.search(text)) else ""


_TEXT_FUNCTIONS: dict[str, Callable[..., str]] = {
    "lower, lcase": lambda text: strings.recased(text, upper=False),
    "upper, ucase": lambda text: strings.recased(text, upper=True),
    "substr, substring": _substring,
    "left": lambda text, count: text[: max(count, 0)],
    "right": lambda text, count: text[-count:] if count > 0 else "",
    "replace": lambda text, old, new="": strings.replaced(text, old, new),
    "regexp_replace": _regexp_replace,
    "regexp_extract": _regexp_extract,
    **strings.STANDARD_FUNCTIONS,
}


def _on_text(step: Callable[..., Any]) -> Callable[..., Any]:
    return wraps(step)(lambda value, *rest: step(to_string(value), *rest))


for _name, _code in _TEXT_FUNCTIONS.items():
    add(_name, "VARCHAR", _on_text(_code))
add("concat, ||", "VARCHAR", lambda *values: "".join(map(to_string, values)))
add("length, char_length, character_length", "INTEGER", _on_text(lambda text: len(text)))
add("instr, strpos", "INTEGER", _on_text(strings.position))
add("startswith", "BOOLEAN", _on_text(lambda text, part: text.startswith(part)))
add("endswith", "BOOLEAN", _on_text(lambda text, part: text.endswith(part)))
add("~", "BOOLEAN", lambda text, pattern: bool(patterns.common_regex(pattern, text).search(text)))
add("size", "INTEGER", lambda items: -1 if items is None else len(items), nulls=True)


@function("concat_ws", "VARCHAR", nulls=True)
def _concat_ws(by: str | None, *values: Any) -> str | None:
    items = (item for value in values for item in (value if isinstance(value, list) else [value]))
    return None if by is None else by.join(to_string(item) for item in items if item is not None)


add("array_join", "VARCHAR", lambda items, by: _concat_ws(by, items))


@function("split", "VARCHAR[]")
def _split(text: str, pattern: str) -> list[str]:
    compiled = patterns.common_regex(pattern, text)
    sure(not compiled.groups and all(match[0] for match in compiled.finditer(text)))
    return compiled.split(text)
