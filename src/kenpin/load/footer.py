"""Finds the notes below a table. A line that could be one of its rows is never among them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from kenpin.load.cells import is_word, kind_of, looks_like_value
from kenpin.load.records import Record
from kenpin.load.total_labels import read_label

# Only a note starts like this.
_NOTE_MARK = re.compile(
    r"[※©](?!\d*$)|[(（]?(?:注|備考|出典|出所|資料|単位)\s*\d*\s*[)）:：]|[-_=]{4,}$"
    r"|(?:notes?|sources?|copyright|generated|exported|printed|quelle|stand)\s*(?::|\(c\)|©)"
    r"|\(\d+ rows?( affected)?\)$|(?:EOF|end of (?:file|report|data)|以上|\x1a)$",
    re.IGNORECASE,
)
# A note often starts or is punctuated like this, and so is the odd value.
_NOTE_HINT = re.compile(
    r"[*＊#](?!\S{0,8}$)|[*＊#]\s|\d{1,2}[)）]\s|(?:注|備考|出典|出所|資料|単位)\s*\d*\s"
    r"|(?:generated|exported|printed) (?:by|on|at) |[-_=]{3}$|.*(?:。|：|: |:$)",
    re.IGNORECASE,
)
_NOTES_HEADING = re.compile(
    r".*(?:注|注[記釈意]|備考|凡例|出典|出所|notes?|remarks|legend)\W*", re.IGNORECASE
)
# Labels of lines that sum a table up, beside those of totals.
_SUMMARY = re.compile(
    r".*(?:件数|平均)\W*|(?:sum|average|mean|count|end|trailer)\W*", re.IGNORECASE
)
_SENTENCE_WORDS = 4
# Japanese has no spaces to count.
_SENTENCE_BYTES = 36


def _is_sentence(cell: str) -> bool:
    is_long = not cell.isascii() and len(cell.encode()) >= _SENTENCE_BYTES
    return is_long or len(cell.split()) >= _SENTENCE_WORDS


@dataclass
class Body:
    """What the table's rows are like. Whatever they show too is no sign of a footer."""

    rows: Sequence[Record]
    width: int
    # The kinds of the columns that hold values, by index.
    typed: dict[int, str]
    # Whether blank lines stand between the rows.
    is_spaced: bool

    def footer_start(self, records: Sequence[Record]) -> int:
        """Return where the footer begins among a file's last records."""
        start = len(records)
        if self.width == 1:
            return start
        for index in reversed(range(len(records))):
            record = records[index]
            if not record.filled or record.is_comment:
                continue
            if record.fault or not self._could_be_note(record):
                break
            follows_gap = index > 0 and not records[index - 1].filled and not self.is_spaced
            if index == len(records) - 1 and not follows_gap and self._may_be_cut(record):
                # With a note above it, it does not stand directly under the rows.
                if not index or not records[index - 1].filled:
                    break
                if not self._could_be_note(records[index - 1]):
                    break
            below = [each for each in records[index + 1 : index + 3] if each.filled]
            is_heading = below and (
                start <= min(index + 2, len(records) - 1) or self._is_loose_text(below[0])
            )
            if self._cannot_be_row(record, follows_gap) or (is_heading and self._heads(record)):
                start = index
        return start

    def _is_stub(self, record: Record) -> bool:
        return len(record.filled) == 1 and len(record.fields) < self.width

    def _is_loose_text(self, record: Record) -> bool:
        text = record.filled[0]
        return self._is_stub(record) and (" " in text or not text.isascii())

    def _heads(self, record: Record) -> bool:
        """Tell whether a line above notes is their heading."""
        is_lone = len(record.filled) == 1 and bool(record.cell(0))
        is_named = 0 in self.typed or bool(_NOTES_HEADING.fullmatch(record.filled[0]))
        return self._is_stub(record) or (is_lone and is_named)

    def fits(self, record: Record) -> bool:
        """Tell whether a record has no word where the rows have values."""
        return not any(self._misfits(record, index) for index in self.typed)

    def _misfits(self, record: Record, index: int) -> bool:
        cell = record.cell(index)
        return index in self.typed and is_word(cell.strip('"')) and not kind_of(cell)

    def _starts_like_note(self, record: Record, pattern: re.Pattern[str]) -> bool:
        firsts = (row.filled[0] for row in self._sure_rows)
        return bool(pattern.match(record.filled[0])) and not any(map(pattern.match, firsts))

    def _may_be_cut(self, record: Record) -> bool:
        """Tell whether a last line could be the beginning of a row."""
        last = len(record.fields) - 1
        if record.is_ended or last + 1 >= self.width:
            return False
        has_values = any(kind_of(record.cell(index)) for index in self.typed)
        if not has_values and self._starts_like_note(record, _NOTE_MARK):
            return False
        if any(self._misfits(record, index) for index in range(last)):
            return False
        start = record.cell(last)[:1]
        is_usual = start.isdigit() or any(row.cell(last).startswith(start) for row in self.rows)
        return last not in self.typed or is_usual

    def is_like_row(self, record: Record) -> bool:
        """Tell whether a line that is declared to be a footer is more likely a row."""
        if not record.filled or record.is_comment or _SUMMARY.fullmatch(record.filled[0]):
            return False
        is_total = any(label and label.word for label in map(read_label, record.filled))
        if is_total or self._starts_like_note(record, _NOTE_MARK):
            return not is_total and self._may_be_cut(record)
        values = sum(bool(kind_of(record.cell(index))) for index in self.typed)
        if not values and self._starts_like_note(record, _NOTE_HINT):
            return False
        if len(record.fields) < self.width:
            return self._may_be_cut(record)
        if not self.typed:
            return len(record.filled) >= min(2, self.width)
        words = sum(self._misfits(record, index) for index in self.typed)
        return not self._misfits(record, 0) and values >= max(1, words)

    @cached_property
    def _sure_rows(self) -> Sequence[Record]:
        return [row for row in self.rows if not self._could_be_note(row)] or self.rows

    def _could_be_note(self, record: Record) -> bool:
        first, *others = record.filled
        if len(record.fields) < self.width:
            return bool(_NOTE_MARK.match(first)) or not any(map(looks_like_value, record.filled))
        if _NOTE_MARK.match(first):
            return len(others) < min(2, self.width - 1) and not any(map(kind_of, others))
        return not others and is_word(first)

    def _cannot_be_row(self, record: Record, follows_gap: bool) -> bool:
        text, is_short = record.filled[0], len(record.fields) < self.width
        column = next(index for index in range(len(record.fields)) if record.cell(index))
        cells = [row.cell(column) for row in self._sure_rows]
        is_out_of_place = column in self.typed
        if _NOTE_MARK.match(text):
            is_new = column == 0 and not any(map(_NOTE_MARK.match, cells))
            return is_short or is_new or is_out_of_place
        is_hinted = bool(_NOTE_HINT.match(text)) and not any(map(_NOTE_HINT.match, cells))
        # A short line may also be a last row that was cut off.
        if is_short and is_hinted + follows_gap + (len(record.filled) == 1) >= 2:
            return True
        is_prose = is_hinted or (_is_sentence(text) and not any(map(_is_sentence, cells)))
        return is_prose and (is_out_of_place or (follows_gap and column == 0))
