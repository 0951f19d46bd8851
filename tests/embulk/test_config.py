"""Reading a config: YAML, Liquid, and what is refused."""

from pathlib import Path

import pytest

from kenpin.embulk import read_job
from kenpin.embulk.document import read_document, to_yaml
from kenpin.load.read import read_to_parquet
from tests.fixtures.embulk import write

GOOD = """\
in:
  type: file
  path_prefix: in/
  parser:
    type: csv
    columns: [{name: id, type: long}]
out: {type: stdout}
"""
BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 40))

REFUSED = [
    ("type: file", "type: fiel", ["`in.type`", "cannot be `fiel`", "`file`"]),
    ("type: csv", "type: cvs", ["`in.parser.type`", "`cvs`", "`csv`"]),
    ("type: stdout", "type: snowflake", ["`snowflake`", "bigquery"]),
    ("path_prefix", "path_prefx", ["`in.path_prefx`", "`path_prefix`"]),
    ("type: csv", "type: csv\n    skip_header_line: 1", ["header_line`", "`skip_header_lines`"]),
    ("type: long", "type: long, fromat: x", ["`in.parser.columns[0].fromat`", "`format`"]),
    ("type: long", "type: lnog", ["`lnog`", "`long`"]),
    ("out:", "filter: []\nout:", ["`filter`", "`filters`"]),
    ("out:", "filters: [{type: renmae}]\nout:", ["`filters[0].type`", "`rename`"]),
    ("out:", "filters: [{type: rename, rules: [{rule: trunc}]}]\nout:", ["`trunc`", "`truncate`"]),
    ("out:", "exec: {max_thread: 1}\nout:", ["`exec.max_thread`", "`max_threads`"]),
    ("  parser:", "  decoders: [{type: gzp}]\n  parser:", ["`gzp`", "`gzip`"]),
    ("type: csv", "type: csv\n    default_timezone: Tokio", ["default_timezone", "`Tokio`"]),
    ("type: csv", "type: csv\n    charset: MS933", ["charset", "`MS933`"]),
    ("type: csv", "type: csv\n    newline: CRFL", ["`CRFL`", "`CRLF`"]),
    ("type: csv", "type: auto\n    encodng: x", ["`encodng`", "`encoding`"]),
    ("type: long", "type: timestamp, format: 'java:yy-MM'", ["`yy`", "Ruby format"]),
    ("    columns: [{name: id, type: long}]\n", "", ["columns` is missing", "kenpin guess"]),
    ("out: {type: stdout}", "", ["`out` is missing", "--to"]),
    ("type: stdout", "type: file", ["`out.path_prefix` is missing"]),
    ("in/", "in/*.csv", ["no file matches", "never a glob"]),
    ("type: csv", "type: csv\n    type: json", ["line 6", "already set on line 5"]),
    ("type: csv", "type: %csv", ["line 5", "not valid YAML"]),
    (GOOD, "- a", ["must be a mapping"]),
    (GOOD, "", ["`in` is missing"]),
    (GOOD, "a: " + "[" * 5000 + "]" * 5000, ["nested more than 50"]),
    (GOOD, "a: &a [*a]", ["nested more than 50"]),
    (GOOD, BOMB, ["aliases expand"]),
]


@pytest.mark.parametrize(("old", "new", "mentions"), REFUSED, ids=[c[2][0] for c in REFUSED])
def test_refused(kenpin, old, new, mentions):
    write("in/a.csv", "1\n")
    write("config.yml", GOOD.replace(old, new))
    run = kenpin("run", "config.yml")
    assert run.code == 2
    assert [each for each in mentions if each not in run.stdout] == [], run.stdout


def test_a_key_without_effect_is_named(kenpin):
    write("in/a.csv", "1\n")
    write("config.yml", GOOD.replace("long", "long, format: x") + "exec: {max_threads: 8}\n")
    run = kenpin("run", "config.yml")
    assert (run.stdout, "no effect in kenpin: `id.format`, `max_threads`" in run.stderr) == (
        "1\n",
        True,
    )


def test_scalars_stay_as_typed(tmp_path):
    write(tmp_path / "a.yml", "a: [no, 007, 1.10, +09:00, 2015-01-27, 12, true, null, 'NULL']")
    document = {"a": ["no", "007", "1.10", "+09:00", "2015-01-27", 12, True, None, "NULL"]}
    assert read_document(tmp_path / "a.yml") == document
    write(tmp_path / "a.yml", to_yaml(document))
    assert read_document(tmp_path / "a.yml") == document


def test_liquid_has_env_and_includes(kenpin, monkeypatch):
    monkeypatch.setenv("FOLDER", "in")
    write("in/a.csv", "1\n")
    write("load/common/_out.yml.liquid", "out: {type: {{ env.OUT | default: 'stdout' }} }")
    template = GOOD.replace("in/", "{{ env.FOLDER }}/{% if env.DAY %}{{ env.DAY }}{% endif %}")
    write(
        "load/c.yml.liquid", template.replace("out: {type: stdout}", "{% include 'common/out' %}")
    )
    assert kenpin("run", "load/c.yml.liquid").stdout == "1\n"


@pytest.mark.parametrize(
    ("tag", "mentions"),
    [
        ("{{ env.UNSET_X }}", "env.UNSET_X"),
        ("{{ env.UNSET_X | upcase }}", "env.UNSET_X"),
        ("{{ 'a' | append: env.UNSET_X }}", "env.UNSET_X"),
        ("{% assign x = env.UNSET_X %}{{ x }}", "env.UNSET_X"),
        ("{% include 'gone' %}", "_gone.yml.liquid"),
        ("{% if %}", "Liquid"),
    ],
)
def test_liquid_refuses_what_it_cannot_fill_in(kenpin, tag, mentions):
    write("in/a.csv", "1\n")
    write("c.yml.liquid", GOOD.replace("in/", f"in/{tag}"))
    run = kenpin("run", "c.yml.liquid")
    assert (run.code, mentions in run.stdout, "line 3" in run.stdout) == (2, True, True), run.stdout


@pytest.mark.parametrize("line", ["password: 'hunter2", "pasword: hunter2", "password: [hunter2]"])
def test_a_faulty_config_shows_no_password(kenpin, line):
    write("c.yml", f"in:\n  type: mysql\n  host: h\n  user: u\n  database: d\n  table: t\n  {line}")
    run = kenpin("run", "c.yml")
    assert (run.code, "hunter2" in run.output) == (2, False)


def test_a_dbt_source_reads_from_its_project_and_needs_no_out(tmp_path):
    write(tmp_path / "in/a.csv", "2024\n")
    config = GOOD.replace("stdout", "snowflake").replace("long", "timestamp, format: '%Y'")
    write(tmp_path / "c.yml", config + "filters: [{type: rename, columns: {id: at}}]")
    job = read_job(tmp_path / "c.yml", "source", tmp_path)
    result = read_to_parquet(job, Path(tmp_path, "rows.parquet"))
    assert ([column.name for column in result.columns], result.rows_loaded) == (["at"], 1)
    assert "read as UTC" in job.notes[0]
