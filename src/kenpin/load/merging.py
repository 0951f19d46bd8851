"""The key of a merge: it must name one row, and a later file's row wins."""

import glob
from collections.abc import Iterator, Sequence
from itertools import accumulate
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from kenpin.engines.values import parquet_batches
from kenpin.errors import DataError
from kenpin.load.spool import write_parquet
from kenpin.results.load import FileAccount


def keep_latest_rows(parquet: Path, key: Sequence[str], files: Sequence[FileAccount]) -> int:
    """Drop rows whose key comes again in a later file, and return how many.

    A key that is NULL, or repeated within one file, is a fault: which row is meant is unknown.
    """
    ends = list(accumulate(file.rows_loaded for file in files))
    keys = _keys_only(parquet, key, "new", ends)
    columns = ", ".join(f"k{index}" for index in range(len(key)))
    is_null = " or ".join(f"k{index} is null" for index in range(len(key)))
    faults = _query(
        f"select file, count(*) as times, columns('^k')::varchar from {keys}"
        f" group by file, {columns} having count(*) > 1 or {is_null} order by min(row) limit 1",
        parquet.parent,
    )
    for fault in faults.to_pylist():
        file, times, *values = fault.values()
        spelled = ", ".join(
            f"{name} = {value or 'NULL'}" for name, value in zip(key, values, strict=True)
        )
        problem = "a row has no key" if None in values else f"{times:,} rows have the same key"
        raise DataError(
            f"{problem}: {spelled}.",
            file=files[file].path,
            fix="A merge key must name exactly one row. Correct the file, or extend `key`.",
        )
    if len(files) == 1:
        return 0
    older = _query(
        f"select row from {keys} qualify row < max(row) over (partition by {columns}) order by row",
        parquet.parent,
    )
    if older.num_rows:
        latest = parquet.with_name("latest.parquet")
        stored = {
            k.decode(): v.decode()
            for k, v in pq.read_metadata(parquet).metadata.items()
            if k.startswith(b"kenpin")
        }
        write_parquet(_without_rows(parquet, older), latest, stored)
        latest.replace(parquet)
    return int(older.num_rows)


def rows_without_keys(earlier: Path, later: Path, key: Sequence[str]) -> Iterator[pa.Table]:
    """Yield the rows of `earlier` whose key is not in `later`."""
    columns = ", ".join(f"k{index}" for index in range(len(key)))
    old, new = _keys_only(earlier, key, "old", []), _keys_only(later, key, "new", [])
    replaced = _query(
        f"select row from {old} semi join {new} using ({columns}) order by row", later.parent
    )
    return _without_rows(earlier, replaced)


def _keys_only(parquet: Path, key: Sequence[str], name: str, ends: list[int]) -> str:
    """Copy the keys under plain names, so that no user's name meets SQL, and return the table."""

    def tables() -> Iterator[pa.Table]:
        start = 0
        with pq.ParquetFile(parquet) as file:
            for batch in parquet_batches(file):
                rows = np.arange(start, start := start + batch.num_rows)
                keys = {f"k{index}": batch[column] for index, column in enumerate(key)}
                yield pa.table({"row": rows, "file": np.searchsorted(ends, rows, "right"), **keys})

    write_parquet(tables(), parquet.with_name(f"{name}_keys.parquet"))
    return f"read_parquet(getvariable('folder') || '/{name}_keys.parquet') as {name}_keys"


def _query(sql: str, folder: Path) -> pa.Table:
    from kenpin.engines.duckdb import DuckDBWarehouse

    with DuckDBWarehouse.open() as database:
        database.execute(f"set temp_directory = {database.literal(str(folder / 'spill'))}")
        database.execute(f"set variable folder = {database.literal(glob.escape(str(folder)))}")
        return database.query(sql)


def _without_rows(parquet: Path, dropped: pa.Table) -> Iterator[pa.Table]:
    rows, start = dropped["row"].to_numpy(), 0
    with pq.ParquetFile(parquet) as file:
        for batch in parquet_batches(file):
            end = start + batch.num_rows
            keep = np.ones(batch.num_rows, np.bool_)
            keep[rows[np.searchsorted(rows, start) : np.searchsorted(rows, end)] - start] = False
            yield pa.Table.from_batches([batch.filter(keep)])
            start = end
