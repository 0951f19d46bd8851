"""Addresses, and `kenpin run FILE --to URL`."""

import sys
import uuid
from datetime import date
from decimal import Decimal
from urllib.parse import quote

import pytest

from kenpin.engines import Relation, open_table
from kenpin.engines.address import parse_url
from kenpin.errors import KenpinError
from tests.servers.servers import HOST, PASSWORD, free_port


@pytest.mark.parametrize(
    ("address", "expected"),
    [
        ("x://h?table=t", (None, None, "h", None, None, {})),
        ("x://u:p%40ss@h:1/d?table=t", ("u", "p@ss", "h", 1, "d", {})),
        ("x://u:1/a?b#c@d@h/d?table=t", ("u", "1/a?b#c@d", "h", None, "d", {})),
        ("x://ann@corp:pass+word@[::1]:2?table=t", ("ann@corp", "pass+word", "::1", 2, None, {})),
        ("x://h:1/d?user=a@b&table=t", (None, None, "h", 1, "d", {"user": "a@b"})),
        ("x:///d?table=t&host=/run", (None, None, None, None, "d", {"host": "/run"})),
    ],
)
def test_a_url_is_read_as_it_was_meant(address, expected):
    url = parse_url(address, "")

    assert (url.user, url.password, url.host, url.port, url.path, url.options) == expected
    assert url.relation == Relation("t")


@pytest.mark.parametrize(
    "address",
    ["a.parquet", "s3://b/a.csv", "C:/a.duckdb.csv", "a:b", "mysql/a@b.csv", "spark:1.csv"],
)
def test_a_file_is_no_table(address):
    assert open_table(address) is None


@pytest.mark.parametrize(
    ("address", "message"),
    [
        ("w.duckdb", "w.duckdb:TABLE"),
        ("w.duckdb:a..b", "not a table's name"),
        ("postgresql://u@127.0.0.1/d", r"\?table=SCHEMA.NAME"),
        ("s3://b/w.duckdb:t", "local file"),
    ],
)
def test_a_bad_address_says_how_to_write_it(address, message):
    with pytest.raises(KenpinError, match=message):
        open_table(address)


@pytest.mark.parametrize(
    ("scheme", "extra"),
    [("postgresql", "postgres"), ("mysql", "mysql"), ("bigquery", "bigquery"), ("spark", "spark")],
)
def test_a_missing_extra_gets_its_install_command(monkeypatch, scheme, extra):
    monkeypatch.setitem(sys.modules, f"kenpin.engines.{extra}.connect", None)

    with pytest.raises(KenpinError, match=rf"pip install '\.\[{extra}\]'"):
        open_table(f"{scheme}://{HOST}:{free_port()}?table=s.t")


def test_a_file_loads_into_a_url_and_compares_the_same(engine, kenpin, tmp_path):
    text = 'コード,名前,単価,日付\n01101,髙橋,1.10,2024/01/02\n13101,"",,\n'
    (tmp_path / "a.csv").write_bytes(text.encode("cp932"))
    url = engine.url("t")
    engine.close()

    runs = [
        kenpin("run", "a.csv", "--to", url, "--format", "json"),
        kenpin("run", "a.csv", "--to", url),
        kenpin("run", "a.csv", "--to", url, "--mode", "merge", "--key", "コード"),
        kenpin("run", "a.csv", "--to", "a.parquet"),
        kenpin("diff", "a.parquet", url),
    ]

    # MySQL is a destination only.
    compared = 2 if engine.name == "mysql" else 0
    assert [run.code for run in runs] == [0, 2, 0, 0, compared], [run.output for run in runs]
    assert engine.rows("t") == [
        ("01101", "髙橋", Decimal("1.10"), date(2024, 1, 2)),
        ("13101", "", None, None),
    ]
    assert not any("s3cret" in run.output for run in runs)


def test_diff_finds_one_changed_cell_in_postgresql(postgres, kenpin, tmp_path):
    (tmp_path / "a.csv").write_text("id,v\n" + "".join(f"{n},{n}.25\n" for n in range(1000)))
    kenpin("run", "a.csv", "--to", "a.parquet")
    kenpin("run", "a.parquet", "--to", postgres.url("t"))
    postgres.warehouse.execute(f"update {postgres.schema}.t set v = 7.26 where id = 7")

    done = kenpin("diff", "a.parquet", postgres.url("t"), "--key", "id", "--format", "json")

    (table,) = done.json["tables"]
    assert (done.code, table["rows_changed"], table["columns"]) == (1, 1, ["v"])


@pytest.mark.engines("postgres", "mysql", local=True)
@pytest.mark.parametrize("password", ["wr0ng-word", "wr0ng/x?y#z", "w/0", "wr0ng %zz'"])
def test_no_failure_shows_a_password(engine, kenpin, tmp_path, password):
    (tmp_path / "a.csv").write_text("id\n1\n")
    url = engine.url("t").replace(quote(PASSWORD, ""), password)
    port = str(engine.target["port"])
    addresses = [
        url,
        url.replace(port, str(free_port())),
        url.replace(port, "port"),
        url.partition("?table=")[0],
        url + "&nonsense=1",
        "x" + url,
    ]

    for address in addresses:
        for done in kenpin("run", "a.csv", "--to", address), kenpin("diff", "a.csv", address):
            assert (done.code, password in done.output) == (2, False), done.output


@pytest.mark.parametrize(
    "address",
    [
        "postgresql:/ann:{password}@{server}/d?table=t",
        "postgresql:/ann:{password}@{server}/d",
        "postgresql//ann:{password}@{server}/d",
        "postgressql:ann:{password}@{server}/d",
        "postgresql+psycopg2://ann:{password}@{server}/d",
        "jdbc:postgresql://{server}/d?user=ann&pwd={password}",
        "jdbc:mysql://{server}/d;password={password}",
        "ann:{password}@{server}/d?table=t",
        " mysql://ann:{password}@{server}/d?table=t",
        "mysql://ann:{password}/d?table=t",
        "mysql://{server}/d?table=t?password={password}",
        "oracle://ann:{password}@{server}/d",
        "oracle://ann/{password}@{server}/d?table=t",
    ],
)
def test_a_mistyped_url_is_refused_without_being_shown(kenpin, tmp_path, address):
    (tmp_path / "a.csv").write_text("id\n1\n")
    password = uuid.uuid4().hex
    address = address.format(password=password, server=f"{HOST}:{free_port()}")

    for done in kenpin("run", "a.csv", "--to", address), kenpin("diff", "a.csv", address):
        assert (done.code, password in done.output) == (2, False), done.output
