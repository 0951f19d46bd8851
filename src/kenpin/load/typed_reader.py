"""Reads rows that already have types: a Parquet file, or batches from a database."""

import json
from collections.abc import Iterable
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from kenpin.engines.values import parquet_batches
from kenpin.errors import DataError
from kenpin.language import tr
from kenpin.load.batches import Batches, RawBatch, RowSource


def read_parquet(path: Path, name: str) -> Batches:
    try:
        # Nanoseconds would wrap round for old-style timestamps outside 1677 to 2262.
        with pq.ParquetFile(path, coerce_int96_timestamp_unit="us") as file:
            _refuse_cut_nanoseconds(path, file, name)
            yield from read_typed(parquet_batches(file))
    except (OSError, pa.ArrowException) as error:
        raise DataError(
            tr("this Parquet file is cut off or damaged: {error}", error=error),
            file=name,
            fix=tr("Copy or download it again."),
        ) from error


def _refuse_cut_nanoseconds(path: Path, file: pq.ParquetFile, name: str) -> None:
    old_style = [
        column.path
        for column in file.schema
        if column.physical_type == "INT96" and column.path == column.name
    ]
    if not old_style:
        return
    with pq.ParquetFile(path) as fine:
        for exact, coarse in zip(
            parquet_batches(fine, old_style), parquet_batches(file, old_style), strict=True
        ):
            for column in old_style:
                nanoseconds, microseconds = (
                    each[column].cast(pa.int64()).fill_null(0).to_numpy()
                    for each in (exact, coarse)
                )
                # Both sides wrap alike, so only lost digits tell them apart.
                if (nanoseconds != microseconds * 1000).any():
                    raise DataError(
                        tr("this INT96 timestamp has nanoseconds, which would be cut."),
                        file=name,
                        column=column,
                        fix=tr("Write the file again with INT64 timestamps."),
                    )


def read_typed(batches: Iterable[pa.RecordBatch]) -> Batches:
    first_row = 1
    for batch in batches:

        def sources(batch: pa.RecordBatch = batch, first_row: int = first_row) -> list[RowSource]:
            texts = (json.dumps(row, ensure_ascii=False, default=str) for row in batch.to_pylist())
            return [RowSource(number, text) for number, text in enumerate(texts, first_row)]

        numbers = range(first_row, first_row := first_row + batch.num_rows)
        yield RawBatch(pa.Table.from_batches([batch]), sources, is_typed=True, known_lines=numbers)
