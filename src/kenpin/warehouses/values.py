"""Arrow rows on their way to an engine: narrowed to its types exactly, or refused."""

from collections.abc import Callable, Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from kenpin.warehouses.arrow import storage_of
from kenpin.warehouses.fitting import changed_value

_BATCH_BYTES = 8 * 1024 * 1024

# Says which of a column's values an engine would not keep; None if it keeps all of that type.
Unfit = Callable[[pa.Array], pa.Array | None]


def stored_batches(
    parquet: Path, schema: pa.Schema, engine: str, unfit: Unfit
) -> Iterator[pa.RecordBatch]:
    """Yield a file's rows as `schema`; raise DataError for a value that would change."""
    with pq.ParquetFile(parquet) as file:
        groups = [file.metadata.row_group(n) for n in range(file.metadata.num_row_groups)]
        width = max((g.total_byte_size // g.num_rows for g in groups if g.num_rows), default=0)
        for batch in file.iter_batches(max(1, min(65_536, _BATCH_BYTES // (width + 1)))):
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
    if array.type == field.type:
        return array
    if isinstance(array.type, pa.UuidType):
        return pa.array([value and str(value) for value in array.to_pylist()], field.type)
    try:
        return storage_of(array).cast(field.type)
    except pa.ArrowInvalid:
        # Halve the rows until the one that fails is left.
        while len(array) > 1:
            half = len(array) // 2
            try:
                array[:half].cast(field.type)
                array = array[half:]
            except pa.ArrowInvalid:
                array = array[:half]
        raise changed_value(field.name, array[0], engine) from None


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
