"""What a project does while its models are candidates means what it means under dbt."""

import json

import pytest

from tests.fixtures.projects import by_model, checks_yaml
from tests.publishing.nights import POSITIVE, ROW, TESTED, model, tables_of

pytestmark = pytest.mark.engines("duckdb", "postgres")


@pytest.fixture
def night(shop, kenpin, engine):
    shop.target(**engine.target | {"threads": 2}).write({"macros/positive.sql": POSITIVE})

    def build(night, amount, *flags):
        engine.close()
        variables = f"--vars={{night: {night}, amount: {amount}}}"
        return kenpin("build", shop.flag, variables, *flags, "--format=json")

    return build


def passes(run):
    assert run.code == 0, run.output
    return run


def test_hooks_act_on_the_candidate_and_their_other_effects_wait(shop, engine, night):
    log = f"{engine.schema}.log"
    engine.warehouse.execute(f"create table {log} (id int, what text)")
    hooks = {
        "pre_hook": f"insert into {log} select 0, 'before'",
        "post_hook": [
            "create temporary table {{ this.name }}_unwanted as select -9 as amount",
            "delete from {{ this }} where amount in (select amount from {{ this.name }}_unwanted)",
            "create index if not exists {{ this.name }}_amount on {{ this }} (amount)",
            f"insert into {log} select max(id), '{{{{ this.name }}}}' from {{{{ this }}}}",
        ],
    }
    rows = f"{ROW} union all select 99, -9"
    shop.write(
        {
            "models/whole.sql": model("table", rows, **hooks),
            "models/grown.sql": model("incremental", rows, unique_key="id", **hooks),
            "models/tests.yml": checks_yaml(whole=TESTED, grown=TESTED),
        }
    )
    passes(night(1, 1))
    assert set(by_model(night(2, -2).json["models"]).values()) == {"held"}
    passes(night(3, 3))

    assert (engine.rows("whole"), engine.rows("grown")) == ([(3, 3)], [(1, 1), (3, 3)])
    after = [(1, "grown"), (1, "whole"), (3, "grown"), (3, "whole")]
    assert engine.rows("log") == [(0, "before")] * 6 + after


def test_a_pre_hook_that_deletes_rows_is_held_with_the_model(shop, engine, night):
    hook = "{% if is_incremental() %}delete from {{ this }} where id = 1{% endif %}"
    count = "{% if is_incremental() %}(select count(*) from {{ this }}){% else %}0{% endif %}"
    shop.write(
        {
            "models/grown.sql": model("incremental", f"{ROW}, {count} as seen", pre_hook=hook),
            "models/tests.yml": checks_yaml(grown=TESTED),
        }
    )
    passes(night(1, 1))
    assert night(2, -2).code == 1
    assert engine.rows("grown") == [(1, 1, 0)]
    passes(night(3, 3))
    assert engine.rows("grown") == [(3, 3, 0)]


def test_tests_see_the_earlier_rows_and_the_merged_ones(shop, engine, night):
    rows = "select {{ var('night') }} % 2 as id, {{ var('amount') }} as amount"
    shop.write(
        {
            "models/merged.sql": model("incremental", rows, unique_key="id"),
            "models/tests.yml": checks_yaml(merged={"id": ["unique"], "amount": ["unique"]}),
        }
    )
    for number, amount, code in [(1, 10, 0), (2, 20, 0), (3, 20, 1), (3, 10, 0), (4, 40, 0)]:
        assert night(number, amount).code == code
    assert engine.rows("merged") == [(0, 40), (1, 10)]


def test_new_columns_arrive_with_the_rows_and_the_views_follow(shop, engine, night):
    extra = "{% if var('night') > 1 %}, 7 as extra{% endif %}"
    shop.write(
        {
            "models/grown.sql": model(
                "incremental", ROW + extra, unique_key="id", on_schema_change="append_new_columns"
            ),
            "models/shown.sql": "select * from {{ ref('grown') }}",
            "models/tests.yml": checks_yaml(shown=TESTED),
        }
    )
    passes(night(1, 1))
    assert night(2, -2).code == 1
    assert engine.rows("grown") == engine.rows("shown") == [(1, 1)]
    passes(night(3, 3))
    assert engine.rows("grown") == engine.rows("shown") == [(1, 1, None), (3, 3, 7)]


def test_jinja_and_artifacts_have_only_real_names(shop, engine, night):
    """A test between `first` and `last` keeps `first` a candidate while the others are built."""
    columns = "{{ adapter.get_columns_in_relation(ref('first')) | map(attribute='name') | join }}"
    most = "{{ run_query('select max(id) from ' ~ ref('first'))[0][0] if execute }}"
    found = "{{ load_relation(ref('first')).type if execute }}"
    facts = f"'{{{{ ref('first').name }}}} {columns} {most} {found}' as facts"
    known = {"relationships": {"to": "ref('first')", "field": "id", "store_failures_as": "view"}}
    shop.write(
        {
            "models/first.sql": model("table", ROW),
            "models/middle.sql": f"select id, {facts} from {{{{ ref('first') }}}}",
            "models/last.sql": model("table", "select * from {{ ref('middle') }}"),
            "models/tests.yml": checks_yaml(last={"id": [known]}),
            "macros/schema.sql": "{% macro generate_schema_name(a, b) %}"
            "{{ target.schema }}{% endmacro %}",
        }
    )
    for number in (1, 2):
        run = passes(night(number, 1))
        expected = [(number, f"first idamount {number} table")]
        assert engine.rows("last") == engine.rows("middle") == expected
    (failures,) = set(tables_of(engine)) - {"first", "middle", "last"}
    assert engine.rows(failures) == [], run.output
    written = {name: text for name, text in shop.files("target").items() if b"kenpin__" in text}
    assert list(written) == []


def test_a_contract_and_its_constraints_hold(shop, engine, night):
    def contracted(name, *constraints):
        columns = [
            {"name": "id", "data_type": "int", "constraints": list(constraints)},
            {"name": "amount", "data_type": "int", "data_tests": ["positive"]},
        ]
        return {"name": name, "config": {"contract": {"enforced": True}}, "columns": columns}

    refers = {"type": "foreign_key", "expression": f"{engine.schema}.parent (id)"}
    described = [contracted("parent", {"type": "primary_key"}), contracted("child", refers)]
    shop.write(
        {
            "models/parent.sql": model("table", ROW),
            "models/child.sql": model("table", "select * from {{ ref('parent') }}"),
            "models/tests.yml": {"models": described},
        }
    )
    passes(night(1, 1))
    passes(night(2, 2))

    assert engine.rows("child") == [(2, 2)]
    assert engine.warehouse.primary_key(engine.relation("parent")) == ["id"]


def test_an_unselected_view_shows_the_candidate_to_its_readers(shop, engine, night):
    shop.write(
        {
            "models/first.sql": model("table", ROW),
            "models/middle.sql": "select * from {{ ref('first') }}",
            "models/last.sql": "select middle.* from {{ ref('middle') }}",
            "models/tests.yml": checks_yaml(last=TESTED),
        }
    )
    passes(night(1, 1))
    bad = night(2, -2, "--select", "first", "last")

    assert by_model(bad.json["models"]) == {"first": "held", "last": "held"}
    passes(night(3, 3, "--select", "first", "last"))
    assert engine.rows("middle") == [(3, 3)]


def test_what_cannot_be_held_is_named_and_never_built_from_held_rows(shop, engine, night):
    own = """
        {% materialization own, default %}
        {% call statement('main') %}
        drop table if exists {{ this }}; create table {{ this }} as {{ sql }}
        {% endcall %}
        {% do adapter.commit() %}{{ return({'relations': [this]}) }}
        {% endmaterialization %}"""
    shop.write(
        {
            "macros/own.sql": own,
            "models/first.sql": model("table", ROW),
            "models/a_custom.sql": model("own", "select * from {{ ref('first') }}"),
            "models/shown.sql": "select * from {{ ref('first') }}",
            "models/eager.sql": model("table", ROW, meta={"kenpin": {"publish": "before_tests"}}),
            "models/tests.yml": checks_yaml(shown=TESTED, eager=TESTED),
        }
    )
    good = passes(night(1, 1))
    bad = night(2, -2)

    assert any("a_custom" in note and "`own`" in note for note in good.json["notes"])
    statuses = {"first": "held", "shown": "held", "a_custom": "skipped", "eager": "success"}
    assert by_model(bad.json["models"]) == statuses
    assert (engine.rows("a_custom"), engine.rows("eager")) == ([(1, 1)], [(2, -2)])


@pytest.mark.engines("duckdb")
def test_a_python_model_reads_and_makes_candidates(shop, engine, night):
    shop.write(
        {
            "models/first.sql": model("table", ROW),
            "models/doubled.py": """
                def model(dbt, session):
                    dbt.config(materialized="incremental", unique_key="id")
                    return dbt.ref("first").project("id, amount * 2 as amount")
            """,
            "tests/both.sql": "select 1 from {{ ref('first') }}, {{ ref('doubled') }} as d "
            "where d.amount < 0",
        }
    )
    for number, amount, code in [(1, 1, 0), (2, -2, 1), (3, 3, 0)]:
        run = night(number, amount)
        assert run.code == code, run.output

    assert engine.rows("doubled") == [(1, 2), (3, 6)]


def test_a_failure_shows_its_rows_and_what_readers_see(shop, engine, kenpin, night):
    shop.write({"models/a.sql": model("table", ROW), "models/t.yml": checks_yaml(a=TESTED)})
    passes(night(1, 1))
    shop.write({"models/b.sql": "select * from {{ ref('a') }}"})
    bad = night(2, -2)
    (test,) = bad.json["tests"]
    held, skipped = bad.json["models"]

    assert test["failing_rows"]["rows"] == [["2", "-2"]]
    query = (shop.root / test["failing_rows"]["query_file"]).read_text()
    assert engine.warehouse.query(query).to_pylist() == [{"id": 2, "amount": -2}]
    assert (held["readers_see"], skipped["readers_see"]) == ("earlier_rows", "nothing")
    assert held["published_at"]
    results = json.loads((shop.root / "target/run_results.json").read_text())["results"]
    assert results[0]["status"] == "error"


@pytest.mark.engines("duckdb")
def test_unit_tests_and_the_latest_versions_view_work_on_a_first_night(shop, engine, night):
    described = checks_yaml(last=TESTED)
    pointed = {"materialized": "table", "latest_version_pointer": {"enabled": True}}
    described["models"].append({"name": "first", "config": pointed, "versions": [{"v": 1}]})
    given = [{"input": "ref('first')", "rows": [{"id": 7}]}]
    described["unit_tests"] = [
        {"name": "passes_on", "model": "last", "given": given, "expect": {"rows": [{"id": 7}]}}
    ]
    shop.write(
        {
            "models/first_v1.sql": ROW,
            "models/last.sql": "select * from {{ ref('first') }}",
            "models/tests.yml": described,
        }
    )
    assert len(passes(night(1, 1)).json["tests"]) == 2
    assert night(2, -2).code == 1

    assert engine.rows("first") == [(1, 1)]


def test_a_microbatch_refresh_that_fails_on_a_later_day_keeps_every_day(shop, engine, night):
    keyed = {"unique_key": "id"} if engine.name == "postgres" else {}
    sql = """
        {% set day = model.batch.event_time_start.day if model.batch else 1 %}
        select {{ day }} as id, timestamp '2024-01-0{{ day }}' as at_time,
            {{ 'typo' if day == 3 and var('amount') < 0 else var('night') }} as amount"""
    batches = {"event_time": "at_time", "batch_size": "day", "begin": "2024-01-01"}
    batched = model("incremental", sql, incremental_strategy="microbatch", **batches, **keyed)
    shop.write({"models/days.sql": batched})
    days = ["--event-time-start=2024-01-01", "--event-time-end=2024-01-04"]

    for number, amount, flags, shown in [
        (1, 1, [], 1),
        (2, -1, ["--full-refresh"], 1),
        (3, 1, [], 3),
    ]:
        run = night(number, amount, *days, *flags)
        assert run.code == (amount < 0), run.output
        assert [(id, amount) for id, _, amount in engine.rows("days")] == [
            (day, shown) for day in (1, 2, 3)
        ]
