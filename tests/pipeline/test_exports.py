"""An `external` model's file is published only after its tests pass."""

import io
import signal

import pyarrow.parquet as pq
import pytest

from tests.fixtures.command import duckdb_rows
from tests.fixtures.projects import OFFLINE, by_model, checks_yaml

ROWS = "select * from (values {{ var('rows') }}) t(id, region)"
GOOD = "--vars=rows: \"(1, 'east'), (2, 'west')\""
NEWER = "--vars=rows: \"(1, 'east'), (3, 'north')\""
DOUBLED = "--vars=rows: \"(7, 'east'), (7, 'south')\""
UNIQUE = {"id": ["unique"]}

# Each model's config, and the location that it gives.
KINDS = {
    "default": ("", "out/default.parquet"),
    "named": ('location="out/it\'s [1]/a.parquet"', "out/it's [1]/a.parquet"),
    "text": ("location='out/text.csv.gz', delimiter='|'", "out/text.csv.gz"),
    "lines": ("format='json'", "out/lines.json"),
    "parts": ("options={'partition_by': 'region', 'overwrite': true}", "out/parts"),
    "added": ("options={'partition_by': 'region', 'overwrite_or_ignore': 1}", "out/added"),
}


def external(config="", sql=ROWS):
    return f"{{{{ config(materialized='external', {config}) }}}}\n{sql}"


def ids(shop, relation):
    return [id for (id,) in shop.rows(f'select id from "{relation}" order by id')]


def test_every_kind_of_export_waits_for_its_tests(shop, kenpin):
    shop.target(type="duckdb", path="shop.duckdb", external_root="out", threads=4, **OFFLINE)
    for name, (config, _) in KINDS.items():
        shop.write({f"models/{name}.sql": external(config)})
        shop.write({f"models/over_{name}.sql": f"select * from {{{{ ref('{name}') }}}}"})
    shop.write({"models/tests.yml": checks_yaml(**dict.fromkeys(KINDS, UNIQUE))})

    never_good = kenpin("build", shop.flag, DOUBLED, "--format=json")
    assert never_good.code == 1
    assert shop.files("out") == {}
    assert shop.rows("show tables") == []

    good = kenpin("build", shop.flag, GOOD, "--format=json")
    assert good.code == 0
    assert by_model(good.json["files"], "location") == {
        name: location for name, (_, location) in KINDS.items()
    }
    assert {(file["published"], file["rows"]) for file in good.json["files"]} == {(True, 2)}
    files = shop.files("out")
    views = shop.rows("select sql from duckdb_views() where not internal order by 1")
    assert "kenpin" not in str(views)

    bad = kenpin("build", shop.flag, DOUBLED)
    assert bad.code == 1
    assert "held back out/parts: the test unique_parts_id failed" in bad.stdout
    assert "Fix first: the test unique_" in bad.stdout
    assert shop.files("out") == files
    assert shop.rows("select sql from duckdb_views() where not internal order by 1") == views
    assert {name: ids(shop, f"over_{name}") for name in KINDS} == {name: [1, 2] for name in KINDS}

    assert kenpin("build", shop.flag, NEWER).code == 0
    expected = {name: [1, 3] for name in KINDS} | {"added": [1, 2, 3]}
    assert {name: ids(shop, f"over_{name}") for name in KINDS} == expected
    assert sorted(path.name for path in (shop.root / "out/parts").iterdir()) == [
        "region=east",
        "region=north",
    ]


def test_a_folder_is_tested_with_the_files_that_will_stay_in_it(shop, kenpin):
    shop.write(
        {
            "models/log.sql": external("options={'partition_by': 'region', 'append': true}"),
            "models/once.sql": external("options={'partition_by': 'region'}"),
            "models/tests.yml": checks_yaml(log=UNIQUE),
        }
    )
    assert kenpin("build", shop.flag, GOOD).code == 0
    files = shop.files("log"), shop.files("once")

    again = kenpin("build", shop.flag, NEWER, "--format=json")
    assert by_model(again.json["tests"]) == {"log": "fail"}
    assert "overwrite: true" in by_model(again.json["models"], "message")["once"]
    assert (shop.files("log"), shop.files("once")) == files


def test_a_test_with_several_parents_holds_the_file_and_those_built_from_it(shop, kenpin):
    shop.write(
        {
            "models/orders.sql": external(),
            "models/over.sql": "select * from {{ ref('orders') }}",
            "models/copy.sql": external(sql="select * from {{ ref('over') }}"),
            "models/apart.sql": external(),
            "models/limits.sql": "select {{ var('limit', 2) }} as highest",
            "tests/within_limit.sql": """
                select * from {{ ref('orders') }} join {{ ref('copy') }} using (id),
                {{ ref('limits') }} where id > highest
            """,
            "models/last.sql": external(sql="select * from {{ ref('orders') }}"),
        }
    )
    assert kenpin("build", shop.flag, GOOD).code == 0

    run = kenpin("build", shop.flag, NEWER, "--format=json")
    assert by_model(run.json["files"], "reason") == {
        "apart": None,
        "orders": "the test within_limit failed",
        "copy": "the test within_limit failed",
        "last": "it is built from orders, which was held back",
    }
    assert [ids(shop, name) for name in ("over", "copy", "last")] == [[1, 2]] * 3
    assert ids(shop, "apart") == [1, 3]

    shop.write({"models/limits.sql": "select no_such_column"})
    unchecked = kenpin("build", shop.flag, NEWER, "--format=json")
    assert by_model(unchecked.json["files"], "reason")["orders"].endswith("did not run")
    assert ids(shop, "over") == [1, 2]


def test_a_killed_build_leaves_the_views_on_the_last_good_file(shop, kenpin, kenpin_process):
    stamped = "location='out/orders_' ~ var('stamp', 1) ~ '.parquet'"
    shop.write(
        {
            "models/orders.sql": external(stamped),
            "models/over.sql": "select * from {{ ref('orders') }}",
            # Runs once `over` is rebuilt, while the file still waits for the test below.
            "models/killer.py": """
                import os
                def model(dbt, session):
                    rows = dbt.ref("over")
                    if (3,) in rows.select("id").fetchall():
                        os.kill(os.getpid(), 9)
                    return rows
            """,
            "tests/both.sql": "from {{ ref('orders') }} except from {{ ref('killer') }}",
        }
    )
    assert kenpin("build", shop.flag, GOOD).code == 0
    files = shop.files("out")

    for _ in range(2):
        killed = kenpin_process("build", shop.flag, "--vars={rows: \"(3, 'x')\", stamp: 2}")
        assert killed.code == -signal.SIGKILL
        assert shop.files("out") == files
        assert ids(shop, "orders") == ids(shop, "over") == [1, 2]

    assert kenpin("build", shop.flag, "--vars=rows: \"(4, 'x')\"").code == 0
    assert ids(shop, "over") == [4]
    assert list((shop.root / "target").glob(".kenpin-*")) == []


def test_what_dbt_does_around_an_export_still_happens(shop, kenpin):
    shop.target(
        type="duckdb",
        path="shop.duckdb",
        module_paths=["."],
        **OFFLINE,
        plugins=[{"module": "export_lister"}],
    )
    hook = "create or replace table copied as from 'orders.parquet'"
    shop.write(
        {
            "export_lister.py": """
                import pathlib
                from dbt.adapters.duckdb.plugins import BasePlugin
                class Plugin(BasePlugin):
                    def store(self, target):
                        pathlib.Path("stored").write_bytes(open(target.location.path, "rb").read())
            """,
            "models/orders.sql": external(
                f'plugin="export_lister", post_hook="{hook}", '
                "persist_docs={'relation': true, 'columns': true}"
            ),
            "models/empty.sql": external("format='csv'", f"{ROWS} where false"),
            "models/docs.yml": """
                models:
                  - name: orders
                    description: The shop's orders
                    columns: [{name: id, description: Its number, data_tests: [unique]}]
                  - name: empty
                    columns: [{name: id, data_tests: [not_null]}]
            """,
        }
    )
    good = kenpin("build", shop.flag, GOOD, "--format=json")
    assert good.code == 0, good.stdout
    assert by_model(good.json["files"], "rows") == {"orders": 2, "empty": 0}
    assert kenpin("build", shop.flag, DOUBLED).code == 1

    assert ids(shop, "copied") == [1, 2]
    assert ids(shop, "empty") == []
    assert (shop.root / "stored").read_bytes() == (shop.root / "orders.parquet").read_bytes()
    assert shop.rows(
        "select v.comment, c.comment from duckdb_views() v join duckdb_columns() c "
        "on view_oid = table_oid where view_name = 'orders' and column_name = 'id'"
    ) == [("The shop's orders", "Its number")]


def test_a_file_that_cannot_be_written_or_tested_is_not_published(shop, kenpin):
    shop.write(
        {
            "blocked": "a file, where a folder is needed",
            "models/orders.sql": external("location='blocked/orders.parquet'"),
            "models/copy.sql": external(sql="select * from {{ ref('orders') }}"),
            "models/by_path.sql": external(),
            "models/other.sql": external("location='out/other.csv'"),
            "data/other.csv": "id\n1\n2\n",
            "tests/raw.sql": "select id from {{ ref('other') }} except from 'data/other.csv'",
            "tests/old_file.sql": "from 'by_path.parquet' where false -- {{ ref('by_path') }}",
        }
    )
    run = kenpin("build", shop.flag, GOOD, "--format=json")
    assert run.code == 2
    assert [file["model"] for file in run.json["files"] if file["published"]] == ["other"]
    assert by_model(run.json["files"], "reason")["orders"] == "it could not be written"
    assert "ref('by_path')" in by_model(run.json["models"], "message")["by_path"]


def s3_profiles(endpoint):
    host = endpoint.removeprefix("http://")
    secret = "from-the-profile"
    return {
        "filesystems": {
            "filesystems": [{"fs": "s3", "key": "id", "secret": secret, "endpoint_url": endpoint}]
        },
        "secrets": {
            "extensions": ["httpfs", "parquet"],
            "secrets": [
                {"type": "s3", "scope": "s3://other", "endpoint": "127.0.0.1:9", "use_ssl": False},
                {
                    "type": "s3",
                    "key_id": "id",
                    "secret": secret,
                    "endpoint": host,
                    "use_ssl": False,
                },
            ],
        },
        "settings": {
            "settings": {
                "s3_access_key_id": "id",
                "s3_secret_access_key": secret,
                "s3_endpoint": host,
                "s3_use_ssl": False,
                "s3_url_style": "path",
            }
        },
    }


@pytest.mark.parametrize("style", ["filesystems", "secrets", "settings"])
def test_s3_with_credentials_from_the_profile(shop, kenpin, bucket, monkeypatch, style):
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:9")
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    # Should DuckDB try to download an extension, it finds none.
    options = OFFLINE["config_options"] | {"custom_extension_repository": str(shop.root)}
    shop.target(
        type="duckdb",
        path="shop.duckdb",
        external_root=bucket.url("out"),
        config_options=options,
        **s3_profiles(bucket.endpoint)[style],
    )
    shop.write(
        {
            "models/orders.sql": external(),
            "models/parts.sql": external(KINDS["parts"][0]),
            "models/added.sql": external(KINDS["added"][0]),
            "models/counts.sql": """
                {{ config(materialized='table') }}
                select count(*) from {{ ref('orders') }}, {{ ref('parts') }}, {{ ref('added') }}
            """,
            "models/tests.yml": checks_yaml(orders=UNIQUE, parts=UNIQUE, added=UNIQUE),
        }
    )

    def stored():
        return {key.split("/", 2)[2]: bucket.fs.cat(key) for key in bucket.fs.find(bucket.name)}

    good = kenpin("build", shop.flag, GOOD)
    assert good.code == 0, good.output
    assert "from-the-profile" not in good.output + (shop.root / "logs/dbt.log").read_text()
    files = stored()
    assert pq.read_table(io.BytesIO(files["orders.parquet"]))["id"].to_pylist() == [1, 2]
    if style != "filesystems":
        return

    assert kenpin("build", shop.flag, DOUBLED).code == 1
    assert stored() == files
    assert kenpin("build", shop.flag, NEWER).code == 0
    assert sorted(name.rpartition("/")[0] for name in stored()) == [
        "",
        *(f"added/region={region}" for region in ("east", "north", "west")),
        *(f"parts/region={region}" for region in ("east", "north")),
    ]
    assert duckdb_rows("from counts", shop.root / "shop.duckdb") == [(2 * 2 * 3,)]


def test_sql_reads_and_writes_s3_with_the_aws_chain(shop, kenpin, bucket):
    bucket.fs.pipe({bucket.url("in/1.csv"): b"id\n1\n", bucket.url("in/2.csv"): b"id\n2\n"})
    files = {"name": "files", "meta": {"external_location": bucket.url("in/*.csv")}}
    hook = (
        f"post_hook=\"copy (select sum(id) as n from {{{{ this }}}}) to '{bucket.url('sum.csv')}'\""
    )
    shop.write(
        {
            "models/sources.yml": {"sources": [{"name": "raw", "tables": [files]}]},
            "models/orders.sql": f"{{{{ config({hook}) }}}} from {{{{ source('raw', 'files') }}}}",
            "models/lost.sql": external("location='s3://no-such-bucket/a.parquet'", "select 1"),
        }
    )
    run = kenpin("build", shop.flag, "--format=json")
    assert bucket.fs.cat(bucket.url("sum.csv")) == b"n\n3\n"
    assert (run.code, by_model(run.json["files"], "published")) == (2, {"lost": False})
    assert run.json["errors"][0]["file"] == "s3://no-such-bucket/a.parquet"


def test_a_projects_own_materialization_is_not_passed_off_as_held_back(shop, kenpin):
    own = """
        {% materialization external, adapter='duckdb' %}
          {{ return(materialization_table_duckdb()) }}
        {% endmaterialization %}
    """
    run = kenpin(
        "build", shop.write({"macros/own.sql": own, "models/a.sql": external()}).flag, GOOD
    )
    assert run.code == 0
    assert "the `external` materialization is not dbt's own: a." in run.stdout
