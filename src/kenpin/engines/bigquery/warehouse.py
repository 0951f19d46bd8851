"""Loading into BigQuery: a load job into a staging table, then one job that moves the rows."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from google.api_core.exceptions import Forbidden
from google.cloud import bigquery

from kenpin.engines import fitting, staging
from kenpin.engines.arrow import storage_of
from kenpin.engines.base import ConnectionLostError, Mode, QueryError, Relation
from kenpin.engines.bigquery import layout, receipts, schema
from kenpin.engines.bigquery.jobs import explained, with_new_ids
from kenpin.engines.bigquery.session import SCRATCH_HOURS, BigQuerySession
from kenpin.engines.values import parquet_batches, write_stored
from kenpin.errors import DataError, KenpinError
from kenpin.storage import scratch_folder

# Starts the one job that changes the table, under the id that it is given.
Move = Callable[[str], object]
_CHANGE_IT_YOURSELF = "Nothing was written. Change the table's columns yourself, then run it again."


class BigQueryWarehouse(BigQuerySession):
    def stored_type(self, arrow_type: pa.DataType) -> pa.DataType:
        return schema.stored_type(arrow_type)

    def check_column_name(self, name: str) -> None:
        super().check_column_name(name)
        schema.check_name(name)

    def stage(self, parquet: Path, relation: Relation) -> Relation:
        _refuse_other_engines_options(relation)
        existing = self.table(relation)
        if existing and existing.table_type != "TABLE":
            raise staging.not_a_table(relation)
        stored = _with_room_for_numbers(self.stored_schema(pq.read_schema(parquet)), parquet)
        self._prepare_dataset(relation)
        staged = staging.begin(self, relation, self.table_names(relation))
        fields = [schema.field_for(field.name, field.type) for field in stored]
        wanted = self._wanted_fields(relation, fields, existing)
        is_ready = [c.sql_type for c in schema.columns_of(fields)] == [
            c.sql_type for c in schema.columns_of(wanted)
        ]
        with scratch_folder() as folder, staging.dropped_on_failure(self, staged):
            write_stored(parquet, folder / "rows.parquet", stored, "BigQuery", schema.unfit)
            table = self._new_table(
                staged, wanted if is_ready else fields, relation if is_ready else None
            )
            loaded = self.jobs.load(folder / "rows.parquet", table)
            sent = pq.read_metadata(parquet).num_rows
            self._refuse_expired_rows(staged, table, lambda: sent)
            if loaded != sent:
                problem = f"BigQuery took {loaded:,} of {sent:,} rows for {relation}."
                raise KenpinError(problem, fix="Run it again.")
        if is_ready:
            return staged
        # A load job checks no conversion, so a query gives the rows their types.
        typed = staging.beside(staged, "typed")
        try:
            with staging.dropped_on_failure(self, typed):
                self._fill(typed, self._new_table(typed, wanted, relation), staged)
            return typed
        finally:
            self.drop(staged)

    def publish(
        self, staged: Relation, relation: Relation, mode: Mode, key: Sequence[str], receipt: str
    ) -> None:
        staging.staged_columns(self, staged, relation)
        existing = self.table(relation)

        def announce_and_move(job_id: str) -> str:
            receipts.announce(self, relation, job_id, receipt)
            try:
                move(job_id)
            except ConnectionLostError as error:
                raise staging.unknown_outcome(relation, error.problem) from error
            return job_id

        try:
            if existing is None or mode == "replace":
                fields, move = self._swap(staged, relation, existing)
            else:
                fields, move = self._add(staged, relation, existing, key if mode == "merge" else ())
            job_id = with_new_ids(announce_and_move)
            try:
                self._finish(relation, existing, fields, job_id)
            except KenpinError as error:
                error.problem = f"the rows are in {relation}, but not its settings. {error.problem}"
                error.fix = "Before you repeat a plain append, look at the table."
                raise
        finally:
            # What is left expires, and the next load clears it.
            with suppress(KenpinError):
                self.drop(staged)
                self.drop(staging.beside(staged))

    def receipt(self, relation: Relation) -> str | None:
        entry = receipts.current(self, relation)
        return entry.receipt if entry else None

    def drop(self, relation: Relation) -> None:
        is_own = relation.name.startswith(staging.OWN_PREFIX)
        if not is_own and (table := self.table(relation)) and table.table_type == "VIEW":
            self.execute(f"drop view if exists {self.render(relation)}")
            return
        for each in [relation] if is_own else [relation, receipts.home_of(relation)]:
            with explained():
                self.client.delete_table(self.reference(each), self.jobs.retry, not_found_ok=True)

    def copy_table(self, source: Relation, target: Relation) -> None:
        table = self.table(source)
        if table is None:
            raise KenpinError(f"{source} cannot be copied, because it does not exist.")
        self._prepare_dataset(target, table.location)
        # A copy job changes neither the partitions nor the clustering of a table that exists.
        old = self.table(target)
        if old and _build_of(old) != _build_of(table):
            self.drop(target)
        with_new_ids(partial(self.jobs.copy, table, self.reference(target), "WRITE_TRUNCATE"))

    def _prepare_dataset(self, relation: Relation, location: str | None = None) -> None:
        table = self.reference(relation)
        if not self.has_schema(table.dataset_id, table.project):
            dataset = bigquery.Dataset(bigquery.DatasetReference(table.project, table.dataset_id))
            if location:
                dataset.location = location
            self.create_dataset(dataset)

    def _wanted_fields(
        self,
        relation: Relation,
        fields: list[bigquery.SchemaField],
        existing: bigquery.Table | None,
    ) -> list[bigquery.SchemaField]:
        """Give each column the layout's type, and whatever the table's column has besides."""
        declared = fitting.declared_types(relation, [field.name for field in fields])
        old = {self.fold(field.name): field for field in (existing.schema if existing else [])}
        wanted = []
        for field in fields:
            kept = old.get(self.fold(field.name))
            if field.name in declared:
                is_required = "NOT NULL" in relation.layout.column_types[field.name].upper()
                field = schema.declared_field(field, declared[field.name], is_required)
                fits = kept and schema.shape_of([kept]) == schema.shape_of([field])
            else:
                fits = kept and schema.can_stand_for(kept, field)
            if kept:
                field = kept if fits else schema.with_description_of(kept, field)
            wanted.append(field)
        return wanted

    def _new_table(
        self, staged: Relation, fields: list[bigquery.SchemaField], like: Relation | None
    ) -> bigquery.Table:
        """Make a staging table. A copy job needs it partitioned and clustered like its target."""
        table = bigquery.Table(self.reference(staged), fields)
        table.expires = datetime.now(UTC) + timedelta(hours=SCRATCH_HOURS)
        if like:
            layout.arrange(table, like, self.table(like))
        with explained():
            return self.client.create_table(table, exists_ok=True, retry=self.jobs.retry)

    def _fill(self, staged: Relation, table: bigquery.Table, source: Relation) -> None:
        """Put another table's rows in a staging table, converting each value exactly."""
        rows, columns = self.scan(source), self.columns(source) or []
        types = {self.fold(each.name): each.sql_type for each in schema.columns_of(table.schema)}
        values = []
        for column in columns:
            name, sql_type = self.quote(column.name), types[self.fold(column.name)]
            value, changed = schema.conversion(name, column.sql_type, sql_type)
            if changed:
                fitting.refuse_changed_values(self, rows, column, sql_type, changed)
            values.append(value)
        names = ", ".join(self.quote(column.name) for column in columns)
        self.execute(
            f"insert into {self.render(staged)} ({names}) "
            f"select {', '.join(values)} from {rows} as kenpin__rows"
        )
        self._refuse_expired_rows(staged, table, lambda: self.count(source))

    def _refuse_expired_rows(
        self, staged: Relation, table: bigquery.Table, count_sent: Callable[[], int]
    ) -> None:
        """A dataset can give new tables' partitions an age, past which rows vanish as they land."""
        age = table.time_partitioning and table.time_partitioning.expiration_ms
        if age and (lost := count_sent() - self.count(staged)):
            raise DataError(
                f"partitions in {table.dataset_id} expire after {age / 86_400_000:g} days, so "
                f"BigQuery would drop {lost:,} of the rows at once.",
                fix="Nothing was written. Remove the dataset's default partition expiration, "
                "or leave out the older rows.",
            )

    def _swap(
        self, staged: Relation, relation: Relation, existing: bigquery.Table | None
    ) -> tuple[list[bigquery.SchemaField], Move]:
        """Plan to make the staged rows the table's only ones."""
        table = self.table(staged)
        assert table
        is_reshaped = existing and schema.shape_of(existing.schema) != schema.shape_of(table.schema)
        if existing:
            self._refuse_if_rows_are_guarded(relation, existing)
        if existing and is_reshaped and schema.has_policies(existing.schema):
            raise KenpinError(
                f"new columns or types for {relation} would cost it its policy tags.",
                fix=_CHANGE_IT_YOURSELF,
            )
        # A new table may take its source's expiry.
        self.remove_expiry(table)

        def move(job_id: str) -> None:
            # BigQuery's copy job brings the new columns with it; an emulator's cannot.
            if is_reshaped and self.endpoint.startswith("http://"):
                self.execute(f"drop table if exists {self.render(relation)}")
            how = "WRITE_TRUNCATE" if existing else "WRITE_EMPTY"
            self.jobs.copy(table, self.reference(relation), how, job_id)

        return table.schema, move

    def _refuse_if_rows_are_guarded(self, relation: Relation, table: bigquery.Table) -> None:
        """Overwriting a table ends its row access policies, and so shows every row to all."""
        path = f"{table.path}/rowAccessPolicies"
        try:
            with explained():
                found = self.client._call_api(self.jobs.retry, method="GET", path=path)
        except QueryError as error:
            if not isinstance(error.__cause__, Forbidden):
                raise
            self.progress.log(
                f"Not checked: whether {relation} has row access policies, which this load would "
                "end. That takes the right bigquery.rowAccessPolicies.list."
            )
            return
        if found.get("rowAccessPolicies"):
            raise KenpinError(
                f"overwriting {relation} would end its row access policies.",
                fix="Nothing was written. Append or merge with the table's own types, "
                "or load another table and fill this one from there.",
            )

    def _add(
        self, staged: Relation, relation: Relation, existing: bigquery.Table, key: Sequence[str]
    ) -> tuple[list[bigquery.SchemaField], Move]:
        """Plan to append or merge."""
        table = self.table(staged)
        assert table
        if not key and schema.shape_of(existing.schema) == schema.shape_of(table.schema):
            return existing.schema, partial(
                self.jobs.copy, table, existing.reference, "WRITE_APPEND"
            )
        old, new = schema.columns_of(existing.schema), schema.columns_of(table.schema)
        merged = {self.fold(field.name): field for field in existing.schema}
        was = {self.fold(column.name): column.sql_type for column in old}
        changing = {
            self.fold(column.name): field
            for column, field in zip(new, table.schema, strict=True)
            if was.get(self.fold(column.name)) != column.sql_type
        }
        fields = list((merged | changing).values())
        if changing.keys() & was.keys():
            if existing.time_partitioning and not existing.time_partitioning.field:
                raise KenpinError(
                    f"a new type for {relation} would move all its rows into today's partition.",
                    fix=_CHANGE_IT_YOURSELF,
                )
            # BigQuery changes few types in place, so the whole table is built beside it.
            rebuilt = staging.beside(staged)
            self._fill(rebuilt, self._new_table(rebuilt, fields, relation), relation)
            self.execute(self._adding(rebuilt, staged, key))
            return self._swap(rebuilt, relation, existing)
        for column in new:
            if self.fold(column.name) in changing:
                self.execute(
                    f"alter table {self.render(relation)} "
                    f"add column if not exists {self.quote(column.name)} {column.sql_type}"
                )
        sql = self._adding(relation, staged, key)
        return fields, partial(self.jobs.query, sql, self.progress.log)

    def _adding(self, into: Relation, staged: Relation, key: Sequence[str]) -> str:
        """Return the one statement that appends or merges the staged rows."""
        table, rows, columns = self.render(into), self.render(staged), self.columns(staged) or []
        if not key:
            return fitting.insert_statements(self, table, rows, columns, ())[0]
        names, keys = [self.quote(c.name) for c in columns], [self.quote(name) for name in key]
        # BigQuery takes a name for a table's before a column's, so no column may have these.
        old, new = "kenpin__old", "kenpin__new"
        conditions = [f"{old}.{name} = {new}.{name}" for name in keys]
        if (target := self.table(into)) and (partitions := self.every_partition(target, old)):
            conditions.append(partitions)
        values = ", ".join(f"{name} = {new}.{name}" for name in names if name not in keys)
        return (
            f"merge into {table} as {old} using {rows} as {new} on {' and '.join(conditions)} "
            + (f"when matched then update set {values} " if values else "")
            + f"when not matched then insert ({', '.join(names)}) "
            f"values ({', '.join(f'{new}.{name}' for name in names)})"
        )

    def _finish(
        self,
        relation: Relation,
        before: bigquery.Table | None,
        fields: Sequence[bigquery.SchemaField],
        job_id: str,
    ) -> None:
        """Label the table with its receipt, and set what no job sets."""
        table = self.table(relation)
        assert table
        settings = layout.missing_settings(table, before, relation.layout)
        settings["labels"] = {**(before.labels if before else {}), receipts.LABEL: job_id}
        if (amended := schema.as_amendment(table.schema, fields)) != table.schema:
            settings["schema"] = amended
        self.amend(table, settings)


def _build_of(table: bigquery.Table) -> tuple[object, ...]:
    shape = schema.shape_of(table.schema)
    return table.table_type, shape, layout.partitioning(table), table.clustering_fields


def _with_room_for_numbers(stored: pa.Schema, parquet: Path) -> pa.Schema:
    """NUMERIC has 29 digits before the point; a column that needs more becomes BIGNUMERIC."""
    with pq.ParquetFile(parquet) as file:
        for number, (field, found) in enumerate(zip(stored, file.schema_arrow, strict=True)):
            if field.type != schema.NUMERIC or not pa.types.is_decimal(found.type):
                continue
            try:
                if found.type.precision - found.type.scale > 29:
                    for batch in parquet_batches(file, [field.name]):
                        storage_of(batch[0]).cast(schema.NUMERIC)
            except pa.ArrowInvalid:
                stored = stored.set(number, field.with_type(schema.BIGNUMERIC))
    return stored


def _refuse_other_engines_options(relation: Relation) -> None:
    if "$" in relation.name:
        raise KenpinError(
            f"kenpin cannot load into one partition, as `{relation.name}` asks.",
            fix="Name the whole table, and append to it or merge into it.",
        )
    staging.refuse_options(relation, "BigQuery", staging.SQL_OPTIONS)
