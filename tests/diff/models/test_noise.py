"""A column that is taken for noise is not compared, so only noise may be."""

import pytest

from kenpin.diff.models.build import Build
from kenpin.diff.models.noise import NoiseTracer
from kenpin.project import Node

PURE, MIXED, DATA = "pure", "mixed", "data"
CASES = [
    ("select now() as x from t", PURE),
    ("select date_trunc('day', current_timestamp)::date as x", PURE),
    ("with a as (select *, uuid() as x from t) select * from a", PURE),
    ("select y as x from (select random() from t) as s(y)", PURE),
    ("select now() as y, y + interval 1 day as x from (select 1 as z)", PURE),
    ("select * replace (now() as x) from t", PURE),
    ("select now() - born as x from t", MIXED),
    ("select now() as x union all select seen from t", MIXED),
    ("select (select count(*) from t where seen < now()) as x", MIXED),
    ("select (select 1 from t where seen < now()) as x", MIXED),
    # The name may be the table's column, which wins over an alias.
    ("select now() as seen, seen as x from t", DATA),
    ("select x from t where seen < now()", DATA),
    ("with a as (select now() as x) select t.x from t, a", DATA),
    ("with a as (select now() as x) select a.* exclude (x), t.* from a, t", DATA),
    ("with a as (select now() as x), b as (select 1 as x from a) select * from b", DATA),
    ("select 'now()' as x, now() as y", DATA),
]


@pytest.mark.parametrize(("sql", "expected"), CASES)
def test_what_a_column_is_made_of(sql, expected):
    entry = {"unique_id": "m", "resource_type": "model", "name": "m", "package_name": "p"}
    node = Node.from_entry({**entry, "original_file_path": "m.sql", "compiled_code": sql})
    build = Build("base", {"m": node}, {}, connect=None)

    noise = NoiseTracer("duckdb").trace("m", ["x"], [build, build]).noise.get("x")

    assert (DATA if noise is None else PURE if noise.is_pure else MIXED) == expected
