"""Gathers a file's labelled rows, each with the sums of the rows above it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import NamedTuple, Self

import pyarrow as pa
import pyarrow.compute as pc

from kenpin.load.batches import RawBatch
from kenpin.load.records import Record
from kenpin.load.spec import LoadSpec
from kenpin.load.total_labels import Label, labelled_cells, read_label
from kenpin.load.values.family import matching, null_unless
from kenpin.load.values.numbers import amounts

_AMOUNT = pa.decimal128(38, 10)
# More cells than this that end in 計 in one batch are names, unless their rows have gaps.
_MOST_POSSIBLE_LABELS = 1000


class Sums(NamedTuple):
    rows: int
    # One for each column.
    figures: tuple[Decimal, ...]

    def plus(self, other: Self, sign: int = 1) -> "Sums":
        pairs = zip(self.figures, other.figures, strict=True)
        return Sums(self.rows + sign * other.rows, tuple(a + sign * b for a, b in pairs))

    def minus(self, other: Self) -> "Sums":
        return self.plus(other, -1)


@dataclass(eq=False)
class LabelledRow:
    line: int
    # The cell that labels it, and its column.
    text: str
    column: int
    label: Label
    # Its numbers by column. Those left of the label may be a year or an id, and are a last resort.
    figures: dict[int, Decimal]
    above: Sums
    # Whether that resort was needed.
    is_doubtful: bool = False
    # Whether it is blank where the row above has a value, as a total's row often is.
    has_gaps: bool = False
    # False for a line of the footer, which is no row whatever the verdict.
    is_row: bool = True
    # False where it has fewer fields than the table, so that a figure may be any column's.
    is_aligned: bool = True


def find_labelled(table: pa.Table, own_labels: Sequence[str]) -> dict[int, int]:
    """Map each row that has a label to the first column that has one."""
    found: dict[int, int] = {}
    for index, chunks in enumerate(table.columns):
        column = chunks.chunk(0) if chunks.num_chunks == 1 else chunks.combine_chunks()
        if masks := labelled_cells(column, own_labels):
            certain, possible = masks
            if possible.true_count > _MOST_POSSIBLE_LABELS:
                possible = pc.and_(possible, _has_gaps(table))
            for row in pc.indices_nonzero(pc.or_(certain, possible)).to_pylist():
                found.setdefault(row, index)
    return found


def _has_gaps(table: pa.Table) -> pa.Array:
    gaps = pa.repeat(False, table.num_rows - 1)
    for column in table.columns:
        gaps = pc.or_(gaps, pc.and_(column[1:].is_null(), column[:-1].is_valid()))
    return pa.chunked_array([[False], *gaps.chunks]).combine_chunks()


def ends_in_bare_figures(table: pa.Table) -> bool:
    """Tell whether the last row is blank in its first column, which no row near it is."""
    return table.num_rows > 2 and not table[0][-1].is_valid and table[0][-50:].null_count == 1


@dataclass
class Survey:
    spec: LoadSpec
    usual_mark: str
    names: list[str] = field(default_factory=list)
    labelled: list[LabelledRow] = field(default_factory=list)
    sums: Sums = field(default_factory=lambda: Sums(0, ()))
    _marks: dict[int, str] = field(default_factory=dict)
    _last_row: list[str | None] = field(default_factory=list)

    def read(self, batches: Iterable[RawBatch]) -> Self:
        bare: LabelledRow | None = None
        for batch in batches:
            if not self.names:
                self.names = batch.table.column_names
                self.sums = Sums(0, (Decimal(0),) * len(self.names))
            if batch.table.num_rows:
                bare = self._add(batch)
            if bare and batch.footer_totals:
                bare = None
            self.labelled += filter(None, map(self._from_footer, batch.footer_totals))
        self.labelled += [bare] if bare else []
        return self

    def _add(self, batch: RawBatch) -> LabelledRow | None:
        """Take a batch's rows, and return the last if it may be a total with no label."""
        table = batch.table
        numbers = [self._numbers(i, each.combine_chunks()) for i, each in enumerate(table.columns)]
        found, last = find_labelled(table, self.spec.total_labels), table.num_rows - 1
        is_bare = last not in found and ends_in_bare_figures(table)
        lines = batch.lines() if found or is_bare else None
        start, bare = 0, None
        for index in [*sorted(found), *[last] * is_bare]:
            self._sum(numbers, start, index)
            start, column = index, found.get(index, 0)
            cells = _cells(table, index)
            above = _cells(table, index - 1) if index else self._last_row
            text = cells[column] or ""
            label = read_label(text, self.spec.total_labels) if text else Label("")
            if label is None or lines is None:
                continue
            figures = {i: each[index].as_py() for i, each in enumerate(numbers)}
            figures = {i: figure for i, figure in figures.items() if figure is not None}
            to_the_right = {i: figure for i, figure in figures.items() if i > column}
            row = LabelledRow(
                lines[index].as_py(),
                text.strip(),
                column,
                Label("計") if label.subject and label.subject in above else label,
                to_the_right or figures,
                self.sums,
                is_doubtful=not to_the_right,
                has_gaps=any(a and not b for a, b in zip(above, cells, strict=False)),
            )
            if text:
                self.labelled.append(row)
            elif len(row.figures) == sum(map(bool, cells)):
                bare = row
        self._sum(numbers, start, table.num_rows)
        self._last_row = _cells(table, last)
        return bare

    def _sum(self, numbers: Sequence[pa.Array], start: int, end: int) -> None:
        sums = (pc.sum(each[start:end], min_count=0).as_py() for each in numbers)
        self.sums = self.sums.plus(Sums(end - start, tuple(sums)))

    def _numbers(self, index: int, text: pa.Array) -> pa.Array:
        if index not in self._marks:
            # The mark under which more values are numbers.
            marks = self.spec.decimal_mark or self.usual_mark + ".,"
            self._marks[index] = min(marks, key=lambda mark: amounts(text[:5000], mark).null_count)
        return as_amounts(text, self._marks[index])

    def _from_footer(self, record: Record) -> LabelledRow | None:
        labels = (read_label(cell or "", self.spec.total_labels) for cell in record.fields)
        column, label = next((i, each) for i, each in enumerate(labels) if each and each.word)
        is_aligned = len(record.fields) == len(self.names)
        figures = {}
        for index in range(column + 1, min(len(record.fields), len(self.names))):
            mark = self._marks.get(index, self.usual_mark) if is_aligned else self.usual_mark
            text = pa.array([record.cell(index)])
            if (figure := as_amounts(text, self.spec.decimal_mark or mark)[0].as_py()) is not None:
                figures[index] = figure
        row = LabelledRow(record.line, record.cell(column), column, label, figures, self.sums)
        row.is_row, row.is_aligned = False, is_aligned
        return row


def _cells(table: pa.Table, row: int) -> list[str | None]:
    return [column[row].as_py() for column in table.columns]


def as_amounts(text: pa.Array, decimal_mark: str) -> pa.Array:
    plain = amounts(text, decimal_mark)
    if (pc.max(pc.binary_length(plain)).as_py() or 0) > _AMOUNT.scale:
        plain = pc.replace_substring_regex(plain, r"(\.\d{10})\d+", r"\1")
        plain = null_unless(matching(plain, r"-?\d{0,18}(?:\.\d*)?"), plain)
    return plain.cast(_AMOUNT)
