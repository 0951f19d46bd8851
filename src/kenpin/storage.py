"""Local and remote files behind one set of calls, and the one write-then-swap."""

import hashlib
import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kenpin.errors import KenpinError, MissingExtraError
from kenpin.language import tr

if TYPE_CHECKING:
    from filelock import BaseFileLock
    from fsspec import AbstractFileSystem

# fsspec's arguments by protocol, as in {"s3": {"endpoint_url": ...}}.
StorageOptions = Mapping[str, Mapping[str, Any]]

_URL = re.compile(r"([A-Za-z][A-Za-z0-9+]+)://")
_KEYS_IN_URL = re.compile(r"\w+://[^/]*:.*@")
_ALIASES = {"s3a": "s3", "gs": "gcs", "https": "http"}
_PROTOCOLS = ("s3", "gcs", "http")
# Objects are moved in parts of this size, which allows for 320 GB in S3's 10,000 parts.
PART_BYTES = 32 << 20
_SCRATCH_PREFIX = ".kenpin-scratch-"


def protocol_of(location: str) -> str | None:
    """Return a URL's protocol, or None for a local path.

    >>> protocol_of("gs://bucket/a.csv"), protocol_of("data/a.csv")
    ('gcs', None)
    """
    match = _URL.match(location)
    return _ALIASES.get(match[1].lower(), match[1].lower()) if match else None


def filesystem_for(location: str, options: StorageOptions | None = None) -> "AbstractFileSystem":
    """Return the filesystem that holds `location`. Its methods take the location as it is."""
    import fsspec

    protocol = protocol_of(location)
    if protocol is None:
        return fsspec.filesystem("file")
    if protocol not in _PROTOCOLS:
        raise KenpinError(
            tr("kenpin cannot reach {protocol}:// files.", protocol=protocol),
            file=location,
            fix=tr("Use a local path, or an s3://, gs:// or https:// URL."),
        )
    if protocol != "http" and _KEYS_IN_URL.match(location):
        # The client would take the keys for the bucket's name, and quote them.
        raise KenpinError(
            tr("a bucket's URL cannot hold credentials."),
            file=location,
            fix=tr("Put them in the environment, such as AWS_SECRET_ACCESS_KEY."),
        )
    # A cached listing would hide a file that arrived or changed during this process.
    settings = {**(options or {}).get(protocol, {}), "use_listings_cache": False}
    try:
        return fsspec.filesystem(protocol, **settings)
    except ImportError as error:
        raise MissingExtraError(tr("A {protocol}:// URL", protocol=protocol), protocol) from error


@contextmanager
def explain_storage_errors(action: str, location: str) -> Iterator[None]:
    """Turn whatever a disk or a cloud client raises into a message about `location`."""
    try:
        yield
    except KenpinError:
        raise
    # The cloud clients' errors share no base class.
    except Exception as error:
        reason = getattr(error, "strerror", None) or str(error) or type(error).__name__
        fix = (
            tr("Check the URL, the endpoint and the credentials, then run it again.")
            if protocol_of(location)
            else tr("Check the path, its permissions and the free space, then run it again.")
        )
        raise KenpinError(
            tr("could not {action}: {reason}", action=action, reason=reason), file=location, fix=fix
        ) from error


@contextmanager
def scratch_folder(beside: str | None = None) -> Iterator[Path]:
    """Yield a private folder that is removed afterwards, or by a later run if this one is killed.

    It is made next to the local path `beside`, so that a file in it can be renamed into place.
    """
    from filelock import FileLock

    is_local = beside is not None and protocol_of(beside) is None
    parent = Path(beside).resolve().parent if beside and is_local else Path(tempfile.gettempdir())
    with explain_storage_errors(tr("write here"), str(parent)):
        parent.mkdir(parents=True, exist_ok=True)
        _remove_abandoned_scratch(parent)
        folder = Path(tempfile.mkdtemp(prefix=_SCRATCH_PREFIX, dir=parent))
    try:
        with FileLock(folder / ".claim"):
            # Only now may another run test the lock.
            (folder / ".claimed").touch()
            yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _remove_abandoned_scratch(parent: Path) -> None:
    from filelock import FileLock, Timeout

    for folder in parent.glob(f"{_SCRATCH_PREFIX}*"):
        with suppress(Timeout, OSError):
            if (folder / ".claimed").exists():
                with FileLock(folder / ".claim", timeout=0):
                    shutil.rmtree(folder, ignore_errors=True)


def lock_for(location: str, timeout: float = -1) -> "BaseFileLock":
    """Return a lock that this machine's runs share for one place, and that leaves nothing there."""
    from filelock import FileLock

    place = location if protocol_of(location) else os.path.realpath(location)
    name = hashlib.sha256(os.fsencode(place)).hexdigest()[:16]
    return FileLock(Path(tempfile.gettempdir(), f"kenpin-{name}.lock"), timeout=timeout)


def publish_file(staged: Path, location: str, options: StorageOptions | None = None) -> None:
    """Put a finished file at `location` in one step: readers see the old file or the new one.

    For a local location, `staged` must be in a `scratch_folder` beside it.
    """
    with explain_storage_errors(tr("write the file"), location):
        if protocol_of(location):
            # An object store shows an upload only once it is complete.
            filesystem_for(location, options).put_file(str(staged), location, chunksize=PART_BYTES)
            return
        target = Path(location).resolve()
        if target.exists():
            shutil.copymode(target, staged)
        with staged.open("rb+") as file:
            os.fsync(file.fileno())
        staged.replace(target)


def write_text(location: str, text: str, options: StorageOptions | None = None) -> None:
    """Replace a small text file in one step."""
    with scratch_folder(beside=location) as folder:
        staged = folder / "text"
        with explain_storage_errors(tr("write the file"), location):
            staged.write_text(text, encoding="utf-8", newline="")
        publish_file(staged, location, options)
