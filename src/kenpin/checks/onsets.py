"""Find a column that used to be filled and has been empty since some day, from its table alone."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import groupby, pairwise
from statistics import median
from typing import Any

from sqlglot import exp

from kenpin.checks import advice, days
from kenpin.checks.casts.measure import rows_of
from kenpin.checks.model import AuditedModel
from kenpin.checks.protocol import Check, Verdict, Visit
from kenpin.engines import QueryError, Warehouse
from kenpin.errors import some_of
from kenpin.results.audit import DAYS_KEPT, DayCount, Finding
from kenpin.sql.parse import SqlError, to_sql
from kenpin.sql.tree import fill
from kenpin.sql.types import kind_of, parse_type

# A day is empty below this part of the column's usual share, which allows for stragglers.
_NEARLY_EMPTY = 0.02
# How unlikely the empty rows must be, were the column filled as before.
_CHANCE = 0.005
_DAYS_OF_HISTORY = 60
_DAYS_FETCHED = 5000
# How long a column that is named for a later event may stay empty.
_GRACE = timedelta(days=14)
_UNDATED = (
    "Not checked for null onsets: {count} with no evident date column, or no rows yet ({names})."
)


@dataclass(frozen=True)
class Day:
    """One column on one day."""

    day: date
    rows: int
    filled: int
    # The column's largest value, if it is a date.
    latest: date | None = None


class NullOnsets(Check):
    name = "onsets"
    stage = "after_build"

    def applies_to(self, model: AuditedModel) -> bool:
        return model.is_query and self.run.dialect is not None

    def inspect(self, visit: Visit) -> Verdict:
        findings = find_null_onsets(visit.model, visit.warehouse)
        return Verdict(notes=[_UNDATED]) if findings is None else Verdict(findings)


def find_null_onsets(model: AuditedModel, warehouse: Warehouse) -> list[Finding] | None:
    """Return None where there is nothing to go by: no table yet, or no date in its rows."""
    if model.is_ignored:
        return []
    try:
        table = _Table.of(model, warehouse)
        if table is None or (suspects := table.empty_on_newest_day()) is None:
            return None
        history = table.history(suspects) if suspects else {}
    except (SqlError, QueryError) as error:
        reason = f"Its columns could not be checked for a null onset. {model.reason_for(error)}"
        return [model.unchecked(reason, advice.FOR_UNCHECKED)]
    return [
        advice.add_acceptance(
            Finding(
                model.name,
                column,
                "null_onset",
                severity,
                rows=sum(day.rows - day.filled for day in history[column][start:]),
                total_rows=sum(day.rows for day in history[column]),
                since=history[column][start].day.isoformat(),
                since_column=table.dated_by,
                file=model.file,
                by_day=[
                    DayCount(day.day.isoformat(), day.rows, day.rows - day.filled)
                    for day in history[column][-DAYS_KEPT:]
                ],
            ),
            model,
        )
        for column, start in onsets(history).items()
        if (severity := model.severity(column, "null_onset"))
    ]


def undated_note(models: Collection[str]) -> str:
    """Return the one line that counts the models for which `find_null_onsets` gave None."""
    return (
        f"Not checked for null onsets: {len(models):,} model{'s' * (len(models) > 1)} "
        f"with no evident date column, or no rows yet ({some_of(sorted(models))})."
    )


def onsets(history: dict[str, list[Day]]) -> dict[str, int]:
    """Return, for each column that broke, the index of its first empty day."""
    starts = {name: start for name, past in history.items() if (start := _empty_from(past))}
    lagging = [name for name, start in starts.items() if _is_lagging(name, history[name], start)]
    # A tracking number is empty in the same rows as shipped_at.
    natural = [[day.filled for day in history[name]] for name in lagging]
    return {
        name: start
        for name, start in starts.items()
        if [day.filled for day in history[name]] not in natural and _is_sudden(history[name], start)
    }


def _share(past: list[Day]) -> float:
    return sum(day.filled for day in past) / sum(day.rows for day in past)


def _empty_from(past: list[Day]) -> int | None:
    shares = [day.filled / day.rows for day in past]
    if not any(shares):
        return None
    floor = _NEARLY_EMPTY * sum(day.filled * share for day, share in zip(past, shares, strict=True))
    floor /= sum(day.filled for day in past)
    start = 1 + max(index for index, share in enumerate(shares) if share > floor)
    return start if start < len(past) else None


def _is_lagging(name: str, past: list[Day], start: int) -> bool:
    """Whether the column tells of a later event, which the empty rows are too young for."""
    empty_for = past[-1].day - past[start].day
    lags = [day.latest - day.day for day in past[:start][-_DAYS_OF_HISTORY:] if day.latest]
    lag = timedelta(median(lag.days for lag in lags)) if lags else timedelta(0)
    # A date that is known ahead, such as a due date, lies past the newest row.
    is_planned = any(day.latest and day.latest > past[-1].day + _GRACE for day in past[:start])
    if lag > timedelta(0) and not is_planned and empty_for <= 2 * lag:
        return True
    step = timedelta(median((b.day - a.day).days for a, b in pairwise(past)))
    return bool(days.FOLLOWS.search(days.spaced(name))) and empty_for < max(_GRACE, 2 * step)


def _is_sudden(past: list[Day], start: int) -> bool:
    """Whether neither chance, nor the column's usual gaps, nor a slow fading explains it."""
    before, after = past[:start][-_DAYS_OF_HISTORY:], past[start:]
    first = next(index for index, day in enumerate(before) if day.filled)
    if not any(day.filled for day in past[: start - len(before)]):
        # The column was new then; the rows from before it existed say nothing.
        before = before[first:]
    runs = groupby(past[:start], key=lambda day: day.filled == 0)
    gaps = [len(list(run)) for index, (is_gap, run) in enumerate(runs) if is_gap and index]
    if len(before) < 2 or len(after) <= 2 * max(gaps, default=0):
        return False
    # The last filled day is left out: a break can come at any hour.
    last_days, usual = before[-4:-1], _share(before[: max(1, len(before) // 2)])
    expected = usual * sum(day.rows for day in last_days)
    shortfall = expected - sum(day.filled for day in last_days)
    if shortfall > max(0.25 * expected, 2 * math.sqrt(expected * (1 - usual))):
        fading = sum(day.filled < 0.75 * usual * day.rows for day in before)
        if len(after) <= 3 * fading:
            return False
    rows, filled = sum(day.rows for day in before), sum(day.filled for day in before)
    return _chance_of_none(sum(day.rows for day in after), filled, rows) < _CHANCE


def _chance_of_none(more: int, filled: int, rows: int) -> float:
    """Return the chance that more rows are all empty, by Laplace's rule of succession.

    >>> round(_chance_of_none(1, filled=8, rows=8), 3)
    0.1
    """
    empty, seen = rows - filled + 1, rows + 2
    return math.exp(
        math.lgamma(empty + more)
        - math.lgamma(empty)
        + math.lgamma(seen)
        - math.lgamma(seen + more)
    )


@dataclass
class _Table:
    warehouse: Warehouse
    source: str
    types: dict[str, exp.DataType]
    dated_by: str

    @classmethod
    def of(cls, model: AuditedModel, warehouse: Warehouse) -> "_Table | None":
        if model.relation is None or not warehouse.dialect:
            return None
        columns = warehouse.columns(model.relation) or []
        types = {column.name: parse_type(column.sql_type, warehouse.dialect) for column in columns}
        shapes = {name: days.shape_of(kind) for name, kind in types.items()}
        dated_by = next(iter(days.date_columns(shapes.items(), model.dated_by)), None)
        watched = {name: kind for name, kind in types.items() if model.severity(name, "null_onset")}
        if dated_by is None:
            return None
        watched[dated_by] = types[dated_by]
        return cls(warehouse, warehouse.scan(model.relation), watched, dated_by)

    def empty_on_newest_day(self) -> list[str] | None:
        """Two narrow queries clear a healthy table: its newest day, then that day's rows."""
        if not (others := [name for name in self.types if name != self.dated_by]):
            return []
        ((newest,),) = self._rows([exp.Max(this=self._when())], self._is_past())
        if (day := days.parse_day(str(newest)[:10])) is None:
            return None
        # Arrow gives an instant in UTC, which may be the engine's day before or after.
        is_instant = kind_of(self.types[self.dated_by]) == "instant"
        start = str(newest - timedelta(hours=12)) if is_instant else day.isoformat()
        recent = fill(
            ":moment >= :start AND :past", moment=self._when(), start=start, past=self._is_past()
        )
        ((rows, *counts),) = self._rows([fill("COUNT(*)"), *map(self._filled, others)], recent)
        return [name for name, n in zip(others, counts, strict=True) if n <= _NEARLY_EMPTY * rows]

    def history(self, columns: list[str]) -> dict[str, list[Day]]:
        dates = [name for name in columns if self._shape(name) == "date"]
        when = self._when()
        day = (
            fill("CAST(:moment AS DATE)", moment=when)
            if self._shape(self.dated_by) == "date"
            else when
        )
        latest = [days.day_of(exp.Max(this=_column(name)), "date") for name in dates]
        outputs = [day, fill("COUNT(*)"), *map(self._filled, columns), *latest]
        tail = f"GROUP BY 1 ORDER BY 1 DESC LIMIT {_DAYS_FETCHED}"
        history: dict[str, list[Day]] = {name: [] for name in columns}
        for key, rows, *rest in reversed(self._rows(outputs, self._is_past(), tail)):
            largest = dict(zip(dates, map(days.parse_day, rest[len(columns) :]), strict=True))
            if parsed := days.parse_day(str(key)):
                for name, filled in zip(columns, rest, strict=False):
                    history[name].append(Day(parsed, rows, filled, largest.get(name)))
        return history

    def _shape(self, name: str) -> days.Shape:
        return days.shape_of(self.types[name])

    def _when(self) -> exp.Expr:
        column, shape = _column(self.dated_by), self._shape(self.dated_by)
        return column if shape == "date" else days.day_of(column, shape)

    def _is_past(self) -> exp.Expr:
        """Leave out plans, whose columns are not filled yet, and stand-ins such as 9999-12-31."""
        end = (date.today() + timedelta(days=1)).isoformat()
        return fill(":moment < :stop", moment=self._when(), stop=end)

    def _filled(self, name: str) -> exp.Expr:
        is_text = kind_of(self.types[name]) == "text"
        return fill("COUNT(NULLIF(:c, ''))" if is_text else "COUNT(:c)", c=_column(name))

    def _rows(
        self, outputs: list[exp.Expr], where: exp.Expr, tail: str = ""
    ) -> list[tuple[Any, ...]]:
        dialect = self.warehouse.dialect
        listed = ", ".join(f"{to_sql(o, dialect)} AS c{index}" for index, o in enumerate(outputs))
        sql = f"SELECT {listed} FROM {self.source} AS t WHERE {to_sql(where, dialect)} {tail}"
        return rows_of(self.warehouse, sql)


def _column(name: str) -> exp.Expr:
    return exp.column(name, "t", quoted=True)
