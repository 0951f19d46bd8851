"""Which statements a scratch build may send."""

import pytest

from kenpin.diff.scratch.guard import Guard, NotIsolatedError

SENT, LEFT_OUT, REFUSED = "sent", "left out", "refused"

ON_A_SERVER = {
    "postgres": {
        SENT: [
            'create table "db"."scratch"."t__dbt_tmp" as (select "update", delete_at from real.t)',
            'alter table "db"."scratch"."t__dbt_tmp" rename to "t"',
            'drop view if exists "db"."scratch"."t" cascade',
            "create temporary table t9 as select 1; insert into t9 select 2; drop table t9",
            "create unique index if not exists i on scratch.t (a)",
            "comment on column scratch.t.a is $x$drop table real.t; $x$",
            "merge into scratch.t using real.s on true when matched then update set a = 1 "
            "when not matched then insert (a) values (1) when matched then delete",
            "insert into scratch.t values (%s) on conflict (a) do update set a = 1",
            "select * from real.t for update",
            "begin; set local work_mem = '1GB'; analyze scratch.t; commit",
            "create schema if not exists scratch",
        ],
        LEFT_OUT: ["grant select on scratch.t to reader", "copy scratch.t to '/data/t.csv'"],
        REFUSED: [
            "select 1; /* ok */ DELETE FROM real.t",
            "update t set a = 1",
            "update only real.t set a = 1",
            "truncate scratch.t, real.t",
            "drop table scratch.t, real.t",
            "drop schema real cascade",
            "with gone as (delete from real.t returning *) select * from gone",
            "with x as (select 1) update real.t set a = 1",
            "create table scratch.t as with m as (insert into real.t select returning *) table m",
            "explain analyze delete from real.t",
            "explain (analyze) delete from real.t",
            "select * into real.t from scratch.t",
            "create index scratch on real.t (a)",
            "comment on column real.scratch.a is ''",
            "alter table scratch.t set schema real",
            "create table scratch.p partition of real.t default",
            "create or replace function real.f() returns int as $$ select 1 $$ language sql",
            "refresh materialized view real.v",
            "delete from scratch.a_view",
            "copy real.t from '/data/t.csv'",
            "call tidy()",
            "do $$ begin delete from real.t; end $$",
            "select real.tidy()",
            "select nextval('real.ids')",
            "select 'unclosed",
        ],
    },
    "bigquery": {
        SENT: [
            "create or replace table `my-p`.`scratch`.`t` partition by d options() as (select 1)",
            "declare d array<date>; set (d) = (select as struct 1); merge `my-p.scratch.t` t "
            "using x on false when not matched by source then delete "
            "when not matched then insert row",
        ],
        LEFT_OUT: ["export data options (uri = 'gs://b/*') as select 1"],
        REFUSED: [
            "delete `my-p.real.t` where true",
            "insert my-p.real.t values (1)",
            "begin drop table real.t; end",
            "execute immediate 'drop table real.t'",
            "if true then delete from real.t where true; end if",
            "create external table scratch.t options (uris = ['gs://b/*'])",
        ],
    },
    "spark": {
        SENT: [
            "create or replace temporary view t9 as select 1; insert overwrite scratch.t from t9"
        ],
        REFUSED: [
            "create table scratch.t using parquet location '/data/t' as select 1",
            "create table scratch.t using parquet options ('path' '/data/t') as select 1",
            "insert overwrite directory '/data/t' select 1",
            "from scratch.t insert into real.t select *",
            "alter table scratch.t rename to real.t",
        ],
    },
}
IN_A_COPY = {
    SENT: [
        "delete from any_schema.t",
        "select copy, export from t where copy similar to 'a'",
        "copy t from '/data/seed.csv'",
        "copy t to 'new.csv'",
        "attach '/data/raw.duckdb' as raw (read_only)",
        "attach 'new.duckdb'",
    ],
    LEFT_OUT: [
        "copy t to '/data/t.csv'",
        "copy (select 1) to 's3://bucket/t.parquet' (format parquet)",
        "copy t to '../../t.csv'",
        "copy t to '~/t.csv'",
        "copy t to 'data/linked.csv'",
        "copy t to 'data' (partition_by a, overwrite)",
        "explain analyze copy t to '/data/t.csv'",
        "export database '/data/backup'",
    ],
    REFUSED: [
        "attach '/data/real.duckdb'",
        "attach '/data/real.duckdb' (read_only false)",
        "attach 'data/linked.csv'",
        "attach 'dbname=real' as pg (type postgres)",
        "copy t to (getvariable('path'))",
        "call postgres_execute('pg', 'delete from t')",
        "copy t to '/data/t.csv'; select * from read_csv('/data/*.csv')",
        "copy t to '/data/t' (partition_by a); select * from '/data/t/*/*.csv'",
    ],
}


def verdict(guard, sql):
    try:
        return SENT if guard.admit(sql) == sql else LEFT_OUT
    except NotIsolatedError:
        return REFUSED


@pytest.mark.parametrize(
    ("dialect", "expected", "sql"),
    [
        (dialect, expected, sql)
        for dialect, cases in ON_A_SERVER.items()
        for expected, statements in cases.items()
        for sql in statements
    ],
)
def test_on_a_server(tmp_path, dialect, expected, sql):
    guard = Guard(dialect, tmp_path, tmp_path, {"scratch"}, {("scratch", "a_view")}, {"tidy"})

    assert verdict(guard, sql) == expected


@pytest.mark.parametrize(
    ("expected", "sql"), [(expected, sql) for expected, cases in IN_A_COPY.items() for sql in cases]
)
def test_in_a_copy_of_a_database(tmp_path, expected, sql):
    project = tmp_path / "scratch" / "project"
    (project / "data").mkdir(parents=True)
    (project / "data" / "linked.csv").symlink_to(tmp_path / "real.csv")

    assert verdict(Guard("duckdb", project, project.parent, None), sql) == expected


def test_the_rest_of_a_script_is_still_sent(tmp_path):
    guard = Guard("postgres", tmp_path, tmp_path, {"scratch"})

    assert guard.admit("grant all on t to a; delete from scratch.t") == " delete from scratch.t"
    assert guard.left_out == ["grant all on t to a"]
