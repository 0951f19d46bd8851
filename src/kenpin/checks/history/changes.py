"""Tells a fault from a table's usual ups and downs, by its history alone."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from statistics import median
from typing import NamedTuple

from kenpin.checks.history.forecast import Forecast
from kenpin.checks.history.records import Observation
from kenpin.checks.history.series import WEEK, Daily, Seen, by_day, by_delivery
from kenpin.language import tr, tr_plural
from kenpin.results.history import Point, Trend
from kenpin.results.kinds import FindingKind

_DEVIATIONS = 3.5
# Smaller changes are not worth a warning, however steady the table has been.
_LEAST_RATIO = 1.25
_LEAST_SHARE = 0.05
# Added before taking logarithms, so that a handful of rows more or fewer is no change.
_FEW_ROWS = 5
_RUNS_DRAWN = 30
# Of one table, besides those with a finding.
_SHARES_DRAWN = 3


class Change(NamedTuple):
    kind: FindingKind
    text: str
    column: str | None = None
    # The change with no words, by which alerts know it in any language.
    expression: str | None = None


class _Figures(NamedTuple):
    """The rows, or one column's NULL share, by age; and what is usual for this run."""

    column: str | None
    values: Mapping[int, float]
    of_new_rows: bool = False
    expected: tuple[float, float] | None = None
    change: Change | None = None


def examine(model: str, seen: Sequence[Seen], is_source: bool) -> tuple[list[Change], list[Trend]]:
    """Judge the last observation by those before it, and return the figures that were judged."""
    changes = list(_columns_changed(seen)) if is_source else []
    if not seen[-1].table.is_counted:
        return changes, []
    seen = [each for each in seen if each.table.is_counted]
    daily = by_day(seen)
    stale = _staleness(daily) if is_source else None
    if is_source and not stale and len(daily) <= WEEK:
        daily = by_delivery(seen)
    if stale or len(daily) <= WEEK:
        daily = daily if stale else dict(enumerate(each.table for each in seen[::-1][:_RUNS_DRAWN]))
        figures = list(_unjudged(daily, stale))
    else:
        figures = [_volume(daily), *_null_shifts(daily)]
    changes += [each.change for each in figures if each.change]
    days = {id(table): at.astimezone().date().isoformat() for at, table in seen}
    trends = [
        Trend(
            model,
            column,
            [Point(age, days[id(daily[age])], values[age]) for age in sorted(values, reverse=True)],
            of_new_rows,
            expected,
        )
        for column, values, of_new_rows, expected, _ in _worth_drawing(figures)
    ]
    return changes, trends


def _unjudged(daily: Daily, change: Change | None) -> Iterator[_Figures]:
    yield _Figures(None, {age: table.rows for age, table in daily.items()}, change=change)
    for column in daily[0].nulls:
        if 0 in (counts := _null_counts(daily, column, accumulates=False)):
            yield _Figures(column, {age: nulls / rows for age, (nulls, rows) in counts.items()})


def _worth_drawing(figures: Sequence[_Figures]) -> list[_Figures]:
    """Return the rows, each share with a finding, and the other shares that moved most."""

    def movement(share: _Figures) -> float:
        return max(share.values.values()) - min(share.values.values())

    rows, *shares = figures
    if len(rows.values) < 2:
        return []
    quiet = sorted((s for s in shares if not s.change and movement(s)), key=movement, reverse=True)
    return [rows, *(share for share in shares if share.change), *quiet[:_SHARES_DRAWN]]


def _columns_changed(seen: Sequence[Seen]) -> Iterator[Change]:
    if len(seen) < 2:
        return
    old, new = seen[-2].table.types, seen[-1].table.types
    differences = [
        *(tr("{column} is gone", column=name) for name in old if name not in new),
        *(tr("{column} is new", column=name) for name in new if name not in old),
        *(
            tr("{column} was {old} and is {new}", column=name, old=old[name], new=new[name])
            for name in new
            if old.get(name, new[name]) != new[name]
        ),
    ]
    if differences:
        text = tr("Its columns changed: {changes}.", changes="; ".join(differences))
        signed = [f"-{name} {old[name]}" for name in old if new.get(name) != old[name]]
        signed += [f"+{name} {new[name]}" for name in new if old.get(name) != new[name]]
        yield Change("columns_changed", text, expression=", ".join(signed))


def _staleness(daily: Daily) -> Change | None:
    def state(table: Observation) -> object:
        return table.newest or (table.rows, table.nulls)

    ages = sorted(daily)
    changed = [new for new, old in pairwise(ages) if state(daily[new]) != state(daily[old])]
    if len(changed) < 4 or changed[0] == 0:
        return None
    waited, usual = changed[0], max(older - newer for newer, older in pairwise(changed))
    # A feed that rests at weekends is late on the first weekday that it misses.
    missed = any(
        len(weeks := [age for age in ages[:-1] if age > waited and age % WEEK == day % WEEK]) >= 2
        and sum(age in changed for age in weeks) >= 0.75 * len(weeks)
        for day in range(min(waited, WEEK))
    )
    is_rhythmic = len(changed) * 2 > len(ages) - waited or len({age % WEEK for age in changed}) == 1
    if not ((missed and is_rhythmic) or waited >= 2 * usual):
        return None
    if newest := daily[0].newest:
        text = tr_plural(
            "Its newest row is of {day}, and nothing new has come for {count} day, "
            "where something was due.",
            "Its newest row is of {day}, and nothing new has come for {count} days, "
            "where something was due.",
            waited,
            day=newest,
        )
    else:
        text = tr_plural(
            "Nothing new has come for {count} day, where something was due.",
            "Nothing new has come for {count} days, where something was due.",
            waited,
        )
    return Change("stale", text)


def _additions(daily: Daily) -> dict[int, int] | None:
    """Return the rows added on each earlier day, if this is a table that accumulates."""
    added = {
        age: daily[age].rows - daily[age + 1].rows for age in daily if age and age + 1 in daily
    }
    grew, shrank = (sum(sign * rows > 0 for rows in added.values()) for sign in (1, -1))
    return added if added and grew >= 0.6 * len(added) and shrank <= 0.1 * len(added) else None


def _scaled(rows: float) -> float:
    return math.log(max(rows, 0) + _FEW_ROWS)


def _usual_rows(expected: Sequence[float], forecast: Forecast) -> tuple[float, float]:
    """Allow for the table's own noise, and for the chance in any small count."""

    def limit(rows: float, direction: int) -> float:
        chance = _DEVIATIONS / math.sqrt(rows + _FEW_ROWS)
        margin = max(forecast.margin(_DEVIATIONS), math.log(_LEAST_RATIO), chance)
        return max(0, math.exp(_scaled(rows) + direction * margin) - _FEW_ROWS)

    return limit(min(expected), -1), limit(max(expected), 1)


def _fit(past: Mapping[int, int]) -> Forecast:
    return Forecast.fit({age: _scaled(rows) for age, rows in past.items()})


def _expected_rows(forecast: Forecast, age: int) -> list[float]:
    return [max(0, math.exp(figure) - _FEW_ROWS) for figure in forecast.expected(age)]


def _volume(daily: Daily) -> _Figures:
    if added := _additions(daily):
        return _growth(daily, added)
    rows, past = daily[0].rows, {age: table.rows for age, table in daily.items() if age}
    forecast = _fit(past)
    usual = _expected_rows(forecast, 0)
    low, high = _usual_rows(usual, forecast)
    # A table that has never been empty is not expected to be, however small it is.
    low = max(low, min(1, *past.values()))
    figures = _Figures(None, {0: rows, **past}, expected=(low, high))
    if low <= rows <= high:
        return figures
    text = (
        tr(
            "It fell to {rows:,} rows, where about {usual:,.0f} were expected.",
            rows=rows,
            usual=usual[0],
        )
        if rows < low
        else tr(
            "It jumped to {rows:,} rows, where about {usual:,.0f} were expected.",
            rows=rows,
            usual=usual[0],
        )
    )
    return figures._replace(change=Change("volume", text))


def _growth(daily: Daily, added: Mapping[int, int]) -> _Figures:
    rows, forecast = daily[0].rows, _fit(added)

    def due_since(age: int) -> list[float]:
        days = [_expected_rows(forecast, day) for day in range(age)]
        return [sum(each[0] for each in days), sum(map(min, days)), sum(map(max, days))]

    last, *earlier = sorted(age for age in daily if age)
    gained, due = rows - daily[last].rows, due_since(last)
    low, high = _usual_rows(due, forecast)
    figures = _Figures(None, {0: gained, **added}, of_new_rows=True, expected=(low, high))
    if gained >= -0.01 * rows and low <= max(gained, 0) <= high:
        return figures
    # After a fault, a correction brings the total back to where it should be.
    for age in (age for age in earlier if age <= WEEK + last):
        off_before = daily[last].rows - daily[age].rows - (due_since(age)[0] - due[0])
        if abs(gained - due[0] + off_before) < 0.3 * abs(gained - due[0]):
            return figures
    text = (
        tr(
            "It gained {rows:,} rows, where about {due:,.0f} more were expected.",
            rows=gained,
            due=due[0],
        )
        if gained >= 0
        else tr(
            "It lost {rows:,} rows, where about {due:,.0f} more were expected.",
            rows=-gained,
            due=due[0],
        )
    )
    return figures._replace(change=Change("volume", text))


def _null_shifts(daily: Daily) -> Iterator[_Figures]:
    accumulates = _additions(daily) is not None
    for column in daily[0].nulls:
        counts = _null_counts(daily, column, accumulates)
        if 0 not in counts or len(counts) <= WEEK:
            continue
        shares = {age: nulls / rows for age, (nulls, rows) in counts.items()}
        forecast = Forecast.fit({age: share for age, share in shares.items() if age})
        typical = median(forecast.past.values())
        low, high = _usual_shares([*forecast.expected(), typical], forecast, counts[0][1])
        change = None
        # A negative share means that earlier NULLs were filled in.
        if shares[0] >= 0 and not low <= shares[0] <= high:
            text = _null_shift_text(_share(shares[0]), _share(typical), accumulates)
            change = Change("null_shift", text, column)
        drawn = {age: round(_share(share), 4) for age, share in shares.items()}
        yield _Figures(column, drawn, accumulates, (_share(low), _share(high)), change)


def _usual_shares(expected: Sequence[float], forecast: Forecast, rows: int) -> tuple[float, float]:
    def margin(share: float) -> float:
        # One more NULL and one more value keep a small table's margin from being zero.
        odds = (_share(share) * rows + 1) / (rows + 2)
        chance = (_DEVIATIONS + 1) * math.sqrt(odds * (1 - odds) / rows)
        return max(forecast.margin(_DEVIATIONS + 1), _LEAST_SHARE, chance)

    low, high = min(expected), max(expected)
    return low - margin(low), high + margin(high)


def _share(figure: float) -> float:
    return min(max(figure, 0), 1)


def _null_shift_text(found: float, usual: float, of_new_rows: bool) -> str:
    if of_new_rows:
        return tr(
            "{found:.0%} of the new rows are NULL, where {usual:.0%} is usual.",
            found=found,
            usual=usual,
        )
    return tr(
        "{found:.0%} of the rows are NULL, where {usual:.0%} is usual.", found=found, usual=usual
    )


def _null_counts(daily: Daily, column: str, accumulates: bool) -> dict[int, tuple[int, int]]:
    """Return each day's NULLs and rows; only the new ones, where old rows would drown them."""
    counts = {
        age: (table.nulls[column], table.rows)
        for age, table in daily.items()
        if column in table.nulls
    }
    if accumulates:
        counts = {
            new: (counts[new][0] - counts[old][0], counts[new][1] - counts[old][1])
            for new, old in pairwise(sorted(counts))
        }
    return {age: count for age, count in counts.items() if count[1] > 0}
