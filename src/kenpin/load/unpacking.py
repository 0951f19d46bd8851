"""Opens a file's content through its compression, and tells its format."""

import io
import os
import re
import unicodedata
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from fnmatch import fnmatch
from pathlib import Path, PurePosixPath
from typing import IO, Protocol

import pyarrow as pa

from kenpin.errors import DataError, KenpinError
from kenpin.language import tr
from kenpin.load.file_names import member_name
from kenpin.load.settings.containers import Compression
from kenpin.load.settings.layout import Format
from kenpin.load.spec import LoadSpec
from kenpin.progress import Advance
from kenpin.redact import remember_secret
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
XLS_START = b"\xd0\xcf\x11\xe0"
_IS_ENCRYPTED = 0x1
_DAMAGE = (OSError, EOFError, zlib.error, zipfile.BadZipFile, pa.ArrowInvalid)


class _Readable(Protocol):
    def read(self, size: int, /) -> bytes: ...


@dataclass
class Content:
    """The bytes of a file, or of one member of a zip."""

    name: str
    path: Path
    compression: Compression
    member: zipfile.ZipInfo | None = None
    password: str | None = field(default=None, repr=False)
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
        with explain_storage_errors(tr("unpack the file"), self.name), unpacked.open("wb") as file:
            file.writelines(self.chunks())
        return unpacked

    def infer_format(self) -> Format:
        with self._open() as (read, _):
            start = read(4096)
        if start.startswith(b"PAR1") and b"\x15" in start[:8]:
            return "parquet"
        if start.startswith((b"PK\x03\x04", XLS_START)):
            return "excel"
        if _JSON_START.match(start):
            return "json"
        suffixes = reversed(PurePosixPath(self.name.split("?")[0].lower()).suffixes)
        return next((_TEXT_FORMATS[each] for each in suffixes if each in _TEXT_FORMATS), "csv")

    @contextmanager
    def _open(self) -> Iterator[tuple[Callable[[int], bytes], IO[bytes]]]:
        explained = _explain_damage(self.name, self.compression, self.password is not None)
        with explained, self.path.open("rb") as file:
            stream: _Readable = file
            if self.member and self.password:
                stream = _open_encrypted(file, self.member, self.password, self.name)
            elif self.member:
                stream = zipfile.ZipFile(file).open(self.member)  # noqa: SIM115
            elif self.compression in _ARROW_CODECS:
                stream = pa.CompressedInputStream(file, _ARROW_CODECS[self.compression])
            yield stream.read, file


def unpack(name: str, path: Path, spec: LoadSpec) -> list[Content]:
    """Return what a file holds: itself, or the members of a zip."""
    with explain_storage_errors(tr("read the file"), name), path.open("rb") as file:
        start = file.read(io.DEFAULT_BUFFER_SIZE)
    found = (kind for kind, signature in _SIGNATURES.items() if re.match(signature, start))
    compression: Compression = spec.compression or next(found, None) or "none"
    if compression != "zip":
        return [Content(name, path, compression)]
    with _explain_damage(name, "zip"), zipfile.ZipFile(path) as archive:
        members = archive.infolist()
    if any(member.filename == "[Content_Types].xml" for member in members):
        return [Content(name, path, "none")]
    if any(member.filename == "META-INF/manifest.xml" for member in members):
        problem = tr("this is an OpenDocument file, which kenpin does not read.")
        raise DataError(problem, file=name, fix=tr("Save it as .xlsx or CSV."))
    named = {member_name(member): member for member in members if not member.is_dir()}
    chosen = [
        Content(f"{name}!{path_inside}", path, "zip", member)
        for path_inside, member in sorted(named.items())
        if fnmatch(_folded(path_inside), _folded(spec.member))
        and not re.search(r"(^|/)(\.[^/]|~\$|__MACOSX/)", path_inside)
    ]
    if len(named) < sum(not member.is_dir() for member in members):
        raise DataError(
            tr("two files in this zip have one name."), file=name, fix=tr("Unpack it first.")
        )
    if not chosen:
        raise KenpinError(
            tr("no file in this zip matches `{member}`.", member=spec.member),
            file=name,
            fix=tr(
                "Set `member` to one of: {named}.",
                named=", ".join(named) or tr("(the zip is empty)"),
            ),
        )
    for content in chosen:
        if content.member and content.member.flag_bits & _IS_ENCRYPTED:
            content.password = _password(name, spec)
    return chosen


def _folded(name: str) -> str:
    # macOS stores が as two characters.
    return unicodedata.normalize("NFC", name).lower()


def _password(name: str, spec: LoadSpec) -> str:
    password = os.environ.get(spec.password_env)
    if not password:
        raise KenpinError(
            tr(
                "this zip has a password, and the variable {password_env} is not set.",
                password_env=spec.password_env,
            ),
            file=name,
            fix=tr("Put it in that environment variable, or name another with `password_env`."),
        )
    remember_secret(password)
    return password


def _open_encrypted(
    file: IO[bytes], member: zipfile.ZipInfo, password: str, name: str
) -> _Readable:
    import pyzipper

    archive = pyzipper.AESZipFile(file)
    twin = next(each for each in archive.infolist() if each.header_offset == member.header_offset)
    # A zip does not say how its password was encoded.
    for encoding in ("utf-8", "cp932"):
        try:
            stream: _Readable = archive.open(twin, pwd=password.encode(encoding))
        except NotImplementedError:
            raise
        except (RuntimeError, UnicodeEncodeError):
            continue
        return stream
    fix = tr("Correct it in the environment variable that `password_env` names.")
    raise KenpinError(tr("the password does not open this zip."), file=name, fix=fix)


@contextmanager
def _explain_damage(
    name: str, compression: Compression, is_encrypted: bool = False
) -> Iterator[None]:
    damage: tuple[type[Exception], ...] = _DAMAGE
    if is_encrypted:
        import pyzipper

        damage += (pyzipper.BadZipFile,)
    try:
        yield
    except damage as error:
        if is_encrypted:
            # The older cipher lets one wrong password in 256 pass its first check.
            problem = tr("the password is wrong, or this zip is damaged: {error}", error=error)
            raise DataError(problem, file=name, fix=tr("Check the password.")) from error
        raise DataError(
            tr("this file is cut off or damaged: {error}", error=error)
            if compression == "none"
            else tr(
                "this {compression} file is cut off or damaged: {error}",
                compression=compression,
                error=error,
            ),
            file=name,
            fix=tr("Copy or download it again."),
        ) from error
    # zipfile's way to refuse a method such as Deflate64.
    except NotImplementedError as error:
        if compression != "zip":
            raise
        raise DataError(
            tr("this zip uses a compression or a cipher that kenpin cannot read."),
            file=name,
            fix=tr("Unpack it first, and load the files."),
        ) from error
