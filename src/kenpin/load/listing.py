"""Lists the files that a path names, on a disk or in an object store."""

import glob
import os
import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatch
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kenpin.errors import KenpinError
from kenpin.language import tr
from kenpin.storage import explain_storage_errors

if TYPE_CHECKING:
    from fsspec import AbstractFileSystem

# What systems leave beside data: hidden files, Excel's lock, the markers and work folders of
# Hadoop, Spark and kenpin, and transfers under way. Another name with _ may well be a delivery.
_NOT_DATA = re.compile(
    r"\..*|~\$.*|Thumbs\.db|desktop\.ini|__MACOSX"
    r"|_SUCCESS|_(common_|spark_)?metadata|_(started|committed)_\w*\d|.*_\$folder\$"
    r"|_temporary|__magic.*|_impala_insert_staging|_kenpin-upload"
    r"|.*\.(filepart|crdownload|_COPYING_)",
    re.DOTALL,
)


def is_data(path: str) -> bool:
    """Tell data from what systems leave in a folder.

    >>> [is_data(path) for path in ("_2023/a.csv", "_temporary/0/a.csv", "a_$folder$")]
    [True, False, False]
    """
    return not any(map(_NOT_DATA.fullmatch, path.split("/")))


def name_order(path: str) -> tuple[list[str | int], str]:
    """Sort paths as people do, with numbers by their value.

    >>> sorted(["day10.csv", "day9.csv"], key=name_order)
    ['day9.csv', 'day10.csv']
    """
    pieces = re.split(r"([0-9]+)", path)
    return [int(piece) if index % 2 else piece for index, piece in enumerate(pieces)], path


def local_files(path: Path, base_dir: Path) -> list[Path]:
    """Return the file, the files in the folder, or those that the pattern matches."""
    start, pattern = split_pattern(path, base_dir)
    if pattern or start.is_dir():
        found = _matches(start, pattern or ("**",)) if start.is_dir() else ()
        # A link can lead to a folder that is listed anyway.
        return list({(os.path.realpath(file.parent), file.name): file for file in found}.values())
    if not os.path.lexists(start):
        return []
    if not _is_folder(start) and not start.is_file():
        raise KenpinError(
            tr("this is not a regular file, and a load may read its input twice."),
            file=str(path),
            fix=tr("Save the data to a file first."),
        )
    return [start]


def split_pattern(path: Path, base_dir: Path) -> tuple[Path, Sequence[str]]:
    """Return the part of a path that is literal, and the rest. `in [1]` is literal if it exists."""
    start, parts = base_dir, list(path.parts)
    while parts and (not glob.has_magic(parts[0]) or os.path.lexists(start / parts[0])):
        start /= parts.pop(0)
    return Path(os.path.normpath(start)), parts


def _matches(folder: Path, pattern: Sequence[str]) -> Iterator[Path]:
    part, *rest = pattern
    if part == "**":
        for each in _folders(folder, set()):
            yield from _matches(each, rest or ["*"])
        return
    if os.path.lexists(folder / part):
        entries = [folder / part]
    else:
        entries = [each for each in _entries(folder) if _is_asked_for(each.name, part)]
    for entry in entries:
        if _is_folder(entry):
            yield from _matches(entry, rest) if rest else ()
        elif not rest and entry.is_file():
            yield entry


def _is_asked_for(name: str, pattern: str) -> bool:
    """As in a shell, `*` skips hidden files and `.*` does not."""
    return fnmatch(name, pattern) and (is_data(name) or name[0] == pattern[0] in "._")


def _folders(folder: Path, seen: set[Path]) -> Iterator[Path]:
    if folder.resolve() in seen:
        return
    seen.add(folder.resolve())
    yield folder
    inside = [each for each in _entries(folder) if is_data(each.name) and _is_folder(each)]
    for each in sorted(inside, key=Path.is_symlink):
        yield from _folders(each, seen)


def _entries(folder: Path) -> list[Path]:
    with explain_storage_errors(tr("list the files"), str(folder)):
        return sorted(folder.iterdir())


def _is_folder(path: Path) -> bool:
    with explain_storage_errors(tr("read the file"), str(path)):
        if not path.exists() and path.is_symlink():
            raise KenpinError(
                tr("this symbolic link is broken: {path}", path=path.readlink()),
                file=str(path),
                fix=tr("Restore or mount what it points to, or remove the link."),
            )
        return path.is_dir()


def stored_objects(filesystem: "AbstractFileSystem", url: str) -> dict[str, dict[str, Any]]:
    """Return the facts of the objects that a URL names, by their keys with the bucket."""
    scheme, path = url.split("://", 1)
    parts = path.rstrip("/").split("/")

    def is_literal(end: int) -> bool:
        key = "/".join(parts[: end + 1])
        return not glob.has_magic(parts[end]) or bool(filesystem.exists(f"{scheme}://{key}"))

    count = len(list(takewhile(is_literal, range(len(parts)))))
    start, pattern = "/".join(parts[:count]), "/".join(parts[count:])
    if pattern:
        found = filesystem.glob(f"{scheme}://{glob.escape(start)}/{pattern}", detail=True)
    else:
        try:
            info = filesystem.info(url)
        except FileNotFoundError:
            return {}
        if info["type"] == "file" and not url.endswith("/"):
            return {path: info}
        found = filesystem.find(url, detail=True)
    return {
        key: info
        for key, info in found.items()
        if info["type"] == "file"
        and not key.endswith("/")
        and all(is_data(name) or _is_named(name, parts[count:]) for name in key.split("/")[count:])
    }


def _is_named(name: str, patterns: Sequence[str]) -> bool:
    return any(_is_asked_for(name, pattern) for pattern in patterns)
