"""The one DuckDB instance that dbt and kenpin share.

A file cannot be opened twice with different settings or by two processes, and a database in memory
cannot be opened twice at all. So dbt-duckdb's own code opens it, and both sides get cursors.
"""

from __future__ import annotations

from contextlib import suppress
from typing import Any, Callable

import duckdb

from . import private
from .commands import Patches, combined, inside

# Loads a declared source under plain dbt. Under kenpin, the load has been done already.
OWN_PLUGIN = "kenpin"
_NESTED = ("array", "list", "map", "struct", "union")


class Database:
    """`open_on_demand` calls `open`, the first time that anything needs the database."""

    def __init__(self, root: str, open_on_demand: Callable[[], None]) -> None:
        self._root = root
        self._open_on_demand = open_on_demand
        self._environment: Any = None
        self._variables: dict[str, object] = {}

    def open(self, target: dict[str, Any], filesystem: Any = None) -> None:
        environment = None
        try:
            with inside(self._root):
                environment = private.duckdb_environment({**target, "keep_open": True})
                environment.handle().close()
            if filesystem is not None and not environment.conn.filesystem_is_registered("s3"):
                environment.conn.register_filesystem(filesystem)
        except Exception:
            if environment is not None:
                with suppress(duckdb.Error):
                    environment.close()
            raise
        self._environment = environment

    def close(self) -> None:
        environment, self._environment = self._environment, None
        environment.close()

    @property
    def environment(self) -> Any:
        """dbt-duckdb's Environment."""
        if self._environment is None:
            self._open_on_demand()
        return self._environment

    def set_variable(self, name: str, value: object) -> None:
        """Give every new cursor this DuckDB variable; None takes it away."""
        variables = {**self._variables, name: value}
        self._variables = {key: each for key, each in variables.items() if each is not None}

    def handle(self) -> Any:
        handle = self.environment.handle()
        for name, value in self._variables.items():
            handle.cursor().execute(f"set variable {name} = ?", [value])
        return handle

    def cursor(self, handle: Any = None) -> Any:
        """Return the bare connection of one of dbt's handles, or a new one set up alike."""
        return private.duckdb_cursor(self.handle() if handle is None else handle)

    def lent(self, patches: Patches) -> Patches:
        """Return `patches`, and one more that makes dbt use this database."""
        return combined(lambda: private.duckdb_environments_from(_Lender(self)), patches)


def rows_as_text(cursor: Any, sql: str) -> tuple[list[tuple[str, str, bool]], list[Any]] | None:
    """Return each column's name, type and whether its text is JSON, and then the rows.

    Text holds each value exactly, which Python's own types do not.
    """
    result = cursor.sql(sql)
    if result is None:
        return None
    # Before 1.3, DuckDB did not quote the strings inside a list's text.
    is_old = tuple(map(int, duckdb.__version__.split(".")[:2])) < (1, 3)
    columns = [
        (name, str(kind), is_old and kind.id in _NESTED)
        for name, kind in zip(result.columns, result.types)
    ]
    values = ", ".join(
        f"to_json(#{number})::varchar" if is_json else f"#{number}::varchar"
        for number, (_, _, is_json) in enumerate(columns, 1)
    )
    return columns, result.project(values).fetchall()


class _Lender:
    """Stands in for dbt-duckdb's `environments` module, and for the environment that it makes."""

    def __init__(self, database: Database) -> None:
        self.handle = database.handle
        self._database = database

    def create(self, credentials: Any) -> _Lender:
        self.creds = credentials
        return self

    def load_source(self, plugin: str, source: Any) -> None:
        if plugin != OWN_PLUGIN:
            self._database.environment.load_source(plugin, source)

    def cancel(self, connection: Any) -> None:
        # Its thread may close it meanwhile, and dbt would then not wait for the other threads.
        with suppress(duckdb.ConnectionException, AttributeError):
            self._database.environment.cancel(connection)

    def close(self) -> None:
        """The database is closed by its owner, not by those who borrow it."""

    def __getattr__(self, name: str) -> Any:
        return getattr(self._database.environment, name)
