"""Both syntaxes, on one project that is never built and lists a package that is not installed."""

import pytest

from kenpin.project import ProjectOptions
from kenpin.report.terminal.tests import failure
from kenpin.unit import TestOptions, run_tests
from tests.fixtures.store import STORE, copy_store, native_tests, wanted_statuses


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return copy_store(tmp_path_factory.mktemp("logic"))


@pytest.fixture(scope="module")
def outcome(project):
    return run_tests(ProjectOptions(project_dir=project.root))


@pytest.fixture(scope="module")
def results(outcome):
    return {test.name: test for test in outcome.tests}


def wrong_statuses(outcome):
    found = {test.name: test for test in outcome.tests}
    assert found.keys() == wanted_statuses().keys()
    return [
        found[name] for name, status in wanted_statuses().items() if found[name].status != status
    ]


def test_each_test_gets_its_status(outcome):
    assert wrong_statuses(outcome) == []


def test_messages_say_what_to_do(results):
    wanted = {test["name"]: test["description"] for test in native_tests() if "description" in test}
    wanted |= {
        "fail an input with no mock": "{% call dbt_unit_testing.mock_ref('stg_payments') %}\n"
        "  select null as order_id, null as amount\n{% endcall %}",
        "error incremental with no mock of itself": "mock_ref('new_orders')",
        "error bad SQL in a mock": "In the mock of ref('raw_orders')",
        "error bad Jinja in a mock": "'no_such_macro' is undefined",
        "error an unknown model": "Did you mean `stg_orders`?",
        "error no expectation": "expects nothing",
        "error a short row": "Row 1 of expect() has 1 of 2 values",
    }
    assert {n: results[n].message for n in wanted if wanted[n] not in results[n].message} == {}


def test_a_failure_shows_its_place_and_rows(results):
    def text(piece):
        return (
            piece
            if isinstance(piece, str)
            else getattr(piece, "text", None) or "".join(map(text, piece))
        )

    assert list(map(text, failure(results["fail display"]))) == [
        "FAIL stg_customers: fail display",
        f"  tests/unit/options.sql:{results['fail display'].line:d}",
        "  Expected 2 rows; the model gave 3 (- expected, + actual, * differs).",
        "    side  times  customer_id  name",
        "    -     1      10           b",
        "    +     2      10           b",
        "    -     1      2            a *",
        "    +     1      2            a. *",
    ]


def test_untested_models_and_guessed_types_are_named(outcome):
    assert outcome.untested_models == ["broken", "stg_payments", "untested"]
    types, spelling = outcome.notes
    assert "web.visits.visitor" in types
    assert spelling.startswith("The spelling of web.visits.seen_at is unchecked")


def test_nothing_is_built_or_installed(outcome, project):
    made = {path.name for path in project.root.iterdir()} - {path.name for path in STORE.iterdir()}
    assert made == {"profiles.yml", "target"}


@pytest.mark.parametrize(
    ("adapter", "otherwise"),
    [
        ("postgres", {}),
        (
            "spark",
            {
                # How many places Spark keeps of a decimal 10 / 3 is not known.
                "pass transformations from the project": "error",
                "fail transformations from the test": "error",
            },
        ),
    ],
)
def test_another_adapter_needs_no_profile(store, adapter, otherwise):
    pytest.importorskip(f"dbt.adapters.{adapter}")
    (store.root / "profiles.yml").unlink()
    outcome = run_tests(ProjectOptions(project_dir=store.root), TestOptions(adapter=adapter))
    assert {test.name: test.status for test in wrong_statuses(outcome)} == otherwise


@pytest.mark.engines("duckdb", "postgres")
def test_on_the_warehouse(engine, tmp_path):
    project = copy_store(tmp_path, **engine.target)
    engine.close()
    outcome = run_tests(ProjectOptions(project_dir=project.root), TestOptions(on_warehouse=True))
    assert wrong_statuses(outcome) == []
    tables = f"select * from information_schema.tables where table_schema like '{engine.schema}%'"
    assert engine.warehouse.query(tables).num_rows == 0
