"""Runs the rules about rows on one model, before it is built."""

import re
from collections.abc import Callable
from functools import cache
from typing import Any

from sqlglot import exp

from kenpin.checks import advice
from kenpin.checks.changed_inputs import ChangedInputs
from kenpin.checks.model import AuditedModel
from kenpin.checks.protocol import AuditedRun, Check, Verdict, Visit
from kenpin.checks.rows.join_rule import Joins
from kenpin.checks.rows.late_rows import LateRows
from kenpin.checks.rows.mappings import Mappings
from kenpin.checks.rows.merge_keys import MergeKeys
from kenpin.checks.rows.not_in import NotIn
from kenpin.checks.rows.query import ResolvedQuery
from kenpin.checks.rows.rule import Facts, Hearing, Rule
from kenpin.checks.rows.ties import Ties
from kenpin.checks.rows.unions import Unions
from kenpin.checks.rows.upstream import Upstream
from kenpin.checks.stand_ins import swapped
from kenpin.engines import ConnectionLostError, Warehouse
from kenpin.results.audit import Finding
from kenpin.sql.parse import parse_query

RULES: tuple[Rule[Any], ...] = (
    Unions(),
    Joins(),
    NotIn(),
    Mappings(),
    Ties(),
    MergeKeys(),
    LateRows(),
)
_HINT = re.compile("|".join(rule.hint for rule in RULES), re.IGNORECASE)
_NO_HISTORY = (
    "With no earlier build to compare with, `repeated`, `unmatched`, `unmapped` and `missed` "
    "could not be checked in full for {count} ({names})."
)
# The number of a rule, the id of its subject, its counting query and its facts.
Probe = tuple[int, str, str, Facts]


class RowRules(Check):
    name = "rows"
    stage = "before_build"
    needs_every_row = True

    def __init__(self, run: AuditedRun) -> None:
        super().__init__(run)
        self._upstream = Upstream(run)

    def applies_to(self, model: AuditedModel) -> bool:
        if not (model.is_query and model.sql and self.run.dialect):
            return False
        return model.materialized in ("incremental", "snapshot") or bool(_HINT.search(model.sql))

    def inspect(self, visit: Visit) -> Verdict:
        try:
            if visit.warehouse.engine.bills_by_scan:
                return self._inspect_what_changed(visit)
            made: list[ResolvedQuery] = []

            def make(recorded: Warehouse) -> list[Probe]:
                made.append(ResolvedQuery(_parsed(visit), recorded))
                return _probes(made[0], visit)

            probes = self.run.plans.get(self.name, visit, make)
        except ConnectionLostError:
            raise
        except Exception:
            # One finding is enough to say that the SQL cannot be followed.
            if any(found.kind == "unchecked" for found in visit.findings):
                return Verdict()
            raise
        query = cache(lambda: made[0] if made else ResolvedQuery(_parsed(visit), visit.warehouse))
        return self._hear(probes, query, visit)

    def _inspect_what_changed(self, visit: Visit) -> Verdict:
        """Rows that meet other rows are read whole, or not at all if no input has changed."""
        before = visit.measured_before or {}
        changes = ChangedInputs(_parsed(visit), visit, self.run.today, before.get("inputs"))
        if (chosen := changes.to_read()) is None:
            return Verdict()
        query = ResolvedQuery(changes.inputs.narrowed({}), visit.warehouse)
        probes = _probes(query, visit)
        if chosen and probes and all(RULES[number].is_by_row for number, *_ in probes):
            query = ResolvedQuery(changes.inputs.narrowed(chosen), visit.warehouse)
            probes = _probes(query, visit)
        verdict = self._hear(probes, lambda: query, visit)
        if verdict.measures is not None:
            verdict.measures["inputs"] = before.get("inputs") if verdict.findings else changes.state
        return verdict

    def _hear(
        self, probes: list[Probe], query: Callable[[], ResolvedQuery], visit: Visit
    ) -> Verdict:
        before = visit.measured_before or {}
        hearing = Hearing(self.run, visit, self._upstream, query, before)
        findings: list[Finding] = []
        errors: list[Exception] = []
        for number, id, sql, facts in probes:
            try:
                findings += RULES[number].judge(
                    id, facts, hearing.rows(sql) if sql else [], hearing
                )
            except ConnectionLostError:
                raise
            # One rule's failure hides no other's finding.
            except Exception as error:
                errors.append(error)
        if errors:
            reasons = " ".join(dict.fromkeys(map(visit.model.reason_for, errors)))
            findings.append(visit.model.unchecked(reasons, advice.for_unchecked(errors)))
        # An incremental model has other joins in a full build.
        is_partial = errors or visit.model.materialized == "incremental"
        measures = {**(before if is_partial else {}), **hearing.measures}
        notes = [_NO_HISTORY] * hearing.lacks_history
        return Verdict(findings, measures if measures or before else None, notes)


def _parsed(visit: Visit) -> exp.Query:
    dialect = visit.warehouse.dialect
    return swapped(parse_query(visit.model.sql or "", dialect), visit.swaps, dialect)


def _probes(query: ResolvedQuery, visit: Visit) -> list[Probe]:
    return [
        (number, id, *rule.counting(subject, query))
        for number, rule in enumerate(RULES)
        for id, subject in rule.subjects(query, visit).items()
    ]
