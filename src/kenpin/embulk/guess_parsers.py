"""Spells what the reader inferred as a config's `parser` section."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from kenpin.embulk.document import OneLine
from kenpin.embulk.guess_rows import texts_in
from kenpin.embulk.parsers import STRAY_QUOTES, names_an_instant
from kenpin.load.decoding import codec_name
from kenpin.load.spec import LoadSpec, column_key, parse_spec
from kenpin.results.load import LoadedColumn, LoadResult

_JAVA_CHARSETS = {
    "cp932": "MS932",
    "cp949": "x-windows-949",
    "cp950": "x-windows-950",
    "cp1252": "windows-1252",
    "euc_jp": "EUC-JP",
    "iso2022_jp": "ISO-2022-JP",
    "utf-16-le": "UTF-16LE",
    "utf-16-be": "UTF-16BE",
}
# These describe a file's kind. Sheets, titles, headers and footers are found in each file.
_STEADY = ("format", "encoding", "delimiter", "quote", "escape", "trim", "decimal_mark")
# Settings that leave no mark on these rows but must reach the config, and Embulk's keys for them.
_CARRIED = {
    "comment": "comment_line_marker",
    "line_end": "line_delimiter_recognized",
    "max_field_size": "max_quoted_size_limit",
    "root": "root",
}


@dataclass
class Findings:
    # What the files were read with.
    settings: dict[str, Any]
    result: LoadResult
    parquet: Path
    # Whether a field was blank, which `null_string` alone would read as empty text.
    has_blanks: bool
    # Columns to write with another type than the reader's.
    retyped: dict[str, dict[str, str]] = field(default_factory=dict)

    def shared(self, setting: str) -> Any:
        """Return a setting as it was given, or as it was inferred alike for every file."""
        values = {file.inferred.get(setting) for file in self.result.files}
        if setting == "encoding" and len(values) > 1:
            # A file of plain ASCII is taken for UTF-8.
            values.discard("utf-8")
        return self.settings.get(setting, values.pop() if len(values) == 1 else None)

    def declared(self, name: str) -> dict[str, Any]:
        columns = {column_key(key): each for key, each in self.settings.get("columns", {}).items()}
        column = columns.get(column_key(name), {})
        return dict(column) if isinstance(column, dict) else {"type": column}

    def has_set_aside(self, kind: str) -> bool:
        return any(file.lines_set_aside.get(kind) for file in self.result.files)


def embulk_parser(findings: Findings) -> dict[str, Any] | None:
    """Return the csv or json parser that should read the files as they were read."""
    kind, encoding = findings.shared("format"), findings.shared("encoding")
    if kind not in ("csv", "json") or not encoding:
        return None
    codec, spec = codec_name(encoding), parse_spec({"path": "", **findings.settings}, "guess")
    parser = {
        "charset": _JAVA_CHARSETS.get(codec, codec.upper()),
        "newline": findings.result.files[0].newline or "LF",
        "type": kind,
        **(
            _csv_layout(findings, spec)
            if kind == "csv"
            else {"flatten_json_array": spec.flatten_arrays}
        ),
        **{
            key: getattr(spec, name)
            for name, key in _CARRIED.items()
            if name in spec.model_fields_set
        },
        **({"stop_on_invalid_record": False} if spec.allow_rejects else {}),
    }
    columns = [_column(each, findings) for each in findings.result.columns]
    if kind == "csv":
        parser |= _null_string(columns, findings)
    else:
        parser["allow_optional_columns"] = True
    has_zoneless = any(
        each["type"] == "timestamp" and not names_an_instant(each.get("format", "%z"))
        for each in columns
    )
    if spec.timezone or has_zoneless:
        parser["default_timezone"] = spec.timezone or "UTC"
    return parser | {"columns": columns}


def auto_parser(findings: Findings, *, with_types: bool) -> dict[str, Any]:
    """Return kenpin's own parser, for what Embulk's cannot express."""
    if not with_types:
        return {"type": "auto", **findings.settings}
    steady = {name: value for name in _STEADY if (value := findings.shared(name)) is not None}
    columns = {}
    for column in findings.result.columns:
        found = {} if column.origin == "file" else {"type": column.type, "format": column.format}
        if settings := _present(found) | findings.declared(column.name):
            columns[column.name] = OneLine(settings)
    given = {name: value for name, value in findings.settings.items() if name != "columns"}
    return {"type": "auto", **steady, **given, **({"columns": columns} if columns else {})}


def _csv_layout(findings: Findings, spec: LoadSpec) -> dict[str, Any]:
    quote = findings.shared("quote")
    quote = '"' if quote is None else quote or None
    above = [run for run in findings.result.files[0].set_aside if run.kind in ("header", "skipped")]
    extensions = {
        "quotes_in_quoted_fields": STRAY_QUOTES if spec.stray_quotes else None,
        # A count would drop rows from a later file with a shorter footer.
        "skip_footer_lines": spec.skip_footer_lines
        or ("auto" if findings.has_set_aside("footer") else None),
        "decimal_mark": "," if findings.shared("decimal_mark") == "," else None,
        "skip_empty_rows": True if findings.has_set_aside("blank") else None,
    }
    return {
        "delimiter": findings.shared("delimiter") or ",",
        "quote": quote,
        "escape": findings.shared("escape") or quote,
        "trim_if_not_quoted": bool(findings.shared("trim")),
        "skip_header_lines": max((run.first_line + run.lines - 1 for run in above), default=0),
        "allow_extra_columns": spec.allow_extra_fields,
        "allow_optional_columns": spec.allow_missing_fields,
        **_present(extensions),
    }


def _column(column: LoadedColumn, findings: Findings) -> dict[str, Any]:
    declared = findings.declared(column.name)
    declared["date"] = declared.pop("default_date", None)
    markers = [
        *_as_list(findings.settings.get("null_markers", [])),
        *_as_list(declared.get("null_markers", [])),
    ]
    found = {"name": column.name, "type": column.type, "format": column.format}
    found |= _present(declared) | findings.retyped.get(column.name, {})
    if found["type"] == "string":
        found["format"] = None
    return _present(found | {"null_markers": markers or None})


def _null_string(columns: list[dict[str, Any]], findings: Findings) -> dict[str, Any]:
    """Move a lone marker to Embulk's `null_string`, if no column has it as a real value."""
    markers = list({marker for each in columns for marker in each.get("null_markers", [])})
    if len(markers) != 1 or any(texts_in(findings.parquet, markers).values()):
        return {}
    for each in columns:
        each.pop("null_markers", None)
    # Under `null_string`, Embulk reads a blank as empty text.
    return {"null_string": markers[0], **({"blank_is_null": True} if findings.has_blanks else {})}


def _as_list(value: Any) -> list[str]:
    return list(map(str, value if isinstance(value, list) else [value]))


def _present(settings: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if value is not None}
