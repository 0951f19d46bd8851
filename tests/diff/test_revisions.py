"""kenpin diff --base REF, with real dbt. Each run is slow, so each test asks much of one."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from kenpin.project import Project, ProjectOptions
from tests.fixtures.command import duckdb_rows
from tests.fixtures.projects import by_model, checks_yaml, sources_yaml

TABLE = "{{ config(materialized='table') }} "
ORDERS = "id,shop,amount\n1,a,100\n2,a,250\n3,b,40\n4,b,900\n"
CHAIN = {
    "seeds/raw_orders.csv": ORDERS,
    "models/stg_orders.sql": "select * from {{ ref('raw_orders') }}",
    "models/orders.sql": """
        {{ config(materialized='table', schema='marts') }}
        select
            id,
            shop,
            case when amount >= 200 then amount - 10 else amount end as paid
        from {{ ref('stg_orders') }}""",
    "models/shops.sql": "select shop, sum(paid) as paid from {{ ref('orders') }} group by 1",
    "models/shop_names.sql": "select distinct shop from {{ ref('orders') }}",
    "models/checks.yml": checks_yaml(orders={"id": ["unique"]}),
}
FIXED_SCHEMAS = """
    {% macro generate_schema_name(custom, node) %}
    {{ return(PREFIX ~ (custom or '')) }}{% endmacro %}
"""
OLD_PROJECT = {"config-version": 2, "version": "1.0.0"}
ONE_ORDER = "(select 1 as id, 1 as amount) as one"
EVENTS = """
    {{ config(materialized='incremental', unique_key='id') }}
    select id, amount from {{ ref('stg_orders') }}
    {% if is_incremental() %} where id > (select max(id) from {{ this }}) {% endif %}"""
SNAPSHOT = """
    {% snapshot history %}
    {{ config(target_schema='SCHEMA', unique_key='id', strategy='check', check_cols='all') }}
    select * from {{ ref('stg_orders') }}
    {% endsnapshot %}"""


def build(project):
    assert Project(ProjectOptions(project_dir=project.root)).run("build").success


def diff(kenpin, project, *flags, code=1):
    run = kenpin("diff", project.flag, "--format=json", *flags)
    assert run.code == code, run.output
    return {table["model"]: table for table in run.json.get("tables", [])}, run


def test_a_change_in_the_middle_is_the_one_root_cause(kenpin, repository, scratch):
    export = repository.root / "out" / "shops.parquet"
    repository.write({"out/.keep": ""}).commit(
        {
            **CHAIN,
            "macros/schemas.sql": FIXED_SCHEMAS.replace("PREFIX", "'real_'"),
            "models/export.sql": f"""
                {{{{ config(materialized='external', location='{export}', post_hook=[
                    "copy {{{{ this }}}} to 'out/hook.csv'",
                    "create or replace table main.log as select now()"]) }}}}
                select * from {{{{ ref('shops') }}}}""",
            "models/unrelated.sql": "select 1 as n",
        }
    )
    build(repository)
    repository.edit("models/orders.sql", ">= 200", ">= 300")
    untouched = repository.state()

    tables, run = diff(kenpin, repository, "--base=main")

    assert repository.state() == untouched
    assert not [path for path in scratch.iterdir() if "kenpin" in path.name]
    assert by_model(tables.values()) == {
        **dict.fromkeys(("raw_orders", "stg_orders", "shop_names"), "same"),
        **dict.fromkeys(("orders", "shops", "export"), "different"),
    }
    assert [name for name, table in tables.items() if table["root_cause"]] == ["orders"]
    orders = tables["orders"]
    assert (orders["rows_changed"], orders["columns"]) == (1, ["paid"])
    assert (orders["key"], orders["key_origin"]) == (["id"], "unique test")
    assert orders["samples"] == [
        {"kind": "changed", "key": {"id": "2"}, "before": {"paid": "240"}, "after": {"paid": "250"}}
    ]
    assert "+    case when amount >= 300" in orders["sql_change"]
    assert tables["export"]["inherits_from"] == ["orders"]
    assert "compared 6 of 6" in run.stderr
    assert any("out/hook.csv" in note for note in run.json["notes"])


def test_one_selected_model_still_names_its_cause(kenpin, repository):
    repository.commit(CHAIN).edit("models/orders.sql", ">= 200", ">= 300")

    run = kenpin("diff", repository.flag, "--base=main", "--select=shops")

    assert "different  shops  (inherited from orders)" in run.stdout
    assert re.match(r"Base: main \([0-9a-f]{7}\)", run.stdout)


def test_noise_failures_and_new_models(kenpin, repository):
    stamped = """
        select id, amount, now() as loaded_at, random() * amount as jitter,
            '{{ invocation_id }}' as run_id, '{{ run_started_at }}' as started,
            current_date - amount::int as due, amount / 3 as third
        from {{ source('raw', 'orders') }}"""
    repository.commit(
        {
            "data/orders.csv": ORDERS,
            "models/sources.yml": sources_yaml(orders={"path": "data/orders.csv"}),
            "models/stamped.sql": TABLE + stamped,
            "models/passed_on.sql": """
                with all_of as (select * from {{ ref('stamped') }})
                select id, loaded_at as seen_at, due from all_of""",
            "models/rewritten.sql": "select 1 as id, now() as at_time",
            "models/summed.sql": "select sum(x) as total, max(x) * 3 as thrice "
            "from (values (0.1::double), (0.2), (0.3)) as t(x)",
            "models/broken.sql": TABLE + "select 1 as n",
            "models/after_broken.sql": "select * from {{ ref('broken') }}",
            "models/overdue.sql": "select 1 as id, sum(if(now() > '2020-01-01', n, 0)) as total "
            "from range(3) as t(n)",
            "models/old.sql": "select 1 as n",
        }
    )
    repository.edit("models/rewritten.sql", "now()", "now() + interval 9 hour")
    repository.edit(
        "models/summed.sql", "(0.1::double), (0.2), (0.3)", "(0.3::double), (0.2), (0.1)"
    )
    repository.edit("models/summed.sql", "* 3", "* 3.0000000000001")
    repository.edit("models/overdue.sql", "range(3)", "range(4)")
    repository.edit("models/broken.sql", "select 1", "select missing")
    (repository.root / "models/old.sql").rename(repository.root / "models/new.sql")

    tables, _ = diff(kenpin, repository, "--base=main", "--all")

    assert by_model(tables.values()) == {
        **dict.fromkeys(("stamped", "passed_on"), "same"),
        **dict.fromkeys(("rewritten", "summed", "overdue"), "different"),
        **dict.fromkeys(("broken", "after_broken"), "error"),
        "old": "removed",
        "new": "added",
    }
    assert {one["column"]: one["reason"] for one in tables["stamped"]["not_compared"]} == {
        "loaded_at": "comes from the clock",
        "run_id": "comes from the invocation id",
        "started": "comes from the clock",
        "jitter": "depends on random numbers",
    }
    assert [one["column"] for one in tables["passed_on"]["not_compared"]] == ["seen_at"]
    assert tables["summed"]["columns"] == ["thrice"]
    assert [close["column"] for close in tables["summed"]["tolerated"]] == ["total"]
    assert "missing" in tables["broken"]["error"]
    assert (tables["broken"]["root_cause"], tables["after_broken"]["root_cause"]) == (True, False)
    assert not (repository.root / "shop.duckdb").exists()


@pytest.mark.engines("duckdb", "postgres")
def test_a_change_that_only_an_incremental_run_meets(kenpin, repository, engine):
    engine.close()
    engine.write_profile(repository.root, "shop")
    repository.commit(
        {
            **CHAIN,
            "macros/schemas.sql": FIXED_SCHEMAS.replace("PREFIX ~ (custom or '')", "target.schema"),
            "models/ages.sql": "select id, now() - id * interval '1 day' as x "
            "from {{ ref('stg_orders') }}",
            "models/events.sql": EVENTS,
            "models/idle.sql": EVENTS.replace("{{ ref('stg_orders') }}", ONE_ORDER),
            "snapshots/history.sql": SNAPSHOT.replace("SCHEMA", engine.schema),
        }
    )
    build(repository)
    repository.commit(
        {"seeds/raw_orders.csv": ORDERS + "5,c,1\n6,c,2\n", "models/unbuilt.sql": EVENTS}
    )
    repository.edit("models/events.sql", "max(id)", "max(id) + 1")
    repository.edit("models/idle.sql", "max(id)", "max(id) + 1")
    repository.edit("models/orders.sql", ">= 200", ">= 300")

    tables, _ = diff(kenpin, repository, "--base=HEAD", "--all")

    assert {
        name: table["incremental"] for name, table in tables.items() if table["incremental"]
    } == {
        "events": "different",
        "history": "same",
        "idle": "unchecked",
        "unbuilt": "unchecked",
    }
    assert {name for name, table in tables.items() if table["root_cause"]} == {"events", "orders"}
    assert [row["key"] for row in tables["events"]["samples"]] == [{"id": "5"}]
    assert "max(id) + 1" in tables["events"]["sql_change"]
    assert [one["column"] for one in tables["ages"]["not_compared"]] == ["x"]
    assert tables["shops"]["inherits_from"] == ["orders"]
    assert [len(engine.rows(name)) for name in ("raw_orders", "events", "history")] == [4, 4, 4]
    assert engine.rows("orders")[1] == (2, "a", 240)


def test_another_dbt_with_each_sides_own_package(kenpin, repository, scratch):
    """Set KENPIN_TEST_OLD_DBT to a version, such as 1.8, to have uv install and run it."""
    other = os.environ.get("KENPIN_TEST_OLD_DBT") or Path(sys.executable).with_name("dbt")
    repository.commit(
        {
            "../outside.csv": ORDERS,
            "dbt_project.yml": {"name": "shop", "profile": "shop", **OLD_PROJECT},
            "packages.yml": {"packages": [{"local": "money"}]},
            "money/dbt_project.yml": {"name": "money", **OLD_PROJECT},
            "money/macros/tax.sql": "{% macro tax() %} 8 {% endmacro %}",
            "models/taxed.sql": "select id, {{ money.tax() }} as tax from '../outside.csv'",
            "models/plain.sql": "select 1 as n",
        }
    )
    assert Project(ProjectOptions(project_dir=repository.root)).run("deps").success
    repository.commit().edit("money/macros/tax.sql", "8", "10")

    tables, _ = diff(kenpin, repository, f"--base-dbt={other}", "--keep")

    assert by_model(tables.values(), "rows_changed") == {"taxed": 4, "plain": 0}
    assert len(list(scratch.glob("kenpin-diff-*/*/database/*/shop.duckdb"))) == 2
    assert not list(scratch.glob("kenpin-diff-*/*/profiles.yml"))


@pytest.mark.engines("postgres", "bigquery")
def test_a_hook_that_writes_to_a_real_table_is_refused(kenpin, repository, engine):
    engine.write_profile(repository.root, "shop")
    engine.load("log", {"n": [1]})
    repository.commit(
        {
            "macros/tidy.sql": "{% macro tidy() %}"
            "{% do run_query('delete from ' ~ target.schema ~ '.log where true') %}{% endmacro %}",
            "models/one.sql": "{{ config(post_hook='{{ tidy() }}') }} select 1 as n",
        }
    )

    _, run = diff(kenpin, repository, "--base=main", code=2)

    assert f"it writes to {engine.schema}.log" in run.stdout
    assert engine.rows("log") == [(1,)]


def test_a_plain_hook_is_refused_before_anything_is_built(kenpin, repository, postgres):
    postgres.write_profile(repository.root, "shop")
    harmless = [
        "create index on {{ this }} (n)",
        "{{ make_notes() }}",
        "insert into notes select 1",
        "{% if target.name == 'prod' %} delete from {{ target.schema }}.log {% endif %}",
    ]
    repository.commit(
        {
            "macros/notes.sql": "{% macro make_notes() %}"
            "create temporary table notes (n int){% endmacro %}",
            "models/one.sql": f"{{{{ config(materialized='table', post_hook={harmless}) }}}} "
            "select 1 as n",
        }
    )
    diff(kenpin, repository, "--base=main", code=0)
    hook = "insert into {{ target.schema }}.log values (1)"
    repository.write({"dbt_project.yml": {"name": "shop", "profile": "shop", "on-run-end": hook}})

    _, run = diff(kenpin, repository, "--base=main", code=2)

    (error,) = run.json["errors"]
    assert f"it writes to {postgres.schema}.log" in error["problem"]
    assert Path(error["file"]) == Path("dbt_project.yml")
    assert "1 of 1 OK" not in run.stderr


def test_new_data_is_not_taken_for_the_clock(kenpin, repository):
    ages = TABLE + "select id, date_diff('year', born, current_date) as age from "
    people = "id,born\n1,1990-01-01\n"
    repository.commit(
        {
            "people.csv": people,
            "seeds/staff.csv": people,
            "models/sources.yml": "sources: [{name: main, tables: [{name: a, identifier: young}]}]",
            "models/of_file.sql": ages + "'people.csv'",
            "models/of_seed.sql": ages + "{{ ref('staff') }}",
            "models/of_source.sql": ages + "{{ source('main', 'a') }}",
        }
    )
    for name, year in (("young", 1990), ("old", 1960)):
        table = f"create table {name} as select 1 as id, date '{year}-01-01' as born"
        duckdb_rows(table, repository.root / "shop.duckdb")
    repository.edit("seeds/staff.csv", "1990", "1960").edit("models/sources.yml", "young", "old")

    tables, _ = diff(kenpin, repository, "--base=main", "--select=of_seed", "of_source")
    assert by_model(tables.values(), "columns") == {"of_seed": ["age"], "of_source": ["age"]}

    repository.commit().edit("people.csv", "1990", "1960")
    tables, _ = diff(kenpin, repository, "--base=main", "--select=of_file")
    assert tables["of_file"]["columns"] == ["age"]


def test_the_next_diff_clears_what_a_killed_one_left(kenpin, repository, postgres, scratch):
    postgres.write_profile(repository.root, "shop")
    repository.commit({"models/one.sql": "select 1 as n"})
    repository.write(
        {"models/slow.sql": TABLE + "select 1 as n from {{ ref('one') }}, pg_sleep(2)"}
    )
    others = set(postgres.warehouse.schemas("kenpin_diff_"))
    command = [sys.executable, "-m", "kenpin", "diff", repository.flag, "--base=main"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if line.startswith("head: 1 of 2 OK"))
        os.kill(process.pid, signal.SIGKILL)
    (marker,) = scratch.glob(".kenpin-*/[0-9]*")
    left = {name for name in postgres.warehouse.schemas("kenpin_diff_") if marker.name in name}
    assert left - others

    repository.commit().write({"README.md": "Only words changed."})
    tables, run = diff(kenpin, repository, "--base=main", code=0)

    assert tables == {}
    assert "No changed file reaches 2 of 2" in run.stdout
    assert not left & set(postgres.warehouse.schemas("kenpin_diff_"))
    assert not list(scratch.glob(".kenpin-*"))


def test_two_bigquery_datasets(kenpin, repository, bigquery):
    bigquery.write_profile(repository.root, "shop")
    repository.commit(CHAIN)
    repository.edit("models/orders.sql", ">= 200", ">= 300")

    tables, run = diff(kenpin, repository, "--base=main", "--select=shops", "orders")

    assert by_model(tables.values(), "root_cause") == {"orders": True, "shops": False}
    assert (tables["orders"]["rows_changed"], tables["orders"]["columns"]) == (1, ["paid"])
    assert bigquery.warehouse.columns(bigquery.relation("raw_orders")) is None
    (used,) = set(re.findall(r"(kenpin_diff_\w+)_base", run.stderr))
    assert not bigquery.warehouse.schemas(used)


@pytest.mark.parametrize(
    ("files", "flags", "message"),
    [
        ({}, ["--base=nowhere"], "git knows no revision `nowhere`"),
        ({}, ["--base-dbt=1.3"], "too old"),
        ({}, ["--base-dbt=latest"], "neither a dbt version nor a program"),
        (
            {"models/py.py": "def model(dbt, session):\n    return dbt.ref('one').to_csv('/x')"},
            ["--base=main"],
            "the Python model py uses `to_csv`",
        ),
        (
            {"profiles.yml": "shop: {target: t, outputs: {t: {type: duckdb, path: 'md:shop'}}}"},
            ["--base=main"],
            "the database is not a local file",
        ),
    ],
)
def test_refusals(kenpin, repository, files, flags, message):
    repository.commit({"models/one.sql": "select 1 as n"}).write(files)

    assert message in diff(kenpin, repository, *flags, code=2)[1].stdout
