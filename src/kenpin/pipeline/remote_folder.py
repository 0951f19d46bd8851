"""Replaces a folder's files in an object store, so that a later build can finish a cut swap."""

import json
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path

from kenpin.errors import KenpinError
from kenpin.language import tr, translatable
from kenpin.storage import PART_BYTES, StorageOptions, filesystem_for
from kenpin.stored import StoredFormat

# Hive, Spark and Athena skip a folder whose name starts with an underscore.
UPLOAD_FOLDER = "_kenpin-upload"
_PLAN = StoredFormat(
    translatable("this plan"), 1, translatable("Delete it, and build again."), version_key="format"
)
_REQUESTS_AT_ONCE = 8


class RemoteFolder:
    def __init__(self, location: str, storage: StorageOptions) -> None:
        self._location = location
        self._filesystem = filesystem_for(location, storage)
        self._uploads = f"{location}/{UPLOAD_FOLDER}"
        self._plan = f"{self._uploads}/plan"
        self._build = f"{time.time_ns():020}"

    def upload(self, staged: Path, names: list[str]) -> list[str]:
        """Do the slow part, which disturbs nothing. Return the copies' URLs."""
        copies = [self._copy_of(self._build, name) for name in names]
        put = partial(self._filesystem.put_file, chunksize=PART_BYTES)
        _at_once(put, [str(staged / name) for name in names], copies)
        return copies

    def swap(self, names: list[str], stale: list[str]) -> None:
        if stale:
            self._require_deleting()
        plan = {"format": _PLAN.version, "build": self._build, "put": names, "remove": stale}
        self._filesystem.pipe_file(self._plan, json.dumps(plan).encode())
        try:
            self._carry_out(self._build, names, stale)
        # The cloud clients' errors share no base class.
        except Exception as error:
            raise KenpinError(
                tr(
                    "the swap stopped part of the way, so it holds files of two builds: {error}",
                    error=error,
                ),
                file=self._location,
                fix=tr(
                    "Run the build again to finish it. The model's view reads the new rows, whole."
                ),
            ) from error

    def finish(self) -> None:
        text = self._filesystem.exists(self._plan) and self._filesystem.cat_file(self._plan)
        if not text:
            return
        with _PLAN.open(text, self._plan) as plan:
            steps = plan["build"], plan["put"], plan["remove"]
        self._carry_out(*steps)

    def remove_uploads(self) -> None:
        """Those of a build that started later may be in use."""
        with suppress(OSError):
            builds = {
                path: path.rpartition(f"/{UPLOAD_FOLDER}/")[2].partition("/")[0]
                for path in self._filesystem.find(self._uploads)
            }
            _at_once(self._remove, [path for path in builds if builds[path] <= self._build])

    def _carry_out(self, build: str, names: list[str], stale: list[str]) -> None:
        copies = [self._copy_of(build, name) for name in names]
        _at_once(self._filesystem.cp_file, copies, [f"{self._location}/{name}" for name in names])
        _at_once(self._remove, [f"{self._location}/{name}" for name in stale])
        try:
            self._remove(self._plan)
        except PermissionError:
            self._filesystem.pipe_file(self._plan, b"")

    def _require_deleting(self) -> None:
        probe = self._copy_of(self._build, ".probe")
        self._filesystem.pipe_file(probe, b"")
        try:
            self._remove(probe)
        except PermissionError:
            raise KenpinError(
                tr("this export must delete earlier files, and the credentials may not."),
                file=self._location,
                fix=tr(
                    "Nothing was changed. Grant s3:DeleteObject (GCS: storage.objects.delete) on "
                    "the folder."
                ),
            ) from None

    def _remove(self, path: str) -> None:
        with suppress(FileNotFoundError):
            self._filesystem.rm_file(path)

    def _copy_of(self, build: str, name: str) -> str:
        """The ending keeps it from a reader of `**/*.parquet`."""
        return f"{self._uploads}/{build}/{name}.part"


def _at_once(request: Callable[..., object], *arguments: list[str]) -> None:
    with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
        list(pool.map(request, *arguments))
