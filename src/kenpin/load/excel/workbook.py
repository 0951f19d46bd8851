"""What the readers of .xlsx and .xls hand on: a sheet's filled cells, in blocks of whole rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Integers = NDArray[np.int64]
Flags = NDArray[np.bool_]

LAST_ROW, COLUMNS = 1 << 20, 1 << 14
# In place of a style, for a cell that holds no number.
NOT_A_NUMBER = -1


class UnreadableWorkbook(ValueError):
    """The file breaks its format's rules."""


@dataclass
class Cells:
    """Cells in reading order. Rows count from 1, and columns from 0."""

    rows: Integers
    columns: Integers
    text: pa.Array

    @classmethod
    def join(cls, blocks: Sequence[Self] = ()) -> Self:
        none = np.zeros(0, np.int64)
        return cls(
            np.concatenate([none, *(block.rows for block in blocks)]),
            np.concatenate([none, *(block.columns for block in blocks)]),
            pa.concat_arrays([pa.array([], pa.string()), *(block.text for block in blocks)]),
        )

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def lines(self) -> Integers:
        """The rows that have a cell."""
        return self.rows[np.flatnonzero(np.diff(self.rows, prepend=0))]

    @cached_property
    def places(self) -> Integers:
        """A number for each cell, which grows in reading order."""
        return self.rows * COLUMNS + self.columns

    def take(self, indices: NDArray[np.intp]) -> "Cells":
        return Cells(self.rows[indices], self.columns[indices], self.text.take(indices))

    def split_after(self, line: int) -> tuple["Cells", "Cells"]:
        cut = int(np.searchsorted(self.rows, line, side="right"))
        return (
            Cells(self.rows[:cut], self.columns[:cut], self.text[:cut]),
            Cells(self.rows[cut:], self.columns[cut:], self.text[cut:]),
        )

    def address(self, index: int) -> str:
        return f"{column_letters(int(self.columns[index]))}{self.rows[index]}"


def column_letters(column: int) -> str:
    """
    >>> column_letters(0), column_letters(27)
    ('A', 'AB')
    """
    earlier, last = divmod(column, 26)
    return (column_letters(earlier - 1) if earlier else "") + chr(ord("A") + last)


class StoredCells(NamedTuple):
    # A number is as the file stores it. NULL is a formula with no result.
    cells: Cells
    # For each number, its index in `Workbook.number_formats`.
    styles: Integers
    is_formula: Flags


class Merge(NamedTuple):
    """A merged range, with both ends included."""

    top: int
    left: int
    bottom: int
    right: int


class Workbook(Protocol):
    # Each worksheet's name, and whether it is visible.
    sheets: dict[str, bool]
    # Each style's format code, or the id of a built-in one.
    number_formats: list[str | int]
    counts_from_1904: bool
    # Whether its writer left the formulas for Excel to calculate.
    awaits_calculation: bool

    def cells(self, sheet: str) -> Iterator[StoredCells]: ...

    def merges(self, sheet: str) -> list[Merge]: ...
