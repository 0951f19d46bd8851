"""A table's observations, laid out one a day."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from itertools import pairwise
from typing import NamedTuple

from kenpin.checks.history.records import Observation

WEEK = 7
_DAYS_KEPT = 8 * WEEK
_DAY = timedelta(days=1)


class Seen(NamedTuple):
    at: datetime
    table: Observation


# By how many days ago; 0 is this run.
Daily = dict[int, Observation]


def by_day(seen: Sequence[Seen]) -> Daily:
    """Take the run nearest to this time of day on each earlier day. The last entry is this run."""
    now, nearest = seen[-1], dict[int, tuple[float, Observation]]()
    for at, table in seen[:-1]:
        age = (now.at - at) / _DAY
        days, distance = round(age), abs(age - round(age))
        if 0 < days <= _DAYS_KEPT and distance <= nearest.get(days, (1,))[0]:
            nearest[days] = distance, table
    return {0: now.table, **{days: table for days, (_, table) in sorted(nearest.items())}}


def by_delivery(seen: Sequence[Seen]) -> Daily:
    """For a backfill, which runs many days' data within hours: date each change by its rows."""
    changes = [seen[0].table, *(new.table for old, new in pairwise(seen) if new.table != old.table)]
    dates = [table.newest for table in changes if table.newest]
    if len(dates) == len(changes) and all(old < new for old, new in pairwise(dates)):
        ages = [(dates[-1] - day).days for day in dates]
    else:
        ages = list(reversed(range(len(changes))))
    return {
        age: table
        for age, table in zip(ages[::-1], changes[::-1], strict=True)
        if age <= _DAYS_KEPT
    }
