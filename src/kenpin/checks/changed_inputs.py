"""Where scans are billed: what a query reads that has changed since it was last found clean."""

from collections.abc import Collection
from datetime import date, datetime, timedelta

from sqlglot import exp

from kenpin.checks.history.records import Measures
from kenpin.checks.kept_plans import digest
from kenpin.checks.partitions import Chosen, StoredInputs, StoredTable
from kenpin.checks.protocol import Visit
from kenpin.engines import Partition
from kenpin.sql.relations import tables_read
from kenpin.sql.tree import query_behind, sources_of, sources_read

_CLOCKS = (exp.CurrentDate, exp.CurrentDatetime, exp.CurrentTimestamp)
# A filter on the clock lets in rows of about this age that have not changed.
_RECENT = timedelta(days=7)


class ChangedInputs:
    def __init__(self, query: exp.Query, visit: Visit, today: date, clean_at: object) -> None:
        """`clean_at` is the `state` of the last build that found nothing."""
        self.inputs = StoredInputs(query, visit.warehouse)
        self._is_incremental = visit.model.materialized == "incremental"
        self._before = clean_at if isinstance(clean_at, dict) else {}
        self.state: Measures = {
            name: table.changed_at.isoformat()
            for name, table in self.inputs.tables.items()
            if table.changed_at
        }
        self.state["sql"] = digest(self.inputs.query.sql(), visit.model.settings)
        self.state["day"] = today.isoformat()

    def to_read(self, judged: Collection[str] | None = None) -> Chosen | None:
        """Return the partitions to narrow the query to; None if nothing needs to be read.

        `judged` has the tables whose values are in question, if not all are.
        """
        inputs, before, now = self.inputs, self._before, self.state
        # An incremental model's filter may let in rows that no earlier run has seen.
        if before.get("sql") != now["sql"] or self._is_incremental:
            return {}
        has_clock = inputs.query.find(*_CLOCKS) is not None and before["day"] != now["day"]
        recent = date.fromisoformat(before["day"]) - _RECENT if has_clock else None
        changed = {
            name
            for name, table in inputs.tables.items()
            if not table.tells_every_change or before.get(name) != now[name]
        }
        reads_files = any(not table.name for table in inputs.query.find_all(exp.Table))
        if not (changed or has_clock or reads_files):
            return None
        chosen = {
            name: _changed(inputs.tables[name], before.get(name), recent)
            for name in inputs.partitioned
        }
        if not _combines_tables(inputs.query):
            return chosen
        # A join pairs new rows with old ones, so all but one table are read whole.
        largest = next(iter(chosen), None)
        mentions = [one for one in tables_read(inputs.query) if inputs.name_of(one) == largest]
        others = (changed if judged is None else changed.intersection(judged)) - {largest}
        return {} if largest is None or len(mentions) > 1 or others else {largest: chosen[largest]}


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
