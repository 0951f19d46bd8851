"""Finds the table among a sheet's cells, and hands on its rows."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kenpin.load.batches import Batches, RawBatch, RowSource, Tally
from kenpin.load.excel.merges import find_merged_layout
from kenpin.load.excel.workbook import LAST_ROW, Cells, Merge
from kenpin.load.record_reader import footer_start, read_records
from kenpin.load.records import Record
from kenpin.load.rows import RowSorter
from kenpin.load.spec import LoadSpec
from kenpin.load.tables import only_table
from kenpin.results.load import FileAccount

_SAMPLE_ROWS = 300
_FOOTER_ROWS = 200
_BATCH_CELLS = 200_000


def read_table(
    blocks: Callable[[], Iterator[Cells]], merges: Sequence[Merge], spec: LoadSpec, tally: Tally
) -> Batches:
    """`blocks` reads the sheet from its top, each time that it is called."""
    lines = range((spec.skip_lines or 0) + 1, LAST_ROW + 1)
    if spec.has_record_types:
        return read_records(_SheetTable(lines, spec, tally).records(blocks()), spec, tally)
    if isinstance(spec.table, int):
        # Each table has its own margin, width and merges, so a first pass only finds its lines.
        unseen = Tally(FileAccount(tally.account.path))
        records = only_table(_SheetTable(lines, spec, unseen).records(blocks()), spec.table, unseen)
        found = [record.line for record in records if record.filled]
        lines = range(found[0], found[-1] + 1) if found else lines
    return _SheetTable(lines, spec, tally).batches(blocks(), merges)


class _SheetTable:
    def __init__(self, lines: range, spec: LoadSpec, tally: Tally) -> None:
        self._lines, self._spec, self._tally = lines, spec, tally
        self._held_rows = _FOOTER_ROWS + (spec.skip_footer_lines or 0)
        # The last line that was dealt with.
        self._line = 0
        # The table's first column, and how many it has.
        self._margin = self._width = 0

    def records(self, blocks: Iterator[Cells]) -> Iterator[Record]:
        blocks = self._within_lines(blocks)
        for cells in chain([self._start(blocks)], blocks):
            yield from self._take_records(cells)

    def batches(self, blocks: Iterator[Cells], merges: Sequence[Merge]) -> Batches:
        blocks = self._within_lines(blocks)
        waiting = self._start(blocks)
        sorter = self._sorter(waiting, merges)
        for block in chain(blocks, [None]):
            waiting = waiting if block is None else Cells.join([waiting, block])
            is_full = block is None or len(waiting) >= _BATCH_CELLS
            if is_full and len(waiting.lines) > self._held_rows:
                ready, waiting = waiting.split_after(waiting.lines[-self._held_rows - 1])
                yield from self._body(ready, sorter)
        records = self._take_records(waiting)
        end = footer_start(records, self._spec.skip_footer_lines or 0)
        yield sorter.sort(records[:end], is_last=True, footer=records[end:])

    def _within_lines(self, blocks: Iterator[Cells]) -> Iterator[Cells]:
        last_below = self._lines.stop - 1
        for block in blocks:
            above, rest = block.split_after(self._lines.start - 1)
            inside, below = rest.split_after(self._lines.stop - 1)
            for record in chain(self._take_records(above), self._records(below, last_below)):
                self._tally.set_aside("skipped", record.line, text=record.text)
            last_below = int(below.rows.max(initial=last_below))
            yield inside

    def _start(self, blocks: Iterator[Cells]) -> Cells:
        """Set aside the lines above the first cell, and measure the table by its first rows."""
        waiting, rows = Cells.join(), _SAMPLE_ROWS + self._held_rows
        for block in blocks:
            waiting = Cells.join([waiting, block])
            if len(waiting.lines) >= rows:
                break
        for line in range(self._line + 1, int(waiting.rows[0]) if len(waiting) else 0):
            self._tally.set_aside("blank" if line in self._lines else "skipped", line)
            self._line = line
        head = _first_rows(waiting, rows)
        # A row of nothing but spaces says nothing about where the table is.
        has_text = np.asarray(pc.not_equal(pc.utf8_trim_whitespace(head.text), ""))
        columns = head.columns[np.isin(head.rows, head.rows[has_text])]
        if len(columns):
            # A table need not start in column A.
            self._margin = 0 if self._spec.match_columns == "position" else int(columns.min())
            self._width = int(columns.max()) + 1 - self._margin
        return waiting

    def _sorter(self, start: Cells, merges: Sequence[Merge]) -> RowSorter:
        sample = list(self._records(_first_rows(start, _SAMPLE_ROWS), self._line))
        if len(start.lines) <= _SAMPLE_ROWS:
            sample = sample[: footer_start(sample, self._spec.skip_footer_lines or 0)]
        shifted = [
            merge._replace(left=merge.left - self._margin, right=merge.right - self._margin)
            for merge in merges
            if sample and merge.top <= sample[-1].line
        ]
        layout = find_merged_layout(sample, shifted, self._spec, self._tally.account.label)
        return RowSorter(layout, self._spec, self._tally)

    def _body(self, cells: Cells, sorter: RowSorter) -> Batches:
        above, rows = cells.split_after(sorter.layout.last_line)
        if len(above):
            yield sorter.sort(self._take_records(above))
        if len(rows):
            yield self._regular_batch(rows, sorter) or sorter.sort(self._take_records(rows))

    def _regular_batch(self, cells: Cells, sorter: RowSorter) -> RawBatch | None:
        """Go round the sorter, if it would take each filled row and set aside each empty one."""
        lines, after = cells.lines, self._line
        gaps = np.diff(lines, prepend=after) - 1
        if not (
            self._width == len(sorter.names)
            and self._margin <= cells.columns.min()
            and cells.columns.max() < self._margin + self._width
            and (not gaps.any() or (self._spec.skip_empty_rows and self._width > 1))
            and pc.max(pc.binary_length(cells.text)).as_py() <= self._spec.max_field_size
        ):
            return None
        grid = np.full((self._width, len(lines)), -1)
        rows = np.searchsorted(lines, cells.rows)
        grid[cells.columns - self._margin, rows] = np.arange(len(cells))
        columns = [cells.text.take(pa.array(each, mask=each < 0)) for each in grid]
        table = pa.table(columns, names=sorter.names)
        if not sorter.is_plain(table, pa.array(gaps > 0) if gaps.any() else None):
            return None
        for line, gap in zip(lines[gaps > 0].tolist(), gaps[gaps > 0].tolist(), strict=True):
            self._tally.set_aside("blank", line - gap, gap)
        self._line = int(lines[-1])

        def sources() -> list[RowSource]:
            records = self._records(cells, after)
            return [RowSource(each.line, each.text) for each in records if any(each.fields)]

        return RawBatch(table, sources, known_lines=lines.tolist())

    def _take_records(self, cells: Cells) -> list[Record]:
        records = list(self._records(cells, self._line))
        self._line = records[-1].line if records else self._line
        return records

    def _records(self, cells: Cells, after: int) -> Iterator[Record]:
        """Yield each line from the one after `after` to the last with a cell."""
        columns, text = cells.columns.tolist(), cells.text.to_pylist()
        starts = [*np.searchsorted(cells.rows, cells.lines).tolist(), len(cells)]
        for line, (start, end) in zip(cells.lines.tolist(), pairwise(starts), strict=True):
            yield from (self._record(blank, []) for blank in range(after + 1, line))
            yield self._record(line, zip(columns[start:end], text[start:end], strict=True))
            after = line

    def _record(self, line: int, cells: Iterable[tuple[int, str]]) -> Record:
        filled = dict(cells)
        written = [filled.get(column) for column in range(max(filled, default=0) + 1)]
        # A row with a cell in the margin keeps it, and so is refused as too long.
        start = 0 if any(written[: self._margin]) else self._margin
        padding = [None] * (self._margin + self._width - max(len(written), start))
        return Record(line, [*written[start:], *padding], "\t".join(each or "" for each in written))


def _first_rows(cells: Cells, rows: int) -> Cells:
    return cells.split_after(cells.lines[:rows].max(initial=0))[0]
