"""Offers an input's files to a load, with what the state file and `last_path` say of them."""

from contextlib import nullcontext
from dataclasses import replace
from datetime import UTC
from pathlib import Path
from typing import Any

from kenpin.embulk.file_inputs import FileInput, Found
from kenpin.embulk.source import ConfigUse, Source
from kenpin.errors import KenpinError, some_of
from kenpin.language import tr
from kenpin.load.destinations import Destination
from kenpin.load.inputs import place_of
from kenpin.load.job import LoadJob
from kenpin.load.receipt import LoadedFile
from kenpin.load.settings.deliveries import LoadMode
from kenpin.redact import redact_url
from kenpin.storage import protocol_of, scratch_folder


class FileSource(Source):
    def __init__(self, settings: FileInput, context: ConfigUse) -> None:
        super().__init__(context)
        self.settings, self.state = settings, context.state
        self.is_incremental = self.state.path is not None and getattr(settings, "incremental", True)
        self.by_time: bool = getattr(settings, "use_modified_time", False)
        self.position_key = "last_modified_time" if self.by_time else "last_path"
        self.position = getattr(settings, self.position_key)
        # The files that the load sees. An incremental one skips those among them that are loaded.
        self.chosen: list[Found] = []
        self.loaded: list[LoadedFile] = []

    def find_new(self, mode: LoadMode | None, destination: Destination | None) -> bool:
        found = self.settings.find(self.context.base_dir, self.context.notes)
        found.sort(key=lambda each: each.key)
        if not found and not (self.is_incremental or self.context.is_declared_source):
            fix = tr("Check the path. A relative one starts at the working folder.")
            if self.settings.path_prefix is not None:
                fix = tr(
                    "{fix} `path_prefix` is the literal start of the files' paths, never a glob.",
                    fix=fix,
                )
            raise KenpinError(
                tr("no file matches this path."), file=self.settings.describe(), fix=fix
            )
        outputs = set(map(self._place, self.state.outputs))
        if own := outputs & {each.file.place for each in found}:
            fix = tr("Write somewhere else, or narrow `path_prefix`.")
            raise KenpinError(tr("an earlier output is also an input."), file=min(own), fix=fix)
        earlier = self._already_loaded(found)
        new = [each for each in found if each not in earlier]
        new = self._within_limit(self._without_archived(new))
        wanted = {*new, *(earlier if self.is_incremental else ())}
        self.chosen = [each for each in found if each in wanted]
        return bool(self.chosen) or self.is_incremental

    def job(self, name: str, settings: dict[str, Any]) -> LoadJob:
        # By time, an object that is written again is a new one.
        own = {"reused_name": True} if self.by_time else {}
        job = self.job_with(name, own | self.settings.parser.load_settings() | settings)
        loaded = self.loaded if self.is_incremental else None
        return replace(job, loaded_elsewhere=loaded, has_position=self.position is not None)

    def job_with(self, name: str, settings: dict[str, Any]) -> LoadJob:
        """Return the load of the chosen files, with these settings in place of the parser's."""
        compression = next((decoder.type for decoder in self.settings.decoders), None)
        own = {"path": self.settings.describe(), "compression": compression}
        job = self._plain_job(name, own | settings)
        files = [each.file for each in self.chosen]
        return replace(job, files=files, storage=self.settings.storage(self.context.base_dir))

    def record(self, files: list[LoadedFile]) -> None:
        if not self.is_incremental:
            return
        self.state.files = {
            each.name: f"{each.digest} {each.stamp}".strip()
            for each in files
            if not each.is_overwritten
        }
        marks = [each.modified if self.by_time else each.key for each in self.chosen]
        last = max(filter(None, [self.position, *marks]), key=self._order, default=None)
        if last and self.by_time:
            last = last.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
        if last:
            self.state.move_to(self.position_key, last if self.by_time else redact_url(last))

    def _already_loaded(self, found: list[Found]) -> set[Found]:
        notes, key = self.context.notes, self.position_key
        before = [each for each in found if self._is_at_or_before_position(each)]
        if not (self.is_incremental and self.state.is_ours(key)):
            # Embulk or the user set the position, so it is all that there is to go by.
            if before:
                notes.append(
                    tr(
                        "Taken as loaded, because of `{key}`: {before}.",
                        key=key,
                        before=_some_keys(before),
                    )
                )
            self.loaded = list(map(_taken_as_loaded, before)) if self.is_incremental else []
            return set(before)
        self.loaded = [_from_state(*entry) for entry in self.state.files.items()]
        places = {self._place(each.name) for each in self.loaded}
        if late := [each for each in before if each.file.place not in places]:
            notes.append(
                tr(
                    "Late files, which `{key}` alone would miss: {late}.",
                    key=key,
                    late=_some_keys(late),
                )
            )
        return {each for each in found if each.file.place in places}

    def _place(self, name: str) -> str:
        return place_of(name if protocol_of(name) else str(self.context.base_dir / name))

    def _order(self, mark: Any) -> Any:
        is_local = not self.by_time and not protocol_of(self.settings.describe())
        return self._place(mark) if is_local else mark

    def _is_at_or_before_position(self, found: Found) -> bool:
        mark = found.modified if self.by_time else found.key
        return bool(self.position and self._order(mark) <= self._order(self.position))

    def _without_archived(self, files: list[Found]) -> list[Found]:
        archived = [each for each in files if each.is_archived]
        if archived and not getattr(self.settings, "skip_glacier_objects", False):
            fix = tr("Restore it, or set `skip_glacier_objects: true`.")
            raise KenpinError(
                tr("this object is archived in Glacier."), file=archived[0].key, fix=fix
            )
        if archived:
            self.context.notes.append(
                tr("Archived in Glacier, and not read: {archived}.", archived=_some_keys(archived))
            )
        return [each for each in files if not each.is_archived]

    def _within_limit(self, files: list[Found]) -> list[Found]:
        limit = getattr(self.settings, "total_file_count_limit", None) or len(files)
        if waiting := files[limit:]:
            note = tr(
                "Past `total_file_count_limit`, not read: {waiting}.", waiting=_some_keys(waiting)
            )
            self.context.notes.append(note)
        return files[:limit]


def _some_keys(files: list[Found]) -> str:
    return some_of([each.key for each in files])


def _from_state(name: str, entry: str) -> LoadedFile:
    digest, _, stamp = entry.partition(" ")
    rows = 0 if stamp.startswith("0@") else None
    return LoadedFile(redact_url(name), digest, stamp=stamp, rows=rows, is_from_state=True)


def _taken_as_loaded(found: Found) -> LoadedFile:
    """An object is known by its store's checksum, which spares a download of the whole history."""
    file = found.file
    if protocol_of(file.location) and file.stamp:
        return _from_state(file.name, file.stamp)
    with scratch_folder() if protocol_of(file.location) else nullcontext(Path()) as scratch:
        return _from_state(file.name, f"{file.fingerprint(scratch)} {file.stamp}")
