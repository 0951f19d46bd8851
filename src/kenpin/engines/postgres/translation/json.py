"""PostgreSQL's json and jsonb. A jsonb is kept as the text that PostgreSQL would print."""

import json
from decimal import Decimal

from kenpin.engines.postgres.translation.library import POSTGRES
from kenpin.sql.translate import json_text
from kenpin.sql.translate.library import sure, valid

add, function = POSTGRES.add, POSTGRES.function


@function("cast as json", "JSON")
def _to_json(text: str) -> str:
    valid(json_text.is_json(text), "it is not JSON")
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
    valid("\0" not in text, "jsonb cannot hold a zero byte")
    return json.dumps(text, ensure_ascii=False)


def _as_text(text: str | None) -> str | None:
    if text is None or text == "null":
        return None
    return str(json.loads(text)) if text[0] == '"' else text


def _member(text: str, key: str | int) -> str | None:
    # A jsonb scalar answers to the subscript 0, and a json one does not.
    sure(isinstance(key, str) or text.lstrip()[0] in "[{")
    return json_text.member(text, key, last_counts=True)


def _elements(text: str) -> list[str]:
    items = json_text.items(text)
    valid(items is not None, "it is not an array")
    return items or []


add("cast as jsonb", "JSON", lambda text: _printed(_to_json(text).strip()))
add("->", "JSON", _member)
add("->>", "VARCHAR", lambda text, key: _as_text(_member(text, key)))
add("jsonb_array_length, json_array_length", "INTEGER", lambda text: len(_elements(text)))
POSTGRES.add_signatures("a JSON value", {"JSON": "JSON"})
