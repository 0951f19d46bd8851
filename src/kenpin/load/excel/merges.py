"""Gives a merged cell's value to the rows or columns that it stands for."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from kenpin.load.cells import kind_of
from kenpin.load.excel.workbook import COLUMNS, Cells, Merge
from kenpin.load.layout import Layout, find_layout
from kenpin.load.records import Record
from kenpin.load.spec import LoadSpec, column_key


class DownFiller:
    """Repeats a label in each row that it is merged over. An amount must still count once."""

    def __init__(self, merges: Iterable[Merge], spec: LoadSpec) -> None:
        tall = (merge for merge in merges if merge.bottom > merge.top)
        self._merges = [] if spec.fill_merged == "none" else sorted(tall, reverse=True)
        self._waiting: list[Merge] = []
        self._fills_amounts = spec.fill_merged == "all"
        # The labels that reach into rows yet to come, by the last column that each covers.
        self._labels: dict[int, tuple[Merge, str]] = {}
        self.amount_address: str | None = None

    def fill(self, blocks: Iterable[Cells]) -> Iterator[Cells]:
        self._waiting, self._labels = list(self._merges), {}
        for cells in blocks:
            rows, columns, text = [], [], []
            for merge, label in self._labels_over(cells):
                # A row with no cell of its own is only the lower half of a tall row.
                start, end = np.searchsorted(cells.lines, (merge.top, merge.bottom), side="right")
                rows += cells.lines[start:end].tolist()
                columns += [merge.left] * (end - start)
                text += [label] * (end - start)
            if not rows:
                yield cells
                continue
            joined = Cells.join([cells, Cells(np.array(rows), np.array(columns), pa.array(text))])
            # A covered cell that has a value of its own keeps it.
            yield joined.take(np.unique(joined.places, return_index=True)[1])

    def _labels_over(self, cells: Cells) -> Iterator[tuple[Merge, str]]:
        self._labels = {k: v for k, v in self._labels.items() if v[0].bottom >= cells.rows[0]}
        yield from list(self._labels.values())
        while self._waiting and self._waiting[-1].top <= cells.rows[-1]:
            merge = self._waiting.pop()
            index = int(np.searchsorted(cells.places, merge.top * COLUMNS + merge.left))
            if index == len(cells) or cells.places[index] != merge.top * COLUMNS + merge.left:
                continue
            text = cells.text[index].as_py()
            starts_row = index == 0 or cells.rows[index - 1] < merge.top
            if self._fills_amounts or not _is_number(text) or self._groups_rows(merge, starts_row):
                self._labels[merge.right] = merge, text
                yield merge, text
            elif not self.amount_address:
                self.amount_address = cells.address(index)

    def _groups_rows(self, merge: Merge, starts_row: bool) -> bool:
        """Tell a year or a slip number, which heads its rows or divides the label beside it."""
        outer, _ = self._labels.get(merge.left - 1, (None, ""))
        if outer is None or outer.bottom < merge.top:
            return starts_row and not any(m.bottom >= merge.top for m, _ in self._labels.values())
        return (outer.top, outer.bottom) != (merge.top, merge.bottom)


def _is_number(text: str) -> bool:
    is_code = len(text) > 1 and text.startswith("0") and text.isdecimal()
    return kind_of(text.strip()) == "number" and not is_code


def find_merged_layout(
    sample: Sequence[Record], merges: Sequence[Merge], spec: LoadSpec, file: str
) -> Layout:
    """Find the layout, with each merged header cell naming all its columns.

    The merges' columns count from the table's first.
    """
    layout = find_layout(sample, spec, file)
    if not layout.headers or spec.fill_merged == "none":
        return layout
    by_line = {record.line: record for record in sample if record.filled}
    merges = [m for m in merges if m.top in by_line and m.left >= 0 and by_line[m.top].cell(m.left)]
    first, last = layout.headers[0].line, layout.headers[-1].line
    if spec.header is None:
        first, last = _whole_header(layout, merges, by_line)
    merges = [merge for merge in merges if first <= merge.top <= last]
    if not merges:
        return layout
    headers = [_spread(by_line[line], merges) for line in by_line if first <= line <= last]
    below = [record for record in sample if record.line > last]
    given = spec.model_copy(update={"skip_lines": 0, "header": len(headers)})
    return replace(
        find_layout(headers + below, given, file),
        first_line=layout.first_line,
        titles=[title for title in layout.titles if title.line < first],
        doubtful_row=layout.doubtful_row if last == layout.headers[-1].line else None,
    )


def _whole_header(
    layout: Layout, merges: Sequence[Merge], by_line: dict[int, Record]
) -> tuple[int, int]:
    """Return the header's first and last lines, with those that its merges show to belong."""
    first, last = layout.headers[0].line, layout.headers[-1].line
    while True:
        header = [_spread(by_line[line], merges) for line in by_line if first <= line <= last]
        columns = zip(*(record.fields for record in header), strict=False)
        names = [column_key("\t".join(filter(None, cells))) for cells in columns if any(cells)]
        has_twins = len(set(names)) < len(names)
        groups = [m for m in merges if m.bottom == first - 1 and m.right > m.left]
        joined = [m for m in merges if m.top <= last and m.bottom >= first]
        joined += groups if has_twins and len(groups) > 1 else []
        whole = min([first, *(m.top for m in joined)]), max([last, *(m.bottom for m in joined)])
        if whole == (first, last):
            return whole
        first, last = whole


def _spread(record: Record, merges: Sequence[Merge]) -> Record:
    fields = list(record.fields)
    for merge in merges:
        if merge.top == record.line:
            for column in range(merge.left + 1, min(merge.right + 1, len(fields))):
                fields[column] = fields[column] or fields[merge.left]
    return Record(record.line, fields, record.text)
