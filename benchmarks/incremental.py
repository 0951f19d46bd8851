"""`kenpin build` beside `dbt build`: 10,000 rows into an incremental table of 20 million.

The model merges on a key that has a `unique` test, and half of each night's rows replace earlier
ones. kenpin tests the merged rows before it publishes them; dbt tests them afterwards. Each command
is timed as a whole process, on DuckDB and on a PostgreSQL that this script starts on loopback. The
goal is a ratio of at most 1.5.
"""

import argparse
import json
import sys
import tempfile
from functools import partial
from itertools import count
from pathlib import Path

from measure import DBT, KENPIN, Measurement, compare, measure, print_table

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.servers import servers

MODEL = """
{{ config(materialized='incremental', unique_key='id') }}
{% set first = var('first') if is_incremental() else 0 %}
select i as id, i % 1000 as shop, i % 9973 as amount, 'order ' || i % 5000 as label
from generate_series({{ first }}, {{ var('last') }}) as t(i)
"""
TESTS = "models: [{name: orders, columns: [{name: id, data_tests: [unique]}]}]"
NEW_ROWS = 10_000


def run_on(title: str, target: dict[str, object], rows: int, repeats: int) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "models").mkdir()
        (folder / "dbt_project.yml").write_text("{name: bench, profile: bench}")
        profile = {"bench": {"target": "dev", "outputs": {"dev": target}}}
        (folder / "profiles.yml").write_text(json.dumps(profile))
        (folder / "models/orders.sql").write_text(MODEL)
        (folder / "models/tests.yml").write_text(TESTS)
        ends = count(rows, NEW_ROWS // 2)

        def night(program: str) -> Measurement:
            last = next(ends)
            span = {"first": last - NEW_ROWS + 1, "last": last}
            return measure([program, "build", "--vars", json.dumps(span)], folder)

        # The first makes the table, and the second lets the engine settle after that.
        night(DBT)
        night(DBT)
        runs = {"dbt build": partial(night, DBT), "kenpin build": partial(night, KENPIN)}
        print_table(f"{title}, {rows:,} rows", compare(runs, repeats), "dbt build")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=20_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    offline = {"config_options": {"autoinstall_known_extensions": False}}
    embedded = {"type": "duckdb", "path": "bench.duckdb", **offline}
    run_on("DuckDB", embedded, arguments.rows, arguments.repeats)
    with servers.postgres(durable=True) as port:
        server = {"type": "postgres", "host": servers.HOST, "port": port, "dbname": "postgres"}
        server |= {"user": servers.USER, "password": servers.PASSWORD, "schema": "public"}
        run_on("PostgreSQL", server, arguments.rows, arguments.repeats)


if __name__ == "__main__":
    main()
