"""Tells totals from categories that are called "Total", and compares each with its rows."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal

from kenpin.load.total_rows import LabelledRow, Sums, Survey

# How many groups back a total may begin, apart from at the table's first row.
_GROUPS_TRIED = 200
# An average or last year's figures may stand below the total.
_ROWS_BELOW_TOTAL = 3
# A spreadsheet adds in floating point.
_ABSOLUTE_NOISE, _RELATIVE_NOISE = Decimal("1e-7"), Decimal("1e-14")


@dataclass
class Comparison:
    row: LabelledRow
    # The rows that it is compared with, and the rows of the table below it.
    group: Sums
    rows_below: int
    # The figures that equal their column's sum and those that do not, by column.
    agreeing: dict[int, Decimal]
    differing: dict[int, Decimal]

    @property
    def evidence(self) -> list[int]:
        """The columns that add up. One of zeros would do so whatever rows were missing."""
        return [column for column, figure in self.agreeing.items() if figure]

    @property
    def adds_up(self) -> bool:
        return bool(self.evidence or (self.agreeing and not self.differing))

    @property
    def closes_table(self) -> bool:
        return not self.rows_below or self.rows_below <= min(_ROWS_BELOW_TOTAL, self.group.rows - 1)


def compare_totals(survey: Survey) -> list[Comparison]:
    """Compare the rows that are totals. Other labelled rows are data, and count in the sums."""
    rows = [row for row in survey.labelled if row.figures]
    while True:
        comparisons = _compare(rows, survey)
        kinds = defaultdict(list)
        for each in comparisons:
            kinds[each.row.column, each.row.label.word, each.row.is_row].append(each)
        totals = {
            each.row
            for kind in kinds.values()
            if _are_totals(kind, comparisons[-1])
            for each in kind
        }
        if len(totals) == len(comparisons):
            return comparisons
        rows = [row for row in rows if row in totals]


def _are_totals(kind: Sequence[Comparison], last_of_all: Comparison) -> bool:
    first, last = kind[0], kind[-1]
    if not first.row.is_row:
        return True
    if not first.row.label.word:
        # It adds up, but so may the price of a 時計.
        is_confirmed = last_of_all is not last and last_of_all.adds_up
        return len(kind) > 1 or first.row.has_gaps or is_confirmed
    if not first.row.above.rows and first.rows_below:
        # It leads its rows, as in a statistics table.
        return False
    if sum(each.adds_up for each in kind) * 2 >= len(kind):
        return True
    if first.row.label.is_subtotal and first.group.rows > 1:
        return True
    return last.closes_table and (len(kind) == 1 or all(each.row.has_gaps for each in kind))


def _compare(rows: Sequence[LabelledRow], survey: Survey) -> list[Comparison]:
    nothing = survey.sums.minus(survey.sums)
    # The sums above each place where a group may begin, and those of the totals so far.
    starts, taken = [nothing], nothing
    comparisons: list[Comparison] = []
    for number, row in enumerate(rows):
        above = row.above.minus(taken)
        below = survey.sums.rows - row.above.rows - row.is_row
        later = rows[number + 1 : number + 1 + _ROWS_BELOW_TOTAL]
        below -= sum(each.is_row and bool(each.label.word) for each in later)
        start, best = _best_group(row, above, starts, below, survey.spec.total_tolerance)
        if (row.is_doubtful or not row.label.word) and not _is_convincing(best):
            continue
        comparisons.append(best)
        starts[start + 1 :] = [above]
        if row.is_row:
            own = tuple(row.figures.get(index, Decimal(0)) for index in range(len(survey.names)))
            taken = taken.plus(Sums(1, own))
    return comparisons


def _is_convincing(comparison: Comparison) -> bool:
    return comparison.group.rows > 1 and len(comparison.evidence) > len(comparison.differing)


def _best_group(
    row: LabelledRow, above: Sums, starts: Sequence[Sums], below: int, tolerance: Decimal
) -> tuple[int, Comparison]:
    """Find where the row's group begins: after an earlier total, or at the first row."""
    latest = range(len(starts) - 1, max(0, len(starts) - _GROUPS_TRIED), -1)
    tried = []
    for start in [*(index for index in latest if starts[index].rows < above.rows), 0]:
        comparison = _with_group(row, above.minus(starts[start]), below, tolerance)
        if comparison.adds_up and not comparison.differing:
            return start, comparison
        tried.append((start, comparison))
    best = max(tried, key=lambda each: len(each[1].evidence))
    if best[1].adds_up:
        return best
    start = 0 if not below and not row.label.is_subtotal else len(starts) - 1
    return start, _with_group(row, above.minus(starts[start]), below, tolerance)


def _with_group(row: LabelledRow, group: Sums, below: int, tolerance: Decimal) -> Comparison:
    def is_equal(stated: Decimal, found: Decimal) -> bool:
        return abs(stated - found) <= tolerance + _ABSOLUTE_NOISE + _RELATIVE_NOISE * abs(found)

    comparison = Comparison(row, group, below, {}, {})
    for place, stated in row.figures.items():
        columns = [place] if row.is_aligned else range(len(group.figures))
        column = next((each for each in columns if is_equal(stated, group.figures[each])), None)
        if column is not None:
            comparison.agreeing[column] = stated
        elif row.is_aligned:
            comparison.differing[place] = stated
        elif stated != group.rows:
            nearest = min(columns, key=lambda each: abs(group.figures[each] - stated))
            comparison.differing[nearest] = stated
    return comparison
