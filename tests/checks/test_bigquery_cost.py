"""What the checks scan where scans are billed."""

import re
from datetime import date, timedelta

import pyarrow as pa
import pytest

from kenpin.engines import Layout, Relation, ScanBudget
from tests.checks.nodes import Nights, node

pytestmark = pytest.mark.engines("bigquery")

FIRST = date(2024, 3, 1)
GIB = 2**30


class Events:
    """A table that is partitioned by day, a source that is a view over it, and a model's view."""

    def __init__(self, engine, monkeypatch, sql):
        self.warehouse, self.sent = engine.warehouse, []
        self.engine, self.nights = engine, Nights("bigquery")
        self.add(range(8))
        names = {name: self.warehouse.render(engine.relation(name)) for name in ("t", "raw", "m")}
        sql = sql.format(**names)
        self.warehouse.execute(f"create view {names['raw']} as select * from {names['t']}")
        self.warehouse.execute(f"create view {names['m']} as {sql}")
        place = {"schema": engine.schema, "database": engine.relation("t").database}
        source = node(
            "raw", kind="source", source_name="app", config={"materialized": None}, **place
        )
        self.nodes = [source, node("m", sql, config={"materialized": "view"}, **place)]
        connection = self.warehouse.client._connection
        send = connection.api_request

        def priced(**request):
            """Each day that a query names costs 1 GiB, and naming none costs 100."""
            answer, configuration = (
                send(**request),
                (request.get("data") or {}).get("configuration"),
            )
            sql = (configuration or {}).get("query", {}).get("query", "")
            if sql and "INFORMATION_SCHEMA" not in sql.upper():
                if configuration.get("dryRun"):
                    price = (len(days_in(sql)) or 100) * GIB
                    answer["statistics"]["query"]["totalBytesProcessed"] = str(price)
                else:
                    self.sent.append(days_in(sql))
            return answer

        monkeypatch.setattr(connection, "api_request", priced)

    def add(self, days, x="1", n=1):
        dates = [FIRST + timedelta(day) for day in days for _ in range(20)]
        # Its name would make it the evident date column.
        rows = {"created_at": [FIRST] * len(dates), "p": dates, "x": [x] * len(dates)}
        rows["n"] = pa.array([n] * len(dates), pa.int64())
        table = Relation("t", self.engine.schema, layout=Layout(partition_by="p"))
        self.engine.load(table, rows, "append")

    def build(self, budget=10_000):
        self.sent.clear()
        self.warehouse.budget = ScanBudget(budget * GIB)
        self.findings = self.nights.build(self.nodes, self.warehouse)
        return [(finding.kind, finding.rows) for finding in self.findings]


def days_in(sql):
    """Return the days in the ranges that a query names, counted from the first."""
    ranges = re.findall(r">= \D*(2024-\d\d-\d\d)[^<]*< \D*(2024-\d\d-\d\d)", sql)
    ends = [[(date.fromisoformat(day) - FIRST).days for day in pair] for pair in ranges]
    return sorted({day for start, end in ends for day in range(start, end)})


def test_a_second_build_reads_only_the_partitions_that_changed(engine, monkeypatch):
    sql = "select created_at, p, n, safe_cast(x as int64) as amount from {raw}"
    events = Events(engine, monkeypatch, sql)
    assert (events.build(), events.sent) == ([], [[], [7]])
    assert (events.build(), events.sent) == ([], [])

    events.add([8, 9])
    assert (events.build(), events.sent) == ([], [[8, 9], [9]])

    events.add([2], x="abc")
    for _ in range(2):
        assert (events.build(), events.sent[0]) == ([("nulled", 20)], [2])
    assert events.findings[0].source_column == "raw.x"

    events.add([10], n=None)
    assert events.build()[1:] == [("null_onset", 20)]
    assert (events.findings[1].since, events.findings[1].since_column) == ("2024-03-11", "p")


def test_the_budget_stops_a_larger_scan_and_the_newest_rows_are_still_read(engine, monkeypatch):
    events = Events(engine, monkeypatch, "select p, safe_cast(x as int64) as amount from {t}")
    events.add([8], x="abc")

    assert events.build(budget=5)[:2] == [("unchecked", None), ("nulled", 20)]
    assert "would scan 100.0 GiB" in events.findings[0].reason
    assert "--scan-budget" in events.findings[0].fix
    assert [] not in events.sent


def test_a_table_that_requires_a_filter_gets_one_in_every_query(engine, monkeypatch):
    sql = (
        "select p, safe_cast(x as int64) as y, case n when 1 then 1 when 2 then 4 end as z from {t}"
    )
    # The emulator does not keep the option.
    monkeypatch.setattr("kenpin.engines.bigquery.partitions.needs_filter", lambda table: True)
    events = Events(engine, monkeypatch, sql)
    assert (events.build(), events.sent) == ([], [[*range(8)], [*range(8)], [7]])

    events.add([8], n=3)
    assert events.build()[0] == ("unmapped", 20)
    assert events.sent[:3] == [[8]] * 3
