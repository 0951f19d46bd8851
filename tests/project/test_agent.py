"""The channel to dbt's process, and DuckDB through it."""

import ast
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path

import pytest

from kenpin.engines import ConnectionLostError, QueryError
from kenpin.project import agent
from kenpin.project.agent_client import Agent, RemoteAgent
from kenpin.project.duckdb_session import DuckDBSession
from tests.fixtures.projects import OFFLINE, installed_dbt

VALUES = """
    select 170141183460469231731687303715884105727::hugeint as a, 0.1::double as a, 1.50 as "x""y",
        ['a, b', 'NULL', null, ' ''c'] as texts, {'n': [1.25]} as nested, null::date as nothing,
        '2024-01-02 03:04:05.123456+09'::timestamptz as instant, '\\xFF'::blob as bytes,
        interval 1 month as span, '日本語' as text
"""


def test_a_callback_runs_on_the_thread_that_caused_it():
    remote = RemoteAgent(None, print)
    call = remote.module("concurrent.futures").ThreadPoolExecutor
    partial = remote.module("kenpin.project.agent.commands").functools.partial

    def there_and_back(number):
        value = [Decimal(number), {"at": datetime(2024, 1, 1, tzinfo=UTC)}]
        echoed = partial(lambda given: (given, threading.get_ident()), value)()
        return echoed == (value, threading.get_ident())

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(there_and_back, range(40)))
    with pytest.raises(ZeroDivisionError):
        call(1).submit(lambda: 1 / 0).result()
    remote.close()
    with pytest.raises(ConnectionLostError, match="dbt's process ended"):
        call(1)


@pytest.mark.parametrize("version", ["1.8", "1.12"])
def test_duckdb_gives_the_same_values_from_dbts_process(tmp_path, version):
    target = {"type": "duckdb", "path": ":memory:", **OFFLINE}
    remote = RemoteAgent(installed_dbt(version), print)
    tables = []
    for each in (Agent(), remote):
        session = DuckDBSession(target, tmp_path, each)
        with session.opened(), session.warehouse() as warehouse:
            tables.append(warehouse.query(VALUES))
            with pytest.raises(QueryError, match="nowhere"):
                warehouse.query("from nowhere")
    remote.close()
    assert tables[0].equals(tables[1])


def test_the_agent_needs_nothing_that_dbts_python_may_lack():
    allowed = {*sys.stdlib_module_names, "duckdb"}
    for file in Path(agent.__file__).parent.glob("*.py"):
        for node in ast.walk(ast.parse(file.read_text("utf-8"), feature_version=(3, 8))):
            if isinstance(node, ast.Import):
                assert {name.name.partition(".")[0] for name in node.names} <= allowed, file
            elif isinstance(node, ast.ImportFrom) and not node.level:
                assert node.module.partition(".")[0] in allowed, file
