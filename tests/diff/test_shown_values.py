"""Samples that differ look different, and `samples: false` shows none."""

import pytest

from kenpin.report.differences import samples
from kenpin.results.diff import RowSample, TableDiff
from tests.diff.test_revisions import TABLE
from tests.fixtures.projects import by_model

LONG = "x" * 600
SECRET = "090-1234-5678"


@pytest.mark.parametrize(
    ("before", "after", "shown"),
    [
        ("a", "a ", ("a", '"a "')),
        ("a b", "a  b", ("a b", '"a  b"')),
        ("a", "a\u3000", ("a", r'"a\u3000"')),
        (None, "NULL", ("NULL", '"NULL"')),
        ('""', "", (r'"\"\""', '""')),
        ("が", "か\u3099", ("が", r'"\u304b\u3099"')),
        (f"{LONG}1", f"{LONG}2", ("...xxxxxxxxxx1", "...xxxxxxxxxx2")),
        (LONG, f"{LONG} ", ("...xxxxxxxxxx", '"...xxxxxxxxxx "')),
    ],
)
def test_before_and_after_look_different(before, after, shown):
    old, new = {"note": before}, {"note": after}
    paired = [RowSample("changed", {}, old, new)]
    unpaired = [RowSample("removed", before=old), RowSample("added", after=new)]

    for rows in (paired, unpaired):
        cells = [row.cells[0] for row in samples(TableDiff("t", "different", samples=rows), 500)]
        assert (cells[0].before, cells[-1].after) == shown


def test_columns_that_are_cut_are_counted_and_those_that_differ_are_kept():
    row = RowSample("added", after={f"c{n}": "1" for n in range(45)})

    (shown,) = samples(TableDiff("t", "different", columns=["c44"], samples=[row]), most=30)

    assert (shown.cells[0].column, len(shown.cells), shown.more) == ("c44", 30, 15)
    assert "and 15 more columns" in shown.values


def test_samples_false_keeps_values_out_of_every_output(kenpin, repository):
    hidden = "{{ config(meta={'kenpin': {'samples': false}}) }} "
    fetch = "{{ run_query('select phone from ' ~ ref('people'))[0][0] if execute }}"
    repository.commit(
        {
            "data/people.csv": f"id,phone\n1,{SECRET}\n",
            "models/people.sql": TABLE + hidden + "select * from 'data/people.csv'",
            "models/changed.sql": "select id, phone from {{ ref('people') }}",
            "models/failed.sql": TABLE + "select phone from {{ ref('people') }}",
            "models/failed_view.sql": "select phone from {{ ref('people') }}",
            "models/inlined.sql": f"select '{fetch}' as phone, 1 as n -- {{{{ ref('people') }}}}",
            "models/open.sql": "select 1 as id, 'plain' as word",
        }
    )
    repository.edit("models/changed.sql", "phone", "phone || ' ' as phone")
    repository.edit("models/inlined.sql", "1 as", "2 as").edit(
        "models/open.sql", "'plain'", "'text'"
    )
    for name in ("failed", "failed_view"):
        repository.edit(f"models/{name}.sql", "phone", "phone::int as phone")
    repository.write({"data/other.csv": "id,phone\n1,none\n"})

    files = [str(repository.root / "data" / name) for name in ("people.csv", "other.csv")]
    for flags in (files, ["--base=main"]):
        run = kenpin("diff", repository.flag, "--format=json", *flags)

        assert run.code == 1, run.output
        stored = b"".join(repository.files("target/kenpin").values()).decode()
        assert SECRET not in run.output + stored
    tables = run.json["tables"]
    assert [table["model"] for table in tables if table["samples"]] == ["open"]
    assert by_model(tables, "rows_changed")["changed"] == 1
    assert "2 as n" in by_model(tables, "sql_change")["inlined"]
