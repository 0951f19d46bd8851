"""One side of a comparison: rows that a query can read."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import pyarrow as pa

from kenpin.engines import Column, QueryError, Relation, Warehouse
from kenpin.errors import KenpinError
from kenpin.language import tr

# The alias of a side's rows, unlikely to be a column's name too.
ROW = "kenpin_row"


@dataclass(frozen=True)
class Side:
    warehouse: Warehouse
    # SQL for a FROM clause.
    rows: str
    columns: Sequence[Column]
    # Where the rows came from: its columns, its connection, and its kind of types.
    declared: Sequence[Column]
    source: Warehouse
    type_system: str

    @classmethod
    def of(cls, warehouse: Warehouse, rows: str) -> Self:
        columns = warehouse.describe(f"select * from {rows} as {ROW}")
        return cls(warehouse, rows, columns, columns, warehouse, warehouse.dialect)

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.declared]

    def where(self, condition: str | None) -> Self:
        """Keep the rows that meet a condition. Raises `QueryError` if it does not fit them."""
        if not condition:
            return self
        query = f"select * from {self.rows} as {ROW} where (\n{condition}\n)"
        self.warehouse.describe(query)
        return replace(self, rows=f"({query})")

    def fetch(self, sql: str) -> list[dict[str, Any]]:
        # In this process only a stream runs beside other threads' queries.
        if self.warehouse.engine.in_process:
            return list(pa.Table.from_batches(list(self.warehouse.stream(sql))).to_pylist())
        return list(self.warehouse.query(sql).to_pylist())


class NoTableError(KenpinError):
    """A relation does not exist."""


Found = Side | KenpinError


def find_side(warehouse: Warehouse, relation: Relation) -> Found:
    """Return a table where it is, or why it cannot be read."""
    try:
        if warehouse.columns(relation) is None:
            return NoTableError(tr("there is no such table or view."), file=str(relation))
        return Side.of(warehouse, warehouse.scan(relation))
    except QueryError as error:
        return error
