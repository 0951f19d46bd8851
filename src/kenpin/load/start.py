"""Where a load starts from: what the destination is known to hold, and what is left to read."""

import hashlib
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from kenpin import __version__
from kenpin.errors import DataError, some_of
from kenpin.language import tr, translatable
from kenpin.load.file_names import readable_path
from kenpin.load.held import HeldFiles
from kenpin.load.inputs import InputFile
from kenpin.load.job import LoadJob
from kenpin.load.ledger import Ledger
from kenpin.load.receipt import LoadedFile, Receipt
from kenpin.load.schema_change import Existing
from kenpin.load.selection import Selection, select_files

_KEEP = translatable(
    "If none of them came from what is to be loaded, set `unknown_rows: keep` for one run."
)
_ADOPT = translatable(
    "If every file that is there now is among them, set `unknown_rows: adopt` for one run."
)
_START_OVER = translatable("Or empty the destination, and load everything again.")


class Start(NamedTuple):
    # What the new receipt goes on from.
    earlier: Receipt
    selection: Selection
    has_work: bool


def settings_digest(job: LoadJob) -> str:
    # Another version may read the same file differently.
    readable = job.spec.model_copy(update={"path": readable_path(job.spec.path)})
    spec = readable.model_dump_json(exclude={"mode", "allow_empty"}, exclude_unset=True)
    return hashlib.sha256(f"{__version__}{spec}{job.other_settings}".encode()).hexdigest()


def find_start(
    job: LoadJob,
    files: list[InputFile],
    held: HeldFiles,
    existing: Existing | None,
    name: str,
    scratch: Path,
) -> Start:
    """`name` is the destination's."""
    stored, rows = _receipt_of_rows(existing), existing.rows if existing else 0
    if not job.keeps_rows:
        return _start_of_replace(job, files, stored or Receipt(), rows, scratch)
    earlier = _with_other_rows(stored, rows)
    is_unknown, told = earlier.other_rows == "unknown", job.spec.unknown_rows
    if is_unknown and told != "stop":
        earlier = replace(earlier, other_rows="accepted")
    may_double = job.is_incremental and job.spec.mode != "merge" and told != "keep"
    if job.source:
        has_rows, is_at_start = job.resume(earlier.bookmark) if job.resume else (True, False)
        if is_at_start and rows and may_double:
            raise _unknown_rows(name, [_KEEP, _START_OVER])
        return Start(
            earlier, Selection(Ledger(job, earlier.files, scratch)), has_rows or not existing
        )
    taken_out, loaded_to_remove = held.take_out()
    earlier = replace(earlier, files=[*earlier.files, *taken_out])
    files = held.offered_with(files, earlier.files, scratch)
    selection = select_files(replace(job, remove=loaded_to_remove), files, earlier, scratch)
    selection.notes += held.notes
    if is_unknown and told == "adopt":
        _adopt(selection)
    if is_unknown and may_double and selection.new and not job.has_position:
        raise _unknown_rows(name, [_KEEP, _ADOPT, _START_OVER])
    return Start(earlier, selection, bool(selection.new or selection.removed))


def _receipt_of_rows(existing: Existing | None) -> Receipt | None:
    """Return the receipt, unless the table was emptied since: then it has had no file."""
    receipt = existing and existing.receipt
    if not existing or not receipt:
        return None
    if existing.rows:
        return replace(receipt, is_untyped=False)
    had_rows = receipt.rows or (receipt.rows is None and any(f.has_rows for f in receipt.files))
    return None if had_rows or receipt.bookmark else receipt


def _with_other_rows(stored: Receipt | None, rows: int) -> Receipt:
    """Fewer rows than the receipt has are a purge of old ones. More came from somewhere else."""
    receipt = stored or Receipt(rows=0)
    if not rows:
        return replace(receipt, other_rows="none")
    has_grown = receipt.rows is not None and rows > receipt.rows
    return replace(receipt, other_rows="unknown") if has_grown else receipt


def _adopt(selection: Selection) -> None:
    ledger = selection.ledger
    adopted = [file for file in selection.new if file not in ledger.changed]
    for file in adopted:
        digest = file.fingerprint(ledger.scratch)
        ledger.records.append(LoadedFile(file.name, digest, file.place, stamp=file.stamp))
        selection.skipped[file] = ledger.records[-1]
    selection.new = [file for file in selection.new if file in ledger.changed]
    if adopted:
        names = some_of([file.name for file in adopted])
        selection.notes.append(
            tr("Taken as loaded, because of `unknown_rows: adopt`: {names}.", names=names)
        )


def _unknown_rows(destination: str, fixes: list[str]) -> DataError:
    return DataError(
        tr(
            "it has rows whose origin is not on record, so an incremental append could double them."
        ),
        file=destination,
        fix="\n".join(map(tr, fixes)),
    )


def _start_of_replace(
    job: LoadJob, files: list[InputFile], stored: Receipt, rows: int, scratch: Path
) -> Start:
    before = stored.settings, stored.rows, len(stored.files)
    if job.skip_unchanged and files and before == (settings_digest(job), rows, len(files)):
        ledger = Ledger(job, stored.files, scratch)
        ledger.recognise(files)
        if len(ledger.same) == len(files) and not ledger.moved:
            skipped = {file: ledger.records[number] for file, number in ledger.same.items()}
            return Start(stored, Selection(ledger, skipped=skipped), has_work=False)
    earlier = Receipt(habits=stored.habits, is_untyped=stored.is_untyped)
    selection = select_files(job, files, earlier, scratch)
    return Start(earlier, selection, bool(selection.new or job.source))
