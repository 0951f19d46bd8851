"""An `external` model writes files for Excel, and `ref()` of a text export keeps its types."""

import csv
import io

import openpyxl

from tests.fixtures.projects import OFFLINE, by_model, checks_yaml

ROWS = """
select
    id, code, name, region, (id * 1.5)::decimal(9, 2) as price, date '2023-01-01' + id as day,
    id::hugeint * 1234567890123456789 as total, to_hours(id) as took, '2023-01-02' as day_as_text
from (values
    (1, '1E5', '{{ var("name", "髙橋") }}', '01'),
    ({{ var("id", 2) }}, '007', '=1+1', '02'),
    (3, '', null, '02')
) as t(id, code, name, region)
where {{ var("keep", "true") }}
"""
EXCEL = {
    "book": "location='out/book.xlsx'",
    "sjis": "location='out/sjis.csv', options={'encoding': 'Shift_JIS'}",
    "marked": "format='csv', options={'encoding': 'utf-8-sig'}",
}
PLAIN = {
    "plain": "location='out/plain.csv'",
    "bare": "location='out/bare.csv', delimiter=';', options={'header': false, 'null': 'NA'}",
    "parts": "format='csv', options={'partition_by': 'region', 'overwrite': true}",
}


def write_models(shop, configs):
    shop.target(type="duckdb", path="shop.duckdb", external_root="out", **OFFLINE)
    shop.write({"models/model.sql": "{{ config(materialized='table') }}" + ROWS})
    for name, config in configs.items():
        head = f"{{{{ config(materialized='external', {config}) }}}}"
        shop.write({f"models/{name}.sql": head + "select * from {{ ref('model') }}"})
    shop.write({"models/tests.yml": checks_yaml(**{name: {"id": ["unique"]} for name in configs})})


def typed_rows(shop, relation):
    described = shop.rows(f"select column_name, column_type from (describe {relation})")
    names = ", ".join(sorted(name for name, _ in described))
    return sorted(described), shop.rows(f"select {names} from {relation} order by id")


def csv_rows(path, encoding):
    return [row[:3] for row in csv.reader(io.StringIO(path.read_bytes().decode(encoding)))]


def test_each_export_holds_the_models_rows_and_ref_keeps_its_types(shop, kenpin, any_dbt):
    write_models(shop, EXCEL | PLAIN)

    run = kenpin("build", shop.flag, *any_dbt)

    assert run.code == 0, run.output
    assert "out/sjis.csv, column name: an apostrophe" in run.stdout
    for name in EXCEL | PLAIN:
        assert typed_rows(shop, name) == typed_rows(shop, "model"), name
    sheet = openpyxl.load_workbook(shop.root / "out/book.xlsx").active
    assert [(cell.value, cell.data_type) for cell in sheet[3][:3]] == [
        (2, "n"),
        ("007", "s"),
        ("=1+1", "s"),
    ]
    assert sheet["G2"].value == "1234567890123456789"
    rows = [["id", "code", "name"], ["1", "1E5", "髙橋"], ["2", "007", "'=1+1"], ["3", "", ""]]
    assert csv_rows(shop.root / "out/sjis.csv", "cp932") == rows
    assert csv_rows(shop.root / "out/marked.csv", "utf-8")[0][0].startswith("\ufeff")


def test_an_export_for_excel_is_held_back_and_may_be_empty(shop, kenpin):
    write_models(shop, {name: EXCEL[name] for name in ("book", "sjis")} | {"plain": PLAIN["plain"]})
    assert kenpin("build", shop.flag).code == 0
    files = shop.files("out")

    assert kenpin("build", shop.flag, "--vars=id: 1").code == 1
    assert shop.files("out") == files
    assert shop.rows("select sum(id) from book") == [(6,)]

    unencodable = kenpin("build", shop.flag, "--vars=name: 𠮷田", "-s", "+sjis", "--format=json")
    assert "U+20BB7" in by_model(unencodable.json["models"], "message")["sjis"]
    assert shop.files("out") == files
    assert shop.rows("select name from sjis where id = 1") == [("髙橋",)]

    assert kenpin("build", shop.flag, "--vars=keep: false").code == 0
    assert csv_rows(shop.root / "out/sjis.csv", "cp932") == [["id", "code", "name"]]
    for name in ("book", "sjis", "plain"):
        assert typed_rows(shop, name) == typed_rows(shop, "model"), name


def test_an_option_that_would_be_ignored_is_refused(shop, kenpin):
    write_models(shop, {"parts": "format='csv', options={'encoding': 'cp932', 'quote': '~'}"})

    run = kenpin("build", shop.flag)

    assert run.code == 1
    assert "cannot have the option `quote`" in run.stdout
