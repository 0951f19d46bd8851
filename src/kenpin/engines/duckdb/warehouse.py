"""DuckDB, in this process. A table's receipt is the last line of its comment."""

import glob
import re
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import duckdb
import pyarrow as pa

from kenpin.engines import fitting, staging
from kenpin.engines.arrow import empty_batch, parts_of, unstorable
from kenpin.engines.base import Capabilities, Column, Mode, QueryError, Relation, Warehouse
from kenpin.errors import KenpinError
from kenpin.storage import StorageOptions, explain_storage_errors, filesystem_for, scratch_folder

MEMORY = ":memory:"
_BATCH_ROWS = 65_536
_RECEIPT_MARK = "\nkenpin receipt: "
# DuckDB hands these to Arrow changed (an offset dropped, a large number negative) or as raw bytes.
_FETCHED_AS_TEXT = {"TIME WITH TIME ZONE", "UHUGEINT", "BIGNUM", "VARINT", "BIT", "VARIANT"}
_ASCII_LOWER = str.maketrans("ABCDEFGHIJKLMNOPQRSTUVWXYZ", "abcdefghijklmnopqrstuvwxyz")


class DuckDBWarehouse(Warehouse):
    """Statements take turns on the connection; only `stream` runs on a cursor of its own."""

    dialect = "duckdb"
    capabilities = Capabilities("DuckDB", in_process=True)

    def __init__(self, connection: duckdb.DuckDBPyConnection) -> None:
        self.connection = connection
        # Makes the connection that a stream runs on.
        self.new_cursor: Callable[[], duckdb.DuckDBPyConnection] = connection.cursor
        self._lock = threading.RLock()
        self._arrow_types: dict[str, pa.DataType] = {}
        self._stored_types: dict[str, pa.DataType] = {}
        self._new_file: Path | None = None

    @classmethod
    def open(
        cls,
        path: str | Path = MEMORY,
        read_only: bool = False,
        storage: StorageOptions | None = None,
    ) -> Self:
        """Open a database. Its queries can read the protocols that `storage` has a key for."""
        is_new = str(path) != MEMORY and not Path(path).exists()
        if is_new and read_only:
            raise KenpinError("there is no such database.", file=str(path), fix="Check the path.")
        warehouse = cls(_connect(str(path), read_only))
        warehouse._new_file = Path(path).resolve() if is_new else None
        warehouse.execute("set TimeZone = 'UTC'")
        for protocol in storage or {}:
            warehouse.connection.register_filesystem(filesystem_for(f"{protocol}://", storage))
        return warehouse

    @property
    def identity(self) -> str:
        ((path,),) = self._rows(
            "select path from duckdb_databases() where database_name = current_database()"
        )
        return f"duckdb {Path(path).resolve()}" if path else super().identity

    def fold(self, column: str) -> str:
        return column.translate(_ASCII_LOWER)

    def render(self, relation: Relation) -> str:
        # Alone, a schema that has the database's name is ambiguous.
        return super().render(self._qualified(relation) if relation.schema else relation)

    def execute(self, sql: str) -> None:
        with self._lock, self._explained():
            self.connection.execute(sql)

    def query(self, sql: str) -> pa.Table:
        with self._lock, self._explained():
            return pa.Table.from_batches(_batches(self.connection, sql))

    def stream(self, sql: str) -> Iterator[pa.RecordBatch]:
        with self._lock, self._explained():
            ((zone, search_path),) = self._rows(
                "select current_setting('TimeZone'), current_setting('search_path')"
            )
            cursor = self.new_cursor()
        with cursor, self._explained():
            cursor.execute(f"set TimeZone = {self.literal(zone)}")
            cursor.execute(f"set search_path = {self.literal(search_path)}")
            yield from _batches(cursor, sql)

    def describe(self, sql: str) -> list[Column]:
        rows = self._rows(f"describe {sql}")
        return [Column(name, sql_type, self._arrow_type(sql_type)) for name, sql_type, *_ in rows]

    def columns(self, relation: Relation) -> list[Column] | None:
        if self._entry(relation) is None:
            return None
        return self.describe(f"select * from {self.render(relation)}")

    def stored_type(self, arrow_type: pa.DataType) -> pa.DataType:
        # Imported here and in `stage`, since a diff of two files starts sooner without it.
        import pyarrow.parquet as pq

        spelling = str(arrow_type)
        if spelling not in self._stored_types:
            if not _is_read_exactly(arrow_type):
                raise unstorable("DuckDB", arrow_type)
            # Versions differ, so ask this one.
            with scratch_folder() as folder:
                pq.write_table(pa.table({"c": pa.nulls(0, arrow_type)}), folder / "probe")
                (column,) = self.describe(f"select * from {self._read(folder / 'probe')}")
            if _nanosecond_parts(column.arrow_type) != _nanosecond_parts(arrow_type):
                raise unstorable("DuckDB", arrow_type)
            self._stored_types[spelling] = column.arrow_type
        return self._stored_types[spelling]

    def schemas(self, prefix: str = "") -> list[str]:
        found = self._rows(
            "select schema_name from duckdb_schemas() where database_name = current_database()"
        )
        return sorted(name for (name,) in found if name.startswith(prefix))

    def primary_key(self, relation: Relation) -> list[str]:
        found = self._rows(
            "select constraint_column_names from duckdb_constraints() "
            f"where constraint_type = 'PRIMARY KEY' and {self._in_schema_of(relation)} "
            f"and {self._is_named('table_name', relation.name)}"
        )
        return list(found[0][0]) if found else []

    def stage(self, parquet: Path, relation: Relation) -> Relation:
        import pyarrow.parquet as pq

        names = self.stored_schema(pq.read_schema(parquet)).names
        rows = self._read(parquet)
        declared = fitting.declared_types(relation, names)
        columns = self.describe(f"select * from {rows}")
        for column in columns:
            if column.name in declared:
                fitting.refuse_changed_values(self, rows, column, declared[column.name])
        rows = fitting.cast_rows(self, rows, columns, declared)
        entry = self._entry(relation)
        if entry and entry[0] == "view":
            raise staging.not_a_table(relation)
        full = self._qualified(relation)
        home = self._render_schema(str(full.schema), full.database)
        self.execute(f"create schema if not exists {home}")
        tables = self._rows(
            f"select table_name from duckdb_tables() where {self._in_schema_of(full)}"
        )
        staged = staging.begin(self, full, [name for (name,) in tables])
        self.execute(f"create table {self.render(staged)} as select * from {rows}")
        return staged

    def publish(
        self, staged: Relation, relation: Relation, mode: Mode, key: Sequence[str], receipt: str
    ) -> None:
        table, rows = self.render(self._qualified(relation)), self.render(staged)
        with self._lock, staging.transaction(self):
            if relation.layout.before_sql:
                self.execute(relation.layout.before_sql)
            new = staging.staged_columns(self, staged, relation)
            kind, comment = self._entry(relation) or (None, "")
            if kind == "view":
                raise staging.not_a_table(relation)
            if kind is None or (mode == "replace" and not self._is_worth_keeping(relation, new)):
                self.execute(f"drop table if exists {table}")
                self.execute(f"alter table {rows} rename to {self.quote(relation.name)}")
                statements = []
            else:
                self._alter(relation, staged, new)
                merge_key = key if mode == "merge" else ()
                statements = [f"delete from {table}"] if mode == "replace" else []
                statements += fitting.insert_statements(self, table, rows, new, merge_key)
                statements.append(f"drop table {rows}")
            # DuckDB cannot alter a table after changing its rows in the same transaction.
            comment = comment.partition(_RECEIPT_MARK)[0] + _RECEIPT_MARK + receipt
            self.execute(f"comment on table {table} is {self.literal(comment)}")
            for statement in filter(None, [*statements, relation.layout.after_sql]):
                self.execute(statement)

    def receipt(self, relation: Relation) -> str | None:
        _, comment = self._entry(relation) or (None, "")
        return comment.partition(_RECEIPT_MARK)[2] or None

    def drop(self, relation: Relation) -> None:
        if entry := self._entry(relation):
            self.execute(f"drop {entry[0]} if exists {self.render(relation)}")

    def close(self) -> None:
        # A load that failed leaves no empty database behind.
        unused, self._new_file = self._new_file, None
        with suppress(KenpinError):
            if unused and self._rows("select 1 from information_schema.tables limit 1"):
                unused = None
        with self._lock, self._explained():
            self.connection.close()
        if unused:
            unused.unlink(missing_ok=True)

    def _is_worth_keeping(self, relation: Relation, new: list[Column]) -> bool:
        """Whether a table takes the rows as it is, and has what a swap would lose."""
        changes = fitting.plan_changes(self, relation, self.columns(relation) or [], new)
        if changes.retyped or changes.others:
            return False
        this = f"{self._in_schema_of(relation)} and {self._is_named('table_name', relation.name)}"
        return bool(changes.converted) or bool(
            self._rows(
                f"select 1 from duckdb_constraints() where {this} "
                f"union all select 1 from duckdb_indexes() where {this} "
                f"union all select 1 from duckdb_columns() where {this} "
                "and (comment is not null or column_default is not null)"
            )
        )

    def _alter(self, relation: Relation, staged: Relation, new: list[Column]) -> None:
        table = self.render(self._qualified(relation))
        changes = fitting.plan_changes(self, relation, self.columns(relation) or [], new)
        for kept, column in changes.converted:
            fitting.refuse_changed_values(self, self.render(staged), column, kept.sql_type)
        for old, column in changes.retyped:
            fitting.refuse_changed_values(self, table, old, column.sql_type)
            self.execute(f"alter table {table} alter {self.quote(old.name)} type {column.sql_type}")
        for column in changes.added:
            self.execute(f"alter table {table} add {self.quote(column.name)} {column.sql_type}")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        # A failure in the middle of a result arrives through Arrow.
        except (duckdb.Error, pa.ArrowException, OSError) as error:
            raise QueryError(str(error)) from error

    def _rows(self, sql: str) -> list[tuple[Any, ...]]:
        with self._lock, self._explained():
            return self.connection.execute(sql).fetchall()

    def _read(self, parquet: Path) -> str:
        path = self.literal(glob.escape(str(parquet.resolve())))
        return f"read_parquet({path}, hive_partitioning = false)"

    def _arrow_type(self, sql_type: str) -> pa.DataType:
        if sql_type not in self._arrow_types:
            self._arrow_types[sql_type] = self.query(f"select null::{sql_type}").schema.types[0]
        return self._arrow_types[sql_type]

    def _qualified(self, relation: Relation) -> Relation:
        if relation.database and relation.schema:
            return relation
        ((database, schema),) = self._rows("select current_database(), current_schema()")
        return replace(
            relation, database=relation.database or database, schema=relation.schema or schema
        )

    def _is_named(self, column: str, name: str | None) -> str:
        # SQL's lower() would also fold letters outside ASCII, which DuckDB's names do not.
        upper, lower = ("".join(map(chr, part)) for part in zip(*_ASCII_LOWER.items(), strict=True))
        return f"translate({column}, '{upper}', '{lower}') = {self.literal(self.fold(str(name)))}"

    def _in_schema_of(self, relation: Relation) -> str:
        full = self._qualified(relation)
        return (
            f"{self._is_named('database_name', full.database)} "
            f"and {self._is_named('schema_name', full.schema)}"
        )

    def _entry(self, relation: Relation) -> tuple[str, str] | None:
        """Return whether a relation is a `table` or a `view`, and its comment."""
        place = self._in_schema_of(relation)
        if not relation.schema and not relation.database:
            place = f"({place} or temporary)"
        found = self._rows(
            " union all ".join(
                f"select '{kind}', coalesce(comment, '') from duckdb_{kind}s() "
                f"where {place} and {self._is_named(f'{kind}_name', relation.name)}"
                for kind in ("table", "view")
            )
        )
        return (found[0][0], found[0][1]) if found else None


def _connect(path: str, read_only: bool) -> duckdb.DuckDBPyConnection:
    """Open a database, or join the connection that this process already has to it."""
    if path != MEMORY and not read_only:
        with explain_storage_errors("make the database's folder", path):
            Path(path).parent.mkdir(parents=True, exist_ok=True)
    # One process can hold a file in only one way, and dbt may have it open for writing.
    offline: dict[str, Any] = {"autoinstall_known_extensions": False}
    ways = [(read_only and path != MEMORY, offline), (False, offline), (False, {})]
    while True:
        locked_for_reading, settings = ways.pop(0)
        try:
            return duckdb.connect(path, read_only=locked_for_reading, config=settings)
        except duckdb.Error as error:
            if ways and "different configuration" in str(error):
                continue
            if holder := re.search(r"lock is held in (.+?\(PID \d+\))|used by another", str(error)):
                raise KenpinError(
                    f"another process has this database open: {holder[1] or 'unknown'}.",
                    file=path,
                    fix="Close it there (a DuckDB shell, a notebook, a BI tool), and run it again.",
                ) from error
            raise KenpinError(
                f"could not open the database: {error}", file=path, fix="Check the path."
            ) from error


def _batches(connection: duckdb.DuckDBPyConnection, sql: str) -> Iterator[pa.RecordBatch]:
    result = connection.sql(sql)
    if result is None:
        raise QueryError("the statement returns no rows.")
    columns = list(zip(result.columns, map(str, result.types), strict=True))
    if any(sql_type in _FETCHED_AS_TEXT for _, sql_type in columns):
        values = ", ".join(
            f"#{number}::varchar" if sql_type in _FETCHED_AS_TEXT else f"#{number}"
            for number, (_, sql_type) in enumerate(columns, 1)
        )
        result = result.project(values)
    reader = result.to_arrow_reader(_BATCH_ROWS)
    schema = pa.schema(
        (name, _plain_type(sql_type, arrow_type))
        for (name, sql_type), arrow_type in zip(columns, reader.schema.types, strict=True)
    )
    is_empty = True
    for batch in reader:
        is_empty = False
        arrays = [
            array if array.type == wanted else array.cast(wanted)
            for array, wanted in zip(batch.columns, schema.types, strict=True)
        ]
        yield pa.RecordBatch.from_arrays(arrays, schema=schema)
    if is_empty:
        yield empty_batch(schema)


def _plain_type(sql_type: str, arrow_type: pa.DataType) -> pa.DataType:
    if sql_type == "JSON":
        return pa.json_()
    if pa.types.is_dictionary(arrow_type):
        return arrow_type.value_type
    if pa.types.is_timestamp(arrow_type) and arrow_type.tz:
        return pa.timestamp(arrow_type.unit, "UTC")
    return arrow_type


def _nanosecond_parts(arrow_type: pa.DataType) -> int:
    return sum(getattr(part, "unit", None) == "ns" for part in parts_of(arrow_type))


def _is_read_exactly(arrow_type: pa.DataType) -> bool:
    """Whether a type reaches DuckDB through Parquet: it makes a double of a long decimal."""
    for part in parts_of(arrow_type):
        names = {part.field(i).name.translate(_ASCII_LOWER) for i in range(part.num_fields)}
        if (
            (pa.types.is_decimal(part) and part.precision > 38)
            or pa.types.is_duration(part)
            or pa.types.is_interval(part)
            or pa.types.is_union(part)
            or len(names) < part.num_fields
            or (pa.types.is_struct(part) and not names)
        ):
            return False
    return True
