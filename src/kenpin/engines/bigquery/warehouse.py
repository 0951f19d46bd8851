"""Loading into BigQuery: a load job into a staging table, then one job that moves the rows."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from google.cloud import bigquery

from kenpin.engines import fitting, staging
from kenpin.engines.arrow import storage_of
from kenpin.engines.base import Relation
from kenpin.engines.bigquery import layout, receipts, safeguards, schema
from kenpin.engines.bigquery.jobs import explained, new_job_id, with_new_ids
from kenpin.engines.bigquery.session import SCRATCH_HOURS, BigQuerySession
from kenpin.engines.budget import outside_budget
from kenpin.engines.errors import ConnectionLostError
from kenpin.engines.publishing import Change, Publisher
from kenpin.engines.values import parquet_batches, write_stored
from kenpin.errors import DataError, KenpinError
from kenpin.language import tr
from kenpin.storage import scratch_folder

# Starts the one job that changes the table, under the id that it is given.
Move = Callable[[str], object]


class BigQueryWarehouse(BigQuerySession, Publisher):
    def stored_type(self, arrow_type: pa.DataType) -> pa.DataType:
        return schema.stored_type(arrow_type)

    def check_column_name(self, name: str) -> None:
        super().check_column_name(name)
        schema.check_name(name)

    @outside_budget()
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
            table = self._new_table(staged, wanted if is_ready else fields, relation, is_ready)
            safeguards.refuse_too_many_partitions(folder / "rows.parquet", table, relation)
            loaded = self.jobs.load(folder / "rows.parquet", table)
            sent = pq.read_metadata(parquet).num_rows
            safeguards.refuse_rows_dropped_on_arrival(self, staged, table, sent)
            if loaded != sent:
                problem = tr(
                    "BigQuery took {loaded:,} of {sent:,} rows for {relation}.",
                    loaded=loaded,
                    sent=sent,
                    relation=relation,
                )
                raise KenpinError(problem, fix=tr("Run it again."))
            safeguards.refuse_lost_values(self, folder / "rows.parquet", staged, table)
            if is_ready:
                safeguards.refuse_expired_rows(self, staged, relation, existing)
                return staged
        # A load job checks no conversion, so a query gives the rows their types.
        typed = staging.beside(staged, "typed")
        try:
            with staging.dropped_on_failure(self, typed):
                self._fill(typed, self._new_table(typed, wanted, relation), staged)
                safeguards.refuse_expired_rows(self, typed, relation, existing)
            return typed
        finally:
            self.drop(staged)

    def store_receipt(self, relation: Relation, receipt: str) -> None:
        table, receipt_id = self.table(relation), new_job_id()
        assert table
        # No job has this id, so the receipt holds from the moment that the label names it.
        receipts.announce(self, relation, receipt_id, receipt)
        self.amend(table, {"labels": {**table.labels, receipts.LABEL: receipt_id}})

    def _try_out(self, change: Change) -> None:
        existing, table = self.table(change.relation), self.table(change.staged)
        assert table
        if existing and change.mode == "replace":
            safeguards.refuse_unsafe_overwrite(self, change.relation, existing, table.schema)
        elif existing:
            fields, is_retyped = self._merged_fields(change, existing)
            if is_retyped:
                self._exact_values(change.relation, fields)

    def _commit(self, change: Change, receipt: str) -> None:
        staged, relation = change.staged, change.relation
        existing = self.table(relation)

        def announce_and_move(job_id: str) -> str:
            receipts.announce(self, relation, job_id, receipt)
            try:
                move(job_id)
            except ConnectionLostError as error:
                raise staging.unknown_outcome(relation, error.problem) from error
            return job_id

        try:
            if existing is None or change.mode == "replace":
                fields, move = self._swap(staged, relation, existing)
            else:
                fields, move = self._add(change, existing)
            job_id = with_new_ids(announce_and_move)
            try:
                self._finish(relation, existing, fields, job_id)
            except KenpinError as error:
                error.problem = tr(
                    "the rows are in {relation}, but not its settings. {problem}",
                    relation=relation,
                    problem=error.problem,
                )
                error.fix = tr("Before you repeat a plain append, look at the table.")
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
            raise KenpinError(
                tr("{source} cannot be copied, because it does not exist.", source=source)
            )
        self._prepare_dataset(target, table.location)
        # A copy job changes neither the partitions nor the clustering of a table that exists.
        old = self.table(target)
        if old and _build_of(old) != _build_of(table):
            self.drop(target)
        with_new_ids(partial(self.jobs.copy, table, self._like(table, target), "WRITE_TRUNCATE"))

    def _like(self, source: bigquery.Table, target: Relation) -> bigquery.Table:
        """Describe the table that a copy job will make: it has its source's KMS key."""
        table = bigquery.Table(self.reference(target))
        table.encryption_configuration = layout.key_of(source)
        return table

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
        self,
        staged: Relation,
        fields: list[bigquery.SchemaField],
        relation: Relation,
        is_final: bool = True,
    ) -> bigquery.Table:
        """Make a staging table. A copy job needs it partitioned and clustered like its target."""
        table = bigquery.Table(self.reference(staged), fields)
        table.expires = datetime.now(UTC) + timedelta(hours=SCRATCH_HOURS)
        existing = self.table(relation)
        if key := existing and layout.key_of(existing):
            table.encryption_configuration = key
        if is_final:
            layout.arrange(table, relation, existing)
        with explained():
            return self.client.create_table(table, exists_ok=True, retry=self.jobs.retry)

    def _fill(self, staged: Relation, table: bigquery.Table, source: Relation) -> None:
        """Put another table's rows in a staging table, converting each value exactly."""
        values = self._exact_values(source, table.schema)
        self.execute(
            f"insert into {self.render(staged)} ({', '.join(values)}) "
            f"select {', '.join(values.values())} from {self.scan(source)} as kenpin__rows"
        )
        safeguards.refuse_rows_dropped_on_arrival(self, staged, table, source)

    def _exact_values(
        self, source: Relation, fields: Sequence[bigquery.SchemaField]
    ) -> dict[str, str]:
        """Return SQL for each column in its field's type, or raise if a value would change."""
        types = {self.fold(each.name): each.sql_type for each in schema.columns_of(fields)}
        values, rows = {}, self.scan(source)
        for column in self.columns(source) or []:
            name, sql_type = self.quote(column.name), types[self.fold(column.name)]
            values[name], changed = schema.conversion(name, column.sql_type, sql_type)
            if changed:
                fitting.refuse_changed_values(self, rows, column, sql_type, changed)
        return values

    def _swap(
        self, staged: Relation, relation: Relation, existing: bigquery.Table | None
    ) -> tuple[list[bigquery.SchemaField], Move]:
        """Plan to make the staged rows the table's only ones."""
        table = self.table(staged)
        assert table
        if existing:
            safeguards.refuse_unsafe_overwrite(self, relation, existing, table.schema)
        # A new table may take its source's expiry.
        self.remove_expiry(table)
        how = "WRITE_TRUNCATE" if existing else "WRITE_EMPTY"
        return table.schema, partial(self.jobs.copy, table, self._like(table, relation), how)

    def _merged_fields(
        self, change: Change, existing: bigquery.Table
    ) -> tuple[list[bigquery.SchemaField], bool]:
        """Return the table's fields after an append or a merge, and whether one has a new type."""
        table = self.table(change.staged)
        assert table
        new = {self.fold(field.name): field for field in table.schema}
        for field in existing.schema:
            is_needed = field.mode == "REQUIRED" and not field.default_value_expression
            # A merge that only updates rows needs no value for it.
            if is_needed and self.fold(field.name) not in new and not change.key and table.num_rows:
                problem = tr(
                    "{relation} requires a value here, and the rows lack the column.",
                    relation=change.relation,
                )
                raise DataError(problem, column=field.name, fix=tr(safeguards.CHANGE_IT_YOURSELF))
        was = {self.fold(each.name): each.sql_type for each in schema.columns_of(existing.schema)}
        changing = {
            name: field
            for (name, field), column in zip(new.items(), change.columns, strict=True)
            if was.get(name) != column.sql_type
        }
        fields = list(({self.fold(f.name): f for f in existing.schema} | changing).values())
        is_retyped = bool(changing.keys() & was.keys())
        if is_retyped and existing.time_partitioning and not existing.time_partitioning.field:
            raise KenpinError(
                tr(
                    "a new type for {relation} would move all its rows into today's partition.",
                    relation=change.relation,
                ),
                fix=tr(safeguards.CHANGE_IT_YOURSELF),
            )
        if is_retyped:
            safeguards.refuse_unsafe_overwrite(self, change.relation, existing, fields)
        return fields, is_retyped

    def _add(
        self, change: Change, existing: bigquery.Table
    ) -> tuple[list[bigquery.SchemaField], Move]:
        """Plan to append or merge."""
        relation, table = change.relation, self.table(change.staged)
        assert table
        is_plain = not change.key and not change.removed
        if is_plain and schema.shape_of(existing.schema) == schema.shape_of(table.schema):
            return existing.schema, partial(self.jobs.copy, table, existing, "WRITE_APPEND")
        fields, is_retyped = self._merged_fields(change, existing)
        if is_retyped:
            # BigQuery changes few types in place, so the whole table is built beside it.
            rebuilt = staging.beside(change.staged)
            self._fill(rebuilt, self._new_table(rebuilt, fields, relation), relation)
            self.execute(self._changing(rebuilt, change))
            return self._swap(rebuilt, relation, existing)
        for column in schema.columns_of(fields[len(existing.schema) :]):
            self.execute(
                f"alter table {self.render(relation)} "
                f"add column if not exists {self.quote(column.name)} {column.sql_type}"
            )
        return fields, partial(self.run, self._changing(relation, change))

    def _changing(self, into: Relation, change: Change) -> str:
        """Return the SQL of the one job that changes a table's rows."""
        adding = self._adding(into, change.staged, change.key)
        if not change.removed:
            return adding
        removing = fitting.delete_statement(self, into, change.removed)
        if (table := self.table(into)) and (every := self.every_partition(table, "kenpin__old")):
            removing += f" and {every}"
        return f"begin transaction; {removing}; {adding}; commit transaction;"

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
            + f"when not matched then insert ({', '.join(names)}) "  # not a message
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
            tr("kenpin cannot load into one partition, as `{name}` asks.", name=relation.name),
            fix=tr("Name the whole table, and append to it or merge into it."),
        )
    staging.refuse_options(relation, "BigQuery", staging.SQL_OPTIONS)
