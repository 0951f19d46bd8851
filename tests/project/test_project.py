"""Running dbt on a project, bundled or the user's own."""

import subprocess
import sys

import pytest

from kenpin.engines import QueryError, Relation
from kenpin.errors import KenpinError
from kenpin.project import Project, ProjectOptions
from kenpin.project.s3 import storage_options
from tests.fixtures.command import duckdb_rows
from tests.fixtures.projects import DBT, OFFLINE, sources_yaml

MODELS = {
    "models/sources.yml": sources_yaml(people={"path": "people.csv"}),
    "models/base.sql": "{{ config(materialized='ephemeral', tags=['early']) }} select 1 as id",
    "models/orders.sql": "{{ config(alias='all_orders') }} select * from {{ ref('base') }}",
    "models/other.sql": "select {{ var('n', 0) }} as n",
    "models/models.yml": "models: [{name: orders, config: {meta: {owner: ann}}}]",
}


def test_both_dbts_give_the_same_nodes(shop):
    shop.write(MODELS)

    def described(dbt):
        options = ProjectOptions(shop.root, select=("tag:early+", "source:raw"), dbt=dbt)
        project = Project(options)
        (compiled,) = project.compile([project.nodes["model.shop.orders"]])
        assert "__dbt__cte__base as" in compiled.compiled_sql
        return {
            node.label: (node.kind, node.relation, node.yaml_path, node.meta, node.depends_on)
            for node in project.selected
        }

    bundled = described(None)
    assert bundled == described(DBT)
    assert sorted(bundled) == ["base", "orders", "raw.people"]
    assert bundled["base"][1] is None
    assert bundled["orders"] == (
        "model",
        Relation("all_orders", "main", "shop"),
        "models/models.yml",
        {"owner": "ann"},
        ("model.shop.base",),
    )


def test_one_parse_serves_many_commands_and_frees_the_file(shop):
    broken = "{% if execute %}{{ exceptions.raise_compiler_error('no') }}{% endif %} select 1"
    shop.write(
        MODELS | {"models/broken.sql": broken, "models/after.sql": "from {{ ref('broken') }}"}
    )
    project = Project(ProjectOptions(shop.root, vars="n: 5"))

    compiled = project.compile(node for node in project.selected if node.kind == "model")
    assert [node.name for node in compiled if node.compile_error] == ["broken"]
    assert project.run("build", "--select", "orders", "other").success

    query = "duckdb.connect('shop.duckdb').sql('from all_orders, other')"
    reader = f"import duckdb; print({query}.fetchall())"
    assert subprocess.check_output([sys.executable, "-c", reader], cwd=shop.root) == b"[(1, 5)]\n"
    with (
        project.warehouse(read_only=True) as warehouse,
        pytest.raises(QueryError, match="read-only"),
    ):
        warehouse.execute("drop view other")


def test_the_warehouse_sees_what_dbt_sees(shop):
    shop.write({"near.csv": "a\n7\n"})
    duckdb_rows("create table t as select 2 as b", shop.root / "extra.db")
    settings = {"TimeZone": "Asia/Tokyo"}
    shop.target(type="duckdb", settings=settings, attach=[{"path": "extra.db"}], **OFFLINE)
    with Project(ProjectOptions(shop.root)).warehouse() as warehouse:
        found = warehouse.query(
            "select *, current_setting('TimeZone') as z from 'near.csv', extra.t"
        )
    assert found.to_pylist() == [{"a": 7, "b": 2, "z": "Asia/Tokyo"}]


def test_reading_a_database_that_was_never_built_leaves_no_file(shop):
    project = Project(ProjectOptions(shop.root))
    with pytest.raises(KenpinError, match="kenpin build"), project.warehouse(read_only=True):
        pass
    with project.warehouse(read_only=True, missing_ok=True) as warehouse:
        assert warehouse.query("select current_database()")[0].to_pylist() == ["shop"]
    assert not list(shop.root.glob("*.duckdb"))


def test_defaults_come_from_dbts_variables_and_the_folder_above(shop, monkeypatch):
    outputs = {
        name: {"type": "duckdb", "path": "{{ env_var('FILE') }}"} for name in ("a", "b", "c")
    }
    shop.write({"conf/profiles.yml": {"shop": {"target": "a", "outputs": outputs}}})
    monkeypatch.chdir(shop.root / "conf")
    for name, value in {"FILE": "x.duckdb", "DBT_PROFILES_DIR": ".", "DBT_TARGET": "b"}.items():
        monkeypatch.setenv(name, value)

    project = Project(ProjectOptions())
    assert (project.root, project.target["path"]) == (shop.root, "x.duckdb")
    assert project.profile.target_name == "b"
    assert Project(ProjectOptions(target="c")).profile.target_name == "c"


@pytest.mark.parametrize(
    ("files", "options", "message"),
    [
        ({}, {"target": "prod"}, "does not have a target named 'prod'"),
        ({}, {"vars": "[1"}, "--vars"),
        ({}, {"dbt": "no-such-dbt"}, "not a program"),
        ({"profiles.yml": "shopp: {}"}, {}, "Did you mean `shopp`?"),
        ({"profiles.yml": "shop:\n  password: hunter22: x"}, {}, "line 2: this is not valid YAML"),
        ({"profiles.yml": "shop: {target: a, outputs: {a: {type: teapot}}}"}, {}, "dbt-teapot"),
        ({"models/a.sql": "from {{ ref('nothing') }}"}, {}, "depends on a node named 'nothing'"),
    ],
)
def test_a_project_that_cannot_be_read_is_explained(shop, files, options, message):
    with pytest.raises(KenpinError) as raised:
        _ = Project(ProjectOptions(shop.write(files).root, **options)).nodes
    assert message in str(raised.value)
    assert "hunter22" not in str(raised.value)


def test_the_secret_with_the_longest_scope_wins():
    secrets = [
        {"type": "s3", "key_id": "any"},
        {"type": "S3", "KEY_ID": "sales", "scope": ["s3://sales"], "region": "ap-northeast-1"},
        {"type": "gcs", "key_id": "google", "scope": "s3://sales/2024"},
    ]
    assert storage_options({"secrets": secrets}, "s3://sales/2024/a.csv") == {
        "s3": {"key": "sales", "client_kwargs": {"region_name": "ap-northeast-1"}}
    }
    assert storage_options({"secrets": secrets}, "s3://other/a.csv") == {"s3": {"key": "any"}}
