"""Loading into PostgreSQL: COPY into a staging table, then one transaction."""

import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from psycopg.errors import LockNotAvailable

from kenpin.engines import fitting, staging
from kenpin.engines.base import Column, Relation
from kenpin.engines.errors import ConnectionLostError, QueryError
from kenpin.engines.postgres import binary, readers, rows
from kenpin.engines.postgres.session import PostgresSession
from kenpin.engines.postgres.views import views_set_aside
from kenpin.engines.publishing import Change, Publisher
from kenpin.engines.staging import receipts_beside
from kenpin.engines.values import stored_batches
from kenpin.errors import KenpinError
from kenpin.language import tr

_COMMIT_WAIT_SECONDS = 60
_LOCK_WAIT_SECONDS = 30

# Whether a table is nothing but its rows, so that swapping another in for it loses nothing.
_IS_BARE = """
select t.relkind = 'r' and t.relpersistence = 'p' and t.relreplident = 'd'
    and not (t.relispartition or t.relrowsecurity or t.relforcerowsecurity)
    and (t.relowner, t.relacl::text, t.reloptions, t.reltablespace, t.relam)
        is not distinct from (s.relowner, s.relacl::text, s.reloptions, s.reltablespace, s.relam)
    and not exists (
        select from pg_depend where refclassid = 'pg_class'::regclass and refobjid = t.oid
            and deptype <> 'i')
    and not exists (
        select from pg_depend where refclassid = 'pg_type'::regclass and refobjid = t.reltype
            and deptype <> 'i')
    and not exists (select from pg_inherits where inhrelid = t.oid)
    and not exists (select from pg_description where objoid = t.oid)
    and not exists (select from pg_seclabel where objoid = t.oid)
    and not exists (select from pg_publication where puballtables)
    and not exists (
        select from pg_attribute join pg_type on pg_type.oid = atttypid
        where attrelid = t.oid and attnum > 0
            and (attnotnull or attacl is not null or attcollation <> typcollation or typtype = 'd'))
from pg_class t, pg_class s where t.oid = to_regclass(%s) and s.oid = to_regclass(%s)
"""

# Only for such a table is it worth a scan to count the rows that were sent.
_MAY_SKIP_ROWS = """
select relhastriggers or relhasrules or relrowsecurity or relhassubclass or relkind <> 'r'
from pg_class where oid = to_regclass(%s)
"""


class PostgresWarehouse(PostgresSession, Publisher):
    """A table's receipt is a row of its schema's receipts table, keyed by the table's identity."""

    def stored_type(self, arrow_type: pa.DataType) -> pa.DataType:
        return rows.column_of("", rows.sql_type_for(arrow_type)).arrow_type

    def check_column_name(self, name: str) -> None:
        super().check_column_name(name)
        self.check_lengths([name])

    def stage(self, parquet: Path, relation: Relation) -> Relation:
        schema = self.stored_schema(pq.read_schema(parquet))
        fitting.declared_types(relation, schema.names)
        if self.kind(relation) not in (None, "table"):
            raise staging.not_a_table(relation)
        self._refuse_changed_characters(parquet, schema, relation)
        relation = self.qualified(relation)
        self._prepare_schema(relation)
        tables = self.rows("select tablename from pg_tables where schemaname = %s", relation.schema)
        staged = staging.begin(self, relation, [name for (name,) in tables])
        table = self.render(staged)
        columns = ", ".join(f"{self.quote(f.name)} {rows.sql_type_for(f.type)}" for f in schema)
        with fitting.refusals_as_data_errors(relation), self.transaction():
            self.execute(f"create table {table} ({columns})")
            statement = f"copy {table} from stdin (format binary, freeze)".encode()
            chunks = binary.encode(stored_batches(parquet, schema, "PostgreSQL", rows.unfit))
            with self.connection.cursor().copy(statement) as copy, ThreadPoolExecutor(1) as encoder:
                # The next chunk is made while the server takes this one.
                upcoming = encoder.submit(next, chunks, None)
                while (chunk := upcoming.result()) is not None:
                    upcoming = encoder.submit(next, chunks, None)
                    copy.write(chunk)
        return staged

    def _commit(self, change: Change, receipt: str) -> None:
        relation, transaction = self.qualified(change.relation), None
        try:
            with fitting.refusals_as_data_errors(relation), self.transaction():
                self._move(replace(change, relation=relation))
                self._store(relation, receipt)
                if relation.layout.after_sql:
                    self.execute(relation.layout.after_sql)
                ((transaction,),) = self.rows("select txid_current()")
        except ConnectionLostError as error:
            if transaction is None or not self._was_committed(transaction, relation):
                error.fix = tr("{relation} is as it was. Run it again.", relation=relation)
                raise

    def _try_out(self, change: Change) -> None:
        relation = self.qualified(change.relation)
        with fitting.refusals_as_data_errors(relation), self.transaction(end="rollback"):
            self._move(replace(change, relation=relation))
            self.execute("set constraints all immediate")

    def _parents(self, relation: Relation) -> list[Relation]:
        found = self.rows(
            "select relname, nspname from pg_constraint join pg_class c on c.oid = confrelid "
            "join pg_namespace n on n.oid = relnamespace "
            "where conrelid = to_regclass(%s) and confrelid <> conrelid",
            self.render(relation),
        )
        return [Relation(*names) for names in found]

    def store_receipt(self, relation: Relation, receipt: str) -> None:
        relation = self.qualified(relation)
        self._prepare_schema(relation)
        with self.transaction():
            self._take_turn(relation)
            self._store(relation, receipt)

    def _take_turn(self, relation: Relation) -> None:
        self.rows("select pg_advisory_xact_lock(hashtext(%s))", self.render(relation))

    def _store(self, relation: Relation, receipt: str) -> None:
        receipts = self.render(receipts_beside(relation))
        this = f"to_regclass({self.literal(self.render(relation))})"
        self.execute(
            f"delete from {receipts} where relation in (select relation from {receipts} "
            f"where relation = {this} or relation not in (select oid from pg_class) "
            "for update skip locked)"
        )
        self.execute(f"insert into {receipts} values ({this}, {self.literal(receipt)})")

    def receipt(self, relation: Relation) -> str | None:
        relation = self.qualified(relation)
        if self.kind(relation) is None or not self.kind(receipts_beside(relation)):
            return None
        found = self.rows(
            f"select receipt from {self.render(receipts_beside(relation))} "
            f"where relation = to_regclass({self.literal(self.render(relation))})"
        )
        return found[0][0] if found else None

    def _refuse_changed_characters(
        self, parquet: Path, schema: pa.Schema, relation: Relation
    ) -> None:
        """An encoding such as EUC_JP stores some characters as others that look like them."""
        encoding = self.connection.info.parameter_status("server_encoding")
        if encoding == "UTF8":
            return
        used: dict[str, set[str]] = {
            f.name: set() for f in schema if f.type in (pa.string(), pa.json_())
        }
        for batch in stored_batches(parquet, schema, "PostgreSQL", rows.unfit):
            for name, characters in used.items():
                characters.update("".join(batch[name].drop_null().to_pylist()))
        for name, characters in used.items():
            with fitting.refusals_as_data_errors(relation):
                ((kept,),) = self.rows("select %s::text[]", sent := sorted(characters))
            for character, back in zip(sent, kept, strict=True):
                if character != back:
                    raise fitting.changed_value(name, pa.scalar(character), str(encoding))

    def _prepare_schema(self, relation: Relation) -> None:
        schema, receipts = self.quote(str(relation.schema)), receipts_beside(relation)
        with self.transaction():
            # IF NOT EXISTS races with other loads, and asks for a right that a loader may lack.
            self.rows("select pg_advisory_xact_lock(hashtext(%s))", schema)
            if not self.rows("select 1 from pg_namespace where nspname = %s", relation.schema):
                try:
                    self.execute(f"create schema {schema}")
                except QueryError as error:
                    error.problem = tr(
                        "there is no schema {schema}. {problem}",
                        schema=schema,
                        problem=error.problem,
                    )
                    error.fix = tr("Check its name, or have it created.")
                    raise
            self.execute(
                f"create table if not exists {self.render(receipts)} "
                "(relation regclass primary key, receipt text not null)"
            )

    def _move(self, change: Change) -> None:
        staged, relation, mode = change.staged, change.relation, change.mode
        table, source = self.render(relation), self.render(staged)
        self._take_turn(relation)
        if relation.layout.before_sql:
            self.execute(relation.layout.before_sql)
        new = staging.staged_columns(self, staged, relation)
        # Another run's `stage` now waits for this transaction, and then sees its receipt.
        self.execute(f"lock table {source}")
        kind = self.kind(relation)
        if kind not in (None, "table"):
            raise staging.not_a_table(relation)
        # An append needs no such lock, nor the right to update that it asks for.
        if kind and mode != "append":
            self.execute(f"lock table {table} in share row exclusive mode")
        if kind and mode == "replace" and self._can_swap(staged, relation, new):
            if fitting.is_shaped(relation):
                # Unlike the staged rows, which COPY froze, inserted ones are too new to be seen.
                readers.wait_for_older_snapshots(self, relation)
            self._limit_lock_wait()
            self.execute(f"drop table {table}")
            kind = None
        if kind is None and not fitting.is_shaped(relation):
            self.execute(f"alter table {source} rename to {self.quote(relation.name)}")
            return
        if kind is None:
            self.execute(fitting.create_statement(self, relation, new))
        elif mode == "replace":
            self._empty(relation)
        self._alter(relation, new, is_replaced=mode == "replace")
        if change.removed:
            self._remove(relation, change.removed)
        self._insert(staged, relation, new, change.key)
        self.execute(f"drop table {source}")

    def _remove(self, relation: Relation, removed: Relation) -> None:
        # Text equals no uuid, enum or the like without a cast; one to varchar(3) would cut it.
        casts = {
            column.name: column.sql_type
            for column in self.columns(relation) or []
            if column.kind == "text" and not column.sql_type.startswith(("text", "character"))
        }
        statement = fitting.delete_statement(self, relation, removed, casts)
        self.execute(f"analyze {self.render(removed)}; {statement}")
        ((may_skip,),) = self.rows(_MAY_SKIP_ROWS, self.render(relation))
        if may_skip and self.rows(statement.replace("delete", "select", 1) + " limit 1"):
            raise _overruled(tr("{relation} kept rows that this load replaces", relation=relation))

    def _insert(
        self, staged: Relation, relation: Relation, new: list[Column], key: Sequence[str]
    ) -> None:
        table, source = self.render(relation), self.render(staged)
        kept = {column.name: column.sql_type for column in self.columns(relation) or []}
        casts = {c.name: kept[c.name] for c in new if c.sql_type != kept[c.name]}
        for column in new:
            if column.name in casts:
                self._refuse_changes(source, column, casts[column.name])
        typed = fitting.cast_rows(self, source, new, casts)
        if key:
            self.execute(f"analyze {source}")
        rule = relation.layout.merge_rule
        statements = fitting.insert_statements(self, table, typed, new, key, rule)
        with self.explained():
            written = sum(self.connection.execute(sql.encode()).rowcount for sql in statements)
        # A merge of nothing but keys has no row to update.
        is_every_row_written = not key or len(statements) > 1
        ((may_skip,),) = self.rows(_MAY_SKIP_ROWS, table)
        if is_every_row_written and may_skip and written < (sent := self.count(staged)):
            raise _overruled(
                tr(
                    "{relation} took only {written:,} of {sent:,} rows",
                    relation=relation,
                    written=written,
                    sent=sent,
                )
            )

    def _can_swap(self, staged: Relation, relation: Relation, new: list[Column]) -> bool:
        ((is_bare,),) = self.rows(_IS_BARE, self.render(relation), self.render(staged))
        if relation.layout.keep_table or not is_bare:
            return False
        old, layout = self.columns(relation) or [], relation.layout
        changes = fitting.plan_changes(self, relation, old, new)
        if changes.converted and not fitting.is_shaped(relation):
            return False
        keeps_order = [c.name for c in old] == [c.name for c in new[: len(old)]]
        is_rebuilt = changes.retyped or layout.create_constraint or layout.create_option
        # Where DELETE gives the same table, a swap is only the faster way.
        return bool(is_rebuilt) or not keeps_order or not readers.may_be_read(self, relation)

    def _empty(self, relation: Relation) -> None:
        """Empty a table without touching any other."""
        table = self.render(relation)
        referring = self.rows(
            "select conrelid::regclass::text from pg_constraint "
            "where confrelid = to_regclass(%s) and conrelid <> confrelid",
            table,
        )
        if referring:
            raise staging.referred_to(relation, referring[0][0])
        ((may_delete,),) = self.rows("select has_table_privilege(%s, 'delete')", table)
        if not may_delete:
            readers.wait_for_older_snapshots(self, relation)
        self.execute(f"delete from {table}" if may_delete else f"truncate {table}")
        if left := self.count(relation):
            raise _overruled(
                tr("{relation} kept {left:,} of its earlier rows", relation=relation, left=left)
            )

    def _alter(self, relation: Relation, new: list[Column], is_replaced: bool) -> None:
        table, layout = self.render(relation), relation.layout
        old = self.columns(relation) or []
        changes = fitting.plan_changes(self, relation, old, new)
        types = {was.name: column.sql_type for was, column in changes.retyped}
        for was, column in changes.retyped:
            self._refuse_changes(table, was, column.sql_type)
        dropped = []
        if is_replaced and not layout.keep_table:
            dropped = [column.name for column in changes.others if not column.fills_itself]
            now = {column.name: column.sql_type for column in old}
            for name, sql_type in fitting.declared_types(relation, [c.name for c in new]).items():
                (wanted,) = self.describe(f"select cast(null as {sql_type})")
                if now.get(name, wanted.sql_type) != wanted.sql_type:
                    types[name] = sql_type
        steps = [f"drop {self.quote(name)}" for name in dropped] + [
            f"alter {self.quote(name)} type {sql_type} using "
            + ("null" if is_replaced else f"cast({self.quote(name)} as {sql_type})")
            for name, sql_type in types.items()
        ]
        if types:
            readers.wait_for_older_snapshots(self, relation)
        if steps or changes.added:
            self._limit_lock_wait()
        if steps:
            with views_set_aside(self, table):
                try:
                    self.execute(f"alter table {table} {', '.join(steps)}")
                except QueryError as error:
                    error.problem = tr(
                        "the columns of {relation} cannot change. {problem}",
                        relation=relation,
                        problem=error.problem,
                    )
                    if not _is_lock_timeout(error):
                        error.fix = tr(
                            "Nothing was written. Have the table's owner change them, with any "
                            "constraint, default or materialized view that is in the way."
                        )
                    raise
        for column in changes.added:
            sql_type = layout.column_types.get(column.name, column.sql_type)
            self.execute(f"alter table {table} add {self.quote(column.name)} {sql_type}")

    def _limit_lock_wait(self) -> None:
        """While DROP or ALTER waits for a reader, every later reader waits for it."""
        self.execute(f"set local lock_timeout = '{_LOCK_WAIT_SECONDS}s'")

    def _refuse_changes(self, source: str, column: Column, sql_type: str) -> None:
        name = self.quote(column.name)
        back = f"cast(cast({name} as {sql_type}) as {column.sql_type})"
        if sql_type == "jsonb":
            # jsonb keeps neither spacing nor order, which is its nature, nor a repeated key.
            rest = self.literal(fitting.ALL_BUT_KEY_COLONS)
            changed = " <> ".join(
                f"regexp_replace(cast({json} as text), {rest}, '', 'g')" for json in (name, back)
            )
        elif sql_type == "uuid":
            changed = f"{back} <> lower({name})"
        elif column.sql_type == "json":
            changed = f"cast({back} as text) <> cast({name} as text)"
        elif column.sql_type == "text":
            # Some types have two spellings: inet shows 10.0.0.1, and casts to 10.0.0.1/32.
            changed = f"{name} not in ({back}, concat(cast({name} as {sql_type})))"
        else:
            changed = None
        fitting.refuse_changed_values(self, source, column, sql_type, changed)

    def _was_committed(self, transaction: int, relation: Relation) -> bool:
        """Ask the server what became of a commit whose answer was lost."""
        deadline = time.monotonic() + _COMMIT_WAIT_SECONDS
        try:
            self.connect()
            while time.monotonic() < deadline:
                ((status,),) = self.rows("select txid_status(%s)", transaction)
                if status in ("committed", "aborted"):
                    return bool(status == "committed")
                time.sleep(0.2)
        except QueryError as error:
            raise staging.unknown_outcome(relation, error.problem) from error
        raise staging.unknown_outcome(relation, tr("the server has not finished it yet."))


def _is_lock_timeout(error: QueryError) -> bool:
    return isinstance(error.__cause__, LockNotAvailable)


def _overruled(what: str) -> KenpinError:
    return KenpinError(
        tr(
            "{what}: a trigger, a rule or a row security policy of the table stands in the way.",
            what=what,
        ),
        fix=tr(
            "Nothing was written. Load as a role that it does not apply to, or into another table."
        ),
    )
