"""The logic tests' results. A build shows its own tests."""

from collections import Counter
from collections.abc import Iterator

from kenpin.report.terminal.text import Line, Styled, align, count
from kenpin.results import Outcome
from kenpin.results.tests import ModelStrength, RowDiff, TestResult

_MOST_ROWS_SHOWN = 60
_MOST_MODELS_NAMED = 30
_COLOURS = {"pass": "green", "fail": "red", "error": "red", "+": "green", "-": "red"}
_WORDS = {"pass": "passed", "fail": "failed", "error": "could not run"}


def section(outcome: Outcome) -> Iterator[Line]:
    if outcome.command != "test" or not outcome.tests:
        return
    yield from align(
        [Styled(test.status, _COLOURS[test.status]), test.model or "", test.name]
        for test in outcome.tests
    )
    for test in outcome.tests:
        if test.failed:
            yield ""
            yield from failure(test)
    for strength in outcome.strength or ():
        yield ""
        yield from _strength(strength)
    yield ""
    if untested := outcome.untested_models:
        more = len(untested) - _MOST_MODELS_NAMED
        rest = f" and {more:,} more (--format json lists them all)" if more > 0 else ""
        names = ", ".join(untested[:_MOST_MODELS_NAMED])
        yield f"{count(len(untested), 'model')} with no logic test: {names}{rest}"
    totals = Counter(str(test.status) for test in outcome.tests)
    parts = ", ".join(
        f"{totals[status]:,} {word}" for status, word in _WORDS.items() if totals[status]
    )
    yield f"{count(len(outcome.tests), 'test')}: {parts}."


def failure(test: TestResult) -> Iterator[Line]:
    """Yield why a logic test did not pass."""
    title = f"{test.model}: {test.name}" if test.model else test.name
    yield [Styled(test.status.upper(), "red"), " ", Styled(title, "bold")]
    if test.file:
        yield f"  {test.file}" + (f":{test.line}" if test.line else "")
    if test.diff:
        yield from _table(test.diff)
    for line in (test.message or "").splitlines():
        yield f"  {line}"


def _strength(found: ModelStrength) -> Iterator[Line]:
    if not found.changes:
        yield f"{found.model} has no join, condition or arithmetic for kenpin to change."
        return
    yield (
        f"The tests of {found.model} notice {found.noticed:,} of {found.changes:,} small changes "
        f"to its SQL ({100 * found.noticed // found.changes}%)."
    )
    if found.unnoticed:
        yield "  No test fails after these changes:"
    for change in found.unnoticed[:_MOST_ROWS_SHOWN]:
        place = found.file + (f":{change.line}" if change.line else "")
        yield f"    {place}  {change.before}  ->  {change.after}"
    if (more := len(found.unnoticed) - _MOST_ROWS_SHOWN) > 0:
        yield f"    and {count(more, 'more change')} (--format json lists them all)"


def _table(diff: RowDiff) -> Iterator[Line]:
    marks = ", * differs" if any(row.differing for row in diff.rows) else ""
    yield (
        f"  Expected {count(diff.rows_expected, 'row')}; the model gave {diff.rows_actual:,} "
        f"(- expected, + actual{marks})."
    )
    table: list[list[str | Styled]] = [
        [Styled(name, "bold") for name in (*diff.headers, *diff.columns)]
    ]
    for row in diff.rows[:_MOST_ROWS_SHOWN]:
        colour = _COLOURS[row.side]
        texts = ("NULL" if value is None else value for value in row.values)
        cells = (
            Styled(f"{text} *", colour) if name in row.differing else text
            for name, text in zip(diff.columns, texts, strict=True)
        )
        table.append([Styled(row.side, colour), str(row.count), *cells])
    yield from align(table, indent="    ")
    if (more := len(diff.rows) - _MOST_ROWS_SHOWN) > 0:
        yield f"    and {count(more, 'more row')} (--format json lists them all)"
