"""Keeps the files of a load that was not published, since tomorrow's may overwrite them."""

import hashlib
import json
import shutil
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path
from posixpath import dirname

from kenpin.errors import DataError, some_of
from kenpin.language import tr, translatable
from kenpin.load.inputs import SHA256, InputFile, names_one_file
from kenpin.load.job import LoadJob
from kenpin.load.ledger import are_two_days, base_name
from kenpin.load.listing import name_order
from kenpin.load.receipt import LoadedFile
from kenpin.load.rejects import folder_name
from kenpin.storage import explain_storage_errors, write_text
from kenpin.stored import StoredFormat

_FORMAT = StoredFormat(
    translatable("the record of a held file"),
    1,
    translatable("Put the file back in the inbox by hand."),
)
# Outside target/, so that `dbt clean` leaves it.
FOLDER = Path(".kenpin", "held")


@dataclass
class HeldFiles:
    """One source's held files for one target: copies, each with a JSON file that describes it."""

    job: LoadJob
    folder: Path
    # Oldest first.
    files: list[InputFile] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @classmethod
    def open(cls, job: LoadJob, destination: str) -> "HeldFiles":
        key = hashlib.sha256(f"{job.target} {destination}".encode()).hexdigest()[:8]
        held = cls(job, job.base_dir / FOLDER / f"{folder_name(job.name)}-{key}")
        if job.target is not None and job.keeps_rows:
            with explain_storage_errors(tr("read the held files"), str(held.folder)):
                held.files = list(map(_described_by, sorted(held.folder.glob("*.json"))))
        return held

    def take_out(self) -> tuple[list[LoadedFile], list[str]]:
        """Return records that keep the held files in `job.remove` out, and its other names."""
        records, others = [], []
        for name in self.job.remove:
            found = [file for file in self.files if name == _label(file)]
            by_name = [file for file in self.files if name == file.name]
            for file in (found := found or by_name[: len(by_name) == 1]):
                record = LoadedFile(file.name, str(file.digest), file.place)
                records.append(replace(record, is_removed=True, is_overwritten=True))
            others += [] if found else [name]
        return records, others

    def offered_with(
        self, listed: list[InputFile], records: Sequence[LoadedFile], scratch: Path
    ) -> list[InputFile]:
        """Add the held files that are neither there, nor loaded, nor corrected."""
        known = {(record.place, record.digest) for record in records}
        unloaded = [file for file in self.files if (file.place, file.digest) not in known]
        offered = [file for file in unloaded if not self._has_successor(file, listed, scratch)]
        if not offered:
            return listed
        if not self.job.spec.reused_name:
            places = {place for place, _ in known} | {file.place for file in self.files}
            _refuse_moved_versions(offered, [file for file in listed if file.place not in places])
        names = some_of([file.name for file in offered])
        self.notes.append(tr("Read from the copies that a held load kept: {names}.", names=names))
        return sorted([*offered, *listed], key=lambda file: name_order(file.name))

    def _has_successor(self, held: InputFile, listed: list[InputFile], scratch: Path) -> bool:
        spec, digest = self.job.spec, held.fingerprint(scratch)
        namesakes = [file for file in listed if base_name(file.place) == base_name(held.place)]
        if any(file.fingerprint(scratch) == digest for file in namesakes):
            return True
        successor = next((file for file in namesakes if file.place == held.place), None)
        if successor is None:
            return False
        is_one_name = names_one_file(spec.path, listed, self.job.base_dir)
        if spec.takes_changed_file_as_new(is_one_name):
            return successor.starts_with(digest, held.size(scratch), scratch)
        self.notes.append(tr("{name} has changed, and replaces its held version.", name=held.name))
        return True

    def keep(self, files: Sequence[InputFile], scratch: Path) -> None:
        """Make these the held files."""
        if self.job.target is None or not self.job.keeps_rows:
            return
        copies = {(file.place, file.digest): file for file in self.files}
        with explain_storage_errors(tr("keep the held files"), str(self.folder)):
            kept = [
                copies.get((file.place, file.digest)) or self._copy(file, scratch) for file in files
            ]
        self.files = [file for file in self.files if file not in kept]
        self.release()
        self.files = kept

    def _copy(self, file: InputFile, scratch: Path) -> InputFile:
        self.folder.mkdir(parents=True, exist_ok=True)
        # They may be personal data, which should not slip into a commit.
        (self.folder.parent / ".gitignore").write_text("*\n")
        copy = self.folder / f"{time.time_ns()}-{_label(file)[-8:]}.data"
        shutil.copyfile(file.local_path(scratch), copy)
        file.refuse_if_changed()
        facts = {"name": file.name, "place": file.place, "digest": file.digest}
        about = copy.with_suffix(".json")
        write_text(str(about), json.dumps({"format_version": _FORMAT.version, **facts}))
        return _described_by(about)

    def release(self) -> None:
        """A copy that cannot be deleted is known as loaded by the next run."""
        with suppress(OSError):
            for copy in (Path(file.location) for file in self.files):
                copy.with_suffix(".json").unlink()
                copy.unlink()
            self.files = []
            self.folder.rmdir()

    def how_to_take_out(self) -> str:
        labels = some_of(list(map(_label, self.files)))
        return tr(
            "Every later load offers these files again, until they are published or taken out"
            " with `kenpin load --select source:{source} --remove FILE`: {files}.",
            source=self.job.name,
            files=labels,
        )


def _refuse_moved_versions(held: Sequence[InputFile], new: Sequence[InputFile]) -> None:
    names = {base_name(file.place) for file in held}
    for gone, file in product(held, [each for each in new if base_name(each.place) in names]):
        is_namesake = base_name(gone.place) == base_name(file.place)
        if is_namesake and not are_two_days(dirname(gone.place), dirname(file.place)):
            raise DataError(
                tr(
                    "this file has the name of {name}, which is held and has left its place. It "
                    "may be that file, moved and changed.",
                    name=gone.name,
                ),
                file=file.name,
                fix=tr(
                    "If it corrects that file, run it once with --remove {name}.", name=_label(gone)
                )
                + "\n"
                + tr("If it is another file, set `reused_name: true` for one run."),
            )


def _label(file: InputFile) -> str:
    """Several held files may have one name."""
    return f"{file.name}@{str(file.digest).removeprefix(SHA256)[:8]}"


def _described_by(about: Path) -> InputFile:
    with _FORMAT.open(about.read_bytes(), str(about)) as facts:
        copy = str(about.with_suffix(".data"))
        return InputFile(facts["name"], copy, {}, place=facts["place"], digest=facts["digest"])
