"""One more file in an inbox of 3,000 that are loaded, with `mode: by_file` into DuckDB.

The baseline is the same file in an inbox of one. The goal is that no other file is opened.
"""

import argparse
import itertools
import subprocess
import sys
import tempfile
from pathlib import Path

from measure import KENPIN, Measurement, compare, measure, print_table

BASELINE = "an inbox of one"
ARGUMENTS = ["run", "in", "--to", "w.duckdb:t", "--mode", "by_file"]
WATCHED = """
import atexit, runpy, sys
opened = set()
sys.addaudithook(lambda event, facts: event == "open" and opened.add(str(facts[0])))
atexit.register(lambda: print(sum(name.endswith(".csv") for name in opened)))
runpy.run_module("kenpin", run_name="__main__")
"""
days = itertools.count()


def deliver(folder: Path) -> None:
    day = next(days)
    (folder / "in").mkdir(parents=True, exist_ok=True)
    rows = "".join(f"{day},{slip},{slip * 110}\n" for slip in range(100))
    (folder / f"in/sales_{day:05}.csv").write_text(f"day,slip,yen\n{rows}")


def one_more(folder: Path) -> Measurement:
    deliver(folder)
    return measure([KENPIN, *ARGUMENTS], folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=3000)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        small, large = Path(name, "small"), Path(name, "large")
        for _ in range(arguments.files - 1):
            deliver(large)
        one_more(small)
        first = one_more(large)
        runs = {
            BASELINE: lambda: one_more(small),
            f"an inbox of {arguments.files:,}": lambda: one_more(large),
        }
        taken = compare(runs, arguments.repeats) | {"the first load of them all": first}
        print_table("Loading one more file", taken, BASELINE)
        deliver(large)
        output = subprocess.check_output([sys.executable, "-c", WATCHED, *ARGUMENTS], cwd=large)
        print(f"\nData files opened for one more: {int(output.split()[-1])}.")


if __name__ == "__main__":
    main()
