"""Reads a file to learn its columns, and which tests its rows pass."""

from dataclasses import dataclass

import pyarrow.compute as pc
import pyarrow.parquet as pq

from kenpin.engines.values import parquet_batches
from kenpin.load.job import LoadJob
from kenpin.load.read import read_to_parquet
from kenpin.progress import Progress
from kenpin.results.load import LoadedColumn, LoadResult
from kenpin.storage import scratch_folder

# A key stands at the front. Further right, distinct values are more often chance.
_KEY_CANDIDATES = 2
_KEY_TYPES = ("long", "string", "date", "datetime", "timestamp")


@dataclass(frozen=True)
class SurveyedColumn:
    loaded: LoadedColumn
    is_always_filled: bool
    is_key: bool


def survey(job: LoadJob, progress: Progress) -> tuple[LoadResult, list[SurveyedColumn]]:
    columns: list[SurveyedColumn] = []
    with scratch_folder() as folder:
        result = read_to_parquet(job, folder / "rows.parquet", progress=progress)
        with pq.ParquetFile(folder / "rows.parquet") as file:
            for index, column in enumerate(result.columns):
                batches = parquet_batches(file, [column.name])
                is_filled = result.rows_loaded > 0 and not any(b[0].null_count for b in batches)
                is_key = (
                    is_filled
                    and index < _KEY_CANDIDATES
                    and column.type in _KEY_TYPES
                    and not any(earlier.is_key for earlier in columns)
                    and 1 < result.rows_loaded == _count_distinct(file, column.name)
                )
                columns.append(SurveyedColumn(column, is_filled, is_key))
    result.status = "read"
    return result, columns


def _count_distinct(file: pq.ParquetFile, column: str) -> int:
    return int(pc.count_distinct(file.read([column])[0]).as_py())
