"""Audit one model's casts against the data that they read."""

from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache

from sqlglot import exp

from kenpin.checks import advice
from kenpin.checks.casts.changed_partitions import audit_what_changed
from kenpin.checks.casts.conversions import conversion_at, tag_conversions
from kenpin.checks.casts.findings import findings_of
from kenpin.checks.casts.inserts import as_inserted
from kenpin.checks.casts.measure import counting_queries, measure
from kenpin.checks.casts.plan import Outlet, Plan
from kenpin.checks.model import AuditedModel
from kenpin.checks.protocol import Check, Verdict, Visit
from kenpin.checks.resolve import resolve
from kenpin.checks.shorthands import unchain_calls
from kenpin.checks.stand_ins import Swaps, swapped
from kenpin.checks.table_counts import rows_of
from kenpin.engines import ConnectionLostError, QueryError, Warehouse, engine_for
from kenpin.results.audit import Finding
from kenpin.sql.parse import SqlError, parse_query


class Casts(Check):
    name = "casts"
    stage = "before_build"

    def applies_to(self, model: AuditedModel) -> bool:
        return model.is_query and needs_audit(model, self.run.dialect)

    def inspect(self, visit: Visit) -> Verdict:
        model, warehouse = visit.model, visit.warehouse
        if warehouse.engine.bills_by_scan:
            return audit_what_changed(
                _query_of(model, warehouse.dialect, visit.swaps),
                visit,
                self.run.today,
                lambda query: CastAudit(model, warehouse, lambda: query).findings(warehouse),
            )
        made: list[CastAudit] = []

        def make(recorded: Warehouse) -> list[str] | None:
            made.append(CastAudit.of(model, recorded, visit.swaps))
            return made[0].counting_sql

        kept = self.run.plans.get(self.name, visit, make)
        if not made and kept is not None and _count_nothing(kept, warehouse):
            return Verdict()
        audit = made[0] if made else CastAudit.of(model, warehouse, visit.swaps)
        return Verdict(audit.findings(warehouse))


class CastAudit:
    """The plans for one model's conversions. Only a lost connection raises."""

    def __init__(
        self, model: AuditedModel, warehouse: Warehouse, tagged: Callable[[], exp.Query]
    ) -> None:
        self._model = model
        self._plans: list[tuple[Plan, list[tuple[list[Outlet], str]]]] = []
        # A sentence for each conversion that no plan covers.
        self.skipped: list[str] = []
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
        return None if self.skipped else [sql for _, each in self._plans for _, sql in each]

    def findings(self, warehouse: Warehouse) -> list[Finding]:
        findings: list[Finding] = []
        errors: list[Exception] = []
        for plan, queries in self._plans:
            losses, failures = measure(plan, queries, warehouse)
            findings += findings_of(plan, losses)
            errors += failures
        if reasons := dict.fromkeys([*self.skipped, *map(self._model.reason_for, errors)]):
            findings.append(self._model.unchecked(" ".join(reasons), advice.for_unchecked(errors)))
        return findings

    def _plan(self, query: exp.Query, warehouse: Warehouse) -> None:
        if _is_cast_on_insert(self._model, warehouse.dialect):
            query = as_inserted(query, self._model, warehouse, self.skipped)
        waiting: list[exp.Expr] = [query]
        while waiting:
            if _converts(part := waiting.pop()):
                resolved = resolve(part, warehouse)
                waiting += resolved.pivoted
                if _converts(resolved.query):
                    plan = Plan(resolved, self._model)
                    self.skipped += plan.skipped
                    self._plans.append((plan, counting_queries(plan)))


def audit_model(
    model: AuditedModel, warehouse: Warehouse, swaps: Swaps | None = None
) -> list[Finding]:
    """Return the model's `nulled` and `altered` findings, or why it is `unchecked`."""
    return [] if model.is_ignored else CastAudit.of(model, warehouse, swaps).findings(warehouse)


def needs_audit(model: AuditedModel, dialect: str | None) -> bool:
    """Return False for a model that passes whatever its data, since nothing converts it."""
    return _is_cast_on_insert(model, dialect) or has_casts(model, dialect)


def has_casts(model: AuditedModel, dialect: str | None) -> bool:
    """Whether the SQL itself converts a value, or cannot be read."""
    return not model.is_ignored and _has_casts(model.sql, dialect)


@lru_cache(maxsize=256)
def _has_casts(sql: str | None, dialect: str | None) -> bool:
    try:
        return _converts(_tagged_query(sql, dialect))
    except (SqlError, RecursionError):
        return True


def _count_nothing(queries: list[str], warehouse: Warehouse) -> bool:
    with suppress(QueryError):
        return not any(any(rows_of(warehouse, sql)[0][1:]) for sql in queries)
    return False


def _query_of(model: AuditedModel, dialect: str, swaps: Swaps | None) -> exp.Query:
    return swapped(_tagged_query(model.sql, dialect), swaps, dialect)


def _tagged_query(sql: str | None, dialect: str | None) -> exp.Query:
    if sql is None:
        raise SqlError("It is a Python model, and the audit reads only SQL.")
    if not dialect:
        raise SqlError("kenpin cannot read the SQL of this dbt adapter.")
    query = parse_query(sql, dialect)
    if engine_for(dialect).syntax.has_chained_calls:
        unchain_calls(query, dialect)
    tag_conversions(query, dialect)
    return query


def _converts(query: exp.Expr) -> bool:
    return any(map(conversion_at, query.walk()))


def _is_cast_on_insert(model: AuditedModel, dialect: str | None) -> bool:
    may_convert = engine_for(dialect).casts.insert_converts is not False
    return model.keeps_column_types and may_convert and not model.is_ignored
