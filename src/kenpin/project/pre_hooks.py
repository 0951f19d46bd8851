"""The moment between a model's pre-hooks and its SQL, when its inputs are what it will read."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from kenpin.engines import QueryError, Warehouse
from kenpin.engines.duckdb import DuckDBWarehouse
from kenpin.project.adapter_warehouse import AdapterWarehouse
from kenpin.project.duckdb_session import bare_cursor
from kenpin.project.supervise import ModelRun, as_model_errors

# Here dbt runs a model's hooks and its SQL in one transaction, which no other connection sees.
_TRANSACTIONAL = ("duckdb", "postgres", "redshift")
# Jinja that may stand for the model's own table: `this`, or any macro.
_MAY_NAME_OWN_TABLE = re.compile(r"\{[{%](?![\s-]*(?:ref|source|var|env_var|target)\b)")


class PreHooks:
    def __init__(self, run: ModelRun, dialect: str | None) -> None:
        self._context = run.context
        self._dialect = dialect
        self._hooks = run.context.get("pre_hooks") or []
        self._run_hooks = run.context["run_hooks"]
        self.in_transaction = dialect in _TRANSACTIONAL
        self._header = run.node.config.get("sql_header") if self.in_transaction else None
        self._keeps_rows = run.node.materialized in ("incremental", "snapshot")

    @property
    def exist(self) -> bool:
        return bool(self._hooks or self._header)

    @property
    def may_lose_rows(self) -> bool:
        """Whether a hook may delete earlier rows, past the reach of a rollback."""
        return self._keeps_rows and any(
            _MAY_NAME_OWN_TABLE.search(hook["sql"])
            for hook in self._hooks
            if not (self.in_transaction and hook["transaction"])
        )

    def then(self, step: Callable[[], None]) -> None:
        """Have the materialization call `step` after the hooks. It may raise StopModel."""

        def run_hooks(hooks: Any, inside_transaction: bool = True) -> Any:
            text = self._run_hooks(hooks, inside_transaction)
            if inside_transaction and hooks is self._context["pre_hooks"]:
                with as_model_errors():
                    step()
            return text

        self._context["run_hooks"] = run_hooks

    @contextmanager
    def transaction(self) -> Iterator[Warehouse]:
        """Lend the model's own connection, and leave it as the hooks left it."""
        adapter = self._context["adapter"]._adapter
        connection = adapter.connections.get_thread_connection()
        if not connection.transaction_open:
            adapter.connections.begin()
        warehouse = (
            DuckDBWarehouse(bare_cursor(connection.handle))
            if self._dialect == "duckdb"
            else AdapterWarehouse(adapter.type(), self._dialect, own_thread=False)
        )
        try:
            if self._header:
                warehouse.execute(self._header)
            yield warehouse
        finally:
            # dbt runs the header itself, and a refused query ends the transaction.
            if self._header or not (connection.transaction_open and _answers(warehouse)):
                adapter.connections.rollback_if_open()
                self._run_hooks(self._hooks, True)


def _answers(warehouse: Warehouse) -> bool:
    with suppress(QueryError):
        return bool(warehouse.query("select 1"))
    return False
