"""The audit's cases on the other engines, and BigQuery's values on zetasql."""

from dataclasses import replace
from datetime import date, timedelta
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pytest
import yaml

from kenpin.checks.model import AuditedModel
from kenpin.engines import Column
from kenpin.sql.literals import literal_sql
from tests.checks.nodes import Nights, audit_model, node

CASES = yaml.safe_load((Path(__file__).parent / "engine_cases.yml").read_text())
FIRST_DAY = date(2023, 7, 12)
TRY_TO_INT = """
    create function {}.try_to_int(x text) returns int language plpgsql as
    $$ begin return x::int; exception when others then return null; end $$
"""


def table_of(rows):
    text = zip(*([*row, None, None][:3] for row in rows), strict=True)
    columns = {
        name: pa.array(values, pa.string())
        for name, values in zip(("x", "y", "kind"), text, strict=True)
    }
    days = [FIRST_DAY + timedelta(number) for number in range(len(rows))]
    return pa.table({"id": range(1, len(rows) + 1), **columns, "day": days})


def ten_days():
    days = [FIRST_DAY + timedelta(number // 5 - 6) for number in range(50)]
    filled = [1 if day <= FIRST_DAY else None for day in days]
    shipped = [day + timedelta(2) if day < days[-6] else None for day in days]
    return pa.table({"day": days, "n": filled, "shipped_at": shipped, "note": ["a"] * 50})


def brief(findings):
    return sorted(f"{f.column or '-'} {f.kind} {f.rows or f.reason}" for f in findings)


@pytest.mark.engines("postgres", "bigquery", "spark")
def test_cases(engine):
    warehouse = engine.warehouse
    if engine.name == "postgres":
        warehouse.execute(TRY_TO_INT.format(engine.schema))
    found, wanted = {}, {}
    for number, group in enumerate(CASES[engine.name][: 1 if engine.name == "bigquery" else None]):
        table = warehouse.render(engine.load(f"t{number}", table_of(group["rows"])))
        for sql, finds in group["cases"].items():
            model = AuditedModel("m", sql.replace("SCHEMA", engine.schema))
            findings = audit_model(model, warehouse, {"t": table})
            found[sql], wanted[sql] = brief(findings), sorted(finds)
            if finds[:1] == ["n nulled 2"] and " where " not in sql and "(v as" not in sql:
                assert (findings[0].since, sorted(findings[0].samples)) == (
                    "2023-07-13",
                    ["2円", "abc"],
                )
    assert found == wanted


@pytest.mark.engines("duckdb", "postgres", "spark")
def test_an_insert_casts_each_value_to_the_type_of_its_column(engine):
    cents = pa.array([Decimal("1.50")], pa.decimal128(9, 2))
    table = engine.load("t", pa.table({"n": [1], "price": cents, "day": [FIRST_DAY], "x": [0.5]}))
    cases = {
        "select 2 as n, 1.5 as price, date '2023-07-13' as day, 1 as x, 'a' as added": [],
        "select 2.0 as n, 1.500 as price, timestamp '2023-07-13 00:00:00' as day": [],
        "select 1.5 as n, 1.005 as price": ["n altered 1", "price altered 1"],
        "select cast(2.5 as float8) as n": ["n altered 1"],
        "select timestamp '2023-07-13 10:00:00' as day": ["day altered 1"],
        "with a as (select 9007199254740993 as x) select * from a": ["x altered 1"],
        "select * from (select concat('1', '.5') as n) as a": ["n altered 1"],
    }
    for sql, finds in cases.items():
        sql = sql.replace("float8", "double") if engine.name == "spark" else sql
        model = AuditedModel("m", sql, relation=table, keeps_column_types=True)
        assert brief(audit_model(model, engine.warehouse)) == finds, sql
    contract = {"n": "decimal(9, 2)", "price": "decimal(9, 2)"}
    model = replace(model, sql="select 1.5 as n, 1.005 as price", contract_types=contract)
    assert brief(audit_model(model, engine.warehouse)) == ["n altered 1"]


@pytest.mark.engines("postgres", "bigquery", "spark")
def test_null_onset(engine):
    table = engine.load("t", ten_days())
    model = node("t", schema=table.schema, database=table.database)
    findings = Nights(engine.warehouse.dialect).build([model], engine.warehouse)
    assert (brief(findings), findings[0].since) == (["n null_onset 15"], "2023-07-13")


class Reference:
    """zetasql in a warehouse's place, with one table, `t`."""

    dialect = "bigquery"
    types = {pa.int64(): "INT64", pa.string(): "STRING", pa.date32(): "DATE"}  # noqa: RUF012

    def __init__(self, run, table):
        self.run = run
        self.schema = [Column(f.name, self.types[f.type], f.type) for f in table.schema]
        struct = ", ".join(f"{column.name} {column.sql_type}" for column in self.schema)
        rows = (
            ", ".join(literal_sql(v, "bigquery") for v in r.values()) for r in table.to_pylist()
        )
        self.rows = f"select * from unnest(array<struct<{struct}>>[({'), ('.join(rows)})])"

    def columns(self, relation):
        return self.schema

    def scan(self, relation):
        return "t"

    def query(self, sql):
        rows = self.run(f"with t as ({self.rows}) ({sql})")
        return pa.table({str(n): column for n, column in enumerate(zip(*rows, strict=True))})


def test_bigquery_values(zetasql):
    found, wanted = {}, {}
    for group in CASES["bigquery"]:
        reference = Reference(zetasql, table_of(group["rows"]))
        for sql, finds in group["cases"].items():
            found[sql] = brief(audit_model(AuditedModel("m", sql), reference))
            wanted[sql] = sorted(finds)
    assert found == wanted


def test_bigquery_details(zetasql):
    reference = Reference(zetasql, table_of(CASES["bigquery"][0]["rows"]))
    model = AuditedModel("m", "select max(safe_cast(x as int64)) as n from t")
    (found,) = audit_model(model, reference)
    assert (found.total_rows, sorted(found.samples)) == (5, ["2円", "abc"])
    assert (found.since, found.source_column) == ("2023-07-13", "t.x")
