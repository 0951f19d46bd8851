"""One `dbt build`, with kenpin called before and after each node.

One invocation keeps dbt's own order, threads, hooks and run_results.json.
"""

from __future__ import annotations

import importlib
import threading
from contextlib import contextmanager
from typing import Any, Callable, Iterator

from . import private
from .commands import result_entry


def _reporting(function: Callable[..., Any]) -> Callable[..., Any]:
    """Make dbt take any error of kenpin's function for a failure of the node."""

    def call(*arguments: Any, **keywords: Any) -> Any:
        errors = importlib.import_module("dbt_common.exceptions")
        try:
            return function(*arguments, **keywords)
        except errors.DbtRuntimeError:
            raise
        except Exception as error:
            raise errors.DbtRuntimeError(str(error)) from None

    return call


class Build:
    """Calls `tell(event, ...)`, where the events are the methods of kenpin's Supervisor."""

    def __init__(self, tell: Callable[..., None]) -> None:
        self.tell = _reporting(tell)
        self.ids: list[str] = []
        self.task: Any = None
        self.adapter: Any = None
        self.skipped: set[str] = set()
        self.results: dict[str, Any] = {}
        # By id, what stands for the node's errors, which may quote its data.
        self.withheld_errors: dict[str, str] = {}
        # By the id of each candidate, what dbt would have done straight after building it.
        self.follow_ups: dict[str, list[Callable[[], Any]]] = {}
        self._is_reordered = False
        self._thread = threading.local()

    def patches(self) -> Any:
        return private.watching(self)

    def order(self, firsts: list[str], then: str) -> None:
        graph = private.queue_graph(self.task)
        if firsts and then in graph:
            later = importlib.import_module("networkx").descendants(graph, then) | {then}
            graph.add_edges_from((id, then) for id in firsts if id in graph and id not in later)
            self._is_reordered = True

    def running_id(self) -> str | None:
        run = getattr(self._thread, "run", None)
        return None if run is None else str(run.id)

    def postpone_follow_ups(self, id: str) -> None:
        self.follow_ups.setdefault(id, [])

    def run_follow_ups(self, id: str) -> None:
        for step in self.follow_ups.pop(id, ()):
            for relation in step():
                self.adapter.cache_added(relation.incorporate(dbt_created=True))

    def skip(self, id: str) -> None:
        self.skipped.add(id)

    def set_result(self, id: str, status: str, message: str | None) -> None:
        result = self.results[id]
        result.status, result.message = type(result.status)(status), message
        private.fail_batches(result)

    def started(self, task: Any, adapter: Any, ids: Any) -> None:
        self.task, self.adapter, self.ids = task, adapter, sorted(ids)
        self.tell("start", self)
        if self._is_reordered:
            private.requeue(task)

    @contextmanager
    def running(self, runner: Any) -> Iterator[NodeRun]:
        # A microbatch model runs its batches from its own thread.
        outer = getattr(self._thread, "run", None)
        self._thread.run = NodeRun(self, runner)
        try:
            yield self._thread.run
        finally:
            self._thread.run = outer

    def materialize(self, materialization: Callable[[], Any], context: Any) -> Any:
        run = getattr(self._thread, "run", None)
        # dbt may go on to make a view that points to a model's latest version.
        if run is None or context["model"]["unique_id"] != run.id:
            return materialization()
        run.context, run.materialization = context, materialization
        self.tell("before_model", run)
        with run.withholding_errors():
            return run.materialization()

    def hook_error(self, message: str) -> str:
        """An on-run-start or on-run-end hook may read any table."""
        return next(iter(self.withheld_errors.values()), message)

    def cancelled(self) -> None:
        self.tell("cancel")

    def ended(self) -> None:
        self.tell("end")


class NodeRun:
    """One node, or one batch of a microbatch model."""

    def __init__(self, build: Build, runner: Any) -> None:
        self.id = runner.node.unique_id
        self.adapter = runner.adapter
        self.batch = private.batch_of(runner)
        self.context: dict[str, Any] = {}
        self.materialization: Any = None
        self._build = build
        self._runner = runner
        self._run_hooks: Any = None
        # Set with an error of kenpin's own, which quotes no data.
        self.shows_error = False
        # Of a unit test: its columns, and its actual and expected rows as text.
        self.compared: list[Any] | None = None

    def entry(self) -> Any:
        return self._runner.node.to_dict(omit_none=False)

    def batches_at_risk(self) -> list[Any]:
        """For a first batch that replaces the table, return the entries of the other batches."""
        if not self.batch or self.batch[0] > 0 or not private.replaces_table(self._runner):
            return []
        return [
            private.compile_batch(self._runner, index, self._build.task.manifest).to_dict(
                omit_none=False
            )
            for index in range(1, self.batch[1])
        ]

    def read(self, name: str) -> Any:
        return self.context[name]

    def replace(self, name: str, value: Any) -> None:
        self.context[name] = _reporting(value) if callable(value) else value

    def replace_materialization(self, replacement: Callable[[Any], Any]) -> None:
        real = self.materialization
        self.materialization = lambda: _reporting(replacement)(real)

    def rewrite_main_statement(self, rewrite: Callable[[str], str]) -> None:
        original = self.context["statement"]

        def statement(*arguments: Any, caller: Callable[[], str], **keywords: Any) -> Any:
            def rewritten() -> Any:
                return _reporting(rewrite)(caller())

            is_main = arguments[:1] == ("main",)
            return original(*arguments, caller=rewritten if is_main else caller, **keywords)

        self.context["statement"] = statement

    def after_pre_hooks(self, step: Callable[[], None]) -> None:
        self._run_hooks = original = self.context["run_hooks"]

        def run_hooks(hooks: Any, inside_transaction: bool = True) -> Any:
            text = original(hooks, inside_transaction)
            if inside_transaction and hooks is self.context["pre_hooks"]:
                _reporting(step)()
            return text

        self.context["run_hooks"] = run_hooks

    def restart_transaction(self) -> None:
        self.adapter.connections.rollback_if_open()
        self.dbt_run_hooks()(self.context["pre_hooks"], True)

    def dbt_run_hooks(self) -> Any:
        return self._run_hooks or self.context["run_hooks"]

    def begin(self) -> None:
        self.adapter.connections.begin()

    def is_in_transaction(self) -> bool:
        return private.is_in_transaction(self.adapter)

    def handle(self) -> Any:
        return self.adapter.connections.get_thread_connection().handle

    def withhold_post_hooks(self, is_withheld: Callable[[str], bool]) -> list[str]:
        hooks = self.context["post_hooks"]
        withheld = [hook for hook in hooks if is_withheld(hook["sql"])]
        # In place, since the materialization has this list already.
        hooks[:] = [hook for hook in hooks if hook not in withheld]
        return [self.context["render"](hook["sql"]) for hook in withheld]

    @contextmanager
    def withholding_errors(self) -> Iterator[None]:
        """dbt prints a node's error, and writes it to run_results.json."""
        try:
            yield
        except Exception:
            if self.shows_error or self.id not in self._build.withheld_errors:
                raise
            errors = importlib.import_module("dbt_common.exceptions")
            raise errors.DbtRuntimeError(self._build.withheld_errors[self.id]) from None

    def around_node(self, run_node: Callable[[Any], Any], manifest: Any) -> Any:
        if self.batch:
            return run_node(manifest)
        if self.id in self._build.skipped:
            private.skip(self._runner)
        result = self._build.results[self.id] = run_node(manifest)
        self._build.tell("finished", result_entry(result))
        return result

    def around_compile(self, compile: Callable[[Any], Any], manifest: Any) -> Any:
        if not self.batch:
            self._build.tell("before_node", self)
        with self.withholding_errors():
            return compile(manifest)

    def around_pointer(self, make: Any, manifest: Any, model: Any, context: Any, built: Any) -> Any:
        """dbt 1.12 makes a view that points to a model's latest version."""
        if self.id not in self._build.follow_ups:
            return make(manifest, model, context, built)
        real = [context["this"]]
        self._build.follow_ups[self.id].append(lambda: make(manifest, model, context, real))
        return []

    def around_comparison(self, compare: Any, expected: Any, actual: Any, *rest: Any) -> Any:
        self.compared = [list(actual.column_names)] + [
            [[None if cell is None else str(cell) for cell in row] for row in table.rows]
            for table in (actual, expected)
        ]
        return compare(expected, actual, *rest)

    def around_execute(self, execute: Callable[[Any, Any], Any], node: Any, manifest: Any) -> Any:
        with self.withholding_errors():
            result = execute(node, manifest)
        is_built = node.resource_type in ("model", "seed", "snapshot")
        if is_built and result.status == "success" and not self.batch:
            self._build.tell("after_model", self)
        return result
