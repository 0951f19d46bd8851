"""What a rule about rows is, and what it is given to judge by."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, ClassVar, Generic, TypeVar

from sqlglot import exp

from kenpin.checks import advice, days
from kenpin.checks.casts.losses import BLANKS, as_text
from kenpin.checks.casts.plan import LONGEST_VALUE
from kenpin.checks.protocol import AuditedRun, Visit
from kenpin.checks.rows.query import ResolvedQuery
from kenpin.checks.rows.upstream import Upstream
from kenpin.checks.table_counts import rows_of
from kenpin.results.audit import Finding
from kenpin.sql.tree import fill

# Fewer rows are no evidence of a rule.
FEWEST_ROWS = 30
_SAMPLES = 5

Facts = dict[str, Any]
Subject = TypeVar("Subject")


@dataclass
class ModelReview:
    """What the rules share while they judge one model.

    Its queries are resolved only if some count calls for a closer look.
    """

    run: AuditedRun
    visit: Visit
    upstream: Upstream
    queries: Callable[[], list[ResolvedQuery]]
    # By the id of a subject.
    before: Mapping[str, Any]
    measures: dict[str, Any] = field(default_factory=dict)
    # Whether some rule had no earlier build to compare with.
    lacks_history: bool = False
    # Which of its queries is being judged.
    part: int = 0

    def query(self) -> ResolvedQuery:
        return self.queries()[self.part]

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        return rows_of(self.visit.warehouse, sql)

    def counts(self, sql: str) -> list[int]:
        return self.visit.warehouse.counts(sql)

    def rule_holds(self, before: bool | None, holds_now: bool, evidence: int) -> bool | None:
        """Return what to keep of a rule such as "every row matches". None is not known yet.

        One that held stays, so that no fault becomes the norm. One batch of an incremental model
        does not outweigh an earlier one that broke it.
        """
        if before or not holds_now:
            return bool(before)
        if before is False and self.visit.model.materialized == "incremental":
            return False
        return True if evidence >= FEWEST_ROWS else None


class Rule(ABC, Generic[Subject]):
    """Finds its subjects in a query, and judges each by the result of one query."""

    # Found in the SQL of every model that the rule applies to, so that others are not parsed.
    hint: ClassVar[str] = "(?!)"
    # Whether each row can be judged with no regard to any other.
    is_by_row: ClassVar[bool] = False
    # Whether it is about how the model's rows go into its table.
    is_about_table: ClassVar[bool] = False

    @abstractmethod
    def subjects(self, query: ResolvedQuery, visit: Visit) -> Mapping[str, Subject]:
        """By an id that is the same from build to build."""

    @abstractmethod
    def counting(self, subject: Subject, query: ResolvedQuery) -> tuple[str, Facts]:
        """Return the query, and the JSON that `judge` needs beside it."""

    @abstractmethod
    def judge(self, id: str, facts: Facts, sql: str, review: ModelReview) -> Iterable[Finding]: ...

    def subject(self, id: str, review: ModelReview) -> Subject:
        return self.subjects(review.query(), review.visit)[id]


def key_text(keys: Iterable[exp.Expr], dialect: str) -> exp.Expr:
    """Return several values as one text, as a finding shows them and `accept_values` takes them."""
    parts = [fill("COALESCE(:text, 'NULL')", text=as_text(key, dialect)) for key in keys]
    text, *others = parts or [exp.convert("")]
    for other in others:
        text = fill(":text || ', ' || :other", text=text, other=other)
    return text


def no_value(type_: str) -> exp.Expr:
    return fill(f"CAST(NULL AS {type_})")


def completed(finding: Finding, affected: str, review: ModelReview) -> list[Finding]:
    """Count the affected rows into a finding. Return none if there are none, or all are accepted.

    `affected` gives a text `v`, its number of rows `n`, their amount `a` and their day `d`.
    """
    model, warehouse = review.visit.model, review.visit.warehouse
    if (severity := model.severity(finding.column, finding.kind, finding.severity)) is None:
        return []
    tolerance, shows = model.settings.for_column(finding.column), not model.settings.hides_values
    accepted = ", ".join(warehouse.literal(one.strip(BLANKS)) for one in tolerance.accept_values)
    where = f"where trim(v) not in ({accepted})" if accepted else ""
    value, amount = (f"substring(v, 1, {LONGEST_VALUE})", "a") if shows else ("''", "a * 0")
    found = review.rows(
        "select v, sum(sum(n)) over () as c1, sum(sum(a)) over () as c2,"
        " min(min(d)) over () as c3, count(*) over () as c4, sum(n) as c5"
        f" from (select {value} as v, n, {amount} as a, d from ({affected}) as t {where}) as t"
        f" group by v order by c5 desc, v limit {_SAMPLES}"
    )
    if not found:
        return []
    _, rows, total_amount, since, values, _ = found[0]
    finding.rows, finding.severity, finding.file = int(rows), severity, model.file
    finding.rows_sql = f"select v from ({affected}) as t {where}"
    finding.total_rows = max(finding.total_rows or 0, finding.rows)
    if finding.rows / finding.total_rows <= tolerance.accept_share:
        return []
    finding.samples = [row[0] for row in found if row[0]]
    finding.since = since if days.parse_day(since) else None
    finding.since_column = finding.since and finding.since_column
    if shows and total_amount is not None and Decimal(total_amount).is_finite():
        is_float = isinstance(total_amount, float)
        finding.amount = Decimal(f"{total_amount:.12g}" if is_float else total_amount)
    else:
        finding.amount_column = None
    listed = finding.samples if len(finding.samples) == values else []
    return [advice.add_acceptance(finding, model, listed)]
