"""Compares each source and published table with its own past."""

from kenpin.checks.history.changes import examine
from kenpin.checks.history.series import Seen
from kenpin.checks.model import AuditedModel
from kenpin.checks.protocol import Check, Verdict, Visit
from kenpin.results.audit import Finding


class History(Check):
    name = "history"
    stage = "after_run"

    def applies_to(self, model: AuditedModel) -> bool:
        """A view stores nothing, and counting it would run its query again."""
        is_table = model.is_query and model.materialized not in ("view", "ephemeral")
        return is_table or model.kind == "source"

    def inspect(self, visit: Visit) -> Verdict:
        model, now = visit.model, self.run.at
        if (counted := visit.table()) is None:
            return Verdict()
        table = counted.observation(visit.warehouse, self.run.today)
        runs = [run for run in self.run.earlier if run.at <= now and model.name in run.tables]
        seen = [Seen(run.at, run.tables[model.name]) for run in sorted(runs, key=lambda x: x.at)]
        explained = {finding.column for finding in visit.findings if finding.column}
        changes, trends = examine(model.name, [*seen, Seen(now, table)], model.kind == "source")
        findings = [
            Finding(model.name, column, kind, "warn", file=model.file, reason=text, expression=sign)
            for kind, text, column, sign in changes
            if column not in explained
        ]
        return Verdict(findings, observation=table, trends=trends)
