"""Opening DuckDB in this process, and reading from it."""

import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import duckdb
import pyarrow as pa

from kenpin.engines import staging
from kenpin.engines.arrow import empty_batch
from kenpin.engines.base import Column, Relation, Warehouse
from kenpin.engines.errors import MissingParentError, QueryError, RefusedValueError
from kenpin.errors import KenpinError
from kenpin.language import tr
from kenpin.samples import engine_message
from kenpin.storage import StorageOptions, explain_storage_errors, filesystem_for

MEMORY = ":memory:"
_BATCH_ROWS = 65_536
# DuckDB hands these to Arrow changed (an offset dropped, a large number negative) or as raw bytes.
_FETCHED_AS_TEXT = {"TIME WITH TIME ZONE", "UHUGEINT", "BIGNUM", "VARINT", "BIT", "VARIANT"}
# By its text, since an error that arrives through Arrow has lost its class.
_ABOUT_A_VALUE = re.compile(r"(Constraint|Conversion|Invalid Input|Out of Range) Error")
_NO_PARENT = "Constraint Error: Violates foreign key constraint because key"
# These are the same in Arrow whatever the database and its time zone, so connections share them.
_PLAIN_TYPE = re.compile(
    r"BOOLEAN|U?(TINY|SMALL|BIG)INT|INTEGER|DOUBLE|DATE|TIMESTAMP|VARCHAR|DECIMAL\([\d,]+\)"
)
_PLAIN_ARROW_TYPES: dict[str, pa.DataType] = {}
ASCII_LOWER = str.maketrans("ABCDEFGHIJKLMNOPQRSTUVWXYZ", "abcdefghijklmnopqrstuvwxyz")


class DuckDBSession(Warehouse):
    """Statements take turns on the connection; only `stream` runs on a cursor of its own."""

    dialect = "duckdb"

    def __init__(self, connection: duckdb.DuckDBPyConnection) -> None:
        self.connection = connection
        # Makes the connection that a stream runs on.
        self.new_cursor: Callable[[], duckdb.DuckDBPyConnection] = connection.cursor
        self.lock = threading.RLock()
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
            raise KenpinError(
                tr("there is no such database."), file=str(path), fix=tr("Check the path.")
            )
        warehouse = cls(_connect(str(path), read_only))
        warehouse._new_file = Path(path).resolve() if is_new else None
        warehouse.execute("set TimeZone = 'UTC'")
        for protocol in storage or {}:
            warehouse.connection.register_filesystem(filesystem_for(f"{protocol}://", storage))
        return warehouse

    @property
    def identity(self) -> str:
        ((path,),) = self.rows(
            "select path from duckdb_databases() where database_name = current_database()"
        )
        return f"duckdb {Path(path).resolve()}" if path else super().identity

    def fold(self, column: str) -> str:
        return column.translate(ASCII_LOWER)

    def render(self, relation: Relation) -> str:
        # Alone, a schema that has the database's name is ambiguous.
        return super().render(self.qualified(relation) if relation.schema else relation)

    def execute(self, sql: str) -> None:
        with self.lock, self._explained():
            self.connection.execute(sql)

    def query(self, sql: str) -> pa.Table:
        with self.lock, self._explained():
            return pa.Table.from_batches(_batches(self.connection, sql))

    def counts(self, sql: str) -> list[int]:
        # A result in Arrow has its query bound twice, which is a third of a small one's time.
        return [int(count or 0) for count in self.rows(sql)[0]]

    def stream(self, sql: str) -> Iterator[pa.RecordBatch]:
        with self.lock, self._explained():
            ((zone, search_path),) = self.rows(
                "select current_setting('TimeZone'), current_setting('search_path')"
            )
            cursor = self.new_cursor()
        with cursor, self._explained():
            cursor.execute(f"set TimeZone = {self.literal(zone)}")
            cursor.execute(f"set search_path = {self.literal(search_path)}")
            yield from _batches(cursor, sql)

    def describe(self, sql: str) -> list[Column]:
        rows = self.rows(f"describe {sql}")
        return [Column(name, sql_type, self._arrow_type(sql_type)) for name, sql_type, *_ in rows]

    def columns(self, relation: Relation) -> list[Column] | None:
        if self.entry(relation) is None:
            return None
        return self.describe(f"select * from {self.render(relation)}")

    def schemas(self, prefix: str = "") -> list[str]:
        found = self.rows(
            "select schema_name from duckdb_schemas() where database_name = current_database()"
        )
        return sorted(name for (name,) in found if name.startswith(prefix))

    def primary_key(self, relation: Relation) -> list[str]:
        found = self.rows(
            "select constraint_column_names from duckdb_constraints() "
            f"where constraint_type = 'PRIMARY KEY' and {self.is_table(relation)}"
        )
        return list(found[0][0]) if found else []

    def drop(self, relation: Relation) -> None:
        if entry := self.entry(relation):
            self.execute(f"drop {entry[0]} if exists {self.render(relation)}")

    def close(self) -> None:
        # A load that failed leaves no empty database behind.
        unused, self._new_file = self._new_file, None
        with suppress(KenpinError):
            if unused and self.rows(
                "select 1 from information_schema.tables where table_name <> ? limit 1",
                staging.receipts_beside(Relation("")).name,
            ):
                unused = None
        with self.lock, self._explained():
            self.connection.close()
        if unused:
            unused.unlink(missing_ok=True)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        # A failure in the middle of a result arrives through Arrow.
        except (duckdb.Error, pa.ArrowException, OSError) as error:
            kind = RefusedValueError if _ABOUT_A_VALUE.match(str(error)) else QueryError
            kind = MissingParentError if str(error).startswith(_NO_PARENT) else kind
            raise kind(engine_message(str(error))) from error

    def rows(self, sql: str, *parameters: object) -> list[tuple[Any, ...]]:
        with self.lock, self._explained():
            return self.connection.execute(sql, parameters or None).fetchall()

    def _arrow_type(self, sql_type: str) -> pa.DataType:
        known = _PLAIN_ARROW_TYPES if _PLAIN_TYPE.fullmatch(sql_type) else self._arrow_types
        if sql_type not in known:
            known[sql_type] = self.query(f"select null::{sql_type}").schema.types[0]
        return known[sql_type]

    def qualified(self, relation: Relation) -> Relation:
        if relation.database and relation.schema:
            return relation
        ((database, schema),) = self.rows("select current_database(), current_schema()")
        return replace(
            relation, database=relation.database or database, schema=relation.schema or schema
        )

    def _is_named(self, column: str, name: str | None) -> str:
        # SQL's lower() would also fold letters outside ASCII, which DuckDB's names do not.
        upper, lower = ("".join(map(chr, part)) for part in zip(*ASCII_LOWER.items(), strict=True))
        return f"translate({column}, '{upper}', '{lower}') = {self.literal(self.fold(str(name)))}"

    def in_schema_of(self, relation: Relation) -> str:
        full = self.qualified(relation)
        return (
            f"{self._is_named('database_name', full.database)} "
            f"and {self._is_named('schema_name', full.schema)}"
        )

    def is_table(self, relation: Relation) -> str:
        """Return the condition for a table's rows in duckdb_columns() and the like."""
        return f"{self.in_schema_of(relation)} and {self._is_named('table_name', relation.name)}"

    def entry(self, relation: Relation) -> tuple[str, str] | None:
        """Return whether a relation is a `table` or a `view`, and its comment."""
        place = self.in_schema_of(relation)
        if not relation.schema and not relation.database:
            place = f"({place} or temporary)"
        found = self.rows(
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
        with explain_storage_errors(tr("make the database's folder"), path):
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
                    tr(
                        "another process has this database open: {holder}.",
                        holder=holder[1] or tr("unknown"),
                    ),
                    file=path,
                    fix=tr(
                        "Close it there (a DuckDB shell, a notebook, a BI tool), and run it again."
                    ),
                ) from error
            raise KenpinError(
                tr("could not open the database: {error}", error=error),
                file=path,
                fix=tr("Check the path."),
            ) from error


def _batches(connection: duckdb.DuckDBPyConnection, sql: str) -> Iterator[pa.RecordBatch]:
    result = connection.sql(sql)
    if result is None:
        raise QueryError(tr("the statement returns no rows."))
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
