"""SQL through dbt's adapter, whichever it is."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from typing import Any, Callable

from . import AgentError, private


class Connection:
    """With `commands`, a connection of its own; without, that of the node that this thread runs."""

    def __init__(self, adapter_type: str, commands: Any = None) -> None:
        self._adapter_type = adapter_type
        self._commands = commands
        # dbt keeps one connection a thread, and a failed query must not spoil a model's.
        self._thread = None if commands is None else ThreadPoolExecutor(1)

    def execute(self, sql: str) -> None:
        self.call(lambda adapter: adapter.execute(sql))

    def query(self, sql: str) -> tuple[list[str], list[list[Any]]]:
        """Return the names of the columns, and the values of each."""
        _, table = self.call(lambda adapter: adapter.execute(sql, fetch=True))
        return list(table.column_names), [list(column.values()) for column in table.columns]

    def describe(self, sql: str) -> list[tuple[str, str]]:
        return _types(self.call(lambda adapter: adapter.get_column_schema_from_query(sql)))

    def columns(self, *names: str | None) -> list[tuple[str, str]]:
        relation = self.relation(*names)
        return _types(self.call(lambda adapter: adapter.get_columns_in_relation(relation)))

    def relation(self, database: str | None, schema: str | None, name: str | None) -> Any:
        adapter = private.adapter_of(self._adapter_type)
        target = adapter.config.credentials
        place = database or target.database, schema or target.schema
        return adapter.Relation.create(*place, name, quote_policy=adapter.config.quoting)

    def call(self, action: Callable[[Any], Any]) -> Any:
        """Call `action` with the adapter, on this connection."""
        adapter = private.adapter_of(self._adapter_type)

        def connected() -> Any:
            with adapter.connection_named("kenpin"):
                return action(adapter)

        try:
            if self._thread is None:
                return action(adapter)
            return self._thread.submit(self._commands.context.copy().run, connected).result()
        # Drivers' errors share no base class, and not every adapter wraps them.
        except Exception as error:
            raise AgentError(str(getattr(error, "msg", error)).strip()) from error

    def close(self) -> None:
        if self._thread:
            self._thread.shutdown()


def _types(columns: list[Any]) -> list[tuple[str, str]]:
    # For text, `data_type` makes up a length.
    return [
        (column.name, str(column.data_type if column.is_numeric() else column.dtype))
        for column in columns
    ]
