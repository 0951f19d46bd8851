"""BigQuery's queries on Google's own SQL engine, whose values the emulator does not share."""

from types import SimpleNamespace

import pyarrow as pa
import sqlglot
from sqlglot.optimizer.qualify import qualify

from kenpin.diff.rows.compare import compare
from kenpin.diff.rows.side import Side
from kenpin.diff.rules import Rules
from kenpin.engines import Column, engine_for

RECORDS = pa.list_(pa.struct([("a", pa.string())]))
NUMERIC, BIGNUMERIC = pa.decimal128(38, 9), pa.decimal256(76, 38)
# A type, two values, and whether they differ.
PAIRS = [
    ("STRING", pa.string(), "null", "'null'", True),
    ("STRING", pa.string(), "null", "''", True),
    ("INT64", pa.int64(), "9007199254740992", "9007199254740993", True),
    ("FLOAT64", pa.float64(), "0.1", "0.10000000000000002", True),
    ("FLOAT64", pa.float64(), "null", "'nan'", True),
    ("FLOAT64", pa.float64(), "'nan'", "'nan'", False),
    ("FLOAT64", pa.float64(), "0", "'-0.0'", False),
    ("NUMERIC", NUMERIC, "'1.000000001'", "'1.000000002'", True),
    ("NUMERIC", NUMERIC, "'1.10'", "'1.1'", False),
    ("BIGNUMERIC", BIGNUMERIC, f"'1{'0' * 37}.1'", f"'1{'0' * 37}.2'", True),
    ("BYTES", pa.binary(), r"b'\xff'", r"b'\xfe'", True),
    ("TIMESTAMP", pa.timestamp("us", "UTC"), "'2024-01-01'", "'2024-01-01 00:00:00.000001'", True),
    ("TIMESTAMP", pa.timestamp("us", "UTC"), "'2024-01-01'", "'2024-01-01 09:00:00+09'", False),
    ("TIME", pa.time64("us"), "'10:00:00'", "'10:00:00.000001'", True),
    ("JSON", pa.json_(), "null", "json 'null'", True),
    ("JSON", pa.json_(), """json '{"a":1,"b":[2]}'""", """json '{"b": [2], "a": 1}'""", False),
    ("ARRAY<INT64>", pa.list_(pa.int64()), "[1, 2]", "[2, 1]", True),
    (
        "ARRAY<STRUCT<a STRING>>",
        RECORDS,
        "[struct('' as a)]",
        "[struct(cast(null as string) as a)]",
        True,
    ),
    ("STRUCT<a INT64>", pa.struct([("a", pa.int64())]), "null", "struct(null as a)", True),
]


def side(zetasql, columns, *rows):
    def query(sql):
        names = qualify(sqlglot.parse_one(sql, "bigquery"), dialect="bigquery").named_selects
        return pa.Table.from_pylist([dict(zip(names, row, strict=True)) for row in zetasql(sql)])

    engine = SimpleNamespace(
        dialect="bigquery", engine=engine_for("bigquery"), quote=str, query=query
    )
    selects = (
        ", ".join(
            f"cast({v} as {c.sql_type}) as {c.name}" for v, c in zip(row, columns, strict=True)
        )
        for row in rows
    )
    rows_sql = "(select " + " union all select ".join(selects) + ")"
    return Side(engine, rows_sql, columns, columns, engine, "bigquery")


def test_hard_pairs(zetasql):
    columns = [Column("id", "INT64", pa.int64())]
    columns += [Column(f"c{i}", *pair[:2]) for i, pair in enumerate(PAIRS)]
    before, after = (side(zetasql, columns, [1, *(pair[n] for pair in PAIRS)]) for n in (2, 3))

    found = compare("t", before, after, Rules(tolerance=0))

    assert found.columns == [f"c{i}" for i, pair in enumerate(PAIRS) if pair[4]]


def test_duplicates_tolerance_and_changed_types(zetasql):
    total = Column("total", "FLOAT64", pa.float64())
    old, new = (
        [Column("n", *type_), total] for type_ in (("INT64", pa.int64()), ("NUMERIC", NUMERIC))
    )
    before = side(zetasql, old, [10, 0.3], [0, 1e308], [0, 1e308], [0, 1e308])
    after = side(zetasql, new, [10, 0.1 + 0.2], [0, 1e308], [0, -1e308])

    found = compare("t", before, after, Rules(tolerance=1e-12))

    assert (found.rows_removed, found.rows_added) == (2, 1)
    assert [(close.column, close.rows) for close in found.tolerated] == [("total", 1)]
