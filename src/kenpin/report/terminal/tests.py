"""The logic tests' results. A build shows its own tests."""

from collections.abc import Iterator

from kenpin.language import tr, tr_plural
from kenpin.report import words
from kenpin.report.terminal.text import Line, Styled, align
from kenpin.results import Outcome
from kenpin.results.tests import ModelStrength, RowDiff, TestResult

_MOST_ROWS_SHOWN = 60
_MOST_MODELS_NAMED = 30
_COLOURS = {"pass": "green", "fail": "red", "error": "red", "+": "red", "-": "green"}


def section(outcome: Outcome) -> Iterator[Line]:
    if outcome.command != "test" or not outcome.tests:
        return
    yield from align(
        [Styled(words.status(test.status), _COLOURS[test.status]), test.model or "", test.name]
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
        names = ", ".join(untested[:_MOST_MODELS_NAMED])
        if (more := len(untested) - _MOST_MODELS_NAMED) > 0:
            names = tr(
                "{names} and {count:,} more (--format json lists them all)", names=names, count=more
            )
        yield tr_plural(
            "{count:,} model with no logic test: {names}",
            "{count:,} models with no logic test: {names}",
            len(untested),
            names=names,
        )
    states = words.tally(test.status for test in outcome.tests)
    yield tr_plural(
        "{count:,} test: {states}.", "{count:,} tests: {states}.", len(outcome.tests), states=states
    )


def failure(test: TestResult) -> Iterator[Line]:
    """Yield why a logic test did not pass."""
    title = f"{test.model}: {test.name}" if test.model else test.name
    yield [Styled(words.status(test.status).upper(), "red"), " ", Styled(title, "bold")]
    if test.file:
        yield f"  {test.file}" + (f":{test.line}" if test.line else "")
    if test.diff:
        yield from _table(test.diff)
    for line in (test.message or "").splitlines():
        yield f"  {line}"


def _strength(found: ModelStrength) -> Iterator[Line]:
    if not found.changes:
        yield tr(
            "{model} has no join, condition or arithmetic for kenpin to change.", model=found.model
        )
        return
    yield (
        tr(
            "The tests of {model} notice {noticed:,} of {changes:,} small changes to its SQL "
            "({percent}%).",
            model=found.model,
            noticed=found.noticed,
            changes=found.changes,
            percent=100 * found.noticed // found.changes,
        )
    )
    if found.unnoticed:
        yield "  " + tr("No test fails after these changes:")
    for change in found.unnoticed[:_MOST_ROWS_SHOWN]:
        place = found.file + (f":{change.line}" if change.line else "")
        yield f"    {place}  {change.before}  ->  {change.after}"
    if (more := len(found.unnoticed) - _MOST_ROWS_SHOWN) > 0:
        yield "    " + tr_plural(
            "and {count:,} more change (--format json lists them all)",
            "and {count:,} more changes (--format json lists them all)",
            more,
        )


def _table(diff: RowDiff) -> Iterator[Line]:
    marks = [tr("- expected, + actual")]
    marks += [tr("* differs")] if any(row.differing for row in diff.rows) else []
    yield "  " + tr(
        "Expected {expected}; the model gave {actual:,} ({marks}).",
        expected=words.rows(diff.rows_expected),
        actual=diff.rows_actual,
        marks=words.listed(marks),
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
        yield "    " + tr_plural(
            "and {count:,} more row (--format json lists them all)",
            "and {count:,} more rows (--format json lists them all)",
            more,
        )
