"""Loading into DuckDB: a staging table, then one transaction."""

import glob
from pathlib import Path

import pyarrow as pa

from kenpin.engines import fitting, staging
from kenpin.engines.arrow import parts_of, unstorable
from kenpin.engines.base import Column, Relation
from kenpin.engines.duckdb.receipts import TABLE_ID, Receipts
from kenpin.engines.duckdb.session import ASCII_LOWER, DuckDBSession
from kenpin.engines.publishing import Change, Publisher
from kenpin.storage import scratch_folder


class DuckDBWarehouse(DuckDBSession, Publisher):
    def stored_type(self, arrow_type: pa.DataType) -> pa.DataType:
        # Imported here and in `stage`, since a diff of two files starts sooner without it.
        import pyarrow.parquet as pq

        spelling = str(arrow_type)
        if spelling not in self._stored_types:
            if not _is_read_exactly(arrow_type):
                raise unstorable("DuckDB", arrow_type)
            # Versions differ, so ask this one.
            with scratch_folder() as folder:
                pq.write_table(pa.table({"c": pa.nulls(0, arrow_type)}), folder / "probe")
                (column,) = self.describe(f"select * from {self._read(folder / 'probe')}")
            if _nanosecond_parts(column.arrow_type) != _nanosecond_parts(arrow_type):
                raise unstorable("DuckDB", arrow_type)
            self._stored_types[spelling] = column.arrow_type
        return self._stored_types[spelling]

    def stage(self, parquet: Path, relation: Relation) -> Relation:
        import pyarrow.parquet as pq

        names = self.stored_schema(pq.read_schema(parquet)).names
        rows = self._read(parquet)
        declared = fitting.declared_types(relation, names)
        columns = self.describe(f"select * from {rows}")
        for column in columns:
            if column.name in declared:
                fitting.refuse_changed_values(self, rows, column, declared[column.name])
        rows = fitting.cast_rows(self, rows, columns, declared)
        entry = self.entry(relation)
        if entry and entry[0] == "view":
            raise staging.not_a_table(relation)
        full = self.qualified(relation)
        home = self._render_schema(str(full.schema), full.database)
        self.execute(f"create schema if not exists {home}")
        tables = self.rows(
            f"select table_name from duckdb_tables() where {self.in_schema_of(full)}"
        )
        staged = staging.begin(self, full, [name for (name,) in tables])
        self.execute(f"create table {self.render(staged)} as select * from {rows}")
        return staged

    def receipt(self, relation: Relation) -> str | None:
        return Receipts(self, relation).read()

    def store_receipt(self, relation: Relation, receipt: str) -> None:
        receipts = Receipts(self, relation)
        receipts.prepare()
        with self.lock, staging.transaction(self):
            receipts.store(receipt)

    def _commit(self, change: Change, receipt: str) -> None:
        Receipts(self, change.relation).prepare()
        with self.lock, fitting.refusals_as_data_errors(change.relation), staging.transaction(self):
            self._move(change, receipt)

    def _try_out(self, change: Change) -> None:
        with (
            self.lock,
            fitting.refusals_as_data_errors(change.relation),
            staging.transaction(self, end="rollback"),
        ):
            self._move(change, None)

    def _parents(self, relation: Relation) -> list[Relation]:
        found = self.rows(
            "select referenced_table, schema_name from duckdb_constraints() "
            f"where {self.is_table(relation)} and referenced_table <> table_name"
        )
        return [Relation(*names) for names in found]

    def _move(self, change: Change, receipt: str | None) -> None:
        relation, new = change.relation, change.columns
        table, rows = self.render(self.qualified(relation)), self.render(change.staged)
        if relation.layout.before_sql:
            self.execute(relation.layout.before_sql)
        kind, comment = self.entry(relation) or (None, "")
        if kind == "view":
            raise staging.not_a_table(relation)
        is_replaced, statements = change.mode == "replace", []
        if kind is None or (is_replaced and not self._is_worth_keeping(relation, new)):
            self.execute(f"drop table if exists {table}")
            self.execute(f"alter table {rows} rename to {self.quote(relation.name)}")
            if comment:
                self.execute(f"comment on table {table} is {self.literal(comment)}")
        else:
            self._alter(relation, change.staged, new)
            if is_replaced:
                statements.append(f"delete from {table}")
            elif change.removed:
                statements.append(fitting.delete_statement(self, relation, change.removed))
            statements += fitting.insert_statements(self, table, rows, new, change.key)
            statements.append(f"drop table {rows}")
        if receipt is not None:
            Receipts(self, relation).store(receipt)
        for statement in filter(None, [*statements, relation.layout.after_sql]):
            self.execute(statement)

    def _is_worth_keeping(self, relation: Relation, new: list[Column]) -> bool:
        """Whether a table takes the rows as it is, and has what a swap would lose."""
        changes = fitting.plan_changes(self, relation, self.columns(relation) or [], new)
        if changes.retyped or changes.others:
            return False
        this = self.is_table(relation)
        return bool(changes.converted) or bool(
            self.rows(
                f"select 1 from duckdb_constraints() where {this} "
                f"union all select 1 from duckdb_indexes() where {this} "
                f"union all select 1 from duckdb_columns() where {this} "
                "and (comment is not null or not regexp_matches(column_default, ?))",
                TABLE_ID,
            )
        )

    def _alter(self, relation: Relation, staged: Relation, new: list[Column]) -> None:
        table = self.render(self.qualified(relation))
        changes = fitting.plan_changes(self, relation, self.columns(relation) or [], new)
        for kept, column in changes.converted:
            fitting.refuse_changed_values(self, self.render(staged), column, kept.sql_type)
        for old, column in changes.retyped:
            fitting.refuse_changed_values(self, table, old, column.sql_type)
            self.execute(f"alter table {table} alter {self.quote(old.name)} type {column.sql_type}")
        for column in changes.added:
            self.execute(f"alter table {table} add {self.quote(column.name)} {column.sql_type}")

    def _read(self, parquet: Path) -> str:
        path = self.literal(glob.escape(str(parquet.resolve())))
        return f"read_parquet({path}, hive_partitioning = false)"


def _nanosecond_parts(arrow_type: pa.DataType) -> int:
    return sum(getattr(part, "unit", None) == "ns" for part in parts_of(arrow_type))


def _is_read_exactly(arrow_type: pa.DataType) -> bool:
    """Whether a type reaches DuckDB through Parquet: it makes a double of a long decimal."""
    for part in parts_of(arrow_type):
        names = {part.field(i).name.translate(ASCII_LOWER) for i in range(part.num_fields)}
        if (
            (pa.types.is_decimal(part) and part.precision > 38)
            or pa.types.is_duration(part)
            or pa.types.is_interval(part)
            or pa.types.is_union(part)
            or len(names) < part.num_fields
            or (pa.types.is_struct(part) and not names)
        ):
            return False
    return True
