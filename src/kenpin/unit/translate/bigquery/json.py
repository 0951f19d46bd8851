"""BigQuery's functions of JSON."""

import json
import math
import re
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any

from kenpin.unit.translate.bigquery.text import to_string
from kenpin.unit.translate.library import BIGQUERY, Unsure, sure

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


@function("json_value, json_extract_scalar", "VARCHAR")
def _json_value(text: str, path: str = "$") -> str | None:
    sure(re.fullmatch(r"\$(\.\w+|\[\d+\])*", path))

    def number(digits: str) -> str:
        # A JSON value would spell 1.50 another way than JSON text does.
        return (
            digits if re.fullmatch(r"-?[1-9]\d{0,14}|0|-?\d{1,9}\.\d{0,4}[1-9]", digits) else "\0"
        )

    try:
        found: Any = json.loads(
            text,
            parse_int=number,
            parse_float=number,
            object_pairs_hook=lambda pairs: dict(pairs[::-1]),
        )
    except ValueError:
        raise Unsure from None
    for key, index in re.findall(r"\.(\w+)|\[(\d+)\]", path):
        if key:
            found = found.get(key) if isinstance(found, dict) else None
        else:
            found = (
                found[int(index)] if isinstance(found, list) and int(index) < len(found) else None
            )
    sure(found != "\0")
    return to_string(found) if isinstance(found, str | bool) else None
