"""Safe casts spelled by hand, casts that fail in a view, and what the audit cannot see."""

from decimal import Decimal

import pyarrow as pa
import pytest

from kenpin.checks.model import AuditedModel
from kenpin.checks.settings import parse_settings
from kenpin.engines.duckdb import DuckDBWarehouse
from kenpin.load.values.numbers import amounts
from kenpin.sql.literals import literal_sql
from tests.checks.nodes import audit_model

INT = "x ~ '^-?[0-9]+$'"
STRIP = "nullif(regexp_replace(x, '[^0-9]', '', 'g'), '')"


@pytest.fixture(scope="module")
def warehouse():
    with DuckDBWarehouse.open() as opened:
        opened.execute("""
            create table t as from (values (1, '5', 'num'), (2, '△300', 'num'), (3, '12.50', 'num'),
                (4, '1,200', 'num'), (5, '', 'num'), (6, 'N/A', 'text'), (7, 'A-7', 'text'))
                as v(id, x, kind);
            create macro to_yen(x) as try_cast(x as int)
        """)
        yield opened


def brief(findings):
    return sorted(f"{f.column or '-'} {f.kind} {f.rows or ''}".strip() for f in findings)


@pytest.mark.parametrize(
    ("value", "finds"),
    [
        (f"case when {INT} then x::int end", ["n nulled 5"]),
        (f"if({INT}, x::int, 0)", ["n nulled 5"]),
        (f"(case when {INT} then x end)::int", ["n nulled 5"]),
        (f"case when not {INT} then null else x::int end", ["n nulled 5"]),
        (
            "case when x = '' or regexp_matches(x, '[^0-9]') then null else x::int end",
            ["n nulled 5"],
        ),
        ("case when trim(x) ~ '^[0-9,]+$' then replace(x, ',', '')::int end", ["n nulled 4"]),
        (f"case when kind = 'num' and {INT} then x::int end", ["n nulled 3"]),
        (f"case when x = 'N/A' then null when {INT} then x::int end", ["n nulled 4"]),
        (f"case when {INT} then x::int when x ~ '^[0-9.]+$' then x::double end", ["n nulled 4"]),
        (f"case when {INT} then x::int else id end", []),
        (f"coalesce(case when {INT} then x::int end, id)", []),
        (f"case when {INT} then x::int end is null", []),
        ("case when x like 'A-%' then substring(x, 3)::int end", []),
        ("case when x like 'N/%' then null else try_cast(x as double) end", ["n nulled 3"]),
        (f"case when {INT} then 'whole' end", []),
        (f"{STRIP}::int", ["n altered 2"]),
        (STRIP, []),
        (f"length({STRIP})::int", []),
        (f"if(x like '△%', -1, 1) * {STRIP}::int", ["n altered 1"]),
        (f"if(id = 3, {STRIP}::int / 100, 0)", []),
        ("try_cast(regexp_replace(replace(x, '△', '-'), '[^0-9.-]', '', 'g') as double)", []),
        ("try_cast(regexp_extract(x, '[0-9]+') as int)", ["n altered 3"]),
        ("try_cast(regexp_extract(x, '^[0-9]+$') as int)", ["n nulled 5"]),
        ("try_cast(regexp_extract(x, '([0-9]+)[.]([0-9]+)', 2) as int)", []),
    ],
)
def test_a_safe_cast_spelled_by_hand(warehouse, value, finds):
    warehouse.query(sql := f"select {value} as n from t")
    assert brief(audit_model(AuditedModel("m", sql), warehouse)) == finds


def test_digits_that_a_later_step_casts_are_judged_as_the_loader_reads_them(warehouse):
    texts = ["7", "007", "-7", "+7", "△ 7", "▲7円", "(7)", "¥(7)", "7-", "¥7-", "$7-", "-¥7", "¥-7"]
    texts += [
        "1,234",
        "12,34",
        "１２",
        "７．５",
        "\\700",
        "7.0",
        ".5",
        "7%",
        "7個",
        "1-2",
        "(7",
        " 7 ",
    ]
    rows = ", ".join(f"({literal_sql(text, 'duckdb')})" for text in texts)
    sql = f"with s as (select x, {STRIP} as d from (values {rows}) v(x)) select d::int as n from s"
    results = warehouse.query(sql)[0].to_pylist()
    plain = amounts(pa.array([text.replace("%", "") for text in texts]), ".").to_pylist()
    numbers = [None if text is None else Decimal(text) for text in plain]
    changed = [t for t, n, r in zip(texts, numbers, results, strict=True) if n not in (None, r)]

    def found(accepted):
        settings = parse_settings({"accept_values": accepted}, {})
        return brief(audit_model(AuditedModel("m", sql, settings=settings), warehouse))

    assert (found([]), found(changed)) == ([f"n altered {len(changed)}"], [])


@pytest.mark.parametrize(
    ("sql", "reason"),
    [
        ("select to_yen(x) as n from t", "stored function to_yen"),
        ("select main.to_yen(trim(x)) as n from t", "stored function main.to_yen"),
        ("select to_yen(id) as n, strip_accents(x) as y from t", None),
        ("select * from t where x = 5", "converts the text x with no CAST, in x = 5"),
        ("select * from t join (select 5 as x) using (x)", "converts the text x"),
        ("select * from t where x = '5' and x = kind and id in (1, 2)", None),
        ("from read_csv('FILE', ignore_errors = true)", "ignore_errors = true"),
        ("from read_csv('FILE', ignore_errors := false)", None),
    ],
)
def test_what_the_audit_cannot_see_is_unchecked(warehouse, tmp_path, sql, reason):
    (file := tmp_path / "a.csv").write_text("a\n1\n")
    findings = audit_model(AuditedModel("m", sql.replace("FILE", str(file))), warehouse)
    assert [(f.kind, reason in f.reason) for f in findings] == [("unchecked", True)] * bool(reason)


@pytest.mark.engines("duckdb", "postgres", "spark")
def test_a_cast_that_would_fail_in_a_view_is_an_error_with_its_value(engine):
    rows = {"id": [1, 2], "x": ["1", "1,200円"], "y": ["1", "2"], "big": [1, 2**40]}
    table = engine.warehouse.render(engine.load("t", pa.table(rows)))

    def found(columns, materialized="view", **settings):
        sql, settings = f"select {columns}".replace("TABLE", table), parse_settings(settings, {})
        model = AuditedModel("m", sql, materialized=materialized, settings=settings)
        return [
            (f.column, f.kind, f.failed, f.samples) for f in audit_model(model, engine.warehouse)
        ]

    both = "cast(y as int) as m, cast(x as int) as n from TABLE"
    assert found(both) == [("n", "nulled", True, ["1,200円"])]
    assert found(both, samples=False) == [("n", "nulled", True, [])]
    assert found(f"{both} where id = 1") == []
    if engine.name != "spark":
        assert found(both, accept_values=["1,200円"])
        assert found("coalesce(cast(x as int), id) as n from TABLE")[0][:3] == ("n", "nulled", True)
        assert found("cast(big as int) as n from TABLE")[0][:3] == ("n", "nulled", True)
        assert found(both, "table") == []
