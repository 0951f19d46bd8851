"""kenpin diff --base --defer, and the estimate."""

import shutil

import pytest

from kenpin.diff.models.build import Build
from kenpin.diff.models.flags import Flags
from kenpin.diff.models.noise import Traits
from kenpin.diff.models.one_model import OneModel
from kenpin.diff.outcome import outcome_of
from kenpin.diff.rows.local_duckdb import open_local_duckdb
from kenpin.diff.rows.side import Side
from kenpin.diff.rules import DiffOptions
from kenpin.engines import ScanBudget
from kenpin.progress import SILENT
from kenpin.project import Node
from kenpin.report.markdown import to_markdown
from kenpin.results import EXIT_CODES
from tests.diff.test_revisions import CHAIN, FIXED_SCHEMAS, ORDERS, TABLE, build, diff
from tests.fixtures.projects import by_model

ONE_SCHEMA = {
    "macros/schemas.sql": FIXED_SCHEMAS.replace("PREFIX ~ (custom or '')", "target.schema")
}


def test_unchanged_ancestors_are_read_where_they_are(kenpin, repository):
    repository.commit({**CHAIN, "models/shop_ids.sql": TABLE + "select 'a' as shop where false"})
    build(repository)
    repository.commit({"models/shop_ids.sql": TABLE + "select 'a' as shop"})
    join = "{{ ref('orders') }} join {{ ref('shop_ids') }} using (shop)"
    repository.edit("models/shops.sql", "{{ ref('orders') }}", join)

    tables, run = diff(kenpin, repository, "--base=main", "--defer")

    # An empty table is built, since any two versions agree on it.
    assert by_model(tables.values()) == {"shop_ids": "same", "shops": "different"}
    assert (tables["shops"]["rows_before"], tables["shops"]["rows_after"]) == (2, 1)
    assert any(note.endswith("(--defer): shop.main_marts.orders.") for note in run.json["notes"])


def test_a_manifest_says_where_they_are_and_which_are_outdated(kenpin, repository, postgres):
    postgres.write_profile(repository.root, "shop")
    repository.commit({**CHAIN, **ONE_SCHEMA})
    build(repository)
    shutil.copytree(repository.root / "target", repository.root / "out")
    repository.target(**{**postgres.target, "schema": f"{postgres.schema}_ci"})
    repository.edit("models/orders.sql", "- 10", "- 20").commit()
    repository.edit("models/shops.sql", "sum(", "max(")

    tables, _ = diff(kenpin, repository, "--base=main", "--defer", "--state=out")

    assert by_model(tables.values()) == {"orders": "same", "shops": "different"}
    assert tables["shops"]["samples"][0]["before"] == {"paid": "330"}
    assert postgres.rows("orders")[1] == (2, "a", 240)


def test_a_build_over_the_budget_is_not_started(kenpin, repository, bigquery, monkeypatch):
    bigquery.write_profile(repository.root, "shop")
    repository.commit({**CHAIN, "seeds/raw_orders.csv": ORDERS})
    repository.edit("models/orders.sql", ">= 200", ">= 300")
    asked = []
    # The emulator's dry runs have no price.
    monkeypatch.setattr(
        type(bigquery.warehouse), "estimate", lambda _, sql: asked.append(sql) or 2**36
    )

    _, run = diff(kenpin, repository, "--base=main", code=2)

    assert "will scan about 128.0 GiB" in run.json["errors"][0]["problem"]
    # The one table's query, through the view that it reads.
    (query,) = asked
    assert (">= 300" in query, "raw_orders" in query) == (True, True)
    assert " OK " not in run.stderr


def test_two_tables_have_the_budget_too(kenpin, bigquery, monkeypatch):
    bigquery.load("a", {"n": [1]})
    monkeypatch.setattr(
        type(bigquery.warehouse), "stream", lambda self, sql: self.budget.reserve(2000)
    )
    monkeypatch.setattr(type(bigquery.warehouse), "query", type(bigquery.warehouse).stream)

    run = kenpin("diff", bigquery.url("a"), bigquery.url("a"), "--scan-budget=1KiB")

    assert (run.code, "scan budget of 1.0 KiB" in run.stdout) == (2, True)


@pytest.mark.parametrize(("queries", "status", "code"), [(1, "unchecked", 2), (2, "different", 1)])
def test_a_comparison_over_the_budget_never_passes(monkeypatch, queries, status, code):
    with open_local_duckdb(None, SILENT) as local:
        sides = [Side.of(local.warehouse, f"(select {n} as n)") for n in (1, 2)]
        node = Node.from_entry(
            {"unique_id": "m", "resource_type": "model", "name": "m"}
            | {"package_name": "p", "original_file_path": "m.sql"}
        )
        one = Build("base", {"m": node}, {}, connect=None)
        budget, fetch = ScanBudget(queries), Side.fetch

        def billed(side, sql):
            budget.reserve(int("limit 2000" not in sql))
            return fetch(side, sql)

        monkeypatch.setattr(Side, "fetch", billed)
        model = OneModel("m", (one, one), Flags(DiffOptions()), Traits(), True, (), False)
        result = model.compare(*sides, local)

    assert (result.status, EXIT_CODES[outcome_of([result]).status]) == (status, code)
    assert "would scan 1 B" in to_markdown(outcome_of([result]))
