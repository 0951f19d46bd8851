"""A seed's table against its file."""

import pytest

from kenpin.checks import Auditor
from kenpin.checks.protocol import AuditedRun
from tests.checks.nodes import node


@pytest.mark.engines("duckdb", "postgres")
@pytest.mark.parametrize(
    ("sql_type", "texts", "stored", "finds", "is_seen_later"),
    [
        ("int", ["0600042", "1000001", "0"], ["600042", "1000001", "0"], ["0600042"], True),
        ("int", ["19.5", "20", "20.0", ""], ["20", "20", "20", None], ["19.5"], True),
        ("numeric(9, 2)", ["28.8404", "1.50"], ["28.84", "1.5"], ["28.8404"], True),
        ("numeric(9, 2)", ['"1,200"', "5%", "null", "0.5"], ["1200", "5", None, "0.5"], [], False),
        ("real", ["28.8404", "16777217"], ["28.8404", "16777217"], ["16777217"], True),
        ("float8", ["0.12345678901234567891"], ["0.12345678901234567891"], [], False),
        ("float8", ["9007199254740993"], ["9007199254740993"], ["9007199254740993"], True),
        ("text", ["007", " a", "1.50"], ["007", " a", "1.5"], ["1.50"], False),
        (
            "date",
            ["2024-01-02 10:00", "1/3/24"],
            ["2024-01-02", "2024-01-03"],
            ["2024-01-02 10:00"],
            False,
        ),
        (
            "timestamp",
            ["2024-01-02T10:00+09:00"],
            ["2024-01-02 10:00"],
            ["2024-01-02T10:00+09:00"],
            False,
        ),
        ("boolean", ["yes"], ["true"], [], False),
    ],
)
def test_a_column(engine, tmp_path, sql_type, texts, stored, finds, is_seen_later):
    (tmp_path / "s.csv").write_text("id,C\n" + "".join(f"1,{text}\n" for text in texts))
    relation = engine.load("other", {"id": [1]})
    table = engine.warehouse.render(engine.relation("s"))
    values = ", ".join("(null)" if value is None else f"('{value}')" for value in stored)
    engine.warehouse.execute(f"create table {table} (c {sql_type})")
    engine.warehouse.execute(f"insert into {table} values {values}")
    seed = node("s", kind="seed", schema=relation.schema, original_file_path="s.csv")
    auditor = Auditor(AuditedRun(engine.warehouse.dialect, root=tmp_path))

    for is_fresh, wanted in ((True, finds), (False, finds * is_seen_later)):
        findings = auditor.inspect("after_build", seed, engine.warehouse, is_fresh=is_fresh)
        assert [(f.kind, f.samples) for f in findings] == [("altered", wanted)] * bool(wanted)
