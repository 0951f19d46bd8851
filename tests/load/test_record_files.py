"""Fixed-width files, and files of header, detail and trailer records."""

import pytest

from kenpin.errors import DataError, KenpinError
from tests.fixtures.command import duckdb_rows

FIXED = {"format": "fixed", "widths": [4, 10, 6], "encoding": "cp932"}
RECORDS = ["0001おにぎり  000300", "0002ｵﾁｬ       001500", "0003　        000000"]
ROWS = [["0001", "おにぎり", "000300"], ["0002", "ｵﾁｬ", "001500"], ["0003", None, "000000"]]


@pytest.mark.parametrize("end", ["", "\r\n", "\x1a", "\r\n\x1a"])
@pytest.mark.parametrize("between", ["", "\n", "\r\n", "\r"])
def test_records_are_cut_by_bytes_with_or_without_line_ends(load, small_blocks, between, end):
    text = between.join(RECORDS * 40) + end

    assert load(text.encode("cp932"), **FIXED).rows == ROWS * 40


def test_the_encoding_and_the_header_of_fixed_records_are_inferred(load):
    text = "\n".join(["番号品名      金額  ", *RECORDS])

    loaded = load(text.encode("cp932"), format="fixed", widths=[4, 10, 6])

    assert (loaded.table.column_names, loaded.rows) == (["番号", "品名", "金額"], ROWS)


@pytest.mark.parametrize(
    ("text", "line", "message"),
    [
        ("\n".join(RECORDS)[:-2], 3, "18 bytes where 20"),
        ("".join(RECORDS)[:-2], 3, "18 bytes where 20"),
        ("\n".join(RECORDS) + "9", 3, "21 bytes where 20"),
        (f"{RECORDS[0]}\n000おにぎり   000300", 2, "inside a character"),
        ("0001              0あ0001", 1, "inside a character"),
    ],
)
def test_a_record_that_does_not_fit_the_widths_is_located(load, text, line, message):
    with pytest.raises(DataError, match=message) as raised:
        load(text.encode("cp932"), **FIXED)

    assert raised.value.line == line


def test_widths_and_the_format_need_each_other(load):
    with pytest.raises(KenpinError, match="need each other"):
        load("1\n", format="fixed")


TYPES = {
    "header_record": {"starts_with": "H", "carry": [2]},
    "detail_record": "D",
    "trailer_record": {"starts_with": "T", "count": 2, "sums": {"yen": 3}},
    "end_record": "E",
    "match_columns": "position",
    "columns": {"type": "string", "shop": "string", "yen": "long", "day": "date"},
}
BATCHES = (
    "H,2023-07-03\nD,a,300\nD,b,150\nT,2,450\nH,2023-07-04\nT,0,0\nH,2023-07-05\nD,c,5\nT,1,5\n"
)


@pytest.mark.parametrize("repeats", [1, 200])
def test_details_get_their_headers_fields_and_each_trailer_is_checked(load, monkeypatch, repeats):
    monkeypatch.setattr("kenpin.load.record_reader._BATCH_ROWS", 7)

    loaded = load(BATCHES * repeats + "E\n", **TYPES)

    days = [["a", "300", "2023-07-03"], ["b", "150", "2023-07-03"], ["c", "5", "2023-07-05"]]
    assert [row[1:] for row in loaded.rows] == days * repeats
    assert "verified: each trailer matches its rows (count, yen)" in loaded.notes


@pytest.mark.parametrize(
    ("old", "new", "line", "message"),
    [
        ("D,b,150\n", "", 3, 'count is "2", but 1 rows'),
        ("D,b,150", "D,b,15", 4, 'sum of yen is "450", but its rows add up to 315'),
        ("T,2,450\n", "", 4, "`trailer_record` is missing"),
        ("T,1,5\nE\n", "", 8, "`trailer_record` is missing"),
        ("E\n", "", 9, "`end_record` is missing"),
        ("H,2023-07-03\n", "", 1, "`header_record` is missing"),
        ("D,b", "X,b", 3, "no declared type"),
        ("T,2,450", "T,2", 4, "no field 3"),
    ],
)
def test_a_missing_or_changed_record_stops_the_load(load, old, new, line, message):
    with pytest.raises(DataError, match=message) as raised:
        load((BATCHES + "E\n").replace(old, new), **TYPES)

    assert raised.value.line == line


@pytest.mark.parametrize(("trailer", "field"), [("件数：２件", 1), ("END,2", 2), ("(2 rows)", 1)])
def test_a_trailers_row_count_can_be_required_of_a_plain_table(load, trailer, field):
    settings = {"trailer_record": {"count": field}}
    sales = "Sales\nshop,qty,yen\nnorth,5,300\nsouth,7,150\n"

    assert load(f"{sales}{trailer}\n\n", **settings).table["yen"].to_pylist() == [300, 150]
    for text in (sales, f"{sales}east,1,1\n{trailer}", trailer):
        with pytest.raises(DataError, match="the trailer's count"):
            load(text, **settings)


def test_the_zengin_example_builds_and_a_lost_transfer_stops_it(kenpin, example):
    project = example("zengin").root
    file = project / "data/transfers.txt"

    built = kenpin("build", "--project-dir", project)
    file.write_bytes(file.read_bytes()[:120] + file.read_bytes()[240:])
    stopped = kenpin("build", "--project-dir", project)

    assert (built.code, stopped.code) == (0, 1), built.output + stopped.output
    assert 'count is "000004", but 3 rows' in stopped.stdout
    assert duckdb_rows("from stg_transfers order by 金額 limit 1", project / "zengin.duckdb") == [
        ("0725", "9901", "001", "0034567", "ｽｽﾞｷ ﾊﾅｺ", 8800)
    ]
