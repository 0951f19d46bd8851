"""Writes typed batches to a Parquet file, while the next ones are still being read."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from kenpin.language import tr
from kenpin.storage import explain_storage_errors

_GROUP_ROWS = 250_000
_GROUP_BYTES = 32 << 20
# A larger dictionary costs more time than it saves space.
_DICTIONARY_BYTES = 128 << 10


def write_parquet(
    tables: Iterable[pa.Table], path: Path, metadata: Mapping[str, str] | None = None
) -> None:
    """Write tables of one schema. `metadata` is read after the last of them."""
    writer: pq.ParquetWriter | None = None
    group: list[pa.Table] = []
    rows = size = 0
    try:
        for table in tables:
            group.append(table)
            rows, size = rows + table.num_rows, size + table.get_total_buffer_size()
            if writer is None or rows >= _GROUP_ROWS or size >= _GROUP_BYTES:
                with explain_storage_errors(tr("write the file"), str(path)):
                    writer = writer or _open(path, table.schema)
                    if rows >= _GROUP_ROWS or size >= _GROUP_BYTES:
                        writer.write_table(pa.concat_tables(group))
                        group, rows, size = [], 0, 0
        if writer:
            with explain_storage_errors(tr("write the file"), str(path)):
                if rows:
                    writer.write_table(pa.concat_tables(group))
                writer.add_key_value_metadata(dict(metadata or {}))
                writer.close()
    finally:
        if writer and writer.is_open:
            with explain_storage_errors(tr("write the file"), str(path)):
                writer.close()


def _open(path: Path, schema: pa.Schema) -> pq.ParquetWriter:
    return pq.ParquetWriter(
        path,
        schema.remove_metadata(),
        dictionary_pagesize_limit=_DICTIONARY_BYTES,
        store_decimal_as_integer=True,
    )
