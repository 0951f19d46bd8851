"""A table's figures over the earlier runs, for the report."""

from dataclasses import dataclass
from typing import NamedTuple


class Point(NamedTuple):
    # How many days before this run; how many runs, where those are not a day apart.
    age: int
    # YYYY-MM-DD.
    day: str
    value: float


@dataclass
class Trend:
    model: str
    # The column whose NULL share this is. None for the number of rows.
    column: str | None
    # Oldest first, and this run last.
    points: list[Point]
    # Whether it counts only each run's new rows, as for a table that accumulates.
    of_new_rows: bool = False
    # The lowest and highest that are usual for this run. None if the history is too short.
    expected: tuple[float, float] | None = None
