"""Chooses which of an input's files to load, so that each is loaded once."""

import os
from dataclasses import replace
from datetime import UTC
from pathlib import Path
from typing import Any

from kenpin.embulk.file_inputs import FileInput, Found
from kenpin.embulk.source import Context, Source
from kenpin.engines import Mode
from kenpin.errors import DataError, KenpinError, some_of
from kenpin.load.destinations import Destination
from kenpin.load.job import LoadJob
from kenpin.redact import redact_addresses
from kenpin.storage import explain_storage_errors, protocol_of, scratch_folder


class FileSource(Source):
    def __init__(self, settings: FileInput, context: Context) -> None:
        super().__init__(context)
        self.settings, self.state = settings, context.state
        self.is_incremental = self.state.path is not None and getattr(settings, "incremental", True)
        self.by_time: bool = getattr(settings, "use_modified_time", False)
        self.position_key = "last_modified_time" if self.by_time else "last_path"
        self.chosen: list[Found] = []
        # The state's entries for the files that this run loads or takes as loaded.
        self.entries: dict[str, str] = {}

    def find_new(self, mode: Mode | None, destination: Destination | None) -> bool:
        found = self.settings.find(self.context.base_dir, self.context.notes)
        found.sort(key=lambda each: each.file.name)
        if not found and not (self.is_incremental and self.state.position):
            fix = "Check the path. A relative one starts at the working folder."
            if self.settings.path_prefix is not None:
                fix += " `path_prefix` is the literal start of the files' paths, never a glob."
            raise KenpinError("no file matches this path.", file=self.settings.describe(), fix=fix)
        outputs = set(map(self._identity, self.state.outputs))
        if own := outputs & {self._identity(each.file.location) for each in found}:
            fix = "Write somewhere else, or narrow `path_prefix`."
            raise KenpinError("an earlier output is also an input.", file=min(own), fix=fix)
        with scratch_folder() as scratch:
            fresh = self._not_yet_loaded(found, scratch, may_reload=mode == "merge" or self.by_time)
            self.chosen = self._within_limit(self._without_archived(fresh))
            if self.is_incremental:
                self.entries |= dict(self._entry(each, scratch) for each in self.chosen)
        return bool(self.chosen)

    def job(self, name: str, settings: dict[str, Any]) -> LoadJob:
        return self.job_with(name, self.settings.parser.load_settings() | settings)

    def job_with(self, name: str, settings: dict[str, Any]) -> LoadJob:
        """Return the load of the chosen files, with these settings in place of the parser's."""
        compression = next((decoder.type for decoder in self.settings.decoders), None)
        own = {"path": self.settings.describe(), "compression": compression}
        job = self._plain_job(name, own | settings)
        files = [each.file.location for each in self.chosen]
        return replace(job, files=files, storage=self.settings.storage(self.context.base_dir))

    def record(self) -> None:
        if not self.is_incremental:
            return
        self.state.files |= self.entries
        position = getattr(self.settings, self.position_key)
        marks = [each.modified if self.by_time else each.file.name for each in self.chosen]
        last = max(filter(None, [position, *marks]), key=self._order, default=None)
        if last and self.by_time:
            last = last.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
        if last:
            self.state.move_to(self.position_key, last)

    def _not_yet_loaded(self, found: list[Found], scratch: Path, may_reload: bool) -> list[Found]:
        state, notes = self.state, self.context.notes
        if not (self.is_incremental and state.is_ours(self.position_key)):
            # Embulk or the user set the position, so it is all that there is to go by.
            earlier = [each for each in found if self._is_at_or_before_position(each)]
            if earlier:
                names = some_of([each.file.name for each in earlier])
                notes.append(f"Taken as loaded, because of `{self.position_key}`: {names}.")
            if self.is_incremental:
                state.files = {}
                self.entries = dict(self._entry(each, scratch) for each in earlier)
            return [each for each in found if not self._is_at_or_before_position(each)]
        loaded = {self._identity(name): name for name in state.files}
        fresh = []
        for each in found:
            name = loaded.get(self._identity(each.file.location))
            if name is None:
                fresh.append(each)
            elif self._has_changed(each, name, scratch):
                if not may_reload:
                    raise DataError(
                        "this file has changed since it was loaded. To pass over it would lose"
                        " its new rows, and to load it again would double its old ones.",
                        file=each.file.name,
                        fix="Put the new rows in a new file and restore this one, or use"
                        " `mode: merge`.",
                    )
                del state.files[name]
                fresh.append(each)
        if late := [each.file.name for each in fresh if self._is_at_or_before_position(each)]:
            notes.append(
                f"Late files, which `{self.position_key}` alone would miss: {some_of(late)}."
            )
        return fresh

    def _has_changed(self, found: Found, name: str, scratch: Path) -> bool:
        fingerprint, _, stamp = self.state.files[name].partition(" ")
        if stamp and stamp == self._stamp(found):
            return False
        if fingerprint != found.file.fingerprint(scratch):
            return True
        self.entries[name] = self._entry(found, scratch)[1]
        return False

    def _entry(self, found: Found, scratch: Path) -> tuple[str, str]:
        file, stamp = found.file, self._stamp(found)
        name = file.location if protocol_of(file.location) in ("s3", "gcs") else file.name
        return name, f"{file.fingerprint(scratch)} {stamp}".strip()

    def _stamp(self, found: Found) -> str:
        """Return a local file's size and time. While they stand, it need not be read again."""
        if protocol_of(found.file.location):
            return ""
        with explain_storage_errors("read the file", found.file.name):
            facts = Path(found.file.location).stat()
        return f"{facts.st_size}@{facts.st_mtime_ns}"

    def _identity(self, name: str) -> str:
        return (
            redact_addresses(name)
            if protocol_of(name)
            else os.path.normpath(self.context.base_dir / name)
        )

    def _order(self, mark: Any) -> Any:
        is_local = not self.by_time and not protocol_of(self.settings.describe())
        return self._identity(mark) if is_local else mark

    def _is_at_or_before_position(self, found: Found) -> bool:
        position = getattr(self.settings, self.position_key)
        mark = found.modified if self.by_time else found.file.name
        return bool(position and self._order(mark) <= self._order(position))

    def _without_archived(self, files: list[Found]) -> list[Found]:
        archived = [each.file.name for each in files if each.is_archived]
        if archived and not getattr(self.settings, "skip_glacier_objects", False):
            fix = "Restore it, or set `skip_glacier_objects: true`."
            raise KenpinError("this object is archived in Glacier.", file=archived[0], fix=fix)
        if archived:
            self.context.notes.append(f"Archived in Glacier, and not read: {some_of(archived)}.")
        return [each for each in files if not each.is_archived]

    def _within_limit(self, files: list[Found]) -> list[Found]:
        limit = getattr(self.settings, "total_file_count_limit", None) or len(files)
        if waiting := [each.file.name for each in files[limit:]]:
            self.context.notes.append(
                f"Past `total_file_count_limit`, not read: {some_of(waiting)}."
            )
        return files[:limit]
