"""Recall and false alarms of the history checks, on seeded simulated sources.

Each table gets 200 to 200,000 rows a day, with a weekly rhythm, growth and 2 to 10% noise; half of
them accumulate their rows, and 2% of the nights have no run. One fault is planted on a weekday from
the fourth week on, and counts as caught only on that night. Any finding on another night is a false
alarm. The aim is 95% caught, with under one false alarm in 100. The simulation has no holidays or
seasons, so real tables will warn more often.
"""

import argparse
import math
import random
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from kenpin.checks.history.changes import examine
from kenpin.checks.history.records import Observation
from kenpin.checks.history.series import Seen

DAYS = 70
START = datetime(2025, 1, 6, 3, tzinfo=UTC)
# Each fault, and the findings that count as catching it.
FAULTS = {
    "30-50% of the rows arrive": {"volume"},
    "the rows arrive 2-3 times": {"volume"},
    "nothing arrives": {"stale", "volume"},
    "20-100% of a column's values go NULL": {"null_shift"},
    "a column goes missing": {"columns_changed"},
}


@dataclass
class Score:
    planted: Counter[str] = field(default_factory=Counter)
    caught: Counter[str] = field(default_factory=Counter)
    clean_runs: int = 0
    false_alarms: int = 0


def simulate(rng: random.Random, fault: str, fault_day: int) -> Iterator[Seen]:
    size, growth, noise = (
        10 ** rng.uniform(2.3, 5.3),
        rng.uniform(-0.003, 0.01),
        rng.uniform(0.02, 0.1),
    )
    weekend = rng.choice([1, 1, 0.6, 0.2, 1.5, 0])
    rhythm = [rng.uniform(0.9, 1.1) * (weekend if day > 4 else 1) for day in range(7)]
    shares = {
        f"c{n}": rng.choice([0, 0, rng.uniform(0, 0.05), rng.uniform(0.05, 0.5)]) for n in range(6)
    }
    accumulates, has_date = rng.random() < 0.5, rng.random() < 0.7
    table = Observation(rows=0, types=dict.fromkeys(shares, "text"), nulls=dict.fromkeys(shares, 0))
    for day in range(DAYS):
        today = fault if day == fault_day else ""
        mean = size * rhythm[day % 7] * math.exp(growth * day + rng.gauss(0, noise))
        mean *= (
            rng.uniform(0.3, 0.5)
            if "30-50%" in today
            else rng.uniform(2, 3)
            if "times" in today
            else 1
        )
        rows = 0 if "nothing" in today else max(0, round(rng.gauss(mean, math.sqrt(mean))))
        at = START + timedelta(days=day, minutes=rng.uniform(-40, 40))
        if rows:
            nulls = {}
            for name, usual in shares.items():
                share = usual * math.exp(rng.gauss(0, 0.03))
                if name == "c0" and "NULL" in today:
                    share += (1 - share) * rng.uniform(0.2, 1)
                count = round(rng.gauss(rows * share, math.sqrt(rows * share * (1 - share))))
                nulls[name] = min(max(count, 0), rows) + accumulates * table.nulls.get(name, 0)
            gone = {"c5"} if "missing" in fault and day >= fault_day else set()
            table = Observation(
                rows=rows + accumulates * table.rows,
                types={name: "text" for name in shares if name not in gone},
                nulls={name: count for name, count in nulls.items() if name not in gone},
                newest=at.date() if has_date else None,
            )
        # Now and then a night's run does not happen.
        if today or rng.random() > 0.02:
            yield Seen(at, table)


def score(tables: int, seed: int) -> Score:
    rng, result = random.Random(seed), Score()
    for _ in range(tables):
        fault = rng.choice(list(FAULTS))
        # On a weekday, when every table has a delivery, from the fourth week on.
        fault_day = 7 * rng.randrange(3, DAYS // 7) + rng.randrange(5)
        seen = list(simulate(rng, fault, fault_day))
        for end in range(1, len(seen) + 1):
            kinds = {change.kind for change in examine("t", seen[:end], is_source=True)[0]}
            if round((seen[end - 1].at - START) / timedelta(days=1)) == fault_day:
                result.planted[fault] += 1
                result.caught[fault] += bool(kinds & FAULTS[fault])
            else:
                result.clean_runs += 1
                result.false_alarms += bool(kinds)
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=2)
    arguments = parser.parse_args()
    result = score(arguments.tables, arguments.seed)
    print(f"\n{arguments.tables:,} simulated tables over {DAYS} nights, seed {arguments.seed}\n")
    print("| Planted fault | Caught that night |\n|---|--:|")
    for fault in FAULTS:
        print(f"| {fault} | {result.caught[fault]} of {result.planted[fault]} |")
    print(f"| All | {result.caught.total() / result.planted.total():.1%} |")
    rate = 100 * result.false_alarms / result.clean_runs
    print(
        f"\nFalse alarms: {rate:.2f} in 100, over {result.clean_runs:,} table-runs with no fault."
    )


if __name__ == "__main__":
    main()
