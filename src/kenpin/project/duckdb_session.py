"""The one DuckDB instance that dbt and kenpin share.

A file cannot be opened twice with different settings, and a database in memory cannot be opened
twice at all. So dbt-duckdb's own code opens it from the profile, and both sides get cursors.
"""

import copy
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, chdir, contextmanager, suppress
from pathlib import Path
from typing import Any
from unittest.mock import patch

import duckdb

from kenpin.engines.duckdb import DuckDBWarehouse
from kenpin.errors import KenpinError
from kenpin.project.s3 import S3ForDuckDB, is_s3_secret, is_s3_setting, storage_options
from kenpin.storage import scratch_folder

# Loads a declared source under plain dbt. Under kenpin, the load has been done already.
OWN_PLUGIN = "kenpin"

# fsspec stands in for the first two, and the others are built in.
_NOT_DOWNLOADED = ("httpfs", "aws", "icu", "json", "parquet")
_SECRETS_OF_HTTPFS = {"gcs", "http", "huggingface", "r2"}
# These read S3 with DuckDB's secrets, not through its file system.
_NEEDS_HTTPFS = ("delta", "ducklake", "iceberg", "md:", "motherduck", "s3://")


class DuckDBSession:
    def __init__(self, target: Mapping[str, Any], root: Path) -> None:
        self.path = str(target.get("path") or ":memory:")
        self.in_memory = _is_memory(self.path)
        # DuckDB variables that every new cursor gets.
        self.variables: dict[str, object] = {}
        # Whether S3 goes through fsspec, not DuckDB's extension; known once the database is open.
        self.serves_s3 = False
        self._file = None if ":" in self.path else root / Path(self.path).expanduser()
        self._target = target
        self._root = root
        self._environment: Any = None
        self._users = 0
        self._interruptible: set[DuckDBWarehouse] = set()
        self._lock = threading.RLock()

    @contextmanager
    def opened(self, read_only: bool = False, missing_ok: bool = False) -> Iterator[None]:
        """Keep the database open; the outermost caller decides whether it is read-only.

        With `missing_ok`, an empty database stands in for a file that is not there to be read.
        """
        with ExitStack() as stack:
            with self._lock:
                if read_only and self._environment is None:
                    if not self._file or self._file.exists():
                        self._open(self._file, read_only=not self.in_memory)
                    elif missing_ok:
                        self._open(stack.enter_context(scratch_folder()) / self._file.name)
                    else:
                        fix = "Build the project first: kenpin build"
                        raise KenpinError("there is no such database.", file=self.path, fix=fix)
                self._users += 1
            stack.callback(self._release)
            yield

    def _release(self) -> None:
        with self._lock:
            self._users -= 1
            # A closed file is free for other programs; a database in memory would be lost.
            if self._environment and not self._users and not self.in_memory:
                self._environment.close()
                self._environment = None

    @contextmanager
    def lent_to_dbt(self) -> Iterator[None]:
        from dbt.adapters.duckdb import connections

        with (
            self.opened(),
            patch.object(connections.DuckDBConnectionManager, "_ENV", None),
            patch.object(connections, "environments", _Lender(self)),
        ):
            yield

    @property
    def environment(self) -> Any:
        """dbt-duckdb's Environment."""
        with self._lock:
            if self._environment is None:
                self._open(self._file)
            return self._environment

    def handle(self) -> Any:
        handle = self.environment.handle()
        for name, value in self.variables.copy().items():
            handle.cursor().execute(f"set variable {name} = ?", [value])
        return handle

    def warehouse(self) -> DuckDBWarehouse:
        """Return a new connection, set up as each of dbt's is. Call it inside `opened`."""
        warehouse = DuckDBWarehouse(self._cursor())
        warehouse.new_cursor = self._cursor
        return warehouse

    @contextmanager
    def interruptible(self) -> Iterator[DuckDBWarehouse]:
        """The same, for queries that `interrupt` may cut short."""
        with self.warehouse() as warehouse:
            with self._lock:
                self._interruptible.add(warehouse)
            try:
                yield warehouse
            finally:
                with self._lock:
                    self._interruptible.remove(warehouse)

    def interrupt(self) -> None:
        with self._lock:
            for warehouse in self._interruptible:
                warehouse.connection.interrupt()

    def _cursor(self) -> duckdb.DuckDBPyConnection:
        return bare_cursor(self.handle())

    def _open(self, file: Path | None, read_only: bool = False) -> None:
        from dbt.adapters.duckdb import environments
        from dbt.adapters.duckdb.credentials import DuckDBCredentials

        target = copy.deepcopy(dict(self._target)) | {"keep_open": True}
        if file:
            target["path"] = str(file)
        if read_only:
            target["config_options"] = (target.get("config_options") or {}) | {
                "access_mode": "read_only"
            }
            # It would be empty, and DuckDB refuses to attach it.
            attached = target.get("attach") or ()
            target["attach"] = [each for each in attached if not _is_memory(each.get("path"))]
        for filesystem in target.get("filesystems") or ():
            # Exports are published past DuckDB, so a cached listing would be out of date.
            if filesystem.get("fs") in ("s3", "s3a", "gs", "gcs"):
                filesystem["use_listings_cache"] = False
        self.serves_s3 = not _leaves_s3_to_duckdb(target)
        if self.serves_s3:
            _remove_s3_settings(target)
        environment = None
        try:
            with chdir(self._root):
                environment = environments.create(DuckDBCredentials.from_dict(target))
                environment.handle().close()
            if self.serves_s3 and not environment.conn.filesystem_is_registered("s3"):
                environment.conn.register_filesystem(S3ForDuckDB(self._target))
        # Plugins and file systems raise what they like.
        except Exception as error:
            if environment:
                with suppress(duckdb.Error):
                    environment.close()
            is_locked = "lock" in str(error).lower()
            raise KenpinError(
                f"could not open the database: {error}",
                file=self.path,
                fix="Close the other program that has it open, then run this again."
                if is_locked
                else "Check this target in profiles.yml.",
            ) from error
        self._environment = environment


def _is_memory(path: object) -> bool:
    return str(path).startswith(":memory:")


def bare_cursor(handle: Any) -> duckdb.DuckDBPyConnection:
    """Return the connection inside dbt-duckdb's wrappers."""
    cursor = handle.cursor()
    while not isinstance(cursor, duckdb.DuckDBPyConnection):
        cursor = cursor._cursor
    return cursor


class _Lender:
    """Stands in for dbt-duckdb's `environments` module, and for the environment that it makes."""

    def __init__(self, session: DuckDBSession) -> None:
        self.handle = session.handle
        self._session = session

    def create(self, credentials: Any) -> "_Lender":
        self.creds = credentials
        return self

    def load_source(self, plugin: str, source: Any) -> None:
        if plugin != OWN_PLUGIN:
            self._session.environment.load_source(plugin, source)

    def cancel(self, connection: Any) -> None:
        # Its thread may close it meanwhile, and dbt would then not wait for the other threads.
        with suppress(duckdb.ConnectionException, AttributeError):
            self._session.environment.cancel(connection)

    def close(self) -> None:
        """The session closes the database, not those who borrow it."""

    def __getattr__(self, name: str) -> Any:
        return getattr(self._session.environment, name)


def _leaves_s3_to_duckdb(target: Mapping[str, Any]) -> bool:
    """DuckDB keeps S3 if it has the extension already, or if the profile cannot do without it."""
    uses = str([target.get(key) for key in ("path", "extensions", "attach")]).lower()
    secrets = {str(secret.get("type")).lower() for secret in target.get("secrets") or ()}
    if any(name in uses for name in _NEEDS_HTTPFS) or secrets & _SECRETS_OF_HTTPFS:
        return True
    options = target.get("config_options") or {}
    config = {key: value for key, value in options.items() if key.startswith("extension_dir")}
    with duckdb.connect(config={"autoinstall_known_extensions": False, **config}) as probe:
        installed = "from duckdb_extensions() where extension_name = 'httpfs' and installed"
        return bool(probe.execute(installed).fetchall())


def _remove_s3_settings(target: dict[str, Any]) -> None:
    """Each of these would make DuckDB download an extension."""
    listed = target.get("extensions") or ()
    target["extensions"] = [name for name in listed if name not in _NOT_DOWNLOADED]
    if "httpfs" in listed and "http" not in storage_options(target):
        target["filesystems"] = [*(target.get("filesystems") or ()), {"fs": "http"}]
    target["secrets"] = [item for item in target.get("secrets") or () if not is_s3_secret(item)]
    target.pop("use_credential_provider", None)
    for key in ("settings", "config_options"):
        settings = target.get(key) or {}
        target[key] = {name: value for name, value in settings.items() if not is_s3_setting(name)}
