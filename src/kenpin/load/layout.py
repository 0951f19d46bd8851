"""Finds the table in a file: the title above it, and its header.

The one rule: a line that could be data is never set aside.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise, takewhile

from kenpin.errors import DataError
from kenpin.language import tr
from kenpin.load.batches import EmptyFileError
from kenpin.load.cells import column_kind, is_word, kind_of, looks_like_value
from kenpin.load.footer import Body
from kenpin.load.records import Record
from kenpin.load.spec import MAX_COLUMNS, LoadSpec, column_key
from kenpin.load.tables import Tables, refuse_several_tables
from kenpin.samples import quotation

_PERIOD = re.compile(r"(?:19|20)\d\d(?:[-/]\d\d?){0,2}|\d\d?[./]\d\d?[./]\d\d(?:\d\d)?")
# From this many on, 1, 2, 3... across a row are months, hours or ages.
_COUNTED_COLUMNS = 6
_LONGEST_PREAMBLE = 40


@dataclass
class Layout:
    names: list[str]
    titles: list[Record]
    headers: list[Record]
    body: Body
    # A row that is loaded as data but may be more header.
    doubtful_row: Record | None = None
    # The line from which the records agree in width, if those above it are not set aside.
    likely_start: int | None = None
    first_line: int = 1

    @cached_property
    def last_line(self) -> int:
        """The last line above the data, or 0."""
        return max((each.line + each.lines - 1 for each in self.titles + self.headers), default=0)


def find_layout(sample: Sequence[Record], spec: LoadSpec, file: str) -> Layout:
    """Read the layout off the first records after `spec.skip_lines`."""
    records = [each for each in sample if each.filled and not each.is_comment]
    by_position = spec.match_columns == "position"
    if not records and not by_position:
        raise EmptyFileError(
            tr("the file is empty: it has no header and no rows."),
            file=file,
            fix=tr("Check the export that made it."),
        )
    width = len(spec.columns) if by_position else _table_width(records)
    if width > MAX_COLUMNS:
        raise DataError(
            tr(
                "the file has {width:,} columns, and the limit is {max_columns:,}.",
                width=width,
                max_columns=MAX_COLUMNS,
            ),
            file=file,
            fix=tr("Check `delimiter` and the line ends."),
        )
    first_line = records[0].line if records else 1
    if spec.expects_one_table:
        refuse_several_tables(sample, Tables(), first_line, file)
    table = _Sample(records, width, {each.line for each in sample if not each.filled}, spec)
    start = table.count_titles() if spec.skip_lines is None else 0
    header_rows = table.count_header_rows(start) if spec.header is None else spec.header
    if spec.skip_lines is None and not header_rows:
        start = 0 if spec.allow_missing_fields else table.count_account_lines()
    headers = records[start : start + header_rows]
    names = list(spec.columns) if by_position else _column_names(headers, records, width)
    titles, following = records[:start], records[start + header_rows : start + header_rows + 1]
    may_be_title = headers and following and not (spec.like_embulk or spec.allow_missing_fields)
    if may_be_title and table.names_the_account(following[0]):
        titles.append(following.pop())
    is_doubtful = spec.header is None and headers and following and table.is_label_row(following[0])
    doubtful_row = following[0] if is_doubtful else None
    is_in_doubt = not headers or len(names) != width
    likely_start = table.first_regular_line(start) if is_in_doubt else None
    return Layout(names, titles, headers, table.body, doubtful_row, likely_start, first_line)


def _table_width(records: Sequence[Record]) -> int:
    """Return the width that holds most of the sample's cells."""
    # Lines such as "表番号：,1-1" may outnumber the rows of a small table.
    unkeyed = [record for record in records if not record.cell(0).endswith((":", "："))]
    rows = Counter(len(record.fields) for record in (unkeyed if len(unkeyed) > 2 else records))
    repeated = [width for width in rows if rows[width] > 1 and width > 1] or list(rows)
    return max(repeated, key=lambda width: rows[width] * width)


class _Sample:
    """The first records of a file, and the questions to ask of them."""

    def __init__(
        self, records: list[Record], width: int, blank_lines: set[int], spec: LoadSpec
    ) -> None:
        self.records, self.width, self.blank_lines = records, width, blank_lines
        self.declared = {column_key(name) for name in spec.columns}
        self.rows = [record for record in records if len(record.fields) == width]
        # The last rows are the least likely to be a title or a header.
        body = self.rows[len(self.rows) // 2 :][:50]
        columns = [[row.cell(index) for row in body] for index in range(width)]
        self.used = [index for index, cells in enumerate(columns) if any(cells)]
        self.typed = {i: kind for i in self.used if (kind := column_kind(columns[i]))}
        is_spaced = len(self.rows) > 2 and all(row.line - 1 in blank_lines for row in self.rows[1:])
        self.body = Body(body, width, self.typed, is_spaced)

    def count_titles(self) -> int:
        """Count the leading records that stand above a header and are no part of a table."""
        for index, record in enumerate(self.records):
            if self._names_declared_columns(record) or not self._may_be_title(record):
                if last := self._end_of_coded_header(index):
                    is_whole = self._is_whole_header(self.records[last])
                    return (last if is_whole else index) if self._titles_are_certain(last) else 0
                start = self._header_below_preamble(index) or index
                return start if self._titles_are_certain(start) else 0
        return 0

    def _end_of_coded_header(self, start: int) -> int | None:
        """Find the row of names below rows that give each column's code and leave the first blank.

        e-Stat's database writes its headers so.
        """
        lines = self.records[start : start + _LONGEST_PREAMBLE]
        upper = list(takewhile(lambda line: not line.cell(0), lines))
        if not 0 < len(upper) < len(lines) or not all(row.cell(0) for row in self.body.rows[-3:]):
            return None
        is_coded = any(self._has_fitting_value(r) and not self._names_values(r) for r in upper)
        names = lines[len(upper)]
        has_only_names = all(self._is_name(names, index) for index in self.typed)
        return start + len(upper) if is_coded and has_only_names else None

    def count_account_lines(self) -> int:
        """Count the short lines, such as a card holder's name, above a table with no header."""
        short = list(takewhile(lambda record: len(record.fields) < self.width, self.records))
        is_table = self.width > 2 and self.typed and len(self.rows) > len(short)
        return len(short) if is_table and all(map(self._is_account_line, short)) else 0

    def _is_account_line(self, record: Record) -> bool:
        if record.fault or (0 in self.typed and kind_of(record.cell(0))):
            return False
        is_misplaced = not self.body.fits(record) or not self._has_fitting_value(record)
        # Names for all columns but one or two are a header that has lost some.
        is_far_short = self._is_far_short(record.text)
        return is_misplaced and (is_far_short or bool(re.search(r"\d{3}", record.text)))

    def _is_far_short(self, text: str) -> bool:
        """Tell whether a text has too few parts to be a row, under any delimiter."""
        return len(re.split(r"[\t ,;|]+", text)) * 2 <= self.width

    def names_the_account(self, record: Record) -> bool:
        """Tell a lone text under the header, such as a card's number and holder, from a row."""
        text = record.cell(0)
        is_lone = record.filled == [text] and not record.fault and not text[0].isdigit()
        has_rows = bool(self.rows) and self.rows[-1].line > record.line
        is_misplaced = self.typed.get(0) == "moment" and not self.body.fits(record)
        return is_lone and self._is_far_short(text) and has_rows and is_misplaced

    def first_regular_line(self, start: int) -> int | None:
        lines = self.records[start:_LONGEST_PREAMBLE]
        odd = [index for index, line in enumerate(lines) if len(line.fields) != self.width]
        is_above = odd and odd[-1] + 1 < len(lines) and len(odd) * 2 > odd[-1]
        if sum(looks_like_value(lines[index].cell(0)) for index in odd) > 1:
            # Those are ragged rows.
            return None
        if not is_above or any(map(self._could_be_row, lines[: odd[-1]])):
            return None
        return lines[odd[-1] + 1].line

    def _may_be_title(self, record: Record) -> bool:
        if self.width == 1 or self._could_be_row(record):
            return False
        filled = len(record.filled)
        if len(record.fields) == self.width:
            is_lone = filled == 1 and (bool(record.cell(0)) or self.width > 2)
            return is_lone or (filled == 2 and self.width > 4 and bool(record.cell(0)))
        next_row = next((row for row in self.rows if row.line > record.line), None)
        if next_row is None:
            return False
        is_apart = any(record.line < line < next_row.line for line in self.blank_lines)
        return filled == 1 or is_apart or self._names_values(next_row)

    def _could_be_row(self, record: Record) -> bool:
        is_full = len(record.fields) == self.width
        starts_with_value = is_full and looks_like_value(record.filled[0])
        return bool(record.fault) or (starts_with_value and self._has_fitting_value(record))

    def _has_fitting_value(self, record: Record) -> bool:
        return any(kind_of(record.cell(index)) == kind for index, kind in self.typed.items())

    def _header_below_preamble(self, start: int) -> int | None:
        """Find a header that is whole by itself, below lines such as "Account,1234"."""
        lines = self.records[start:_LONGEST_PREAMBLE]
        if not lines or self._is_whole_header(lines[0]) or self._names_declared_columns(lines[0]):
            return None
        for index, (above, record) in enumerate(pairwise(lines), start + 1):
            is_sparse = bool(above.cell(0)) and len(above.filled) * 2 <= len(self.used)
            fits = self._has_fitting_value(above) and not any(
                self._is_name(above, column) for column in self.typed
            )
            if self._could_be_row(above) or (fits and not is_sparse):
                return None
            is_apart = record.line - 1 in self.blank_lines and not self.body.is_spaced
            if self._is_whole_header(record) and (is_apart or is_sparse):
                return index
        return None

    def _is_whole_header(self, record: Record) -> bool:
        names = {record.cell(index) for index in self.used} - {""}
        has_only_names = all(self._is_name(record, index) for index in self.typed)
        return bool(self.typed) and has_only_names and len(names) == len(self.used)

    def _is_name(self, record: Record, index: int) -> bool:
        cell = record.cell(index)
        return is_word(cell) and kind_of(cell) != self.typed[index]

    def _titles_are_certain(self, count: int) -> bool:
        header, titles = self.records[count], self.records[:count]
        if self._names_declared_columns(header):
            return True
        rows = [title for title in titles if len(title.filled) > 1]
        if len(rows) > _LONGEST_PREAMBLE or sum(looks_like_value(r.cell(0)) for r in rows) > 1:
            # That is another table.
            return False
        if self.typed:
            return self._names_values(header)
        # With only text to go by, a padded title could be a header with blank names.
        is_apart = header.line - 1 in self.blank_lines
        is_complete = all(map(header.cell, self.used))
        is_narrower = all(len(title.fields) < self.width for title in titles)
        is_header = is_complete and self.count_header_rows(count) > 0
        return is_header and (is_apart or is_narrower or self.width > 2)

    def _names_declared_columns(self, record: Record) -> bool:
        return bool(self.declared) and self.declared <= set(map(column_key, record.filled))

    def _names_values(self, record: Record) -> bool:
        """Tell whether a record has names where the rows below it have values."""
        words = sum(self._is_name(record, index) for index in self.typed)
        values = {
            index: record.cell(index)
            for index in self.typed
            if kind_of(record.cell(index)) and not self._is_name(record, index)
        }
        return words > len(values) or self._are_periods(values, record, words)

    def _are_periods(self, values: dict[int, str], record: Record, words: int) -> bool:
        """Tell whether values such as 2019, 2020 or 2020-01, 2020-02 name their columns."""
        rows = [row for row in self.rows[:20] if row.line > record.line]
        if _counts_up(list(values.values())):
            return not any(_counts_up([row.cell(index) for index in values]) for row in rows)
        below = [row.cell(index) for row in rows for index in values]
        cells = list(values.values())
        years = [int(cell) for cell in cells if cell.isdecimal()]
        steps = {later - earlier for earlier, later in pairwise(years)}
        return (
            len(set(cells)) == len(cells) >= (1 if words else 2)
            and all(map(_PERIOD.fullmatch, cells))
            and len(steps) <= 2
            and all(abs(step) <= 10 for step in steps)
            and sum(bool(_PERIOD.fullmatch(cell)) for cell in below) * 4 < max(1, len(below))
        )

    def count_header_rows(self, start: int) -> int:
        if not self.records:
            return 0
        first, *rest = self.records[start:]
        if self._names_declared_columns(first):
            return 1
        if last := self._end_of_coded_header(start):
            return last - start + 1
        # A data frame's index is the one column of values, and has no name.
        is_indexed = set(self.typed) == {0} and not first.cell(0) and self.width > 1
        if not self.typed or (is_indexed and len(first.filled) == self.width - 1):
            values = {i: cell for i in range(self.width) if looks_like_value(cell := first.cell(i))}
            is_values = len(values) * 2 > len(first.filled) and not self._are_periods(
                values, first, 0
            )
            return int(not is_values and not self._recurs(first, rest))
        if not self._names_values(first) or (
            len(first.fields) <= self.used[-1] and self.count_account_lines()
        ):
            return 0
        headers = [first]
        # Only a header with gaps or repeats needs more rows to tell its columns apart.
        is_whole = len({first.cell(index) for index in self.used} - {""}) == len(self.used)
        for row in [] if is_whole else rest[:-1]:
            if not self.is_label_row(row) or self._has_own_label(row, headers):
                break
            headers.append(row)
        return len(headers)

    def _has_own_label(self, row: Record, headers: list[Record]) -> bool:
        """Tell a row such as "Kyoto,secret,secret" from more of the header."""
        labelled = [index for index in self.used if index not in self.typed and row.cell(index)]
        if not labelled or 0 in self.typed:
            return False
        names = [tuple(filter(None, (h.cell(i) for h in headers))) for i in self.typed]
        is_needed = not all(names) or len(set(names)) < len(names)
        above = {header.cell(labelled[0]) for header in headers}
        return not is_needed or not above <= {"", row.cell(labelled[0])}

    def is_label_row(self, record: Record) -> bool:
        """Tell whether a record has no value in any of several columns that hold only values."""
        if len(self.typed) < 2 or len(record.fields) != self.width:
            return False
        cells = [record.cell(index) for index in self.typed]
        has_value = any(map(looks_like_value, cells)) or self._has_fitting_value(record)
        return any(map(is_word, cells)) and not has_value

    def _recurs(self, first: Record, rest: Sequence[Record]) -> bool:
        """Tell whether most of a record's cells come again further down their columns."""
        others = [row for row in rest if row.fields != first.fields]
        columns = [index for index in range(self.width) if first.cell(index)]
        again = sum(any(row.cell(i) == first.cell(i) for row in others) for i in columns)
        return again * 2 > len(columns)


def _counts_up(cells: list[str]) -> bool:
    numbers = [int(cell) for cell in cells if cell.isdecimal()]
    is_run = all(later - earlier == 1 for earlier, later in pairwise(numbers))
    return len(cells) == len(numbers) >= _COUNTED_COLUMNS and numbers[0] <= 1 and is_run


def _column_names(headers: list[Record], records: list[Record], width: int) -> list[str]:
    """Join the header's rows. A blank name becomes c0, c1...; a repeat gets _2, _3..."""
    if headers:
        named = max(len(header.fields) for header in headers)
        rows = [row for row in records if row.line > headers[-1].line and len(row.fields) == width]
        spare = range(min(named, width), max(named, width))
        # A delimiter that ends only the header, or every row, leaves no value without a name.
        if not rows or any(each.cell(index) for each in headers + rows for index in spare):
            width = named
    cells = [[header.cell(index) for header in headers] for index in range(width)]
    names = ["_".join(dict.fromkeys(filter(None, parts))) for parts in _spread_groups(cells)]
    given = set(map(column_key, names))
    seen: Counter[str] = Counter()
    for index, name in enumerate(names):
        base = unique = name or f"c{index}"
        while seen[column_key(unique)] or (unique != name and column_key(unique) in given):
            seen[column_key(base)] = max(seen[column_key(base)], 1) + 1
            unique = f"{base}_{seen[column_key(base)]}"
        seen[column_key(unique)] += 1
        names[index] = unique
    return names


def _spread_groups(columns: list[list[str]]) -> list[list[str]]:
    """Give a name that stands over several columns to each, where their own names recur.

    >>> _spread_groups([["east", "plan"], ["", "sold"], ["west", "sold"], ["", "note"]])
    [['east', 'plan'], ['east', 'sold'], ['west', 'sold'], ['', 'note']]
    """
    lowest = Counter(parts[-1] for parts in columns if parts)
    for left, parts in pairwise(columns):
        if parts and parts[-1] and lowest[parts[-1]] > 1:
            blank = len(list(takewhile(lambda part: not part, parts)))
            parts[:blank] = left[:blank]
    return columns


def refuse_reordered_header(header: Record, names: Sequence[str], file: str) -> None:
    """Stop a load by position whose file names the same columns in another order."""
    found, wanted = [column_key(cell or "") for cell in header.fields], list(map(column_key, names))
    if any(
        name in wanted and wanted.index(name) != index
        for index, name in enumerate(found)
        if found.count(name) == 1
    ):
        raise DataError(
            tr(
                "the header {text} has the declared columns in another order.",
                text=quotation(header.text),
            ),
            file=file,
            line=header.line,
            fix=tr("List `columns` in the file's order."),
        )
