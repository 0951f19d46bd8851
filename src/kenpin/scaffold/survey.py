"""Reads a file to learn its columns, and which tests its rows pass."""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import pyarrow.compute as pc
import pyarrow.parquet as pq

from kenpin.embulk.guess_rows import same_values
from kenpin.engines.values import parquet_batches
from kenpin.errors import DataError
from kenpin.language import tr
from kenpin.load.job import LoadJob
from kenpin.load.provenance import PROVENANCE_COLUMNS, is_provenance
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


class SurveyedSource(NamedTuple):
    result: LoadResult
    columns: list[SurveyedColumn]
    # What to declare, beside what the user has.
    settings: dict[str, object]


def survey(job: LoadJob, progress: Progress) -> SurveyedSource:
    columns: list[SurveyedColumn] = []
    with scratch_folder() as folder:
        result = read_to_parquet(job, folder / "rows.parquet", progress=progress)
        settings = _encoding(job, result, folder / "rows.parquet")
        own = [each for each in result.columns if not is_provenance(each.name)]
        if len(own) == len(result.columns):
            settings["provenance"] = True
        with pq.ParquetFile(folder / "rows.parquet") as file:
            for index, column in enumerate(own):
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
    return SurveyedSource(result, columns, settings)


def _encoding(job: LoadJob, result: LoadResult, rows: Path) -> dict[str, object]:
    """Name the one encoding that reads all the files, so that no later load has to guess."""
    found = {file.inferred["encoding"] for file in result.files if "encoding" in file.inferred}
    if len(found) < 2:
        return {"encoding": found.pop()} if found else {}
    # A file of plain ASCII is taken for UTF-8.
    setting = {"encoding": min(found - {"utf-8"}, key=str)}
    again = rows.with_name("again.parquet")
    with suppress(DataError):
        read_to_parquet(replace(job, spec=job.spec.model_copy(update=setting)), again)
        if same_values(rows, again, set(PROVENANCE_COLUMNS)):
            return setting
    result.notes.append(tr("the files differ in encoding, so each load will detect it again."))
    return {}


def _count_distinct(file: pq.ParquetFile, column: str) -> int:
    return int(pc.count_distinct(file.read([column])[0]).as_py())
