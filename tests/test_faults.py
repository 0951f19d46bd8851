"""Whatever stops a load or a build, the old or the new table is whole, and a rerun succeeds."""

import os
import resource
import signal
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.fixtures.command import duckdb_rows
from tests.fixtures.projects import sources_yaml

OLD, NEW = list(range(10)), list(range(100_000))

# Signals the process the moment that a function is entered or has returned.
STOPPER = """
import importlib, os, sys
from kenpin.cli import main
signal, moment, place = int(sys.argv.pop(1)), sys.argv.pop(1), sys.argv.pop(1)
module, *owners, name = place.split(":")
owner = importlib.import_module(module)
for each in owners:
    owner = getattr(owner, each)
real = getattr(owner, name)
def stopping(*arguments, **keywords):
    result = real(*arguments, **keywords) if moment == "after" else None
    os.kill(os.getpid(), signal)
    return result
setattr(owner, name, stopping)
main()
"""
WRITING = ("after", "pyarrow.parquet:ParquetWriter:write_table")
BEFORE_SWAP = ("before", "kenpin.load.run:PendingLoad:commit")
SWAPPING = {
    "parquet": ("after", "pathlib:Path:replace"),
    "s3": ("after", "kenpin.load.destinations:publish_file"),
    "duckdb": ("after", "kenpin.load.destinations:TableDestination:publish"),
}


@dataclass
class Place:
    kind: str
    address: str
    folder: Path
    bucket: object

    def arguments(self, path="new.csv"):
        return ["run", path, "--to", self.address, "--mode", "append", "--incremental"]

    def start(self, *launcher, path="new.csv", **options):
        command = [sys.executable, *(launcher or ("-m", "kenpin")), *self.arguments(path)]
        return subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options
        )

    @property
    def ids(self):
        if self.kind == "duckdb":
            return [id for (id,) in duckdb_rows("select id from t order by id", "w.duckdb")]
        data = self.bucket.fs.cat(self.address) if self.bucket else Path(self.address).read_bytes()
        return sorted(pq.read_table(pa.BufferReader(data))["id"].to_pylist())

    def assert_a_rerun_mends_it(self, kenpin):
        assert kenpin(*self.arguments()).code == 0
        assert self.ids == NEW
        assert not list(self.folder.rglob(".kenpin-scratch-*"))
        if self.kind == "duckdb":
            tables = duckdb_rows("select table_name from duckdb_tables()", "w.duckdb")
            assert {name for (name,) in tables} <= {"t", "kenpin__receipts"}


@pytest.fixture(params=["parquet", "duckdb", "s3"])
def place(request, kenpin, tmp_path, monkeypatch):
    (tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    monkeypatch.setattr("tempfile.tempdir", None)
    for name, ids in (("old.csv", OLD), ("new.csv", NEW[len(OLD) :])):
        (tmp_path / name).write_text(
            "id,text\n" + "".join(f"{id},x{hash((id, 1))}\n" for id in ids)
        )
    bucket = request.getfixturevalue("bucket") if request.param == "s3" else None
    address = {"parquet": "out.parquet", "duckdb": "w.duckdb:t"}.get(request.param)
    place = Place(request.param, address or bucket.url("out.parquet"), tmp_path, bucket)
    assert kenpin(*place.arguments("old.csv")).code == 0
    return place


@pytest.mark.parametrize(
    ("stop", "moment"),
    [
        (signal.SIGKILL, WRITING),
        (signal.SIGKILL, BEFORE_SWAP),
        (signal.SIGKILL, None),
        (signal.SIGINT, WRITING),
    ],
    ids=["kill while writing", "kill before the swap", "kill after the swap", "ctrl-c"],
)
def test_a_stopped_load(place, kenpin, stop, moment):
    process = place.start("-c", STOPPER, str(stop.value), *(moment or SWAPPING[place.kind]))
    output, _ = process.communicate()

    assert process.returncode == (130 if stop == signal.SIGINT else -stop), output
    assert "Traceback" not in output
    assert place.ids == (OLD if moment else NEW)
    place.assert_a_rerun_mends_it(kenpin)


def test_a_full_disk(place, kenpin):
    def no_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (600_000, 600_000))

    process = place.start(preexec_fn=no_room)
    output, _ = process.communicate()

    assert process.returncode == 2, output
    assert "free space" in output
    assert place.ids == OLD
    place.assert_a_rerun_mends_it(kenpin)


def test_two_runs_at_once(place, kenpin):
    processes = [place.start(), place.start()]
    outputs = [process.communicate()[0] for process in processes]

    assert min(process.returncode for process in processes) == 0, outputs
    assert not any("unexpectedly" in output for output in outputs)
    assert place.ids == NEW
    place.assert_a_rerun_mends_it(kenpin)


@pytest.mark.parametrize("place", ["duckdb"], indirect=True)
def test_a_duckdb_file_that_another_process_holds(place, kenpin):
    with duckdb.connect("w.duckdb", config={"autoinstall_known_extensions": False}):
        process = place.start()
        output, _ = process.communicate()

    assert process.returncode == 2
    assert str(os.getpid()) in output
    assert place.ids == OLD
    place.assert_a_rerun_mends_it(kenpin)


@pytest.mark.parametrize("place", ["s3"], indirect=True)
@pytest.mark.parametrize("refused", ["upload_part", "get_object"])
def test_an_s3_error_in_mid_transfer(place, kenpin, monkeypatch, refused):
    from moto.s3.exceptions import AccessDeniedByLock
    from moto.s3.models import S3Backend

    rows = "".join(f"{id},x{os.urandom(70).hex()}\n" for id in NEW[len(OLD) :])
    place.bucket.fs.pipe(source := place.bucket.url("new.csv"), f"id,text\n{rows}".encode())
    real, calls = getattr(S3Backend, refused), []

    def fail_later(*arguments, **keywords):
        calls.append(arguments)
        if len(calls) > 1 and (refused == "upload_part" or arguments[2] == "new.csv"):
            raise AccessDeniedByLock
        return real(*arguments, **keywords)

    with monkeypatch.context() as patched:
        patched.setattr(S3Backend, refused, fail_later)
        for module in ("storage", "load.inputs"):
            patched.setattr(f"kenpin.{module}.PART_BYTES", 5 << 20)
        run = kenpin(*place.arguments(source))

    assert run.code == 2, run.output
    assert place.ids == OLD
    assert kenpin(*place.arguments(source)).code == 0
    assert place.ids == NEW


@pytest.mark.parametrize(
    "moment",
    [BEFORE_SWAP, ("after", "kenpin.pipeline.gate:Gate:after_model")],
    ids=["before the load's swap", "between models"],
)
def test_a_killed_build(shop, kenpin, moment):
    export = "{{ config(materialized='external', location='out.parquet') }} from {{ ref('t') }}"
    shop.write(
        {
            "models/sources.yml": sources_yaml(ids={"path": "ids.csv"}),
            "models/t.sql": "{{ config(materialized='table') }} from {{ source('raw', 'ids') }}",
            "models/export.sql": export,
            "ids.csv": "id\n1\n",
        }
    )
    assert kenpin("build", shop.flag).code == 0
    shop.write({"ids.csv": "id\n2\n3\n"})

    killed = subprocess.run(
        [sys.executable, "-c", STOPPER, "9", *moment, "build", shop.flag], capture_output=True
    )

    assert killed.returncode == -9, killed.stderr
    assert shop.rows("from t") == ([(1,)] if moment == BEFORE_SWAP else [(2,), (3,)])
    assert shop.rows("from export") == shop.rows("from 'out.parquet'") == [(1,)]
    assert kenpin("build", shop.flag).code == 0
    assert shop.rows("from export") == shop.rows("from 'out.parquet'") == [(2,), (3,)]
