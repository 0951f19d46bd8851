"""A warehouse that kenpin has no engine for, read through its dbt adapter's own connection."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from decimal import Decimal
from typing import Any, NoReturn

import pyarrow as pa
from sqlglot import exp

from kenpin.engines import Column, QueryError, Relation, Warehouse, engine_for
from kenpin.errors import KenpinError
from kenpin.language import tr
from kenpin.project.agent import AgentError
from kenpin.sql.kinds import arrow_type_of
from kenpin.sql.literals import literal_sql
from kenpin.sql.types import kind_of, parse_type


class AdapterWarehouse(Warehouse):
    """`connection` is a `Connection` of the agent's."""

    def __init__(self, connection: Any, adapter_type: str) -> None:
        self.engine = engine_for(adapter_type)
        self.dialect = self.engine.dialect or ""
        self.connection = connection
        self._adapter_type = adapter_type

    def quote(self, identifier: str) -> str:
        return exp.to_identifier(identifier, quoted=True).sql(self.dialect)

    def literal(self, text: str) -> str:
        return literal_sql(text, self.dialect)

    def render(self, relation: Relation) -> str:
        return str(self.connection.relation(relation.database, relation.schema, relation.name))

    def execute(self, sql: str) -> None:
        with _as_query_errors():
            self.connection.execute(sql)

    def query(self, sql: str) -> pa.Table:
        with _as_query_errors():
            names, columns = self.connection.query(sql)
        return pa.table([_array(values) for values in columns], names=names)

    def describe(self, sql: str) -> list[Column]:
        with _as_query_errors():
            found = self.connection.describe(f"select * from (\n{sql}\n) as q where 1 = 0")
        return [self._column(*column) for column in found]

    def columns(self, relation: Relation) -> list[Column] | None:
        with _as_query_errors():
            found = self.connection.columns(relation.database, relation.schema, relation.name)
        return [self._column(*column) for column in found] or None

    def close(self) -> None:
        self.connection.close()

    def stream(self, sql: str) -> Iterator[pa.RecordBatch]:
        self._refuse(tr("fetch a whole table"))

    def _cannot_load(self, *arguments: object, **options: object) -> NoReturn:
        self._refuse(tr("load files or keep tables"))

    stored_type = stage = publish = receipt = drop = _cannot_load

    def _refuse(self, action: str) -> NoReturn:
        raise KenpinError(
            tr(
                "kenpin cannot {action} through dbt's {adapter_type} connection.",
                action=action,
                adapter_type=self._adapter_type,
            ),
            fix=tr("That needs DuckDB, PostgreSQL, BigQuery, or Spark with `method: session`."),
        )

    def _column(self, name: str, sql_type: str) -> Column:
        parsed = parse_type(sql_type, self.dialect)
        kind = "json" if parsed.is_type(exp.DType.VARIANT) else kind_of(parsed)
        # A type that is not known may be text, so the audit must look at it.
        return Column(name, sql_type, arrow_type_of(kind) or pa.string())


@contextmanager
def _as_query_errors() -> Iterator[None]:
    try:
        yield
    except AgentError as error:
        raise QueryError(str(error)) from error


def _array(values: Sequence[Any]) -> pa.Array:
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
