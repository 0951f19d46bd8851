"""The audit's findings."""

import json
from collections.abc import Iterator

from kenpin.errors import some_of
from kenpin.language import tr, tr_plural
from kenpin.report.terminal.text import Line, Styled, align
from kenpin.report.terminal.trace import places_of
from kenpin.results import Outcome
from kenpin.results.audit import Finding


def section(outcome: Outcome) -> Iterator[Line]:
    if outcome.command == "accept":
        for finding in outcome.findings or []:
            yield [
                Styled(tr("Accepted "), "green"),
                f"{finding.kind} ",
                Styled(finding.name, "bold"),
            ]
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
    label = Styled(tr("Error"), "red") if finding.failed else Styled(tr("Warning"), "yellow")
    headline = f": {finding.headline}" if finding.headline else ""
    yield [label, f" {finding.kind} ", Styled(finding.name, "bold"), headline]
    samples = (json.dumps(value, ensure_ascii=False) for value in finding.samples)
    facts = {
        tr("file"): finding.file,
        tr("reason"): finding.reason and " ".join(finding.reason.split()),
        tr("expression"): finding.expression,
        tr("source"): finding.source_column,
        tr("values"): ", ".join(samples),
        tr("since"): finding.since
        and tr("{day} (by {column})", day=finding.since, column=finding.since_column),
        tr("comes from"): places_of(finding.origins),
        tr("reaches"): some_of(finding.reaches, 8),
        tr("fix"): finding.fix,
    }
    yield from align([Styled(label, "dim"), text] for label, text in facts.items() if text)
    if finding.accept:
        folder = finding.accept.partition(":")[0]
        file = finding.accept_file or tr("a YAML file under {folder}/", folder=folder)
        yield "  " + tr("To accept it, run `kenpin accept`, or add this to {file}:", file=file)
        yield from (f"    {line}" for line in finding.accept.split("\n"))


def _summary(models: list[str], findings: list[Finding]) -> str:
    unchecked = {finding.model for finding in findings if finding.kind == "unchecked"} & {*models}
    flagged = {finding.model for finding in findings if finding.model in models} - unchecked
    clean = len(models) - len(flagged) - len(unchecked)
    return tr_plural(
        "Audited {count:,} model: {clean:,} clean, {flagged:,} with findings, "
        "{unchecked:,} unchecked.",
        "Audited {count:,} models: {clean:,} clean, {flagged:,} with findings, "
        "{unchecked:,} unchecked.",
        len(models),
        clean=clean,
        flagged=len(flagged),
        unchecked=len(unchecked),
    )
