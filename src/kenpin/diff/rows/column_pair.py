"""A column that both sides have, and how to hash it alike on each."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import pyarrow as pa

from kenpin.diff.rows.hash_sql import Engine, engine_of
from kenpin.diff.rows.side import ROW, Side
from kenpin.diff.rows.type_families import EXACT_NUMBERS, MOMENTS, Family, family_of
from kenpin.engines import Column


class Half(NamedTuple):
    """One side of a column."""

    column: Column
    # Of the declared type: a long number may have arrived as text.
    family: Family
    # Its SQL, in a query of the side's rows.
    value: str


@dataclass(frozen=True)
class Pair:
    """Index 0 is the side before, and 1 the side after."""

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

    @property
    def _is_one_type(self) -> bool:
        return len({half.column.sql_type for half in self.halves}) == 1

    def parts(self, side: int, value: str | None = None) -> list[str]:
        """Return what to hash so that equal values hash alike on both sides, whatever the types."""
        engine, families = self.engine, self.families
        column, family, own_value = self.halves[side]
        value = value or own_value
        if self._is_one_type and all(family_of(half.column) is half.family for half in self.halves):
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

    def text(self, side: int, value: str) -> str:
        """Return a value as a sample shows it."""
        column = self.halves[side].column
        # As a float and as a double, 0.1 is two numbers with one spelling.
        if column.arrow_type == pa.float32() and not self._is_one_type:
            value = self.engine.double(value)
        return self.engine.text(value, column)


def hash_of(engine: Engine, pairs: Sequence[Pair], side: int) -> str:
    """Return SQL for the hash of these columns in one side's row."""
    return engine.hash([part for pair in pairs for part in pair.parts(side)] or ["0"])
