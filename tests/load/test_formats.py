import bz2
import gzip
import json
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from kenpin.errors import DataError
from tests.fixtures.workbooks import workbook

TEXT = "品番,品名\n1,鉛筆と消しゴム\n"
ROWS = [["1", "鉛筆と消しゴム"]]


def test_shift_jis_means_cp932(load):
    assert load("t\n㈱髙①～\\\n".encode("cp932"), encoding="Shift_JIS").rows == [["㈱髙①～\\"]]


@pytest.mark.parametrize(
    "compress", [gzip.compress, bz2.compress, partial(pa.compress, codec="zstd", asbytes=True)]
)
def test_compression_is_told_by_content_and_every_stream_is_read(load, compress):
    assert load(compress(TEXT.encode("cp932")) + compress(b"2,x\n")).rows == [*ROWS, ["2", "x"]]


def test_a_zip_is_read_member_by_member(load, tmp_path):
    with zipfile.ZipFile(tmp_path / "in.zip", "w") as archive:
        archive.writestr("a.csv", TEXT)
        archive.writestr("b.csv", "品名,品番\nx,2\n")
        archive.writestr("__MACOSX/._a.csv", b"\0\5")
        archive.writestr("readme.txt", "hello\n")

    with pytest.raises(DataError, match=r"in\.zip!readme\.txt"):
        load(path="in.zip")
    assert load(path="in.zip", member="*.csv").rows == [*ROWS, ["2", "x"]]


def test_a_glob_matches_columns_by_name_whatever_the_order_case_or_encoding(load, tmp_path):
    (tmp_path / "1.csv").write_bytes("ID,品名\n1,鉛筆と消しゴム\n".encode("cp932"))
    (tmp_path / "2.csv").write_text("品名\tid\nx\t2.5\n")

    loaded = load(path="*.csv")

    assert loaded.rows == [["1.0", "鉛筆と消しゴム"], ["2.5", "x"]]
    assert [(file.path, file.rows_loaded) for file in loaded.result.files] == [
        ("1.csv", 1),
        ("2.csv", 1),
    ]


def test_a_file_with_other_columns_stops_a_glob(load, tmp_path):
    (tmp_path / "1.csv").write_text("id,qty\n1,5\n")
    (tmp_path / "2.csv").write_text("id,amount\n2,6\n")

    with pytest.raises(
        DataError, match=r"2\.csv: compared with 1\.csv, this file lacks qty and adds amount"
    ):
        load(path="*.csv")
    assert load(path="*.csv", allow_missing_fields=True).rows == [
        ["1", "5", None],
        ["2", None, "6"],
    ]


def test_a_name_with_glob_characters_is_a_file_first(load):
    assert load(TEXT, path="sales [2023].csv").rows == ROWS


JSON_RECORDS = [
    '{"id": 1, "code": "007", "n": "5", "price": 1.10, "on": true, "day": "2023-07-03"}',
    '{"id": 12345678901234567890, "price": null, "tags": {"ａ": [1.10, "１"]}}',
]


@pytest.mark.parametrize(
    "text",
    ["\n".join(JSON_RECORDS), f"[\n  {JSON_RECORDS[0]},\n  {JSON_RECORDS[1]}\n]"],
    ids=["lines", "array"],
)
def test_json_keeps_its_digits_strings_and_late_keys(load, small_blocks, monkeypatch, text):
    monkeypatch.setattr("kenpin.load.json_reader._BATCH_CHARACTERS", 1)

    loaded = load(text, path="in")

    assert list(loaded.types.values()) == [
        *("decimal(38,0)", "string", "string", "decimal(18,2)", "boolean", "date", "json")
    ]
    assert loaded.rows == [
        ["1", "007", "5", "1.10", "True", "2023-07-03", None],
        ["12345678901234567890", None, None, None, None, None, '{"ａ":[1.10,"１"]}'],
    ]


def test_json_records_can_lie_under_a_pointer(load):
    text = '{"meta": 1, "data": [{"a": {"b": 1}}, {"a": {"b": 2}}]}'

    assert "`root: /data`" in load(text).notes
    loaded = load(root="/data", columns={"b": {"element_at": "/a/b"}}, match_columns="position")
    assert loaded.table.to_pydict() == {"b": [1, 2]}


def test_a_broken_json_line_can_be_rejected(load):
    loaded = load('{"a": 1}\n{"a": \n{"a": 3}\n[4]\n', path="in.jsonl", allow_rejects=True)

    assert (loaded.rows, loaded.result.rows_rejected) == ([["1"], ["3"]], 2)


def test_a_json_key_that_no_column_lists_is_not_dropped_unasked(load):
    with pytest.raises(DataError, match='line 2: the key "b"'):
        load('{"a": 1}\n{"a": 1, "b": 2}\n', columns={"a": "long"}, match_columns="position")


def test_parquet_keeps_its_types_and_declared_ones_are_checked(load, tmp_path):
    table = pa.table(
        {"small": pa.array([1], pa.int8()), "list": [[1, 2]], "code": ["007"], "half": [1.5]}
    )
    pq.write_table(table, tmp_path / "in.pq")

    assert load(path="in.pq").table.equals(table)
    with pytest.raises(DataError, match=r'column half: "1\.5"'):
        load(path="in.pq", columns={"half": "long"})


@pytest.mark.parametrize(
    ("first", "second", "settings", "values"),
    [
        (pa.array([1], pa.int8()), [2**40], {}, [1, 2**40]),
        ([1], [1.5], {}, [1.0, 1.5]),
        (["x"], [1], {"columns": {"n": "string"}}, ["x", "1"]),
        ([1], ["2"], {"columns": {"n": "long"}}, [1, 2]),
        ([1], [-999], {"null_markers": ["-999"]}, [1, None]),
        (["1"], ["-"], {"columns": {"n": {"null_markers": ["-"]}}}, ["1", None]),
    ],
)
def test_parquet_files_meet_in_one_type(load, tmp_path, first, second, settings, values):
    pq.write_table(pa.table({"n": first}), tmp_path / "1.pq")
    pq.write_table(pa.table({"n": second}), tmp_path / "2.pq")

    assert load(path="*.pq", **settings).table.to_pydict() == {"n": values}


def test_a_whole_number_that_another_files_doubles_would_round_fails(load, tmp_path):
    pq.write_table(pa.table({"n": [2**53 + 1]}), tmp_path / "1.pq")
    pq.write_table(pa.table({"n": [1.5]}), tmp_path / "2.pq")

    with pytest.raises(DataError, match="long here and double in another"):
        load(path="*.pq")


def test_one_files_decimal_comma_says_nothing_about_anothers_point(load, tmp_path):
    (tmp_path / "1.csv").write_text("a;b\n1,25;7\n")
    (tmp_path / "2.csv").write_text("a,b\n1,1.234\n")

    assert load(path="*.csv").table["b"].to_pylist() == ["7", "1.234"]


def test_every_json_number_is_a_number(load):
    loaded = load('{"n": 1e-7}\n{"n": 12E3}\n', path="in.json")

    assert loaded.types == {"n": "decimal(18,7)"}
    assert list(map(float, loaded.table["n"].to_pylist())) == [1e-7, 12e3]


def test_s3_to_s3(kenpin, bucket):
    bucket.fs.pipe(bucket.url("in/1.csv.gz"), gzip.compress(TEXT.encode("cp932")))
    bucket.fs.pipe(bucket.url("in/[2].csv"), "品名,品番\nx,2\n".encode())

    for path in ("in/*", "in", "in/"):
        run = kenpin("run", bucket.url(path), "--to", bucket.url("out.parquet"))

        assert run.code == 0, run.output
        table = pq.read_table(pa.BufferReader(bucket.fs.cat(bucket.url("out.parquet"))))
        assert table.to_pydict() == {"品番": [1, 2], "品名": ["鉛筆と消しゴム", "x"]}
    assert "no file matches" in kenpin("run", bucket.url("none.csv"), "--to", "o.parquet").stdout


def test_http_with_a_token_that_is_never_shown(kenpin, tmp_path):
    class Quiet(SimpleHTTPRequestHandler):
        def log_message(self, *arguments):
            pass

    (tmp_path / "in.csv").write_text(TEXT)
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Quiet, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        found = kenpin("run", f"{url}/in.csv?token=hunter2", "--to", "out.parquet")
        missing = kenpin("run", f"{url}/none.csv?token=hunter2", "--to", "out.parquet")
        server.shutdown()

    assert (found.code, missing.code) == (0, 2)
    assert pq.read_table("out.parquet").num_rows == 1
    assert "hunter2" not in found.output + missing.output
    assert b"hunter2" not in (tmp_path / "out.parquet").read_bytes()


@pytest.mark.parametrize("settings", [{}, {"decimal_mark": ","}])
@pytest.mark.parametrize("kind", ["xlsx", "json", "parquet"])
def test_a_decimal_comma_in_text_leaves_real_numbers_alone(load, tmp_path, kind, settings):
    record = {"number": 1.234, "text": "1,25"}
    workbook(tmp_path / "in.xlsx", rows=[list(record), list(record.values())])
    (tmp_path / "in.json").write_text(json.dumps(record))
    pq.write_table(pa.Table.from_pylist([record]), tmp_path / "in.parquet")
    columns = dict.fromkeys(record if settings else [], "decimal")

    loaded = load(path=f"in.{kind}", columns=columns, **settings)

    assert loaded.rows == [["1.234", "1.25" if settings else "1,25"]]
