"""Writes CSV that Excel opens: no character is replaced, and no text runs as a formula."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc

from kenpin.errors import DataError
from kenpin.language import tr
from kenpin.load.export.values import as_text
from kenpin.load.values.family import bytes_of, matching
from kenpin.samples import quotation, shown

_FORMULA = r"(?s)\s*[-+=@＝＋－＠].*"
# These start like a formula, but Excel shows them or reads them as a number.
_NO_FORMULA = r"\s*(?:[-+=@＝＋－＠]|-+|[-+][\d,]*\.?\d+%?)"


class CsvWriter:
    def __init__(self, stream: IO[bytes], encoding: str, delimiter: str, file: str) -> None:
        self._stream, self._delimiter, self._file = stream, delimiter, file
        # UTF-8 with no mark is for programs; Excel would garble it.
        self._guards_formulas = encoding != "utf-8"
        self._encoding = encoding.removesuffix("-sig")
        self._guarded: Counter[str] = Counter()
        self._rows_written = 0
        stream.write("".encode(encoding))

    def write(self, names: Sequence[str], tables: Iterable[pa.Table], header: bool) -> list[str]:
        """Write the rows, and return notes on the values that had to change."""
        if header:
            self._write_rows(pa.table([[name] for name in names], names=names))
        for table in tables:
            self._write_rows(table)
        return [
            tr(
                "column {name}: an apostrophe was put before each text that Excel would run as a "
                "formula ({count:,} in all). An .xlsx export keeps such text unchanged.",
                name=name,
                count=count,
            )
            for name, count in self._guarded.items()
            if count
        ]

    def _write_rows(self, table: pa.Table) -> None:
        columns = [column.combine_chunks() for column in table.columns]
        fields = map(self._fields, table.column_names, columns)
        rows = pc.binary_join_element_wise(*fields, self._delimiter)
        text = bytes_of(pc.binary_join_element_wise(rows, "", "\r\n")).tobytes().decode()
        if not self._survives(text):
            raise self._unencodable(table)
        self._stream.write(text.encode(self._encoding))
        self._rows_written += table.num_rows

    def _fields(self, name: str, values: pa.Array) -> pa.Array:
        text = as_text(values)
        if values.type == pa.string():
            if self._guards_formulas:
                is_formula = pc.and_not(matching(text, _FORMULA), matching(text, _NO_FORMULA))
                self._guarded[name] += is_formula.true_count
                text = pc.if_else(is_formula, pc.binary_join_element_wise("'", text, ""), text)
            text = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
        return text.fill_null("")

    def _survives(self, text: str) -> bool:
        """Shift JIS takes a few characters, such as 〜, and gives back others."""
        return text.encode(self._encoding, "replace").decode(self._encoding, "replace") == text

    def _unencodable(self, table: pa.Table) -> DataError:
        texts = [each for each in table.schema if each.type == pa.string()]
        row, name, value = min(
            (row, each.name, value)
            for each in texts
            for row, value in enumerate(table[each.name].to_pylist())
            if value and not self._survives(value)
        )
        character = next(each for each in value if not self._survives(each))
        twin = character.encode(self._encoding, "ignore").decode(self._encoding)
        return DataError(
            tr(
                "{value} holds {character}, which {encoding} does not have.",
                value=quotation(value),
                character=shown(f"{character} (U+{ord(character):04X})"),
                encoding=self._encoding,
            ),
            file=self._file,
            line=self._rows_written + row + 1,
            column=name,
            value=value,
            fix=tr(
                "Replace it with {character}, or export as utf-8-sig.",
                character=shown(f"{twin} (U+{ord(twin):04X})"),
            )
            if len(twin) == 1
            else tr("Replace it, or export as utf-8-sig or .xlsx, which hold every character."),
        )
