"""What a release stored still opens. The files here were written by one, and are never edited.

Receipts and history records are pinned beside their own tests.
"""

import json
import shutil
from pathlib import Path

import pytest

from kenpin.errors import KenpinError
from kenpin.pipeline.remote_folder import RemoteFolder
from tests.fixtures.embulk import columns, csv_input, write

VERSION_1 = Path(__file__).with_name("version_1")


def report_on(kenpin, text):
    write("dbt_project.yml", "name: shop\n")
    write("target/kenpin/last_run.json", text)
    return kenpin("report")


@pytest.mark.parametrize(
    ("command", "shown"),
    [
        ("build", ["data/sales.csv", "20 JPY", "2023-07-13", "TRY_CAST(amount AS INT)"]),
        ("test", ["amounts", "models/s.yml", ">11<", ">10<"]),
        ("diff", ["fixed", "select 1 as id, 3 as n", ">2<", ">3<"]),
    ],
)
def test_the_last_run_gives_its_report(kenpin, command, shown):
    run = report_on(kenpin, (VERSION_1 / f"last_{command}.json").read_text())

    assert run.code == 0, run.output
    page = Path("target/kenpin/report.html").read_text()
    assert [text for text in shown if text not in page] == []


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"format_version": 99}', "Upgrade kenpin"),
        ('{"format_version": 1}', "damaged"),
        ('{"format_version": "1"}', "damaged"),
        ("[]", "damaged"),
        ('{"format_ver', "damaged"),
    ],
)
def test_a_newer_or_damaged_document_is_named(kenpin, text, message):
    run = report_on(kenpin, text)

    assert run.code == 2
    assert message in run.stdout


def test_embulks_state_file_still_knows_its_files(embulk):
    write("in/s_1.csv", "7\n")
    write("in/s_2.csv", "1\n")
    shutil.copy(VERSION_1 / "embulk_state.yml", "diff.yml")

    run = embulk(csv_input(columns(id="long"), prefix="./in/s_"), flags=("-c", "diff.yml"))

    assert run.stdout == "7\n"


def test_a_swap_that_was_cut_is_finished_from_its_plan(bucket):
    plan = {"format": 1, "build": "0017", "put": ["a=1/data"], "remove": ["a=2/data"]}
    bucket.fs.pipe(bucket.url("out/_kenpin-upload/plan"), json.dumps(plan).encode())
    bucket.fs.pipe(bucket.url("out/_kenpin-upload/0017/a=1/data.part"), b"new")
    bucket.fs.pipe(bucket.url("out/a=2/data"), b"old")

    RemoteFolder(bucket.url("out"), {}).finish()

    assert list(bucket.fs.cat(bucket.url("out/a=*/data")).values()) == [b"new"]

    bucket.fs.pipe(bucket.url("out/_kenpin-upload/plan"), b'{"format": 2}')
    with pytest.raises(KenpinError, match="Upgrade kenpin"):
        RemoteFolder(bucket.url("out"), {}).finish()
