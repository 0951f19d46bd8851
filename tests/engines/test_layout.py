"""Tables that their owner, or a layout, has given types and constraints."""

import uuid
from dataclasses import replace
from datetime import time
from decimal import Decimal

import pytest

from kenpin.engines import Layout, Relation
from kenpin.errors import DataError, KenpinError

pytestmark = pytest.mark.engines("postgres", "mysql")


def laid_out(engine, **layout):
    return Relation("t", engine.schema, layout=Layout(**layout))


def table_of(engine, columns):
    engine.warehouse.execute(f"create table {engine.schema}.t ({columns})")
    return engine.relation("t")


@pytest.mark.parametrize(
    ("sql_type", "good", "bad"),
    [
        ("varchar(3)", "abc", "abc "),
        ("varchar(3)", "abc", "abcd"),
        ("decimal(9,2)", Decimal("1.000"), Decimal("1.005")),
        ("smallint", 1, 40_000),
        ("smallint", 1.0, 1.5),
        ("time(0)", time(1, 2, 3), time(1, 2, 3, 500_000)),
        ("bigint not null", 1, None),
    ],
)
@pytest.mark.parametrize("mode", ["replace", "append"])
def test_a_declared_type_never_changes_a_value(engine, sql_type, good, bad, mode):
    relation = laid_out(engine, column_types={"v": sql_type})
    engine.load(relation, {"v": [good]}, receipt="good")

    with pytest.raises(DataError):
        engine.load(relation, {"v": [good, bad]}, mode, receipt="bad")

    assert (engine.rows(relation), engine.warehouse.receipt(relation)) == ([(good,)], "good")


@pytest.mark.engines("duckdb", "postgres", "mysql")
@pytest.mark.parametrize("mode", ["append", "merge"])
def test_a_load_that_fails_halfway_leaves_the_table_and_its_receipt(engine, mode):
    relation = table_of(engine, "id bigint primary key, v bigint check (v > 0)")
    engine.load(relation, {"id": [1], "v": [1]}, "append", receipt="good")

    with pytest.raises(KenpinError, match=r"(?i)constraint"):
        engine.load(relation, {"id": [1 if mode == "merge" else 3, 2], "v": [5, -1]}, mode, ["id"])

    assert (engine.rows(relation), engine.warehouse.receipt(relation)) == ([(1, 1)], "good")
    assert engine.warehouse.primary_key(relation) == ["id"]


@pytest.mark.engines("duckdb", "postgres", "mysql")
@pytest.mark.parametrize("mode", ["replace", "append"])
def test_statements_run_round_the_load_and_fail_it(engine, mode):
    log = engine.warehouse.render(engine.load("log", {"n": [0]}))
    count = f"insert into {log} select count(*) from {engine.schema}.t"
    engine.load("t", {"id": [1]})

    engine.load(laid_out(engine, before_sql=count, after_sql=count), {"id": [2, 3]}, mode)
    rows = engine.rows("t")
    with pytest.raises(KenpinError, match="nowhere"):
        engine.load(laid_out(engine, after_sql=f"{count}; select nowhere"), {"id": [4]}, mode)

    assert engine.rows("log") == [(0,), (1,), (len(rows),)]
    assert engine.rows("t") == rows


def test_a_new_table_gets_its_constraint_and_a_merge_follows_its_rule(engine):
    rule = {"postgres": "n = t.n + s.n", "mysql": "n = n + values(n)"}[engine.name]
    relation = laid_out(engine, create_constraint="primary key (id)", merge_rule=[rule])

    engine.load(relation, {"id": [1, 2], "n": [10, 20]}, "merge", ["id"])
    engine.load(relation, {"id": [2, 3], "n": [1, 1]}, "merge", ["id"])

    assert engine.rows(relation) == [(1, 10), (2, 21), (3, 1)]
    assert engine.warehouse.primary_key(relation) == ["id"]


def test_a_kept_table_loses_only_its_rows(engine):
    engine.load(table_of(engine, "id smallint, other varchar(5)"), {"other": ["x"]}, "append")

    engine.load(laid_out(engine, keep_table=True), {"id": [2]})

    assert engine.rows("t") == [(2, None)]
    assert engine.warehouse.columns(engine.relation("t"))[0].sql_type.startswith("smallint")


def test_a_replace_empties_no_other_table(engine):
    engine.load(table_of(engine, "id bigint primary key"), {"id": [1]}, "append")
    engine.warehouse.execute(
        f"create table {engine.schema}.child (id bigint, "
        f"foreign key (id) references {engine.schema}.t (id) on delete cascade)"
    )
    engine.load("child", {"id": [1]}, "append")

    with pytest.raises(KenpinError, match="child has a foreign key"):
        engine.load("t", {"id": [2]})

    assert engine.rows("child") == engine.rows("t") == [(1,)]


@pytest.mark.engines("duckdb", "postgres", "mysql")
def test_a_replace_keeps_the_tables_key(engine):
    relation = table_of(engine, "id bigint primary key")

    engine.load(relation, {"id": [1, 2]})
    engine.load(relation, {"id": [2, 3]})

    assert (engine.rows(relation), engine.warehouse.primary_key(relation)) == ([(2,), (3,)], ["id"])


@pytest.mark.parametrize("mode", ["replace", "append"])
def test_a_widened_column_keeps_its_default(engine, mode):
    relation = table_of(engine, "id bigint, n integer not null default 7")

    engine.load(relation, {"id": [1], "n": [2**40]}, mode)
    engine.load(relation, {"id": [2]}, "append")

    assert engine.rows(relation) == [(1, 2**40), (2, 7)]


def test_columns_that_fill_themselves_are_marked_and_outlive_a_replace(engine):
    relation = table_of(engine, "id serial primary key, v text, n int default 7, gone int")

    marked = [column.name for column in engine.warehouse.columns(relation) if column.fills_itself]
    engine.load(relation, {"v": ["a"]})

    assert (marked, engine.rows(relation)) == (["id", "n"], [(1, "a", 7)])


def test_a_generated_column_takes_no_value(engine):
    relation = table_of(engine, "a bigint, b bigint generated always as (a * 2) stored")

    with pytest.raises(KenpinError, match="Leave that column out"):
        engine.load(relation, {"a": [1], "b": [5]}, "append")


def test_a_refused_value_is_shown_and_adds_no_column(engine):
    relation = table_of(engine, "v varchar(3)")

    with pytest.raises(DataError, match=r'column v: .*\(3\).* would not keep "あいうえ"'):
        engine.load(relation, {"v": ["a", "あいうえ"], "added": [1, 2]}, "append")

    assert [column.name for column in engine.warehouse.columns(relation)] == ["v"]


@pytest.mark.engines("postgres", "mysql", local=True)
def test_no_table_is_made_whose_name_differs_from_another_only_in_case(engine):
    engine.load("sales", {"id": [1]})

    with pytest.raises(KenpinError, match="Write `sales`"):
        engine.load("Sales", {"id": [2]}, "append")
    engine.warehouse.execute(
        f"create table {engine.warehouse.render(engine.relation('Sales'))} (id bigint)"
    )
    engine.load("Sales", {"id": [2]}, "append")

    assert (engine.rows("sales"), engine.rows("Sales")) == ([(1,)], [(2,)])


@pytest.mark.engines("postgres", "mysql", local=True)
def test_an_account_that_lacks_a_right_is_told_which_a_load_needs(engine):
    admin, name, schema = engine.warehouse, f"user_{uuid.uuid4().hex[:12]}", engine.schema
    relation = table_of(engine, "id bigint")
    create, rights, drop = {
        "postgres": (
            f"create user {name} password 'dummy-password'; "
            f"grant usage on schema {schema} to {name}",
            f"grant create on schema {schema} to {name}",
            f"drop owned by {name}; drop user {name}",
        ),
        "mysql": (
            f"create user {name} identified by 'dummy-password'",
            f"grant select, insert, update, delete, create, drop, alter on {schema}.* to {name}",
            f"drop user {name}",
        ),
    }[engine.name]
    admin.execute(f"{create}; grant select, insert on {schema}.t to {name}")
    login = engine.target | {"user": name, "password": "dummy-password"}
    loader = replace(engine, target=login, _warehouse=None)
    try:
        with pytest.raises(KenpinError, match=r"denied(?s:.*)A load needs"):
            loader.load(relation, {"id": [1]}, "append")
        loader.close()
        admin.execute(rights)
        loader.load(relation, {"id": [2]}, "append")
    finally:
        loader.close()
        admin.execute(drop)

    assert engine.rows(relation) == [(2,)]
