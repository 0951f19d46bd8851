"""Run tests on the project's real target. Mocks are CTEs, so nothing is written."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property, lru_cache
from typing import Any

from sqlglot import exp

from kenpin.engines import Column, QueryError, Warehouse
from kenpin.project import Node
from kenpin.sql.exact_values import read_zone
from kenpin.sql.parse import parse_query
from kenpin.sql.relations import RelationKey, relation_key, tables_read
from kenpin.sql.sized_types import SqlType, sql_type
from kenpin.unit.runner import MOST_ROWS, Runner, Table, TypedColumn, enclosed, too_many_rows

_CTE = "\0"


class WarehouseRunner(Runner):
    def __init__(self, warehouse: Warehouse) -> None:
        self._warehouse = warehouse
        self.engine = self.project_engine = warehouse.engine
        # By relation: its CTE's name and SQL.
        self._ctes: dict[RelationKey, tuple[str, str]] = {}
        self._types: dict[str, SqlType | None] = {}
        warehouse.use_server_time_zone()

    @cached_property
    def zone(self) -> Any:  # type: ignore[override]
        sql = self.engine.time_zone_query
        return read_zone(self._warehouse.query(sql)[0][0].as_py() if sql else "UTC")

    def translate(self, sql: str, lenient: bool = False) -> str:
        return sql

    def stored_type(self, declared: str) -> SqlType | None:
        if declared not in self._types:
            try:
                self._warehouse.describe(f"select cast(null as {declared}) as value")
                self._types[declared] = sql_type(declared, self.dialect)
            except QueryError:
                # Outside a contract, a `data_type` is free text.
                self._types[declared] = None
        return self._types[declared]

    def declared_type(self, stored: SqlType) -> str:
        return stored.sql

    def quote(self, name: str) -> str:
        return self._warehouse.quote(name)

    def literal(self, text: str) -> str:
        return self._warehouse.literal(text)

    @contextmanager
    def isolated(self) -> Iterator[None]:
        try:
            yield
        finally:
            self._ctes.clear()

    def define(self, relation: str, sql: str, compute: bool = False) -> None:
        if compute:
            # A fault is then blamed on this model, not on one that reads it.
            self.describe(sql)
        name = f"kenpin_input_{len(self._ctes)}"
        self._ctes[relation_key(relation, self.dialect)] = (name, self._reading_ctes(sql))

    def describe(self, sql: str) -> list[TypedColumn]:
        return list(map(self._column, self._warehouse.describe(self._whole(sql))))

    def query(self, sql: str) -> Table:
        found = self._warehouse.query(f"{self._whole(sql)} limit {MOST_ROWS + 1}")
        if found.num_rows > MOST_ROWS:
            raise too_many_rows()
        rows = zip(*(column.to_pylist() for column in found.columns), strict=True)
        return Table(self.describe(sql), list(rows))

    def existing_columns(self, node: Node) -> list[TypedColumn] | None:
        stored = self._warehouse.columns(node.relation) if node.relation else None
        return None if stored is None else list(map(self._column, stored))

    def twin(self) -> Runner:
        return WarehouseRunner(self._warehouse)

    def _column(self, stored: Column) -> TypedColumn:
        untyped = stored.sql_type.lower() in ('"null"', "void")
        return TypedColumn(
            stored.name, None if untyped else sql_type(stored.sql_type, self.dialect)
        )

    def _whole(self, sql: str) -> str:
        ctes = ",\n".join(f"{name} as {enclosed(body)}" for name, body in self._ctes.values())
        select = f"select * from {enclosed(self._reading_ctes(sql))} as kenpin_result"
        return f"with {ctes}\n{select}" if ctes else select

    def _reading_ctes(self, sql: str) -> str:
        """Change only the tables' names, so that the warehouse runs the user's own text."""
        for start, end, key, template in _mentions(sql, self.dialect):
            for relation, (name, _) in self._ctes.items():
                if key == relation or (len(key) > 1 and key == relation[-len(key) :]):
                    sql = sql[:start] + template.replace(_CTE, name) + sql[end:]
                    break
        return sql


@lru_cache(maxsize=256)
def _mentions(sql: str, dialect: str) -> list[tuple[int, int, RelationKey, str]]:
    """Return, last first, where the text names a table, and what would name its CTE there."""
    query = parse_query(sql, dialect)
    found = []
    for table in tables_read(query):
        alias = "" if table.alias else f" as {table.parts[-1].sql(dialect)}"
        found.append((*_span(table), relation_key(table, dialect), _CTE + alias))
    for column in query.find_all(exp.Column):
        if column.db:
            owner = exp.table_(*(column.args.get(part) for part in ("table", "db", "catalog")))
            found.append((*_span(owner), relation_key(owner, dialect), owner.this.sql(dialect)))
    return sorted(found, reverse=True)


def _span(table: exp.Table) -> tuple[int, int]:
    places = [part.meta for part in table.parts if "start" in part.meta]
    return min(place["start"] for place in places), max(place["end"] for place in places) + 1
