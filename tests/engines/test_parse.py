import pytest
from sqlglot import exp

from kenpin.sql.parse import parse_query


@pytest.mark.parametrize(
    ("dialect", "value", "columns"),
    [
        ("postgres", "coalesce(doc -> 'a' ->> 'b', '')", {"doc"}),
        ("postgres", "array_agg(doc -> k order by n)", {"doc", "k", "n"}),
        ("mysql", "concat('x', doc -> '$.a')", {"doc"}),
        ("duckdb", "list_transform(f(doc -> 0), x -> 2 * g(x, other -> 'a'))", {"doc", "other"}),
        ("duckdb", "list_reduce(l, (a, b) -> a + b)", {"l"}),
        ("duckdb", "l.apply(x -> x + 1)", set()),
        ("spark", "transform(l, x -> 'a' || x)", {"l"}),
    ],
)
def test_an_arrow_reads_json_unless_it_makes_a_lambda(dialect, value, columns):
    query = parse_query(f"select {value}", dialect)

    assert {column.name for column in query.find_all(exp.Column)} == columns
