"""`kenpin build` beside `dbt build`, on DuckDB. Each command is timed as a whole process.

By default, 20 models over 5 million rows: five casts in each of four staging models, built as
tables or (`--staging view`) as views, and joins to products and customers. With `--small`, 200
models of 1,000 rows, each with a cast, a join, a date and a test. The limit is a ratio of 1.3, and
the goal 1.05. dbt has four threads, and no SQL has changed since the last build.
"""

import argparse
import tempfile
from pathlib import Path

import duckdb
from measure import DBT, KENPIN, compare, measure, print_table

REGIONS = ("north", "south", "east", "west")
RAW_ROWS = """
    select
        i::varchar as order_id,
        (hash(i) % 100000)::varchar as customer_id,
        (date '2023-01-01' + (i * 365 // {rows})::int)::varchar as ordered_on,
        if(i % 50 = 0, '', (1 + hash(i, 1) % 20)::varchar) as quantity,
        ((hash(i, 2) % 1000000)::decimal(12, 0) * 0.01)::varchar as price,
        'product ' || hash(i, 3) % 2000 as product,
        ['new', 'paid', 'sent', 'returned'][1 + i % 4] as status
    from range({rows}) t(i)
"""
STAGING = """
    select
        try_cast(order_id as bigint) as order_id,
        try_cast(customer_id as integer) as customer_id,
        try_cast(ordered_on as date) as ordered_on,
        try_cast(quantity as integer) as quantity,
        try_cast(price as decimal(12, 2)) as price,
        product,
        status,
        '{region}' as region
    from {{{{ source('raw', '{region}') }}}}
"""
LINES = "{{ ref('order_lines') }}"
GROUPINGS = {
    "daily": "ordered_on",
    "daily_region": "ordered_on, region",
    "daily_status": "ordered_on, status",
    "daily_product": "ordered_on, product",
    "product": "product",
    "product_region": "product, region",
    "customer": "customer_id",
    "customer_status": "customer_id, status",
    "status": "status",
    "region": "region",
}
MODELS = {
    **{f"stg_{region}": STAGING.format(region=region) for region in REGIONS},
    "orders": " union all ".join(f"select * from {{{{ ref('stg_{r}') }}}}" for r in REGIONS),
    "order_lines": "select o.*, quantity * price as amount, p.category, c.segment "
    "from {{ ref('orders') }} o join {{ source('raw', 'products') }} p using (product) "
    "left join {{ source('raw', 'customers') }} c using (customer_id)",
    "returns": f"select * from {LINES} where status = 'returned'",
    "first_orders": f"select * from {LINES} qualify row_number() over "
    "(partition by region, customer_id order by ordered_on, order_id) = 1",
    **{
        f"{name}_sales": f"select {keys}, count(*) as orders, sum(amount) as amount "
        f"from {LINES} group by {keys}"
        for name, keys in GROUPINGS.items()
    },
    "top_customers": "select * from {{ ref('customer_sales') }} order by amount desc limit 100",
    "top_customer_orders": f"select l.* from {LINES} l "
    "join {{ ref('top_customers') }} using (customer_id)",
}


MASTERS = {
    "products": "select 'product ' || i as product, i % 40 as category from range(2000) t(i)",
    "customers": "select i::int as customer_id, i % 7 as segment from range(100000) t(i)",
}
SMALL = """
    select
        try_cast(o.order_id as bigint) as order_id,
        o.ordered_on::date as ordered_on,
        try_cast(o.price as decimal(12, 2)) + {number} as price,
        o.status,
        p.category
    from {{{{ source('raw', '{region}') }}}} as o
    join {{{{ source('raw', 'products') }}}} as p on p.product = o.product
"""


def small_models(count: int) -> dict[str, str]:
    return {f"m{n}": SMALL.format(number=n, region=REGIONS[n % 4]) for n in range(count)}


def write_project(folder: Path, rows: int, staging: str, models: dict[str, str]) -> None:
    (folder / "models").mkdir()
    (folder / "dbt_project.yml").write_text("{name: bench, profile: bench}")
    (folder / "profiles.yml").write_text(
        "bench: {target: dev, outputs: {dev: {type: duckdb, path: bench.duckdb, threads: 4,"
        " config_options: {autoinstall_known_extensions: false}}}}"
    )
    tables = ", ".join(f"{{name: {name}}}" for name in (*REGIONS, *MASTERS))
    (folder / "models/sources.yml").write_text(f"sources: [{{name: raw, tables: [{tables}]}}]")
    for name, sql in models.items():
        materialized = staging if name.startswith("stg_") else "table"
        config = f"{{{{ config(materialized='{materialized}') }}}}\n"
        (folder / f"models/{name}.sql").write_text(config + sql)
    if models is not MODELS:
        column = "{name: order_id, data_tests: [unique]}"
        tested = ", ".join(f"{{name: {name}, columns: [{column}]}}" for name in models)
        (folder / "models/tests.yml").write_text(f"models: [{tested}]")
    with duckdb.connect(folder / "bench.duckdb") as database:
        database.execute("create schema raw")
        selects = dict.fromkeys(REGIONS, RAW_ROWS.format(rows=rows // len(REGIONS))) | MASTERS
        for name, select in selects.items():
            database.execute(f"create table raw.{name} as {select}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--staging", choices=("table", "view"), default="table")
    parser.add_argument("--small", type=int, nargs="?", const=200, metavar="MODELS")
    arguments = parser.parse_args()
    models = small_models(arguments.small) if arguments.small else MODELS
    rows = 4000 if arguments.small else arguments.rows
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_project(folder, rows, arguments.staging, models)
        # Both sides then start as on any later night: parsed, with tables and a history.
        measure([DBT, "build"], folder)
        measure([KENPIN, "build"], folder)
        runs = {
            "dbt build": lambda: measure([DBT, "build"], folder),
            "kenpin build": lambda: measure([KENPIN, "build", "--warn-error"], folder),
        }
        title = f"{len(models)} models over {rows:,} rows, staging as {arguments.staging}s"
        if arguments.small:
            title = f"{len(models)} small models, each with a cast, a join, a date and a test"
        print_table(title, compare(runs, arguments.repeats), "dbt build")


if __name__ == "__main__":
    main()
