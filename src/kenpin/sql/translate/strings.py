"""Steps on text that several engines' functions share."""

import hashlib
from collections.abc import Callable

from kenpin.sql.translate.library import sure


def padded(text: str, length: int, filler: str, left: bool) -> str:
    sure(length <= 1_000_000)
    fill = (filler * length)[: max(length - len(text), 0)]
    return (fill + text if left else text + fill)[: max(length, 0)]


def translated(text: str, old: str, new: str) -> str:
    """The first mention of a character counts."""
    return text.translate({ord(c): new[i : i + 1] for i, c in reversed(list(enumerate(old)))})


def recased(text: str, upper: bool) -> str:
    """Engines differ on letters that change length or depend on their place, such as ß and Σ."""
    result = text.upper() if upper else text.lower()
    sure(len(result) == len(text) and "Σ" not in text)
    return result


def replaced(text: str, old: str, new: str) -> str:
    return text.replace(old, new) if old else text


def position(text: str, part: str) -> int:
    return text.find(part) + 1


# From text to text, and alike on PostgreSQL and Spark.
STANDARD_FUNCTIONS: dict[str, Callable[..., str]] = {
    "trim": lambda text, characters=" ": str.strip(text, characters),
    "ltrim": lambda text, characters=" ": str.lstrip(text, characters),
    "rtrim": lambda text, characters=" ": str.rstrip(text, characters),
    "lpad": lambda text, length, filler=" ": padded(text, length, filler, left=True),
    "rpad": lambda text, length, filler=" ": padded(text, length, filler, left=False),
    "translate": translated,
    "md5": lambda text: hashlib.md5(text.encode(), usedforsecurity=False).hexdigest(),
}
