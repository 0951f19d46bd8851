"""Reads a database input, going on from the last record of the run before."""

import hashlib
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import Any

import pyarrow as pa

from kenpin.embulk.conversion import convert, type_of
from kenpin.embulk.database_input import DatabaseInput, PostgresInput, Record
from kenpin.embulk.filters import require_columns
from kenpin.embulk.source import ConfigUse, Source
from kenpin.embulk.text import TimeStyle, to_text
from kenpin.engines import Column, QueryError, Relation
from kenpin.errors import DataError, KenpinError
from kenpin.language import tr
from kenpin.load.destinations import Destination
from kenpin.load.job import LoadJob, Resumed
from kenpin.load.receipt import LoadedFile
from kenpin.load.settings.deliveries import LoadMode
from kenpin.load.types import Kind
from kenpin.samples import shown

_UTC_TIME = re.compile(r"\d{4}-\d\d-\d\dT[\d:.]+Z")


class DatabaseSource(Source):
    def __init__(self, settings: DatabaseInput, context: ConfigUse) -> None:
        super().__init__(context)
        self.settings = settings
        self.is_incremental = settings.incremental and context.state.path is not None
        self.hooks = [*filter(None, (settings.before_setup, settings.before_select))]
        read_only = not (self.hooks or settings.after_select)
        self.warehouse = settings.connect(context.base_dir, read_only)
        self.keys = settings.incremental_columns
        # Where this run starts: a record, and how many rows lie at or before it.
        self.start = settings.last_record
        self.rows_before: int | None = None
        self.end, self.rows_read = self.start, 0
        self.columns: list[Column] = []

    def find_new(self, mode: LoadMode | None, destination: Destination | None) -> bool:
        goes_on = destination and self.is_incremental and mode not in (None, "replace")
        existing = destination.existing() if destination and goes_on else None
        return self.find_after(existing and existing.receipt and existing.receipt.bookmark)

    def find_after(self, bookmark: object) -> bool:
        """Go on from the bookmark in the destination's receipt, and tell whether there are rows."""
        settings, warehouse = self.settings, self.warehouse
        if isinstance(settings, PostgresInput) and settings.statement_timeout_millis is not None:
            warehouse.set_option("statement_timeout", str(settings.statement_timeout_millis))
        for sql in self.hooks:
            warehouse.execute(sql)
        if settings.incremental:
            self._resume(bookmark)
        try:
            self.columns = warehouse.describe(self._rows())
        except QueryError as error:
            error.file = self.context.where
            error.fix = error.fix or tr(
                "Check the SQL under `in`, and the name and case of `table`."
            )
            raise
        names = [column.name for column in self.columns]
        require_columns(settings.column_options, names, "in.column_options")
        require_columns(self.keys, names, "in.incremental_columns")
        if settings.incremental and not (settings.allow_late_rows or self.context.limit):
            self._refuse_unreachable_rows()
        if self.start is None:
            return True
        return bool(warehouse.query(f"select 1 {self._new_rows()} limit 1").num_rows)

    def job(self, name: str, settings: dict[str, Any]) -> LoadJob:
        job = self._plain_job(name, {"path": self.settings.describe(), **settings})
        resumed = Resumed(has_rows=True, is_at_start=self.is_incremental and self.start is None)
        bookmark = self.bookmark if self.keys else None
        return replace(job, source=self.batches, resume=lambda _: resumed, bookmark=bookmark)

    def batches(self) -> Iterator[pa.RecordBatch]:
        self.end, self.rows_read = self.start, 0
        order = ", ".join(map(self.warehouse.quote, self.keys))
        sql = f"select * {self._new_rows()} order by {order}" if order else self._rows()
        if self.context.limit:
            # A query may have a LIMIT of its own.
            sql = f"select * {self._new_rows()}" if self.settings.query and not order else sql
            sql += f"\nlimit {self.context.limit}"
        for batch in self.warehouse.stream(sql):
            self.rows_read += batch.num_rows
            if self.keys and batch.num_rows:
                self.end = [_as_record_value(batch[key][-1:], key) for key in self.keys]
            columns = map(self._converted, self.columns, batch.columns)
            yield pa.RecordBatch.from_arrays(list(columns), batch.schema.names)

    def record(self, files: list[LoadedFile]) -> None:
        if self.is_incremental and self.end:
            self.context.state.move_to("last_record", self.end)
            self.context.state.rows_seen = self.bookmark()["rows_seen"]

    def finish(self) -> None:
        # Embulk runs it before the output commits: a DELETE there would lose a failed load's rows.
        if self.settings.after_select and self.rows_read:
            self.warehouse.execute(self.settings.after_select)

    def close(self) -> None:
        self.warehouse.close()

    def _resume(self, mark: object) -> None:
        settings, state = self.settings, self.context.state
        if not self.keys:
            table = Relation(str(settings.table), settings.table_schema())
            self.keys = self.warehouse.primary_key(table)
        if not self.keys:
            problem = tr("{table} has no primary key to resume from.", table=settings.describe())
            raise KenpinError(problem, fix=tr("Set `incremental_columns`."))
        if state.is_ours("last_record"):
            self.rows_before = state.rows_seen
        is_set_by_hand = "last_record" in state.position and not state.is_ours("last_record")
        # The destination knows best: a run may have died between its commit and the state file.
        if (
            isinstance(mark, dict)
            and mark.get("source") == self._identity()
            and mark["last_record"]
            and not is_set_by_hand
            and not self._is_before(mark["last_record"], self.start)
        ):
            self.start, self.rows_before = mark["last_record"], mark["rows_seen"]
        if self.start and len(self.start) != len(self.keys):
            problem = tr(
                "`last_record` needs one value for each of: {keys}.", keys=", ".join(self.keys)
            )
            raise KenpinError(problem, file=self.context.where)
        self.end = self.start

    def _is_before(self, record: Record, other: Record | None) -> bool:
        """Ask the engine, since only it knows how its types and collations sort."""
        if other is None or record == other or self.settings.use_raw_query_with_incremental:
            return False
        between = f"{self._after(record)} and not {self._after(other)}"
        sql = f"select 1 from (\n{self._rows()}\n) as t where {between} limit 1"
        return bool(self.warehouse.query(sql).num_rows)

    def _refuse_unreachable_rows(self) -> None:
        """Stop if there are rows that no run would load: they sort too early, or not at all."""
        if self.settings.use_raw_query_with_incremental:
            return
        has_null = " or ".join(f"{self.warehouse.quote(key)} is null" for key in self.keys)
        is_old = f"not {self._after(self.start)}" if self.start else "1 = 0"
        counts = ", ".join(
            f"count(case when {each} then 1 end) as n{index}"
            for index, each in enumerate((has_null, is_old))
        )
        found = self.warehouse.query(f"select {counts} from (\n{self._rows()}\n) as t")
        nulls, old = (column[0].as_py() for column in found.columns)
        where, keys = self.settings.describe(), ", ".join(self.keys)
        if nulls:
            raise DataError(
                tr(
                    "{nulls:,} of its rows have NULL in {keys}, where no later run would find "
                    "them.",
                    nulls=nulls,
                    keys=keys,
                ),
                file=where,
                fix=tr("Choose other `incremental_columns`, or leave such rows out with `where`."),
            )
        if self.rows_before is not None and old > self.rows_before:
            raise DataError(
                tr(
                    "{old:,} of its rows came after the last run but sort at or before "
                    "`last_record` {start}, so they would never load.",
                    old=old - self.rows_before,
                    start=shown(str(self.start)),
                ),
                file=where,
                fix=tr(
                    "Load it all again, or move `last_record` back and use `mode: merge`. Or set "
                    "`allow_late_rows: true` to go on without them."
                ),
            )
        self.rows_before = old

    def bookmark(self) -> dict[str, Any]:
        is_counted = self.rows_before is not None and not self.settings.allow_late_rows
        seen = (self.rows_before or 0) + self.rows_read if is_counted else None
        return {"source": self._identity(), "last_record": self.end, "rows_seen": seen}

    def _identity(self) -> str:
        source = self.settings
        facts = (source.host, source.database, source.table_schema(), source.table, source.where)
        return hashlib.sha256(repr((*facts, source.query, self.keys)).encode()).hexdigest()[:16]

    def _rows(self) -> str:
        settings = self.settings
        if settings.query:
            query = settings.query.strip().rstrip(";")
            return self._bound(query) if settings.use_raw_query_with_incremental else query
        table = self.warehouse.render(Relation(str(settings.table), settings.table_schema()))
        clauses = {"select": settings.select or "*", "from": table}
        clauses |= {"where": settings.where or "", "order by": settings.order_by or ""}
        return "\n".join(f"{word} {sql}" for word, sql in clauses.items() if sql)

    def _new_rows(self) -> str:
        is_filtered = self.start and not self.settings.use_raw_query_with_incremental
        where = f" where {self._after(self.start)}" if self.start and is_filtered else ""
        return f"from (\n{self._rows()}\n) as t{where}"

    def _after(self, record: Record) -> str:
        pairs = [
            (self.warehouse.quote(key), self._literal(value))
            for key, value in zip(self.keys, record, strict=True)
        ]
        cases = (
            " and ".join([*(f"{key} = {value}" for key, value in pairs[:index]), " > ".join(pair)])
            for index, pair in enumerate(pairs)
        )
        return f"({' or '.join(f'({case})' for case in cases)})"

    def _bound(self, query: str) -> str:
        """Put the start record's values in place of each `:column` outside strings and casts."""
        from sqlglot import TokenType, tokenize
        from sqlglot.errors import TokenError

        values = dict(zip(self.keys, self.start or [], strict=True))
        try:
            tokens = tokenize(query, self.warehouse.dialect)
        except TokenError:
            raise KenpinError(tr("`query` has a quote that is not closed.")) from None
        marks = [
            (colon.start, name.end + 1, name.text)
            for colon, name in pairwise(tokens)
            if colon.token_type is TokenType.COLON and name.text in values
        ]
        if unused := values.keys() - {name for _, _, name in marks}:
            raise KenpinError(
                tr("`query` has no `:{unused}`.", unused=min(unused)), file=self.context.where
            )
        for start, end, name in reversed(marks):
            query = query[:start] + self._literal(values[name]) + query[end:]
        return query

    def _literal(self, value: int | str) -> str:
        if isinstance(value, int):
            return str(value)
        if not self.warehouse.engine.syntax.reads_utc_suffix and _UTC_TIME.fullmatch(value):
            # The session is in UTC.
            value = value.removesuffix("Z")
        return self.warehouse.literal(value)

    def _converted(self, column: Column, values: pa.Array) -> pa.Array:
        settings = self.settings
        options = settings.options_for(column)
        wanted = options and options.wanted_type()
        if not options or not wanted:
            return values
        own = type_of(values.type)
        if wanted.precision is None and own and own.kind is wanted.kind:
            return values
        style = TimeStyle(options.timestamp_format, options.timezone or settings.default_timezone)
        is_zoneless = own and own.kind in (Kind.DATE, Kind.DATETIME)
        if (
            wanted.kind is Kind.TIMESTAMP
            and is_zoneless
            and style.zone == "UTC"
            and not options.timezone
        ):
            self.context.read_as_utc[column.name] = None
        return convert(values, wanted.arrow, column.name, style)


def _as_record_value(one_value: pa.Array, key: str) -> int | str:
    """Spell a value for `last_record`, as Embulk does."""
    if one_value.null_count:
        raise DataError(
            tr("an incremental column is NULL."), column=key, fix=tr("Choose another column.")
        )
    if pa.types.is_integer(one_value.type):
        return int(one_value[0].as_py())
    style = TimeStyle()
    if pa.types.is_timestamp(one_value.type):
        style = TimeStyle("%FT%T.%6NZ" if one_value.type.tz else "%FT%T.%6N")
    return str(to_text(one_value, style)[0].as_py())
