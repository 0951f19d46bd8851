"""Reads a workbook's sheets as text columns."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kenpin.errors import DataError
from kenpin.load.batches import Batches, RawBatch, RowSource, Tally
from kenpin.load.excel.merges import DownFiller, find_merged_layout
from kenpin.load.excel.number_formats import spell
from kenpin.load.excel.sheets import Choice, choose_sheets, explain_damage, open_workbook
from kenpin.load.excel.workbook import NOT_A_NUMBER, Cells, Merge, StoredCells, Workbook
from kenpin.load.records import Record
from kenpin.load.rows import RowSorter
from kenpin.load.spec import LoadSpec
from kenpin.samples import shown

_SAMPLE_ROWS = 300
_FOOTER_ROWS = 200
_BATCH_CELLS = 200_000
_RECALCULATE = "Open the workbook in Excel or LibreOffice, recalculate it, and save it again."


def sheet_readers(path: Path, spec: LoadSpec, file: str) -> Iterator[Callable[[Tally], Batches]]:
    """Yield a function for each sheet to read. It can be called until the next is taken."""
    with open_workbook(path, file) as book:
        with explain_damage(file):
            choice = choose_sheets(book, spec, file)
        for sheet in choice.read:
            yield partial(_read_sheet, book, sheet, choice, spec)


def read_excel(path: Path, spec: LoadSpec, tally: Tally) -> Batches:
    for read in sheet_readers(path, spec, tally.account.path):
        yield from read(tally)


def _read_sheet(
    book: Workbook, sheet: str, choice: Choice, spec: LoadSpec, tally: Tally
) -> Batches:
    account = tally.account
    account.sheet = sheet
    if not spec.sheet:
        account.inferred["sheet"] = sheet
    if choice.skipped and sheet == choice.read[0]:
        tally.notes.append(
            f"these sheets were not read (see `sheet`): {', '.join(choice.skipped)}."
        )
    with explain_damage(account.path):
        merges = book.merges(sheet)
    filler = DownFiller(merges, spec)
    blocks = filler.fill(_spelled(book, sheet, spec.decimal_mark or ".", account.path))
    yield from _SheetTable(spec, tally).batches(blocks, merges)
    if filler.amount_address:
        tally.notes.append(
            f"a number that is merged down rows, as in {filler.amount_address}, is loaded in the"
            " first of them only. If it belongs in each, set `fill_merged: all`."
        )


def _spelled(book: Workbook, sheet: str, decimal_mark: str, file: str) -> Iterator[Cells]:
    """Yield the sheet's cells as text, and refuse formulas whose results are not known."""
    first_formula, has_results = None, not book.awaits_calculation
    with explain_damage(file):
        for stored in book.cells(sheet):
            cells = stored.cells
            if cells.text.null_count:
                index = pc.index(cells.text.is_null(), True).as_py()
                problem = f"the formula in {cells.address(index)} was saved without its result."
                raise DataError(problem, file=file, line=int(cells.rows[index]), fix=_RECALCULATE)
            if not has_results and stored.is_formula.any():
                first_formula = first_formula or cells.address(int(stored.is_formula.argmax()))
                has_results = pc.not_equal(cells.text.filter(stored.is_formula), "0").true_count > 0
            yield _with_numbers_spelled(stored, book, decimal_mark, file)
    if first_formula and not has_results:
        problem = f"the formulas, from {first_formula} on, were never calculated: each holds 0."
        raise DataError(problem, file=file, fix=_RECALCULATE)


def _with_numbers_spelled(stored: StoredCells, book: Workbook, mark: str, file: str) -> Cells:
    cells, styles, _ = stored
    by_format: dict[str | int, list[int]] = {}
    for style in set(np.unique(styles).tolist()) - {NOT_A_NUMBER}:
        by_format.setdefault(book.number_formats[style], []).append(style)
    text = cells.text
    for code, its_styles in by_format.items():
        has_format = pa.array(np.isin(styles, its_styles))
        numbers = pc.ascii_trim_whitespace(cells.text.filter(has_format))
        spelled = spell(numbers, code, book.counts_from_1904, mark)
        text = pc.replace_with_mask(text, has_format, spelled)
    if text.null_count:
        index = pc.index(text.is_null(), True).as_py()
        raise DataError(
            f"{cells.address(index)} is marked as a date but holds"
            f" {shown(cells.text[index].as_py())}, which is outside the calendar.",
            file=file,
            line=int(cells.rows[index]),
            fix="Give the cell a number format, or correct it.",
        )
    return Cells(cells.rows, cells.columns, text)


class _SheetTable:
    """Finds the table among a sheet's cells, and hands on its rows."""

    def __init__(self, spec: LoadSpec, tally: Tally) -> None:
        self._spec, self._tally = spec, tally
        self._held_rows = _FOOTER_ROWS + (spec.skip_footer_lines or 0)
        # The last line that was dealt with.
        self._line = 0
        # The table's first column, and how many it has.
        self._margin = self._width = 0

    def batches(self, blocks: Iterator[Cells], merges: Sequence[Merge]) -> Batches:
        waiting = self._start(blocks)
        sorter = self._sorter(waiting, merges)
        for block in blocks:
            waiting = Cells.join([waiting, block])
            if len(waiting) >= _BATCH_CELLS and len(waiting.lines) > self._held_rows:
                ready, waiting = waiting.split_after(waiting.lines[-self._held_rows - 1])
                yield from self._body(ready, sorter)
        if len(waiting.lines) > self._held_rows:
            ready, waiting = waiting.split_after(waiting.lines[-self._held_rows - 1])
            yield from self._body(ready, sorter)
        yield from self._ending(self._take_records(waiting), sorter)

    def _start(self, blocks: Iterator[Cells]) -> Cells:
        """Set aside what is above the first filled row, and return enough for a sample."""
        waiting, skipped = Cells.join(), self._spec.skip_lines or 0
        for block in blocks:
            above, block = block.split_after(skipped)
            for record in self._take_records(above):
                self._tally.set_aside("skipped", record.line, text=record.text)
            waiting = Cells.join([waiting, block])
            if len(waiting.lines) >= _SAMPLE_ROWS + self._held_rows:
                break
        for line in range(self._line + 1, int(waiting.rows[0]) if len(waiting) else 0):
            self._tally.set_aside("skipped" if line <= skipped else "blank", line)
            self._line = line
        return waiting

    def _sorter(self, start: Cells, merges: Sequence[Merge]) -> RowSorter:
        head = start.split_after(start.lines[: _SAMPLE_ROWS + self._held_rows].max(initial=0))[0]
        # A row of nothing but spaces says nothing about where the table is.
        has_text = np.asarray(pc.not_equal(pc.utf8_trim_whitespace(head.text), ""))
        columns = head.columns[np.isin(head.rows, head.rows[has_text])]
        # A table need not start in column A.
        if len(columns) and self._spec.match_columns != "position":
            self._margin = int(columns.min())
        self._width = int(columns.max()) + 1 - self._margin if len(columns) else 0
        sampled = head.split_after(head.lines[:_SAMPLE_ROWS].max(initial=0))[0]
        sample = list(self._records(sampled, self._line))
        shifted = [
            merge._replace(left=merge.left - self._margin, right=merge.right - self._margin)
            for merge in merges
            if sample and merge.top <= sample[-1].line
        ]
        layout = find_merged_layout(sample, shifted, self._spec, self._tally.account.path)
        return RowSorter(layout, self._spec, self._tally)

    def _body(self, cells: Cells, sorter: RowSorter) -> Batches:
        above, rows = cells.split_after(sorter.layout.last_line)
        if len(above):
            yield sorter.sort(self._take_records(above))
        if len(rows) and self._is_regular(rows, sorter):
            yield self._regular_batch(rows, sorter.names)
        elif len(rows):
            yield sorter.sort(self._take_records(rows))

    def _is_regular(self, cells: Cells, sorter: RowSorter) -> bool:
        """Tell whether the sorter would take each filled row, and set aside each empty one."""
        has_gaps = cells.rows[-1] - self._line > len(cells.lines)
        return bool(
            self._width == len(sorter.names)
            and self._margin <= cells.columns.min()
            and cells.columns.max() < self._margin + self._width
            and (not has_gaps or (self._spec.skip_empty_rows and self._width > 1))
            and pc.max(pc.binary_length(cells.text)).as_py() <= self._spec.max_field_size
        )

    def _regular_batch(self, cells: Cells, names: list[str]) -> RawBatch:
        lines, after = cells.lines, self._line
        previous = np.append(after, lines[:-1])
        for index in np.flatnonzero(lines - previous > 1):
            first = int(previous[index]) + 1
            self._tally.set_aside("blank", first, int(lines[index]) - first)
        self._line = int(lines[-1])
        grid = np.full((self._width, len(lines)), -1)
        rows = np.searchsorted(lines, cells.rows)
        grid[cells.columns - self._margin, rows] = np.arange(len(cells))
        columns = [cells.text.take(pa.array(each, mask=each < 0)) for each in grid]

        def sources() -> list[RowSource]:
            records = self._records(cells, after)
            return [RowSource(each.line, each.text) for each in records if any(each.fields)]

        return RawBatch(pa.table(columns, names=names), sources, known_lines=lines.tolist())

    def _ending(self, records: list[Record], sorter: RowSorter) -> Batches:
        end = len(records)
        if self._spec.skip_footer_lines:
            while end and not records[end - 1].filled:
                end -= 1
            end = max(0, end - self._spec.skip_footer_lines)
        yield sorter.sort(records[:end], is_last=True)
        for record in records[end:]:
            self._tally.set_aside(
                "footer" if record.filled else "blank", record.line, text=record.text
            )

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
