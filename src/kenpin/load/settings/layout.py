"""How a file holds its table: its format, encoding, header and delimiters."""

from typing import Literal, Self

from pydantic import (
    Field,
    PositiveInt,
    field_validator,
    model_validator,
)

from kenpin.language import tr
from kenpin.load.settings.checks import CheckSettings

DEFAULT_MAX_FIELD_SIZE = 16 * 1024 * 1024

Format = Literal["csv", "fixed", "json", "excel", "parquet"]


class LayoutSettings(CheckSettings):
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
    # Which of a file's several tables to read; `all` reads them as one.
    table: PositiveInt | Literal["all"] | None = None
    # Off, a row of bare delimiters is a row of NULLs, as under Embulk.
    skip_empty_rows: bool = True
    allow_missing_fields: bool = False
    allow_extra_fields: bool = False

    # Fixed-width records: each field's bytes.
    widths: list[PositiveInt] | None = Field(default=None, min_length=1)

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

    @property
    def checks_totals(self) -> bool:
        return self.totals != "keep" and not self.like_embulk

    @property
    def expects_one_table(self) -> bool:
        return self.table is None and not self.like_embulk

    @field_validator("delimiter")
    @classmethod
    def _read_spelled_out_tab(cls, delimiter: str | None) -> str | None:
        return "\t" if delimiter in (r"\t", "tab") else delimiter

    @model_validator(mode="after")
    def _check_delimiter(self) -> Self:
        if self.delimiter and {"\r", "\n", self.quote or '"'} & set(self.delimiter):
            raise ValueError(tr("`delimiter` cannot hold a line end or the quote."))
        return self

    @model_validator(mode="after")
    def _check_layout(self) -> Self:
        if (self.format == "fixed") != bool(self.widths):
            raise ValueError(tr("`format: fixed` and `widths` need each other."))
        if self.footer_text and not self.skip_footer_lines:
            raise ValueError(tr("`footer_text` needs `skip_footer_lines`."))
        if self.has_record_types and self.skip_footer_lines:
            raise ValueError(tr("`skip_footer_lines` cannot be used with types of records."))
        return self
