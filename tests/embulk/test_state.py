"""`run -c`: each file loads once."""

import os
from pathlib import Path

import pytest
import yaml

from kenpin.embulk.state import State, claim_state
from tests.fixtures.command import duckdb_rows
from tests.fixtures.embulk import columns, csv_input, write

SOURCE = csv_input(columns(id="long"), prefix="./in/s_")
DIFF = Path("diff.yml")
CSV = {"type": "csv", "header_line": False}
OUTPUTS = {
    "duckdb": (
        {"type": "duckdb", "path": "w.duckdb", "table": "t", "mode": "append"},
        ("from t order by 1", "w.duckdb"),
    ),
    "parquet": ({"type": "parquet", "path": "o.parquet"}, ("from 'o.parquet' order by 1",)),
    "file": (
        {"type": "file", "path_prefix": "out/", "file_ext": "csv", "formatter": CSV},
        ("from read_csv('out/*.csv', header = false) order by 1",),
    ),
}


@pytest.fixture
def run(embulk):
    return lambda out=None, source=SOURCE: embulk(source, out, flags=("-c", DIFF))


def test_the_state_file_is_embulks_with_a_version(run):
    write("in/s_2.csv", "2\n")
    write("in/other.csv", "9\n")
    write("in/s_1/deep.csv", "1\n")
    assert run().stdout == "1\n2\n"
    state = yaml.safe_load(DIFF.read_text())
    assert (state["in"], state["out"]) == ({"last_path": "./in/s_2.csv"}, {})
    assert state["kenpin"]["version"] == 1


def test_a_late_file_with_an_earlier_name_loads(run):
    write("in/s_5.csv", "5\n")
    run()
    write("in/s_3.csv", "3\n")
    assert [run().stdout, run().stdout] == ["3\n", ""]
    assert yaml.safe_load(DIFF.read_text())["in"]["last_path"] == "./in/s_5.csv"


def test_embulks_own_state_is_taken_over(run):
    for number in (1, 5, 7):
        write(f"in/s_{number}.csv", f"{number}\n")
    DIFF.write_text("in: {last_path: in/s_5.csv}\nout: {}\n")
    first = run()
    assert (first.stdout, "Taken as loaded" in first.stderr) == ("7\n", True)
    write("in/s_3.csv", "3\n")
    assert run().stdout == "3\n"


def test_last_path_can_be_moved_back_by_hand(run):
    write("in/s_1.csv", "1\n")
    write("in/s_2.csv", "2\n")
    run()
    DIFF.write_text(DIFF.read_text().replace("s_2.csv", "s_1.csv", 1))
    assert [run().stdout, run().stdout] == ["2\n", ""]


@pytest.mark.parametrize(("out", "query"), OUTPUTS.values(), ids=OUTPUTS)
def test_a_rerun_after_a_crash_loads_nothing_twice(run, monkeypatch, out, query):
    def crash(state):
        raise KeyboardInterrupt

    for number in (1, 2):
        write(f"in/s_{number}.csv", f"{number}\n")
        with monkeypatch.context() as patch:
            patch.setattr(State, "save", crash)
            assert run(out).code == 130
        write(f"in/s_{number}0.csv", f"{number}0\n")
        assert [run(out).code, run(out).code] == [0, 0]
    assert duckdb_rows(*query) == [(1,), (2,), (10,), (20,)]


def test_a_moved_folder_keeps_its_history(run, tmp_path_factory, monkeypatch):
    out, query = OUTPUTS["file"]
    write("in/s_1.csv", "1\n")
    run(out)
    monkeypatch.chdir(Path.cwd().rename(tmp_path_factory.mktemp("moved") / "here"))
    write("in/s_2.csv", "2\n")
    run(out)
    assert duckdb_rows(*query) == [(1,), (2,)]


@pytest.mark.parametrize(("out", "query"), OUTPUTS.values(), ids=OUTPUTS)
def test_a_moved_file_is_skipped_and_a_copy_stops(run, out, query):
    write("in/s_1.csv", "1\n")
    run(out)
    write("in/s_done/s_1.csv", "1\n")
    assert "same bytes" in run(out).stdout
    Path("in/s_1.csv").unlink()
    assert [run(out).code, run(out).code, duckdb_rows(*query)] == [0, 0, [(1,)]]


def test_a_late_file_does_not_overwrite_a_later_ones_rows(run):
    out = OUTPUTS["duckdb"][0] | {"mode": "merge", "merge_keys": ["id"]}
    source = csv_input(columns(id="long", day="long"))
    for day, text in ((5, "1,5\n"), (3, "1,3\n2,3\n")):
        write(f"in/{day}.csv", text)
        assert run(out, source).code == 0
    assert duckdb_rows(*OUTPUTS["duckdb"][1]) == [(1, 5), (2, 3)]


def test_rows_that_embulk_loaded_need_its_state_or_a_setting(run):
    out, query = OUTPUTS["duckdb"]
    duckdb_rows("create table t as select 1::bigint as id", "w.duckdb")
    write("in/s_1.csv", "1\n")
    write("in/s_2.csv", "2\n")
    assert "unknown_rows" in run(out).stdout
    DIFF.write_text("in: {last_path: in/s_1.csv}\n")
    assert (run(out).code, duckdb_rows(*query)) == (0, [(1,), (2,)])


def test_by_file_takes_a_correction_and_the_cap_on_rejects_does_not_apply(run):
    out = OUTPUTS["duckdb"][0] | {"mode": "by_file"}
    source = csv_input(columns(id="long"), stop_on_invalid_record=False)
    for text in ("1\n2\n", "1\nx\nx\nx\n3\n"):
        write("in/s_1.csv", text)
        assert run(out, source).code == 0
    assert duckdb_rows("select id, _kenpin_line from t order by 1", "w.duckdb") == [(1, 1), (3, 5)]


def test_a_failed_run_leaves_the_state(run):
    write("in/s_1.csv", "1\n")
    run()
    before = DIFF.read_text()
    write("in/s_2.csv", "x\n")
    assert (run().code, DIFF.read_text()) == (1, before)


def test_a_changed_file_fails_and_a_touched_one_does_not(run):
    write("in/s_1.csv", "1\n")
    run()
    os.utime("in/s_1.csv", (0, 0))
    assert (run().code, run().stdout) == (0, "")
    write("in/s_1.csv", "2\n")
    changed = run()
    assert (changed.code, "has changed" in changed.stdout) == (1, True)


def test_a_merge_takes_a_changed_file_again(run):
    out = OUTPUTS["duckdb"][0] | {"mode": "merge", "merge_keys": ["id"]}
    write("in/s_1.csv", "1\n")
    run(out)
    write("in/s_1.csv", "1\n2\n")
    run(out)
    assert duckdb_rows(*OUTPUTS["duckdb"][1]) == [(1,), (2,)]


@pytest.mark.parametrize("place", [{"path_prefix": "in/s_"}, {"path": "in/*.csv"}])
def test_no_file_is_a_fault_only_before_the_first_load(run, place):
    source = {"type": "file", "parser": SOURCE["parser"], **place}
    assert run(source=source).code == 2
    write("in/s_1.csv", "1\n")
    run(source=source)
    Path("in/s_1.csv").unlink()
    assert run(source=source).code == 0


def test_another_spelling_of_the_prefix_loads_nothing_again(run):
    write("in/s_1.csv", "1\n")
    run()
    assert run(source=SOURCE | {"path_prefix": str(Path.cwd() / "in")}).stdout == ""


@pytest.mark.parametrize(
    ("text", "mention"),
    [
        ("kenpin: {version: 2, new: 1}", "Upgrade kenpin"),
        ("kenpin: {version: 1, files: 3}", "`files`"),
        ("in: {type: file}", "not a state file"),
        ("in: {last_pth: x}", "`last_path`"),
    ],
)
def test_a_state_file_that_cannot_be_used_is_left_alone(run, text, mention):
    write("in/s_1.csv", "1\n")
    DIFF.write_text(text)
    refused = run()
    assert (refused.code, mention in refused.stdout, DIFF.read_text()) == (2, True, text)


def test_two_runs_cannot_share_a_state_file(run):
    write("in/s_1.csv", "1\n")
    with claim_state(DIFF):
        assert "another run" in run().stdout


def test_links_to_folders_and_hidden_files(embulk):
    write("in/a.csv", "1\n")
    write("in/.a.csv.partial", "9\n")
    write("elsewhere/b.csv", "2\n")
    Path("in/link").symlink_to("../elsewhere")
    Path("elsewhere/loop").symlink_to("../in")
    source = csv_input(columns(id="long"))
    plain = embulk(source)
    assert (plain.stdout, "in/.a.csv.partial, in/link" in plain.stderr) == ("1\n", True)
    assert embulk(source | {"follow_symlinks": True}).stdout == "1\n2\n"
