"""Sources whose columns nobody declared: what can still be checked is, and nothing more."""

import pytest

from kenpin.project import ProjectOptions
from kenpin.unit import TestOptions, run_tests

RAW = "{{ source('raw', 'orders') }}"
STAGING = {
    "typed": "select cast(id as int) as id, cast(price as numeric(9, 2)) as price, "
    f"cast(code as {{{{ dbt.type_string() }}}}) as code, note, "
    f"cast(paid_at as {{{{ 'timestamptz' if target.type == 'postgres' else 'timestamp' }}}}) "
    f"as paid_at from {RAW}",
    "renamed": "with t as (select * from {{ ref('typed') }}) select price as cost from t",
    "copied": f"select labels as tags2 from {RAW}",
    "listed": "select 1 as one {% for c in adapter.get_columns_in_relation(ref('copied')) %}"
    ", {{ c.name }} {% endfor %} from {{ ref('copied') }}",
    "starred": f"select * from {RAW}",
}
SOURCE, TYPED = "source('raw', 'orders')", "ref('typed')"
# By model: its SQL, its input, the input's row, the expected row, and what the result says.
EVERYWHERE = {
    "slip": ("select coalesce(discont, 0) as x", SOURCE, {"discount": 0}, 0, "reads `discont`"),
    "slip_in_the_mock": ("select email as x", SOURCE, {"emial": "a"}, None, "has `emial`"),
    "slip_above": ("select stauts as x", "ref('starred')", {"status": "a"}, None, "`stauts`"),
    "left_out": ("select line2 as x", SOURCE, {"line1": "a"}, None, "pass"),
    "both_read": ("select coalesce(tags, tag) as x", SOURCE, {"tag": "a"}, "a", "pass"),
    "past_the_scale": ("select price as x", TYPED, {"price": 1.005}, 1.005, "1.005 does not fit"),
    "handed_on": ("select cost as x", "ref('renamed')", {"cost": 1.005}, 1.005, "does not fit"),
    "in_the_scale": ("select cost as x", "ref('renamed')", {"cost": 1.05}, 1.05, "pass"),
    "a_date": ("select day < current_date as x", SOURCE, {"day": "2024-01-02"}, True, "pass"),
    "a_time": (
        "select seen < '2024-01-02 11:00:00' as x",
        *(SOURCE, {"seen": "2024-01-02T10:00:00"}, True, "pass"),
    ),
    "text_like_a_date": (
        "select nullif(at1, '') as x",
        SOURCE,
        {"at1": "2024-01-02"},
        "2024-01-02",
        "pass",
    ),
}
MIXED = {
    "known": ("select code = 1 as x", TYPED, {"code": "1"}, True, "would reject this SQL"),
    "known_beside_unknown": (
        "select coalesce(note, 'a') = 'a' and code = id as x",
        *(TYPED, {"code": "1", "id": 1, "note": "a"}, True, "at `code`"),
    ),
    "guessed": ("select note = 1 as x", TYPED, {"note": "1"}, True, "pass"),
    "made_from_a_guess": (
        "select (select max(coalesce(y, '1')) from (select note as y) as t) = id as x",
        *(TYPED, {"id": 1}, True, "pass"),
    ),
}
ON_POSTGRES = {
    "json_by_its_use": ("select doc #>> '{a,0}' as x", SOURCE, {"doc": '{"a": [7]}'}, "7", "pass"),
    "json_renamed": (
        "select (select body -> 'a' ->> 'b' from (select raw_body as body) as t) as x",
        *(SOURCE, {"raw_body": {"a": {"b": "c"}}}, "c", "pass"),
    ),
    "json_behind_a_model": (
        "select tags2 ->> 0 as x",
        "ref('copied')",
        {"tags2": "[1]"},
        "1",
        "pass",
    ),
    "the_yaml_to_add": (
        "select coalesce(one, one) ->> 'a' as x",
        *(SOURCE, {"one": "{}"}, None, "- {name: one, data_type: text}"),
    ),
}
ON_BIGQUERY = {
    "structs_as_sql": (
        "select (select max(concat(id, name)) from unnest(lines)) as x",
        *(SOURCE, {"lines": ['struct(1 as id, "a" as name)']}, "1a", "pass"),
    ),
    "a_column_that_a_macro_hides": (
        "select coalesce(nickname, name) as x",
        *("ref('listed')", {"name": "a"}, "a", "pass"),
    ),
    "an_instant_with_a_date": (
        "select paid_at < current_date as x",
        *(TYPED, {"paid_at": "2024-01-02"}, True, "mixes DATE with TIMESTAMP"),
    ),
}


def said(shop, cases, adapter):
    files = {f"models/{name}.sql": sql for name, sql in STAGING.items()}
    if adapter == "bigquery":
        files = {name: sql.replace("numeric(9, 2)", "numeric") for name, sql in files.items()}
    tests = []
    for name, (sql, call, row, value, _) in cases.items():
        files[f"models/{name}.sql"] = f"{sql} from {{{{ {call} }}}}"
        given, expect = [{"input": call, "rows": [row]}], {"rows": [{"x": value}]}
        tests.append({"name": f"of_{name}", "model": name, "given": given, "expect": expect})
    sources = [{"name": "raw", "tables": [{"name": "orders"}]}]
    shop.write(files | {"models/tests.yml": {"sources": sources, "unit_tests": tests}})
    outcome = run_tests(ProjectOptions(project_dir=shop.root), TestOptions(adapter=adapter))
    return {test.model: test.message or test.status for test in outcome.tests}


@pytest.mark.parametrize(
    ("adapter", "cases"),
    [
        ("duckdb", EVERYWHERE),
        ("postgres", EVERYWHERE | MIXED | ON_POSTGRES),
        ("bigquery", MIXED | ON_BIGQUERY),
    ],
    ids=["duckdb", "postgres", "bigquery"],
)
def test_each_case_says_what_it_should(shop, adapter, cases):
    pytest.importorskip(f"dbt.adapters.{adapter}")
    found = said(shop, cases, adapter)
    assert {name: found[name] for name, case in cases.items() if case[-1] not in found[name]} == {}


def test_a_pivot_statement_hides_no_other_models_columns(shop):
    shop.write({"models/wide.sql": f"pivot (select * from {RAW}) on kind using max(price)"})
    assert said(shop, {"a_date": EVERYWHERE["a_date"]}, "duckdb") == {"a_date": "pass"}
