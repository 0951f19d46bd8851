"""Walks a stream of JSON documents, holding one record at a time where it can."""

import json
import re
from collections.abc import Iterator
from typing import Any

from kenpin.errors import DataError
from kenpin.language import tr
from kenpin.load.batches import EmptyFileError, RawBatch, RowSource
from kenpin.load.decoding import UndecodableError
from kenpin.load.json_blocks import parse_records
from kenpin.load.json_values import MAX_DEPTH, MISSING, JsonFault, decoder, follow_pointer, to_text
from kenpin.load.spec import LoadSpec
from kenpin.load.types import Kind
from kenpin.samples import quotation

_SPACE = re.compile(r"[ \t\r\n]*")

# A record and its place, or the reason that there is none.
_Item = tuple[Any, RowSource]


def json_columns(spec: LoadSpec) -> set[str]:
    """Name the columns that hold each value as JSON, a string with its quotes."""
    declared = {name for name, c in spec.columns.items() if c.type and c.type.kind is Kind.JSON}
    return declared | ({spec.record_column} if spec.record_column else set())


class Scanner:
    def __init__(self, texts: Iterator[str], spec: LoadSpec, file: str, may_batch: bool) -> None:
        self.texts, self.spec, self.file, self.may_batch = texts, spec, file, may_batch
        self.text, self.position, self.line = "", 0, 1
        # The fast parser gets one try at each piece of text.
        self.is_tried = False

    def records(self) -> Iterator[_Item | RawBatch]:
        """Yield each record, or with `may_batch`, a run of them as a finished batch."""
        if not self._peek():
            raise EmptyFileError(
                tr("the file is empty."), file=self.file, fix=tr("Check the export that made it.")
            )
        while start := self._peek():
            if start == "[" and self.spec.flatten_arrays and not self.spec.root:
                yield from self._elements()
            elif batches := self._batches(separator=""):
                yield from batches
            else:
                yield from self._under_root(*self._value(may_skip_line=True))

    def _under_root(self, document: Any, source: RowSource) -> Iterator[_Item]:
        if not self.spec.root or isinstance(document, DataError):
            yield document, source
            return
        value = follow_pointer(document, self.spec.root)
        if value is MISSING:
            problem = tr("this document has nothing at {root}.", root=self.spec.root)
            fix = tr("Check `root`.")
            yield DataError(problem, file=self.file, line=source.line, fix=fix), source
        elif isinstance(value, list) and self.spec.flatten_arrays:
            yield from ((each, RowSource(source.line, to_text(each))) for each in value)
        else:
            yield value, source

    def _elements(self) -> Iterator[_Item | RawBatch]:
        self._advance(self.position + 1)
        separator = "," if self._peek() != "]" else ""
        while separator == ",":
            self._peek()
            if batches := self._batches(separator=","):
                yield from batches
            else:
                yield self._value(may_skip_line=False)
            separator = self._peek()
            if separator == ",":
                self._advance(self.position + 1)
        if self._peek() != "]":
            raise self._error(
                tr("the array does not go on with a comma or close with ]"), self.line
            )
        self._advance(self.position + 1)

    def _batches(self, separator: str) -> list[RawBatch]:
        if self.is_tried or not self.may_batch:
            return []
        self.is_tried = True
        text, spec = self.text[self.position :], self.spec
        parsed = parse_records(text, separator, self.line, spec.max_field_size, json_columns(spec))
        if parsed is None:
            return []
        self._advance(self.position + parsed.characters)
        return parsed.batches

    def _value(self, may_skip_line: bool) -> _Item:
        while True:
            start, line = self.position, self.line
            try:
                value, end = decoder.raw_decode(self.text, start)
            except json.JSONDecodeError as invalid:
                # No token spans lines, so a fault with a line end after it is not just a cut.
                if self.text.find("\n", invalid.pos) < 0 and self._read_more():
                    continue
                error = self._error(invalid.msg, line + self.text.count("\n", start, invalid.pos))
                return self._skip_line(error, may_skip_line)
            except JsonFault as fault:
                return self._skip_line(self._error(str(fault), line), may_skip_line)
            except RecursionError:
                raise self._error(
                    tr("it nests deeper than the limit of {max_depth}", max_depth=MAX_DEPTH), line
                ) from None
            if end < len(self.text) or not self._read_more():
                self._refuse_past_limit(end - start)
                source = RowSource(line, self.text[start:end])
                self._advance(end)
                return value, source

    def _skip_line(self, error: DataError, may_skip_line: bool) -> _Item:
        """Give up on one line of JSON Lines. In any other layout, the next record is unknown."""
        line = self.line
        while (end := self.text.find("\n", self.position)) < 0 and self._read_more():
            pass
        text = self.text[self.position : end if end >= 0 else len(self.text)]
        self._advance(self.position + len(text))
        is_record_next = self._peek() in ("{", "") and self.text[self.position - 1] not in " \t"
        if not (may_skip_line and is_record_next):
            raise error
        error.line, error.value = line, text[:1000]
        return error, RowSource(line, text.rstrip("\r"))

    def _peek(self) -> str:
        """Pass white space and return the next character; "" at the end."""
        while True:
            space = _SPACE.match(self.text, self.position)
            self._advance(space.end() if space else self.position)
            if self.position < len(self.text) or not self._read_more():
                return self.text[self.position : self.position + 1]

    def _advance(self, position: int) -> None:
        self.line += self.text.count("\n", self.position, position)
        self.position = position

    def _read_more(self) -> bool:
        """Double the unread text, so that a long record is parsed only a few times."""
        pieces = [self.text[self.position :]]
        self._refuse_past_limit(len(pieces[0]))
        added = 0
        try:
            for text in self.texts:
                pieces.append(text)
                added += len(text)
                if added > len(pieces[0]):
                    break
        except UndecodableError as error:
            error.line = self.line + sum(piece.count("\n") for piece in pieces)
            raise
        if added:
            self.text, self.position, self.is_tried = "".join(pieces), 0, False
        return added > 0

    def _refuse_past_limit(self, characters: int) -> None:
        if characters > self.spec.max_field_size:
            raise DataError(
                tr(
                    "a record is longer than the limit of {max_field_size:,} characters.",
                    max_field_size=self.spec.max_field_size,
                ),
                file=self.file,
                line=self.line,
                fix=tr(
                    "Save it as JSON Lines or as one array of records, or raise `max_field_size`."
                ),
            )

    def _error(self, reason: str, line: int) -> DataError:
        start = self.text[self.position : self.position + 80].partition("\n")[0]
        return DataError(
            tr(
                "this is not valid JSON: {reason}. The record starts {start}",
                reason=reason,
                start=quotation(start),
            ),
            file=self.file,
            line=line,
            fix=tr("Correct the record, or check that the file is not cut off."),
        )
