"""Rows that are labelled as totals."""

import openpyxl
import pytest

from kenpin.errors import DataError

SALES = "shop,qty,yen\nnorth,2,300\nsouth,1,150\neast,4,50\n"
GROUPS = "area,shop,yen\n東,新宿,10\n東,渋谷,20\n{}\n西,梅田,30\n西,難波,45\n{}\n{}\n"

# The file, and how many of its lines are totals.
ADDING_UP = {
    "a last row": (SALES + "合計,7,500\n", 1),
    "no line end": (SALES + "Total,7,500", 1),
    "decorated": (SALES + "【合　計】,7,500\n", 1),
    "with a remark": (SALES + "合計（税込）,7,500\n", 1),
    "below a gap and above notes": (SALES + "\n総計,7,500\n※ 税込\n", 1),
    "one figure": (SALES + "計,,500\n", 1),
    "fewer fields": (SALES + "合計,500\n", 1),
    "a count": (SALES + "TOTAL,3\n", 1),
    "no label": (SALES + ",,500\n", 1),
    "money": ('品,額\na,"¥1,200"\nb,△200\n合計,"1,000円"\n', 1),
    "decimal commas": ("Ware;Preis\na;1,5\nb;1.000,25\nSumme;1.001,75\n", 1),
    "fractions": ("item,kg\na,0.1\nb,0.2\nTotal,0.30000000000000004\n", 1),
    "the label under numbers": ("id,yen\n1,10\n2,20\n合計,30\n", 1),
    "the label further right": ("day,shop,yen\n2023-07-01,a,10\n2023-07-01,b,20\n,合計,30\n", 1),
    "the label last": ("yen,shop\n10,a\n20,b\n30,合計\n", 1),
    "one row": ("shop,yen\na,10\n合計,10\n", 1),
    "a closed day": ("shop,qty,yen\n合計,0,0\n", 1),
    "subtotals": (GROUPS.format("東,小計,30", "西,小計,75", "合計,,105"), 3),
    "subtotals by name": (GROUPS.format("東計,,30", "西計,,75", "総合計,,105"), 3),
    "one word at two levels": (GROUPS.format("東,合計,30", "西,合計,75", "全体,合計,105"), 3),
    "names that end in 計": ("店,円\na,1\nb,2\n東京計,3\nc,3\nd,5\n大阪計,8\n", 2),
    "an invoice": ("品,円\na,100\nb,200\n小計,300\n消費税,30\n合計,330\n", 2),
}


@pytest.mark.parametrize(("text", "totals"), ADDING_UP.values(), ids=ADDING_UP)
def test_a_total_that_adds_up_is_set_aside(load, text, totals):
    loaded = load(text)

    file = loaded.result.files[0]
    assert file.lines_set_aside["total"] == totals
    assert sum(file.lines_set_aside.values()) + file.rows_loaded == len(text.splitlines())
    assert "verified" in loaded.notes


DIFFERING = {
    "a missing row": (SALES + "合計,9,800\n", 5, "yen is 800, but its rows add up to 500"),
    "fewer fields": (SALES + "合計,800\n", 5, "yen is 800, but its rows add up to 500"),
    "beside zeros": ("a,off,yen\nx,0,1\ny,0,2\n合計,0,4\n", 4, "yen is 4"),
    "above an average": (SALES + "合計,9,800\n平均,3,200\n", 5, "qty is 9"),
    "no rows at all": ("shop,qty,yen\n合計,9,800\n", 2, "add up to 0"),
    "a subtotal": (GROUPS.format("東,小計,30", "西,小計,80", "合計,,110"), 7, "add up to 75"),
    "a whole group": (GROUPS.format("東,小計,30", "西,小計,75", "合計,,200"), 8, "add up to 105"),
    "a group by name": (GROUPS.format("東計,,35", "西計,,75", ""), 4, "add up to 30"),
}


@pytest.mark.parametrize(("text", "line", "figures"), DIFFERING.values(), ids=DIFFERING)
def test_a_total_that_differs_stops_the_load_even_with_rejects(load, text, line, figures):
    with pytest.raises(DataError, match=figures) as raised:
        load(text, allow_rejects=True)

    assert raised.value.line == line


DATA = {
    "a category": "区分,人口\n男,1\n女,2\n総数,3\n",
    "leading": "年,性,人\n2019,計,3\n2019,男,1\n2019,女,2\n2020,計,3\n2020,男,2\n2020,女,1\n",
    "a category of rates": "year,sex,age\n1,m,80\n1,f,86\n1,Total,83\n2,m,81\n2,f,87\n2,Total,84\n",
    "a clock": "id,品,円\n1,鉛筆,1000\n2,定規,2000\n3,時計,3000\n",
    "a film": "film,sold\nAlien,1\nHeat,2\nTotal Recall,3\nUp,9\n",
    "a company": "firm,staff\nBP,5\nTotal,7\nShell,3\nEni,4\nOMV,1\n",
    "beside a year": "year,sex\n2019,m\n2019,f\n2019,Total\n",
    "no numbers": "word,meaning\nsum,和\nTotal,合計\n",
    "a last row with no name": SALES + ",3,70\n",
}


@pytest.mark.parametrize("text", DATA.values(), ids=DATA)
def test_a_row_that_is_only_called_a_total_is_data(load, text):
    assert load(text).table.num_rows == len(text.splitlines()) - 1


def test_a_column_that_does_not_add_up_is_named(load):
    loaded = load("shop,yen,rate\na,300,10.5\nb,100,20.5\n合計,400,13.0\n")

    assert "do not add up to their total: rate." in loaded.notes


def test_totals_far_down_a_file_are_checked_and_lines_stay_true(load, small_blocks):
    group = "".join(f"shop{number},{number}\n" for number in range(100))
    text = "shop,yen\n" + f"{group}小計,4950\n" * 5 + "合計,24750\n"

    table = load(text, provenance=True).table

    assert table["yen"].to_pylist() == list(range(100)) * 5
    assert table["_kenpin_line"].to_pylist() == [n for n in range(2, 506) if n % 101 != 1]


def test_a_sheet_is_checked_too(load, tmp_path):
    book = openpyxl.Workbook()
    for row in [["shop", "kg"], ["a", 0.1], ["b", 0.2], ["合計", 0.1 + 0.2]]:
        book.active.append(row)
    book.save(tmp_path / "in.xlsx")
    assert load(path="in.xlsx").rows == [["a", "0.1"], ["b", "0.2"]]

    book.active["B4"] = 0.4
    book.save(tmp_path / "in.xlsx")
    with pytest.raises(DataError, match=r"kg is 0\.4"):
        load(path="in.xlsx")


def test_a_total_in_a_declared_footer_is_checked(load):
    assert load(SALES + "合計,7,500\n", skip_footer_lines=1).table.num_rows == 3
    with pytest.raises(DataError, match="yen is 800"):
        load(SALES + "合計,9,800\n", skip_footer_lines=1)
    assert load(skip_footer_lines=1, totals="keep").table.num_rows == 3


def test_a_total_can_be_required_under_any_label(load):
    with pytest.raises(DataError, match="does not end in a total"):
        load(SALES + "ALL,7,500\n", totals="require")
    assert load(totals="require", total_labels="ALL").table.num_rows == 3


def test_embulks_parsers_check_no_totals(load):
    assert load(SALES + "合計,9,800\n", like_embulk=True).table.num_rows == 4


def test_a_column_that_added_up_in_an_earlier_file_has_to_again(load, tmp_path):
    (tmp_path / "1.csv").write_text(SALES + "合計,7,500\n", encoding="utf-8")
    (tmp_path / "2.csv").write_text(SALES + "合計,7,600\n", encoding="utf-8")

    assert load(path="2.csv").table.num_rows == 3
    with pytest.raises(DataError, match=r'(?s)2\.csv.*yen is 600.*`total_columns: \["qty"\]`'):
        load(path="*.csv")
    assert load(path="*.csv", total_columns=["qty"]).table.num_rows == 6
    with pytest.raises(DataError, match="must add up"):
        load(path="2.csv", total_columns=["yen"])


@pytest.mark.parametrize(("total", "is_offered"), [(451, True), (800, False)])
def test_a_tolerance_is_offered_only_for_a_gap_that_rounding_can_make(load, total, is_offered):
    with pytest.raises(DataError) as raised:
        load(f"shop,yen\nnorth,300\nsouth,150\n合計,{total}\n")

    assert ("total_tolerance" in raised.value.fix) == is_offered
