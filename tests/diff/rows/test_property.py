"""One random change to a random table is always found, and a shuffle never is."""

import math
import random
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pyarrow as pa
import pytest

from kenpin.diff.rows.compare import compare
from kenpin.diff.rows.side import Side
from kenpin.diff.rules import Rules
from kenpin.engines import Column
from kenpin.engines.duckdb import DuckDBWarehouse
from kenpin.engines.hashing import hashing_of

START = datetime(2024, 1, 1, tzinfo=UTC)
# Few values of each type, close to each other, so that duplicates and near misses are common.
VALUES = {
    pa.bool_(): [True, False],
    pa.int64(): [0, 1, -1, 2**32, 2**63 - 1],
    pa.float64(): [0.0, 0.1, math.nextafter(0.1, 1), math.nan, math.inf, 1e300],
    pa.decimal128(38, 2): [Decimal(n).scaleb(-2) for n in (0, 1, -1, 2**64)],
    pa.string(): ["", " ", "0", "NULL", "東京", "2024-01-01T00:00", "2024-01-01T00:01"],
    pa.binary(): [b"", b"\0", b"\0\0"],
    pa.date32(): [date(1970, 1, 1), date(2024, 2, 29)],
    pa.timestamp("us", "UTC"): [START, START + timedelta(microseconds=1)],
    pa.list_(pa.int64()): [[], [None], [0], [0, 0], [0, 1], [1, 0]],
    pa.list_(pa.list_(pa.string())): [[], [[]], [None], [["a", "b"]], [["a"], ["b"]]],
    pa.struct([("a", pa.int64()), ("b", pa.int64())]): [
        {"a": a, "b": b} for a in (None, 0, 1) for b in (None, 0, 1)
    ],
}
CHANGES = ("cell", "cell", "cell", "swap", "duplicate", "delete", "overwrite")


@pytest.fixture(scope="module")
def warehouse():
    with DuckDBWarehouse.open() as opened:
        yield opened


def side(warehouse, name, types, rows, dice):
    """Store rows of indexes into VALUES, with rows and columns shuffled."""
    rows = dice.sample(rows, len(rows))
    columns = {
        f"c{i}": pa.array([[None, *VALUES[types[i]]][row[i]] for row in rows], types[i])
        for i in dice.sample(range(len(types)), len(types))
    }
    warehouse.connection.register("arrow_rows", pa.table(columns))
    warehouse.execute(f"create or replace table {name} as from arrow_rows")
    return Side.of(warehouse, name)


def changed(rows, types, dice):
    while True:
        new = [list(row) for row in rows]
        one, other = dice.randrange(len(new)), dice.randrange(len(new))
        column = dice.randrange(len(types))
        match dice.choice(CHANGES):
            case "cell":
                new[one][column] = dice.randint(0, len(VALUES[types[column]]))
            case "swap":
                new[one][column], new[other][column] = new[other][column], new[one][column]
            case "duplicate":
                new += [new[one]] * 2
            case "delete":
                del new[one]
            case "overwrite":
                new[one] = new[other]
        if sorted(new) != sorted(rows):
            return new


def surplus(rows, others):
    return sum(
        max(0, rows.count(list(row)) - others.count(list(row))) for row in {*map(tuple, rows)}
    )


@pytest.mark.parametrize("seed", range(6))
def test_one_change_is_found_and_a_shuffle_is_not(warehouse, seed):
    dice = random.Random(seed)
    for _ in range(20):
        types = dice.choices(list(VALUES), k=dice.randint(1, 6))
        rows = [
            [dice.randint(0, len(VALUES[t])) for t in types] for _ in range(dice.randint(1, 40))
        ]
        new = changed(rows, types, dice)
        before, exact = side(warehouse, "a", types, rows, dice), Rules(tolerance=0)

        assert compare("t", before, side(warehouse, "b", types, rows, dice), exact).status == "same"
        found = compare("t", before, side(warehouse, "b", types, new, dice), exact)

        assert found.status == "different", (types, rows, new)
        assert found.rows_removed + found.rows_changed == surplus(rows, new)
        assert found.rows_added + found.rows_changed == surplus(new, rows)


def test_text_that_duckdb_hashes_alike_is_told_apart(warehouse):
    engine = hashing_of(warehouse)
    texts = (
        "select '1234567' || chr(a::int) || '1234567' || chr(b::int) as text "
        "from range(32, 127) as a(a), range(32, 127) as b(b)"
    )
    hashed = engine.hash(engine.parts("text", Column("text", "VARCHAR", pa.string())))

    assert warehouse.query(f"select count(distinct {hashed}) from ({texts})")[0][0].as_py() == 95**2
