"""Runs the rules about rows on one model, before it is built."""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache, lru_cache
from typing import Any

from sqlglot import exp

from kenpin.checks import advice
from kenpin.checks.changed_inputs import ChangedInputs
from kenpin.checks.model import AuditedModel
from kenpin.checks.protocol import AuditedRun, Check, Verdict, Visit
from kenpin.checks.rows.join_rule import Joins
from kenpin.checks.rows.late_rows import LateRows, is_microbatch
from kenpin.checks.rows.mappings import Mappings
from kenpin.checks.rows.merge_keys import MergeKeys
from kenpin.checks.rows.not_in import NotIn
from kenpin.checks.rows.query import ResolvedQuery
from kenpin.checks.rows.rule import Facts, ModelReview, Rule
from kenpin.checks.rows.ties import Ties
from kenpin.checks.rows.unions import Unions
from kenpin.checks.rows.upstream import Upstream
from kenpin.checks.stand_ins import swapped
from kenpin.engines import ConnectionLostError, Warehouse
from kenpin.language import tr, translatable
from kenpin.results.audit import Finding
from kenpin.sql.parse import SqlError, parse_query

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
_NO_HISTORY = translatable(
    "With no earlier build to compare with, `repeated`, `unmatched`, `unmapped` and `missed` "
    "could not be checked in full for {count} ({names})."
)
_IN_BATCHES = translatable(
    "Not checked for late rows, which microbatch leaves out past its `lookback`: {count} ({names})."
)
# The numbers of a query and of a rule, the id of its subject, its counting SQL and its facts.
Probe = tuple[int, int, str, str, Facts]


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
        is_merged = model.materialized in ("incremental", "snapshot")
        return is_merged or _has_subject(model.sql, self.run.dialect)

    def inspect(self, visit: Visit) -> Verdict:
        try:
            if visit.warehouse.engine.bills_by_scan:
                return self._inspect_what_changed(visit)
            made: list[ResolvedQuery] = []

            def make(recorded: Warehouse) -> list[Probe]:
                made.extend(_queries(_parsed(visit), recorded))
                return _probes(made, visit)

            probes = self.run.plans.get(self.name, visit, make)
        except ConnectionLostError:
            raise
        except Exception:
            # One finding is enough to say that the SQL cannot be followed.
            if any(found.kind == "unchecked" for found in visit.findings):
                return Verdict()
            raise
        queries = cache(lambda: made or _queries(_parsed(visit), visit.warehouse))
        return self._review(probes, queries, visit)

    def _inspect_what_changed(self, visit: Visit) -> Verdict:
        """Rows that meet other rows are read whole, or not at all if no input has changed."""
        before = visit.measured_before or {}
        changes = ChangedInputs(_parsed(visit), visit, self.run.today, before.get("inputs"))
        if (chosen := changes.to_read()) is None:
            return Verdict()
        queries = _queries(changes.inputs.narrowed({}), visit.warehouse)
        probes = _probes(queries, visit)
        if chosen and probes and all(RULES[number].is_by_row for _, number, *_ in probes):
            queries = _queries(changes.inputs.narrowed(chosen), visit.warehouse)
            probes = _probes(queries, visit)
        verdict = self._review(probes, lambda: queries, visit)
        if verdict.measures is not None:
            verdict.measures["inputs"] = before.get("inputs") if verdict.findings else changes.state
        return verdict

    def _review(
        self, probes: list[Probe], queries: Callable[[], list[ResolvedQuery]], visit: Visit
    ) -> Verdict:
        before = visit.measured_before or {}
        review = ModelReview(self.run, visit, self._upstream, queries, before)
        findings: list[Finding] = []
        errors: list[Exception] = []
        for part, number, id, sql, facts in probes:
            review.part = part
            try:
                findings += RULES[number].judge(id, facts, sql, review)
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
        measures = {**(before if is_partial else {}), **review.measures}
        notes = [tr(_NO_HISTORY)] * review.lacks_history
        notes += [tr(_IN_BATCHES)] * is_microbatch(visit.node)
        return Verdict(findings, measures if measures or before else None, notes)


@lru_cache(maxsize=256)
def _has_subject(sql: str, dialect: str) -> bool:
    if _HINT.search(sql):
        return True
    # Tables between commas are joined too. SQL that cannot be read is the casts' to report.
    with suppress(SqlError, RecursionError):
        return "where" in sql.lower() and parse_query(sql, dialect).find(exp.Join) is not None
    return False


def _parsed(visit: Visit) -> exp.Query:
    dialect = visit.warehouse.dialect
    return swapped(parse_query(visit.model.sql or "", dialect), visit.swaps, dialect)


def _queries(query: exp.Query, warehouse: Warehouse) -> list[ResolvedQuery]:
    """Return the model's query, then what each PIVOT in it reads."""
    queries = [ResolvedQuery(query, warehouse)]
    for outer in queries:
        queries += [ResolvedQuery(pivoted, warehouse) for pivoted in outer.resolved.pivoted]
    return queries


def _probes(queries: list[ResolvedQuery], visit: Visit) -> list[Probe]:
    return [
        (part, number, id, *rule.counting(subject, query))
        for part, query in enumerate(queries)
        for number, rule in enumerate(RULES)
        if not (part and rule.is_about_table)
        for id, subject in rule.subjects(query, visit).items()
    ]
