"""Where scans are billed, audit only what changed since the same SQL was last found clean."""

from collections.abc import Callable
from datetime import date

from sqlglot import exp

from kenpin.checks.casts.conversions import conversion_at
from kenpin.checks.changed_inputs import ChangedInputs
from kenpin.checks.model import AuditedModel
from kenpin.checks.partitions import StoredInputs
from kenpin.checks.protocol import Verdict, Visit
from kenpin.engines import Partition
from kenpin.results.audit import Finding
from kenpin.sql.lineage import Lineage


def audit_what_changed(
    query: exp.Query, visit: Visit, today: date, audit: Callable[[exp.Query], list[Finding]]
) -> Verdict:
    changes = ChangedInputs(query, visit, today, visit.measured_before)
    inputs = changes.inputs
    if (chosen := changes.to_read(_converted(inputs))) is None:
        return Verdict(measures=changes.state)
    findings = audit(inputs.narrowed(chosen))
    if chosen and _has_loss(findings) and _needs_every_row(inputs.query, visit.model):
        whole = audit(inputs.narrowed({}))
        findings = findings if _is_unchecked(whole) else whole
    elif not chosen and _is_unchecked(findings) and not _has_loss(findings):
        # A table that is too dear to read whole still has its newest rows read.
        newest = {name: _newest(by.partitions) for name, by in inputs.partitioned.items()}
        if newest := dict(list(newest.items())[:1]):
            findings += [found for found in audit(inputs.narrowed(newest)) if _has_loss([found])]
    return Verdict(findings, measures=None if findings else changes.state)


def _newest(partitions: list[Partition]) -> list[Partition]:
    ranged = [partition for partition in partitions if partition.start is not None]
    return sorted(ranged, key=lambda one: (str(one.changed_at), one.start))[-1:]


def _converted(inputs: StoredInputs) -> set[str]:
    lineage = Lineage()
    return {
        inputs.name_of(table)
        for node in filter(conversion_at, inputs.query.walk())
        for table, _ in lineage.of_expression(node).inputs
        if table
    }


def _needs_every_row(query: exp.Expr, model: AuditedModel) -> bool:
    """Whether the other partitions could excuse a loss: by winning over its row, or as a share."""
    settings = model.settings
    has_share = any(part.accept_share for part in (settings, *settings.columns.values()))
    return has_share or query.find(exp.Window, exp.Limit, exp.Having) is not None


def _has_loss(findings: list[Finding]) -> bool:
    return any(finding.kind != "unchecked" for finding in findings)


def _is_unchecked(findings: list[Finding]) -> bool:
    return any(finding.kind == "unchecked" for finding in findings)
