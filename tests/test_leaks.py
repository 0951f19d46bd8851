"""No secret, and no value of a `samples: false` project, reaches an output or a file of kenpin's.

Each secret is `canary` and the name of its place, so that a failure says which one got out.
"""

import re
import socket
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

import pyarrow.parquet as pq
import pytest
import pyzipper
import yaml

from kenpin import redact
from tests.fixtures.projects import OFFLINE, DbtFolder, sources_yaml
from tests.servers.servers import PASSWORD

SECRET = "canary"
VALUE = "private"
PLANTED = re.compile(rf".{{0,90}}(?:{SECRET}_|{VALUE}_).{{0,50}}", re.IGNORECASE)
ONLY_SECRETS = re.compile(rf".{{0,90}}{SECRET}_.{{0,50}}", re.IGNORECASE)
# dbt's record of the project, which holds each source's settings as they were written.
DBTS_OWN = ("manifest.json", "partial_parse.msgpack", "graph.gpickle")
ROWS = "id,note\n1,a\n"
PARSER = {
    "type": "csv",
    "skip_header_lines": 1,
    "columns": [{"name": "id", "type": "long"}, {"name": "note", "type": "string"}],
}


class Watched:
    """Runs commands, and searches what each prints and every file that it writes."""

    def __init__(self, kenpin, root):
        self._kenpin, self._root = kenpin, root
        self.faults = []

    def __call__(self, code, *arguments):
        # A new process knows no secret of the last command's.
        redact._secrets.clear()
        before = self._stamps()
        run = self._kenpin(*arguments)
        command = " ".join(map(str, arguments))
        if run.code != code:
            self.faults.append(f"{command}\n  exit {run.code}: {run.output[-1500:]}")
        found = {"the output": PLANTED.findall(run.output)}
        for file, _ in self._stamps() - before:
            found[file.relative_to(self._root)] = _planted_in(file)
        self.faults += [
            f"{command}\n  {place}: {hits[:3]}" for place, hits in found.items() if hits
        ]
        return run

    def _stamps(self):
        return {(file, file.stat().st_mtime_ns) for file in self._root.rglob("*") if file.is_file()}

    def assert_clean(self):
        if self.faults:
            pytest.fail("\n".join(self.faults), pytrace=False)


def _planted_in(file):
    text = file.read_bytes().decode(errors="replace")
    if file.name in DBTS_OWN:
        return []
    # dbt's log is where the docs send a user for an engine's own words.
    is_data = file.suffix in (".duckdb", ".parquet") or "rejects" in str(file.parts[-3:])
    found = (ONLY_SECRETS if is_data or file.name == "dbt.log" else PLANTED).findall(text)
    if file.suffix == ".parquet":
        found += PLANTED.findall(str(pq.read_schema(file).metadata))
    return found


@pytest.fixture
def watched(kenpin, tmp_path, monkeypatch):
    monkeypatch.setattr(redact, "_secrets", set())
    return Watched(kenpin, tmp_path)


@pytest.fixture
def web(tmp_path):
    """The host and port of a server of `tmp_path`."""

    class Quiet(SimpleHTTPRequestHandler):
        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Quiet, directory=tmp_path)) as server:
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture
def down():
    """A host and port that refuse every connection."""
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{unused.getsockname()[1]}"


def test_the_search_finds_what_is_planted(watched):
    Path("a.csv").write_text(f"id,note\n1,{SECRET}_data\n")

    watched(0, "preview", "a.csv")
    watched(0, "run", "a.csv", "--to", "b.csv")

    assert [fault.split("\n  ")[1].split(":")[0] for fault in watched.faults] == [
        "the output",
        "b.csv",
    ]


def test_secrets_in_a_files_address(watched, web, down, monkeypatch):
    Path("a.csv").write_text(ROWS)
    Path("bad.csv").write_text("id,note\n1,a\nx,b\n")
    with pyzipper.AESZipFile("a.zip", "w", encryption=pyzipper.WZ_AES) as archive:
        archive.setpassword(b"canary_zip")
        archive.writestr("a.csv", ROWS)

    for user in ("canary_token@", "ann:canary_password@"):
        for code, place in ((0, f"{web}/a.csv"), (2, f"{web}/none.csv"), (2, f"{down}/a.csv")):
            url = f"http://{user}{place}?anything=canary_query&x=a%2Fcanary_escaped"
            watched(code, "run", url, "--to", "a.parquet")
            watched(code, "run", url, "--to", "a.duckdb:t", "--mode=replace", "--format=json")
            watched(code, "guess", url)
            watched(code, "preview", url)
            watched(code, "diff", url, "a.csv")
    bad = f"http://canary_token@{web}/bad.csv?code=canary_query"
    watched(1, "run", bad, "--to", "b.parquet", "--column", "id=long")
    watched(0, "run", bad, "--to", "b.parquet", "--column", "id=long", "--allow-rejects")
    watched(1, "diff", bad, "a.csv", "--format=markdown")
    watched(2, "run", "a.csv", "--to", bad)
    watched(2, "run", f"htp://canary_token@{web}/a.csv?code=canary_query", "--to", "b.parquet")
    watched(2, "run", f"http:/canary_token@{web}/a.csv?code=canary_query", "--to", "b.parquet")
    watched(2, "run", "a.csv", bad)
    watched(2, "init", "new", bad)
    for code, password in ((2, "canary_wrong"), (0, "canary_zip")):
        monkeypatch.setenv("KENPIN_ZIP_PASSWORD", password)
        watched(code, "run", "a.zip", "--to", "z.parquet")
        watched(code, "guess", "a.zip")
        watched(code, "init", "new", "a.zip")

    watched.assert_clean()


def test_secrets_in_a_databases_address(watched, down):
    Path("a.csv").write_text(ROWS)
    login = f"ann:canary_password@{down}/sales"

    for url in (
        f"postgresql://{login}?table=t",
        f"postgresql://{down}/sales?table=t&password=canary_query",
        f"postgresql://{down}/sales?table=t&pasword=canary_query",
        f"postgresql://{login}",
        f"postgresql://{login}?tabel=t",
        f"postgresql+psycopg2://{login}?table=t",
        f"postgress://{login}?table=t",
        f"postgresql:/{login}?table=t",
        f"postgresql:{login}?table=t",
        f"postgresql//{login}?table=t",
        f"jdbc:postgresql://{down}/sales?user=ann@shop&password=canary_query",
        f"{login}?table=t",
        f"mysql://{login}?table=t",
        f"mysql://ann:canary_a/b#canary_c@{down}/sales?table=t",
        f"mysql://{down}/sales?table=t&ssl=enable?password=canary_query",
    ):
        watched(2, "run", "a.csv", "--to", url)
        watched(2, "diff", "a.csv", url, "--format=json")
        watched(2, "run", url, "--to", "a.parquet")

    watched.assert_clean()


def test_a_databases_password_that_works(watched, postgres):
    Path("a.csv").write_text(ROWS)

    runs = [
        watched(0, "run", "a.csv", "--to", postgres.url("t"), "--format=json"),
        watched(2, "run", "a.csv", "--to", postgres.url("t")),
        watched(0, "diff", "a.csv", postgres.url("t")),
        watched(2, "diff", "a.csv", postgres.url("none")),
    ]

    # The start of the password, which a URL spells the same way.
    start = re.split(r"\W", PASSWORD)[0]
    assert start in postgres.url("t")
    assert start not in "".join(run.output for run in runs)
    watched.assert_clean()


def test_secrets_in_an_embulk_config(watched, bucket, down, monkeypatch, tmp_path):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "canary_aws")
    monkeypatch.setenv("AWS_SESSION_TOKEN", "canary_session")
    bucket.fs.pipe(bucket.url("a.csv"), ROWS.encode())
    s3 = {"type": "s3", "bucket": bucket.name, "endpoint": bucket.endpoint, "path_prefix": "a"}
    s3 |= {"access_key_id": "id", "secret_access_key": "canary_s3", "parser": PARSER}
    host, port = down.split(":")
    database = {"host": host, "port": int(port), "user": "ann", "database": "sales", "table": "t"}
    database |= {"password": "canary_password"}
    jdbc = f"jdbc:postgresql://{down}/sales?password=canary_query"

    def config(source, out=None):
        return yaml.safe_dump({"in": source, "out": out or {"type": "stdout"}})

    for code, text in (
        (0, config(s3)),
        (2, config(s3 | {"bucket": "none"})),
        (2, config(s3 | {"secret_access_key": ["canary_list"]})),
        (2, config(s3 | {"secret_acess_key": "canary_mistyped"})),
        (2, config({"type": "postgresql", **database})),
        (2, config({"type": "mysql", **database, "options": {"password": "canary_option"}})),
        (2, config({"type": "postgresql", **database, "url": jdbc})),
        (2, "in:\n  type: mysql\n  password: canary_yaml: x\n"),
        (2, 'in:\n  type: mysql\n  password: "canary_yaml\n'),
        (2, "in:\n  type: mysql\n  password: *canary_alias\n"),
        (2, "in:\n  type: mysql\n  password: !canary_tag\n"),
        (2, "in:\n  type: mysql\n  password:canary_yaml\n"),
        (2, "in: {type: mysql, password:canary_yaml}\nout: {type: stdout}\n"),
    ):
        DbtFolder(tmp_path).write({"config.yml": text})
        watched(code, "preview", "config.yml")
        watched(code, "run", "config.yml", "-c", "state.yml", "--format=json")
    out = {"type": "mysql", "mode": "insert", **database}
    DbtFolder(tmp_path).write({"config.yml": config(s3, out)})
    watched(0, "guess", "config.yml")
    watched(2, "run", "config.yml")
    watched(0, "run", bucket.url("a.csv"), "--to", bucket.url("a.parquet"))
    with_keys = f"s3://id:canary_s3/canary_rest@{bucket.name}/a"
    watched(2, "run", f"{with_keys}.csv", "--to", "a.parquet")
    watched(2, "run", bucket.url("a.csv"), "--to", f"{with_keys}.parquet")
    watched(2, "diff", f"{with_keys}.parquet", bucket.url("a.parquet"))

    assert not PLANTED.findall(bucket.fs.cat(bucket.url("a.parquet")).decode(errors="replace"))
    watched.assert_clean()


PEOPLE = "id,name,age\n1,private_ann,30\n2,private_bob,private_age\n3,private_bob,41\n"
TABLE = "{{ config(materialized='table') }} "
FROM_PEOPLE = " from {{ source('raw', 'people') }}"


def test_secrets_and_values_in_a_project(watched, repository, web, webhook, bucket, monkeypatch):
    address = f"http://canary_token@{web}/shop/data/people.csv?anything=canary_query"
    monkeypatch.setenv("DBT_ENV_SECRET_KEY", "canary_variable")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "canary_aws")
    monkeypatch.setenv("KENPIN_WEBHOOK_URL", f"{webhook.url}/canary_hook_variable")
    hidden = {"shop": {"+meta": {"kenpin": {"samples": False}}}}
    repository.target(
        type="duckdb",
        path="shop.duckdb",
        password="canary_profile",
        token="{{ env_var('DBT_ENV_SECRET_KEY') }}",
        **OFFLINE,
    )
    typed = {"column_types": {"code": "integer"}}
    rejecting = {"path": address, "columns": {"age": "long"}, "allow_rejects": True}
    unique = {"name": "name", "data_tests": [{"unique": {"config": {"severity": "warn"}}}]}
    repository.commit(
        {
            "dbt_project.yml": {
                "name": "shop",
                "profile": "shop",
                "models": hidden,
                "seeds": hidden,
                "sources": hidden,
            },
            "data/people.csv": PEOPLE,
            "models/sources.yml": sources_yaml(people={"path": address}, typed=rejecting),
            "models/checks.yml": {"models": [{"name": "names", "columns": [unique]}]},
            "models/names.sql": TABLE + "select id, name" + FROM_PEOPLE + " where id > 1",
            "models/ages.sql": "{{ config(materialized='table', meta={'kenpin': {'severity': "
            "'error'}}) }} select id, try_cast(age as int) as age" + FROM_PEOPLE,
            "models/broken.sql": TABLE + "select id, cast(name as int) as n" + FROM_PEOPLE,
            "models/broken_view.sql": "select id, cast(name as int) as n" + FROM_PEOPLE,
            "models/hooked.sql": "{{ config(materialized='table', post_hook='select "
            "cast(name as int) from {{ this }}') }} select name" + FROM_PEOPLE,
            "tests/broken_test.sql": "select 1 from {{ ref('names') }} "
            "where cast(name as int) is null",
            "seeds/codes.csv": "code\n1\nprivate_code\n",
            "seeds/codes.yml": {"seeds": [{"name": "codes", "config": typed}]},
        }
    )
    project = repository.flag
    hook = f"--webhook={webhook.url}/canary_hook_flag"

    watched(0, "load", project)
    at_the_end = "on-run-end: select cast(name as int) from raw.people\n"
    repository.edit("dbt_project.yml", "models:", at_the_end + "models:")
    watched(1, "build", project, hook, "--alert-values", "--history", bucket.url("history"))
    repository.edit("dbt_project.yml", at_the_end, "")
    # The engine did quote the values.
    assert {b"private_ann", b"private_bob", b"private_code"} <= set(
        re.findall(rb"private_\w+", repository.files("logs")["dbt.log"])
    )
    watched(0, "report", project)
    webhook.status = 500
    history = f"--history=s3://id:canary_history@{bucket.name}/history"
    watched(1, "audit", project, history, "--format=json")
    watched(0, "accept", project)
    for name in ("models/broken", "models/broken_view", "models/hooked", "tests/broken_test"):
        repository.edit(f"{name}.sql", "cast(name as int)", "name")
    repository.edit("seeds/codes.csv", "private_code", "2")
    watched(0, "retry", project, f"--history=http://canary_history@{web}/h?k=canary_history")
    watched(0, "audit", project)
    watched(0, "trace", project, "names", "--where", "id = 2")
    watched(2, "trace", project, "names", "--where", "cast(name as int) = 2")
    watched(0, "test", project, "--new", "names")
    repository.edit("models/names.sql", "id, name", "id, upper(name) as name")
    watched(1, "test", project, "--format=json")
    watched(1, "diff", project, "--base=main", "--select=names")
    repository.write({"data/people.csv": PEOPLE + "4,private_cho,52\n"})
    watched(0, "build", project, "--select=+names", "--exclude=test_type:unit")
    repository.write({"data/people.csv": PEOPLE + "private_id,private_eve,1,private_extra\n"})
    watched(1, "load", project)

    assert webhook.messages
    stored = [bucket.fs.cat(key).decode(errors="replace") for key in bucket.fs.find(bucket.name)]
    assert stored
    assert not PLANTED.findall("\n".join([*webhook.messages, *stored]))
    watched.assert_clean()


def test_secrets_in_a_project_that_cannot_start(watched, shop, down, monkeypatch):
    monkeypatch.setenv("DBT_ENV_SECRET_PORT", "canary_variable")
    shop.write({"models/a.sql": "select 1 as id"})
    commands = (["build"], ["retry"], ["load"], ["audit"], ["test", "--new=a"], ["accept"])
    commands += (["trace", "a", "--sum=id"], ["diff", "--base-schema=old"])

    watched(2, "report", shop.flag)
    shop.write({"profiles.yml": "shop:\n  outputs:\n    dev:\n      password: canary_yaml: x\n"})
    for command in commands:
        watched(2, *command, shop.flag)
    watched(2, "build", shop.flag, f"--webhook={down}/canary_hook")
    watched(2, "load", shop.flag, "--webhook", f"http://{down}/canary_hook")
    watched(2, "build", shop.flag, "--vars", "{password: canary_vars: x}")
    login = {"type": "postgres", "host": "127.0.0.1", "user": "ann", "dbname": "d", "schema": "s"}
    for target in (
        {"port": "{{ env_var('DBT_ENV_SECRET_PORT') }}", "password": "x"},
        {"port": int(down.split(":")[1]), "password": "canary_{{ jinja"},
        {"port": int(down.split(":")[1]), "password": ["canary_list"]},
        {"port": int(down.split(":")[1]), "password": "canary_profile", "retries": 0},
    ):
        shop.target(**login, **target)
        watched(2, "build", shop.flag)

    watched.assert_clean()


def test_data_that_looks_like_a_secret_stays_whole_in_advice(kenpin, shop):
    value = "https://shop.example/items?sortkey=price"
    shop.write(
        {
            "models/raw.sql": f"select * from (values ('1'), ('{value}')) as t(n)",
            "models/typed.sql": TABLE + "select try_cast(n as int) as n from {{ ref('raw') }}",
        }
    )

    run = kenpin("build", shop.flag)

    assert re.search(rf"accept_values:\W+{re.escape(value)}", run.output), run.output
    assert "***" not in run.output
