"""How a file holds its table: its format, encoding, header and delimiters."""

from typing import Literal, Self

from pydantic import (
    Field,
    field_validator,
    model_validator,
)

from kenpin.load.settings.base import Settings

DEFAULT_MAX_FIELD_SIZE = 16 * 1024 * 1024

Format = Literal["csv", "json", "excel", "parquet"]


class LayoutSettings(Settings):
    format: Format | None = None
    encoding: str | None = None
    # Keep the meaning of Embulk's parsers, which infer nothing and check no totals.
    like_embulk: bool = False

    # Layout of delimited text and sheets
    # Lines above the header, or above the first row where there is no header.
    skip_lines: int | None = Field(default=None, ge=0)
    # How many rows name the columns; false and true are 0 and 1.
    header: int | None = Field(default=None, ge=0)
    skip_footer_lines: int | None = Field(default=None, ge=0)
    # Off, a row of bare delimiters is a row of NULLs, as under Embulk.
    skip_empty_rows: bool = True
    allow_missing_fields: bool = False
    allow_extra_fields: bool = False

    # Delimited text
    delimiter: str | None = Field(default=None, min_length=1)
    # "" turns quoting off.
    quote: str | None = Field(default=None, max_length=1)
    # Acts inside quotes, before a quote or itself; "" is none. A doubled quote always works.
    escape: str | None = Field(default=None, max_length=1)
    comment: str | None = Field(default=None, min_length=1)
    # Strip spaces round fields that are not quoted.
    trim: bool = False
    # Inside quotes, a quote closes the field only before a delimiter or line end.
    stray_quotes: bool = False
    # The only line end to recognise; by default all three end a line.
    line_end: Literal["CRLF", "LF", "CR"] | None = None
    max_field_size: int = Field(default=DEFAULT_MAX_FIELD_SIZE, gt=0)

    @field_validator("delimiter")
    @classmethod
    def _read_spelled_out_tab(cls, delimiter: str | None) -> str | None:
        return "\t" if delimiter in (r"\t", "tab") else delimiter

    @model_validator(mode="after")
    def _check_delimiter(self) -> Self:
        if self.delimiter and {"\r", "\n", self.quote or '"'} & set(self.delimiter):
            raise ValueError("`delimiter` cannot hold a line end or the quote.")
        return self
