import bz2
import gc
import gzip
import json
import random
import threading

import pyarrow as pa
import pytest

from kenpin.errors import DataError
from tests.fixtures.command import duckdb_rows

ROWS = "".join(f"{i},品{random.Random(i).random()}\n" for i in range(20_000))
TEXT = f"id,名前\n{ROWS}"


def cut(data):
    return data[: len(data) // 2]


BAD_FILES = {
    "cut-off gzip": (cut(gzip.compress(TEXT.encode())), "gzip file is cut off"),
    "gzip without its checksum": (gzip.compress(TEXT.encode())[:-4], "gzip file is cut off"),
    "cut-off bzip2": (cut(bz2.compress(TEXT.encode())), "bzip2 file is cut off"),
    "cut-off zstd": (cut(pa.compress(TEXT.encode(), "zstd", asbytes=True)), "zstd file is cut off"),
    "cut-off zip": (b"PK\x03\x04" + bytes(100), "zip file is cut off"),
    "cut-off parquet": (b"PAR1\x15\x04" + bytes(100), "Parquet file is cut off"),
    "unclosed quote": (f'id,t\n1,"open\n{ROWS}'.encode(), "line 2, column t: a quote opens"),
    "unclosed last quote": (f'{TEXT}1,"open'.encode(), "line 20002, column 名前: a quote opens"),
    "quote closed rows later": (b'id,t\n1,"open\n2,"b"\n3,c\n', "line 2: a quote opens"),
    "text after a quote": (f'{TEXT}1,"a"b\n{ROWS}'.encode(), "line 20002: text follows"),
    "ragged row": (f"{TEXT}1,a,b\n{ROWS}".encode(), "line 20002, column 名前: the row has 3"),
    "random bytes": (random.Random(1).randbytes(50_000), "binary"),
    "zero bytes": (bytes(50_000), "binary"),
    "png": (
        b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\x01\0\0\0\x01\x08\x06\0\0\0\x1f\x15\xc4\x89",
        "binary",
    ),
    "empty": (b"", "empty"),
    "only blank lines": (b"\xef\xbb\xbf\r\n\r\n", "empty"),
    "only empty fields": (b'"",""\n', "empty"),
    "huge field": (b"id,t\n1," + b"x" * 17_000_000 + b"\n", "line 2, column t: a field is longer"),
    "huge open quote": (b'id,t\n1,"' + b"x,\n" * 6_000_000, "a field is longer"),
    "too many columns": (b",".join([b"1"] * 10_001), "limit is 10,000"),
    "bad cp932": (TEXT.encode("cp932") + b"1,\x81 \n", r"line 20002, column 名前: the bytes \x81"),
    "undefined cp932": (
        TEXT.encode("cp932") + b"1,\xff\n",
        r"line 20002, column 名前: the bytes \xff",
    ),
    "cut-off utf-8": (TEXT.encode() + "1,品".encode()[:-1], "line 20002, column 名前: the bytes"),
    "damaged short utf-8": ("名前,都市\n山田,東京\n".encode() + b"\xe9,x\n", "`encoding: utf-8`"),
    "bytes that read as text two ways": (
        "id,kana\n1,ﾔﾏﾀﾞ ﾀﾛｳ\n2,ｽｽﾞｷ ﾊﾅｺ\n3,ｶ)ﾐﾅﾄｼﾖｳｼﾞ\n".encode("cp932"),
        "cannot be told",
    ),
    "old excel": (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(600), "Save it as .xlsx"),
    "cut-off json": (b'[{"a": 1},\n{"a": 2', "line 2: this is not valid JSON"),
    "repeated json key": (
        b'{"a": 1}\n{"a": 1, "a": 2}\n',
        'line 2: this is not valid JSON: the key "a"',
    ),
    "deep json": (b'{"a": ' + b"[" * 100_000, "limit of 200"),
}


@pytest.mark.parametrize("name", BAD_FILES)
def test_a_bad_file_gets_a_clear_message_and_nothing_is_written(kenpin, tmp_path, name):
    content, message = BAD_FILES[name]
    (tmp_path / "in").write_bytes(content)

    run = kenpin("run", "in", "--to", "out.parquet")

    assert run.code == 1, run.output
    assert message in run.stdout
    assert [file.name for file in tmp_path.iterdir()] == ["in"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["none/*.csv", "--to", "out.parquet"], "none/*.csv: no file matches"),
        (["in.csv"], "--to out.parquet"),
        (["in.csv", "--to", "out.txt"], "not a destination"),
        (["in.csv", "--to", "in.csv/out.parquet"], "could not write"),
        (["ftp://127.0.0.1/a.csv", "--to", "out.parquet"], "cannot reach ftp://"),
        (["in.csv", "--to", "out.parquet", "--set", "header"], "KEY=VALUE"),
        (
            ["in.csv", "--to", "out.parquet", "--mode", "merge", "--key", "no"],
            "`no` is not a column",
        ),
    ],
)
def test_a_load_that_cannot_run_exits_2(kenpin, tmp_path, arguments, message):
    (tmp_path / "in.csv").write_text("id\n1\n")

    run = kenpin("run", *arguments, "--format", "json")

    assert (run.code, run.json["status"]) == (2, "error")
    assert message in run.json["errors"][0]["message"]
    assert [file.name for file in tmp_path.iterdir()] == ["in.csv"]


def test_allowed_rejects_are_kept_whole_and_counted(kenpin, tmp_path):
    (tmp_path / "in.csv").write_text('id,qty\n1,5\n2,"4\n7"\n3,6,x\n4,"a"b\n5,8\n')

    run = kenpin(
        *("run", "in.csv", "--to", "out/rows.parquet", "--format", "json"),
        *("--column", "qty=long", "--allow-rejects", "--set", "max_reject_share=0.6"),
    )

    (load,) = run.json["loads"]
    assert (run.code, load["rows_read"], load["rows_loaded"], load["rows_rejected"]) == (0, 5, 2, 3)
    assert duckdb_rows("from 'out/rows.parquet'") == [(1, 5), (5, 8)]
    assert [file.name for file in (tmp_path / "out").iterdir()] == ["rows.parquet"]
    (kept,) = (tmp_path / ".kenpin/rejects").rglob("*.jsonl")
    entries = [json.loads(line) for line in kept.read_text().splitlines()]
    assert [(each["line"], each["row"]) for each in entries] == [
        (3, '2,"4\n7"'),
        (5, "3,6,x"),
        (6, '4,"a"b'),
    ]
    assert "is not a long" in entries[0]["reason"]


def test_a_value_cannot_drive_the_terminal(kenpin, tmp_path):
    (tmp_path / "in.csv").write_text("id,qty\n1,\x1b[2J\n")

    run = kenpin("run", "in.csv", "--to", "out.parquet", "--column", "qty=long")

    assert r'"\x1b[2J" is not a long' in run.stdout


@pytest.mark.parametrize("bad", [b"1,\xff\n", b'1,"a\nb"c\n'], ids=["bytes", "quote"])
def test_a_failed_load_leaves_no_thread_for_the_garbage_collector(load, small_blocks, bad):
    before = set(threading.enumerate())
    gc.disable()
    try:
        with pytest.raises(DataError):
            load(b"id,t\n" + b"1,a\n" * 500 + bad + b"1,a\n" * 5000, encoding="utf-8")
        started = set(threading.enumerate()) - before
        for thread in started:
            thread.join(10)
    finally:
        gc.enable()

    assert not any(thread.is_alive() for thread in started)
