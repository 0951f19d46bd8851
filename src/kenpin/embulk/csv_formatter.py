"""The csv formatter of the file output."""

from collections.abc import Iterator
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from kenpin.embulk.filters import require_columns
from kenpin.embulk.java_formats import TimeFormat
from kenpin.embulk.parsers import Charset, LineEnd
from kenpin.embulk.settings import Character, Settings
from kenpin.embulk.text import join_rows, output_style, to_text
from kenpin.embulk.zones import Zone
from kenpin.errors import DataError
from kenpin.language import tr
from kenpin.load.csv_tokens import LINE_ENDS
from kenpin.load.values.notation import any_of


class ColumnFormat(Settings):
    format: TimeFormat | None = None
    timezone: Zone | None = None


class CsvFormatter(Settings):
    type: Literal["csv"]
    header_line: bool = True
    delimiter: Character = ","
    quote: Character = '"'
    quote_policy: Literal["MINIMAL", "ALL", "NONE"] = "MINIMAL"
    escape: Character | None = None
    null_string: str = ""
    newline: LineEnd = "CRLF"
    # Embulk's default is LF, which changes a value that holds CRLF.
    newline_in_field: LineEnd | None = None
    charset: Charset = "UTF-8"
    default_timezone: Zone | None = None
    default_timestamp_format: TimeFormat | None = None
    column_options: dict[str, ColumnFormat] = Field(default={})

    def header(self, names: list[str]) -> str:
        require_columns(self.column_options, names, "formatter.column_options")
        fields = self._fields(pa.array(names, pa.string())).to_pylist()
        return self.delimiter.join(fields) + LINE_ENDS[self.newline] if self.header_line else ""

    def lines(self, rows: pa.RecordBatch) -> str:
        fields = []
        for name, text in self._texts(rows):
            if self.quote_policy == "NONE" and pc.any(pc.equal(text, self.null_string)).as_py():
                raise DataError(
                    tr(
                        'the text "{null_string}" would be written just as NULL is.',
                        null_string=self.null_string,
                    ),
                    column=name,
                    fix=tr("Set the formatter's `null_string`, or `quote_policy: MINIMAL`."),
                )
            fields.append(self._fields(text).fill_null(self.null_string))
        return join_rows(fields, self.delimiter, LINE_ENDS[self.newline])

    def _texts(self, rows: pa.RecordBatch) -> Iterator[tuple[str, pa.Array]]:
        for field, column in zip(rows.schema, rows.columns, strict=True):
            options = self.column_options.get(field.name, ColumnFormat())
            is_instant = getattr(column.type, "tz", None) is not None
            time_format = options.format or (self.default_timestamp_format if is_instant else None)
            zone = options.timezone or self.default_timezone
            yield field.name, to_text(column, output_style(field, time_format, zone))

    def _fields(self, text: pa.Array) -> pa.Array:
        if self.newline_in_field:
            text = pc.replace_substring_regex(text, "\r\n|\r|\n", LINE_ENDS[self.newline_in_field])
        if self.quote_policy == "NONE":
            escape = self.escape or "\\"
            return _escaped(text, escape, "\r\n|" + any_of(f"{escape}{self.delimiter}\r\n"))
        escape = self.escape or self.quote
        inner = _escaped(text, escape, any_of(escape + self.quote))
        quoted = pc.binary_join_element_wise(self.quote, inner, self.quote, "")
        if self.quote_policy == "ALL":
            return quoted
        special = pc.match_substring_regex(text, any_of(f"{self.quote}{self.delimiter}\r\n"))
        return pc.if_else(pc.or_(special, pc.equal(text, self.null_string)), quoted, text)


def _escaped(text: pa.Array, escape: str, pattern: str) -> pa.Array:
    return pc.replace_substring_regex(text, pattern, escape.replace("\\", r"\\") + r"\0")
