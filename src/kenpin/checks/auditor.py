"""The list of checks, and the one way to run them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from typing import Self

from kenpin.checks import advice
from kenpin.checks.casts.audit import Casts
from kenpin.checks.history.check import History
from kenpin.checks.history.records import Measures, Observation, RunRecord
from kenpin.checks.history.stores import RECORDS_READ
from kenpin.checks.kept_plans import KeptPlans
from kenpin.checks.model import AuditedModel, audited_model
from kenpin.checks.onsets.check import NullOnsets
from kenpin.checks.protocol import AuditedRun, Check, Stage, Verdict, Visit
from kenpin.checks.rows.check import RowRules
from kenpin.checks.seeds import Seeds
from kenpin.checks.stand_ins import Swaps, plain_sql
from kenpin.checks.table_counts import CountedTable
from kenpin.engines import ConnectionLostError, Relation, Warehouse
from kenpin.errors import some_of
from kenpin.language import tr_plural
from kenpin.project.nodes import BUILT, Node
from kenpin.project.project import Project
from kenpin.results.audit import Finding
from kenpin.results.history import Trend

# Within a stage, they run in this order.
CHECKS: tuple[type[Check], ...] = (Casts, RowRules, Seeds, NullOnsets, History)


class Auditor:
    """Runs the checks of one command. Threads may share it, each with a node of its own."""

    def __init__(self, run: AuditedRun, checks: Sequence[type[Check]] = CHECKS) -> None:
        self.run = run
        self._checks = [check(run) for check in checks]
        self._models: dict[tuple[str, str | None], AuditedModel] = {}
        # By node id and check. A second look at a model replaces the first.
        self._verdicts: dict[str, dict[str, Verdict]] = defaultdict(dict)
        self._tables: dict[str, CountedTable | None] = {}
        self._labels: dict[str, str] = {}
        self._before: dict[str, dict[str, Measures]] = defaultdict(dict)
        for record in run.earlier:
            for label, by_check in record.measures.items():
                self._before[label].update(by_check)

    @classmethod
    def of(
        cls, project: Project, earlier: Sequence[RunRecord] = (), at: datetime | None = None
    ) -> Self:
        """Reads each selected `meta.kenpin`, so that a mistake there stops the run at its start."""
        at = (at or datetime.now()).astimezone(UTC)
        run = AuditedRun(
            project.dialect,
            project.nodes,
            project.root,
            project.options.full_refresh,
            earlier,
            at,
            KeptPlans(project.profile.target_path / "kenpin" / "plans"),
            project.profile.target_path / "compiled",
        )
        auditor = cls(run)
        for node in project.selected:
            if node.kind in BUILT:
                auditor.model(node)
        return auditor

    def model(self, node: Node) -> AuditedModel:
        if (key := (node.id, node.compiled_sql)) not in self._models:
            self._models[key] = audited_model(node, self.run.full_refresh, self.run.root)
        if node.compiled_sql:
            self.run.compiled[node.id] = node.compiled_sql
        return self._models[key]

    def applies(self, stage: Stage, node: Node) -> bool:
        """Whether `inspect` would have anything to ask the warehouse."""
        return bool(self._checks_of(stage, node))

    def may_find_fault(self, node: Node) -> bool:
        """As `applies` before the build, for a node that is not compiled yet. True if unsure."""
        if (sql := plain_sql(node, self.run.nodes)) is None:
            return not self.model(node).is_ignored
        return self.applies("before_build", replace(node, compiled_sql=sql))

    def may_stop_after_build(self, node: Node) -> bool:
        """Whether a check of the built rows could give an error."""
        if not self.applies("after_build", node):
            return False
        settings = self.model(node).settings
        asked = (part.severity for part in (settings, *settings.columns.values()))
        return node.kind == "seed" or "error" in asked

    def inspect(
        self,
        stage: Stage,
        node: Node,
        warehouse: Warehouse,
        swaps: Swaps | None = None,
        built: Relation | None = None,
        is_fresh: bool = True,
        new_rows_only: bool = False,
    ) -> list[Finding]:
        """Run one stage's checks on a node of any kind. Only a lost connection raises.

        `built` is where the node's new rows are, if that is not its own relation yet.
        `new_rows_only` says that some swap holds a load's new rows, and not its whole table.
        """
        findings: list[Finding] = []
        looked_up: dict[str, str] = {}
        if stage != "after_run":
            self._tables.pop(node.id, None)
        for check in self._checks_of(stage, node):
            if new_rows_only and check.needs_every_row:
                continue
            model = replace(self.model(node), relation=built) if built else self.model(node)
            verdicts, self._labels[node.id] = self._verdicts[node.id], node.label
            verdicts.pop(check.name, None)
            visit = Visit(
                node,
                model,
                warehouse,
                swaps or {},
                self._before[node.label].get(check.name),
                [finding for verdict in verdicts.values() for finding in verdict.findings],
                partial(self._table, node, model, warehouse, stage == "after_build" and is_fresh),
                is_fresh,
                looked_up,
            )
            verdicts[check.name] = verdict = _verdict(check, visit)
            findings += verdict.findings
        return _reported(findings, self.model(node)) if findings else []

    def unchecked(self, node: Node, reason: str, fix: str | None = None) -> list[Finding]:
        """Return the finding that a node could not be checked, unless the user accepts that."""
        return _reported([self.model(node).unchecked(reason, fix)], self.model(node))

    def take_notes(self) -> list[str]:
        """Return one line for each rule that could not run, and forget them."""
        models: dict[str, dict[str, None]] = defaultdict(dict)
        for id, verdicts in self._verdicts.items():
            for verdict in verdicts.values():
                while verdict.notes:
                    models[verdict.notes.pop(0)][self._labels[id]] = None
        return [
            note.format(
                count=tr_plural("{count:,} model", "{count:,} models", len(names)),
                names=some_of(sorted(names)),
            )
            for note, names in models.items()
        ]

    def observations(self) -> dict[str, Observation]:
        """Return `RunRecord.tables`."""
        return {
            self._labels[id]: verdict.observation
            for id, verdicts in self._verdicts.items()
            for verdict in verdicts.values()
            if verdict.observation
        }

    def trends(self) -> list[Trend]:
        verdicts = (one for by_check in self._verdicts.values() for one in by_check.values())
        return [trend for verdict in verdicts for trend in verdict.trends]

    def measures(self, published: Iterable[Node]) -> dict[str, dict[str, Measures]]:
        """Return `RunRecord.measures`. What was held back leaves none, so it is never the norm."""
        measures = self._about_to_be_forgotten()
        for node in published:
            verdicts = self._verdicts[node.id].items()
            before = self._before[node.label]
            new = {name: one.measures for name, one in verdicts if one.measures is not None}
            # Most nights change none, and every later run reads this record.
            if before | new != before:
                measures[node.label] = before | new
        return measures

    def _about_to_be_forgotten(self) -> dict[str, dict[str, Measures]]:
        """Only the newest records are read, and a model may go unpublished for longer."""
        recent = {name for run in self.run.earlier[-RECORDS_READ // 2 :] for name in run.measures}
        waiting = {node.label for node in self.run.nodes.values()} - recent
        return {name: old for name, old in self._before.items() if old and name in waiting}

    def _table(
        self, node: Node, model: AuditedModel, warehouse: Warehouse, is_built: bool
    ) -> CountedTable | None:
        if node.id not in self._tables:
            self._tables[node.id] = CountedTable.of(model, warehouse, is_built)
        # A candidate that was counted has its own name by now.
        if (table := self._tables[node.id]) and model.relation:
            table.relation = model.relation
        return table

    def _checks_of(self, stage: Stage, node: Node) -> list[Check]:
        if node.kind not in (*BUILT, "source") or node.materialized == "ephemeral":
            return []
        model = self.model(node)
        if model.is_ignored:
            return []
        return [check for check in self._checks if check.stage == stage and check.applies_to(model)]


def _verdict(check: Check, visit: Visit) -> Verdict:
    try:
        return check.inspect(visit)
    except ConnectionLostError:
        raise
    # sqlglot raises all kinds on SQL that it half knows, which must not stop a build.
    except Exception as error:
        reason, fix = visit.model.reason_for(error), advice.for_unchecked([error])
        return Verdict([visit.model.unchecked(reason, fix)])


def _reported(findings: list[Finding], model: AuditedModel) -> list[Finding]:
    """Leave out what the user has accepted, and say how to accept the rest."""
    reported: list[Finding] = []
    for finding in findings:
        if model.severity(finding.column, finding.kind) is None:
            continue
        if finding.kind == "unchecked" and model.kind != "source":
            advice.add_acceptance(finding, model)
        # Two checks may fail for one reason.
        if finding.kind != "unchecked" or finding not in reported:
            reported.append(finding)
    return reported
