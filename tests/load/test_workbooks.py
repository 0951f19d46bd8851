import re
import zipfile
from datetime import date, datetime, time
from decimal import Decimal

import pytest
import xlsxwriter
import xlwt

from kenpin.errors import DataError, KenpinError
from kenpin.load.excel import sheet_table, sheet_xml
from tests.fixtures.workbooks import workbook


def test_a_sheet_is_read_as_it_shows(load, tmp_path):
    rows = [
        [None, "売上一覧"],
        [],
        [None, "zip", "code", "price", "day", "at", "opens"],
        [None, 600042, "01101", 1.1, date(2023, 7, 3), datetime(2023, 7, 3, 10), time(9, 5)],
        [None, 1000005, "13101", 1e-7, date(2023, 7, 4), datetime(2023, 7, 4), None],
        [None, "※ 税込"],
    ]
    book = workbook(tmp_path / "in.xlsx", 売上=rows, empty=[])
    book["売上"]["B4"].number_format = book["売上"]["B5"].number_format = "000\\-0000"
    book.save(tmp_path / "in.xlsx")

    assert [list(row.values()) for row in load(path="in.xlsx").table.to_pylist()] == [
        ["060-0042", "01101", Decimal("1.1"), *rows[3][4:]],
        ["100-0005", "13101", Decimal("1e-7"), *rows[4][4:]],
    ]


def test_a_table_may_start_far_down_its_sheet(load, tmp_path):
    workbook(tmp_path / "in.xlsx", only=[*[[]] * 1000, ["a", "b"], [1, 2]])

    loaded = load(path="in.xlsx")

    assert loaded.table.to_pydict() == {"a": [1], "b": [2]}
    assert loaded.result.files[0].lines_set_aside == {"blank": 1000, "header": 1}


def test_one_of_several_sheets_has_to_be_chosen(load, tmp_path):
    workbook(tmp_path / "in.xlsx", first=[["a"], [1]], second=[["b"], [2]])

    with pytest.raises(KenpinError, match="`sheet` to one of: first, second"):
        load(path="in.xlsx")
    assert load(path="in.xlsx", sheet="second").table.to_pydict() == {"b": [2]}


def test_a_sheet_of_notes_beside_the_table_is_named_but_not_read(load, tmp_path):
    workbook(tmp_path / "in.xlsx", notes=[["Read me"]], data=[["a", "b"], [1, 2]])

    loaded = load(path="in.xlsx")

    assert loaded.rows == [["1", "2"]]
    assert "not read (see `sheet`): notes" in loaded.notes


def test_a_formula_with_no_saved_result_is_not_null(load, tmp_path):
    workbook(tmp_path / "in.xlsx", only=[["a", "b"], [1, "=A2*2"]])

    with pytest.raises(DataError, match="formula in B2"):
        load(path="in.xlsx")


def test_a_sheet_gives_its_rounding_residues_and_carriage_returns(load, tmp_path):
    rows = [[5.551115123125783e-17, "a_x000D_\nb"], [12345678.5, "c"]]
    workbook(tmp_path / "in.xlsx", rows=[["n", "t"], *rows])

    loaded = load(path="in.xlsx")

    assert loaded.table.to_pydict() == {"n": [rows[0][0], rows[1][0]], "t": ["a\r\nb", "c"]}


def test_a_number_that_its_date_format_cannot_show_fails(load, tmp_path):
    book = workbook(tmp_path / "in.xlsx", rows=[["d", "n"], [20200101, 1]])
    book["rows"]["A2"].number_format = "yyyy/mm/dd"
    book.save(tmp_path / "in.xlsx")

    with pytest.raises(DataError, match=r"A2 is marked as a date .* 20200101"):
        load(path="in.xlsx")


def write(path, rows, merges=(), **options):
    """Write .xls or .xlsx. A cell is a value, or a value and its number format."""
    is_old = path.suffix == ".xls"
    book = xlwt.Workbook() if is_old else xlsxwriter.Workbook(path, options)
    sheet = book.add_sheet("s") if is_old else book.add_worksheet("s")

    def style(code):
        if not is_old:
            return book.add_format({"num_format": code})
        if isinstance(code, int):
            book._Workbook__styles._num_formats[str(code)] = code
            book._Workbook__styles._all_num_formats = lambda: b""
        return xlwt.easyxf(num_format_str=str(code))

    for top, left, bottom, right in merges:
        if is_old:
            sheet.merged_ranges.append((top, bottom, left, right))
        else:
            sheet.merge_range(top, left, bottom, right, None)
    for row, cells in enumerate(rows):
        for column, cell in enumerate(cells):
            if cell is not None:
                value, *code = cell if isinstance(cell, tuple) else [cell]
                sheet.write(row, column, value, *map(style, code))
    book.save(path) if is_old else book.close()


def rewrite(path, part, change):
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    changed = change(parts[part].decode())
    assert changed != parts[part].decode()
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in (parts | {part: changed}).items():
            archive.writestr(name, content)


@pytest.fixture(params=["in.xlsx", "in.xls"])
def sheet(request, load, tmp_path):
    """Write rows to a workbook of each format, and load it."""

    def write_and_load(rows, merges=(), **settings):
        write(tmp_path / request.param, rows, merges)
        return load(path=request.param, **settings)

    return write_and_load


BUILT_IN = {
    **dict.fromkeys([14, 27, 28, 29, 30, 31, 34, 35, 36, *range(50, 59)], (45000, "2023-03-15")),
    **dict.fromkeys([20, 32, 33], (0.375, "09:00:00")),
    22: (45000, "2023-03-15 00:00:00"),
    46: (1.0625, "25:30:00"),
    38: (45000, "45000"),
}
CUSTOM = [
    ('[$-411]ggge"年"m"月"d"日"', 45000, "2023-03-15"),
    ('[$-ja-JP-x-gannen]ggge"年"', 45000, "2023-03-15"),
    ("[$-411]ge\\.m\\.d;@", 45000.75, "2023-03-15 18:00:00"),
    ("aaa", 45000, "2023-03-15"),
    ("yyyy/m/d", 59, "1900-02-28"),
    ("yyyy/m/d", 60, "1900-02-29"),
    ("yyyy/m/d", 61, "1900-03-01"),
    ("h:mm:ss.000", 0.5000014236, "12:00:00.123000"),
    ("h:mm", 1.0625, "25:30:00"),
    ("[h]:mm", -0.0625, "-1:30:00"),
    ("G/標準", 45000, "45000"),
    ('#,##0"days";[Red]"△"#,##0', -45000, "-45000"),
    ("0.00E+00", 1.5e-7, "0.00000015"),
    ("0.0%", 0.125, "0.125"),
    ("General", 1e20, "100000000000000000000"),
    ("[<=999]000;[<=9999]000\\-00;000\\-0000", 600042, "060-0042"),
]


def test_built_in_formats_say_what_a_number_is(sheet):
    rows = [[str(code), (value, code)] for code, (value, _) in BUILT_IN.items()]

    loaded = sheet(rows, header=0, types="text")

    assert dict(loaded.rows) == {str(code): text for code, (_, text) in BUILT_IN.items()}


def test_custom_formats_say_what_a_number_is(sheet):
    loaded = sheet([[code, (value, code)] for code, value, _ in CUSTOM], header=0, types="text")

    assert loaded.rows == [[code, text] for code, _, text in CUSTOM]


def test_dates_may_count_from_1904(load, tmp_path):
    write(tmp_path / "in.xlsx", [["d"], [(date(2023, 3, 15), 14)]], date_1904=True)

    assert load(path="in.xlsx").rows == [["2023-03-15"]]


SHOPS = [None, "予算", "実績", "予算", "実績"]
ACROSS = [(1, 1, 1, 2), (1, 3, 1, 4)]
NAMES = ["月", "東_予算", "東_実績", "西_予算", "西_実績"]


@pytest.mark.parametrize(
    ("header", "merges", "names"),
    [
        ([["月", "東", None, "西"], SHOPS], [*ACROSS, (1, 0, 2, 0)], NAMES),
        ([[None, "東", None, "西"], ["月", *SHOPS[1:]]], ACROSS, NAMES),
        (
            [["月", "売上"], [None, "a", "b", "c", "d"]],
            [(1, 0, 2, 0), (1, 1, 1, 4)],
            ["月", "売上_a", "売上_b", "売上_c", "売上_d"],
        ),
        (
            [["月", "東", None, "西"], [None, 1, 2, 1, 2]],
            [*ACROSS, (1, 0, 2, 0)],
            ["月", "東_1", "東_2", "西_1", "西_2"],
        ),
        ([[None, None, None, "単位：円"], list("月abcd")], ACROSS[1:], list("月abcd")),
    ],
)
def test_a_merged_header_names_each_of_its_columns(sheet, header, merges, names):
    rows = [[f"{month}月", 10, 20, 30, 40] for month in (4, 5, 6, 7)]

    loaded = sheet([["売上表"], *header, *rows], [(0, 0, 0, 4), *merges])

    assert loaded.table.column_names == names
    assert [list(row.values()) for row in loaded.table.to_pylist()] == rows


def test_a_label_merged_down_is_in_each_row_and_an_amount_counts_once(sheet):
    rows = [
        ["年", "年計", "地域", "店", "売上"],
        [2023, 60, "東", "新宿", 10],
        [None, None, None, "渋谷", 20],
        [None, None, "西", "梅田", 30],
        [2024, 40, "西", "難波", 40],
        [],
        ["※ 税込"],
    ]
    merges = [(1, 0, 3, 0), (1, 1, 3, 1), (1, 2, 2, 2), (4, 3, 5, 3), (6, 0, 7, 4)]

    loaded = sheet(rows, merges)

    assert loaded.rows == [
        ["2023", "60", "東", "新宿", "10"],
        ["2023", None, "東", "渋谷", "20"],
        ["2023", None, "西", "梅田", "30"],
        ["2024", "40", "西", "難波", "40"],
    ]
    assert "as in B2" in loaded.notes
    assert sheet(rows, merges, fill_merged="all").table["年計"].to_pylist() == [60, 60, 60, 40]
    assert sheet(rows, merges, fill_merged="none").table["地域"].null_count == 1


TEXTS = ["a & <b>", " padded ", "_x000D_", "a\r\nb", "_x005F_", "😀\x01", "=", "007"]
REWRITES = {
    "as written": lambda xml: xml + "\n",
    "with a prefix": lambda xml: re.sub("<(/?)(?=[a-z])", r"<\1x:", xml).replace(
        's="h', 's:x="h', 1
    ),
    "indented": lambda xml: re.sub("(?=<(c|v|is|row) ?)", "\n ", xml),
    "with no addresses": lambda xml: re.sub(r' r="\w+"', "", xml),
    "with a comment": lambda xml: xml.replace('<row r="500"', '<!-- </row> --><row r="500"'),
}


@pytest.fixture
def small_sheet_blocks(monkeypatch):
    monkeypatch.setattr(sheet_xml, "BLOCK_BYTES", 3000)
    monkeypatch.setattr(sheet_table, "_BATCH_CELLS", 1000)


@pytest.mark.parametrize("constant_memory", [False, True], ids=["shared", "inline"])
@pytest.mark.parametrize("spelling", REWRITES)
def test_a_long_sheet_reads_alike_however_its_xml_is_spelled(
    load, tmp_path, small_sheet_blocks, spelling, constant_memory
):
    rows = [[n, TEXTS[n % len(TEXTS)], n % 2 == 0, n / 10 if n % 3 else None] for n in range(900)]
    options = {"constant_memory": constant_memory, "strings_to_formulas": False}
    write(tmp_path / "in.xlsx", [list("ntbd"), *rows], **options)
    rewrite(tmp_path / "in.xlsx", "xl/worksheets/sheet1.xml", REWRITES[spelling])

    loaded = load(path="in.xlsx", columns={"d": "double"})

    assert [list(row.values()) for row in loaded.table.to_pylist()] == rows


def test_a_long_sheet_keeps_its_lines_blanks_and_merges(sheet, small_sheet_blocks):
    rows = [[None, None, n] if n % 50 else [] for n in range(1, 1000)]
    rows[0][1], rows[600][2] = "all", "x"
    table = [[None, "label", "n"], *rows]

    loaded = sheet(table, [(1, 1, 999, 1)], provenance=True)

    assert set(loaded.table["label"].to_pylist()) == {"all"}
    assert loaded.table["_kenpin_line"].to_pylist() == [n + 1 for n in range(1, 1000) if n % 50]
    assert loaded.result.files[0].lines_set_aside == {"header": 1, "blank": 19}
    with pytest.raises(DataError, match="line 602, column n"):
        sheet(table, columns={"n": "long"})
    rows[700].append("stray")
    with pytest.raises(DataError, match="line 702"):
        sheet(table)


def test_the_reading_of_kanji_and_the_runs_of_rich_text_are_one_value(load, tmp_path):
    write(tmp_path / "in.xlsx", [["name"], ["山田"]])
    rich = '<r><rPr><b/></rPr><t>山</t></r><r><t>田</t></r><rPh sb="0" eb="2"><t>ヤマダ</t></rPh>'
    rewrite(tmp_path / "in.xlsx", "xl/sharedStrings.xml", lambda x: x.replace("<t>山田</t>", rich))

    assert load(path="in.xlsx").rows == [["山田"]]


def test_formulas_that_their_writer_left_at_zero_are_not_zeros(load, tmp_path):
    write(tmp_path / "in.xlsx", [["a", "b"], [1, "=A2*2"], [2, "=1/0"]])
    with pytest.raises(DataError, match="from B2 on, were never calculated"):
        load(path="in.xlsx")

    def calculate(xml):
        xml = xml.replace("2</f><v>0", "2</f><v>2").replace("0</f><v>0", "0</f><v>#DIV/0!")
        return xml.replace('r="B3"', 'r="B3" t="e"')

    rewrite(tmp_path / "in.xlsx", "xl/worksheets/sheet1.xml", calculate)
    assert load(path="in.xlsx").rows == [["1", "2"], ["2", "#DIV/0!"]]


@pytest.mark.parametrize(
    "damage",
    [
        lambda xml: xml[:-30],
        lambda xml: xml.replace('r="A2"', 'r="A1"'),
        lambda xml: xml.replace("<v>1</v>", "<v>99</v>"),
        lambda xml: xml.replace("<v>7</v>", "<v>seven</v>"),
        lambda xml: xml.replace("<worksheet", "<!DOCTYPE a><worksheet"),
    ],
)
def test_a_damaged_sheet_is_refused(load, tmp_path, damage):
    write(tmp_path / "in.xlsx", [["a", "b"], [7, 8]])
    rewrite(tmp_path / "in.xlsx", "xl/worksheets/sheet1.xml", damage)

    with pytest.raises(DataError, match="not a readable workbook"):
        load(path="in.xlsx")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"\xd0\xcf\x11\xe0" + bytes(600), "not a readable workbook"),
        (b"\xd0\xcf\x11\xe0" + "EncryptedPackage".encode("utf-16-le"), "has a password"),
        (b"<html>\n<table><tr><td>1</td></tr></table>\n</html>\n", "HTML or XML"),
    ],
)
def test_what_only_has_the_name_of_a_workbook_is_refused(load, content, message):
    with pytest.raises(DataError, match=message):
        load(content, path="in.xls")


def test_sheets_of_one_layout_are_one_table_when_asked_for(load, tmp_path):
    sheets = {
        "4月": [["店", "売上"], ["新宿", 10]],
        "5月": [["5月の売上"], [], ["売上", "店"], [20, "渋谷"]],
        "6月": [],
        "7月": [["店", "売上"], ["old", 99]],
    }
    book = workbook(tmp_path / "in.xlsx", **sheets)
    book["7月"].sheet_state = "hidden"
    book.save(tmp_path / "in.xlsx")
    with pytest.raises(KenpinError, match=r'`sheet: "\*"`'):
        load(path="in.xlsx")

    loaded = load(path="in.xlsx", sheet="*", provenance=True)

    assert loaded.table.select(["店", "売上", "_kenpin_sheet", "_kenpin_line"]).to_pydict() == {
        "店": ["新宿", "渋谷"],
        "売上": [10, 20],
        "_kenpin_sheet": ["4月", "5月"],
        "_kenpin_line": [2, 4],
    }
    assert "not read (see `sheet`): 7月" in loaded.notes
    assert load(path="in.xlsx", sheet=["7月", "4月"]).table["売上"].to_pylist() == [10, 99]


def test_a_sheet_of_another_layout_stops_them(load, tmp_path):
    workbook(tmp_path / "in.xlsx", a=[["x", "y"], [1, 2]], b=[["x", "z"], [3, 4]])

    with pytest.raises(DataError, match=r"in.xlsx\[b\]: .* lacks y and adds z"):
        load(path="in.xlsx", sheet="*")


@pytest.mark.parametrize(
    ("rows", "settings", "problem"),
    [
        ([["x", "y"], [3, 4], [3, 5]], {"mode": "merge", "key": ["x"]}, "have the same key"),
        ([["x", "y"], [3, "n"]], {"columns": {"y": "long"}, "allow_rejects": True}, "rejected"),
        ([["x", "z"], [3, 4]], {"allow_new_columns": True}, "lacks columns"),
    ],
)
def test_a_fault_in_one_of_several_sheets_names_it(load, tmp_path, rows, settings, problem):
    workbook(tmp_path / "in.xlsx", a=[["x", "y"], [1, 2]], b=rows)

    with pytest.raises(DataError, match=problem) as caught:
        load(path="in.xlsx", sheet="*", **settings)

    assert caught.value.file == "in.xlsx[b]"


def test_each_of_a_sheets_tables_has_its_own_columns(sheet):
    first = [["店", "予算", "実績"], *[["新宿", n, n] for n in range(3)]]
    second = [[None, "品", "数", "単価", "額"], *[[None, "筆", n, 2, n] for n in range(3)]]
    rows = [*first, [], *second]
    with pytest.raises(DataError, match="several tables"):
        sheet(rows)

    assert sheet(rows, table=1).table.column_names == first[0]
    loaded = sheet(rows, table=2)
    assert (loaded.table.column_names, loaded.table.num_rows) == (second[0][1:], 3)
    assert loaded.result.files[0].lines_set_aside == {"skipped": 5, "header": 1}
