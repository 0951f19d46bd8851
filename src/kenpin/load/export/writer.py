"""Turns a Parquet file of checked rows into an export."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import pyarrow as pa
import pyarrow.parquet as pq

from kenpin.errors import KenpinError
from kenpin.language import tr
from kenpin.load.decoding import codec_name
from kenpin.load.export.csv_writer import CsvWriter
from kenpin.load.export.values import plain_values
from kenpin.load.export.xlsx_writer import write_xlsx
from kenpin.storage import explain_storage_errors

_BATCH_CELLS = 100_000
_ENCODINGS = ("utf-8-sig", "cp932", "utf-8")


@dataclass(frozen=True)
class ExportFormat:
    kind: Literal["csv", "xlsx"]
    # With no byte order mark, Excel reads UTF-8 as the system's own encoding.
    encoding: str = "utf-8-sig"
    delimiter: str = ","
    header: bool = True


def export_format(location: str, encoding: str | None = None) -> ExportFormat | None:
    """Return the format that a file's name asks for; None if it names no export.

    >>> export_format("out/a.TSV", "Shift_JIS")
    ExportFormat(kind='csv', encoding='cp932', delimiter='\\t', header=True)
    """
    suffix = Path(location).suffix.lower()
    if suffix in (".csv", ".tsv"):
        delimiter = "," if suffix == ".csv" else "\t"
        return ExportFormat("csv", export_encoding(encoding or _ENCODINGS[0], location), delimiter)
    if encoding:
        problem = tr("only a CSV export has an encoding.")
        raise KenpinError(problem, file=location, fix=tr("Leave it out, or name a .csv file."))
    return ExportFormat("xlsx") if suffix == ".xlsx" else None


def export_encoding(name: str, location: str) -> str:
    has_mark = name.lower().replace("_", "-").replace("utf8", "utf-8") in ("utf-8-sig", "utf-8-bom")
    encoding = "utf-8-sig" if has_mark else codec_name(name)
    if encoding not in _ENCODINGS:
        raise KenpinError(
            tr("an export cannot be in `{name}`.", name=name),
            file=location,
            fix=tr("Choose cp932 (Shift JIS), utf-8-sig (with a byte order mark) or utf-8."),
        )
    return encoding


def write_export(rows: Path, into: Path, export: ExportFormat, name: str) -> list[str]:
    """Write the Parquet file `rows` to the scratch file `into`, and return notes for the user.

    Errors give `name` as the file. After one, `into` is not whole.
    """
    with (
        explain_storage_errors(tr("write the export"), name),
        pq.ParquetFile(rows) as parquet,
        into.open("wb") as stream,
    ):
        names = parquet.schema_arrow.names

        def tables() -> Iterator[pa.Table]:
            for batch in parquet.iter_batches(max(1, _BATCH_CELLS // len(names))):
                columns = zip(batch.columns, names, strict=True)
                yield pa.table([plain_values(*column, name) for column in columns], names=names)

        if export.kind == "xlsx":
            return write_xlsx(stream, names, tables, export.header, name)
        writer = CsvWriter(stream, export.encoding, export.delimiter, name)
        return writer.write(names, tables(), export.header)
