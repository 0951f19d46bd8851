"""Run tests on an in-memory DuckDB that can reach no file and no network."""

import re
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache, cached_property
from typing import Any

import duckdb
from sqlglot import exp

from kenpin.engines.duckdb import DIALECT, ENGINE
from kenpin.errors import KenpinError
from kenpin.language import tr
from kenpin.project import Node
from kenpin.sql.exact_values import read_zone
from kenpin.sql.sized_types import SqlType, sql_type
from kenpin.sql.translate.library import TypeMismatchError
from kenpin.sql.translate.quoting import literal, quoted
from kenpin.unit.runner import (
    MOST_ROWS,
    Runner,
    Table,
    TimeLimitError,
    TypedColumn,
    enclosed,
    too_many_rows,
)

_CONFIG: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "enable_external_access": False,
    "python_enable_replacements": False,
    "temp_directory": "",
    "threads": 1,
}
# Those of a profile's settings that change a query's values.
_SETTINGS_OF_MEANING = (
    "calendar",
    "default_collation",
    "default_null_order",
    "default_order",
    "error_on_division_by_zero",
    "ieee_floating_point_ops",
    "integer_division",
    "null_order",
    "old_implicit_casting",
    "scalar_subquery_error_on_multiple_rows",
    "timezone",
)
# On a few rows these take longer than they save.
_IDLE_OPTIMIZERS = "statistics_propagation,compressed_materialization,common_subexpressions"
_MOST_SECONDS = 10
_UNTYPED = '"NULL"'
# After its message, DuckDB lists every overload and quotes SQL that the user may not have written.
_TAIL = re.compile(r"\s*\n(LINE \d+|\s*Candidate functions):.*", re.DOTALL)


class DuckDBRunner(Runner):
    """For a DuckDB project, whose SQL runs as it is."""

    engine = project_engine = ENGINE

    def __init__(self, target: Mapping[str, Any], database: str | None) -> None:
        self._target, self._database = target, database
        self._schemas: set[tuple[str, ...]] = set()
        self._defined: dict[str, str] = {}

    @cached_property
    def _db(self) -> duckdb.DuckDBPyConnection:
        db = duckdb.connect(config=_CONFIG)
        db.execute(f"set disabled_optimizers = '{_IDLE_OPTIMIZERS}'")
        db.execute("set max_expression_depth = 20000")
        if self._database:
            db.execute(f"attach if not exists ':memory:' as {quoted(self._database)}")
            db.execute(f"use {quoted(self._database)}")
        with self._explained():
            self._set_up(db)
        return db

    def _set_up(self, db: duckdb.DuckDBPyConnection) -> None:
        for section in ("config_options", "settings"):
            for name, value in (self._target.get(section) or {}).items():
                if name.lower() in _SETTINGS_OF_MEANING and value is not None:
                    db.execute(f"set {name} = {literal(str(value))}")

    @cached_property
    def zone(self) -> Any:  # type: ignore[override]
        return read_zone(self._db.execute("select current_setting('TimeZone')").fetchall()[0][0])

    def translate(self, sql: str, lenient: bool = False) -> str:
        return sql

    def stored_type(self, declared: str) -> SqlType | None:
        try:
            return self.describe(f"select cast(null as {declared})")[0].type
        except KenpinError:
            return None

    def declared_type(self, stored: SqlType) -> str:
        return stored.sql

    def quote(self, name: str) -> str:
        return quoted(name)

    def literal(self, text: str) -> str:
        return literal(text)

    @contextmanager
    def isolated(self) -> Iterator[None]:
        # Not a transaction, which could write to only one of the project's databases.
        try:
            yield
        finally:
            defined, self._defined = self._defined, {}
            if defined:
                self._db.execute(
                    ";".join(f"drop {kind} if exists {name}" for name, kind in defined.items())
                )

    def define(self, relation: str, sql: str, compute: bool = False) -> None:
        parts = self._place(relation)
        name, kind = _dotted(parts), "table" if compute else "view"
        with self._explained():
            if (schema := parts[:-1]) and schema not in self._schemas:
                if len(schema) == 2:
                    self._db.execute(f"attach if not exists ':memory:' as {quoted(schema[0])}")
                self._db.execute(f"create schema if not exists {_dotted(schema)}")
                self._schemas.add(schema)
            self._db.execute(f"create or replace {kind} {name} as {enclosed(sql)}")
        self._defined[name] = kind

    def describe(self, sql: str) -> list[TypedColumn]:
        with self._explained():
            relation = self._db.sql(enclosed(sql))
            return list(map(_column, relation.columns, relation.types))

    def query(self, sql: str) -> Table:
        with self._explained():
            cursor = self._db.execute(enclosed(sql))
            columns = [_column(name, kind) for name, kind, *_ in cursor.description]
            if fine := [column.name for column in columns if _has_nanoseconds(column)]:
                # Python's times would drop the nanoseconds.
                as_text = ", ".join(f"{name}::varchar as {name}" for name in map(quoted, fine))
                cursor = self._db.execute(f"select * replace ({as_text}) from {enclosed(sql)}")
            rows = cursor.fetchmany(MOST_ROWS + 1)
        if len(rows) > MOST_ROWS:
            raise too_many_rows()
        return Table(columns, rows)

    @contextmanager
    def time_limit(self) -> Iterator[None]:
        stopped = threading.Event()

        def stop() -> None:
            stopped.set()
            self._db.interrupt()

        timer = threading.Timer(_MOST_SECONDS, stop)
        timer.start()
        try:
            yield
        except KeyboardInterrupt:
            if not stopped.is_set():
                raise
            raise TimeLimitError(
                tr("The SQL ran for more than {most_seconds} seconds.", most_seconds=_MOST_SECONDS)
            ) from None
        finally:
            timer.cancel()

    def existing_columns(self, node: Node) -> None:
        return None

    def twin(self) -> Runner:
        return DuckDBRunner(self._target, self._database)

    def _place(self, relation: str) -> tuple[str, ...]:
        return _parts(relation, self.project_dialect)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except duckdb.InterruptException:
            raise KeyboardInterrupt from None
        except duckdb.Error as error:
            raise self._explain(error) from error

    def _explain(self, error: duckdb.Error) -> KenpinError:
        message = _TAIL.sub("", str(error))
        if isinstance(error, duckdb.PermissionException):
            fix = tr("A test reads no file. Read it in a source, or mock the model that does.")
        elif message.startswith("Catalog Error: Table"):
            fix = tr("A test can only reach tables through ref() and source().")
            message = message.partition("\n")[0]
        elif isinstance(error, duckdb.BinderException | duckdb.ConversionException):
            return TypeMismatchError(message)
        else:
            fix = None
        return KenpinError(message, fix=fix)


@cache
def _parts(relation: str, dialect: str) -> tuple[str, ...]:
    if re.fullmatch(r'"[^"]+"(\."[^"]+")*', relation):
        return tuple(relation[1:-1].split('"."'))
    return tuple(part.name for part in exp.to_table(relation, dialect=dialect).parts)


def _dotted(parts: tuple[str, ...]) -> str:
    return ".".join(map(quoted, parts))


def _column(name: str, kind: object) -> TypedColumn:
    spelling = str(kind)
    return TypedColumn(name, None if spelling == _UNTYPED else sql_type(spelling, DIALECT))


def _has_nanoseconds(column: TypedColumn) -> bool:
    return bool(column.type and "TIMESTAMP_NS" in column.type.sql)
