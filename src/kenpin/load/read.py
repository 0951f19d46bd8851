"""Reads a load's files into one typed, checked Parquet file.

Types are settled by every value, not by a sample. Rows are written under the types that the
rows so far suggest; if a later row changes those, the rest is only looked at, and the files
are read once more.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from kenpin.errors import DataError
from kenpin.language import tr
from kenpin.load.batches import BadRow, EmptyFileError, RawBatch, Tally
from kenpin.load.faults import DESCRIBED, LINES_LISTED, Faults
from kenpin.load.formats import open_files
from kenpin.load.habits import Habits
from kenpin.load.inputs import InputFile, find_inputs
from kenpin.load.job import LoadJob
from kenpin.load.prefetch import prefetch
from kenpin.load.provenance import is_provenance, with_provenance, with_sheet
from kenpin.load.rejects import Rejects
from kenpin.load.spec import column_key
from kenpin.load.spool import write_parquet
from kenpin.load.strays import Strays, take_out_strays
from kenpin.load.table import Columns, Observed, Plan
from kenpin.load.types import type_name
from kenpin.load.values.column import TextColumn
from kenpin.progress import SILENT, Advance, Progress
from kenpin.results.load import FileAccount, LoadedColumn, LoadResult, Reject
from kenpin.storage import scratch_folder

# Past this, the settings are wrong for the file, and to read on would only take long.
_MOST_BROKEN_ROWS = 10_000


class Part(NamedTuple):
    """A file, a member of an archive, or the rows of a source that is not files."""

    file: InputFile | None
    tally: Tally


class _Misfits(NamedTuple):
    """The values of one column of a batch that do not fit its type."""

    text: pa.Array
    mask: pa.Array
    # From a value, its file and its line.
    error: Callable[[str, str, int], DataError]


@dataclass
class Reader:
    job: LoadJob
    files: Sequence[InputFile]
    scratch: Path
    progress: Progress = SILENT
    # Columns that stay text whatever they hold, because the destination has them so.
    text_columns: Collection[str] = ()
    # Values that do not fit the destination's type, by column.
    strays: Mapping[str, Strays] = field(default_factory=dict)
    # Files that the destination has, which are read only to be compared with the new ones.
    rereads: Collection[InputFile] = ()
    habits: Habits = field(default_factory=Habits)
    # Stop after this many rows.
    limit: int | None = None
    # Gives the file's key-value metadata, once all rows are read.
    metadata: Callable[[LoadResult], Mapping[str, str]] = lambda result: {}
    started_at: datetime = field(default_factory=lambda: datetime.now(UTC))
    has_sheets: bool = False
    keeps_lines: bool = False

    # What the last pass found.
    parts: list[Part] = field(init=False)
    rejects: Rejects = field(init=False)
    faults: Faults = field(init=False)
    # With `keeps_lines`, the line of each row that was written.
    lines: list[pa.Array] = field(init=False)

    def read(self, into: Path) -> LoadResult:
        """Write the good rows, and leave the others in `rejects` or `faults`.

        If an incremental load's files are all empty, nothing is written and there are no columns.
        """
        job = self.job
        may_differ = job.accept_schema_change or job.spec.allow_new_columns or bool(self.rereads)
        columns = Columns(job.spec, self.text_columns, may_differ)
        description = tr("Reading {name}", name=job.name)
        # With a limit, most files are never fetched.
        size = 0 if self.limit else self._fetch()
        while True:
            self.parts, self.lines = [], []
            self.rejects, self.faults = Rejects(self.scratch), Faults()
            with self.progress.task(description, size or None, "bytes") as advance:
                attempt = _Pass(self, columns, advance)
                try:
                    with closing(prefetch(attempt.tables())) as tables:
                        write_parquet(tables, into, attempt.metadata)
                except DataError as last:
                    self.faults.add(last)
                    self.faults.raise_any()
            if attempt.result:
                return attempt.result
            description = tr(
                "Reading {name} again, with the types that its last rows need", name=job.name
            )

    def loaded_at(self, file: InputFile | None) -> datetime:
        """Files of one name, such as a held one and today's, differ in this alone."""
        earlier = self._namesakes[file.name].index(file) if file else 0
        return self.started_at + timedelta(microseconds=earlier)

    @cached_property
    def _namesakes(self) -> dict[str, list[InputFile]]:
        by_name: dict[str, list[InputFile]] = {}
        for file in self.files:
            by_name.setdefault(file.name, []).append(file)
        return by_name

    @property
    def new_parts(self) -> list[Part]:
        return [part for part in self.parts if part.file not in self.rereads]

    def _fetch(self) -> int:
        """Bring the files to this machine, and return their size."""
        size, description = 0, tr("Fetching {name}", name=self.job.name)
        with self.progress.task(description, len(self.files), "files") as advance:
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
        reader = Reader(job, files, scratch, progress, limit=limit)
        result = reader.read(into)
    reader.faults.raise_any()
    if not result.columns:
        raise _no_columns(job.spec.path)
    return result


def _no_columns(file: str) -> DataError:
    problem = tr("there are no records with keys, so there are no columns.")
    return DataError(problem, file=file, fix=tr("Check the file."))


class _Pass:
    """One reading of all the files."""

    def __init__(self, reader: Reader, columns: Columns, advance: Advance) -> None:
        self.reader, self.job, self.columns, self.advance = reader, reader.job, columns, advance
        # What the first rows were written under, and whether a later row has changed it.
        self.plan: Plan | None = None
        self.is_outdated = False
        self.rows_seen = self.broken_rows = 0
        # The columns of the new files so far, by `column_key`.
        self.names: dict[str, str] = {}
        self.schema = pa.schema([])
        # Both are filled at the end, if the plan held.
        self.result: LoadResult | None = None
        self.metadata: dict[str, str] = {}

    def tables(self) -> Iterator[pa.Table]:
        reader = self.reader
        with closing(prefetch(self._batches())) as batches:
            for part, batch in batches:
                self._refuse_lost_columns(batch, part)
                table = self._take(self._within_limit(batch), part)
                if table is not None:
                    yield table
                if reader.limit is not None and self.rows_seen >= reader.limit:
                    break
        file = reader.parts[0].tally.account.path if len(reader.parts) == 1 else self.job.spec.path
        plan = self.columns.plan()
        if not plan and (reader.faults.count or (self.job.is_incremental and not self.rows_seen)):
            self.result = self._result()
            return
        self.columns.check_finished(file)
        if not plan:
            raise reader.rejects.first or _no_columns(file)
        if self.is_outdated or self.plan not in (None, plan):
            return
        if self.plan is None:
            self.plan = plan
            no_rows = self._convert(Observed(), 0)[0]
            yield self._finished(no_rows, reader.parts[0], pa.array([], pa.int64()))
        self.result = self._result()
        self.metadata.update(reader.metadata(self.result))

    def _batches(self) -> Iterator[tuple[Part, RawBatch]]:
        reader, habits = self.reader, self.reader.habits
        inputs: list[InputFile | None] = [*reader.files]
        for file in inputs or [None]:
            is_new = file not in reader.rereads
            files, earlier = [file] if file else [], habits if is_new else None
            for tally, batches in open_files(
                self.job, files, reader.scratch, self.advance, earlier
            ):
                reader.parts.append(part := Part(file, tally))
                try:
                    yield from ((part, batch) for batch in batches)
                except EmptyFileError:
                    if not self.job.is_incremental:
                        raise
                habits = tally.habits if is_new else habits

    def _refuse_lost_columns(self, batch: RawBatch, part: Part) -> None:
        """Where files may differ only because columns may be added, none may go."""
        job, reader = self.job, self.reader
        may_lack = job.accept_schema_change or job.spec.allow_missing_fields
        is_unchecked = job.spec.allow_new_columns or reader.rereads
        if may_lack or not is_unchecked or batch.origins is not None or part.file in reader.rereads:
            return
        names = {column_key(name): name for name in batch.table.column_names}
        if lost := [name for key, name in self.names.items() if key not in names]:
            raise DataError(
                tr(
                    "this file lacks columns that an earlier one has: {lost}.", lost=", ".join(lost)
                ),
                file=part.tally.account.label,
                fix=tr(
                    "If that is right, set `allow_missing_fields: true`: absent columns are NULL."
                ),
            )
        self.names = names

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

    def _take(self, batch: RawBatch, part: Part) -> pa.Table | None:
        reader, account, rows = self.reader, part.tally.account, batch.table.num_rows
        strays = take_out_strays(batch, reader.strays, self.job.spec) if reader.strays else {}
        observed = self.columns.observe(batch, account.label, part.tally.delimiter)
        if rows and not self.is_outdated:
            self._check_plan(account)
        table, misfits = None, dict[str, _Misfits]()
        if rows and not self.is_outdated:
            table, misfits = self._convert(observed, rows)
            misfits |= {n: _Misfits(*each, reader.strays[n].error) for n, each in strays.items()}
        needs_lines = misfits or self.job.has_provenance or reader.keeps_lines
        lines = batch.lines() if needs_lines else None
        if self.job.spec.allow_rejects:
            self._reject(batch, list(misfits.values()), account.label)
        else:
            self._note_faults(batch, list(misfits.values()), lines, account.label)
        account.rows_read += rows + len(batch.bad_rows)
        account.rows_rejected += len(batch.bad_rows)
        if table is None:
            return None
        if misfits:
            kept = _rows_that_fit(list(misfits.values()))
            table, lines = table.filter(kept), pc.filter(lines, kept)
        account.rows_rejected += rows - table.num_rows
        account.rows_loaded += table.num_rows
        if reader.keeps_lines:
            reader.lines.append(lines)
        return self._finished(table, part, lines)

    def _check_plan(self, account: FileAccount) -> None:
        plan = self.columns.plan()
        if self.job.has_provenance and account.sheet and not self.reader.has_sheets:
            self.reader.has_sheets, self.is_outdated = True, self.plan is not None
        self.plan = plan if self.plan is None else self.plan
        self.is_outdated |= plan != self.plan or None in plan.values()

    def _convert(self, observed: Observed, rows: int) -> tuple[pa.Table, dict[str, _Misfits]]:
        columns, misfits = {}, {}
        for name, reading in (self.plan or {}).items():
            assert reading, "a plan with a column in doubt is never used"
            if name not in observed.finishes:
                columns[name] = pa.nulls(rows, reading.type)
                continue
            columns[name], mask = observed.finishes[name](reading)
            if mask is not None and mask.true_count:
                error = partial(self._misfit_error, name)
                misfits[name] = _Misfits(observed.text[name], mask, error)
        return pa.Table.from_arrays(list(columns.values()), names=list(columns)), misfits

    def _misfit_error(self, name: str, value: str, file: str, line: int) -> DataError:
        column, reading = self.columns[name], (self.plan or {})[name]
        assert isinstance(column, TextColumn), "only text can fail to fit"
        assert reading
        return column.misfit_error(value, reading, file, line)

    def _reject(self, batch: RawBatch, misfits: list[_Misfits], file: str) -> None:
        """Keep each bad row, described by its first value that does not fit."""
        sources = batch.sources() if misfits else ()
        unfit: dict[int, BadRow] = {}
        for text, mask, error in misfits:
            for row in pc.indices_nonzero(mask).to_pylist():
                if row not in unfit:
                    line, whole = sources[row]
                    unfit[row] = BadRow(error(text[row].as_py() or "", file, line), whole)
        if rows := [*batch.bad_rows, *unfit.values()]:
            self.reader.rejects.add(sorted(rows, key=lambda row: row.error.line or 0))

    def _note_faults(
        self, batch: RawBatch, misfits: list[_Misfits], lines: pa.Array, file: str
    ) -> None:
        faults = self.reader.faults
        for row in batch.bad_rows:
            faults.add(row.error)
        for text, mask, error in misfits:
            at = lines.filter(mask)[: DESCRIBED + LINES_LISTED].to_pylist()
            values = text.filter(mask)[:DESCRIBED].to_pylist()
            first = [
                error(value or "", file, line) for value, line in zip(values, at, strict=False)
            ]
            faults.add_alike(first, at[DESCRIBED:], mask.true_count)
        self.broken_rows += len(batch.bad_rows)
        if self.broken_rows >= _MOST_BROKEN_ROWS:
            raise DataError(tr("so many rows are broken that the rest was not read."), file=file)

    def _finished(self, table: pa.Table, part: Part, lines: pa.Array) -> pa.Table:
        account = part.tally.account
        table = self.job.transform(table) if self.job.transform else table
        if self.job.has_provenance:
            table = with_provenance(table, account.path, lines, self.reader.loaded_at(part.file))
            table = with_sheet(table, account.sheet) if self.reader.has_sheets else table
        self.schema = table.schema
        return table

    def _result(self) -> LoadResult:
        described, notes = self.columns.describe()
        by_name = {(column.name, column.type): column for column in described}
        tallies = [part.tally for part in self.reader.new_parts]
        accounts = [tally.account for tally in tallies]
        if self.job.spec.decimal_mark is None and any(
            r and r.variant == "," for r in (self.plan or {}).values()
        ):
            for account in accounts:
                account.inferred["decimal_mark"] = ","
        prefix = "{}: " if len(accounts) > 1 else ""
        file_notes = [prefix.format(t.account.label) + note for t in tallies for note in t.notes]
        reread = {part.tally.account.label for part in self.reader.parts} - {
            account.label for account in accounts
        }
        return LoadResult(
            self.job.name,
            rows_read=sum(account.rows_read for account in accounts),
            rows_loaded=sum(account.rows_loaded for account in accounts),
            rows_rejected=sum(account.rows_rejected for account in accounts),
            files=accounts,
            first_rejects=[
                Reject(e.file, e.line, e.column, e.problem)
                for e in self.reader.rejects.errors
                if e.file not in reread
            ],
            columns=[
                by_name.get((each.name, type_name(each.type))) or self._added_column(each)
                for each in self.schema
            ],
            notes=[*self.job.notes, *file_notes, *notes],
        )

    def _added_column(self, column: pa.Field) -> LoadedColumn:
        is_ours = self.job.has_provenance and is_provenance(column.name)
        return LoadedColumn(
            column.name, type_name(column.type), "provenance" if is_ours else "declared"
        )


def _rows_that_fit(misfits: list[_Misfits]) -> pa.Array:
    unfit = misfits[0].mask
    for each in misfits[1:]:
        unfit = pc.or_(unfit, each.mask)
    return pc.invert(unfit)
