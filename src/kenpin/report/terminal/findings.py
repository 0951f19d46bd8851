"""The audit's findings."""

import json
from collections.abc import Iterator

from kenpin.errors import some_of
from kenpin.report.terminal.text import Line, Styled, align, count
from kenpin.results import Outcome
from kenpin.results.audit import Finding

_LABELS = {"error": Styled("Error", "red"), "warn": Styled("Warning", "yellow")}


def section(outcome: Outcome) -> Iterator[Line]:
    if outcome.command == "accept":
        for finding in outcome.findings or []:
            yield [Styled("Accepted ", "green"), f"{finding.kind} ", Styled(_name(finding), "bold")]
        return
    findings = sorted(outcome.findings or [], key=lambda finding: not finding.failed)
    for index, finding in enumerate(findings):
        if index:
            yield ""
        yield from describe_finding(finding)
    if outcome.audited_models:
        if findings:
            yield ""
        yield _summary(outcome.audited_models, findings)


def describe_finding(finding: Finding) -> Iterator[Line]:
    name = _name(finding)
    headline = f": {finding.headline}" if finding.headline else ""
    yield [_LABELS[finding.severity], f" {finding.kind} ", Styled(name, "bold"), headline]
    samples = (json.dumps(value, ensure_ascii=False) for value in finding.samples)
    facts = {
        "file": finding.file,
        "reason": finding.reason and " ".join(finding.reason.split()),
        "expression": finding.expression,
        "source": finding.source_column,
        "values": ", ".join(samples),
        "since": finding.since and f"{finding.since} (by {finding.since_column})",
        "reaches": some_of(finding.reaches, 8),
        "fix": finding.fix,
    }
    yield from align([Styled(label, "dim"), text] for label, text in facts.items() if text)
    if finding.accept:
        folder = finding.accept.partition(":")[0]
        file = finding.accept_file or f"a YAML file under {folder}/"
        yield f"  To accept it, run `kenpin accept`, or add this to {file}:"
        yield from (f"    {line}" for line in finding.accept.split("\n"))


def _name(finding: Finding) -> str:
    return ".".join(filter(None, (finding.model, finding.column)))


def _summary(models: list[str], findings: list[Finding]) -> str:
    unchecked = {finding.model for finding in findings if finding.kind == "unchecked"} & {*models}
    flagged = {finding.model for finding in findings if finding.model in models} - unchecked
    clean = len(models) - len(flagged) - len(unchecked)
    return (
        f"Audited {count(len(models), 'model')}: {clean:,} clean, "
        f"{len(flagged):,} with findings, {len(unchecked):,} unchecked."
    )
