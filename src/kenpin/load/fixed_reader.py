"""Reads fixed-width records, with or without line ends. Widths are in the file's bytes."""

import re
from collections.abc import Iterator, Sequence
from itertools import accumulate, chain, islice, pairwise

from kenpin.errors import DataError
from kenpin.language import tr
from kenpin.load.batches import Batches, Tally
from kenpin.load.cut_files import refuse_web_page
from kenpin.load.decoding import UndecodableError, codec_name, decode
from kenpin.load.record_reader import read_records
from kenpin.load.records import Record
from kenpin.load.row_faults import refuse_long_field
from kenpin.load.spec import LoadSpec
from kenpin.load.unpacking import Content

_LINE_END = re.compile(r"\r\n|\n|\r(?!\Z)")
_ENDING = "\r\n\x1a"
# A line end shows within this many records' length, if the file has any.
_RECORDS_LOOKED_AT = 10


def read_fixed(content: Content, spec: LoadSpec, tally: Tally) -> Batches:
    reader = _Reader(spec, tally)
    records = reader.records(decode(content.chunks(), spec.encoding, tally))
    for record in islice(records, spec.skip_lines or 0):
        tally.set_aside("skipped", record.line, text=record.text)
    yield from read_records(records, spec, tally, split=reader.split)


class _Reader:
    def __init__(self, spec: LoadSpec, tally: Tally) -> None:
        self.spec, self.tally, self.file = spec, tally, tally.account.path
        self.widths = spec.widths or []
        self.length = sum(self.widths)
        self._codecs: dict[str, str] = {}

    @property
    def codec(self) -> str:
        """An inferred encoding is known from the first byte that is not ASCII."""
        name = self.spec.encoding or str(self.tally.account.inferred["encoding"])
        if name not in self._codecs:
            # These two would put a byte order mark before each record.
            unmarked = {"utf-16": "utf-16-le", "utf-8-sig": "utf-8"}
            self._codecs[name] = unmarked.get(codec_name(name), codec_name(name))
        return self._codecs[name]

    def records(self, texts: Iterator[str]) -> Iterator[Record]:
        """Yield each record as one field."""
        start, line = "", 0
        try:
            for text in texts:
                start += text
                if len(start) > max(1024, _RECORDS_LOOKED_AT * self.length):
                    break
            refuse_web_page(start, self.file)
            cut = self._lines if _LINE_END.search(start.rstrip(_ENDING)) else self._unended
            for line, text in enumerate(cut(chain([start], texts)), 1):
                yield Record(line, [text or None], text)
        except UndecodableError as error:
            error.line = line + 1 if line else len(_LINE_END.findall(start)) + 1
            raise

    def _lines(self, texts: Iterator[str]) -> Iterator[str]:
        rest, count = "", 0
        for text in texts:
            *lines, rest = _LINE_END.split(rest + text)
            yield from lines
            count += len(lines)
            if len(rest) > self.spec.max_field_size:
                raise refuse_long_field(self.spec, self.file, count + 1, None)
        if rest := rest.rstrip(_ENDING):
            yield rest

    def _unended(self, texts: Iterator[str]) -> Iterator[str]:
        rest, count = "", 0
        for text in texts:
            body = (rest + text).rstrip(_ENDING)
            ending, data = (rest + text)[len(body) :], body.encode(self.codec)
            whole = len(data) - len(data) % self.length
            try:
                for start in range(0, whole, self.length):
                    count += 1
                    yield data[start : start + self.length].decode(self.codec)
                rest = data[whole:].decode(self.codec) + ending
            except UnicodeDecodeError:
                raise DataError(
                    tr(
                        "a record of {length} bytes would end inside a character.",
                        length=self.length,
                    ),
                    file=self.file,
                    line=count,
                    fix=tr("Check `widths` and `encoding`."),
                ) from None
        if rest := rest.rstrip(_ENDING):
            yield rest

    def split(self, record: Record, widths: Sequence[int] | None) -> Record:
        if not record.filled:
            return record
        codec, bounds = self.codec, [0, *accumulate(widths or self.widths)]
        data = record.text.encode(codec)
        fault = self._length_fault(data, bounds[-1])
        try:
            fields = [data[start:end].decode(codec) for start, end in pairwise(bounds)]
        except UnicodeDecodeError:
            fields, fault = [record.text], fault or tr("a field would end inside a character:")
        trimmed = [field.strip(" 　") or None for field in fields]
        return Record(record.line, trimmed, record.text, fault=fault)

    def _length_fault(self, data: bytes, length: int) -> str | None:
        if len(data) < length and not self.spec.allow_missing_fields:
            return tr(
                "the record has {size} bytes where {length} are expected. If lines have lost "
                "their trailing spaces, set `allow_missing_fields: true`. The record is",
                size=len(data),
                length=length,
            )
        if data[length:].decode(self.codec, "replace").strip(" 　"):
            return tr(
                "the record has {size} bytes where {length} are expected:",
                size=len(data),
                length=length,
            )
        return None
