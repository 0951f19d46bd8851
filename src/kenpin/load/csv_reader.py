"""Reads delimited text as batches of text columns, with every line accounted for."""

import re
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from functools import reduce
from itertools import islice

import pyarrow as pa
import pyarrow.compute as pc

from kenpin.language import tr
from kenpin.load.batches import Batches, RawBatch, RowSource, Tally
from kenpin.load.csv_blocks import count_lines, find_cut, parse_block
from kenpin.load.csv_dialect import declared_dialect, infer_dialect, sample_records
from kenpin.load.csv_tokens import LINE_ENDS, tokenize
from kenpin.load.cut_files import check_last_line_end, refuse_web_page
from kenpin.load.decoding import UndecodableError, binary_file_error
from kenpin.load.layout import find_layout, refuse_reordered_header
from kenpin.load.record_reader import read_records
from kenpin.load.records import Record
from kenpin.load.row_faults import refuse_long_field
from kenpin.load.rows import RowSorter
from kenpin.load.spec import LoadSpec
from kenpin.load.text_source import TextSource, decode_columns
from kenpin.load.unpacking import Content
from kenpin.samples import quotation

BLOCK_BYTES = 6 << 20
# The layout is read off this much of the start, and a footer is looked for in this much of the end.
SAMPLE_BYTES = 128 << 10
TAIL_BYTES = 32 << 10
_BLOCKS_AT_ONCE = 2
_LONGEST_ROW_BYTES = 64 << 20
_END_OF_FILE_MARK = re.compile(rb"\x1a+(?:\r?\n)?\Z")
_BINARY = re.compile(r"[\x00-\x08\x0e-\x19]")

# A block's columns of text, and how many lines they were.
_Split = tuple[pa.Table, int]


def read_csv(content: Content, spec: LoadSpec, tally: Tally) -> Batches:
    with closing(TextSource(content.chunks(), BLOCK_BYTES, spec.encoding, tally)) as source:
        yield from _Reader(source, spec, tally).batches()


class _Reader:
    def __init__(self, source: TextSource, spec: LoadSpec, tally: Tally) -> None:
        self.source, self.spec, self.tally = source, spec, tally
        self.file = tally.account.path
        self.dialect = declared_dialect(spec)
        # Text that is not yet parsed, and the line that it starts on.
        self.pending = b""
        self.line = 1
        self.tail_bytes = TAIL_BYTES + 1024 * (spec.skip_footer_lines or 0)

    def batches(self) -> Batches:
        skipped = self._skip_lines()
        sample = self._read_sample()
        if self.spec.has_record_types or isinstance(self.spec.table, int):
            yield from read_records(self._records(), self.spec, self.tally, self.dialect)
            return
        sorter = self._find_layout(sample, skipped)
        head_end = sorter.layout.last_line
        while True:
            if self.line <= head_end:
                yield self._tokenized(sorter, last_line=head_end)
            cut = find_cut(self.pending, self._before_tail(), self.dialect.quote.encode())
            if cut and self.line > head_end:
                data = self.pending[:cut]
                if batch := self._taken(sorter, data, self._split(sorter, data)):
                    self.pending = self.pending[cut:]
                    yield batch
                    yield from self._split_before_decoding(sorter)
                else:
                    yield self._tokenized(sorter, up_to=cut)
            if self.source.is_at_end:
                break
            self._refuse_endless_row(sorter)
            self._read_more()
        yield self._last_batch(sorter)

    def _split_before_decoding(self, sorter: RowSorter) -> Batches:
        """Take blocks the faster way, for as long as they are regular."""
        codec = self.source.splittable_codec(self.dialect)
        if codec is None:
            return
        rest, self.pending = self.pending.decode().encode(codec), b""
        quote, ahead = self.dialect.quote.encode(), deque[tuple[bytes, Future[_Split | None]]]()
        with ThreadPoolExecutor(_BLOCKS_AT_ONCE) as threads:
            while True:
                while len(ahead) < _BLOCKS_AT_ONCE and (block := self.source.take_undecoded()):
                    rest += block
                    if not (cut := find_cut(rest, max(0, len(rest) - self.tail_bytes), quote)):
                        break
                    data, rest = rest[:cut], rest[cut:]
                    ahead.append((data, threads.submit(self._split, sorter, data, codec)))
                if not ahead:
                    break
                if not (batch := self._taken(sorter, ahead[0][0], ahead[0][1].result(), codec)):
                    break
                ahead.popleft()
                yield batch
        self.source.put_back(b"".join([*(data for data, _ in ahead), rest]))

    def _records(self) -> Iterator[Record]:
        while not self.source.is_at_end:
            yield from self._take_records()
            self._refuse_endless_row(None)
            self._read_more()
        if self.source.undecodable:
            raise self._located(self.source.undecodable, None)
        yield from (
            record for record, _ in tokenize(self.pending.decode(), self.dialect, self.line)
        )

    def _before_tail(self) -> int:
        return max(0, len(self.pending) - self.tail_bytes)

    def _read_more(self) -> None:
        self.pending += self.source.read()
        if self.source.is_at_end and not self.spec.like_embulk:
            mark = _END_OF_FILE_MARK.search(self.pending, max(0, len(self.pending) - TAIL_BYTES))
            self.pending = self.pending[: mark.start()] if mark else self.pending

    def _skip_lines(self) -> str:
        """Set aside the lines that the spec says to skip, and return the last of them."""
        line_end = re.compile(self.dialect.line_end_pattern.pattern.encode())
        position, text = 0, ""
        while self.line <= (self.spec.skip_lines or 0):
            match = line_end.search(self.pending, position)
            if not self.source.is_at_end and (match is None or match.end() == len(self.pending)):
                self.pending, position = self.pending[position:], 0
                self._refuse_endless_row(None)
                self._read_more()
                continue
            if position == len(self.pending) or (match is None and self.source.undecodable):
                break
            start, end = match.span() if match else (len(self.pending),) * 2
            text, position = self.pending[position:start].decode(), end
            if self.line == 1:
                refuse_web_page(
                    text + self.pending[end : end + 4096].decode(errors="ignore"), self.file
                )
            self.tally.set_aside("skipped", self.line, text=text)
            self.line += 1
        self.pending = self.pending[position:]
        return text

    def _read_sample(self) -> list[Record]:
        """Settle the dialect, and return the first records without taking them."""
        spec, size = self.spec, SAMPLE_BYTES
        while True:
            while len(self.pending) <= size + self.tail_bytes and not self.source.is_at_end:
                self._read_more()
            is_whole = len(self.pending) <= size + self.tail_bytes
            # The cut may fall inside a character of the last record, which is left out anyway.
            sample = (
                self.pending.decode() if is_whole else self.pending[:size].decode(errors="ignore")
            )
            self._refuse_binary(sample)
            refuse_web_page(sample, self.file)
            if is_whole and not self.source.undecodable:
                sample = self._split_off_footer(sample)[0]
            is_complete = is_whole and not self.source.undecodable
            self.dialect = infer_dialect(sample, is_complete, spec)
            records = sample_records(sample, self.dialect, is_complete, self.line)
            if is_whole or len(records) > 20 or (size > BLOCK_BYTES and len(records) > 1):
                break
            self._refuse_endless_row(None)
            if size > _LONGEST_ROW_BYTES:
                break
            size *= 8
        if self.source.undecodable and not any(record.filled for record in records):
            raise self._located(self.source.undecodable, None)
        self._note_dialect(sample)
        return records

    def _find_layout(self, sample: list[Record], skipped: str) -> RowSorter:
        layout = find_layout(sample, self.spec, self.file)
        if self.spec.match_columns == "position":
            for header, _ in tokenize(skipped, self.dialect, self.line - 1):
                refuse_reordered_header(header, layout.names, self.file)
        return RowSorter(layout, self.spec, self.tally, self.dialect)

    def _refuse_binary(self, sample: str) -> None:
        start = sample[:4096]
        first_line = self.dialect.line_end_pattern.split(start, maxsplit=1)[0]
        for text in (start, first_line):
            controls = [each for each in _BINARY.findall(text) if each != self.spec.delimiter]
            if len(controls) > 2 and len(controls) * 5 > len(text):
                raise binary_file_error(self.file)

    def _note_dialect(self, sample: str) -> None:
        inferred, declared = self.tally.account.inferred, declared_dialect(self.spec)
        self.tally.delimiter = self.dialect.delimiter
        if self.spec.delimiter is None:
            inferred["delimiter"] = self.dialect.delimiter
        for setting in ("quote", "escape", "trim"):
            if getattr(self.dialect, setting) != getattr(declared, setting):
                inferred[setting] = getattr(self.dialect, setting)
        if line_end := self.dialect.line_end_pattern.search(sample):
            self.tally.account.newline = next(k for k, v in LINE_ENDS.items() if v == line_end[0])

    def _split(self, sorter: RowSorter, data: bytes, codec: str | None = None) -> _Split | None:
        """Split whole lines with the fast parser, if they are regular. `codec` decodes them."""
        parsed = parse_block(data, self.dialect, sorter.names)
        if parsed is None:
            return None
        table, lines = parsed
        if codec and (table := decode_columns(table, codec)) is None:
            return None
        if len(data) > self.spec.max_field_size and _longest(table) > self.spec.max_field_size:
            return None
        return table, lines

    def _taken(
        self, sorter: RowSorter, data: bytes, split: _Split | None, codec: str | None = None
    ) -> RawBatch | None:
        """Take the next lines as they were split, if all are plain rows."""
        if split is None:
            return None
        (table, lines), line, dialect = split, self.line, self.dialect
        is_questioned = lines != table.num_rows and sorter.questions_quotes
        if is_questioned and _may_swallow_rows(table, dialect.delimiter):
            return None
        blanks, below_gap = [], None
        if all(column.null_count for column in table.columns) and not sorter.keeps_empty_lines:
            is_blank = reduce(pc.and_, (each.is_null() for each in table.columns)).combine_chunks()
            blanks = pc.indices_nonzero(is_blank).to_pylist()
            if blanks and (lines != table.num_rows or not self.spec.skip_empty_rows):
                return None
            below_gap = pa.concat_arrays([pa.array([False]), is_blank[:-1]])
            table, below_gap = (each.filter(pc.invert(is_blank)) for each in (table, below_gap))
        if not sorter.is_plain(table, below_gap):
            return None
        for index in blanks:
            self.tally.set_aside("blank", line + index)
        self.line += lines

        def sources() -> list[RowSource]:
            records = (
                record for record, _ in tokenize(data.decode(codec or "utf-8"), dialect, line)
            )
            return [RowSource(r.line, r.text) for r in records if not sorter.is_blank(r)]

        is_line_a_row = lines == table.num_rows
        return RawBatch(
            table, sources, known_lines=range(line, line + lines) if is_line_a_row else None
        )

    def _tokenized(
        self, sorter: RowSorter, up_to: int = 0, last_line: int | None = None
    ) -> RawBatch:
        return sorter.sort(self._take_records(up_to, last_line))

    def _take_records(self, up_to: int = 0, last_line: int | None = None) -> list[Record]:
        """Take the whole records before `up_to`, or those down to `last_line`."""
        text = self.pending[: up_to or self._before_tail()].decode(errors="ignore")
        records: list[Record] = []
        taken = 0
        for record, end in tokenize(text, self.dialect, self.line):
            is_split_line_end = not up_to and end == len(text)
            if (
                end is None
                or is_split_line_end
                or (last_line is not None and record.line > last_line)
            ):
                break
            records.append(record)
            taken = end
        self.pending = self.pending[len(text[:taken].encode()) :]
        self.line += sum(record.lines for record in records)
        return records

    def _last_batch(self, sorter: RowSorter) -> RawBatch:
        if self.source.undecodable:
            raise self._located(self.source.undecodable, sorter)
        text, footer = self._split_off_footer(self.pending.decode())
        records = [record for record, _ in tokenize(text, self.dialect, self.line)]
        first = self.line + sum(record.lines for record in records)
        notes = [self._footer_record(note, line) for line, note in enumerate(footer, first)]
        lines = [*records, *notes]
        is_ended = self.pending.endswith((b"\n", b"\r"))
        if notes:
            notes[-1].is_ended = is_ended
        batch = sorter.sort(records, is_last=True, footer=notes)
        if lines and lines[-1].line > sorter.layout.last_line:
            check_last_line_end(is_ended, lines[-1].line, self.spec, self.tally)
        return batch

    def _footer_record(self, text: str, line: int) -> Record:
        records = (record for record, _ in tokenize(text, self.dialect, line))
        return replace(next(records, Record(line, [None], text)), is_ended=True)

    def _split_off_footer(self, text: str) -> tuple[str, list[str]]:
        if not self.spec.skip_footer_lines:
            return text, []
        line_end = self.dialect.line_end_pattern
        starts = [0, *(match.end() for match in line_end.finditer(text) if match.end() < len(text))]
        start = starts[max(0, len(starts) - self.spec.skip_footer_lines)]
        return text[:start], line_end.split(text[start:])[: self.spec.skip_footer_lines]

    def _refuse_endless_row(self, sorter: RowSorter | None) -> None:
        if len(self.pending) <= self.spec.max_field_size + self.tail_bytes:
            return
        for record, end in islice(tokenize(self.pending.decode(), self.dialect, self.line), 1):
            longest = max(len(field or "") for field in record.fields)
            too_long = len(self.pending) > max(_LONGEST_ROW_BYTES, 4 * self.spec.max_field_size)
            if longest > self.spec.max_field_size or (end is None and too_long):
                index = [len(field or "") for field in record.fields].index(longest)
                raise refuse_long_field(
                    self.spec,
                    self.file,
                    record.line,
                    sorter.faults.name_at(index) if sorter else None,
                )

    def _located(self, error: UndecodableError, sorter: RowSorter | None) -> UndecodableError:
        """Add the line and column at which the text stopped."""
        *_, (record, _) = tokenize(self.pending.decode() + "?", self.dialect, self.line)
        error.line = self.line + count_lines(self.pending)
        error.column = sorter.faults.name_at(len(record.fields) - 1) if sorter else None
        before = (record.fields[-1] or "")[-41:-1]
        if before:
            error.problem = tr(
                "{problem} They follow {text}.", problem=error.problem, text=quotation(before)
            )
        if error.line == 1:
            error.problem = tr("{problem} This may be a binary file.", problem=error.problem)
        return error


def _longest(table: pa.Table) -> int:
    return max(pc.max(pc.utf8_length(column)).as_py() or 0 for column in table.columns)


def _may_swallow_rows(table: pa.Table, delimiter: str) -> bool:
    """A value that has swallowed a row holds as many delimiters as one."""
    counts = (pc.max(pc.count_substring(each, delimiter)).as_py() for each in table.columns)
    return any((count or 0) >= table.num_columns - 1 > 0 for count in counts)
