"""Reads how full a table's columns are by day, and no more of it than it must."""

from collections.abc import Collection
from datetime import date, datetime, timedelta

from sqlglot import exp

from kenpin.checks import days
from kenpin.checks.onsets.judge import DAYS_COMPARED, FEWEST_ROWS, NEARLY_EMPTY, Day
from kenpin.checks.partitions import StoredInputs
from kenpin.checks.table_counts import (
    CountedTable,
    column_sql,
    day_sql,
    select_rows,
    select_sql,
    until,
)
from kenpin.engines import Partition, Warehouse
from kenpin.sql.lineage import Lineage
from kenpin.sql.parse import to_sql

# By column. None where no row has a date.
History = dict[str, list[Day]] | None


class DayReader:
    """Two narrow queries clear a healthy table: its totals, then its newest day's rows."""

    def __init__(self, table: CountedTable, warehouse: Warehouse, today: date) -> None:
        self._table, self._warehouse, self._today = table, warehouse, today
        self.dated_by = table.dated_by

    def suspects(self) -> History:
        """Return the days of each column that may be empty on the newest one."""
        table, warehouse = self._table, self._warehouse
        if self.dated_by is None:
            return None
        source, columns = warehouse.scan(table.relation), self._columns()
        if not columns or table.shapes[self.dated_by] != "date":
            return self._by_day(columns, source) if columns else {}
        totals = table.totals(warehouse, self._today)
        if not isinstance(latest := totals.latest, date):
            return None
        columns = [
            name for name in columns if totals.nulls.get(name) != 0 or table.kinds[name] == "text"
        ]
        columns = [name for name in columns if totals.nulls.get(name) != totals.rows]
        if totals.rows <= FEWEST_ROWS or not columns:
            return {}
        # Arrow gives an instant in UTC, which may be the engine's day before or after.
        is_instant = table.kinds[self.dated_by] == "instant"
        start = str(latest - timedelta(hours=12)) if is_instant else str(latest)[:10]
        when = column_sql(self.dated_by, warehouse)
        newest = f"where {when} >= '{start}' and {until(when, self._today)}"
        empty = self._empty(columns, source, newest)
        return self._by_day(empty, source) if empty else {}

    def _columns(self) -> list[str]:
        return [name for name in self._table.counted if name != self.dated_by]

    def _filled(self, name: str) -> str:
        column = column_sql(name, self._warehouse)
        is_text = self._table.kinds[name] == "text"
        return f"count(nullif({column}, ''))" if is_text else f"count({column})"

    def _empty(self, columns: list[str], source: str, clauses: str = "") -> list[str] | None:
        outputs = ["count(*)", *map(self._filled, columns)]
        rows, *counts = self._warehouse.counts(select_sql(outputs, source, clauses))
        empty = [name for name, n in zip(columns, counts, strict=True) if n <= NEARLY_EMPTY * rows]
        return empty if rows else None

    def _by_day(self, columns: list[str], source: str) -> History:
        """Rows are grouped first, so that each distinct text is read as a day only once."""
        assert self.dated_by
        warehouse, shape = self._warehouse, self._table.shapes[self.dated_by]
        when, text = column_sql(self.dated_by, warehouse), warehouse.engine.syntax.text_type
        key = f"substring(cast({when} as {text}), 1, 11)"
        dates = [name for name in columns if self._table.shapes[name] == "date"]
        counts = ["count(*)", *map(self._filled, columns)]
        latest = [f"max({column_sql(name, warehouse)})" for name in dates]
        keys = [f"cast({when} as date)" if shape == "date" else key]
        grouped = select_sql([*keys, *counts, *latest], source, "group by 1")
        outputs = [day_sql("c0", shape, warehouse.dialect)]
        outputs += [f"sum(c{index + 1})" for index in range(len(counts))]
        outputs += [
            day_sql(f"max(c{index + 1 + len(counts)})", "date", warehouse.dialect)
            for index in range(len(dates))
        ]
        found = select_rows(outputs, f"({grouped})", warehouse, "group by 1")
        history: dict[str, list[Day]] = {name: [] for name in columns}
        for spelled, rows, *rest in sorted(row for row in found if row[0]):
            if (day := days.parse_day(spelled)) and day <= self._today:
                largest = dict(zip(dates, rest[len(columns) :], strict=True))
                for name, filled in zip(columns, rest, strict=False):
                    last = days.parse_day(largest.get(name))
                    history[name].append(Day(day, int(rows), int(filled), last))
        return history if history[columns[0]] else None


class PartitionReader(DayReader):
    """Where scans are billed: the newest partition, then recent ones for its empty columns."""

    def __init__(
        self, table: CountedTable, warehouse: Warehouse, today: date, inputs: StoredInputs
    ) -> None:
        super().__init__(table, warehouse, today)
        self._inputs = inputs
        by_time = [name for name, by in inputs.partitioned.items() if by.is_by_time]
        self._dating = by_time[:1]
        for column in days.date_columns(table.shapes.items(), table.dated_by):
            if tables := self._partitioned_by(column):
                self.dated_by, self._dating = column, tables
                break

    def recent_suspects(self, never_filled: Collection[str], since: date | None) -> History:
        """`since` is the first day of an onset that is already known."""
        if self.dated_by is None:
            return None
        # A view may leave out a day that is not over.
        for span in (0, 7):
            source = self._source(timedelta(span))
            if (empty := self._empty(self._columns(), source)) is not None:
                break
        else:
            return None
        known = {name: list[Day]() for name in empty if name in never_filled}
        if not (columns := [name for name in empty if name not in known]):
            return known
        span = DAYS_COMPARED + max(DAYS_COMPARED, (self._today - since).days if since else 0)
        history = self._by_day(columns, self._source(timedelta(span)))
        return history and history | known

    def _partitioned_by(self, column: str) -> list[str]:
        """Return the tables from whose partition columns alone a column is made."""
        partitioned, tables = self._inputs.partitioned, []
        for table, name in Lineage().of_output(self._inputs.query, column).inputs:
            by = partitioned.get(self._inputs.name_of(table)) if table else None
            if not (table and by and by.is_by_time and by.column.lower() == name):
                return []
            tables.append(self._inputs.name_of(table))
        return tables

    def _source(self, span: timedelta) -> str:
        """Return the rows of the newest partition, and of those up to `span` before it."""
        chosen = {}
        for name in self._dating:
            past = [
                partition
                for partition in self._inputs.partitioned[name].partitions
                if partition.rows != 0 and _start(partition).date() <= self._today
            ]
            newest = max(map(_start, past), default=datetime.max)
            chosen[name] = [partition for partition in past if _start(partition) >= newest - span]
        query = exp.Subquery(this=self._inputs.narrowed(chosen))
        return to_sql(query, self._warehouse.dialect)


def _start(partition: Partition) -> datetime:
    if not isinstance(partition.start, date):
        return datetime.max
    return datetime.fromisoformat(partition.start.isoformat()).replace(tzinfo=None)
