"""`kenpin trace` on real dbt projects."""

import csv
import json

import pytest

from tests.fixtures.projects import sources_yaml

SALES = "id,day,amount\n1,2024-04-01,100\n2,2024-04-01,250\n3,2024-04-02,7001\n"


def places(origins):
    return [(row["file"].rpartition("/")[2], row["line"]) for row in origins]


@pytest.mark.engines("duckdb", "postgres", "spark")
def test_the_example_accounts_for_every_yen(engine, example, kenpin):
    project = example("trace")
    engine.write_profile(project.root, "tea_shop")
    engine.close()
    schema = project.root / "models/schema.yml"
    text = schema.read_text().replace("raw\n", f"raw\n    schema: {engine.schema}\n")
    schema.write_text(
        text.replace(
            "      - name: sales\n", "      - name: sales\n        identifier: raw_sales\n"
        )
    )
    for night in (1, 2):
        assert (run := kenpin("build", project.flag, "--vars", f"night: {night}")).code == 0, run

    def trace(*flags):
        return kenpin("trace", "daily_revenue", project.flag, "--format=json", *flags).json

    steps = trace("--sum", "revenue")["steps"]
    assert [(step["model"], step["rows"], int(step["total"])) for step in steps] == [
        ("raw.sales", 40, 1_145_500),
        ("stg_sales", 39, 1_142_100),
        ("sales", 37, 1_064_450),
        ("daily_revenue", 6, 1_234_750),
    ]
    assert [(c["kind"], c["rows"], int(c["amount"])) for s in steps for c in s["causes"]] == [
        ("filtered", -1, -3400),
        ("missed", -2, -77_650),
        ("dropped", -1, -12_000),
        ("repeated", 3, 182_300),
        ("grouped", -33, 0),
    ]
    # The late file has such a sale too, which the mart never took.
    found = trace("--where", "sold_on = '2024-04-01' and category = 'teaware'")
    assert places(found["origins"]) == [("products.csv", 4), ("sales_0401_tokyo.csv", 4)]


@pytest.fixture
def built(shop, kenpin):
    shop.write(
        {
            "sales.csv": SALES,
            "models/sources.yml": sources_yaml(sales={"path": "sales.csv", "provenance": True}),
            "models/stg.sql": "{{ config(materialized='ephemeral') }}"
            " select id, day, amount from {{ source('raw', 'sales') }} where id > 1",
            "models/daily.sql": "{{ config(materialized='table') }}"
            " select day, sum(amount) as total from {{ ref('stg') }} group by day",
            "snapshots/versions.sql": "{% snapshot versions %} {{ config(unique_key='id',"
            " strategy='check', check_cols=['amount'], target_schema='main') }}"
            " select * from {{ ref('stg') }} {% endsnapshot %}",
        }
    )
    assert kenpin("build", shop.flag).code == 0
    return lambda *arguments: kenpin("trace", *arguments, shop.flag)


def test_text_output_and_bad_input(built, shop, tmp_path):
    before = (shop.root / "shop.duckdb").read_bytes()
    run = built("daily", "--where", "TOTAL > 7000", "--output", "rows.csv")
    assert "through stg > daily" in run.stdout
    (row,) = csv.DictReader((tmp_path / "rows.csv").read_text().splitlines())
    assert (row["file"], row["line"], json.loads(row["values"])["id"]) == ("sales.csv", "4", "3")
    run = built("daily", "--sum", "total", "--where", "day = '2024-04-01'")
    assert "-100    The filter `id > 1` removed rows." in run.stdout
    assert "250  stg.amount" in run.stdout
    assert "No row of stg matches" in built("stg", "--where", "id = 1").stdout

    for arguments, message in [
        (["daily"], "nothing to trace"),
        (["dayly", "--sum", "total"], "Did you mean `daily`?"),
        (["daily", "--sum", "totl"], "Did you mean `total`?"),
        (["daily", "--sum", "day"], "not a number"),
        (["daily", "--where", "true; drop table daily"], "not one SQL condition"),
        (["daily", "--where", "day = 'soon'"], "could not be selected"),
        (["daily", "--where", "true", "--held"], "did not hold back"),
    ]:
        run = built(*arguments)
        assert (run.code, message in run.stdout) == (2, True), run
    assert (shop.root / "shop.duckdb").read_bytes() == before


def test_a_snapshots_earlier_version_ends_the_trail(built, shop, kenpin):
    shop.write({"sales.csv": SALES.replace("250", "260")})
    assert kenpin("build", shop.flag).code == 0
    found = built("versions", "--where", "id = 2", "--format=json").json
    assert places(found["origins"]) == [("sales.csv", 3)]
    assert [(end["model"], end["rows"]) for end in found["trail_ends"]] == [("versions", 1)]
    assert (
        "earlier versions. (+1 row, +250)"
        in built("versions", "--sum=amount", "--format=json").stdout
    )


def test_no_value_is_shown_with_samples_off(built, shop):
    off = {"+meta": {"kenpin": {"samples": False}}}
    shop.write({"dbt_project.yml": {"name": "shop", "profile": "shop", "models": {"shop": off}}})
    rows = built("daily", "--where", "day > '2024-04-01'", "--format=json")
    totals = built("daily", "--sum", "total", "--where", "day > '2024-04-01'")
    assert places(rows.json["origins"]) == [("sales.csv", 4)]
    assert "daily.total" in totals.stdout
    assert "7001" not in (rows.output + totals.output).replace(",", "")
