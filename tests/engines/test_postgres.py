import uuid
from dataclasses import replace
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from kenpin.engines import Removal, UnstorableError
from kenpin.errors import DataError, KenpinError


@pytest.fixture
def sql(postgres):
    postgres.warehouse.execute(f"set search_path = {postgres.schema}")
    return postgres.warehouse.rows


@pytest.fixture
def role(sql):
    name = f"role_{uuid.uuid4().hex}"
    sql(f"create role {name}")
    yield name
    sql(f"drop owned by {name} cascade; drop role {name}")


@st.composite
def decimal_columns(draw):
    precision = draw(st.integers(1, 76))
    scale = draw(st.integers(0, precision))
    largest = 10**precision - 1
    numbers = [*draw(st.lists(st.integers(-largest, largest), max_size=8)), 0]
    values = [None, *(Decimal(f"{number}e-{scale}") for number in numbers)]
    return pa.array(values, (pa.decimal128 if precision <= 38 else pa.decimal256)(precision, scale))


@settings(max_examples=8, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.lists(decimal_columns(), min_size=20, max_size=20))
def test_any_decimal_arrives_as_the_server_itself_reads_it(postgres, sql, columns):
    padded = [pa.concat_arrays([each, pa.nulls(10 - len(each), each.type)]) for each in columns]
    rows = pa.table({"id": range(10)} | {f"c{n}": each for n, each in enumerate(padded)})

    postgres.load("t", rows)

    expected = [tuple(row.values()) for row in rows.to_pylist()]
    assert sql("select * from t order by id") == expected
    assert postgres.rows("t") == expected


def test_times_and_floats_are_what_the_server_shows(postgres, sql):
    instant = datetime(1969, 12, 31, 23, 59, 59, 1, UTC)
    postgres.load(
        "t", {"a": [instant], "b": [date(1999, 12, 31)], "c": [-0.0], "d": [float("nan")]}
    )

    assert sql("select t::text from t") == [
        ('("1969-12-31 23:59:59.000001+00",1999-12-31,-0,NaN)',)
    ]


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("1.10", Decimal("1.10")),
        ("1e50", Decimal("1e50")),
        ("1e80", "1" + "0" * 80),
        ("1 / 3.0", Decimal("0.33333333333333333333")),
        ("'NaN'::numeric(9,2)", "NaN"),
        ("'infinity'::timestamp", "infinity"),
        ("'0044-03-15 BC'::date", "0044-03-15 BC"),
        ("'24:00'::time", "24:00:00"),
        ("array[1, null]", "{1,NULL}"),
        ("null::text", None),
        ("E'\\uFEFF'", "\ufeff"),
        ("repeat('x', 5000000)", "x" * 5_000_000),
    ],
    ids=lambda value: str(value)[:20],
)
def test_no_result_is_rounded(postgres, expression, expected):
    assert postgres.warehouse.query(f"select {expression};")[0].to_pylist() == [expected]


def test_a_long_name_is_refused_not_cut(postgres):
    with pytest.raises(UnstorableError, match=f"would cut `{'あ' * 22}` to `{'あ' * 21}`"):
        postgres.load("t", {"あ" * 22: [1]})
    postgres.load("あ" * 21, {"id": [1]})
    with pytest.raises(UnstorableError, match="63 bytes"):
        postgres.load("あ" * 22, {"id": [2]})
    assert postgres.rows("あ" * 21) == [(1,)]


def test_a_replace_keeps_what_hangs_on_the_table(postgres, sql, role):
    postgres.load("t", {"id": [1], "v": [1], "gone": [1]})
    sql(f"""
        grant select on t to {role};
        create index t_id on t (id);
        alter table t add serial_id serial;
        comment on table t is 'mine';
        create view low with (security_barrier) as select id, v from t;
        create view high as select v from low;
        comment on column high.v is '50%';
        grant select (v) on low to {role};
        alter view high owner to {role};
        alter default privileges in schema {postgres.schema} grant insert on tables to {role};
    """)

    postgres.load("t", {"id": [2], "v": ["text"], "new": [True]})

    assert sql("select * from t") == [(2, "text", 2, True)]
    assert sql("select * from low") == [(2, "text")]
    assert sql(f"""select
        has_table_privilege('{role}', 't', 'select'), has_table_privilege('{role}', 't', 'insert'),
        has_column_privilege('{role}', 'low', 'v', 'select'),
        has_column_privilege('{role}', 'low', 'id', 'select'),
        has_table_privilege('{role}', 'low', 'insert'),
        to_regclass('t_id') is not null, obj_description('t'::regclass),
        col_description('high'::regclass, 1),
        (select relowner::regrole::text from pg_class where oid = 'high'::regclass),
        (select reloptions from pg_class where oid = 'low'::regclass)
    """) == [
        (True, False, True, False, False, True, "mine", "50%", role, ["security_barrier=true"])
    ]


def test_a_replace_keeps_grants_alone_too(postgres, sql, role):
    postgres.load("t", {"id": [1]})
    sql(f"grant select on t to {role}")
    postgres.load("t", {"id": [2]})
    assert sql(f"select id, has_table_privilege('{role}', 't', 'select') from t") == [(2, True)]


@pytest.mark.parametrize(
    ("dependent", "message"),
    [
        ("create view v as select gone from t", "drop view v cascade"),
        (
            "create materialized view v as select gone from t",
            r"(?s)materialized view v.*Nothing was written",
        ),
        ("alter table t add unique (id); create table c (id bigint references t (id))", "foreign"),
    ],
)
def test_a_replace_that_would_break_something_changes_nothing(postgres, sql, dependent, message):
    postgres.load("t", {"id": [1], "gone": [1]})
    sql(dependent)

    with pytest.raises(KenpinError, match=message):
        postgres.load("t", {"id": [2]})

    assert postgres.rows("t") == [(1, 1)]


def test_the_tables_own_types_stay(postgres, sql):
    sql("create table t (n numeric, u uuid, j jsonb, c varchar(3), i inet)")
    key = uuid.uuid4()
    rows = {"n": [Decimal("1e-20")], "u": [str(key).upper()], "c": ["abc"], "i": ["10.0.0.1"]}

    for mode in ("replace", "append"):
        postgres.load("t", rows | {"j": pa.array(['{"a":  1}']).cast(pa.json_())}, mode)

    assert (
        sql("select n, u, j, c, host(i) from t")
        == [(Decimal("1e-20"), key, {"a": 1}, "abc", "10.0.0.1")] * 2
    )


def test_a_role_that_does_not_own_the_table_can_append_and_replace(postgres, sql, role):
    sql(f"create table t (id bigint); grant all on schema {postgres.schema} to {role}")
    sql(f"grant select, insert, delete on t to {role}")
    loader = replace(postgres, target=postgres.target | {"role": role}, _warehouse=None)

    loader.load("t", {"id": [1]}, "append")
    loader.load("t", {"id": [2]}, "replace")
    loader.close()

    assert postgres.rows("t") == [(2,)]


def test_a_read_only_connection_cannot_write(postgres):
    with postgres.open(read_only=True) as reader, pytest.raises(KenpinError, match="read-only"):
        reader.execute(f"create table {postgres.schema}.t (id int)")


def test_jsonb_drops_no_repeated_key(postgres, sql):
    sql("create table t (j jsonb)")
    kept = r'{"b": "x:\u003a\":", "a": [{"a": 1}, {"a": 2}]}'

    postgres.load("t", {"j": [kept]}, "append")
    with pytest.raises(DataError, match="jsonb would not keep"):
        postgres.load("t", {"j": [kept, '[{"a": 1, "a": 2}]']}, "append")

    assert sql("select j from t") == [({"a": [{"a": 1}, {"a": 2}], "b": 'x::":'},)]


SKIPPING = """
    create function skip() returns trigger language plpgsql as 'begin return null; end';
    create trigger skip before insert on t for each row when (new.id = 2) execute function skip()
"""
NO_CHANGES = """
    alter table t enable row level security;
    create policy reading on t for select using (true);
    create policy adding on t for insert with check (true)
"""


@pytest.mark.parametrize(
    ("obstacle", "mode"),
    [(SKIPPING, "append"), (SKIPPING, "merge"), (NO_CHANGES, "merge"), (NO_CHANGES, "replace")],
    ids=["trigger-append", "trigger-merge", "policy-merge", "policy-replace"],
)
def test_a_row_that_the_table_passes_over_fails_the_load(postgres, sql, role, obstacle, mode):
    sql(f"create table t (id bigint, v text); insert into t values (1, 'old'); {obstacle}")
    sql(f"grant all on schema {postgres.schema} to {role}")
    sql(f"grant select, insert, update, delete on t to {role}")
    loader = replace(postgres, target=postgres.target | {"role": role}, _warehouse=None)

    with pytest.raises(KenpinError, match="stands in the way"):
        loader.load("t", {"id": [1, 2], "v": ["new", "new"]}, mode, ["id"])
    loader.close()

    assert postgres.rows("t") == [(1, "old")]


def test_a_database_in_euc_jp_changes_no_character(postgres, sql):
    outside_transaction = postgres.warehouse.connection.execute
    outside_transaction(f"create database {postgres.schema} encoding 'EUC_JP' template template0")
    legacy = replace(
        postgres, target=postgres.target | {"dbname": postgres.schema}, _warehouse=None
    )
    try:
        legacy.load("t", {"名前": ["山田 ～", None], "blank": ["", ""]})
        for text, message in [("a¦b", 'EUC_JP would not keep "¦"'), ("𠮷", "no equivalent")]:
            with pytest.raises(DataError, match=message):
                legacy.load("t", {"名前": [text]}, "append")
        assert legacy.rows("t") == [("山田 ～", ""), (None, "")]
    finally:
        legacy.close()
        outside_transaction(f"drop database {postgres.schema} with (force)")


@pytest.fixture
def report(postgres):
    """A REPEATABLE READ transaction, which begins at its first statement."""
    import psycopg

    settings = {key: postgres.target[key] for key in ("host", "port", "dbname", "user", "password")}
    with psycopg.connect(**settings) as connection:
        connection.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
        yield connection


@pytest.mark.parametrize("addition", ["select", "create index on t (id)"], ids=["bare", "indexed"])
@pytest.mark.parametrize("first_read", ["select", "select from {}.t"], ids=["later", "already"])
def test_a_reader_with_an_older_snapshot_sees_the_old_rows(
    postgres, sql, report, addition, first_read
):
    postgres.load("t", {"id": [1]})
    sql(addition)
    report.execute(first_read.format(postgres.schema))

    postgres.load("t", {"id": [2]})

    assert report.execute(f"select id from {postgres.schema}.t").fetchall() == [(1,)]
    assert postgres.rows("t") == [(2,)]


@pytest.mark.parametrize("mode", ["replace", "append"])
def test_a_rewrite_waits_for_older_snapshots(postgres, sql, report, monkeypatch, mode):
    postgres.load("t", {"id": [1]})
    sql("create index on t (id)")
    ((pid,),) = report.execute("select pg_backend_pid()")

    with monkeypatch.context() as patch:
        patch.setattr("kenpin.engines.postgres.readers._WAIT_SECONDS", 0.2)
        with pytest.raises(KenpinError, match=f"would then look empty .*{pid}"):
            postgres.load("t", {"id": ["x"]}, mode)

    assert report.execute(f"select id from {postgres.schema}.t").fetchall() == [(1,)]
    report.rollback()
    postgres.load("t", {"id": ["x"]}, mode)
    assert postgres.rows("t")[-1] == ("x",)


def test_a_rehearsal_meets_a_deferred_constraint(postgres, sql):
    sql("create table p (id bigint primary key)")
    sql("create table t (id bigint references p deferrable initially deferred)")
    staged = postgres.stage(relation := postgres.relation("t"), {"id": [1]})

    with pytest.raises(DataError, match="foreign key"):
        postgres.warehouse.rehearse(staged, relation, "append", ())


def test_a_removal_matches_a_uuid_and_cuts_no_text(postgres, sql):
    key, relation = str(uuid.uuid4()), postgres.relation("t")
    sql(f"create table t (u uuid, c varchar(3)); insert into t values ('{key}', 'abc')")

    for text, left in [("abcd", 1), ("abc", 0)]:
        staged = postgres.stage(relation, {"c": pa.array([], pa.string())})
        remove = Removal(pa.table({"u": [key], "c": [text]}))
        postgres.warehouse.publish(staged, relation, "append", (), "{}", remove)
        assert len(postgres.rows("t")) == left


def test_a_swap_for_new_types_shows_an_older_snapshot_all_the_new_rows(postgres, report):
    postgres.load("t", {"id": [1]})
    report.execute("select")

    postgres.load("t", {"id": ["x", "y"]})

    assert report.execute(f"select id from {postgres.schema}.t").fetchall() == [("x",), ("y",)]
