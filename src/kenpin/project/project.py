"""One dbt project, with one target and one selection."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import chdir, contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from kenpin.engines import Warehouse, engine_for, open_profile
from kenpin.errors import MissingExtraError
from kenpin.language import tr
from kenpin.progress import SILENT, Progress
from kenpin.project.adapter_warehouse import AdapterWarehouse
from kenpin.project.agent_client import Agent, start_agent
from kenpin.project.dbt import Dbt
from kenpin.project.duckdb_session import DuckDBSession
from kenpin.project.meta import nodes_hiding_values
from kenpin.project.nodes import DbtRun, Node, nodes_in
from kenpin.project.options import ProjectOptions, find_executable
from kenpin.project.profile import load_env_files, resolve_profile
from kenpin.project.s3 import storage_options
from kenpin.storage import StorageOptions


class Project:
    """Reads the profile at once, and parses on first use. Its `with` block ends dbt's process.

    With `through_dbt`, a DuckDB database is held by dbt's process, and kenpin works through that.
    Otherwise it is held by this one, and the user's own dbt can run only while it is closed.

    The bundled dbt keeps global state: run one command at a time in a process.
    """

    def __init__(
        self, options: ProjectOptions, progress: Progress = SILENT, through_dbt: bool = False
    ) -> None:
        self.progress = progress
        self.agent = start_agent(options.dbt and find_executable(options.dbt), progress.log)
        load_env_files(options, self.agent)
        self.options = options.resolved()
        assert self.options.project_dir
        self.root: Path = self.options.project_dir
        self.profile = resolve_profile(self.options, self.agent)
        self.name = self.profile.project_name
        self.target: Mapping[str, Any] = self.profile.target
        self.adapter: str = self.target["type"]
        self.engine = engine_for(self.adapter)
        # sqlglot's name for the adapter's SQL, if it knows one.
        self.dialect = self.engine.dialect
        self.budget = self.options.budget()
        # Whether kenpin and dbt can use a database that only one process can have open.
        self.shares_database = not self.agent.is_remote or (through_dbt and self.agent.can_gate)
        holder = self.agent if self.shares_database else Agent()
        self.duckdb = (
            DuckDBSession(self.target, self.root, holder) if self.engine.in_process else None
        )
        self.dbt = self._dbt()

    def _dbt(self) -> Dbt:
        session = self.duckdb if self.shares_database else None
        return Dbt(self.agent, self.options, self.profile, self.progress.log, session)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.agent.close()

    @cached_property
    def manifest(self) -> Mapping[str, Any]:
        """manifest.json's metadata, nodes, sources, unit_tests, macros and exposures."""
        self.dbt.parse()
        return self.dbt.manifest()

    @cached_property
    def nodes(self) -> Mapping[str, Node]:
        return nodes_in(self.manifest)

    @property
    def exposures(self) -> list[Mapping[str, Any]]:
        return list((self.manifest.get("exposures") or {}).values())

    @cached_property
    def selected(self) -> list[Node]:
        """What the options select, of every kind, as `dbt ls` lists it."""
        return self.select(self.options.selection_flags())

    def select(self, flags: Sequence[str]) -> list[Node]:
        """Return what these flags, such as `["--select", "orders+"]`, pick."""
        nodes = self.nodes
        return [nodes[id] for id in self.dbt.list_ids(flags) if id in nodes]

    def compile(self, nodes: Iterable[Node], full_refresh: bool = False) -> list[Node]:
        """Return these nodes, each with its `compiled_sql` or its `compile_error`."""
        wanted = list(nodes)
        if not wanted:
            return []
        with self._freeing_database():
            run = self.dbt.compile(self._selection_of(wanted) + ["--full-refresh"] * full_refresh)
            compiled = map(Node.from_entry, self.dbt.commands.entries([n.id for n in wanted]))
        errors = {result.id: result.message for result in run.results if result.status == "error"}
        return [
            node
            if node.compiled_sql is not None and node.id not in errors
            else replace(
                node,
                compiled_sql=None,
                compile_error=errors.get(node.id) or tr("dbt did not compile it."),
            )
            for node in compiled
        ]

    def _selection_of(self, nodes: list[Node]) -> list[str]:
        select = tuple(node.selector for node in nodes)
        options = replace(self.options, select=select, exclude=(), selector=None)
        # dbt matches each name against each node, which is slow for a whole large project.
        if {node for node in self.selected if node.kind == "model"} <= {*nodes} <= {*self.selected}:
            options = self.options
        if not any(node.kind == "test" for node in nodes):
            options = replace(options, exclude=(*options.exclude, "resource_type:test"))
        return options.selection_flags()

    def run(self, command: str, *arguments: str) -> DbtRun:
        """Run a dbt command with every option but the selection: see `selection_flags`."""
        if command != "deps":
            self.dbt.parse()
        with self._freeing_database():
            return self.dbt.run(command, arguments)

    @contextmanager
    def _freeing_database(self) -> Iterator[None]:
        """dbt keeps a database that it opened by itself until its process ends."""
        try:
            yield
        finally:
            if not self.shares_database and self.engine.is_single_process(self.target):
                self.agent.close()
                self.agent = start_agent(self.options.dbt, self.progress.log)
                self.dbt = self._dbt()

    @property
    def storage_options(self) -> StorageOptions:
        return storage_options(self.target)

    def storage_options_for(self, location: str) -> StorageOptions:
        """The same, where the profile has secrets for different buckets."""
        return storage_options(self.target, location)

    @contextmanager
    def warehouse(self, read_only: bool = False, missing_ok: bool = False) -> Iterator[Warehouse]:
        """Connect to the target.

        On DuckDB the working folder is the project's meanwhile, since views may name files by
        relative paths.
        """
        if self.duckdb:
            with (
                chdir(self.root),
                self.duckdb.opened(read_only, missing_ok),
                self.duckdb.warehouse() as lent,
            ):
                yield lent
        else:
            with self._connect(read_only) as connected:
                connected.progress, connected.budget = self.progress, self.budget
                yield connected

    @cached_property
    def hiding_values(self) -> set[str]:
        """The ids of the nodes whose data `samples: false` keeps out of every message."""
        return nodes_hiding_values(self.nodes, self.root)

    @property
    def can_load(self) -> bool:
        """Whether kenpin has a connection of its own to the target."""
        if self.duckdb:
            return True
        is_taken = self.agent.is_remote and self.shares_database
        return self.engine.can_connect(self.target) and not (
            is_taken and self.engine.is_single_process(self.target)
        )

    def _connect(self, read_only: bool) -> Warehouse:
        try:
            if self.can_load:
                return open_profile(self.target, self.root, read_only)
        # The user's own dbt has its driver, though kenpin may not.
        except MissingExtraError:
            if not (read_only and self.agent.is_remote):
                raise
        return self.dbt_connection()

    def dbt_connection(self) -> AdapterWarehouse:
        """Return the target as dbt's adapter reaches it, for small queries only."""
        self.dbt.parse()  # sets up the adapter
        connection = self.agent.module("connection").Connection(self.adapter, self.dbt.commands)
        return AdapterWarehouse(connection, self.adapter)
