"""A run's verdict, the one thing to look at first, and what readers see."""

from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from typing import Literal

from kenpin.language import tr, tr_plural, translatable
from kenpin.report import words
from kenpin.results import Outcome
from kenpin.results.build import ModelResult

_BUILT = {
    "seed": translatable("seeds"),
    "model": translatable("models"),
    "snapshot": translatable("snapshots"),
    "function": translatable("functions"),
}


def heading(outcome: Outcome) -> str:
    if outcome.status != "pass":
        return tr("Failed") if outcome.status == "fail" else tr("Could not run")
    if outcome.command == "trace":
        return tr("Trace")
    if warnings := _warnings(outcome):
        return tr_plural(
            "Passed with {count:,} warning", "Passed with {count:,} warnings", warnings
        )
    return tr("Passed")


def tone(outcome: Outcome) -> Literal["ok", "warn", "bad"]:
    if outcome.status != "pass":
        return "bad"
    return "warn" if _warnings(outcome) else "ok"


def _warnings(outcome: Outcome) -> int:
    if outcome.command == "accept":
        return 0
    return (
        len(outcome.findings or [])
        + sum(test.status == "warn" for test in outcome.tests or [])
        + sum(table.status == "unchecked" for table in outcome.tables or [])
        + len(outcome.trail_ends or [])
        + sum(cause.kind == "unexplained" for step in outcome.steps or [] for cause in step.causes)
    )


def tallies(outcome: Outcome) -> Iterator[tuple[str, str]]:
    """Yield each part of a run, and how its members fared."""
    if loads := outcome.loads:
        states = words.tally(map(words.state_of, loads))
        if loaded := [load.rows_loaded for load in loads if load.status == "loaded"]:
            states = tr("{states} ({rows} loaded)", states=states, rows=words.rows(sum(loaded)))
        yield tr("sources"), states
    for kind, label in _BUILT.items():
        if models := [model for model in outcome.models or [] if model.kind == kind]:
            yield tr(label), words.tally(map(words.state_of, models))
    if outcome.tests or outcome.models is not None:
        yield tr("tests"), words.tally(test.status for test in outcome.tests or []) or tr("none")
    is_audited = outcome.models is not None or outcome.audited_models
    if outcome.findings is not None and is_audited:
        kinds = Counter(finding.kind for finding in outcome.findings)
        found = (tr("{count:,} {kind}", count=count, kind=kind) for kind, count in kinds.items())
        yield tr("audit"), words.listed(found) or tr("no findings")


def first_thing_to_fix(outcome: Outcome) -> str | None:
    for load in outcome.loads or []:
        if load.status == "failed":
            return tr("the load of {name}.", name=load.name)
    for finding in outcome.findings or []:
        if finding.failed:
            return tr("{culprit} ({kind}).", culprit=finding.culprit, kind=finding.kind)
    # dbt reports in the order that it ran, so the first failure has no failed parent.
    for model in outcome.models or []:
        if model.status == "error":
            kind = words.word(model.kind)
            return tr("the {kind} {name}, in {file}.", kind=kind, name=model.model, file=model.file)
    for test in outcome.tests or []:
        if test.failed and test.failures and not test.diff:
            return tr(
                "the test {name} found {rows}. It is defined in {file}.",
                name=test.name,
                rows=words.rows(test.failures),
                file=test.file,
            )
        if test.failed:
            return tr(
                "the test {name} failed. It is defined in {file}.", name=test.name, file=test.file
            )
    for table in sorted(outcome.tables or [], key=lambda table: not table.root_cause):
        if table.failed:
            return tr("{culprit} ({kind}).", culprit=table.model, kind=words.status(table.status))
    for error in outcome.errors:
        return str(error).partition("\n")[0]
    if outcome.warn_error and outcome.findings:
        return tr(
            "the warning on {model} ({kind}), which --warn-error makes an error.",
            model=outcome.findings[0].model,
            kind=outcome.findings[0].kind,
        )
    return None


def what_readers_see(model: ModelResult) -> str:
    """
    >>> what_readers_see(ModelResult("a", "held", readers_see="nothing"))
    'Readers see nothing: it does not exist.'
    """
    if model.built_in_part:
        return _what_is_left(model)
    if model.status == "success":
        return tr("It was published, so readers see its new rows.")
    if model.readers_see == "nothing":
        return tr("Readers see nothing: it does not exist.")
    if model.shows_current_rows:
        return tr("It is a view, so readers already see the current rows of its parents.")
    if model.published_at is None:
        return tr("Readers see its earlier rows.")
    at = datetime.fromisoformat(model.published_at).astimezone()
    return tr(
        "Readers see the rows published at {time}.",
        time=f"{at:%Y-%m-%d %H:%M %Z}",
    )


def _what_is_left(model: ModelResult) -> str:
    if model.keeps_earlier_rows:
        return tr(
            "{model} took some of its batches. The periods of the others keep their earlier rows.",
            model=model.model,
        )
    return tr(
        "{model} was replaced by only some of its batches. The rows of the others are missing "
        "until `kenpin retry` builds them.",
        model=model.model,
    )


def why_unpublished(model: ModelResult) -> str:
    because = model.reason and tr("Not published, because {reason}.", reason=model.reason)
    where = model.candidate and tr("Its new rows are in {table}.", table=model.candidate)
    return " ".join(filter(None, (because, where)))
