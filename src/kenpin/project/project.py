"""One dbt project, with one target and one selection."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import chdir, contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from kenpin.engines import Warehouse, open_profile
from kenpin.engines.opening import can_open_profile
from kenpin.errors import KenpinError
from kenpin.progress import SILENT, Progress
from kenpin.project.adapter_warehouse import AdapterWarehouse
from kenpin.project.bundled import BundledDbt
from kenpin.project.dbt import Dbt
from kenpin.project.duckdb_session import DuckDBSession
from kenpin.project.nodes import DbtRun, Node, nodes_in
from kenpin.project.options import ProjectOptions
from kenpin.project.profile import resolve_profile
from kenpin.project.s3 import storage_options
from kenpin.project.subprocess_dbt import OwnDbt
from kenpin.sql.parse import dialect_of
from kenpin.storage import StorageOptions


class Project:
    """Reads the profile at once, and parses on first use.

    The bundled dbt keeps global state: run one command at a time in a process.
    """

    def __init__(self, options: ProjectOptions, progress: Progress = SILENT) -> None:
        self.options = options.resolved()
        self.progress = progress
        assert self.options.project_dir
        self.root: Path = self.options.project_dir
        self.profile = resolve_profile(self.options)
        self.name = self.profile.project_name
        self.target: Mapping[str, Any] = self.profile.target
        self.adapter: str = self.target["type"]
        # sqlglot's name for the adapter's SQL, if it knows one.
        self.dialect = dialect_of(self.adapter)
        self.duckdb = DuckDBSession(self.target, self.root) if self.adapter == "duckdb" else None
        self.dbt: Dbt = (
            OwnDbt(self.options, self.profile, progress)
            if self.options.dbt
            else BundledDbt(self.options, self.profile, progress, self.duckdb)
        )

    @cached_property
    def manifest(self) -> Mapping[str, Any]:
        """manifest.json's metadata, nodes, sources, unit_tests and macros, as parsed."""
        return self.dbt.manifest()

    @cached_property
    def nodes(self) -> Mapping[str, Node]:
        return nodes_in(self.manifest)

    @cached_property
    def selected(self) -> list[Node]:
        """What the options select, of every kind, as `dbt ls` lists it."""
        return self.select(self.options.selection_flags())

    def select(self, flags: Sequence[str]) -> list[Node]:
        """Return what these flags, such as `["--select", "orders+"]`, pick."""
        nodes = self.nodes
        return [nodes[id] for id in self.dbt.list_ids(flags) if id in nodes]

    def compile(self, nodes: Iterable[Node]) -> list[Node]:
        """Return these nodes, each with its `compiled_sql` or its `compile_error`.

        The user's own dbt stops at the first error, which raises DbtError.
        """
        wanted = list(nodes)
        if not wanted:
            return []
        run = self.dbt.compile(self._selection_of(wanted))
        errors = {result.id: result.message for result in run.results if result.status == "error"}
        entries = self.dbt.manifest()["nodes"]
        compiled = (Node.from_entry(entries[node.id]) for node in wanted)
        return [
            node
            if node.compiled_sql is not None and node.id not in errors
            else replace(
                node,
                compiled_sql=None,
                compile_error=errors.get(node.id) or "dbt did not compile it.",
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
        return self.dbt.run(command, arguments)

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
        relative paths. The bundled dbt may run meanwhile; the user's own would be locked out.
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
                connected.progress = self.progress
                yield connected

    @property
    def can_load(self) -> bool:
        """Whether kenpin has an engine of its own for the target."""
        return self.duckdb is not None or can_open_profile(self.target)

    def _connect(self, read_only: bool) -> Warehouse:
        if self.can_load:
            return open_profile(self.target, self.root, read_only)
        return self.dbt_connection()

    def dbt_connection(self) -> Warehouse:
        """Return the target as the bundled dbt's adapter reaches it, for small queries only."""
        if not isinstance(self.dbt, BundledDbt):
            raise KenpinError(
                f"kenpin has no connection of its own to this {self.adapter} target.",
                fix=f"Install dbt-{self.adapter} beside kenpin, and leave out --dbt.",
            )
        _ = self.dbt.parsed  # sets up the adapter
        return AdapterWarehouse(self.adapter, self.dialect)
