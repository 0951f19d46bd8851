import json

import pyarrow as pa
import pytest

from kenpin.errors import DataError, KenpinError
from kenpin.load.settings.values import ColumnSpec
from kenpin.load.values.column import convert_text

FITS = [
    ("string", "1,010,123", "1,010,123"),
    ("long", "1,010,123", "1010123"),
    ("long", " 2.0 ", "2"),
    ("long", "1e3", "1000"),
    ("long", "-" + "0" * 50 + "7", "-7"),
    ("decimal(9,2)", "1.5" + "0" * 50, "1.50"),
    ("decimal(3,3)", "0.125", "0.125"),
    ("decimal", "1.005", "1.005"),
    ("double", "0.1", "0.1"),
    ("double", "-Infinity", "-inf"),
    ("double", "+NaN", "nan"),
    ("double", "+inf", "inf"),
    ("boolean", "Yes", "True"),
    ("boolean", "0", "False"),
    ("date", "20150127", "2015-01-27"),
    ("date", "2023-07-03 00:00:00", "2023-07-03"),
    ("time", "9:05", "09:05:00"),
    ("timestamp", "2023-07-03 10:00+09", "2023-07-03 01:00:00+00:00"),
    ("json", "[1.10]", "[1.10]"),
]
MISFITS = [
    ("long", "47O10"),
    ("long", "1.5"),
    ("long", "1.500"),
    ("long", "0x1F"),
    ("long", "12,34"),
    ("long", "9223372036854775808"),
    ("long", "***"),
    ("decimal(9,2)", "1.005"),
    ("decimal(9,2)", "10000000"),
    ("decimal", "1" * 39),
    ("double", "1.5f"),
    ("double", "12345678901234567891"),
    ("double", "1e999"),
    ("double", "1e-999"),
    ("boolean", "はい"),
    ("date", "2023-02-29"),
    ("date", "2023-07-03 10:00"),
    ("datetime", "2023-07-03 10:00+09"),
    ("timestamp", "2023-07-03 10:00"),
    ("time", "24:00:00"),
    ("json", "{broken"),
    ("json", "NaN"),
]


@pytest.mark.parametrize(("declared", "text", "expected"), FITS)
def test_a_value_that_fits_is_kept(load, declared, text, expected):
    assert load(f'id,v\n1,"{text}"\n', columns={"v": declared}).rows == [["1", expected]]


@pytest.mark.parametrize(("declared", "text"), MISFITS)
def test_a_value_that_does_not_fit_fails_the_load(load, tmp_path, declared, text):
    with pytest.raises(DataError) as raised:
        load(f'id,v\n1,\n2,"{text}"\n', columns={"v": declared})

    error = raised.value
    assert (error.file, error.line, error.column, error.value) == ("in.csv", 3, "v", text)
    assert error.fix
    assert [file.name for file in tmp_path.iterdir()] == ["in.csv"]


def test_the_line_of_a_fault_counts_blank_lines_and_quoted_breaks(load, small_blocks):
    rows = '1,"a\nb"\n\n' * 100
    with pytest.raises(DataError, match="line 302, column n"):
        load(f"n,t\n{rows}x,y\n{rows}", columns={"n": "long"})


def test_a_declared_type_says_what_it_did_to_the_spelling(load):
    loaded = load("a,b\n007,0.12345678901234567890\n", columns={"a": "long", "b": "double"})

    assert "column a: leading zeros" in loaded.notes
    assert "column b: some values were rounded" in loaded.notes


def test_a_declared_date_in_an_unknown_order_asks_for_a_format(load):
    with pytest.raises(DataError, match="day or the month first"):
        load("v\n03/04/2023\n", columns={"v": "date"})
    assert load(columns={"v": {"type": "date", "format": "%m/%d/%Y"}}).rows == [["2023-03-04"]]


def test_null_markers_apply_to_the_load_or_to_one_column(load):
    loaded = load(
        'a,b\n1,2\n"-",0\n0,-\n', null_markers=["-"], columns={"b": {"null_markers": [0]}}
    )

    assert loaded.rows == [["1", "2"], [None, None], ["0", None]]


def test_types_text_keeps_every_undeclared_column_as_it_is(load):
    loaded = load('a,b\n"1,234",5\n', types="text", columns={"b": "long"})

    assert loaded.table.to_pylist() == [{"a": "1,234", "b": 5}]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"columns": {"amont": "long"}}, "Did you mean `amount`"),
        ({"columns": {"amount": "lung"}}, "Did you mean `long`"),
        ({"encodng": "cp932"}, "Did you mean `encoding`"),
        ({"encoding": "klingon"}, "not an encoding"),
        ({"timezone": "Asia/Tokio"}, "not a time zone"),
        ({"columns": {"amount": {"format": "%Y %E"}}}, "unknown directive `%E`"),
        ({"mode": "merge"}, "`key`"),
    ],
)
def test_a_wrong_setting_is_named(load, settings, message):
    with pytest.raises(KenpinError, match=message):
        load("amount\n1\n", **settings)


def test_embulks_timestamps_parse_alike_unless_embulk_changes_them(shared):
    for case in json.loads((shared / "embulk-suite/timestamps.json").read_text()):
        column = ColumnSpec(
            type="timestamp", format=case["format"], timezone=case["default_timezone"]
        )
        try:
            parsed = convert_text(pa.array([case["text"]]), "t", column)
        except DataError:
            parsed = None
        expected = None if "silent_loss" in case else case["expected_utc"]
        if "PDT" in case["text"]:
            expected = "1999-07-29T16:54:21Z"
        assert parsed == (expected and pa.array([expected]).cast(parsed.type)), case


@pytest.mark.parametrize("columns", [{}, {"n": "long"}])
def test_a_marker_is_known_through_a_spreadsheets_padding(load, columns):
    loaded = load('n,t\n" 1,234 ", - \n -   ,-\n', null_markers=["-"], columns=columns)

    assert loaded.rows == [["1234", " - "], [None, None]]


def test_a_declared_long_does_not_settle_the_decimal_mark(load):
    with pytest.raises(DataError, match="reads two ways"):
        load("n;t\n1.000;a\n2.000;b\n", columns={"n": "long"})
