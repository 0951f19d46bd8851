from datetime import UTC, datetime, timedelta

import pytest

from benchmarks.history import score
from kenpin.checks.history.changes import examine
from kenpin.checks.history.records import Observation
from kenpin.checks.history.series import Seen

MONDAY = datetime(2025, 1, 6, 3, tzinfo=UTC)
WEEK = [1000, 1040, 980, 1010, 990, 300, 280]


def kinds(rows, nulls=None, step=timedelta(days=1), is_source=True):
    seen = [
        Seen(
            MONDAY + step * run,
            Observation(rows=count, types={"a": "text"}, nulls={"a": (nulls or {}).get(run, 0)}),
        )
        for run, count in enumerate(rows)
    ]
    return [change.kind for change in examine("t", seen, is_source)[0]]


def running_total(days):
    return [100_000 + sum(days[: day + 1]) for day in range(len(days))]


@pytest.mark.parametrize("shape", [list, running_total], ids=["replaced", "accumulating"])
def test_a_saturday_may_be_quiet_but_a_monday_may_not(shape):
    assert kinds(shape(WEEK * 4 + WEEK[:6])) == []
    assert kinds(shape([*WEEK * 4, 300])) == ["volume"]
    assert kinds(shape([*WEEK * 4, 2500])) == ["volume"]


def test_growth_is_allowed_for():
    assert kinds([round(1000 * 1.05**day) for day in range(40)]) == []


def test_catching_up_after_a_short_day_is_no_second_fault():
    assert kinds(running_total([*WEEK * 4, 300, 1740])) == []


def test_a_new_level_becomes_normal():
    doubled = [2 * rows for rows in WEEK]

    assert kinds(WEEK * 5 + doubled[:1]) == ["volume"]
    assert kinds(WEEK * 5 + doubled + doubled[:1]) == []


def test_one_days_nulls_show_in_a_large_table():
    assert kinds(running_total([*WEEK * 4, 1000]), nulls={28: 400}) == ["null_shift"]


def test_a_source_that_rests_at_weekends_is_stale_on_monday():
    week = [1000, 1040, 980, 1010, 990, 990, 990]

    assert kinds(week * 4) == []
    assert kinds([*week * 4, 990]) == ["stale"]


def test_a_table_that_never_changes_is_not_stale_but_may_not_empty():
    assert kinds([47] * 30) == []
    assert kinds([47] * 30 + [0]) == ["volume"]


def test_hourly_runs_compare_like_hours():
    hours = running_total([100 if 9 <= hour % 24 < 18 else 5 for hour in range(24 * 12 + 10)])

    assert kinds(hours, step=timedelta(hours=1)) == []


def test_a_backfill_counts_deliveries_but_rebuilds_of_a_model_are_no_days():
    rows = [*WEEK * 4, 300]

    assert kinds(rows, step=timedelta(minutes=1)) == ["volume"]
    assert kinds(rows, step=timedelta(minutes=1), is_source=False) == []


def test_seeded_histories_meet_the_aim():
    result = score(tables=100, seed=3)

    assert result.caught.total() >= 0.95 * result.planted.total()
    assert result.false_alarms < 0.01 * result.clean_runs
