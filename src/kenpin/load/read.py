"""Reads a load's files into one typed, checked Parquet file.

Types are settled by every value, not by a sample. Rows are written under the types that the
rows so far suggest; if a later row changes those, the rest is only looked at, and the files
are read once more.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from kenpin.errors import DataError
from kenpin.load.batches import BadRow, RawBatch, Tally
from kenpin.load.formats import open_files
from kenpin.load.inputs import InputFile, find_inputs
from kenpin.load.job import LoadJob
from kenpin.load.prefetch import prefetch
from kenpin.load.provenance import is_provenance, with_provenance, with_sheet
from kenpin.load.rejects import Rejects
from kenpin.load.spool import write_parquet
from kenpin.load.table import Columns, Observed, Plan
from kenpin.load.types import type_name
from kenpin.load.values.column import TextColumn
from kenpin.progress import SILENT, Advance, Progress
from kenpin.results.load import FileAccount, LoadedColumn, LoadResult, Reject
from kenpin.storage import scratch_folder


@dataclass
class Reader:
    job: LoadJob
    files: Sequence[InputFile]
    scratch: Path
    progress: Progress = SILENT
    # Columns that stay text whatever they hold, because the destination has them so.
    text_columns: Collection[str] = ()
    # Stop after this many rows.
    limit: int | None = None
    # Gives the file's key-value metadata, once all rows are read.
    metadata: Callable[[LoadResult], Mapping[str, str]] = lambda result: {}
    loaded_at: datetime = field(default_factory=lambda: datetime.now(UTC))
    has_sheets: bool = False
    rejects: Rejects = field(init=False)

    def read(self, into: Path) -> LoadResult:
        columns = Columns(self.job.spec, self.text_columns, self.job.accept_schema_change)
        description = f"Reading {self.job.name}"
        # With a limit, most files are never fetched.
        size = 0 if self.limit else self._fetch()
        while True:
            self.rejects = Rejects(self.scratch)
            with self.progress.task(description, size or None, "bytes") as advance:
                attempt = _Pass(self, columns, advance)
                with closing(prefetch(attempt.tables())) as tables:
                    write_parquet(tables, into, attempt.metadata)
            if attempt.result:
                return attempt.result
            description = f"Reading {self.job.name} again, with the types that its last rows need"

    def _fetch(self) -> int:
        """Bring the files to this machine, and return their size."""
        size = 0
        with self.progress.task(f"Fetching {self.job.name}", len(self.files), "files") as advance:
            for file in self.files:
                size += file.size(self.scratch)
                advance(1)
        return size


def read_to_parquet(
    job: LoadJob, into: Path, *, limit: int | None = None, progress: Progress = SILENT
) -> LoadResult:
    """Write a job's rows to a local Parquet file, for a look at them. Rejects are only counted."""
    with scratch_folder() as scratch:
        files = [] if job.source else find_inputs(job)
        return Reader(job, files, scratch, progress, limit=limit).read(into)


class _Pass:
    """One reading of all the files."""

    def __init__(self, reader: Reader, columns: Columns, advance: Advance) -> None:
        self.reader, self.job, self.columns, self.advance = reader, reader.job, columns, advance
        self.tallies: list[Tally] = []
        # What the first rows were written under, and whether a later row has changed it.
        self.plan: Plan | None = None
        self.is_outdated = False
        self.rows_seen = 0
        self.schema = pa.schema([])
        # Both are filled at the end, if the plan held.
        self.result: LoadResult | None = None
        self.metadata: dict[str, str] = {}

    def tables(self) -> Iterator[pa.Table]:
        with closing(prefetch(self._batches())) as batches:
            for tally, batch in batches:
                table = self._take(self._within_limit(batch), tally)
                if table is not None:
                    yield table
                if self.reader.limit is not None and self.rows_seen >= self.reader.limit:
                    break
        file = self.tallies[0].account.path if len(self.tallies) == 1 else self.job.spec.path
        self.columns.check_finished(file)
        plan = self.columns.plan()
        if not plan:
            problem = "there are no records with keys, so there are no columns."
            raise self.reader.rejects.first or DataError(problem, file=file, fix="Check the file.")
        if self.is_outdated or self.plan not in (None, plan):
            return
        if self.plan is None:
            self.plan = plan
            no_rows = self._convert(Observed(), 0)[0]
            yield self._finished(no_rows, FileAccount(file), pa.array([], pa.int64()))
        self.result = self._result()
        self.metadata.update(self.reader.metadata(self.result))

    def _batches(self) -> Iterator[tuple[Tally, RawBatch]]:
        reader = self.reader
        for tally, batches in open_files(self.job, reader.files, reader.scratch, self.advance):
            self.tallies.append(tally)
            yield from ((tally, batch) for batch in batches)

    def _within_limit(self, batch: RawBatch) -> RawBatch:
        limit = self.reader.limit
        if limit is not None and self.rows_seen + batch.table.num_rows >= limit:
            batch.table = batch.table.slice(0, limit - self.rows_seen)
            if batch.bad_rows:
                last_line = batch.sources()[batch.table.num_rows - 1].line
                batch.bad_rows = [
                    row for row in batch.bad_rows if (row.error.line or 0) < last_line
                ]
        self.rows_seen += batch.table.num_rows
        return batch

    def _take(self, batch: RawBatch, tally: Tally) -> pa.Table | None:
        account, rows = tally.account, batch.table.num_rows
        observed = self.columns.observe(batch, account.path, tally.delimiter)
        table, bad_rows = None, batch.bad_rows
        lines = batch.lines() if self.job.spec.provenance else None
        if self.job.spec.provenance and account.sheet and not self.reader.has_sheets:
            self.reader.has_sheets = True
            self.is_outdated |= self.plan is not None
        if rows and not self.is_outdated:
            plan = self.columns.plan()
            self.plan = plan if self.plan is None else self.plan
            self.is_outdated = plan != self.plan or None in plan.values()
        if rows and not self.is_outdated:
            table, misfits = self._convert(observed, rows)
            if misfits:
                unfit = self._unfit_rows(batch, observed, misfits, account.path)
                bad_rows = sorted([*bad_rows, *unfit.values()], key=lambda row: row.error.line or 0)
                kept = pa.array([row not in unfit for row in range(rows)])
                table, lines = table.filter(kept), lines and lines.filter(kept)
        if bad_rows and not self.job.spec.allow_rejects:
            raise bad_rows[0].error
        if bad_rows:
            self.reader.rejects.add(bad_rows)
        account.rows_read += rows + len(batch.bad_rows)
        account.rows_rejected += len(bad_rows)
        if table is None:
            return None
        account.rows_loaded += table.num_rows
        return self._finished(table, account, lines)

    def _convert(self, observed: Observed, rows: int) -> tuple[pa.Table, dict[str, pa.Array]]:
        columns, misfits = {}, {}
        for name, reading in (self.plan or {}).items():
            assert reading, "a plan with a column in doubt is never used"
            if name not in observed.finishes:
                columns[name] = pa.nulls(rows, reading.type)
                continue
            columns[name], unfit = observed.finishes[name](reading)
            if unfit is not None:
                misfits[name] = unfit
        return pa.Table.from_arrays(list(columns.values()), names=list(columns)), misfits

    def _unfit_rows(
        self, batch: RawBatch, observed: Observed, misfits: dict[str, pa.Array], file: str
    ) -> dict[int, BadRow]:
        """Describe rows by their first value that does not fit; just one if it ends the load."""
        sources, rows = batch.sources(), {}
        for name, unfit in misfits.items():
            column, reading = self.columns[name], (self.plan or {})[name]
            assert isinstance(column, TextColumn), "only text can fail to fit"
            assert reading
            for row in pc.indices_nonzero(unfit)[
                : None if self.job.spec.allow_rejects else 1
            ].to_pylist():
                if row not in rows:
                    value = observed.text[name][row].as_py() or ""
                    error = column.misfit_error(value, reading, file, sources[row].line)
                    rows[row] = BadRow(error, sources[row].text)
        return rows

    def _finished(self, table: pa.Table, account: FileAccount, lines: pa.Array) -> pa.Table:
        table = self.job.transform(table) if self.job.transform else table
        if self.job.spec.provenance:
            table = with_provenance(table, account.path, lines, self.reader.loaded_at)
            table = with_sheet(table, account.sheet) if self.reader.has_sheets else table
        self.schema = table.schema
        return table

    def _result(self) -> LoadResult:
        described, notes = self.columns.describe()
        by_name = {(column.name, column.type): column for column in described}
        accounts = [tally.account for tally in self.tallies]
        if self.job.spec.decimal_mark is None and any(
            r and r.variant == "," for r in (self.plan or {}).values()
        ):
            for account in accounts:
                account.inferred["decimal_mark"] = ","
        prefix = "{}: " if len(accounts) > 1 else ""
        file_notes = [
            prefix.format(t.account.path) + note for t in self.tallies for note in t.notes
        ]
        return LoadResult(
            self.job.name,
            rows_read=sum(account.rows_read for account in accounts),
            rows_loaded=sum(account.rows_loaded for account in accounts),
            rows_rejected=sum(account.rows_rejected for account in accounts),
            files=accounts,
            first_rejects=[
                Reject(e.file, e.line, e.column, e.problem) for e in self.reader.rejects.errors
            ],
            columns=[
                by_name.get((each.name, type_name(each.type)))
                or LoadedColumn(
                    each.name,
                    type_name(each.type),
                    "provenance" if is_provenance(each.name) else "declared",
                )
                for each in self.schema
            ],
            notes=[*self.job.notes, *file_notes, *notes],
        )
