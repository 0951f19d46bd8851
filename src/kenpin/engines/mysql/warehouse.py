"""Loading into MySQL: a staging table, then one transaction or one RENAME.

Changing a table's columns ends a transaction there, so the two ways never mix.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from kenpin.engines import fitting, staging
from kenpin.engines.base import Column, Mode, Relation
from kenpin.engines.errors import ConnectionLostError, QueryError, UnstorableError
from kenpin.engines.mysql import probe, rows
from kenpin.engines.mysql.receipts import Receipts
from kenpin.engines.mysql.session import TABLE_OPTIONS, MySQLSession
from kenpin.engines.publishing import Change, Publisher
from kenpin.engines.values import stored_batches
from kenpin.errors import DataError, KenpinError
from kenpin.language import tr


class MySQLWarehouse(MySQLSession, Publisher):
    def stored_type(self, arrow_type: pa.DataType) -> pa.DataType:
        return rows.stored_type(arrow_type)

    def check_column_name(self, name: str) -> None:
        super().check_column_name(name)
        if len(name) > 64 or name != name.strip(" \t\r\n") or max(name) > "\uffff":
            raise UnstorableError(
                tr(
                    "a name in MySQL has at most 64 characters, no space at either end, and no "
                    "character above U+FFFF."
                ),
                fix=tr("Rename the column."),
            )

    def stage(self, parquet: Path, relation: Relation) -> Relation:
        schema = self.stored_schema(pq.read_schema(parquet))
        declared = fitting.declared_types(relation, schema.names)
        self._refuse_unless_table(relation)
        home = self.schema_of(relation)
        if not self.has_schema(home):
            self.execute(f"create schema if not exists {self.quote(home)} charset utf8mb4")
        tables = self.rows(f"show tables in {self.quote(home)}")
        staged = staging.begin(self, relation, [name for (name,) in tables])
        Receipts(self, relation).create()
        kept = {self.fold(column.name): column.sql_type for column in self.columns(relation) or []}
        columns = []
        for field in schema:
            sql_type = rows.sql_type_for(field.type)
            final = declared.get(field.name) or kept.get(self.fold(field.name), "")
            if sql_type == "timestamp(6)" and final.lower().startswith("datetime"):
                sql_type = "datetime(6)"
            columns.append(f"{self.quote(field.name)} {sql_type} null")
        table = self.render(staged)
        self.create_table(staged, ", ".join(columns))
        with (
            staging.dropped_on_failure(self, staged),
            self.lock,
            fitting.refusals_as_data_errors(relation),
            staging.transaction(self),
        ):
            # Not LOAD DATA LOCAL: servers turn it off, and it makes warnings of errors.
            for batch in stored_batches(parquet, schema, "MySQL", rows.unfit):
                for values in rows.as_values(batch):
                    self.execute(f"insert into {table} values {values}")
        return staged

    def receipt(self, relation: Relation) -> str | None:
        return Receipts(self, relation).read()

    def store_receipt(self, relation: Relation, receipt: str) -> None:
        receipts = Receipts(self, relation)
        receipts.create()
        receipts.store(receipts.id_of(relation) or receipts.give_id(relation), relation, receipt)

    def _commit(self, change: Change, receipt: str) -> None:
        staged, relation = change.staged, change.relation
        with self._fitted(change) as (filled, steps):
            if filled:
                self._swap(filled, relation, receipt)
            else:
                if steps:
                    self.execute(f"alter table {self.render(relation)} {steps}")
                self._change_rows(change, receipt)
        with suppress(KenpinError):
            self.drop(staged)

    def _try_out(self, change: Change) -> None:
        with self._fitted(change) as (filled, steps):
            if filled or change.relation.layout.before_sql:
                # That SQL may commit, so it cannot be tried; and without it the rows may clash.
                return
            old = self.columns(change.relation) or []
            lacking = fitting.plan_changes(self, change.relation, old, change.columns).others
            if steps and change.key and lacking:
                # A row that is only updated needs no value for the columns that it lacks.
                return
            if steps:
                # No rollback undoes an ALTER, so the rows meet an empty copy of the new table.
                change = replace(change, relation=staging.beside(change.staged), removed=None)
            same_key = self._index_keys(change.staged, change.key) if change.key else ""
            statements = self._before_insert(change, same_key)
            with staging.transaction(self, end="rollback"):
                self._write(change, statements, same_key)

    def _parents(self, relation: Relation) -> list[Relation]:
        found = self.rows(
            "select referenced_table_name, referenced_table_schema "
            f"from information_schema.key_column_usage where {self.is_named(relation)} "
            "and referenced_table_name <> table_name"
        )
        return [Relation(*names) for names in found]

    @contextmanager
    def _fitted(self, change: Change) -> Iterator[tuple[Relation | None, str]]:
        """Check every value. Yield a whole table to swap in, or else the ALTER TABLE to make."""
        staged, relation = change.staged, change.relation
        self._refuse_unless_table(relation)
        whole = staging.beside(staged)
        try:
            with self.lock, fitting.refusals_as_data_errors(relation):
                if self.kind(relation):
                    yield self._fit_existing(change, whole)
                elif fitting.is_shaped(relation):
                    self._create(whole, relation, change.columns)
                    yield self._filled(staged, whole), ""
                else:
                    yield staged, ""
        finally:
            with suppress(KenpinError):
                self.drop(whole)

    def _fit_existing(self, change: Change, whole: Relation) -> tuple[Relation | None, str]:
        """New columns are tried on `whole`, an empty copy of the table."""
        staged, relation = change.staged, change.relation
        if change.mode == "replace":
            self._refuse_if_referred_to(relation)
        key = {*map(self.fold, change.key)}
        if (
            key
            and relation.layout.merge_rule
            and key != {*map(self.fold, self.primary_key(relation))}
        ):
            raise KenpinError(
                tr(
                    "a `merge_rule` needs the key to be the primary key of {relation}.",
                    relation=relation,
                ),
                fix=tr("Merge by the primary key, or remove the rule."),
            )
        if steps := ", ".join(self._alterations(staged, relation, change.mode)):
            self.execute(f"create table {self.render(whole)} like {self.render(relation)}")
            self.execute(f"alter table {self.render(whole)} {steps}")
        if steps and change.mode == "replace":
            self._refuse_if_a_swap_loses(relation)
            return self._filled(staged, whole), ""
        probe.refuse_changed_rows(self, staged, whole if steps else relation)
        return None, steps

    def _refuse_unless_table(self, relation: Relation) -> None:
        engine = (self.entry(relation) or ("InnoDB", ""))[0]
        if engine == "view":
            raise staging.not_a_table(relation)
        if engine != "InnoDB":
            raise KenpinError(
                tr(
                    "{relation} uses {engine}, which could not undo a failed load.",
                    relation=relation,
                    engine=engine,
                ),
                fix=tr(
                    "Run: {statement}",
                    statement=f"alter table {self.render(relation)} engine = InnoDB",
                ),
            )

    def _refuse_if_referred_to(self, relation: Relation) -> None:
        if referring := self.rows(
            "select table_name from information_schema.key_column_usage "
            f"where {self.is_named(relation, 'referenced_table')}"
        ):
            raise staging.referred_to(relation, referring[0][0])

    def _alterations(self, staged: Relation, relation: Relation, mode: Mode) -> list[str]:
        """Return the clauses of an ALTER TABLE that fits the table to the rows."""
        layout, new = relation.layout, self.columns(staged) or []
        changes = fitting.plan_changes(self, relation, self.columns(relation) or [], new)
        steps = []
        for was, column in changes.retyped:
            if mode != "replace":
                probe.refuse_changed_values(self, staged, relation, was, column.sql_type)
            steps.append(f"modify {self.quote(was.name)} {self._retyped(relation, was, column)}")
        for column in changes.added:
            definition = layout.column_types.get(column.name) or _definition(column)
            steps.append(f"add {self.quote(column.name)} {definition}")
        if mode == "replace" and not layout.keep_table:
            steps += [f"drop {self.quote(c.name)}" for c in changes.others if not c.fills_itself]
            steps += [
                f"modify {self.quote(was.name)} {layout.column_types[column.name]}"
                for was, column in changes.converted
                if column.name in layout.column_types
                and not layout.column_types[column.name].lower().startswith(was.sql_type)
            ]
        return steps

    def _retyped(self, relation: Relation, was: Column, column: Column) -> str:
        """MODIFY forgets whatever it does not repeat, such as NOT NULL or AUTO_INCREMENT."""
        ((_, statement),) = self.rows(f"show create table {self.render(relation)}")
        start = re.escape(f"{self.quote(was.name)} {was.sql_type}")
        line = re.search(
            rf"^  {start}(?: CHARACTER SET \w+| COLLATE \w+)*(.*?),?$", statement, re.M
        )
        return _definition(column).removesuffix(" null") + (line[1] if line else "")

    def _create(self, whole: Relation, relation: Relation, new: list[Column]) -> None:
        options = relation.layout.create_option or TABLE_OPTIONS
        layout = replace(relation.layout, create_option=options)
        declared = " ".join([layout.create_constraint or "", *layout.column_types.values()])
        if self.required_key and not re.search(r"\bprimary\s+key\b", declared, re.IGNORECASE):
            extras = filter(None, [self.required_key, layout.create_constraint])
            layout = replace(layout, create_constraint=", ".join(extras))
        shaped = replace(whole, layout=layout)
        columns = [replace(column, sql_type=_definition(column)) for column in new]
        self.execute(fitting.create_statement(self, shaped, columns))

    def _refuse_if_a_swap_loses(self, relation: Relation) -> None:
        schema, name = self.literal(self.schema_of(relation)), self.literal(relation.name)
        if self.rows(
            f"select 1 from information_schema.triggers where event_object_schema = {schema} "
            f"and event_object_table = {name} union all "
            f"select 1 from information_schema.table_constraints where {self.is_named(relation)} "
            "and constraint_type = 'FOREIGN KEY'"
        ):
            raise KenpinError(
                tr(
                    "new columns or types for {relation} would remove its triggers or foreign "
                    "keys.",
                    relation=relation,
                ),
                fix=tr(
                    "Nothing was written. Change the table's columns yourself, then run it again."
                ),
            )

    def _filled(self, staged: Relation, whole: Relation) -> Relation:
        probe.refuse_changed_rows(self, staged, whole)
        self._insert(staged, whole)
        return whole

    def _insert(self, staged: Relation, relation: Relation, rule: Sequence[str] = ()) -> None:
        names = [self.quote(column.name) for column in self.columns(staged) or []]
        # Renamed, so that a name in a rule is the table's own column.
        values = ", ".join(f"{name} as kenpin_{number}" for number, name in enumerate(names))
        self.execute(
            f"insert into {self.render(relation)} ({', '.join(names)}) "
            f"select * from (select {values} from {self.render(staged)}) as s"
            + (f" on duplicate key update {', '.join(rule)}" if rule else "")  # not a message
        )

    def _change_rows(self, change: Change, receipt: str) -> None:
        staged, relation, layout = change.staged, change.relation, change.relation.layout
        same_key = self._index_keys(staged, change.key) if change.key else ""
        statements = [*filter(None, [layout.before_sql]), *self._before_insert(change, same_key)]
        receipts = Receipts(self, relation)
        table_id = receipts.id_of(relation) or receipts.give_id(relation)
        is_sent = False
        try:
            with staging.transaction(self):
                # Holding the staging table makes another run's `stage` wait for the commit.
                self.execute(f"select 1 from {self.render(staged)} limit 1")
                self._write(change, statements, same_key)
                receipts.store(table_id, staged, receipt)
                if layout.after_sql:
                    self.execute(layout.after_sql)
                is_sent = True
        except ConnectionLostError as error:
            if not is_sent or not receipts.was_committed(table_id, staged):
                error.fix = tr(
                    "The rows of {relation} are as they were. Run it again.", relation=relation
                )
                raise

    def _before_insert(self, change: Change, same_key: str) -> list[str]:
        """Return the SQL that deletes or updates the table's earlier rows."""
        table = self.render(change.relation)
        # MariaDB deletes through an alias only where the connection has a default database.
        statements = [f"use {self.quote(self.schema_of(change.staged))}"]
        if change.mode == "replace":
            statements.append(f"delete from {table}")
        if removed := change.removed:
            is_removed = self._index_keys(removed, [c.name for c in self.columns(removed) or []])
            # not a message
            joined = f"{table} as t join {self.render(removed)} as s on {is_removed}"
            statements.append(f"delete t from {joined}")
        if change.key and not change.relation.layout.merge_rule:
            # not a message
            joined = f"{table} as t join {self.render(change.staged)} as s on {same_key}"
            names = [self.quote(c.name) for c in change.columns if c.name not in change.key]
            if values := ", ".join(f"t.{name} = s.{name}" for name in names):
                statements.append(f"update {joined} set {values}")
            statements.append(f"delete s from {joined}")
        return statements

    def _write(self, change: Change, statements: Sequence[str], same_key: str) -> None:
        for statement in statements:
            self.execute(statement)
        rule = change.relation.layout.merge_rule if change.key else ()
        self._insert(change.staged, change.relation, rule)
        if rule:
            self._refuse_absorbed_rows(change.staged, change.relation, same_key)

    def _index_keys(self, staged: Relation, key: Sequence[str]) -> str:
        """Index the staged keys, and return the condition that `s` and `t` have the same one."""
        columns = {self.quote(c.name): c.arrow_type for c in self.columns(staged) or []}
        keys, source = [self.quote(name) for name in key], self.render(staged)
        texts = [name for name in keys if columns[name] in (pa.string(), pa.binary())]
        parts = [
            f"{name}({min(191, 700 // len(keys))})" if name in texts else name for name in keys
        ]
        if not self.rows(f"show index from {source} where key_name = 'kenpin_key'"):
            self.execute(f"alter table {source} add index kenpin_key ({', '.join(parts[:16])})")
        conditions = []
        for name in keys:
            if columns[name] == pa.string():
                # Even a binary collation ignores spaces at the end.
                theirs = f"convert(t.{name} using utf8mb4) collate utf8mb4_bin"
                conditions.append(f"s.{name} = {theirs} and length(s.{name}) = length({theirs})")
            else:
                conditions.append(f"s.{name} = t.{name}")
        return " and ".join(conditions)

    def _refuse_absorbed_rows(self, staged: Relation, relation: Relation, same_key: str) -> None:
        """A rule is applied to a row that clashes in any unique index, not only in its key."""
        ((found,),) = self.rows(
            f"select count(*) from {self.render(relation)} as t "
            f"join {self.render(staged)} as s on {same_key}"
        )
        if lost := self.count(staged) - int(found):
            raise DataError(
                tr(
                    "the `merge_rule` would fold {lost:,} of the rows into rows of {relation} "
                    "that have another key, since a unique index treats them as the same.",
                    lost=lost,
                    relation=relation,
                ),
                fix=tr("Nothing was written. Correct those rows, or change the index."),
            )

    def _swap(self, whole: Relation, relation: Relation, receipt: str) -> None:
        receipts = Receipts(self, relation)
        earlier, earlier_id = self.kind(relation), receipts.id_of(relation)
        receipts.store(receipts.give_id(whole), whole, receipt)
        if relation.layout.before_sql:
            self.execute(relation.layout.before_sql)
        table, backup = self.render(relation), staging.beside(whole, "old")
        aside = f"{table} to {self.render(backup)}, " if earlier else ""
        try:
            self.execute(f"rename table {aside}{self.render(whole)} to {table}")
        except ConnectionLostError as error:
            raise staging.unknown_outcome(relation, error.problem) from error
        try:
            if relation.layout.after_sql:
                with staging.transaction(self):
                    self.execute(relation.layout.after_sql)
        except QueryError:
            back = f", {self.render(backup)} to {table}" if earlier else ""
            self.execute(f"rename table {table} to {self.render(whole)}{back}")
            raise
        self.drop(backup)
        if earlier_id:
            receipts.forget(earlier_id)


def _definition(column: Column) -> str:
    is_text = pa.types.is_string(column.arrow_type)
    return f"{column.sql_type}{' charset utf8mb4 collate utf8mb4_bin' if is_text else ''} null"
