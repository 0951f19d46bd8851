"""Finds a loaded file's rows by their provenance, to replace them or take them out."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from itertools import accumulate
from pathlib import Path
from posixpath import dirname

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from kenpin.errors import DataError
from kenpin.language import tr
from kenpin.load.destinations import Destination
from kenpin.load.inputs import InputFile
from kenpin.load.keys import as_table, keys_of, plain_keys, query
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
    columns = _comparable_columns(pq.read_schema(parquet), existing.schema)
    if not columns:
        return
    earlier = _rows_of(list(corrected.values()), destination, columns)
    has_rows, shares_rows = _compare(list(corrected), earlier, columns, parquet, parts)
    for name in sorted(file.name for file in has_rows - shares_rows):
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


def refuse_moved_versions(
    namesakes: Mapping[InputFile, Sequence[LoadedFile]],
    key: Sequence[str],
    parquet: Path,
    parts: Sequence[Part],
    destination: Destination,
    existing: Existing,
) -> None:
    """Stop at a new file that shares rows, or a merge's keys, with a namesake that has left.

    One in a subfolder of its namesake's folder, as in done/, need share none.
    """
    pairs = [(file, record) for file, records in namesakes.items() for record in records]
    for file, record in pairs:
        if dirname(file.place).startswith(f"{dirname(record.place)}/"):
            raise _moved_version(file, record, can_remove=bool(key))
    columns = _comparable_columns(pq.read_schema(parquet), existing.schema)
    if not (columns := [name for name in columns if name in key or not key]):
        return
    files, records = [file for file, _ in pairs], [record for _, record in pairs]
    # In a merge, a later file may have taken over every one of its rows.
    if not key and all(each.owners for each in records) and FILE in existing.schema.names:
        earlier = _rows_of(records, destination, columns)
    else:
        batches = destination.rows(columns)
        earlier = ((pa.table(batch), pa.nulls(len(batch), pa.int64())) for batch in batches)
    shares_rows = _compare(files, earlier, columns, parquet, parts)[1]
    for file in filter(shares_rows.__contains__, files):
        raise _moved_version(file, namesakes[file][-1], can_remove=bool(key))


def _moved_version(file: InputFile, earlier: LoadedFile, can_remove: bool) -> DataError:
    if can_remove or earlier.owners:
        fix = tr("If it corrects that file, run it once with --remove {name}.", name=earlier.name)
    else:
        fix = tr(
            "If it corrects that file, load all the files, archived ones too, once with `mode: "
            "replace` and `provenance: true`. Then use `mode: by_file`."
        )
    return DataError(
        tr(
            "this file has the name of {name}, which was loaded and has left its place. It may be "
            "that file, moved and changed.",
            name=earlier.name,
        ),
        file=file.name,
        fix=f"{fix}\n" + tr("If it is another file, set `reused_name: true` for one run."),
    )


def _compare(
    files: Sequence[InputFile],
    earlier: Iterable[tuple[pa.Table, pa.Array]],
    columns: Sequence[str],
    parquet: Path,
    parts: Sequence[Part],
) -> tuple[set[InputFile], set[InputFile]]:
    """Return the files that have earlier rows, and those that share one with them.

    Each earlier row comes with its file's index, or NULL if it may be any file's.
    """
    folder, numbers = parquet.parent, {file: number for number, file in enumerate(files)}
    own_numbers = pa.array([numbers[file] for file in files], pa.int64())
    tables = (
        pa.table({"file": own_numbers.take(index), **plain_keys(rows, columns)})
        for rows, index in earlier
    )
    old = as_table(tables, folder, "earlier")
    ends = list(accumulate(part.tally.account.rows_loaded for part in parts))
    of_parts = pa.array([part.file and numbers.get(part.file) for part in parts], pa.int64())
    about = as_table([pa.table({"part": range(len(parts)), "file": of_parts})], folder, "parts")
    is_equal = " and ".join(
        f"n.k{i} is not distinct from earlier.k{i}" for i in range(len(columns))
    )
    found = query(
        f"select (select list(distinct file) from {old} where file is not null),"
        f" (select list(distinct file) from (from {keys_of(parquet, columns, 'new', ends)}"
        f" join {about} using (part) where file is not null) as n"
        f" semi join (select distinct * from {old}) as earlier"
        f" on {is_equal} and n.file = coalesce(earlier.file, n.file))",
        folder,
    )
    has_rows, shares_rows = ({files[n] for n in each[0].as_py() or ()} for each in found.columns)
    return has_rows, shares_rows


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
