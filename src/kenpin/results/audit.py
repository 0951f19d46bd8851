"""What the audit finds."""

from dataclasses import dataclass, field
from decimal import Decimal

from kenpin.language import tr, tr_plural
from kenpin.results.kinds import KINDS, FindingKind, KindOfFinding, Severity
from kenpin.results.trace import SourceRow

DAYS_KEPT = 400


@dataclass
class DayCount:
    # YYYY-MM-DD.
    day: str
    rows: int
    # Those that lost a value, had one changed, or are empty.
    affected: int


@dataclass
class Finding:
    model: str
    # None for a whole model, or for a cast that only selects, joins, groups or ranks rows.
    column: str | None
    kind: FindingKind
    severity: Severity
    rows: int | None = None
    # The first day affected, YYYY-MM-DD, by `since_column`.
    since: str | None = None
    # The commonest bad values first.
    samples: list[str] = field(default_factory=list)
    total_rows: int | None = None
    since_column: str | None = None
    file: str | None = None
    source_column: str | None = None
    expression: str | None = None
    # What happened, where the counts do not say it; or why a model is unchecked.
    reason: str | None = None
    fix: str | None = None
    # The YAML that accepts the finding, and the file that already describes the model.
    accept: str | None = None
    accept_file: str | None = None
    # Oldest first, clean days included, up to the newest DAYS_KEPT. Empty if rows have no date.
    by_day: list[DayCount] = field(default_factory=list)
    # What the affected rows hold of an amount that the model passes on or sums.
    amount: Decimal | None = None
    amount_column: str | None = None
    # The columns downstream, as model.column, that have the same fault and no finding of their own.
    reaches: list[str] = field(default_factory=list)
    # The first few affected rows in the files, where they can be traced.
    origins: list[SourceRow] = field(default_factory=list)

    def __post_init__(self) -> None:
        # A query of the affected rows, from which `origins` are traced. No field, so not in JSON.
        self.rows_sql: str | None = None
        self.fix = self.fix or (self.about.fix and tr(self.about.fix))

    @property
    def about(self) -> KindOfFinding:
        return KINDS[self.kind]

    @property
    def name(self) -> str:
        return ".".join(filter(None, (self.model, self.column)))

    @property
    def culprit(self) -> str:
        """What to look at, as a phrase."""
        if self.column:
            return tr("the column {column} of {model}", column=self.column, model=self.model)
        return tr(self.about.culprit, model=self.model)

    @property
    def headline(self) -> str | None:
        """
        >>> Finding("m", "n", "nulled", "error", rows=30, total_rows=1300).headline
        '30 of 1,300 rows lost a value'
        """
        if self.rows is None or self.total_rows is None or self.about.headline is None:
            return None
        total = tr_plural("{count:,} row", "{count:,} rows", self.total_rows)
        text = tr(self.about.headline, rows=f"{self.rows:,}", total=total)
        if self.amount is None:
            return text
        return tr(
            "{headline}, {amount:,f} of {column}",
            headline=text,
            amount=self.amount,
            column=self.amount_column,
        )

    @property
    def failed(self) -> bool:
        return self.severity == "error"
