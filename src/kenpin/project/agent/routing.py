"""Points each node's statements at the candidates that it must read, and runs kenpin's own."""

from __future__ import annotations

import re
import threading
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, Callable, Iterator

from . import AgentError, private

_SENDS_SQL = ("execute", "add_query", "raw_execute", "dry_run")
_CHANGES_RELATIONS = (
    "create_schema",
    "drop_schema",
    "drop_relation",
    "rename_relation",
    "truncate_relation",
)
_MERGE_MACRO = re.compile(r"get_(incremental_\w+|\w*merge)_sql$")


class Router:
    """A route has `rewrite(sql)` and `locate(database, schema, name)`."""

    def __init__(self, build: Any, has_transactions: bool) -> None:
        self._build, self._adapter = build, build.adapter
        self._has_transactions = has_transactions
        self._routes: dict[str | None, Any] = {}
        self._thread = threading.local()
        adapter, connections = self._adapter, self._adapter.connections
        wrappers: list[tuple[Any, str, Callable[..., Any]]] = [
            (connections, "commit", self._commit),
            (adapter, "get_columns_in_relation", self._columns),
            (adapter, "get_relation", self._relation),
            *((connections, name, self._send) for name in _SENDS_SQL),
            *((adapter, name, self._change) for name in _CHANGES_RELATIONS),
        ]
        self._patches = ExitStack()
        self._patches.enter_context(private.matching_by_name_first(adapter))
        for owner, name, wrapper in wrappers:
            if hasattr(owner, name):
                self._patches.enter_context(private.wrapped(owner, name, wrapper))

    def close(self) -> None:
        self._patches.close()

    def set_route(self, id: str, route: Any) -> None:
        self._routes[id] = route

    def is_builtin(self, materialization: str) -> bool:
        return bool(private.materialization_macro(self._build.task, self._adapter, materialization))

    def has_own_merge_macros(self) -> bool:
        """Whether the project or a package may have changed what dbt's strategies do."""
        names = private.macros_of_users(self._build.task, self._adapter)
        return any(map(_MERGE_MACRO.search, names))

    def connected(self, step: Callable[[], Any]) -> Any:
        """Run a step between two nodes, when this thread has no connection."""
        with self._adapter.connection_named("kenpin"):
            return self.routed(False, step)

    def routed(self, route: Any, step: Callable[[], Any]) -> Any:
        with self._state(route=route):
            return plainly(step)

    def rehearsed(self, step: Callable[[], Any]) -> Any:
        """Run a step in which the adapter changes no relation. Its route admits only reads."""
        with self._state(is_rehearsal=True):
            self._begin()
            return self.committed(step)

    def transaction(self, step: Callable[[], Any]) -> None:
        """Commit once, after the step, however often its macros ask."""

        def grouped() -> None:
            with self._state(is_grouped=True):
                self._begin()
                step()

        self.committed(grouped)

    def committed(self, step: Callable[[], Any]) -> Any:
        """Run a step, and leave no transaction open."""
        connections = self._adapter.connections
        try:
            result = plainly(step)
            if private.is_in_transaction(self._adapter):
                plainly(connections.commit)
                private.reset_driver(self._adapter)
            return result
        except AgentError:
            # dbt-duckdb 1.8 rolls back another cursor than the one that it began on.
            if self._has_transactions:
                with suppress(Exception), self._state(route=False):
                    self._adapter.execute("rollback")
            raise
        finally:
            connections.rollback_if_open()

    def execute(self, sql: str) -> None:
        plainly(lambda: self._adapter.execute(sql, auto_begin=True))

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        _, table = plainly(lambda: self._adapter.execute(sql, auto_begin=True, fetch=True))
        return [tuple(row) for row in table.rows]

    def relation(self, database: str | None, schema: str, name: str, type: Any = None) -> Any:
        quoting = self._adapter.config.quoting
        return self._adapter.Relation.create(database, schema, name, type, quote_policy=quoting)

    def relations_in(self, database: str | None, schema: str) -> dict[str, str]:
        """Return the type of each relation that dbt knows there, by its name."""
        found = plainly(lambda: self._adapter.list_relations(database, schema))
        return {each.identifier: str(each.type) for each in found}

    def drop(self, database: str | None, schema: str, name: str, type: str) -> None:
        self._begin()
        plainly(lambda: self._adapter.drop_relation(self.relation(database, schema, name, type)))

    def remember(self, database: str | None, schema: str, name: str, type: str | None) -> None:
        """Tell dbt's cache what a relation is now. With no type, it is gone."""
        relation = self.relation(database, schema, name, type)
        (self._adapter.cache_added if type else self._adapter.cache_dropped)(relation)

    def _begin(self) -> None:
        if not private.is_in_transaction(self._adapter):
            self._adapter.connections.begin()

    @contextmanager
    def _state(self, **values: Any) -> Iterator[None]:
        with ExitStack() as stack:
            for name, value in values.items():
                stack.callback(setattr, self._thread, name, getattr(self._thread, name, None))
                setattr(self._thread, name, value)
            yield

    def _route(self) -> Any:
        """False is no route, even on a node's thread."""
        route = getattr(self._thread, "route", None)
        route = self._routes.get(self._build.running_id()) if route is None else route
        return None if route is False else route

    def _send(self, original: Any, sql: str, *rest: Any, **named: Any) -> Any:
        route = self._route()
        # One of these methods calls another.
        with self._state(route=False):
            return original(sql if route is None else route.rewrite(sql), *rest, **named)

    def _commit(self, original: Any) -> Any:
        return None if getattr(self._thread, "is_grouped", False) else original()

    def _change(self, original: Any, *given: Any, **named: Any) -> Any:
        return "" if getattr(self._thread, "is_rehearsal", False) else original(*given, **named)

    def _locate(self, database: str | None, schema: str | None, name: str | None) -> Any:
        route = self._route()
        if route is None or not (schema and name):
            return None
        return route.locate(database and str(database), str(schema), str(name))

    def _columns(self, original: Any, relation: Any, *rest: Any, **named: Any) -> Any:
        parts = (getattr(relation, part, None) for part in ("database", "schema", "identifier"))
        if found := self._locate(*parts):
            relation = relation.incorporate(path={"identifier": found[0]})
        return original(relation, *rest, **named)

    def _relation(self, original: Any, database: str, schema: str, identifier: str) -> Any:
        if found := self._locate(database, schema, identifier):
            return self.relation(database, schema, identifier, found[1])
        return original(database, schema, identifier)


def plainly(step: Callable[[], Any]) -> Any:
    """Drivers' errors share no base class, and not every adapter wraps them."""
    try:
        return step()
    except AgentError:
        raise
    except Exception as error:
        raise AgentError(str(error).strip()) from error
