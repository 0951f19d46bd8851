from dataclasses import replace
from datetime import UTC, datetime
from decimal import Decimal

import pytest

from kenpin.engines import Layout, Relation
from kenpin.errors import DataError
from tests.servers import servers


def laid_out(engine, **layout):
    return Relation("t", engine.schema, layout=Layout(**layout))


def table_of(engine, columns):
    engine.warehouse.execute(f"create table t ({columns})")
    return engine.relation("t")


def test_an_instant_after_2038_is_kept_only_as_a_datetime(mysql):
    rows = {"at": [datetime(9999, 12, 31, tzinfo=UTC)]}
    with pytest.raises(DataError, match="1970 to 2038"):
        mysql.load("t", rows)

    mysql.load(laid_out(mysql, column_types={"at": "DATETIME(6)"}), rows)

    assert mysql.rows("t") == [(datetime(9999, 12, 31),)]


def test_keys_that_only_the_collation_confuses_are_not_merged(mysql):
    relation = table_of(mysql, "k varchar(9) primary key, v text, f float")
    mysql.load(relation, {"k": ["a"], "v": ["old"], "f": [1234567.0]}, "append")

    with pytest.raises(DataError, match="Duplicate"):
        mysql.load(laid_out(mysql, keep_table=True), {"k": ["A"], "v": ["new"]}, "merge", ["k"])

    assert mysql.rows(relation) == [("a", "old", 1234567.0)]


@pytest.mark.parametrize(
    ("definition", "value"),
    [
        ("bigint auto_increment primary key", 5),
        ("timestamp not null", datetime(2024, 1, 1, tzinfo=UTC)),
    ],
)
@pytest.mark.parametrize("mode", ["replace", "append"])
def test_a_null_does_not_become_the_next_id_or_the_time_of_the_load(mysql, definition, value, mode):
    relation = table_of(mysql, f"v {definition}")

    with pytest.raises(DataError, match="column v: a row has no value"):
        mysql.load(relation, {"v": [value, None]}, mode)
    mysql.load(relation, {"v": [value]}, mode)

    assert mysql.rows(relation) == [(value,)]


@pytest.mark.parametrize(
    ("sql_type", "good", "bad"),
    [
        ("enum('new', 'done')", "new", "New"),
        ("longtext charset latin1", "é", "髙橋"),
        ("varchar(9) charset utf8mb3", "髙", "𠮷"),
        ("tinyint", 127, 200),
        ("int unsigned", 0, -1),
    ],
)
def test_a_value_that_a_column_would_change_is_shown(mysql, sql_type, good, bad):
    relation = laid_out(mysql, keep_table=True)
    table_of(mysql, f"v {sql_type}")

    with pytest.raises(DataError, match=f'would not keep "{bad}"'):
        mysql.load(relation, {"v": [good, bad]}, "append")
    mysql.load(relation, {"v": [good]}, "append")

    assert mysql.rows(relation) == [(good,)]


@pytest.mark.parametrize(
    ("sql", "ids"),
    [
        ("select * from t order by id;", [1, 2, 3]),
        ("with w as (select * from t limit 9) select * from w order by id -- limit 1", [1, 2, 3]),
        ("select * from t order by id desc limit 2", [3, 2]),
    ],
)
def test_rows_with_a_float_come_in_the_querys_order(mysql, sql, ids):
    table_of(mysql, "id int, f float")
    mysql.warehouse.execute("insert into t values (3, 1), (1, 1), (2, 1)")

    assert mysql.warehouse.query(sql)["id"].to_pylist() == ids


@pytest.mark.parametrize(("k", "u"), [("b", 7), ("A", 8)])
def test_a_merge_rule_folds_no_row_into_one_with_another_key(mysql, k, u):
    table_of(mysql, "k varchar(9) primary key, u bigint unique, n bigint")
    relation = laid_out(mysql, merge_rule=["n = n + values(n)"])
    mysql.load(relation, {"k": ["a"], "u": [7], "n": [1]}, "merge", ["k"])

    with pytest.raises(DataError, match="would fold 1 of the rows"):
        mysql.load(relation, {"k": [k], "u": [u], "n": [5]}, "merge", ["k"])

    assert mysql.rows(relation) == [("a", 7, 1)]


def test_a_server_that_requires_primary_keys_takes_every_kind_of_load(mysql):
    with servers.mysql("innodb-force-primary-key") as port:
        target = mysql.target | {"port": port, "database": None}
        strict = replace(mysql, target=target, _warehouse=None)
        shaped = Relation("s", mysql.schema, layout=Layout(column_types={"v": "varchar(3)"}))
        keyed = Relation("k", mysql.schema, layout=Layout(create_constraint="PRIMARY KEY (id)"))

        for relation in (mysql.relation("t"), shaped, keyed):
            strict.load(relation, {"id": [9], "v": ["x"]})
            strict.load(relation, {"id": [1], "v": ["a"], "n": [1]})
            strict.load(relation, {"id": [2], "v": ["b"], "n": [Decimal("1.5")]}, "append")
            strict.load(relation, {"id": [1, 3], "v": ["A", "c"]}, "merge", ["id"])
            assert strict.rows(relation) == [(1, "A", 1), (2, "b", Decimal("1.5")), (3, "c", None)]
            assert strict.warehouse.primary_key(relation) == ["id"] * (relation == keyed)
        strict.close()
