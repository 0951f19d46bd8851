"""Lets kenpin act before and after each node of one `dbt build`, in whichever process that runs."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from functools import cached_property
from typing import Any, NoReturn

from kenpin.engines import Warehouse
from kenpin.errors import KenpinError
from kenpin.language import tr
from kenpin.project.adapter_warehouse import AdapterWarehouse
from kenpin.project.nodes import DbtRun, Node, NodeResult
from kenpin.project.project import Project
from kenpin.redact import redact
from kenpin.samples import WITHHELD


class StopModel(Exception):
    """Fails the node with this message, so that dbt skips what is downstream."""


class Build:
    """The build that dbt is running. `inside` is the agent's own object for it."""

    def __init__(self, inside: Any) -> None:
        self.inside = inside
        # The nodes that dbt will run, apart from its unit tests.
        self.ids: frozenset[str] = frozenset(inside.ids)

    def order(self, firsts: Iterable[str], then: str) -> None:
        """Make a node wait for each of these that does not wait for it. Call it in `start`."""
        self.inside.order(list(firsts), then)

    def skip(self, id: str) -> None:
        """Have dbt skip a node that has not started, and so what is downstream of it."""
        self.inside.skip(id)

    def set_result(self, id: str, status: str, message: str | None) -> None:
        """Change a finished node's result, for the on-run-end hooks and run_results.json."""
        self.inside.set_result(id, status, message)


class JinjaContext:
    """What a materialization sees. Plain data that is read from it may be a copy."""

    def __init__(self, run: Any) -> None:
        self._run = run

    def __getitem__(self, name: str) -> Any:
        return self._run.read(name)

    def __setitem__(self, name: str, value: Any) -> None:
        """A function takes the place of a macro."""
        self._run.replace(name, _failing_plainly(value) if callable(value) else value)


class NodeRun:
    """A node that dbt is running, or one batch of it. `inside` is the agent's own object for it."""

    def __init__(self, project: Project, inside: Any) -> None:
        self.inside = inside
        self.id: str = inside.id
        # From `before_model` on.
        self.context = JinjaContext(inside)
        self._project = project

    @cached_property
    def node(self) -> Node:
        """From `before_model` on, it is compiled."""
        return Node.from_entry(self.inside.entry())

    @property
    def batch(self) -> tuple[int, int] | None:
        """For a batch of a microbatch model: its place, from 0, and how many there are."""
        batch: tuple[int, int] | None = self.inside.batch
        return batch

    def stop(self, message: str) -> NoReturn:
        """Fail the node with a message that quotes no data."""
        self.inside.shows_error = True
        raise StopModel(message)

    def batches_at_risk(self) -> list[Node]:
        """If this batch replaces a table, return the later ones, compiled, that must refill it."""
        return [Node.from_entry(entry) for entry in self.inside.batches_at_risk()]

    def replace_materialization(self, replacement: Callable[[Callable[[], Any]], Any]) -> None:
        """Have dbt call this in the macro's place. It gets the macro, which it may keep."""
        self.inside.replace_materialization(_failing_plainly(replacement))

    def rewrite_main_statement(self, rewrite: Callable[[str], str]) -> None:
        """Pass the SQL of each statement that the materialization calls `main` through this."""
        self.inside.rewrite_main_statement(_failing_plainly(rewrite))

    def after_pre_hooks(self, step: Callable[[], None]) -> None:
        """Have the materialization call `step` between its pre-hooks and its SQL."""
        self.inside.after_pre_hooks(_failing_plainly(step))

    def withhold_post_hooks(self, is_withheld: Callable[[str], bool]) -> list[str]:
        """Keep dbt from running the hooks whose text is picked, and return them rendered."""
        hooks: list[str] = self.inside.withhold_post_hooks(is_withheld)
        return hooks

    def warehouse(self) -> Warehouse:
        """Return this thread's own connection, in its transaction. It is not to be closed."""
        project = self._project
        if project.duckdb:
            return project.duckdb.warehouse(self.inside.handle())
        connection = project.agent.module("connection").Connection(project.adapter)
        return AdapterWarehouse(connection, project.adapter)


class Supervisor:
    """dbt's threads call the methods about a node at the same time, for different nodes.

    The three that take a `NodeRun` may raise StopModel.
    """

    def start(self, build: Build) -> None:
        """No node or hook has run yet."""

    def before_node(self, run: NodeRun) -> None:
        """A node of any kind is about to be compiled."""

    def before_model(self, run: NodeRun) -> None:
        """A model, seed or snapshot is compiled. A microbatch model comes once for each batch."""

    def after_model(self, run: NodeRun) -> None:
        """A model, seed or snapshot is built, and its connection is still open."""

    def finished(self, result: NodeResult) -> None:
        """A node of any kind has its result, and its children have not started."""

    def cancel(self) -> None:
        """dbt is about to cut its running queries short, at Ctrl-C or for --fail-fast."""

    def end(self) -> None:
        """No more nodes will run; the on-run-end hooks are next. May come twice."""


def run_supervised(
    project: Project, command: str, arguments: Sequence[str], supervisors: Sequence[Supervisor]
) -> DbtRun:
    """Run `dbt build` or `dbt retry`, calling the supervisors in order."""
    subjects: dict[str, Callable[[Any], object]] = {
        "start": Build,
        "finished": lambda entry: NodeResult(**entry),
    }

    def tell(event: str, *about: Any) -> None:
        subject = subjects.get(event, lambda inside: NodeRun(project, inside))
        arguments = [subject(each) for each in about]
        for supervisor in supervisors:
            getattr(supervisor, event)(*arguments)

    project.dbt.parse()
    build = project.agent.module("build").Build(_failing_plainly(tell))
    hidden = tr("{withheld} The engine's own words are in dbt's log file.", withheld=tr(WITHHELD))
    build.withheld_errors = dict.fromkeys(project.hiding_values, hidden)
    with ExitStack() as stack:
        for supervisor in supervisors:
            stack.callback(supervisor.end)
        return project.dbt.run(command, arguments, build.patches)


def _failing_plainly(function: Callable[..., Any]) -> Callable[..., Any]:
    """dbt writes the text of any error to its log and artifacts."""

    def call(*arguments: Any, **keywords: Any) -> Any:
        try:
            return function(*arguments, **keywords)
        # dbt's own errors are of this class, as are all that come from its process.
        except RuntimeError:
            raise
        except (StopModel, KenpinError) as error:
            raise StopModel(redact(str(error))) from error
        except Exception as error:
            raise StopModel(redact(KenpinError.unexpected(error).problem)) from error

    return call
