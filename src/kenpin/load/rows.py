"""Sorts records into rows, faults and lines set aside. All readers of text and sheets share it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc

from kenpin.errors import DataError
from kenpin.language import tr, tr_plural
from kenpin.load.batches import BadRow, RawBatch, RowSource, SetAsideKind, Tally
from kenpin.load.csv_tokens import UNCLOSED_QUOTE, Dialect
from kenpin.load.cut_files import cut_row_error, missing_footer_error
from kenpin.load.layout import Layout, refuse_reordered_header
from kenpin.load.records import Record
from kenpin.load.row_faults import RowFaults, refuse_long_field
from kenpin.load.spec import LoadSpec
from kenpin.load.tables import Tables, refuse_several_tables
from kenpin.load.total_labels import read_label
from kenpin.load.values.family import matching

_LONGEST_ENDING = 100


@dataclass
class _Sorted:
    rows: list[Record] = field(default_factory=list)
    bad_rows: list[BadRow] = field(default_factory=list)
    totals: list[Record] = field(default_factory=list)


class RowSorter:
    def __init__(
        self, layout: Layout, spec: LoadSpec, tally: Tally, dialect: Dialect | None = None
    ) -> None:
        self.layout, self.spec, self.tally = layout, spec, tally
        self.names = layout.names
        self._file = tally.account.label
        self.faults = RowFaults(layout, self._file, dialect)
        self._padded = self._cut = 0
        self._above: dict[int, SetAsideKind] = {record.line: "title" for record in layout.titles}
        self._above.update((record.line, "header") for record in layout.headers)
        # CR CR LF puts an empty line after every row.
        is_spaced = layout.body.is_spaced and tally.account.newline == "CR"
        self.keeps_empty_lines = len(self.names) == 1 and not spec.like_embulk and not is_spaced
        # They are NULL rows if a value follows.
        self.empty_lines: list[Record] = []
        # Headers that come again, as on each page of a report. Among words, one could be a row.
        self._repeatable_headers = layout.headers if layout.body.typed else []
        self.questions_quotes = spec.quote is None and not spec.like_embulk
        self._note_layout()

    def _note_layout(self) -> None:
        layout, spec, inferred = self.layout, self.spec, self.tally.account.inferred
        if spec.skip_lines is None and layout.titles:
            first_line = layout.headers[0].line if layout.headers else layout.last_line + 1
            inferred["skip_lines"] = first_line - 1
        if spec.header is None:
            inferred["header"] = len(layout.headers)
        for header in layout.headers:
            if header.fault:
                raise self.faults.unsplit(header)
        if spec.match_columns == "position" and layout.headers:
            refuse_reordered_header(layout.headers[-1], self.names, self._file)
        if row := layout.doubtful_row:
            self.tally.notes.append(
                tr(
                    "line {line} is loaded as data. If it is part of the header, set `header: "
                    "{number}`.",
                    line=row.line,
                    number=len(layout.headers) + 1,
                )
            )

    def sort(
        self, records: Sequence[Record], is_last: bool = False, footer: Sequence[Record] = ()
    ) -> RawBatch:
        """`footer` is the lines that `skip_footer_lines` took off the end."""
        self._refuse_several_tables(records)
        found, final_fault = _Sorted(), None
        try:
            self._sort_into(found, records, is_last, bool(footer))
            if is_last:
                self._finish(footer)
        except DataError as error:
            final_fault = error
        rows = found.rows
        columns = (
            zip(*(row.fields for row in rows), strict=True) if rows else [()] * len(self.names)
        )
        table = pa.table([pa.array(cells, pa.string()) for cells in columns], names=self.names)
        sources = [RowSource(row.line, row.text) for row in rows]
        totals = [*found.totals, *filter(self._is_total, footer)]
        return RawBatch(
            table, lambda: sources, found.bad_rows, footer_totals=totals, final_fault=final_fault
        )

    def _sort_into(
        self, found: _Sorted, records: Sequence[Record], is_last: bool, has_footer: bool
    ) -> None:
        footer_start = self._footer_start(records) if is_last else len(records)
        ending = self._ragged_ending(records) if is_last and not has_footer else []
        for index, record in enumerate(records):
            is_in_ending = index >= len(records) - len(ending)
            if self._is_empty_value(record):
                self.empty_lines.append(record)
            elif kind := self._set_aside_as(record, is_footer=index >= footer_start):
                self.tally.set_aside(kind, record.line, record.lines, record.text)
            elif is_in_ending and self._is_total(record):
                self.tally.set_aside("total", record.line, record.lines, record.text)
                found.totals.append(record)
            elif error := self._fault_in(record, ending if is_in_ending else []):
                found.bad_rows.append(BadRow(error, record.text))
            else:
                found.rows += [*self.empty_lines, record]
                self.empty_lines.clear()

    def is_plain(self, rows: pa.Table, below_gap: pa.Array | None) -> bool:
        """Tell whether `sort` would take all these as rows. Some may stand below a blank line."""
        if self.keeps_empty_lines and (self.empty_lines or rows[0][-1:].null_count):
            return False
        for header in self._repeatable_headers:
            index, name = next((i, name) for i, name in enumerate(header.fields) if name)
            if index < rows.num_columns and pc.any(pc.equal(rows[index], name)).as_py():
                return False
        if below_gap is None or not self.spec.expects_one_table:
            return True
        # Another table's title or header has no number.
        columns = rows.filter(below_gap).columns
        numbers = (matching(each, r"\W*\d.*").fill_null(False) for each in columns)
        return bool(pc.all(reduce(pc.or_, numbers), min_count=0).as_py())

    def _refuse_several_tables(self, records: Sequence[Record]) -> None:
        if self.spec.expects_one_table and not all(record.filled for record in records):
            layout, last_line = self.layout, self.layout.last_line
            body = [record for record in records if record.line > last_line]
            tables = Tables(layout.headers[-1] if layout.headers else None, has_rows=True)
            while body and body[0].line <= last_line + 1 and not body[0].filled:
                last_line = body.pop(0).line
            refuse_several_tables(body, tables, layout.first_line, self._file)

    def _footer_start(self, records: Sequence[Record]) -> int:
        if self.spec.skip_footer_lines is not None or not records:
            return len(records)
        start = self.layout.body.footer_start(records)
        while start < len(records) and records[start].line <= self.layout.last_line:
            start += 1
        if start < len(records):
            end = records[-1].line + records[-1].lines
            self.tally.account.inferred["skip_footer_lines"] = end - records[start].line
        return start

    def _ragged_ending(self, records: Sequence[Record]) -> Sequence[Record]:
        """Return the lines below the last one that has the table's width."""
        for index in reversed(range(len(records))[-_LONGEST_ENDING:]):
            if records[index].filled and len(records[index].fields) == len(self.names):
                return records[index + 1 :]
        return []

    def _is_total(self, record: Record) -> bool:
        if not self.spec.checks_totals or record.fault or len(record.filled) < 2:
            return False
        labels = (read_label(cell, self.spec.total_labels) for cell in record.filled[:-1])
        return any(label and label.word for label in labels)

    def _is_empty_value(self, record: Record) -> bool:
        is_empty = self.keeps_empty_lines and record.fields == [None]
        return is_empty and record.line > self.layout.last_line

    def _set_aside_as(self, record: Record, is_footer: bool) -> SetAsideKind | None:
        if record.line in self._above:
            return self._above[record.line]
        if record.is_comment:
            return "comment"
        if self.is_blank(record) or (not record.filled and record.line < self.layout.last_line):
            return "blank"
        if any(record.fields == header.fields for header in self._repeatable_headers):
            return "header"
        return "footer" if is_footer else None

    def is_blank(self, record: Record) -> bool:
        if len(record.fields) == 1 and len(self.names) > 1:
            return not record.text.strip()
        is_empty_row = all(cell is None for cell in record.fields)
        is_skipped = is_empty_row and (self.spec.skip_empty_rows or len(record.fields) == 1)
        return is_skipped and not self._is_empty_value(record)

    def _fault_in(self, record: Record, ending: Sequence[Record]) -> DataError | None:
        """Return what keeps a record from being a row, after padding or cutting it if allowed."""
        if len(record.text) > self.spec.max_field_size:
            for index, cell in enumerate(record.fields):
                if cell and len(cell) > self.spec.max_field_size:
                    name = self.faults.name_at(index)
                    raise refuse_long_field(self.spec, self._file, record.line, name)
        if record.fault:
            if record.lines > 1 or record.fault == UNCLOSED_QUOTE:
                # Where the next row starts is unknown, so this cannot be one rejected row.
                raise self.faults.unsplit(record)
            return self.faults.unsplit(record)
        is_questioned = record.lines > 1 and self.questions_quotes
        if is_questioned and (error := self.faults.swallowed_rows(record)):
            raise error
        missing = len(self.names) - len(record.fields)
        if missing > 0 and not record.is_ended:
            self._suspect_cut(record)
        if missing > 0 and self.spec.allow_missing_fields:
            self._padded += 1
            record.fields += [None] * missing
        elif missing < 0 and self.spec.allow_extra_fields:
            self._cut += any(record.fields[missing:])
            del record.fields[missing:]
        elif missing:
            return self.faults.ragged(record, ending)
        return None

    def _suspect_cut(self, record: Record) -> None:
        """A cut file has lost an unknown number of rows, so this is never one rejected row."""
        if self.spec.like_embulk or not record.filled:
            return
        if not self.spec.allow_missing_fields:
            raise cut_row_error(record, self._file)
        if not self._padded and self.spec.last_line_end is None:
            self.tally.warnings.append(
                tr(
                    "the last line, {line}, is the only short row and has no line end, so the "
                    "file may be cut short. If that is normal, set `last_line_end: ignore`.",
                    line=record.line,
                )
            )

    def _finish(self, footer: Sequence[Record]) -> None:
        self._check_footer(footer)
        for record in self.empty_lines:
            self.tally.set_aside("blank", record.line)
        for record in footer:
            self.tally.set_aside("footer", record.line, text=record.text)
        if self._padded:
            self.tally.notes.append(
                tr_plural(
                    "{count:,} short row was padded with NULL.",
                    "{count:,} short rows were padded with NULL.",
                    self._padded,
                )
            )
        if self._cut:
            self.tally.notes.append(
                tr_plural(
                    "{count:,} long row lost values that have no column.",
                    "{count:,} long rows lost values that have no column.",
                    self._cut,
                )
            )

    def _check_footer(self, footer: Sequence[Record]) -> None:
        if (expected := self.spec.footer_text) is not None:
            if not any(expected in record.text for record in footer):
                raise DataError(
                    tr(
                        'the file does not end in a footer that holds "{expected}", so it may be '
                        "cut short.",
                        expected=expected,
                    ),
                    file=self._file,
                    line=footer[-1].line if footer else None,
                    fix=tr("Get the whole file again, or check `footer_text`."),
                )
            # The lines from the one that holds it are the footer; those above still may be rows.
            footer = footer[: next(i for i, each in enumerate(footer) if expected in each.text)]
        for record in footer:
            if self.layout.body.is_like_row(record) and not self._is_total(record):
                raise missing_footer_error(record, self._file)
