import json
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime

import pytest

from kenpin.checks.history.records import Observation, RunRecord, parse_record
from kenpin.checks.history.stores import TableStore, open_store
from kenpin.checks.model import AuditedModel
from kenpin.checks.table_counts import CountedTable
from kenpin.errors import KenpinError
from kenpin.project import Project, ProjectOptions

FORMAT_1 = {
    "format_version": 1,
    "id": "1",
    "at": "2025-01-06T03:00:00Z",
    "tables": {
        "a.b": {"rows": 2, "types": {"x": "DATE"}, "nulls": {"x": 1}, "newest": "2025-01-05"}
    },
    "problems": {"audit m x nulled": {"subject": "audit m", "text": "m.x: nulled."}},
    "unsent": {"1": "text"},
    "sent": ["0"],
}


def record(number):
    table = Observation(rows=number, types={"it's \\ 名前": "text"})
    return RunRecord(id=f"{number:03}", at=datetime.now(UTC), tables={"t": table})


def test_format_1_opens_whole_and_a_newer_one_is_refused():
    opened = parse_record(json.dumps(FORMAT_1), "here").model_dump(mode="json")
    assert opened["tables"]["a.b"].pop("is_counted")
    assert opened["problems"]["audit m x nulled"].pop("recovery") is None
    assert opened == FORMAT_1 | {"format_version": 2, "measures": {}, "published": [], "notes": []}
    with pytest.raises(KenpinError, match="Upgrade kenpin"):
        parse_record(json.dumps(FORMAT_1 | {"format_version": 3}), "here")


@pytest.mark.parametrize("place", ["folder", "s3"])
def test_overlapping_runs_lose_no_record(shop, bucket, place):
    project = Project(ProjectOptions(project_dir=shop.root))
    location = bucket.url("history") if place == "s3" else None
    records = [record(number) for number in range(12)]

    def add(each):
        with open_store(location, project) as store:
            store.recent()
            store.add(each)

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(add, records))

    with open_store(location, project) as store:
        assert store.recent() == records


@pytest.mark.engines("duckdb", "postgres", "bigquery", "spark")
def test_history_lives_in_a_warehouse_and_tables_are_counted_there(engine, monkeypatch):
    monkeypatch.setattr(TableStore, "_PART_CHARACTERS", 150)
    ours, theirs = (TableStore(engine.warehouse, engine.relation("history"), s) for s in "ab")
    days = [date(2025, 1, 5), date(9999, 12, 31), None]
    relation = engine.load("events", {"created_on": days, "n": [1, None, None]})
    counted = CountedTable.of(AuditedModel("m", None, relation=relation), engine.warehouse)

    assert ours.recent() == []
    ours.add(first := record(1))
    table = counted.observation(engine.warehouse, date(2025, 1, 6))

    assert (ours.recent(), theirs.recent()) == ([first], [])
    assert (table.rows, table.nulls, table.newest) == (3, {"created_on": 1, "n": 2}, days[0])
