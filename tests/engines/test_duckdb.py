import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from kenpin.engines import Relation, UnstorableError, open_table
from kenpin.engines.duckdb import DuckDBWarehouse
from kenpin.errors import DataError, KenpinError

HOLD = "import duckdb, sys; held = duckdb.connect(sys.argv[1]); print(flush=True); input()"


def test_a_file_that_another_process_holds_names_that_process(tmp_path):
    path = tmp_path / "w.duckdb"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", HOLD, path], **pipes) as holder:
        holder.stdout.readline()
        with pytest.raises(KenpinError, match=rf"has this database open: .*PID {holder.pid}"):
            DuckDBWarehouse.open(path)
        holder.communicate(b"\n")


def test_neither_reading_nor_a_failed_load_leaves_a_database(tmp_path):
    with pytest.raises(KenpinError, match="no such database"):
        open_table(f"{tmp_path}/w.duckdb:t", read_only=True)
    open_table(f"{tmp_path}/w.duckdb:t")[0].close()

    assert list(tmp_path.iterdir()) == []


def test_nothing_is_downloaded_and_the_zone_is_utc():
    settings = "current_setting('autoinstall_known_extensions'), current_setting('TimeZone')"
    with DuckDBWarehouse.open() as warehouse:
        batch = next(warehouse.stream(f"select {settings}"))

    assert [column[0].as_py() for column in batch.columns] == [False, "UTC"]


@pytest.mark.parametrize(
    ("text", "sql_type"),
    [("10:00:00+09", "timetz"), (str(2**128 - 1), "uhugeint"), ("101", "bit"), ("a", "enum('a')")],
)
def test_a_type_that_arrow_lacks_arrives_as_its_text(text, sql_type):
    with DuckDBWarehouse.open() as warehouse:
        assert warehouse.query(f"select '{text}'::{sql_type}")[0].to_pylist() == [text]


@pytest.mark.parametrize("value", ["interval 1 day", "[interval 1 day]", "union_value(a := 1)"])
def test_a_type_that_parquet_lacks_is_unstorable(value):
    with DuckDBWarehouse.open() as warehouse, pytest.raises(UnstorableError):
        warehouse.stored_type(warehouse.describe(f"select {value}")[0].arrow_type)


def test_a_table_keeps_its_own_type_and_comment(duckdb_engine):
    warehouse, table = duckdb_engine.warehouse, f"{duckdb_engine.schema}.t"
    warehouse.execute(
        f"create table {table} (v enum('a', 'b')); comment on table {table} is 'mine'"
    )

    duckdb_engine.load("t", {"v": ["a"]}, "append")
    with pytest.raises(DataError, match="column v"):
        duckdb_engine.load("t", {"v": ["c"]}, "append")

    assert duckdb_engine.rows("t") == [("a",)]
    comments = warehouse.query("select comment from duckdb_tables() where table_name = 't'")
    assert comments[0][0].as_py() == "mine"


def test_a_schema_may_have_the_name_of_its_database(duckdb_engine):
    relation = duckdb_engine.load(Relation("t", "warehouse"), {"id": [1]})

    assert duckdb_engine.rows(relation) == [(1,)]


def test_reading_imports_neither_arrows_kernels_nor_its_parquet():
    program = (
        "import sys; from kenpin.engines.duckdb import DuckDBWarehouse; "
        "DuckDBWarehouse.open().query('select 1'); "
        "print({'pyarrow.compute', 'pyarrow.parquet'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "set()"


@pytest.mark.parametrize(
    "table",
    [
        "(id bigint)",
        "(id bigint primary key)",
        "(id bigint); create index i on t (id)",
        "(id bigint primary key); create table child (id bigint references t (id))",
        "(tags struct(a int)[], id bigint)",
    ],
)
def test_a_receipt_outlasts_a_comment_and_an_export(duckdb_engine, tmp_path, table):
    warehouse, relation = duckdb_engine.warehouse, Relation("t")
    warehouse.execute(f"create table t {table}")
    for number in (1, 2):
        duckdb_engine.load(relation, {"id": [number]}, "append", receipt=f"売上 {number}")

    warehouse.execute(f"comment on table t is 'mine'; export database '{tmp_path}/export'")

    assert warehouse.receipt(relation) == "売上 2"
    with DuckDBWarehouse.open(tmp_path / "new.duckdb") as imported:
        imported.execute(f"import database '{tmp_path}/export'")
        assert (imported.receipt(relation), imported.count(relation)) == ("売上 2", 2)


def test_a_table_whose_columns_all_have_defaults_keeps_them_and_gets_a_receipt(duckdb_engine):
    warehouse, relation = duckdb_engine.warehouse, Relation("t")
    warehouse.execute("create table t (id bigint default 7)")

    duckdb_engine.load(relation, {"id": [1]}, receipt="first")
    warehouse.execute("insert into t default values")

    assert (warehouse.receipt(relation), duckdb_engine.rows(relation)) == ("first", [(1,), (7,)])


def test_replaced_tables_leave_no_pile_of_receipts(duckdb_engine):
    for _ in range(4):
        duckdb_engine.load("t", {"id": [1]})

    assert len(duckdb_engine.rows("kenpin__receipts")) <= 2


def test_threads_can_make_the_first_loads_of_a_schema_at_once(duckdb_engine, tmp_path):
    pq.write_table(pa.table({"id": [1]}), tmp_path / "rows.parquet")

    def load(name):
        warehouse = DuckDBWarehouse(duckdb_engine.warehouse.connection.cursor())
        relation = duckdb_engine.relation(name)
        for _ in range(2):
            staged = warehouse.stage(tmp_path / "rows.parquet", relation)
            warehouse.publish(staged, relation, "replace", (), name)
        return warehouse.receipt(relation)

    with ThreadPoolExecutor(4) as threads:
        assert "".join(threads.map(load, "abcdefgh")) == "abcdefgh"
