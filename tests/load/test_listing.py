"""Which files a path names, on a disk, in an object store and on the web."""

import gzip
import hashlib
import json
import os
from contextlib import contextmanager, suppress
from functools import partial
from http.server import BaseHTTPRequestHandler, SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from kenpin.errors import KenpinError
from kenpin.load.destinations import RECEIPT_KEY
from kenpin.load.inputs import matching_inputs
from kenpin.load.job import LoadJob
from kenpin.load.read import read_to_parquet
from kenpin.load.spec import LoadSpec
from tests.fixtures.embulk import write

FILES = [
    "in [1]/a.csv",
    "in 1/b.csv",
    "in/part-9.csv",
    "in/part-10.csv",
    "in/_2023/c.csv",
    "in/_SUCCESS",
    "in/_2023_$folder$",
    "in/.d.csv",
    "in/e.csv.filepart",
    "in/_temporary/0/part-0.csv",
    "in/_kenpin-upload/0017/f.csv",
]
DATA = ["in/_2023/c.csv", "in/part-9.csv", "in/part-10.csv"]
MATCHES = {
    "in": DATA,
    "in/**/*.csv": DATA,
    "in/*": DATA[1:],
    "in/*/*.csv": DATA[:1],
    "in [1]/*.csv": ["in [1]/a.csv"],
    "in [1]": ["in [1]/a.csv"],
    "in [12]/*.csv": ["in 1/b.csv"],
    "in/.*.csv": ["in/.d.csv"],
    "in/_temporary": ["in/_temporary/0/part-0.csv"],
    "none/*.csv": [],
}
APPEND = "--mode append --incremental"


def names(path, folder=Path()):
    return [file.name for file in matching_inputs(LoadJob("t", LoadSpec(path=path), folder))]


def test_a_path_names_data_and_no_work_files(tmp_path):
    for name in FILES:
        write(tmp_path / name, "")

    assert {path: names(path, tmp_path) for path in MATCHES} == MATCHES


def test_so_does_a_url(bucket):
    for name in FILES:
        bucket.fs.call_s3("put_object", Bucket=bucket.name, Key=name, Body="")

    found = {path: names(bucket.url(path)) for path in MATCHES}

    assert found == {path: list(map(bucket.url, keys)) for path, keys in MATCHES.items()}


@pytest.mark.parametrize("path", ["in", "in/**/*.csv", "in/*/*.csv"])
def test_links_to_folders_are_followed_once_and_a_dangling_one_stops(tmp_path, path):
    write(tmp_path / "in/day/a.csv", "")
    write(tmp_path / "share/b.csv", "")
    for link, target in {"in/latest": "day", "in/shop": "../share", "share/up": "../in"}.items():
        (tmp_path / link).symlink_to(target)
    assert [Path(name).name for name in names(path, tmp_path)] == ["a.csv", "b.csv"]

    (tmp_path / "share").rename(tmp_path / "unmounted")
    with pytest.raises(KenpinError, match="in/shop: this symbolic link is broken"):
        names(path, tmp_path)


@pytest.mark.parametrize("path", ["in", "in/*/*.csv"])
def test_an_unreadable_folder_stops_the_load(tmp_path, monkeypatch, path):
    write(tmp_path / "in/locked/a.csv", "")
    entries = Path.iterdir

    def refusing(folder):
        # Permissions do not bind root, as whom CI may run.
        if folder.name == "locked":
            raise PermissionError(13, os.strerror(13))
        return entries(folder)

    monkeypatch.setattr(Path, "iterdir", refusing)
    with pytest.raises(KenpinError, match="locked: could not list the files: Permission denied"):
        names(path, tmp_path)


def upload_in_parts(bucket, key, body):
    where = {"Bucket": bucket.name, "Key": key}
    where["UploadId"] = bucket.fs.call_s3("create_multipart_upload", **where)["UploadId"]
    tag = bucket.fs.call_s3("upload_part", PartNumber=1, Body=body, **where)["ETag"]
    parts = {"Parts": [{"ETag": tag, "PartNumber": 1}]}
    bucket.fs.call_s3("complete_multipart_upload", MultipartUpload=parts, **where)


def test_an_object_is_known_by_its_content_and_not_its_etag(bucket, inbox):
    bucket.fs.pipe(bucket.url("in/1.csv"), b"k,n\na,1\n")
    inbox.using(f"{bucket.url('in')} {APPEND}").loads()

    upload_in_parts(bucket, "in/1.csv", b"k,n\na,1\n")
    inbox.loads()
    upload_in_parts(bucket, "in/done/1.csv", b"k,n\na,1\n")
    inbox.stops({}, "same bytes")
    bucket.fs.rm_file(bucket.url("in/1.csv"))
    inbox.loads()

    assert inbox.rows() == [("a", 1)]


def test_an_object_that_a_release_knew_by_its_etag_is_not_loaded_again(bucket, inbox):
    body = b"k,n\na,1\n"
    files = {bucket.url("in/1.csv"): [hashlib.md5(body).hexdigest()]}
    receipt = {"format_version": 2, "settings": "", "files": files, "rows": 1, "bookmark": None}
    inbox.address = "out.parquet"
    rows = pa.table({"k": ["a"], "n": [1]}, metadata={RECEIPT_KEY: json.dumps(receipt)})
    pq.write_table(rows, inbox.address)

    upload_in_parts(bucket, "in/done/1.csv", body)
    inbox.using(f"{bucket.url('in')} {APPEND}").loads()

    assert inbox.rows() == [("a", 1)]


@contextmanager
def serving(handler):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


class Web(SimpleHTTPRequestHandler):
    def log_message(self, *arguments):
        pass


def test_a_renewed_url_is_the_same_file_and_no_secret_is_kept(inbox, tmp_path):
    inbox.address = "out.parquet"
    with serving(partial(Web, directory=tmp_path)) as site:

        def at(query):
            url = site.replace("//", "//hunter2@") + f"/s.csv?{query}"
            return inbox.using(f"{url} {APPEND} --set provenance=true")

        runs = [
            at("day=13&X-Amz-Signature=hunter2").loads({"s.csv": "k,n\na,1\n"}),
            at("day=13&X-Amz-Signature=hunter2b").loads(),
            at("day=13&X-Amz-Signature=hunter2c").stops({"s.csv": "k,n\na,2\n"}, "has changed"),
            at("day=14&jwt=hunter2").loads({"s.csv": "k,n\nb,2\n"}),
            at("day=14&jwt=hunter2b").loads({}, "--format=json"),
        ]

    assert inbox.rows() == [("a", 1), ("b", 2)]
    kept = str(pq.read_metadata("out.parquet").metadata) + str(inbox.rows("_kenpin_file"))
    assert "hunter2" not in kept + "".join(run.output for run in runs)


class Transcoding(BaseHTTPRequestHandler):
    """Cloud Storage with one object that has `Content-Encoding: gzip`."""

    text = b"n\n" + b"".join(b"%d\n" % number for number in range(20_000))
    decompresses = False

    def do_GET(self):
        stored, headers = gzip.compress(self.text), {}
        facts = {"name": "a.csv", "bucket": "b", "size": len(stored), "contentEncoding": "gzip"}
        body = json.dumps(facts if "/o/" in self.path else {"items": [facts]}).encode()
        if "alt=media" in self.path and self.decompresses:
            body = self.text
        elif "alt=media" in self.path:
            first, _, last = self.headers.get("Range", "0-").removeprefix("bytes=").partition("-")
            body, headers = (
                stored[int(first) : int(last) + 1 if last else None],
                {"Content-Encoding": "gzip"},
            )
        with suppress(ConnectionError):
            self.send_response(200)
            for name, value in {**headers, "Content-Length": len(body)}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

    log_message = Web.log_message


@pytest.mark.parametrize("decompresses", [False, True])
def test_a_gzip_encoded_object_is_read_whole(tmp_path, monkeypatch, decompresses):
    monkeypatch.setenv("GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT", "false")
    pytest.importorskip("gcsfs")
    monkeypatch.setattr(Transcoding, "decompresses", decompresses)
    with serving(Transcoding) as endpoint:
        storage = {"gcs": {"token": "anon", "endpoint_url": endpoint}}
        job = LoadJob("t", LoadSpec(path="gs://b/a.csv"), storage=storage)

        assert read_to_parquet(job, tmp_path / "rows.parquet").rows_loaded == 20_000
