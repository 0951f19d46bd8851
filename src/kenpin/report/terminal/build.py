"""A build's summary, and the first thing to fix."""

from collections.abc import Iterator
from textwrap import dedent, indent

from kenpin.language import tr
from kenpin.report import verdict, words
from kenpin.report.terminal.tests import failure
from kenpin.report.terminal.text import Line, Styled, align
from kenpin.report.terminal.trace import places_of
from kenpin.results import Outcome
from kenpin.results.build import FileResult, ModelResult
from kenpin.results.tests import TestResult


def section(outcome: Outcome) -> Iterator[Line]:
    if outcome.command != "build" or (outcome.loads is None and outcome.models is None):
        return
    for model in outcome.models or []:
        if model.status == "error":
            yield from _describe_error(model)
    for test in outcome.tests or []:
        if test.failed or test.status == "warn":
            yield from _describe_test(test)
            yield ""
    yield Styled(tr("Summary"), "bold")
    yield from align(_summary(outcome))
    if consequences := list(_consequences(outcome)):
        yield from ("", *consequences)
    if first := verdict.first_thing_to_fix(outcome):
        yield ""
        yield [Styled(tr("Fix first: "), "red"), first]


def _describe_error(model: ModelResult) -> Iterator[Line]:
    yield [Styled(tr("Failed"), "red"), f" {words.word(model.kind)} {model.model} ({model.file})"]
    for text in filter(None, (model.message, model.fix)):
        yield indent(dedent(text).strip(), "  ")
    yield ""


def _describe_test(test: TestResult) -> Iterator[Line]:
    if test.status != "warn":
        yield from failure(test)
    else:
        yield [Styled(words.status("warn").upper(), "yellow"), f" {test.name}: {test.message}"]
    if found := test.failing_rows:
        cells = (["NULL" if cell is None else cell for cell in row] for row in found.rows)
        yield from align([found.columns, *cells]) if found.rows else ()
        if test.origins:
            yield "  " + tr("These rows come from {places}", places=places_of(test.origins))
        yield "  " + tr("To see all the rows, run the SQL in {file}", file=found.query_file)


def _summary(outcome: Outcome) -> Iterator[list[str | Styled]]:
    for label, figures in verdict.tallies(outcome):
        yield [label, figures]
    if outcome.models is None:
        is_stopped = any(load.status == "failed" for load in outcome.loads or [])
        yield ["dbt", tr("did not start") if is_stopped else tr("did not finish")]
    for number, file in enumerate(outcome.files or []):
        yield ["" if number else tr("files"), _describe_file(file)]


def _describe_file(file: FileResult) -> str | Styled:
    if not file.published:
        text = tr("held back {file}: {reason}", file=file.location, reason=file.reason)
        return Styled(text, "yellow")
    size = "" if file.rows is None else f" ({words.rows(file.rows)})"
    return tr("wrote {file}", file=file.location) + size


def _consequences(outcome: Outcome) -> Iterator[Line]:
    """Say what readers of the failed models see now."""
    failed = {test.model for test in outcome.tests or [] if test.failed}
    withheld = {file.model for file in outcome.files or [] if not file.published}
    for load in outcome.loads or []:
        if load.status == "loaded" and load.name in failed:
            yield tr(
                "{name} failed a test but was still loaded. Its views show the new rows.",
                name=load.name,
            )
    for model in outcome.models or []:
        if model.built_in_part:
            yield verdict.what_readers_see(model)
        elif model.status == "success" and model.model in failed - withheld:
            yield tr("{name} failed a test but was still replaced, as under dbt.", name=model.model)
    yield from align(_describe_unpublished(m) for m in outcome.models or [] if m.readers_see)


def _describe_unpublished(model: ModelResult) -> list[str]:
    consequence = f"{verdict.what_readers_see(model)} {verdict.why_unpublished(model)}"
    return [model.model, words.word(words.state_of(model)), consequence.strip()]
