"""One finding for each column and kind, from the losses that were counted."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from kenpin.checks import advice
from kenpin.checks.casts import failing
from kenpin.checks.casts.losses import LossKind
from kenpin.checks.casts.measure import Loss, Tally
from kenpin.checks.casts.plan import Plan
from kenpin.language import tr
from kenpin.results.audit import DAYS_KEPT, DayCount, Finding

_SAMPLES = 5


def findings_of(plan: Plan, losses: list[Loss]) -> Iterator[Finding]:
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
        sites = [site for loss in distinct for site in loss.sites]
        raises = any(site.raises for site in sites)
        if severity is None or (rows / max(total, rows) <= share and not raises):
            continue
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
            reason=None if column else tr("The value is used to select, join, group or rank rows."),
            fix=advice.fix_for(sites[0]) if kind == "altered" else None,
            by_day=_by_day(distinct),
        )
        finding.rows_sql = distinct[0].rows_sql
        if raises:
            finding.reason, finding.fix = tr(failing.WOULD_FAIL), tr(failing.FIX)
            yield finding
            continue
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
