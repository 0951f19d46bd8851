"""A project with one branch for each kind of node. On a bad night, each gets a negative amount."""

from tests.fixtures.projects import checks_yaml, sources_yaml

POSITIVE = """{% test positive(model, column_name) %}
select * from {{ model }} where amount < 0
{% endtest %}"""
ROW = "select {{ var('night') }} as id, {{ var('amount') }} as amount"
TESTED = {"amount": ["positive"]}


def model(materialized, sql, **config):
    settings = "".join(f", {name}={value!r}" for name, value in config.items())
    return f"{{{{ config(materialized='{materialized}'{settings}) }}}}\n{sql}"


def write_project(folder, engine_name, schema, without=()):
    sources = sources_yaml(
        tested={"path": "tested.csv"},
        appended={"path": "inbox/*.csv", "mode": "append", "incremental": True},
    )
    sources["sources"][0]["schema"] = schema
    sources["sources"][0]["tables"][0]["columns"] = [{"name": "amount", "data_tests": ["positive"]}]
    keyed = {} if engine_name == "spark" else {"unique_key": "id"}
    by_day = {
        "postgres": {"unique_key": "id"},
        "bigquery": {"partition_by": {"field": "at_time", "data_type": "timestamp"}},
        "spark": {"partition_by": ["at_time"]},
    }
    day = "cast('2024-01-0{{ var('night') }} 00:00:00' as timestamp) as at_time"
    models = {
        "staged": model("view", "select id, amount from {{ source('raw', 'appended') }}"),
        "mart": model("table", "select staged.id, staged.amount from {{ ref('staged') }}"),
        "plain": model("table", ROW),
        "over_plain": model("view", "select * from {{ ref('plain') }}"),
        "beneath": model("table", ROW),
        "over_beneath": model("view", "select * from {{ ref('beneath') }}"),
        "merged": model("incremental", ROW, **keyed),
        "batched": model(
            "incremental",
            f"{ROW}, {day}",
            incremental_strategy="microbatch",
            event_time="at_time",
            batch_size="day",
            begin="2024-01-01",
            **by_day.get(engine_name, {}),
        ),
        "orders": model("table", ROW),
        "products": model("table", "select {{ var('night') }} as id, {{ var('night') }} as amount"),
        "free": model("table", "select {{ var('night') }} as id, 0 as amount"),
        "exported": model("external", ROW, location="exported.parquet"),
    }
    tests = dict.fromkeys(("staged", "plain", "over_beneath", "merged", "batched"), TESTED)
    known = {"relationships": {"to": "ref('products')", "field": "amount"}}
    tests |= {"exported": TESTED, "orders": {"amount": [known]}}
    described = checks_yaml(**{name: one for name, one in tests.items() if name not in without})
    described |= {"seeds": checks_yaml(seeded=TESTED)["models"]}
    files = {f"models/{name}.sql": sql for name, sql in models.items() if name not in without}
    if "history" not in without:
        described |= {"snapshots": checks_yaml(history=TESTED)["models"]}
        files["snapshots/history.sql"] = (
            "{% snapshot history %}{{ config(unique_key='id', strategy='check', "
            f"check_cols=['amount'], target_schema='{schema}') }}}}"
            "select 1 as id, {{ var('amount') }} as amount{% endsnapshot %}"
        )
    yaml = {"models/sources.yml": sources, "models/tests.yml": described}
    return folder.write({**files, **yaml, "macros/positive.sql": POSITIVE})


def deliver(folder, night, amount, batches=True):
    """Write the night's files, and return the flags of its build."""
    row = f"id,amount\n{night},{amount}\n"
    folder.write({"tested.csv": row, "seeds/seeded.csv": row, f"inbox/{night}.csv": row})
    times = [f"--event-time-start=2024-01-0{night}", f"--event-time-end=2024-01-0{night + 1}"]
    return [folder.flag, f"--vars={{night: {night}, amount: {amount}}}", *times * batches]


def tables_of(engine):
    """Return the names of the tables and views in the engine's schema."""
    if engine.name == "spark":
        listed = engine.warehouse.query(f"show tables in {engine.schema}").to_pylist()
        return [each["tableName"] for each in listed if not each["isTemporary"]]
    place = f"information_schema.tables where table_schema = '{engine.schema}'"
    if engine.name == "bigquery":
        place = f"{engine.schema}.INFORMATION_SCHEMA.TABLES"
    return engine.warehouse.query(f"select table_name from {place}")[0].to_pylist()
