"""Findings and failing tests name their files and lines."""

import pytest

from kenpin.trace import first_rows
from tests.fixtures.projects import checks_yaml, sources_yaml

TABLE = "{{ config(materialized='table') }} "
SALES = "id,day,amount\n1,a,100\n2,a,250\n3,b,70\n"


def places(item):
    return sorted((row["file"].rpartition("/")[2], row["line"]) for row in item["origins"])


def test_the_examples_findings_name_their_lines(example, kenpin):
    project = example("trace")
    schema = project.root / "models/schema.yml"
    text = schema.read_text()

    def findings(*accepted):
        kept = text.replace("[missed]", f"{[*accepted]}").replace("[dropped, repeated]", "[]")
        schema.write_text(kept)
        run = kenpin("build", project.flag, "--vars", "night: 2", "--format=json")
        return {finding["kind"]: places(finding) for finding in run.json["findings"]}

    assert kenpin("build", project.flag).code == 0
    assert findings() == {"missed": [("sales_0401_osaka.csv", 2), ("sales_0401_osaka.csv", 3)]}
    assert findings("missed") == {
        "dropped": [("sales_0403_tokyo.csv", 3)],
        "repeated": [
            *(("products.csv", line) for line in (3, 5)),
            ("sales_0401_tokyo.csv", 3),
            ("sales_0402_tokyo.csv", 2),
            ("sales_0403_tokyo.csv", 4),
        ],
    }
    held = kenpin("trace", "daily_revenue", "--sum=revenue", "--held", project.flag)
    assert "1,234,750  daily_revenue.revenue" in held.stdout
    published = kenpin("trace", "daily_revenue", "--sum=revenue", project.flag)
    assert "held this model back" in published.stdout
    assert "Unexplained" not in published.stdout


@pytest.fixture
def project(shop):
    settings = {"path": "sales.csv", "provenance": True, "columns": {"amount": "string"}}
    return shop.write(
        {
            "sales.csv": SALES,
            "models/sources.yml": sources_yaml(sales=settings),
            "models/stg.sql": "select id, day, amount from {{ source('raw', 'sales') }}",
            "models/typed.sql": TABLE
            + "select id, try_cast(amount as int) as n from {{ ref('stg') }}",
            "models/daily.sql": TABLE
            + "select day, sum(try_cast(amount as int)) as n from {{ ref('stg') }} group by day",
            "models/tests.yml": checks_yaml(stg={"id": ["unique"]}),
        }
    )


def test_a_lost_value_names_its_line_and_a_clean_build_traces_nothing(project, kenpin, monkeypatch):
    calls = []
    with monkeypatch.context() as patch:
        patch.setattr(first_rows, "held_candidates", lambda *arguments: calls.append(arguments))
        assert (kenpin("build", project.flag).code, calls) == (0, [])
    project.write({"sales.csv": SALES.replace("250", "2x0")})
    for command in ("build", "audit"):
        findings = kenpin(command, project.flag, "--format=json").json["findings"]
        assert sorted((one["model"], *places(one)) for one in findings) == [
            ("daily", ("sales.csv", 3)),
            ("typed", ("sales.csv", 3)),
        ]
    assert "sales.csv, line 3" in kenpin("build", project.flag).stdout


def test_a_failing_test_names_the_lines_of_a_load_that_it_holds_back(project, kenpin):
    assert kenpin("build", project.flag).code == 0
    project.write({"sales.csv": SALES + "2,c,9\n"})
    (test,) = kenpin("build", project.flag, "--format=json").json["tests"]
    assert places(test) == [("sales.csv", 3), ("sales.csv", 5)]

    def trace(*flags):
        return kenpin("trace", "stg", "--where", "id = 2", project.flag, "--format=json", *flags)

    assert places(trace().json) == [("sales.csv", 3)]
    assert places(trace("--held").json) == places(test)


def test_a_test_of_a_held_table_is_traced_through_its_candidate(project, kenpin):
    project.write({"models/tests.yml": checks_yaml(typed={"n": ["not_null"]})})
    assert kenpin("build", project.flag).code == 0
    project.write({"sales.csv": SALES + "4,c,\n"})
    (test,) = kenpin("build", project.flag, "--format=json").json["tests"]
    assert places(test) == [("sales.csv", 5)]
    run = kenpin("trace", "typed", "--where", "n is null", "--held", project.flag, "--format=json")
    assert places(run.json) == places(test)
