"""One load, in the order that it happens: choose files, read, check, stage, swap."""

import os
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field

from kenpin.engines import Relation
from kenpin.errors import KenpinError
from kenpin.language import tr
from kenpin.load import warnings
from kenpin.load.destinations import Delivery, Destination, TableDestination
from kenpin.load.held import HeldFiles
from kenpin.load.inputs import InputFile, inbox_of, matching_inputs, no_match
from kenpin.load.job import LoadJob
from kenpin.load.preparation import Preparation
from kenpin.load.receipt import LoadedFile, Receipt
from kenpin.load.rejects import kept_rejects
from kenpin.load.schema_change import Existing
from kenpin.load.selection import Selection
from kenpin.load.start import find_start
from kenpin.progress import SILENT, Progress
from kenpin.results.load import EarlierRows, LoadResult
from kenpin.storage import protocol_of, scratch_folder


@dataclass
class PendingLoad:
    """A load that is read, checked and staged. Readers see none of it until `commit`."""

    result: LoadResult
    # None if no row comes or goes.
    delivery: Delivery | None = None
    # A table destination's staging table.
    staged: Relation | None = None
    # With no delivery: a receipt that says more than the destination's, as that files have moved.
    receipt: Receipt | None = None
    existing: Existing | None = None
    # Every file that counts as loaded once this is committed.
    files: list[LoadedFile] = field(default_factory=list)
    _read: Sequence[InputFile] = ()
    _held: HeldFiles | None = None
    _cleanup: ExitStack = field(default_factory=ExitStack)

    @property
    def has_work(self) -> bool:
        """Whether `commit` has anything to write."""
        return bool(self.delivery or self.receipt or (self._held and self._held.files))

    def rehearse(self, destination: Destination) -> None:
        """Raise what `commit` would, and change nothing."""
        if self.delivery:
            destination.rehearse(self.delivery, self.staged)

    def commit(self, destination: Destination) -> LoadResult:
        with self._cleanup:
            if self.delivery:
                try:
                    destination.publish(self.delivery, self.staged)
                except BaseException:
                    with suppress(KenpinError):
                        self.discard(destination)
                    raise
                self.result.status = "loaded"
            elif self.receipt and self.existing:
                destination.store_receipt(self.receipt, self.existing)
            self.delivery = self.receipt = None
            if self._held:
                self._held.release()
        return self.result

    def preview_sql(self, destination: TableDestination) -> str:
        """Return a SELECT of what the table would hold after `commit`."""
        from kenpin.load.candidate import candidate_sql

        warehouse, relation = destination.warehouse, destination.relation
        if not (self.delivery and self.staged):
            return f"select * from {warehouse.scan(relation)} as t"
        return candidate_sql(warehouse, relation, self.staged, self.delivery)

    def keep_files(self) -> None:
        """Copy the new files, so that later loads offer their rows until one is committed."""
        if self.delivery and self._held:
            self._held.keep(self._read, self.delivery.parquet.parent)

    def hold(self) -> None:
        """End the load unpublished. The staged table stays until the next load clears it."""
        with self._cleanup:
            self.keep_files()
            if self.delivery and self._held and self._held.files:
                self.result.notes.append(self._held.how_to_take_out())
            self.delivery = self.receipt = None

    def discard(self, destination: Destination) -> None:
        with self._cleanup:
            self.receipt = None
            if self.delivery:
                self.result.status, self.delivery = "held", None
                destination.discard(self.staged)


def run_load(job: LoadJob, destination: Destination, progress: Progress = SILENT) -> LoadResult:
    return prepare_load(job, destination, progress).commit(destination)


def prepare_load(
    job: LoadJob, destination: Destination, progress: Progress = SILENT
) -> PendingLoad:
    destination.accept(job)
    with ExitStack() as cleanup:
        files = [] if job.source else matching_inputs(job)
        _refuse_own_input(files, destination)
        existing = destination.existing()
        held = HeldFiles.open(job, destination.name)
        if not (files or held.files or job.source):
            _refuse_no_files(job, existing)
        _refuse_without_mode(job, destination, existing)
        scratch = cleanup.enter_context(scratch_folder(beside=destination.staged_beside))
        earlier, selection, has_input = find_start(
            job, files, held, existing, destination.name, scratch
        )
        work = Preparation(job, destination, existing, earlier, selection, scratch, progress)
        result, delivery = work.prepare() if has_input else (LoadResult(job.name), None)
        pending = PendingLoad(result, delivery, existing=existing, _read=selection.new, _held=held)
        if delivery:
            with progress.task(tr("Writing {name}", name=destination.name)):
                pending.staged = destination.stage(delivery)
            result.notes += destination.notes
            pending._cleanup = cleanup.pop_all()
        elif job.keeps_rows and not job.source:
            pending.receipt = _if_worth_storing(work.receipt(result), destination, existing)
        elif has_input:
            work.receipt(result)
        pending.files = selection.records_with(work.loaded)
    result.status = "held" if delivery else "skipped"
    result.destination, result.mode = destination.name, job.spec.mode or "replace"
    _describe_choice(result, job, selection, has_files=bool(files or selection.new or job.source))
    return pending


def _refuse_own_input(files: list[InputFile], destination: Destination) -> None:
    place = (
        destination.name if protocol_of(destination.name) else os.path.realpath(destination.name)
    )
    if any(place in (file.location, os.path.realpath(file.location)) for file in files):
        raise KenpinError(
            tr("the destination is also an input of this load."),
            file=destination.name,
            fix=tr("Write somewhere else, or narrow the path."),
        )


def _refuse_no_files(job: LoadJob, existing: Existing | None) -> None:
    """An incremental source's inbox may be empty. A path that looks mistyped is a fault."""
    if not job.is_incremental:
        raise no_match(job)
    if job.has_position or protocol_of(job.spec.path):
        return
    inbox = inbox_of(job.spec.path, job.base_dir)
    if not inbox.is_dir() or (existing is None and any(inbox.glob("[!.]*.*"))):
        raise no_match(job)


def _refuse_without_mode(job: LoadJob, destination: Destination, existing: Existing | None) -> None:
    if job.spec.mode is None and existing and destination.is_table:
        raise KenpinError(
            tr("this table exists, with {rows:,} rows.", rows=existing.rows),
            file=destination.name,
            fix=tr("Say what to do with them: --mode replace, append, merge or by_file."),
        )


def _if_worth_storing(
    receipt: Receipt, destination: Destination, existing: Existing | None
) -> Receipt | None:
    if existing is None:
        return None
    stored = existing.receipt or Receipt(other_rows="unknown")

    def facts(each: Receipt) -> object:
        # A Parquet file would be written anew, which costs more than a new stamp saves.
        files = [(file.place, file.digest, file.is_removed) for file in each.files]
        return each.other_rows, each.files if destination.is_table else files

    return receipt if facts(receipt) != facts(stored) else None


def _describe_choice(
    result: LoadResult, job: LoadJob, selection: Selection, has_files: bool
) -> None:
    """Add what the choice of files has to say, and what is still missing of the skipped ones."""
    result.notes += selection.notes
    result.findings += selection.findings
    if not has_files and not job.remove and not job.spec.allow_empty:
        result.findings.append(warnings.empty_inbox(job))
    result.files_already_loaded = [file.name for file in selection.skipped]
    skipped = [record for record in selection.skipped.values() if not record.is_removed]
    rejected = sum(record.rejected for record in skipped)
    loaded = sum(record.rows or 0 for record in skipped)
    if skipped and all(record.rows is not None for record in skipped):
        result.earlier = EarlierRows(len(skipped), loaded, rejected)
    with_rejects = [record for record in skipped if record.rejected]
    names = [account.path for account in result.files if account.rows_rejected]
    for path in dict.fromkeys(record.rejects_path for record in with_rejects):
        labels = {label for each in with_rejects for label in (each.name, *each.labels)}
        result.first_rejects += kept_rejects(job.base_dir / str(path), labels)
        result.rejects_path = result.rejects_path or str(job.base_dir / str(path))
    if rows := result.rows_rejected + rejected:
        names += [record.name for record in with_rejects]
        total = result.rows_read + loaded + rejected
        result.findings.append(warnings.rejected(job, rows, total, names, result.rejects_path))
