"""Arrow rows on their way to an engine: narrowed to its types exactly, or refused."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from kenpin.engines.arrow import storage_of
from kenpin.engines.fitting import changed_value
from kenpin.sql.exact_cast import exact_cast, first_misfit

_BATCH_ROWS = 65_536
_BATCH_BYTES = 8 * 1024 * 1024

# Says which of a column's values an engine would not keep; None if it keeps all of that type.
Unfit = Callable[[pa.Array], pa.Array | None]


def parquet_batches(
    file: pq.ParquetFile, columns: Sequence[str] | None = None, rows: int = _BATCH_ROWS
) -> Iterator[pa.RecordBatch]:
    """Yield a Parquet file's rows in flat memory; at least one batch."""
    for group in range(file.num_row_groups):
        # Asked for all groups at once, Arrow keeps each one that it has read.
        yield from file.iter_batches(rows, row_groups=[group], columns=columns)
    if not file.metadata.num_rows:
        empty = pa.RecordBatch.from_pylist([], file.schema_arrow)
        yield empty.select(columns) if columns else empty


def stored_batches(
    parquet: Path, schema: pa.Schema, engine: str, unfit: Unfit
) -> Iterator[pa.RecordBatch]:
    """Yield a file's rows as `schema`; raise DataError for a value that would change."""
    with pq.ParquetFile(parquet) as file:
        groups = [file.metadata.row_group(n) for n in range(file.metadata.num_row_groups)]
        width = max((g.total_byte_size // g.num_rows for g in groups if g.num_rows), default=0)
        rows = max(1, min(_BATCH_ROWS, _BATCH_BYTES // (width + 1)))
        for batch in filter(len, parquet_batches(file, rows=rows)):
            arrays = []
            for field, array in zip(schema, batch.columns, strict=True):
                arrays.append(_narrowed(array, field, engine))
                found = unfit(storage_of(arrays[-1]))
                if found is not None and pc.any(found).as_py():
                    value = arrays[-1][pc.index(found, True).as_py()]
                    raise changed_value(field.name, value, engine)
            yield pa.RecordBatch.from_arrays(arrays, schema=schema)


def write_stored(parquet: Path, into: Path, schema: pa.Schema, engine: str, unfit: Unfit) -> None:
    """Copy a Parquet file with `stored_batches`, in a form that every engine reads."""
    with pq.ParquetWriter(into, schema, compression="snappy", store_schema=False) as writer:
        for batch in stored_batches(parquet, schema, engine, unfit):
            writer.write_batch(batch)


def _narrowed(array: pa.Array, field: pa.Field, engine: str) -> pa.Array:
    cast = partial(exact_cast, target=field.type, any_kind=True)
    if (narrowed := cast(array)) is not None:
        return narrowed
    raise changed_value(
        field.name, first_misfit(array, lambda part: cast(part) is not None)[0], engine
    )


def outside_calendar(array: pa.Array) -> pa.Array | None:
    """Say which dates and times lie outside the years 1 to 9999."""
    if pa.types.is_date32(array.type):
        numbers, per_day = array.view(pa.int32()), 1
    elif pa.types.is_timestamp(array.type):
        numbers, per_day = array.view(pa.int64()), 86_400_000_000
    else:
        return None
    first_day, day_after_last = -719_162, 2_932_897
    return pc.or_(
        pc.less(numbers, first_day * per_day), pc.greater_equal(numbers, day_after_last * per_day)
    )


def time_of_day(texts: pa.Array) -> pa.Array:
    """Parse HH:MM:SS.ffffff, which Arrow does only after a date."""
    dated = pc.binary_join_element_wise("1970-01-01", texts, " ")
    return dated.cast(pa.timestamp("us")).cast(pa.time64("us"))
