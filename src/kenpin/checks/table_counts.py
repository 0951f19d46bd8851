"""The one scan of a table that its checks and its history share."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, timedelta
from functools import lru_cache
from typing import Any, Self

from sqlglot import exp

from kenpin.checks import days
from kenpin.checks.history.records import Observation
from kenpin.checks.model import AuditedModel
from kenpin.engines import Column, QueryError, Relation, Warehouse
from kenpin.load.provenance import is_provenance
from kenpin.sql.parse import to_sql
from kenpin.sql.types import TypeKind, kind_of, parse_type

# Where scans are billed, a larger table gives only what its metadata says.
BILLED_ROWS = 1_000_000
_BILLED_BYTES = 2**30
# PostgreSQL allows 1,664 outputs.
COLUMNS_COUNTED = 800


@dataclass(frozen=True)
class Totals:
    rows: int
    # Empty for a view, where counting would compute every column.
    nulls: dict[str, int]
    # The largest value of the date column; for a date or a time, up to today.
    latest: object


class CountedTable:
    """A relation's columns, and its totals once some check has asked for them."""

    def __init__(
        self, model: AuditedModel, relation: Relation, types: dict[str, str], dialect: str
    ) -> None:
        self.relation, self.types = relation, types
        self.is_view = model.is_view
        self.counted = [name for name in types if not is_provenance(name)][:COLUMNS_COUNTED]
        described = {name: _described(spelled, dialect) for name, spelled in types.items()}
        self.kinds = {name: kind for name, (kind, _) in described.items()}
        self.shapes = {name: shape for name, (_, shape) in described.items()}
        dates = days.date_columns(self.shapes.items(), model.dated_by) if dialect else []
        self.dated_by = next(iter(dates), None)
        self._totals: Totals | None = None

    @classmethod
    def of(cls, model: AuditedModel, warehouse: Warehouse, is_built: bool = False) -> Self | None:
        """Return None where there is no table, as for a source that is read from a file."""
        if model.relation is None:
            return None
        relation = model.relation
        columns = expected_columns(relation, warehouse) if is_built else warehouse.columns(relation)
        if columns is None:
            return None
        types = {column.name: column.sql_type for column in columns}
        return cls(model, model.relation, types, warehouse.dialect)

    def totals(self, warehouse: Warehouse, today: date) -> Totals:
        if self._totals is None:
            counted = [] if self.is_view else self.counted
            outputs = [f"count({column_sql(name, warehouse)})" for name in counted]
            outputs += ["count(*)", self._latest_sql(warehouse, today)]
            source = warehouse.scan(self.relation)
            ((*filled, rows, latest),) = select_rows(outputs, source, warehouse)
            nulls = {name: rows - count for name, count in zip(counted, filled, strict=True)}
            self._totals = Totals(rows, nulls, latest)
        return self._totals

    def observation(self, warehouse: Warehouse, today: date) -> Observation:
        if self._totals is None and warehouse.engine.bills_by_scan:
            known = warehouse.metadata(self.relation)
            # Counting a view runs its query, and counting an external table reads its files.
            if known is None or known.rows is None:
                return Observation(rows=0, types=self.types, is_counted=False)
            if known.rows > BILLED_ROWS or (known.size_bytes or 0) > _BILLED_BYTES:
                return Observation(rows=known.rows, types=self.types)
        totals = self.totals(warehouse, today)
        newest = days.parse_day(str(totals.latest)[:10])
        return Observation(rows=totals.rows, types=self.types, nulls=totals.nulls, newest=newest)

    def _latest_sql(self, warehouse: Warehouse, today: date) -> str:
        if self.dated_by is None:
            return "0"
        column = column_sql(self.dated_by, warehouse)
        if self.shapes[self.dated_by] == "date":
            return f"max(case when {until(column, today)} then {column} end)"
        # The largest text is read as a date once, since reading each row's would be slow.
        return day_sql(f"max({column})", "text", warehouse.dialect)


def expected_columns(relation: Relation, warehouse: Warehouse) -> list[Column] | None:
    """As `columns`, where a missing relation would be a fault, which may end a transaction.

    In this process, searching the catalog first takes longer than a small model's whole audit.
    """
    if warehouse.engine.in_process:
        with suppress(QueryError):
            return warehouse.describe(f"select * from {warehouse.render(relation)}")
    return warehouse.columns(relation)


def until(column: str, today: date) -> str:
    """Leave out plans, whose columns are not filled yet, and stand-ins such as 9999-12-31."""
    return f"{column} < '{today + timedelta(days=1)}'"


def column_sql(name: str, warehouse: Warehouse) -> str:
    return f"t.{warehouse.quote(name)}"


def day_sql(value: str, shape: days.Shape, dialect: str) -> str:
    """Return `days.day_of` for a value that is already SQL."""
    return _day_template(shape, dialect).replace("kenpin_value", value)


def select_sql(outputs: Sequence[str], source: str, clauses: str = "") -> str:
    """The rows are called `t`, and the outputs c0, c1 and so on."""
    listed = ", ".join(f"{output} as c{index}" for index, output in enumerate(outputs))
    return f"select {listed} from {source} as t {clauses}".rstrip()


def select_rows(
    outputs: Sequence[str], source: str, warehouse: Warehouse, clauses: str = ""
) -> list[tuple[Any, ...]]:
    return rows_of(warehouse, select_sql(outputs, source, clauses))


def rows_of(warehouse: Warehouse, sql: str) -> list[tuple[Any, ...]]:
    return list(zip(*(column.to_pylist() for column in warehouse.query(sql).columns), strict=True))


@lru_cache(maxsize=16)
def _day_template(shape: days.Shape, dialect: str) -> str:
    return to_sql(days.day_of(exp.column("kenpin_value"), shape), dialect)


@lru_cache(maxsize=1024)
def _described(sql_type: str, dialect: str) -> tuple[TypeKind, days.Shape]:
    parsed = parse_type(sql_type, dialect)
    return kind_of(parsed), days.shape_of(parsed)
