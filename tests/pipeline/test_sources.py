"""Declaring a source, and which sources a command loads."""

import pytest

from tests.fixtures.projects import DBT, OFFLINE, by_model, sources_yaml

PEOPLE = 'code,amount\n007,"1,200"\n'
FROM_PEOPLE = "select * from {{ source('raw', 'people') }}"


def statuses(run):
    return {load["name"].removeprefix("raw."): load["status"] for load in run.json["loads"]}


def test_a_selection_loads_what_it_reads_and_skips_what_the_target_has(shop, kenpin):
    names = ("a", "b", "c", "unread")
    shop.write({f"{name}.csv": "id\n1\n" for name in names})
    shop.write(
        {
            "models/sources.yml": sources_yaml(**{name: {"path": f"{name}.csv"} for name in names}),
            "models/view_a.sql": "from {{ source('raw', 'a') }}",
            "models/table_b.sql": "{{ config(materialized='table') }}from {{ source('raw', 'b') }}",
            "models/view_c.sql": "from {{ source('raw', 'c') }}",
            "models/mart.sql": "from {{ ref('view_a') }} union all from {{ ref('table_b') }}",
        }
    )

    def load(*flags):
        return statuses(kenpin("load", shop.flag, "--format=json", *flags))

    assert load("--select", "mart", "source:raw.c") == {"a": "loaded", "c": "loaded"}
    assert load("--exclude", "view_c", "source:raw.b") == {"a": "skipped", "unread": "loaded"}
    assert shop.rows(
        "select table_name from duckdb_tables() where table_name != 'kenpin__receipts' order by 1"
    ) == [
        ("a",),
        ("c",),
        ("unread",),
    ]

    shop.write({"a.csv": "id\n2\n"}).rows("drop table raw.c")
    assert load() == {"a": "loaded", "b": "loaded", "c": "loaded", "unread": "skipped"}
    assert load("-s", "source:raw.unread", "--full-refresh") == {"unread": "loaded"}


@pytest.mark.parametrize("command", [["load"], ["build", "--fail-fast"]])
def test_no_source_is_swapped_in_until_all_are_good(shop, kenpin, command):
    declared = {name: {"path": f"{name}.csv", "columns": {"id": "long"}} for name in "abc"}
    shop.write({"models/sources.yml": sources_yaml(**declared)})
    assert kenpin("load", shop.write({f"{name}.csv": "id\n1\n" for name in "abc"}).flag).code == 0

    shop.write({"a.csv": "id\n2\n", "b.csv": "id\n2\nx\n", "c.csv": "id\n2\ny\n"})
    run = kenpin(*command, shop.flag, "--format=json")
    assert run.code == 1
    assert statuses(run) == {"a": "held", "b": "failed", "c": "failed"}
    assert [error["value"] for error in run.json["errors"]] == ["x", "y"]
    assert shop.rows("from raw.a") == [(1,)]
    assert shop.rows("from duckdb_tables() where table_name like '%stage%'") == []


def test_a_source_that_fails_to_load_stops_only_what_reads_it(shop, kenpin):
    declared = {name: {"path": f"{name}.csv", "columns": {"id": "long"}} for name in "ab"}
    shop.write({f"models/{name}.sql": f"from {{{{ source('raw', '{name}') }}}}" for name in "ab"})
    shop.write({"models/s.yml": sources_yaml(**declared), "a.csv": "id\n1\n", "b.csv": "id\nx\n"})

    run = kenpin("build", shop.flag, "--format=json")

    assert (run.code, statuses(run)) == (1, {"a": "loaded", "b": "failed"})
    assert by_model(run.json["models"]) == {"a": "success", "b": "skipped"}
    assert [error["value"] for error in run.json["errors"]] == ["x"]
    assert shop.rows("from main.a") == [(1,)]


def test_an_append_is_not_doubled_by_a_second_run(shop, kenpin):
    settings = {"path": "people.csv", "mode": "append"}
    shop.write({"people.csv": PEOPLE, "models/sources.yml": sources_yaml(people=settings)})
    for flags in ([], [], ["--full-refresh"]):
        assert kenpin("load", shop.flag, *flags).code == 0
    assert kenpin("load", shop.write({"people.csv": PEOPLE + "008,5\n"}).flag).code == 1
    shop.write({"models/sources.yml": sources_yaml(people=settings | {"reused_name": True})})
    assert kenpin("load", shop.write({"people.csv": "code,amount\n008,5\n"}).flag).code == 0
    assert shop.rows("from raw.people order by 1") == [("007", 1200), ("008", 5)]


def test_a_type_error_on_an_inferred_column_suggests_text_types(shop, kenpin):
    cleans = "select cast(replace(amount, ',', '') as int) as amount from {{ ref('renamed') }}"
    shop.write(
        {"people.csv": PEOPLE, "models/renamed.sql": FROM_PEOPLE, "models/clean.sql": cleans}
    )
    shop.write({"models/typo.sql": "select no_such from {{ ref('renamed') }}"})
    shop.write({"models/sources.yml": sources_yaml(people={"path": "people.csv"})})
    run = kenpin("build", shop.flag, "--format=json")
    assert run.code == 1
    fixes = by_model(run.json["models"], "fix")
    assert "`types: text`" in fixes["clean"]
    assert "amount of raw.people" in fixes["clean"]
    assert fixes["typo"] is None

    shop.write({"models/sources.yml": sources_yaml(people={"path": "people.csv", "types": "text"})})
    run = kenpin("build", shop.flag, "--exclude", "typo", "--accept-schema-change")
    assert run.code == 0, run.output
    assert shop.rows("from clean") == [(1200,)]


def test_settings_come_from_the_source_and_from_an_embulk_config(shop, kenpin):
    shop.write(
        {
            "data/people.csv": "code,amount\n007,-\n008,3\n",
            "load/people.yml": """
                in:
                  type: file
                  path_prefix: data/people
                  parser:
                    type: csv
                    skip_header_lines: 1
                    columns: [{name: id, type: string}, {name: n, type: long}]
                out: {type: stdout}
            """,
            "models/sources.yml": """
                sources:
                  - name: raw
                    schema: landing
                    config: {meta: {kenpin: {null_markers: ["-"]}}}
                    tables:
                      - {name: people, identifier: 人, meta: {kenpin: {path: data/people.csv}}}
                      - {name: embulk, config: {meta: {kenpin: {config: load/people.yml}}}}
                      - {name: loaded_by_others}
            """,
        }
    )
    run = kenpin("load", shop.flag, "--format=json")
    assert statuses(run) == {"people": "loaded", "embulk": "loaded"}, run.output
    assert shop.rows("select amount from landing.人") == [(None,), (3,)]
    assert shop.rows("select id, n from landing.embulk") == [("007", None), ("008", 3)]


def test_a_database_in_memory_builds_but_is_refused_where_the_load_would_be_lost(shop, kenpin):
    shop.target(type="duckdb", **OFFLINE).write(
        {
            "people.csv": PEOPLE,
            "models/sources.yml": sources_yaml(people={"path": "people.csv"}),
            "models/out.sql": "{{ config(materialized='external', format='csv') }}" + FROM_PEOPLE,
        }
    )
    assert kenpin("build", shop.flag).code == 0
    assert (shop.root / "out.csv").read_text() == "code,amount\n007,1200\n"

    refused = kenpin("load", shop.flag)
    assert refused.code == 2
    assert "path: shop.duckdb" in refused.stdout


MISTAKES = [
    ("tables: [{name: people, meta: {kenpin: {pth: people.csv}}}]", "Did you mean `path`?"),
    ("tables: [{name: people, config: {kenpin: {path: a}}}]", "belongs under `meta`"),
    ("tables: [{name: people, meta: {kenpin: people.csv}}]", "path: data/file.csv"),
    ("tables: [{name: people, meta: {kenpin: {path: a, config: b}}}]", "Remove one of them"),
    ("tables: [{name: people, meta: {kenpin: {path: absent.csv}}}]", "absent.csv"),
    (
        "meta: {external_location: 'x/{name}.csv'}, "
        "tables: [{name: people, meta: {kenpin: {path: a}}}]",
        "from the source `raw` to those of its tables that need it:\n"
        "  external_location: x/{name}.csv",
    ),
    (
        "tables: [{name: people, config: {external_location: b, meta: {kenpin: {path: a}}}}]",
        "external_location: b",
    ),
    (
        "schema: main, tables: [{name: people, identifier: model, meta: {kenpin: {path: a}}}]",
        "the model model also writes to shop.main.model",
    ),
]


@pytest.mark.parametrize(("declaration", "message"), MISTAKES)
def test_a_mistaken_declaration_stops_the_build(shop, kenpin, declaration, message):
    shop.write({"models/sources.yml": f"sources: [{{name: raw, {declaration}}}]"})
    run = kenpin("build", shop.write({"models/model.sql": FROM_PEOPLE}).flag)
    assert run.code == 2
    assert message in run.stdout
    assert "START" not in run.stderr


def test_the_plugin_for_plain_dbt_does_not_load_past_a_held_load(shop, kenpin):
    declared = sources_yaml(people={"path": "people.csv", "types": "text"})
    declared["sources"][0]["meta"] = {"plugin": "kenpin"}
    shop.target(type="duckdb", path="shop.duckdb", plugins=[{"module": "kenpin.plugin"}], **OFFLINE)
    typed = "select try_cast(amount as int) as n from {{ source('raw', 'people') }}"
    shop.write({"models/sources.yml": declared, "models/typed.sql": typed})
    assert kenpin("build", shop.write({"people.csv": "code,amount\n1,5\n"}).flag).code == 0
    assert kenpin("build", shop.write({"people.csv": "code,amount\n1,x\n"}).flag).code == 1
    assert shop.rows("from typed") == [(5,)]
    assert kenpin("build", shop.flag, "--dbt", DBT).code == 1
    assert shop.rows("from typed") == [(5,)]
