"""A project with no declared source builds as it does under dbt."""

import json
import shutil
import subprocess
import sys

from tests.fixtures.projects import DBT, DbtFolder, by_model, checks_yaml

PROJECT = {
    "seeds/people.csv": "id,name\n1,ann\n2,\n2,bo\n",
    "models/inner.sql": "{{ config(materialized='ephemeral') }} from {{ ref('people') }}",
    "models/doubled.sql": "{{ config(materialized='table') }} from {{ ref('inner') }}",
    "models/after_doubled.sql": "from {{ ref('doubled') }}",
    "models/warned.sql": "from {{ ref('inner') }}",
    "models/broken.sql": "select nothing from {{ ref('warned') }}",
    "snapshots/history.yml": """
        snapshots:
          - name: history
            relation: ref('warned')
            config:
              {unique_key: id, strategy: check, check_cols: all, meta: {kenpin: {severity: warn}}}
    """,
    "models/unit.yml": """
        unit_tests:
          - name: keeps_rows
            model: after_doubled
            given: [{input: ref('doubled'), rows: [{id: 1}]}]
            expect: {rows: [{id: 1}]}
    """,
    "models/tests.yml": checks_yaml(
        doubled={"id": ["unique"]},
        warned={"name": [{"not_null": {"config": {"severity": "warn"}}}]},
    ),
}
LOGIC_TEST = """
    {{ config(tags=['unit-test']) }}
    {% call dbt_unit_testing.test('total', 'adds up') %}
      {% call dbt_unit_testing.mock_ref('amounts') %} select unnest([10, 10]) as n {% endcall %}
      {% call dbt_unit_testing.expect() %} select 20 as n {% endcall %}
    {% endcall %}
"""


def statuses(project):
    results = json.loads((project.root / "target/run_results.json").read_text())["results"]
    return {result["unique_id"]: result["status"] for result in results}


def test_in_dbts_order_each_node_ends_as_it_does_under_dbt(shop, kenpin, tmp_path):
    order = {"+meta": {"kenpin": {"publish": "before_tests"}}}
    shop.write({"dbt_project.yml": {"name": "shop", "profile": "shop", "models": order}})
    twin = DbtFolder(shutil.copytree(shop.write(PROJECT).root, tmp_path / "twin"))
    plain = subprocess.run([DBT, "build"], cwd=twin.root, capture_output=True)
    run = kenpin("build", shop.flag)

    assert run.code == plain.returncode == 1
    assert statuses(shop) == statuses(twin)
    assert set(statuses(shop).values()) == {"success", "error", "fail", "warn", "skipped"}
    assert shop.rows("from doubled") == twin.rows("from doubled")
    assert "doubled failed a test but was still replaced, as under dbt." in run.stdout
    assert "Fix first: the model broken, in models/broken.sql." in run.stdout


def test_dbt_unit_testing_needs_no_package_and_a_failure_keeps_the_export(shop, kenpin):
    total = "{{ config(materialized='external') }}"
    total += "select %s(n) as n from {{ dbt_unit_testing.ref('amounts') }}"
    shop.write(
        {
            "packages.yml": "packages: [{package: EqualExperts/dbt_unit_testing, version: 0.4.12}]",
            "models/amounts.sql": "select unnest([1, 2]) as n",
            "models/total.sql": total % "sum",
            "tests/total.sql": LOGIC_TEST,
        }
    )
    good = kenpin("build", shop.flag, "--format=json")
    assert (good.code, by_model(good.json["tests"])) == (0, {"total": "pass"}), good.output

    bad = kenpin("build", shop.write({"models/total.sql": total % "max"}).flag, "--format=json")
    assert (bad.code, by_model(bad.json["tests"])) == (1, {"total": "fail"})
    assert shop.rows("from 'total.parquet'") == [(3,)]


def test_a_database_that_another_program_holds_is_explained(shop, kenpin):
    holder = "import duckdb; held = duckdb.connect('shop.duckdb'); print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", holder], cwd=shop.root, **pipes) as other:
        other.stdout.readline()
        run = kenpin("build", shop.write({"models/a.sql": "select 1"}).flag)
        other.communicate(b"\n")
    assert run.code == 2
    assert "Close the other program" in run.stdout
