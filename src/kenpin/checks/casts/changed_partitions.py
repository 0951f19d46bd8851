"""Where scans are billed, audit only what changed since the same SQL was last found clean."""

from collections.abc import Callable
from datetime import date, datetime, timedelta

from sqlglot import exp

from kenpin.checks.casts.conversions import conversion_at
from kenpin.checks.history.records import Measures
from kenpin.checks.kept_plans import digest
from kenpin.checks.model import AuditedModel
from kenpin.checks.partitions import Chosen, StoredInputs, StoredTable
from kenpin.checks.protocol import Verdict, Visit
from kenpin.engines import Partition
from kenpin.results.audit import Finding
from kenpin.sql.lineage import Lineage
from kenpin.sql.relations import tables_read
from kenpin.sql.tree import query_behind, sources_of, sources_read

_CLOCKS = (exp.CurrentDate, exp.CurrentDatetime, exp.CurrentTimestamp)
# A filter on the clock lets in rows of about this age that have not changed.
_RECENT = timedelta(days=7)


def audit_what_changed(
    query: exp.Query, visit: Visit, today: date, audit: Callable[[exp.Query], list[Finding]]
) -> Verdict:
    inputs = StoredInputs(query, visit.warehouse)
    now: Measures = {
        name: table.changed_at.isoformat()
        for name, table in inputs.tables.items()
        if table.changed_at
    }
    now["sql"] = digest(inputs.query.sql(), visit.model.settings)
    now["day"] = today.isoformat()
    chosen = _to_read(inputs, visit.model, visit.measured_before or {}, now)
    if chosen is None:
        return Verdict(measures=now)
    findings = audit(inputs.narrowed(chosen))
    if chosen and _has_loss(findings) and _needs_every_row(inputs.query, visit.model):
        whole = audit(inputs.narrowed({}))
        findings = findings if _is_unchecked(whole) else whole
    elif not chosen and _is_unchecked(findings) and not _has_loss(findings):
        # A table that is too dear to read whole still has its newest rows read.
        newest = {name: _newest(by.partitions) for name, by in inputs.partitioned.items()}
        if newest := dict(list(newest.items())[:1]):
            findings += [found for found in audit(inputs.narrowed(newest)) if _has_loss([found])]
    return Verdict(findings, measures=None if findings else now)


def _to_read(
    inputs: StoredInputs, model: AuditedModel, before: Measures, now: Measures
) -> Chosen | None:
    """Return the partitions to narrow the query to; None if nothing needs to be read."""
    # An incremental model's filter may let in rows that no earlier run has seen.
    if before.get("sql") != now["sql"] or model.materialized == "incremental":
        return {}
    has_clock = inputs.query.find(*_CLOCKS) is not None and before["day"] != now["day"]
    recent = date.fromisoformat(str(before["day"])) - _RECENT if has_clock else None
    changed = {
        name
        for name, table in inputs.tables.items()
        if not table.tells_every_change or before.get(name) != now[name]
    }
    reads_files = any(not table.name for table in inputs.query.find_all(exp.Table))
    if not (changed or has_clock or reads_files):
        return None
    chosen = {
        name: _changed(inputs.tables[name], before.get(name), recent) for name in inputs.partitioned
    }
    if not _combines_tables(inputs.query):
        return chosen
    # A join pairs new rows with old ones, so all but one table are read whole.
    largest = next(iter(chosen), None)
    mentions = [table for table in tables_read(inputs.query) if inputs.name_of(table) == largest]
    if largest is None or len(mentions) > 1 or (changed - {largest}) & _converted(inputs):
        return {}
    return {largest: chosen[largest]}


def _changed(table: StoredTable, clean_at: object, recent: date | None) -> list[Partition]:
    assert table.partitioning
    partitions = table.partitioning.partitions
    since = datetime.fromisoformat(clean_at) if isinstance(clean_at, str) else None
    # An older table may have been put in its place.
    if since is None or (table.changed_at and table.changed_at < since):
        return partitions
    return [
        partition
        for partition in partitions
        if partition.changed_at is None
        or partition.changed_at > since
        or (recent and (not isinstance(partition.end, date) or str(partition.end) > str(recent)))
    ]


def _newest(partitions: list[Partition]) -> list[Partition]:
    ranged = [partition for partition in partitions if partition.start is not None]
    return sorted(ranged, key=lambda one: (str(one.changed_at), one.start))[-1:]


def _combines_tables(query: exp.Expr) -> bool:
    """Whether a row of one table meets rows of another, as opposed to a union or an UNNEST."""
    for select in query.find_all(exp.Select):
        tables = [
            source
            for source in sources_of(select)
            if isinstance(source, exp.Table) or (query_behind(source) and not sources_read(source))
        ]
        holder = select.find_ancestor(exp.From, exp.Join, exp.CTE, exp.Select)
        if len(tables) > 1 or (tables and isinstance(holder, exp.Select)):
            return True
    return query.find(exp.Except, exp.Intersect) is not None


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
