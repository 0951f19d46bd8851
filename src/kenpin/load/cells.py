"""What a cell looks like, for telling a table's rows from the lines round them."""

import re
from collections import Counter
from collections.abc import Sequence

from kenpin.load.values.markers import COMMON_MARKERS

_VALUE = re.compile(
    r"(?P<number>[-+−－▲△¥￥\\$＄€£₩(<>≦≧≤≥]{0,3} ?\d[\d,.，．]*(?:e[-+]?\d+)?(?:[%％円]| ?€|-)?\)?"
    r'|[-+]?\.\d+|="\d+"'
    r"|[-+]?inf(?:inity)?|[-+]nan)"
    r"|(?P<moment>\d+[-/.:／：]\d[\d/.:／：+ TZ-]*(?:[AP]M|UTC|JST)?"
    r"|(?:[明大昭平令][治正和成]?|[MTSHR])?(?:\d+|元)(?:年\d+月\d+日(?:[\s(（\d].*)?|[./]\d+[./]\d+)"
    r"|\d{1,2}[- ][a-z]{3,9}[- ]\d{2,4}|[a-z]{3,9} \d{1,2}, \d{4})"
    r"|(?P<other>[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}|[\w.+-]+@[\w.-]+|https?://\S+|true|false)",
    re.IGNORECASE,
)
_CODE = re.compile(r"[A-Z]{1,4}[-_]?\d{2,20}")
_LONGEST_VALUE = 200


def looks_like_value(cell: str) -> bool:
    """Tell a number, date or id from a word.

    >>> [looks_like_value(cell) for cell in ("1,234", "R7.10.1", "1970年", "price")]
    [True, True, False, False]
    """
    return len(cell) <= _LONGEST_VALUE and _VALUE.fullmatch(cell) is not None


def is_word(cell: str) -> bool:
    return bool(cell) and cell not in COMMON_MARKERS and not looks_like_value(cell)


def kind_of(cell: str) -> str | None:
    """Name a value's kind, or a code's shape. A word has none.

    >>> [kind_of(cell) for cell in ("12", "2023/7/3", "JP-13", "price")]
    ['number', 'moment', 'AA-99', None]
    """
    if _CODE.fullmatch(cell):
        return re.sub(r"\d", "9", re.sub("[A-Z]", "A", cell))
    match = _VALUE.fullmatch(cell) if len(cell) <= _LONGEST_VALUE else None
    return match.lastgroup if match else None


def column_kind(cells: Sequence[str]) -> str | None:
    """Return the kind of a column that has at least as many values as words."""
    kinds = Counter(kind_of(cell) for cell in cells if cell and cell not in COMMON_MARKERS)
    words = kinds.pop(None, 0)
    return kinds.most_common(1)[0][0] if kinds and kinds.total() >= words else None
