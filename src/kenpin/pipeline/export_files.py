"""What an `external` model's file needs beyond DuckDB's COPY and dbt-duckdb's view.

A CSV file is read back with the model's types. A file for Excel is made from a Parquet file,
which is published beside it for the view to read.
"""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from kenpin.engines.duckdb import DIALECT
from kenpin.errors import KenpinError
from kenpin.language import tr
from kenpin.load.export.writer import ExportFormat, export_encoding
from kenpin.sql.literals import literal_sql

# Each column's type, as DuckDB spells it.
Types = Mapping[str, str]
Options = Mapping[str, str]

_OPTION = re.compile(r"(\w+) ((?:'(?:[^']|'')*'|\([^)]*\)|[^,])*)")
_FALSE = ("false", "f", "0", "no", "n")
_SYNONYMS = {
    "delimiter": "delim",
    "sep": "delim",
    "null": "nullstr",
    "date_format": "dateformat",
    "timestamp_format": "timestampformat",
}
_EXCEL_OPTIONS = {"xlsx": {"format", "header"}, "csv": {"format", "header", "delim", "encoding"}}
# The options that mean the same to COPY and to read_csv.
_SHARED = ("delim", "quote", "escape", "nullstr", "dateformat", "timestampformat", "compression")
_OWN_TYPES = {"all_varchar", "column_names", "column_types", "columns", "dtypes", "names", "types"}
# Parquet would round these, or hold them in a form that only DuckDB reads.
_STORED_AS = {
    **dict.fromkeys(["HUGEINT", "UHUGEINT"], "DECIMAL(38,0)"),
    **dict.fromkeys(["BIGNUM", "BIT", "INTERVAL", "TIME WITH TIME ZONE"], "VARCHAR"),
}


def parse_options(options: str) -> dict[str, str]:
    """Read the options of the COPY statement that dbt-duckdb would run.

    >>> parse_options("FORMAT csv, delimiter ',', partition_by (a, b)")
    {'format': 'csv', 'delim': ',', 'partition_by': '(a, b)'}
    """
    pairs = ((key.lower(), value.strip()) for key, value in _OPTION.findall(options))
    return {_SYNONYMS.get(key, key): _unquoted(value) for key, value in pairs}


def _unquoted(value: str) -> str:
    return value[1:-1].replace("''", "'") if re.fullmatch(r"(?s)'.*'", value) else value


def _is_on(options: Options, key: str, default: bool) -> bool:
    return options[key].lower() not in _FALSE if key in options else default


def excel_format(location: str, options: Options) -> ExportFormat | None:
    """Return the format of a file that kenpin writes itself; None if DuckDB writes it."""
    named = options.get("format", "").lower()
    if named != "xlsx" and not (named in ("csv", "tsv") and "encoding" in options):
        return None
    export = ExportFormat("xlsx" if named == "xlsx" else "csv")
    unknown = sorted(options.keys() - _EXCEL_OPTIONS[export.kind])
    if unknown or location.lower().endswith((".gz", ".zst")):
        raise KenpinError(
            tr(
                "an export for Excel cannot have the option `{option}`.",
                option=next(iter(unknown), "compression"),
            ),
            file=location,
            fix=tr(
                "It is one plain file. It takes `header`, and as CSV `encoding` and `delimiter`."
            ),
        )
    return replace(
        export,
        encoding=export_encoding(options.get("encoding", export.encoding), location),
        delimiter=options.get("delim", "\t" if named == "tsv" else ",").replace(r"\t", "\t"),
        header=_is_on(options, "header", default=True),
    )


def parquet_beside(location: str) -> str:
    """
    >>> parquet_beside("s3://bucket/out/sales.xlsx"), parquet_beside("sales.csv")
    ('s3://bucket/out/.sales.xlsx.parquet', '.sales.csv.parquet')
    """
    folder, slash, name = location.rpartition("/")
    return f"{folder}{slash}.{name}.parquet"


def select_for_parquet(table: object, types: Types) -> str:
    stored = {name: _STORED_AS.get(each, each) for name, each in types.items()}
    return f"(select {_cast_to(stored)} from {table})"


def select_from_parquet(location: str, types: Types) -> str:
    reader = f"read_parquet({_text(location)}, hive_partitioning=false)"
    return f"select {_cast_to(types)} from {reader}"


def _cast_to(types: Types) -> str:
    quoted = {'"' + name.replace('"', '""') + '"': each for name, each in types.items()}
    return ", ".join(f"cast({name} as {each}) as {name}" for name, each in quoted.items())


def csv_reader(
    pattern: str, types: Types, written: Options, given: Mapping[str, Any]
) -> str | None:
    """Return the call that reads CSV as it was written, in the model's types.

    `given` is the model's `csv_read_options`. None if those say what the types are.
    """
    given = {_SYNONYMS.get(key.lower(), key.lower()): value for key, value in given.items()}
    if given.keys() & _OWN_TYPES:
        return None
    named = {
        each.strip(' "').lower() for each in written.get("partition_by", "").strip("()").split(",")
    }
    partitions = {name: each for name, each in types.items() if name.lower() in named}
    has_partitions = _is_on(written, "write_partition_columns", default=False)
    stored = {
        name: each for name, each in types.items() if has_partitions or name not in partitions
    }
    has_header = _is_on(written, "header", default=True)
    quote = written.get("quote", '"')
    dialect = {"delim": ",", "quote": quote, "escape": quote, "comment": ""}
    dialect |= {key: written[key] for key in _SHARED if key in written}
    options = {key: _text(value) for key, value in dialect.items()} | {
        "header": _text(has_header),
        "skip": "0",
        # DuckDB quotes an empty text, and leaves a NULL bare.
        "allow_quoted_nulls": "false",
        "types": _struct(stored),
    }
    if not has_header:
        options["names"] = f"[{', '.join(map(_text, stored))}]"
    if partitions:
        options["hive_types"] = _struct(partitions)
    options |= {key: _text(v) if isinstance(v, str) else str(v) for key, v in given.items()}
    return f"read_csv({_text(pattern)}, {', '.join(f'{k}={v}' for k, v in options.items())})"


def _struct(types: Types) -> str:
    return "{" + ", ".join(f"{_text(name)}: {_text(each)}" for name, each in types.items()) + "}"


def _text(value: object) -> str:
    return literal_sql(value, DIALECT)
