"""What a load read, inferred and wrote."""

from dataclasses import dataclass, field
from typing import Literal

from kenpin.results.audit import Finding


@dataclass
class SetAside:
    """A run of lines that are not data."""

    kind: Literal["title", "header", "blank", "comment", "footer", "skipped", "total", "trailer"]
    first_line: int
    lines: int
    text: str = ""


@dataclass
class FileAccount:
    """Where each line of one file went."""

    path: str
    rows_read: int = 0
    rows_loaded: int = 0
    rows_rejected: int = 0
    # How many lines of each kind were set aside, and the first few runs of them.
    lines_set_aside: dict[str, int] = field(default_factory=dict)
    set_aside: list[SetAside] = field(default_factory=list)
    # The settings that were inferred for this file, under their config keys.
    inferred: dict[str, object] = field(default_factory=dict)
    # How the first line of delimited text ends: LF, CRLF or CR.
    newline: str | None = None
    # The sheet that was read, for a workbook.
    sheet: str | None = None

    @property
    def label(self) -> str:
        """The file as messages name it: with its sheet, if `sheet` chose that."""
        is_chosen = self.sheet is not None and "sheet" not in self.inferred
        return f"{self.path}[{self.sheet}]" if is_chosen else self.path


@dataclass
class LoadedColumn:
    name: str
    type: str
    origin: Literal["declared", "inferred", "existing", "file", "provenance"]
    # The one strptime format that reads all its values, for dates and times.
    format: str | None = None
    # Markers such as "-" that alone keep this column text, and its type without them.
    proposed_null_markers: list[str] = field(default_factory=list)
    proposed_type: str | None = None


@dataclass
class Reject:
    file: str | None
    line: int | None
    column: str | None
    reason: str


@dataclass
class EarlierRows:
    """What earlier runs made of the files that this one skipped."""

    files: int
    rows_loaded: int
    rows_rejected: int


@dataclass
class LoadResult:
    name: str
    # `held`: checked, but not swapped in. `read`: only looked at, with no destination.
    status: Literal["loaded", "skipped", "held", "failed", "read"] = "loaded"
    destination: str | None = None
    mode: str | None = None
    rows_read: int = 0
    rows_loaded: int = 0
    rows_rejected: int = 0
    files: list[FileAccount] = field(default_factory=list)
    # Files that were skipped because the destination has them.
    files_already_loaded: list[str] = field(default_factory=list)
    # None if no file was skipped, or if a release that kept no counts loaded them.
    earlier: EarlierRows | None = None
    # Rows of corrected or removed files that left the destination.
    rows_removed: int = 0
    columns: list[LoadedColumn] = field(default_factory=list)
    # False where the destination already had these columns and types.
    columns_changed: bool = True
    rejects_path: str | None = None
    # Up to 100 of each file's. `rows_rejected` and `earlier` count them all.
    first_rejects: list[Reject] = field(default_factory=list)
    # Warnings: `rejected`, `empty`, `incomplete` and `doubled`. `model` is the load's name.
    findings: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    # For a held load: the view, beside its table, of what that table would hold.
    candidate: str | None = None
