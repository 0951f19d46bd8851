"""Real public files, and small files made after public bug reports."""

import json

import pyarrow.parquet as pq
import pytest

from tests.fixtures.command import REPOSITORY, duckdb_rows


def listed(path, key, within=None):
    file = REPOSITORY.parent / "shared" / path
    if not file.exists():
        return [pytest.param(None, id="absent")]
    items = json.loads(file.read_text(encoding="utf-8"))
    return [pytest.param(item, id=item[key]) for item in (items[within] if within else items)]


@pytest.mark.parametrize("entry", listed("files/manifest.json", "file"))
def test_a_real_file_loads_with_no_config(shared, kenpin, entry):
    run = kenpin("run", shared / "files" / entry["file"], "--to", "out.parquet", "--format", "json")

    assert run.code == 0, run.output
    table = pq.read_table("out.parquet")
    assert (table.num_rows, table.num_columns) == (entry["rows"], entry["width"])
    assert run.json["loads"][0]["rows_read"] == entry["rows"]
    if entry["header"]:
        assert table.column_names == [name or f"c{i}" for i, name in enumerate(entry["header"])]
    for row, column, text in entry["cells"]:
        assert table[column][row].as_py() == text


@pytest.mark.parametrize("case", listed("cases/load.json", "id", within="cases"))
def test_a_reported_fault_does_not_happen(shared, kenpin, tmp_path, case):
    text, rows, repeats = case["text"], case.get("rows"), case.get("repeat_first_row")
    if repeats:
        header, first, *rest = text.splitlines(keepends=True)
        text, rows = header + first * repeats + "".join(rest), rows[:1] * repeats + rows[1:]
    (tmp_path / "in.csv").write_bytes(text.encode(case["encoding"]))

    run = kenpin("run", "in.csv", "--to", "out.parquet")

    if "error_mentions" in case:
        assert run.code == 1
        assert all(words in run.stdout for words in case["error_mentions"])
        assert not (tmp_path / "out.parquet").exists()
    else:
        assert pq.read_schema("out.parquet").names == case["columns"]
        assert duckdb_rows("select columns(*)::varchar from 'out.parquet'") == list(
            map(tuple, rows)
        )


@pytest.mark.parametrize("case", listed("cases/business.json", "id", within="cases"))
def test_a_business_file_gives_its_rows(shared, kenpin, tmp_path, case):
    path = shared / "cases" / case["path"] if "path" in case else tmp_path / "in.csv"
    if "text" in case:
        path.write_bytes(case["text"].encode(case["encoding"]))
    command = ["run", path, "--to", "out.parquet", *case.get("run", [])]

    run = kenpin(*command)

    if run.code and "or_asks" in case:
        setting = case["or_asks"]
        answer = {"encoding": case["encoding"], "quote": '""'}[setting]
        assert f"`{setting}: {answer}`" in run.stdout
        run = kenpin(*command, "--set", f"{setting}={answer}")
    assert run.code == 0, run.output
    names = pq.read_schema("out.parquet").names
    assert names == case.get("columns", names)
    rows = duckdb_rows("select columns(*)::varchar from 'out.parquet'")
    assert rows == list(map(tuple, case["rows"]))
