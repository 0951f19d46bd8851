"""Opens a file's content through its compression, and tells its format."""

import io
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path, PurePosixPath
from typing import IO, Protocol

import pyarrow as pa

from kenpin.errors import DataError, KenpinError
from kenpin.load.settings.containers import Compression
from kenpin.load.settings.layout import Format
from kenpin.load.spec import LoadSpec
from kenpin.progress import Advance
from kenpin.storage import explain_storage_errors

# Decoding a chunk holds the GIL, so a small one keeps the other stages from waiting.
_CHUNK_BYTES = 64 * 1024
_SIGNATURES: dict[Compression, bytes] = {
    "gzip": rb"\x1f\x8b",
    "bzip2": rb"BZh[1-9](1AY&SY|\x17rE8P)",
    "zstd": rb"\x28\xb5\x2f\xfd",
    "zip": rb"PK(\x03\x04|\x05\x06)",
}
_ARROW_CODECS = {"gzip": "gzip", "bzip2": "bz2", "zstd": "zstd"}
_TEXT_FORMATS: dict[str, Format] = {
    ".csv": "csv",
    ".tsv": "csv",
    ".json": "json",
    ".jsonl": "json",
    ".ndjson": "json",
}
_JSON_START = re.compile(rb'(\xef\xbb\xbf)?\s*(\[\s*)?\{\s*"[^"\r\n]*"\s*:')


class _Readable(Protocol):
    def read(self, size: int, /) -> bytes: ...


@dataclass
class Content:
    """The bytes of a file, or of one member of a zip."""

    name: str
    path: Path
    compression: Compression
    member: zipfile.ZipInfo | None = None
    # Hears how far into `path` the reading has got.
    advance: Advance = lambda amount: None

    def chunks(self) -> Iterator[bytes]:
        with self._open() as (read, file):
            position = file.tell()
            while chunk := read(_CHUNK_BYTES):
                self.advance(max(0, file.tell() - position))
                position = file.tell()
                yield chunk

    def seekable(self, scratch: Path) -> Path:
        """Return the content as a plain file, for formats that are not read from the front."""
        if self.compression == "none":
            return self.path
        unpacked = scratch / "unpacked"
        with explain_storage_errors("unpack the file", self.name), unpacked.open("wb") as file:
            file.writelines(self.chunks())
        return unpacked

    def infer_format(self) -> Format:
        with self._open() as (read, _):
            start = read(4096)
        if start.startswith(b"PAR1") and b"\x15" in start[:8]:
            return "parquet"
        if start.startswith(b"PK\x03\x04"):
            return "excel"
        if start.startswith(b"\xd0\xcf\x11\xe0"):
            raise DataError(
                "this is an old .xls workbook, or one with a password.",
                file=self.name,
                fix="Save it as .xlsx with no password.",
            )
        if _JSON_START.match(start):
            return "json"
        suffixes = reversed(PurePosixPath(self.name.split("?")[0].lower()).suffixes)
        return next((_TEXT_FORMATS[each] for each in suffixes if each in _TEXT_FORMATS), "csv")

    @contextmanager
    def _open(self) -> Iterator[tuple[Callable[[int], bytes], IO[bytes]]]:
        with _explain_damage(self.name, self.compression), self.path.open("rb") as file:
            stream: _Readable = file
            if self.member:
                stream = zipfile.ZipFile(file).open(self.member)  # noqa: SIM115
            elif self.compression in _ARROW_CODECS:
                stream = pa.CompressedInputStream(file, _ARROW_CODECS[self.compression])
            yield stream.read, file


def unpack(name: str, path: Path, spec: LoadSpec) -> list[Content]:
    """Return what a file holds: itself, or the members of a zip."""
    with explain_storage_errors("read the file", name), path.open("rb") as file:
        start = file.read(io.DEFAULT_BUFFER_SIZE)
    found = (kind for kind, signature in _SIGNATURES.items() if re.match(signature, start))
    compression: Compression = spec.compression or next(found, None) or "none"
    if compression != "zip":
        return [Content(name, path, compression)]
    with _explain_damage(name, "zip"), zipfile.ZipFile(path) as archive:
        members = archive.infolist()
    if any(member.filename == "[Content_Types].xml" for member in members):
        return [Content(name, path, "none")]
    named = {_member_name(member): member for member in members if not member.is_dir()}
    chosen = [
        Content(f"{name}!{member}", path, "zip", named[member])
        for member in sorted(named)
        if fnmatch(member.lower(), spec.member.lower())
        and not re.search(r"(^|/)(\.[^/]|__MACOSX/)", member)
    ]
    if len(named) < sum(not member.is_dir() for member in members):
        raise DataError("two files in this zip have one name.", file=name, fix="Unpack it first.")
    if not chosen:
        raise KenpinError(
            f"no file in this zip matches `{spec.member}`.",
            file=name,
            fix=f"Set `member` to one of: {', '.join(named) or '(the zip is empty)'}.",
        )
    return chosen


def _member_name(member: zipfile.ZipInfo) -> str:
    # Japanese Windows writes names in cp932 and sets no flag. They only label the members.
    is_utf8 = member.flag_bits & 0x800
    return (
        member.filename if is_utf8 else member.filename.encode("cp437").decode("cp932", "replace")
    )


@contextmanager
def _explain_damage(name: str, compression: Compression) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, zlib.error, zipfile.BadZipFile, pa.ArrowInvalid) as error:
        kind = "file" if compression == "none" else f"{compression} file"
        raise DataError(
            f"this {kind} is cut off or damaged: {error}",
            file=name,
            fix="Copy or download it again.",
        ) from error
    # zipfile's way to refuse a password or a method such as Deflate64.
    except RuntimeError as error:
        if compression != "zip":
            raise
        raise DataError(
            "this zip has a password or an unusual compression.",
            file=name,
            fix="Unpack it first, and load the files.",
        ) from error
