"""What an engine says about a table without scanning it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import date, datetime

# A value of a partition column.
Bound = date | datetime | int


@dataclass(frozen=True)
class TableMetadata:
    # Exact, or None: for a view, an external table, or one that is being streamed into.
    rows: int | None
    size_bytes: int | None
    # When its rows last changed; None where that cannot be told, as for `rows`.
    changed_at: datetime | None
    # A view's SELECT.
    view_sql: str | None


@dataclass(frozen=True)
class Partition:
    id: str
    # None while rows are being streamed in.
    rows: int | None
    changed_at: datetime | None
    # It holds start <= value < end. Both are None for the rows that belong to no range.
    start: Bound | None
    end: Bound | None


@dataclass(frozen=True)
class Partitioning:
    column: str
    # The column is the engine's own, such as _PARTITIONTIME, and `select *` leaves it out.
    is_pseudo_column: bool
    is_by_time: bool
    # The engine refuses a query that does not filter on the column.
    requires_filter: bool
    partitions: list[Partition]
    # Ranges exist for start <= value < end.
    limits: tuple[Bound, Bound]
    # Writes a bound as a constant of the column's type.
    literal: Callable[[Bound], str]

    def condition(self, partitions: Iterable[Partition], column_sql: str) -> str:
        """Return SQL, of constants only, that is true for the rows of just these partitions."""
        chosen = list(partitions)
        ranges: list[tuple[Bound, Bound]] = []
        for start, end in sorted(
            (each.start, each.end)
            for each in chosen
            if each.start is not None and each.end is not None
        ):
            joins_last = bool(ranges) and ranges[-1][1] == start
            ranges.append((ranges.pop()[0] if joins_last else start, end))
        tests = [
            f"{column_sql} >= {self.literal(start)} and {column_sql} < {self.literal(end)}"
            for start, end in ranges
        ]
        if any(each.start is None for each in chosen):
            low, high = map(self.literal, self.limits)
            tests.append(f"{column_sql} is null or {column_sql} < {low} or {column_sql} >= {high}")
        if not tests:
            # Not FALSE, which an engine that requires a filter on the column would refuse.
            low = self.literal(self.limits[0])
            tests.append(f"{column_sql} < {low} and {column_sql} > {low}")
        return f"(({') or ('.join(tests)}))"
