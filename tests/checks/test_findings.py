"""What a finding says, what the settings do to it, and what the audit costs."""

import pytest
import yaml

from kenpin.checks.casts.audit import CastAudit, needs_audit
from kenpin.checks.kept_plans import KeptPlans
from kenpin.checks.model import AuditedModel
from kenpin.checks.settings import parse_settings
from kenpin.engines import ConnectionLostError, QueryError, Relation
from kenpin.engines.duckdb import DuckDBWarehouse
from kenpin.errors import KenpinError
from kenpin.sql.parse import parse_query
from tests.checks.nodes import Nights, audit_model, node

CAST = "select day, try_cast(aaa as int) as n from raw"


@pytest.fixture
def warehouse():
    """Ten rows a day from July 10; from the 13th, three a day are bad."""
    with DuckDBWarehouse.open() as opened:
        opened.execute("""
            create table raw as
            select i as id, date '2023-07-10' + (i // 10)::int as day,
                date '1990-01-01' as birthday, strftime(day, '%Y/%-m/%-d') as 受注日,
                case when i < 30 or i % 10 > 2 then i::text when i % 10 = 0 then '1円' else 'N/A'
                end as aaa
            from range(50) as r(i)
        """)
        opened.columns(Relation("raw"))
        opened.scans = []
        query = opened.query
        opened.query = lambda sql: opened.scans.append(sql) or query(sql)
        counts = opened.counts
        opened.counts = lambda sql: opened.scans.append(sql) or counts(sql)
        yield opened


def audit(warehouse, sql=CAST, swaps=None, date_column=None, **settings):
    model = AuditedModel("m", sql, "m.sql", None, parse_settings(settings, {}), date_column)
    return audit_model(model, warehouse, swaps)


def test_a_finding_says_where_what_and_since_when(warehouse):
    sql = "with a as (select day, aaa as b from raw) select day, try_cast(b as int) as N from a"
    (found,) = audit(warehouse, sql)
    assert (found.model, found.file, found.column, found.severity) == ("m", "m.sql", "N", "error")
    assert (found.source_column, found.expression) == ("raw.aaa", "TRY_CAST(b AS INT)")
    assert (found.rows, found.total_rows, found.samples) == (6, 50, ["N/A", "1円"])
    assert (found.since, found.since_column) == ("2023-07-13", "day")


@pytest.mark.parametrize(
    ("sql", "by"),
    [
        ("select try_cast(aaa as int) as n from raw", "day"),
        ("select birthday, try_cast(aaa as int) as n from raw", "day"),
        ("select day, try_cast(aaa as int) as n from raw where n = 7", "day"),
        ("select day + 9 as shipped_at, try_cast(aaa as int) as n from raw", "day"),
        ("select try_cast(aaa as int) as n from (select aaa, 受注日 from raw)", "受注日"),
        ("select day::timestamp as seen_at, try_cast(aaa as int) as n from raw", "seen_at"),
        (
            "select date_trunc('year', day) as dt, sum(try_cast(aaa as int)) from raw group by 1",
            "day",
        ),
        ("select b.id from raw as a join raw as b on try_cast(a.aaa as int) = b.id", "day"),
        ("select try_cast(replace(aaa, 'N/A', 'x') as int) from (select aaa from raw)", None),
    ],
)
def test_since_comes_from_the_evident_date_column(warehouse, sql, by):
    (found,) = audit(warehouse, sql)
    assert (found.since, found.since_column) == (by and "2023-07-13", by)
    assert (found.rows, found.total_rows, len(found.samples)) == (6, 50, 2)
    if by and " join " not in sql:
        assert [(day.rows, day.affected) for day in found.by_day] == [(10, 0)] * 3 + [(10, 3)] * 2


def test_a_configured_date_column_wins(warehouse):
    assert audit(warehouse, date_column="birthday")[0].since == "1990-01-01"


def test_only_the_casts_that_failed_are_named(warehouse):
    sql = "select try_cast(id::text as int) + try_cast(aaa as int) as n from raw"
    assert audit(warehouse, sql)[0].expression == "TRY_CAST(aaa AS INT)"


@pytest.mark.parametrize(
    ("settings", "left"),
    [
        ({"accept_values": ["N/A"]}, [("error", 2)]),
        ({"accept_values": ["N/A"], "columns": {"N": {"accept_values": ["1円"]}}}, []),
        ({"columns": {"other": {"accept_values": ["N/A", "1円"]}}}, [("error", 6)]),
        ({"accept_values": ["'); drop table raw; --\\"]}, [("error", 6)]),
        ({"accept_share": 0.12}, []),
        ({"accept_share": 0.11}, [("error", 6)]),
        ({"columns": {"n": {"severity": "warn"}}}, [("warn", 6)]),
        ({"severity": "ignore"}, []),
        ({"severity": "ignore", "columns": {"n": {"severity": "error"}}}, [("error", 6)]),
    ],
)
def test_accepted_losses(warehouse, settings, left):
    for sql in (CAST, CAST + " where n >= 0"):
        assert [(f.severity, f.rows) for f in audit(warehouse, sql, **settings)] == left


@pytest.mark.parametrize(
    "sql",
    [
        CAST,
        "select id from raw where try_cast(aaa as int) > 0",
        "select try_cast(replace(aaa, '円', '.5') as int) as both_kinds from raw",
        'select try_cast(aaa || id as int) as "a: #b" from raw',
        "select try_cast(repeat(aaa, 100) as double) as \"on\" from raw where aaa = 'N/A'",
        "select try_cast(aaa || chr(27) || '\"\\' as int) as n from raw where id = 1",
    ],
)
def test_the_lines_to_paste_accept_the_finding(warehouse, sql):
    found, *_ = audit(warehouse, sql)
    (entry,) = yaml.safe_load(found.accept)["models"]
    assert audit(warehouse, sql, **entry["config"]["meta"]["kenpin"]) == []


@pytest.mark.parametrize("settings", [{"samples": False}, {"columns": {"n": {"samples": False}}}])
def test_hidden_values_never_leave_the_warehouse(warehouse, settings):
    sql = "select try_cast(aaa as int) as n, try_cast(trim(aaa) as double) as twin from raw"
    findings = audit(warehouse, sql, **settings)
    assert [(found.rows, found.since) for found in findings] == [(6, "2023-07-13")] * 2
    fetched = [warehouse.query(scan).to_pylist() for scan in list(warehouse.scans)]
    assert "N/A" not in repr([findings, fetched])


def test_an_engine_error_quotes_no_hidden_value(warehouse):
    sql = CAST + " where error(aaa)"
    assert "Invalid Input" in audit(warehouse, sql)[0].reason
    assert "left out" in audit(warehouse, sql, samples=False)[0].reason


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"accept_value": []}, "Did you mean `accept_values`"),
        ({"columns": {"n": {"sample": False}}}, "Did you mean `samples`"),
        ({"accept_values": [1.50]}, "in quotes"),
        ({"accept_share": 5}, "less than or equal to 1"),
        ({"severity": False}, "error, warn, ignore"),
        ("N/A", "must be a mapping"),
    ],
)
def test_a_mistake_in_the_settings_is_refused(settings, message):
    with pytest.raises(KenpinError, match=message):
        parse_settings(settings, {}, "models/m.yml")


@pytest.mark.parametrize(
    ("sql", "reason"),
    [
        (None, "Python model"),
        ("select try_cast(aaa as int) from raw where )", "cannot be read"),
        ("select try_cast(aaa as int) from absent", "absent"),
        ("select try_cast({'a': aaa} as struct(a int)) from raw", "fields"),
        ("select list_reduce([aaa], lambda a, b: try_cast(b as int)::text) from raw", "lambda"),
        ('select from_json(aaa, \'{"a": "INT"}\').a from raw where false', "fields"),
        ("select coalesce(*columns('aaa'))::int from raw", "COLUMNS"),
        ("select try_cast(#5 as int) from raw", "#5"),
    ],
)
def test_what_cannot_be_probed_is_unchecked(warehouse, sql, reason):
    (found,) = audit(warehouse, sql)
    assert (found.kind, found.severity) == ("unchecked", "warn")
    assert reason in found.reason
    assert needs_audit(AuditedModel("m", sql), "duckdb")


@pytest.mark.parametrize(
    ("sql", "scans"),
    [
        ("select * from raw", 0),
        ("select id::double, day::timestamp, try_cast(id as bigint), aaa::text from raw", 0),
        ("select id from (select id, try_cast(aaa as int) from raw)", 0),
        (
            "with a as (select try_cast(aaa as int) as n, aaa::decimal(9, 2) as d, aaa from raw "
            "where id < 30) select n, d, aaa::double as f from a where n > 0",
            1,
        ),
    ],
)
def test_a_clean_model_costs_one_scan_at_most(warehouse, sql, scans):
    assert audit(warehouse, sql) == []
    assert len(warehouse.scans) == scans


def test_a_cast_that_cannot_be_probed_hides_no_other(warehouse):
    sql = "select try_cast(aaa as int) as n, try_cast(null || aaa as struct(a int)) as s from raw"
    assert [found.kind for found in audit(warehouse, sql)] == ["nulled", "unchecked"]


def test_a_loss_stands_though_its_details_fail_and_a_lost_connection_passes_nothing(warehouse):
    query, errors = warehouse.query, [None, QueryError("no"), QueryError("no")]

    def failing(sql):
        if error := errors.pop(0):
            raise error
        return query(sql)

    warehouse.query = failing
    assert [(f.kind, f.rows) for f in audit(warehouse, CAST)] == [("nulled", 6)]
    errors = [ConnectionLostError("gone")]
    with pytest.raises(ConnectionLostError):
        audit(warehouse)


def test_a_spoiled_key_stands_if_the_later_filters_cannot_be_applied(warehouse):
    joined = "select a.id from raw as a join raw as b on try_cast(a.aaa as int) = b.id"
    sql = f"select * from ({joined}) where case when id = 30 then error('no') else id < 30 end"
    assert [(f.kind, f.rows) for f in audit(warehouse, sql)] == [("nulled", 6)]


def test_a_swapped_relation_is_read_but_its_casts_are_not_judged(warehouse):
    warehouse.execute("create table staged as from raw where id < 31")
    assert audit(warehouse, swaps={"raw": "staged"})[0].rows == 1
    view = parse_query("select day, try_cast(aaa as int)::text as aaa from raw", "duckdb")
    assert audit(warehouse, swaps={"raw": view}) == []


def test_a_file_is_probed_like_a_table(warehouse, tmp_path):
    (path := tmp_path / "a.csv").write_text("x\n1\nabc\n")
    for source in (f"'{path}'", f"read_csv('{path}', all_varchar = true, header := true)"):
        (found,) = audit(warehouse, f"select try_cast(x as int) as n from {source}")
        assert found.samples == ["abc"]


def test_long_chains_and_wide_selects_are_followed(warehouse):
    steps = [f"s{i + 1} as (select * from s{i})" for i in range(60)]
    wide = ", ".join(f"try_cast(id::text as int) as c{i}" for i in range(40))
    union = " union all ".join([CAST] * 40)
    for sql, rows in [
        (f"with s0 as ({CAST}), {', '.join(steps)} select * from s60", 6),
        (f"select {wide}, try_cast(aaa as int) as n from raw", 6),
        (union, 240),
    ]:
        assert [found.reason or found.rows for found in audit(warehouse, sql)] == [rows]


def test_many_findings_cost_no_more_queries_than_one(warehouse):
    wide = ", ".join(f"try_cast(aaa || '{i}' as int) as c{i}" for i in range(40))
    findings = audit(warehouse, f"select day, {wide} from raw")
    assert [(f.rows, f.samples, len(f.by_day)) for f in findings] == [
        (6, [f"N/A{i}", f"1円{i}"], 5) for i in range(40)
    ]
    assert len(warehouse.scans) == 3


def test_a_plan_is_kept_until_the_sql_or_a_column_changes(warehouse, tmp_path, monkeypatch):
    nights, made, plan = Nights("duckdb", plans=KeptPlans(tmp_path)), [], CastAudit._plan
    monkeypatch.setattr(CastAudit, "_plan", lambda *given: made.append(1) or plan(*given))

    def night(change="select 1", sql="select try_cast(x as bigint) as n from t"):
        warehouse.execute(change)
        made.clear()
        return [(f.kind, f.rows) for f in nights.build([node("m", sql)], warehouse)], len(made)

    assert night("create table t as select 1 as x") == ([], 1)
    assert night() == ([], 0)
    assert night("create or replace table t as select '1' as x") == ([], 1)
    assert night() == ([], 0)
    assert night("insert into t values ('abc')") == ([("nulled", 1)], 1)
    assert night(sql="select try_cast(nullif(x, 'abc') as bigint) as n from t") == ([], 1)
    for file in tmp_path.iterdir():
        file.write_text("[")
    assert night() == ([("nulled", 1)], 1)
