import os
import socket
from xml.etree import ElementTree

import pytest

from kenpin.project import ProjectOptions
from kenpin.unit import TestOptions, watch
from tests.fixtures.projects import OFFLINE

TOTALS = "select sum(amount) as total from {{ ref('payments') }}"
PACKAGE_TEST = """
    {{ config(tags=['unit-test']) }}
    {% call dbt_unit_testing.test('totals', 'adds <payments>') %}
      {% call dbt_unit_testing.mock_ref('payments') %}
        select 10 as amount union all select 10
      {% endcall %}
      {% call dbt_unit_testing.expect() %} select 20 as total {% endcall %}
    {% endcall %}
"""


def unit_test(name, model, given, expected, **more):
    inputs = [{"input": call, **rows} for call, rows in given.items()]
    return {"name": name, "model": model, "given": inputs, "expect": expected, **more}


def statuses(run):
    return {test["name"]: test["status"] for test in run.json.get("tests", ())}


@pytest.fixture
def project(shop):
    from_seed = unit_test(
        "reads_the_seed", "payments", {"ref('raw')": {}}, {"format": "csv", "fixture": "wanted"}
    )
    return shop.write(
        {
            "seeds/raw.csv": "amount\n5\n",
            "models/payments.sql": "select * from {{ dbt_unit_testing.ref('raw') }}",
            "models/totals.sql": TOTALS,
            "models/other.sql": "select 1 as one",
            "models/tests.yml": {"unit_tests": [from_seed]},
            "tests/fixtures/wanted.csv": "amount\n5\n",
            "tests/totals_add_up.sql": PACKAGE_TEST,
        }
    )


def test_selection(kenpin, project):
    def selected(*flags):
        run = kenpin("test", project.flag, "--format=json", *flags)
        return run.code, list(statuses(run))

    assert selected() == (0, ["reads_the_seed", "adds <payments>"])
    assert selected("--select", "tag:unit-test") == (0, ["adds <payments>"])
    assert selected("-m", "payments", "other") == (0, ["reads_the_seed"])
    assert selected("-s", "payments+", "--exclude", "test_type:unit") == (0, ["adds <payments>"])
    assert selected("-k", "ADDS") == (0, ["adds <payments>"])
    assert selected("-k", "nothing") == selected("-s", "other") == (2, [])


def test_a_failure_in_text_and_junit(kenpin, project, tmp_path):
    project.write({"models/totals.sql": TOTALS.replace("sum", "max")})
    run = kenpin("test", project.flag, "--junit", "reports/junit.xml")
    table = "    diff  count  total\n    -     1      20 *\n    +     1      10 *"
    assert run.code == 1
    assert "FAIL totals: adds <payments>\n  tests/totals_add_up.sql:3\n" in run.stdout
    assert table in run.stdout
    assert "1 model with no logic test: other\n2 tests: 1 passed, 1 failed." in run.stdout
    (suite,) = ElementTree.parse(tmp_path / "reports" / "junit.xml").getroot()
    assert (suite.get("tests"), suite.get("failures"), suite.get("errors")) == ("2", "1", "0")
    assert suite[1].get("name") == "adds <payments>"
    assert table in suite[1].find("failure").text


def test_a_run_that_cannot_start_is_an_error_in_junit(kenpin, shop, tmp_path):
    run = kenpin("test", shop.flag, "--junit", "junit.xml")
    assert run.code == 2
    assert "no logic tests" in ElementTree.parse(tmp_path / "junit.xml").find(".//error").text


def test_a_test_that_dbt_cannot_parse_stops_no_other(kenpin, project):
    bad = [
        unit_test("no_model", "absent", {}, {"rows": []}),
        unit_test("no_fixture", "other", {}, {"format": "csv", "fixture": "absent"}),
        unit_test("fine", "other", {}, {"rows": [{"one": 1}]}),
    ]
    kenpin("test", project.flag)
    project.write(
        {
            "models/more.yml": {"unit_tests": bad},
            "tests/unclosed.sql": "{% call dbt_unit_testing.test('other') %}",
        }
    )
    wanted = dict.fromkeys(["no_model", "no_fixture", "unclosed"], "error")
    wanted |= dict.fromkeys(["fine", "reads_the_seed", "adds <payments>"], "pass")
    # The second run would read whatever the first had cached.
    for _ in range(2):
        run = kenpin("test", project.flag, "--format=json")
        assert (run.code, statuses(run)) == (1, wanted)


def test_the_tests_of_a_model_that_is_enabled_again_run(kenpin, project):
    wrong = unit_test(
        "wrong", "totals", {"ref('payments')": {"rows": []}}, {"rows": [{"total": 1}]}
    )
    project.write({"models/more.yml": {"unit_tests": [wrong]}})
    project.write({"models/totals.sql": "{{ config(enabled=false) }}" + TOTALS})
    assert "wrong" not in statuses(kenpin("test", project.flag, "--format=json"))
    project.write({"models/totals.sql": TOTALS})
    run = kenpin("test", project.flag, "--format=json", "-s", "totals")
    assert (run.code, statuses(run)) == (1, {"wrong": "fail", "adds <payments>": "pass"})
    assert not run.json.get("untested_models")


def test_vars_yml_and_dotenv_are_read(kenpin, shop, tmp_path):
    shop.write(
        {
            "models/rate.sql": "select {{ var('rate', 0) }} as rate, "
            "'{{ env_var('SHOP_REGION', 'none') }}' as region",
            "models/tests.yml": {
                "unit_tests": [unit_test("t", "rate", {}, {"rows": [{"rate": 8, "region": "jp"}]})]
            },
            "vars.yml": {"vars": {"rate": 8}},
        }
    )
    (tmp_path / ".env").write_text("SHOP_REGION=jp\n")
    assert kenpin("test", shop.flag).code == 0
    (tmp_path / ".env").write_text("SHOP_REGION=us\n")
    assert kenpin("test", shop.flag).code == 1
    assert "SHOP_REGION" not in os.environ


def test_a_project_that_pins_another_dbt_is_tested(kenpin, project):
    with (project.root / "dbt_project.yml").open("a") as file:
        file.write("\nrequire-dbt-version: ['>=1.9.0', '<1.10.0']\n")
    assert kenpin("test", project.flag).code == 0


def test_another_missing_package_is_still_reported(kenpin, project):
    project.write(
        {"packages.yml": {"packages": [{"package": "dbt-labs/dbt_utils", "version": "1.3.0"}]}}
    )
    run = kenpin("test", project.flag)
    assert run.code == 2
    assert "dbt deps" in run.stdout


def test_an_installed_copy_of_the_package_is_not_called(kenpin, project):
    project.write(
        {
            "packages.yml": {"packages": [{"local": "dbt_packages/theirs"}]},
            "dbt_packages/theirs/dbt_project.yml": {"name": "dbt_unit_testing"},
            "dbt_packages/theirs/macros/m.sql": "{% macro test() %}{{ 1 / 0 }}{% endmacro %}",
        }
    )
    assert kenpin("test", project.flag).code == 0


def test_a_test_reads_no_file_and_follows_the_profiles_settings(kenpin, shop):
    tests = [
        unit_test("file", "from_file", {}, {"rows": [{"a": 1}]}),
        unit_test("zone", "day", {}, {"rows": [{"day": "2024-01-02"}]}),
    ]
    shop.target(
        type="duckdb",
        path="shop.duckdb",
        schema="shop",
        settings={"TimeZone": "Asia/Tokyo"},
        **OFFLINE,
    )
    shop.write(
        {
            "a.csv": "a\n1\n",
            "models/from_file.sql": f"select * from read_csv('{shop.root}/a.csv')",
            "models/instant.sql": "select timestamptz '2024-01-01 20:00:00+00' as moment",
            "models/day.sql": "select moment::date as day from {{ ref('instant') }}",
            "models/tests.yml": {"unit_tests": tests},
        }
    )
    run = kenpin("test", shop.flag, "--format=json")
    assert statuses(run) == {"file": "error", "zone": "pass"}


def test_build_runs_the_packages_tests_without_the_package(kenpin, project):
    run = kenpin("build", project.flag, "--format=json")
    assert (run.code, statuses(run)["adds <payments>"]) == (0, "pass")
    assert project.rows("select total from totals") == [(5,)]
    project.write({"models/totals.sql": TOTALS.replace("sum", "max")})
    run = kenpin("build", project.flag, "--format=json")
    assert (run.code, statuses(run)["adds <payments>"]) == (1, "fail")


def test_watch_is_never_stale(project):
    outcomes = watch(ProjectOptions(project_dir=project.root), TestOptions())

    def after(files):
        before = {path: path.stat() for name in files if (path := project.root / name).exists()}
        project.write(files)
        # As `cp -p` would leave them.
        for path, old in before.items():
            os.utime(path, ns=(old.st_atime_ns, old.st_mtime_ns))
        outcome = next(outcomes)
        return {test.name.split()[0]: test.status for test in outcome.tests or ()} or outcome.status

    def both(seed, adds):
        return {"reads_the_seed": seed, "adds": adds}

    assert after({}) == both("pass", "pass")
    assert after({"models/totals.sql": TOTALS.replace("sum", "max")}) == {"adds": "fail"}
    # A test that failed stays in sight.
    assert after({"models/other.sql": "select 2 as one"}) == {"adds": "fail"}
    assert after({"models/totals.sql": TOTALS}) == {"adds": "pass"}
    assert after({"seeds/raw.csv": "amount\n6\n"}) == both("fail", "pass")
    assert after({"tests/fixtures/wanted.csv": "amount\n6\n"}) == both("pass", "pass")
    assert after({"tests/fixtures/wanted.csv": "amount\n7\n"}) == both("fail", "pass")
    inline = unit_test("reads_the_seed", "payments", {"ref('raw')": {}}, {"rows": [{"amount": 6}]})
    assert after({"models/tests.yml": {"unit_tests": [inline]}}) == both("pass", "pass")
    assert after({"models/totals.sql": "{% if %}"}) == "error"
    macro = "{% macro total() %}sum(amount){% endmacro %}"
    calling = {
        "macros/m.sql": macro,
        "models/totals.sql": TOTALS.replace("sum(amount)", "{{ total() }}"),
    }
    assert after(calling) == both("pass", "pass")
    assert after({"macros/m.sql": macro.replace("sum", "max")}) == both("pass", "fail")
    outcomes.close()


@pytest.fixture
def no_network(monkeypatch):
    def refuse(*arguments):
        pytest.fail(f"a connection was opened: {arguments}")

    monkeypatch.setattr(socket.socket, "connect", refuse)
    monkeypatch.setattr(socket, "getaddrinfo", refuse)


@pytest.mark.usefixtures("no_network")
def test_the_bigquery_example(kenpin, example):
    pytest.importorskip("dbt.adapters.bigquery")
    project = example("bigquery")
    run = kenpin("test", project.flag, "--format=json")
    assert (run.code, list(statuses(run).values())) == (0, ["pass"] * 5)

    model = project.root / "models" / "marts" / "customers.sql"
    model.write_text(model.read_text().replace("avg(total)", "approx_count_distinct(total)"))
    run = kenpin("test", project.flag, "-s", "customers")
    assert run.code == 1
    assert "BigQuery's APPROX_COUNT_DISTINCT" in run.stdout


@pytest.mark.usefixtures("no_network")
def test_what_postgres_settings_decide_is_not_guessed(kenpin, shop):
    pytest.importorskip("dbt.adapters.postgres")
    rows = {
        "ref('events')": {
            "rows": [{"name": name, "seen": "2024-01-01 20:00:00+00"} for name in "aB"]
        }
    }
    tests = [
        unit_test("zone", "summary", rows, {"rows": [{"day": "2024-01-02"}]}),
        unit_test("order", "summary", rows, {"rows": [{"first_name": "a"}]}),
        unit_test("neither", "summary", rows, {"rows": [{"events": 2}]}),
    ]
    secrets = dict.fromkeys(("host", "user", "password"), "{{ env_var('NOT_SET') }}")
    shop.target(
        type="postgres",
        port="{{ env_var('NOT_SET') | as_number }}",
        dbname="shop",
        schema="shop",
        **secrets,
    )
    shop.write(
        {
            "models/events.sql": "select 'a' as name, now() as seen",
            "models/summary.sql": "select min(seen)::date as day, min(name) as first_name, "
            "count(*) as events from {{ ref('events') }}",
            "models/tests.yml": {"unit_tests": tests},
        }
    )
    run = kenpin("test", shop.flag, "--format=json")
    assert statuses(run) == {"zone": "error", "order": "error", "neither": "pass"}
    assert "kenpin_time_zone" in run.json["tests"][0]["message"]
    settings = "{kenpin_time_zone: Asia/Tokyo, kenpin_collation: en_US.UTF-8}"
    assert kenpin("test", shop.flag, "--vars", settings).code == 0


def test_the_warehouse_runs_in_its_own_time_zone(kenpin, shop, postgres, monkeypatch):
    monkeypatch.setenv("PGTZ", "Asia/Tokyo")
    wanted = {"rows": [{"day": "2024-01-02", "seen": "2024-01-02 05:00:00", "bucket": 1}]}
    shop.target(**postgres.target).write(
        {
            "models/day.sql": "select seen, seen::date as day, "
            "width_bucket(1, 0, 9, 3) as bucket "
            "from (select timestamptz '2024-01-01 20:00:00+00' as seen) as events",
            "models/tests.yml": {"unit_tests": [unit_test("zone", "day", {}, wanted)]},
        }
    )
    assert "PostgreSQL's WIDTH_BUCKET" in kenpin("test", shop.flag).stdout
    assert kenpin("test", shop.flag, "--on-warehouse").code == 0


def test_a_data_type_that_is_not_the_warehouses_own_name(kenpin, shop, postgres):
    def model(name, data_type, **config):
        return {"name": name, "config": config, "columns": [{"name": name, "data_type": data_type}]}

    given = {"ref('code')": {"rows": [{"code": "01"}]}, "ref('size')": {"rows": [{"size": 2}]}}
    shop.target(**postgres.target).write(
        {
            "models/code.sql": "select 'a' as code",
            "models/size.sql": "select 1 as size",
            "models/both.sql": "select * from {{ ref('code') }}, {{ ref('size') }}",
            "models/tests.yml": {
                "models": [
                    model("code", "string", contract={"enforced": True}),
                    model("size", "number"),
                ],
                "unit_tests": [
                    unit_test("t", "both", given, {"rows": [{"code": "01", "size": 2}]})
                ],
            },
        }
    )
    assert kenpin("test", shop.flag, "--on-warehouse").code == 0


def test_inputs_in_several_databases_with_names_in_japanese(kenpin, shop):
    table = {"name": "売上", "columns": [{"name": "金 額", "data_type": "map(text, int)"}]}
    source = {"name": "raw", "database": "lake", "quoting": {"identifier": True}, "tables": [table]}
    source["config"] = {"meta": {"external_location": "read_csv('{name}.csv')"}}
    given = {"source('raw', '売上')": {"rows": [{"金 額": {"a": 2}}]}}
    tests = [
        unit_test("same", "top", given, {"rows": [{"金 額": {"a": 2}}]}),
        unit_test("fraction", "top", given, {"rows": [{"金 額": {"a": 1.6}}]}),
    ]
    shop.write(
        {
            "models/middle.sql": "select * from {{ source('raw', '売上') }}",
            "models/top.sql": "select * from {{ ref('middle') }}",
            "models/tests.yml": {"sources": [source], "unit_tests": tests},
        }
    )
    assert statuses(kenpin("test", shop.flag, "--format=json")) == {
        "same": "pass",
        "fraction": "fail",
    }


def test_sql_beside_the_tests_is_not_passed_unrun(kenpin, project):
    project.write({"tests/totals_add_up.sql": PACKAGE_TEST + "union all select 1"})
    run = kenpin("test", project.flag, "--format=json")
    assert (run.code, statuses(run)["totals_add_up"]) == (1, "error")


def test_files_as_windows_saves_them(kenpin, project):
    for name in ("models/totals.sql", "tests/totals_add_up.sql", "tests/fixtures/wanted.csv"):
        text = (project.root / name).read_text().replace("\n", "\r\n")
        project.write({name: text.encode("utf-8-sig")})
    assert kenpin("test", project.flag).code == 0


def test_postgres_columns_of_jsonb_and_of_a_fixed_length(kenpin, shop):
    pytest.importorskip("dbt.adapters.postgres")
    types = {"prefs": "jsonb", "region": "char(2)"}
    table = {"name": "members", "columns": [{"name": n, "data_type": t} for n, t in types.items()]}

    def case(name, row, wanted):
        given = {"source('raw', 'members')": {"rows": [row]}}
        return unit_test(name, "mail", given, {"rows": [wanted]})

    tests = [
        case("jsonb", {"prefs": '{"mail":{"on":1,"a":2}}'}, {"mail": '{"a": 2, "on": 1}'}),
        case("full", {"region": "13"}, {"region": "13"}),
        case("short", {"region": "1"}, {"region": "1"}),
    ]
    source = {"name": "raw", "tables": [table]}
    shop.write(
        {
            "models/mail.sql": "select prefs ->> 'mail' as mail, region "
            "from {{ source('raw', 'members') }}",
            "models/tests.yml": {"sources": [source], "unit_tests": tests},
        }
    )
    run = kenpin("test", shop.flag, "--adapter=postgres", "--format=json")
    assert statuses(run) == {"jsonb": "pass", "full": "pass", "short": "error"}
