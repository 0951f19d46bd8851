"""A build's summary, and the first thing to fix."""

from collections import Counter
from collections.abc import Iterable, Iterator
from textwrap import dedent, indent

from kenpin.report.terminal.tests import failure
from kenpin.report.terminal.text import Line, Styled, align, count
from kenpin.report.verdict import first_thing_to_fix, what_readers_see
from kenpin.results import Outcome
from kenpin.results.build import FileResult, ModelResult
from kenpin.results.tests import TestResult

_WORDS = {
    "success": "built",
    "pass": "passed",
    "loaded": "loaded",
    "warn": "warned",
    "fail": "failed",
    "failed": "failed",
    "error": "could not run",
    "held": "held back",
    "skipped": "skipped",
}
_FIX_FIRST = Styled("Fix first: ", "red")


def section(outcome: Outcome) -> Iterator[Line]:
    if outcome.command != "build" or (outcome.loads is None and outcome.models is None):
        return
    for model in outcome.models or []:
        if model.status == "error":
            yield from _describe_error(model)
    for test in outcome.tests or []:
        if test.failed or test.status == "warn":
            yield from (*_describe_test(test), "")
    yield Styled("Summary", "bold")
    yield from align(_summary(outcome))
    if consequences := list(_consequences(outcome)):
        yield from ("", *consequences)
    if first := first_thing_to_fix(outcome):
        yield ""
        yield [_FIX_FIRST, first]


def _describe_error(model: ModelResult) -> Iterator[Line]:
    yield [Styled("Failed", "red"), f" {model.kind} {model.model} ({model.file})"]
    for text in filter(None, (model.message, model.fix)):
        yield indent(dedent(text).strip(), "  ")
    yield ""


def _describe_test(test: TestResult) -> Iterator[Line]:
    if test.status != "warn":
        yield from failure(test)
    else:
        yield [Styled("WARN", "yellow"), f" {test.name}: {test.message}"]
    if found := test.failing_rows:
        cells = (["NULL" if cell is None else cell for cell in row] for row in found.rows)
        yield from align([found.columns, *cells]) if found.rows else ()
        yield f"  To see all the rows, run the SQL in {found.query_file}"


def _summary(outcome: Outcome) -> Iterator[list[str | Styled]]:
    if loads := outcome.loads:
        rows = count(sum(load.rows_loaded for load in loads if load.status == "loaded"), "row")
        tally = _tally((load.status for load in loads), skipped="unchanged")
        is_loaded = any(load.status == "loaded" for load in loads)
        yield ["sources", f"{tally} ({rows} loaded)" if is_loaded else tally]
    if outcome.models is None:
        is_stopped = any(load.status == "failed" for load in outcome.loads or [])
        yield ["dbt", "did not start" if is_stopped else "did not finish"]
    else:
        yield from _dbt_summary(outcome)
    for number, file in enumerate(outcome.files or []):
        yield ["" if number else "files", _describe_file(file)]


def _dbt_summary(outcome: Outcome) -> Iterator[list[str | Styled]]:
    for kind in ("seed", "model", "snapshot", "function"):
        if statuses := [model.status for model in outcome.models or [] if model.kind == kind]:
            yield [f"{kind}s", _tally(statuses, error="failed")]
    yield ["tests", _tally(test.status for test in outcome.tests or []) or "none"]
    if outcome.findings is not None:
        kinds = Counter(finding.kind for finding in outcome.findings)
        found = ", ".join(f"{number} {kind}" for kind, number in kinds.items())
        yield ["audit", found or "no findings"]


def _tally(statuses: Iterable[str], **words: str) -> str:
    """
    >>> _tally(["skipped", "success", "success"])
    '2 built, 1 skipped'
    """
    counts = Counter(statuses)
    return ", ".join(
        f"{counts[status]:,} {word}" for status, word in (_WORDS | words).items() if counts[status]
    )


def _describe_file(file: FileResult) -> str | Styled:
    if not file.published:
        return Styled(f"held back {file.location}: {file.reason}", "yellow")
    return f"wrote {file.location}" + ("" if file.rows is None else f" ({count(file.rows, 'row')})")


def _consequences(outcome: Outcome) -> Iterator[Line]:
    """Say what readers of the failed models see now."""
    failed = {test.model for test in outcome.tests or [] if test.status in ("fail", "error")}
    withheld = {file.model for file in outcome.files or [] if not file.published}
    for load in outcome.loads or []:
        if load.status == "loaded" and load.name in failed:
            yield f"{load.name} failed a test but was still loaded. Its views show the new rows."
    for model in outcome.models or []:
        if model.built_in_part and model.keeps_earlier_rows:
            yield (
                f"{model.model} took some of its batches. The periods of the others keep their "
                "earlier rows."
            )
        elif model.built_in_part:
            yield (
                f"{model.model} was replaced by only some of its batches. The rows of the others "
                "are missing until `kenpin retry` builds them."
            )
        elif model.status == "success" and model.model in failed - withheld:
            yield f"{model.model} failed a test but was still replaced, as under dbt."
    unpublished = [model for model in outcome.models or [] if model.readers_see]
    yield from align([model.model, *_describe_unpublished(model)] for model in unpublished)


def _describe_unpublished(model: ModelResult) -> Iterator[str]:
    yield _WORDS["failed" if model.status == "error" else model.status]
    because = [f"Not published, because {model.reason}."] if model.reason else []
    candidate = [f"Its new rows are in {model.candidate}."] if model.candidate else []
    yield " ".join([what_readers_see(model), *because, *candidate])
