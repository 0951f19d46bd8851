"""JSON values that keep their exact digits and all their keys."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any, NoReturn

from kenpin.errors import DataError
from kenpin.language import tr

MAX_DEPTH = 200
MISSING = object()

_ESCAPE = re.compile(r'(\\(?:["\\/bfnrt]|u[0-9A-Fa-f]{4}))|\\(.)', re.DOTALL)


class Number(str):
    """A JSON number, as the file spells it."""


class JsonFault(ValueError):
    """Text that Python's parser takes, but that is not JSON or would lose a value."""


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs):
        repeated = Counter(key for key, _ in pairs).most_common(1)[0][0]
        raise JsonFault(tr('the key "{repeated}" occurs twice in one object', repeated=repeated))
    return record


def _refuse_constant(name: str) -> NoReturn:
    raise JsonFault(tr("{name} is not a JSON value", name=name))


decoder = json.JSONDecoder(
    parse_int=Number, parse_float=Number, parse_constant=_refuse_constant, object_pairs_hook=_object
)


def to_text(value: Any, depth: int = 1) -> str:
    """Write a decoded value back as compact JSON.

    >>> to_text(decoder.decode('{"a": [1.10, "あ", null]}'))
    '{"a":[1.10,"あ",null]}'
    """
    if depth > MAX_DEPTH:
        raise DataError(
            tr("a value nests deeper than the limit of {max_depth}.", max_depth=MAX_DEPTH),
            fix=tr("Flatten it."),
        )
    if isinstance(value, Number):
        return str(value)
    if isinstance(value, dict):
        members = [f"{to_text(key)}:{to_text(item, depth + 1)}" for key, item in value.items()]
        return f"{{{','.join(members)}}}"
    if isinstance(value, list):
        return f"[{','.join([to_text(item, depth + 1) for item in value])}]"
    return json.dumps(value, ensure_ascii=False)


def pointer_steps(pointer: str) -> list[str]:
    """
    >>> pointer_steps("/a~1b/0")
    ['a/b', '0']
    """
    steps = pointer.removeprefix("/").split("/") if pointer else []
    return [step.replace("~1", "/").replace("~0", "~") for step in steps]


def follow_pointer(value: Any, pointer: str) -> Any:
    """Return what a JSON pointer names, or `MISSING`."""
    for step in pointer_steps(pointer):
        if isinstance(value, dict) and step in value:
            value = value[step]
        elif isinstance(value, list) and step.isdecimal() and int(step) < len(value):
            value = value[int(step)]
        else:
            return MISSING
    return value


def mend_escapes(texts: Iterator[str], keep_character: bool) -> Iterator[str]:
    r"""Drop each backslash that starts no escape, and unless it is kept, the character after it.

    >>> "".join(mend_escapes(iter([r'"a\q', r'b\n"']), keep_character=True))
    '"aqb\\n"'
    """

    def mend(text: str) -> str:
        return _ESCAPE.sub(lambda match: match[1] or (match[2] if keep_character else ""), text)

    rest = ""
    for text in texts:
        # An escape may go on in the next piece, so hold back any near the end.
        text = rest + text
        near_end = text.find("\\", max(0, len(text) - 6))
        cut = len(text[:near_end].rstrip("\\")) if near_end >= 0 else len(text)
        yield mend(text[:cut])
        rest = text[cut:]
    yield mend(rest)
