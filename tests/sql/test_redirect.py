import pytest

from kenpin.sql.redirect import redirect

T = '"db"."s"."t"'
TO = {("db", "s", "t"): "NEW"}


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        (f"select * from {T}", "select * from NEW"),
        ("select * from S.T join s.t2 using (a)", "select * from NEW join s.t2 using (a)"),
        (f"select '{T}' /* {T} */ from {T} x", f"select '{T}' /* {T} */ from NEW x"),
        (f"select t.a from u, {T} where t.b", 'select t.a from u, NEW as "t" where t.b'),
        (f"select t from {T} left join u on 1", 'select t from NEW as "t" left join u on 1'),
        (f"select t.a from {T} source", "select t.a from NEW source"),
        (f"select {T}.a from {T}", 'select "t".a from NEW as "t"'),
        ("select a, s.t from u s join v on s.t = 1 order by 1, s.t", None),
        ("select 1 from u s where a is distinct from s.t", None),
        ("select * from other.s.t", None),
        ("select * from (s.t cross join u), s.t b", "select * from (NEW cross join u), NEW b"),
        (f"update {T} set a = t.b", 'update NEW as "t" set a = t.b'),
        ("insert into s.t select t from u", "insert into NEW select t from u"),
        ("vacuum s.t", "vacuum NEW"),
        (f"do $x$ begin delete from {T}; end $x$", "do $x$ begin delete from NEW; end $x$"),
        (f"select $${T}$$", None),
    ],
)
def test_only_mentions_of_the_relation_change(sql, expected):
    assert redirect(sql, "postgres", TO) == (expected or sql)


@pytest.mark.parametrize("name", ["`my-p`.`s`.`t`", "`my-p.s.t`", "`s.t`"])
def test_bigquery_quotes_a_path_in_parts_or_whole(name):
    sql = f'select t.a, "s.t" from {name}'

    assert redirect(sql, "bigquery", {("my-p", "s", "t"): "NEW"}).endswith('"s.t" from NEW as `t`')


def test_a_subquery_always_gets_the_name():
    assert redirect("select 1 from s.t", "spark", {("s", "t"): "(q)"}) == "select 1 from (q) as t"
