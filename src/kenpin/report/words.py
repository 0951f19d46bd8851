"""Statuses and counts as people read them. JSON keeps the codes."""

from collections import Counter
from collections.abc import Iterable

from kenpin.language import language, tr, tr_plural, translatable
from kenpin.results.build import ModelResult
from kenpin.results.load import LoadResult
from kenpin.results.tests import TestResult

# Each word, and the same with a count, in the order of a tally.
_STATES = {
    "built": (translatable("built"), translatable("{count:,} built")),
    "pass": (translatable("passed"), translatable("{count:,} passed")),
    "loaded": (translatable("loaded"), translatable("{count:,} loaded")),
    "read": (translatable("read"), translatable("{count:,} read")),
    "warn": (translatable("warning"), translatable("{count:,} warned")),
    "fail": (translatable("failed"), translatable("{count:,} failed")),
    "error": (translatable("could not run"), translatable("{count:,} could not run")),
    "visible": (translatable("already visible"), translatable("{count:,} already visible")),
    "held": (translatable("held back"), translatable("{count:,} held back")),
    "skipped": (translatable("skipped"), translatable("{count:,} skipped")),
    "unchanged": (translatable("unchanged"), translatable("{count:,} unchanged")),
    "different": (translatable("different"), translatable("{count:,} different")),
    "added": (translatable("added"), translatable("{count:,} added")),
    "removed": (translatable("removed"), translatable("{count:,} removed")),
    "changed": (translatable("changed"), translatable("{count:,} changed")),
    "unchecked": (translatable("unchecked"), translatable("{count:,} unchecked")),
    "same": (translatable("same"), translatable("{count:,} same")),
}
_NAMES = {
    "source": translatable("source"),
    "seed": translatable("seed"),
    "model": translatable("model"),
    "snapshot": translatable("snapshot"),
    "function": translatable("function"),
    "operation": translatable("operation"),
    "exposure": translatable("exposure"),
    "declared": translatable("declared"),
    "inferred": translatable("inferred"),
    "existing": translatable("existing"),
    "file": translatable("file"),
    "title": translatable("title"),
    "header": translatable("header"),
    "blank": translatable("blank"),
    "comment": translatable("comment"),
    "footer": translatable("footer"),
    "total": translatable("total"),
    "trailer": translatable("trailer"),
    "bytes": translatable("bytes"),
    "rows": translatable("rows"),
    "files": translatable("files"),
    "tables": translatable("tables"),
    "models": translatable("models"),
    "checks": translatable("checks"),
    "tests": translatable("tests"),
}


def word(code: str) -> str:
    """Return the word for a state, a kind of node or of line, a type's origin or a unit."""
    return tr(_STATES[code][0] if code in _STATES else _NAMES.get(code, code))


def status(code: str) -> str:
    """Return a test's or a table's status as it heads a line: in English, the code itself."""
    return code if language() == "en" else word(code)


def state_of(result: ModelResult | LoadResult | TestResult) -> str:
    """A view cannot be held back from showing its parents' rows, so it is never called held.

    >>> state_of(ModelResult("v", "held", readers_see="current_rows"))
    'visible'
    """
    if isinstance(result, LoadResult):
        return {"skipped": "unchanged", "failed": "fail"}.get(result.status, result.status)
    if isinstance(result, ModelResult):
        if result.status == "held" and result.shows_current_rows:
            return "visible"
        return {"success": "built", "error": "fail"}.get(result.status, result.status)
    return result.status


def tally(states: Iterable[str]) -> str:
    """
    >>> tally(["skipped", "built", "built"])
    '2 built, 1 skipped'
    """
    counts = Counter(states)
    return listed(tr(_STATES[state][1], count=counts[state]) for state in _STATES if counts[state])


def listed(phrases: Iterable[str]) -> str:
    return tr(", ").join(phrases)


def rows(count: int) -> str:
    return tr_plural("{count:,} row", "{count:,} rows", count)


def lines_set_aside(counts: dict[str, int]) -> str:
    """
    >>> lines_set_aside({"header": 1, "blank": 2})
    '1 header line, 2 blank lines'
    """
    return listed(
        tr_plural("{count:,} {kind} line", "{count:,} {kind} lines", lines, kind=word(kind))
        for kind, lines in counts.items()
    )
