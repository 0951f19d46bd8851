"""Tells a fault from a table's usual ups and downs, by its history alone."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from statistics import median
from typing import NamedTuple

from kenpin.checks.history.forecast import Forecast
from kenpin.checks.history.records import Observation
from kenpin.checks.history.series import WEEK, Daily, Seen, by_day, by_delivery
from kenpin.results.kinds import FindingKind

_DEVIATIONS = 3.5
# Smaller changes are not worth a warning, however steady the table has been.
_LEAST_RATIO = 1.25
_LEAST_SHARE = 0.05
# Added before taking logarithms, so that a handful of rows more or fewer is no change.
_FEW_ROWS = 5


class Change(NamedTuple):
    kind: FindingKind
    text: str
    column: str | None = None


def find_changes(seen: Sequence[Seen], is_source: bool) -> list[Change]:
    """Judge the last observation by those before it."""
    changes = list(_columns_changed(seen)) if is_source else []
    if not seen[-1].table.is_counted:
        return changes
    seen = [each for each in seen if each.table.is_counted]
    daily = by_day(seen)
    if is_source and (stale := _staleness(daily)):
        return [*changes, stale]
    if is_source and len(daily) <= WEEK:
        daily = by_delivery(seen)
    if len(daily) > WEEK:
        changes += [*_volume(daily), *_null_shifts(daily)]
    return changes


def _columns_changed(seen: Sequence[Seen]) -> Iterator[Change]:
    if len(seen) < 2:
        return
    old, new = seen[-2].table.types, seen[-1].table.types
    differences = [
        *(f"{name} is gone" for name in old if name not in new),
        *(f"{name} is new" for name in new if name not in old),
        *(
            f"{name} was {old[name]} and is {new[name]}"
            for name in new
            if old.get(name, new[name]) != new[name]
        ),
    ]
    if differences:
        yield Change("columns_changed", f"Its columns changed: {'; '.join(differences)}.")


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
    newest = daily[0].newest
    since = f"Its newest row is of {newest}, and nothing" if newest else "Nothing"
    return Change(
        "stale",
        f"{since} new has come for {waited} day{'s' * (waited > 1)}, where something was due.",
    )


def _additions(daily: Daily) -> dict[int, int] | None:
    """Return the rows added on each earlier day, if this is a table that accumulates."""
    added = {
        age: daily[age].rows - daily[age + 1].rows for age in daily if age and age + 1 in daily
    }
    grew, shrank = (sum(sign * rows > 0 for rows in added.values()) for sign in (1, -1))
    return added if added and grew >= 0.6 * len(added) and shrank <= 0.1 * len(added) else None


def _scaled(rows: float) -> float:
    return math.log(max(rows, 0) + _FEW_ROWS)


def _is_usual(rows: float, expected: Sequence[float], forecast: Forecast) -> bool:
    """Allow for the table's own noise, and for the chance in any small count."""
    low, high = min(expected), max(expected)
    nearest = min(max(rows, low), high)
    chance = _DEVIATIONS / math.sqrt(nearest + _FEW_ROWS)
    margin = max(forecast.margin(_DEVIATIONS), math.log(_LEAST_RATIO), chance)
    return abs(_scaled(rows) - _scaled(nearest)) <= margin


def _volume(daily: Daily) -> Iterator[Change]:
    rows, added = daily[0].rows, _additions(daily)
    past = added or {age: table.rows for age, table in daily.items() if age}
    forecast = Forecast.fit({age: _scaled(figure) for age, figure in past.items()})

    def expected(age: int) -> list[float]:
        return [max(0, math.exp(figure) - _FEW_ROWS) for figure in forecast.expected(age)]

    if added is None:
        usual = expected(0)
        if not _is_usual(rows, usual, forecast) or (not rows and min(past.values())):
            verb = "fell" if rows < usual[0] else "jumped"
            yield Change(
                "volume", f"It {verb} to {rows:,} rows, where about {usual[0]:,.0f} were expected."
            )
        return

    def due_since(age: int) -> list[float]:
        days = [expected(day) for day in range(age)]
        return [sum(each[0] for each in days), sum(map(min, days)), sum(map(max, days))]

    last, *earlier = sorted(age for age in daily if age)
    gained, due = rows - daily[last].rows, due_since(last)
    if gained >= -0.01 * rows and _is_usual(gained, due, forecast):
        return
    # After a fault, a correction brings the total back to where it should be.
    for age in (age for age in earlier if age <= WEEK + last):
        off_before = daily[last].rows - daily[age].rows - (due_since(age)[0] - due[0])
        if abs(gained - due[0] + off_before) < 0.3 * abs(gained - due[0]):
            return
    change = f"gained {gained:,}" if gained >= 0 else f"lost {-gained:,}"
    yield Change("volume", f"It {change} rows, where about {due[0]:,.0f} more were expected.")


def _null_shifts(daily: Daily) -> Iterator[Change]:
    accumulates = _additions(daily) is not None
    for column in daily[0].nulls:
        counts = _null_counts(daily, column, accumulates)
        if 0 not in counts or len(counts) <= WEEK:
            continue
        nulls, rows = counts.pop(0)
        forecast = Forecast.fit({age: n / total for age, (n, total) in counts.items()})
        share, usual = nulls / rows, [*forecast.expected(), median(forecast.past.values())]
        nearest = min(max(share, min(usual)), max(usual))
        # One more NULL and one more value keep a small table's margin from being zero.
        odds = (min(max(nearest, 0), 1) * rows + 1) / (rows + 2)
        chance = (_DEVIATIONS + 1) * math.sqrt(odds * (1 - odds) / rows)
        # A negative share means that earlier NULLs were filled in.
        if share >= 0 and abs(share - nearest) > max(
            forecast.margin(_DEVIATIONS + 1), _LEAST_SHARE, chance
        ):
            which = "new rows" if accumulates else "rows"
            found, typical = min(share, 1), max(usual[-1], 0)
            text = f"{found:.0%} of the {which} are NULL, where {typical:.0%} is usual."
            yield Change("null_shift", text, column)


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
