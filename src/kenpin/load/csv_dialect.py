"""Infers the delimiter and the quoting from the start of a file."""

import re
from collections import Counter
from dataclasses import replace
from itertools import dropwhile, islice

from kenpin.load.cells import looks_like_value
from kenpin.load.csv_tokens import Dialect, tokenize
from kenpin.load.records import Record
from kenpin.load.spec import LoadSpec

# Where two split a file equally well, the earlier is the less likely inside a value.
_DELIMITERS = ("\t", ";", ",", "|")
_SAMPLE_RECORDS = 300


def sample_records(text: str, dialect: Dialect, is_whole: bool, line: int = 1) -> list[Record]:
    """Return the first records, less one that the end of the sample may have cut."""
    from_first = dropwhile(lambda each: not each[0].filled, tokenize(text, dialect, line))
    records = islice(from_first, _SAMPLE_RECORDS)
    return [record for record, end in records if end is not None or is_whole]


def declared_dialect(spec: LoadSpec) -> Dialect:
    return Dialect(
        delimiter=spec.delimiter or ",",
        quote='"' if spec.quote is None else spec.quote,
        escape=spec.escape or "",
        comment=spec.comment,
        trim=spec.trim,
        stray_quotes=spec.stray_quotes,
        padding_after_quote=not spec.like_embulk,
        line_end=spec.line_end,
    )


def infer_dialect(text: str, is_whole: bool, spec: LoadSpec) -> Dialect:
    """Fill in what the spec leaves open, moving off the usual CSV only for a better fit."""

    def sample(dialect: Dialect) -> list[Record]:
        records = sample_records(text, dialect, is_whole)
        return [record for record in records if record.filled and not record.is_comment]

    dialect = declared_dialect(spec)
    if spec.delimiter is None:
        choices = [replace(dialect, delimiter=delimiter) for delimiter in _DELIMITERS]
        scores = {choice: _delimiter_score(sample(choice)) for choice in choices}
        best = max(choices, key=scores.__getitem__)
        dialect = best if scores[best][0] else dialect
    records = sample(dialect)
    may_trim = "trim" not in spec.model_fields_set and not spec.stray_quotes
    if may_trim and _is_padded(records, dialect.delimiter):
        dialect = replace(dialect, trim=True)
        records = sample(dialect)
    if spec.quote is None and _is_single_quoted(records, sample(replace(dialect, quote="'"))):
        dialect = replace(dialect, quote="'")
        records = sample(dialect)
    if spec.escape is None and any(record.fault for record in records):
        escaped = replace(dialect, escape="\\")
        if not any(record.fault for record in sample(escaped)):
            return escaped
    return dialect


def _delimiter_score(records: list[Record]) -> tuple[int, int, int]:
    """Count the records that split into the commonest width, the sound ones, and their values."""
    split = [record for record in records if len(record.fields) > 1]
    widths = Counter(len(record.fields) for record in split)
    width, agreeing = widths.most_common(1)[0] if widths else (1, 0)
    alike = [record for record in split if len(record.fields) == width and not record.fault]
    # A mark that only some lines hold is part of a value, unless those lines are a table.
    if not alike or (agreeing < 2 and len(records) > 1):
        return 0, 0, 0
    cells = [cell for record in alike[:20] for cell in record.filled]
    return agreeing, len(alike), 100 * sum(map(looks_like_value, cells)) // max(1, len(cells))


def _is_padded(records: list[Record], delimiter: str) -> bool:
    """Tell a file with a space after every delimiter from one with spaces in some values."""
    cramped = re.compile(rf'{re.escape(delimiter)}(?![ "])')
    rows = [record for record in records if len(record.fields) > 1]
    unquoted = [re.sub(r'"[^"]*"', '""', record.text) for record in rows]
    is_spaced = len(rows) > 1 and f"{delimiter} " in unquoted[0]
    return is_spaced and not any(map(cramped.search, unquoted))


def _is_single_quoted(as_double: list[Record], as_single: list[Record]) -> bool:
    if not as_double or not as_single or any(record.fault for record in as_single):
        return False
    first = as_double[0].filled
    is_all_quoted = all(len(cell) > 1 and cell[0] == cell[-1] == "'" for cell in first)
    has_double = any(record.text.startswith('"') for record in as_double)
    was_ragged = len({len(record.fields) for record in as_double}) > 1
    is_even = len({len(record.fields) for record in as_single}) == 1
    is_whole_lines = all(record.lines == 1 for record in as_single)
    # With no apostrophe round a field, all that would change is that `"` is no longer a quote.
    has_single = any(cell[0] == "'" for record in as_double for cell in record.filled)
    is_mended = was_ragged and is_even and is_whole_lines and has_single
    return not has_double and (is_all_quoted or is_mended)
