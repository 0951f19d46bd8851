"""How two tables compare."""

from dataclasses import dataclass, field
from typing import Literal


@dataclass
class ColumnChange:
    name: str
    # None on the side that lacks the column.
    type_before: str | None
    type_after: str | None
    type_changed: bool = False
    values_changed: bool = False
    # In how many rows; None where no key pairs the rows.
    rows: int | None = None


@dataclass
class RowSample:
    """One row that differs, with its values as text. A changed row has only its changed columns."""

    kind: Literal["added", "removed", "changed"]
    key: dict[str, str | None] = field(default_factory=dict)
    before: dict[str, str | None] = field(default_factory=dict)
    after: dict[str, str | None] = field(default_factory=dict)


@dataclass
class NotCompared:
    column: str
    reason: str


@dataclass
class Tolerated:
    """Floats that differ by no more than the order of addition can explain."""

    column: str
    rows: int
    # Both are relative to the larger value.
    tolerance: float
    largest_difference: float


@dataclass
class TableDiff:
    model: str
    status: Literal["same", "different", "added", "removed", "error", "unchecked"]
    rows_added: int = 0
    rows_removed: int = 0
    rows_changed: int = 0
    columns: list[str] = field(default_factory=list)
    root_cause: bool = False
    rows_before: int | None = None
    rows_after: int | None = None
    # What paired the rows, where they differ.
    key: list[str] = field(default_factory=list)
    key_origin: str | None = None
    column_changes: list[ColumnChange] = field(default_factory=list)
    samples: list[RowSample] = field(default_factory=list)
    not_compared: list[NotCompared] = field(default_factory=list)
    tolerated: list[Tolerated] = field(default_factory=list)
    # The root causes upstream of it.
    inherits_from: list[str] = field(default_factory=list)
    # A unified diff of the compiled SQL and the config.
    sql_change: str | None = None
    # How an export's file is written differently, such as `delimiter: "," -> "|"`.
    file_changes: list[str] = field(default_factory=list)
    # For incremental models and snapshots: the run on a copy of the existing table.
    incremental: Literal["same", "different", "error", "unchecked"] | None = None
    error: str | None = None
    notes: list[str] = field(default_factory=list)

    @property
    def failed(self) -> bool:
        return self.status not in ("same", "unchecked")
