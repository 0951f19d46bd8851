"""What the built warehouse adds: real types, real rows, and a second opinion on a test."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

from kenpin.engines import Warehouse
from kenpin.errors import KenpinError
from kenpin.language import tr
from kenpin.project import Node
from kenpin.project.meta import nodes_hiding_values
from kenpin.project.rendering import Renderer
from kenpin.unit.inputs import Tools
from kenpin.unit.new_tests.made_up import Rows, Values
from kenpin.unit.new_tests.sampling import sample_rows
from kenpin.unit.new_tests.trials import Trial, Trials
from kenpin.unit.on_warehouse import WarehouseRunner
from kenpin.unit.runner import TypedColumn
from kenpin.unit.table_columns import ColumnFinder


class Built:
    """Where there is no warehouse, or it cannot be read, each method does without."""

    def __init__(self, tools: Tools, warehouse: Warehouse | None, notes: list[str]) -> None:
        self._tools, self._warehouse, self._notes = tools, warehouse, notes

    def columns(self, node: Node) -> list[TypedColumn]:
        """Return a node's columns, with the stored type where the project's files do not tell."""
        columns = list(self._tools.columns.of(node).columns)
        if not self._warehouse or not node.relation or all(c.is_known for c in columns):
            return columns
        types = {}
        with suppress(KenpinError):
            for stored in self._warehouse.columns(node.relation) or ():
                types[stored.name.lower()] = self._tools.runner.stored_type(stored.sql_type)
        return [
            c if c.is_known else replace(c, type=types.get(c.name.lower()) or c.type)
            for c in columns
        ]

    def sample(self, model: Node, inputs: Sequence[Node], values: Sequence[Values]) -> Rows:
        if not self._warehouse or any(node.id in self._hidden for node in (model, *inputs)):
            return {}
        try:
            return sample_rows(self._warehouse, inputs, values)
        except KenpinError as error:
            self._notes.append(not_read(error))
            return {}

    def confirmed(self, trials: Trials, trial: Trial) -> Trial | None:
        """Offline, a test's values set the unknown types. `dbt test` will use the real ones."""
        if not self._warehouse or all(self._tools.columns.of(n).certain for n in trial.rows):
            return trial
        try:
            real = replace(trials, tools=self._real_tools).output(trial.rows)
        except KenpinError:
            # As where a source is not loaded yet.
            return trial
        return trials.agreed(trial, real)

    @cached_property
    def _hidden(self) -> set[str]:
        return nodes_hiding_values(self._tools.project.nodes, self._tools.project.root)

    @cached_property
    def _real_tools(self) -> Tools:
        assert self._warehouse
        project, runner = self._tools.project, WarehouseRunner(self._warehouse)
        renderer = Renderer(project)
        columns = ColumnFinder(project, renderer, runner.twin())
        return Tools(project, renderer, runner, columns, self._tools.progress)


def not_read(error: KenpinError) -> str:
    return tr(
        "The rows are made up, as the warehouse was not read: {problem}", problem=error.problem
    )
