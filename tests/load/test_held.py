"""A load that is staged and not published: what it would give, and what becomes of its files."""

import re
from dataclasses import replace
from pathlib import Path

import pytest

from kenpin.errors import DataError
from kenpin.load.destinations import TableDestination
from kenpin.load.job import LoadJob
from kenpin.load.run import prepare_load, run_load
from kenpin.load.spec import LoadSpec
from tests.fixtures.embulk import write

REUSED = {"mode": "by_file", "reused_name": True}


class Nights:
    def __init__(self, engine, folder):
        self.engine, self.folder = engine, folder
        self.table = TableDestination(engine.warehouse, engine.relation("t"))

    def using(self, path="in", **settings):
        spec = LoadSpec(path=path, **settings)
        self.job = LoadJob("raw.t", spec, self.folder, target="prod", skip_unchanged=True)
        return self

    def stage(self, files, **changes):
        for name, text in files.items():
            write(self.folder / "in" / name, text)
        return prepare_load(replace(self.job, **changes), self.table)

    def publish(self, files, **changes):
        self.stage(files, **changes).commit(self.table)
        return [row[:2] for row in self.engine.rows("t")]

    def held_files(self):
        return list(self.folder.glob(".kenpin/held/*/*"))


@pytest.fixture
def nights(duckdb_engine, tmp_path):
    return Nights(duckdb_engine, tmp_path)


@pytest.mark.parametrize(
    ("settings", "path"),
    [(REUSED, "in"), ({**REUSED, "mode": "append"}, "in"), ({"mode": "merge", "key": "k"}, "in/S")],
)
def test_a_held_day_survives_the_next_days_file(nights, settings, path):
    nights.using(path, **settings).publish({"S": "k,n\na,1\n"})
    held = nights.stage({"S": "k,n\nb,2\n"})
    held.hold()
    nights.stage({"S": "k,n\nc,3\n"}).hold()

    assert "--remove FILE`: in/S@" in held.result.notes[-1]
    assert len(nights.engine.rows("t")) == 1
    assert nights.publish({"S": "k,n\nd,4\n"}) == [("a", 1), ("b", 2), ("c", 3), ("d", 4)]
    assert (nights.held_files(), nights.stage({}).result.status) == ([], "skipped")


def test_days_that_were_published_together_can_be_taken_out_apart(nights):
    nights.using(**REUSED).stage({"S": "k,n\na,1\n"}).hold()
    nights.publish({"S": "k,n\nb,2\n"})

    loaded_at = nights.engine.rows("t")[0][-1].isoformat()

    assert nights.publish({}, remove=[f"in/S@{loaded_at}"]) == [("b", 2)]


def test_a_correction_replaces_its_held_version_and_a_gone_file_still_counts(nights, tmp_path):
    nights.using(mode="append").stage({"1": "k,n\na,-1\n", "2": "k,n\nb,2\n"}).hold()
    (tmp_path / "in/2").unlink()

    assert nights.publish({"1": "k,n\na,1\n"}) == [("a", 1), ("b", 2)]


def test_a_held_file_that_was_moved_and_changed_is_not_loaded_twice(nights, tmp_path):
    nights.using(mode="append").stage({"1": "k,n\na,-1\n"}).hold()
    (tmp_path / "in/1").unlink()

    with pytest.raises(DataError, match="moved and changed") as raised:
        nights.stage({"fixed/1": "k,n\na,1\n"})

    label = re.search(r"--remove (\S+)\.", raised.value.fix)[1]
    assert nights.publish({}, remove=[label]) == [("a", 1)]


@pytest.mark.parametrize("next_file", [{}, {"S": "k,n\nc,3\n"}])
def test_a_held_file_can_be_taken_out(nights, next_file):
    nights.using(**REUSED).publish({"S": "k,n\na,1\n"})
    nights.stage({"S": "k,n\nb,-2\n"}).hold()

    nights.publish(next_file, remove=["in/S"])

    assert nights.publish({"S": "k,n\nc,3\n"} if next_file else {}) == [
        ("a", 1),
        *[("c", 3)] * len(next_file),
    ]
    assert nights.held_files() == []


def test_a_run_that_is_killed_after_its_commit_loads_nothing_twice(nights, monkeypatch):
    nights.using(**REUSED).stage({"S": "k,n\na,1\n"}).keep_files()
    with monkeypatch.context() as patch:
        patch.setattr(Path, "unlink", lambda *_, **__: None)
        nights.publish({"S": "k,n\nb,2\n"})

    assert nights.publish({"S": "k,n\nc,3\n"}) == [("a", 1), ("b", 2), ("c", 3)]


def test_another_target_leaves_the_held_files_alone(nights):
    nights.using(**REUSED).stage({"S": "k,n\na,1\n"}).hold()

    assert nights.publish({"S": "k,n\nb,2\n"}, target="dev") == [("b", 2)]
    assert len(nights.held_files()) == 2


@pytest.mark.engines("duckdb", "postgres", "bigquery", "spark")
@pytest.mark.parametrize("mode", ["replace", "by_file", "merge"])
def test_the_preview_is_what_the_commit_gives(engine, tmp_path, mode):
    nights = Nights(engine, tmp_path).using(mode=mode, key=["k", "j"])
    write(tmp_path / "in/0", "k,j,n,old\nz,1,0,x\n")
    write(tmp_path / "in/1", "k,j,n,old\na,1,1,x\nb',1,2,y\n")
    run_load(nights.job, nights.table)
    files = {"1": "k,j,n,new\na,1,1,p\nc,1,2.5,q\n"}

    pending = nights.stage(files, accept_schema_change=True)
    preview = engine.warehouse.query(pending.preview_sql(nights.table)).sort_by("k")
    pending.commit(nights.table)

    table = engine.warehouse.query(pending.preview_sql(nights.table)).sort_by("k")
    assert preview["k"].to_pylist() == ["a", "c", "z"]
    assert preview.to_pylist() == table.to_pylist()
