"""The first rows of a config or a data file, as they would load."""

from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from kenpin.embulk import is_config
from kenpin.embulk.config import Config, check_config, closing_notes
from kenpin.embulk.parsers import CsvParser
from kenpin.embulk.seed import read_seed
from kenpin.embulk.source import ConfigUse
from kenpin.embulk.text import TimeStyle, to_text
from kenpin.engines.values import parquet_batches
from kenpin.errors import DataError
from kenpin.language import tr
from kenpin.load.inputs import find_inputs
from kenpin.load.job import LoadJob
from kenpin.load.read import read_to_parquet
from kenpin.load.unpacking import unpack
from kenpin.progress import SILENT, Progress
from kenpin.redact import redact_url
from kenpin.results.load import LoadResult
from kenpin.storage import scratch_folder

DEFAULT_ROWS = 15
# Where types are inferred, a late row can change them, so this many are read to show a few.
SAMPLE_ROWS = 1_000_000
SAMPLE_FILES = 100


@dataclass
class Preview:
    names: list[str]
    types: list[str]
    rows: list[tuple[str | None, ...]]
    load: LoadResult
    # What would stop the load, after these rows.
    later_fault: DataError | None = None


def preview(
    path: str,
    rows: int | None = None,
    settings: dict[str, Any] | None = None,
    progress: Progress = SILENT,
) -> Preview:
    """Read the first rows of a config, or of a data file under these load settings."""
    context = ConfigUse(redact_url(path))
    config = check_config(read_seed(path, settings or {}), context)
    rows = rows or config.exec.preview_sample_rows or DEFAULT_ROWS
    context.limit = rows
    with (
        config.in_embulks_words(),
        closing(config.open_source(context)) as source,
        scratch_folder() as scratch,
    ):
        has_rows = source.find_new(None, None)
        job = config.with_filters(source.job(context.where, {}))
        if not has_rows and not job.source:
            return Preview(
                [], [], [], LoadResult(context.where, "skipped", notes=closing_notes(context))
            )
        job = replace(job, files=job.files and job.files[:SAMPLE_FILES])
        rows = min(rows, _rows_in_buffer(config, job, scratch) or rows)
        result, fault = _read(job, rows, scratch / "rows.parquet", progress)
        table = _first_rows(scratch / "rows.parquet", rows)
    result.status = "held"
    result.notes += closing_notes(context)
    grouping = "," if is_config(path) else ""
    cells = list(zip(*(_cells(column, grouping) for column in table.columns), strict=True))
    return Preview(table.column_names, [c.type for c in result.columns], cells, result, fault)


def _read(
    job: LoadJob, rows: int, into: Path, progress: Progress
) -> tuple[LoadResult, DataError | None]:
    fault = None
    if not (job.source or job.spec.record_column or job.spec.match_columns == "position"):
        try:
            result = read_to_parquet(job, into, limit=max(rows, SAMPLE_ROWS), progress=progress)
        except DataError as error:
            fault = error
        else:
            if result.rows_read >= SAMPLE_ROWS:
                result.notes.append(
                    tr("The types fit the first {rows_read:,} rows.", rows_read=result.rows_read)
                )
            return result, None
    return read_to_parquet(job, into, limit=rows, progress=progress), fault


def _rows_in_buffer(config: Config, job: LoadJob, scratch: Path) -> int | None:
    """Count the whole lines of data in `preview_sample_buffer_bytes`, where that is set."""
    size = config.exec.preview_sample_buffer_bytes
    if size is None or not isinstance(config.parser, CsvParser):
        return None
    first = find_inputs(job)[0]
    lines = 0
    for chunk in unpack(first.name, first.local_path(scratch), job.spec)[0].chunks():
        lines, size = lines + chunk[:size].count(b"\n"), size - len(chunk)
        if size < 0:
            return max(1, lines - (job.spec.skip_lines or 0))
    return None


def _first_rows(parquet: Path, rows: int) -> pa.Table:
    batches: list[pa.RecordBatch] = []
    with pq.ParquetFile(parquet) as file:
        for batch in parquet_batches(file):
            batches.append(batch)
            if sum(map(len, batches)) >= rows:
                break
    return pa.Table.from_batches(batches).slice(0, rows)


def _cells(column: pa.ChunkedArray, grouping: str) -> list[str | None]:
    """Embulk's preview groups digits. In a plain file 20230713 is as likely a date or a code."""
    if pa.types.is_integer(column.type):
        return [None if value is None else format(value, grouping) for value in column.to_pylist()]
    if "binary" in str(column.type):
        return [None if value is None else f"0x{value.hex()}" for value in column.to_pylist()]
    if not pa.types.is_timestamp(column.type):
        return list(to_text(column).to_pylist())
    text = to_text(column, TimeStyle("%F %T.%9N"))
    text = pc.replace_substring_regex(text, r"(\.000000000|000000|000)$", "", max_replacements=1)
    zone = " UTC" if column.type.tz else ""
    return [value and value + zone for value in text.to_pylist()]
