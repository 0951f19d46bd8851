"""Exports are read back by other libraries."""

import csv
from datetime import UTC, date, datetime, time
from decimal import Decimal
from uuid import UUID

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from python_calamine import CalamineWorkbook

from kenpin.errors import DataError, KenpinError
from kenpin.load.export import writer, xlsx_writer
from kenpin.load.export.writer import export_format, write_export

TYPED = {
    "code": ["00123", "1E5", None],
    "名前": ["㈱髙台①～", 'a,"b"\r\nc', " ﾀﾛｳ\\ "],
    "jan": [4901234567894, -5, None],
    "price": [Decimal("1200.50"), Decimal("-0.01"), None],
    "ratio": [0.1 + 0.2, 1e-300, None],
    "paid": [True, False, None],
    "day": [date(1900, 3, 1), date(9999, 12, 31), None],
    "at": [datetime(2023, 7, 3, 10, 0, 1), datetime(2023, 7, 3, 0, 0, 0, 123000), None],
    "opens": [time(9, 5), time(23, 59, 59), None],
}
FORMULAS = ["=1+1", "+81-90", "-A1", "@SUM(A1)", "\t=1", "＝1+1"]


@pytest.fixture
def export(tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "_BATCH_CELLS", 2)

    def write(columns, name, encoding=None):
        pq.write_table(pa.table(columns), tmp_path / "rows.parquet")
        wanted = export_format(name, encoding)
        return tmp_path / name, write_export(
            tmp_path / "rows.parquet", tmp_path / name, wanted, name
        )

    return write


def sheet_columns(path):
    columns = openpyxl.load_workbook(path).active.iter_cols(values_only=True)
    return {name: values for name, *values in columns}


def csv_columns(path, encoding):
    with path.open(encoding=encoding, newline="") as file:
        return {name: values for name, *values in zip(*csv.reader(file), strict=True)}


def test_a_workbook_gives_back_every_value_in_its_type(export, load):
    path, notes = export(TYPED, "out.xlsx")

    assert sheet_columns(path) == TYPED | {
        "price": [1200.5, -0.01, None],
        "day": [datetime(1900, 3, 1), datetime(9999, 12, 31), None],
    }
    assert not notes
    assert load(path="out.xlsx").table.to_pydict() == TYPED


def test_text_in_a_workbook_is_never_a_formula_or_markup(export):
    texts = [*FORMULAS, "<r><t>x</t></r>", "_x000D_", "_x0041\x01", "a\rb&", "😀", "#N/A"]
    path, _ = export({"=t": texts}, "out.xlsx")

    rows = CalamineWorkbook.from_path(path).get_sheet_by_index(0, load_merged_cells=False)
    assert rows.to_python() == [[text] for text in ["=t", *texts]]
    assert {cell.data_type for (cell,) in openpyxl.load_workbook(path).active.rows} == {"s"}


@pytest.mark.parametrize(
    ("values", "expected", "reason"),
    [
        ([1, 2, 1234567890123456], ["1", "2", "1234567890123456"], "15 digits"),
        ([Decimal("0.1234567890123456")], ["0.1234567890123456"], "15 digits"),
        ([1.5, float("nan")], ["1.5", "nan"], "NaN"),
        ([date(1899, 1, 1)], ["1899-01-01"], "dates that Excel lacks"),
        ([datetime(2023, 1, 1, 0, 0, 0, 1)], ["2023-01-01 00:00:00.000001"], "milliseconds"),
        ([datetime(2023, 1, 1, tzinfo=UTC)], ["2023-01-01 00:00:00Z"], "time zones"),
        ([["あ"], None, []], ['["あ"]', None, "[]"], ""),
        (pa.array([UUID(int=1).bytes], pa.uuid()), [str(UUID(int=1))], ""),
    ],
)
def test_a_column_that_excel_would_change_is_text(export, values, expected, reason):
    path, notes = export({"v": values}, "out.xlsx")

    assert sheet_columns(path) == {"v": expected}
    assert reason in "".join(notes)


def test_what_a_sheet_cannot_hold_stops_the_export(export, monkeypatch):
    with pytest.raises(DataError, match=r"line 3, column t: .* 32,767 characters"):
        export({"t": ["あ" * 32_767, "😀" * 16_384]}, "out.xlsx")
    with pytest.raises(DataError, match="holds bytes"):
        export({"b": [b"\xff"]}, "out.xlsx")
    with pytest.raises(DataError, match="infinity"):
        export({"d": pa.array([2**31 - 1], pa.date32())}, "out.csv")
    monkeypatch.setattr(xlsx_writer, "LAST_ROW", 3)
    with pytest.raises(DataError, match="at most 3 rows"):
        export({"n": [1, 2, 3]}, "out.xlsx")


@pytest.mark.parametrize(
    ("encoding", "codec", "start"),
    [("Shift_JIS", "cp932", b'"'), (None, "utf-8-sig", b'\xef\xbb\xbf"'), ("UTF8", "utf-8", b'"')],
)
def test_a_csv_file_gives_back_every_value(export, encoding, codec, start):
    path, notes = export(TYPED, "out.csv", encoding)

    spelled = {n: ["" if v is None else str(v) for v in values] for n, values in TYPED.items()}
    assert csv_columns(path, codec) == spelled | {"paid": ["true", "false", ""]}
    assert path.read_bytes().startswith(start)
    assert not notes


@pytest.mark.parametrize("name", ["out.csv", "out.xlsx"])
def test_no_rows_leave_the_header(export, load, name):
    export({"a": pa.array([], pa.int64()), "b": pa.array([], pa.string())}, name)

    assert load(path=name, allow_empty=True).table.to_pydict() == {"a": [], "b": []}


def test_text_that_excel_would_run_gets_an_apostrophe_in_csv(export):
    harmless = ["-", "-5", "+1,200.5", "a=1"]
    path, notes = export({"t": FORMULAS + harmless}, "out.csv", "cp932")

    assert csv_columns(path, "cp932") == {"t": [f"'{text}" for text in FORMULAS] + harmless}
    assert "column t: an apostrophe" in notes[0]
    assert csv_columns(export({"t": FORMULAS}, "out.csv", "utf-8")[0], "utf-8") == {"t": FORMULAS}


@pytest.mark.parametrize(
    ("text", "named"), [("𠮷田", "U\\+20BB7"), ("1〜2", "U\\+301C.*\n.*U\\+FF5E")]
)
def test_a_character_that_shift_jis_lacks_stops_the_export(export, text, named):
    with pytest.raises(DataError, match=f"out.csv, line 4, column t: .*{named}"):
        export({"n": [1, 2, 3], "t": ["?", None, text]}, "out.csv", "cp932")


@pytest.mark.parametrize(("name", "encoding"), [("a.xlsx", "cp932"), ("a.csv", "utf-16")])
def test_an_encoding_that_does_not_apply_is_refused(name, encoding):
    with pytest.raises(KenpinError, match="export"):
        export_format(name, encoding)


def test_kenpin_run_exports_and_keeps_the_last_good_file(kenpin, tmp_path):
    def run(text, *flags):
        (tmp_path / "in.csv").write_text(text)
        return kenpin("run", "in.csv", "--to", *flags)

    rows = "code,name,yen\n007,髙橋,5\n010,=1+1,6\n"
    assert run(rows, "out.xlsx").code == 0
    assert sheet_columns(tmp_path / "out.xlsx")["code"] == ["007", "010"]
    assert "an apostrophe" in run(rows, "out.csv", "--to-encoding", "cp932").stdout
    written = (tmp_path / "out.csv").read_bytes()
    assert written.decode("cp932").splitlines()[1] == '"007","髙橋",5'

    assert run(f"{rows}011,𠮷田,7\n", "out.csv", "--to-encoding", "cp932").code == 1
    assert run("code,name,yen\n", "out.csv").code == 1
    assert run(rows, "out.csv", "--mode", "append").code == 2
    assert "also an input" in run(rows, "in.csv").stdout
    assert (tmp_path / "out.csv").read_bytes() == written
