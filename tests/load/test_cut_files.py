"""Files that were cut short, and pages that came in a file's place."""

import pytest

from kenpin.errors import DataError
from kenpin.load.formats import open_files
from kenpin.load.inputs import find_inputs
from kenpin.load.job import LoadJob
from kenpin.load.spec import parse_spec

SALES = "shop,qty,yen\nnorth,2,300\nsouth,1,150\n"
DAYS = "at,memo,yen\n2023-07-03 10:00,a,1\n2023-07-03 11:00,b,2\n"


@pytest.mark.parametrize("settings", [{}, {"allow_rejects": True}], ids=["plain", "rejects"])
@pytest.mark.parametrize(
    "text",
    [
        SALES + "west,1",
        SALES + "we",
        SALES + "閉店しました。",
        SALES + "west: annex",
        SALES + "※west,1",
        SALES + "Source: web,1",
        DAYS + "2023-07-03 12:",
        DAYS + "2023-07-",
    ],
)
def test_a_broken_last_row_is_no_footer_and_no_reject(load, text, settings):
    with pytest.raises(DataError, match="cut short") as raised:
        load(text, **settings)

    assert raised.value.line == 4


@pytest.mark.parametrize(
    "text",
    [SALES + "※ 税込", SALES + "\n税込です。", SALES + "※ 注\n税込です。", DAYS + "税込です。"],
)
def test_a_note_with_no_line_end_is_a_footer_where_no_row_could_start_so(load, text):
    assert load(text).table.num_rows == 2


@pytest.mark.parametrize(
    "text",
    [
        SALES + "west,1,70\n",
        SALES + "west,,70\n",
        SALES + "west,1,N/A\n",
        SALES + "west,1",
        SALES + "we",
        SALES + "※west,1",
        DAYS + "2023-07-03 12:00,c,3\n",
        "name,city\nsato,nara\nito,kobe\nabe,gifu\n",
    ],
)
def test_skip_footer_lines_does_not_drop_a_row(load, text):
    with pytest.raises(DataError, match="looks like a row") as raised:
        load(text, skip_footer_lines=1)

    assert raised.value.line == 4


@pytest.mark.parametrize(
    "footer",
    ["END", "Confidential\n", "平均,1.5,225\n", "Rows: 2", "printed by sato,,\n", "2,450\n"],
)
def test_skip_footer_lines_drops_what_is_no_row(load, footer):
    assert load(SALES + footer, skip_footer_lines=1).table.num_rows == 2


def test_footer_text_has_to_be_there(load):
    settings = {"skip_footer_lines": 1, "footer_text": "T,"}

    assert load(SALES + "T,2,450\n", **settings).table.num_rows == 2
    with pytest.raises(DataError, match="does not end in a footer"):
        load(SALES + "Confidential\n", **settings)


@pytest.mark.parametrize(
    "settings",
    [{"format": "csv"}, {"format": "csv", "skip_lines": 1}, {"format": "fixed", "widths": [9]}],
)
@pytest.mark.parametrize(
    "page",
    [
        "<!DOCTYPE html>\n<html>\n<title>Access denied</title>\n</html>\n",
        "\ufeff\n<html lang='ja'><body><h1>Access denied</h1></body></html>",
        '<?xml version="1.0"?>\n<Error><Message>Access denied</Message></Error>',
    ],
)
def test_an_error_page_is_no_table(load, page, settings):
    with pytest.raises(DataError, match=r'not a table\. It says "Access denied"'):
        load(page, **settings)


def test_names_in_angle_brackets_are_no_page(load):
    assert load("<TITLE>,<CLOSE>\na,1\n").table.column_names == ["<TITLE>", "<CLOSE>"]


def warnings_of(folder, texts, **settings):
    for number, text in enumerate(texts):
        (folder / f"{number}.csv").write_text(text, encoding="utf-8")
    job = LoadJob("test", parse_spec({"path": "*.csv", **settings}, "test"), base_dir=folder)
    files = open_files(job, find_inputs(job), folder, lambda amount: None)
    return [" ".join(tally.warnings) for tally, batches in files if list(batches)]


def test_a_last_line_with_no_line_end_is_suspect_after_files_that_had_one(tmp_path, load):
    texts = [SALES[:-1], SALES, SALES[:-2]]

    first, second, third = warnings_of(tmp_path, texts)

    assert (first, second, "no line end" in third) == ("", "", True)
    assert not any(warnings_of(tmp_path, texts, last_line_end="ignore"))
    with pytest.raises(DataError, match="no line end"):
        load(SALES[:-1], last_line_end="require")


def test_a_missing_total_is_suspect_after_files_that_had_one(tmp_path):
    texts = [SALES + "合計,3,450\n", SALES]

    assert "does not end in a total" in warnings_of(tmp_path, texts)[1]
    assert not any(warnings_of(tmp_path, texts, total_columns=[]))


def test_the_only_short_row_is_suspect_where_short_rows_are_allowed(tmp_path):
    assert "cut short" in warnings_of(tmp_path, [SALES + "west,1"], allow_missing_fields=True)[0]


def test_the_faults_above_a_cut_are_listed_with_it(load):
    with pytest.raises(DataError, match=r"(?s)4 fields where 3.*cut short"):
        load(SALES + "east,1,2,3\nsouth,1,5\nwe")
