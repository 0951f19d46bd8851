"""Changes that are easy to take for none."""

import pytest

from tests.diff.test_revisions import diff
from tests.fixtures.projects import by_model, sources_yaml


@pytest.mark.engines("duckdb", "postgres")
def test_a_source_that_appends_has_its_earlier_rows(kenpin, repository, engine):
    engine.close()
    engine.write_profile(repository.root, "shop")
    sources = sources_yaml(
        sales={"path": "data/*.csv", "mode": "append", "incremental": True, "provenance": True}
    )
    sources["sources"][0]["schema"] = engine.schema
    repository.commit(
        {
            "data/1.csv": "id,amount\n1,-5\n",
            "data/2.csv": "id,amount\n2,7\n",
            "models/sources.yml": sources,
            "models/paid.sql": "select id, amount + 0 as paid, _kenpin_file, "
            "_kenpin_loaded_at as seen_at from {{ source('raw', 'sales') }}",
        }
    )
    assert kenpin("load", repository.flag).code == 0
    (repository.root / "data/1.csv").unlink()
    repository.write({"data/3.csv": "id,amount\n3,9\n"})
    repository.edit("models/paid.sql", "amount + 0", "abs(amount)")

    tables, _ = diff(kenpin, repository, "--base=main")

    paid = tables["paid"]
    assert (paid["rows_after"], paid["rows_changed"], paid["columns"]) == (3, 1, ["paid"])
    assert len(engine.rows("sales")) == 2


def test_an_exports_file_options_and_floats_that_are_no_sum(kenpin, repository):
    export = (
        "{{ config(materialized='external', location='out/NAME.csv', options=HOW) }} select 1 a"
    )
    hook = "copy {{ this }} to 'out/hook.csv' (header true)"
    repository.commit(
        {
            "models/piped.sql": export.replace("NAME", "a").replace("HOW", "{'delimiter': ','}"),
            "models/moved.sql": export.replace("NAME", "b").replace("HOW", "{}"),
            "models/kept.sql": export.replace("NAME", "c").replace("HOW", "{'HEADER': true}"),
            "models/hooked.sql": f'{{{{ config(post_hook="{hook}") }}}} select 1 as n',
            "models/seconds.sql": "select id, fmod(1700000000.001::double, 1e10) as x "
            "from range(1) as t(id)",
        }
    )
    repository.edit("models/piped.sql", "','", "'|'").edit("models/moved.sql", "b.csv", "b.json")
    repository.edit("models/kept.sql", "HEADER", "header").edit(
        "models/hooked.sql", "true", "false"
    )
    repository.edit("models/seconds.sql", ".001", ".002")

    tables, _ = diff(kenpin, repository, "--base=main")

    assert by_model(tables.values(), "file_changes") == {
        "piped": ['delimiter: "," -> "|"'],
        "moved": ['location: "out/b.csv" -> "out/b.json"'],
        "out/hook.csv": ['options: "header true" -> "header false"'],
        **{name: [] for name in ("kept", "hooked", "seconds")},
    }
    causes = {name for name, table in tables.items() if table["root_cause"]}
    assert causes == {"piped", "moved", "out/hook.csv", "seconds"}
    assert tables["hooked"]["status"] == "same"


def test_a_package_that_is_committed_is_each_sides_own(kenpin, repository):
    repository.commit(
        {
            "packages.yml": {"packages": [{"package": "acme/money", "version": "1.0.0"}]},
            "dbt_packages/money/dbt_project.yml": {"name": "money"},
            "dbt_packages/money/macros/tax.sql": "{% macro tax() %} 8 {% endmacro %}",
            "models/taxed.sql": "select {{ money.tax() }} as tax",
        }
    )
    repository.edit("dbt_packages/money/macros/tax.sql", "8", "10")

    tables, _ = diff(kenpin, repository, "--base=main")

    assert tables["taxed"]["columns"] == ["tax"]
