"""Tells a few bad values from a column whose type has changed."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from kenpin.engines.values import parquet_batches
from kenpin.errors import DataError
from kenpin.load.batches import RawBatch
from kenpin.load.settings.values import ColumnSpec
from kenpin.load.spec import LoadSpec, column_key
from kenpin.load.table import Columns
from kenpin.load.types import ColumnType, Kind, type_name
from kenpin.load.values.column import TextColumn
from kenpin.load.values.family import Reading


@dataclass(frozen=True)
class Strays:
    """The texts that alone keep a column from having the destination's type."""

    values: pa.Array
    column: TextColumn
    reading: Reading

    def error(self, value: str, file: str, line: int) -> DataError:
        return self.column.misfit_error(value, self.reading, file, line)


def find_strays(
    parquet: Path, name: str, earlier: pa.DataType, spec: LoadSpec, delimiter: str | None
) -> Strays | None:
    """Return the values of a text column that are not `earlier`, unless they are most of them."""
    declared = _as_declared(earlier)
    if declared is None:
        return None
    spec = spec.model_copy(update={"columns": {name: ColumnSpec(type=declared)}})
    columns = Columns(spec, (), may_differ=False)
    found, filled = [], 0
    with pq.ParquetFile(parquet) as file:
        for batch in parquet_batches(file, [name]):
            raw = RawBatch(pa.Table.from_batches([batch]), list)
            finish = columns.observe(raw, "", delimiter).finishes[name]
            if (reading := columns.plan()[name]) is None:
                return None
            filled += len(batch) - batch[0].null_count
            if (misfits := finish(reading).misfits) is not None:
                found.append(batch[0].filter(misfits))
    column = columns[name]
    if not 0 < sum(map(len, found)) <= max(1, filled // 2) or not isinstance(column, TextColumn):
        return None
    assert reading
    return Strays(pa.concat_arrays(found).unique(), column, reading)


def _as_declared(arrow_type: pa.DataType) -> ColumnType | None:
    """A number with more places than the column has is a change of type, and no stray."""
    if pa.types.is_integer(arrow_type):
        return ColumnType(Kind.LONG)
    if pa.types.is_decimal(arrow_type):
        return ColumnType(Kind.DECIMAL)
    if pa.types.is_floating(arrow_type):
        return ColumnType(Kind.DOUBLE)
    name = type_name(arrow_type)
    return ColumnType(Kind(name)) if name in list(Kind) and name != Kind.STRING else None


def take_out_strays(
    batch: RawBatch, strays: Mapping[str, Strays], spec: LoadSpec
) -> dict[str, tuple[pa.Array, pa.Array]]:
    """Blank the strays, so that they are no evidence. Return those columns' texts and masks."""
    renamed = {column_key(name): each.rename for name, each in spec.columns.items()}
    names = {column_key(name): name for name in strays}
    taken = {}
    for index, raw_name in enumerate(batch.table.column_names):
        name = names.get(column_key(renamed.get(column_key(raw_name)) or raw_name))
        if name is None or batch.table[index].type != pa.string():
            continue
        text = batch.table[index].combine_chunks()
        is_stray = pc.is_in(text, strays[name].values)
        if is_stray.true_count:
            taken[name] = text, is_stray
            batch.table = batch.table.set_column(index, raw_name, pc.if_else(is_stray, None, text))
    return taken
