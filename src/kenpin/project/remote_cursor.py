"""A DuckDB connection that lives in dbt's process, where there may be no Arrow."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, Self

import duckdb
import pyarrow as pa

from kenpin.project.agent.channel import RemoteError
from kenpin.project.agent_client import Agent


class RemoteCursor:
    """Has what `DuckDBWarehouse` uses of DuckDB's own class."""

    def __init__(self, cursor: Any, agent: Agent) -> None:
        self._cursor = cursor
        self._agent = agent

    def execute(self, sql: str, *parameters: object) -> Self:
        with _as_duckdb_errors():
            self._cursor.execute(sql, *parameters)
        return self

    def fetchall(self) -> Any:
        with _as_duckdb_errors():
            return self._cursor.fetchall()

    def sql(self, sql: str) -> duckdb.DuckDBPyRelation | None:
        """Fetch the rows as text, and have the DuckDB of this process give them their types."""
        with _as_duckdb_errors():
            fetched = self._agent.module("shared_duckdb").rows_as_text(self._cursor, sql)
        if fetched is None:
            return None
        columns, rows = fetched
        texts = {
            f"c{place}": pa.array([row[place] for row in rows], pa.string())
            for place in range(len(columns))
        }
        values = (_typed(text, *column) for text, column in zip(texts, columns, strict=True))
        return _local().cursor().from_arrow(pa.table(texts)).project(", ".join(values))

    def cursor(self) -> "RemoteCursor":
        return RemoteCursor(self._cursor.cursor(), self._agent)

    def interrupt(self) -> None:
        self._cursor.interrupt()

    def close(self) -> None:
        with _as_duckdb_errors():
            self._cursor.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


@cache
def _local() -> duckdb.DuckDBPyConnection:
    return duckdb.connect(config={"autoinstall_known_extensions": False})


def _typed(text: str, name: str, sql_type: str, is_json: bool) -> str:
    try:
        _local().cursor().sqltype(sql_type)
    # It belongs to the other database, or to one of its extensions.
    except duckdb.Error:
        sql_type = "varchar"
    quoted = name.replace('"', '""')
    return f'{text}{"::json" * is_json}::{sql_type} as "{quoted}"'


@contextmanager
def _as_duckdb_errors() -> Iterator[None]:
    try:
        yield
    except RemoteError as error:
        raise getattr(duckdb, error.class_name, duckdb.Error)(str(error)) from error
