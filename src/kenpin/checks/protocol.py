"""What a check is given, and what it gives back."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from pathlib import Path
from typing import ClassVar, Literal

from kenpin.checks.history.records import Measures, Observation, RunRecord
from kenpin.checks.kept_plans import KeptPlans
from kenpin.checks.model import AuditedModel
from kenpin.checks.stand_ins import Swaps, plain_sql
from kenpin.checks.table_counts import CountedTable
from kenpin.engines import Warehouse
from kenpin.project.nodes import Node
from kenpin.results.audit import Finding
from kenpin.results.history import Trend

# before_build: the model's SQL against its inputs, with its table still as last published.
# after_build: the rows that were built. after_run: each source and each published table.
Stage = Literal["before_build", "after_build", "after_run"]


@dataclass(frozen=True)
class AuditedRun:
    """What is the same for every model of one command."""

    # sqlglot's name for the adapter's SQL, if it knows one.
    dialect: str | None
    # Every node of the project, tests included, by id. They need not be compiled.
    nodes: Mapping[str, Node] = field(default_factory=dict)
    root: Path | None = None
    full_refresh: bool = False
    # The history, oldest first.
    earlier: Sequence[RunRecord] = ()
    at: datetime = field(default_factory=lambda: datetime.now(UTC))
    plans: KeptPlans = field(default_factory=KeptPlans)
    # dbt's folder of compiled SQL, and by id the SQL of the models that this command has met.
    compiled_folder: Path | None = None
    compiled: dict[str, str] = field(default_factory=dict)

    def compiled_sql(self, node: Node) -> str | None:
        """Return a model's SQL as this command compiled it, or else as an earlier one did."""
        if sql := self.compiled.get(node.id) or node.compiled_sql:
            return sql
        file = self.compiled_folder and self.compiled_folder / node.package / node.path
        if file and file.is_file():
            return file.read_text(encoding="utf-8")
        return plain_sql(node, self.nodes)

    @property
    def today(self) -> date:
        return self.at.astimezone().date()


@dataclass(frozen=True)
class Visit:
    """One check's look at one model."""

    node: Node
    model: AuditedModel
    warehouse: Warehouse
    # Relations or queries to read in place of those that the SQL names.
    swaps: Swaps = field(default_factory=dict)
    # What this check left with the model's last published build; None if there is none.
    measured_before: Measures | None = None
    # What other checks have found in this model so far.
    findings: Sequence[Finding] = ()
    # After the build: the model's table, whose one scan the checks share. None if it has none.
    table: Callable[[], CountedTable | None] = lambda: None
    # False where its table was not built by this command, and may be older than its code.
    is_fresh: bool = True
    # What `KeptPlans` has asked the warehouse in this stage, so that it asks once for all checks.
    looked_up: dict[str, str] = field(default_factory=dict)


@dataclass
class Verdict:
    findings: list[Finding] = field(default_factory=list)
    # Stored if the model is published; None keeps the earlier ones. They hold no data values.
    # To keep a warning from becoming the normal state, hand back the measure from before it.
    measures: Measures | None = None
    # Rules that had nothing to go by. Each is a sentence with {count} and {names} in it, and is
    # printed once for all the models that it applies to.
    notes: list[str] = field(default_factory=list)
    # The table's counts, for the history.
    observation: Observation | None = None
    # The same over the earlier runs, for the report.
    trends: list[Trend] = field(default_factory=list)


class Check(ABC):
    """One instance serves a whole command, from several threads, parents before children."""

    # The key of its measures in the history, so it never changes.
    name: ClassVar[str]
    stage: ClassVar[Stage]
    # Whether it would misjudge a part of an input, as a join would a part of its partner.
    needs_every_row: ClassVar[bool] = False

    def __init__(self, run: AuditedRun) -> None:
        self.run = run

    @abstractmethod
    def applies_to(self, model: AuditedModel) -> bool:
        """Decide with no query. False means that the model passes whatever its data."""

    @abstractmethod
    def inspect(self, visit: Visit) -> Verdict:
        """Any error makes the model `unchecked`; only a lost connection stops it."""
