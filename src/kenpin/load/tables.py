"""Tells where another table starts, in a file that holds several."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, dropwhile, groupby, islice

from kenpin.errors import DataError
from kenpin.language import tr
from kenpin.load.batches import Tally
from kenpin.load.cells import is_word, kind_of, looks_like_value
from kenpin.load.records import Record

_TITLE_LINES = 3
_LINES_LOOKED_AT = 10


@dataclass
class Tables:
    """A table starts below a blank line, with names that stand over values."""

    # The current table's names, and whether it has shown itself to be more than a title.
    header: Record | None = None
    has_rows: bool = False

    def split(self, records: Iterable[Record]) -> Iterator[tuple[bool, Record]]:
        """Yield each record, and whether a further table starts with it."""
        # Blank lines, and lone cells below them that may be the next table's title.
        held: list[Record] = []
        for is_filled, run in groupby(records, lambda record: bool(record.filled)):
            head = list(islice(run, _LINES_LOOKED_AT))
            titles = [record for record in held + head if record.filled]
            is_title = held and len(titles) <= _TITLE_LINES and all(map(_is_lone, titles))
            if len(head) < _LINES_LOOKED_AT and (is_title or not is_filled):
                held += head
                continue
            start = titles[0] if is_filled and self._starts_table(titles, bool(held)) else None
            yield from ((record is start, record) for record in chain(held, head))
            held = []
            for record in run:  # noqa: B031
                if is_filled:
                    yield False, record
                else:
                    yield from ((False, each) for each in held)
                    held = [record]
        yield from ((False, record) for record in held)

    def _starts_table(self, lines: Sequence[Record], follows_gap: bool) -> bool:
        table = list(dropwhile(_is_lone, lines))
        named = _named_values(*table[:2]) if len(table) > 1 else 0
        if not self.has_rows:
            self.header, self.has_rows = table[0] if named else None, _has_rows(table)
            return False
        if not named or not follows_gap:
            return False
        header, earlier, is_titled = table[0], self.header, len(table) < len(lines)
        if earlier and header.filled == earlier.filled and not is_titled:
            return False
        is_like_header = earlier is not None and (
            len(header.fields) != len(earlier.fields)
            or not set(header.filled).isdisjoint(earlier.filled)
            # A spreadsheet pads a narrower table to the width of the other.
            or (len(table) > 2 and max(map(_span, table)) < _span(earlier))
        )
        if is_titled or named > 1 or is_like_header:
            self.header = header
        return self.header is header


def _span(record: Record) -> int:
    return max(index for index in range(len(record.fields)) if record.cell(index))


def _is_lone(record: Record) -> bool:
    return len(record.filled) == 1 and is_word(record.filled[0])


def _named_values(header: Record, row: Record) -> int:
    """Count the values in a row, if the record above it is nothing but different names."""
    names = header.filled
    is_header = len(set(names)) == len(names) > 1 and not any(map(kind_of, names))
    if not is_header or not all(map(is_word, names)) or len(row.fields) != len(header.fields):
        return 0
    return sum(looks_like_value(row.cell(i)) for i in range(len(row.fields)) if header.cell(i))


def _has_rows(lines: Sequence[Record]) -> bool:
    """Tell a table's rows from lines such as "Account,1234" above a table."""
    for kinds, alike in groupby(lines, lambda line: [kind_of(cell) for cell in line.filled]):
        rows = list(alike)
        if len(kinds) > 2 or (kinds and kinds[0]):
            if any(kinds) and len(rows) > 1:
                return True
        elif len(rows) > 2 and rows[0] is not lines[0] and _named_values(lines[0], rows[0]):
            return True
    return False


def refuse_several_tables(
    records: Sequence[Record], tables: Tables, first_line: int, file: str
) -> None:
    starts = [record.line for is_start, record in tables.split(records) if is_start]
    if starts:
        raise DataError(
            tr(
                "the file holds several tables, which start at lines {lines}.",
                lines=", ".join(map(str, [first_line, *starts])),
            ),
            file=file,
            line=starts[0],
            fix=tr(
                "Load each by its number: `table: 1`, `table: 2` and so on. If it is all one "
                "table, set `table: all`."
            ),
        )


def only_table(records: Iterable[Record], wanted: int, tally: Tally) -> Iterator[Record]:
    number = 1
    for is_start, record in Tables().split(records):
        number += is_start
        if number == wanted:
            yield record
        else:
            tally.set_aside("skipped", record.line, record.lines, record.text)
    if number < wanted:
        raise DataError(
            tr(
                "table {wanted} is wanted, but the file holds {number}.",
                wanted=wanted,
                number=number,
            ),
            file=tally.account.label,
            fix=tr("Get the whole file again, or check `table`."),
        )
