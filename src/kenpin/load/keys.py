"""Compares rows of local Parquet files by some of their columns, in bounded memory."""

import glob
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from kenpin.engines.values import parquet_batches
from kenpin.load.spool import write_parquet


def key_list(key: Sequence[str]) -> str:
    return ", ".join(f"k{index}" for index in range(len(key)))


def plain_keys(rows: pa.RecordBatch | pa.Table, key: Sequence[str]) -> dict[str, pa.Array]:
    """Name the columns k0, k1 and so on, so that no user's name meets SQL."""
    return {f"k{index}": rows[column] for index, column in enumerate(key)}


def as_table(tables: Iterable[pa.Table], folder: Path, name: str) -> str:
    """Write rows into the folder, and return them as SQL for `query`."""
    write_parquet(tables, folder / f"{name}.keys")
    path = f"getvariable('folder') || '/{name}.keys'"
    return f'read_parquet({path}, hive_partitioning = false) as "{name}"'


def keys_of(parquet: Path, key: Sequence[str], name: str, ends: Sequence[int] = ()) -> str:
    """Return a table of each row's number, its key, and which of the parts that end here has it."""

    def tables() -> Iterator[pa.Table]:
        start = 0
        with pq.ParquetFile(parquet) as file:
            for batch in parquet_batches(file):
                rows = np.arange(start, start := start + batch.num_rows)
                part = np.searchsorted(ends, rows, "right")
                yield pa.table({"row": rows, "part": part, **plain_keys(batch, key)})

    return as_table(tables(), parquet.parent, name)


def query(sql: str, folder: Path) -> pa.Table:
    from kenpin.engines.duckdb import DuckDBWarehouse

    with DuckDBWarehouse.open() as database:
        database.execute(f"set temp_directory = {database.literal(str(folder / 'spill'))}")
        database.execute(f"set variable folder = {database.literal(glob.escape(str(folder)))}")
        return database.query(sql)


def rows_without_keys(parquet: Path, others: Path, key: Sequence[str]) -> Iterator[pa.Table]:
    """Yield the rows of `parquet` whose key is not in `others`, a file in the same folder."""
    own, theirs = keys_of(parquet, key, "own"), keys_of(others, key, "theirs")
    sql = f"select row from {own} semi join {theirs} using ({key_list(key)}) order by row"
    return without_rows(parquet, query(sql, parquet.parent)["row"])


def without_rows(parquet: Path, dropped: pa.ChunkedArray) -> Iterator[pa.Table]:
    """`dropped` has the rows' numbers, in order."""
    rows, start = dropped.to_numpy(), 0
    with pq.ParquetFile(parquet) as file:
        for batch in parquet_batches(file):
            end = start + batch.num_rows
            keep = np.ones(batch.num_rows, np.bool_)
            keep[rows[np.searchsorted(rows, start) : np.searchsorted(rows, end)] - start] = False
            yield pa.Table.from_batches([batch.filter(keep)])
            start = end
