"""Connecting to PostgreSQL, and reading from it."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import psycopg
import pyarrow as pa
from psycopg.pq import TransactionStatus
from psycopg.sql import Literal

from kenpin.engines.base import Column, Relation
from kenpin.engines.errors import (
    ConnectionLostError,
    MissingParentError,
    QueryError,
    RefusedValueError,
    UnstorableError,
)
from kenpin.engines.postgres import rows
from kenpin.engines.server import LEAVE_OUT, ServerSession, bracketed
from kenpin.errors import KenpinError
from kenpin.language import tr, translatable
from kenpin.samples import engine_message
from kenpin.storage import explain_storage_errors, scratch_folder

_CONNECTION_DEFAULTS = {"application_name": "kenpin", "connect_timeout": 10, "keepalives_idle": 60}
# What the text of a value depends on, whatever the server's or the role's defaults are.
_SESSION = {
    "TimeZone": "UTC",
    "DateStyle": "ISO",
    "extra_float_digits": "3",
    "bytea_output": "hex",
    "standard_conforming_strings": "on",
    # Lets the server release the locks of a client that has vanished.
    "tcp_keepalives_idle": "60",
}
# By SQLSTATE. The server's own hints for these are about SQL that the user did not write.
_FIXES = {
    "42501": translatable(
        "Have the role granted that right. A load needs USAGE and CREATE on the schema; SELECT, "
        "INSERT, UPDATE and DELETE on the table and on kenpin__receipts; and to own a table whose "
        "columns it changes."
    ),
    "428C9": LEAVE_OUT,
    "55P03": translatable(
        "Another transaction is using the table. Run it again when that has ended."
    ),
}


class PostgresSession(ServerSession):
    """Loading is in `PostgresWarehouse`.

    Behind a pooler such as PgBouncer, the server's session is another client's as soon as a
    transaction ends. So every statement runs in one, and no setting outlasts it.
    """

    connection: psycopg.Connection[tuple[Any, ...]]
    driver_error = psycopg.Error
    dialect = "postgres"

    def __init__(
        self, settings: Mapping[str, Any], session: Mapping[str, str], read_only: bool = False
    ) -> None:
        given = {key: value for key, value in settings.items() if value}
        self._settings: dict[str, Any] = _CONNECTION_DEFAULTS | given | {"client_encoding": "UTF8"}
        self._session = _SESSION | dict(session)
        self._begin = "begin read only" if read_only else "begin"
        super().__init__()

    def connect(self) -> None:
        try:
            self.connection = psycopg.connect(
                autocommit=True, prepare_threshold=None, **self._settings
            )
        except psycopg.Error as error:
            raise ConnectionLostError(
                tr("could not connect to PostgreSQL: {error}", error=" ".join(str(error).split())),
                fix=tr("Check the host, port, user, database and password (or PGPASSWORD)."),
            ) from error
        try:
            # A wrong role is reported now, not by the first query.
            self.execute("select")
        except KenpinError:
            self.close()
            raise

    def use_server_time_zone(self) -> None:
        self._session.pop("TimeZone", None)

    def set_option(self, name: str, value: str) -> None:
        self._session[name] = value

    @contextmanager
    def transaction(self, end: str = "commit") -> Iterator[None]:
        """Hold the connection in a transaction with kenpin's settings, or in the one it is in."""
        with self.explained():
            if self.connection.info.transaction_status != TransactionStatus.IDLE:
                yield
                return
            settings = ", ".join(
                f"set_config({Literal(name).as_string()}, {Literal(value).as_string()}, true)"
                for name, value in self._session.items()
            )
            try:
                self.connection.execute(f"{self._begin}; select {settings}".encode())
                yield
                self.connection.execute(end.encode())
            except BaseException:
                with suppress(psycopg.Error):
                    self.connection.execute("rollback")
                raise

    def is_connected(self) -> bool:
        return not self.connection.closed

    def refusal(self, error: psycopg.Error) -> QueryError:
        said = [error.diag.message_primary or str(error), error.diag.message_detail]
        kind = QueryError
        if isinstance(error, psycopg.DataError | psycopg.IntegrityError):
            kind = MissingParentError if error.sqlstate == "23503" else RefusedValueError
        fix = _FIXES.get(str(error.sqlstate))
        return kind(
            "PostgreSQL: " + engine_message("\n".join(filter(None, said))),
            fix=tr(fix) if fix else error.diag.message_hint,
        )

    @property
    def identity(self) -> str:
        server = self.connection.info
        return f"postgres {server.user}@{server.host}:{server.port}/{server.dbname}"

    def rows(self, sql: str, *parameters: object) -> list[tuple[Any, ...]]:
        with self.transaction():
            cursor = self.connection.execute(sql.encode(), parameters or None)
            return cursor.fetchall() if cursor.description is not None else []

    def stream(self, sql: str) -> Iterator[pa.RecordBatch]:
        # Through a file, so that the connection is free while the caller reads.
        with scratch_folder() as folder:
            with self.transaction():
                columns = self.describe(sql)
                longest_row = self._copy_out(sql, folder / "rows")
            yield from rows.read_csv(folder / "rows", columns, longest_row)

    def describe(self, sql: str) -> list[Column]:
        with self.transaction():
            empty = f"select * from {bracketed(sql)} as q limit 0"
            result = self.connection.execute(empty.encode()).pgresult
            assert result
            numbers = range(result.nfields)
            types = self.rows(
                "select format_type(id, size) from unnest(%s::oid[], %s::integer[]) "
                "with ordinality as t(id, size, place) order by place",
                [result.ftype(number) for number in numbers],
                [result.fmod(number) for number in numbers],
            )
            names = [(result.fname(number) or b"").decode() for number in numbers]
        return [rows.column_of(name, kind) for name, (kind,) in zip(names, types, strict=True)]

    def columns(self, relation: Relation) -> list[Column] | None:
        if self.kind(relation) is None:
            return None
        filled = self.rows(
            "select attname from pg_attribute where attrelid = to_regclass(%s) "
            "and (atthasdef or attidentity <> '')",
            self.render(relation),
        )
        found = self.describe(f"select * from {self.render(relation)}")
        return [replace(column, fills_itself=(column.name,) in filled) for column in found]

    def primary_key(self, relation: Relation) -> list[str]:
        found = self.rows(
            "select attname from pg_constraint "
            "cross join unnest(conkey) with ordinality k(n, place) "
            "join pg_attribute on attrelid = conrelid and attnum = n "
            "where contype = 'p' and conrelid = to_regclass(%s) order by place",
            self.render(relation),
        )
        return [name for (name,) in found]

    def kind(self, relation: Relation) -> str | None:
        # PostgreSQL would cut a long name, and find another table by it.
        self.check_lengths([relation.name, relation.schema or ""])
        found = self.rows(
            "select case relkind when 'v' then 'view' when 'm' then 'materialized view' "
            "when 'f' then 'foreign table' else 'table' end from pg_class "
            "where oid = to_regclass(%s) and relkind in ('r', 'p', 'v', 'm', 'f')",
            self.render(relation),
        )
        return found[0][0] if found else None

    def copy_table(self, source: Relation, target: Relation) -> None:
        old, new = self.render(source), self.render(target)
        self.execute(
            f"drop table if exists {new} cascade; "
            f"create table {new} (like {old} including indexes including constraints); "
            f"insert into {new} select * from {old}"
        )

    def qualified(self, relation: Relation) -> Relation:
        """Name the schema in which SQL would find a relation, or else make it."""
        if relation.schema:
            return relation
        ((schema,),) = self.rows(
            "select coalesce((select nspname from pg_class join pg_namespace n "
            "on n.oid = relnamespace where pg_class.oid = to_regclass(%s)), current_schema())",
            self.render(relation),
        )
        return replace(relation, schema=schema or "public")

    def check_lengths(self, names: Sequence[str]) -> None:
        for name in names:
            # No server encoding takes more than twice UTF-8's bytes.
            if len(name.encode()) > 31:
                ((kept,),) = self.rows("select %s::text::name::text", name)
                if kept != name:
                    raise UnstorableError(
                        tr(
                            "PostgreSQL keeps 63 bytes of a name, and would cut `{name}` to "
                            "`{kept}`.",
                            name=name,
                            kept=kept,
                        ),
                        fix=tr(
                            "Give it a shorter name: at most 63 letters or 21 Japanese characters."
                        ),
                    )

    def _render_schema(self, schema: str, database: str | None) -> str:
        self.check_lengths([schema])
        return self.quote(schema)

    def _copy_out(self, sql: str, path: Path) -> int:
        """Write a query's rows below a header line, and return the length of the longest."""
        statement = f"copy {bracketed(sql)} to stdout (format csv)".encode()
        longest = 0
        with (
            explain_storage_errors(tr("write the query's rows"), str(path)),
            self.explained(),
            path.open("wb") as file,
            self.connection.cursor().copy(statement) as copy,
        ):
            # Arrow would take a first value that starts with U+FEFF for a byte order mark.
            file.write(b"header\n")
            for row in copy:
                longest = max(longest, file.write(row))
        return longest
