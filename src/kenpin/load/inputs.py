"""A load's files: where they are, what they hold, and the fetching of remote ones."""

import base64
import hashlib
import os
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from kenpin.errors import KenpinError
from kenpin.language import tr
from kenpin.load.file_names import readable_path
from kenpin.load.listing import local_files, name_order, split_pattern, stored_objects
from kenpin.redact import redact_missing_path, redact_url, remember_url
from kenpin.storage import (
    PART_BYTES,
    StorageOptions,
    explain_storage_errors,
    filesystem_for,
    protocol_of,
)

if TYPE_CHECKING:
    from fsspec.spec import AbstractBufferedFile

    from kenpin.load.job import LoadJob

SHA256 = "sha256:"
# The parameters by which S3, GCS, CloudFront and Azure sign a URL. A renewal changes only these.
_SIGNING = re.compile(
    r"(x-amz-[\w-]+|x-goog-[\w-]+|awsaccesskeyid|googleaccessid|signature|expires|policy"
    r"|key-pair-id)=",
    re.IGNORECASE,
)
_AZURE_SIGNING = re.compile(r"(sig|s[teprsv]|spr|srt|sip|sk[a-z]+)=")
_SECOND = 1_000_000_000
# How coarsely a disk may keep times: one with fractions of a second, and one without.
_FINE_TICK, _COARSE_TICK = 0.02, 2.0


@dataclass(eq=False)
class InputFile:
    # As messages and `_kenpin_file` give it.
    name: str
    location: str
    storage: StorageOptions
    # While it stands, so does the content: a file's size and times, or an object's ETag.
    stamp: str = ""
    # Where the file was delivered, in a spelling that no working folder or secret changes.
    place: str = ""
    # What identifies the content, once it is known.
    digest: str | None = None
    # The store keeps the object compressed and sends it whole, whatever range is asked for.
    is_transcoded: bool = False
    _local: Path | None = None
    _found_as: os.stat_result | None = None

    def __post_init__(self) -> None:
        self.place = self.place or place_of(self.location)
        if status := self._status():
            self._found_as = status
            self.stamp = f"{status.st_size}@{status.st_mtime_ns}@{status.st_ctime_ns}"

    @classmethod
    def on_disk(cls, path: Path, base_dir: Path | None) -> Self:
        """`base_dir` is the folder that the name is given from; None for the whole path."""
        name = Path(os.path.relpath(path, base_dir)) if base_dir else path
        return cls(readable_path(name.as_posix()), str(path), {})

    @classmethod
    def in_store(cls, url: str, info: Mapping[str, Any], storage: StorageOptions) -> Self:
        stamp = info.get("ETag") or info.get("md5Hash") or info.get("crc32c") or ""
        is_transcoded = info.get("contentEncoding") == "gzip"
        return cls(redact_url(url), url, storage, stamp.strip('"'), is_transcoded=is_transcoded)

    def _status(self) -> os.stat_result | None:
        if protocol_of(self.location):
            return None
        with explain_storage_errors(tr("read the file"), self.name):
            return Path(self.location).stat() if Path(self.location).exists() else None

    def refuse_if_changed(self) -> None:
        before, now = (
            each and (each.st_size, each.st_mtime_ns) for each in (self._found_as, self._status())
        )
        if before != now:
            raise KenpinError(
                tr("this file changed while it was being read. Nothing was written."),
                file=self.name,
                fix=tr("Run the load again when the file is complete."),
            )

    def local_path(self, scratch: Path) -> Path:
        """Return the file on this machine. A remote one is fetched once, into `scratch`."""
        if protocol_of(self.location) is None:
            return Path(self.location)
        if self._local is None or not self._local.exists():
            copy = scratch / hashlib.sha256(self.location.encode()).hexdigest()
            with explain_storage_errors(tr("read the file"), self.location):
                self._fetch(copy)
            self._local = copy
        return self._local

    def _fetch(self, copy: Path) -> None:
        filesystem = filesystem_for(self.location, self.storage)
        if protocol_of(self.location) == "http":
            filesystem.get_file(self.location, str(copy))
        elif self.is_transcoded:
            # Given headers, gcsfs makes one request and asks for no range.
            filesystem.get_file(self.location, str(copy), headers={})
        else:
            # Unlike get_file, this takes a key with * or [ in it literally.
            with filesystem.open(self.location, cache_type="none") as remote:
                _download(remote, copy)

    def size(self, scratch: Path) -> int:
        with explain_storage_errors(tr("read the file"), self.name):
            return self.local_path(scratch).stat().st_size

    def fingerprint(self, scratch: Path) -> str:
        """Return text that is the same exactly where the content is."""
        if self.digest is None:
            self._wait_for_next_tick()
            self.digest = SHA256 + self._hash("sha256", scratch).hex()
        return self.digest

    def store_checksums(self, scratch: Path) -> set[str]:
        """Return what an object store may call this content, for a file known only by that."""
        md5 = self._hash("md5", scratch)
        return {self.stamp, md5.hex(), base64.b64encode(md5).decode()} - {""}

    def starts_with(self, digest: str, size: int, scratch: Path) -> bool:
        """Tell whether this is the file of that digest and size, with more after it."""
        return size < self.size(scratch) and digest == (
            SHA256 + self._hash("sha256", scratch, size).hex()
        )

    def _hash(self, algorithm: str, scratch: Path, size: int | None = None) -> bytes:
        hashed = hashlib.new(algorithm, usedforsecurity=False)
        left = self.size(scratch) if size is None else size
        path = self.local_path(scratch)
        with explain_storage_errors(tr("read the file"), self.name), path.open("rb") as file:
            while left and (block := file.read(min(left, 1 << 20))):
                hashed.update(block)
                left -= len(block)
        return hashed.digest()

    def _wait_for_next_tick(self) -> None:
        """A write in the same tick of the disk's clock would leave the stamp as it is."""
        if status := self._found_as:
            tick = _FINE_TICK if status.st_ctime_ns % _SECOND else _COARSE_TICK
            if 0 <= (age := time.time() - status.st_ctime) < tick:
                time.sleep(tick - age)


def _download(remote: "AbstractBufferedFile", copy: Path) -> None:
    with copy.open("wb") as local:
        # Asked for bytes past the end, gcsfs returns none at all.
        while local.tell() < remote.size:
            if not local.write(remote.read(min(remote.size - local.tell(), PART_BYTES))):
                raise OSError(
                    tr(
                        "it ended after {received:,} of {size:,} bytes",
                        received=local.tell(),
                        size=remote.size,
                    )
                )


def _as_text(path: str) -> str:
    """A name in another encoding, such as one out of a Windows zip, cannot be stored as it is."""
    return os.fsencode(path).decode(errors="backslashreplace")


def place_of(location: str) -> str:
    """
    >>> place_of("https://ann:pw@example.com/a.csv?X-Amz-Date=1&X-Amz-Signature=2")
    'https://example.com/a.csv'
    >>> place_of("s3a://inbox/a.csv")
    's3://inbox/a.csv'
    """
    protocol = protocol_of(location)
    if protocol is None:
        return _as_text(Path(os.path.normpath(Path(location).absolute())).as_posix())
    if protocol != "http":
        return redact_url(f"{protocol}://{location.split('://', 1)[1]}")
    address, _, query = location.partition("?")
    parameters = [each for each in query.split("&") if not _SIGNING.match(each)]
    if any(each.startswith("sig=") for each in parameters):
        parameters = [each for each in parameters if not _AZURE_SIGNING.match(each)]
    return redact_url(f"{address}?{'&'.join(parameters)}".removesuffix("?"))


def file_at(place: str, name: str, storage: StorageOptions) -> InputFile | None:
    """Return what is now at an earlier file's place. A web address cannot be asked again."""
    protocol = protocol_of(place)
    if protocol is None:
        return InputFile(name, place, {}) if os.path.isfile(place) else None  # noqa: PTH113
    if protocol == "http":
        return None
    with explain_storage_errors(tr("look for the file"), place):
        try:
            info = filesystem_for(place, storage).info(place)
        except FileNotFoundError:
            return None
    return InputFile.in_store(place, info, storage) if info["type"] == "file" else None


def find_inputs(job: "LoadJob") -> list[InputFile]:
    """Return the job's files, of which there must be one."""
    if files := matching_inputs(job):
        return files
    raise no_match(job)


def no_match(job: "LoadJob") -> KenpinError:
    fix = tr("Check the path.")
    if not protocol_of(job.spec.path):
        fix = tr("Check the path. Relative paths start at {folder}.", folder=job.base_dir)
    path = redact_missing_path(job.spec.path)
    return KenpinError(tr("no file matches this path."), file=path, fix=fix)


def matching_inputs(job: "LoadJob") -> list[InputFile]:
    """Return the job's files: as listed, or those that its path matches, sorted by name."""
    if job.files is not None:
        return list(job.files)
    with explain_storage_errors(tr("list the files"), job.spec.path):
        return sorted(_find(job.spec.path, job), key=lambda file: name_order(file.name))


def _find(path: str, job: "LoadJob") -> list[InputFile]:
    if protocol_of(path) == "http":
        remember_url(path)
        return [InputFile(redact_url(path), path, job.storage)]
    if protocol_of(path):
        scheme = path.split("://", 1)[0]
        found = stored_objects(filesystem_for(path, job.storage), path).items()
        return [InputFile.in_store(f"{scheme}://{key}", info, job.storage) for key, info in found]
    spelled = Path(path).expanduser()
    base_dir = None if spelled.is_absolute() else job.base_dir
    return [InputFile.on_disk(file, base_dir) for file in local_files(spelled, job.base_dir)]


def inbox_of(path: str, base_dir: Path) -> Path:
    """Return the folder that a local path's files arrive in."""
    start, pattern = split_pattern(Path(path).expanduser(), base_dir)
    return start.parent if start.suffix and not (pattern or start.is_dir()) else start


def names_one_file(path: str, files: list[InputFile], base_dir: Path) -> bool:
    """Tell the path of one file, or the start of its name, from a folder or a pattern."""
    place = place_of(path if protocol_of(path) else str(base_dir / Path(path).expanduser()))
    places = {file.place for file in files}
    return len(places) == 1 and all(
        each.startswith(place) and not place.endswith("/") and "/" not in each[len(place) :]
        for each in places
    )
