"""Chooses the files that a load reads, so that each delivered content counts once."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import cast

from kenpin.errors import DataError, KenpinError, some_of, suggest
from kenpin.language import tr, translatable
from kenpin.load import warnings
from kenpin.load.inputs import InputFile, names_one_file, place_of
from kenpin.load.job import LoadJob
from kenpin.load.ledger import Ledger
from kenpin.load.namesakes import match_namesakes
from kenpin.load.receipt import LoadedFile, Receipt
from kenpin.redact import redact_url
from kenpin.results.audit import Finding
from kenpin.storage import protocol_of

RELOAD_WITH_PROVENANCE = translatable(
    "Load all the files, archived ones too, once with `mode: replace` and `provenance: true`. "
    "Then go back to this mode."
)


@dataclass
class Selection:
    ledger: Ledger
    # The files whose rows are wanted.
    new: list[InputFile] = field(default_factory=list)
    # Those among them that correct a loaded file, with its record's number.
    corrected: dict[InputFile, int] = field(default_factory=dict)
    # Those that repeat the named file's bytes, which matters only if they turn out to have rows.
    copies: dict[InputFile, str] = field(default_factory=dict)
    # Those with the base name of loaded files that have left their place, which they may correct.
    namesakes: dict[InputFile, list[LoadedFile]] = field(default_factory=dict)
    # Files that are not read, with the record of their content.
    skipped: dict[InputFile, LoadedFile] = field(default_factory=dict)
    # The records whose rows the user takes out.
    removed: list[LoadedFile] = field(default_factory=list)
    # The numbers of records that end though no row goes: they have none, or a merge takes over.
    forgotten: set[int] = field(default_factory=set)
    notes: list[str] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)

    @property
    def forgets_rows(self) -> bool:
        """Whether rows stay whose file's record ends."""
        overwritten = self.forgotten.intersection(self.ledger.changed.values())
        return any(self.ledger.records[number].has_rows for number in overwritten)

    def records_with(self, loaded: Sequence[LoadedFile]) -> list[LoadedFile]:
        """Return every record, once these files are loaded too."""
        ended = self.forgotten | set(self.corrected.values())
        # An earlier version that is still in the inbox must not be loaded again.
        outdated = set(filter(self.ledger.is_here, self.corrected.values()))
        taken = {self.ledger.changed.get(file) for file in self.new}
        last_at = {record.place: record for record in loaded}
        earlier = (
            replace(record, is_removed=True, rejected=0)
            if number in outdated
            else replace(record, is_overwritten=record.is_overwritten or number in taken)
            for number, record in enumerate(self.ledger.records)
            if number not in ended or number in outdated
        )
        return [
            record
            if last_at.get(record.place, record) is record
            else replace(record, is_overwritten=True)
            for record in (*earlier, *loaded)
        ]


def select_files(
    job: LoadJob, files: list[InputFile], earlier: Receipt, scratch: Path
) -> Selection:
    ledger = Ledger(job, earlier.files, scratch, earlier.inbox)
    ledger.recognise(files)
    selector = _Selector(job, Selection(ledger), names_one_file(job.spec.path, files, job.base_dir))
    for name in job.remove:
        selector.remove(name)
    if job.is_incremental and job.keeps_rows:
        selector.find_versions(files)
    for file in files:
        selector.take(file)
    for number in filter(ledger.is_here, selector.selection.corrected.values()):
        del selector.selection.skipped[cast(InputFile, ledger.locate(number))]
    if job.is_incremental and ledger.moved:
        moves = some_of(
            [
                tr("{name} (was {earlier})", name=file.name, earlier=name)
                for file, name in ledger.moved.items()
            ]
        )
        selector.selection.notes.append(
            tr("Already loaded from another place, and skipped: {moves}.", moves=moves)
        )
    return selector.selection


@dataclass
class _Selector:
    job: LoadJob
    selection: Selection
    is_one_name: bool
    _new_by_digest: dict[str, InputFile] = field(default_factory=dict)

    def find_versions(self, files: Sequence[InputFile]) -> None:
        ledger = self.selection.ledger
        if not self.job.spec.takes_changed_file_as_new(self.is_one_name):
            unknown = [file for file in files if file not in ledger.same]
            if self.job.spec.copies == "load":
                unknown = [file for file in unknown if not self._loaded_as(file)]
            self.selection.namesakes = {
                file: [ledger.records[number] for number in numbers]
                for file, numbers in match_namesakes(ledger, unknown).items()
            }

    def take(self, file: InputFile) -> None:
        job, selection, ledger = self.job, self.selection, self.selection.ledger
        if file in ledger.same:
            self._take_again(file, ledger.same[file])
            return
        if job.is_incremental and (removed := self._taken_out(file)):
            selection.skipped[file] = removed
            return
        # A replace finds its copies after reading, and only warns. To a merge they do no harm.
        seeks_copies = job.keeps_rows or job.is_incremental or job.spec.copies == "skip"
        original = self._original_of(file) if seeks_copies and job.spec.mode != "merge" else None
        if original and job.spec.copies == "skip":
            selection.notes.append(
                tr(
                    "{name} is a copy of {original}, and was skipped.",
                    name=file.name,
                    original=original,
                )
            )
            return
        if original and job.spec.copies == "stop":
            selection.copies[file] = original
        if file in ledger.changed:
            self._take_changed(file, ledger.changed[file])
        selection.new.append(file)

    def _take_again(self, file: InputFile, number: int) -> None:
        selection, record = self.selection, self.selection.ledger.records[number]
        if self.job.is_incremental:
            selection.skipped[file] = record
            return
        selection.new.append(file)
        if self.job.spec.mode == "merge" or not record.has_rows:
            selection.forgotten.add(number)
        else:
            selection.findings.append(warnings.appended_again(self.job, file.name))

    def _taken_out(self, file: InputFile) -> LoadedFile | None:
        ledger = self.selection.ledger
        records = (ledger.records[number] for number in ledger.with_content_of(file))
        return next(
            (each for each in records if each.is_removed and each.place == file.place), None
        )

    def _loaded_as(self, file: InputFile) -> str | None:
        ledger = self.selection.ledger
        records = (ledger.records[number] for number in ledger.with_content_of(file))
        return next((record.name for record in records if record.has_rows), None)

    def _original_of(self, file: InputFile) -> str | None:
        if name := self._loaded_as(file):
            return name
        first = self._new_by_digest.setdefault(
            file.fingerprint(self.selection.ledger.scratch), file
        )
        return None if first is file else first.name

    def _take_changed(self, file: InputFile, number: int) -> None:
        job, spec, selection = self.job, self.job.spec, self.selection
        record = selection.ledger.records[number]
        if not record.has_rows:
            selection.forgotten.add(number)
        elif spec.mode == "merge":
            if job.is_incremental and not spec.takes_changed_file_as_new(self.is_one_name):
                selection.corrected[file] = number
            else:
                selection.forgotten.add(number)
        elif spec.reused_name:
            self._refuse_grown(file, record)
        elif spec.mode == "by_file":
            if not record.owners:
                problem = tr("this file has changed, but its earlier rows have no provenance.")
                raise DataError(problem, file=file.name, fix=tr(RELOAD_WITH_PROVENANCE))
            selection.corrected[file] = number
        elif job.is_incremental:
            raise DataError(
                tr(
                    "this file has changed since it was loaded. Skipping it would lose its new "
                    "rows, and appending it would double its old ones."
                ),
                file=file.name,
                fix=tr(
                    "If files get corrected or grow, use `mode: by_file` or `mode: merge`. If "
                    "this name is overwritten with each day's own rows, set `reused_name: true`."
                ),
            )
        else:
            selection.notes.append(
                tr(
                    "{name} was appended before with other content; those rows stay.",
                    name=file.name,
                )
            )

    def _refuse_grown(self, file: InputFile, record: LoadedFile) -> None:
        if not record.size or self.job.spec.copies == "load":
            return
        if file.starts_with(record.digest, record.size, self.selection.ledger.scratch):
            raise DataError(
                tr(
                    "this file starts with all that it held when it was last loaded, so loading "
                    "it as a new file would double those rows."
                ),
                file=file.name,
                fix=tr(
                    "For a file that grows, use `mode: by_file` without `reused_name`. If the "
                    "rows really came twice, set `copies: load`."
                ),
            )

    def remove(self, name: str) -> None:
        if not (self.job.keeps_rows and self.job.is_incremental):
            raise KenpinError(
                tr("only an incremental load can take a file's rows out."),
                file=name,
                fix=tr(
                    "Run it with `mode: by_file`, or with `incremental: true` and its own mode."
                ),
            )
        records = self.selection.ledger.records
        number = self._named(name)
        record = records[number]
        if record.has_rows and not record.owners and self.job.spec.mode != "merge":
            problem = tr(
                "its rows have no provenance, so they cannot be told apart from the others."
            )
            raise KenpinError(problem, file=name, fix=tr(RELOAD_WITH_PROVENANCE))
        if record.has_rows:
            self.selection.removed.append(record)
        records[number] = replace(record, is_removed=True, rejected=0)

    def _named(self, wanted: str) -> int:
        """Find a loaded file by its name, or by NAME@TIME where several have that name."""
        records = self.selection.ledger.records
        name, _, time = wanted.rpartition("@")
        found = self._with_name(wanted) or [
            number
            for number in (self._with_name(name) if name else ())
            if (records[number].loaded_at or "").startswith(time.replace(" ", "T"))
        ]
        if not found:
            names = [record.name for record in records if record.has_rows]
            fix = suggest(wanted, names[-20:]) if names else tr("No file has been loaded.")
            raise KenpinError(tr("no such file has been loaded."), file=wanted, fix=fix)
        found = [number for number in found if not records[number].is_removed] or found[-1:]
        if len(found) > 1:
            choices = (f"\n  {records[n].name}@{records[n].loaded_at}" for n in found[-20:])
            raise KenpinError(
                tr("{number:,} loaded files have this name.", number=len(found)),
                file=wanted,
                fix=tr(
                    "Add the start of its `_kenpin_loaded_at`, in UTC:{choices}",
                    choices="".join(choices),
                ),
            )
        return found[0]

    def _with_name(self, name: str) -> list[int]:
        place = place_of(name if protocol_of(name) else str(self.job.base_dir / name))
        return [
            number
            for number, record in enumerate(self.selection.ledger.records)
            if record.place == place or redact_url(name) in (record.name, *record.labels)
        ]


def refuse_copy(file: InputFile, original: str) -> DataError:
    earlier = tr("an earlier file of this name") if original == file.name else original
    return DataError(
        tr(
            "this file has the same bytes as {earlier}. It is a copy, or another delivery that "
            "happens to be equal.",
            earlier=earlier,
        ),
        file=file.name,
        fix=tr(
            "If it is a copy, delete it or set `copies: skip`. If its rows count too, set "
            "`copies: load`."
        ),
    )
