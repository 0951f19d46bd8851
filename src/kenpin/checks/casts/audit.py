"""Audit one model's casts against the data that they read."""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache

from sqlglot import exp

from kenpin.checks import advice
from kenpin.checks.casts import failing, unseen
from kenpin.checks.casts.changed_partitions import audit_what_changed
from kenpin.checks.casts.conversions import conversion_at, tag_conversions
from kenpin.checks.casts.findings import findings_of
from kenpin.checks.casts.inserts import as_inserted
from kenpin.checks.casts.measure import counting_queries, measure
from kenpin.checks.casts.plan import Outlet, Plan
from kenpin.checks.model import AuditedModel
from kenpin.checks.protocol import AuditedRun, Check, Verdict, Visit
from kenpin.checks.resolve import Resolved, resolve
from kenpin.checks.shorthands import unchain_calls
from kenpin.checks.stand_ins import Swaps, swapped
from kenpin.engines import ConnectionLostError, QueryError, RefusedValueError, Warehouse, engine_for
from kenpin.language import tr
from kenpin.results.audit import Finding
from kenpin.sql.parse import SqlError, parse_query

# It spares parsing a model whose plan is kept. One in a comment only costs an audit.
_SAFE_CAST = re.compile(r"\b(try|safe)_cast\s*\(", re.IGNORECASE)


class Casts(Check):
    name = "casts"
    stage = "before_build"

    def __init__(self, run: AuditedRun) -> None:
        super().__init__(run)
        self._functions = unseen.StoredFunctions()

    def applies_to(self, model: AuditedModel) -> bool:
        return model.is_query and needs_audit(model, self.run.dialect)

    def inspect(self, visit: Visit) -> Verdict:
        model, warehouse, functions = visit.model, visit.warehouse, self._functions
        if warehouse.engine.bills_by_scan:
            return audit_what_changed(
                _query_of(model, warehouse.dialect, visit.swaps),
                visit,
                self.run.today,
                lambda query: CastAudit(model, warehouse, lambda: query).findings(
                    warehouse, functions
                ),
            )
        made: list[CastAudit] = []

        def make(recorded: Warehouse) -> tuple[list[str] | None, list[str]]:
            made.append(CastAudit.of(model, recorded, visit.swaps))
            return made[0].counting_sql, made[0].calls

        queries, calls = self.run.plans.get(self.name, visit, make)
        is_kept = not made and not functions.reasons(calls, warehouse)
        if is_kept and queries is not None and _count_nothing(queries, warehouse):
            return Verdict()
        audit = made[0] if made else CastAudit.of(model, warehouse, visit.swaps)
        return Verdict(audit.findings(warehouse, functions))


class CastAudit:
    """The plans for one model's conversions. Only a lost connection raises."""

    def __init__(
        self, model: AuditedModel, warehouse: Warehouse, tagged: Callable[[], exp.Query]
    ) -> None:
        self._model = model
        self._plans: list[tuple[Plan, list[tuple[list[Outlet], str]]]] = []
        # A sentence for each conversion that no plan covers.
        self.skipped: list[str] = []
        # The functions that are given text, and may be the user's own.
        self.calls: list[str] = []
        self._strict: list[failing.StrictReading] = []
        try:
            self._plan(tagged(), warehouse)
        except ConnectionLostError:
            raise
        # sqlglot raises all kinds on SQL that it half knows, which must not stop a build.
        except Exception as error:
            self.skipped.append(model.reason_for(error))

    @classmethod
    def of(
        cls, model: AuditedModel, warehouse: Warehouse, swaps: Swaps | None = None
    ) -> "CastAudit":
        return cls(model, warehouse, lambda: _query_of(model, warehouse.dialect, swaps))

    @property
    def counting_sql(self) -> list[str] | None:
        """Queries that give a number of rows, then only zeros if the model is clean."""
        counts = [sql for _, queries in self._plans for _, sql in queries]
        return None if self.skipped else [*(reading.sql for reading in self._strict), *counts]

    def findings(
        self, warehouse: Warehouse, functions: unseen.StoredFunctions | None = None
    ) -> list[Finding]:
        findings: list[Finding] = []
        errors: list[Exception] = []
        for plan, queries in self._plans:
            losses, failures = measure(plan, queries, warehouse)
            findings += findings_of(plan, losses)
            errors += failures
        stored: list[str] = []
        try:
            stored = (functions or unseen.StoredFunctions()).reasons(self.calls, warehouse)
            for reading in self._strict:
                counted = {found.column for found in findings if found.kind == "nulled"}
                if failed := failing.failures(reading, self._model, warehouse):
                    findings += [found for found in failed if found.column not in counted]
                    errors = [error for error in errors if not isinstance(error, RefusedValueError)]
        except ConnectionLostError:
            raise
        except QueryError as error:
            errors.append(error)
        if reasons := dict.fromkeys([*self.skipped, *stored, *map(self._model.reason_for, errors)]):
            findings.append(self._model.unchecked(" ".join(reasons), advice.for_unchecked(errors)))
        return findings

    def _plan(self, query: exp.Query, warehouse: Warehouse) -> None:
        self.skipped += unseen.skipping_readers(query)
        if _is_cast_on_insert(self._model, warehouse.dialect):
            query = as_inserted(query, self._model, warehouse, self.skipped)
        waiting: list[exp.Expr] = [query]
        while waiting:
            if (resolved := _resolved(waiting.pop(), warehouse)) is None:
                continue
            waiting += resolved.pivoted
            self.skipped += unseen.implicit_casts(resolved.query, warehouse.dialect)
            self.calls += unseen.calls_over_text(resolved.query)
            if reading := failing.strict_reading(resolved, warehouse):
                self._strict.append(reading)
            if _converts(resolved.query):
                plan = Plan(resolved, self._model)
                self.skipped += plan.skipped
                self._plans.append((plan, counting_queries(plan)))


def _resolved(query: exp.Expr, warehouse: Warehouse) -> Resolved | None:
    if _converts(query) or failing.strict_parsers(query):
        return resolve(query, warehouse)
    if not unseen.needs_types(query, warehouse.dialect):
        return None
    # With no sign of a conversion, SQL whose types cannot be had is no cause for a warning.
    try:
        return resolve(query, warehouse)
    except ConnectionLostError:
        raise
    except Exception:
        return None


def needs_audit(model: AuditedModel, dialect: str | None) -> bool:
    """Return False for a model that passes whatever its data, since nothing converts it."""
    if model.is_ignored:
        return False
    if model.sql and _SAFE_CAST.search(model.sql):
        return True
    return _is_cast_on_insert(model, dialect) or any(_first_look(model.sql, dialect, model.is_view))


def has_casts(model: AuditedModel, dialect: str | None) -> bool:
    """Whether the SQL itself converts a value, or cannot be read."""
    return not model.is_ignored and _first_look(model.sql, dialect, model.is_view)[0]


@lru_cache(maxsize=256)
def _first_look(sql: str | None, dialect: str | None, is_view: bool) -> tuple[bool, bool]:
    """Return whether SQL has a conversion, and whether it may hide one."""
    try:
        query = _tagged_query(sql, dialect, is_view)
    except (SqlError, RecursionError):
        return True, True
    may_hide = unseen.needs_types(query, dialect or "") or any(unseen.skipping_readers(query))
    return _converts(query) or bool(failing.strict_parsers(query)), may_hide


def _count_nothing(queries: list[str], warehouse: Warehouse) -> bool:
    with suppress(QueryError):
        return not any(any(warehouse.counts(sql)[1:]) for sql in queries)
    return False


def _query_of(model: AuditedModel, dialect: str, swaps: Swaps | None) -> exp.Query:
    return swapped(_tagged_query(model.sql, dialect, model.is_view), swaps, dialect)


def _tagged_query(sql: str | None, dialect: str | None, is_view: bool) -> exp.Query:
    if sql is None:
        raise SqlError(tr("It is a Python model, and the audit reads only SQL."))
    if not dialect:
        raise SqlError(tr("kenpin cannot read the SQL of this dbt adapter."))
    query = parse_query(sql, dialect)
    if engine_for(dialect).syntax.has_chained_calls:
        unchain_calls(query, dialect)
    tag_conversions(query, dialect, counts_failures=is_view)
    if is_view:
        failing.tag_strict(query)
    return query


def _converts(query: exp.Expr) -> bool:
    return any(map(conversion_at, query.walk()))


def _is_cast_on_insert(model: AuditedModel, dialect: str | None) -> bool:
    may_convert = engine_for(dialect).casts.insert_converts is not False
    return model.keeps_column_types and may_convert
