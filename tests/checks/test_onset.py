import pytest

from kenpin.checks import Auditor
from kenpin.checks.protocol import AuditedRun
from kenpin.engines.duckdb import DuckDBWarehouse
from tests.checks.nodes import Nights, node

# `d` counts 43 days from June 7, so that 36 is July 13; `r` is evenly spread over 0 to 99.
ROWS = """
    select i, (i // {per_day})::int as d, date '2023-06-07' + d as when_, hash(i) % 100 as r,
        (hash(i, 1) % 10)::int as wait
    from range(43 * {per_day}) as r(i)
"""
DATED = "when_ as order_date, "


@pytest.fixture(scope="module")
def warehouse():
    with DuckDBWarehouse.open() as opened:
        yield opened


def onsets(warehouse, columns, /, per_day=50, where="true", **settings):
    rows = ROWS.format(per_day=per_day)
    warehouse.execute(f"create or replace table t as select {columns} from ({rows}) where {where}")
    auditor = Auditor(AuditedRun("duckdb"))
    findings = auditor.inspect("after_build", node("t", kenpin=settings), warehouse)
    return None if auditor.take_notes() else findings


@pytest.mark.parametrize("per_day", [1, 50])
@pytest.mark.parametrize(
    "columns",
    [
        DATED + "if(d < 36, i, null) as c",
        DATED + "if(d < 36, 'x', '') as c",
        DATED + "if(d between 5 and 35, i, null) as c",
        DATED + "if(d < 36, date '1990-01-01', null) as c",
        DATED + "if(d < 36, when_ + 60, null) as c",
        DATED + "if(d < 36, i, null) as c, if(d + 2 <= 42, when_ + 2, null) as shipped_at",
        "when_ + interval 9 hour as created_at, if(d < 36, i, null) as c",
        "(when_ + interval 9 hour)::timestamptz as ts, if(d < 36, i, null) as c",
        "strftime(when_, '%Y%m%d') as 日付, if(d < 36, i, null) as c",
        "if(i = 0, date '9999-12-31', when_) as day, if(d < 36, i, null) as c",
    ],
)
def test_a_column_that_went_empty_is_found(warehouse, columns, per_day):
    (found,) = onsets(warehouse, columns, per_day)
    assert (found.column, found.kind, found.severity) == ("c", "null_onset", "warn")
    assert (found.since, found.rows) == ("2023-07-13", 7 * per_day)
    assert [day.affected for day in found.by_day[-8:]] == [0] + [per_day] * 7


@pytest.mark.parametrize(
    ("column", "since"),
    [
        ("if(d < 36 and r < 30, i, null) as c", "2023-07-13"),
        ("if(d < 36 or i % 500 = 499, i, null) as c", "2023-07-13"),
        ("if(d < 42, i, null) as c", "2023-07-19"),
        ("if(d < 10 and d + wait // 4 <= 42, when_ + wait // 4, null) as shipped_at", "2023-06-17"),
    ],
)
def test_a_larger_table_shows_more(warehouse, column, since):
    assert [found.since for found in onsets(warehouse, DATED + column, 500)] == [since]


@pytest.mark.parametrize("per_day", [1, 5, 200])
@pytest.mark.parametrize(
    "columns",
    [
        "i as c, null::int as never",
        "if(d + 3 <= 42, when_ + 3, null) as shipped_at",
        "if(d + 3 <= 42, when_ + 3, null) as x, if(x is null, null, 'yamato') as y",
        "if(d + 1 + wait <= 42, when_ + 1 + wait, null) as x",
        "if(d < 39, when_ + 4, null) as 出荷日, if(d < 39, i, null) as tracking_number",
        "if(d + 2 + wait <= 42 and per_day > 100, i, null) as fades",
        "if(d % 7 < 5, i, null) as weekdays_only",
        "if(d % 14 = 3, i, null) as paydays_only",
        "if(i % (per_day * 9) = 0, 'gift', null) as rare",
        "if(d > 40, i, null) as new",
    ],
)
def test_a_column_that_is_empty_by_nature_is_not(warehouse, columns, per_day):
    columns = columns.replace("per_day", str(per_day))
    assert onsets(warehouse, DATED + columns, per_day) == []
    assert onsets(warehouse, DATED + columns, per_day, where="d < 42") == []


def test_a_table_with_no_dated_rows_is_not_called_clean(warehouse):
    assert onsets(warehouse, "i, if(d < 36, i, null) as c") is None
    assert onsets(warehouse, "'7/13/23' as order_date, if(d < 36, i, null) as c") is None
    assert onsets(warehouse, DATED + "i", where="false") is None
    assert onsets(warehouse, "i", severity="ignore") == []


def test_settings(warehouse):
    columns = "when_ as birthday, if(d < 36, i, null) as c"
    assert onsets(warehouse, columns) is None
    assert onsets(warehouse, columns, date_column="birthday", severity="error")[0].failed
    ignored = {"c": {"severity": "ignore"}}
    assert onsets(warehouse, columns, date_column="birthday", columns=ignored) == []


@pytest.mark.parametrize("name", ["shipping_fee", "closing_price", "支払金額"])
def test_a_name_excuses_no_column(warehouse, name):
    (found,) = onsets(warehouse, DATED + f"if(d < 41, i, null) as {name}")
    assert (found.column, found.rows) == (name, 100)


def test_a_few_rows_are_no_evidence(warehouse):
    assert onsets(warehouse, DATED + "if(d < 20, i, null) as c", per_day=1) == []


def test_a_column_that_was_filled_in_later_may_lag_but_a_broken_one_stays_reported(warehouse):
    nights, model, found = Nights("duckdb"), node("t"), []
    for today in (40, 41, 42):
        columns = DATED + f"if(d <= {today} - 3, i, null) as late, if(d < 36, i, null) as broken"
        onsets(warehouse, columns, where=f"d <= {today}")
        found.append([finding.column for finding in nights.build([model], warehouse)])
    assert found == [["late", "broken"], ["broken"], ["broken"]]


def test_a_column_is_reported_where_it_starts_with_the_columns_that_it_reaches(warehouse):
    onsets(warehouse, DATED + "i, if(d < 36, i, null) as c")
    sql = {
        "undated": "select i, c * 2 as twice from main.t",
        "mart": "select order_date, twice as price, if(i < 1900, i, null) as own "
        "from main.undated join main.t using (i)",
        "daily": "select order_date, sum(price) as total from main.mart group by 1",
    }

    def findings(**settings):
        nodes = [node("t", kenpin=settings)]
        for name, select in sql.items():
            warehouse.execute(f"create or replace table {name} as {select}")
            nodes.append(node(name, select, parents=nodes))
        return [(f.model, f.column, f.reaches) for f in Nights("duckdb").build(nodes, warehouse)]

    assert findings() == [("t", "c", ["mart.price", "daily.total"]), ("mart", "own", [])]
    assert findings(accept_kinds=["null_onset"]) == [("mart", "own", [])]


def test_one_scan_serves_the_check_and_the_history(warehouse, monkeypatch):
    onsets(warehouse, DATED + "i")
    scans, query, nights = [], warehouse.query, Nights("duckdb")
    monkeypatch.setattr(warehouse, "query", lambda sql: scans.append(sql) or query(sql))
    assert nights.build([node("t")], warehouse) == []
    assert (len(scans), nights.history[0].tables["t"].rows) == (1, 43 * 50)


@pytest.mark.parametrize(
    ("results", "was_whole", "kinds"),
    [
        ("select i, i as score from t where i < 1800", False, []),
        ("select i, i as score from t where i < 1800", True, ["unmatched", "null_onset"]),
        ("select if(i < 1800, i, -i) as i, i as score from t", False, ["null_onset"]),
        ("select i, if(i < 1800, i, null) as score from t", False, ["null_onset"]),
    ],
)
def test_games_that_are_not_played_yet_are_no_broken_join(warehouse, results, was_whole, kinds):
    onsets(warehouse, DATED + "i")
    sql, nights = "select order_date, score from t left join results using (i)", Nights("duckdb")
    for rows in ["select i, i as score from t"] * was_whole + [results] * 2:
        warehouse.execute(f"create or replace table results as {rows}")
        warehouse.execute(f"create or replace table games as {sql}")
        found = nights.build([node("games", sql)], warehouse)
    assert [finding.kind for finding in found] == kinds
