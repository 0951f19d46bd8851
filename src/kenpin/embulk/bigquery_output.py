"""The bigquery output."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import pyarrow as pa
from pydantic import BeforeValidator, Field, model_validator

from kenpin.embulk.database_outputs import TEXT_TIMES, open_table_target
from kenpin.embulk.file_inputs import InlineFile, read_keyfile
from kenpin.embulk.java_formats import TimeFormat
from kenpin.embulk.outputs import Output, Request, Target
from kenpin.embulk.settings import Secret, Settings, check, one_of_two_error
from kenpin.embulk.table_columns import ColumnRule, TableColumns, arrow_type_for
from kenpin.embulk.zones import Zone
from kenpin.engines import Column, Layout, Relation, Warehouse, open_profile
from kenpin.errors import KenpinError
from kenpin.language import tr, translatable
from kenpin.load.destinations import Delivery, TableDestination
from kenpin.load.spec import column_key

_UPPER = BeforeValidator(lambda name: name.upper() if isinstance(name, str) else name)
_STANDARD_NAMES = {"INTEGER": "INT64", "FLOAT": "FLOAT64", "BOOLEAN": "BOOL"}
_NUMERICS = {"NUMERIC": pa.decimal128(38, 9)}
_TOKEN_URI = "https://oauth2.googleapis.com/token"

FieldType = Literal[
    "BOOLEAN", "BOOL", "INTEGER", "INT64", "FLOAT", "FLOAT64", "NUMERIC", "BIGNUMERIC", "STRING",
    "DATE", "TIME", "DATETIME", "TIMESTAMP", "JSON", "RECORD", "STRUCT",
]  # fmt: skip


class SchemaField(Settings):
    """An item of `column_options` or of a `schema_file`."""

    NO_EFFECT = ("description", "scale")

    name: str
    type: Annotated[FieldType | None, _UPPER] = None
    mode: Annotated[Literal["NULLABLE", "REQUIRED", "REPEATED"], _UPPER] = "NULLABLE"
    fields: list["SchemaField"] = Field(default=[])
    timestamp_format: TimeFormat | None = None
    timezone: Zone | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.type in ("RECORD", "STRUCT")) != bool(self.fields):
            raise ValueError(tr("`type: RECORD` and `fields` go together."))
        if self.mode != "NULLABLE" and self.type is None:
            raise ValueError(tr("`mode: {mode}` needs a `type`.", mode=self.mode))
        nested: list[SchemaField] = [self, *self.fields] if self.is_nested else []
        if any(
            each.timestamp_format or each.timezone or each.mode == "REQUIRED" for each in nested
        ):
            raise ValueError(
                tr(
                    "a RECORD or REPEATED column takes no `timestamp_format`, `timezone` or "
                    "REQUIRED."
                )
            )
        return self

    @property
    def is_nested(self) -> bool:
        return self.mode == "REPEATED" or bool(self.fields)

    def arrow_type(self) -> pa.DataType | None:
        item = _NUMERICS.get(self.type or "") or arrow_type_for(self.type or "", "bigquery")
        if self.fields:
            item = pa.struct(
                [(each.name, each.arrow_type() or pa.string()) for each in self.fields]
            )
        return pa.list_(item or pa.string()) if self.mode == "REPEATED" else item

    def sql_type(self) -> str:
        name = _STANDARD_NAMES.get(str(self.type), str(self.type))
        return f"{name} NOT NULL" if self.mode == "REQUIRED" else name


class _SchemaFile(Settings):
    fields: list[SchemaField]


class TimePartitioning(Settings):
    type: Annotated[Literal["HOUR", "DAY", "MONTH", "YEAR"], _UPPER]
    field: str | None = None
    expiration_ms: int | None = Field(default=None, gt=0)
    require_partition_filter: bool = False


class Range(Settings):
    start: int
    end: int
    interval: int = Field(gt=0)


class RangePartitioning(Settings):
    field: str
    range: Range


class Clustering(Settings):
    fields: list[str] = Field(min_length=1)


_STRICT = translatable(
    "Remove it. For bad input rows, `stop_on_invalid_record: false` keeps them aside."
)
_NO_PAYLOAD = translatable("Parse the records with the json parser, and remove it.")


class BigQueryOutput(Output):
    # Rows travel as Parquet, in one load job.
    NO_EFFECT = (
        "source_format", "compression", "field_delimiter", "encoding", "allow_quoted_newlines",
        "path_prefix", "sequence_format", "file_ext", "delete_from_local_when_job_end",
        "gcs_bucket", "auto_create_gcs_bucket", "temporary_table_expiration", "with_rehearsal",
        "rehearsal_counts", "is_skip_job_result_check", "abort_on_error", "retries",
        "job_status_max_polling_time", "job_status_polling_interval", "progress_log_interval",
        "open_timeout_sec", "timeout_sec", "send_timeout_sec", "read_timeout_sec",
        "application_name", "sdk_log_level",
    )  # fmt: skip
    UNSUPPORTED = {  # noqa: RUF012
        "max_bad_records": _STRICT,
        "ignore_unknown_values": translatable("Drop such columns with the remove_columns filter."),
        "payload_column": _NO_PAYLOAD,
        "payload_column_index": _NO_PAYLOAD,
        "schema_update_options": translatable("Remove it, and run with --accept-schema-change."),
        "skip_file_generation": translatable("Remove it."),
        "skip_load": translatable("Use `kenpin preview`."),
    }

    type: Literal["bigquery"]
    mode: Literal[
        "append", "append_direct", "replace", "replace_backup", "delete_in_advance", "merge"
    ] = "append"
    auth_method: Literal[
        "application_default", "compute_engine", "service_account", "json_key", "authorized_user"
    ] = "application_default"
    json_keyfile: InlineFile | str | None = None
    project: str | None = None
    destination_project: str | None = None
    dataset: str
    table: str
    location: str | None = None
    dataset_old: str | None = None
    table_old: str | None = None
    auto_create_dataset: bool = False
    auto_create_table: bool = True
    schema_file: str | None = None
    template_table: str | None = None
    column_options: list[SchemaField] = Field(default=[])
    default_timezone: Zone | None = None
    default_timestamp_format: TimeFormat = TEXT_TIMES
    time_partitioning: TimePartitioning | None = None
    range_partitioning: RangePartitioning | None = None
    clustering: Clustering | None = None
    description: str | None = None
    # kenpin's own, as is `mode: merge`.
    merge_keys: list[str] = Field(default=[])
    api_endpoint: str | None = None
    access_token: Secret | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        has_backup = bool(self.dataset_old or self.table_old)
        if (self.mode == "replace_backup") != has_backup:
            raise ValueError(tr("`mode: replace_backup` goes with `dataset_old` or `table_old`."))
        backup = (self.dataset_old or self.dataset, self.table_old or self.table)
        if has_backup and backup == (self.dataset, self.table):
            raise ValueError(tr("the backup must be another table."))
        if "$" in self.table + backup[1]:
            raise ValueError(
                tr(
                    "a partition decorator (table$20160929) is not supported. Partition by a "
                    "`time_partitioning.field`, and load with `mode: append` or `mode: merge`."
                )
            )
        if self.time_partitioning and self.range_partitioning:
            raise one_of_two_error("time_partitioning", "range_partitioning")
        needs_key = self.auth_method in ("service_account", "json_key", "authorized_user")
        if needs_key != (self.json_keyfile is not None):
            raise ValueError(tr("`json_keyfile` goes with service_account or authorized_user."))
        return self

    @contextmanager
    def open(self, request: Request) -> Iterator[Target]:
        now, base_dir = datetime.now().astimezone(), request.context.base_dir
        target = self.target(base_dir)
        with open_profile(target, base_dir) as warehouse:
            warehouse.progress = request.progress
            fields = self._fields(request)
            template = self._template(warehouse, target["project"])
            table = now.strftime(self.table)
            relation = Relation(table, self.dataset, target["project"], self.layout(fields))
            self._refuse_to_create(warehouse, relation)
            destination = _BackedUpTable(warehouse, relation)
            if self.mode == "replace_backup":
                name = now.strftime(self.table_old or self.table)
                destination.backup = Relation(
                    name, self.dataset_old or self.dataset, relation.database
                )
            rules = {
                each.name: ColumnRule(None, each.arrow_type(), each.timestamp_format, each.timezone)
                for each in fields
            }
            columns = TableColumns(
                request.context, rules, self.default_timezone, self.default_timestamp_format
            )
            opened = open_table_target(destination, request.mode or self.mode, columns, request)
            columns.existing = {
                column_key(c.name): c.arrow_type for c in template
            } | columns.existing
            opened.key = self.merge_keys
            yield opened

    def target(self, base_dir: Path) -> dict[str, Any]:
        key = read_keyfile(self.json_keyfile, base_dir) if self.json_keyfile else {}
        login: dict[str, Any] = {"method": "oauth"}
        if self.access_token:
            login = {"method": "oauth-secrets", "token": self.access_token}
        elif self.auth_method == "authorized_user":
            secrets = {
                name: key.get(name) for name in ("client_id", "client_secret", "refresh_token")
            }
            login = {"method": "oauth-secrets", "token_uri": _TOKEN_URI, **secrets}
        elif key:
            login = {"method": "service-account-json", "keyfile_json": key}
        project = self.project or key.get("project_id")
        if not project:
            raise KenpinError(tr("`out.project` is missing."))
        return login | {
            "type": "bigquery",
            "project": self.destination_project or project,
            "execution_project": project,
            "dataset": self.dataset,
            "location": self.location,
            "api_endpoint": self.api_endpoint,
        }

    def _fields(self, request: Request) -> list[SchemaField]:
        """Return the schema file's fields, with `column_options` over them."""
        listed: list[SchemaField] = []
        if self.schema_file:
            try:
                document = json.loads((request.context.base_dir / self.schema_file).read_bytes())
            except (OSError, ValueError) as error:
                raise KenpinError(
                    tr("could not read it: {error}", error=error), file=self.schema_file
                ) from None
            schema, without_effect = check(_SchemaFile, {"fields": document}, self.schema_file)
            listed = schema.fields
            request.context.note_without_effect(without_effect)
        fields = {each.name: each for each in listed}
        for options in self.column_options:
            given = {name: getattr(options, name) for name in options.model_fields_set}
            fields[options.name] = fields.get(options.name, options).model_copy(update=given)
        return list(fields.values())

    def _template(self, warehouse: Warehouse, project: str) -> list[Column]:
        if self.template_table is None:
            return []
        columns = warehouse.columns(Relation(self.template_table, self.dataset, project))
        if columns is None:
            problem = tr(
                "the `template_table` {dataset}.{template_table} does not exist.",
                dataset=self.dataset,
                template_table=self.template_table,
            )
            raise KenpinError(problem, fix=tr("Check its name."))
        return columns

    def layout(self, fields: list[SchemaField]) -> Layout:
        times, ranges = self.time_partitioning, self.range_partitioning
        return Layout(
            column_types={
                each.name: each.sql_type() for each in fields if each.type and not each.is_nested
            },
            partition_by=times.field if times else ranges.field if ranges else None,
            partition_unit=times.type if times else None,
            partition_range=(ranges.range.start, ranges.range.end, ranges.range.interval)
            if ranges
            else None,
            partition_expiration_ms=times.expiration_ms if times else None,
            require_partition_filter=bool(times and times.require_partition_filter),
            cluster_by=self.clustering.fields if self.clustering else (),
            description=self.description,
        )

    def _refuse_to_create(self, warehouse: Warehouse, relation: Relation) -> None:
        if warehouse.columns(relation) is not None:
            return
        if not self.auto_create_table:
            fix = tr("Make it, or set `auto_create_table: true`.")
            raise KenpinError(
                tr("the table {relation} does not exist.", relation=relation), fix=fix
            )
        if not self.auto_create_dataset and not warehouse.has_schema(
            self.dataset, relation.database
        ):
            fix = tr("Make it, or set `auto_create_dataset: true`.")
            raise KenpinError(
                tr("the dataset {dataset} does not exist.", dataset=self.dataset), fix=fix
            )


class _BackedUpTable(TableDestination):
    backup: Relation | None = None

    def publish(self, delivery: Delivery, staged: Relation | None) -> None:
        if self.backup and delivery.existing:
            self.warehouse.copy_table(self.relation, self.backup)
        super().publish(delivery, staged)
