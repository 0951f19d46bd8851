"""Text is read rightly, or the load stops and shows the choices. It is never garbled."""

import pytest

from kenpin.errors import DataError

READ = [
    *(
        ("品番,品名\n1,鉛筆と消しゴム\n", encoding)
        for encoding in ("utf-8", "utf-8-sig", "cp932", "euc_jp", "utf-16", "iso2022_jp")
    ),
    ("id,name\n1,渡邉\n", "cp932"),
    ("id,name\n1,札幌市\n2,札幌市\n", "euc_jp"),
    ("口座番号,受取人名\n1,ｶ)ﾐﾅﾄｼﾖｳｼﾞ\n2,ｽｽﾞｷ ﾊﾅｺ\n", "cp932"),
    ("id,name\n1,São Müller\n", "cp1252"),
    ("id,note\n1,it’s “fine” – Größe\n", "cp1252"),
    ("id,stars\n1,★★★☆ £5\n", "utf-8"),
    ("지점,상품\n강남점,연필\n서초점,똠방각하\n", "cp949"),
    ("姓名,城市\n张三,北京市朝阳区\n李四,上海市\n", "gbk"),
    ("姓名,城市\n張三,台北市中正區\n李四,高雄市\n", "big5"),
]
ASKED = [
    ("id,price\n1,£3.99\n", "cp1252"),
    ("id,name\n1,山田\n", "cp932"),
    ("id,name\n1,髙①～\n", "cp932"),
    ("id,name\n1,ﾔﾏﾀﾞ\n", "cp932"),
    ("id,name\n1,ｶﾐﾌﾞﾝｺｳ\n", "cp932"),
    ("id,name\n1,ｱｻｸﾗﾍｲ\n2,ｵｵｶﾞﾀﾁﾖｳ\n", "cp932"),
    ("id,name\n1,久米\n", "cp932"),
    ("id,name\n1,佐藤\n2,佐藤\n", "euc-jp"),
    ("imię,miasto\nŁukasz,Łódź\n", "cp1250"),
    ("Şehir,Ülke\nİstanbul,Türkiye\nIğdır,Türkiye\n", "cp1254"),
    ("имя,город\nИван,Москва\n", "cp1251"),
]


def lines_of(loaded):
    return [",".join(row) for row in [loaded.table.column_names, *loaded.rows]]


@pytest.mark.parametrize(("text", "encoding"), READ)
def test_an_encoding_is_detected(load, text, encoding):
    assert lines_of(load(text.encode(encoding))) == text.splitlines()


@pytest.mark.parametrize(("text", "encoding"), ASKED)
def test_a_doubtful_encoding_is_shown_beside_the_others(load, text, encoding):
    word = next(cell for cell in text.replace("\n", ",").split(",") if not cell.isascii())

    with pytest.raises(DataError, match=f'`encoding: {encoding}`  "{word}'):
        load(text.encode(encoding))

    assert lines_of(load(encoding=encoding, types="text")) == text.splitlines()


@pytest.mark.parametrize(("word", "encoding"), [("£5 €3", "utf-8"), ("渡邉さん", "cp932")])
def test_the_first_word_may_follow_megabytes_of_ascii(load, word, encoding):
    loaded = load(("id,t\n" + "1,plain\n" * 300_000 + f"2,{word}\n").encode(encoding))

    assert loaded.table["t"][-1].as_py() == word


@pytest.mark.parametrize("declared", [False, True])
@pytest.mark.parametrize(
    ("encoding", "bad"), [("cp932", b"\x81"), ("cp932", b"\xa0"), ("utf-8", b"\xe9")]
)
@pytest.mark.parametrize("place", range(700, 730, 3))
def test_bad_bytes_are_located_in_any_block(load, small_blocks, encoding, bad, place, declared):
    rows = [f"{number},表ソ①の品,".encode(encoding) for number in range(800)]
    rows[place] += bad
    settings = {"encoding": encoding} if declared else {}

    with pytest.raises(DataError, match=f"are not {encoding}") as raised:
        load(b"\n".join([b"id,name,memo", *rows]), **settings)

    assert (raised.value.line, raised.value.column) == (place + 2, "memo")


def test_shift_jis_with_any_second_byte_comes_back_from_many_blocks(load, small_blocks):
    names = ["ポ表ソ～髙ｶﾅ", None, "倒掛", "plain"] * 100 + ["東京都\0区"] * 50

    for delimiter in ",|":
        text = "".join(f"{number}{delimiter}{name or ''}\r\n" for number, name in enumerate(names))
        loaded = load(f"番号{delimiter}名前\r\n{text}".encode("cp932"), encoding="cp932")
        assert loaded.table["名前"].to_pylist() == names
