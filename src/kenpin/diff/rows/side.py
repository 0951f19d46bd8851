"""The two sides of a comparison, and their columns in pairs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import pyarrow as pa

from kenpin.diff.rows.hash_sql import Engine, engine_of
from kenpin.diff.rows.type_families import EXACT_NUMBERS, MOMENTS, Family, family_of
from kenpin.warehouses import Column, Warehouse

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
        if self.warehouse.capabilities.in_process:
            return list(pa.Table.from_batches(list(self.warehouse.stream(sql))).to_pylist())
        return list(self.warehouse.query(sql).to_pylist())


class Half(NamedTuple):
    """One side of a column."""

    column: Column
    # Of the declared type: a long number may have arrived as text.
    family: Family
    # Its SQL, in a query of the side's rows.
    value: str


@dataclass(frozen=True)
class Pair:
    """A column that both sides have. Index 0 is the side before, and 1 the side after."""

    name: str
    halves: tuple[Half, Half]
    engine: Engine
    tolerance: float = 0

    @classmethod
    def of(cls, name: str, before: Side, after: Side) -> Self:
        def half(side: Side) -> Half:
            index = side.names.index(name)
            column = side.columns[index]
            value = f"{ROW}.{side.warehouse.quote(column.name)}"
            return Half(column, family_of(side.declared[index]), value)

        return cls(name, (half(before), half(after)), engine_of(before.warehouse))

    @property
    def families(self) -> set[Family]:
        return {half.family for half in self.halves}

    def parts(self, side: int, value: str | None = None) -> list[str]:
        """Return what to hash so that equal values hash alike on both sides, whatever the types."""
        engine, families = self.engine, self.families
        column, family, own_value = self.halves[side]
        value = value or own_value
        is_one_type = len({half.column.sql_type for half in self.halves}) == 1
        if is_one_type and all(family_of(half.column) is half.family for half in self.halves):
            return engine.parts(value, column)
        if families == {Family.JSON}:
            return engine.parts(f"cast({value} as json)", Column("", "json", pa.json_()))
        if families <= EXACT_NUMBERS:
            return engine.text_parts(engine.number_text(value))
        if families <= {*EXACT_NUMBERS, Family.FLOAT}:
            is_kept = "true"
            if family is not Family.FLOAT:
                is_kept = f"coalesce({engine.survives_as_double(value, column)}, {value} is null)"
            double = Column("", engine.double_type.upper(), pa.float64())
            return [is_kept, *engine.parts(engine.double(value), double)]
        if len(families) > 1 and families <= MOMENTS:
            value = f"cast({value} as {engine.datetime_type})"
        return engine.text_parts(engine.text(value, column))


def hash_of(engine: Engine, pairs: Sequence[Pair], side: int) -> str:
    """Return SQL for the hash of these columns in one side's row."""
    return engine.hash([part for pair in pairs for part in pair.parts(side)] or ["0"])
