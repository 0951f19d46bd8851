"""The audit inside a build: what it holds back, and what goes on."""

import json
import re
import threading
import time
from datetime import date, timedelta

import pytest

from tests.fixtures.projects import DBT, by_model, sources_yaml

BAD_DELIVERY = "delivery: data/events_until_07_15.csv"
AS_TEXT = {"path": "rows.csv", "columns": {"v": "string"}}
RAW = "{{ source('raw', 'rows') }}"
TABLE = "{{ config(materialized='table') }}"


def found(run):
    return {(item["model"], item["kind"]) for item in run.json["findings"]}


@pytest.mark.parametrize("staging", ["table", "view"])
def test_the_incident_is_caught_and_the_last_good_data_stays(example, kenpin, staging):
    incident = example("incident")
    blanks = kenpin("build", incident.flag, f"--vars=staging: {staging}", "--format=json")
    assert (blanks.code, blanks.json["findings"]) == (0, [])
    rows, files = incident.rows("from stg_events order by 1"), incident.files("out")
    assert None in [aaa for *_, aaa in rows]

    bad = kenpin(
        "build", incident.flag, f"--vars={{staging: {staging}, {BAD_DELIVERY}}}", "--format=json"
    )
    assert bad.code == 1
    (finding,) = bad.json["findings"]
    assert [finding[key] for key in ("model", "column", "kind", "severity", "rows", "since")] == [
        "stg_events", "aaa", "nulled", "error", 10, "2023-07-13",
    ]  # fmt: skip
    assert finding["source_column"] == "events.aaa"
    assert by_model(bad.json["models"]) == {"stg_events": "held", "daily_totals": "skipped"}
    assert bad.json["loads"][0]["status"] == ("held" if staging == "view" else "loaded")
    assert incident.rows("from stg_events order by 1") == rows
    assert incident.files("out") == files


def test_other_branches_go_on_hooks_run_once_and_the_results_cover_the_build(shop, kenpin):
    hooks = {
        "on-run-start": "create table if not exists calls (n int); insert into calls values (0)",
        "on-run-end": "insert into calls values ({{ results | length }})",
    }
    shop.write(
        {
            "dbt_project.yml": {"name": "shop", "profile": "shop", **hooks},
            "rows.csv": "id,v\n1,5\n",
            "models/sources.yml": sources_yaml(rows=AS_TEXT),
            "models/inner.sql": "{{ config(materialized='ephemeral') }}"
            f"select id, try_cast(v as int) as n from {RAW}",
            "models/cast.sql": TABLE + "select * from {{ ref('inner') }}",
            "models/below.sql": TABLE + "select count(*) as c from {{ ref('cast') }}",
            "models/apart.sql": TABLE + f"select count(*) as c from {RAW}",
            "models/late.sql": "select try_cast(v as int) as n from {{ ref('copied') }}",
            "models/copied.sql": TABLE + f"select * from {RAW}",
        }
    )
    assert kenpin("build", shop.flag).code == 0
    run = kenpin("build", shop.write({"rows.csv": "id,v\n1,5\n2,private\n"}).flag)

    assert run.code == 1
    assert shop.rows("from below, apart") == [(1, 2)]
    assert shop.rows("from calls") == [(0,), (5,)] * 2
    assert shop.rows("from late") == [(5,)]
    assert re.search("cast +held back +Readers see the rows published at", run.stdout)
    artifact = (shop.root / "target/run_results.json").read_text()
    statuses = {
        item["unique_id"].split(".")[2]: item["status"] for item in json.loads(artifact)["results"]
    }
    assert statuses == {
        "shop-on-run-start-0": "success",
        "shop-on-run-end-0": "success",
        "apart": "success",
        "copied": "error",
        "cast": "error",
        "late": "error",
        "below": "skipped",
    }
    assert "private" not in artifact


def test_an_incremental_model_is_audited_on_its_pending_rows(shop, kenpin):
    shop.write(
        {
            "models/sources.yml": sources_yaml(rows=AS_TEXT),
            "models/log.sql": "{{ config(materialized='incremental') }}"
            f"select id, try_cast(v as int) as n from {RAW}"
            "{% if is_incremental() %} where id > (select max(id) from {{ this }}){% endif %}",
        }
    )
    deliveries = [("1,5", 0), ("1,old\n2,6", 0), ("1,old\n2,6\n3,7\n4,new", 1)]
    for rows, code in deliveries:
        run = kenpin("build", shop.write({"rows.csv": f"id,v\n{rows}\n"}).flag, "--format=json")
        assert run.code == code
    assert run.json["findings"][0]["samples"] == ["new"]
    assert shop.rows("from log order by 1") == [(1, 5), (2, 6)]


def test_one_bad_batch_holds_the_whole_microbatch_model(shop, kenpin):
    shop.write(
        {
            "models/events.sql": "{{ config(materialized='table', event_time='day') }}"
            "select current_date - n as day, v from (values (2, '5'), (1, 'x')) t(n, v)",
            "models/daily.sql": """
                {{ config(materialized='incremental', incremental_strategy='microbatch',
                   event_time='day', batch_size='day',
                   begin=var('begin')) }}
                select day, try_cast(v as int) as n from {{ ref('events') }}
            """,
        }
    )
    run = kenpin(
        "build", shop.flag, f"--vars=begin: '{date.today() - timedelta(3)}'", "--format=json"
    )
    assert (run.code, found(run)) == (1, {("daily", "nulled")})
    assert any("late rows" in note and "daily" in note for note in run.json["notes"])
    assert shop.rows("from duckdb_tables() where table_name = 'daily'") == []


@pytest.mark.parametrize(
    ("dbt", "selection"),
    [([], ["renamed", "apart"]), (["--dbt", DBT], ["renamed", "typed", "apart"])],
    ids=["bundled", "own"],
)
def test_a_view_over_views_holds_the_load_selected_or_not(shop, kenpin, dbt, selection):
    shop.write(
        {
            "rows.csv": "id,v\n1,5\n",
            "other.csv": "id\n1\n",
            "models/sources.yml": sources_yaml(rows=AS_TEXT, other={"path": "other.csv"}),
            "models/renamed.sql": f"select id, v as text from {RAW}",
            "models/typed.sql": "select try_cast(text as int) as n from {{ ref('renamed') }}",
            "models/apart.sql": "from {{ source('raw', 'other') }}",
        }
    )
    assert kenpin("build", shop.flag).code == 0
    shop.write({"rows.csv": "id,v\n1,1.5\n", "other.csv": "id\n2\n"})

    run = kenpin("build", shop.flag, "--select", *selection, "--format=json", *dbt)
    assert by_model(run.json["models"]).get("typed") == ("held" if "typed" in selection else None)
    assert (run.code, found(run)) == (1, {("typed", "altered")})
    assert shop.rows("from typed, apart") == [(5, 2)]


def test_warnings_fail_only_with_warn_error(shop, kenpin):
    cast = TABLE + f"select try_cast(v as int) as n from {RAW}"
    shop.write(
        {
            "rows.csv": "id,v\n1,5\n2,N/A\n",
            "models/sources.yml": sources_yaml(rows=AS_TEXT),
            "models/warned.sql": cast,
            "models/models.yml": "models: [{name: warned, meta: {kenpin: {severity: warn}}}]",
            "models/script.py": "def model(dbt, session):\n    return session.sql('select 1 as a')",
        }
    )
    lenient = kenpin("build", shop.flag, "--format=json")
    assert (lenient.code, found(lenient)) == (0, {("warned", "nulled"), ("script", "unchecked")})

    shop.write({"rows.csv": "id,v\n1,6\n2,N/A\n"})
    strict = kenpin("build", shop.flag, "--warn-error", "--select", "warned", "--format=json")
    assert (strict.code, by_model(strict.json["models"])) == (1, {"warned": "held"})
    assert shop.rows("select max(n) from warned") == [(5,)]


def test_a_column_that_went_empty_is_a_warning(shop, kenpin):
    shop.write(
        {
            "models/events.sql": TABLE + "select date '2023-06-01' + (i // 20)::int as event_date, "
            "if(i < 42 * 20, i, null) as aaa from range(50 * 20) t(i)"
        }
    )
    run = kenpin("build", shop.flag, "--format=json")
    assert (run.code, found(run)) == (0, {("events", "null_onset")})
    assert run.json["findings"][0]["since"] == "2023-07-13"


def test_an_audit_that_is_cut_short_builds_nothing(shop, kenpin, monkeypatch):
    started, ended = threading.Event(), threading.Event()

    def slow_audit(auditor, stage, node, warehouse):
        if node.name == "failing":
            started.wait(60)
            time.sleep(0.3)
        else:
            started.set()
            warehouse.query("select sum(hash(i)) from range(2000000000) t(i)")
            ended.set()
        return []

    monkeypatch.setattr("kenpin.checks.Auditor.inspect", slow_audit)
    lossy = TABLE + "select try_cast(v as int) from (select 'x' as v)"
    shop.write({"models/lossy.sql": lossy, "models/failing.sql": f"{lossy} where no_such_column"})
    assert kenpin("build", shop.flag, "--fail-fast").code == 1
    assert (shop.rows("show tables"), ended.is_set()) == ([], False)


def test_keys_are_followed_to_tonights_rows_while_those_wait_for_a_view(shop, kenpin):
    def keys(prefix):
        return "sku\n" + "".join(f"{prefix if n < 3 else 'P'}{n}\n" for n in range(40))

    shop.write(
        {
            "seeds/products.csv": keys("P"),
            "seeds/orders.csv": keys("P") + "P9\n",
            "models/stg_products.sql": "select sku from {{ ref('products') }}",
            "models/sold.sql": "select sku from {{ ref('orders') }}"
            " join {{ ref('stg_products') }} using (sku)",
        }
    )
    assert kenpin("build", shop.flag).code == 0

    run = kenpin("build", shop.write({"seeds/products.csv": keys("X")}).flag, "--format=json")

    assert (run.code, found(run)) == (1, {("sold", "dropped")}), run.output
    assert run.json["findings"][0]["rows"] == 3
