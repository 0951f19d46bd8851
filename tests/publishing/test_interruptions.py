"""A build that is killed, and one that is retried."""

import random
import subprocess
import sys
import time

import pytest

from tests.fixtures.projects import by_model, checks_yaml, sources_yaml
from tests.publishing.nights import POSITIVE, TESTED, deliver, model, tables_of, write_project
from tests.publishing.test_contract import ACCUMULATED, REPLACED, amounts

WITHOUT = ("exported", "batched")


@pytest.mark.engines("duckdb", "postgres")
def test_a_kill_leaves_each_relation_old_or_new_and_the_next_build_tidies_up(shop, kenpin, engine):
    write_project(shop, engine.name, engine.schema, WITHOUT).target(**engine.target)
    names = [name for name in (*REPLACED, *ACCUMULATED) if name not in WITHOUT]
    engine.close()
    assert kenpin("build", *deliver(shop, 1, 1, False)).code == 0
    chance = random.Random(16)

    for night, amount in [(2, 2), (3, -3), (4, 4)]:
        before = amounts(engine, names)
        command = [sys.executable, "-m", "kenpin", "build", *deliver(shop, night, amount, False)]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as build:
            started = (line for line in build.stderr if " START " in line)
            for _ in range(chance.randrange(4, 20)):
                next(started, None)
            time.sleep(chance.random() / 10)
            build.kill()
        shop.write({f"inbox/{night}.csv": f"id,amount\n{night},{night}\n"})
        for name, found in amounts(engine, names).items():
            is_new = max(found) == night and (amount > 0 or name in ("products", "orders"))
            assert found == before[name] or (is_new and min(found) > 0), name

    last = kenpin("build", *deliver(shop, 5, 5, False))
    assert last.code == 0, last.output
    assert amounts(engine, ["mart", "plain"]) == {"mart": [1, 2, 3, 4, 5], "plain": [5]}
    assert [
        name for name in tables_of(engine) if "kenpin__" in name and "receipt" not in name
    ] == []


def test_a_retry_tests_a_source_that_has_changed_since(shop, kenpin):
    shop.write(
        {
            "rows.csv": "id,amount\n1,1\n",
            "macros/positive.sql": POSITIVE,
            "models/sources.yml": sources_yaml(rows={"path": "rows.csv"}),
            "models/staged.sql": "from {{ source('raw', 'rows') }}",
            "models/broken.sql": model("table", "select typo from {{ ref('staged') }}"),
            "models/tests.yml": checks_yaml(staged=TESTED),
        }
    )
    assert kenpin("build", shop.flag).code == 1
    mended = model("table", "from {{ ref('staged') }}")
    shop.write({"rows.csv": "id,amount\n1,-1\n", "models/broken.sql": mended})

    retried = kenpin("retry", shop.flag, "--format=json")

    assert by_model(retried.json["tests"]) == {"staged": "fail"}
    assert shop.rows("from staged") == [(1, 1)]
    assert kenpin("retry", shop.write({"rows.csv": "id,amount\n1,2\n"}).flag).code == 0
    assert shop.rows("from broken") == [(1, 2)]
