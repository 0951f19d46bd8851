"""The source rows behind each shape of query."""

import pytest

from tests.trace.models import Models, lines_of

JOIN = "from {sales} s join {products} p on s.code = p.code"
LEFT = "from {sales} s left join {products} p on s.code = p.code"
NUMBERED = "select *, row_number() over (partition by day order by id desc) as n from {sales}"
# SQL, --where, and the lines. These also run on Spark and BigQuery.
MAIN = [
    (
        "select id as k, cast(amount as numeric) as y from {sales} where id > 1",
        "y < 500",
        "s2 s3",
    ),
    (f"select s.id, p.name {JOIN}", "name = 'pie'", "p3 s2 s6"),
    (f"select s.id, p.name {LEFT}", "id >= 4 and name is null", "s4 s5"),
    ("select code, sum(amount) as t from {sales} group by 1", "t > 700", "s4 s5"),
    (f"with r as ({NUMBERED}) select day, amount from r where n = 1", "day = 'd2'", "s4"),
    (
        "select code, id from {sales} union all select code, null from {products}",
        "code = 'a'",
        "p1 s1 s3",
    ),
]
MORE = [
    ("select id, unnest(array[id, 9]) as u from {sales}", "u = 2", "s2"),
    (
        "select s.id, l.name from {sales} s left join lateral"
        " (select name from {products} p where p.code = s.code) as l on true",
        "id = 2",
        "p2 p3 s2",
    ),
    ("select id from {sales} join generate_series(1, 2) as n on id = n", "id = 2", "s2"),
    ("select id from {sales} join generate_series(1, 2) on id = generate_series", "id = 2", "s2"),
    (f"select p.name, sum(s.amount) as t {JOIN} group by p.name", "name = 'tea'", "p1 s1 s3"),
    (f"select s.id {LEFT} where p.code is null", "true", "s4 s5"),
    (
        "select s.id, p.name from {sales} s full join {products} p using (code)",
        "id is null",
        "p4 p5",
    ),
    ("select id, name from {sales} s, {products} p where s.code = p.code", "id = 1", "p1 s1"),
    ("select a.id from {sales} a join {sales} b on a.id = b.id + 2", "id = 5", "s3 s5"),
    ("select day from {sales} group by day having sum(amount) > 1000", "day < 'd3'", "s3 s4"),
    ("select count(*) as n from {sales} where amount > 500", "n = 2", "s4 s5"),
    ("select distinct code from {sales}", "code = 'b' or code is null", "s2 s5 s6"),
    ("select distinct on (day) day, code from {sales} order by day, id desc", "day = 'd1'", "s2"),
    ("select day from {sales} order by id desc limit 3", "day = 'd2'", "s4"),
    ("select code from {sales} union select code from {products}", "code = 'b'", "p2 p3 s2 s6"),
    ("select code from {sales} except select code from {products}", "true", "s4"),
    ("select code from {sales} intersect select code from {products}", "code = 'a'", "p1 s1 s3"),
    ("select id from {sales} where code in (select code from {products})", "id = 1", "p1 s1"),
    (
        "select id from {sales} s where exists (select 1"
        " from {products} s2 where s2.code = s.code)",
        "id = 2",
        "p2 p3 s2",
    ),
    (
        "select id from {sales} s where not exists (select 1"
        " from {products} p where p.code = s.code)",
        "id = 4",
        "s4",
    ),
    (
        "select name, (select sum(amount) from {sales} s where s.code = p.code) as t"
        " from {products} p",
        "name = 'tea'",
        "p1 p4 s1 s3",
    ),
    (
        "select id, (select count(*) from {products}) as n from {sales}",
        "id = 1",
        "p1 p2 p3 p4 p5 s1",
    ),
    ("select id, sum(amount) over (partition by day) as t from {sales}", "id = 3", "s3 s4"),
    (
        "select id, sum(amount) over w as t from {sales} window w as (order by id)",
        "id = 3",
        "s1 s2 s3",
    ),
    ("select id, lag(amount) over (order by id) as t from {sales}", "id = 4", "s3 s4"),
    (
        "select id, sum(amount) over (order by id rows between 1 preceding and 1 following) as t"
        " from {sales}",
        "id = 4",
        "s3 s4 s5",
    ),
    ("select id from (select *, sum(amount) over () as t from {sales}) as w", "id = 3", "s3"),
    (
        "select day, rank() over (order by sum(amount) desc) as r from {sales} group by 1",
        "r = 2",
        "s3 s4",
    ),
    ("select id, current_timestamp as t, random() as r from {sales}", "id = 2 and r < 2", "s2"),
    (
        "select day, sum(cast(amount as double precision) / 7) as t from {sales} group by 1",
        "t > 200",
        "s5 s6",
    ),
    ("with c(k, d) as (select id, day from {sales}) select * from c as e(a, b)", "a = 6", "s6"),
    ("select id, n from {sales} cross join (values (1), (2)) as v(n)", "id = 1 and n = 2", "s1"),
    ("select id, n from {sales} cross join unnest(array[id, 9]) as u(n)", "n = 3", "s3"),
    (
        "select id, n from {sales} join generate_series(1, 2) as g(n) on id = n",
        "n = 2",
        "s2",
    ),
    ('select id as "a b", day as "日 付" from {sales}', '"日 付" = \'d1\' and "a b" > 1', "s2"),
]
ONLY_DUCKDB = [
    (
        "select id, day from {sales} qualify row_number() over (partition by day order by id) = 1",
        "day = 'd2'",
        "s3",
    ),
    ("select day, code, count(*) as n from {sales} group by all", "n = 1 and code = 'x'", "s4"),
    (
        "select id, code from {sales} union all by name select name, code from {products}",
        "code = 'a'",
        "p1 s1 s3",
    ),
    ("select id from {sales} semi join {products} using (code)", "id = 1", "p1 s1"),
    ("select id from {sales} anti join {products} using (code)", "id = 4", "s4"),
    ("select * exclude (amount) replace (id * 2 as id) from {sales}", "id = 4", "s2"),
]


def check(models, cases):
    found = []
    for number, (sql, where, _) in enumerate(cases):
        models.model(f"m{number}", sql, ("table", "view")[number % 5 == 4])
        outcome = models.trace(f"m{number}", where)
        found.append((sql, where, outcome.trail_ends or lines_of(outcome)))
    assert [one for one, case in zip(found, cases, strict=True) if one != case] == []


@pytest.fixture
def models(duckdb_engine):
    return Models(duckdb_engine).with_shop()


@pytest.mark.engines("duckdb", "postgres", "spark", "bigquery")
def test_the_main_shapes(engine):
    check(Models(engine).with_shop(), MAIN)


@pytest.mark.engines("duckdb", "postgres")
def test_more_shapes(engine):
    check(Models(engine).with_shop(), MORE)


def test_duckdbs_own_syntax(models):
    check(models, ONLY_DUCKDB)


@pytest.mark.engines("duckdb", "postgres")
def test_a_cast_is_not_tried_on_rows_that_a_parent_filters_out(engine):
    models = Models(engine)
    models.source("sales", ["id"], [("1",), ("total",), ("2",)])
    models.model("a", "select id from {sales} where id <> 'total'")
    models.model("b", "select cast(id as integer) as n from {a}")
    assert lines_of(models.trace("b", "n = 2")) == "s3"
    assert models.trace("b", "n = 2", "n").trail_ends == []


@pytest.mark.engines("duckdb", "postgres")
def test_more_rows_than_are_listed(engine):
    models = Models(engine)
    models.source("sales", ["id", "k"], [(n, n % 2) for n in range(12_000)])
    models.model("a", "select a.id, b.k from {sales} a join {sales} b on a.id = b.id")
    outcome = models.trace("a", "k = 1")
    (file,) = outcome.traced_sources[0].files
    assert (file.rows, file.first_line, file.last_line) == (6000, 2, 12_000)
    assert len(outcome.origins) == 1000


def test_a_late_row_is_no_origin_of_a_table_that_never_took_it(models):
    models.model("kept", "select id, day, amount from {sales}", "incremental")
    models.model("daily", "select day, sum(amount) as t from {kept} group by 1")
    models.run("insert into {sales} values (7, 'd1', 'a', 5, 'sales.csv', 7)")
    outcome = models.trace("daily", "day = 'd1'")
    assert (lines_of(outcome), outcome.trail_ends) == ("s1 s2", [])
    assert outcome.traced_sources[0].way == ["kept", "daily"]


def test_a_table_older_than_its_parents_ends_the_trail_of_the_changed_rows_only(models):
    models.model("daily", "select day, sum(amount) as t from {sales} group by 1")
    models.run("update {sales} set amount = 1 where id = 1")
    outcome = models.trace("daily", "day <= 'd2'")
    (end,) = outcome.trail_ends
    assert (lines_of(outcome), end.model, end.rows) == ("s3 s4", "daily", 1)
    assert "older than its parents" in end.reason


def test_a_late_twin_is_not_guessed_at(models):
    models.model("kept", "select day, amount from {sales}", "incremental")
    models.run("insert into {sales} values (7, 'd1', 'a', 100, 'sales.csv', 7)")
    outcome = models.trace("kept", "day = 'd1'")
    assert lines_of(outcome) == "s2"
    assert "which of them it took is not known" in outcome.trail_ends[0].reason


@pytest.mark.parametrize(
    ("sql", "entry", "reason"),
    [
        ("select * from {sales}", {"language": "python"}, "Python model"),
        ("pivot (select id, day, amount from {sales}) on day using sum(amount)", {}, "pivot"),
        ("select id, sum(amount) as t from {sales} group by rollup (id)", {}, "ROLLUP"),
        (
            "with recursive r as (select id from {sales} union select id + 1 from r where id < 9)"
            " select * from r",
            {},
            "recursive",
        ),
    ],
)
def test_it_says_where_the_trail_ends(models, sql, entry, reason):
    models.model("a", sql, **entry)
    models.model("b", "select a.id from {a} a join {products} p on a.id = p._kenpin_line")
    outcome = models.trace("b", "id = 1")
    (end,) = outcome.trail_ends
    assert (lines_of(outcome), end.model) == ("p1", "a")
    assert reason in end.reason


def test_a_source_with_no_provenance_shows_its_rows(models):
    models.source("plain", ["id", "name"], [(1, "a"), (2, None)], provenance=False)
    models.model("a", "select id from {plain}")
    outcome = models.trace("a", "id = 2")
    (row,) = outcome.origins
    assert (row.file, row.line, row.values) == (None, None, {"id": "2", "name": None})
    assert "provenance: true" in outcome.traced_sources[0].fix
