"""One load, in the order that it happens: choose files, read, check, stage, swap."""

import hashlib
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import pyarrow.parquet as pq

from kenpin import __version__
from kenpin.engines import Mode, Relation
from kenpin.errors import DataError, KenpinError, suggest
from kenpin.load.destinations import RECEIPT_KEY, Delivery, Destination, open_destination
from kenpin.load.inputs import InputFile, find_inputs
from kenpin.load.job import LoadJob
from kenpin.load.merging import keep_latest_rows
from kenpin.load.read import Reader
from kenpin.load.receipt import Receipt
from kenpin.load.schema_change import Existing, Fitter, conformed_rows, refuse_changes
from kenpin.load.spec import LoadSpec, column_key
from kenpin.load.spool import write_parquet
from kenpin.load.types import is_text
from kenpin.progress import SILENT, Progress
from kenpin.results.load import LoadResult
from kenpin.storage import protocol_of, scratch_folder


@dataclass
class PendingLoad:
    """A load that is read, checked and staged. Readers see none of it until `commit`."""

    result: LoadResult
    # None if the load was skipped.
    delivery: Delivery | None = None
    # A table destination's staging table.
    staged: Relation | None = None
    _cleanup: ExitStack = field(default_factory=ExitStack)

    def commit(self, destination: Destination) -> LoadResult:
        with self._cleanup:
            if self.delivery:
                try:
                    destination.publish(self.delivery, self.staged)
                except BaseException:
                    with suppress(KenpinError):
                        self.discard(destination)
                    raise
                self.result.status, self.delivery = "loaded", None
        return self.result

    def rehearse(self, destination: Destination) -> None:
        """Raise what `commit` would, and change nothing."""
        if self.delivery:
            destination.rehearse(self.delivery, self.staged)

    def discard(self, destination: Destination) -> None:
        with self._cleanup:
            if self.delivery:
                self.result.status, self.delivery = "held", None
                destination.discard(self.staged)


def run_load(job: LoadJob, destination: Destination, progress: Progress = SILENT) -> LoadResult:
    return prepare_load(job, destination, progress).commit(destination)


def load_to_address(
    spec: LoadSpec, address: str, accept_schema_change: bool, progress: Progress = SILENT
) -> LoadResult:
    """Load files into a Parquet file, `FILE.duckdb:TABLE` or a database URL."""
    job = LoadJob(spec.path, spec, accept_schema_change=accept_schema_change)
    with open_destination(address, progress=progress) as destination:
        return run_load(job, destination, progress)


def prepare_load(
    job: LoadJob, destination: Destination, progress: Progress = SILENT
) -> PendingLoad:
    with ExitStack() as cleanup:
        files = [] if job.source else find_inputs(job)
        _refuse_own_input(files, destination)
        existing = destination.existing()
        mode = _choose_mode(job, destination, existing)
        scratch = cleanup.enter_context(scratch_folder(beside=destination.staged_beside))
        load = _Load(job, destination, existing, mode, scratch, progress)
        new_files = load.choose_files(files)
        if new_files or job.source:
            result, delivery = load.read_and_check(new_files)
            with progress.task(f"Writing {destination.name}"):
                staged = destination.stage(delivery)
            pending = PendingLoad(result, delivery, staged, cleanup.pop_all())
        else:
            reason = "the files and settings are unchanged" if mode == "replace" else "no new file"
            pending = PendingLoad(
                LoadResult(job.name, "skipped", notes=[f"{reason} since the last load."])
            )
    chosen = {file.name for file in new_files}
    pending.result.files_already_loaded = [file.name for file in files if file.name not in chosen]
    pending.result.destination, pending.result.mode = destination.name, mode
    return pending


def _refuse_own_input(files: list[InputFile], destination: Destination) -> None:
    place = (
        destination.name if protocol_of(destination.name) else os.path.realpath(destination.name)
    )
    if any(place in (file.location, os.path.realpath(file.location)) for file in files):
        raise KenpinError(
            "the destination is also an input of this load.",
            file=destination.name,
            fix="Write somewhere else, or narrow the path.",
        )


def _choose_mode(job: LoadJob, destination: Destination, existing: Existing | None) -> Mode:
    if job.spec.mode is None and existing and destination.is_table:
        raise KenpinError(
            f"this table exists, with {existing.rows:,} rows.",
            file=destination.name,
            fix="Say what to do with them: --mode replace, append or merge.",
        )
    return job.spec.mode or "replace"


@dataclass
class _Load:
    job: LoadJob
    destination: Destination
    existing: Existing | None
    mode: Mode
    scratch: Path
    progress: Progress
    notes: list[str] = field(default_factory=list)
    lacking: list[str] = field(default_factory=list)

    @property
    def settings(self) -> str:
        # Another version may read the same file differently.
        spec = self.job.spec.model_dump_json(exclude={"mode", "allow_empty"}, exclude_unset=True)
        return hashlib.sha256(f"{__version__}{spec}{self.job.other_settings}".encode()).hexdigest()

    @property
    def earlier(self) -> Receipt:
        """The receipt of the rows that the destination has; an emptied table has had no file."""
        existing = self.existing
        if existing and existing.receipt and (existing.rows or existing.receipt.rows == 0):
            return existing.receipt
        return Receipt()

    def choose_files(self, files: list[InputFile]) -> list[InputFile]:
        """Return the files to read: all of them, or those that the destination has not had."""
        earlier, job = self.earlier, self.job
        if self.mode == "replace" and not job.skip_unchanged:
            return files
        now = {file.name: [file.fingerprint(self.scratch)] for file in files}
        if self.mode == "replace":
            rows = self.existing and self.existing.rows
            is_unchanged = (earlier.settings, earlier.files, earlier.rows) == (
                self.settings,
                now,
                rows,
            )
            return [] if is_unchanged else files
        # A merge of an old version of a file changes rows back; an append would repeat them.
        versions = slice(-1, None) if self.mode == "merge" else slice(None)
        had = {
            name
            for name, (version,) in now.items()
            if version in earlier.files.get(name, [])[versions]
        }
        changed = [name for name in now if name in earlier.files and name not in had]
        if changed and self.mode == "append":
            if job.spec.incremental:
                raise DataError(
                    "this file changed after it was loaded; appending it could double rows.",
                    file=changed[0],
                    fix="Give new data a new file name, or use `mode: merge` with a `key`.",
                )
            self.notes.append(
                f"{changed[0]} was appended before with other content; those rows stay."
            )
        if job.spec.incremental or job.skip_unchanged:
            return [file for file in files if file.name not in had]
        if had and self.mode == "append":
            self.notes.append(
                f"{min(had)} was appended before, so its rows are now there twice."
                " `incremental: true` passes over such files."
            )
        return files

    def read_and_check(self, files: list[InputFile]) -> tuple[LoadResult, Delivery]:
        parquet = self.scratch / "rows.parquet"
        with ThreadPoolExecutor(max_workers=1) as beside:
            # The receipt needs these only after the last row. Reading fetches the remote files.
            local = [file for file in files if not protocol_of(file.location)]
            beside.map(lambda file: file.fingerprint(self.scratch), local)
            try:
                reader, result = self._read(files, parquet)
            finally:
                beside.shutdown(cancel_futures=True)
        for file in files:
            file.refuse_if_changed()
        self._refuse_emptying(result, reader)
        key = self._key(parquet) if self.mode == "merge" else []
        if key and (superseded := keep_latest_rows(parquet, key, result.files)):
            self.notes.append(f"{superseded:,} rows gave way to a later file's row with their key.")
        self.destination.stored_schema(pq.read_schema(parquet))
        result.notes += self.notes
        result.rejects_path = reader.rejects.keep(self.job.base_dir, self.job.name)
        result.status = "held"
        return result, Delivery(
            parquet, self.mode, key, self._receipt(files, result), self.existing
        )

    def _read(self, files: list[InputFile], parquet: Path) -> tuple[Reader, LoadResult]:
        """Read the files into the destination's own types, wherever those hold every value."""
        existing, job = self.existing, self.job
        reader = Reader(job, files, self.scratch, self.progress)
        reader.metadata = lambda result: {RECEIPT_KEY: self._receipt(files, result).to_json()}
        if existing is None or (self.mode == "replace" and not self.destination.is_table):
            return reader, reader.read(parquet)
        text_columns = [each.name for each in existing.schema if is_text(each.type)]
        while True:
            reader = replace(reader, text_columns=text_columns)
            result = reader.read(parquet)
            fit = Fitter(
                parquet,
                result.columns,
                existing,
                self.mode != "replace",
                self.destination.stored_schema,
                job,
            ).fit()
            if fit.changes and not job.accept_schema_change:
                self._refuse_emptying(result, reader)
                raise refuse_changes(fit.changes, self.destination.name)
            if set(fit.needs_text) <= set(text_columns):
                break
            text_columns += fit.needs_text
        self.notes += [f"accepted: {change}" for change in fit.changes]
        self.lacking = fit.lacking
        if fit.lacking:
            self.notes.append(
                f"not in the new rows, so left to the destination: {', '.join(fit.lacking)}."
            )
        if not fit.schema.equals(pq.read_schema(parquet)):
            fitted = self.scratch / "fitted.parquet"
            write_parquet(
                conformed_rows(parquet, fit.schema, self.destination.name),
                fitted,
                reader.metadata(result),
            )
            fitted.replace(parquet)
        return reader, result

    def _refuse_emptying(self, result: LoadResult, reader: Reader) -> None:
        rows = self.existing.rows if self.existing else 0
        if (
            self.mode == "replace"
            and rows
            and not result.rows_loaded
            and not self.job.spec.allow_empty
        ):
            cause = (
                f" Every row was rejected; the first: {reader.rejects.first}"
                if reader.rejects.first
                else ""
            )
            raise DataError(
                f"the load has no rows, and would replace {rows:,}.{cause}",
                file=self.destination.name,
                fix="Check the export. If an empty result is right, set `allow_empty: true`.",
            )

    def _key(self, parquet: Path) -> list[str]:
        names = {column_key(name): name for name in pq.read_schema(parquet).names}
        for name in self.job.spec.key:
            if column_key(name) not in names:
                raise KenpinError(
                    f"the key `{name}` is not a column.", fix=suggest(name, names.values())
                )
        return [names[column_key(name)] for name in self.job.spec.key]

    def _receipt(self, files: list[InputFile], result: LoadResult) -> Receipt:
        is_replace = self.mode == "replace"
        versions = {} if is_replace else dict(self.earlier.files)
        for file in files:
            version = file.fingerprint(self.scratch)
            versions[file.name] = [
                *(v for v in versions.get(file.name, []) if v != version),
                version,
            ]
        earlier_rows = 0 if is_replace or not self.existing else self.existing.rows
        return Receipt(
            self.settings,
            versions,
            None if self.mode == "merge" else earlier_rows + result.rows_loaded,
            self.job.bookmark() if self.job.bookmark else None,
            self.lacking,
        )
