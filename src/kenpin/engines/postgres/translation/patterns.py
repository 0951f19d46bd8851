"""PostgreSQL's regular expressions, which take the longest match and not the first that fits."""

import re
from collections.abc import Iterator

from kenpin.engines.postgres.translation.library import POSTGRES
from kenpin.sql.translate import patterns
from kenpin.sql.translate.library import sure

add = POSTGRES.add

_ESCAPE_OR_CLASS = re.compile(r"\\.|\[\^?\]?(\\.|[^\]])*\]")
_WORDS = re.compile(r"\((?:\?:)?([^()|\[\\.*+?{^$]+(?:\|[^()|\[\\.*+?{^$]+)+)\)")

# Where a match starts and ends, and its groups or else its whole text.
_Match = tuple[int, int, list[str | None]]


def _matches(text: str, pattern: str, flags: str) -> Iterator[_Match]:
    sure(set(flags) <= {"g", "i"})
    sure(not re.search(r"[*+?}]\?", _ESCAPE_OR_CLASS.sub("x", pattern)))
    compiled = _compiled(text, pattern, "i" in flags)
    sure(not compiled.groups or _has_no_rival_branches(pattern.lower()))
    start = 0
    while start <= len(text) and (match := compiled.search(text, start)):
        ends = range(len(text), match.end(), -1)
        end = next((end for end in ends if compiled.fullmatch(text, match.start(), end)), None)
        # `fullmatch` would take its own end for the text's.
        sure(end is None or not (compiled.groups or "$" in pattern))
        end = end or match.end()
        yield match.start(), end, list(match.groups()) or [text[match.start() : end]]
        if "g" not in flags:
            return
        sure(end > match.start())
        start = end


def _compiled(text: str, pattern: str, any_case: bool) -> re.Pattern[str]:
    sure(not any_case or all(c.isascii() or c.lower() == c.upper() for c in text + pattern))
    compiled = patterns.common_regex(pattern, text)
    return re.compile(pattern, re.IGNORECASE | re.ASCII) if any_case else compiled


def _has_no_rival_branches(pattern: str) -> bool:
    """Say whether each `|` chooses among plain words, of which none begins another.

    >>> [_has_no_rival_branches(pattern) for pattern in ("(/|-)x", "(a|ab)", "(a+|b)")]
    [True, False, False]
    """

    def unless_rivals(group: re.Match[str]) -> str:
        words = group[1].split("|")
        rivals = any(one != other and one.startswith(other) for one in words for other in words)
        return group[0] if rivals else "x"

    return "|" not in _ESCAPE_OR_CLASS.sub("x", _WORDS.sub(unless_rivals, pattern))


def first_match(text: str, pattern: str, flags: str = "") -> list[str | None] | None:
    sure("g" not in flags)
    return next((groups for _, _, groups in _matches(text, pattern, flags)), None)


def _replaced(text: str, pattern: str, new: str, flags: str = "") -> str:
    count = patterns.common_regex(pattern, text).groups
    sure(all(code.isdigit() and 0 < int(code) <= count for code in re.findall(r"\\(.?)", new)))
    literals, numbers = re.split(r"\\\d", new), re.findall(r"\\(\d)", new)
    result, done = "", 0
    for start, end, groups in _matches(text, pattern, flags):
        filled = [groups[int(number) - 1] or "" for number in numbers]
        result += text[done:start] + "".join(map(str.__add__, literals, [*filled, ""]))
        done = end
    return result + text[done:]


def _split(text: str, pattern: str, flags: str = "") -> list[str]:
    edges = [edge for *span, _ in _matches(text, pattern, f"{flags}g") for edge in span]
    return list(map(text.__getitem__, map(slice, [0, *edges[1::2]], [*edges[::2], None])))


add("~", "BOOLEAN", lambda text, pattern: bool(_compiled(text, pattern, False).search(text)))
add("~*", "BOOLEAN", lambda text, pattern: bool(_compiled(text, pattern, True).search(text)))
add("regexp_match", "VARCHAR[]", first_match)
add("regexp_replace", "VARCHAR", _replaced)
add("regexp_split_to_array, regexp_split_to_table", "VARCHAR[]", _split)
add(
    "regexp_matches",
    "VARCHAR[][]",
    lambda text, pattern, flags="": [groups for _, _, groups in _matches(text, pattern, flags)],
)
