"""Replaces a folder's files on disk, in one step where the system can exchange two folders."""

import ctypes
import os
import shutil
import sys
from contextlib import suppress
from pathlib import Path

from kenpin.storage import lock_for, scratch_folder

_AT_FDCWD = -100
# RENAME_EXCHANGE on Linux, RENAME_SWAP on macOS.
_EXCHANGE = 2


def swap_folder(staged: Path, folder: Path, clears: bool) -> None:
    """Put the staged files in the folder. With `clears`, its other files go."""
    folder = folder.resolve()
    folder.mkdir(parents=True, exist_ok=True)
    with lock_for(str(folder)):
        if not _swap_whole(staged, folder, clears):
            _swap_each(staged, folder, clears)


def _swap_whole(staged: Path, folder: Path, clears: bool) -> bool:
    is_in_use = Path.cwd().is_relative_to(folder) or staged.is_relative_to(folder)
    if is_in_use or os.path.ismount(folder) or not os.access(folder.parent, os.W_OK):
        return False
    with scratch_folder(beside=str(folder)) as near:
        other = near / "export"
        try:
            if clears:
                other.mkdir()
                shutil.copystat(folder, other)
            else:
                shutil.copytree(folder, other, symlinks=True, copy_function=os.link)
            os.chown(other, -1, folder.stat().st_gid)
        # No hard links here, or no owners, as on Windows.
        except (OSError, AttributeError):
            return False
        for name in names_under(staged):
            (other / name).unlink(missing_ok=True)
            duplicate(staged / name, other / name)
        if not _exchange(other, folder):
            return False
        # What another program added meanwhile.
        for name in () if clears else set(names_under(other)) - set(names_under(folder)):
            duplicate(other / name, folder / name)
    return True


def _swap_each(staged: Path, folder: Path, clears: bool) -> None:
    names = names_under(staged)
    stale = set(names_under(folder)) - set(names) if clears else ()
    with scratch_folder(beside=str(folder / "export")) as near:
        ready = [duplicate(staged / name, near / str(number)) for number, name in enumerate(names)]
        for name, file in zip(names, ready, strict=True):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            file.replace(folder / name)
        for name in stale:
            (folder / name).unlink(missing_ok=True)
            with suppress(OSError):
                os.removedirs((folder / name).parent)


def _exchange(one: Path, other: Path) -> bool:
    """Python has no call of its own for this."""
    library = ctypes.CDLL(None)
    if sys.platform == "darwin":
        return bool(library.renamex_np(bytes(one), bytes(other), _EXCHANGE) == 0)
    rename = getattr(library, "renameat2", None)
    return bool(rename and rename(_AT_FDCWD, bytes(one), _AT_FDCWD, bytes(other), _EXCHANGE) == 0)


def names_under(folder: Path) -> list[str]:
    files = (path for path in folder.rglob("*") if path.is_file())
    return sorted(path.relative_to(folder).as_posix() for path in files)


def duplicate(file: Path, copy: Path) -> Path:
    """The staged file must stay, since a model on another thread may be reading it."""
    copy.parent.mkdir(parents=True, exist_ok=True)
    try:
        copy.hardlink_to(file)
    except OSError:
        shutil.copyfile(file, copy)
    with copy.open("rb+") as written:
        os.fsync(written.fileno())
    return copy
