"""The postgresql and mysql outputs."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal, Self

import pyarrow as pa
from pydantic import Field, model_validator

from kenpin.embulk.connections import Connection, MysqlConnection, PostgresConnection
from kenpin.embulk.java_formats import TimeFormat
from kenpin.embulk.outputs import MODES, Output, Request, Target
from kenpin.embulk.settings import Settings
from kenpin.embulk.table_columns import ColumnRule, TableColumns, arrow_type_for
from kenpin.embulk.zones import Zone
from kenpin.engines import Layout, Relation
from kenpin.errors import KenpinError
from kenpin.language import tr
from kenpin.load.destinations import TableDestination
from kenpin.load.spec import column_key

TEXT_TIMES = "%Y-%m-%d %H:%M:%S.%6N"

# A value_type that is absent here says only how JDBC binds a value.
_VALUE_TYPES = {
    **dict.fromkeys(("byte", "short", "int", "long"), pa.int64()),
    **dict.fromkeys(("double", "float"), pa.float64()),
    **dict.fromkeys(("string", "nstring"), pa.string()),
    "boolean": pa.bool_(),
    "date": pa.date32(),
    "time": pa.time64("us"),
    "json": pa.json_(),
    "null": pa.null(),
}


class OutputColumnOptions(Settings):
    type: str | None = None
    value_type: Literal[
        "coerce", "pass", "byte", "short", "int", "long", "double", "float", "boolean", "string",
        "nstring", "date", "time", "timestamp", "decimal", "json", "null",
    ] = "coerce"  # fmt: skip
    timestamp_format: TimeFormat | None = None
    timezone: Zone | None = None

    def rule(self, dialect: str) -> ColumnRule:
        column_type = arrow_type_for(self.type, dialect) if self.type else None
        value_type = _VALUE_TYPES.get(self.value_type)
        return ColumnRule(value_type, column_type, self.timestamp_format, self.timezone)


def open_table_target(
    destination: TableDestination, mode: str, columns: TableColumns, request: Request
) -> Target:
    """Fit the rows to the table's own types, unless the load is to make the table anew."""
    existing = destination.warehouse.columns(destination.relation) or []
    is_remade = MODES[mode] == "replace" and mode != "truncate_insert"
    if is_remade and request.accept_schema_change:
        existing = []
    elif is_remade:
        typed = set(map(column_key, destination.relation.layout.column_types))
        existing = [each for each in existing if column_key(each.name) in typed]
    columns.existing = {column_key(each.name): each.arrow_type for each in existing}
    return Target(destination, MODES[mode], [], columns.apply, keeps_other_columns=not is_remade)


class DatabaseOutput(Output, Connection):
    NO_EFFECT = (
        "driver_path",
        "batch_size",
        "retry_limit",
        "retry_wait",
        "max_retry_wait",
        "temp_schema",
        "temp_database",
        "transaction_isolation",
    )

    table: str
    mode: Literal["insert", "insert_direct", "truncate_insert", "replace", "merge", "merge_direct"]
    merge_keys: list[str] = Field(default=[])
    merge_rule: list[str] = Field(default=[])
    column_options: dict[str, OutputColumnOptions] = Field(default={})
    default_timezone: Zone | None = None
    create_table_constraint: str | None = None
    create_table_option: str | None = None
    before_load: str | None = None
    after_load: str | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.mode == "replace" and self.before_load:
            raise ValueError(tr("`before_load` does not go with `mode: replace`."))
        return self

    def delivery_settings(self) -> dict[str, Any]:
        # A rule may add to a row, so a loaded file must never be merged again.
        return ({"file_order": "arrival"} if self.merge_rule else {}) | super().delivery_settings()

    @contextmanager
    def open(self, request: Request) -> Iterator[Target]:
        mode = request.mode or self.mode
        is_merge = MODES[mode] == "merge"
        if not is_merge and (self.merge_keys or self.merge_rule):
            request.context.notes.append(
                tr("`merge_keys` and `merge_rule` have no effect in {mode}.", mode=mode)
            )
        options = self.column_options
        layout = Layout(
            column_types={name: each.type for name, each in options.items() if each.type},
            create_constraint=self.create_table_constraint,
            create_option=self.create_table_option,
            merge_rule=self.merge_rule if is_merge else (),
            keep_table=mode == "truncate_insert",
            before_sql=self.before_load,
            after_sql=self.after_load,
        )
        relation = Relation(self.table, self.table_schema(), layout=layout)
        with self.connect(request.context.base_dir) as warehouse:
            warehouse.progress = request.progress
            rules = {name: each.rule(warehouse.dialect) for name, each in options.items()}
            columns = TableColumns(request.context, rules, self.default_timezone, TEXT_TIMES)
            destination = TableDestination(warehouse, relation)
            target = open_table_target(destination, mode, columns, request)
            if is_merge:
                target.key = request.key or self.merge_keys or warehouse.primary_key(relation)
            if is_merge and not target.key:
                problem = tr("{relation} has no primary key to merge by.", relation=relation)
                raise KenpinError(problem, fix=tr("Set `merge_keys` under `out`."))
            yield target


class PostgresOutput(DatabaseOutput, PostgresConnection):
    pass


class MysqlOutput(DatabaseOutput, MysqlConnection):
    pass
