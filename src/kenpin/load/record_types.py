"""Files of header, detail and trailer records. The details are the rows."""

import re
import unicodedata
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc

from kenpin.errors import DataError, KenpinError, suggest
from kenpin.language import tr
from kenpin.load.batches import Batches, EmptyFileError, Tally
from kenpin.load.records import Record
from kenpin.load.settings.checks import RecordType
from kenpin.load.spec import LoadSpec, column_key
from kenpin.load.total_rows import as_amounts
from kenpin.load.totals import figure
from kenpin.samples import quotation

# Cuts a fixed-width record into fields of these widths, or of the details'.
Split = Callable[[Record, Sequence[int] | None], Record]

_NUMBER = re.compile(r"\D*(\d[\d,]*)\D*")
_ZERO = Decimal(0)


class RecordTypes:
    def __init__(self, spec: LoadSpec, tally: Tally, split: Split) -> None:
        self.spec, self.tally, self.split = spec, tally, split
        self.file = tally.account.label
        # Those that have been read, and whose rows are not yet all counted.
        self._trailers: deque[Record] = deque()
        self._verified = self._rows = 0
        self._sums = dict.fromkeys(spec.trailer_record.sums if spec.trailer_record else (), _ZERO)

    def details(self, records: Iterator[Record]) -> Iterator[Record]:
        return self._by_type(records) if self.spec.detail_record else self._above_last(records)

    def _above_last(self, records: Iterator[Record]) -> Iterator[Record]:
        """With no mark on the details, only the last record can be the trailer."""
        last: list[Record] = []
        for record in records:
            if record.filled:
                yield from (self.split(each, None) for each in last)
                last = []
            last.append(record)
        if not last or not _is_of(last[0], self.spec.trailer_record):
            raise self._missing("trailer_record", last[0] if last else None)
        self._take_trailer(last[0])
        for blank in last[1:]:
            self.tally.set_aside("blank", blank.line)

    def _by_type(self, records: Iterator[Record]) -> Iterator[Record]:
        spec, header = self.spec, self.spec.header_record
        carried: list[str | None] | None = None if header else []
        named, is_closed, last = 0, False, None
        for record in records:
            if not record.filled or record.is_comment:
                self.tally.set_aside("comment" if record.is_comment else "blank", record.line)
                continue
            last = record
            if named < (spec.header or 0):
                named += 1
                yield _extended(
                    self.split(record, None), [None] * len(header.carry if header else ())
                )
            elif _is_of(record, header):
                if spec.trailer_record and carried is not None and not is_closed:
                    raise self._missing("trailer_record", record)
                carried, is_closed = self._take_header(record), False
            elif _is_of(record, spec.trailer_record):
                self._take_trailer(record)
                is_closed = True
            elif _is_of(record, spec.end_record):
                self.tally.set_aside("trailer", record.line, record.lines, record.text)
            elif not _is_of(record, spec.detail_record):
                raise self._unknown(record)
            elif carried is None:
                raise self._missing("header_record", record)
            else:
                is_closed = False
                yield _extended(self.split(record, None), carried)
        if last and spec.trailer_record and not is_closed:
            raise self._missing("trailer_record", last)
        if last and spec.end_record and not _is_of(last, spec.end_record):
            raise self._missing("end_record", last)

    def _take_header(self, record: Record) -> list[str | None]:
        header = self.spec.header_record
        assert header, "the record is of this type"
        self.tally.set_aside("header", record.line, record.lines, record.text)
        fields = self._fields(record, header, header.carry) if header.carry else []
        return [fields[number - 1] for number in header.carry]

    def _take_trailer(self, record: Record) -> None:
        trailer = self.spec.trailer_record
        assert trailer, "the record is of this type"
        self.tally.set_aside("trailer", record.line, record.lines, record.text)
        wanted = [*filter(None, [trailer.count]), *trailer.sums.values()]
        fields = self._fields(record, trailer, wanted) if wanted else []
        self._trailers.append(Record(record.line, fields, record.text))

    def _fields(self, record: Record, kind: RecordType, wanted: Sequence[int]) -> list[str | None]:
        split = self.split(record, kind.widths)
        if split.fault or max(wanted) > len(split.fields):
            absent = tr("the record has no field {number}.", number=max(wanted))
            problem = tr(split.fault) if split.fault else absent
            raise DataError(
                f"{problem} {quotation(record.text)}",
                file=self.file,
                line=record.line,
                fix=tr("Get the whole file again, or check the settings of this type of record."),
            )
        return split.fields

    def _missing(self, setting: str, near: Record | None) -> DataError:
        return DataError(
            tr("the `{setting}` is missing here, so the file may be cut short.", setting=setting),
            file=self.file,
            line=near.line if near else None,
            fix=tr("Get the whole file again, or check `{setting}`.", setting=setting),
        )

    def _unknown(self, record: Record) -> DataError:
        return DataError(
            tr("the record {text} is of no declared type.", text=quotation(record.text)),
            file=self.file,
            line=record.line,
            fix=tr("Check `detail_record`, `header_record`, `trailer_record` and `end_record`."),
        )

    def checked(self, batches: Batches) -> Batches:
        """Compare each trailer with the rows since the one before it."""
        try:
            for batch in batches:
                table, lines = batch.table, batch.lines()
                bad_lines = [row.error.line or 0 for row in batch.bad_rows]
                yield batch
                self._count(table, lines, bad_lines)
        except EmptyFileError:
            self._verify_the_rest()
            raise
        self._verify_the_rest()
        trailer = self.spec.trailer_record
        if trailer and self._verified and (trailer.count or trailer.sums):
            checked = ", ".join([*["count"] * bool(trailer.count), *trailer.sums])
            self.tally.notes.append(
                tr("verified: each trailer matches its rows ({checked}).", checked=checked)
            )

    def _count(self, table: pa.Table, lines: pa.Array, bad_lines: list[int]) -> None:
        amounts = {name: self._amounts(table, name) for name in self._sums}
        numbers, start = lines.to_numpy(), 0
        last_line = max([*numbers[-1:], *bad_lines], default=0)
        while True:
            is_inside = self._trailers and self._trailers[0].line < last_line
            until = self._trailers[0].line if is_inside else last_line + 1
            end = int(numbers.searchsorted(until))
            self._rows += end - start + sum(line < until for line in bad_lines)
            for name, column in amounts.items():
                self._sums[name] += pc.sum(column[start:end], min_count=0).as_py()
            if not is_inside:
                return
            self._verify(self._trailers.popleft())
            start, bad_lines = end, [line for line in bad_lines if line > until]

    def _amounts(self, table: pa.Table, name: str) -> pa.Array:
        names = {column_key(each): each for each in table.column_names}
        if column_key(name) not in names:
            problem = tr("`trailer_record.sums` names `{name}`, which is not a column.", name=name)
            raise KenpinError(problem, file=self.file, fix=suggest(name, names.values()))
        text = table[names[column_key(name)]].combine_chunks()
        return as_amounts(text, self.spec.decimal_mark or ".")

    def _verify_the_rest(self) -> None:
        while self._trailers:
            self._verify(self._trailers.popleft())

    def _verify(self, record: Record) -> None:
        trailer = self.spec.trailer_record
        assert trailer, "there is a trailer"
        if trailer.count:
            # It may stand among words, as in 件数：3件.
            cell = record.cell(trailer.count - 1)
            match = _NUMBER.fullmatch(unicodedata.normalize("NFKC", cell))
            if not match or int(match[1].replace(",", "")) != self._rows:
                raise self._mismatch(
                    tr(
                        "the trailer's count is {cell}, but {rows:,} rows were read.",
                        cell=quotation(cell),
                        rows=self._rows,
                    ),
                    record,
                )
        for name, field in trailer.sums.items():
            cell, found = record.cell(field - 1), self._sums[name]
            stated = as_amounts(pa.array([cell]), self.spec.decimal_mark or ".")[0].as_py()
            if stated is None or abs(stated - found) > self.spec.total_tolerance:
                raise self._mismatch(
                    tr(
                        "the trailer's sum of {name} is {cell}, but its rows add up to {found}.",
                        name=name,
                        cell=quotation(cell),
                        found=figure(found),
                    ),
                    record,
                )
        self._verified, self._rows = self._verified + 1, 0
        self._sums = dict.fromkeys(self._sums, _ZERO)

    def _mismatch(self, problem: str, trailer: Record) -> DataError:
        fix = tr("Rows are missing or changed. Get the whole file again.")
        return DataError(problem, file=self.file, line=trailer.line, fix=fix)


def _is_of(record: Record, kind: RecordType | None) -> bool:
    return kind is not None and (record.fields[0] or "").startswith(kind.starts_with)


def _extended(record: Record, carried: list[str | None]) -> Record:
    return Record(
        record.line, record.fields + carried, record.text, record.lines, fault=record.fault
    )
