"""The rules about rows, on tables that change between builds."""

import json
import random
import re
from collections import Counter
from pathlib import Path

import pyarrow as pa
import pytest
import sqlglot
import yaml
from sqlglot import exp

from kenpin.checks import Auditor
from kenpin.checks.protocol import AuditedRun
from kenpin.engines import Column, Relation, Warehouse
from kenpin.engines.duckdb import DuckDBWarehouse
from kenpin.sql.literals import literal_sql
from tests.checks.nodes import Nights, node

OWN = yaml.safe_load((Path(__file__).parent / "row_cases.yml").read_text())
BLOCK = re.compile(r"\{% if is_incremental\(\) %\}(.*)\{% endif %\}")


class Shop:
    """A case's tables are changed in DuckDB, and copied to any other engine."""

    def __init__(self, case, tables=OWN["tables"], engine=None):
        self.case, self.engine, self.local = case, engine, DuckDBWarehouse.open()
        self.warehouse = engine.warehouse if engine else self.local
        self.nights, self.is_built, self.copied = (
            Nights(self.warehouse.dialect, ["before_build"]),
            False,
            {},
        )
        self.change(f"create table {name} as {sql}" for name, sql in tables.items())
        self.change(case.get("before", []))
        self.change(f"create view {n} as {sql}" for n, sql in case.get("parents", {}).items())

    def change(self, statements):
        for statement in statements:
            self.local.execute(statement)

    def build(self, **settings):
        case = self.case
        raw = case["model"]
        if "new" in case:
            raw = raw.replace("NEW", f"{{% if is_incremental() %}}{case['new']}{{% endif %}}")
        sql = BLOCK.sub(r"\1" * self.is_built, raw)
        config = case.get("config", {}) | {"materialized": "incremental" if sql != raw else "table"}
        nodes = {name: self.node(name, kind="seed") for name in ("orders", "products", "stores")}
        nodes |= {name: self.node(name, own) for name, own in case.get("parents", {}).items()}
        model = self.node("m", sql, raw_code=raw, config=config, kenpin=settings)
        self.copy_tables(" ".join([sql, *case.get("parents", {}).values()]))
        tests = [
            node(
                f"{test}_{name}",
                kind="test",
                parents=[nodes[each] for each in (*to, name)],
                column_name=column,
                test_metadata={"name": test},
                config={"severity": "ERROR"},
            )
            for name, column, test, *to in case.get("tests", [])
        ]
        self.findings = self.nights.build([model], self.warehouse, [*nodes.values(), *tests])
        if sql != raw and not any(finding.failed for finding in self.findings):
            self.local.execute(f"create or replace table m as {BLOCK.sub('', raw)}")
            self.is_built = True
        return [f"{f.kind} {f.severity} {f.rows or f.reason}" for f in self.findings]

    def node(self, name, sql=None, **entry):
        if sql and self.engine:
            tree = sqlglot.parse_one(sql, "duckdb")
            for table in tree.find_all(exp.Table):
                if table.name not in {cte.alias for cte in tree.find_all(exp.CTE)}:
                    table.set("db", exp.to_identifier(self.engine.schema))
            sql = tree.sql(self.warehouse.dialect)
        return node(name, sql, schema=self.engine.schema if self.engine else "main", **entry)

    def copy_tables(self, sql):
        names = self.local.query("show tables")[0].to_pylist() if self.engine else []
        for name in (name for name in names if re.search(rf"\b{name}\b", sql)):
            rows = self.local.query(f"from {name}")
            if rows != self.copied.get(name):
                self.engine.load(name, rows)
                self.copied[name] = rows


def check(shop, case):
    assert shop.build() == case.get("first", [])
    shop.change(case.get("then", []))
    assert shop.build() == case.get("second", [])


@pytest.mark.parametrize("case", OWN["cases"], ids=lambda case: case["model"])
def test_case(case):
    check(shop := Shop(case), case)
    if case.get("second"):
        assert shop.build() == case["second"]


@pytest.mark.engines("postgres", "spark")
def test_cases_in_other_dialects(engine):
    copied = {}
    cases = [case for case in OWN["cases"] if case.get("everywhere")]
    if engine.name == "spark":
        # It is slow, so it gets one case of each kind.
        cases = {case["second"][0].split()[0]: case for case in cases if "second" in case}.values()
    for case in cases:
        shop = Shop(case, engine=engine)
        shop.copied = copied
        check(shop, case)
        if copied.pop("m", None):
            engine.warehouse.drop(engine.relation("m"))


def check_public_cases(shared, engine=None):
    document, copied = json.loads((shared / "cases" / "rows.json").read_text()), {}
    for case in document["cases"]:
        sql = re.sub(r"\b[A-Z_]{4,}\b", lambda name: name[0].lower(), case["model"])
        config = dict(re.findall(r"(unique_key|incremental_strategy)='(.*?)'", sql))
        sql = re.sub(r"\{\{ config.*?\}\}", "", sql).replace("{{ this }}", "m")
        if engine and engine.name == "postgres":
            sql = sql.replace("regexp_extract(", "regexp_substr(")
        shop = Shop(case | {"model": sql, "config": config}, document["tables"], engine)
        shop.copied = copied
        for changes, key in (([], "first"), (case["then"], "second"), ([], "second")):
            shop.change(changes)
            shop.build()
            found = [
                {name: getattr(f, name) for name in ("kind", "severity", "rows")}
                for f in shop.findings
            ]
            wanted = [{"rows": found and found[0]["rows"], **each} for each in case[key]]
            assert found == wanted, (case["id"], shop.findings)
        if copied.pop("m", None):
            engine.warehouse.drop(engine.relation("m"))


def test_the_public_cases(shared):
    check_public_cases(shared)


@pytest.mark.engines("postgres", "spark")
def test_the_public_cases_in_other_dialects(shared, engine):
    check_public_cases(shared, engine)


JOINED = "select p.category, sum(o.amount) as revenue from orders o join products p using (sku)"


def test_a_finding_names_the_join_its_keys_its_first_day_and_the_amount():
    shop = Shop({"model": f"{JOINED} group by 1"})
    shop.build()
    shop.change([OWN["changes"][0], OWN["changes"][4]])
    shop.build()
    assert [(f.headline, f.samples, f.since, f.expression) for f in shop.findings] == [
        (
            "1 of 201 rows found no partner and were dropped, 500 of revenue",
            ["P99"],
            "2024-01-11",
            "JOIN products p ON o.sku = p.sku",
        ),
        (
            "4 of 201 rows found several partners and were repeated, 728 of revenue",
            ["P7"],
            "2024-01-01",
            "JOIN products p ON o.sku = p.sku",
        ),
    ]
    assert shop.build(samples=False) == ["dropped error 1", "repeated error 4"]
    assert not re.search("P99|P7|500|728", repr(shop.findings))
    assert shop.build(accept_values=["P99", "P7"]) == []
    shop.change([OWN["changes"][0].replace("P99", "P98")])
    assert shop.build(accept_values=["P99", "P7"]) == ["dropped error 1"]


def test_what_a_join_did_survives_an_edit_elsewhere():
    shop = Shop({"model": f"{JOINED} group by 1"})
    shop.build()
    shop.case["model"] = """
        with items as (select sku as code, name from products)
        select name, region from items join orders on code = orders.sku join stores using (store_id)
    """
    shop.change([OWN["changes"][4]])
    assert shop.build() == ["repeated error 4"]


def test_a_late_row_is_found_on_any_night_and_a_quiet_one_reads_one_column():
    new = "where order_date > (select max(order_date) from m)"
    shop = Shop({"model": "select order_id, order_date from orders NEW", "new": new})
    assert shop.build() == shop.build() == []
    scans, query, counts = [], shop.local.query, shop.local.counts
    shop.local.query = lambda sql: scans.append(sql) or query(sql)
    shop.local.counts = lambda sql: scans.append(sql) or counts(sql)
    shop.change([OWN["changes"][2]])
    assert (shop.build(), sum("orders" in sql for sql in scans)) == ([], 1)
    shop.change([OWN["changes"][3]])
    assert shop.build() == shop.build() == ["missed error 1"]
    assert (shop.findings[0].since, "lookback" in shop.findings[0].fix) == ("2024-01-03", True)


@pytest.mark.parametrize("seed", range(25))
def test_random_joins_against_a_count_by_brute_force(seed):
    rng = random.Random(seed)
    width, kind = rng.choice([1, 2]), rng.choice(["join", "left join"])
    only_facts, only_masters = rng.random() < 0.5, kind == "join" and rng.random() < 0.5
    masters = [(key, key % 3, True) for key in range(40)]
    facts = [(*rng.choice(masters)[:2], True) for _ in range(120)]
    on = " and ".join(f"f.{key} = d.{key}" for key in ["a", "b"][:width])
    right = "(select * from masters where ok) as d" if only_masters else "masters as d"
    tables = ["facts as f", right][:: -1 if kind == "join" and rng.random() < 0.5 else 1]
    joined = f"select f.a, f.ok, d.b from {tables[0]} {kind} {tables[1]} on {on}"
    where = "where ok" if only_facts else ""
    shop = Shop({"model": f"with j as ({joined}) select * from j {where}"}, {})

    def build():
        for name, rows in (("facts", facts), ("masters", masters)):
            values = ", ".join(map(str, rows)).replace("None", "null")
            shop.change([f"create or replace table {name} as from (values {values}) t(a, b, ok)"])
        shop.build()
        return {finding.kind: finding.rows for finding in shop.findings}

    assert build() == {}
    for _ in range(rng.randrange(8)):
        facts.append((rng.choice([None, *range(35, 45)]), rng.randrange(3), rng.random() < 0.7))
    masters = [(*row[:2], rng.random() < 0.9) for row in masters if rng.random() < 0.97]
    masters += rng.choices(masters, k=rng.randrange(3))

    wanted = Counter()
    for fact in (fact for fact in facts if fact[0] is not None and (fact[2] or not only_facts)):
        partners = [master for master in masters if master[:width] == fact[:width]]
        wanted["dropped" if kind == "join" else "unmatched"] += not partners
        wanted["repeated"] += sum(master[2] or not only_masters for master in partners) > 1
    assert build() == +wanted


def test_a_late_line_of_an_old_order_is_missed():
    case = {
        "before": ["create table lines as select order_id, 1 as line from orders"],
        "model": "select order_date, order_id, line from lines join orders using (order_id) NEW",
        "new": "where order_date > (select max(order_date) from m)",
    }
    shop = Shop(case)
    assert shop.build() == shop.build() == []
    shop.change(["insert into lines values (5, 2)"])
    assert shop.build() == ["missed error 1"]


def test_a_join_is_not_judged_by_a_part_of_its_partner():
    shop, model = Shop({}), node("m", "select * from orders join products using (sku)")
    swaps = {"products": "staged"}
    shop.change(["create table staged as from products limit 45"])
    auditor = Auditor(AuditedRun("duckdb"))
    assert auditor.inspect("before_build", model, shop.local, swaps)[0].kind == "dropped"
    assert auditor.inspect("before_build", model, shop.local, swaps, new_rows_only=True) == []


class Reference(Warehouse):
    """zetasql, the reference for BigQuery's SQL, over tables that each query spells out."""

    dialect, schema = "bigquery", "main"

    def __init__(self, run):
        self.run, self.tables, self.warehouse = run, {}, self

    def load(self, name, rows):
        self.tables[name] = rows

    def columns(self, relation):
        schema = self.tables[relation.name].schema if relation.name in self.tables else []
        types = {pa.string(): "STRING", pa.date32(): "DATE"}
        return [Column(f.name, types.get(f.type, "INT64"), f.type) for f in schema] or None

    def quote(self, name):
        return f"`{name}`"

    def query(self, sql):
        sql, tables = re.sub(r"`?main`?\.", "", sql), []
        for name in (name for name in self.tables if re.search(rf"\b{name}\b", sql)):
            struct = ", ".join(f"{c.name} {c.sql_type}" for c in self.columns(Relation(name)))
            values = (row.values() for row in self.tables[name].to_pylist())
            rows = "), (".join(", ".join(literal_sql(v, "bigquery") for v in row) for row in values)
            tables.append(f"{name} as (select * from unnest(array<struct<{struct}>>[({rows})]))")
        rows = self.run(f"with {', '.join(tables)} ({sql})")
        return pa.table({str(n): column for n, column in enumerate(zip(*rows, strict=True))})


def test_cases_on_bigquerys_reference(zetasql, monkeypatch):
    monkeypatch.setattr(Reference, "__abstractmethods__", frozenset())
    for case in (case for case in OWN["cases"] if case.get("everywhere")):
        check(Shop(case, engine=Reference(zetasql)), case)
