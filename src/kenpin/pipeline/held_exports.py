"""Publishes each `external` model's file once its tests, and those of the files above it, pass."""

import threading
from contextlib import suppress
from pathlib import Path

from kenpin.engines import ConnectionLostError
from kenpin.errors import KenpinError
from kenpin.pipeline.external_model import Export
from kenpin.project import NodeResult, Project
from kenpin.project.nodes import ancestors
from kenpin.project.supervise import Build, NodeRun, Supervisor
from kenpin.results import Outcome

_GOOD = ("success", "pass", "warn")
_UNFINISHED = "the build stopped before its tests had run"


class HeldExports(Supervisor):
    def __init__(self, project: Project, folder: Path) -> None:
        self._project = project
        self._folder = folder
        self._outcome = Outcome("build")
        self._running: frozenset[str] = frozenset()
        self._statuses: dict[str, str] = {}
        # In the order they started, so that a parent comes before its children.
        self._exports: dict[str, Export] = {}
        self._tests: dict[str, list[str]] = {}
        self._above: dict[str, set[str]] = {}
        self._settled: set[str] = set()
        self._lock = threading.RLock()

    def outcome(self) -> Outcome:
        return self._outcome

    def start(self, build: Build) -> None:
        self._running = build.ids

    def before_model(self, run: NodeRun) -> None:
        node, nodes = run.node, self._project.nodes
        if node.materialized != "external" or not self._project.duckdb:
            return
        if run.materialized_by != "dbt_duckdb":
            self._outcome.notes.append(
                f"The file of {node.label} was not held back until its tests passed, because "
                f"{run.materialized_by} has its own `external` materialization."
            )
            return
        tests = [
            test for test in nodes.values() if test.kind == "test" and node.id in test.depends_on
        ]
        if left_out := [test.name for test in tests if test.id not in self._running]:
            self._outcome.notes.append(
                f"The selection left out these tests of {node.label}: {', '.join(left_out)}."
            )
        selected = [test for test in tests if test.id in self._running]
        with self._lock:
            self._tests[node.id] = [test.id for test in selected]
            self._above[node.id] = set(ancestors(nodes, [node])) & set(self._exports)
            self._exports[node.id] = Export(self._project, run, selected, self._folder)

    def finished(self, result: NodeResult) -> None:
        with self._lock:
            self._statuses[result.id] = result.status
            for id, export in self._exports.items():
                if id not in self._settled and self._is_ready(id):
                    self._settled.add(id)
                    self._settle(export)

    def end(self) -> None:
        with self._lock:
            exports, self._exports = self._exports, {}
            for export in exports.values():
                if export.result is None:
                    continue
                if not export.result.published:
                    export.result.reason = export.result.reason or _UNFINISHED
                    # If dbt's process is gone, the view reads the last good file as it is.
                    with suppress(ConnectionLostError):
                        export.withdraw()
                elif not export.is_staged:
                    self._outcome.notes.append(
                        f"{export.result.location} was written before its tests ran: kenpin holds "
                        "back local files, S3 (with the `s3` extra) and GCS (under `filesystems`)."
                    )
                self._outcome.files = [*(self._outcome.files or []), export.result]

    def _is_ready(self, id: str) -> bool:
        has_results = all(node in self._statuses for node in (id, *self._tests[id]))
        return has_results and self._above[id] <= self._settled

    def _settle(self, export: Export) -> None:
        if export.result is None or export.result.published:
            return
        export.result.reason = self._objection(export.node.id)
        if export.result.reason is None:
            try:
                export.publish()
            except KenpinError as error:
                self._outcome.errors.append(error)
                if not export.result.published:
                    export.result.reason = "it could not be written"

    def _objection(self, id: str) -> str | None:
        if self._statuses[id] not in _GOOD:
            return "the model failed"
        statuses = {
            self._project.nodes[test].name: self._statuses[test] for test in self._tests[id]
        }
        if failed := [name for name, status in statuses.items() if status in ("fail", "error")]:
            return f"the test {failed[0]} failed"
        if skipped := [name for name, status in statuses.items() if status not in _GOOD]:
            return f"the test {skipped[0]} did not run"
        for above in sorted(self._above[id]):
            result = self._exports[above].result
            if result and not result.published:
                return f"it is built from {result.model}, whose file was held back"
        return None
