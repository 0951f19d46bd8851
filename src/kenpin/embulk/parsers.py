"""The `parser` section, as load settings."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, ConfigDict, Field, ValidationInfo, model_validator

from kenpin.embulk.java_formats import TimeFormat
from kenpin.embulk.settings import BY_TYPE, Settings, one_of_two_error
from kenpin.embulk.text import TimeStyle
from kenpin.embulk.zones import Zone
from kenpin.errors import KenpinError, suggest
from kenpin.language import tr
from kenpin.load.decoding import codec_name
from kenpin.load.settings.layout import DEFAULT_MAX_FIELD_SIZE
from kenpin.load.spec import LoadSpec
from kenpin.load.types import ColumnType

DEFAULT_TIMESTAMP_FORMAT = "%Y-%m-%d %H:%M:%S.%N %z"
STRAY_QUOTES = "ACCEPT_STRAY_QUOTES_ASSUMING_NO_DELIMITERS_IN_FIELDS"

LineEnd = Literal["CRLF", "LF", "CR"]

# Each key, and the load setting that it decides.
LOAD_SETTINGS = {
    "charset": "encoding",
    "stop_on_invalid_record": "allow_rejects",
    "allow_extra_columns": "allow_extra_fields",
    "allow_optional_columns": "allow_missing_fields",
    "line_delimiter_recognized": "line_end",
    "null_string": "null_markers",
    "skip_header_lines": "skip_lines",
    "header_line": "skip_lines",
    "trim_if_not_quoted": "trim",
    "comment_line_marker": "comment",
    "quotes_in_quoted_fields": "stray_quotes",
    "max_quoted_size_limit": "max_field_size",
    "flatten_json_array": "flatten_arrays",
    "invalid_string_escapes": "invalid_escapes",
    **{key: key for key in ("delimiter", "quote", "escape", "root", "decimal_mark")},
    **{key: key for key in ("skip_footer_lines", "skip_empty_rows")},
}

# Java's names that Python does not know.
_CHARSETS = {
    "x-sjis_0213": "shift_jisx0213",
    "x-euc-jp": "euc_jp",
    "x-windows-949": "cp949",
    "x-windows-950": "cp950",
    "x-windows-874": "cp874",
    "x-mswin-936": "gbk",
    "x-utf-16le-bom": "utf-16",
}


def names_an_instant(time_format: str) -> bool:
    """
    >>> names_an_instant("%F %T %:z"), names_an_instant("%s"), names_an_instant("%F")
    (True, True, False)
    """
    return re.search(r"%:*[zZsQ+]", time_format) is not None


def python_charset(name: str) -> str:
    """
    >>> python_charset("Windows-31J")
    'cp932'
    """
    try:
        return codec_name(_CHARSETS.get(name.lower(), name))
    except KenpinError:
        raise ValueError(
            tr("`{name}` is not a charset. Try UTF-8, MS932 or EUC-JP.", name=name)
        ) from None


Charset = Annotated[str, AfterValidator(python_charset)]
TypeName = Annotated[str, AfterValidator(lambda name: str(ColumnType.parse(name)))]


class Column(Settings):
    name: str = Field(min_length=1)
    type: TypeName
    format: TimeFormat | None = None
    timezone: Zone | None = None
    date: str | None = None
    null_markers: list[str] = Field(default=[])

    @model_validator(mode="after")
    def _note_unused_keys(self, info: ValidationInfo) -> Self:
        unused = self.model_fields_set & {"format", "timezone", "date"}
        if self.type not in ("timestamp", "datetime", "date", "time") and info.context is not None:
            info.context.extend(f"{self.name}.{key}" for key in sorted(unused))
        return self


class JsonColumn(Column):
    element_at: str | None = None


class _EmbulkParser(Settings):
    charset: Charset = "UTF-8"
    # Embulk rewrites the line breaks inside quotes to this. kenpin keeps them as they are.
    newline: LineEnd = "CRLF"
    default_timezone: Zone = "UTC"
    default_timestamp_format: TimeFormat = DEFAULT_TIMESTAMP_FORMAT
    default_date: str = "1970-01-01"
    stop_on_invalid_record: bool = True
    allow_extra_columns: bool = False
    allow_optional_columns: bool = False

    def declared(self) -> list[Column]:
        raise NotImplementedError

    def load_settings(self) -> dict[str, Any]:
        columns = map(self._column_settings, self.declared())
        return {
            "like_embulk": True,
            "encoding": self.charset,
            "allow_rejects": not self.stop_on_invalid_record,
            "allow_extra_fields": self.allow_extra_columns,
            "allow_missing_fields": self.allow_optional_columns,
            "match_columns": "position" if self.declared() else "name",
            "columns": dict(zip(self._distinct_names(), columns, strict=True)),
        }

    def seed_settings(self) -> dict[str, Any]:
        """Return only the settings that the user wrote; `guess` infers the rest."""
        settings = self.load_settings()
        given = {LOAD_SETTINGS[key] for key in self.model_fields_set if key in LOAD_SETTINGS}
        return {name: settings[name] for name in given} | {"format": settings["format"]}

    def repeated_names(self) -> dict[str, str]:
        """Map the stand-in of each repeated column name back to that name."""
        pairs = zip(self._distinct_names(), self.declared(), strict=True)
        return {name: column.name for name, column in pairs if name != column.name}

    def time_styles(self) -> dict[str, TimeStyle]:
        return {
            column.name: TimeStyle(settings["format"], settings.get("timezone", "UTC"))
            for column in self.declared()
            if "format" in (settings := self._column_settings(column))
        }

    def read_as_utc(self) -> list[str]:
        """Name the columns whose times say no zone, and have been given none but the default."""
        return [
            column.name
            for column in self.declared()
            if column.type == "timestamp"
            and (column.timezone, self.default_timezone) == (None, "UTC")
            and not names_an_instant(column.format or self.default_timestamp_format)
        ]

    def _distinct_names(self) -> Iterator[str]:
        seen: Counter[str] = Counter()
        for column in self.declared():
            seen[column.name] += 1
            times = seen[column.name]
            yield column.name if times == 1 else f"{column.name} (repeat {times})"

    def _column_settings(self, column: Column) -> dict[str, Any]:
        settings = column.model_dump(exclude={"name", "date"}, exclude_defaults=True)
        if column.type == "timestamp":
            settings.setdefault("format", self.default_timestamp_format)
            settings.setdefault("timezone", self.default_timezone)
        if "format" in settings:
            settings["default_date"] = column.date or self.default_date
        return settings


class CsvParser(_EmbulkParser):
    type: Literal["csv"]
    columns: list[Column] | None = Field(default=None, min_length=1)
    line_delimiter_recognized: LineEnd | None = None
    delimiter: str = Field(default=",", min_length=1)
    quote: str | None = Field(default='"', max_length=1)
    escape: str | None = Field(default="\\", max_length=1)
    null_string: str | None = None
    skip_header_lines: int = Field(default=0, ge=0)
    header_line: bool = False
    trim_if_not_quoted: bool = False
    comment_line_marker: str | None = Field(default=None, min_length=1)
    quotes_in_quoted_fields: Literal[
        "ACCEPT_ONLY_RFC4180_ESCAPED", "ACCEPT_STRAY_QUOTES_ASSUMING_NO_DELIMITERS_IN_FIELDS"
    ] = "ACCEPT_ONLY_RFC4180_ESCAPED"
    max_quoted_size_limit: int = Field(default=DEFAULT_MAX_FIELD_SIZE, gt=0)
    # kenpin's own
    skip_footer_lines: Literal["auto"] | int = 0
    decimal_mark: Literal[".", ","] = "."
    blank_is_null: bool = False
    skip_empty_rows: bool = False

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.header_line and self.skip_header_lines:
            raise one_of_two_error("header_line", "skip_header_lines")
        if self.quotes_in_quoted_fields == STRAY_QUOTES and self.trim_if_not_quoted:
            raise ValueError(
                tr(
                    "`trim_if_not_quoted` cannot be used with {stray_quotes}.",
                    stray_quotes=STRAY_QUOTES,
                )
            )
        return self

    def declared(self) -> list[Column]:
        return self.columns or []

    def load_settings(self) -> dict[str, Any]:
        quote = "" if self.quote is None else self.quote or '"'
        return super().load_settings() | {
            "format": "csv",
            "line_end": self.line_delimiter_recognized,
            "delimiter": self.delimiter,
            "quote": quote,
            "escape": "" if self.escape in (None, quote) or not quote else self.escape,
            "null_markers": [self.null_string] if self.null_string is not None else [],
            "blank_is_null": self.blank_is_null or not self.null_string,
            "skip_lines": self.skip_header_lines or int(self.header_line),
            "header": 0,
            "skip_footer_lines": None
            if self.skip_footer_lines == "auto"
            else self.skip_footer_lines,
            "trim": self.trim_if_not_quoted,
            "comment": self.comment_line_marker,
            "stray_quotes": self.quotes_in_quoted_fields == STRAY_QUOTES,
            "max_field_size": self.max_quoted_size_limit,
            "decimal_mark": self.decimal_mark,
            "skip_empty_rows": self.skip_empty_rows,
        }


class JsonParser(_EmbulkParser):
    type: Literal["json"]
    columns: list[JsonColumn] | None = Field(default=None, min_length=1)
    root: str | None = None
    flatten_json_array: bool = False
    invalid_string_escapes: Literal["PASSTHROUGH", "SKIP", "UNESCAPE"] = "PASSTHROUGH"

    def declared(self) -> list[Column]:
        return list(self.columns or [])

    def load_settings(self) -> dict[str, Any]:
        escapes = self.invalid_string_escapes
        whole = {} if self.columns else {"record_column": "record"}
        return super().load_settings() | {
            "format": "json",
            "root": self.root,
            "flatten_arrays": self.flatten_json_array,
            "invalid_escapes": "fail" if escapes == "PASSTHROUGH" else escapes.lower(),
            **whole,
        }


class AutoParser(Settings):
    """kenpin's own reader: it takes a declared source's settings and infers what they omit."""

    model_config = ConfigDict(extra="allow")

    type: Literal["auto"]

    @model_validator(mode="after")
    def _check(self) -> Self:
        elsewhere = {"path", "mode", "key", "incremental", "allow_empty"}
        known = [name for name in LoadSpec.model_fields if name not in elsewhere]
        for key in self.load_settings():
            if key not in known:
                raise ValueError(
                    tr(
                        "`{key}` is not a known key. {suggestion}",
                        key=key,
                        suggestion=suggest(key, known),
                    )
                )
        return self

    def load_settings(self) -> dict[str, Any]:
        return dict(self.model_extra or {})

    def seed_settings(self) -> dict[str, Any]:
        return self.load_settings()

    def repeated_names(self) -> dict[str, str]:
        return {}

    def time_styles(self) -> dict[str, TimeStyle]:
        return {}

    def read_as_utc(self) -> list[str]:
        return []


Parser = Annotated[CsvParser | JsonParser | AutoParser, BY_TYPE]
