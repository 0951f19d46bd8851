"""A warehouse that kenpin has no engine for, read through its dbt adapter's own connection."""

import contextvars
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from typing import Any, NoReturn, TypeVar

import pyarrow as pa
from sqlglot import exp

from kenpin.engines import Capabilities, Column, QueryError, Relation, Warehouse
from kenpin.errors import KenpinError
from kenpin.sql.literals import literal_sql
from kenpin.sql.types import TypeKind, kind_of, parse_type

Result = TypeVar("Result")

# Only a type's kind is known here, which is what the audit asks.
_ARROW_TYPES: dict[TypeKind, pa.DataType] = {
    "boolean": pa.bool_(),
    "integer": pa.int64(),
    "decimal": pa.decimal128(38, 9),
    "float": pa.float64(),
    "double": pa.float64(),
    "date": pa.date32(),
    "time": pa.time64("us"),
    "timetz": pa.time64("us"),
    "datetime": pa.timestamp("us"),
    "instant": pa.timestamp("us", "UTC"),
    "json": pa.json_(),
}


class AdapterWarehouse(Warehouse):
    """Needs the bundled dbt to have parsed the project."""

    def __init__(self, adapter_type: str, dialect: str | None, own_thread: bool = True) -> None:
        self.dialect = dialect or ""
        self.capabilities = Capabilities(adapter_type)
        # dbt keeps one connection a thread, and a failed query must not spoil a model's.
        self._thread = ThreadPoolExecutor(1) if own_thread else None

    @property
    def _adapter(self) -> Any:
        from dbt.adapters.factory import get_adapter_by_type

        return get_adapter_by_type(self.capabilities.engine)

    def quote(self, identifier: str) -> str:
        return exp.to_identifier(identifier, quoted=True).sql(self.dialect)

    def literal(self, text: str) -> str:
        return literal_sql(text, self.dialect)

    def render(self, relation: Relation) -> str:
        return str(self._relation(relation))

    def execute(self, sql: str) -> None:
        self._call(lambda adapter: adapter.execute(sql))

    def query(self, sql: str) -> pa.Table:
        _, table = self._call(lambda adapter: adapter.execute(sql, fetch=True))
        arrays = [_array(column.values()) for column in table.columns]
        return pa.table(arrays, names=list(table.column_names))

    def describe(self, sql: str) -> list[Column]:
        empty = f"select * from (\n{sql}\n) as q where 1 = 0"
        found = self._call(lambda adapter: adapter.get_column_schema_from_query(empty))
        return [self._column(column) for column in found]

    def columns(self, relation: Relation) -> list[Column] | None:
        found = self._call(
            lambda adapter: adapter.get_columns_in_relation(self._relation(relation))
        )
        return [self._column(column) for column in found] or None

    def close(self) -> None:
        if self._thread:
            self._thread.shutdown()

    def stream(self, sql: str) -> Iterator[pa.RecordBatch]:
        self._refuse("fetch a whole table")

    def _cannot_load(self, *arguments: object, **options: object) -> NoReturn:
        self._refuse("load files or keep tables")

    stored_type = stage = publish = receipt = drop = _cannot_load

    def _refuse(self, action: str) -> NoReturn:
        raise KenpinError(
            f"kenpin cannot {action} through dbt's {self.capabilities.engine} connection.",
            fix="That needs DuckDB, PostgreSQL, BigQuery, or Spark with `method: session`.",
        )

    def _relation(self, relation: Relation) -> Any:
        adapter = self._adapter
        return adapter.Relation.create(
            relation.database, relation.schema, relation.name, quote_policy=adapter.config.quoting
        )

    def _column(self, column: Any) -> Column:
        # For text, `data_type` makes up a length.
        sql_type = str(column.data_type if column.is_numeric() else column.dtype)
        parsed = parse_type(sql_type, self.dialect)
        kind = "json" if parsed.is_type(exp.DType.VARIANT) else kind_of(parsed)
        # A type that is not known may be text, so the audit must look at it.
        return Column(column.name, sql_type, _ARROW_TYPES.get(kind, pa.string()))

    def _call(self, action: Callable[[Any], Result]) -> Result:
        def connected() -> Result:
            with self._adapter.connection_named("kenpin"):
                return action(self._adapter)

        try:
            if self._thread is None:
                return action(self._adapter)
            return self._thread.submit(contextvars.copy_context().run, connected).result()
        # Drivers' errors share no base class, and not every adapter wraps them.
        except Exception as error:
            raise QueryError(str(getattr(error, "msg", error)).strip()) from error


def _array(values: tuple[Any, ...]) -> pa.Array:
    """dbt hands every number over as a Decimal.

    >>> _array((Decimal(3), None)).type
    DataType(int64)
    """
    present = [value for value in values if value is not None]
    if present and all(isinstance(value, Decimal) and _is_count(value) for value in present):
        return pa.array([None if value is None else int(value) for value in values])
    return pa.array(values)


def _is_count(value: Decimal) -> bool:
    return value.as_tuple().exponent == 0 and abs(value) < 2**63
