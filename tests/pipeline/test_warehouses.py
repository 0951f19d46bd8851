"""The same build on other warehouses."""

import pytest

from tests.fixtures.projects import by_model, sources_yaml
from tests.pipeline.test_census import expected_rows
from tests.pipeline.test_gate import AS_TEXT, BAD_DELIVERY, RAW, TABLE, found
from tests.servers.servers import PASSWORD


def in_schema(project, engine):
    """Put the project's source in the engine's own schema, which is dropped afterwards."""
    file = project.root / "models/sources.yml"
    file.write_text(
        file.read_text().replace("  tables:", f"  schema: {engine.schema}\n    tables:", 1)
    )
    engine.write_profile(project.root, project.root.name)
    return project


def test_the_census_builds_on_postgresql_and_no_output_has_the_password(example, kenpin, postgres):
    census = in_schema(example("census"), postgres)
    run = kenpin("build", census.flag)
    assert run.code == 0, run.output
    assert postgres.rows("municipality_population") == expected_rows(census)

    postgres.target["password"] = f"{PASSWORD}-mistyped"
    postgres.write_profile(census.root, "census")
    refused = kenpin("build", census.flag, "--format=json")
    postgres.target["password"] = PASSWORD
    assert refused.code == 2
    written = [*census.files("logs").values(), *census.files("target").values()]
    assert PASSWORD not in run.output + refused.output
    assert not any(PASSWORD.encode() in content for content in written)


@pytest.mark.engines("bigquery", "spark")
def test_the_incident_is_caught_and_the_last_good_table_stays(example, kenpin, engine):
    incident = in_schema(example("incident"), engine)
    good = kenpin("build", incident.flag, "--format=json")
    assert (good.code, good.json["findings"]) == (0, []), good.output
    rows = engine.rows("stg_events")
    assert len(rows) == 20

    bad = kenpin("build", incident.flag, f"--vars={BAD_DELIVERY}", "--format=json")
    assert (bad.code, found(bad)) == (1, {("stg_events", "nulled")}), bad.output
    assert bad.json["findings"][0]["since"] == "2023-07-13"
    assert engine.rows("stg_events") == rows


def test_on_postgresql_a_held_view_is_not_dropped_with_its_parent(shop, kenpin, postgres):
    declared = sources_yaml(rows=AS_TEXT)
    declared["sources"][0] |= {"schema": postgres.schema, "quoting": {"identifier": False}}
    declared["sources"][0]["tables"][0]["identifier"] = "Raw_Rows"
    shop.target(**postgres.target).write(
        {
            "models/sources.yml": declared,
            "models/renamed.sql": f"select v as price from {RAW}",
            "models/typed.sql": "select price::numeric(9, 2) as n from {{ ref('renamed') }}",
        }
    )
    assert kenpin("build", shop.write({"rows.csv": "id,v\n1,1.00\n"}).flag).code == 0
    run = kenpin("build", shop.write({"rows.csv": "id,v\n1,1.005\n"}).flag, "--format=json")
    assert (run.code, found(run)) == (1, {("typed", "altered")})
    assert postgres.rows("typed") == [(1,)]


def test_another_adapter_is_audited_through_dbts_connection(shop, kenpin, postgres, monkeypatch):
    """PostgreSQL stands in for an adapter that kenpin has no engine for."""
    postgres.load("prices", {"day": ["2023-07-12", "2023-07-13"], "v": ["1.00", "1.005"]})
    monkeypatch.setattr("kenpin.project.project.Project.can_load", False)
    prices = f"{postgres.schema}.prices"
    shop.target(**postgres.target).write(
        {
            "models/rounded.sql": TABLE + f"select day::date, v::numeric(9, 2) from {prices}",
            "models/exact.sql": TABLE + f"select day::date, v::numeric(9, 3) from {prices}",
        }
    )
    run = kenpin("build", shop.flag, "--format=json")
    assert by_model(run.json["models"]) == {"rounded": "held", "exact": "success"}
    (finding,) = run.json["findings"]
    assert (finding["kind"], finding["rows"], finding["samples"]) == ("altered", 1, ["1.005"])

    shop.write({"models/sources.yml": sources_yaml(rows=AS_TEXT)})
    refused = kenpin("build", shop.flag)
    assert refused.code == 2
    assert "cannot load files into this postgres target" in refused.stdout


def test_a_connection_lost_during_the_audit_fails_the_model(shop, kenpin, postgres):
    postgres.load("prices", {"v": ["1.005"]})
    # Ends only the audit's session, which is read-only. dbt's would build the table.
    postgres.warehouse.execute(
        f"create view {postgres.schema}.fragile as select * from {postgres.schema}.prices where "
        "case current_setting('transaction_read_only') when 'on' "
        "then pg_terminate_backend(pg_backend_pid()) else true end"
    )
    model = TABLE + f"select v::numeric(9, 2) from {postgres.schema}.fragile"
    run = kenpin("build", shop.target(**postgres.target).write({"models/a.sql": model}).flag)
    assert run.code == 1
    assert "Failed model a" in run.stdout
    assert postgres.warehouse.columns(postgres.relation("a")) is None
