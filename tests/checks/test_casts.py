import json
from pathlib import Path

import pytest
import yaml

from kenpin.checks.model import AuditedModel
from kenpin.engines.duckdb import DuckDBWarehouse
from kenpin.sql.literals import literal_sql
from tests.checks.nodes import audit_model

# The CTE that goes before the cases under each key.
OPENINGS = {
    "cases": "",
    "after_typed": "with typed as (select *, try_cast(x as int) as n from t) ",
    "after_joined": "with joined as (select a.id, a.kind, a.y, b.kind as partner "
    "from t as a join t as b on try_cast(a.x as int) = b.id) ",
}


def cases():
    for groups in yaml.safe_load((Path(__file__).parent / "cases.yml").read_text()).values():
        for group in groups:
            for key, opening in OPENINGS.items():
                for sql, finds in group.get(key, {}).items():
                    yield pytest.param(group["rows"], opening + sql, finds, id=f"{key}: {sql}")


@pytest.fixture(scope="module")
def warehouse():
    with DuckDBWarehouse.open() as opened:
        opened.execute("set lambda_syntax = 'ENABLE_SINGLE_ARROW'")
        yield opened


def fill(warehouse, rows):
    warehouse.execute("create or replace table t (id int, x text, y text, kind text)")
    padded = ([number, *row, None, None][:4] for number, row in enumerate(rows, start=1))
    values = ", ".join(f"({', '.join(literal_sql(v, 'duckdb') for v in row)})" for row in padded)
    warehouse.execute(f"insert into t values {values}")


def brief(findings):
    return sorted(f"{f.column or '-'} {f.kind} {f.rows or f.reason}" for f in findings)


@pytest.mark.parametrize(("rows", "sql", "finds"), list(cases()))
def test_case(warehouse, rows, sql, finds):
    fill(warehouse, rows)
    warehouse.query(sql)
    assert brief(audit_model(AuditedModel("m", sql), warehouse)) == sorted(finds)


def test_the_public_cases(warehouse, shared):
    for case in json.loads((shared / "cases" / "audit.json").read_text())["cases"]:
        warehouse.execute(f"create or replace table t as {case['input']}")
        found = audit_model(AuditedModel("m", case["model"].replace("INPUT", "t")), warehouse)
        wanted = [f"{e['column']} {e['kind']} {e['rows']}" for e in case["errors"]]
        assert brief(found) == wanted, case["id"]
