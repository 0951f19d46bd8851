from datetime import UTC, date, datetime
from decimal import Decimal
from zoneinfo import ZoneInfo

import pytest

from kenpin.sql.exact_values import fit
from kenpin.sql.sized_types import sql_type
from kenpin.unit.compare import Display, compare
from kenpin.unit.on_duckdb import DuckDBRunner
from kenpin.unit.runner import TypedColumn


@pytest.mark.parametrize(
    ("value", "kind", "wanted"),
    [
        (" 12 ", "int", 12),
        ("12345678901234567890", "hugeint", 12345678901234567890),
        (0.1, "decimal(9,2)", Decimal("0.1")),
        ("0.1", "float", 0.10000000149011612),
        ("T", "boolean", True),
        (True, "varchar", "true"),
        ("2024/1/2", "date", date(2024, 1, 2)),
        (date(2024, 1, 2), "timestamp", datetime(2024, 1, 2)),
        ("2024-01-02T03:04:05Z", "timestamp", datetime(2024, 1, 2, 3, 4, 5)),
        ("2024-01-02 09:00 Asia/Tokyo", "timestamptz", datetime(2024, 1, 2, tzinfo=UTC)),
        ("[1, NULL]", "int[]", [1, None]),
        ("{a,b}", "varchar[]", ["a", "b"]),
        ("{'a': 1}", "struct(a int, b int)", {"a": 1, "b": None}),
        ('struct("x" as B, 1 as a)', "struct(a int, b text)", {"a": 1, "b": "x"}),
        ("named_struct('a', array(1))", "struct(a int[])", {"a": [1]}),
    ],
)
def test_a_value_fits(value, kind, wanted):
    assert fit(value, sql_type(kind, "duckdb")) == wanted


@pytest.mark.parametrize(
    ("value", "kind"),
    [
        (1.6, "int"),
        ("1_000", "int"),
        ("0x1F", "int"),
        ("", "int"),
        ("1.005", "decimal(9,2)"),
        (2**53 + 1, "double"),
        ("maybe", "boolean"),
        (2, "boolean"),
        ("2024-01-02 10:00", "date"),
        ("2024-02-30", "date"),
        ("2024-01-02 10:00:00+09", "timestamp"),
        ("2024-01-02 10:00:00.1234567", "timestamp"),
        ("2024-01-02 10:00:00.5", "timestamp_s"),
        ("[1.5]", "int[]"),
        ({"c": 1}, "struct(a int)"),
        ("{", "json"),
    ],
)
def test_a_value_that_a_cast_would_change_does_not_fit(value, kind):
    with pytest.raises(ValueError, match="does not fit"):
        fit(value, sql_type(kind, "duckdb"))


def test_a_time_with_no_zone_takes_the_sessions():
    instant = fit("2024-01-02 09:00", sql_type("timestamptz", "duckdb"), ZoneInfo("Asia/Tokyo"))
    assert instant == datetime(2024, 1, 2, tzinfo=UTC)


@pytest.mark.parametrize(
    ("kind", "one", "other", "same"),
    [
        ("double", float("nan"), float("nan"), True),
        ("double", 0.1 + 0.2, 0.3, False),
        ("varchar", None, "NULL", False),
        ("int[]", [1, 2], [2, 1], False),
        ("json", '{"a": 1, "b": 2}', '{"b":2,"a":1.0}', True),
        ("json", "[true]", "[1]", False),
    ],
)
def test_equality(kind, one, other, same):
    diff = compare([TypedColumn("a", sql_type(kind, "duckdb"))], [[one]], [[other]], Display())
    assert (diff is None) == same


def test_nanoseconds_are_kept():
    table = DuckDBRunner({}, None).query("select timestamp_ns '2024-01-02 00:00:00.000000001'")
    assert table.rows == [("2024-01-02 00:00:00.000000001",)]
