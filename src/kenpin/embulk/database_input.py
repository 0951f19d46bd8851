"""The postgresql and mysql inputs."""

import re
from typing import Literal, Self

from pydantic import Field, model_validator

from kenpin.embulk.connections import Connection, MysqlConnection, PostgresConnection
from kenpin.embulk.java_formats import TimeFormat
from kenpin.embulk.parsers import TypeName
from kenpin.embulk.settings import Settings, one_of_two_error
from kenpin.embulk.zones import Zone
from kenpin.engines import Column
from kenpin.language import tr
from kenpin.load.types import ColumnType

Record = list[int | str]
JdbcType = Literal[
    "BOOLEAN", "BIT", "TINYINT", "SMALLINT", "INTEGER", "BIGINT", "REAL", "FLOAT", "DOUBLE",
    "NUMERIC", "DECIMAL", "CHAR", "VARCHAR", "LONGVARCHAR", "DATE", "TIME", "TIMESTAMP",
]  # fmt: skip

# The first word of an engine's type, where JDBC has another name for it.
_JDBC_TYPES = {
    "BOOLEAN": ("BOOLEAN", "BIT"),
    "INT": ("INTEGER",),
    "MEDIUMINT": ("INTEGER",),
    "FLOAT": ("FLOAT", "REAL"),
    "NUMERIC": ("NUMERIC", "DECIMAL"),
    "DECIMAL": ("DECIMAL", "NUMERIC"),
    "CHARACTER": ("CHAR", "VARCHAR"),
    "TEXT": ("VARCHAR", "LONGVARCHAR"),
    "DATETIME": ("TIMESTAMP",),
}
# These say only how JDBC fetches a value, and kenpin fetches each one exactly.
_FETCHED_AS = {"float": "double"} | dict.fromkeys(
    ("coalesce", "decimal", "date", "time", "timestamp", "array")
)


class InputColumnOptions(Settings):
    type: TypeName | None = None
    value_type: Literal[
        "coalesce", "long", "double", "float", "decimal", "boolean", "string", "json", "date",
        "time", "timestamp", "array",
    ] = "coalesce"  # fmt: skip
    timestamp_format: TimeFormat | None = None
    timezone: Zone | None = None

    def wanted_type(self) -> ColumnType | None:
        name = self.type or _FETCHED_AS.get(self.value_type, self.value_type)
        return ColumnType.parse(name) if name else None


class DatabaseInput(Connection):
    NO_EFFECT = (
        "driver_path",
        "fetch_rows",
        "connect_timeout",
        "socket_timeout",
        "application_name",
        "use_legacy_datetime_code",
    )

    table: str | None = None
    select: str | None = None
    where: str | None = None
    order_by: str | None = None
    query: str | None = None
    incremental: bool = False
    incremental_columns: list[str] = Field(default=[])
    last_record: Record | None = None
    use_raw_query_with_incremental: bool = False
    default_timezone: Zone = "UTC"
    column_options: dict[str, InputColumnOptions] = Field(default={})
    default_column_options: dict[JdbcType, InputColumnOptions] = Field(default={})
    before_setup: str | None = None
    before_select: str | None = None
    after_select: str | None = None
    # kenpin's own
    allow_late_rows: bool = False

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.table is None) == (self.query is None):
            raise one_of_two_error("table", "query")
        if self.query and (self.select or self.where or self.order_by):
            raise ValueError(tr("`select`, `where` and `order_by` go with `table`, not `query`."))
        if self.incremental and self.order_by:
            raise ValueError(
                tr("an incremental load is ordered by its columns. Remove `order_by`.")
            )
        if not self.incremental and (self.incremental_columns or self.last_record):
            raise ValueError(
                tr("`incremental_columns` and `last_record` need `incremental: true`.")
            )
        if self.incremental and self.query and not self.incremental_columns:
            raise ValueError(tr("an incremental `query` needs `incremental_columns`."))
        if self.use_raw_query_with_incremental and not (self.query and self.last_record):
            raise ValueError(
                tr("`use_raw_query_with_incremental` needs `query` and `last_record`.")
            )
        return self

    def options_for(self, column: Column) -> InputColumnOptions | None:
        word = re.split(r"\W", column.sql_type.upper())[0]
        names = _JDBC_TYPES.get(word, (word,))
        defaults = (each for name, each in self.default_column_options.items() if name in names)
        return self.column_options.get(column.name) or next(defaults, None)

    def describe(self) -> str:
        # It is hashed into the receipt and loaded as `_kenpin_file`, so it has one language.
        query = f"a query of {self.database}"  # not a message
        return f"{self.database}.{self.table}" if self.table else query


class PostgresInput(DatabaseInput, PostgresConnection):
    statement_timeout_millis: int | None = Field(default=None, ge=0)


class MysqlInput(DatabaseInput, MysqlConnection):
    pass
