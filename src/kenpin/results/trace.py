"""Where rows came from, and where a total changed."""

from dataclasses import dataclass, field
from decimal import Decimal
from typing import Literal

CauseKind = Literal[
    "computed",
    "converted",
    "filtered",
    "dropped",
    "repeated",
    "added",
    "grouped",
    "narrowed",
    "missed",
    "pending",
    "kept",
    "untraced",
    "unexplained",
]


@dataclass
class SourceRow:
    """One row of a source or seed."""

    source: str
    # Both are None with no `provenance`.
    file: str | None
    line: int | None
    sheet: str | None = None
    # By column; None is NULL. Empty with `samples: false`.
    values: dict[str, str | None] = field(default_factory=dict)


@dataclass
class FileRows:
    file: str | None
    sheet: str | None
    rows: int
    first_line: int | None
    last_line: int | None


@dataclass
class TracedSource:
    """All the rows that a trace reached in one source or seed."""

    source: str
    rows: int
    # The models that they went through, the traced one last.
    way: list[str]
    files: list[FileRows] = field(default_factory=list)
    # How to get files and lines, where it has none.
    fix: str | None = None


@dataclass
class TrailEnd:
    """A model beyond which some rows could not be followed."""

    model: str
    reason: str
    rows: int | None = None


@dataclass
class Cause:
    kind: CauseKind
    # What it added to the rows and to the total; negative if it took away.
    rows: int
    amount: Decimal | None
    # One sentence, with no figures.
    text: str


@dataclass
class TotalStep:
    """A column's total in one source or model. Amounts are None with `samples: false`."""

    model: str
    column: str
    rows: int
    total: Decimal | None
    # The causes as one text; None if nothing changed.
    reason: str | None = None
    # A source or seed adds its whole total. A model adds its causes to what it reads, so over all
    # the steps these add up to the last total.
    is_source: bool = False
    causes: list[Cause] = field(default_factory=list)
