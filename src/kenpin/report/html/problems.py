"""What went wrong, worst first, each with what readers see and what it holds back."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from kenpin.errors import KenpinError
from kenpin.language import tr, tr_plural
from kenpin.report.html.impact import Impact, Reach
from kenpin.report.verdict import what_readers_see
from kenpin.report.words import word
from kenpin.results import Outcome
from kenpin.results.audit import Finding
from kenpin.results.build import ModelResult
from kenpin.results.history import Trend
from kenpin.results.tests import TestResult


@dataclass
class Problem:
    # What the card is about: a finding, a model, a test or an error.
    finding: Finding | None = None
    model: ModelResult | None = None
    test: TestResult | None = None
    error: KenpinError | None = None
    is_fault: bool = True
    # The node of the graph, and the name on the card.
    node: str | None = None
    name: str = ""
    title: str = ""
    readers: str | None = None
    reach: Reach = field(default_factory=Reach)
    trends: list[Trend] = field(default_factory=list)


def problems_of(outcome: Outcome) -> list[Problem]:
    problems = sorted(_problems(outcome), key=lambda problem: not problem.is_fault)
    impact = Impact(outcome)
    for problem in problems:
        if problem.node and outcome.command != "test":
            others = problem.test.also_reads if problem.test else []
            problem.reach = impact.of([problem.node, *others], problem.is_fault)
            problem.readers = _readers(problem, outcome)
    return problems


def _problems(outcome: Outcome) -> Iterator[Problem]:
    for error in outcome.errors:
        name = error.source or ""
        yield Problem(error=error, node=error.source, name=name, title=error.problem)
    for finding in outcome.findings or []:
        yield _of_finding(finding, outcome)
    for model in outcome.models or []:
        if model.status == "error":
            title = tr("The {kind} failed", kind=word(model.kind))
            yield Problem(model=model, node=model.model, name=model.model, title=title)
    for test in outcome.tests or []:
        if test.failed or test.status == "warn":
            name, title = test.model or "", _test_title(test)
            yield Problem(test=test, is_fault=test.failed, node=test.model, name=name, title=title)


def _of_finding(finding: Finding, outcome: Outcome) -> Problem:
    trends = [
        trend
        for trend in (outcome.trends or [] if finding.about.subject == "history" else [])
        if (trend.model, trend.column) == (finding.model, finding.column)
    ]
    return Problem(
        finding=finding,
        is_fault=finding.failed or outcome.warn_error,
        node=finding.model,
        name=finding.name,
        title=finding.headline or finding.reason or "",
        trends=trends,
    )


def _test_title(test: TestResult) -> str:
    if test.status == "error":
        return tr("The test {name} could not run", name=test.name)
    if test.diff:
        return tr("The test {name} got other rows than it expects", name=test.name)
    if not test.failures:
        return tr("The test {name} failed", name=test.name)
    return tr_plural(
        "The test {name} found {count:,} row",
        "The test {name} found {count:,} rows",
        test.failures,
        name=test.name,
    )


def _readers(problem: Problem, outcome: Outcome) -> str | None:
    for load in outcome.loads or []:
        if load.name != problem.node:
            continue
        if load.status in ("held", "failed"):
            return tr("The new rows were not loaded, so the table is as it was.")
        if problem.finding and problem.finding.kind == "rejected":
            return tr("The rejected rows are missing from the table, and from what reads it.")
        return tr("The load went through, so readers see its rows.")
    for model in outcome.models or []:
        is_known = model.readers_see or model.keeps_earlier_rows is not None
        if model.model == problem.node and (is_known or model.status == "success"):
            seen = what_readers_see(model)
            is_kept = model.keeps_earlier_rows and model.readers_see != "nothing"
            if is_kept and not model.built_in_part:
                return tr("It was not replaced. {seen}", seen=seen)
            return seen
    if outcome.command == "audit" and problem.is_fault:
        return tr("An audit holds nothing back. What was built from these rows is in use.")
    return None
