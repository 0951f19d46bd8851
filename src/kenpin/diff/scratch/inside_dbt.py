"""Runs dbt with its nodes moved to scratch places, asking kenpin before each statement.

This is a script for the Python of any dbt from 1.4 on, which need not have kenpin. It talks JSON
lines: first the plan comes in; then each question goes out, and its answer comes in.
"""

import contextlib
import importlib
import importlib.metadata
import json
import os
import queue
import re
import sys
import threading
from typing import Any


class _Channel:
    def __init__(self) -> None:
        self._questions = os.fdopen(os.dup(1), "w")
        self._input = os.fdopen(os.dup(0))
        os.dup2(2, 1)
        self._answers: queue.Queue[Any] = queue.Queue()
        self._turn = threading.Lock()
        threading.Thread(target=self._listen, daemon=True).start()
        self.plan = self._answers.get()

    def _listen(self) -> None:
        for line in self._input:
            self._answers.put(json.loads(line))
        # kenpin has refused a statement, or is gone.
        os._exit(2)

    def ask(self, **question: str) -> Any:
        with self._turn:
            self._questions.write(json.dumps(question) + "\n")
            self._questions.flush()
            return self._answers.get()


def _before(owner: Any, name: str, action: Any) -> None:
    original = getattr(owner, name)

    def method(*arguments: Any, **keywords: Any) -> Any:
        action(*arguments, **keywords)
        return original(*arguments, **keywords)

    setattr(owner, name, method)


def _rearrange(manifest: Any, plan: Any) -> None:
    """Applied to the parsed nodes, so that no macro or config can name another schema."""
    functions = getattr(manifest, "functions", {})
    for id, node in [*manifest.nodes.items(), *manifest.sources.items(), *functions.items()]:
        place = plan["places"].get(id) or (plan["default_place"] if id in functions else None)
        if place:
            node.database, node.schema = place["database"], place["schema"]
            node.relation_name = place.get("relation_name")
        if node.resource_type == "operation" and plan["skip_hooks"]:
            node.raw_code = ""
        if id not in plan["build"] and id not in functions:
            continue
        node.tags = [*node.tags, plan["tag"]]
        node.config.grants = {}
        for name in plan["dropped_configs"]:
            node.config._extra.pop(name, None)
        if plan["skip_hooks"]:
            node.config.pre_hook, node.config.post_hook = [], []
        if node.config.materialized == "external":
            node.config.materialized = "table"
        for parent in plan["build"].get(id, ()):
            if parent not in node.depends_on.nodes:
                node.depends_on.nodes.append(parent)


def _guard_sql(channel: _Channel) -> None:
    manager = importlib.import_module("dbt.adapters.sql").SQLConnectionManager
    add_query = manager.add_query

    def guarded(self: Any, sql: str, *arguments: Any, **keywords: Any) -> Any:
        return add_query(self, channel.ask(sql=sql), *arguments, **keywords)

    manager.add_query = guarded


def _guard_bigquery(channel: _Channel) -> None:
    client = importlib.import_module("google.cloud.bigquery").Client
    connection = importlib.import_module("google.cloud.bigquery._http").Connection

    def check_body(body: Any) -> None:
        for key, value in body.items():
            if key == "query" and isinstance(value, str):
                body[key] = channel.ask(sql=value)
            elif key in ("destinationTable", "datasetReference"):
                channel.ask(schema=value["datasetId"])
            elif key == "extract":
                channel.ask(schema="an export")
            elif isinstance(value, dict):
                check_body(value)

    def check_request(_: Any, method: str, path: str, data: Any = None, **__: Any) -> None:
        if method != "GET":
            for dataset in re.findall("/datasets/([^/]+)", path):
                channel.ask(schema=dataset)
            check_body(data or {})

    _before(connection, "api_request", check_request)
    for upload in ("_do_resumable_upload", "_do_multipart_upload"):
        _before(client, upload, lambda _, stream, job, *rest, **more: check_body(job))


def _main() -> None:
    # This file's neighbours must not hide anybody's modules.
    if sys.path[0] == os.path.dirname(__file__):  # noqa: PTH120
        del sys.path[0]
    channel = _Channel()
    plan = channel.plan
    entries = importlib.metadata.distribution("dbt-core").entry_points
    dbt = next(entry for entry in entries if entry.name == "dbt").load()
    manifest = importlib.import_module("dbt.contracts.graph.manifest").Manifest
    _before(manifest, "build_flat_graph", lambda parsed: _rearrange(parsed, plan))
    (_guard_bigquery if plan["target"]["type"] == "bigquery" else _guard_sql)(channel)
    with contextlib.ExitStack() as stack:
        if plan["lend_duckdb"]:
            # The bundled dbt reads S3 here as it does under `kenpin build`.
            from pathlib import Path

            from kenpin.project.duckdb_session import DuckDBSession

            stack.enter_context(DuckDBSession(plan["target"], Path.cwd()).lent_to_dbt())
        sys.argv = ["dbt", *plan["arguments"]]
        dbt()


if __name__ == "__main__":
    _main()
