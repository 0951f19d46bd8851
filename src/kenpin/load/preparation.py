"""Reads the chosen files and checks them against the destination, which it leaves as it is."""

from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from kenpin.engines import Mode
from kenpin.errors import DataError, KenpinError, suggest
from kenpin.language import tr
from kenpin.load import corrections, warnings
from kenpin.load.destinations import RECEIPT_KEY, Delivery, Destination
from kenpin.load.inputs import InputFile
from kenpin.load.job import LoadJob
from kenpin.load.merge_keys import MergeKeys
from kenpin.load.merging import Merge
from kenpin.load.read import Reader
from kenpin.load.receipt import LoadedFile, Receipt
from kenpin.load.rejects import new_rejects_path
from kenpin.load.schema_change import Existing, Fit, Fitter, conformed_rows, refuse_changes
from kenpin.load.selection import Selection, refuse_copy
from kenpin.load.spec import column_key
from kenpin.load.spool import write_parquet
from kenpin.load.start import settings_digest
from kenpin.load.strays import Strays, find_strays
from kenpin.load.types import is_text
from kenpin.progress import Progress
from kenpin.results.load import FileAccount, LoadResult
from kenpin.storage import protocol_of

_MOST_REJECTED = 0.5


@dataclass
class Preparation:
    job: LoadJob
    destination: Destination
    existing: Existing | None
    # What the new receipt goes on from.
    earlier: Receipt
    selection: Selection
    scratch: Path
    progress: Progress
    # The records of the files that were read, once they are.
    loaded: list[LoadedFile] = field(default_factory=list)
    _fit: Fit | None = None
    _rows_removed: int = 0

    def __post_init__(self) -> None:
        self.parquet = self.scratch / "rows.parquet"
        self.rejects_path = new_rejects_path(self.job.name)
        self.reader = Reader(
            self.job,
            self.merge.files if self.merge else self.selection.new,
            self.scratch,
            self.progress,
            rereads=self.merge.rereads if self.merge else (),
            habits=self.earlier.habits,
            metadata=lambda result: {RECEIPT_KEY: self.receipt(result).to_json()},
        )
        self.reader.parts = []

    @cached_property
    def merge(self) -> Merge | None:
        if self.job.spec.mode != "merge":
            return None
        records = self.selection.ledger.records
        is_accounted = self.earlier.other_rows == "none" and not any(
            each.is_from_state for each in records
        )
        return Merge(self.selection, self.existing, is_accounted)

    @property
    def _fixed_columns(self) -> Existing | None:
        """The destination, if the new rows have to fit its columns."""
        is_free = self.earlier.is_untyped or not (self.job.keeps_rows or self.destination.is_table)
        return None if is_free else self.existing

    def prepare(self) -> tuple[LoadResult, Delivery | None]:
        """Return no delivery where no row comes or goes, and no column is known."""
        has_input = self.reader.files or self.job.source
        result = self._read_and_check() if has_input else LoadResult(self.job.name)
        key, remove = self._settle(result)
        if not result.columns:
            if remove is None:
                return result, None
            write_parquet([remove.slice(0, 0)], self.parquet)
        self.destination.stored_schema(pq.read_schema(self.parquet))
        if result.rows_rejected:
            self.reader.rejects.keep(self.job.base_dir, self.rejects_path)
            result.rejects_path = str(self.job.base_dir / self.rejects_path)
        result.rows_removed = self._rows_removed
        mode: Mode = "merge" if self.merge else "append"
        if not self.job.keeps_rows or self.earlier.is_untyped:
            mode, key = "replace", []
        receipt = self.receipt(result)
        return result, Delivery(
            self.parquet, mode, key, receipt, self.existing, remove, self.job.keeps_rows
        )

    def _read_and_check(self) -> LoadResult:
        files = self.reader.files
        with ThreadPoolExecutor(max_workers=1) as beside:
            # The receipt needs these only after the last row. Reading fetches the remote files.
            local = [file for file in files if not protocol_of(file.location)]
            beside.map(lambda file: file.fingerprint(self.scratch), local)
            try:
                result = self._read()
            finally:
                beside.shutdown(cancel_futures=True)
        for file in files:
            file.refuse_if_changed()
        faults = self.reader.faults
        if self.merge and result.columns:
            self._merge_keys.add_faults(faults, self._read_lines)
        if not faults.count:
            self._refuse_mostly_rejected()
            self._refuse_emptying(result)
        if refused := self._fit and [each for each in self._fit.changes if not each.is_accepted]:
            faults.add(refuse_changes(refused, self.destination.name))
        faults.raise_any()
        self._check_each_file(result)
        return result

    def _read(self) -> LoadResult:
        """Read the files into the destination's own types, wherever those hold every value."""
        existing, reader = self._fixed_columns, self.reader
        if existing is None:
            return reader.read(self.parquet)
        reader.text_columns = [each.name for each in existing.schema if is_text(each.type)]
        while True:
            result = reader.read(self.parquet)
            if not result.columns:
                return result
            stored_schema = self.destination.stored_schema
            self._fit = Fitter(
                self.parquet, result.columns, existing, stored_schema, self.job
            ).fit()
            if not self._must_read_again(self._fit, result):
                break
        result.columns_changed = bool(self._fit.changes)
        if all(change.is_accepted for change in self._fit.changes):
            self._conform(self._fit, result)
        return result

    def _must_read_again(self, fit: Fit, result: LoadResult) -> bool:
        reader = self.reader
        if self.job.accept_schema_change:
            more = set(fit.needs_text) - set(reader.text_columns)
            reader.text_columns = [*reader.text_columns, *more]
            return bool(more)
        if reader.strays:
            return False
        reader.strays = self._find_strays(fit)
        return bool(reader.strays)

    def _find_strays(self, fit: Fit) -> dict[str, Strays]:
        delimiter, spec = self.reader.parts[0].tally.delimiter, self.job.spec
        found = {
            name: find_strays(self.parquet, name, earlier, spec, delimiter)
            for name, earlier in fit.now_text.items()
        }
        return {name: strays for name, strays in found.items() if strays}

    def _conform(self, fit: Fit, result: LoadResult) -> None:
        result.notes += [tr("accepted: {change}", change=change.text) for change in fit.changes]
        if fit.lacking:
            result.notes.append(
                tr(
                    "not in the new rows, so left to the destination: {lacking}.",
                    lacking=", ".join(fit.lacking),
                )
            )
        if not fit.schema.equals(pq.read_schema(self.parquet)):
            fitted = self.scratch / "fitted.parquet"
            rows = conformed_rows(self.parquet, fit.schema, self.destination.name)
            write_parquet(rows, fitted, self.reader.metadata(result))
            fitted.replace(self.parquet)

    @cached_property
    def _merge_keys(self) -> MergeKeys:
        names = {column_key(name): name for name in pq.read_schema(self.parquet).names}
        for name in self.job.spec.key:
            if column_key(name) not in names:
                raise KenpinError(
                    tr("the key `{name}` is not a column.", name=name),
                    fix=suggest(name, names.values()),
                )
        key = [names[column_key(name)] for name in self.job.spec.key]
        return MergeKeys(self.parquet, key, self.reader.parts)

    def _read_lines(self) -> pa.ChunkedArray:
        """Read the files again for their rows' lines, which only a fault needs."""
        reader = replace(self.reader, keeps_lines=True)
        reader.read(self.scratch / "again.parquet")
        return pa.chunked_array(reader.lines, pa.int64())

    def _refuse_mostly_rejected(self) -> None:
        spec, reader = self.job.spec, self.reader
        most = spec.max_reject_share
        if most is None:
            most = 1 if spec.like_embulk else _MOST_REJECTED
        for account in (part.tally.account for part in reader.new_parts):
            if account.rows_rejected and account.rows_rejected / account.rows_read > most:
                first = next((e for e in reader.rejects.errors if e.file == account.label), None)
                raise DataError(
                    tr(
                        "{rows_rejected:,} of its {rows_read:,} rows would be rejected, which is "
                        "over {most:g}%. The first: {first}",
                        rows_rejected=account.rows_rejected,
                        rows_read=account.rows_read,
                        most=most * 100,
                        first=first,
                    ),
                    file=account.label,
                    fix=tr("If so many rejects are expected, raise `max_reject_share`, up to 1."),
                )

    def _refuse_emptying(self, result: LoadResult) -> None:
        rows = self.existing.rows if self.existing else 0
        if self.job.keeps_rows or not rows or result.rows_loaded or self.job.spec.allow_empty:
            return
        problem = tr("the load has no rows, and would replace {rows:,}.", rows=rows)
        if first := self.reader.rejects.first:
            problem = tr(
                "{problem} Every row was rejected; the first: {first}", problem=problem, first=first
            )
        raise DataError(
            problem,
            file=self.destination.name,
            fix=tr("Check the export. If an empty result is right, set `allow_empty: true`."),
        )

    def _check_each_file(self, result: LoadResult) -> None:
        job, selection = self.job, self.selection
        empty, seen = [], dict[str, InputFile]()
        for file, accounts in self._accounts().items():
            if not any(account.rows_read for account in accounts):
                self._refuse_emptied(file)
                empty.append(file.name)
            elif file in selection.copies:
                raise refuse_copy(file, selection.copies[file])
            elif not job.keeps_rows and job.spec.copies == "stop":
                first = seen.setdefault(file.fingerprint(self.scratch), file)
                if first is not file:
                    result.findings.append(warnings.loaded_copy(job, file.name, first.name))
        if empty and job.is_incremental and not job.spec.allow_empty:
            result.findings.append(warnings.empty_files(job, empty))
        for _, tally in self.reader.new_parts:
            label = tally.account.label
            result.findings += [warnings.incomplete(job, label, sign) for sign in tally.warnings]

    def _refuse_emptied(self, file: InputFile) -> None:
        if file in self.selection.corrected:
            raise DataError(
                tr("this file had rows when it was loaded, and now has none."),
                file=file.name,
                fix=tr(
                    "If each content under this name is a new file, set `reused_name: true`. To "
                    "take its rows out, run it once with --remove {name}.",
                    name=file.name,
                ),
            )

    def _settle(self, result: LoadResult) -> tuple[list[str], pa.Table | None]:
        """Return the key of a merge, and the marks of the destination's rows that go."""
        selection, existing = self.selection, self.existing
        namesakes = {f: selection.namesakes[f] for f in selection.new if f in selection.namesakes}
        if namesakes and existing and existing.rows and result.rows_loaded:
            key = self._merge_keys.key if self.merge else []
            corrections.refuse_moved_versions(
                namesakes, key, self.parquet, self.reader.parts, self.destination, existing
            )
        if self.merge:
            if not result.columns:
                return [], None
            remove = self.merge.settle(self._merge_keys, self.destination)
            self._rows_removed = remove.num_rows if remove else 0
            return list(self._merge_keys.key), remove
        corrected = {file: selection.ledger.records[n] for file, n in selection.corrected.items()}
        if not existing or not (ended := [*corrected.values(), *selection.removed]):
            return [], None
        remove, self._rows_removed = corrections.find_rows(ended, self.destination, existing)
        if corrected:
            parts = self.reader.parts
            corrections.refuse_unrelated(corrected, self.parquet, parts, self.destination, existing)
        return [], remove

    def _accounts(self) -> dict[InputFile, list[FileAccount]]:
        accounts = defaultdict(list)
        for file, tally in self.reader.new_parts:
            if file:
                accounts[file].append(tally.account)
        return accounts

    def receipt(self, result: LoadResult) -> Receipt:
        job, earlier, parts = self.job, self.earlier, self.reader.new_parts
        self.loaded = [self._record(file, each) for file, each in self._accounts().items()]
        files = self.selection.records_with(self.loaded) if job.keeps_rows else self.loaded
        rows_kept = (
            self.existing.rows - self._rows_removed if job.keeps_rows and self.existing else 0
        )
        is_made_here = self.existing is None or earlier.is_untyped
        is_guessed = any(each.origin == "inferred" for each in result.columns) or not result.columns
        has_unlisted_rows = job.source or self.selection.forgets_rows
        return Receipt(
            settings_digest(job),
            [each for each in files if not each.is_from_state],
            None if self.merge else rows_kept + result.rows_loaded,
            job.bookmark() if job.bookmark else earlier.bookmark,
            self._fit.lacking if self._fit else earlier.lacking,
            "accepted"
            if has_unlisted_rows and earlier.other_rows == "none"
            else earlier.other_rows,
            is_untyped=is_made_here and is_guessed and not result.rows_loaded,
            inbox=self.selection.ledger.inbox,
            habits=parts[-1].tally.habits if parts else earlier.habits,
        )

    def _record(self, file: InputFile, accounts: list[FileAccount]) -> LoadedFile:
        labels = list(dict.fromkeys(account.path for account in accounts))
        rejected = sum(account.rows_rejected for account in accounts)
        return LoadedFile(
            file.name,
            file.fingerprint(self.scratch),
            file.place,
            self.selection.ledger.first_place(file),
            file.stamp,
            file.size(self.scratch),
            rows=sum(account.rows_loaded for account in accounts),
            rejected=rejected,
            rejects_path=self.rejects_path if rejected else None,
            loaded_at=self.reader.loaded_at(file).isoformat() if self.job.has_provenance else None,
            keys=self.merge.key_digests.get(file, "") if self.merge else "",
            labels=[] if labels == [file.name] else labels,
        )
