"""`kenpin trace` of one row beside `dbt build`: 20 models over 5 million rows, on DuckDB.

The project is that of build.py. The traced rows are an order five models from its source, one
customer's total, and a region's total, which has a quarter of all rows behind it. Each command is
timed as a whole process. The goal is a ratio below 1.
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import duckdb
from build import MODELS, REGIONS, write_project
from measure import DBT, KENPIN, compare, measure, print_table


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--staging", choices=("table", "view"), default="table")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_project(folder, arguments.rows, arguments.staging, MODELS)
        with duckdb.connect(folder / "bench.duckdb") as database:
            for region in REGIONS:
                database.execute(
                    f"create or replace table raw.{region} as select *,"
                    f" '{region}/' || ordered_on || '.csv' as _kenpin_file,"
                    f" order_id::bigint + 2 as _kenpin_line from raw.{region}"
                )
        measure([DBT, "build"], folder)
        with duckdb.connect(folder / "bench.duckdb") as database:
            ((order,),) = database.sql("select min(order_id) from top_customer_orders").fetchall()
        traces = {
            "an order": [
                "top_customer_orders",
                "--where",
                f"order_id = {order} and region = 'east'",
            ],
            "a customer's total": ["customer_sales", "--where", "customer_id = 7"],
            "a region's total": ["region_sales", "--where", "region = 'east'"],
            "--sum": ["daily_sales", "--sum", "amount"],
        }
        runs = {"dbt build": partial(measure, [DBT, "build"], folder)} | {
            f"kenpin trace, {name}": partial(measure, [KENPIN, "trace", *flags], folder)
            for name, flags in traces.items()
        }
        title = (
            f"{len(MODELS)} models over {arguments.rows:,} rows, staging as {arguments.staging}s"
        )
        print_table(title, compare(runs, arguments.repeats), "dbt build")


if __name__ == "__main__":
    main()
