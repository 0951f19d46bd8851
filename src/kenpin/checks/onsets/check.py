"""Reports each column that has gone empty once, in the model where that starts."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date

from pydantic import BaseModel
from sqlglot import exp

from kenpin.checks import advice
from kenpin.checks.kept_plans import digest
from kenpin.checks.model import AuditedModel
from kenpin.checks.onsets.awaited import awaited_columns
from kenpin.checks.onsets.judge import Day, first_empty_day, onsets
from kenpin.checks.onsets.read_days import DayReader, History, PartitionReader
from kenpin.checks.partitions import StoredInputs
from kenpin.checks.protocol import AuditedRun, Check, Verdict, Visit
from kenpin.checks.table_counts import CountedTable
from kenpin.language import tr, translatable
from kenpin.project.nodes import Node, ancestors
from kenpin.results.audit import DAYS_KEPT, DayCount, Finding
from kenpin.sql.lineage import Lineage
from kenpin.sql.parse import SqlError, parse_query

_UNDATED = translatable(
    "Not checked for null onsets: {count} with no evident date column, or no rows yet ({names})."
)


class _EmptyDays(BaseModel):
    """The newest days of a column, on which it is empty."""

    first: date
    last: date
    # How many days it has been seen to stay empty, and then be filled in.
    lag: int = 0
    # From its first build on, it has waited for the rows of a table that it is looked up in.
    is_awaited: bool = False


class _Measures(BaseModel):
    empty: dict[str, _EmptyDays] = {}
    # Only where scans are billed: what was read, and the columns with nothing in them.
    inputs: str | None = None
    never_filled: list[str] = []


@dataclass
class _Inspected:
    node: Node
    columns: list[str]
    # By column, in lower case: its first empty day, and its finding unless that is natural.
    empty: dict[str, tuple[date, Finding | None]] = field(default_factory=dict)


class NullOnsets(Check):
    name = "onsets"
    stage = "after_build"

    def __init__(self, run: AuditedRun) -> None:
        super().__init__(run)
        self._inspected: dict[str, _Inspected] = {}

    def applies_to(self, model: AuditedModel) -> bool:
        return model.is_query and self.run.dialect is not None

    def inspect(self, visit: Visit) -> Verdict:
        if (table := visit.table()) is None:
            return Verdict(notes=[tr(_UNDATED)])
        own = _Inspected(visit.node, [name.lower() for name in table.types])
        self._inspected[visit.node.id] = own
        before, now = _Measures.model_validate(visit.measured_before or {}), _Measures()
        history, dated_by = self._read(table, visit, before, now)
        if history is None:
            return Verdict(notes=[tr(_UNDATED)])
        now.empty = dict(_empty_days(history, before))
        broken = onsets(history, {name: days.lag for name, days in now.empty.items()})
        suspected = {
            column: _finding(visit.model, column, dated_by, history[column], start)
            for column, start in broken.items()
        }
        if visit.measured_before is None:
            for column in awaited_columns(list(filter(None, suspected.values())), visit):
                now.empty[str(column)].is_awaited = True
        findings = []
        for column, empty in now.empty.items():
            finding = None if empty.is_awaited else suspected.get(column)
            shown = finding and self._first_finding(own, finding, empty.first)
            own.empty[column.lower()] = empty.first, shown
            # An error is reported wherever it is, unless one upstream has stopped the build.
            if finding and (shown is finding or (finding.failed and not (shown and shown.failed))):
                findings.append(finding)
        return Verdict(findings, now.model_dump(mode="json", exclude_defaults=True))

    def _read(
        self, table: CountedTable, visit: Visit, before: _Measures, now: _Measures
    ) -> tuple[History, str | None]:
        warehouse, today = visit.warehouse, self.run.today
        if not warehouse.engine.bills_by_scan:
            return DayReader(table, warehouse, today).suspects(), table.dated_by
        query = parse_query(f"select * from {warehouse.render(table.relation)}", warehouse.dialect)
        inputs = StoredInputs(query, warehouse)
        if all(stored.tells_every_change for stored in inputs.tables.values()):
            changes = [str(stored.changed_at) for stored in inputs.tables.values()]
            now.inputs = digest(inputs.query.sql(), changes)
        if now.inputs and now.inputs == before.inputs and not before.empty:
            now.never_filled = before.never_filled
            return {}, None
        if not any(by.is_by_time for by in inputs.partitioned.values()):
            return DayReader(table, warehouse, today).suspects(), table.dated_by
        reader = PartitionReader(table, warehouse, today, inputs)
        since = min((days.first for days in before.empty.values()), default=None)
        history = reader.recent_suspects(before.never_filled, since)
        now.never_filled = [
            name for name, days in (history or {}).items() if not any(day.filled for day in days)
        ]
        return history, reader.dated_by

    def _first_finding(self, model: _Inspected, finding: Finding, since: date) -> Finding | None:
        """Return the finding where the column starts to be empty; None if it has none there."""
        upstream = self._upstream(model, str(finding.column).lower(), set())
        if not (causes := [found for day, found in upstream if day <= since]):
            return finding
        first = next(filter(None, causes), None)
        if first and (name := f"{finding.model}.{finding.column}") not in first.reaches:
            first.reaches.append(name)
        return first

    def _upstream(
        self, model: _Inspected, column: str, seen: set[tuple[str, str]]
    ) -> Iterator[tuple[date, Finding | None]]:
        """Yield each column upstream that feeds this one, and is empty on its newest days too."""
        for parent, name in self._inputs(model.node, column):
            if name in parent.empty:
                yield parent.empty[name]
            elif (parent.node.id, name) not in seen:
                seen.add((parent.node.id, name))
                yield from self._upstream(parent, name, seen)

    def _inputs(self, node: Node, column: str) -> list[tuple[_Inspected, str]]:
        parents = {
            (str(parent.relation.schema).lower(), parent.relation.name.lower()): self._inspected[id]
            for id, parent in ancestors(self.run.nodes, [node], lambda n: not n.relation).items()
            if parent.relation and id in self._inspected
        }

        def parent_of(table: exp.Table | None) -> _Inspected | None:
            return parents.get((table.db.lower(), table.name.lower())) if table else None

        # A column that cannot be traced is reported where it is.
        with suppress(SqlError, RecursionError):
            if parents and node.compiled_sql and self.run.dialect:
                lineage = Lineage(
                    lambda table: found.columns if (found := parent_of(table)) else None
                )
                origin = lineage.of_output(parse_query(node.compiled_sql, self.run.dialect), column)
                return [(one, name) for table, name in origin.inputs if (one := parent_of(table))]
        return []


def _empty_days(
    history: dict[str, list[Day]], before: _Measures
) -> Iterator[tuple[str, _EmptyDays]]:
    for column, days in history.items():
        if start := first_empty_day(days):
            now = _EmptyDays(first=days[start].day, last=days[-1].day)
            if then := before.empty.get(column):
                filled = {day.day for day in days[:start] if day.filled}
                waited = (then.last - then.first).days + 1 if then.first in filled else 0
                now.lag, now.is_awaited = max(then.lag, waited), then.is_awaited
            yield column, now


def _finding(
    model: AuditedModel, column: str, dated_by: str | None, days: list[Day], start: int
) -> Finding | None:
    if (severity := model.severity(column, "null_onset")) is None:
        return None
    finding = Finding(
        model.name,
        column,
        "null_onset",
        severity,
        rows=sum(day.rows - day.filled for day in days[start:]),
        total_rows=sum(day.rows for day in days),
        since=days[start].day.isoformat(),
        since_column=dated_by,
        file=model.file,
        by_day=[
            DayCount(day.day.isoformat(), day.rows, day.rows - day.filled)
            for day in days[-DAYS_KEPT:]
        ],
    )
    return advice.add_acceptance(finding, model)
