"""JSON as the text that it was written in, as engines hand on a number's or a key's spelling."""

import json
import re

_DECODER = json.JSONDecoder()
_BETWEEN = re.compile(r"[\s,:]*")


def is_json(text: str) -> bool:
    def refuse(constant: str) -> None:
        raise ValueError

    try:
        json.loads(text, parse_constant=refuse)
    except ValueError:
        return False
    return True


def parts(text: str) -> list[str]:
    """Return the text of an array's items, or of an object's keys and values in turn.

    >>> parts('{"a": [1.50], "b": null}')
    ['"a"', '[1.50]', '"b"', 'null']
    """
    inside, found, end = text.strip()[1:-1], [], 0
    while (gap := _BETWEEN.match(inside, end)) and gap.end() < len(inside):
        end = _DECODER.raw_decode(inside, gap.end())[1]
        found.append(inside[gap.end() : end])
    return found


def fields(text: str) -> list[tuple[str, str]]:
    found = parts(text) if text.lstrip().startswith("{") else []
    return list(zip(map(json.loads, found[::2]), found[1::2], strict=True))


def items(text: str) -> list[str] | None:
    return parts(text) if text.lstrip().startswith("[") else None


def member(text: str, key: str | int, last_counts: bool = False) -> str | None:
    """`last_counts` is for a key that an object has twice."""
    if isinstance(key, int):
        listed = items(text) or []
        return listed[key] if -len(listed) <= key < len(listed) else None
    found = [value for name, value in fields(text) if name == key]
    return found[-1 if last_counts else 0] if found else None
