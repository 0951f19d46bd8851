"""Finds a loaded file's rows by their provenance, to replace them or take them out."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from itertools import accumulate
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from kenpin.errors import DataError
from kenpin.language import tr
from kenpin.load.destinations import Destination
from kenpin.load.inputs import InputFile
from kenpin.load.keys import as_table, key_list, keys_of, plain_keys, query
from kenpin.load.provenance import FILE, INSTANT, LOADED_AT, is_provenance
from kenpin.load.read import Part
from kenpin.load.receipt import LoadedFile
from kenpin.load.schema_change import Existing
from kenpin.load.selection import RELOAD_WITH_PROVENANCE
from kenpin.load.types import is_text
from kenpin.sql.exact_cast import is_number

_MARKS = [FILE, LOADED_AT]


def find_rows(
    records: Sequence[LoadedFile], destination: Destination, existing: Existing
) -> tuple[pa.Table | None, int]:
    """Return the marks of these files' rows, as the destination has them, and how many rows."""
    if not set(_MARKS) <= set(existing.schema.names):
        problem = tr(
            "it has lost `{file}` or `{loaded_at}`, which tell each file's rows.",
            file=FILE,
            loaded_at=LOADED_AT,
        )
        raise DataError(problem, file=destination.name, fix=tr(RELOAD_WITH_PROVENANCE))
    found = [
        (rows.group_by(_MARKS).aggregate([]), rows.num_rows)
        for rows, _ in _rows_of(records, destination, [])
        if rows.num_rows
    ]
    if not found:
        return None, 0
    marks = pa.concat_tables(marks for marks, _ in found).group_by(_MARKS).aggregate([])
    return marks, sum(rows for _, rows in found)


def refuse_unrelated(
    corrected: Mapping[InputFile, LoadedFile],
    parquet: Path,
    parts: Sequence[Part],
    destination: Destination,
    existing: Existing,
) -> None:
    """Stop at a changed file that shares no row with its earlier version."""
    files, folder = list(corrected), parquet.parent
    columns = _comparable_columns(pq.read_schema(parquet), existing.schema)
    if not columns:
        return
    earlier_rows = (
        pa.table({"version": version, **plain_keys(rows, columns)})
        for rows, version in _rows_of(list(corrected.values()), destination, columns)
    )
    earlier = as_table(earlier_rows, folder, "earlier")
    ends = list(accumulate(part.tally.account.rows_loaded for part in parts))
    numbers = {file: number for number, file in enumerate(files)}
    versions = pa.array([part.file and numbers.get(part.file) for part in parts], pa.int64())
    about = as_table([pa.table({"part": range(len(parts)), "version": versions})], folder, "parts")
    values = f"select version, {key_list(columns)} from"
    unrelated = query(
        f"select version from {earlier} except select version from ({values} {earlier} intersect"
        f" {values} {keys_of(parquet, columns, 'new', ends)} join {about} using (part)) order by 1",
        folder,
    )
    for number in unrelated["version"].to_pylist():
        name = files[number].name
        raise DataError(
            tr(
                "this file has changed and shares no row with its earlier version, so it may be "
                "another day's."
            ),
            file=name,
            fix=tr(
                "If each content under this name is a new file, set `reused_name: true`. If it is "
                "a correction, run it once with --remove {name}.",
                name=name,
            ),
        )


def _comparable_columns(new: pa.Schema, earlier: pa.Schema) -> list[str]:
    """Leave out a column that an engine may respell, such as JSON, or whose type is changing."""

    def is_comparable(one: pa.DataType, other: pa.DataType) -> bool:
        is_plain = not (pa.types.is_nested(one) or isinstance(one, pa.BaseExtensionType))
        is_alike = any(kind(one) and kind(other) for kind in (is_text, is_number))
        return is_plain and (one == other or is_alike)

    return [
        each.name
        for each in new
        if each.name in earlier.names
        and not is_provenance(each.name)
        and is_comparable(each.type, earlier.field(each.name).type)
    ]


def _rows_of(
    records: Sequence[LoadedFile], destination: Destination, columns: Sequence[str]
) -> Iterator[tuple[pa.Table, pa.Array]]:
    """Yield the rows of these files, and for each the index of its file."""
    owners = [(index, *owner) for index, each in enumerate(records) for owner in each.owners]
    indices, labels, times = zip(*owners, strict=True)
    instants = pa.array(map(datetime.fromisoformat, times), INSTANT)
    wanted = _joined(pa.array(labels), instants)
    for batch in destination.rows([*columns, *_MARKS], of_files=sorted(set(labels))):
        found = pc.index_in(_joined(batch[FILE], batch[LOADED_AT]), wanted)
        rows = pa.Table.from_batches([batch.filter(found.is_valid())])
        yield rows, pa.array(indices, pa.int64()).take(found.drop_null())


def _joined(labels: pa.Array, instants: pa.Array) -> pa.Array:
    microseconds = instants.cast(INSTANT).cast(pa.int64()).cast(pa.string())
    return pc.binary_join_element_wise(microseconds, labels.cast(pa.string()), " ")
