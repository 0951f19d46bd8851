"""The names of files, which Japanese Windows writes in Shift JIS."""

import struct
import zipfile
import zlib

_IS_UTF8 = 0x800
# Info-ZIP's extra field, which holds a version, the plain name's checksum and the name in UTF-8.
_UNICODE_PATH = 0x7075


def readable_path(path: str) -> str:
    r"""Return a path from the operating system as text that can be printed and stored.

    >>> readable_path("受信/" + "売上.csv".encode("cp932").decode("utf-8", "surrogateescape"))
    '受信/売上.csv'
    """
    return "/".join(map(_decoded, path.encode("utf-8", "surrogateescape").split(b"/")))


def member_name(member: zipfile.ZipInfo) -> str:
    # What `filename` holds differs between versions of Python, and between systems.
    if member.flag_bits & _IS_UTF8:
        return member.orig_filename
    name, extra = member.orig_filename.encode("cp437"), member.extra
    while len(extra) >= 4:
        kind, size = struct.unpack_from("<HH", extra)
        if kind == _UNICODE_PATH and extra[4:9] == struct.pack("<BL", 1, zlib.crc32(name)):
            return _decoded(extra[9 : 4 + size] or name)
        extra = extra[4 + size :]
    return _decoded(name)


def _decoded(name: bytes) -> str:
    try:
        return name.decode()
    except UnicodeDecodeError:
        return name.decode("cp932", "backslashreplace")
