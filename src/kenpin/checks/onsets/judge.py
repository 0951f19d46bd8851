"""Tells a column that broke from one that is empty by nature, by its counts by day."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import groupby
from statistics import median

# A day is empty below this part of the column's usual share, which allows for stragglers.
NEARLY_EMPTY = 0.02
# How unlikely the empty rows must be, were the column filled as before.
_CHANCE = 0.005
DAYS_COMPARED = 60
# Fewer filled rows are no evidence that a column is usually filled.
FEWEST_ROWS = 30
# A date that lies further past the newest row was known ahead, as a due date is.
_PLANNED = timedelta(days=14)


@dataclass(frozen=True)
class Day:
    """One column on one day."""

    day: date
    rows: int
    filled: int
    # The column's largest value, if it is a date.
    latest: date | None = None


def onsets(history: dict[str, list[Day]], lags: Mapping[str, int]) -> dict[str, int]:
    """Return, for each column that broke, the index of its first empty day.

    `lags` has the days for which earlier builds saw a column stay empty, and then be filled in.
    """
    starts = {name: start for name, past in history.items() if (start := first_empty_day(past))}
    lagging = [
        name
        for name, start in starts.items()
        if _is_lagging(history[name], start, lags.get(name, 0))
    ]
    # A tracking number is empty in the same rows as shipped_at.
    natural = [[day.filled for day in history[name]] for name in lagging]
    return {
        name: start
        for name, start in starts.items()
        if [day.filled for day in history[name]] not in natural and _is_sudden(history[name], start)
    }


def _share(past: list[Day]) -> float:
    return sum(day.filled for day in past) / sum(day.rows for day in past)


def first_empty_day(past: list[Day]) -> int | None:
    shares = [day.filled / day.rows for day in past]
    if not any(shares):
        return None
    floor = NEARLY_EMPTY * sum(day.filled * share for day, share in zip(past, shares, strict=True))
    floor /= sum(day.filled for day in past)
    start = 1 + max(index for index, share in enumerate(shares) if share > floor)
    return start if start < len(past) else None


def _is_lagging(past: list[Day], start: int, seen_lag: int) -> bool:
    """Whether the column tells of a later event, which the empty rows are too young for."""
    empty_for = past[-1].day - past[start].day
    lags = [day.latest - day.day for day in past[:start][-DAYS_COMPARED:] if day.latest]
    lag = timedelta(median(lag.days for lag in lags)) if lags else timedelta(0)
    is_planned = any(day.latest and day.latest > past[-1].day + _PLANNED for day in past[:start])
    lag = max(timedelta(0) if is_planned else lag, timedelta(seen_lag))
    return lag > timedelta(0) and empty_for <= 2 * lag


def _is_sudden(past: list[Day], start: int) -> bool:
    """Whether neither chance, nor the column's usual gaps, nor a slow fading explains it."""
    if sum(day.filled for day in past[:start]) < FEWEST_ROWS:
        return False
    before, after = past[:start][-DAYS_COMPARED:], past[start:]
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
