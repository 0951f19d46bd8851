"""What a dbt test found, read while the candidates that it tested are still there."""

import os
import re
from collections.abc import Callable
from contextlib import suppress

from kenpin.errors import KenpinError
from kenpin.pipeline.publishing.route import Route
from kenpin.project import Node, NodeResult, Project
from kenpin.project.supervise import NodeRun, Supervisor
from kenpin.results.tests import FailingRows, RowDiff
from kenpin.storage import write_text

_ROWS_SHOWN = 5
# Each costs the test's query once more.
_TESTS_SAMPLED = 20
_LONGEST_VALUE = 200


class FailingTests(Supervisor):
    def __init__(self, project: Project, route_of: Callable[[str], Route]) -> None:
        # By the test's id.
        self.found: dict[str, FailingRows] = {}
        self.compiled: dict[str, str] = {}
        self.diffs: dict[str, RowDiff | None] = {}
        self._project, self._route_of = project, route_of
        self._folder = project.profile.target_path / "kenpin" / "failing"
        self._running: dict[str, NodeRun] = {}
        self._stored_as_views: list[Node] = []

    def before_node(self, run: NodeRun) -> None:
        node = self._project.nodes.get(run.id)
        if node and node.kind in ("test", "unit_test"):
            self._running[run.id] = run

    def finished(self, result: NodeResult) -> None:
        run = self._running.pop(result.id, None)
        if run is None or result.status == "error":
            return
        if self._project.nodes[run.id].kind == "unit_test":
            if result.status == "fail" and (compared := run.inside.compared):
                self.diffs[run.id] = _row_diff(*compared)
            return
        route, test = self._route_of(run.id), self._project.nodes[run.id]
        if route.targets and test.config.get("store_failures_as") == "view":
            self._stored_as_views.append(run.node)
        file = self._folder / (re.sub(r"[^\w-]", "_", test.name)[:80] + ".sql")
        if result.status == "pass":
            file.unlink(missing_ok=True)
            return
        sql = self.compiled[run.id] = run.node.compiled_sql or ""
        rows = self.found[run.id] = FailingRows(os.path.relpath(file, self._project.root))
        with suppress(KenpinError):
            # What only warned is about to be published.
            write_text(str(file), route.redirect(sql) if result.status == "fail" else sql)
            if len(self.found) <= _TESTS_SAMPLED and run.id not in self._project.hiding_values:
                self._sample(route.redirect(sql), rows)

    def repoint_stored_failures(self, route_of: Callable[[Node], Route]) -> None:
        """A view of a test's failures names the candidates, most of which are published by now."""
        tests, self._stored_as_views = self._stored_as_views, []
        for test in tests:
            select = route_of(test).redirect(test.compiled_sql or "")
            limit = f" limit {test.config['limit']}" if test.config.get("limit") else ""
            with self._project.warehouse() as warehouse:
                warehouse.execute(f"drop view if exists {test.relation_name}")
                warehouse.execute(f"create view {test.relation_name} as {select}\n{limit}")

    def _sample(self, sql: str, into: FailingRows) -> None:
        with self._project.warehouse(read_only=True) as warehouse:
            table = warehouse.query(f"select * from (\n{sql}\n) as failing limit {_ROWS_SHOWN}")
        into.columns = table.column_names
        for row in zip(*(column.to_pylist() for column in table.columns), strict=True):
            into.rows.append([None if each is None else str(each)[:_LONGEST_VALUE] for each in row])


def _row_diff(
    columns: list[str], actual: list[list[str]], expected: list[list[str]]
) -> RowDiff | None:
    from kenpin.unit.compare import Display, compare
    from kenpin.unit.runner import TypedColumn

    return compare([TypedColumn(name, None) for name in columns], actual, expected, Display())
