"""A good night, a night that fails a test, and a good night, for each kind of node."""

import threading
from contextlib import contextmanager

import pytest

from tests.fixtures.projects import by_model, installed_dbt
from tests.publishing.nights import deliver, tables_of, write_project

REPLACED = ("tested", "seeded", "plain", "over_plain", "beneath", "over_beneath", "orders")
REPLACED += ("products", "exported")
ACCUMULATED = ("appended", "staged", "mart", "merged", "batched", "history")
# dbt-spark snapshots only Delta, Iceberg and Hudi tables. The emulator cannot overwrite partitions.
LACKING = {
    "duckdb": (),
    "postgres": ("exported",),
    "bigquery": ("exported", "batched"),
    "spark": ("exported", "history"),
}


def amounts(engine, names):
    def of(name):
        rows = engine.warehouse.query(f"select amount from {engine.schema}.{name}")
        return sorted(rows[0].to_pylist())

    found = {name: of(name) for name in names}
    engine.close()
    return found


def three_nights(shop, kenpin, engine, without, *flags, watching=None):
    write_project(shop, engine.name, engine.schema, without).target(**engine.target)
    names = [name for name in (*REPLACED, *ACCUMULATED, "free") if name not in without]

    def build(night, amount):
        engine.close()
        delivered = deliver(shop, night, amount, "batched" not in without)
        return kenpin("build", *delivered, *flags, "--format=json")

    first = build(1, 1)
    assert first.code == 0, first.output
    assert amounts(engine, names) == {name: [name != "free"] for name in names}

    with watching(names) if watching else contextmanager(lambda: iter([None]))():
        bad = build(2, -2)
        assert bad.code == 1, bad.output
        assert amounts(engine, names) == {name: [name != "free"] for name in names}
        assert engine.rows("free") == [(2, 0)]
        statuses = by_model(bad.json["models"])
        skipped = {"mart": "skipped", "over_plain": "skipped", "free": "success"}
        assert statuses == dict.fromkeys(statuses, "held") | skipped
        assert {load["status"] for load in bad.json["loads"]} == {"held"}
        (held,) = (model for model in bad.json["models"] if model["model"] == "merged")
        candidate = engine.warehouse.query(f"select amount from {held['candidate']}")
        assert sorted(candidate[0].to_pylist()) == [-2, 1]

        shop.write({"inbox/2.csv": "id,amount\n2,2\n"})
        third = build(3, 3)
        assert third.code == 0, third.output
    expected = dict.fromkeys(REPLACED, (3,)) | dict.fromkeys(ACCUMULATED, (1, 3)) | {"free": (0,)}
    expected |= dict.fromkeys(("appended", "staged", "mart"), (1, 2, 3))
    assert amounts(engine, names) == {name: list(expected[name]) for name in names}
    assert [
        name for name in tables_of(engine) if "kenpin__" in name and "receipt" not in name
    ] == []


@pytest.fixture(autouse=True)
def _in_the_project(shop, kenpin, monkeypatch):
    """An export's view names its file from there."""
    monkeypatch.chdir(shop.root)


@pytest.mark.engines("duckdb", "bigquery", "spark")
def test_no_kind_of_node_is_published_before_its_tests(shop, kenpin, engine):
    three_nights(shop, kenpin, engine, LACKING[engine.name])


def test_under_dbt_1_8(shop, kenpin, duckdb_engine):
    dbt = f"--dbt={installed_dbt('1.8')}"
    # That dbt has no microbatch models.
    three_nights(shop, kenpin, duckdb_engine, ("batched",), dbt)


def test_on_postgresql_a_reader_sees_only_whole_good_tables(shop, kenpin, postgres):
    seen, stop = set(), threading.Event()

    def poll(names):
        with postgres.open() as reader:
            while not stop.wait(0.02):
                for name in names:
                    try:
                        rows = reader.query(f"select amount from {postgres.schema}.{name}")
                        seen.add(min(rows[0].to_pylist(), default=f"{name} is empty"))
                    except Exception as error:
                        seen.add(str(error))

    @contextmanager
    def watching(names):
        reader = threading.Thread(target=poll, args=[names])
        reader.start()
        try:
            yield
        finally:
            stop.set()
            reader.join()

    three_nights(shop, kenpin, postgres, LACKING["postgres"], watching=watching)

    assert {0, 1} <= seen <= {0, 1, 3}
