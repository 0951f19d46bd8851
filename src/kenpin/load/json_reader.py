"""Reads JSON and JSON Lines as text columns. A number keeps its digits, never passing a float."""

from collections.abc import Iterable
from typing import Any

import pyarrow as pa

from kenpin.errors import DataError
from kenpin.language import tr
from kenpin.load.batches import BadRow, Batches, Origin, RawBatch, RowSource, Tally
from kenpin.load.decoding import decode, in_blocks
from kenpin.load.json_blocks import MAX_CELLS
from kenpin.load.json_scanner import Scanner, json_columns
from kenpin.load.json_values import (
    MISSING,
    Number,
    follow_pointer,
    mend_escapes,
    pointer_steps,
    to_text,
)
from kenpin.load.spec import MAX_COLUMNS, LoadSpec
from kenpin.load.unpacking import Content
from kenpin.samples import quotation

_BATCH_CHARACTERS = 4 << 20
_ORIGINS: dict[type, Origin] = {
    str: "string",
    Number: "number",
    bool: "boolean",
    dict: "json",
    list: "json",
}


def read_json(content: Content, spec: LoadSpec, tally: Tally) -> Batches:
    texts = decode(content.chunks(), spec.encoding, tally)
    if spec.invalid_escapes != "fail":
        texts = mend_escapes(texts, keep_character=spec.invalid_escapes == "unescape")
    table = _Table(spec, tally)
    blocks = in_blocks(texts, _BATCH_CHARACTERS, "".join)
    for item in Scanner(blocks, spec, tally.account.path, table.takes_keys_as_they_are).records():
        if isinstance(item, RawBatch):
            if table.characters:
                yield table.take()
            table.count_batch(item)
            yield item
        else:
            table.add(*item)
            if table.is_full:
                yield table.take()
    table.finish()
    yield table.take()


class _Table:
    """Gathers records into columns."""

    def __init__(self, spec: LoadSpec, tally: Tally) -> None:
        self.spec, self.tally, self.file = spec, tally, tally.account.path
        self.pointers = {n: c.element_at for n, c in spec.columns.items() if c.element_at}
        self.json_columns = json_columns(spec)
        self.is_closed = spec.match_columns == "position"
        self.listed_keys = {
            *spec.columns,
            *(pointer_steps(each)[0] for each in self.pointers.values()),
        }
        self.names_found: set[str] = set()
        self.unlisted_keys: dict[str, None] = {}
        self.records = 0
        self._first_row: dict[str, str | None] = {}
        self._start_batch()

    def _start_batch(self) -> None:
        self.cells: dict[str, list[str | None]] = {
            n: [] for n in self.spec.columns if self.is_closed
        }
        self.origins: dict[str, set[Origin]] = {name: set() for name in self.cells}
        self.sources: list[RowSource] = []
        self.bad_rows: list[BadRow] = []
        self.characters = 0

    @property
    def takes_keys_as_they_are(self) -> bool:
        return not (self.spec.root or self.pointers or self.spec.record_column or self.is_closed)

    @property
    def is_full(self) -> bool:
        return (
            self.characters > _BATCH_CHARACTERS or len(self.cells) * len(self.sources) > MAX_CELLS
        )

    def add(self, record: Any, source: RowSource) -> None:
        self.characters += len(source.text)
        self.records += 1
        try:
            row = self._row(record)
            if "\\u" in source.text:
                "".join(f"{name}{text}" for name, text, _ in row).encode()
        except DataError as error:
            error.file, error.line = self.file, error.line or source.line
            self.bad_rows.append(BadRow(error, source.text))
            return
        except UnicodeEncodeError:
            problem = tr("a string holds half of a surrogate pair, which is no character.")
            self.add(DataError(problem, fix=tr("Correct the \\u escape.")), source)
            return
        if self.records == 1:
            self._first_row = {name: text for name, text, _ in row}
        rows = len(self.sources)
        for name, text, origin in row:
            cells = self.cells.get(name)
            if cells is None:
                cells, self.origins[name] = self.cells.setdefault(name, []), set()
            if origin:
                cells += [None] * (rows - len(cells))
                cells.append(text)
                self.origins[name].add(origin)
        self.sources.append(source)
        self.note_names((name for name, _, _ in row), source.line)

    def count_batch(self, batch: RawBatch) -> None:
        """Take note of records that were parsed elsewhere."""
        if not self.records:
            self._first_row = batch.table.slice(0, 1).to_pylist()[0]
        self.records += batch.table.num_rows
        self.note_names(batch.table.column_names, line=None)

    def note_names(self, names: Iterable[str], line: int | None) -> None:
        self.names_found.update(names)
        if len(self.names_found) > MAX_COLUMNS:
            raise DataError(
                tr(
                    "the records have over {max_columns:,} different keys, which is the limit.",
                    max_columns=MAX_COLUMNS,
                ),
                file=self.file,
                line=line,
                fix=tr("Set `record_column` to load each record as one json value."),
            )

    def _row(self, record: Any) -> list[tuple[str, str | None, Origin | None]]:
        if isinstance(record, DataError):
            raise record
        if self.spec.record_column:
            record = {self.spec.record_column: record}
        elif not isinstance(record, dict):
            raise DataError(
                tr(
                    "the record {record} is not an object, so it has no columns.",
                    record=quotation(to_text(record)),
                ),
                fix=tr(
                    "Set `root` to the records, or `record_column` to load each as one json value."
                ),
            )
        values = record
        if self.is_closed:
            self._refuse_unlisted(record)
            values = {
                name: record[name]
                for name in self.spec.columns
                if name in record and name not in self.pointers
            }
        if self.pointers:
            pointed = {
                name: follow_pointer(record, pointer) for name, pointer in self.pointers.items()
            }
            values = values | {
                name: value for name, value in pointed.items() if value is not MISSING
            }
        return [self._cell(name, value) for name, value in values.items()]

    def _cell(self, name: str, value: Any) -> tuple[str, str | None, Origin | None]:
        if value is None:
            return name, None, None
        if name in self.json_columns:
            return name, to_text(value), "json"
        return name, value if isinstance(value, str) else to_text(value), _ORIGINS[type(value)]

    def _refuse_unlisted(self, record: dict[str, Any]) -> None:
        unlisted = [key for key in record if key not in self.listed_keys]
        if unlisted and not self.spec.allow_extra_fields:
            raise DataError(
                tr(
                    "the key {key} is not among the columns, so it would be lost.",
                    key=quotation(unlisted[0]),
                ),
                fix=tr("Add it to `columns`, or set `allow_extra_fields: true` to drop such keys."),
            )
        self.unlisted_keys.update(dict.fromkeys(unlisted[: MAX_COLUMNS - len(self.unlisted_keys)]))

    def take(self) -> RawBatch:
        sources = self.sources
        # Records with no keys are rows too, so the row count cannot come from the columns.
        table = pa.table([pa.nulls(len(sources))], names=[""]).select([])
        for name, cells in self.cells.items():
            padded = cells + [None] * (len(sources) - len(cells))
            table = table.append_column(name, pa.array(padded, pa.string()))
        batch = RawBatch(table, lambda: sources, self.bad_rows, origins=self.origins)
        self._start_batch()
        return batch

    def finish(self) -> None:
        absent = [name for name in self.spec.columns if name not in self.names_found]
        if self.is_closed and self.names_found and absent and not self.spec.allow_missing_fields:
            raise DataError(
                tr("no record has `{key}`.", key=self.pointers.get(absent[0], absent[0])),
                file=self.file,
                column=absent[0],
                fix=tr("Check its spelling in `columns`, or set `allow_missing_fields: true`."),
            )
        if self.unlisted_keys:
            self.tally.notes.append(
                tr(
                    "keys dropped: {keys}.",
                    keys=", ".join(list(self.unlisted_keys)[:20]),
                )
            )
        lists = [name for name, value in self._first_row.items() if (value or "").startswith("[{")]
        if self.records == 1 and lists and not self.spec.root:
            self.tally.notes.append(
                tr(
                    "the file is one record. To load the items of `{key}` as rows, set `root: "
                    "/{key}`.",
                    key=lists[0],
                )
            )
