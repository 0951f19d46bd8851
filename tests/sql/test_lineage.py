import pytest
from sqlglot import exp

from kenpin.sql.lineage import Lineage, output_names
from kenpin.sql.parse import parse_query

# The columns of u are not known.
COLUMNS = {"t": ["a", "b"], "v": ["c", "d"]}


def columns_of(table):
    return COLUMNS.get(table.name)


@pytest.mark.parametrize(
    ("sql", "inputs"),
    [
        ("select a + b as x from t", "t.a t.b"),
        ("with s as (select *, A as X from t) select * from s", "t.a"),
        ("with s(x, y) as (select b, a from t) select x from s", "t.b"),
        ("select x from (select * from t) as s(w, x)", "t.b"),
        ("select a as x from t union all select d from v", "t.a v.d"),
        ("select a, b as x from t union all select * from v", "t.b v.d"),
        ("select a as x, b from t union all by name select c, d as x from v", "t.a v.d"),
        ("select c as x from t, u, v", "v.c"),
        ("select e as x from t, u", "u.e"),
        ("select * replace (b as x) from u join t on true", "t.b"),
        ("select s.* from (select a as x from t) as s, u", "t.a"),
        ("select a + 1 as w, w as x from t", "t.a"),
        ("select a.field as x from t", "t.a"),
        ("select v.c as x from (t join v on true)", "v.c"),
        ("select (select max(c) from v where d = a) as x from t", "-.* t.a v.c v.d"),
        ("with recursive r as (select a as x from t union all select x from r) from r", "t.a"),
        ("select x from (values (1)) as s(x)", "-.x"),
        ("select a + 1 as w, w as x from u", "u.w ?"),
        ("select e.x from t, unnest(t.b) as e(x)", "t.b ?"),
        ("select * exclude (x) from u", "?"),
    ],
)
def test_an_output_is_traced_to_stored_columns(sql, inputs):
    origin = Lineage(columns_of).of_output(parse_query(sql, "duckdb"), "x")
    found = sorted(f"{table.name if table else '-'}.{name}" for table, name in origin.inputs)
    assert " ".join(found + ["?"] * (not origin.is_complete)) == inputs


@pytest.mark.parametrize(
    ("sql", "tables"),
    [
        ("with s as (select * from u) select x from s", ["u"]),
        ("with s as (select y as x, * from u) select x from s", [None]),
        ("select x from u, w", ["u", "w"]),
        ("select x from u, t", ["u"]),
        ("select 1 as x from u order by x", ["u", None]),
        ("select (select x from w) from u", ["w", "u"]),
    ],
)
def test_the_tables_that_may_have_a_column_under_its_name(sql, tables):
    columns = parse_query(sql, "duckdb").find_all(exp.Column)
    found = Lineage(columns_of).tables_with(next(c for c in columns if c.name == "x"))
    assert [table and table.name for table in found] == tables


def test_positions_are_given_only_where_every_column_is_known():
    query = parse_query("select 1 as n, t.* exclude (a), u.* from t, u", "duckdb")
    assert output_names(query, columns_of) == ["n", "b"]
    assert output_names(query, columns_of, whole=True) == []
