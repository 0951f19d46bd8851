import openpyxl
import pytest

from kenpin.errors import DataError

NAMES = ["id", "name", "price"]
ROWS = [["1", "pen", "1.5"], ["2", "ink", "2.5"]]
CLEAN = "id,name,price\n1,pen,1.5\n2,ink,2.5\n"

SAME_TABLE = {
    "semicolons": "id;name;price\n1;pen;1,5\n2;ink;2,5\n",
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "mixed line ends": "id,name,price\r\n1,pen,1.5\r2,ink,2.5",
    "spaces after commas": 'id, name, price\n1, "pen", 1.5\n2,"ink", 2.5\n',
    "tabs after quotes": 'id,name,price\n"1"\t,"pen",1.5\n"2"\t,"ink" ,"2.5"\t\n',
    "single quotes": "'id','name','price'\n1,'pen',1.5\n2,'ink',2.5\n",
    "blank rows": "\n\nid,name,price\n\n1,pen,1.5\n,,\n  \n2,ink,2.5\n\n",
    "title": "Price list\n" + CLEAN,
    "title with a comma": "Price list, July\n\n" + CLEAN,
    "padded title": "Price list,,\n,,\n" + CLEAN,
    "key and value lines": "Shop,Kanda\nDate,2023-07-03\n" + CLEAN,
    "padded key and value lines": "Shop,Kanda,\nAccount,1234,\n,,\n" + CLEAN,
    "a date as a title": "Price list,,\n,,2023年7月3日現在\n" + CLEAN,
    "a long run of blank lines first": "\n" * 1000 + CLEAN,
    "excel's separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "footer": CLEAN + "※ 税込\n",
    "footer with a comma": CLEAN + "Source: Kanda shop, July\n",
    "padded footer": CLEAN + ",,\nPrices include the tax,,\n",
    "footer in the last column": CLEAN + ",,※ 税込\n",
    "footer in two cells": CLEAN + "注:,税込の価格である。,\n",
    "legend": CLEAN + "\nSpecial value:\n:,not available\n",
    "row count": CLEAN + "(2 rows)\n",
    "footer with no line end": CLEAN + "※ 税込",
    "notes under a heading": CLEAN + "About the prices\nThey include the tax\nand change in May\n",
    "notes under a padded heading": CLEAN + "各年の注,,\n※ 税込,,\n",
    "the header again": "id,name,price\n1,pen,1.5\n\nid,name,price\n2,ink,2.5\n",
    "delimiter after the header": "id,name,price,\n1,pen,1.5\n2,ink,2.5\n",
}


@pytest.mark.parametrize("text", SAME_TABLE.values(), ids=SAME_TABLE)
def test_a_file_as_people_save_it_gives_the_clean_result(load, text):
    loaded = load(text)

    assert (loaded.table.column_names, loaded.rows) == (NAMES, ROWS)
    lines = len(text.replace("\r\n", "\n").replace("\r", "\n").removesuffix("\n").split("\n"))
    assert sum(loaded.result.files[0].lines_set_aside.values()) + len(ROWS) == lines


@pytest.mark.parametrize("text", SAME_TABLE.values(), ids=SAME_TABLE)
def test_the_inferred_settings_read_the_file_the_same_way(load, text):
    assert load(**load(text).result.files[0].inferred).rows == ROWS


@pytest.mark.parametrize(
    ("text", "names", "rows"),
    [
        ("1,pen\n2,ink\n", ["c0", "c1"], 2),
        ("pen,,\nink,5,6\n", ["c0", "c1", "c2"], 2),
        ("tokyo,shibuya\ntokyo,shibuya east\nkyoto,shibuya\n", ["c0", "c1"], 3),
        ("2019,2020\n2021,2022\n", ["c0", "c1"], 2),
        ("city,2019,2020\nkyoto,5,6\n", ["city", "2019", "2020"], 1),
        ("Table 1\n;1.1.2019;1.1.2020\nBremen;5;6\n", ["c0", "1.1.2019", "1.1.2020"], 1),
        ("a,A,,a_2,a\n1,2,3,4,5\n", ["a", "A_3", "c2", "a_2", "a_4"], 1),
        (",qty\npen,unknown\nink,1\npad,2\n", ["c0", "qty"], 3),
        ("name,qty,price\npen,-,-\nink,1,2\n", ["name", "qty", "price"], 2),
        ("name,qty,price\npen,,\nink,1,2\npad,,\n", ["name", "qty", "price"], 3),
        ("name,note\npen,x\nink,y\nthe big red pad,\n", ["name", "note"], 3),
        (
            ",Tokyo,Tokyo\ntime,rain,wind\n1:00,5,6\n2:00,7,8\n",
            ["time", "Tokyo_rain", "Tokyo_wind"],
            2,
        ),
        ("a,b\n1,2,\n3,4,\n", ["a", "b", "c2"], 2),
        ("tags\na;b\nc\nd\n", ["tags"], 3),
        ("id,tags\n1,a;b;c\n2,d;e;f\n", ["id", "tags"], 2),
        ("1.01\nlow\nhigh\n", ["c0"], 3),
        ("id,name\n", ["id", "name"], 0),
        ("A001,tokyo\nA002,osaka\n", ["c0", "c1"], 2),
        ("ICD10,name\nA01,typhoid\nA02,salmonella\n", ["ICD10", "name"], 2),
        (",name,city\n0,sato,nara\n1,ito,kobe\n", ["c0", "name", "city"], 2),
        ("year,1,2,3,4,5,6\n2020,5,8,2,9,9,1\n", ["year", *"123456"], 1),
        ("a,1,2,3,4,5,6\nb,1,2,3,4,5,6\n", [f"c{i}" for i in range(7)], 2),
        (",a,b\npen,secret,secret\nink,1,2\npad,3,4\n", ["c0", "a", "b"], 3),
        ("name,a,a\npen,none,none\nink,1,2\npad,3,4\n", ["name", "a", "a_2"], 3),
        ("name,a,b,\npen,low,high,\nink,1,2,\npad,3,4,\n", ["name", "a", "b", "c3"], 3),
        ("name,qty\npen,few\n\nink,many\npad,1\ncup,2\nmug,3\n", ["name", "qty"], 5),
        ("pen,1\n\nink,many\npad,2\ncup,3\n", ["c0", "c1"], 4),
        ("film,year\nAlien,1979\nHeat,1995\n\nThe Big Sleep,\n", ["film", "year"], 3),
        ("id,name\n101,a\n102,b\n\nA103,\n", ["id", "name"], 3),
        ("id,name\n101,a\n102,b\n#103,\n", ["id", "name"], 3),
        ("文,点\n晴れです。,1\n雨です。,2\n\n雪です。,\n", ["文", "点"], 3),
        ("note,page\n※ a,1\n※ b,2\n※ c,\n", ["note", "page"], 3),
    ],
)
def test_a_line_that_could_be_data_is_data(load, text, names, rows):
    table = load(text).table

    assert (table.column_names, table.num_rows) == (names, rows)


@pytest.mark.parametrize(
    ("above", "below"),
    [
        ("作成日,2023/7/3\n\n", ""),
        ("人口,\n", "資料：総務省統計局,\n"),
        ("", "（注）10月1日現在,\n"),
        ("", "国勢調査による。\n"),
        ("", "件数：2件\n"),
    ],
)
def test_two_columns_with_names_first_lose_their_title_and_footer(load, above, below):
    loaded = load(f"{above}地域,人口\n東京,1\n大阪,2\n{below}")

    assert loaded.table.to_pydict() == {"地域": ["東京", "大阪"], "人口": [1, 2]}


@pytest.mark.parametrize(
    ("text", "line"),
    [
        (CLEAN + "3\n", 4),
        (CLEAN + "3,pa\n", 4),
        (CLEAN + "3,nuts,bolts,\n", 4),
        ("name,qty\npen,1\nink,2\nbig red pad\n", 4),
        (CLEAN + "※ a note\n3,pad,3.5\n", 4),
        ("a,b,c\nw,x,y,z\n", 2),
        ("amount\n1,234\n5,678\n", 2),
        ("id name price\n1,pen,1.5\n2,ink,2.5\n", 2),
        ("G1,X10\nG1,X20\nM101\nM103\n", 3),
        ("pen\nink,1\npad,2\n", 2),
        ("name,qty\r\r\npen,1\r\r\nink,2\r\r\npa\r\r\n", 7),
    ],
)
def test_a_ragged_row_is_never_passed_off_as_a_title_or_footer(load, text, line):
    with pytest.raises(DataError, match="fields where") as raised:
        load(text)

    assert raised.value.line in (line, 1)


def test_a_second_header_row_is_loaded_and_pointed_out(load):
    text = "数量,単価\nqty,price\n1,2\n3,4\n"

    assert "`header: 2`" in load(text).notes
    assert load(header=2).table.to_pydict() == {"数量_qty": [1, 3], "単価_price": [2, 4]}


def test_declared_layout_overrides_inference(load, small_blocks):
    rows = "".join(f"{i}::x\n# remark\n" for i in range(100))
    loaded = load(
        f'a "title\n9::9\n{rows}100::total\n',
        delimiter="::",
        skip_lines=2,
        header=False,
        comment="#",
        skip_footer_lines=1,
    )

    assert loaded.table["c0"].to_pylist() == list(range(100))
    assert loaded.result.files[0].lines_set_aside == {"skipped": 2, "comment": 100, "footer": 1}


def test_a_backslash_escape_is_inferred_only_where_quotes_need_it(load):
    assert load('id,t\n1,"a \\"b\\" c"\n').rows == [["1", 'a "b" c']]
    assert load('id,t\n1,"C:\\"\n2,"a\\\\b"\n').rows == [["1", "C:\\"], ["2", "a\\\\b"]]


def test_columns_by_position_refuse_a_reordered_header(load):
    columns = {"id": "long", "qty": "long"}
    settings = {"columns": columns, "match_columns": "position", "skip_lines": 1, "header": 0}

    assert load("番号,数\n1,2\n", **settings).table.to_pylist() == [{"id": 1, "qty": 2}]
    with pytest.raises(DataError, match="another order"):
        load("qty,id\n1,2\n", **settings)


E_STAT_TITLES = '"統計名：","調査"\n"表番号：","1"\n"実施年月：","2018年","10月"\n"時点：","-"\n\n'


@pytest.mark.parametrize(
    ("header", "names"),
    [
        ('"","/規模 コード","0","1"\n"地域","/規模","総数","小"\n', ["総数", "小"]),
        (
            '"","/男女 コード","0","1"\n"","/男女","男","女"\n"地域","/年","今年","今年"\n',
            ["0_男_今年", "1_女_今年"],
        ),
    ],
)
def test_codes_above_the_names_are_no_rows(load, header, names):
    loaded = load(f'{E_STAT_TITLES}{header}"全国","","53,616","80"\n"北海道","","501","25"\n')

    assert loaded.table.column_names[2:] == names
    assert loaded.rows == [["全国", "", "53616", "80"], ["北海道", "", "501", "25"]]


@pytest.mark.parametrize(
    "account", ["山田　太郎　様,4980-00**-****,VISA", "普通,1234567", "山田　様"]
)
def test_a_short_account_line_above_a_table_with_no_header_is_a_title(load, account):
    rows = "2023/07/01,書店,1200,1,1200\n2023/07/02,薬局,300,1,300\n2023/07/05,駅,90,1,90\n"

    loaded = load(f"{account}\n{rows}")

    assert (loaded.table.num_columns, loaded.table["c2"].to_pylist()) == (5, [1200, 300, 90])
    assert load(**loaded.result.files[0].inferred).rows == loaded.rows


CARD = "利用日,店,利用額,払戻,回,請求\n{}\n2023/07/01,駅,300,,1,300\n2023/07/02,店,90,,1,90\n"


@pytest.mark.parametrize("padding", ["", ",,,,,"])
def test_a_card_holders_line_under_the_header_is_a_title(load, padding):
    loaded = load(CARD.format(f"****-****-****-1234 山田　太郎{padding}"))

    assert loaded.table["利用額"].to_pylist() == [300, 90]
    assert not [note for note in loaded.result.notes if "loaded as data" in note]
    assert load(**loaded.result.files[0].inferred).rows == loaded.rows


@pytest.mark.parametrize("line", ["2023/06/30", "2023/06/3O 駅", "R5.6.30;駅;5;;1;5", "不明,駅"])
def test_a_broken_row_under_the_header_is_no_title(load, line):
    with pytest.raises(DataError, match="where 6 are expected"):
        load(CARD.format(line))


@pytest.mark.parametrize("end", ["\x1a", "\r\n\x1a", "\r\n\x1a\r\n", "\x1a\x1a"])
def test_the_end_of_file_byte_of_dos_is_no_data(load, end):
    assert load(f"id,name\r\n1,pen\r\n2,ink{end}").rows == [["1", "pen"], ["2", "ink"]]


@pytest.mark.parametrize("repeats", [1, 200])
def test_an_empty_line_in_one_column_is_null_unless_no_value_follows(load, small_blocks, repeats):
    loaded = load("score\n" + "\n10\n\n\n30\n" * repeats + "\n" * 3 * repeats)

    assert loaded.table["score"].to_pylist() == [None, 10, None, None, 30] * repeats
    assert loaded.result.files[0].lines_set_aside == {"header": 1, "blank": 3 * repeats}


def test_one_column_has_no_nulls_from_doubled_returns_or_under_embulk(load):
    assert load("n\r\r\n1\r\r\n2\r\r\n").rows == [["1"], ["2"]]
    assert load("n\n1\n\n2\n", like_embulk=True).rows == [["1"], ["2"]]


@pytest.mark.parametrize("rows_around", [1, 300])
@pytest.mark.parametrize(("opens", "closes"), [('"', '"'), ('"Big', '5"')])
def test_lone_quotes_do_not_swallow_rows(load, small_blocks, rows_around, opens, closes):
    around = "1\tAcme\t5\n" * rows_around
    text = f"id\tmaker\tqty\n{around}2\t{opens}\t6\n3\tBolt\t7\n4\t{closes}\t8\n{around}"

    with pytest.raises(DataError, match="each of these lines is a whole row") as raised:
        load(text)

    assert raised.value.line == rows_around + 2
    assert load(quote="").table.num_rows == 2 * rows_around + 3
    assert load(quote='"').table.num_rows == 2 * rows_around + 1


def test_a_value_of_several_lines_may_hold_delimiters(load):
    assert load('id,memo\n1,"Dear Sato,\nthanks, Ito"\n2,"a\nb,c"\n').table.num_rows == 2


def test_stray_quotes_keep_the_double_quote(load):
    loaded = load('id,shop,ref\n1,"a "b" c","x"\t\n2,"south",y\n', stray_quotes=True)

    assert loaded.rows == [["1", 'a "b" c', "x"], ["2", "south", "y"]]


FIRST = "shop,qty,yen\nnorth,2,300\nsouth,1,150\n"


@pytest.mark.parametrize("more_rows", [0, 400])
@pytest.mark.parametrize(
    "second",
    [
        "item,stock,price\npen,4,50\nink,5,60\n",
        "item,stock\npen,4\nink,5\n",
        "item,stock,\npen,4,\nink,5,\n",
        "July\nshop,qty,yen\neast,4,50\nwest,5,60\n",
        "July,,\n,,\nitem,stock,price\npen,4,50\nink,5,60\n",
        "item,a,b,c,d,e\npen,4,1,1,1,1\nink,5,1,1,1,1\n",
    ],
)
def test_a_file_of_several_tables_says_so_and_each_can_be_read(load, more_rows, second):
    text = FIRST + "east,1,10\n" * more_rows + "\n" + second

    with pytest.raises(DataError, match=f"several tables, which start at lines 1, {5 + more_rows}"):
        load(text)

    assert load(table=1).table["yen"].to_pylist() == [300, 150] + [10] * more_rows
    assert load(table=2).table[1].to_pylist() == [4, 5]
    with pytest.raises(DataError, match="the file holds 2"):
        load(table=3)


def test_a_name_over_several_columns_is_given_to_each(load):
    loaded = load(",新宿,,渋谷,,\n月,予算,実績,予算,実績,客数\n4月,1,2,3,4,5\n5月,6,7,8,9,1\n")

    names = ["月", "新宿_予算", "新宿_実績", "渋谷_予算", "渋谷_実績", "客数"]
    assert loaded.table.column_names == names


def test_a_sheet_of_several_tables_says_so_too(load, tmp_path):
    book = openpyxl.Workbook()
    for row in [
        ["shop", "qty", "yen"],
        ["a", 1, 2],
        ["b", 3, 4],
        [],
        ["item", "n"],
        ["x", 5],
        ["y", 6],
    ]:
        book.active.append(row)
    book.save(tmp_path / "in.xlsx")

    with pytest.raises(DataError, match="start at lines 1, 5"):
        load(path="in.xlsx")
    assert load(path="in.xlsx", table=2).table["n"].to_pylist() == [5, 6]
