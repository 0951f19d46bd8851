"""Reads a table record by record: a fixed-width file, or one whose records are not all rows."""

from collections.abc import Iterator
from itertools import islice

from kenpin.load.batches import Batches, Tally
from kenpin.load.csv_tokens import Dialect
from kenpin.load.layout import find_layout
from kenpin.load.record_types import RecordTypes, Split
from kenpin.load.records import Record
from kenpin.load.rows import RowSorter
from kenpin.load.spec import LoadSpec
from kenpin.load.tables import only_table

_BATCH_ROWS = 20_000
_SAMPLE_ROWS = 300
_FOOTER_ROWS = 200


def read_records(
    records: Iterator[Record],
    spec: LoadSpec,
    tally: Tally,
    dialect: Dialect | None = None,
    split: Split = lambda record, widths: record,
) -> Batches:
    """Read the records below `skip_lines`."""
    if isinstance(spec.table, int):
        records = only_table(records, spec.table, tally)
    if not spec.has_record_types:
        return _sorted((split(record, None) for record in records), spec, tally, dialect)
    types = RecordTypes(spec, tally, split)
    # The types say what each line is, so none is taken for a title or a footer.
    told = {"skip_lines": 0, "header": spec.header or 0, "skip_footer_lines": 0, "table": "all"}
    spec = spec.model_copy(update=told) if spec.detail_record else spec
    return types.checked(_sorted(types.details(records), spec, tally, dialect))


def _sorted(
    records: Iterator[Record], spec: LoadSpec, tally: Tally, dialect: Dialect | None
) -> Batches:
    footer_lines = spec.skip_footer_lines or 0
    held = _FOOTER_ROWS + footer_lines
    waiting = list(islice(records, _SAMPLE_ROWS + held))
    sample = waiting[: min(_SAMPLE_ROWS, footer_start(waiting, footer_lines))]
    sorter = RowSorter(find_layout(sample, spec, tally.account.label), spec, tally, dialect)
    for record in records:
        waiting.append(record)
        if len(waiting) >= _BATCH_ROWS + held:
            yield sorter.sort(waiting[:_BATCH_ROWS])
            del waiting[:_BATCH_ROWS]
    end = footer_start(waiting, footer_lines)
    yield sorter.sort(waiting[:end], is_last=True, footer=waiting[end:])


def footer_start(records: list[Record], footer_lines: int) -> int:
    end = len(records)
    while footer_lines and end and not records[end - 1].filled:
        end -= 1
    return max(0, end - footer_lines)
