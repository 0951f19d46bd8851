"""Columns that are looked up in a table which has no rows for the newest days yet."""

from sqlglot import exp

from kenpin.checks.protocol import Visit
from kenpin.checks.rows.joins import counting_sql, joins_in
from kenpin.checks.rows.query import ResolvedQuery
from kenpin.engines import ConnectionLostError
from kenpin.results.audit import Finding
from kenpin.sql.parse import parse_query
from kenpin.sql.tree import source_of


def awaited_columns(findings: list[Finding], visit: Visit) -> set[str | None]:
    """Return the columns that are empty as the scores of games not yet played are.

    Keys that stopped matching leave rows without a partner on both sides. Here only one has any.
    """
    if not findings or "join" not in (visit.model.sql or "").lower():
        return set()
    try:
        return _awaited(findings, visit)
    except ConnectionLostError:
        raise
    # A column that cannot be explained is reported.
    except Exception:
        return set()


def _awaited(findings: list[Finding], visit: Visit) -> set[str | None]:
    warehouse, awaited = visit.warehouse, set[str | None]()
    query = ResolvedQuery(parse_query(visit.model.sql or "", warehouse.dialect), warehouse)
    origins = {name.lower(): origin for name, origin in query.origins.items()}
    for join in joins_in(query, visit.node.relation).values():
        looked_up = [
            finding
            for finding in findings
            if join.clause.side == "LEFT"
            and any(
                source_of(column) is join.clause.this
                for step in origins[str(finding.column).lower()].steps
                for column in step.find_all(exp.Column)
            )
        ]
        if not looked_up:
            continue
        counts = warehouse.counts(counting_sql(join, query))
        rows, unmatched, unused_partners = counts[0], counts[2], counts[6]
        awaited |= {
            finding.column
            for finding in looked_up
            if not unused_partners
            and 2 * unmatched * (finding.total_rows or 0) >= (finding.rows or 0) * rows > 0
        }
    return awaited
