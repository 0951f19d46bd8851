"""A node's columns and types, from the project's own files and with no built table."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from sqlglot import exp
from sqlglot.errors import SqlglotError

from kenpin.errors import KenpinError
from kenpin.project import Node
from kenpin.project.offline import OfflineProject
from kenpin.project.rendering import Overrides, Renderer
from kenpin.sql.lineage import Lineage, Origin, output_names
from kenpin.sql.parse import SqlError, parse_query
from kenpin.sql.relations import relation_key
from kenpin.sql.sized_types import SqlType
from kenpin.unit.column_use import Use, use_of
from kenpin.unit.mock_sql import rows_sql
from kenpin.unit.runner import Runner, TypedColumn

# The types of a source's `meta.kenpin.columns` that SQL spells another way.
_LOAD_TYPES = {
    "long": "bigint",
    "string": "text",
    "datetime": "timestampntz",
    "timestamp": "timestamptz",
    "decimal": "decimal(38, 9)",
}
_SNAPSHOT_COLUMNS = {
    "dbt_scd_id": "text",
    "dbt_updated_at": "timestampntz",
    "dbt_valid_from": "timestampntz",
    "dbt_valid_to": "timestampntz",
}
_AS_BUILT = Overrides()


@dataclass(frozen=True)
class TableColumns:
    columns: Sequence[TypedColumn]
    # Whether the real table has these columns and no others.
    complete: bool = True
    # In lower case: those that are taken to exist only because some model reads them.
    assumed: frozenset[str] = frozenset()

    @property
    def certain(self) -> bool:
        return all(column.is_known for column in self.columns)


def runs_as_sql(node: Node) -> bool:
    return node.kind in ("model", "snapshot") and node.language == "sql" and bool(node.raw_sql)


class ColumnFinder:
    """Remembers what it found: make a new one when a file changes."""

    def __init__(self, project: OfflineProject, renderer: Renderer, runner: Runner) -> None:
        self._project, self._renderer, self._runner = project, renderer, runner
        self._found: dict[str, TableColumns] = {}
        self._queries: dict[str, exp.Query | None] = {}

    def of(self, node: Node) -> TableColumns:
        if node.id not in self._found:
            # What a macro sees if it asks about the very node that is being worked out.
            self._found[node.id] = TableColumns(self._declared(node), complete=False)
            try:
                self._found[node.id] = self._work_out(node)
            except KenpinError:
                del self._found[node.id]
                raise
        return self._found[node.id]

    def _seed_columns(self, node: Node) -> list[TypedColumn]:
        types = self._project.seed(node)[0]
        return [TypedColumn(name, self._runner.stored_type(kind)) for name, kind in types.items()]

    def columns(self, node: Node) -> list[tuple[str, str]]:
        return self.spelled(self.of(node).columns)

    def spelled(self, columns: Sequence[TypedColumn]) -> list[tuple[str, str]]:
        """Return names and types as a macro would get them from the warehouse."""
        text = exp.DataType.build("text").sql(self._runner.project_dialect)
        return [
            (column.name, self._runner.declared_type(column.type) if column.type else text)
            for column in columns
        ]

    def query(self, sql: str, reads: Sequence[Node]) -> tuple[list[str], list[Any]]:
        tables = {node: self.of(node) for node in reads}
        with self._runner.isolated():
            self._define_empty(tables)
            table = self._runner.query(self._runner.translate(sql))
        return [column.name for column in table.columns], table.rows

    def _work_out(self, node: Node) -> TableColumns:
        if node.kind == "seed":
            return TableColumns(self._seed_columns(node))
        if runs_as_sql(node):
            # A mock may well stand for a model that cannot run here.
            with suppress(KenpinError):
                return self._with_use(node, self._from_sql(node))
        if existing := self._runner.existing_columns(node):
            return TableColumns(existing)
        if node.kind == "source" and (maker := self._makers.get(self._place(node))):
            return self.of(maker)
        columns = {column.name.lower(): column for column in self._declared(node)}
        query = self._parsed(node) if runs_as_sql(node) else None
        for name in output_names(query) if query else ():
            columns.setdefault(name.lower(), TypedColumn(name, None, certain=False))
        table = self._with_use(node, TableColumns(list(columns.values()), complete=False))
        if (node.meta.get("kenpin") or {}).get("types") != "text":
            return table
        text = self._generic("text")
        typed = [c if c.is_known else TypedColumn(c.name, text) for c in table.columns]
        return replace(table, columns=typed)

    def _with_use(self, node: Node, table: TableColumns) -> TableColumns:
        """Add what the models that read a node tell: the columns it must have, and their types."""
        if table.complete and all(column.type for column in table.columns):
            return table
        columns = {column.name.lower(): column for column in table.columns}
        assumed = set(table.assumed)
        for name, hint in self._read_from(node, set()).items():
            if name.lower() not in columns and not table.complete:
                columns[name.lower()] = TypedColumn(name, None, certain=False)
                assumed.add(name.lower())
            if hint and (column := columns.get(name.lower())) and not column.type:
                columns[name.lower()] = TypedColumn(column.name, self._generic(hint.value), False)
        return TableColumns(list(columns.values()), table.complete, frozenset(assumed))

    def _from_sql(self, node: Node) -> TableColumns:
        rendering = self._renderer.render(node, self, _AS_BUILT)
        parents = {parent: self.of(parent) for parent in rendering.reads}
        certain = all(table.certain for table in parents.values())
        try:
            sql = self._runner.translate(rendering.sql)
        except KenpinError:
            sql, certain = self._runner.translate(rendering.sql, lenient=True), False
        with self._runner.isolated():
            self._define_empty(parents)
            found = self._runner.describe(sql)
        sure = {
            (c.name, c.type.sql)
            for t in parents.values()
            for c in t.columns
            if c.type and c.certain
        }
        columns = [
            replace(c, certain=certain or (c.name, c.type and c.type.sql) in sure) for c in found
        ]
        # DuckDB's own answer is whole if it knew every input, and the SQL is its own.
        if not certain or self._runner.dialect != self._runner.project_dialect:
            columns = self._traced(rendering.sql, columns, parents)
        declared = {column.name.lower(): column.type for column in self._declared(node)}
        enforced = (node.config.get("contract") or {}).get("enforced")
        columns = [
            TypedColumn(column.name, kind)
            if (kind := declared.get(column.name.lower()))
            and (enforced or not certain or not column.type)
            else column
            for column in columns
        ]
        if node.kind == "snapshot":
            renamed = node.config.get("snapshot_meta_column_names") or {}
            columns += [
                TypedColumn(renamed.get(name) or name, self._generic(kind), certain=False)
                for name, kind in _SNAPSHOT_COLUMNS.items()
            ]
        passed_on = [
            table
            for parent, table in parents.items()
            if not table.complete and self._use(parent, node).passes_on
        ]
        assumed = frozenset(name for table in passed_on for name in table.assumed)
        if assumed and (query := self._parsed(node)):
            assumed -= {*map(str.lower, output_names(query)), *declared}
        return TableColumns(columns, not passed_on and not rendering.asked, assumed)

    def _traced(
        self, sql: str, columns: list[TypedColumn], parents: Mapping[Node, TableColumns]
    ) -> list[TypedColumn]:
        """Give each column that a cast makes, or that is a parent's as it stands, that very type.

        The engine's answer lacks the places of a numeric(9, 2), and cannot say that it is sure.
        """
        dialect = self._project.dialect
        given = {
            relation_key(self._renderer.relation_name(parent), dialect): {
                column.name.lower(): column for column in table.columns
            }
            for parent, table in parents.items()
        }

        def columns_of(table: exp.Table | None) -> Mapping[str, TypedColumn] | None:
            return given.get(relation_key(table, dialect)) if table and table.name else None

        def type_of(origin: Origin) -> SqlType | None:
            steps = [step.unnest() for step in origin.steps]
            if made := next((step for step in steps if not isinstance(step, exp.Column)), None):
                is_cast = isinstance(made, exp.Cast)
                return self._runner.stored_type(made.args["to"].sql(dialect)) if is_cast else None
            read = ((columns_of(table) or {}).get(name) for table, name in origin.inputs)
            types = {column.type if column and column.certain else None for column in read}
            return types.pop() if len(types) == 1 and origin.is_complete else None

        try:
            query = parse_query(sql, dialect)
            # These bring several columns to one type.
            if query.find(exp.SetOperation, exp.Pivot):
                return columns
        except SqlError:
            return columns
        lineage = Lineage(columns_of)
        return [
            TypedColumn(column.name, kind)
            if (kind := type_of(lineage.of_output(query, column.name)))
            and column.type
            # A field is traced to its whole struct, which is not its type.
            and kind.kind != "struct"
            and column.type.kind == ("text" if kind.kind == "padded" else kind.kind)
            else column
            for column in columns
        ]

    def _define_empty(self, tables: Mapping[Node, TableColumns]) -> None:
        for node, table in tables.items():
            sql = rows_sql(self._runner, table.columns, [])
            self._runner.define(self._renderer.relation_name(node), sql)

    def _declared(self, node: Node) -> list[TypedColumn]:
        types: dict[str, SqlType | None] = {
            name.strip('"`'): self._runner.stored_type(self._project.adapter_type(kind))
            if (kind := entry.get("data_type"))
            else None
            for name, entry in node.columns.items()
            # BigQuery's YAML lists a struct's fields too.
            if "." not in name
        }
        loaded = (node.meta.get("kenpin") or {}).get("columns")
        for name, entry in loaded.items() if isinstance(loaded, Mapping) else ():
            kind = str(entry.get("type") or "") if isinstance(entry, Mapping) else str(entry)
            types[str(name)] = self._generic(_LOAD_TYPES.get(kind.lower(), kind))
        return [TypedColumn(name, kind) for name, kind in types.items()]

    def _generic(self, kind: str | None) -> SqlType | None:
        """Return the engine's type for one in sqlglot's own spelling."""
        try:
            declared = exp.DataType.build(kind or "").sql(self._runner.project_dialect)
        except (SqlglotError, ValueError):
            return None
        return self._runner.stored_type(declared)

    def _read_from(self, node: Node, seen: set[str]) -> dict[str, exp.DType | None]:
        """Return the columns that the project's models take from a node."""
        columns: dict[str, exp.DType | None] = {}
        for reader in self._readers.get(node.id, ()):
            use = self._use(node, reader)
            found = [
                (name, hint or use.hints.get(name.lower())) for name, hint in use.columns.items()
            ]
            if use.passes_on and reader.id not in seen and (query := self._parsed(reader)):
                seen.add(reader.id)
                own = {name.lower() for name in output_names(query)}
                further = self._read_from(reader, seen).items()
                found += [(name, hint) for name, hint in further if name.lower() not in own]
            for name, hint in found:
                columns[name] = columns.get(name) or hint
        return columns

    def _use(self, node: Node, reader: Node) -> Use:
        dialect = self._project.dialect
        table = relation_key(self._renderer.relation_name(node), dialect)
        query = self._parsed(reader)
        return use_of(table, query, dialect) if query else Use(passes_on=True)

    def _parsed(self, node: Node) -> exp.Query | None:
        if node.id not in self._queries:
            self._queries[node.id] = None
            with suppress(KenpinError):
                sql = self._renderer.render(node, _NoAnswers(), _AS_BUILT).sql
                self._queries[node.id] = parse_query(sql, self._project.dialect)
        return self._queries[node.id]

    @cached_property
    def _readers(self) -> dict[str, list[Node]]:
        readers: dict[str, list[Node]] = {}
        for node in filter(runs_as_sql, self._project.nodes.values()):
            for parent in node.depends_on:
                readers.setdefault(parent, []).append(node)
        return readers

    @cached_property
    def _makers(self) -> dict[str, Node]:
        """A source may name the table that a seed makes."""
        return {
            self._place(node): node for node in self._project.nodes.values() if node.kind == "seed"
        }

    def _place(self, node: Node) -> str:
        return str(node.relation).lower()


class _NoAnswers:
    """For a look at a model's SQL that must not lead to any other node's columns."""

    def columns(self, node: Node) -> list[tuple[str, str]]:
        return [(name, "text") for name in node.columns]

    def query(self, sql: str, reads: Sequence[Node]) -> tuple[list[str], list[Any]]:
        return ["value"], []
