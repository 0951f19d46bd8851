import pytest
import yaml

from tests.fixtures.command import duckdb_rows

AWKWARD = 'id,"a ""b""",{{ boom }},select,人口（男）,人口(女),\n1,x,1,a,5,-,\n2,x,,b,6,7,\n'


def test_a_new_project_builds_at_once_whatever_the_names(kenpin, tmp_path):
    (tmp_path / "売上 {{ 1 }}.csv").write_bytes(AWKWARD.encode("cp932"))
    for day in (1, 2):
        (tmp_path / f"2023-{day}.csv").write_text(f"day,qty\n2023-07-0{day},5\n")

    made = kenpin("init", "2 shops", "売上 {{ 1 }}.csv", "2023-*.csv")
    built = kenpin("build", "--project-dir", "2 shops", "--format", "json")

    assert (made.code, built.code) == (0, 0), made.output + built.output
    assert [load["rows_loaded"] for load in built.json["loads"]] == [2, 2]
    names = {test["name"] for test in built.json["tests"]}
    assert {"unique_stg_売上_1_id", "not_null_stg_売上_1_人口_男", "unique_stg_2023_day"} <= names
    assert not any("boom" in name for name in names)
    assert duckdb_rows('select boom, 人口_女 from "stg_売上_1"', "2 shops/warehouse.duckdb") == [
        (1, "-"),
        (None, "7"),
    ]
    described = (tmp_path / "2 shops/models/staging/stg_売上_1.yml").read_text()
    (source,) = yaml.safe_load(described.replace("# null_markers", "null_markers"))["sources"]
    assert source["tables"][0]["config"]["meta"]["kenpin"]["null_markers"] == ["-"]


def test_an_existing_project_gains_sources_and_loses_nothing(kenpin, tmp_path):
    for name in ("a.csv", "a.tsv"):
        (tmp_path / name).write_text("id\n1\n")
    kenpin("init", "shop", "a.csv")
    (tmp_path / "shop/models/staging/stg_a.sql").write_text("select 'edited'")
    before = {file: file.read_bytes() for file in (tmp_path / "shop").rglob("*") if file.is_file()}

    run = kenpin("init", "shop", "a.csv", "a.tsv", "--format", "json")

    assert run.json["written"] == [f"shop/models/staging/stg_a_2.{kind}" for kind in ("sql", "yml")]
    assert "a.csv is a source already." in run.json["notes"]
    assert all(file.read_bytes() == content for file, content in before.items())


def test_one_bad_file_writes_no_project(kenpin, tmp_path):
    (tmp_path / "good.csv").write_text("id\n1\n")
    (tmp_path / "bad.csv").write_text("id,name\n1,a\n2,b,c\n3,d\n")

    run = kenpin("init", "shop", "good.csv", "bad.csv")

    assert (run.code, (tmp_path / "shop").exists()) == (1, False)
    assert "bad.csv, line 3" in run.stdout


def test_every_public_file_builds_with_no_edit(kenpin, shared):
    files = [*(shared / "files").glob("*.csv"), *(shared / "files").glob("*.xlsx")]

    made = kenpin("init", "all", *files)
    built = kenpin(
        "build", "--project-dir", "all", "--exclude", "test_name:not_null", "--format", "json"
    )

    assert (made.code, built.code) == (0, 0), made.output + built.output
    assert len(built.json["loads"]) == len(built.json["models"]) == len(files)


def test_a_projects_broken_yaml_is_named_or_passed_over(kenpin, tmp_path):
    (tmp_path / "a.csv").write_text("id\n1\n")
    (tmp_path / "shop/models").mkdir(parents=True)
    (tmp_path / "shop/models/old.yml").write_text("a: [\n")
    broken = kenpin("init", "shop", "a.csv")
    assert broken.code == 2
    assert "old.yml, line 2: this is not valid YAML" in broken.stdout

    (tmp_path / "shop/models/old.yml").write_text("sources: [oops, {tables: [{config: 1}]}]")
    assert kenpin("init", "shop", "a.csv").code == 0


@pytest.mark.parametrize(
    ("other", "encoding"), [("id,店舗\n2,渋谷店\n".encode(), None), (b"id\n2\n", "cp932")]
)
def test_a_source_gets_provenance_and_the_encoding_of_its_files(kenpin, tmp_path, other, encoding):
    (tmp_path / "in1.csv").write_bytes("id,店舗\n1,新宿店\n".encode("cp932"))
    (tmp_path / "in2.csv").write_bytes(other)

    run = kenpin("init", "shop", "in*.csv", "--set", "allow_missing_fields=true")

    (source,) = yaml.safe_load((tmp_path / "shop/models/staging/stg_in.yml").read_text())["sources"]
    declared = source["tables"][0]["config"]["meta"]["kenpin"]
    assert (declared.get("encoding"), declared["provenance"]) == (encoding, True)
    assert ("differ in encoding" in run.stdout) == (encoding is None)
    assert "_kenpin" not in (tmp_path / "shop/models/staging/stg_in.sql").read_text()
