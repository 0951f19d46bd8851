"""What every engine does alike."""

import json
import math
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, time
from decimal import Decimal

import pyarrow as pa
import pytest

from kenpin.engines import QueryError, RefusedValueError, Relation, Removal, UnstorableError
from kenpin.errors import DataError, KenpinError

MORE_ENGINES = ("pgbouncer",)
TEXTS = [
    "",
    " ",
    None,
    "NULL",
    "\\N",
    "\\.",
    "\ufeff髙﨑 𠮷野家 ｶﾞ ① 〜 ～ 🍣",
    "a,b\t'c' \"d\" `e` \\ \\\\ %s ${x} {y}",
    "line\nfeed\r\nreturn\r",
    "end  ",
]
DOUBLES = [0.1, 0.30000000000000004, 1.7976931348623157e308, 5e-324, -1e-7, 1e22, None]
VALUES = {
    "boolean": pa.array([True, False, None]),
    "long": pa.array([-(2**63), 2**63 - 1, 2**53 + 1, 0, None]),
    "small": pa.array([-128, 127, None], pa.int8()),
    "unsigned": pa.array([2**64 - 1, 0, None], pa.uint64()),
    "double": pa.array(DOUBLES),
    "single": pa.array([0.1, 16777215.0, None], pa.float32()),
    "money": pa.array(map(Decimal, ["1.10", "-0.01", "9" * 16 + ".99", "0"]), pa.decimal128(18, 2)),
    "fine": pa.array(map(Decimal, ["9" * 29 + "." + "9" * 9, "1e-9", "0"]), pa.decimal128(38, 9)),
    "text": pa.array(TEXTS),
    "category": pa.array(["a", "", None, "a"]).dictionary_encode(),
    "bytes": pa.array([b"\0\xff\\", b"", None]),
    "date": pa.array([date(1, 1, 1), date(1582, 10, 10), date(9999, 12, 31), None]),
    "time": pa.array([time(0), time(23, 59, 59, 999999), None]),
    "wall_clock": pa.array(
        [datetime.min, datetime(2024, 3, 10, 2, 30), datetime(1969, 12, 31, 1), datetime.max, None]
    ),
    "instant": pa.array(
        [datetime(1970, 1, 1, 0, 0, 1, 1, UTC), datetime(2037, 12, 31, 23, 59, 59, 999999, UTC)],
        pa.timestamp("us", "Asia/Tokyo"),
    ),
    "whole_nanoseconds": pa.array([datetime(2024, 1, 1, 0, 0, 0, 1)], pa.timestamp("ns")),
    "json": pa.array(['{"b": 1.10, "a": 12345678901234567890123, "a": "é"}', "null", None]).cast(
        pa.json_()
    ),
    "nothing": pa.nulls(1),
}
# An engine keeps each of these or refuses it. The engines that keep it are listed.
HARD_VALUES = {
    "nanoseconds": (pa.array([1_700_000_000_000_000_001], pa.timestamp("ns")), "duckdb"),
    "nul": (pa.array(["a\0b"]), "duckdb mysql bigquery spark"),
    "infinity": (pa.array([math.inf, -math.inf]), "duckdb postgres bigquery spark"),
    "far_instant": (
        pa.array([datetime.max.replace(tzinfo=UTC), datetime(1900, 1, 1, tzinfo=UTC)]),
        "duckdb postgres bigquery spark",
    ),
    "38_digits": (pa.array([Decimal("9" * 38)]), "duckdb postgres mysql bigquery spark"),
    "long_fraction": (
        pa.array([Decimal("0." + "1" * 20)]),
        "duckdb postgres mysql bigquery spark",
    ),
    "50_digits": (pa.array([Decimal("9" * 50)]), "postgres mysql"),
    "nested": (pa.array([{"a": [1, 2], "b": {"c": "x"}}]), "duckdb bigquery spark"),
    "null_in_list": (pa.array([[1, None]]), "duckdb spark"),
    "null_list": (pa.array([[1], None]), "duckdb spark"),
    "duration": (pa.array([1], pa.duration("s")), ""),
}
NEEDS_BIGNUMERIC = {"38_digits", "long_fraction"}


def numbered(columns):
    length = max(map(len, columns.values()))
    padded = {
        name: pa.concat_arrays([values, pa.nulls(length - len(values), values.type)])
        for name, values in columns.items()
    }
    return pa.table({"id": range(length), **padded})


def read_back(engine, relation):
    return engine.warehouse.query(f"select * from {engine.warehouse.scan(relation)} t order by id")


def own_tables(engine):
    """The staging tables in the engine's schema."""
    if engine.name == "bigquery":
        names = [table.table_id for table in engine.warehouse.client.list_tables(engine.schema)]
    elif engine.name == "spark":
        names = engine.warehouse.query(f"show tables in {engine.schema}")[1].to_pylist()
    else:
        where = f"table_schema = '{engine.schema}'"
        found = engine.warehouse.query(
            f"select table_name from information_schema.tables where {where}"
        )
        names = found[0].to_pylist()
    return [name for name in names if name.startswith(("kenpin__stage", "kenpin__old"))]


def test_every_type_comes_back_exactly(engine):
    warehouse, rows = engine.warehouse, numbered(VALUES)
    relation = engine.load("values", rows)

    found = read_back(engine, relation)

    expected = rows.to_pydict()
    if pa.types.is_string(warehouse.stored_type(pa.time64("us"))):
        expected["time"] = [value and f"{value:%H:%M:%S.%f}" for value in expected["time"]]
    assert found.to_pydict() == expected
    stored = warehouse.stored_schema(rows.schema)
    assert [(c.name, c.arrow_type) for c in warehouse.columns(relation)] == [
        (field.name, field.type) for field in stored
    ]
    assert found.schema.types == stored.types
    streamed = pa.Table.from_batches(
        warehouse.stream(f"select * from {warehouse.scan(relation)} t")
    )
    assert sorted(streamed.to_pylist(), key=lambda row: row["id"]) == found.to_pylist()


@pytest.mark.parametrize("case", HARD_VALUES)
def test_a_hard_value_is_kept_or_refused(engine, case):
    values, keepers = HARD_VALUES[case]
    if engine.is_emulated and case in NEEDS_BIGNUMERIC:
        pytest.xfail("the emulator cannot make a BIGNUMERIC column")
    rows = numbered({"v": values})
    if engine.name in keepers:
        found = read_back(engine, engine.load("t", rows))["v"].combine_chunks()
        assert found.cast(values.type).equals(values)
        return
    with pytest.raises((DataError, UnstorableError)) as refusal:
        engine.load("t", rows)
    assert refusal.value.fix
    assert engine.warehouse.columns(engine.relation("t")) is None
    assert own_tables(engine) == []


def test_names_stay_as_they_are(engine):
    names = ["市区町村コード", "1970年", "Mixed Case", "select", "50%", "a-b", "ｶﾅ", "あ" * 21]
    if engine.name != "bigquery":
        names += ["人口（人）", 'a"b`c', "a.b,c; --"]
    # Spark's and the emulator's tables have plain names only.
    table = "order" if engine.name == "spark" or engine.is_emulated else "国勢 調査"

    relation = engine.load(table, {name: [1] for name in names})
    engine.load(table, {name: [2] for name in names}, "merge", names[:2])

    assert [column.name for column in engine.warehouse.columns(relation)] == names
    assert engine.rows(relation) == [(1,) * len(names), (2,) * len(names)]


def test_two_names_never_become_one(engine):
    if engine.warehouse.engine.case_sensitive_columns:
        assert engine.rows(engine.load("t", {"a": [1], "A": [2]})) == [(1, 2)]
    else:
        with pytest.raises(UnstorableError, match=r"column A: .* and `a` as the same"):
            engine.load("t", {"a": [1], "A": [2]})


def test_replace_append_and_merge(engine):
    engine.load("t", {"id": [9], "gone": ["x"]}, "append")
    engine.load("t", {"id": [1, 2], "v": ["a", "b"], "note": ["n1", "n2"]})
    assert engine.rows("t") == [(1, "a", "n1"), (2, "b", "n2")]

    engine.load("t", {"v": ["c"], "note": ["n3"], "id": [3]}, "append")
    engine.load("t", {"id": [2, 3, 4], "v": ["B", None, ""]}, "merge", ["id"])
    assert engine.rows("t") == [(1, "a", "n1"), (2, "B", "n2"), (3, None, "n3"), (4, "", None)]

    engine.load("t", pa.table({"id": [1], "v": ["a"], "note": ["n"]}).slice(0, 0))
    assert engine.warehouse.count(engine.relation("t")) == 0
    assert own_tables(engine) == []


def test_a_merge_tells_keys_apart_exactly(engine):
    engine.load("t", {"k": ["a", "ハハ"], "n": [1, 1], "v": ["old", "old"]})

    keys = {"k": ["A", "a ", "パパ", "a", "ハハ"], "n": [1, 1, 1, 2, 1]}
    engine.load("t", keys | {"v": ["new"] * 5}, "merge", ["k", "n"])

    assert set(engine.rows("t")) == {("a", 1, "old")} | {
        (k, n, "new") for k, n in zip(*keys.values(), strict=True)
    }


@pytest.mark.parametrize("mode", ["append", "merge"])
def test_a_table_takes_wider_types_and_new_columns(engine, mode):
    engine.load("t", {"id": [1], "amount": [5], "code": [7], "note": ["n"]})

    rows = {"id": [2], "amount": [Decimal("100.25")], "code": ["007"], "added": [True]}
    engine.load("t", rows, mode, ["id"], "second")
    engine.load("t", {"id": [3], "later": ["x"]}, mode, ["id"], "third")

    assert engine.rows("t") == [
        (1, 5, "7", "n", None, None),
        (2, Decimal("100.25"), "007", None, True, None),
        (3, None, None, None, None, "x"),
    ]
    assert [column.name for column in engine.warehouse.columns(engine.relation("t"))][-1] == "later"
    assert engine.warehouse.receipt(engine.relation("t")) == "third"
    assert own_tables(engine) == []


def test_a_new_type_that_would_change_earlier_values_is_refused(engine):
    relation = engine.load("t", {"v": [2**53 + 1]}, receipt="first")

    with pytest.raises(DataError, match="9007199254740993"):
        engine.load("t", {"v": [0.5]}, "append", receipt="second")

    assert engine.rows("t") == [(2**53 + 1,)]
    assert engine.warehouse.receipt(relation) == "first"


def test_staged_rows_are_unseen_until_published_and_belong_to_one_run(engine):
    warehouse, relation = engine.warehouse, engine.load("t", {"id": [1]}, receipt="first")

    abandoned = engine.stage(relation, {"id": [2]})
    assert (engine.rows(abandoned), engine.rows(relation)) == ([(2,)], [(1,)])
    staged = engine.stage(relation, {"id": [3]})
    with pytest.raises(KenpinError, match="another load"):
        warehouse.publish(abandoned, relation, "append", (), "abandoned")
    assert (engine.rows(relation), warehouse.receipt(relation)) == ([(1,)], "first")

    engine.close()
    engine.warehouse.publish(staged, relation, "replace", (), "third")
    assert (engine.rows(relation), engine.warehouse.receipt(relation)) == ([(3,)], "third")
    assert own_tables(engine) == []


def test_a_receipt_lasts_as_long_as_its_table(engine):
    warehouse, relation = engine.warehouse, engine.relation("t")
    files = {f"s3://b/売上 '{n}' \\ ${{x}}\n.csv": [f"{n:064}"] for n in range(2000)}
    receipt = json.dumps(files, ensure_ascii=False)
    assert warehouse.receipt(relation) is None

    engine.load("t", {"id": [1]}, receipt=receipt)
    engine.load("other", {"id": [1]}, receipt="other")
    assert warehouse.receipt(relation) == receipt

    warehouse.execute(f"drop table {warehouse.render(relation)}")
    assert warehouse.receipt(relation) is None
    stored_as = "using parquet" if engine.name == "spark" else ""
    warehouse.execute(f"create table {warehouse.render(relation)} {stored_as} as select 1 as id")
    assert warehouse.receipt(relation) is None


def test_a_view_above_survives_a_replace_and_is_no_destination(engine):
    warehouse, view = engine.warehouse, engine.relation("v")
    table = warehouse.render(engine.load("t", {"id": [1]}))
    warehouse.execute(f"create view {warehouse.render(view)} as select id from {table}")

    engine.load("t", {"id": [2]})
    with pytest.raises(KenpinError, match="is a view"):
        engine.load(view, {"id": [3]})

    assert engine.rows(view) == [(2,)]
    warehouse.drop(view)
    warehouse.drop(view)
    assert warehouse.columns(view) is None


def test_a_copy_takes_the_place_of_another_table(engine):
    source, target = engine.load("a", {"id": [1], "v": ["x"]}), engine.load("b", {"n": [True]})

    engine.warehouse.copy_table(source, target)

    assert engine.rows(target) == engine.rows(source) == [(1, "x")]


def test_queries(engine):
    warehouse = engine.warehouse
    table = warehouse.render(engine.load("t", {"id": range(25_000)}))

    (column,) = warehouse.describe(f"select id as {warehouse.quote('番号')} from {table} -- end")
    assert (column.name, column.arrow_type) == ("番号", pa.int64())
    nothing = list(warehouse.stream(f"select id from {table} where id < 0"))
    assert pa.Table.from_batches(nothing).to_pydict() == {"id": []}
    first, second = (warehouse.stream(f"select id from {table}") for _ in range(2))
    started = [next(first), next(second)]
    assert warehouse.query(f"select sum(id) from {table}")[0][0].as_py() == sum(range(25_000))
    for batch, rest in zip(started, (first, second), strict=True):
        assert sorted(pa.Table.from_batches([batch, *rest])[0].to_pylist()) == list(range(25_000))

    with pytest.raises(QueryError, match="no_such_column"):
        warehouse.query(f"select no_such_column from {table}")
    texts = [text for text in TEXTS if text is not None]
    with ThreadPoolExecutor(4) as threads:
        found = threads.map(
            lambda text: warehouse.query(f"select {warehouse.literal(text)} as v"), texts
        )
        assert [each[0][0].as_py() for each in found] == texts


def test_schemas_are_made_listed_and_dropped(engine):
    warehouse, other = engine.warehouse, f"{engine.schema}_b"
    try:
        engine.load(Relation("t", other), {"id": [1]})
        assert warehouse.schemas(engine.schema) == [engine.schema, other]
    finally:
        warehouse.drop_schema(other)
    assert (warehouse.has_schema(engine.schema), warehouse.has_schema(other)) == (True, False)
    with engine.open(read_only=True) as second:
        assert second.identity == warehouse.identity


def publish(engine, rows, mode, key=(), remove=None, step="publish"):
    relation = engine.relation("t")
    arguments = [engine.stage(relation, rows), relation, mode, key]
    receipt = ["next"] if step == "publish" else []
    getattr(engine.warehouse, step)(*arguments, *receipt, remove and Removal(pa.table(remove)))
    return arguments[0]


def test_rows_are_removed_in_the_step_that_adds_others(engine):
    first, second = (datetime(2024, 1, 1, 0, 0, 0, n, UTC) for n in (1, 2))
    files = ["a.csv", "a.csv", "A.csv", "a.csv ", None, "b'\\.csv"]
    at = [first, second, first, first, first, first]
    engine.load("t", {"id": range(6), "file": files, "at": at})

    gone = {"file": ["a.csv", "a.csv", None], "at": [first] * 3}
    publish(
        engine, {"id": [6, 7], "file": ["a.csv", "c.csv"], "at": [first] * 2}, "append", remove=gone
    )
    assert [row[0] for row in engine.rows("t")] == [1, 2, 3, 4, 5, 6, 7]

    nothing = {"file": pa.array([], pa.string())}
    publish(engine, nothing, "append", remove={"file": ["b'\\.csv"]})
    assert [row[0] for row in engine.rows("t")] == [1, 2, 3, 4, 6, 7]
    assert (engine.warehouse.receipt(engine.relation("t")), own_tables(engine)) == ("next", [])


def test_a_merge_removes_keys_whose_type_it_changes(engine):
    engine.load("t", {"id": [7, 8, 9], "v": ["old"] * 3})

    publish(engine, {"id": ["007", "8"], "v": ["new"] * 2}, "merge", ["id"], {"id": [7, 8]})

    assert engine.rows("t") == [("007", "new"), ("8", "new"), ("9", "old")]


@pytest.mark.engines("duckdb", "postgres", "mysql")
@pytest.mark.parametrize("step", ["publish", "rehearse"])
@pytest.mark.parametrize(
    "rows", [{"id": [3], "v": pa.nulls(1, pa.int64())}, {"id": [2], "v": [1]}], ids=["null", "key"]
)
def test_rows_that_a_constraint_refuses_remove_nothing(engine, rows, step):
    table = engine.warehouse.render(engine.relation("t"))
    engine.warehouse.execute(f"create table {table} (id bigint primary key, v bigint not null)")
    relation = engine.load("t", {"id": [1, 2], "v": [1, 1]}, "append", receipt="first")

    with pytest.raises(DataError, match="do not fit"):
        publish(engine, rows, "append", remove={"id": [1]}, step=step)

    assert (engine.rows("t"), engine.warehouse.receipt(relation)) == ([(1, 1), (2, 1)], "first")


def test_a_rehearsal_finds_a_value_that_would_change(engine):
    engine.load("t", {"v": [2**53 + 1]})

    with pytest.raises(DataError, match="9007199254740993"):
        publish(engine, {"v": [0.5]}, "append", step="rehearse")


@pytest.mark.parametrize(
    ("mode", "added", "ids"),
    [("replace", {"w": [1, 1]}, [1, 3]), ("append", {"w": [1, 1]}, [1, 1, 2, 3])]
    + [("merge", added, [1, 2, 3]) for added in ({}, {"w": [1, 1]})],
    ids=str,
)
def test_a_rehearsal_changes_nothing(engine, mode, added, ids):
    relation = engine.load("t", {"id": [1, 2], "v": ["a", "a"]}, receipt="first")

    staged = publish(engine, {"id": [1, 3], "v": ["b"] * 2} | added, mode, ["id"], step="rehearse")

    assert (engine.rows("t"), engine.warehouse.receipt(relation)) == ([(1, "a"), (2, "a")], "first")
    engine.warehouse.publish(staged, relation, mode, ["id"], "second")
    assert ([row[0] for row in engine.rows("t")], own_tables(engine)) == (ids, [])


def test_a_receipt_can_be_replaced_alone(engine):
    relation = engine.load("t", {"id": [1]}, receipt="売上.csv " * 5000)

    for receipt in ("short", "again"):
        engine.warehouse.store_receipt(relation, receipt)
        assert (engine.warehouse.receipt(relation), engine.rows("t")) == (receipt, [(1,)])


@pytest.mark.engines("duckdb", "postgres", "spark")
def test_a_refused_value_is_told_from_a_faulty_statement(engine):
    warehouse = engine.warehouse
    table = warehouse.render(engine.load("t", {"v": ["1"] * 200_000 + ["x"]}))
    value = "to_number(v, '9')" if engine.name == "spark" else "cast(v as int)"

    with pytest.raises(RefusedValueError):
        warehouse.query(f"select {value} from {table}")
    with pytest.raises(QueryError) as fault:
        warehouse.query(f"select no_such_column from {table}")

    assert not isinstance(fault.value, RefusedValueError)


@pytest.mark.engines("duckdb", "postgres", "mysql", "spark")
def test_the_queries_of_a_description_run(engine):
    known = engine.warehouse.engine
    queries = (known.time_zone_query, known.stored_functions_query, known.writing_functions_query)

    assert {engine.warehouse.query(sql).num_columns for sql in filter(None, queries)} == {1}


@pytest.mark.engines("duckdb", "postgres", "mysql")
def test_a_rehearsal_refuses_an_orphan_unless_its_parent_table_is_being_loaded_too(engine):
    warehouse, parent = engine.warehouse, engine.relation("p")
    warehouse.execute(f"create table {parent} (id bigint primary key)")
    key = f"foreign key (id) references {parent} (id)"
    warehouse.execute(f"create table {engine.relation('t')} (id bigint, {key})")
    with pytest.raises(DataError, match="foreign key"):
        publish(engine, {"id": [1]}, "append", step="rehearse")

    parents = engine.stage(parent, {"id": [1]})
    children = publish(engine, {"id": [1]}, "append", step="rehearse")

    warehouse.publish(parents, parent, "append", (), "{}")
    warehouse.publish(children, engine.relation("t"), "append", (), "{}")
    assert engine.rows("t") == [(1,)]
