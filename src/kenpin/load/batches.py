"""What a format's reader hands on: rows that are not yet typed, and where they came from."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import pyarrow as pa

from kenpin.errors import DataError
from kenpin.load.habits import Habits
from kenpin.load.records import Record
from kenpin.results.load import FileAccount, SetAside
from kenpin.samples import shown

# What a JSON value was before it became text.
Origin = Literal["string", "number", "boolean", "json"]
SetAsideKind = Literal[
    "title", "header", "blank", "comment", "footer", "skipped", "total", "trailer"
]

_RUNS_KEPT = 20


class EmptyFileError(DataError):
    """The file has no header and no rows."""


class RowSource(NamedTuple):
    """A row as the file has it."""

    line: int
    text: str


class BadRow(NamedTuple):
    error: DataError
    text: str


@dataclass
class RawBatch:
    table: pa.Table
    # One for each row. It is slow, so only a fault calls it.
    sources: Callable[[], Sequence[RowSource]]
    # Rows that could not even be split into the table's columns.
    bad_rows: list[BadRow] = field(default_factory=list)
    # True where the format has its own types, which are then kept.
    is_typed: bool = False
    # For JSON, whose records need not all have the same keys.
    origins: Mapping[str, set[Origin]] | None = None
    # The line that each row starts on, where a reader knows it without `sources`.
    known_lines: Sequence[int] | None = None
    # Totals that are set aside already, being too short for rows or in a declared footer.
    footer_totals: list[Record] = field(default_factory=list)
    # A fault below these rows that ends the reading. It waits until they have been looked at.
    final_fault: DataError | None = None

    def lines(self) -> pa.Array:
        """Return the line that each row of `table` starts on."""
        lines = self.known_lines
        if lines is None:
            lines = [source.line for source in self.sources()]
        lines = lines[: self.table.num_rows]
        if isinstance(lines, range):
            return pa.arange(lines.start, lines.stop)
        return pa.array(lines, pa.int64())


@dataclass
class Tally:
    """What a reader says about one file, apart from its rows."""

    account: FileAccount
    notes: list[str] = field(default_factory=list)
    delimiter: str | None = None
    # Signs that the file is incomplete, each a sentence that does not name the file.
    warnings: list[str] = field(default_factory=list)
    # Those of the source's earlier files; once the file is read, they include its own.
    habits: Habits = field(default_factory=Habits)

    def set_aside(self, kind: SetAsideKind, line: int, lines: int = 1, text: str = "") -> None:
        totals, runs = self.account.lines_set_aside, self.account.set_aside
        totals[kind] = totals.get(kind, 0) + lines
        last = runs[-1] if runs else None
        if last and kind == last.kind == "blank" and last.first_line + last.lines == line:
            last.lines += lines
        elif sum(run.kind == kind for run in runs) < _RUNS_KEPT:
            runs.append(SetAside(kind, line, lines, "" if kind == "blank" else shown(text)))


Batches = Iterator[RawBatch]
