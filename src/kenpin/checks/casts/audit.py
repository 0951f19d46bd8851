"""Audit one model's casts against the data that they read."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from sqlglot import exp

from kenpin.checks import advice
from kenpin.checks.casts.conversions import conversion_at, tag_conversions
from kenpin.checks.casts.inserts import as_inserted
from kenpin.checks.casts.losses import LossKind
from kenpin.checks.casts.measure import Loss, Tally, measure
from kenpin.checks.casts.plan import Plan
from kenpin.checks.model import AuditedModel
from kenpin.checks.protocol import Check, Verdict, Visit
from kenpin.checks.resolve import resolve
from kenpin.checks.shorthands import unchain_calls
from kenpin.checks.stand_ins import Swaps
from kenpin.engines import ConnectionLostError, Warehouse, engine_for
from kenpin.results.audit import DAYS_KEPT, DayCount, Finding
from kenpin.sql.parse import SqlError, parse_query
from kenpin.sql.relations import swap_relations

_SAMPLES = 5


class Casts(Check):
    name = "casts"
    stage = "before_build"

    def applies_to(self, model: AuditedModel) -> bool:
        return model.is_query and needs_audit(model, self.run.dialect)

    def inspect(self, visit: Visit) -> Verdict:
        return Verdict(audit_model(visit.model, visit.warehouse, visit.swaps))


def needs_audit(model: AuditedModel, dialect: str | None) -> bool:
    """Return False for a model that passes whatever its data, since nothing converts it."""
    return _is_cast_on_insert(model, dialect) or has_casts(model, dialect)


def has_casts(model: AuditedModel, dialect: str | None) -> bool:
    """Whether the SQL itself converts a value, or cannot be read."""
    try:
        return not model.is_ignored and _converts(_tagged_query(model, dialect))
    except SqlError:
        return True


def audit_model(
    model: AuditedModel, warehouse: Warehouse, swaps: Swaps | None = None
) -> list[Finding]:
    """Return the model's `nulled` and `altered` findings, or why it is `unchecked`.

    `swaps` puts other relations or queries in place of those that the model reads.
    Only a lost connection raises.
    """
    findings: list[Finding] = []
    obstacles: list[Exception] = []
    skipped: list[str] = []
    try:
        for plan in plans_for(model, warehouse, swaps, skipped):
            losses, refusals = measure(plan, warehouse)
            findings += _findings(plan, losses)
            obstacles += refusals
    except ConnectionLostError:
        raise
    except Exception as error:
        # sqlglot raises all kinds on SQL that it half knows, which must not stop a build.
        obstacles.append(error)
    if reasons := dict.fromkeys([*skipped, *map(model.reason_for, obstacles)]):
        findings.append(model.unchecked(" ".join(reasons), advice.FOR_UNCHECKED))
    return findings


def plans_for(
    model: AuditedModel, warehouse: Warehouse, swaps: Swaps | None, skipped: list[str]
) -> Iterator[Plan]:
    """`skipped` gets a sentence for each conversion that no plan covers."""
    if model.is_ignored:
        return
    query = _tagged_query(model, warehouse.dialect)
    if swaps:
        query = swap_relations(query, {k: _given(v) for k, v in swaps.items()}, warehouse.dialect)
    if _is_cast_on_insert(model, warehouse.dialect):
        query = as_inserted(query, model, warehouse, skipped)
    waiting: list[exp.Expr] = [query]
    while waiting:
        if _converts(part := waiting.pop()):
            resolved = resolve(part, warehouse)
            waiting += resolved.pivoted
            if _converts(resolved.query):
                plan = Plan(resolved, model)
                skipped += plan.skipped
                yield plan


def _tagged_query(model: AuditedModel, dialect: str | None) -> exp.Query:
    if model.sql is None:
        raise SqlError("It is a Python model, and the audit reads only SQL.")
    if not dialect:
        raise SqlError("kenpin cannot read the SQL of this dbt adapter.")
    query = parse_query(model.sql, dialect)
    if engine_for(dialect).syntax.has_chained_calls:
        unchain_calls(query, dialect)
    tag_conversions(query, dialect)
    return query


def _converts(query: exp.Expr) -> bool:
    return any(map(conversion_at, query.walk()))


def _is_cast_on_insert(model: AuditedModel, dialect: str | None) -> bool:
    may_convert = engine_for(dialect).casts.insert_converts is not False
    return model.keeps_column_types and may_convert and not model.is_ignored


def _given(replacement: str | exp.Query) -> str | exp.Query:
    """Tag a query as another model's, whose casts are not this one's to answer for."""
    if isinstance(replacement, exp.Query):
        replacement = replacement.copy()
        replacement.meta["given"] = True
    return replacement


def _findings(plan: Plan, losses: list[Loss]) -> Iterator[Finding]:
    groups: dict[tuple[str | None, LossKind, str], list[Loss]] = defaultdict(list)
    for loss in losses:
        column = loss.outlet.column
        written = "" if column else loss.sites[0].conversion.expression
        groups[column, loss.outlet.kind, written].append(loss)
    # Each finding, with its bad values if the samples are all of them.
    found: list[tuple[Finding, list[str]]] = []
    for (column, kind, _), group in groups.items():
        distinct = _without_repeats(group)
        rows, total = sum(loss.rows for loss in distinct), sum(loss.total for loss in distinct)
        severity = plan.model.severity(column, kind)
        share = plan.model.settings.for_column(column).accept_share
        if severity is None or rows / max(total, rows) <= share:
            continue
        sites = [site for loss in distinct for site in loss.sites]
        values = sum((loss.values for loss in distinct), Counter[str]())
        first = min(
            (loss for loss in group if loss.since), key=lambda x: x.since or "", default=None
        )
        sources = [name for site in sites for name in plan.source_columns(site)]
        finding = Finding(
            plan.model.name,
            column,
            kind,
            severity,
            rows=rows,
            total_rows=max(total, rows),
            since=first.since if first else None,
            since_column=first.since_column if first else None,
            samples=[value for value, _ in values.most_common(_SAMPLES)],
            file=plan.model.file,
            source_column=", ".join(dict.fromkeys(sources)) or None,
            expression=", ".join(dict.fromkeys(site.conversion.expression for site in sites)),
            reason=None if column else "The value is used to select, join, group or rank rows.",
            fix=advice.fix_for(sites[0]) if kind == "altered" else None,
            by_day=_by_day(distinct),
        )
        found.append((finding, finding.samples if len(values) <= _SAMPLES else []))
    for finding, listed in found:
        # Both kinds in one column are accepted by one list.
        beside = [v for other, own in found if other.column == finding.column for v in own]
        yield advice.add_acceptance(finding, plan.model, beside if listed else [])


def _by_day(losses: list[Loss]) -> list[DayCount]:
    if not all(loss.by_day.read for loss in losses):
        return []
    tally = sum((loss.by_day for loss in losses), Tally())
    days = sorted(day for day in tally.read if day)[-DAYS_KEPT:]
    return [DayCount(day, tally.read[day], tally.spoiled[day]) for day in days]


def _without_repeats(losses: list[Loss]) -> list[Loss]:
    """One cast may be counted twice, as a column and as a filter: keep its larger count."""
    kept: list[Loss] = []
    for loss in sorted(losses, key=lambda loss: (-loss.rows, -loss.total)):
        if not any(_overlap(loss, other) for other in kept):
            kept.append(loss)
    return kept


def _overlap(one: Loss, other: Loss) -> bool:
    is_clause = bool(one.outlet.only or other.outlet.only)
    return any(
        a.conversion == b.conversion
        or (is_clause and a.conversion.expression == b.conversion.expression)
        for a in one.sites
        for b in other.sites
    )
