"""The audit reads what the model will read, after its pre-hooks and header."""

import pytest

from tests.fixtures.projects import by_model
from tests.pipeline.test_gate import found

GOOD, BAD = "--vars=v: '2.00'", "--vars=v: '1.005'"
CAST = "select cast(v as numeric(9, 2)) as n"


def model(config, sql):
    return f"{{{{ config({config}) }}}}\n{sql}"


@pytest.mark.engines("duckdb", "postgres")
def test_a_loss_in_rows_that_a_hook_or_header_brings_is_caught(shop, kenpin, engine):
    is_duckdb = engine.target["type"] == "duckdb"
    if not is_duckdb:
        shop.target(**engine.target)
    schema = "main" if is_duckdb else engine.schema
    rows = shop.rows if is_duckdb else lambda sql: engine.rows(sql.split()[1])
    value = "cast('{{ var('v') }}' as text) as v"
    refill = f"drop table if exists {schema}.work; create table {schema}.work as select {value}"
    count = f"create table if not exists {schema}.log (n int); insert into {schema}.log values (1)"
    shop.write(
        {
            "models/hooked.sql": model(
                f"materialized='incremental', pre_hook=[\"{refill}\"]", f"{CAST} from {schema}.work"
            ),
            "models/headed.sql": model(f"materialized='table', pre_hook=\"{count}\"", "")
            + "{% call set_sql_header(config) %}"
            + f"create temp table head as select {value};"
            + f"{{% endcall %}} {CAST} from head",
        }
    )
    good = kenpin("build", shop.flag, GOOD, "--format=json")
    assert (good.code, good.json["findings"]) == (0, []), good.stdout

    bad = kenpin("build", shop.flag, BAD, "--format=json")
    assert found(bad) == {("hooked", "altered"), ("headed", "altered")}
    assert by_model(bad.json["models"]) == {"hooked": "held", "headed": "held"}
    assert rows("from hooked") == rows("from headed") == [(2,)]
    assert (rows("from work"), rows("from log")) == ([("2.00",)], [(1,)])


def test_an_insert_that_would_round_is_caught_after_a_hook(shop, kenpin, postgres):
    shop.target(**postgres.target)
    amount = "{{ '1.005::numeric(9, 3)' if is_incremental() else '1::numeric(9, 2)' }}"
    config = "materialized='incremental', pre_hook='select 1'"
    shop.write({"models/paid.sql": model(config, f"select {amount} as amount")})
    assert kenpin("build", shop.flag).code == 0

    assert found(kenpin("build", shop.flag, "--format=json")) == {("paid", "altered")}
    assert postgres.rows("paid") == [(1,)]


def test_a_hook_that_no_rollback_undoes_does_not_run_before_a_known_loss(shop, kenpin):
    clear = "{% if is_incremental() %} delete from {{ this }} {% endif %}"
    hook = f"pre_hook={{'sql': '{clear}', 'transaction': false}}"
    rows = "(select '{{ var('v') }}' as v)"
    shop.write(
        {
            "models/days.sql": model(f"materialized='incremental', {hook}", f"{CAST} from {rows}"),
            "models/deaf.sql": model(
                "materialized='deaf', pre_hook='from t'", f"{CAST} from {rows}"
            ),
            "macros/deaf.sql": """
                {% materialization deaf, default %}
                  {% call statement('main') %} select 1 {% endcall %}
                  {{ return({'relations': []}) }}
                {% endmaterialization %}
            """,
        }
    )
    assert kenpin("build", shop.flag, GOOD).code == 0
    run = kenpin("build", shop.flag, BAD, "--format=json")
    assert found(run) == {("days", "altered"), ("deaf", "unchecked")}
    assert shop.rows("from days") == [(2,)]


def test_without_transactions_the_audit_follows_the_hook_too(shop, kenpin, bigquery):
    bigquery.write_profile(shop.root, "shop")
    work = f"{bigquery.schema}.work"
    hook = f"create or replace table {work} as select 'x' as v"
    sql = f"select safe_cast(v as int64) as n from {work}"
    shop.write({"models/a.sql": model(f"materialized='table', pre_hook=\"{hook}\"", sql)})
    run = kenpin("build", shop.flag, "--format=json")
    assert (run.code, found(run)) == (1, {("a", "nulled")}), run.output
