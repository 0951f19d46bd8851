"""The causes of a total's changes."""

import pytest

from tests.trace.models import Models, causes_of

JOIN = "join {products} p on s.code = p.code"
DROPPED, REPEATED = ("dropped", -2, -2400), ("repeated", 2, 200)
# SQL with a column `t`, --where, and the causes. The source has 6 rows and 3,100.
MAIN = [
    (
        f"select day, sum(amount) as t from {{sales}} s {JOIN} where id > 1 group by day",
        None,
        [DROPPED, REPEATED, ("filtered", -1, -100), ("grouped", -2, 0)],
    ),
    (
        "select day, amount as t from {products} p join {sales} s on s.code = p.code",
        "day = 'd2'",
        [("dropped", -1, -800)],
    ),
]
MORE = [
    ("select unnest(array[1, 2]) as u, amount as t from {sales}", None, [("repeated", 6, 3100)]),
    (f"select amount as t from {{sales}} s left {JOIN}", None, [REPEATED]),
    (f"select amount as t from {{sales}} s full {JOIN}", None, [REPEATED, ("added", 2, 0)]),
    (
        f"select amount as t from {{sales}} s right {JOIN}",
        None,
        [DROPPED, REPEATED, ("added", 2, 0)],
    ),
    (
        "select amount as t from {sales} s, {products} p where s.code = p.code",
        None,
        [DROPPED, REPEATED],
    ),
    (
        "select p.code, sum(amount) as t"
        " from {products} p left join {sales} s on s.code = p.code group by 1",
        "code = 'a'",
        [("grouped", -1, 0)],
    ),
    (
        f"select name, amount as t from {{sales}} s {JOIN}",
        "name = 'tea'",
        [DROPPED, REPEATED, ("narrowed", -4, -400)],
    ),
    (
        "select amount as t from {sales} where code <> 'x' and id > 1",
        None,
        [("filtered", -2, -2400), ("filtered", -1, -100)],
    ),
    (
        "select case when id = 1 then -amount else amount end as t from {sales}",
        None,
        [("converted", 0, -200)],
    ),
    ("select amount * id as t from {sales} where id < 3", None, [("computed", 2, 500)]),
    ("select max(amount) as t from {sales} group by day", None, [("grouped", -3, -500)]),
    (
        "select sum(amount) as t from {sales} group by day having count(amount) > 1",
        None,
        [("grouped", -3, 0), ("filtered", -1, -1600)],
    ),
    (
        "select t from (select amount as t, row_number() over (partition by day order by id) as n"
        " from {sales}) as r where n = 1",
        None,
        [("filtered", -3, -1000)],
    ),
    ("select amount as t from {sales} order by id limit 2", None, [("filtered", -4, -2800)]),
    (
        "select amount as t from {sales} union select amount from {sales} where id = 1",
        None,
        [("repeated", 6, 3100), ("filtered", -5, -3000), ("filtered", -1, -100)],
    ),
    (
        "select amount as t from {sales} cross join (values (1), (2)) as v(n)",
        None,
        [("repeated", 6, 3100)],
    ),
    (
        "select amount as t from {sales} where code in (select code from {products})",
        None,
        [("filtered", -2, -2400)],
    ),
]


def check(models, cases):
    found = []
    for number, (sql, where, _) in enumerate(cases):
        models.model(f"m{number}", sql)
        outcome = models.trace(f"m{number}", where, "t")
        found.append((sql, where, outcome.trail_ends or causes_of(outcome)))
    assert [one for one, case in zip(found, cases, strict=True) if one != case] == []


@pytest.mark.engines("duckdb", "postgres", "bigquery")
def test_the_main_causes(engine):
    check(Models(engine).with_shop(), MAIN)


@pytest.mark.engines("duckdb", "postgres")
def test_more_causes(engine):
    check(Models(engine).with_shop(), MORE)


@pytest.mark.engines("duckdb", "postgres", "spark")
def test_text_is_totalled_as_a_reader_would(engine):
    models = Models(engine)
    models.source("sales", ["amount"], [("1,200",), ("30",), ("▲５",), ("n/a",)])
    models.model(
        "a", "select case when amount = '30' then cast(amount as int) end as t from {sales}"
    )
    outcome = models.trace("a", sum="t")
    assert [step.total for step in outcome.steps] == [1225, 30]
    assert causes_of(outcome) == [("converted", 0, -1195)]


@pytest.mark.engines("duckdb", "postgres")
@pytest.mark.parametrize(
    ("sql", "grouped"),
    [
        ("select id, day, amount as t from {sales} %s", False),
        ("select day, sum(amount) as t from {sales} %s group by day", True),
    ],
)
def test_rows_behind_an_incremental_filter_are_told_from_those_not_yet_taken(engine, sql, grouped):
    models = Models(engine).with_shop()
    models.model("a", sql % "", "incremental", sql % "where day > (select max(day) from {a})")
    models.run("insert into {sales} values (7, 'd1', 'a', 5, 'f', 1), (8, 'd4', 'a', 70, 'f', 2)")
    models.run("delete from {sales} where day = 'd2'")
    assert causes_of(models.trace("a", sum="t"))[-3:] == [
        ("kept", 1 if grouped else 2, 1200),
        ("pending", -1, -70),
        ("missed", 0 if grouped else -1, -5),
    ]


def test_a_stale_table_leaves_an_unexplained_rest(duckdb_engine):
    models = Models(duckdb_engine).with_shop()
    models.model("a", "select amount as t from {sales}")
    models.run("delete from {sales} where id = 2")
    outcome = models.trace("a", sum="t")
    assert causes_of(outcome) == [("unexplained", 1, 200)]
    assert "older than its parents" in outcome.trail_ends[0].reason
