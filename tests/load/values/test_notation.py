"""Money, percentages and the other ways that business systems spell a value."""

import pyarrow as pa
import pytest

from kenpin.errors import DataError
from kenpin.load.values.numbers import amounts
from tests.fixtures.command import duckdb_rows
from tests.load.values.test_inference import one_column

INFERRED = [
    (
        ["\\1,200", "-\\150", "¥-3", "￥４", "5円", "0"],
        ["1200", "-150", "-3", "4", "5", "0"],
        "in ¥",
    ),
    (["△100", "▲ 1,050", "7"], ["-100", "-1050", "7"], "△ and ▲ were read as minus"),
    (["▲¥100", "△5 円", "+3円"], ["-100", "-5", "3"], "in ¥"),
    (["$1,200.50", "-$3", "$ 4"], ["1200.50", "-3.00", "4.00"], "in $"),
    (["12,5\u00a0€", "-1.200,75 €"], ["12.50", "-1200.75"], "in €"),
    (["2019.04.19.", "2019. 4. 9."], ["2019-04-19", "2019-04-09"], ""),
    (["1.5", "6.02E+12"], ["1.5", "6020000000000.0"], ""),
]
# With the declaration that the note suggests, and what that loads.
STAYS_TEXT = [
    (["$12", "€7"], '"$12" and "€7" do not show the same unit', None, None),
    (["$12", "7"], "declare it `long`", "long", ["12", "7"]),
    (["(100)", "$(2)", "3-"], "same unit", "long", ["-100", "-2", "-3"]),
    (["(1.5)", "200"], "declare the column `decimal`", "decimal", ["-1.5", "200.0"]),
    (["100-", "200"], "declare the column `long`", "long", ["-100", "200"]),
    (["12.5%", "△3％", "0"], "Declare it `decimal`", "decimal", ["0.125", "-0.030", "0.000"]),
    (["4901234567894", "4.90123E+12"], "Excel", "decimal", ["4901234567894", "4901230000000"]),
    (["4.9E+12", "1E+11"], "Excel", None, None),
    (["¥1,200", "¥1,20"], 'holds the value "¥1,20"', None, None),
    (["0123", "4.9E+12"], "Excel may have cut", None, None),
    (["1.200 €", "3.500 €"], "decimal_mark", None, None),
    (["¥1,200-", "¥300-"], "", None, None),
    (["1,200千円", "3万円"], "", None, None),
    (["\\001", "\\002"], "", None, None),
    (["△", "○"], "", None, None),
    (["-△5", "$5円", "--5"], "", None, None),
    (
        ["2023/07/13 23:59", "2023/07/13 25:30"],
        "Declare it `datetime`",
        "datetime",
        ["2023-07-13 23:59:00", "2023-07-14 01:30:00"],
    ),
]
MISFITS = [
    ("long", "$12", "€7", "not in the unit of"),
    ("decimal", "12%", "13", "not in the unit of"),
    ("decimal", "13", "12%", "not in the unit of"),
    ("long", "100%", "12%", "rounded or cut"),
    ("long", "¥5", "¥1,200-", "is not a long"),
    ("long", "1", "(-5)", "is not a long"),
    ("long", "4901234567894", "4.90123E+12", "Excel"),
    ("decimal(20,0)", "4901234567894", "4.90123E+12", "Excel"),
    ("datetime", "2023-07-13 47:59", "2023-07-13 48:00", "does not exist"),
    ("time", "23:00", "25:30", "next day"),
]


def values_of(loaded):
    return [row[1] for row in loaded.rows]


@pytest.mark.parametrize(("values", "expected", "note"), INFERRED)
def test_a_column_that_agrees_is_read_and_the_load_says_so(load, values, expected, note):
    loaded = load(one_column(values))

    assert values_of(loaded) == expected
    assert note in loaded.notes


@pytest.mark.parametrize(("values", "note", "declared", "expected"), STAYS_TEXT)
def test_a_doubtful_column_stays_text_until_declared(load, values, note, declared, expected):
    loaded = load(one_column(values))

    assert values_of(loaded) == values
    assert note in loaded.notes
    if declared:
        assert values_of(load(columns={"v": declared})) == expected


@pytest.mark.parametrize(("declared", "first", "second", "reason"), MISFITS)
def test_a_declared_column_refuses_what_it_would_change(load, declared, first, second, reason):
    with pytest.raises(DataError, match=f"line 3, column v.*{reason}"):
        load(one_column([first, second]), columns={"v": declared})


@pytest.mark.parametrize(
    ("usual", "late"), [("$5", "€5"), ("5", "$5"), ("$5", "5"), ("5", "4.90123E+12")]
)
def test_a_late_row_that_disagrees_keeps_the_column_text(load, small_blocks, usual, late):
    values = ["0"] * 100 + [usual] * 100 + [late] * 100

    assert values_of(load(one_column(values))) == values


@pytest.mark.parametrize("columns", [{}, {"v": "string"}])
def test_a_code_wrapped_as_a_formula_is_the_code(load, columns):
    loaded = load('id,v\n1,="123"\n2,"=""045"""\n3,=1+1\n', columns=columns)

    assert values_of(loaded) == ["123", "045", "=1+1"]
    assert '="123"' in loaded.notes


def test_json_strings_keep_their_notation(load):
    assert load('{"a": "$5", "b": "=\\"1\\""}', path="in.json").rows == [["$5", '="1"']]


@pytest.mark.parametrize(
    ("declared", "value"), [("long", "¥5"), ("long", "(5)"), ("datetime", "2023-07-13 25:30")]
)
def test_embulks_parsers_read_none_of_it(load, declared, value):
    assert load(f'a,b\n{value},="1"\n', like_embulk=True, header=1).rows == [[value, '="1"']]
    with pytest.raises(DataError, match="line 2, column a"):
        load(like_embulk=True, header=1, columns={"a": declared})


def test_one_text_is_read_as_a_declared_column_reads_it():
    assert amounts(pa.array([" ▲１，２００円"]), ".").to_pylist() == ["-1200"]
    assert amounts(pa.array(["1.234,5 €"]), ",").to_pylist() == ["1234.5"]
    assert amounts(pa.array(["", "1,2", "NaN", "3個"]), ".").null_count == 4


def test_a_cut_code_does_not_join_a_table_of_whole_numbers(kenpin, tmp_path):
    for day, code in enumerate(["4901234567894", "4.90123E+12"]):
        (tmp_path / "in.csv").write_text(f"day,jan\n{day},{code}\n")
        run = kenpin("run", "in.csv", "--to", "shop.duckdb:sales", "--mode", "append")

    assert run.code == 1
    assert duckdb_rows("select jan from sales", tmp_path / "shop.duckdb") == [(4901234567894,)]
