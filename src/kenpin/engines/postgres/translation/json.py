"""PostgreSQL's json and jsonb. A jsonb is kept as the text that PostgreSQL would print."""

import json
import re
from collections.abc import Callable, Sequence
from datetime import date
from decimal import Decimal
from typing import Any
from uuid import UUID

from kenpin.engines.postgres.translation.library import POSTGRES
from kenpin.language import translatable
from kenpin.sql.translate import json_text
from kenpin.sql.translate.library import sure, valid

add, function = POSTGRES.add, POSTGRES.function

# Its signatures refuse text, which has no JSON operator.
JSON_OPERAND = translatable("JSON operator or function")


@function("cast as json", "JSON")
def _to_json(text: str) -> str:
    valid(json_text.is_json(text), translatable("it is not JSON"))
    return text


def _printed(text: str) -> str:
    if text[0] == "{":
        fields = dict(json_text.fields(text))
        keys = sorted(fields, key=lambda key: (len(key.encode()), key.encode()))
        return "{" + ", ".join(f"{_string(key)}: {_printed(fields[key])}" for key in keys) + "}"
    if text[0] == "[":
        return "[" + ", ".join(map(_printed, json_text.parts(text))) + "]"
    if text[0] == '"':
        return _string(json.loads(text))
    if text.isalpha():
        return text
    number = Decimal(text)
    sure(abs(number.adjusted()) < 100)
    return format(number or number.copy_abs(), "f")


def _string(text: str) -> str:
    valid("\0" not in text, translatable("jsonb cannot hold a zero byte"))
    return json.dumps(text, ensure_ascii=False)


def _as_text(text: str | None) -> str | None:
    if text is None or text == "null":
        return None
    return str(json.loads(text)) if text[0] == '"' else text


def _member(text: str, key: str | int) -> str | None:
    # A jsonb scalar answers to the subscript 0, and a json one does not.
    sure(isinstance(key, str) or text.lstrip()[0] in "[{")
    return json_text.member(text, key, last_counts=True)


def array_items(text: str) -> list[str]:
    """Read an array as PostgreSQL writes it, where no item needs quotes.

    >>> array_items("{a, 1}")
    ['a', '1']
    """
    sure(re.fullmatch(r'\s*\{[^{}"\\]*\}\s*', text))
    inside = text.strip()[1:-1]
    items = [item.strip() for item in inside.split(",")] if inside.strip() else []
    sure(all(item and item.lower() != "null" for item in items))
    return items


def _keys(keys: str | list[str]) -> list[str]:
    return array_items(keys) if isinstance(keys, str) else keys


def _at_path(text: str, path: Sequence[str]) -> str | None:
    found = text.strip()
    for step in path:
        is_place = found[0] == "[" and re.fullmatch(r"[+-]?[0-9]+", str.strip(step))
        inner = json_text.member(found, int(step) if is_place else step, last_counts=True)
        if inner is None:
            return None
        found = inner
    return found


def _elements(text: str) -> list[str]:
    items = json_text.items(text)
    valid(items is not None, translatable("it is not an array"))
    return items or []


def _fields(text: str) -> list[tuple[str, str]]:
    valid(text.lstrip()[0] == "{", translatable("it is not an object"))
    return json_text.fields(text)


def _type_name(text: str) -> str:
    names = {"{": "object", "[": "array", '"': "string", "t": "boolean", "f": "boolean"}
    return (names | {"n": "null"}).get(text.lstrip()[0], "number")


def _has_key(text: str, key: str) -> bool:
    value = json.loads(text)
    return key in value if isinstance(value, dict | list) else value == str.__str__(key)


def _contains(whole: str, part: str) -> bool:
    one, other = (json.loads(side, parse_float=Decimal) for side in (whole, part))
    # Only at the top does an array contain a bare value.
    is_item = isinstance(one, list) and not isinstance(other, dict | list)
    return _holds(one, [other] if is_item else other)


def _holds(whole: Any, part: Any) -> bool:
    if isinstance(part, dict):
        return isinstance(whole, dict) and all(
            key in whole and _holds(whole[key], value) for key, value in part.items()
        )
    if isinstance(part, list):
        return isinstance(whole, list) and all(
            any(_holds(item, wanted) for item in whole) for wanted in part
        )
    return bool(whole == part) and isinstance(whole, bool) == isinstance(part, bool)


def _as_jsonb(value: Any, kind: str) -> str:
    """`kind` is DuckDB's name for the value's type, as a jsonb arrives as text."""
    match value:
        case list():
            return f"[{', '.join(_as_jsonb(item, kind.removesuffix('[]')) for item in value)}]"
        case str() if kind == "JSON":
            return _printed(value.strip())
        case None | int():
            return json.dumps(value)
    # Such as a numeric, whose zeros at the end are not known here.
    sure(type(value) in (str, date, UUID))
    return _string(str(value))


def _object(keys: Sequence[Any], values: Sequence[str]) -> str:
    valid(None not in keys, translatable("a key is NULL"))
    sure(all(type(key) in (str, int) for key in keys))
    pairs = (f"{_string(str(key))}: {value}" for key, value in zip(keys, values, strict=True))
    return _printed(f"{{{', '.join(pairs)}}}")


def _each_as_jsonb(typed: Sequence[Any]) -> list[str]:
    return list(map(_as_jsonb, typed[::2], typed[1::2]))


def _add_for_both(name: str, returns: str, code: Callable[..., Any]) -> None:
    add(f"json_{name}, jsonb_{name}", returns, code)


add("cast as jsonb", "JSON", lambda text: _printed(_to_json(text).strip()))
add("->", "JSON", _member)
add("->>", "VARCHAR", lambda text, key: _as_text(_member(text, key)))
add("#>", "JSON", lambda text, path: _at_path(text, _keys(path)))
add("#>>", "VARCHAR", lambda text, path: _as_text(_at_path(text, _keys(path))))
add(translatable("has the key"), "BOOLEAN", _has_key)
add(
    translatable("has any key"),
    "BOOLEAN",
    lambda text, keys: any(_has_key(text, k) for k in _keys(keys)),
)
add(
    translatable("has all keys"),
    "BOOLEAN",
    lambda text, keys: all(_has_key(text, k) for k in _keys(keys)),
)
add("@>", "BOOLEAN", _contains)
_add_for_both("extract_path", "JSON", lambda text, *path: _at_path(text, path))
_add_for_both("extract_path_text", "VARCHAR", lambda text, *path: _as_text(_at_path(text, path)))
_add_for_both("typeof", "VARCHAR", _type_name)
_add_for_both("array_length", "INTEGER", lambda text: len(_elements(text)))
_add_for_both("array_elements", "JSON[]", _elements)
_add_for_both("array_elements_text", "VARCHAR[]", lambda text: list(map(_as_text, _elements(text))))
_add_for_both("object_keys", "VARCHAR[]", lambda text: [key for key, _ in _fields(text)])
_add_for_both("each", "JSON[]", lambda text: [value for _, value in _fields(text)])
_add_for_both("each_text", "VARCHAR[]", lambda text: [_as_text(v) for _, v in _fields(text)])
# These take each value's type after it.
add("to_jsonb", "JSON", _as_jsonb)
add("jsonb_build_array", "JSON", lambda *typed: f"[{', '.join(_each_as_jsonb(typed))}]", nulls=True)
add(
    "jsonb_build_object",
    "JSON",
    lambda *typed: _object(typed[::4], _each_as_jsonb(typed)[1::2]),
    nulls=True,
)
add(
    "jsonb_object_agg",
    "JSON",
    lambda keys, values, kind: _object(keys, [_as_jsonb(v, kind[:-2]) for v in values]),
)
POSTGRES.add_signatures(JSON_OPERAND, {"JSON": "JSON"})
