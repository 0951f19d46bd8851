"""kenpin's side of the DuckDB database that it shares with dbt, in whichever process that is."""

import copy
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import duckdb

from kenpin.engines.duckdb import DuckDBWarehouse
from kenpin.errors import KenpinError
from kenpin.language import tr
from kenpin.project.agent.shared_duckdb import OWN_PLUGIN as OWN_PLUGIN
from kenpin.project.agent_client import Agent
from kenpin.project.remote_cursor import RemoteCursor
from kenpin.project.s3 import is_s3_secret, is_s3_setting, storage_options
from kenpin.storage import scratch_folder

# fsspec stands in for the first two, and the others are built in.
_NOT_DOWNLOADED = ("httpfs", "aws", "icu", "json", "parquet")
_SECRETS_OF_HTTPFS = {"gcs", "http", "huggingface", "r2"}
# These read S3 with DuckDB's secrets, not through its file system.
_NEEDS_HTTPFS = ("delta", "ducklake", "iceberg", "md:", "motherduck", "s3://")


class DuckDBSession:
    def __init__(self, target: Mapping[str, Any], root: Path, agent: Agent) -> None:
        self.path = str(target.get("path") or ":memory:")
        self.in_memory = _is_memory(self.path)
        # Whether S3 goes through fsspec, not DuckDB's extension; known once the database is open.
        self.serves_s3 = False
        # The agent's `Database`.
        self.database = agent.module("shared_duckdb").Database(str(root), self._open_for_writing)
        self._file = None if ":" in self.path else root / Path(self.path).expanduser()
        self._target = dict(target)
        self._agent = agent
        self._is_open = False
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
                if read_only and not self._is_open:
                    if not self._file or self._file.exists():
                        self._open(self._file, read_only=not self.in_memory)
                    elif missing_ok:
                        self._open(stack.enter_context(scratch_folder()) / self._file.name)
                    else:
                        fix = tr("Build the project first: kenpin build")
                        raise KenpinError(tr("there is no such database."), file=self.path, fix=fix)
                self._users += 1
            stack.callback(self._release)
            yield

    def _release(self) -> None:
        with self._lock:
            self._users -= 1
            # A closed file is free for other programs; a database in memory would be lost.
            if self._is_open and not self._users and not self.in_memory:
                self._is_open = False
                self.database.close()

    def set_variable(self, name: str, value: str | None) -> None:
        """Give every later connection this DuckDB variable; None takes it away."""
        self.database.set_variable(name, value)

    def warehouse(self, handle: Any = None) -> DuckDBWarehouse:
        """Return a new connection, set up as each of dbt's is, or the one in a handle of dbt's.

        Call it inside `opened`.
        """
        warehouse = DuckDBWarehouse(self._cursor(handle))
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

    def _cursor(self, handle: Any = None) -> Any:
        cursor = self.database.cursor(handle)
        return RemoteCursor(cursor, self._agent) if self._agent.is_remote else cursor

    def _open_for_writing(self) -> None:
        with self._lock:
            if not self._is_open:
                self._open(self._file)

    def _open(self, file: Path | None, read_only: bool = False) -> None:
        target = copy.deepcopy(self._target)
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
        self.serves_s3 = self._agent.has_kenpin and not _leaves_s3_to_duckdb(target)
        filesystem = None
        if self.serves_s3:
            _remove_s3_settings(target)
            filesystem = self._agent.module("kenpin.project.s3").S3ForDuckDB(self._target)
        try:
            self.database.open(target, filesystem)
        except KenpinError:
            raise
        # Plugins and file systems raise what they like.
        except Exception as error:
            is_locked = "lock" in str(error).lower()
            raise KenpinError(
                tr("could not open the database: {error}", error=error),
                file=self.path,
                fix=tr("Close the other program that has it open, then run this again.")
                if is_locked
                else tr("Check this target in profiles.yml."),
            ) from error
        self._is_open = True


def _is_memory(path: object) -> bool:
    return str(path).startswith(":memory:")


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
