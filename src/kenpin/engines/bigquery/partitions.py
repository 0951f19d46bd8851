"""A table's partitions: which there are, and how many a file's rows would fill."""

from collections.abc import Mapping, Sequence
from datetime import UTC, date, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from google.cloud import bigquery

from kenpin.engines.bigquery import schema
from kenpin.engines.bigquery.layout import needs_filter
from kenpin.engines.metadata import Bound, Partition, Partitioning
from kenpin.engines.values import parquet_batches

MOST_IN_A_JOB = 4000
# Times outside these years share one partition, which never expires.
FIRST_TIME, END_OF_TIME = datetime(1960, 1, 1), datetime(2160, 1, 1)
_ID_FORMATS = {"HOUR": "%Y%m%d%H", "DAY": "%Y%m%d", "MONTH": "%Y%m", "YEAR": "%Y"}
# From a partition's start, each reaches into the next one.
_STEPS = {"HOUR": 1, "DAY": 24, "MONTH": 31 * 24, "YEAR": 366 * 24}


def column_of(table: bigquery.Table) -> tuple[str, str] | None:
    """Return the name and the SQL type of the column that a table is partitioned by."""
    partitioning = table.time_partitioning or table.range_partitioning
    if not partitioning:
        return None
    for column in schema.columns_of(table.schema):
        if column.name.lower() == (partitioning.field or "").lower():
            return column.name, column.sql_type
    return "_PARTITIONTIME", "TIMESTAMP"


def start_of(time: datetime, unit: str) -> datetime:
    """
    >>> print(start_of(datetime(2024, 2, 29, 13), "MONTH"))
    2024-02-01 00:00:00
    """
    return datetime.strptime(time.strftime(_ID_FORMATS[unit]), _ID_FORMATS[unit])


def literal(sql_type: str, bound: Bound) -> str:
    """Write a bound. A time with no zone is in UTC, as TIMESTAMP partitions are."""
    if isinstance(bound, int):
        return str(bound)
    return f"{sql_type} '{_typed(sql_type, bound)}'"


def described(table: bigquery.Table, listed: Sequence[Mapping[str, Any]]) -> Partitioning:
    """Read a partitioned table's rows of INFORMATION_SCHEMA.PARTITIONS."""
    column = column_of(table)
    assert column
    name, sql_type = column
    limits: tuple[Bound, Bound]
    if by_range := table.range_partitioning:
        limits = (by_range.range_.start, by_range.range_.end)
    else:
        limits = (_typed(sql_type, FIRST_TIME), _typed(sql_type, END_OF_TIME))
    return Partitioning(
        column=name,
        is_pseudo_column=name == "_PARTITIONTIME",
        is_by_time=not by_range,
        requires_filter=needs_filter(table),
        partitions=[
            Partition(
                row["partition_id"],
                row["total_rows"],
                row["last_modified_time"],
                *_bounds(table, sql_type, row["partition_id"]),
            )
            for row in listed
            # An empty table has one row, with no id.
            if row["partition_id"]
        ],
        limits=limits,
        literal=partial(literal, sql_type),
    )


def count_filled(parquet: Path, table: bigquery.Table) -> int:
    """Return how many partitions of a table a file in the table's types has rows for."""
    column = column_of(table)
    found: set[Bound] = set()
    with pq.ParquetFile(parquet) as file:
        if not column or column[0] not in file.schema_arrow.names:
            return 1
        for batch in parquet_batches(file, [column[0]]):
            values = batch[0].drop_null()
            if by_range := table.range_partitioning:
                bounds = by_range.range_
                numbers = (n for n in values.unique().to_pylist() if bounds.start <= n < bounds.end)
                found.update((number - bounds.start) // bounds.interval for number in numbers)
            elif pa.types.is_temporal(values.type):
                unit = str(table.time_partitioning.type_).lower()
                starts = pc.floor_temporal(values.cast(pa.timestamp("us")), unit=unit).unique()
                found.update(t for t in starts.to_pylist() if FIRST_TIME <= t < END_OF_TIME)
    return len(found)


def _bounds(table: bigquery.Table, sql_type: str, id: str) -> tuple[Bound | None, Bound | None]:
    # __NULL__, __UNPARTITIONED__ and __STREAMING_UNPARTITIONED__.
    if id.startswith("__"):
        return None, None
    if by_range := table.range_partitioning:
        return int(id), min(int(id) + by_range.range_.interval, by_range.range_.end)
    unit = table.time_partitioning.type_
    start = datetime.strptime(id, _ID_FORMATS[unit])
    end = start_of(start + timedelta(hours=_STEPS[unit]), unit)
    return _typed(sql_type, start), _typed(sql_type, end)


def _typed(sql_type: str, time: date) -> date:
    if not isinstance(time, datetime):
        return time
    if sql_type == "DATE":
        return time.date()
    return time.replace(tzinfo=time.tzinfo or UTC) if sql_type == "TIMESTAMP" else time
