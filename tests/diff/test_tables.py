"""kenpin diff A B"""

import os
from decimal import Decimal

import duckdb
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

ORDERS = "select i as id, i % 7 as shop, 'note ' || i as note, i / 8 as total from range(5000) t(i)"


@pytest.fixture
def sql(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(script, database=":memory:"):
        with duckdb.connect(database, config={"autoinstall_known_extensions": False}) as db:
            db.execute(script)

    return run


@pytest.fixture
def diff(kenpin, sql):
    """Write two queries as Parquet files, and compare them."""

    def run(before, after, *flags):
        sql(f"copy ({before}) to 'a.parquet'; copy ({after}) to 'b.parquet'")
        return kenpin("diff", "a.parquet", "b.parquet", *flags)

    return run


def table_of(run):
    (table,) = run.json["tables"]
    assert run.code == (table["status"] != "same")
    return table


def counts(table):
    return table["rows_added"], table["rows_removed"], table["rows_changed"]


def test_equal_files_state_the_chance_of_a_false_same(diff):
    run = diff(ORDERS, f"select total, note, id, shop from ({ORDERS}) order by hash(id)")

    assert run.code == 0
    assert "5,000 rows" in run.stdout
    assert 'chance of a false "same"' in run.stdout


def test_a_key_is_found_and_each_change_is_counted_and_shown(diff):
    after = f"""
        select * replace (if(id < 40, note || '!', note) as note, if(id = 99, null, shop) as shop)
        from ({ORDERS}) where id <> 50 union all select 5000 + i, 1, '', 0 from range(2) t(i)"""

    table = table_of(diff(ORDERS, after, "--format=json"))

    assert counts(table) == (2, 1, 41)
    assert (table["key"], table["key_origin"]) == (["id"], "found")
    assert {c["name"]: c["rows"] for c in table["column_changes"]} == {"shop": 1, "note": 40}
    changes = [
        (s["key"], s["before"], s["after"]) for s in table["samples"] if s["kind"] == "changed"
    ]
    assert ({"id": "99"}, {"shop": "1"}, {"shop": None}) in changes
    assert ({"id": "0"}, {"note": "note 0"}, {"note": "note 0!"}) in changes


def test_every_row_may_differ(diff):
    after = f"select * replace (total + 1 as total) from ({ORDERS})"

    assert counts(table_of(diff(ORDERS, after, "--format=json"))) == (0, 0, 5000)


def test_a_key_that_repeats_past_the_sample_is_not_taken(diff):
    rows = "select i % 30000 as id, {} as n from range(30001) t(i)"

    table = table_of(diff(rows.format("0"), rows.format("(i = 0)::int"), "--format=json"))

    assert (counts(table), table["key"], table["columns"]) == ((1, 1, 0), [], ["n"])


def test_a_primary_key_wins_over_a_likely_name(kenpin, sql):
    for name, shop in (("a", 10), ("b", 11)):
        sql(f"create table {name} (n int primary key, shop_id int)", "w.duckdb")
        sql(f"insert into {name} values (1, {shop}), (2, 20)", "w.duckdb")

    table = table_of(kenpin("diff", "w.duckdb:a", "w.duckdb:b", "--format=json"))

    assert (counts(table), table["key"], table["key_origin"]) == ((0, 0, 1), ["n"], "primary key")


def test_a_sample_shows_how_a_float_differs_from_a_double(diff):
    run = diff("select 0.1::float as x", "select 0.1::double as x")

    assert "x: 0.10000000149011612 -> 0.1" in run.stdout


def test_a_sheet_that_was_not_compared_is_named(kenpin, tmp_path):
    book = openpyxl.Workbook()
    for row in (["id", "n"], [1, 2]):
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    book.create_sheet("memo").append(["checked"])
    book.save(tmp_path / "b.xlsx")

    notes = table_of(kenpin("diff", "a.xlsx", "b.xlsx", "--format=json"))["notes"]

    assert any(note.startswith("b.xlsx") and "memo" in note for note in notes)


def test_a_given_key_that_is_not_unique_is_said_to_be(diff):
    before, after = "values (1, 'a'), (2, 'b')", "values (1, 'a'), (1, 'a'), (2, 'c')"

    table = table_of(diff(before, after, "--key=col0", "--format=json"))

    assert counts(table) == (1, 0, 1)
    assert "not unique" in table["notes"][0]


@pytest.mark.parametrize(
    ("before", "after", "columns"),
    [
        ("select 1 as a", "select 1 as a, null::int as b", ["b"]),
        ("select 1 as a", "select 1 as A", ["A", "a"]),
        ("select 1::int as a", "select 1::bigint as a", ["a"]),
        ("select 1 as a limit 0", "select '' as a limit 0", ["a"]),
    ],
)
def test_columns_and_types_count(diff, before, after, columns):
    table = table_of(diff(before, after, "--format=json"))

    assert (table["status"], table["columns"], counts(table)) == ("different", columns, (0, 0, 0))


@pytest.mark.parametrize(
    ("before", "after", "flags", "code"),
    [
        ("0.3", "0.30000000000000004", [], 1),
        ("1700000000.001", "1700000000.002", [], 1),
        ("0.3", "0.30000000000000004", ["--tolerance=1e-12"], 0),
        ("0.3", "0.3000000001", [], 1),
        ("0.3", "0.3000000001", ["--tolerance=1e-6"], 0),
        ("1234567890123456", "1234567890123457", ["--tolerance=1e-12"], 1),
        ("1e308", "-1e308", ["--tolerance=1e-12"], 1),
    ],
)
def test_float_tolerance(diff, before, after, flags, code):
    run = diff(*(f"select 1 as id, '{value}'::double as x" for value in (before, after)), *flags)

    assert run.code == code
    assert ("within a relative tolerance" in run.stdout) == (code == 0)


def test_provenance_columns_are_not_compared(diff):
    run = diff(
        "select 1 as n, 2 as _kenpin_line", "select 1 as n, 3 as _kenpin_line, '' _kenpin_file"
    )

    assert (run.code, "not compared: _kenpin_file" in run.stdout) == (0, True)


def test_ignored_columns_and_filters_are_named(diff):
    after = f"select * replace ('' as note, if(id < 10, -1, shop) as shop) from ({ORDERS})"

    run = diff(ORDERS, after, "--ignore-column=note", "--where=id >= 10 -- recent")

    assert run.code == 0
    assert "not compared: note (--ignore-column)" in run.stdout
    assert "Only rows where id >= 10" in run.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["a.parquet"], "Say what to compare"),
        (["a.parquet", "a.parquet", "--base=main"], "Say what to compare"),
        (["a.parquet", "nowhere.parquet"], "no file matches"),
        (["a.parquet", "cut.parquet"], "cut.parquet: could not read"),
        (["a.parquet", "w.duckdb:missing"], "no such table"),
        (["a.parquet", "new.duckdb:t"], "no such database"),
        (["a.parquet", "a.parquet", "--key=idd"], "Did you mean `id`"),
        (["a.parquet", "a.parquet", "--ignore-column=x"], "no column `x`"),
        (["a.parquet", "a.parquet", "--where=x = 1"], "--where does not fit"),
        (["a.parquet", "a.parquet", "--memory-limit=lots"], "not an amount of memory"),
    ],
)
def test_bad_input(kenpin, sql, tmp_path, arguments, message):
    sql(f"copy ({ORDERS}) to 'a.parquet'; create table t (a int)", "w.duckdb")
    (tmp_path / "cut.parquet").write_bytes((tmp_path / "a.parquet").read_bytes()[:500])

    run = kenpin("diff", *arguments)

    assert run.code == 2
    assert message in run.stdout


def test_a_view_reads_its_own_database_though_both_have_one_name(kenpin, sql, tmp_path):
    for number in (1, 2):
        (tmp_path / f"{number}").mkdir()
        script = f"create table t as select {number} as n; create view v as from shop.main.t"
        sql(script, f"{number}/shop.duckdb")
    before = (tmp_path / "1/shop.duckdb").read_bytes()

    assert kenpin("diff", "1/shop.duckdb:v", "2/shop.duckdb:v").code == 1
    assert kenpin("diff", "1/shop.duckdb:v", "1/shop.duckdb:t").code == 0
    assert (tmp_path / "1/shop.duckdb").read_bytes() == before


def test_a_name_like_a_glob_means_that_file(kenpin, tmp_path):
    pq.write_table(pa.table({"n": [1]}), tmp_path / "a1.parquet")
    pq.write_table(pa.table({"n": [2]}), tmp_path / "a[1].parquet")

    assert kenpin("diff", "a1.parquet", "a[1].parquet").code == 1


@pytest.mark.parametrize(
    ("type_", "before", "after"),
    [
        (pa.decimal256(60, 0), Decimal(10**55), Decimal(10**55 + 1)),
        (pa.timestamp("ns", "UTC"), 1, 2),
        (pa.time64("ns"), 1, 2),
        (pa.duration("ns"), 1, 2),
    ],
)
def test_parquet_is_read_without_rounding(kenpin, tmp_path, type_, before, after):
    for name, value in (("a", before), ("b", after)):
        pq.write_table(pa.table({"n": pa.array([value], type_)}), tmp_path / f"{name}.parquet")

    assert kenpin("diff", "a.parquet", "b.parquet").code == 1
    assert kenpin("diff", "a.parquet", "a.parquet").code == 0


def test_a_partitioned_folder_has_its_partition_column(kenpin, sql):
    sql(f"copy ({ORDERS}) to 'a' (format parquet, partition_by shop)")
    sql(f"copy ({ORDERS}) to 'b.parquet'")

    assert kenpin("diff", "a", "b.parquet").code == 0


def test_a_text_file_equals_the_table_that_it_loads_into(kenpin, tmp_path):
    text = '市区町村コード,名称,人口,割合\n01101,中央区,"248,680",1.10\n01102,北区,289323,\n'
    (tmp_path / "a.csv").write_bytes(text.encode("cp932"))
    (tmp_path / "b.csv").write_text(text.replace("01102", "1102"), encoding="utf-8")
    assert kenpin("run", "a.csv", "--to", "w.duckdb:t").code == 0

    assert kenpin("diff", "a.csv", "w.duckdb:t").code == 0
    assert table_of(kenpin("diff", "a.csv", "b.csv", "--format=json"))["status"] == "different"


def test_a_type_that_no_file_holds_against_a_text_file(kenpin, sql):
    sql("create table t as select 1 as id, interval 3 day as wait; copy t to 't.csv'", "w.duckdb")

    table = table_of(kenpin("diff", "w.duckdb:t", "t.csv", "--format=json"))

    assert (table["columns"], counts(table)) == (["wait"], (0, 0, 0))


def test_two_duckdb_tables_wait_for_no_needless_import(kenpin_process, sql):
    sql("create table t as select 1 as id", "w.duckdb")
    timed = {**os.environ, "PYTHONPROFILEIMPORTTIME": "1"}

    run = kenpin_process("diff", "w.duckdb:t", "w.duckdb:t", env=timed)

    imported = {line.rpartition("|")[2].strip() for line in run.stderr.splitlines()}
    assert (run.code, "duckdb" in imported) == (0, True)
    assert not imported & {"dbt", "jinja2", "pyarrow.compute", "pyarrow.parquet", "rich", "sqlglot"}


def test_results_are_utf8_whatever_the_locale(kenpin_process, sql):
    sql("create table a as select 'u' as x; create table b as select 'ü' as x", "w.duckdb")
    japanese = {**os.environ, "PYTHONIOENCODING": "cp932"}

    assert "x: u -> ü" in kenpin_process("diff", "w.duckdb:a", "w.duckdb:b", env=japanese).stdout


def test_a_file_on_s3(kenpin, sql, bucket, tmp_path):
    sql(f"copy ({ORDERS}) to 'a.parquet'")
    bucket.fs.put_file(str(tmp_path / "a.parquet"), bucket.url("a.parquet"))

    assert kenpin("diff", bucket.url("a.parquet"), "a.parquet").code == 0


@pytest.mark.engines("postgres", "bigquery", "spark")
def test_a_file_against_its_loaded_table(kenpin, sql, engine):
    rows = """
        select i as id, '東京 ' || i as name, (i / 4)::decimal(9, 2) as amount, i / 7 as ratio,
            i % 2 = 0 as flag, date '2024-01-01' + i::int as day, nullif(i, 3)::int as small,
            timestamptz '2024-01-01 09:00:00.000001+09' + to_hours(i) as moment,
            if(i = 5, {}, '') as note
        from range(100) t(i)"""
    sql(f"copy ({rows.format('null')}) to 'a.parquet'")
    sql(f"copy ({rows.format(repr(''))}) to 'b.parquet'")
    assert kenpin("run", "a.parquet", "--to", engine.url("t")).code == 0

    same = kenpin("diff", "a.parquet", engine.url("t"), "--exact")
    table = table_of(kenpin("diff", engine.url("t"), "b.parquet", "--format=json"))

    assert same.code == 0, same.output
    assert (counts(table), table["columns"]) == ((0, 0, 1), ["note"])
    assert engine.target.get("password", "no password") not in same.output + str(table)


def test_markdown_leaves_the_reason_for_a_stop_to_standard_error(kenpin):
    run = kenpin("diff", "a.csv", "b.csv", "--format=markdown")

    assert run.code == 2
    assert "no file matches" in run.stderr
    assert "no file matches" not in run.stdout


def test_markdown_has_no_values_unless_asked(diff):
    before, after = (f"select 1 as id, '{v}' as \"a|b<i>\"" for v in ("secret", "``` private"))

    plain = diff(before, after, "--format=markdown")
    shown = diff(before, after, "--format=markdown", "--show-values")

    assert plain.code == 1
    assert r"a\|b\<i\>" in plain.stdout
    assert "secret" not in plain.stdout
    assert "private" not in plain.stdout
    assert "````\nchanged  id=1  a|b<i>: secret -> ``` private\n````" in shown.stdout
