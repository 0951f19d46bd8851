"""BigQuery's functions of text and bytes, and its casts to those."""

import base64
import hashlib
import re
import unicodedata
from collections.abc import Callable
from datetime import date, datetime, time
from decimal import Decimal
from functools import partial, wraps
from typing import Any

from kenpin.engines.bigquery.translation.library import BIGQUERY
from kenpin.language import translatable
from kenpin.sql.exact_values import plain
from kenpin.sql.translate import moments, strings
from kenpin.sql.translate.library import Unsure, sure, valid

add, function = BIGQUERY.add, BIGQUERY.function

# Unicode's White_Space property; Python's own list has four more.
_SPACES = "".join(c for c in map(chr, range(0x3001)) if c.isspace() and c not in "\x1c\x1d\x1e\x1f")


@function("cast as string", "VARCHAR")
def to_string(value: Any) -> str:
    match value:
        case str():
            return value
        case bool():
            return str(value).lower()
        case int():
            return str(value)
        case Decimal():
            return plain(value)
        case float():
            short = f"{value + 0.0:.15g}"
            return short if float(short) == value else f"{value:.17g}"
        case datetime():
            text = moments.moment_text(moments.as_datetime(value), digit_step=3)
            return text + ("+00" if value.tzinfo else "")
        case date():
            return value.isoformat()
        case time():
            return moments.clock_text(value, 3)
        case bytes():
            return value.decode()
    raise Unsure


def _from_code_points(codes: list[int]) -> str | None:
    return None if None in codes else "".join(map(chr, codes)).encode().decode()


def _bytes(value: str | bytes) -> bytes:
    return value.encode() if isinstance(value, str) else value


def _from_base64(text: str) -> bytes:
    sure(re.fullmatch(r"([A-Za-z0-9+/]{4})*([A-Za-z0-9+/]{2}[A-Za-z0-9+/=]=)?", text))
    return base64.b64decode(text)


def _joined(first: Any, *rest: Any) -> str:
    sure(not any(isinstance(value, bytes) for value in (first, *rest)))
    return "".join(map(to_string, (first, *rest)))


def _on_text(operation: Callable[..., Any]) -> Callable[..., Any]:
    """BYTES would pass through most of these, and come out as the wrong type."""

    @wraps(operation)
    def checked(text: object, *rest: Any) -> Any:
        sure(isinstance(text, str))
        return operation(text, *rest)

    return checked


def _substr(text: str, position: int, length: int = 2**62) -> str:
    valid(length >= 0, translatable("the length is negative"))
    start = max(position - 1 if position > 0 else len(text) + position if position else 0, 0)
    return text[start : start + length]


def _right(text: str, length: int) -> str:
    valid(length >= 0, translatable("the length is negative"))
    return text[max(len(text) - length, 0) :]


def _pad(left: bool, text: str, length: int, filler: str = " ") -> str:
    valid(length >= 0 and filler, translatable("the length is negative or the pattern is empty"))
    return strings.padded(text, length, filler, left)


def _repeat(text: str, count: int) -> str:
    valid(
        count >= 0 and len(text) * count <= 2**20,
        translatable("the count is negative or too large"),
    )
    return text * count


def _translate(text: str, old: str, new: str) -> str:
    valid(len(set(old)) == len(old), translatable("a character is listed twice"))
    return strings.translated(text, old, new)


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold())


def _initcap(text: str) -> str:
    words = re.split(r"""([\s\[\](){}/|\\<>!?@"^#$&~_,.:;*%+-])""", text)
    return "".join(
        strings.recased(word[:1], True) + strings.recased(word[1:], False) for word in words
    )


_TEXT_FUNCTIONS: dict[str, Callable[..., str]] = {
    "lower": lambda text: strings.recased(text, upper=False),
    "upper": lambda text: strings.recased(text, upper=True),
    "initcap": _initcap,
    "trim": lambda text, characters=_SPACES: text.strip(characters),
    "ltrim": lambda text, characters=_SPACES: text.lstrip(characters),
    "rtrim": lambda text, characters=_SPACES: text.rstrip(characters),
    "substr, substring": _substr,
    "left": lambda text, length: _substr(text, 1, length),
    "right": _right,
    "lpad": partial(_pad, True),
    "rpad": partial(_pad, False),
    "repeat": _repeat,
    "replace": strings.replaced,
    "reverse": lambda text: text[::-1],
    "translate": _translate,
    "normalize": lambda text, form="nfc": unicodedata.normalize(form.upper(), text),
}
for _name, _code in _TEXT_FUNCTIONS.items():
    add(_name, "VARCHAR", _on_text(_code))
add("concat, ||", "VARCHAR", _joined)
add("length, char_length, character_length, array_length", "BIGINT", len)
add("byte_length, octet_length", "BIGINT", lambda text: len(_bytes(text)))
add("strpos, instr", "BIGINT", strings.position)
add("starts_with", "BOOLEAN", lambda text, part: text.startswith(part))
add("ends_with", "BOOLEAN", lambda text, part: text.endswith(part))
add("contains_substr", "BOOLEAN", lambda text, part: _folded(part) in _folded(text))
add("unicode", "BIGINT", lambda text: ord(text[:1] or "\0"))
add("chr", "VARCHAR", lambda code: chr(code).encode().decode())
add("code_points_to_string", "VARCHAR", _from_code_points)
add("to_code_points", "BIGINT[]", lambda text: list(map(ord, text)))
add("split", "VARCHAR[]", lambda text, by=",": str.split(text, by) if by else list(text) or [""])
add("cast as bytes", "BLOB", _bytes)
add("md5", "BLOB", lambda text: hashlib.md5(_bytes(text), usedforsecurity=False).digest())
add("sha1", "BLOB", lambda text: hashlib.sha1(_bytes(text), usedforsecurity=False).digest())
add("sha256", "BLOB", lambda text: hashlib.sha256(_bytes(text)).digest())
add("sha512", "BLOB", lambda text: hashlib.sha512(_bytes(text)).digest())
add("from_base64", "BLOB", _from_base64)
add("to_hex", "VARCHAR", lambda data: bytes.hex(data))
add("to_base64", "VARCHAR", lambda data: base64.b64encode(data).decode())


@function("array_to_string", "VARCHAR")
def _array_to_string(items: list[str | None], by: str, for_null: str | None = None) -> str:
    texts = (for_null if item is None else item for item in items)
    return by.join(text for text in texts if text is not None)


@function("regexp_extract_all", "VARCHAR[]")
def _regexp_matches(found: list[str | None]) -> list[str | None]:
    # The engines step over empty matches, and report unmatched groups, in different ways.
    sure(all(found))
    return found


@function("format", "VARCHAR")
def _format(pattern: str, *values: Any) -> str:
    waiting = list(values)

    def formatted(match: re.Match[str]) -> str:
        if match[0] == "%%":
            return "%"
        sure(waiting and re.fullmatch(r"%[-0']?\d*(d|(\.\d+)?f)|%s", match[0]))
        value = waiting.pop(0)
        sure(type(value) is {"d": int, "f": float, "s": str}[match[0][-1]])
        if "'" not in match[0]:
            return str(match[0] % value)
        return format(value, re.sub(r"%'(\d*)", r"\1,", match[0]))

    text = re.sub(r"%%|%[^a-zA-Z]*.?", formatted, pattern)
    sure(not waiting)
    return text
