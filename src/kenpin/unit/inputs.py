"""Give one test's model its inputs: the mocks, and the models that run on top of them."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from typing import Any

from kenpin.errors import KenpinError, suggest
from kenpin.language import tr
from kenpin.progress import Progress
from kenpin.project import Node
from kenpin.project.nodes import ancestors
from kenpin.project.offline import OfflineProject
from kenpin.project.rendering import Overrides, Renderer
from kenpin.unit.cases import Case, Mock, Query, SeedRows
from kenpin.unit.misspelling import names_read, refuse_slips
from kenpin.unit.mock_sql import (
    call_for,
    declaration,
    padded_sql,
    records_sql,
    rows_sql,
    stub,
    typed_columns,
)
from kenpin.unit.runner import Runner, TypedColumn
from kenpin.unit.table_columns import ColumnFinder, runs_as_sql


@dataclass(frozen=True)
class Tools:
    """What the tests of one run share."""

    project: OfflineProject
    renderer: Renderer
    runner: Runner
    columns: ColumnFinder
    progress: Progress


class _PlacedError(KenpinError):
    """It already says in which part of the test it arose."""


class Inputs:
    """Defines each relation in the engine when the SQL, or a macro, first asks for it."""

    def __init__(self, tools: Tools, case: Case, dates: bool, reused: bool = False) -> None:
        """With `dates`, text that looks like a date is one, in a column of unknown type.

        `reused` says that many queries will read the mocks.
        """
        assert case.model
        self._dates, self._reused = dates, reused
        self._tools, self._runner, self._case, self._model = tools, tools.runner, case, case.model
        self._name = tools.renderer.relation_name
        # By relation, as a source and a seed may name the same one.
        self._mocks = {self._name(node): (node, mock) for node, mock in case.mocks.items()}
        self._defined: set[str] = set()
        self._emptied: list[Node] = []
        self._model_texts: list[str] = []
        # By node: the columns that its mock names, in lower case.
        self._given: dict[Node, set[str]] = {}
        # By relation: the columns whose types may not be the warehouse's, in lower case.
        self._unsure: dict[str, frozenset[str]] = {}
        self.touched: set[str] = {case.model.id}
        # The columns whose types only the test's values told.
        self.guessed: dict[Node, list[TypedColumn]] = {}
        # By `node.column`, for those that no YAML declares: whether a mock names it.
        self.undeclared: dict[str, bool] = {}

    def tested_sql(self) -> str:
        """Define the inputs, and return the tested model's SQL as the runner takes it."""
        sql = self._model_sql(self._model, self._case.overrides)
        self._check_spelling()
        return sql

    @property
    def compiled_sql(self) -> str:
        """The same SQL in the project's dialect."""
        return self._model_texts[-1]

    def blaming_tested(self) -> AbstractContextManager[None]:
        return self._blaming_model(self._model)

    def advice(self) -> str | None:
        """Name the inputs that were empty for want of a mock."""
        if not self._emptied:
            return None
        nodes = self._emptied if self._case.empty_parents else self._unmocked() or self._emptied
        calls = tr(" or ").join(map(call_for, nodes))
        stubs = self._stubs(nodes)
        return tr(
            "There is no mock for {calls}, so its input is empty. To give it rows:\n{stubs}",
            calls=calls,
            stubs=stubs,
        )

    def type_advice(self) -> str:
        """Give the YAML for the types that were guessed, one of which may be an error's cause."""
        listed = "".join(declaration(node, columns) for node, columns in self.guessed.items())
        return tr(
            "The test's values set these types. If one is wrong, declare it:\n{listed}",
            listed=listed,
        )

    # A macro's questions to the warehouse are answered from this test's own tables.
    def columns(self, node: Node) -> list[tuple[str, str]]:
        if node.id == self._model.id and self._name(node) not in self._mocks:
            return self._tools.columns.columns(node)
        self._provide(node)
        sql = self._runner.translate(f"select * from {self._name(node)}")
        return self._tools.columns.spelled(self._runner.describe(sql))

    def query(self, sql: str, reads: Sequence[Node]) -> tuple[list[str], list[Any]]:
        self._provide_for(sql, reads)
        table = self._runner.query(self._runner.translate(sql))
        return [column.name for column in table.columns], table.rows

    def _model_sql(self, node: Node, overrides: Overrides) -> str:
        if not runs_as_sql(node):
            raise KenpinError(tr("Only a model written in SQL can be tested."))
        rendering = self._tools.renderer.render(node, self, overrides)
        if self._case.verbose:
            self._tools.progress.log(f"-- {self._case.name}: {node.label}\n{rendering.sql.strip()}")
        self._provide_for(rendering.sql, rendering.reads)
        self._model_texts.append(rendering.sql)
        sql, self._unsure[self._name(node)] = self._checked(rendering.sql, [*rendering.reads, node])
        return sql

    def _checked(self, sql: str, reads: Sequence[Node]) -> tuple[str, frozenset[str]]:
        """Return a query as the engine runs it, and the names in it whose types are unsure."""
        unsure = frozenset[str]().union(*(self._unsure.get(self._name(n), ()) for n in reads))
        return self._runner.translate(sql), self._runner.check_types(sql, unsure)

    def _check_spelling(self) -> None:
        dialect = self._runner.project_dialect
        for node, given in self._given.items():
            table = self._tools.columns.of(node)
            if not table.assumed:
                continue
            read = frozenset[str]().union(*(names_read(sql, dialect) for sql in self._model_texts))
            left_out = (table.assumed & read) - given
            there = given | ({column.name.lower() for column in table.columns} - table.assumed)
            with blaming(tr("the mock of {input}", input=call_for(node))):
                refuse_slips(left_out, there - read)
            for name in sorted(table.assumed & (read | given)):
                self.undeclared[f"{node.label}.{name}"] = name in given

    def _provide_for(self, sql: str, reads: Sequence[Node]) -> None:
        for node in reads:
            self._provide(node)
        if self._name(self._model) in self._mocks:
            self._provide(self._model)
        elif self._case.overrides.incremental and self._name(self._model) in sql:
            raise self._missing([self._model])

    def _provide(self, node: Node) -> None:
        name = self._name(node)
        if name in self._defined:
            return
        self._defined.add(name)
        self.touched.add(node.id)
        if name in self._mocks:
            mocked, mock = self._mocks[name]
            with blaming(tr("the mock of {input}", input=call_for(mocked))):
                self._runner.define(name, self._mock_sql(mocked, mock), self._reused)
        elif runs_as_sql(node) and not self._case.empty_parents:
            macros = {k: v for k, v in self._case.overrides.macros.items() if k != "is_incremental"}
            overrides = replace(self._case.overrides, macros=macros, incremental=False)
            with self._blaming_model(node):
                self._runner.define(name, self._model_sql(node, overrides), compute=True)
        elif self._case.is_native or (node.kind == "model" and not self._case.empty_parents):
            raise self._missing(self._unmocked() or [node])
        else:
            self._emptied.append(node)
            columns = self._tools.columns.of(node).columns
            self._doubt(node, columns)
            self._runner.define(name, rows_sql(self._runner, columns, []))

    def _doubt(self, node: Node, columns: Iterable[TypedColumn]) -> None:
        unsure = (column.name.lower() for column in columns if not column.is_known)
        self._unsure[self._name(node)] = frozenset(unsure)

    def _mock_sql(self, node: Node, mock: Mock) -> str:
        table = self._tools.columns.of(node)
        if isinstance(mock, Query):
            sql = self.query_sql(mock)
            own = self._runner.describe(sql)
            self._given[node] = {column.name.lower() for column in own}
            typed = {column.name.lower() for column in own if column.type}
            self._doubt(node, (c for c in (*table.columns, *own) if c.name.lower() not in typed))
            return padded_sql(self._runner, sql, own, table.columns)
        if isinstance(mock, SeedRows):
            columns, rows = table.columns, self._tools.project.seed(node)[1]
            # As `dbt seed` does, this leaves the conversion to the engine.
            return rows_sql(self._runner, [_as_scalar(column) for column in columns], rows)
        known = {column.name.lower(): column.name for column in table.columns}
        for name in mock.names:
            if table.complete and name.lower() not in known:
                raise KenpinError(
                    tr("It has no column `{name}`.", name=name), fix=suggest(name, known.values())
                )
        columns, guessed = typed_columns(self._runner, mock, table.columns, self._dates)
        if guessed:
            self.guessed[node] = guessed
        self._doubt(node, columns)
        if mock.rows:
            self._given[node] = set(map(str.lower, mock.names))
        return records_sql(self._runner, mock, columns)

    def query_sql(self, query: Query) -> str:
        sql, reads = query.sql, query.reads
        if query.is_template:
            rendering = self._tools.renderer.render(self._model, self, self._case.overrides, sql)
            sql, reads = rendering.sql, rendering.reads
        for node in reads:
            # A seed that a mock or an expectation selects from is there for its rows.
            if node.kind == "seed":
                self._mocks.setdefault(self._name(node), (node, SeedRows()))
            self._provide(node)
        return self._checked(sql, reads)[0]

    def _unmocked(self) -> list[Node]:
        """Return the topmost inputs that need rows from somewhere and have no mock under them."""
        nodes, found = self._tools.project.nodes, []

        def is_mocked(node: Node) -> bool:
            return node.kind != "function" and self._name(node) in self._mocks

        waiting = [self._model]
        for reader in waiting:
            for node in (nodes[id] for id in reader.depends_on if id in nodes):
                below = [node, *ancestors(nodes, [node], runs_as_sql).values()]
                if is_mocked(node) or node in waiting or node in found:
                    continue
                if runs_as_sql(node) and any(map(is_mocked, below)):
                    waiting.append(node)
                elif not all(map(runs_as_sql, below)):
                    found.append(node)
        return found

    def _missing(self, nodes: list[Node]) -> KenpinError:
        self._emptied.clear()
        calls = tr(" or ").join(
            "`this`" if node is self._model else call_for(node) for node in nodes
        )
        return _PlacedError(
            tr("There is no mock for {calls}.", calls=calls),
            fix=tr("Add to the test:\n{stubs}", stubs=self._stubs(nodes)),
        )

    def _stubs(self, nodes: list[Node]) -> str:
        native = self._case.is_native
        return "\n".join(
            stub(
                None if native and node is self._model else node,
                self._tools.columns.of(node).columns,
                native,
            )
            for node in nodes
        )

    def _blaming_model(self, node: Node) -> AbstractContextManager[None]:
        return blaming(
            tr(
                "the model {label} ({file})",
                label=node.label,
                file=self._tools.project.shown_path(node),
            )
        )


@contextmanager
def blaming(part: str) -> Iterator[None]:
    """Say in which part of the test an error arose, unless it already does."""
    try:
        yield
    except _PlacedError:
        raise
    except KenpinError as error:
        raise _PlacedError(
            tr("In {part}: {problem}", part=part, problem=error.problem), fix=error.fix
        ) from error


def _as_scalar(column: TypedColumn) -> TypedColumn:
    if column.type and column.type.parts:
        return replace(column, type=replace(column.type, kind="other"))
    return column
