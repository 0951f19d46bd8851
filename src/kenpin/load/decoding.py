"""Turns a file's bytes into text, strictly."""

import codecs
import re
from collections.abc import Callable, Iterator
from itertools import chain, islice
from typing import AnyStr

from kenpin.errors import DataError, KenpinError
from kenpin.load.batches import Tally

# Python's shift_jis rejects ① and 髙 and changes ～, while every real such file is cp932.
_CP932_NAMES = {"shiftjis", "sjis", "xsjis", "ms932", "windows31j", "cswindows31j", "windows932"}
# Bytes that no Shift JIS has, which Python's cp932 passes as these characters.
_NOT_CP932 = {
    "\x80": b"\x80",
    "\uf8f0": b"\xa0",
    "\uf8f1": b"\xfd",
    "\uf8f2": b"\xfe",
    "\uf8f3": b"\xff",
}
# Given all encodings to choose from, the detector takes EUC-JP for Chinese.
_DETECTED = ["utf-8", "utf-8-sig", "utf-16", "cp932", "euc-jp", "iso-2022-jp", "cp1252"]
_NAMES = {"utf-8-sig": "utf-8", "euc_jis_2004": "euc-jp", "iso2022_jp_2": "iso2022-jp"}
# The detector is shown each word that is not ASCII once, or English and repeats outweigh the rest.
# UTF-16 and ISO-2022-JP cannot be cut into words.
_WORD = re.compile(
    rb"(?s)\A[\xfe\xff].*|\x1b\$[^\n]+|[a-zA-Z]{0,8}(?:[\x80-\xff][\x40-\xff]?[a-z]*)+"
)
# A short sample leaves damage further on to the decoder, which can name its line.
_SAMPLE_WORDS, _SAMPLE_BYTES = 2000, 512
# Text that is read in the wrong encoding scores next to nothing.
_LEAST_CONFIDENCE = 0.002


class UndecodableError(DataError):
    """The text before the bad bytes has been yielded, so that a reader can say where they are."""


def codec_name(encoding: str) -> str:
    """Return Python's name for an encoding.

    >>> codec_name("Shift_JIS"), codec_name("EUC-JP")
    ('cp932', 'euc_jp')
    """
    if re.sub(r"[-_ ]", "", encoding.lower()) in _CP932_NAMES:
        return "cp932"
    try:
        "".encode(encoding)
    except LookupError:
        raise KenpinError(
            f"`{encoding}` is not an encoding.",
            fix="Set `encoding` to utf-8, cp932, euc-jp, utf-16 or another name that Python knows.",
        ) from None
    return codecs.lookup(encoding).name


def decode(chunks: Iterator[bytes], encoding: str | None, tally: Tally) -> Iterator[str]:
    """Yield the text without its byte order mark, and record the encoding if it is inferred."""
    has_started = False
    if encoding is None:
        # ASCII reads alike in every candidate, and a file may be ASCII for megabytes.
        tally.account.inferred["encoding"] = "utf-8"
        for chunk in chunks:
            if not chunk.isascii() or (b"\x1b" in chunk and b"\x1b$" in chunk):
                # The first word may be cut by the chunk's end.
                sample = chunk + next(chunks, b"")
                encoding = tally.account.inferred["encoding"] = _detect(sample, tally.account.path)
                chunks = chain([sample], chunks)
                break
            has_started = True
            yield chunk.decode("ascii")
    for text in _decode_strictly(chunks, codec_name(encoding or "utf-8"), tally.account.path):
        yield text if has_started else text.removeprefix("\ufeff")
        has_started = has_started or bool(text)


def in_blocks(
    pieces: Iterator[AnyStr], size: int, join: Callable[[list[AnyStr]], AnyStr]
) -> Iterator[AnyStr]:
    """Join decoded pieces into blocks. What stands before bad bytes is still yielded."""
    block: list[AnyStr] = []
    try:
        for piece in pieces:
            block.append(piece)
            if sum(map(len, block)) >= size:
                yield join(block)
                block = []
    except UndecodableError:
        yield join(block)
        raise
    yield join(block)


def _detect(data: bytes, file: str) -> str:
    import chardet

    words = dict.fromkeys(word[0] for word in islice(_WORD.finditer(data), _SAMPLE_WORDS))
    found = chardet.detect(
        b" ".join(words),
        max_bytes=_SAMPLE_BYTES,
        include_encodings=_DETECTED,
        no_match_encoding="cp932",
        compat_names=False,
    )
    if found["encoding"] is None or found["confidence"] < _LEAST_CONFIDENCE:
        raise DataError(
            "its encoding cannot be told. It has too few words to go by, is damaged, is a binary"
            " file, or is not in UTF-8, Shift JIS, EUC-JP, UTF-16 or Windows-1252.",
            file=file,
            fix="Set `encoding` (cp932 for Shift JIS). Any bad bytes are then located.",
        )
    return _NAMES.get(found["encoding"], found["encoding"])


def _decode_strictly(chunks: Iterator[bytes], codec: str, file: str) -> Iterator[str]:
    decoder = codecs.getincrementaldecoder(codec)()
    for chunk in chain(chunks, [b""]):
        state, bad = decoder.getstate(), b""
        try:
            text = decoder.decode(chunk, final=not chunk)
        except UnicodeDecodeError as error:
            bad = error.object[error.start : error.end]
            decoder.setstate(state)
            text = decoder.decode(chunk[: max(0, len(chunk) - len(error.object) + error.start)])
        except UnicodeError as error:
            raise DataError(
                f"this is not {codec}: {error}", file=file, fix="Set `encoding` to utf-16-le."
            ) from None
        if codec == "cp932":
            for character, byte in _NOT_CP932.items():
                if character in text:
                    text, bad = text[: text.index(character)], byte
        yield text
        if bad:
            spelled = "".join(f"\\x{byte:02x}" for byte in bad)
            raise UndecodableError(
                f"the bytes {spelled} are not {codec}.",
                file=file,
                value=spelled,
                fix="Set `encoding` to the file's own, or correct the file at this place.",
            )
