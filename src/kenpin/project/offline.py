"""A project parsed by the bundled dbt for its logic tests. No connection is ever opened."""

import os
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn
from unittest.mock import patch

from kenpin.engines import engine_for
from kenpin.errors import KenpinError, suggest
from kenpin.language import tr
from kenpin.project.dbt import DbtError
from kenpin.project.nodes import BUILT, Node, nodes_in
from kenpin.project.offline_profile import dbt_environment, offline_profile, resolve_options
from kenpin.project.options import ProjectOptions
from kenpin.project.stand_in import PACKAGE, stand_in

if TYPE_CHECKING:
    from kenpin.project.offline_parse import UnparsedTest

# Apart from dbt's own cache, which would be thrown away at each change of tool.
_CACHE_FOLDER = "kenpin-test"
_TEST_MACROS = (f"macro.{PACKAGE}.test", f"macro.{PACKAGE}.ref_tested_model")

Seed = tuple[dict[str, str], list[tuple[Any, ...]]]


class OfflineProject:
    """Parses at once. dbt keeps global state, so only the newest one of these can render."""

    def __init__(self, options: ProjectOptions) -> None:
        self._seeds: dict[str, Seed] = {}
        self._shown_paths: dict[tuple[str, str], str] = {}
        self.unparsed: list[UnparsedTest]
        with dbt_environment(), _as_dbt_error("parse"), _lean_schemas():
            from kenpin.project.offline_parse import parse

            self.options = resolve_options(options)
            assert self.options.project_dir
            self.root: Path = self.options.project_dir
            with stand_in(self.root, always=True):
                # dbt's RuntimeConfig and Manifest.
                self.config, self.target = self._configure()
                self.manifest, self.unparsed = parse(self.config)
        self.name: str = self.config.project_name
        self.engine = engine_for(self.target["type"])
        self.dialect: str = self.engine.dialect or ""
        unit_tests = {id: test.to_dict() for id, test in self.manifest.unit_tests.items()}
        self.nodes = nodes_in({**self.manifest.flat_graph, "unit_tests": unit_tests})

    def _configure(self) -> tuple[Any, dict[str, Any]]:
        from dbt import tracking
        from dbt.adapters import factory
        from dbt.cli.flags import Flags, args_to_context
        from dbt.config.runtime import RuntimeConfig, load_project
        from dbt.context.providers import generate_runtime_macro_context
        from dbt.flags import set_flags
        from dbt.mp_context import get_mp_context
        from dbt_common.events.event_manager_client import cleanup_event_logger

        cleanup_event_logger()
        tracking.do_not_track()
        # A project's `require-dbt-version` is for the dbt that builds it, which may be another.
        arguments = ["test", "--no-version-check", *self.options.flags_for("parse")]
        flags: Any = Flags(args_to_context(arguments))
        flags.VARS["kenpin_logic_tests"] = True
        set_flags(flags)
        profile, target = offline_profile(flags)
        project = load_project(str(self.root), flags.VERSION_CHECK, profile, flags.VARS)
        project.target_path = str(
            Path(self.options.target_path or project.target_path, _CACHE_FOLDER)
        )
        config = RuntimeConfig.from_parts(project, profile, flags)
        factory.reset_adapters()
        factory.register_adapter(config, get_mp_context())
        adapter = factory.get_adapter(config)
        adapter.connections.set_connection_name = _refuse_connection
        adapter.connections.get_thread_connection = _refuse_connection
        adapter.set_macro_context_generator(generate_runtime_macro_context)
        for integration in _catalog_integrations(adapter, flags):
            adapter.add_catalog_integration(integration)
        return config, target

    @cached_property
    def logic_tests(self) -> list[Node]:
        """Native unit tests, and the files that hold tests in the package's syntax."""
        found = [
            node
            for node in self.nodes.values()
            if node.kind == "unit_test" or (node.kind == "test" and self._calls_test(node))
        ]
        return sorted(found, key=lambda node: (node.package != self.name, node.path))

    def _calls_test(self, node: Node) -> bool:
        waiting, seen = list(node.entry["depends_on"]["macros"]), set()
        while waiting:
            if (id := waiting.pop()) not in seen and id in self.manifest.macros:
                seen.add(id)
                waiting += self.manifest.macros[id].depends_on.macros
        return not seen.isdisjoint(_TEST_MACROS) or f"{PACKAGE}.test" in node.raw_sql

    @cached_property
    def selected(self) -> set[str]:
        """The ids, of every kind, that the options select."""
        from dbt.compilation import Linker
        from dbt.contracts.state import PreviousState
        from dbt.graph import Graph, NodeSelector, parse_difference

        options = self.options
        default = None if options.select or options.exclude else self._default_selector()
        if not options.selection_flags() and not default:
            return set(self.nodes)
        # dbt disables a test whose model is missing; here that has to be seen as an error.
        for node in self.logic_tests:
            if node.kind == "test":
                self.manifest.nodes[node.id].config.enabled = True
        with _as_dbt_error(tr("select from")):
            if name := options.selector or default:
                wanted = self.config.get_selector(name)
            else:
                wanted = parse_difference(
                    list(options.select) or None, list(options.exclude) or None
                )
            linker = Linker()
            linker.link_graph(self.manifest)
            state = options.state and PreviousState(
                options.state, Path(self.config.project_target_path).parent, self.root
            )
            selector = NodeSelector(Graph(linker.graph), self.manifest, state or None)
            return set(selector.get_selected(wanted, warn_on_no_nodes=False))

    def _default_selector(self) -> str | None:
        return str(self.config.get_default_selector_name() or "") or None

    def find_ref(
        self, reader: Node, name: str, package: str | None = None, version: object = None
    ) -> Node | None:
        """Return what `ref()` means in this node's file, or None if that is disabled."""
        from dbt.contracts.graph.manifest import Disabled

        found = self.manifest.resolve_ref(None, name, package, version, self.name, reader.package)
        if isinstance(found, Disabled):
            return None
        if found is None:
            known = [node.name for node in self.nodes.values() if node.kind in BUILT]
            label = name if version is None else f"{name}.v{version}"
            raise KenpinError(
                tr("There is no model, seed or snapshot `{label}`.", label=label),
                fix=suggest(name, known),
            )
        return self.nodes[found.unique_id]

    def find_source(self, reader: Node, source: str, table: str) -> Node:
        found = self.manifest.resolve_source(source, table, self.name, reader.package)
        if (node := self.nodes.get(getattr(found, "unique_id", ""))) is None:
            known = [node.label for node in self.nodes.values() if node.kind == "source"]
            label = f"{source}.{table}"
            raise KenpinError(
                tr("There is no source `{label}`.", label=label),
                fix=suggest(label, known) if known else None,
            )
        return node

    def fixture_rows(self, test: Node, fixture: Mapping[str, Any]) -> Any:
        """Return a `given` or `expect` entry's SQL or rows; None means a seed's own rows."""
        from kenpin.project.offline_parse import SEED_ROWS

        if not fixture.get("fixture"):
            return None if fixture.get("rows") == SEED_ROWS else fixture.get("rows")
        # The test's own copy of the rows may be older than the file.
        if found := self.manifest.fixtures.get(f"fixture.{test.package}.{fixture['fixture']}"):
            return found.rows
        raise KenpinError(tr("There is no fixture file `{fixture}`.", fixture=fixture["fixture"]))

    def seed(self, node: Node) -> Seed:
        """Return the column types that `dbt seed` would declare, and the rows."""
        from dbt.adapters.factory import get_adapter
        from dbt_common.clients import agate_helper

        if node.id not in self._seeds:
            declared = node.config.get("column_types") or {}
            try:
                table = agate_helper.from_csv(
                    self.file_of(node), declared, node.config.get("delimiter") or ","
                )
            except (ValueError, OSError) as error:
                raise KenpinError(
                    tr("dbt cannot read {path}: {error}", path=node.path, error=error)
                ) from error
            types = {
                name: declared.get(name) or get_adapter(self.config).convert_type(table, index)
                for index, name in enumerate(table.column_names)
            }
            self._seeds[node.id] = types, list(map(tuple, table.rows))
        return self._seeds[node.id]

    def adapter_type(self, declared: str) -> str:
        """Return a `data_type` as dbt sends it: `string` is `text` on most engines."""
        from dbt.adapters.factory import get_adapter

        return str(get_adapter(self.config).Column.translate_type(declared))

    def variable(self, name: str) -> str | None:
        """Return one of --vars, or of the top level of `vars:`."""
        value = {**self.config.vars.to_dict(), **self.config.cli_vars}.get(name)
        return None if value is None else str(value)

    def file_of(self, node: Node) -> Path:
        return Path(self.config.dependencies[node.package].project_root, node.path)

    def shown_path(self, node: Node) -> str:
        """Return a node's file, from the project folder."""
        if (key := (node.package, node.path)) not in self._shown_paths:
            self._shown_paths[key] = os.path.relpath(self.file_of(node), self.root)
        return self._shown_paths[key]

    def take_edit(self, file: Path) -> Node | None:
        """Take a model's new SQL without a parse, if its Jinja is as it was; else return None."""
        from kenpin.project.templates import same_jinja

        models = [
            node
            for node in self.nodes.values()
            if node.kind == "model" and node.path.endswith(file.name) and self.file_of(node) == file
        ]
        # A state: selector compares the SQL too.
        if len(models) != 1 or models[0].language != "sql" or self.options.state:
            return None
        try:
            sql = file.read_bytes().decode().strip()
        except (OSError, UnicodeError):
            return None
        node = models[0]
        if not sql or not same_jinja(node.raw_sql, sql):
            return None
        self.manifest.nodes[node.id].raw_code = sql
        self.manifest.flat_graph["nodes"][node.id]["raw_code"] = sql
        self.nodes[node.id] = replace(node, raw_sql=sql)
        return self.nodes[node.id]


def _catalog_integrations(adapter: Any, flags: Any) -> Iterator[Any]:
    from dbt.config import catalogs

    place = (adapter.config.project_root, adapter.config.project_name, flags.VARS)
    if flags.USE_CATALOGS_V2:
        return (adapter.bridge_v2_catalog(each) for each in catalogs.load_catalogs_v2(*place))
    return map(catalogs.get_active_write_integration, catalogs.load_catalogs(*place))


def _lean_schemas() -> AbstractContextManager[object]:
    """Half of a warm parse would go on JSON schemas' `default` notes, which nothing reads."""
    return patch("mashumaro.jsonschema.schema._default", lambda *_, **__: None, create=True)


@contextmanager
def _as_dbt_error(command: str) -> Iterator[None]:
    from dbt_common.exceptions import DbtBaseException

    try:
        yield
    # dbt raises the second for a cycle of models.
    except (DbtBaseException, RuntimeError) as error:
        raise DbtError(command, str(error)) from error


def _refuse_connection(*_: object) -> NoReturn:
    raise KenpinError(
        tr("A macro asks dbt's adapter for something that only a connection could tell."),
        fix=tr("Give its answer in the test, under `overrides: macros:`."),
    )
