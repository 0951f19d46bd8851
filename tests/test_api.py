import json
import subprocess
import sys

import jsonschema
import pytest

from kenpin import api
from kenpin.report.json import to_json
from tests.fixtures.projects import sources_yaml

UNIT_TEST = {
    "name": "casts",
    "model": "typed",
    "given": [{"input": "source('raw', 'sales')", "rows": [{"qty": "7"}]}],
    "expect": {"rows": [{"qty": 7}]},
}


def test_each_job_returns_an_outcome_that_fits_the_output_schema(shop, kenpin, capsys):
    shop.write(
        {
            "a.csv": "qty\n1\nmany\n",
            "models/sources.yml": sources_yaml(sales={"path": "a.csv", "types": "text"}),
            "models/typed.sql": "select try_cast(qty as int) qty from {{ source('raw', 'sales') }}",
            "models/tests.yml": {"unit_tests": [UNIT_TEST]},
        }
    )
    outcomes = [
        api.load(shop.root),
        api.audit(shop.root),
        api.test(shop.root),
        api.run(shop.root / "a.csv", "a.parquet", {"columns": {"qty": "long"}}),
        api.diff_tables(shop.root / "a.csv", shop.root / "shop.duckdb:raw.sales"),
        api.build(shop.root / "nowhere"),
    ]

    assert capsys.readouterr() == ("", "")
    assert [outcome.status for outcome in outcomes] == [
        "pass",
        "fail",
        "pass",
        "fail",
        "pass",
        "error",
    ]
    assert outcomes[1].findings[0].samples == ["many"]
    with pytest.raises(api.DataError, match="line 3"):
        outcomes[3].raise_for_status()
    schema = kenpin("schema", "output").json
    for outcome in outcomes:
        jsonschema.validate(json.loads(to_json(outcome)), schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(json.loads(to_json(outcomes[0])) | {"loads": [{}]}, schema)


def test_a_bad_monitor_setting_is_in_the_outcome(shop):
    audited = api.audit(shop.root, api.MonitorSettings("warehouse"))
    built = api.build(shop.root, monitor=api.MonitorSettings(webhook="chat"))

    assert "writes nothing to the warehouse" in str(audited.errors[0])
    assert "not an http or https URL" in str(built.errors[0])
    assert not (shop.root / "shop.duckdb").exists()


def test_the_config_schema_takes_short_forms_and_refuses_a_misspelt_key(kenpin):
    schema = kenpin("schema", "config").json
    columns = {"a": "long", "b": {"type": "date", "format": "%F", "null_markers": ["-", 0]}}

    jsonschema.validate({"path": "a.csv", "header": False, "key": "a", "columns": columns}, schema)
    with pytest.raises(jsonschema.ValidationError, match="encodng"):
        jsonschema.validate({"path": "a.csv", "encodng": "cp932"}, schema)


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "kenpin", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)

    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"dbt", "duckdb", "pyarrow", "pydantic", "sqlglot"}


def test_nothing_that_a_model_prints_gets_into_the_json(shop, kenpin_process):
    model = """
        import os
        def model(dbt, session):
            print("from Python")
            os.write(1, b"from C")
            return session.sql("select 1 as a")
    """
    shop.write({"models/noisy.py": model})

    run = kenpin_process("build", shop.flag, "--format", "json")

    assert run.json["status"] == "pass"
    assert "from C" in run.stderr


def test_one_projects_deprecations_do_not_fail_the_next_one(shop):
    old = "models: [{name: a, columns: [{name: n, data_tests: [accepted_values: {values: [1]}]}]}]"
    api.build(shop.write({"models/a.sql": "select 1 as n", "models/a.yml": old}).root)
    shop.write({"models/a.yml": "models: []"})

    assert api.build(shop.root, api.BuildSettings(warn_error=True)).status == "pass"
