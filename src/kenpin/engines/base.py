"""The one interface that every engine implements."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Literal, Self

import pyarrow as pa

from kenpin.engines.budget import ScanBudget
from kenpin.engines.catalog import engine_for
from kenpin.engines.description import Engine
from kenpin.engines.errors import ConnectionLostError as ConnectionLostError
from kenpin.engines.errors import QueryError as QueryError
from kenpin.engines.errors import UnstorableError
from kenpin.engines.metadata import Partitioning, TableMetadata
from kenpin.errors import KenpinError
from kenpin.language import tr
from kenpin.progress import SILENT, Progress
from kenpin.sql.kinds import TypeKind, kind_of_arrow

Mode = Literal["replace", "append", "merge"]
PartitionUnit = Literal["HOUR", "DAY", "MONTH", "YEAR"]
# These may reach Arrow as text.
_LONG_NUMBER = re.compile(r"(numeric|bignumeric|u?hugeint|bignum|varint)(\([\d, ]+\))?", re.I)


@dataclass(frozen=True)
class Layout:
    """How `stage` and `publish` make a table, beyond what its rows say."""

    # Types by column, as the engine spells them, perhaps with a constraint such as NOT NULL.
    # A value that one would change is refused.
    column_types: Mapping[str, str] = field(default_factory=dict)
    # PostgreSQL and MySQL: SQL that goes after a new table's columns, and after their bracket.
    create_constraint: str | None = None
    create_option: str | None = None
    # PostgreSQL and MySQL: assignments for a merged row, in place of taking each new value.
    merge_rule: Sequence[str] = ()
    # PostgreSQL and MySQL: a replace changes the rows only, and keeps every column.
    keep_table: bool = False
    # DuckDB, PostgreSQL and MySQL: statements that `publish` runs in its transaction.
    before_sql: str | None = None
    after_sql: str | None = None
    # BigQuery only. A unit without a column partitions by the time of the load.
    partition_by: str | None = None
    partition_unit: PartitionUnit | None = None
    # Start, end and step, for an integer column.
    partition_range: tuple[int, int, int] | None = None
    partition_expiration_ms: int | None = None
    require_partition_filter: bool = False
    cluster_by: Sequence[str] = ()
    description: str | None = None


@dataclass(frozen=True)
class Relation:
    """A table or view, by its unquoted names. A missing part is the connection's default."""

    name: str
    schema: str | None = None
    database: str | None = None
    layout: Layout = field(default_factory=Layout, compare=False, repr=False)

    def __str__(self) -> str:
        return ".".join(part for part in (self.database, self.schema, self.name) if part)


@dataclass(frozen=True)
class Column:
    name: str
    # As the engine spells it.
    sql_type: str
    # What `query` returns for it.
    arrow_type: pa.DataType
    # PostgreSQL's `numeric` with no size: each result has the decimal type that holds its values,
    # or text if none does.
    unsized: bool = False
    # PostgreSQL and MySQL: the table has a default, a counter or a formula for it. A load whose
    # rows lack the column leaves it in place.
    fills_itself: bool = False

    @property
    def kind(self) -> TypeKind:
        is_long_number = _LONG_NUMBER.fullmatch(self.sql_type)
        return "decimal" if is_long_number else kind_of_arrow(self.arrow_type)


@dataclass(frozen=True)
class Removal:
    """A table's rows that equal one of these in all of its columns. NULL equals nothing."""

    rows: pa.Table


class Warehouse(ABC):
    """A connection to one engine. Threads may share it. Failures raise `KenpinError`."""

    # sqlglot's name for the engine's SQL.
    dialect: str
    # Set it to hear what an engine has to say, such as the bytes that a query will scan.
    progress: Progress = SILENT

    @cached_property
    def engine(self) -> Engine:
        return engine_for(self.dialect)

    @cached_property
    def budget(self) -> ScanBudget:
        """Set it to share one between a run's connections."""
        return ScanBudget()

    @property
    def identity(self) -> str:
        """Text that is the same for two connections only if they reach the same tables."""
        return f"connection {id(self)}"

    def quote(self, identifier: str) -> str:
        """Return a name as SQL."""
        return '"' + identifier.replace('"', '""') + '"'

    def literal(self, text: str) -> str:
        """Return text as SQL."""
        return "'" + text.replace("'", "''") + "'"

    def fold(self, column: str) -> str:
        """Return the same text for two names that the engine takes for one column."""
        return column if self.engine.case_sensitive_columns else column.lower()

    def render(self, relation: Relation) -> str:
        """Return a relation's name as SQL."""
        parts = (relation.database, relation.schema, relation.name)
        return ".".join(self.quote(part) for part in parts if part)

    @abstractmethod
    def execute(self, sql: str) -> None:
        """Run a statement that returns nothing."""

    def query(self, sql: str) -> pa.Table:
        """Run a SELECT with a small result."""
        return pa.Table.from_batches(self.stream(sql))

    def counts(self, sql: str) -> list[int]:
        """Run a SELECT of one row of whole numbers. NULL, the sum of no rows, is 0."""
        return [int(column[0].as_py() or 0) for column in self.query(sql).columns]

    @abstractmethod
    def stream(self, sql: str) -> Iterator[pa.RecordBatch]:
        """Run a SELECT and yield its rows in flat memory; at least one batch, even if empty."""

    @abstractmethod
    def describe(self, sql: str) -> list[Column]:
        """Return a SELECT's columns without reading its rows."""

    @abstractmethod
    def columns(self, relation: Relation) -> list[Column] | None:
        """Return a table's or view's columns, or None if it does not exist."""

    @abstractmethod
    def stored_type(self, arrow_type: pa.DataType) -> pa.DataType:
        """Return the `Column.arrow_type` of a column that `stage` makes from this type.

        Raises `UnstorableError` if the engine has no such type. Where its type is narrower, as
        with nanoseconds, `stage` refuses each value that does not fit.
        """

    def stored_schema(self, schema: pa.Schema) -> pa.Schema:
        """Return the columns that `stage` makes from these, or raise `UnstorableError`."""
        fields: dict[str, pa.Field] = {}
        for name, arrow_type in zip(schema.names, schema.types, strict=True):
            try:
                self.check_column_name(name)
                if twin := fields.get(self.fold(name)):
                    raise UnstorableError(
                        tr(
                            "{title} treats this name and `{name}` as the same.",
                            title=self.engine.title,
                            name=twin.name,
                        ),
                        fix=tr("Rename one of the two columns."),
                    )
                fields[self.fold(name)] = pa.field(name, self.stored_type(arrow_type))
            except UnstorableError as error:
                error.column = name
                raise
        return pa.schema(fields.values())

    def check_column_name(self, name: str) -> None:
        """Raise `UnstorableError` for a name that the engine would refuse or change."""
        if not name or "\0" in name:
            raise UnstorableError(
                tr("a column's name cannot be empty or hold a NUL character."), fix=tr("Rename it.")
            )

    def count(self, relation: Relation) -> int:
        """Return the number of rows in a table or view."""
        if (known := self.metadata(relation)) and known.rows is not None:
            return known.rows
        return int(self.query(f"select count(*) from {self.scan(relation)} as t")[0][0].as_py())

    def metadata(self, relation: Relation) -> TableMetadata | None:
        """Return what is known of a table or view without a scan, if the engine keeps that."""
        return None

    def partitioning(self, relation: Relation) -> Partitioning | None:
        """Return a table's partitions, if it has some and the engine says when each changed."""
        return None

    def estimate(self, sql: str) -> int | None:
        """Return the most bytes that a query would be billed for; None where scans are free."""
        return None

    def use_server_time_zone(self) -> None:  # noqa: B027
        """Read times in the zone that dbt's connection has, where this one was set to UTC."""

    def set_option(self, name: str, value: str) -> None:
        """Apply one of the engine's settings to this connection's later statements."""
        self.execute(f"set {name} = {self.literal(value)}")

    def scan(self, relation: Relation) -> str:
        """Return SQL for a FROM clause that reads every row, even where a filter is required."""
        return self.render(relation)

    def primary_key(self, relation: Relation) -> list[str]:
        """Return the columns of a table's primary key, if the engine enforces one."""
        return []

    def schemas(self, prefix: str = "") -> list[str]:
        """Return the names of the connection's schemas that start with `prefix`."""
        found = self.query("select distinct schema_name from information_schema.schemata")
        return sorted(name for name in found[0].to_pylist() if name.startswith(prefix))

    def has_schema(self, schema: str, database: str | None = None) -> bool:
        return schema in self.schemas(schema)

    def copy_table(self, source: Relation, target: Relation) -> None:
        """Make `target` a copy of `source`, in place of what it was."""
        self.drop(target)
        self.execute(f"create table {self.render(target)} as select * from {self.render(source)}")

    def make_scratch_schema(self, schema: str, database: str | None = None) -> None:
        """Make a schema for one run. Where storage is billed, its tables expire by themselves."""
        self.execute(f"create schema if not exists {self._render_schema(schema, database)}")

    def drop_schema(self, schema: str, database: str | None = None) -> None:
        """Drop a schema and all that it holds, if it exists."""
        self.execute(f"drop schema if exists {self._render_schema(schema, database)} cascade")

    def _render_schema(self, schema: str, database: str | None) -> str:
        return ".".join(self.quote(part) for part in (database, schema) if part)

    @abstractmethod
    def stage(self, parquet: Path, relation: Relation) -> Relation:
        """Copy a local Parquet file, value for value, into a new table beside `relation`.

        Makes the schema if need be, and clears what a killed run staged for `relation`.
        """

    @abstractmethod
    def publish(
        self,
        staged: Relation,
        relation: Relation,
        mode: Mode,
        key: Sequence[str],
        receipt: str,
        remove: Removal | None = None,
    ) -> None:
        """Move the staged rows into `relation` and store the receipt, all or nothing.

        A missing table is created. In `append` and `merge`, columns match by name; the table
        takes the staged table's types and new columns, and keeps its earlier rows and other
        columns. The caller has checked that those types hold the earlier values. The rows that
        `remove` names are deleted first, in the same step.
        """

    def rehearse(
        self,
        staged: Relation,
        relation: Relation,
        mode: Mode,
        key: Sequence[str],
        remove: Removal | None = None,
    ) -> None:
        """Raise what `publish` would raise about these rows, and change nothing."""
        raise KenpinError(tr("kenpin cannot load into {title}.", title=self.engine.title))

    def store_receipt(self, relation: Relation, receipt: str) -> None:
        """Give a table that exists another receipt, and leave its rows alone."""
        raise KenpinError(tr("kenpin cannot load into {title}.", title=self.engine.title))

    @abstractmethod
    def receipt(self, relation: Relation) -> str | None:
        """Return what `publish` last stored, or None if the table is gone or was made anew."""

    @abstractmethod
    def drop(self, relation: Relation) -> None:
        """Drop a table or view if it exists."""

    @abstractmethod
    def close(self) -> None: ...

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
