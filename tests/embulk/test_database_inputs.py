"""The postgresql and mysql inputs, on real servers."""

from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import pyarrow.parquet as pq
import pytest
import yaml

from kenpin.embulk import read_job
from kenpin.load.read import read_to_parquet
from tests.fixtures.command import duckdb_rows
from tests.fixtures.embulk import connection
from tests.fixtures.projects import sources_yaml

pytestmark = pytest.mark.engines("postgres", "mysql")

DIFF = Path("diff.yml")
BIG = 2**53 + 1


@pytest.fixture
def sql(engine):
    def execute(statement):
        engine.warehouse.execute(statement.replace("$t", f"{engine.schema}.t"))

    instant = "timestamptz" if engine.name == "postgres" else "timestamp(6) null"
    execute(f"create table $t (id bigint primary key, name varchar(20), seen {instant})")
    execute(
        "insert into $t values (1, 'a''\\\\', '2024-01-02 03:04:05.123456'),"
        f" ({BIG}, 'b', '2024-01-01 00:00:00')"
    )
    return execute


@pytest.fixture
def run(engine, sql, embulk):
    def load(out=None, **options):
        table = {} if "query" in options else {"table": "t"}
        return embulk(connection(engine) | table | options, out, flags=("-c", DIFF))

    return load


def ids(run):
    assert run.code == 0, run.output
    return [int(line.split(",")[0]) for line in run.stdout.splitlines()]


def test_values_arrive_exactly(engine, embulk):
    query = (
        "select cast(12345678901234567890.10 as decimal(30,2)) as d, date '2024-01-02' as dt,"
        " timestamp '2024-01-02 03:04:05' as wall, '' as e, nullif('', '') as n, '髙' as j;"
    )
    assert embulk(connection(engine) | {"query": query}, flags=("--to", "o.parquet")).code == 0
    assert list(pq.read_table("o.parquet").to_pylist()[0].values()) == [
        *(Decimal("12345678901234567890.10"), date(2024, 1, 2), datetime(2024, 1, 2, 3, 4, 5)),
        *("", None, "髙"),
    ]


def test_clauses_and_column_options(run):
    options = {"seen": {"type": "string", "timestamp_format": "%F %H", "timezone": "Japan"}}
    found = run(select="id, seen", where="id > 0", order_by="id desc", column_options=options)
    assert found.stdout == f"{BIG},2024-01-01 09\n1,2024-01-02 12\n"
    assert "`seen`" in run(column_options={"sen": {"type": "string"}}).stdout
    assert run(column_options={"name": {"type": "long"}}).code == 1


def test_a_wall_clock_becomes_an_instant_in_the_default_zone(run):
    options = {"default_column_options": {"TIMESTAMP": {"type": "timestamp"}}}
    options["query"] = "select timestamp '2024-01-02 09:00:00' as wall"
    assert "read as UTC in `wall`" in run(**options).stderr
    run({"type": "parquet", "path": "o.parquet"}, default_timezone="Asia/Tokyo", **options)
    assert pq.read_table("o.parquet")[0].to_pylist() == [datetime(2024, 1, 2, tzinfo=UTC)]


def test_incremental_by_the_primary_key(run, sql):
    assert [ids(run(incremental=True)), ids(run(incremental=True))] == [[1, BIG], []]
    sql(f"insert into $t (id) values ({BIG + 1})")
    assert ids(run(incremental=True)) == [BIG + 1]
    assert yaml.safe_load(DIFF.read_text())["in"] == {"last_record": [BIG + 1]}


def test_incremental_by_a_time_and_a_text(run, sql):
    options = {"incremental": True, "incremental_columns": ["seen", "name"]}
    assert ids(run(**options)) == [BIG, 1]
    assert yaml.safe_load(DIFF.read_text())["in"]["last_record"][0] == "2024-01-02T03:04:05.123456Z"
    sql("insert into $t values (2, 'z', '2024-01-02 03:04:05.123456'), (3, 'a', '2025-01-01')")
    assert [ids(run(**options)), ids(run(**options))] == [[2, 3], []]


def test_rows_that_no_run_would_load_fail(run, sql):
    run(incremental=True)
    sql("insert into $t (id) values (2)")
    late = run(incremental=True)
    assert (late.code, "never load" in late.stdout) == (1, True)
    assert ids(run(incremental=True, allow_late_rows=True)) == []
    DIFF.unlink()
    assert "NULL in seen" in run(incremental=True, incremental_columns=["seen"]).stdout


def test_a_rerun_after_a_crash_loads_nothing_twice(run, sql):
    out = {"type": "duckdb", "path": "w.duckdb", "table": "t", "mode": "append"}
    run(out, incremental=True)
    before_the_crash = DIFF.read_text()
    for number in (1, 2):
        sql(f"insert into $t (id) values ({BIG + number})")
        assert run(out, incremental=True).code == 0
        DIFF.write_text(before_the_crash)
    DIFF.unlink()
    assert run(out, incremental=True).code == 0
    assert duckdb_rows("select count(*), count(distinct id) from t", "w.duckdb") == [(4, 4)]


def test_a_raw_query_binds_its_columns(run):
    options = {"incremental": True, "incremental_columns": ["id"], "last_record": [1]}
    options["query"] = "select id, ':id' as kept from t where id > :id"
    assert run(use_raw_query_with_incremental=True, **options).stdout == f"{BIG},:id\n"
    assert ids(run(use_raw_query_with_incremental=True, **options)) == []


def test_after_select_waits_for_the_output(engine, embulk, sql):
    source = connection(engine) | {"table": "v", "after_select": "delete from t"}
    source["before_select"] = "create temporary table v as select name from t"
    source |= {"table": None, "query": "select * from v"}
    assert embulk(source, command="preview").code == 0
    assert embulk(source | {"column_options": {"name": {"type": "long"}}}).code == 1
    assert len(engine.rows("t")) == 2
    assert (embulk(source).stdout.count("\n"), engine.rows("t")) == (2, [])


def test_as_a_dbt_source(engine, run, tmp_path):
    run()
    job = read_job("config.yml", "source", tmp_path)
    assert read_to_parquet(job, tmp_path / "o.parquet").rows_loaded == 2


def test_an_incremental_table_as_a_dbt_source(engine, sql, shop, kenpin):
    source = connection(engine) | {"table": "t", "incremental": True}
    shop.write(
        {"in.yml": {"in": source}, "models/sources.yml": sources_yaml(t={"config": "in.yml"})}
    )

    def load():
        run = kenpin("load", shop.flag, "--format=json")
        return [run.code, *((each["status"], each["rows_loaded"]) for each in run.json["loads"])]

    assert [load(), load()] == [[0, ("loaded", 2)], [0, ("skipped", 0)]]
    sql(f"insert into $t (id) values ({BIG + 1})")
    assert load() == [0, ("loaded", 1)]
    sql("insert into $t (id) values (2)")
    assert load() == [1, ("failed", 0)]
    shop.write({"in.yml": {"in": source | {"where": "id != 2"}}})
    assert "unknown_rows" in kenpin("load", shop.flag).stdout
    assert shop.rows("select id from raw.t order by 1") == [(1,), (BIG,), (BIG + 1,)]


def test_a_wrong_password_is_not_shown(run):
    refused = run(password=90817263)
    assert (refused.code, "90817263" in refused.output) == (2, False)


def test_a_missing_table_says_where_to_look(run):
    refused = run(table="T")
    assert (refused.code, "case of `table`" in refused.stdout) == (2, True), refused.output
