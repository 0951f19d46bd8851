"""`kenpin test --new` and `--strength`."""

import subprocess

import pytest
import yaml

from kenpin.unit.mutations import mutants_of
from tests.fixtures.projects import DBT, checks_yaml

SUMMARY = """
    select c.id, c.name, split_part(c.email, '@', 2) as domain, sum(o.amount) as total,
        case when sum(o.amount) > 100 then 'big' else 'small' end as size
    from {{ ref('customers') }} as c
    left join {{ ref('orders') }} as o on o.customer_id = c.id and o.status = 'paid'
    group by 1, 2, 3
"""
SEEDS = {
    "seeds/customers.csv": "id,name,email,phone\n"
    "7001,Sato,sato@kawa.jp,090-1\n7002,Ito,ito@yama.jp,090-2\n7003,Abe,abe@umi.jp,090-3\n",
    "seeds/orders.csv": "id,customer_id,status,amount\n"
    "1,7001,paid,70\n2,7001,paid,60\n3,7002,disputed,5\n4,7002,paid,100\n",
    "models/checks.yml": {"seeds": checks_yaml(customers={"id": ["unique", "not_null"]})["models"]},
}


def dbt(project, *arguments):
    done = subprocess.run([DBT, *arguments], cwd=project.root, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    return done.stdout


def new(kenpin, project, *models, flags=()):
    run = kenpin("test", project.flag, "--format=json", *flags, *(f"--new={m}" for m in models))
    assert run.code == 0, run.output
    return run.json


def written(project, result):
    return "".join((project.root / file).read_text("utf-8") for file in result["written"])


def unnoticed(result):
    return [(m["before"], m["after"]) for each in result["strength"] for m in each["unnoticed"]]


def test_tests_from_the_warehouse_pass_under_dbt_and_hold_none_of_its_text(kenpin, shop):
    incremental = """
        {{ config(materialized='incremental') }}
        select id, amount, current_date as loaded_on, random() as luck from {{ ref('paid') }}
        {% if is_incremental() %} where id > (select max(id) from {{ this }}) {% endif %}
    """
    paid = "{{ config(materialized='ephemeral') }} select * from {{ ref('orders') }}"
    models = {"summary": SUMMARY, "log": incremental, "paid": paid}
    shop.write(SEEDS | {f"models/{name}.sql": sql for name, sql in models.items()})
    dbt(shop, "build")
    result = new(kenpin, shop, "summary", "log")
    assert unnoticed(result) == []
    text = written(shop, result)
    assert "7001" in text
    for absent in ("Sato", "Ito", "Abe", "kawa", "yama", "umi", "disputed", "phone", "luck"):
        assert absent not in text
    assert "loaded_on" not in text
    assert f"PASS={len(result['tests'])} " in dbt(shop, "test", "--select", "test_type:unit")

    shop.write({"models/summary.sql": SUMMARY.replace("left join", "join")})
    assert kenpin("test", shop.flag).code == 1

    hiding = "{{ config(meta={'kenpin': {'samples': false}}) }}"
    shop.write({"models/secret.sql": hiding + SUMMARY})
    assert "7001" not in written(shop, new(kenpin, shop, "secret"))


def test_an_undeclared_source_takes_its_types_from_the_warehouse(kenpin, shop, postgres):
    postgres.warehouse.execute(
        f"create table {postgres.schema}.visits as select 1 as id, date '2020-01-02' as day, "
        "true as is_new, 'Sato' as name, 1.5::float8 as score"
    )
    source = {"name": "raw", "schema": postgres.schema, "tables": [{"name": "visits"}]}
    sql = "select id, day, is_new, name, score / 4 as part from {{ source('raw', 'visits') }}"
    shop.target(**postgres.target)
    shop.write({"models/staged.sql": sql, "models/sources.yml": {"sources": [source]}})
    result = new(kenpin, shop, "staged")
    assert unnoticed(result) == []
    assert "Sato" not in written(shop, result)
    assert "PASS=1 " in dbt(shop, "test")


def test_only_what_the_existing_tests_miss_is_added_and_nothing_is_overwritten(kenpin, shop):
    weak = {
        "name": "large_case_1",
        "model": "large",
        "given": [{"input": "ref('orders')", "rows": [{"amount": 500}]}],
        "expect": {"rows": [{"amount": 500}]},
    }
    sql = "select amount\nfrom {{ ref('orders') }}\nwhere amount > 100"
    shop.write(SEEDS | {"models/large.sql": sql})
    shop.write({"models/large_unit_tests.yml": {"unit_tests": [weak]}})
    run = kenpin("test", shop.flag, "--strength")
    assert run.code == 0
    assert "notice 0 of 3 small changes" in run.stdout
    assert "models/large.sql:3  amount > 100  ->  amount >= 100" in run.stdout

    before = shop.files("models")
    result = new(kenpin, shop, "large")
    assert result["written"] == ["models/large_unit_tests_2.yml"]
    assert unnoticed(result) == []
    assert before.items() <= shop.files("models").items()
    assert "written" not in new(kenpin, shop, "large")
    assert not list(shop.root.glob("*.duckdb"))


@pytest.mark.parametrize("adapter", ["postgres", "bigquery"])
def test_rows_are_made_up_for_a_source_that_nothing_describes(kenpin, shop, adapter):
    pytest.importorskip(f"dbt.adapters.{adapter}")
    sql = """
        select id, cast(price as numeric) / nullif(quantity, 0) > 5 as is_dear from (
            select *, row_number() over (partition by id order by cast(day as date) desc) as n
            from {{ source('raw', 'sales') }} where kind like 'web%'
        ) as ranked where n = 1
    """
    sources = {"sources": [{"name": "raw", "tables": [{"name": "sales"}]}]}
    shop.write({"models/latest.sql": sql, "models/sources.yml": sources})
    result = new(kenpin, shop, "latest", flags=["--adapter", adapter])
    (strength,) = result["strength"]
    assert strength["noticed"] >= 0.9 * strength["changes"] > 9, unnoticed(result)
    tests = yaml.safe_load(written(shop, result))["unit_tests"]
    assert all(len(test["given"][0]["rows"]) <= 10 for test in tests)


def test_an_incremental_run_that_queries_this_is_left_out(kenpin, shop):
    sql = """
        select id from {{ ref('orders') }} {% if is_incremental() %}
        where id > {{ run_query('select max(id) from ' ~ this)[0][0] }} {% endif %}
    """
    result = new(kenpin, shop.write(SEEDS | {"models/log.sql": sql}), "log")
    assert [test["name"] for test in result["tests"]] == ["log_case_1"]
    assert any("incremental run of log" in note for note in result["notes"])


def test_a_model_that_cannot_be_tested_gets_no_file(kenpin, shop):
    sources = {"sources": [{"name": "raw", "tables": [{"name": "sales"}]}]}
    sql = "select unnest(lines).sku as sku from {{ source('raw', 'sales') }}"
    shop.write({"models/broken.sql": sql, "models/sources.yml": sources})
    for name, said in (("broken", "`data_type`"), ("brokn", "`broken`")):
        run = kenpin("test", shop.flag, "--new", name)
        assert (run.code, said in run.stdout) == (2, True), run.stdout
    assert sorted(shop.files("models")) == ["broken.sql", "sources.yml"]


@pytest.mark.parametrize(
    ("sql", "changes"),
    [
        ("select a from t where 1 = 1 order by a", []),
        ("select a from t order by a limit 1", ["a DESC"]),
        ("select a from t where a or not b", ["a AND NOT b", "FALSE", "FALSE"]),
        ("select case a when 'x' then b else c end from t", ["NULL", "NULL"]),
        ("select distinct a from t full join u using (a)", ["SELECT", "LEFT JOIN u"]),
        ("select a from t union all select a from u union all select a from v", ["UNION"]),
        (
            "with recursive r as (select 1 as n union all select n + 1 from r where n < 3) from r",
            [],
        ),
    ],
)
def test_the_changes_made_to_a_query(sql, changes):
    assert sorted(key[2] for key in mutants_of(sql, "duckdb")) == sorted(changes)
