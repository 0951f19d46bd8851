"""What counts as a difference."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

# Relative. Adding millions of doubles in another order moves their sum by less than this.
SUM_TOLERANCE = 1e-12


@dataclass(frozen=True)
class DiffOptions:
    """What the user asked for. In a project, a column may be written `model.column`."""

    key: Sequence[str] = ()
    ignore_columns: Sequence[str] = ()
    where: str | None = None
    # Relative, for every float. None is exact, but for the sums in a project's models.
    tolerance: float | None = None
    # Rows shown for each kind of difference.
    samples: int = 3
    # For the local DuckDB, as in `4GB`.
    memory_limit: str | None = None


def columns_in(value: str, known: Sequence[str]) -> list[str]:
    """Split a flag's value at its commas, unless it is one column's name."""
    return [value] if value in known else value.split(",")


class Key(NamedTuple):
    columns: tuple[str, ...]
    origin: str


@dataclass(frozen=True)
class Rules:
    """How to compare one pair of tables."""

    # The first whose columns are compared pairs the rows.
    keys: Sequence[Key] = ()
    # Each with its reason.
    ignored: Mapping[str, str] = field(default_factory=dict)
    # Columns whose values change with every run. Their types still count.
    volatile: Mapping[str, str] = field(default_factory=dict)
    tolerance: float = 0
    # Floats that get no tolerance.
    exact: frozenset[str] = frozenset()
    samples: int = 3
