"""What a source's earlier files did. A file that does otherwise may be cut short."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Habits:
    # Whether the last line ended with a line end, in every file; None before the first.
    ends_last_line: bool | None = None
    # The columns that added up to the total that closed the table.
    summed_columns: list[str] = field(default_factory=list)
