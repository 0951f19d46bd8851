"""BigQuery's functions of JSON."""

import json
import math
import re
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any

from kenpin.engines.bigquery.translation.library import BIGQUERY
from kenpin.engines.bigquery.translation.text import to_string
from kenpin.language import translatable
from kenpin.sql.translate import json_text
from kenpin.sql.translate.library import Unsure, sure, valid

add, function = BIGQUERY.add, BIGQUERY.function


@function("to_json_string", "VARCHAR", nulls=True)
def _to_json_string(value: Any, kind: str) -> str:
    sure("JSON" not in kind and "_field_" not in kind)
    return _json(value)


def _json(value: Any) -> str:
    match value:
        case None:
            return "null"
        case dict():
            return (
                "{" + ",".join(f"{_json(key)}:{_json(item)}" for key, item in value.items()) + "}"
            )
        case list():
            return "[" + ",".join(map(_json, value)) + "]"
        case int() | Decimal() if value != int(value) or abs(int(value)) > 2**53:
            return f'"{to_string(value)}"'
        case int() | Decimal() | float():
            sure(math.isfinite(value))
            return to_string(value)
        case datetime():
            return '"' + to_string(value).replace(" ", "T").replace("+00", "Z") + '"'
        case str() | date() | time():
            sure(not re.search("[\u2028\u2029\x7f]", text := to_string(value)))
            return json.dumps(text, ensure_ascii=False)
    raise Unsure


def _at(text: str, path: str) -> str | None:
    sure(re.fullmatch(r"\$(\.\w+|\[\d+\])*", path) and json_text.is_json(text))
    found: str | None = text.strip()
    for key, index in re.findall(r"\.(\w+)|\[(\d+)\]", path):
        found = found and json_text.member(found, key or int(index))
    return found


def _scalar(text: str | None) -> str | None:
    if text is None or text[0] in "[{n":
        return None
    if text[0] == '"':
        return str(json.loads(text))
    # A JSON value would spell 1.50 another way than JSON text does.
    sure(re.fullmatch(r"true|false|-?[1-9]\d{0,14}|0|-?\d{1,9}\.\d{0,4}[1-9]", text))
    return text


def _compact(text: str) -> str:
    # BigQuery writes escapes anew.
    sure("\\u" not in text and "\\/" not in text)
    return re.sub(r'("(?:\\.|[^"\\])*")|\s+', r"\1", text)


add("json_value, json_extract_scalar", "VARCHAR", lambda text, path="$": _scalar(_at(text, path)))


@function("json_query, json_extract", {"VARCHAR": "VARCHAR", "JSON": "JSON"})
def _json_query(text: str, path: str, kind: str) -> str | None:
    found = _at(text, path)
    return None if found is None or (found == "null" and kind != "JSON") else _compact(found)


@function("json_query_array, json_extract_array", "VARCHAR[]")
def _json_query_array(text: str, path: str = "$") -> list[str] | None:
    items = json_text.items(_at(text, path) or "")
    return items and list(map(_compact, items))


BIGQUERY.add_signatures("json_query_array", {"VARCHAR": "VARCHAR[]", "JSON": "JSON[]"})


@function("json_value_array, json_extract_string_array", "VARCHAR[]")
def _json_value_array(text: str, path: str = "$") -> list[str | None] | None:
    items = json_text.items(_at(text, path) or "")
    return None if items is None or any(i[0] in "[{" for i in items) else list(map(_scalar, items))


@function("parse_json", "JSON")
def _parse_json(text: str) -> str:
    valid(json_text.is_json(text), translatable("it is not JSON"))
    return text
