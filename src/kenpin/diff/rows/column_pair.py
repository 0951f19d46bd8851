"""A column that both sides have, and how to hash it alike on each."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import pyarrow as pa

from kenpin.diff.rows.portable_types import DATED
from kenpin.diff.rows.side import ROW, Side
from kenpin.engines import Column
from kenpin.engines.hashing import Hashing, hashing_of
from kenpin.sql.kinds import EXACT_NUMBERS, FLOATS, NUMBERS, TypeKind


class Half(NamedTuple):
    """One side of a column."""

    column: Column
    # Of the declared type: a long number may have arrived as text.
    kind: TypeKind
    # Its SQL, in a query of the side's rows.
    value: str


@dataclass(frozen=True)
class Pair:
    """Index 0 is the side before, and 1 the side after."""

    name: str
    halves: tuple[Half, Half]
    hashing: Hashing
    tolerance: float = 0

    @classmethod
    def of(cls, name: str, before: Side, after: Side) -> Self:
        def half(side: Side) -> Half:
            index = side.names.index(name)
            column = side.columns[index]
            value = f"{ROW}.{side.warehouse.quote(column.name)}"
            return Half(column, side.declared[index].kind, value)

        return cls(name, (half(before), half(after)), hashing_of(before.warehouse))

    @property
    def kinds(self) -> set[TypeKind]:
        return {half.kind for half in self.halves}

    @property
    def _is_one_type(self) -> bool:
        return len({half.column.sql_type for half in self.halves}) == 1

    def parts(self, side: int, value: str | None = None) -> list[str]:
        """Return what to hash so that equal values hash alike on both sides, whatever the types."""
        hashing, kinds = self.hashing, self.kinds
        column, kind, own_value = self.halves[side]
        value = value or own_value
        if self._is_one_type and all(half.column.kind == half.kind for half in self.halves):
            return hashing.parts(value, column)
        if kinds == {"json"}:
            return hashing.parts(f"cast({value} as json)", Column("", "json", pa.json_()))
        if kinds <= {*EXACT_NUMBERS}:
            return hashing.text_parts(hashing.number_text(value))
        if kinds <= {*NUMBERS}:
            is_kept = "true"
            if kind not in FLOATS:
                is_kept = f"coalesce({hashing.survives_as_double(value, column)}, {value} is null)"
            double = Column("", hashing.double_type.upper(), pa.float64())
            return [is_kept, *hashing.parts(hashing.double(value), double)]
        if len(kinds) > 1 and kinds <= DATED:
            value = f"cast({value} as {hashing.datetime_type})"
        return hashing.text_parts(hashing.text(value, column))

    def text(self, side: int, value: str) -> str:
        """Return a value as a sample shows it."""
        column = self.halves[side].column
        # As a float and as a double, 0.1 is two numbers with one spelling.
        if column.arrow_type == pa.float32() and not self._is_one_type:
            value = self.hashing.double(value)
        return self.hashing.text(value, column)


def hash_of(hashing: Hashing, pairs: Sequence[Pair], side: int) -> str:
    """Return SQL for the hash of these columns in one side's row."""
    return hashing.hash([part for pair in pairs for part in pair.parts(side)] or ["0"])
