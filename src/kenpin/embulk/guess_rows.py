"""Questions that `guess` asks of the rows that it has read, in flat memory."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from kenpin.engines.values import parquet_batches
from kenpin.load.types import is_text


def texts_in(parquet: Path, texts: list[str]) -> dict[str, list[str]]:
    """Return, for each text column, those of these texts that it holds."""
    with pq.ParquetFile(parquet) as file:
        found: dict[str, set[str]] = {f.name: set() for f in file.schema_arrow if is_text(f.type)}
        for batch in parquet_batches(file):
            for name, seen in found.items():
                seen.update(
                    batch[name].filter(pc.is_in(batch[name], pa.array(texts))).unique().to_pylist()
                )
    return {name: sorted(seen) for name, seen in found.items()}


def has_nulls(parquet: Path) -> bool:
    with pq.ParquetFile(parquet) as file:
        return any(each.null_count for batch in parquet_batches(file) for each in batch.columns)


def same_values(one: Path, other: Path, ignored: set[str]) -> bool:
    with pq.ParquetFile(one) as first, pq.ParquetFile(other) as second:
        if first.schema_arrow.names != second.schema_arrow.names:
            return False
        if first.metadata.num_rows != second.metadata.num_rows:
            return False
        names = [name for name in first.schema_arrow.names if name not in ignored]
        pairs = zip(*(_even_batches(file) for file in (first, second)), strict=True)
        return all(_same_column(a[name], b[name]) for a, b in pairs for name in names)


def _even_batches(file: pq.ParquetFile, size: int = 65_536) -> Iterator[pa.Table]:
    """Yield batches of one size, however the file's row groups fall."""
    pending = file.schema_arrow.empty_table()
    for batch in parquet_batches(file):
        pending = pa.concat_tables([pending, pa.Table.from_batches([batch])])
        while len(pending) >= size:
            yield pending[:size]
            pending = pending[size:]
    yield pending


def _same_column(one: pa.ChunkedArray, other: pa.ChunkedArray) -> bool:
    if pa.types.is_floating(one.type) and one.type == other.type:
        # NaN does not equal itself.
        one, other = one.cast(pa.string()), other.cast(pa.string())
    return bool(one.equals(other))
