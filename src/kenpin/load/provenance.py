"""The columns that say where each row came from."""

from datetime import datetime

import pyarrow as pa

from kenpin.errors import DataError
from kenpin.language import tr

FILE = "_kenpin_file"
LINE = "_kenpin_line"
LOADED_AT = "_kenpin_loaded_at"
# Only where a load has a workbook.
SHEET = "_kenpin_sheet"
PROVENANCE_COLUMNS = (FILE, LINE, LOADED_AT, SHEET)

INSTANT = pa.timestamp("us", "UTC")


def is_provenance(column: str) -> bool:
    """Tell whether kenpin adds this column, in whichever letter case an engine reports it.

    >>> is_provenance("_KENPIN_FILE"), is_provenance("file")
    (True, False)
    """
    return column.lower() in PROVENANCE_COLUMNS


def with_provenance(rows: pa.Table, file: str, lines: pa.Array, loaded_at: datetime) -> pa.Table:
    for name in filter(is_provenance, rows.column_names):
        raise DataError(
            tr("the file already has this column, which `provenance` would add."),
            file=file,
            column=name,
            fix=tr(
                "Load it under another name: `--rename {name}=NEW`, or `rename` under `columns`.",
                name=name,
            ),
        )
    return (
        rows.append_column(FILE, pa.repeat(pa.scalar(file, pa.string()), len(lines)))
        .append_column(LINE, lines)
        .append_column(LOADED_AT, pa.repeat(pa.scalar(loaded_at, INSTANT), len(lines)))
    )


def with_sheet(rows: pa.Table, sheet: str | None) -> pa.Table:
    return rows.append_column(SHEET, pa.repeat(pa.scalar(sheet, pa.string()), rows.num_rows))
