"""Connecting to MySQL or MariaDB, and reading from it."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import pyarrow as pa
import pymysql
from pymysql.constants import CLIENT
from pymysql.cursors import SSCursor

from kenpin.engines.arrow import empty_batch
from kenpin.engines.base import Column, Relation
from kenpin.engines.errors import (
    ConnectionLostError,
    MissingParentError,
    QueryError,
    RefusedValueError,
)
from kenpin.engines.mysql import rows
from kenpin.engines.server import LEAVE_OUT, ServerSession, bracketed
from kenpin.engines.staging import OWN_PREFIX
from kenpin.errors import KenpinError
from kenpin.language import tr, translatable
from kenpin.samples import engine_message
from kenpin.storage import explain_storage_errors, scratch_folder

# Outside strict mode, MySQL cuts what does not fit; and it takes an id of 0 for "the next one".
_SESSION = (
    "set time_zone = '+00:00', "
    "sql_mode = 'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION,NO_AUTO_VALUE_ON_ZERO'"
)
_BATCH_ROWS = 10_000
# The usual collations take ハハ and パパ for the same text.
TABLE_OPTIONS = "engine = InnoDB default charset = utf8mb4 collate = utf8mb4_bin"
# The errors for a value that is NULL, repeated, out of range, cut, malformed or too long.
_VALUE_ERRORS = {1048, 1062, 1264, 1265, 1292, 1364, 1366, 1406, 3140, 3819, 4025}
_NO_PARENT = 1452
_RIGHTS = translatable(
    "Have the account granted that right. A load needs SELECT, INSERT, UPDATE, DELETE, CREATE, "
    "DROP and ALTER on the database."
)
_FIXES = dict.fromkeys((1044, 1142, 1143), _RIGHTS) | dict.fromkeys((1906, 3105), LEAVE_OUT)
_TIMESTAMP_FIX = translatable(
    "MySQL's TIMESTAMP holds only the years 1970 to 2038. For others, load the column with no "
    "time zone, or give it the type DATETIME(6), which then holds UTC."
)


class MySQLSession(ServerSession):
    """Loading is in `MySQLWarehouse`."""

    driver_error = pymysql.Error
    dialect = "mysql"

    def __init__(self, settings: Mapping[str, Any], read_only: bool = False) -> None:
        self._settings, self._read_only = settings, read_only
        super().__init__()

    def connect(self) -> None:
        try:
            # With no converters, each value arrives as the server's own text.
            self.connection = pymysql.connect(
                autocommit=True,
                charset="utf8mb4",
                client_flag=CLIENT.MULTI_STATEMENTS,
                conv={},
                init_command=_SESSION,
                **self._settings,
            )
        except (pymysql.Error, OSError, RuntimeError) as error:
            raise ConnectionLostError(
                tr("could not connect to MySQL: {error}", error=error.args[-1]),
                fix=tr("Check the host, port, user, database and password (or MYSQL_PWD)."),
            ) from error
        if self._read_only:
            self.execute("set session transaction read only")

    def is_connected(self) -> bool:
        return bool(self.connection.open)

    def refusal(self, error: pymysql.Error) -> QueryError:
        code, said = error.args[0], re.sub(rf"`\w+`\.`{OWN_PREFIX}\w+`\.", "", str(error.args[-1]))
        fix = _TIMESTAMP_FIX if code == 1292 and "datetime value" in said else _FIXES.get(code)
        kind = RefusedValueError if code in _VALUE_ERRORS else QueryError
        kind = MissingParentError if code == _NO_PARENT else kind
        return kind(f"MySQL: {engine_message(said)}", fix=fix and tr(fix))

    @property
    def identity(self) -> str:
        return "mysql {user}@{host}:{port}/{database}".format_map(self._settings)

    def quote(self, identifier: str) -> str:
        return "`" + identifier.replace("`", "``") + "`"

    def literal(self, text: str) -> str:
        return super().literal(text.replace("\\", "\\\\"))

    def render(self, relation: Relation) -> str:
        # MySQL's schemas are its databases.
        return super().render(Relation(relation.name, relation.schema or relation.database))

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        with self.explained(), self.connection.cursor() as cursor:
            cursor.execute(sql)
            return list(cursor.fetchall())

    def stream(self, sql: str) -> Iterator[pa.RecordBatch]:
        # Through a file, so that the connection is free while the caller reads.
        with scratch_folder() as folder:
            with (
                explain_storage_errors(tr("write the query's rows"), str(folder)),
                self.explained(),
            ):
                self._write_rows(sql, str(folder / "rows"))
            with pa.OSFile(str(folder / "rows")) as file:
                yield from pa.ipc.open_stream(file)

    def describe(self, sql: str) -> list[Column]:
        with self.explained(), self.connection.cursor() as cursor:
            cursor.execute(f"select * from {bracketed(sql)} as q limit 0")
            return [rows.column_of(field) for field in cursor._result.fields]

    def columns(self, relation: Relation) -> list[Column] | None:
        if self.entry(relation) is None:
            return None
        listed = self.rows(
            "select column_name, cast(column_type as char), "
            "extra <> '' or coalesce(column_default, 'NULL') <> 'NULL' "
            f"from information_schema.columns where {self.is_named(relation)}"
        )
        facts = {
            name: {"sql_type": sql_type, "fills_itself": filled == "1"}
            for name, sql_type, filled in listed
        }
        found = self.describe(f"select * from {self.render(relation)}")
        return [replace(column, **facts.get(column.name, {})) for column in found]

    def primary_key(self, relation: Relation) -> list[str]:
        found = self.rows(
            "select column_name from information_schema.statistics "
            f"where {self.is_named(relation)} and index_name = 'PRIMARY' order by seq_in_index"
        )
        return [name for (name,) in found if not name.startswith(OWN_PREFIX)]

    def kind(self, relation: Relation) -> str | None:
        entry = self.entry(relation)
        return entry and ("view" if entry[0] == "view" else "table")

    def entry(self, relation: Relation) -> tuple[str, str] | None:
        """Return a table's storage engine, or `view`, and its comment."""
        found = self.rows(
            "select coalesce(engine, 'view'), table_comment from information_schema.tables "
            f"where {self.is_named(relation)}"
        )
        return (found[0][0], found[0][1]) if found else None

    def is_named(self, relation: Relation, prefix: str = "table") -> str:
        """Return the condition for a relation's rows in `information_schema`."""
        schema, name = self.literal(self.schema_of(relation)), self.literal(relation.name)
        return f"{prefix}_schema = {schema} and {prefix}_name = {name}"

    def schema_of(self, relation: Relation) -> str:
        schema = relation.schema or relation.database or self._settings["database"]
        if not schema:
            problem = tr("`{relation}` names no database.", relation=relation)
            raise KenpinError(problem, fix=tr("Write mysql://USER@HOST/DATABASE?table=NAME"))
        return str(schema)

    @cached_property
    def required_key(self) -> str | None:
        """A column for a table with no primary key, on a server that refuses such tables."""
        found = self.rows(
            "show variables where value = 'ON' "
            "and variable_name in ('sql_require_primary_key', 'innodb_force_primary_key')"
        )
        # SELECT * and an INSERT that names no columns leave it out.
        # not a message
        column = f"{OWN_PREFIX}row bigint unsigned not null auto_increment invisible primary key"
        return column if found else None

    def create_table(self, relation: Relation, columns: str) -> None:
        inside = ", ".join(filter(None, [columns, self.required_key]))
        self.execute(f"create table {self.render(relation)} ({inside}) {TABLE_OPTIONS}")

    def drop_schema(self, schema: str, database: str | None = None) -> None:
        self.execute(f"drop schema if exists {self.quote(schema)}")

    def _write_rows(self, sql: str, path: str) -> None:
        with self.connection.cursor(SSCursor) as cursor:
            cursor.execute(sql)
            if cursor.description is None:
                raise QueryError(tr("the statement returns no rows."))
            columns = [rows.column_of(field) for field in cursor._result.fields]
            if any(column.sql_type == "float" for column in columns):
                # The server shows six digits of a FLOAT, and all of a DOUBLE.
                names = [f"c{number}" for number in range(len(columns))]
                values = [
                    f"{name} + 0e0" if column.sql_type == "float" else name
                    for name, column in zip(names, columns, strict=True)
                ]
                for _ in cursor.fetchall_unbuffered():
                    pass
                cursor.execute(
                    f"with q({', '.join(names)}) as {_in_order(sql)} "
                    f"select {', '.join(values)} from q"
                )
            schema = pa.schema([(column.name, column.arrow_type) for column in columns])
            with pa.ipc.new_stream(path, schema) as writer:
                writer.write_batch(empty_batch(schema))
                while found := cursor.fetchmany(_BATCH_ROWS):
                    writer.write_batch(rows.batch_of(found, columns))


def _in_order(sql: str) -> str:
    """Return a SELECT as a subquery. MariaDB ignores the ORDER BY of one that has no LIMIT."""
    from sqlglot import TokenType, tokenize

    depth = 0
    for token in tokenize(sql, "mysql"):
        depth += {TokenType.L_PAREN: 1, TokenType.R_PAREN: -1}.get(token.token_type, 0)
        if not depth and token.token_type in (TokenType.LIMIT, TokenType.FETCH):
            return bracketed(sql)
    return f"{bracketed(sql).removesuffix(')')}limit {2**64 - 1})"
