import os

import pytest

from kenpin.engines import QueryError, open_table
from kenpin.errors import KenpinError
from tests.engines.test_contract import VALUES, numbered, read_back
from tests.servers.servers import HOST, free_port


def test_queries_run_in_two_executor_processes(spark):
    if os.environ.get("SPARK_REMOTE"):
        pytest.skip("this Spark Connect server was started elsewhere")
    process = "java_method('java.lang.System', 'getProperty', 'sun.java.command')"

    found = spark.warehouse.query(f"select distinct {process} from range(0, 64, 1, 32)")

    assert ["ExecutorBackend" in command for command in found[0].to_pylist()] == [True, True]


def test_a_swap_that_was_killed_between_its_renames_is_undone(spark, monkeypatch):
    warehouse, relation = spark.warehouse, spark.load("t", {"id": [1]}, receipt="first")
    renames = [warehouse._rename]

    # Every rename after the first fails, the one that would undo it too.
    monkeypatch.setattr(warehouse, "_rename", lambda *names: renames.pop()(*names))
    with pytest.raises(IndexError):
        spark.load("t", {"id": [2]}, receipt="second")
    monkeypatch.undo()

    assert (warehouse.receipt(relation), spark.rows(relation)) == ("first", [(1,)])


@pytest.mark.parametrize("kind", ["using orc", "using parquet partitioned by (p)"])
def test_a_table_that_a_swap_would_remake_as_another_kind_is_refused(spark, kind):
    spark.warehouse.execute(f"create table {spark.schema}.t (id bigint, p bigint) {kind}")

    with pytest.raises(KenpinError, match="not a managed Parquet table"):
        spark.load("t", {"id": [1], "p": [1]})


@pytest.mark.parametrize("scheme", ["spark", "sc"])
def test_a_server_that_is_not_there_is_an_error_at_once(spark_cluster, scheme):
    with pytest.raises(KenpinError, match="could not connect to Spark"):
        open_table(f"{scheme}://{HOST}:{free_port()}?table=t")


def test_rows_for_a_bucket_go_through_the_session_exactly(spark, monkeypatch):
    """Spark Connect would copy the file to the bucket's path on its default file system."""
    warehouse, rows = spark.warehouse, numbered(VALUES)
    uploaded = read_back(spark, spark.load("uploaded", rows))

    def upload(file, staged):
        warehouse._send_through_connect(file, staged, f"s3a://bucket/{file.name}")

    monkeypatch.setattr(warehouse, "_upload", upload)

    assert read_back(spark, spark.load("sent", rows)).equals(uploaded)


def test_a_catalog_that_cannot_rename_keeps_the_table_and_says_what_to_do(spark, monkeypatch):
    warehouse, relation = spark.warehouse, spark.load("t", {"id": [1]})
    execute = warehouse.execute

    def like_glue(sql):
        if " rename to " in sql:
            raise QueryError("Spark: Table rename is not supported")
        execute(sql)

    monkeypatch.setattr(warehouse, "execute", like_glue)
    with pytest.raises(QueryError, match="Glue"):
        spark.load("t", {"id": [2]})

    assert spark.rows(relation) == [(1,)]
