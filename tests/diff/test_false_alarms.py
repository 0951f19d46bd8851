"""What differs between any two builds is no difference, and hides none."""

import pytest

from tests.diff.test_revisions import ORDERS, TABLE, build, diff
from tests.fixtures.projects import by_model

LOG = "insert into {{ ref('log') }} values ('{{ this.name }}', '{{ invocation_id }}')"
UNREPEATABLE = {
    "models/draws.sql": TABLE + "select n, random() as luck from generate_series(1, 500) as t(n)",
    "models/by_luck.sql": TABLE
    + "select floor(luck * 20) as band, sum(n) as total from {{ ref('draws') }} group by 1",
    "models/lucky.sql": TABLE + "select n from {{ ref('draws') }} order by luck limit 50",
    "models/ranked.sql": TABLE
    + "select row_number() over (order by luck) as id, n, -n as m from {{ ref('draws') }}",
    "models/log.sql": TABLE + "select ''::text as model, ''::text as run where false",
    "models/logged.sql": f'{{{{ config(post_hook="{LOG}") }}}} select 1 as n',
}


def left_out(table):
    return [one["column"] for one in table["not_compared"]]


def test_no_change_is_no_difference(kenpin, repository):
    drop = "{{ config(materialized='table', post_hook='drop table {{ this }}') }} select 1 as n"
    repository.commit({**UNREPEATABLE, "models/dropped.sql": drop})

    tables, run = diff(kenpin, repository, "--base=main", code=0)

    assert by_model(tables.values()) == {
        **dict.fromkeys(("draws", "ranked", "log", "logged"), "same"),
        **dict.fromkeys(("by_luck", "lucky", "dropped"), "unchecked"),
    }
    assert (left_out(tables["log"]), left_out(tables["ranked"])) == (["run"], ["id"])
    assert "again:" not in run.stderr


def test_a_second_build_of_the_base_tells_noise_from_a_hidden_change(kenpin, repository):
    repository.commit(
        {
            **UNREPEATABLE,
            "macros/fix.sql": "{% macro fix() %} update {{ this }} set price = 1, "
            "tag = random() {% endmacro %}",
            "models/fixed.sql": "{{ config(materialized='table', post_hook='{{ fix() }}') }} "
            "select 1 as id, 0 as price, 0::double as tag",
        }
    )
    repository.edit("macros/fix.sql", "price = 1", "price = 2")

    tables, run = diff(kenpin, repository, "--base=main", "--all")

    assert by_model(tables.values()) == {
        **dict.fromkeys(("draws", "ranked", "log", "logged"), "same"),
        **dict.fromkeys(("by_luck", "lucky"), "unchecked"),
        "fixed": "different",
    }
    assert (tables["fixed"]["columns"], left_out(tables["fixed"])) == (["price"], ["tag"])
    assert "again:" in run.stderr


def test_a_scratch_schemas_name_is_no_value(kenpin, repository, postgres):
    postgres.write_profile(repository.root, "shop")
    # As dbt_utils.union_relations writes it.
    union = " union all ".join(
        f"(select cast('{{{{ ref('{name}') }}}}' as text) as _dbt_source_relation, id "
        f"from {{{{ ref('{name}') }}}})"
        for name in "ab"
    )
    repository.commit(
        {
            **dict.fromkeys(("seeds/a.csv", "seeds/b.csv"), ORDERS),
            "models/both.sql": union,
            "models/home.sql": "select '{{ this.schema }}' as home, 1 as n",
            "models/live.sql": "select random() as luck, n from generate_series(1, 99) as t(n)",
            "models/by_luck.sql": "select n from {{ ref('live') }} where luck < 0.5",
        }
    )
    repository.edit("models/home.sql", "1 as n", "1 as n union all select '{{ this.schema }}', 2")
    repository.edit("models/both.sql", "(select", "( select")

    tables, _ = diff(kenpin, repository, "--base=main", "--all")

    assert (tables["both"]["status"], left_out(tables["both"])) == ("same", [])
    assert tables["by_luck"]["status"] == "unchecked"
    assert [row["after"] for row in tables["home"]["samples"]] == [
        {"home": postgres.schema, "n": "2"}
    ]
    assert "kenpin_diff" not in tables["home"]["sql_change"]


@pytest.mark.parametrize("is_built", [True, False])
def test_a_hook_may_write_to_a_model_outside_the_change(kenpin, repository, postgres, is_built):
    postgres.write_profile(repository.root, "shop")
    hook = "insert into {{ ref('runs') }} values (now())"
    repository.commit(
        {
            "dbt_project.yml": {"name": "shop", "profile": "shop", "on-run-end": hook},
            "models/runs.sql": TABLE + "select now() as at_time where false",
            "models/one.sql": "select 1 as n",
        }
    )
    if is_built:
        build(repository)
    repository.edit("models/one.sql", "1 as n", "2 - 1 as n")

    tables, run = diff(kenpin, repository, "--base=main", code=0)

    assert by_model(tables.values()) == {"one": "same"}
    assert any("insert into" in note for note in run.json["notes"]) == is_built
    if is_built:
        assert len(postgres.rows("runs")) == 1
    else:
        assert postgres.warehouse.columns(postgres.relation("runs")) is None
