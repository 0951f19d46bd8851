"""Reading from BigQuery."""

from collections.abc import Iterator, Mapping
from datetime import timedelta
from typing import Any

import pyarrow as pa
from google.api_core.exceptions import NotFound
from google.cloud import bigquery

from kenpin.engines.arrow import empty_batch, storage_of
from kenpin.engines.base import Column, Relation, Warehouse
from kenpin.engines.bigquery import partitions, schema
from kenpin.engines.bigquery.jobs import LABELS, Jobs, JobSettings, explained
from kenpin.engines.bigquery.layout import needs_filter
from kenpin.engines.errors import QueryError
from kenpin.engines.metadata import Partitioning, TableMetadata
from kenpin.errors import KenpinError
from kenpin.language import tr

SCRATCH_HOURS = 24
_STORED = ("TABLE", "SNAPSHOT")
_ESCAPES = str.maketrans({"\\": "\\\\", "'": "\\'", "\n": "\\n", "\r": "\\r", "\0": "\\x00"})
_LOWEST = {
    "DATE": "date '0001-01-01'",
    "DATETIME": "datetime '0001-01-01 00:00:00'",
    "TIMESTAMP": "timestamp '0001-01-01 00:00:00+00'",
    "INT64": "-9223372036854775808",
}


class BigQuerySession(Warehouse):
    """Loading is in `BigQueryWarehouse`."""

    dialect = "bigquery"

    def __init__(
        self, client: bigquery.Client, settings: JobSettings, project: str, dataset: str | None
    ) -> None:
        self.client, self.project, self.dataset = client, project, dataset
        self.jobs = Jobs(client, settings)
        self.endpoint = str(client._connection.API_BASE_URL)

    @property
    def identity(self) -> str:
        return f"bigquery {self.endpoint} {self.project} {self.client.location}"

    def quote(self, identifier: str) -> str:
        return schema.quote(identifier)

    def literal(self, text: str) -> str:
        return f"'{text.translate(_ESCAPES)}'"

    def render(self, relation: Relation) -> str:
        table = self.reference(relation)
        return super().render(Relation(table.table_id, table.dataset_id, table.project))

    def execute(self, sql: str) -> None:
        self.run(sql)

    def stream(self, sql: str) -> Iterator[pa.RecordBatch]:
        return batches_of(self.run(sql))

    def run(self, sql: str, job_id: str | None = None) -> Any:
        return self.jobs.query(sql, self.progress.log, self.budget, job_id)

    def estimate(self, sql: str) -> int:
        return self.jobs.dry_run(sql).total_bytes_processed or 0

    def metadata(self, relation: Relation) -> TableMetadata | None:
        # A wildcard stands for many tables, and the API answers for one of them.
        if "*" in relation.name or not (table := self.table(relation)):
            return None
        # Rows stream in, expire, or change in an external file, and leave the figures as they are.
        expires = table.time_partitioning and table.time_partitioning.expiration_ms
        is_exact = table.table_type in _STORED and not table.streaming_buffer and not expires
        return TableMetadata(
            rows=table.num_rows if is_exact else None,
            size_bytes=table.num_bytes if table.table_type in _STORED else None,
            changed_at=table.modified if is_exact else None,
            view_sql=None if table.view_use_legacy_sql else table.view_query,
        )

    def partitioning(self, relation: Relation) -> Partitioning | None:
        table = None if "*" in relation.name else self.table(relation)
        if not (table and table.table_type in _STORED and partitions.column_of(table)):
            return None
        dataset = f"{self.quote(table.project)}.{self.quote(table.dataset_id)}"
        listed = self.query(
            "select partition_id, total_rows, last_modified_time "
            f"from {dataset}.INFORMATION_SCHEMA.PARTITIONS "
            f"where table_name = {self.literal(table.table_id)} order by partition_id"
        )
        return partitions.described(table, listed.to_pylist())

    def describe(self, sql: str) -> list[Column]:
        return schema.columns_of(self.jobs.dry_run(sql).schema or [])

    def columns(self, relation: Relation) -> list[Column] | None:
        table = self.table(relation)
        return None if table is None else schema.columns_of(table.schema)

    def scan(self, relation: Relation) -> str:
        table = self.table(relation)
        condition = table and self.every_partition(table, "t")
        if not condition:
            return self.render(relation)
        return f"(select * from {self.render(relation)} as t where {condition})"

    def every_partition(self, table: bigquery.Table, alias: str) -> str | None:
        """Return a filter that every row passes, if the table requires a filter."""
        column = partitions.column_of(table)
        if not column or not needs_filter(table):
            return None
        name, kind = self.quote(column[0]), column[1]
        return f"({alias}.{name} is null or {alias}.{name} >= {_LOWEST[kind]})"

    def schemas(self, prefix: str = "") -> list[str]:
        with explained():
            found = self.client.list_datasets(self.project, include_all=True, retry=self.jobs.retry)
            return sorted(each.dataset_id for each in found if each.dataset_id.startswith(prefix))

    def table_names(self, relation: Relation) -> list[str]:
        """Return the tables of a relation's dataset."""
        table = self.reference(relation)
        dataset = bigquery.DatasetReference(table.project, table.dataset_id)
        with explained():
            # A page has 50 unless told otherwise, and datasets of daily tables have thousands.
            found = self.client.list_tables(dataset, retry=self.jobs.retry, page_size=1000)
            return [each.table_id for each in found]

    def has_schema(self, schema: str, database: str | None = None) -> bool:
        return self._dataset(schema, database) is not None

    def make_scratch_schema(self, schema: str, database: str | None = None) -> None:
        dataset = bigquery.Dataset(bigquery.DatasetReference(database or self.project, schema))
        dataset.default_table_expiration_ms = SCRATCH_HOURS * 3_600_000
        dataset.labels = LABELS
        self.create_dataset(dataset)

    def create_dataset(self, dataset: bigquery.Dataset) -> None:
        """By default it goes where the profile's own is, since no query reads two locations."""
        if not dataset.location and self.dataset:
            home = self._dataset(self.dataset, dataset.project)
            if home:
                dataset.location = home.location
        with explained():
            self.client.create_dataset(dataset, exists_ok=True, retry=self.jobs.retry)

    def drop_schema(self, schema: str, database: str | None = None) -> None:
        dataset = bigquery.DatasetReference(database or self.project, schema)
        with explained():
            self.client.delete_dataset(dataset, True, self.jobs.retry, not_found_ok=True)

    def amend(self, table: bigquery.Table, settings: Mapping[str, object]) -> None:
        """Change some of a table's settings."""
        # A new object has no etag, which another job's change would make stale.
        patch = bigquery.Table(table.reference)
        for name, value in settings.items():
            setattr(patch, name, value)
        with explained():
            self.client.update_table(patch, list(settings), retry=self.jobs.retry)

    def remove_expiry(self, table: bigquery.Table) -> None:
        if not table.expires:
            return
        try:
            self.amend(table, {"expires": None})
        except QueryError as error:
            # A project without billing allows no longer a life than its datasets' default.
            home = self._dataset(table.dataset_id, table.project)
            lifetime = home and home.default_table_expiration_ms
            if not lifetime or "billing" not in error.problem.lower():
                raise
            self.amend(table, {"expires": table.created + timedelta(milliseconds=lifetime)})

    def close(self) -> None:
        self.client.close()  # type: ignore[no-untyped-call]

    def reference(self, relation: Relation) -> bigquery.TableReference:
        dataset = relation.schema or self.dataset
        if not dataset:
            raise KenpinError(
                tr("`{relation}` names no dataset.", relation=relation),
                fix=tr("Write DATASET.NAME."),
            )
        home = bigquery.DatasetReference(relation.database or self.project, dataset)
        return bigquery.TableReference(home, relation.name)

    def _dataset(self, schema: str, database: str | None) -> bigquery.Dataset | None:
        dataset = bigquery.DatasetReference(database or self.project, schema)
        with explained():
            try:
                return self.client.get_dataset(dataset, self.jobs.retry)
            except NotFound:
                return None

    def table(self, relation: Relation) -> bigquery.Table | None:
        with explained():
            try:
                return self.client.get_table(self.reference(relation), self.jobs.retry)
            except NotFound:
                return None


def batches_of(rows: Any) -> Iterator[pa.RecordBatch]:
    """Yield each page of a result."""

    def wanted() -> pa.Schema:
        return pa.schema([(each.name, each.arrow_type) for each in schema.columns_of(rows.schema)])

    is_empty = True
    with explained():
        for page in rows.to_arrow_iterable():
            if page.num_rows:
                is_empty, target = False, wanted()
                pairs = zip(page.columns, target.types, strict=True)
                arrays = [storage_of(array).cast(arrow_type) for array, arrow_type in pairs]
                yield pa.RecordBatch.from_arrays(arrays, schema=target)
    if is_empty:
        yield empty_batch(wanted())
