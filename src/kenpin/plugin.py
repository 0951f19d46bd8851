"""The dbt-duckdb plugin: plain `dbt build` loads a declared source through kenpin's loader."""

import threading
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa
from dbt.adapters.duckdb.plugins import BasePlugin
from dbt.adapters.duckdb.utils import SourceConfig
from dbt.adapters.events.logging import AdapterLogger
from dbt.adapters.factory import get_adapter_by_type
from dbt.flags import get_flags
from dbt_common.exceptions import DbtRuntimeError
from duckdb import DuckDBPyConnection

from kenpin.engines import Relation
from kenpin.engines.duckdb import DuckDBWarehouse
from kenpin.errors import KenpinError
from kenpin.load.destinations import TableDestination
from kenpin.load.run import run_load
from kenpin.pipeline.sources import load_job
from kenpin.project.nodes import Node
from kenpin.report.terminal.loads import describe_load
from kenpin.report.terminal.text import plain

_log = AdapterLogger("kenpin")


class Plugin(BasePlugin):  # type: ignore[misc]
    def initialize(self, plugin_config: dict[str, Any]) -> None:
        self._accept_schema_change = bool(plugin_config.get("accept_schema_change"))
        # dbt asks for a source once for each node that reads it.
        self._loaded: set[str] = set()
        self._lock = threading.Lock()

    def configure_connection(self, conn: DuckDBPyConnection) -> None:
        self._connection = conn

    def load(self, source_config: SourceConfig) -> pa.Table:
        with self._lock:
            if source_config.table_name() not in self._loaded:
                try:
                    self._load(source_config)
                except KenpinError as error:
                    raise DbtRuntimeError(str(error)) from None
                self._loaded.add(source_config.table_name())
        # dbt-duckdb now replaces the source's table with what this returns, which would undo an
        # append and collide across threads. So it is pointed at a throwaway table instead.
        source_config.database, source_config.schema = "temp", "main"
        source_config.identifier = "kenpin__unused"
        source_config.meta = {"materialization": "temp table"}
        return pa.table({"unused": [0]})

    def _load(self, source: SourceConfig) -> None:
        flags = get_flags()
        root, full_refresh = (
            Path(flags.PROJECT_DIR).resolve(),
            getattr(flags, "FULL_REFRESH", False),
        )
        job = load_job(_node_of(source), root, self._target(), full_refresh)
        job = replace(job, accept_schema_change=self._accept_schema_change)
        relation = Relation(source.identifier, source.schema, source.database)
        with self._connection.cursor() as cursor:
            result = run_load(job, TableDestination(DuckDBWarehouse(cursor), relation))
        for line in describe_load(result):
            _log.info(plain(line))
        for finding in result.findings:
            _log.warning(f"{finding.model}: {finding.reason}")

    def _target(self) -> dict[str, Any]:
        # dbt-duckdb takes the type out of each entry of `secrets` when it reads them.
        secrets = [
            {"type": secret.type, "scope": secret.scope, **(secret.secret_kwargs or {})}
            for secret in getattr(self.creds, "_secrets", None) or []
        ]
        return {**self.creds.to_dict(omit_none=True), "secrets": secrets}


def _node_of(source: SourceConfig) -> Node:
    """What dbt-duckdb hands over lacks the settings that the table shares with its source."""
    manifest = get_adapter_by_type("duckdb").get_macro_resolver()
    return next(
        Node.from_entry(node.to_dict(omit_none=False))
        for node in manifest.sources.values()
        if SourceConfig.create_from_source(node) == source
    )
