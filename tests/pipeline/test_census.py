"""The main job, on the census example."""

import csv
import io
import subprocess

import pyarrow.parquet as pq

from tests.fixtures.projects import DBT, by_model, checks_yaml, sources_yaml

DATA = "data/population.csv"
EXPORT = "out/municipality_population.parquet"


def expected_rows(census):
    """Read the file with nothing but the standard library."""
    _, *rows = csv.reader(io.StringIO((census.root / DATA).read_text("cp932")))
    return sorted(
        (code, *name.split(" "), *(int(value.replace(",", "")) for value in values))
        for name, code, *values in rows
    )


def parquet_rows(content):
    return [tuple(row.values()) for row in pq.read_table(io.BytesIO(content)).to_pylist()]


def edit(census, old, new):
    content = (census.root / DATA).read_bytes()
    assert content.count(old.encode("cp932")) == 1
    census.write({DATA: content.replace(old.encode("cp932"), new.encode("cp932"))})


def test_shift_jis_to_tested_parquet_and_what_a_fault_leaves(example, kenpin):
    census = example("census")
    first = kenpin("build", "--project-dir", "census")
    assert first.code == 0, first.output
    assert f"wrote {EXPORT} (15 rows)" in first.stdout
    assert "Running with dbt" in first.stderr
    assert "Running with dbt" not in first.stdout
    good = (census.root / EXPORT).read_bytes()
    assert parquet_rows(good) == expected_rows(census)
    assert parquet_rows(good)[0][:4] == ("01100", "北海道", "札幌市", 1_010_123)

    again = kenpin("build", census.flag, "--format", "json").json
    assert (again["status"], again["loads"][0]["status"]) == ("pass", "skipped")

    edit(census, '"47,010"', "47O10")
    typo = kenpin("build", census.flag)
    assert typo.code == 1
    assert 'population.csv, line 5, column 1970年: "47O10"' in typo.stdout
    assert "3 skipped" in typo.stdout
    assert (census.root / EXPORT).read_bytes() == good

    edit(census, "47O10", "47010")
    edit(census, "01203", "01202")
    doubled = kenpin("build", census.flag, "--format", "json")
    assert doubled.code == 1
    assert [test["name"] for test in doubled.json["tests"] if test["status"] == "fail"] == [
        "unique_municipality_population_municipality_code"
    ]
    assert by_model(doubled.json["models"])["prefecture_population"] == "skipped"
    assert (census.root / EXPORT).read_bytes() == good
    assert census.rows("from municipality_population") == parquet_rows(good)


def test_s3_to_s3(example, kenpin, bucket, monkeypatch):
    census = example("census")
    expected = expected_rows(census)
    bucket.fs.put_file(str(census.root / DATA), bucket.url(DATA))
    (census.root / DATA).unlink()
    monkeypatch.setenv("CENSUS_BUCKET", bucket.name)

    run = kenpin("build", census.flag, "--target", "s3")
    assert run.code == 0, run.output
    assert parquet_rows(bucket.fs.cat(bucket.url(EXPORT))) == expected
    assert len(bucket.fs.find(bucket.name)) == 2


def test_plain_dbt_reads_what_kenpin_loaded(example, kenpin):
    census = example("census")
    assert kenpin("load", census.flag).code == 0
    subprocess.run(
        [DBT, "run", "-s", "stg_population"], cwd=census.root, check=True, capture_output=True
    )
    assert census.rows("from stg_population order by 1") == expected_rows(census)


def test_the_real_census_file_needs_only_its_path(shop, kenpin, shared):
    shop.write(
        {
            "models/sources.yml": sources_yaml(
                c01={"path": str(shared / "files/estat_census_c01.csv")}
            ),
            "models/census.sql": "{{ config(materialized='external') }}"
            " from {{ source('raw', 'c01') }}",
            "models/tests.yml": checks_yaml(census={"都道府県コード": ["not_null"]}),
        }
    )
    run = kenpin("build", shop.flag)
    assert run.code == 0, run.output
    assert "980 rows read = 980 loaded" in run.stdout
    assert "2 footer lines" in run.stdout
    assert pq.read_metadata(shop.root / "census.parquet").num_rows == 980
