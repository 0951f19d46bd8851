"""The bundled dbt and the user's own give the same guarantees."""

import json
import shutil
import subprocess

import pytest
import yaml

from kenpin.engines import engine_for
from tests.fixtures.projects import (
    DBT,
    OFFLINE,
    DbtFolder,
    by_model,
    checks_yaml,
    installed_dbt,
    sources_yaml,
)
from tests.pipeline.test_census import EXPORT, edit, expected_rows, parquet_rows
from tests.pipeline.test_exports import DOUBLED, GOOD, KINDS, NEWER, UNIQUE, external, ids
from tests.pipeline.test_gate import BAD_DELIVERY, TABLE, found

HOOKS = {
    "on-run-start": "create table if not exists calls (n int); insert into calls values (0)",
    "on-run-end": "insert into calls values (1)",
}
# An adapter built on dbt-postgres, as many are, under a name that kenpin knows nothing about.
OTHER_ADAPTER = {
    "dbt/adapters/risingwave/__version__.py": "version = '1.12.0'",
    "dbt/adapters/risingwave/dbt_project.yml": "name: dbt_risingwave",
    "dbt/adapters/risingwave/__init__.py": """
        from dataclasses import dataclass
        from dbt.adapters import base, postgres

        @dataclass
        class Credentials(postgres.PostgresCredentials):
            @property
            def type(self):
                return "risingwave"

        class Connections(postgres.PostgresConnectionManager):
            TYPE = "risingwave"

        class RisingwaveAdapter(postgres.PostgresAdapter):
            ConnectionManager = Connections

        Plugin = base.AdapterPlugin(RisingwaveAdapter, Credentials, __path__[0], ["postgres"])
    """,
}


def statuses(project):
    results = json.loads((project.root / "target/run_results.json").read_text())["results"]
    named = ((result["unique_id"].split("."), result["status"]) for result in results)
    return {id[2]: status for id, status in named if id[0] != "operation"}


def test_the_incident_holds_its_table_and_its_export(example, kenpin, any_dbt):
    incident = example("incident")
    settings = yaml.safe_load((incident.root / "dbt_project.yml").read_text())
    incident.write({"dbt_project.yml": settings | HOOKS})
    good = kenpin("build", incident.flag, *any_dbt, "--format=json")
    assert (good.code, good.json["findings"]) == (0, []), good.output
    rows, files = incident.rows("from stg_events order by 1"), incident.files("out")
    assert (len(rows), "daily_totals.parquet" in files) == (20, True)

    bad = kenpin("build", incident.flag, *any_dbt, f"--vars={BAD_DELIVERY}", "--format=json")
    assert (bad.code, found(bad)) == (1, {("stg_events", "nulled")}), bad.output
    (finding,) = bad.json["findings"]
    assert (finding["rows"], finding["since"]) == (10, "2023-07-13")
    assert (incident.rows("from stg_events order by 1"), incident.files("out")) == (rows, files)
    assert incident.rows("from calls") == [(0,), (1,)] * 2
    assert statuses(incident) == {
        "stg_events": "error",
        "not_null_stg_events_event_id": "skipped",
        "unique_stg_events_event_id": "skipped",
        "daily_totals": "skipped",
        "unique_daily_totals_event_date": "skipped",
    }


def test_the_census_holds_its_export_and_a_retry_publishes_it(example, kenpin, any_dbt):
    census = example("census")
    first = kenpin("build", census.flag, *any_dbt, "--format=json")
    assert (first.code, first.json["findings"]) == (0, []), first.output
    good = (census.root / EXPORT).read_bytes()
    assert parquet_rows(good) == expected_rows(census)

    edit(census, "01203", "01202")
    doubled = kenpin("build", census.flag, *any_dbt, "--format=json")
    assert (doubled.code, doubled.json["files"][0]["published"]) == (1, False), doubled.output
    assert statuses(census)["unique_municipality_population_municipality_code"] == "fail"
    assert (census.root / EXPORT).read_bytes() == good
    assert census.rows("from municipality_population") == parquet_rows(good)

    content = (census.root / "data/population.csv").read_bytes()
    census.write({"data/population.csv": b"01299".join(content.rsplit(b"01202", 1))})
    retried = kenpin("retry", census.flag)
    assert retried.code == 0, retried.output
    assert sorted(parquet_rows((census.root / EXPORT).read_bytes())) == expected_rows(census)


@pytest.mark.parametrize("version", ["1.8", "1.10"])
def test_folders_and_empty_files_are_held_under_older_adapters(shop, kenpin, version):
    shop.target(type="duckdb", path="shop.duckdb", external_root="out", **OFFLINE)
    names = ("lines", "parts", "added")
    shop.write({f"models/{name}.sql": external(KINDS[name][0]) for name in names})
    shop.write(
        {
            "models/empty.sql": external(sql="select 1 as id where false"),
            "models/tests.yml": checks_yaml(**dict.fromkeys(names, UNIQUE)),
        }
    )
    build = ("build", shop.flag, "--dbt", installed_dbt(version), "--format=json")
    good = kenpin(*build, GOOD)
    assert by_model(good.json["files"], "rows") == dict.fromkeys(names, 2) | {"empty": 0}
    assert kenpin(*build, DOUBLED).code == 1
    assert [ids(shop, name) for name in names] == [[1, 2]] * 3
    assert kenpin(*build, NEWER).code == 0
    assert [ids(shop, name) for name in (*names, "empty")] == [[1, 3], [1, 3], [1, 2, 3], []]


def test_vars_yml_and_env_give_the_same_tables_as_under_dbt(shop, kenpin, tmp_path):
    latest = installed_dbt("1.12")
    shop.target(type="duckdb", path="{{ env_var('SHOP_FILE', 'wrong') }}.duckdb", **OFFLINE)
    shop.write(
        {
            ".env": "SHOP_FILE=right\nREGION=east\n",
            "vars.yml": {"vars": {"rate": 8}},
            "models/taxed.sql": TABLE
            + "select {{ var('rate', 0) }} as rate, '{{ env_var('REGION', '') }}' as region",
        }
    )
    own, plain = (DbtFolder(shutil.copytree(shop.root, tmp_path / name)) for name in "ab")
    subprocess.run([latest, "build"], cwd=plain.root, check=True, capture_output=True)
    assert kenpin("build", shop.flag).code == kenpin("build", own.flag, "--dbt", latest).code == 0

    for project in (plain, shop, own):
        assert [path.name for path in project.root.glob("*.duckdb")] == ["right.duckdb"]
        assert project.rows("from taxed") == [(8, "east")]
    (shop.root / ".env").unlink()
    assert kenpin("build", shop.flag).code == 0
    assert (shop.root / "wrong.duckdb").exists()


def test_an_adapter_with_no_folder_is_gated_through_dbts_connection(
    shop, kenpin, postgres, tmp_path, monkeypatch
):
    site = DbtFolder(tmp_path / "site").write(OTHER_ADAPTER)
    monkeypatch.setenv("PYTHONPATH", str(site.root))
    assert engine_for("risingwave").driver is None
    postgres.load("prices", {"v": ["1.00"]})
    model = TABLE + f"select cast(v as numeric(9, 2)) as price from {postgres.schema}.prices"
    shop.target(**postgres.target | {"type": "risingwave"}).write({"models/rounded.sql": model})
    good = kenpin("build", shop.flag, "--dbt", DBT, "--format=json")
    assert (good.code, good.json["findings"]) == (0, []), good.output

    postgres.warehouse.execute(f"insert into {postgres.schema}.prices values ('1.005')")
    bad = kenpin("build", shop.flag, "--dbt", DBT, "--format=json")
    assert (bad.code, found(bad)) == (1, {("rounded", "altered")}), bad.output
    assert bad.json["findings"][0]["samples"] == ["1.005"]
    assert postgres.rows("rounded") == [(1,)]


def test_a_dbt_that_cannot_be_gated_is_refused_before_anything_runs(shop, kenpin, tmp_path):
    shop.write({"a.csv": "id\n1\n", "models/sources.yml": sources_yaml(a={"path": "a.csv"})})
    folder = DbtFolder(tmp_path / "other").write({"dbt": b"\x7fELF"})
    (folder.root / "dbt").chmod(0o755)
    refused = kenpin("build", shop.flag, "--dbt", folder.root / "dbt")
    assert (refused.code, "cannot work inside dbt 2" in refused.stdout) == (2, True)

    for version, message in [("1.7.4", "only in dbt 1.8 to 1.12"), ("2.0.0", "this is dbt 2.0.0")]:
        # In front of the real one on Python's path.
        folder.write({"dbt_core-0.dist-info/METADATA": f"Name: dbt-core\nVersion: {version}\n"})
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("PYTHONPATH", str(folder.root))
            refused = kenpin("build", shop.flag, "--dbt", DBT)
        assert (refused.code, message in refused.stdout) == (2, True), refused.output
    assert not list(shop.root.glob("*.duckdb"))


def test_when_dbts_process_dies_the_views_keep_the_last_good_file(shop, kenpin):
    killer = """
        import os
        def model(dbt, session):
            if (3,) in dbt.ref("orders").select("id").fetchall():
                os.kill(os.getpid(), 9)
            return dbt.ref("orders")
    """
    shop.write(
        {
            "models/orders.sql": external(),
            "models/killer.py": killer,
            "tests/both.sql": "from {{ ref('orders') }} except from {{ ref('killer') }}",
        }
    )
    assert kenpin("build", shop.flag, GOOD).code == 0
    killed = kenpin("build", shop.flag, NEWER, "--dbt", DBT)
    assert (killed.code, "killed by signal 9" in killed.stdout) == (2, True), killed.output
    assert ids(shop, "orders") == [1, 2]
