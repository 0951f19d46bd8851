"""A file as one side of a comparison."""

import glob
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from kenpin.diff.rows.local_duckdb import LocalDuckDB
from kenpin.diff.rows.side import Side
from kenpin.engines import Column, QueryError, UnstorableError
from kenpin.engines.values import parquet_batches
from kenpin.errors import KenpinError
from kenpin.language import tr, translatable
from kenpin.redact import redact_url
from kenpin.results.load import LoadResult
from kenpin.storage import explain_storage_errors

_PARQUET_MARK = b"PAR1"
_NO_SETTINGS = translatable(
    "To read it with settings, load it with `kenpin run`, and compare the result."
)


def open_file(address: str, local: LocalDuckDB) -> tuple[Side, list[str]]:
    """Read Parquet where it lies, and anything else as `kenpin run` would load it.

    Return the rows, and notes on what else the file holds.
    """
    if _is_parquet(Path(address)):
        return _parquet([Path(address)], address, local), []

    from kenpin.load.inputs import find_inputs
    from kenpin.load.job import LoadJob
    from kenpin.load.read import read_to_parquet
    from kenpin.load.spec import LoadSpec

    job = LoadJob(redact_url(address), LoadSpec(path=address, allow_empty=True))
    files = [file.local_path(local.folder) for file in find_inputs(job)]
    if all(map(_is_parquet, files)):
        return _parquet(files, address, local), []
    into = local.new_path(".parquet")
    try:
        loaded = read_to_parquet(job, into, progress=local.progress)
    except KenpinError as error:
        error.fix = error.fix and f"{error.fix}\n{tr(_NO_SETTINGS)}"
        raise
    return replace(_parquet([into], address, local), type_system="inferred"), _notes(loaded)


def _notes(load: LoadResult) -> list[str]:
    kinds = dict.fromkeys(kind for file in load.files for kind in file.lines_set_aside)
    others = [kind for kind in kinds if kind != "header"]
    read = tr("{name} was read as `kenpin preview` shows it, with inferred types.", name=load.name)
    if others:
        read = tr(
            "{name} was read as `kenpin preview` shows it, with inferred types; its {kinds} lines "
            "were not compared.",
            name=load.name,
            kinds=", ".join(map(tr, others)),
        )
    return [read, *(f"{load.name}: {note}" for note in load.notes)]


def _is_parquet(path: Path) -> bool:
    if not path.is_file():
        return False
    with explain_storage_errors(tr("read the file"), str(path)), path.open("rb") as file:
        return file.read(len(_PARQUET_MARK)) == _PARQUET_MARK


def _parquet(files: Sequence[Path], address: str, local: LocalDuckDB) -> Side:
    warehouse = local.warehouse
    with explain_storage_errors(tr("read the file as Parquet"), address):
        schema, *others = (pq.read_schema(file) for file in files)
    if any(sorted(map(str, other)) != sorted(map(str, schema)) for other in others):
        raise KenpinError(
            tr("these files do not all have the same columns and types."),
            file=address,
            fix=tr("Compare them one by one, or load them into one table first."),
        )
    if len(set(schema.names)) < len(schema):
        raise KenpinError(
            tr("two columns have the same name."), file=address, fix=tr("Rename one.")
        )
    long = {field.name for field in schema if _is_long_decimal(field.type)}
    for field in schema:
        try:
            if field.name not in long and not pa.types.is_duration(field.type):
                _refuse_rounding(field.type, local)
        except UnstorableError as error:
            raise KenpinError(
                tr(
                    "values of the type {type} cannot be read exactly, so cannot be compared.",
                    type=field.type,
                ),
                file=address,
                column=field.name,
            ) from error
    if long or len({name.lower() for name in schema.names}) < len(schema):
        declared = [Column(field.name, str(field.type), field.type) for field in schema]
        return local.keep(_batches(files, schema, long), declared, "arrow")
    paths = ", ".join(warehouse.literal(glob.escape(str(file.resolve()))) for file in files)
    # A folder such as day=2024-01-01 holds a column, unless the user names the file itself.
    partitioned = "" if not Path(address).is_file() else ", hive_partitioning = false"
    try:
        return Side.of(warehouse, f"read_parquet([{paths}]{partitioned})")
    except QueryError as error:
        raise KenpinError(error.problem, file=address) from error


def _is_long_decimal(arrow_type: pa.DataType) -> bool:
    """DuckDB would read these as doubles."""
    return bool(pa.types.is_decimal(arrow_type) and arrow_type.precision > 38)


def _refuse_rounding(arrow_type: pa.DataType, local: LocalDuckDB) -> None:
    if pa.types.is_nested(arrow_type) or getattr(arrow_type, "unit", None) == "ns":
        local.warehouse.stored_type(arrow_type)


def _batches(files: Sequence[Path], schema: pa.Schema, long: set[str]) -> Iterator[pa.RecordBatch]:
    def spelled(batch: pa.RecordBatch) -> pa.RecordBatch:
        columns = {name: batch.column(name) for name in schema.names}
        for name in long:
            # Arrow would write a small number with an exponent.
            digits = [None if n is None else f"{n:f}" for n in columns[name].to_pylist()]
            columns[name] = pa.array(digits, pa.string())
        return pa.record_batch(columns)

    yield spelled(pa.RecordBatch.from_pylist([], schema))
    for file in files:
        yield from map(spelled, parquet_batches(pq.ParquetFile(file)))
