"""Regular expressions and date patterns, where PostgreSQL, Java and Python read them alike."""

import re
from collections.abc import Mapping
from datetime import datetime
from itertools import pairwise

from kenpin.sql.translate.library import Unsure, sure


def common_regex(pattern: str, text: str) -> re.Pattern[str]:
    r"""Compile a pattern that means the same to each of them on this text.

    >>> common_regex(r"^\d+-", "12-a").match("12-a")[0]
    '12-'
    """
    bare = re.sub(r"\\[dDsSwWtn]|\\\W", "x", pattern)
    sure(not re.search(r"\\|\[\^?\[|\[[^\]]*\[|&&|\(\?[^:]|\{,|^\*", bare))
    # Classes depend on the locale outside ASCII, and `.` and `$` on the engine at a line's end.
    sure(text.isascii() or not re.search(r"\\[dDsSwW]", pattern))
    sure(not re.search(r"[\n\r\x85\u2028\u2029]", text) or not re.search(r"[.$]", bare))
    try:
        return re.compile(pattern, re.ASCII)
    except re.error:
        raise Unsure from None


def formatted(moment: datetime, pattern: str, codes: Mapping[str, str]) -> str:
    """Format by a pattern of these codes, each given with strftime's, and punctuation.

    >>> formatted(datetime(2024, 1, 2), "YYYY/MM", {"YYYY": "%Y", "MM": "%m"})
    '2024/01'
    """
    sure(moment.year >= 1000)
    return moment.strftime(_strftime_pattern(pattern, codes))


def parsed(text: str, pattern: str, codes: Mapping[str, str]) -> datetime:
    """Read text that is exactly what the pattern would print; engines differ on the rest."""
    try:
        moment = datetime.strptime(text, _strftime_pattern(pattern, codes))
    except (ValueError, re.error):
        raise Unsure from None
    sure("%Y" in _strftime_pattern(pattern, codes) and formatted(moment, pattern, codes) == text)
    return moment


def _strftime_pattern(pattern: str, codes: Mapping[str, str]) -> str:
    parts = re.findall(rf"{'|'.join(codes)}|.", pattern)
    sure(all(part in codes or part in "-/:. _年月日" for part in parts))
    # Java reads MMMM as one code.
    sure(not any(one == other and one in codes for one, other in pairwise(parts)))
    return "".join(codes.get(part, part) for part in parts)
