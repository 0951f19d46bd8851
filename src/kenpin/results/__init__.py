"""What the commands find, as plain data. Field names are the keys of `--format json`."""

from dataclasses import dataclass, field, replace
from typing import Literal, Self

from kenpin.errors import DataError, KenpinError
from kenpin.language import tr
from kenpin.results.audit import Finding
from kenpin.results.build import FileResult, ModelResult
from kenpin.results.diff import TableDiff
from kenpin.results.history import Trend
from kenpin.results.lineage import LineageNode
from kenpin.results.load import LoadResult
from kenpin.results.tests import ModelStrength, TestResult
from kenpin.results.trace import SourceRow, TotalStep, TracedSource, TrailEnd

Status = Literal["pass", "fail", "error"]
EXIT_CODES: dict[Status, int] = {"pass": 0, "fail": 1, "error": 2}


@dataclass
class AlertResult:
    """One message to the webhook."""

    text: str
    delivered: bool
    reason: str | None = None


@dataclass
class Outcome:
    """The result of one command. A list is None where it does not apply."""

    command: str
    loads: list[LoadResult] | None = None
    models: list[ModelResult] | None = None
    files: list[FileResult] | None = None
    findings: list[Finding] | None = None
    tests: list[TestResult] | None = None
    tables: list[TableDiff] | None = None
    # What a diff compared the project with, such as `main (1a2b3c4)`.
    base: str | None = None
    audited_models: list[str] | None = None
    untested_models: list[str] | None = None
    strength: list[ModelStrength] | None = None
    origins: list[SourceRow] | None = None
    traced_sources: list[TracedSource] | None = None
    steps: list[TotalStep] | None = None
    trail_ends: list[TrailEnd] | None = None
    # The files that `kenpin init` wrote.
    written: list[str] | None = None
    alerts: list[AlertResult] | None = None
    # The day that --as-of gave.
    as_of: str | None = None
    # For the HTML report only.
    lineage: list[LineageNode] | None = None
    trends: list[Trend] | None = None
    # Those of its notes and its loads' that the last runs had too, which the terminal leaves out.
    repeated_notes: list[str] | None = None
    errors: list[KenpinError] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    # Set by --warn-error: a finding that is only a warning fails the run too.
    warn_error: bool = False

    def __add__(self, part: "Outcome") -> Self:
        """Return this outcome with the lists of one more step added to its own."""
        lists = {
            name: [*(getattr(self, name) or []), *more]
            for name, more in vars(part).items()
            if isinstance(more, list)
        }
        return replace(self, **lists)  # type: ignore[arg-type]

    @property
    def status(self) -> Status:
        if any(not isinstance(error, DataError) for error in self.errors):
            return "error"
        checked = (self.models, self.findings, self.tests, self.tables)
        has_fault = (
            self.errors
            or any(item.failed for items in checked for item in items or [])
            or (self.warn_error and self.findings)
        )
        return "fail" if has_fault else "pass"

    def raise_for_status(self) -> Self:
        """Return the outcome if it passed; else raise its first error, or a `DataError`."""
        if self.status == "pass":
            return self
        raise next(
            iter(self.errors), DataError(tr("kenpin {command} failed.", command=self.command))
        )
