"""Renders nodes with dbt's own context. What a macro asks of the warehouse, a test answers."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from functools import cached_property
from types import SimpleNamespace
from typing import Any, Protocol

from dbt.adapters.base.relation import BaseRelation
from dbt.adapters.contracts.connection import AdapterResponse
from dbt.adapters.factory import get_adapter
from dbt.clients.jinja import MacroGenerator
from dbt.context import providers
from dbt_common.clients import agate_helper
from dbt_common.clients.jinja import render_template
from dbt_common.exceptions import DbtBaseException

from kenpin.errors import KenpinError
from kenpin.language import tr
from kenpin.project.nodes import BUILT, Node
from kenpin.project.offline import OfflineProject
from kenpin.project.offline_parse import reason_for
from kenpin.project.stand_in import PACKAGE
from kenpin.project.templates import compiled

# dbt keeps it in a file's SQL.
_BOM = "\ufeff"


class Answers(Protocol):
    """Stands for the warehouse while a node is rendered."""

    def columns(self, node: Node) -> Sequence[tuple[str, str]]:
        """Return a node's column names and types."""

    def query(self, sql: str, reads: Sequence[Node]) -> tuple[Sequence[str], Sequence[Any]]:
        """Return a query's column names and rows. It reads some of `reads`."""


@dataclass(frozen=True)
class Overrides:
    macros: Mapping[str, Any] = field(default_factory=dict)
    vars: Mapping[str, Any] = field(default_factory=dict)
    env_vars: Mapping[str, Any] = field(default_factory=dict)
    incremental: bool = False

    @cached_property
    def key(self) -> str:
        return repr(asdict(self))


@dataclass
class Rendering:
    """One node's SQL, and the nodes that it named through ref() and source()."""

    node: Node
    answers: Answers
    incremental: bool = False
    sql: str = ""
    reads: list[Node] = field(default_factory=list)
    # Whether the SQL depends on the answers.
    asked: bool = False


class Renderer:
    """Remembers what it rendered: make a new one when a file changes."""

    def __init__(self, project: OfflineProject) -> None:
        self._project = project
        self._adapter = get_adapter(project.config)
        self._provider = self._make_provider()
        self._under_way: list[Rendering] = []
        self._rendered: dict[tuple[str, str, str], Rendering] = {}
        self._test_contexts: dict[str, dict[str, Any]] = {}
        self._relations: dict[str, Any] = {}
        self._names: dict[str, str] = {}

    def relation_name(self, node: Node) -> str:
        """Return what ref() or source() puts into the SQL, for an ephemeral model too."""
        if node.id not in self._names:
            self._names[node.id] = str(self._relation(node))
        return self._names[node.id]

    def render(
        self, node: Node, answers: Answers, overrides: Overrides, source: str | None = None
    ) -> Rendering:
        """Render a node's SQL, or other text as if it stood in that node's file."""
        source = (node.raw_sql if source is None else source).removeprefix(_BOM)
        key = (node.id, overrides.key, source)
        if key in self._rendered:
            return self._rendered[key]
        with self._rendering(node, answers) as rendering:
            rendering.sql, rendering.incremental = source, overrides.incremental
            if "{" in source:
                rendering.sql = render_template(compiled(source), self._context(node, overrides))
        if not rendering.asked:
            self._rendered[key] = rendering
        return rendering

    def render_test_file(self, test: Node, answers: Answers, macros: Mapping[str, Any]) -> str:
        """Render a file with these functions in the place of the package's macros."""
        # Building a context takes longer than a test, so a package's files share one.
        if test.package not in self._test_contexts:
            self._test_contexts[test.package] = self._context(test, Overrides())
        context = self._test_contexts[test.package]
        own = {
            "model": test.entry,
            "config": providers.RuntimeConfigObject(self._original(test)),
            "this": self._relation(test),
        }
        context.update(own)
        context["builtins"].update(own)
        context[PACKAGE].update(macros)
        with self._rendering(test, answers):
            return str(render_template(compiled(test.raw_sql.removeprefix(_BOM)), context))

    def capture(self, block: Callable[[], object]) -> tuple[str, list[Node]]:
        """Render a `{% call %}` block of the file under way; return its text and what it named."""
        reads = self._under_way[-1].reads
        start = len(reads)
        try:
            return str(block()), reads[start:]
        except (KenpinError, RecursionError):
            raise
        except Exception as error:
            # The user's Jinja can raise anything.
            raise KenpinError(reason_for(error)) from error

    def var(self, node: Node, name: str) -> Any:
        """Return a project variable as a test file sees it, or None."""
        return self._test_contexts[node.package]["var"](name, None)

    @contextmanager
    def _rendering(self, node: Node, answers: Answers) -> Iterator[Rendering]:
        self._under_way.append(Rendering(node, answers))
        try:
            yield self._under_way[-1]
        except DbtBaseException as error:
            # dbt wraps whatever an answer raised.
            cause: BaseException | None = error
            while cause and not isinstance(cause, KenpinError):
                cause = cause.__cause__
            path = self._project.shown_path(node)
            raise cause or KenpinError(reason_for(error), file=path) from None
        finally:
            self._under_way.pop()

    def _original(self, node: Node) -> Any:
        return self._project.manifest.expect(node.id)

    def _relation(self, node: Node) -> Any:
        if node.id not in self._relations:
            kind, original = self._adapter.Relation, self._original(node)
            if node.kind == "source":
                # An adapter's own method may put a file or a plugin in the table's place.
                create = BaseRelation.create_from.__func__
                self._relations[node.id] = create(kind, SimpleNamespace(quoting={}), original)
            else:
                self._relations[node.id] = kind.create_from(self._project.config, original)
        return self._relations[node.id]

    def _context(self, node: Node, overrides: Overrides) -> dict[str, Any]:
        project = self._project
        context: dict[str, Any] = providers.ModelContext(
            self._original(node), project.config, project.manifest, self._provider, None
        ).to_dict()
        if context["is_incremental"] is context["dbt"]["is_incremental"]:
            context["is_incremental"] = _returning(overrides.incremental)
        context["dbt"]["is_incremental"] = _returning(overrides.incremental)
        if overrides.vars:
            var = context["var"]
            var._merged.add(dict(overrides.vars))
        if overrides.env_vars:
            env_var, given = context["env_var"], overrides.env_vars
            context["env_var"] = lambda var, default=None: (
                given[var] if var in given else env_var(var, default)
            )
        for name, value in overrides.macros.items():
            _override_macro(context, name, value)
        return context

    def _read(self, unique_id: str) -> Any:
        node = self._project.nodes[unique_id]
        self._under_way[-1].reads.append(node)
        return self._relation(node)

    def _ask(self) -> Rendering:
        self._under_way[-1].asked = True
        return self._under_way[-1]

    def _node_at(self, database: str | None, schema: str, name: str) -> Node | None:
        wanted = (str(schema).lower(), str(name).lower())
        candidates = (*self._under_way[-1].reads, *self._project.nodes.values())
        for node in candidates:
            if node.kind in (*BUILT, "source"):
                relation = self._relation(node)
                if (str(relation.schema).lower(), relation.identifier.lower()) == wanted and (
                    not database or str(relation.database).lower() == database.lower()
                ):
                    return node
        return None

    def _make_provider(self) -> Any:
        renderer = self

        class Ref(providers.RuntimeRefResolver):  # type: ignore[misc]
            def validate(self, *_: Any) -> None:
                """An override may lead to a ref() that the parser did not reach."""

            def create_relation(self, target_model: Any) -> Any:
                return renderer._read(target_model.unique_id)

        class Source(providers.RuntimeSourceResolver):  # type: ignore[misc]
            def resolve(self, source_name: str, table_name: str) -> Any:
                reader = renderer._project.nodes[self.model.unique_id]
                return renderer._read(
                    renderer._project.find_source(reader, source_name, table_name).id
                )

        class Adapter(providers.RuntimeDatabaseWrapper):  # type: ignore[misc]
            def get_relation(self, database: str | None, schema: str, identifier: str) -> Any:
                node = renderer._node_at(database, schema, identifier)
                if node is None:
                    raise _unknown_relation(f"{schema}.{identifier}")
                rendering = renderer._under_way[-1]
                if node.id == rendering.node.id and not rendering.incremental:
                    return None
                return renderer._relation(node).incorporate(type="table")

            def get_columns_in_relation(self, relation: Any) -> list[Any]:
                node = renderer._node_at(relation.database, relation.schema, relation.identifier)
                if node is None:
                    raise _unknown_relation(str(relation))
                columns = renderer._ask().answers.columns(node)
                return [self._adapter.Column(name, kind) for name, kind in columns]

            def execute(self, sql: str, *_: Any, **__: Any) -> tuple[Any, Any]:
                rendering = renderer._ask()
                names, rows = rendering.answers.query(sql, rendering.reads)
                records = [dict(zip(names, row, strict=True)) for row in rows]
                return AdapterResponse("OK"), agate_helper.table_from_data_flat(records, names)

        class Provider(providers.RuntimeProvider):  # type: ignore[misc]
            DatabaseWrapper = Adapter
            ref = Ref
            source = Source

        return Provider()


def _returning(value: Any) -> Callable[..., Any]:
    return lambda *args, **kwargs: value


def _override_macro(context: dict[str, Any], name: str, value: Any) -> None:
    """As dbt does: a built-in macro changes under both of its names."""
    package, _, macro = name.rpartition(".")
    owners = [context, context["dbt"]] if package in ("", "dbt") else [context.get(package, {})]
    for owner in owners:
        if macro in owner:
            is_macro = isinstance(owner[macro], MacroGenerator) or macro == "is_incremental"
            owner[macro] = _returning(value) if is_macro else value


def _unknown_relation(name: str) -> KenpinError:
    return KenpinError(
        tr(
            "A macro asks the warehouse about {name}, which is not a model, seed or source.",
            name=name,
        ),
        fix=tr("Declare it as a source, or give the macro's answer under `overrides: macros:`."),
    )
