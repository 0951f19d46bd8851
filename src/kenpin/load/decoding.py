"""Turns a file's bytes into text, strictly."""

import codecs
import re
from collections.abc import Callable, Iterator
from itertools import chain
from typing import AnyStr

from chardetng_py import EncodingDetector  # type: ignore[import-untyped]

from kenpin.errors import DataError, KenpinError
from kenpin.language import tr
from kenpin.load.batches import Tally
from kenpin.samples import quotation

# Python's shift_jis rejects ① and 髙 and changes ～, while every real such file is cp932.
_CP932_NAMES = {"shiftjis", "sjis", "xsjis", "ms932", "windows31j", "cswindows31j", "windows932"}
# Bytes that no Shift JIS has, which Python's cp932 passes as these characters.
NOT_CP932 = {
    "\x80": b"\x80",
    "\uf8f0": b"\xa0",
    "\uf8f1": b"\xfd",
    "\uf8f2": b"\xfe",
    "\uf8f3": b"\xff",
}
# The detector's answers that can be trusted, and the codecs that hold all that Windows writes.
_TRUSTED = {
    "UTF-8": "utf-8",
    "Shift_JIS": "cp932",
    "EUC-JP": "euc-jp",
    "ISO-2022-JP": "iso2022-jp",
    "EUC-KR": "cp949",
    "gb18030": "gb18030",
    "Big5": "cp950",
    "windows-1252": "cp1252",
}
# A word or two of Japanese passes for these, so they need this many different bytes as evidence.
_LEAST_EVIDENCE = dict.fromkeys(("cp949", "gb18030", "cp950"), 12)
_LIKELY = ("cp932", "euc-jp", "cp1252", "utf-8")
# The detector is given this much text that is not ASCII, or else this much of the file.
_EVIDENCE_BYTES, _SAMPLE_BYTES = 4096, 1 << 20
_ASCII = bytes(range(128))
# The second byte of a Shift JIS character may be ASCII.
_RUN_OF_LETTERS = re.compile(rb"(?:[\x81-\x9f][\x40-\x7e]|[\x80-\xff])+")
_WORDS_SHOWN = 4


class UndecodableError(DataError):
    # The good part of the chunk that has the bad bytes, so that a reader can say where they are.
    text_before = ""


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
            tr("`{encoding}` is not an encoding.", encoding=encoding),
            fix=tr(
                "Set `encoding` to utf-8, cp932, euc-jp, utf-16 or another name that Python knows."
            ),
        ) from None
    return codecs.lookup(encoding).name


def decode(chunks: Iterator[bytes], encoding: str | None, tally: Tally) -> Iterator[str]:
    """Yield the text, as far as any bad bytes."""
    try:
        yield from decode_chunks(chunks, encoding, tally)
    except UndecodableError as error:
        yield error.text_before
        raise


def is_plain_ascii(data: bytes) -> bool:
    """ISO-2022-JP is ASCII too, but for its escapes."""
    return data.isascii() and not (b"\x1b" in data and b"\x1b$" in data)


def decode_chunks(chunks: Iterator[bytes], encoding: str | None, tally: Tally) -> Iterator[str]:
    """Yield the text without its byte order mark, and record the encoding if it is inferred."""
    has_started = False
    if encoding is None:
        # ASCII reads alike in every candidate, and a file may be ASCII for megabytes.
        tally.account.inferred["encoding"] = "utf-8"
        for chunk in chunks:
            if not is_plain_ascii(chunk):
                sample = _sample(chain([chunk], chunks))
                encoding = tally.account.inferred["encoding"] = _detect(sample, tally.account.path)
                chunks = chain([sample], chunks)
                break
            has_started = True
            yield chunk.decode("ascii")
    codec = codec_name(encoding or "utf-8")
    yield from _decode_strictly(chunks, codec, tally.account.path, has_started)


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


def _sample(chunks: Iterator[bytes]) -> bytes:
    sample, evidence = bytearray(), 0
    for chunk in chunks:
        sample += chunk
        evidence += len(chunk.translate(None, _ASCII))
        if evidence >= _EVIDENCE_BYTES or len(sample) >= _SAMPLE_BYTES:
            break
    return bytes(sample)


def _detect(sample: bytes, file: str) -> str:
    if sample.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    if sample.startswith(codecs.BOM_UTF8):
        return "utf-8"
    detector = EncodingDetector()
    # The sample may end inside a character.
    detector.feed(sample, last=False)
    answer = detector.guess(tld=None, allow_utf8=True)
    encoding = _TRUSTED.get(answer)
    if encoding is None or _is_doubtful(encoding, sample):
        raise _ask_for_encoding(sample, encoding or answer.lower().replace("windows-", "cp"), file)
    return encoding


def _is_doubtful(encoding: str, sample: bytes) -> bool:
    """Tell the answers that the detector is known to get wrong."""
    evidence = sample.translate(None, _ASCII)
    if encoding in ("utf-8", "iso2022-jp"):
        return False
    # One damaged byte rules out UTF-8 for the detector, which then names another encoding.
    as_utf8 = sample.decode(errors="ignore").encode().translate(None, _ASCII)
    if len(as_utf8) * 4 > len(evidence) * 3:
        return True
    if encoding == "cp1252":
        # Accented letters stand alone, where Japanese comes in runs.
        return len(_RUN_OF_LETTERS.findall(sample)) * 2 <= len(evidence)
    may_be_half_width_kana = encoding != "cp932" and min(evidence) > 0xA5 and max(evidence) < 0xE0
    return may_be_half_width_kana or len(set(evidence)) < _LEAST_EVIDENCE.get(encoding, 0)


def _ask_for_encoding(sample: bytes, answer: str, file: str) -> DataError:
    if b"\0" in sample:
        return binary_file_error(file)
    readings = []
    for encoding in dict.fromkeys((answer, *_LIKELY)):
        text = sample.decode(encoding, "replace")
        words = dict.fromkeys(w for w in re.split(r'[\0-\x1f,;|"]', text) if not w.isascii())
        first = ", ".join(list(words)[:_WORDS_SHOWN])
        if first.count("\ufffd") * 4 < len(first.encode().translate(None, _ASCII)) / 3:
            readings.append(f"\n  `encoding: {encoding}`  {quotation(first)}")
    return DataError(
        tr(
            "its encoding cannot be told for certain. Its first words read as:{readings}",
            readings="".join(readings),
        ),
        file=file,
        fix=tr(
            "Copy the line that reads correctly into the settings, or give its name to --encoding."
        ),
    )


def binary_file_error(file: str) -> DataError:
    return DataError(
        tr("this is a binary file, or UTF-16 with no byte order mark."),
        file=file,
        fix=tr("Check the path. For UTF-16, set `encoding: utf-16-le`."),
    )


def _decode_strictly(
    chunks: Iterator[bytes], codec: str, file: str, has_started: bool
) -> Iterator[str]:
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
                tr("this is not {codec}: {error}", codec=codec, error=error),
                file=file,
                fix=tr("Set `encoding` to utf-16-le."),
            ) from None
        if codec == "cp932":
            for character, byte in NOT_CP932.items():
                if character in text:
                    text, bad = text[: text.index(character)], byte
        if text and not has_started:
            text, has_started = text.removeprefix("\ufeff"), True
        if bad:
            spelled = "".join(f"\\x{byte:02x}" for byte in bad)
            undecodable = UndecodableError(
                tr("the bytes {spelled} are not {codec}.", spelled=spelled, codec=codec),
                file=file,
                value=spelled,
                fix=tr("Set `encoding` to the file's own, or correct the file at this place."),
            )
            undecodable.text_before = text
            raise undecodable
        yield text
