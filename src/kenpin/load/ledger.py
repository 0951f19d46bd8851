"""Tells which of the files that are here now were loaded before, wherever they were then."""

import hashlib
import os
import posixpath
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from kenpin.load.inputs import SHA256, InputFile, file_at, inbox_of, place_of
from kenpin.load.job import LoadJob
from kenpin.load.listing import name_order
from kenpin.load.receipt import LoadedFile
from kenpin.load.unpacking import unpack
from kenpin.storage import protocol_of


@dataclass
class Ledger:
    """The loaded files, brought up to date with where they are now. Numbers index `records`."""

    job: LoadJob
    records: list[LoadedFile]
    scratch: Path
    # `Receipt.inbox`, as the last load left it.
    last_inbox: Sequence[str] = ()
    # Files whose content is a record's, and files that have taken the place of a record's.
    same: dict[InputFile, int] = field(default_factory=dict)
    changed: dict[InputFile, int] = field(default_factory=dict)
    # The earlier name of each file that this run found somewhere else.
    moved: dict[InputFile, str] = field(default_factory=dict)
    _listed: dict[str, InputFile] = field(default_factory=dict)
    _claimed: set[int] = field(default_factory=set)
    _real_folders: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.records = list(map(self._placed, self.records))
        places = {self._real(each.place) for each in self.records}
        from_state = map(self._placed, self.job.loaded_elsewhere or ())
        self.records += [each for each in from_state if self._real(each.place) not in places]

    def _placed(self, record: LoadedFile) -> LoadedFile:
        if record.place:
            return record
        location = record.name if protocol_of(record.name) else self.job.base_dir / record.name
        return replace(record, place=place_of(str(location)))

    def recognise(self, files: Sequence[InputFile]) -> None:
        self._listed = {self._real(file.place): file for file in files}
        for file, number in self._in_their_places(files):
            if self.holds(file, self.records[number]):
                self._found(file, number)
        replacing = dict(self._in_their_places([f for f in files if f not in self.same]))
        for file in files:
            if file in self.same or (moved := self._moved_here(file)) is None:
                continue
            # Files with no rows are all alike, so one that was emptied is no other that has moved.
            if self.records[moved].rows != 0 or file not in replacing:
                self.moved[file] = self.records[moved].name
                self._found(file, moved)
        for file, number in self._in_their_places([f for f in files if f not in self.same]):
            self.take_as_changed(file, number)
        self._mark_overwritten()

    def take_as_changed(self, file: InputFile, number: int) -> None:
        """The new version sorts where the old one did, wherever it is."""
        self.changed[file] = number
        if not self.is_here(number):
            self.records[number] = _moved(self.records[number], file.place)

    def is_here(self, number: int) -> bool:
        return number in self._claimed

    def holds(self, file: InputFile, record: LoadedFile) -> bool:
        """Tell whether a file has a record's content. It is read only if its stamp has changed."""
        if file.stamp and file.stamp in (record.stamp, record.digest):
            file.digest = file.digest or record.digest
            return True
        return record.digest in self._digests(file, with_checksums=_is_checksum(record))

    def with_content_of(self, file: InputFile) -> list[int]:
        if not self.records:
            return []
        digests = self._digests(file, self._has_checksums)
        plain = plain_name(file.place)
        if plain != base_name(file.place) and plain in self._base_names:
            digests |= self._unpacked_digests(file)
        return sorted(number for each in digests for number in self._by_digest.get(each, ()))

    def locate(self, number: int) -> InputFile | None:
        """Return a loaded file as it was, if it can still be read."""
        if number in self._claimed:
            return self._by_number[number]
        record = self.records[number]
        file = self.at(record)
        return file if file and self.holds(file, record) else None

    def order(self, file: InputFile | LoadedFile) -> tuple[list[str | int], str]:
        """Return where a file sorts. Moving files, or their folder, does not change that."""
        return name_order(self.first_place(file) or file.place)

    def first_place(self, file: InputFile | LoadedFile) -> str:
        if isinstance(file, LoadedFile):
            return file.first_place
        number = self.same.get(file, self.changed.get(file))
        if number is not None:
            first_place = self.records[number].first_place
            return "" if first_place == file.place else first_place
        for old, new in self.folder_moves:
            # A folder can also move up into one that held it.
            if file.place.startswith(new) and not (old.startswith(new) and old in file.place):
                return old + file.place.removeprefix(new)
        folder, sorts_as = self.inbox
        is_renamed = folder != sorts_as and file.place.startswith(folder)
        return sorts_as + file.place.removeprefix(folder) if is_renamed else ""

    @cached_property
    def inbox(self) -> list[str]:
        """The folder that this load looks in, and the one that its new files sort as if in.

        Another folder is the same inbox under a new name, unless the two differ only in their
        numbers, as the folders of two days do.
        """
        job, path = self.job, self.job.spec.path
        start = (
            re.split(r"[*?[]", path)[0] if protocol_of(path) else f"{inbox_of(path, job.base_dir)}/"
        )
        folder = place_of(f"{start}x").rpartition("/")[0] + "/"
        if not self.records:
            return [folder, folder]
        latest = posixpath.dirname(self.records[-1].first_place or self.records[-1].place) + "/"
        last, sorts_as = self.last_inbox or (latest, latest)
        if last.startswith(folder) != folder.startswith(last):
            return [folder, folder]
        is_same = job.is_in_project or self.moved or not are_two_days(folder, last)
        return [folder, sorts_as if is_same else folder]

    @cached_property
    def folder_moves(self) -> Counter[tuple[str, str]]:
        """How many loaded files have gone from one folder to another, the deepest first."""
        moves = (folders_of_move(f.first_place, f.place) for f in self.records if f.first_place)
        return Counter(sorted(moves, key=lambda move: (-len(move[1]), move)))

    @cached_property
    def _by_number(self) -> dict[int, InputFile]:
        return {number: file for file, number in self.same.items()}

    @cached_property
    def _by_digest(self) -> dict[str, list[int]]:
        numbers = defaultdict(list)
        for number, record in enumerate(self.records):
            numbers[record.digest].append(number)
        return numbers

    @cached_property
    def _has_checksums(self) -> bool:
        return any(map(_is_checksum, self.records))

    @cached_property
    def _base_names(self) -> set[str]:
        return {base_name(record.place) for record in self.records}

    def _unpacked_digests(self, file: InputFile) -> set[str]:
        """A loaded file is often compressed where it lies, as 0713.csv.gz."""
        digests = set()
        for content in unpack(file.name, file.local_path(self.scratch), self.job.spec):
            hashed = hashlib.sha256()
            for chunk in content.chunks():
                hashed.update(chunk)
            digests.add(SHA256 + hashed.hexdigest())
        return digests

    def _digests(self, file: InputFile, with_checksums: bool) -> set[str]:
        checksums = file.store_checksums(self.scratch) if with_checksums else set()
        return {file.fingerprint(self.scratch), *checksums}

    def _in_their_places(self, files: Sequence[InputFile]) -> Iterator[tuple[InputFile, int]]:
        """Pair files with the unclaimed record that was last loaded from the same place."""
        current = [
            (number, record)
            for number, record in enumerate(self.records)
            if not record.is_overwritten and number not in self._claimed
        ]
        by_place = {self._real(record.place): number for number, record in current}
        by_name = {record.name: number for number, record in current}
        for file in files:
            number = by_place.get(self._real(file.place))
            if number is None and (named := by_name.get(file.name)) is not None:
                # A project's second checkout has the same files; another shop's folder does not.
                record = self.records[named]
                is_listed = self._real(record.place) in self._listed
                is_same_place = self.job.is_in_project or not self.at(record)
                number = named if is_same_place and not is_listed else None
            if number is not None:
                yield file, number

    def _moved_here(self, file: InputFile) -> int | None:
        for number in self.with_content_of(file):
            record = self.records[number]
            is_candidate = (
                number not in self._claimed
                and base_name(record.place) in (base_name(file.place), plain_name(file.place))
                and self._real(record.place) != self._real(file.place)
            )
            if is_candidate and self.locate(number) is None:
                return number
        return None

    def _found(self, file: InputFile, number: int) -> None:
        record = self.records[number]
        self.same[file] = number
        self._claimed.add(number)
        self.records[number] = replace(
            _moved(record, file.place),
            name=file.name,
            labels=record.labels or ([] if file.name == record.name else [record.name]),
            digest=file.digest or record.digest,
            stamp=file.stamp,
            is_overwritten=False,
        )

    def _mark_overwritten(self) -> None:
        arrived = {self.records[self.same[file]].place for file in self.moved}
        for number, record in enumerate(self.records):
            if number not in self._claimed and record.place in arrived:
                self.records[number] = replace(record, is_overwritten=True)

    def at(self, record: LoadedFile) -> InputFile | None:
        if listed := self._listed.get(self._real(record.place)):
            return listed
        # The credentials of a store that the source has left may be gone too.
        is_reachable = protocol_of(record.place) in (None, protocol_of(self.job.spec.path))
        return file_at(record.place, record.name, self.job.storage) if is_reachable else None

    def _real(self, place: str) -> str:
        """Return one spelling for a file that links to its folder give several."""
        if protocol_of(place):
            return place
        folder, name = posixpath.split(place)
        if folder not in self._real_folders:
            self._real_folders[folder] = os.path.realpath(folder)
        return f"{self._real_folders[folder]}/{name}"


def _is_checksum(record: LoadedFile) -> bool:
    return not record.digest.startswith(SHA256)


def base_name(place: str) -> str:
    """macOS and a file server may spell one name in two ways."""
    address = place.partition("?")[0] if protocol_of(place) == "http" else place
    return unicodedata.normalize("NFC", posixpath.basename(address))


def are_two_days(folder: str, other: str) -> bool:
    """
    >>> are_two_days("in/0713", "in/0714"), are_two_days("in", "in2")
    (True, False)
    """
    return folder != other and re.sub(r"\d+", "0", folder) == re.sub(r"\d+", "0", other)


def plain_name(place: str) -> str:
    """Return a file's base name as it was before any compression."""
    return re.sub(r"\.(gz|bz2|zst)$", "", base_name(place))


def _moved(record: LoadedFile, place: str) -> LoadedFile:
    first_place = record.first_place or record.place
    return replace(record, place=place, first_place="" if first_place == place else first_place)


def folders_of_move(before: str, after: str) -> tuple[str, str]:
    """Return the folders whose renaming takes a file from one place to the other.

    >>> folders_of_move("/srv/in/07/a.csv", "/mnt/nas/07/a.csv")
    ('/srv/in/', '/mnt/nas/')
    """
    old, new = before.split("/")[:-1], after.split("/")[:-1]
    while len(old) > 1 and len(new) > 1 and old[-1] == new[-1]:
        del old[-1], new[-1]
    return "/".join(old) + "/", "/".join(new) + "/"
