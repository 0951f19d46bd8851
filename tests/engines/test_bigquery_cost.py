"""What kenpin learns from BigQuery without a scan, and how much it may scan."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime

import pytest

from kenpin.engines import Layout, OverBudgetError, QueryError, Relation, ScanBudget

GIB = 2**30


@pytest.fixture
def queries(bigquery, monkeypatch):
    """The configuration of each query that is run. A dry run finds `queries.price` bytes."""

    class Queries(list):
        price = 3 * GIB

    connection, sent = bigquery.warehouse.client._connection, Queries()
    send = connection.api_request

    def priced(**request):
        answer = send(**request)
        configuration = (request.get("data") or {}).get("configuration", {})
        if configuration.get("dryRun"):
            answer["statistics"]["query"]["totalBytesProcessed"] = str(sent.price)
        elif "query" in configuration:
            sent.append(configuration["query"])
        return answer

    monkeypatch.setattr(connection, "api_request", priced)
    return sent


def test_a_query_past_the_budget_is_not_sent_and_says_its_price(bigquery, queries):
    warehouse = bigquery.warehouse
    assert (warehouse.budget.limit, warehouse.estimate("select 1")) == (100 * GIB, 3 * GIB)
    warehouse.budget = ScanBudget(7 * GIB)

    with ThreadPoolExecutor(4) as threads:
        runs = [threads.submit(warehouse.query, "select 1") for _ in range(4)]

    refusals = [run.exception() for run in runs if run.exception()]
    assert [(type(e), e.price, e.left) for e in refusals] == [(OverBudgetError, 3 * GIB, GIB)] * 2
    assert "would scan 3.0 GiB" in refusals[0].problem
    assert (len(queries), warehouse.budget.scanned) == (2, 6 * GIB)


def test_a_query_that_fails_costs_no_budget(bigquery, queries):
    bigquery.warehouse.budget = ScanBudget(3 * GIB)

    with pytest.raises(QueryError, match="stop"):
        bigquery.warehouse.query("select error('stop')")

    assert bigquery.warehouse.query("select 1").num_rows == 1


def test_a_query_of_unknown_price_is_capped_by_the_budget(bigquery, queries):
    queries.price = 0

    bigquery.warehouse.query("select 1")

    assert queries[0]["maximumBytesBilled"] == str(100 * GIB)


def test_a_load_is_counted_but_neither_stopped_nor_charged(bigquery, queries):
    budget = bigquery.warehouse.budget = ScanBudget(3 * GIB)

    bigquery.load("t", {"id": [1]})
    bigquery.load("t", {"id": [2]}, "merge", ["id"])

    assert budget.scanned == len(queries) * 3 * GIB > budget.limit
    assert bigquery.rows("t") == [(1,), (2,)]


def test_rows_and_a_views_sql_come_from_metadata(bigquery, queries):
    warehouse, view = bigquery.warehouse, bigquery.relation("v")
    table = bigquery.load("t", {"id": [1, 2]})
    warehouse.execute(f"create view {warehouse.render(view)} as select id from {table}")
    queries.clear()

    assert (warehouse.count(table), warehouse.partitioning(table), queries) == (2, None, [])
    known = warehouse.metadata(view)
    assert (known.rows, known.changed_at, "id" in known.view_sql) == (None, None, True)
    assert warehouse.metadata(bigquery.relation("missing")) is None


@pytest.mark.engines("bigquery")
@pytest.mark.parametrize(
    ("unit", "values"),
    [
        ("DAY", [date(2024, 2, 28), date(2024, 2, 29), date(2024, 3, 2)]),
        ("MONTH", [date(2023, 12, 31), date(2024, 1, 31), date(2024, 2, 1)]),
        ("YEAR", [datetime(2023, 12, 31, 23), datetime(2024, 12, 31), datetime(2025, 1, 1)]),
        ("HOUR", [datetime(2024, 1, 1, hour, 59, tzinfo=UTC) for hour in (0, 1, 23)]),
    ],
)
def test_a_condition_reads_just_the_chosen_partitions(engine, unit, values):
    warehouse, layout = engine.warehouse, Layout(partition_by="at", partition_unit=unit)
    relation = Relation("t", engine.schema, layout=layout)
    engine.load(relation, {"id": range(4), "at": [*values, None]})
    known = warehouse.partitioning(relation)

    def ids(*numbers):
        condition = known.condition([known.partitions[n] for n in numbers], "t.`at`")
        sql = f"select id from {warehouse.render(relation)} as t where {condition} order by id"
        return tuple(warehouse.query(sql)[0].to_pylist())

    assert (known.column, [each.rows for each in known.partitions]) == ("at", [1] * 4)
    for chosen in [(), (0,), (1,), (3,), (0, 2), (0, 1, 2, 3)]:
        assert ids(*chosen) == chosen
    assert known.condition(known.partitions[:2], "at").count(">=") == 1


@pytest.mark.usefixtures("bigquery_port")
def test_the_last_range_partition_ends_with_the_range():
    from google.cloud import bigquery

    from kenpin.engines.bigquery.partitions import described

    table = bigquery.Table("p.d.t", [bigquery.SchemaField("n", "INTEGER")])
    table.range_partitioning = bigquery.RangePartitioning(bigquery.PartitionRange(-5, 12, 10), "N")
    listed = [
        {"partition_id": id, "total_rows": 1, "last_modified_time": None}
        for id in ("-5", "5", "__UNPARTITIONED__")
    ]

    known = described(table, listed)

    assert known.condition(known.partitions[1:], "n") == (
        "((n >= 5 and n < 12) or (n is null or n < -5 or n >= 12))"
    )
