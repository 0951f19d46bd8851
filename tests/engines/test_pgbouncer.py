"""kenpin's commands through a pooler. The fixture then checks each pooled connection."""

import pytest

from kenpin.errors import KenpinError
from tests.fixtures.projects import sources_yaml


def test_a_projects_commands_pass_and_leave_nothing_behind(repository, kenpin, pgbouncer, scratch):
    declared = sources_yaml(sales={"path": "sales.csv", "columns": {"price": "string"}})
    declared["sources"][0]["schema"] = pgbouncer.schema
    model = "select id, price::numeric(9, 2) as price from {{ source('raw', 'sales') }}"
    repository.target(**pgbouncer.target).commit(
        {
            "sales.csv": "id,price\n1,1.50\n",
            "models/sources.yml": declared,
            "models/prices.sql": "{{ config(materialized='table') }} " + model,
        }
    )

    for command in ("load", "build", "audit"):
        run = kenpin(command, repository.flag, "--format=json")
        assert (run.code, run.json.get("findings") or []) == (0, []), run.output
    same = kenpin("diff", pgbouncer.url("prices"), pgbouncer.url("prices"))
    assert same.code == 0, same.output
    repository.edit("models/prices.sql", "id, ", "id + 1 as id, ")
    changed = kenpin("diff", "--base=main", repository.flag)
    assert (changed.code, "prices" in changed.output) == (1, True), changed.output


def test_settings_hold_for_each_statement_on_whichever_connection(pgbouncer):
    pgbouncer.target |= {"role": "pg_read_all_data", "search_path": pgbouncer.schema}
    names = ("TimeZone", "role", "search_path", "statement_timeout")
    sql = f"select {', '.join(f'current_setting({name!r})' for name in names)}"
    try:
        with pgbouncer.open(read_only=True) as reader:
            reader.set_option("statement_timeout", "9s")
            for _ in range(5):
                assert reader.rows(sql) == [("UTC", "pg_read_all_data", pgbouncer.schema, "9s")]
                with pytest.raises(KenpinError, match="read-only"):
                    reader.execute("create temporary table t (id int)")
            reader.use_server_time_zone()
            assert reader.rows(sql)[0][0] == "Asia/Tokyo"
    finally:
        del pgbouncer.target["role"]
