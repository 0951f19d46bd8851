"""What earlier releases loaded carries on. Each wrote its folder here, from the files in in/."""

import gzip
import shutil
from pathlib import Path

import pytest

from tests.fixtures.inbox import Inbox

LOADED = [("a", 1), ("a", 3), ("b", 3)]


@pytest.fixture(params=["0.1.0", "0.2.0", "0.3.0"])
def released(request, kenpin, tmp_path):
    shutil.copytree(
        Path(__file__).with_name(f"loads_{request.param}"), tmp_path, dirs_exist_ok=True
    )
    (tmp_path / "db.duckdb").write_bytes(gzip.decompress((tmp_path / "db.duckdb.gz").read_bytes()))
    return lambda destination: Inbox(kenpin, tmp_path, str(tmp_path / destination))


@pytest.mark.parametrize("mode", ["append --incremental", "by_file"])
@pytest.mark.parametrize("destination", ["db.duckdb:t", "append.parquet"])
def test_an_append_loads_nothing_twice(released, destination, mode):
    inbox = released(destination).using(f"**/*.csv --mode {mode}")

    inbox.move("in/1.csv", "in/done/1.csv").loads(cwd="in")
    assert inbox.rows() == LOADED
    inbox.loads({"in/4.csv": "k,n\nc,4\n"})
    assert inbox.rows() == [*LOADED, ("c", 4)]
    inbox.stops({"in/3.csv": "k,n\na,3\nb,4\n"}, "in/3.csv", "has changed")


def test_a_merge_knows_which_files_are_later(released):
    inbox = released("merge.parquet").using("in --mode merge --key k --incremental")

    inbox.loads({"in/2.csv": "k,n\na,2\nc,2\n"})

    assert inbox.rows() == [("a", 3), ("b", 3), ("c", 2)]


def test_an_embulk_config_goes_on_from_its_state(released, kenpin):
    inbox = released("embulk.parquet").put({"in/2.csv": "k,n\nc,2\n"})

    assert [kenpin("run", "config.yml", "-c", "diff.yml").code for _ in range(2)] == [0, 0]
    assert inbox.rows() == [*LOADED, ("c", 2)]
