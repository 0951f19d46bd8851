"""Locks, and views that dbt does not know."""

import pytest

from tests.fixtures.projects import by_model, checks_yaml
from tests.publishing.nights import POSITIVE, ROW, TESTED, model


def project(shop, postgres):
    extra = "{% if var('night') < 9 %}, 1 as extra{% endif %}"
    return shop.target(**postgres.target).write(
        {
            "macros/positive.sql": POSITIVE,
            "models/orders.sql": model("table", ROW + extra, indexes=[{"columns": ["id"]}]),
            "models/shown.sql": "select id from {{ ref('orders') }}",
            "models/tests.yml": checks_yaml(orders=TESTED),
        }
    )


def build(kenpin, shop, night):
    return kenpin("build", shop.flag, f"--vars={{night: {night}, amount: 1}}", "--format=json")


def test_views_above_a_table_stay_with_their_grants(shop, kenpin, postgres):
    schema, execute = postgres.schema, postgres.warehouse.execute
    assert build(kenpin, project(shop, postgres), 1).code == 0
    execute(f"create view {schema}.theirs as select o.* from {schema}.orders o, {schema}.shown")
    execute(f"create materialized view {schema}.kept as select id from {schema}.theirs")
    execute(f"grant select on {schema}.theirs, {schema}.shown to public")

    good, unfit = build(kenpin, shop, 2), build(kenpin, shop, 9)

    assert good.code == 0, good.output
    assert by_model(unfit.json["models"]) == {"orders": "held", "shown": "error"}
    assert f"the view {schema}.theirs would not work" in unfit.json["models"][1]["message"]
    assert (postgres.rows("theirs"), postgres.rows("kept")) == ([(2, 1, 1)], [(2,)])
    assert postgres.warehouse.rows(
        f"select has_table_privilege('public', '{schema}.theirs', 'select'), "
        f"has_table_privilege('public', '{schema}.shown', 'select'), "
        f"(select count(*) from pg_index where indrelid = '{schema}.orders'::regclass)"
    ) == [(True, True, 1)]


def test_a_lock_that_is_never_released_leaves_the_table_as_it_was(
    shop, kenpin, postgres, monkeypatch
):
    assert build(kenpin, project(shop, postgres), 1).code == 0
    monkeypatch.setenv("KENPIN_LOCK_TIMEOUT", "1")
    settings = {key: postgres.target[key] for key in ("host", "port", "dbname", "user", "password")}

    with pytest.importorskip("psycopg").connect(**settings) as reader:
        reader.execute(f"select from {postgres.schema}.orders")
        blocked = build(kenpin, shop, 2)

    assert blocked.code == 1
    assert "another session kept a lock" in blocked.json["models"][0]["message"]
    assert postgres.rows("shown") == [(1,)]
    assert build(kenpin, shop, 3).code == 0
    assert postgres.rows("shown") == [(3,)]
