"""Values that a careless hash or comparison takes for equal, on every engine."""

from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest

pytestmark = pytest.mark.engines("duckdb", "postgres", "bigquery", "spark")

NAN, INFINITY = float("nan"), float("inf")

# By column: its type, and pairs of values that differ.
DIFFERENT = {
    "text": (
        pa.string(),
        [
            (None, ""),
            (None, "NULL"),
            ("a", "A"),
            ("a", "a "),
            ("が", "か\u3099"),
            ("1", "１"),
            ("x" * 5000 + "a", "x" * 5000 + "b"),
        ],
    ),
    "whole": (pa.int64(), [(None, 0), (0, -1), (2**53, 2**53 + 1), (1, 2**32 + 1)]),
    "flag": (pa.bool_(), [(None, False), (False, True)]),
    "amount": (
        pa.decimal128(29, 0),
        [(Decimal(1), Decimal(2**64)), (Decimal(0), Decimal(-1)), (Decimal(10), Decimal(100))],
    ),
    "ratio": (
        pa.float64(),
        [(None, NAN), (NAN, INFINITY), (INFINITY, -INFINITY), (0.0, 5e-324), (1e15, 1e15 + 1)],
    ),
    "day": (pa.date32(), [(None, date(1970, 1, 1))]),
    "moment": (
        pa.timestamp("us", "UTC"),
        [(datetime(2024, 1, 1, tzinfo=UTC), datetime(2024, 1, 1, 0, 0, 0, 1, tzinfo=UTC))],
    ),
    "wall": (pa.timestamp("us"), [(datetime(2024, 1, 1), datetime(2024, 1, 1, 0, 0, 0, 1))]),
    "raw": (pa.binary(), [(None, b""), (b"\x00", b"\x00\x00")]),
}

# Pairs of SQL expressions, in the types that each engine has.
NESTED = {
    "duckdb": [
        ("[]::int[]", "null::int[]"),
        ("[null]::int[]", "[]::int[]"),
        ("[[1], [2, 3]]", "[[1, 2], [3]]"),
        ("[0]", "[0, 0]"),
        ("{'a': null::int}", "null::struct(a int)"),
        ("{'a': 1, 'b': 2}", "{'a': 2, 'b': 1}"),
        ("[0::hugeint]", "[-1::hugeint]"),
        ("map {'a': 1, 'b': 2}", "map {'a': 2, 'b': 1}"),
        ("1::union(n int, s varchar)", "'1'::varchar::union(n int, s varchar)"),
        ("interval 1 month", "interval 30 day"),
        ("'10:00:00+09'::timetz", "'01:00:00+00'::timetz"),
        ("'a' collate nocase", "'A' collate nocase"),
        ("1::variant", "'1'::variant"),
        ("'null'::json", "null::json"),
        ("'[1.00000000000000000001]'::json", "'[1.00000000000000000002]'::json"),
        ("""'{"a": "1"}'::json""", """'{"a": 1}'::json"""),
    ],
    "postgres": [
        ("'{}'::int[]", "null::int[]"),
        ("array['NULL']", "array[null::text]"),
        ("array['a,b']", "array['a', 'b']"),
        ("interval '1 month'", "interval '30 days'"),
        ("'null'::json", "null::json"),
        ("'[1.00000000000000000001]'::jsonb", "'[1.00000000000000000002]'::jsonb"),
        ("1e50::numeric", "1e50::numeric + 1"),
    ],
    "bigquery": [
        ("[1, 2]", "[2, 1]"),
        ("['a,b']", "['a', 'b']"),
        ("struct(1 as a, 2 as b)", "struct(2 as a, 1 as b)"),
        ("[struct('' as a)]", "[struct(cast(null as string) as a)]"),
        ("json 'null'", "cast(null as json)"),
        ("""json '{"a": "1"}'""", """json '{"a": 1}'"""),
    ],
    "spark": [
        ("cast(array() as array<int>)", "cast(null as array<int>)"),
        ("array(1, null)", "array(null, 1)"),
        ("array(array(1), array(2, 3))", "array(array(1, 2), array(3))"),
        ("named_struct('a', 1, 'b', int(null))", "named_struct('a', int(null), 'b', 1)"),
        ("map('a', 1, 'b', 2)", "map('a', 2, 'b', 1)"),
    ],
}
EQUAL = {
    "duckdb": [
        ("""'{"a": 1, "b": [2]}'::json""", """'{"b":[2],"a":1}'::json"""),
        ("""['{"a": 1, "b": 2}'::json]""", """['{"b":2,"a":1}'::json]"""),
        ("map {'a': 1, 'b': 2}", "map {'b': 2, 'a': 1}"),
        ("0::double", "-(0::double)"),
        ("'nan'::double", "-('nan'::double)"),
    ],
    "postgres": [
        ("""'{"a": 1, "b": [2]}'::json""", """'{"b":[2],"a":1}'::json"""),
        ("1.10::numeric", "1.1::numeric"),
        ("0::float8", "'-0'::float8"),
        ("'nan'::float8", "'nan'::float8"),
    ],
    "bigquery": [
        ("[struct(1 as a)]", "[struct(1 as a)]"),
        ("cast('nan' as float64)", "cast('nan' as float64)"),
    ],
    "spark": [
        ("map('a', 1, 'b', 2)", "map('b', 2, 'a', 1)"),
        ("double('nan')", "double('nan')"),
        ("double('0')", "double('-0')"),
    ],
}


def diff(kenpin, engine, *flags):
    engine.close()
    run = kenpin("diff", engine.url("a"), engine.url("b"), "--format=json", *flags)
    assert run.code in (0, 1), run.output
    (table,) = run.json["tables"]
    return table


def changed_rows(table):
    return {change["name"]: change["rows"] for change in table["column_changes"]}


def test_each_hard_pair_is_found_in_its_column(kenpin, engine):
    cases = [(name, pair) for name, (_, pairs) in DIFFERENT.items() for pair in pairs]
    for side, table in enumerate("ab"):
        columns = {
            column: pa.array(
                [pair[side] if name == column else None for name, pair in cases], type_
            )
            for column, (type_, _) in DIFFERENT.items()
        }
        engine.load(table, {"id": range(len(cases)), **columns})

    table = diff(kenpin, engine)

    assert changed_rows(table) == {name: len(pairs) for name, (_, pairs) in DIFFERENT.items()}
    assert (table["rows_changed"], table["key"]) == (len(cases), ["id"])


def test_nested_and_json_values_compare(kenpin, engine):
    pairs = [*NESTED[engine.name], *EQUAL[engine.name]]
    for side, table in enumerate("ab"):
        values = ", ".join(f"{pair[side]} as c{index}" for index, pair in enumerate(pairs))
        name = engine.warehouse.render(engine.relation(table))
        engine.warehouse.execute(f"create table {name} as select 1 as id, {values}")

    table = diff(kenpin, engine, "--key=id")

    assert table["columns"] == [f"c{index}" for index in range(len(NESTED[engine.name]))]


def test_duplicates_count_and_values_stay_in_their_rows(kenpin, engine):
    before = [("x", "1"), ("x", "1"), ("y", "2"), ("ab", "c"), ("z", None), ("p", "3"), ("q", "4")]
    after = [("y", "2"), ("y", "2"), ("y", "2"), ("a", "bc"), (None, "z"), ("p", "4"), ("q", "3")]
    for table, rows in (("a", before), ("b", after)):
        engine.load(table, dict(zip(("l", "r"), zip(*rows, strict=True), strict=True)))

    table = diff(kenpin, engine, "--samples=10")

    assert (table["rows_removed"], table["rows_added"], table["key"]) == (6, 6, [])
    removed = [row["before"]["l"] for row in table["samples"] if row["kind"] == "removed"]
    assert sorted(removed) == ["ab", "p", "q", "x", "x", "z"]


def test_order_and_float_noise_do_not_count(kenpin, engine):
    engine.load("a", {"n": [1, 1, 2], "total": [0.1 + 0.2, NAN, None]})
    engine.load("b", {"total": [None, NAN, 0.3], "n": [2, 1, 1]})

    table = diff(kenpin, engine, "--tolerance=1e-12")

    assert table["status"] == "same"
    assert [(close["column"], close["rows"]) for close in table["tolerated"]] == [("total", 1)]


def test_values_are_compared_under_a_changed_type(kenpin, engine):
    tenths = pa.array([Decimal("0.0"), Decimal("10.0"), Decimal("-3.5")], pa.decimal128(5, 1))
    big = [0, 10, 2**53 + 1]
    engine.load("a", {"id": [1, 2, 3], "n": [0, 10, -3], "code": [1, 2, 3], "big": big})
    floats = list(map(float, big))
    engine.load("b", {"id": [1, 2, 3], "n": tenths, "code": ["1", "2", "3"], "big": floats})

    table = diff(kenpin, engine)

    assert all(change["type_changed"] for change in table["column_changes"])
    assert changed_rows(table) == {"n": 1, "code": None, "big": 1}
