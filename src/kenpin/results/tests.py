"""The result of a data test or a logic test."""

from dataclasses import dataclass, field
from typing import ClassVar, Literal

from kenpin.results.trace import SourceRow


@dataclass
class DifferingRow:
    # `+` for a row of the model's, `-` for an expected one.
    side: Literal["+", "-"]
    # How often that side has it.
    count: int
    # None is NULL.
    values: list[str | None]
    # The columns in which it differs from the nearest row of the other side.
    differing: list[str] = field(default_factory=list)


@dataclass
class RowDiff:
    """The rows that the model and the expectation do not have equally often."""

    columns: list[str]
    rows: list[DifferingRow]
    rows_expected: int
    rows_actual: int
    headers: tuple[str, str] = ("diff", "count")


@dataclass
class FailingRows:
    """The first rows that a data test found. With `samples: false` there are none."""

    # It holds the query for all of them.
    query_file: str
    columns: list[str] = field(default_factory=list)
    rows: list[list[str | None]] = field(default_factory=list)


@dataclass
class TestResult:
    __test__: ClassVar[bool] = False  # not one for pytest to collect

    model: str | None
    name: str
    status: Literal["pass", "warn", "fail", "error", "skipped"]
    message: str | None = None
    file: str | None = None
    # How many rows a data test found.
    failures: int | None = None
    # The rest is for logic tests.
    line: int | None = None
    seconds: float | None = None
    diff: RowDiff | None = None
    failing_rows: FailingRows | None = None
    # The other models and sources that a data test reads, as `relationships` does.
    also_reads: list[str] = field(default_factory=list)
    # The first few failing rows in the files, where they can be traced.
    origins: list[SourceRow] = field(default_factory=list)

    @property
    def failed(self) -> bool:
        return self.status in ("fail", "error")


@dataclass
class Mutation:
    """A small change to a model's SQL."""

    before: str
    after: str
    # In the model's file; None where a macro wrote the SQL.
    line: int | None = None


@dataclass
class ModelStrength:
    """How many small changes to a model's SQL its logic tests notice."""

    model: str
    file: str
    changes: int
    noticed: int
    unnoticed: list[Mutation] = field(default_factory=list)
