"""The moment between a model's pre-hooks and its SQL, when its inputs are what it will read."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from kenpin.engines import Engine, QueryError, Warehouse
from kenpin.project.supervise import NodeRun

# Jinja that may stand for the model's own table: `this`, or any macro.
_MAY_NAME_OWN_TABLE = re.compile(r"\{[{%](?![\s-]*(?:ref|source|var|env_var|target)\b)")


class PreHooks:
    def __init__(self, run: NodeRun, engine: Engine) -> None:
        self._run = run
        self._hooks = run.context["pre_hooks"] or []
        # dbt then runs the hooks and the SQL in one transaction, which no other connection sees.
        self.in_transaction = engine.transactional_ddl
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

    @contextmanager
    def transaction(self) -> Iterator[Warehouse]:
        """Lend the model's own connection, and leave it as the hooks left it."""
        inside = self._run.inside
        if not inside.is_in_transaction():
            inside.begin()
        warehouse = self._run.warehouse()
        try:
            if self._header:
                warehouse.execute(self._header)
            yield warehouse
        finally:
            # dbt runs the header itself, and a refused query ends the transaction.
            if self._header or not (inside.is_in_transaction() and _answers(warehouse)):
                inside.restart_transaction()


def _answers(warehouse: Warehouse) -> bool:
    with suppress(QueryError):
        return bool(warehouse.query("select 1"))
    return False
